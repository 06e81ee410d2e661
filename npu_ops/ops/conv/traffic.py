"""What a whole launch moves at each level, and how much of the cube's work is padding."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import Span, cdiv
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.plan import Plan
from npu_ops.ops.conv.buffers import BIAS_MATRIX_BYTES, PACKED_SCALE_BYTES
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import SUM_BYTES, up16
from npu_ops.ops.conv.nest import BATCH, CHANNEL, DEPTH, PACK, POSITION, ROW, Nest
from npu_ops.ops.conv.tiles import SplitAxis, tiles_of

MOST_TERMS = 509  # longer sums are sampled; a prime, so as not to fall in step with the blocks

Move = tuple[str, str, str, str, int]  # what, source, target, pipe, bytes


class Flow(NamedTuple):
    what: str
    source: str
    target: str
    pipe: str
    bytes: int
    once: int  # the bytes of the plain tensor, had each element moved once


@dataclass(frozen=True)
class Traffic:
    flows: tuple[Flow, ...]
    exact: bool  # False where the sum over very many blocks was sampled
    multiplies: int  # multiply-adds on the cube, padding included
    useful: dict[str, float]  # for each cause of padding, the share of the work that is left

    @property
    def useful_share(self) -> float:
        return prod(self.useful.values())


class _Sums(NamedTuple):
    """Totals along one axis, over every share."""

    shares: int
    blocks: int
    tiles: int
    real: int
    sizes: Counter[int]  # how many tiles have each size
    by_block: int  # of some figure of a block
    by_tile: int  # the same figure, once for each of the block's tiles


def _sample(count: int) -> list[int]:
    terms = min(count, MOST_TERMS)
    return [(2 * i + 1) * count // (2 * terms) for i in range(terms)]


def _length(span: Span) -> int:
    return span[1] - span[0]


def _along(
    nest: Nest, index: int, axis: SplitAxis, figure: Callable[[Span], int] = _length
) -> _Sums:
    real, full = axis.covered, nest.line(index, axis.each)
    blocks = real // axis.each * full.blocks + nest.line(index, real % axis.each).blocks
    sizes = Counter({real: 1})
    for cut in (axis.each, full.block, full.tile):
        whole, sizes = sizes, Counter()
        for size, times in whole.items():
            sizes[cut] += size // cut * times
            sizes[size % cut] += times * bool(size % cut)
        sizes = +sizes
    rows = []
    for number in _sample(blocks):
        share = min(number // full.blocks, (real - 1) // axis.each)
        start, stop = axis.span(share, share + 1)
        span = nest.line(index, stop - start).nth_block(number - share * full.blocks, start)
        rows.append((value := figure(span), value * cdiv(_length(span), full.tile)))
    by_block, by_tile = (sum(column) * blocks // len(rows) for column in zip(*rows, strict=True))
    return _Sums(cdiv(real, axis.each), blocks, sizes.total(), real, sizes, by_block, by_tile)


class _Pack:
    """The totals of one pack of groups."""

    def __init__(self, nest: Nest, axes: tuple[SplitAxis, ...], pack: int) -> None:
        self.nest = nest = nest.of_pack(pack)
        self.cube = cube = nest.cube
        channels = axes[CHANNEL]._replace(extent=_length(cube.channels(pack, (0, cube.n))))
        self.n = _along(nest, CHANNEL, channels, nest.weight_width if nest.blocked else _length)
        self.batch, self.depth, self.h, self.m = outer = (
            _along(nest, BATCH, axes[BATCH]),
            _along(nest, DEPTH, axes[DEPTH], lambda d: _length(cube.real_planes(d[0])) // cube.c1),
            _along(nest, ROW, axes[ROW], lambda block: self._loaded(1, block)),
            _along(nest, POSITION, axes[POSITION], lambda block: self._loaded(2, block)),
        )
        self.shares, self.blocks = prod(s.shares for s in outer), prod(s.blocks for s in outer)
        self.tiles, self.outputs = prod(s.tiles for s in outer), prod(s.real for s in outer)
        sizes = product(*(sums.sizes.items() for sums in (self.batch, self.h, self.m)))
        self.m16 = self.depth.real * sum(
            nest.multiplied(items, rows, positions) * a * b * c
            for (items, a), (rows, b), (positions, c) in sizes
        )
        self.n16 = sum(up16(size) * times for size, times in self.n.sizes.items())
        self.exact = max(sums.blocks for sums in (self.n, *outer[1:])) <= MOST_TERMS
        # How often a pack's biases, or its whole weight, are loaded.
        self.starts = self.shares * (1 if nest.packs_first else self.batch.real)
        self.starts //= 1 if nest.packs_first else self.batch.shares

    def _loaded(self, axis: int, block: Span) -> int:
        """Input rows or columns that are loaded under a block, over all pieces of the window."""
        nest, taps = self.nest, self.cube.shape.kernel[axis]
        if nest.staging == "rows":
            return 1 if axis == 1 else _length(self.cube.rows(block)) * self.cube.shape.size[2]
        if nest.staging != "window":
            return taps * _length(block)
        each = nest.piece[axis - 1] if nest.piece else taps
        pieces = ((at, at + each) for at in range(0, taps, each))
        return sum(_length(self.cube.under(axis, block, piece)) for piece in pieces)

    def to_l1(self) -> Iterator[Move]:
        nest, cube, n = self.nest, self.cube, self.n
        area, times = self.h.by_block * self.m.by_block, n.shares if nest.n_first else n.blocks
        if nest.input_chunks.loads > 1:
            area, times = self.h.by_tile * self.m.by_tile, n.tiles
        lanes = (cube.c1 * cube.c0 if nest.blocked else cube.inputs) * cube.item_bytes
        column = cube.k * cube.item_bytes
        read = self.batch.real * self.depth.by_block * area * times * lanes
        unfolded = read * self.m16 * column // (self.outputs * lanes * prod(cube.shape.kernel))
        yield from _loads("input", read, unfolded * (nest.staging == "unfolded"))
        if nest.weight_chunks.loads > 1:
            widths = self.tiles * n.by_tile
        elif nest.weight_per_item:
            widths = self.shares // self.batch.shares * self.batch.tiles * n.by_block
        else:
            widths = (self.blocks if nest.n_first else self.starts) * n.by_block
        read = widths * lanes * prod(cube.shape.kernel)
        laid_out = widths * self.n16 // n.real * column
        if nest.weight_via_ub == "packs":
            read = self.starts * n.shares * n.real * cube.shape.terms * cube.item_bytes
        if not nest.bypass:
            yield from _loads("weight", read, laid_out * bool(nest.weight_via_ub))

    def to_l0(self) -> Iterator[Move]:
        nest, column = self.nest, self.cube.k * self.cube.item_bytes
        a, b = ("L0B", "L0A") if nest.staging == "positions" else ("L0A", "L0B")
        n_turns = self.n.blocks if nest.keeps_l0 and nest.n_first else self.n.tiles
        m_turns = self.blocks if nest.keeps_l0 and not nest.n_first else self.tiles
        yield "input", "L1", a, "MTE1", self.m16 * n_turns * column
        source, pipe = ("GM", "MTE2") if nest.bypass else ("L1", "MTE1")
        yield "weight", source, b, pipe, m_turns * self.n16 * column

    def per_channel(self) -> Iterator[Move]:
        nest, n = self.nest, self.n.real
        if each := self.cube.bias_bytes:
            loads = self.starts if nest.bias_full else self.tiles
            yield "bias", "GM", "L1", "MTE2", loads * n * each
            pointwise = nest.staging == "positions"
            target, held = ("L0A", BIAS_MATRIX_BYTES) if pointwise else ("BT", SUM_BYTES)
            yield "bias", "L1", target, "MTE1", self.tiles * self.n16 * held
        if nest.scale_full is not None:
            loads = self.starts if nest.scale_full else self.tiles
            yield "scale", "GM", "L1", "MTE2", loads * n * PACKED_SCALE_BYTES

    def exits(self, case: AnyConv) -> Iterator[Move]:
        stored = self.outputs * self.n.real * element_bytes(case.stored_dtype)
        sums = SUM_BYTES * self.outputs * self.n16
        if case.route != "vector":
            yield "output", "L0C", "GM", "FIX", stored
            return
        if case.soc.family == "A2":
            yield "int32 sums", "L0C", "GM", "FIX", sums
            yield "int32 sums", "GM", "UB", "MTE2", sums
        else:
            yield "int32 sums", "L0C", "UB", "FIX", sums
        yield "output", "UB", "GM", "MTE3", stored


def _loads(what: str, read: int, from_ub: int) -> Iterator[Move]:
    """What passes through UB goes on to L1 with its padding."""
    yield what, "GM", "UB" if from_ub else "L1", "MTE2", read
    if from_ub:
        yield what, "UB", "L1", "MTE3", from_ub


def traffic(plan: Plan[AnyConv]) -> Traffic:
    """Totals over all cores, by arithmetic. They equal the sums over every step."""
    tiles, case = tiles_of(plan), plan.case
    count = tiles.axes[PACK].covered
    packs = [(count - 1, _Pack(tiles.nest, tiles.axes, 0))] if count > 1 else []
    packs.append((1, last := _Pack(tiles.nest, tiles.axes, count - 1)))
    moved: Counter[tuple[str, str, str, str]] = Counter()
    for times, pack in packs:
        moves = (*pack.to_l1(), *pack.to_l0(), *pack.per_channel(), *pack.exits(case))
        for what, source, target, pipe, size in moves:
            moved[what, source, target, pipe] += times * size
    y = prod(case.geometry.out_shape) * element_bytes(case.stored_dtype)
    once = {name: tensor.nbytes for name, tensor in case.inputs.items()} | {"input": case.x.nbytes}
    flows = tuple(Flow(*key, size, max(once.get(key[0], y), 1)) for key, size in moved.items())

    def total(figure: Callable[[_Pack], int]) -> int:
        return sum(times * figure(pack) for times, pack in packs)

    taps = prod(case.geometry.kernel)
    padded = total(lambda pack: pack.n16 * pack.cube.k)
    real_k = total(lambda pack: pack.n16 * pack.cube.inputs * taps)
    real_n = total(lambda pack: pack.n.real * pack.cube.inputs * taps)
    needed = total(lambda pack: pack.n.real * case.geometry.terms)
    useful = {
        "input channels padded to C0": real_k / padded,
        "zeros between packed groups": needed / real_n,
        "output channels padded to 16": real_n / real_k,
        "positions padded to 16": last.outputs / last.m16,
    }
    return Traffic(flows, all(pack.exact for _, pack in packs), last.m16 * padded, useful)
