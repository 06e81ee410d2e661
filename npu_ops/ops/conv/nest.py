"""One core's loop nest. The tiles, the steps, replay and the kernel object all walk this one.

    M first: for N block, depth, M block, n tile, m tile
    N first: for depth, M block, N block, m tile, n tile

A block is what L1 holds and a tile what L0C holds. Any turn of the nest is reached by arithmetic.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import gcd
from typing import Any, NamedTuple

from npu_ops.core.boxes import Box, Span, cdiv
from npu_ops.ops.conv.cube import Cube, up16
from npu_ops.ops.conv.tiler import L0A_BIT, L0B_BIT, WEIGHT_BIT

ONE_BLOCK = 2**62


def least(a: Any, b: Any) -> Any:
    """min, for integers or integer arrays."""
    return b + (a < b) * (a - b)


class Share(NamedTuple):
    """What one run of the kernel computes. Channels count within a pack."""

    batch: Span
    pack: Span
    depth: Span
    channel: Span
    position: Span


class Line(NamedTuple):
    """`size` positions or channels in blocks, each cut into tiles. `size` may be an array."""

    size: Any
    block: int
    tile: int

    @property
    def blocks(self) -> Any:
        return cdiv(self.size, self.block)

    @property
    def tiles(self) -> Any:
        whole, rest = divmod(self.size, self.block)
        return whole * cdiv(self.block, self.tile) + cdiv(rest, self.tile)

    def tiles_in(self, block: Any) -> Any:
        return cdiv(least(self.size - block * self.block, self.block), self.tile)

    def spans(self, origin: int, block: int, tile: int) -> tuple[Span, Span]:
        """A block and one of its tiles, for a line that starts at `origin`."""
        start = origin + block * self.block
        stop = min(start + self.block, origin + self.size)
        first = start + tile * self.tile
        return (start, stop), (first, min(first + self.tile, stop))


class Spot(NamedTuple):
    """One turn of the nest: an output tile and the L1 blocks that it reads."""

    batch: int
    pack: int
    depth: int
    m_block: Span
    m: Span
    n_block: Span
    n: Span
    opens_item: bool  # the first tile of a batch item
    input_stale: bool
    weight_stale: bool
    input_blocks: int  # how often the input went stale before this block; the weight likewise
    weight_blocks: int

    @property
    def box(self) -> Box:
        """The tile, over a share's five axes."""
        return (*((at, at + 1) for at in (self.batch, self.pack, self.depth)), self.n, self.m)

    @property
    def block(self) -> Box:
        """The same with all the positions of its M block."""
        return (*self.box[:4], self.m_block)


class Chunks(NamedTuple):
    """How one operand's K passes through L1, a chunk at a time."""

    length: int  # columns of a chunk
    period: int  # K steps from one load to the next
    loads: int  # for each tile; a single load stays for the whole block
    sound: bool  # whether every step finds its columns in the chunk last loaded


@dataclass(frozen=True, kw_only=True)
class Nest:
    cube: Cube
    m_l0: int
    k_l0: int
    n_l0: int
    m_al1: int
    k_al1: int
    k_bl1: int
    n_bl1: int
    double: int  # pBufferFlag
    bypass: bool
    n_first: bool
    bias_full: bool

    @property
    def k_steps(self) -> int:
        return cdiv(self.cube.k, self.k_l0)

    @property
    def chunk_planes(self) -> int:
        return max(self.k_al1 // self.cube.plane_k, 1)

    @property
    def input_chunks(self) -> Chunks:
        return self._chunks(self.k_al1, self.cube.plane_k)

    @property
    def weight_chunks(self) -> Chunks:
        return self._chunks(self.k_l0 if self.bypass else self.k_bl1, 1)

    def _chunks(self, length: int, unit: int) -> Chunks:
        if length >= self.cube.k:
            return Chunks(length, self.k_steps, 1, True)
        period = length // gcd(length, self.k_l0)  # the kernel loads where a chunk and a step meet
        sound = length % self.k_l0 == length % unit == 0
        return Chunks(length, period, cdiv(self.k_steps, period), sound)

    @property
    def is_as_shipped(self) -> bool:
        return self.bypass and not self.double & (L0A_BIT | L0B_BIT)

    def weight_width(self, block: Span) -> int:
        """Channels that a weight load moves. One as wide as the tensor runs past its end."""
        return self.n_bl1 if self.n_bl1 >= self.cube.n else up16(block[1] - block[0])

    def m_line(self, size: Any) -> Line:
        return Line(size, self.m_al1, self.m_l0)

    def n_line(self, size: Any) -> Line:
        return Line(size, ONE_BLOCK if self.bypass else self.n_bl1, self.n_l0)

    def count(self, share: Share) -> int:
        batch, packs, depths, channels, positions = (stop - start for start, stop in share)
        tiles: int = self.n_line(channels).tiles * self.m_line(positions).tiles
        return batch * packs * depths * tiles

    def spot(self, share: Share, turn: int) -> Spot:
        _, packs, depths, channels, positions = (stop - start for start, stop in share)
        m, n = self.m_line(positions), self.n_line(channels)
        item, turn = divmod(turn, depths * m.tiles * n.tiles)
        opens_item = turn == 0
        outer, inner = (m, n) if self.n_first else (n, m)
        if self.n_first:
            depth, turn = divmod(turn, outer.tiles * inner.tiles)
            outer_block, turn = divmod(turn, outer.tiles_in(0) * inner.tiles)
        else:
            outer_block, turn = divmod(turn, outer.tiles_in(0) * depths * inner.tiles)
            depth, turn = divmod(turn, outer.tiles_in(outer_block) * inner.tiles)
        inner_block, turn = divmod(turn, outer.tiles_in(outer_block) * inner.tiles_in(0))
        outer_tile, inner_tile = divmod(turn, inner.tiles_in(inner_block))
        if self.n_first:
            m_at, n_at = (outer_block, outer_tile), (inner_block, inner_tile)
            inputs = (item * depths + depth) * m.blocks + outer_block
            weights = inputs * n.blocks + inner_block
            stale = (turn == inner_block == 0, turn == 0)
        else:
            m_at, n_at = (inner_block, inner_tile), (outer_block, outer_tile)
            weights = item * n.blocks + outer_block
            inputs = (weights * depths + depth) * m.blocks + inner_block
            stale = (turn == 0, turn == inner_block == depth == 0)
        return Spot(
            share.batch[0] + item // packs,
            share.pack[0] + item % packs,
            share.depth[0] + depth,
            *m.spans(share.position[0], *m_at),
            *n.spans(share.channel[0], *n_at),
            opens_item,
            *stale,
            inputs,
            weights,
        )

    def turn(self, sizes: list[Any], at: list[Any]) -> Any:
        """The inverse of `spot`, from a share's five sizes and a place in it; arrays will do."""
        _, packs, depths, channels, positions = sizes
        batch, pack, depth, channel, position = at
        lines = ((self.n_line(channels), channel), (self.m_line(positions), position))
        (outer, outer_at), (inner, inner_at) = lines[::-1] if self.n_first else lines
        outer_block, inner_block = outer_at // outer.block, inner_at // inner.block
        rows, row = outer.tiles_in(outer_block), inner.tiles
        item = (batch * packs + pack) * depths * outer.tiles
        ahead = outer_block * outer.tiles_in(0)
        ahead = ahead + depth * outer.tiles if self.n_first else ahead * depths + depth * rows
        return (
            (item + ahead) * row
            + inner_block * inner.tiles_in(0) * rows
            + outer_at % outer.block // outer.tile * inner.tiles_in(inner_block)
            + inner_at % inner.block // inner.tile
        )


def nest(cube: Cube, data: Mapping[str, int], as_shipped: bool = False) -> Nest:
    """The library's kernel ships with the bypass on and no L0 ping-pong, whatever was tiled."""
    ignored = (L0A_BIT | L0B_BIT | WEIGHT_BIT) * as_shipped
    return Nest(
        cube=cube,
        m_l0=data["mL0"],
        k_l0=data["kL0"],
        n_l0=data["nL0"],
        m_al1=min(data["mAL1"], ONE_BLOCK),
        k_al1=data["kAL1"],
        k_bl1=data["kBL1"],
        n_bl1=data["nBL1"],
        double=data["pBufferFlag"] & ~ignored,
        bypass=as_shipped or bool(data["bl1BypassFlag"]),
        n_first=bool(data["iterateMNOrder"]),
        bias_full=bool(data["biasFullLoadFlag"] and cube.bias_bytes),
    )
