"""The engine's split over the cores: the one whose busiest core has the fewest cycles."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft
from npu_ops.ops.conv.a950.layer import WEIGHT_COST, Layer
from npu_ops.ops.conv.candidates import batch_pieces, core_pieces
from npu_ops.ops.conv.cube import FRACTAL, up16
from npu_ops.ops.conv.outline import split_words

FACTORS = ("batchDim", "groupDim", "doDim", "nDim", "hoDim", "woDim")
MOVED_A_CYCLE = 128  # elements
BURST_BYTES = 128

Candidates = dict[str, Sequence[int]]


def split(layer: Layer, by_rows: bool, given: Mapping[str, int], draft: Draft) -> dict[str, int]:
    """The factors. Those that the user gave are kept, and the rest share what cores remain."""
    cube, cores, (depths, height, width) = layer.cube, layer.chip.cube_cores, layer.cube.shape.out
    candidates: Candidates = {
        "batchDim": batch_pieces(cube.shape.batch, cores),
        "groupDim": core_pieces(cube.packs, cores),
        "doDim": core_pieces(depths, cores),
        "nDim": core_pieces(layer.n1, cores),
        "hoDim": core_pieces(height if by_rows else cdiv(cube.m, FRACTAL), cores),
        "woDim": core_pieces(width, cores) if by_rows and layer.conv1d else (1,),
    } | {name: (value,) for name, value in given.items()}
    short = height < BURST_BYTES // cube.item_bytes // width
    small_plane = by_rows and short and not layer.conv1d and "hoDim" not in given
    searched = candidates | {"hoDim": (1,)} if small_plane else candidates
    options = list(_options(layer, by_rows, max(cores, prod(given.values())), searched))
    cost, _, batches, depths, rows, columns, channels, groups = min(options)
    factors = dict(zip(FACTORS, (-batches, groups, -depths, channels, rows, columns), strict=True))
    draft.decide(
        "split.cost",
        "Of all splits that fit the cores, take the one whose busiest core moves and multiplies "
        "least; a tie goes to a full chip, even if some cores then idle",
        f"{split_words(factors) or 'one core'}, cost {cost:,}",
        **{name: pieces for name, pieces in searched.items() if pieces != (1,)},
        splits=len(options),
    )
    if small_plane:
        spare = max(cores // prod(factors.values()), 1)
        factors["hoDim"] = max(pieces for pieces in candidates["hoDim"] if pieces <= spare)
        rule = f"A plane shorter than a {BURST_BYTES}-byte burst is cut only by the cores left over"
        draft.decide("split.small_plane", rule, f"hoDim {factors['hoDim']}", spare=spare)
    return factors


def _areas(layer: Layer, by_rows: bool, pieces: Candidates) -> Iterator[tuple[int, ...]]:
    """(cores, hoDim, woDim, and one core's input positions, outputs and blocks of 16 of those)."""
    cube = layer.cube
    (_, height, width), (_, rows, columns) = cube.shape.size, cube.shape.out
    for fh in pieces["hoDim"]:
        for fw in pieces["woDim"]:
            if by_rows:
                outputs = cdiv(rows, fh) * cdiv(columns, fw)
                inputs, blocks = cdiv(height, fh) * cdiv(width, fw), cdiv(outputs, FRACTAL)
            else:
                inputs, outputs = cdiv(up16(height * width) % 2**32, fh), cdiv(up16(cube.m), fh)
                blocks = cdiv(cdiv(cube.m, FRACTAL), fh)
            yield fh * fw, fh, fw, inputs, outputs, blocks


def _options(
    layer: Layer, by_rows: bool, cores: int, pieces: Candidates
) -> Iterator[tuple[int, ...]]:
    """Each split, as a tuple that sorts best first."""
    cube, n1, areas = layer.cube, layer.n1, sorted(_areas(layer, by_rows, pieces))
    lanes, steps = cube.planes * cube.c0, cube.k // cube.c0
    channels = [(fn, cdiv(FRACTAL * n1, fn), cdiv(n1, fn)) for fn in pieces["nDim"]]
    for fb in pieces["batchDim"]:
        for fg in (fg for fg in pieces["groupDim"] if fb * fg <= cores):
            runs = cdiv(cube.shape.batch, fb) * cdiv(cube.packs, fg)
            for fd in (fd for fd in pieces["doDim"] if fb * fg * fd <= cores):
                products = runs * cdiv(cube.shape.out[0], fd)
                for fn, n, n_blocks in channels:
                    if (so_far := fb * fg * fd * fn) > cores:
                        break
                    weight = runs * cube.k * (1 if layer.packed else WEIGHT_COST * n)
                    for more, fh, fw, inputs, outputs, blocks in areas:
                        if (used := so_far * more) > cores:
                            break
                        moved = products * (lanes * inputs + n * outputs) + weight
                        cost = moved // MOVED_A_CYCLE + products * n_blocks * steps * blocks
                        yield cost, used != cores, -fb, -fd, fh, fw, fn, fg
