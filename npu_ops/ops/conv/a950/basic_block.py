"""ExtendConv2D's basic block: an L0 tile that fills L0C comes first, and the split is fitted to it.

The cores are divided three times: into groups and the rest, the rest into outputs and channels,
and the outputs into batch and positions. Inputs have one byte an element.
"""

from math import isqrt
from typing import Literal, NamedTuple

from npu_ops.core.boxes import cdiv, round_down
from npu_ops.core.chips import BLOCK_BYTES, KIB
from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.ops.conv.a950.layer import LONGEST_COPY, Layer
from npu_ops.ops.conv.a950.pairs import pairs
from npu_ops.ops.conv.buffers import PACKED_SCALE_BYTES
from npu_ops.ops.conv.checks import LONGEST_LOAD
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16

ASSUMED_L1 = 512 * KIB  # whatever the chip has
BLOCK_OUTPUTS = 65536  # the sums that fill a 950's L0C
TALLEST_BLOCK = 1024
CUBE_BOUND = 144  # operations a byte

Keeps = Literal["both", "input", "weight", "neither"]  # whose whole K is in L1


class Option(NamedTuple):
    """One way to put the cores on outputs (batch and positions) and on channels."""

    on_outputs: int
    on_channels: int
    m: int  # the tile
    n: int
    items: int
    m_blocks: int  # in one plane
    n_blocks: int
    inputs: int  # positions under a tile
    one_m: bool  # a core has a single block on this axis
    one_n: bool
    keeps: Keeps
    n_first: bool
    full: bool  # the share's biases and scales stay in L1
    score: float
    used: int  # cores with work
    turns: int

    @property
    def skew(self) -> int:
        return abs(self.on_outputs - self.on_channels)


def block(layer: Layer) -> tuple[int, int]:
    """As square as the layer allows."""
    filters, positions = layer.cube.shape.out_channels, layer.cube.m
    if filters <= 128:
        n = 64 if filters <= 64 else 128
    else:
        n = 1024 if positions <= 64 else 512 if positions <= 128 else 256
    return BLOCK_OUTPUTS // n, n


def _room(layer: Layer) -> int:
    return ASSUMED_L1 - layer.channel_bytes * layer.cube.shape.out_channels


def _first_tile(layer: Layer) -> tuple[int, int]:
    """The block, cut down until two slots of one plane of each operand fit half of L1."""
    cube, shape, (m, n) = layer.cube, layer.cube.shape, block(layer)
    half = _room(layer) // (2 * BLOCK_BYTES)
    rows = (half // shape.size[2] - shape.reach[1]) // shape.stride[1] - 1
    m = min(m, rows * shape.out[2])
    n = min(shape.out_channels, n, half // layer.taps) // shape.groups * cube.pack_groups
    m = up16(cube.m) if up16(cube.m) <= m else round_down(min(cube.m, m), FRACTAL)
    return m, round_down(n, FRACTAL)


def capable(layer: Layer, draft: Draft) -> bool:
    cube, cores, (m, n) = layer.cube, layer.chip.cube_cores, block(layer)
    blocks = cube.shape.batch * cube.packs * cdiv(cube.m, m) * cdiv(cube.n, n)
    rule = f"H is above 2, and there are more blocks of {m} x {n} than cores"
    holds = cube.shape.size[1] > 2 and blocks > cores
    if not draft.test(
        "basic_block.work", rule, holds, H=cube.shape.size[1], blocks=blocks, cores=cores
    ):
        return False
    m, n = _first_tile(layer)
    rule = "Cut down to the layer and to L1, the block is at least 16 x 16"
    return draft.test("basic_block.tile", rule, _room(layer) > 0 and min(m, n) >= FRACTAL, m=m, n=n)


def split(layer: Layer, draft: Draft) -> tuple[dict[str, int], Option]:
    cube, (m, n) = layer.cube, _first_tile(layer)
    items = _inner_batch(layer, m, n, draft)
    _require_room(layer, n, items, draft)
    cores, groups = _groups(layer, m, n, draft)
    best = _winner(layer, _options(layer, cores, m, n, items), m, n, draft)
    passes, blocks, cores = cdiv(cube.shape.batch, items), best.m_blocks, best.on_outputs
    ways = _ways(cores, blocks, passes)
    fm, fb = min(ways, key=lambda way: cdiv(blocks, way[0]) * cdiv(passes, way[1]) + (way[1] == 1))
    rule = "Put those cores on positions and batch so that each has the fewest blocks"
    outcome = f"hoDim {fm} x batchDim {fb}"
    draft.decide("split.outputs", rule, outcome, ways=ways, blocks=blocks, passes=passes)
    factors = {"batchDim": fb, "groupDim": groups, "nDim": best.on_channels, "hoDim": fm}
    return factors | {"doDim": 1, "woDim": 1}, best


def _ways(cores: int, x: int, y: int) -> list[tuple[int, int]]:
    """For x by y blocks that all cost the same."""
    return pairs(cores, x, y, (isqrt(cores * y // x), isqrt(cores * x // y)))


def _output_blocks(layer: Layer, m: int, items: int) -> int:
    batch, positions = layer.cube.shape.batch, layer.cube.m
    return (
        batch * cdiv(positions, m) if items == 1 else cdiv(cdiv(batch * up16(positions), m), items)
    )


def _inner_batch(layer: Layer, m: int, n: int, draft: Draft) -> int:
    cube, shape, cores = layer.cube, layer.cube.shape, layer.chip.cube_cores
    in_l1 = _room(layer) // (4 * BLOCK_BYTES) // shape.area
    in_l0 = min(TALLEST_BLOCK, round_down(BLOCK_OUTPUTS // n, FRACTAL)) // up16(cube.m)
    items = min(shape.batch, in_l1, in_l0)
    if shape.groups > 1 or items < 2:
        return 1
    if _output_blocks(layer, m, items) * cdiv(cube.n, n) <= cores and shape.batch <= cores:
        items = 1
    rule = "Stack small planes to fill the block, unless that would starve the cores"
    draft.decide("l0.inner_batch", rule, f"innerBatch {items}", l1=in_l1, l0=in_l0)
    return items


def _require_room(layer: Layer, n: int, items: int, draft: Draft) -> None:
    cube, l1, bias = layer.cube, layer.chip.l1_bytes, layer.cube.bias_bytes
    least = BLOCK_BYTES * items * layer.band(FRACTAL)
    least += FRACTAL * (BLOCK_BYTES * layer.taps + bias + BLOCK_BYTES)
    three_rows = (bias + BLOCK_BYTES) * n + 3 * 2 * BLOCK_BYTES * items * cube.shape.size[2]
    rule = "The smallest blocks, and two slots of three input rows, must each fit L1"
    needed = max(least, three_rows)
    fact = (
        f"The basic block needs {needed:,} bytes of an L1 of {l1:,}. Nothing falls back to m_mode,"
        " and the vendor's tiler crashes here"
    )
    draft.require("l1.least", rule, needed <= l1, GRAPH_FAILED, fact, bytes=needed, l1_bytes=l1)


def _groups(layer: Layer, m: int, n: int, draft: Draft) -> tuple[int, int]:
    """The cores of one pack, and the pieces of the packs."""
    shape, cores, packs = layer.cube.shape, layer.chip.cube_cores, layer.cube.packs
    if shape.groups == 1:
        return cores, 1
    blocks = shape.batch * cdiv(layer.cube.m, m) * cdiv(shape.out_channels, n)
    ways = _ways(cores, blocks, packs)
    best = min(ways, key=lambda way: (cdiv(blocks, way[0]) * cdiv(packs, way[1]), way[0]))
    rule = "Put the cores on blocks and on groups so that each has the fewest turns"
    draft.decide("split.groups", rule, f"groupDim {best[1]}", ways=ways, blocks=blocks, packs=packs)
    return best


def _options(layer: Layer, cores: int, m: int, n: int, items: int) -> list[Option]:
    cube, shape, taps = layer.cube, layer.cube.shape, layer.taps
    inputs = shape.size[2] * cube.span(1, cdiv(m, shape.out[2]) + 2)
    blocks, n_blocks, stacked = _output_blocks(layer, m, items), cdiv(cube.n, n), inputs * items
    guesses = (
        isqrt(cores * n * taps // stacked),
        isqrt(cores * blocks * stacked // (n_blocks * n * taps)),
    )
    more = [(i, min(cores // i, layer.n1)) for i in range(min(cores, cube.n) // n_blocks, 0, -1)]
    # Cutting the channels of a narrow pointwise layer would only read its input more often.
    plenty = shape.batch * cdiv(cube.m, m) >= layer.chip.cube_cores
    narrow = shape.groups == taps == 1 and n <= 128 and plenty
    options: list[Option] = []
    for way in pairs(cores, blocks, n_blocks, guesses, [*more, (cores, 1)]):
        if way[1] == 1 or not narrow:
            # The vendor forgets to reset this flag between candidates.
            carried = bool(options) and options[-1].keeps in ("both", "weight")
            options.append(_option(layer, way, m, n, items, inputs, carried))
    return options


def _busy(blocks: int, cores: int) -> int:
    return cdiv(blocks, cdiv(blocks, cores))


def _option(
    layer: Layer, way: tuple[int, int], m: int, n: int, items: int, inputs: int, carried: bool
) -> Option:
    """Even out the tile for one way to place the cores, and choose what L1 keeps."""
    cube, shape, chip, taps, (ff, fn) = layer.cube, layer.cube.shape, layer.chip, layer.taps, way
    blocks, n_blocks = _output_blocks(layer, m, items), cdiv(cube.n, n)
    even = up16(cdiv(cube.m, 1 if items > 1 else ff * cdiv(blocks, ff) // shape.batch))
    if _busy(evened := _output_blocks(layer, even, items), ff) >= _busy(blocks, ff):
        m, blocks, inputs = even, evened, shape.size[2] * cube.span(1, even // shape.out[2] + 2)
    scales = max(chip.fb_bytes // PACKED_SCALE_BYTES, FRACTAL)
    most = min(scales, max(chip.bt_bytes // SUM_BYTES, FRACTAL)) if cube.bias_bytes else scales
    even = min(up16(cdiv(cube.n, fn * cdiv(n_blocks, fn))), round_down(scales, FRACTAL), most)
    before, n_blocks = _busy(n_blocks, fn), cdiv(cube.n, even)
    n = even if _busy(n_blocks, fn) >= before else min(n, most)
    used = _busy(blocks, ff) * max(before, _busy(n_blocks, fn))

    one_m, one_n, room = blocks <= ff, n_blocks <= fn, chip.l1_bytes - layer.channel_bytes * n
    a, b = (2 - one_m) * items * inputs * cube.c1 * cube.c0, (2 - one_n) * n * cube.k
    need: dict[Keeps, int] = {
        "both": a + b,
        "input": a + max(chip.l0b_bytes, BLOCK_BYTES * taps * n),
        "weight": b + max(chip.l0a_bytes, BLOCK_BYTES * items * inputs),
    }
    # Each plan's rank, and how often it reads the input and the weight.
    plans: dict[Keeps, tuple[int, int, int]] = {}
    if cube.k <= LONGEST_LOAD and need["both"] <= room:
        plans["both"] = 5, fn, ff if one_m or one_n else blocks
    if cube.k <= LONGEST_LOAD and need["input"] <= room:
        plans["input"] = 3 + one_m, fn, ff if one_m else blocks
    if (one_n or (carried and "input" not in plans)) and need["weight"] <= room:
        plans["weight"] = 3 + one_n, fn if one_n else n_blocks, ff
    plans["neither"] = 0, n_blocks, blocks
    area = shape.batch * shape.area
    weight = cube.n * taps * (1 if layer.packed or taps == 1 else 4 if taps <= 9 else 6)
    scores = {
        name: rank + 1 / (area // taps * x + weight * w) for name, (rank, x, w) in plans.items()
    }
    keeps = max(scores, key=scores.__getitem__)
    by_size = taps * shape.in_channels * cube.n // fn <= area * shape.in_channels // ff
    n_first = keeps == "input" or (keeps != "weight" and by_size)
    share = FRACTAL * cdiv(layer.n1, fn)
    full = keeps in need and need[keeps] + layer.channel_bytes * share <= chip.l1_bytes
    full &= cube.bias_bytes * share <= LONGEST_COPY
    turns = cdiv(blocks, ff) * cdiv(n_blocks, fn)
    sizes = (m, n, items, cdiv(cube.m, m), n_blocks, inputs)
    return Option(ff, fn, *sizes, one_m, one_n, keeps, n_first, full, scores[keeps], used, turns)


def _winner(layer: Layer, options: list[Option], m: int, n: int, draft: Draft) -> Option:
    cube, shape, taps = layer.cube, layer.cube.shape, layer.taps
    loaded = shape.batch * shape.area * cdiv(cube.n, n)
    loaded += taps * shape.out_channels * cdiv(cube.m, m)
    by_input = 2 * shape.batch * cube.m * shape.out_channels * taps // loaded
    by_output = 2 * shape.in_channels * taps // layer.out_bytes
    rule = f"The layer does more than {CUBE_BOUND} operations for each byte in, and each byte out"
    bound = min(by_input, by_output) > CUBE_BOUND
    if draft.test("split.cube_bound", rule, bound, by_input=by_input, by_output=by_output):
        rule = (
            "Take the split with the fewest turns, then the most cores at work, then the squarest"
        )
        best = min(options, key=lambda each: (each.turns, -each.used, each.skew))
    else:
        rule = (
            "Take the split with the most cores at work, then the best use of L1, then the squarest"
        )
        best = options[0]
        for each in options[1:]:
            level = abs(each.score - best.score) < 1e-6
            squarer = level and (each.skew, each.turns) < (best.skew, best.turns)
            if (each.used, each.score > best.score or squarer) > (best.used, False):
                best = each
    draft.decide(
        "split.blocks",
        f"{rule}. A tie goes to the first in the vendor's hash set, whose order may differ with the"
        " host's C++ library",
        f"{best.on_outputs} x {best.on_channels} cores, with tiles of {best.m} x {best.n}",
        ways=[(each.on_outputs, each.on_channels) for each in options],
    )
    return best
