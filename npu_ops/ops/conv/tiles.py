"""The output in shares, the shares on cores, and each share's tiles in the order of the nest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

from npu_ops.core.boxes import Box, Region, Span, cdiv, flat_region, ravel, unravel, whole
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Partition, Tile
from npu_ops.ops.conv.geometry import MOST_BOXES, tap_spans
from npu_ops.ops.conv.nest import Nest, Share, Spot, least

NOUNS = ("batch item", "group pack", "output depth", "output channel", "Ho x Wo position")


class Axis(NamedTuple):
    """`pieces` shares of `each`, clipped to `extent`: the last ones may be short or empty."""

    extent: int
    each: int
    pieces: int

    @property
    def covered(self) -> int:
        return min(self.pieces * self.each, self.extent)

    def span(self, first: int, stop: int) -> Span:
        return min(first * self.each, self.extent), min(stop * self.each, self.extent)


@dataclass(frozen=True)
class ConvTiles:
    """Core c runs shares [c * run, (c + 1) * run), numbered row-major. The operator's run is 1."""

    nest: Nest
    axes: tuple[Axis, ...]  # those of a Share
    run: int
    flat: bool  # a 2-D convolution, whose tensors have no depth axis
    vectors: tuple[str, ...]  # the inputs with one value a channel

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(axis.pieces for axis in self.axes)

    @property
    def cores(self) -> int:
        return cdiv(prod(self.grid), self.run)

    @cached_property
    def _turns(self) -> list[tuple[int, int]]:
        """For each axis, the turns of its loops in a full share, and in all shares together."""
        lines = {3: self.nest.n_line, 4: self.nest.m_line}
        turns = []
        for i, axis in enumerate(self.axes):
            full, rest = divmod(axis.covered, axis.each)
            each, last = (lines[i](n).tiles if i in lines else n for n in (axis.each, rest))
            turns.append((each, full * each + last))
        return turns

    @property
    def total(self) -> int:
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
    def _edges(self) -> list[int]:
        return [self._before(core * self.run) for core in range(self.cores)] + [self.total]

    def count(self, core: int) -> int:
        return self._edges[core + 1] - self._edges[core]

    def share(self, core: int, iteration: int = 0) -> tuple[Share, int]:
        """The share that an iteration is in, and its turn there."""
        turn, block, spans = self._edges[core] + iteration, self.total, []
        for axis, (each, total) in zip(self.axes, self._turns, strict=True):
            block //= total
            piece, turn = divmod(turn, each * block)
            block *= min(total - piece * each, each)
            spans.append(axis.span(piece, piece + 1))
        return Share(*spans), turn

    def spot(self, core: int, iteration: int) -> Spot:
        return self.nest.spot(*self.share(core, iteration))

    def tile(self, core: int, iteration: int) -> Tile:
        nest, spot = self.nest, self.spot(core, iteration)
        box = spot.box
        full = (min(nest.n_l0, self.axes[3].each), min(nest.m_l0, self.axes[4].each))
        tail = any(stop - start < size for (start, stop), size in zip(box[3:], full, strict=True))
        return Tile(core, iteration, box, self.output_region(box), self._staged(spot.block), tail)

    def blocks(self) -> Iterator[tuple[Region, dict[str, Region]]]:
        """What is stored and what is staged, for all the tiles of each M block together.

        Those tiles stage the same rows, whatever their batch item and channels, and no output reads
        another's batch item or filter. So together they give what they give one by one.
        """
        batch, packs, depths, channels, positions = self.axes
        for piece in range(cdiv(positions.covered, positions.each)):
            start, stop = positions.span(piece, piece + 1)
            line = self.nest.m_line(stop - start)
            places = product(range(packs.covered), range(depths.covered), range(line.blocks))
            for pack, depth, block in places:
                outer = (0, batch.covered), (pack, pack + 1), (depth, depth + 1)
                box = (*outer, (0, channels.covered), line.spans(start, block, 0)[0])
                yield self.output_region(box), self._staged(box)

    def _staged(self, block: Box) -> dict[str, Region]:
        """The inputs under a box of one pack, one depth and a whole M block."""
        nest, (_, (pack, _), _, n, _) = self.nest, block
        # Where chunks and steps are out of line, the steps after the first chunk read stale data.
        planes = nest.cube.planes if nest.input_chunks.sound else nest.chunk_planes - 1
        columns = nest.cube.k if nest.weight_chunks.sound else 0
        return {
            "x": self.input_region(block, (0, planes)),
            "weight": self.weight_region(pack, n, (0, columns)),
            **dict.fromkeys(self.vectors, ((nest.cube.channels(pack, n),),)),
        }

    def stored(self, core: int) -> int:
        elements = 0
        for pieces in flat_region(self.grid, core * self.run, (core + 1) * self.run):
            share = Share(*(a.span(*span) for a, span in zip(self.axes, pieces, strict=True)))
            batch, packs, depths, channels, positions = (stop - start for start, stop in share)
            start, stop = self.nest.cube.channels(share.pack[1] - 1, share.channel)
            elements += (
                batch * depths * positions * ((packs - 1) * channels + stop - start) * (packs > 0)
            )
        return elements

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        cube = self.nest.cube
        batch, channel, *depth, row, column = index
        pack, channel = divmod(channel, cube.n)
        place = (batch, pack, sum(depth), channel, row * cube.shape.out[2] + column)
        pieces, sizes, at, covered = [], [], [], True
        for axis, position in zip(self.axes, place, strict=True):
            piece, within = divmod(position, axis.each)
            covered = covered & (piece < axis.pieces)
            pieces.append(piece)
            at.append(within)
            sizes.append(least(axis.extent - piece * axis.each, axis.each))
        share, turn = ravel(pieces, self.grid), self.nest.turn(sizes, at)
        core = share // self.run
        if self.run > 1:
            turn = turn + self._before(share) - self._before(core * self.run)
        return (core + 1) * covered - 1, turn

    def partitions(self) -> list[Partition]:
        return [
            Partition(noun, axis.extent, [(0, axis.covered)], False, partial(self._slab, i))
            for i, (noun, axis) in enumerate(zip(NOUNS, self.axes, strict=True))
        ]

    def _slab(self, axis: int, start: int, stop: int) -> Region:
        box = whole([each.extent for each in self.axes])
        return self.output_region((*box[:axis], (start, stop), *box[axis + 1 :]))

    def output_region(self, box: Box) -> Region:
        """The elements of y behind a box over a share's five axes."""
        cube, (batch, packs, depth, columns, positions) = self.nest.cube, box
        if columns == (0, cube.n):
            channels = [cube.channels(packs[0], (0, (packs[1] - packs[0]) * cube.n))]
        else:
            channels = [cube.channels(pack, columns) for pack in range(*packs)[:MOST_BOXES]]
        areas = flat_region(cube.shape.out[1:], *positions)
        return self._region([(batch, span, depth, *area) for span in channels for area in areas])

    def input_region(self, block: Box, planes: Span) -> Region:
        """The elements of x in some planes of an M block: always whole rows."""
        cube, boxes = self.nest.cube, []
        batch, (pack, _), (depth, _), _, positions = block
        shape, origin = cube.shape, pack * cube.pack_inputs
        end = min(origin + cube.pack_inputs, shape.in_channels)
        area = (cube.rows(positions), (0, shape.size[2]))
        for depths, (first, stop) in flat_region((shape.kernel[0], cube.c1), *planes):
            channels = (origin + first * cube.c0, min(origin + stop * cube.c0, end))
            for span in tap_spans(shape.taps(0, depth, depths)):
                boxes.append((batch, channels, span, *area))
        return self._region(boxes)

    def weight_region(self, pack: int, n: Span, k: Span) -> Region:
        """The weights in the planes that some columns of K touch."""
        cube, boxes = self.nest.cube, []
        shape, planes = cube.shape, (k[0] // cube.plane_k, cdiv(k[1], cube.plane_k))
        for depths, (first, stop) in flat_region((shape.kernel[0], cube.c1), *planes):
            channels = (
                first * cube.c0 * (cube.pack_groups == 1),
                min(stop * cube.c0, shape.group_inputs),
            )
            boxes.append((cube.channels(pack, n), channels, depths, *whole(shape.kernel[1:])))
        return self._region(boxes)

    def _region(self, boxes: Sequence[Box]) -> Region:
        real = (box for box in boxes if all(start < stop for start, stop in box))
        return tuple(box[:2] + box[3:] if self.flat else box for box in real)


def tiles_of(plan: Plan[Any]) -> ConvTiles:
    """A convolution's tiles, or the reason why the plan has none."""
    if plan.tiling and isinstance(plan.tiling.tiles, ConvTiles) and plan.tiling.working_cores:
        return plan.tiling.tiles
    raise CaseError(plan.message or plan.why_no_buffers or "this plan has no convolution tiles")
