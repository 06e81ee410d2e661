"""One core's loop nest. The tiles, the steps, replay and the kernel object all walk this one.

A block is what L1 holds and a tile what L0C holds. The nest has a loop over the blocks of each of
six axes, and inside those, loops over a block's tiles. Any turn is reached by arithmetic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod
from typing import Any, Literal, NamedTuple

from npu_ops.core.boxes import Box, Span, cdiv, least, ravel
from npu_ops.ops.conv.cube import FRACTAL, Cube, up16

ONE_BLOCK = 2**62
BATCH, PACK, DEPTH, CHANNEL, ROW, POSITION = AXES = tuple(range(6))
# The bits of pBufferFlag: which buffers have two slots.
L0A_BIT, L0B_BIT, L0C_BIT, INPUT_BIT, WEIGHT_BIT = 1, 2, 4, 8, 16

# What L1 holds of the input: the whole rows under a block, only the window under it, its bare
# positions (pointwise), or its windows already unfolded.
Staging = Literal["rows", "window", "positions", "unfolded"]


class Share(NamedTuple):
    """What one run of the kernel computes. Channels count within a pack.

    In HW mode positions count within a row. In M mode all of Ho x Wo is one row.
    """

    batch: Span
    pack: Span
    depth: Span
    channel: Span
    row: Span
    position: Span


class Line(NamedTuple):
    """`size` items in blocks, each cut into tiles. `size` may be an array."""

    size: Any
    block: int
    tile: int
    ragged: bool = False  # a last tile that is no multiple of 16 is a block of its own

    @property
    def edge(self) -> Any:
        """Where that block starts; the size if there is none."""
        if not self.ragged:
            return self.size
        last = (self.size - 1) % self.block + 1
        return self.size - last % self.tile * (last > self.tile) * (last % FRACTAL > 0)

    @property
    def blocks(self) -> Any:
        return cdiv(self.size, self.block) + (0 < self.edge < self.size)

    @property
    def tiles(self) -> Any:
        return self.tiles_before(self.size)

    def tiles_before(self, start: Any) -> Any:
        whole, rest = divmod(start, self.block)
        return whole * cdiv(self.block, self.tile) + cdiv(rest, self.tile)

    def block_at(self, item: Any) -> tuple[Any, Any]:
        start, edge = item // self.block * self.block, self.edge
        stop = least(start + self.block, edge)
        if not self.ragged:
            return start, stop
        past = item >= edge
        return start + past * (edge - start), stop + past * (self.size - stop)

    def nth_block(self, number: int, origin: int = 0) -> Span:
        start, stop = self.block_at(min(number * self.block, self.edge))
        return origin + start, origin + stop

    def nth_tile(self, number: int, origin: int = 0) -> tuple[Span, Span]:
        """A tile's block and the tile itself, for a line that starts at `origin`."""
        block, tile = divmod(number, cdiv(self.block, self.tile))
        first = block * self.block + tile * self.tile
        start, stop = self.block_at(first)
        last = min(first + self.tile, stop)
        return (origin + start, origin + stop), (origin + first, origin + last)


class NestStep(NamedTuple):
    """One turn of the nest: an output tile and the L1 blocks that it reads."""

    box: Share
    block: Share
    opens_pack: bool  # the first tile of a run through one pack of groups
    opens_line: bool  # the innermost tile loop, over M or over N, starts here
    input_stale: bool
    weight_stale: bool
    input_blocks: int  # how often the input went stale before this block; the weight likewise
    weight_blocks: int

    @property
    def pack(self) -> int:
        return self.box.pack[0]

    @property
    def depth(self) -> int:
        return self.box.depth[0]

    @property
    def n(self) -> Span:
        return self.box.channel

    @property
    def m(self) -> Span:
        return self.box.position


class Chunks(NamedTuple):
    """How one operand's K passes through L1, a chunk at a time."""

    length: int  # columns of a chunk
    period: int  # K steps from one load to the next
    loads: int  # for each tile; a single load stays for the whole block
    sound: bool  # whether every step finds its columns in the chunk last loaded


@dataclass(frozen=True, kw_only=True)
class Nest:
    cube: Cube
    m_l0: int  # positions of a tile, in each of its h_l0 rows
    k_l0: int
    n_l0: int
    m_al1: int
    k_al1: int
    k_bl1: int
    n_bl1: int
    double: int  # pBufferFlag
    n_first: bool
    bias_full: bool
    staging: Staging
    blocked: bool  # x and the weight lie in global memory with their padding lanes
    h_l0: int = 1
    h_al1: int = 1
    items: int = 1  # batch items in a tile
    stacked: bool = False  # those items are the rows of one multiply
    piece: tuple[int, int] | None = None  # of the Kh x Kw window, where L1 holds one at a time
    bypass: bool = False
    packs_first: bool = False  # the packs are the outermost loop, and the batch is next to depth
    weight_per_item: bool = False  # N first reloads the weight only for a new batch item
    keeps_l0: bool = False  # the operand of the outer tile loop stays in L0
    scale_full: bool | None = None  # None where the fixpipe has no scales in L1
    weight_via_ub: Literal["", "chunks", "packs"] = ""  # what the vector cores rearrange at once
    short: "Nest | None" = None  # the nest of a last pack with fewer groups

    def of_pack(self, pack: int) -> "Nest":
        return self.short if self.short and pack == self.cube.packs - 1 else self

    @property
    def by_rows(self) -> bool:
        return self.staging in ("window", "unfolded")

    @cached_property
    def k_steps(self) -> int:
        return cdiv(self.cube.k, self.k_l0)

    @cached_property
    def piece_k(self) -> int:
        """The columns of K that L1 holds for one plane."""
        return prod(self.piece) * self.cube.c0 if self.piece else self.cube.plane_k

    @property
    def chunk_planes(self) -> int:
        return max(self.k_al1 // self.piece_k, 1)

    @cached_property
    def input_chunks(self) -> Chunks:
        return self._chunks(self.k_al1, self.piece_k)

    @cached_property
    def weight_chunks(self) -> Chunks:
        return self._chunks(self.k_l0 if self.bypass else self.k_bl1, 1)

    def _chunks(self, length: int, unit: int) -> Chunks:
        if length >= self.cube.k:
            return Chunks(length, self.k_steps, 1, True)
        period = length // gcd(length, self.k_l0)  # the kernel loads where a chunk and a step meet
        sound = length % self.k_l0 == length % unit == 0
        return Chunks(length, period, cdiv(self.k_steps, period), sound)

    def slots(self, bit: int) -> int:
        return 2 if self.double & bit else 1

    def weight_width(self, block: Span) -> int:
        """Channels that a weight load moves. A blocked one as wide as the tensor overruns it."""
        overruns = self.blocked and self.n_bl1 >= self.cube.n
        return self.n_bl1 if overruns else up16(block[1] - block[0])

    def multiplied(self, items: int, rows: int, positions: int) -> int:
        """The rows of A that the cube works on for a tile, padding included."""
        if self.staging == "unfolded":
            return rows * up16(positions)
        return up16(items * positions) if self.stacked else items * up16(rows * positions)

    def area(self, block: Box, taps: tuple[Span, Span] | None = None) -> tuple[Span, Span]:
        """The real input rows and columns under a block, for some taps down and across."""
        if not self.by_rows:
            return self.cube.rows(block[POSITION]), (0, self.cube.shape.size[2])
        down, across = taps or (None, None)
        return self.cube.under(1, block[ROW], down), self.cube.under(2, block[POSITION], across)

    def line(self, axis: int, size: Any) -> Line:
        if axis == CHANNEL:
            return Line(size, ONE_BLOCK if self.bypass else self.n_bl1, self.n_l0)
        if axis == POSITION:
            ragged = self.h_l0 > 1 and self.staging == "window"
            return Line(size, self.m_al1, self.m_l0, ragged)
        if axis == ROW:
            return Line(size, self.h_al1, self.h_l0)
        return Line(size, self.items, self.items) if axis == BATCH else Line(size, 1, 1)

    @property
    def block_loops(self) -> tuple[int, ...]:
        """Outermost first."""
        outer, inner = ((PACK,), (BATCH, DEPTH)) if self.packs_first else ((BATCH, PACK), (DEPTH,))
        if self.n_first:
            return (*outer, *inner, ROW, POSITION, CHANNEL)
        return (*outer, CHANNEL, *inner, ROW, POSITION)

    @property
    def tile_loops(self) -> tuple[int, ...]:
        return (ROW, POSITION, CHANNEL) if self.n_first else (CHANNEL, ROW, POSITION)

    def channels_of(self, share: Share, pack: Any) -> Any:
        """How many of a share's channels one pack has: the last may lack some, or all."""
        start, stop = share.channel
        there = self.cube.shape.out_channels - pack * self.cube.n - start
        return least(there * (there > 0), stop - start)

    def _start(self, share: Share) -> tuple[list[Line], list[Any]]:
        """Each axis's line and turns. Until a pack is chosen, the channels count with the packs."""
        lines = [self.line(axis, stop - start) for axis, (start, stop) in enumerate(share)]
        left = [line.tiles for line in lines]
        last = self.line(CHANNEL, self.channels_of(share, share.pack[1] - 1)).tiles
        left[PACK] = ((left[PACK] - 1) * left[CHANNEL] + last) * (left[PACK] > 0)
        left[CHANNEL] = 1
        return lines, left

    def count(self, share: Share) -> int:
        return int(prod(self._start(share)[1]))

    def spot(self, share: Share, turn: int) -> NestStep:
        lines, left = self._start(share)
        full, loops = [line.blocks for line in lines], self.block_loops
        blocks, numbers, opens = list(share), [0] * len(AXES), [False] * len(AXES)
        for axis in loops:
            line, others, origin = lines[axis], _others(left, axis), share[axis][0]
            each = lines[CHANNEL].tiles if axis == PACK else 1
            start, stop = line.nth_tile(turn // (others * each))[0]
            turn -= line.tiles_before(start) * others * each
            left[axis] = cdiv(stop - start, line.tile)
            blocks[axis] = origin + start, origin + stop
            numbers[axis], opens[axis] = cdiv(start, line.block), turn == 0
            if axis == PACK:
                lines[CHANNEL] = self.line(CHANNEL, self.channels_of(share, origin + start))
                left[CHANNEL] = lines[CHANNEL].tiles
        inner = left[CHANNEL] if self.n_first else left[ROW] * left[POSITION]
        box, opens_line = list(blocks), turn % inner == 0
        for axis in reversed(self.tile_loops):
            turn, number = divmod(turn, left[axis])
            start = blocks[axis][0] + number * lines[axis].tile
            box[axis] = (start, min(start + lines[axis].tile, blocks[axis][1]))

        def entered(last: int) -> int:
            """How many turns the loop over an axis's blocks has made before this one."""
            cut = loops.index(PACK) + 1
            outer, within = loops[:cut], loops[cut : loops.index(last) + 1]
            packs = ravel([numbers[a] for a in outer], [full[a] for a in outer])
            here = ravel([numbers[a] for a in within], [lines[a].blocks for a in within])
            return int(packs * prod(full[a] for a in within) + here)

        weight = BATCH if self.weight_per_item else CHANNEL
        stale = (opens[PACK], opens_line, opens[POSITION], opens[weight])
        return NestStep(Share(*box), Share(*blocks), *stale, entered(POSITION), entered(weight))

    def turn(self, share: Share, place: Sequence[Any]) -> Any:
        """The inverse of `spot`, from a place on each axis. Arrays will do, in the share too."""
        (lines, left), turn = self._start(share), 0
        at = [item - start for item, (start, _) in zip(place, share, strict=True)]
        for axis in self.block_loops:
            line, others = lines[axis], _others(left, axis)
            if axis == PACK:
                turn = turn + at[PACK] * lines[CHANNEL].tiles * others
                lines[CHANNEL] = self.line(CHANNEL, self.channels_of(share, place[PACK]))
                left[PACK], left[CHANNEL] = 1, lines[CHANNEL].tiles
            elif line.block == line.tile:
                turn, left[axis], at[axis] = turn + at[axis] // line.tile * others, 1, 0
            else:
                start, stop = line.block_at(at[axis])
                turn = turn + line.tiles_before(start) * others
                left[axis] = cdiv(stop - start, line.tile)
                at[axis] = (at[axis] - start) // line.tile
        loops = self.tile_loops
        return turn + ravel([at[axis] for axis in loops], [left[axis] for axis in loops])


def _others(turns: list[Any], axis: int) -> Any:
    return prod(turns[:axis] + turns[axis + 1 :])
