"""The output in shares, the shares on cores, and each share's tiles in the order of the nest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

from npu_ops.core.boxes import (
    Box,
    Region,
    Span,
    cdiv,
    extents,
    flat_region,
    least,
    ravel,
    unravel,
    whole,
)
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError, check_tile_count
from npu_ops.core.plan import Plan, check_plan
from npu_ops.core.tiles import Partition, Tile
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.geometry import MOST_BOXES, tap_spans
from npu_ops.ops.conv.nest import AXES, CHANNEL, POSITION, ROW, Nest, NestStep, Share

NOUNS = ("batch item", "group pack", "output depth", "output channel", "output row")


class SplitAxis(NamedTuple):
    """`pieces` shares of `each`, clipped to `extent`: the last ones may be short or empty."""

    extent: int
    each: int
    pieces: int

    @property
    def covered(self) -> int:
        return min(self.pieces * self.each, self.extent)

    def span(self, first: Any, stop: Any) -> Span:
        return least(first * self.each, self.extent), least(stop * self.each, self.extent)


WHOLE = SplitAxis(1, 1, 1)


@dataclass(frozen=True)
class ConvTiles:
    """Core c runs shares [c * run, (c + 1) * run). Only the library's run is above 1."""

    nest: Nest
    axes: tuple[SplitAxis, ...]  # those of a Share
    order: tuple[int, ...]  # the axes as shares are numbered, slowest first
    run: int
    flat: bool  # a 2-D convolution, whose tensors have no depth axis
    vectors: tuple[str, ...]  # the inputs with one value a channel
    out_bytes: int  # of an element as the kernel stores it

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.axes[axis].pieces for axis in self.order)

    @property
    def cores(self) -> int:
        return cdiv(prod(self.grid), self.run)

    @cached_property
    def _turns(self) -> list[tuple[int, int]]:
        """In `order`, the turns of an axis's loops in a full share, and in all shares together."""
        turns = []
        for i in self.order:
            axis = self.axes[i]
            full, rest = divmod(axis.covered, axis.each)
            each, last = (self.nest.line(i, size).tiles for size in (axis.each, rest))
            turns.append((each, full * each + last))
        return turns

    @property
    def most(self) -> int:
        """All the tiles, counting a short last pack as a full one."""
        return prod(total for _, total in self._turns)

    def _before(self, share: Any) -> Any:
        """Tiles in all the shares before this one. A share's count is a product over the axes."""
        before, own = 0, 1
        for piece, (each, total) in zip(unravel(share, self.grid), self._turns, strict=True):
            start = least(piece * each, total)
            before = before * total + own * start
            own = own * least(total - start, each)
        return before

    @cached_property
    def _counts(self) -> list[int]:
        if self.run > 1:
            edges = [*(self._before(core * self.run) for core in range(self.cores)), self.most]
            return [stop - start for start, stop in pairwise(edges)]
        if self.nest.short:
            return [self.nest.count(self.share(core)[0]) for core in range(self.cores)]
        turns = (
            [max(min(total - piece * each, each), 0) for piece in range(pieces)]
            for pieces, (each, total) in zip(self.grid, self._turns, strict=True)
        )
        return list(map(prod, product(*turns)))

    def count(self, core: int) -> int:
        return self._counts[core]

    def _spans(self, pieces: Sequence[Span]) -> Share:
        """From a run of pieces on each axis, in `order`."""
        return Share(*(a.span(*pieces[self.order.index(i)]) for i, a in enumerate(self.axes)))

    def share(self, core: int, iteration: int = 0) -> tuple[Share, int]:
        """The share that an iteration is in, and its turn there."""
        if self.run == 1:
            return self._spans([(at, at + 1) for at in unravel(core, self.grid)]), iteration
        turn, block, pieces = self._before(core * self.run) + iteration, self.most, []
        for each, total in self._turns:
            block //= total
            piece, turn = divmod(turn, each * block)
            block *= min(total - piece * each, each)
            pieces.append((piece, piece + 1))
        return self._spans(pieces), turn

    def spot(self, core: int, iteration: int) -> NestStep:
        return self.nest.spot(*self.share(core, iteration))

    def tile(self, core: int, iteration: int) -> Tile:
        spot = self.spot(core, iteration)
        full = (min(self.nest.line(i, 0).tile, axis.each) for i, axis in enumerate(self.axes))
        tail = any(size < most for size, most in zip(extents(spot.box), full, strict=True))
        staged = self._staged(spot.block._replace(channel=spot.n))
        return Tile(core, iteration, spot.box, self.output_region(spot.box), staged, tail)

    def blocks(self) -> Iterator[tuple[Region, dict[str, Region]]]:
        """What is stored and what is staged, for all the tiles of each M block together.

        Those tiles stage the same rows, whatever their batch item and channels, and no output reads
        another's batch item or filter. So together they give what they give one by one.
        """
        batch, packs, depths, channels = (axis.covered for axis in self.axes[:ROW])
        areas = product(self._blocks_of(ROW), self._blocks_of(POSITION))
        for area, pack, depth in product(areas, range(packs), range(depths)):
            box = Share((0, batch), (pack, pack + 1), (depth, depth + 1), (0, channels), *area)
            yield self.output_region(box), self._staged(box)

    def _blocks_of(self, index: int) -> Iterator[Span]:
        axis = self.axes[index]
        for piece in range(cdiv(axis.covered, axis.each)):
            start, stop = axis.span(piece, piece + 1)
            line = self.nest.line(index, stop - start)
            yield from (line.nth_block(number, start) for number in range(line.blocks))

    def _staged(self, block: Share) -> dict[str, Region]:
        """The inputs under a box of one pack, one depth and a whole M block."""
        pack, n = block.pack[0], block.channel
        nest = self.nest.of_pack(pack)
        # Where chunks and steps are out of line, the steps after the first chunk read stale data.
        planes = nest.cube.planes if nest.input_chunks.sound else nest.chunk_planes - 1
        return {
            "x": self.input_region(block, (0, planes)),
            "weight": self.weight_region(pack, n, (0, nest.cube.planes * nest.weight_chunks.sound)),
            **dict.fromkeys(self.vectors, ((nest.cube.channels(pack, n),),)),
        }

    def stored(self, core: int) -> int:
        elements = 0
        for pieces in flat_region(self.grid, core * self.run, (core + 1) * self.run):
            share = self._spans(pieces)
            batch, packs, depths, channels, rows, positions = extents(share)
            channels = (packs - 1) * channels + self.nest.channels_of(share, share.pack[1] - 1)
            elements += batch * depths * rows * positions * channels * (packs > 0)
        return elements

    def place(self, index: Sequence[Any]) -> tuple[Any, ...]:
        """An index into the output, on the axes of a share."""
        cube = self.nest.cube
        batch, channel, *depth, row, column = index
        pack, channel = divmod(channel, cube.n) if cube.packs > 1 else (0, channel)
        area = (row, column) if self.nest.by_rows else (0, row * cube.shape.out[2] + column)
        return batch, pack, sum(depth), channel, *area

    def in_l0c(self, index: Sequence[int], core: int, iteration: int) -> tuple[Span, Span]:
        """An output's place in its tile's matrix of positions by channels, and that shape."""
        nest, box = self.nest, self.spot(core, iteration).box
        items, _, _, n, rows, width = extents(box)
        item, _, _, channel, row, column = (
            at - start for at, (start, _) in zip(self.place(index), box, strict=True)
        )
        row_step = nest.multiplied(1, 1, width) if nest.staging == "unfolded" else width
        item_step = width if nest.stacked else nest.multiplied(1, rows, width)
        positions = (items - 1) * item_step + (rows - 1) * row_step + width
        return (item * item_step + row * row_step + column, channel), (positions, n)

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        place, pieces, covered = self.place(index), [], True
        for i in self.order:
            axis = self.axes[i]
            pieces.append(place[i] // axis.each if axis.each < axis.extent else 0)
            covered = covered & (place[i] < axis.covered)
        share = ravel(pieces, self.grid)
        turn = self.nest.turn(self._spans([(at, at + 1) for at in pieces]), place)
        core = share // self.run
        if self.run > 1:
            turn = turn + self._before(share) - self._before(core * self.run)
        return (core + 1) * covered - 1, turn

    def partitions(self) -> list[Partition]:
        nouns = (*NOUNS, "output column" if self.nest.by_rows else "Ho x Wo position")
        return [
            Partition(noun, axis.extent, [(0, axis.covered)], False, partial(self._slab, i))
            for i, (noun, axis) in enumerate(zip(nouns, self.axes, strict=True))
        ]

    def _slab(self, axis: int, start: int, stop: int) -> Region:
        box = whole([each.extent for each in self.axes])
        return self.output_region((*box[:axis], (start, stop), *box[axis + 1 :]))

    def _areas(self, box: Box) -> Region:
        """The output rows and columns of a box."""
        if self.nest.by_rows:
            return ((box[ROW], box[POSITION]),)
        return flat_region(self.nest.cube.shape.out[1:], *box[POSITION])

    def output_region(self, box: Box) -> Region:
        """The elements of y behind a box over a share's axes."""
        cube, (batch, packs, depth, columns) = self.nest.cube, box[: CHANNEL + 1]
        if columns == (0, cube.n):
            channels = [cube.channels(packs[0], (0, (packs[1] - packs[0]) * cube.n))]
        else:
            channels = [cube.channels(pack, columns) for pack in range(*packs)[:MOST_BOXES]]
        areas = self._areas(box)
        return self._region([(batch, span, depth, *area) for span in channels for area in areas])

    def input_region(
        self, block: Share, planes: Span, taps: tuple[Span, Span] | None = None
    ) -> Region:
        """The elements of x in some planes of an M block."""
        nest, boxes = self.nest.of_pack(block.pack[0]), []
        cube, shape = nest.cube, nest.cube.shape
        origin = block.pack[0] * cube.pack_inputs
        areas = self._areas(block) if nest.staging == "positions" else [nest.area(block, taps)]
        for depths, (first, stop) in flat_region((shape.kernel[0], cube.c1), *planes):
            channels = (origin + first * cube.c0, origin + min(stop * cube.c0, cube.inputs))
            for span in tap_spans(shape.taps(0, block.depth[0], depths)):
                boxes += [(block.batch, channels, span, *area) for area in areas]
        return self._region(boxes)

    def weight_region(
        self, pack: int, n: Span, planes: Span, taps: tuple[Span, Span] | None = None
    ) -> Region:
        cube, boxes = self.nest.of_pack(pack).cube, []
        shape = cube.shape
        for depths, (first, stop) in flat_region((shape.kernel[0], cube.c1), *planes):
            channels = (
                first * cube.c0 * (cube.pack_groups == 1),
                min(stop * cube.c0, shape.group_inputs),
            )
            window = taps or whole(shape.kernel[1:])
            boxes.append((cube.channels(pack, n), channels, depths, *window))
        return self._region(boxes)

    def _region(self, boxes: Sequence[Box]) -> Region:
        real = (box for box in boxes if all(start < stop for start, stop in box))
        return tuple(box[:2] + box[3:] if self.flat else box for box in real)


def conv_tiles(
    case: AnyConv,
    nest: Nest,
    axes: Sequence[SplitAxis],
    order: tuple[int, ...] = AXES,
    run: int = 1,
) -> ConvTiles:
    vectors = tuple(name for name in case.inputs if name in ("scale", "bias"))
    clipped = tuple(SplitAxis(n, max(min(each, n), 1), pieces) for n, each, pieces in axes)
    out_bytes = element_bytes(case.stored_dtype)
    tiles = ConvTiles(nest, clipped, order, run, case.spatial_rank == 2, vectors, out_bytes)
    check_tile_count(tiles.most)
    return tiles


def tiles_of(plan: Plan[Any]) -> ConvTiles:
    """A convolution's tiles, or the reason why the plan has none."""
    check_plan(plan)
    if plan.tiling and isinstance(plan.tiling.tiles, ConvTiles) and plan.tiling.working_cores:
        return plan.tiling.tiles
    raise CaseError(plan.message or plan.why_no_buffers or "this plan has no convolution tiles")
