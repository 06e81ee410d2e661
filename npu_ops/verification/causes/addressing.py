"""Wrong ways to work out an address: for each position, the one that is used in its place."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import extents, ravel, round_up, size, unravel
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.verification import advice
from npu_ops.verification.causes.evidence import Side
from npu_ops.verification.spots import row_lengths

UNKNOWN = -1  # memory that belongs to no element

CORE_ADVICE = "Add the core's offset, such as GetBlockIdx() * blockLength, to that address."
TILE_ADVICE = "Add the tile's offset, such as i * tileLength, to that address."
OFFSET_ADVICE = "Check the offset of that address: its core's share, its tile, and its unit."
LANE_ADVICE = "Check the strides and the offsets of that operand: a stride of 0 repeats a lane."
STRIDE_ADVICE = "Step by the tensor's own row stride, or make a view contiguous before the call."

Source = Callable[[Array], Array]
Match = tuple[int, int]  # a position, and the one whose value it holds


class Addressing(NamedTuple):
    id: str
    message: str
    advice: str
    source: Source


def first_of(tile: Tile, shape: tuple[int, ...]) -> int:
    return int(min(ravel([start for start, _ in box], shape) for box in tile.output))


def known_tiling(plan: Plan[Any]) -> Tiling | None:
    """Our own model's cores say nothing about those of the user's kernel."""
    return plan.tiling if plan.tiling and plan.tiling.fidelity != "model" else None


def addressings(side: Side, matches: Sequence[Match]) -> Iterator[Addressing]:
    """Their lengths come from the tiling, from where the output goes wrong, and from `matches`."""
    yield from _missing_offsets(side)
    yield from _pitch_in_tiles(side)
    yield from _repeats(side, matches)
    yield from _strides(side, matches)


def _starts(tiling: Tiling, shape: tuple[int, ...]) -> tuple[Array, int]:
    """Where each core starts, and the step from a core's first tile to its second."""
    working = [core for core, tiles in enumerate(tiling.counts) if tiles]
    firsts = [tile for core in working if (tile := tiling.tiles.tile(core, 0)).output]
    starts = np.unique([0, *(first_of(tile, shape) for tile in firsts)])
    for first in firsts:
        if tiling.counts[first.core] > 1 and (second := tiling.tiles.tile(first.core, 1)).output:
            return starts, first_of(second, shape) - first_of(first, shape)
    return starts, 0


def _share_start(starts: Array, at: Array) -> Array:
    return np.asarray(starts[starts.searchsorted(at, "right") - 1])


def _restarted(inner: int, outer: int, at: Array) -> Array:
    """Within each `outer` elements, the first `inner` over and over."""
    return np.asarray(at - at % outer + at % outer % inner)


def _missing_offsets(side: Side) -> Iterator[Addressing]:
    if not (tiling := known_tiling(side.plan)):
        return
    starts, step = _starts(tiling, side.output.shape)
    core = partial(Addressing, "wrong_offset", "The core's offset is missing.", CORE_ADVICE)
    tile = partial(Addressing, "wrong_offset", "The tile's offset is missing.", TILE_ADVICE)
    start = partial(_share_start, starts)
    if starts[-1] and step > starts[-1]:  # the cores take tiles in turn
        yield core(partial(_restarted, int(starts[1]), step))
        yield tile(lambda at: at % step)
        return
    if starts[-1]:
        yield core(lambda at: at - start(at))
    if step > 0:
        yield tile(lambda at: start(at) + (at - start(at)) % step)


def _repeats(side: Side, matches: Sequence[Match]) -> Iterator[Addressing]:
    total, block, rows = side.actual.size, side.spots.block, row_lengths(side.output.shape)
    first = int(side.spots.positions[0])
    inners = [1, first - first % block, first, *(at - source for at, source in matches[:1])]
    inners = list(dict.fromkeys(each for each in inners if 0 < each <= first))
    outers = dict.fromkeys([total, *rows, block, *side.resumptions]) if inners else {}
    for inner in inners:
        for outer in outers:
            # With a tiling, one stretch is better told by its core than as a rule.
            if outer >= (2 * inner if known_tiling(side.plan) else inner + 1):
                yield _repeat(inner, outer, outer == total)
    for times in dict.fromkeys(each for each in (2, block, *rows) if each > 1):
        message = f"Each lane is repeated {times:,} times."
        yield Addressing("repeated_lane", message, LANE_ADVICE, partial(_stretched, times))


def _repeat(inner: int, outer: int, is_whole: bool) -> Addressing:
    source = partial(_restarted, inner, outer)
    within = "the tensor" if is_whole else f"every {outer:,} elements"
    if inner == 1:
        message = f"One lane is repeated: the first of {within}."
        return Addressing("repeated_lane", message, LANE_ADVICE, source)
    message = f"An offset is missing: within {within}, the first {inner:,} repeat."
    return Addressing("wrong_offset", message, OFFSET_ADVICE, source)


def _stretched(times: int, at: Array) -> Array:
    return at // times


def _stepping(row: Any, pitch: Any, at: Array) -> Array:
    """Packed rows, read at a pitch."""
    return np.asarray(at // row * pitch + at % row)


def _ignoring(row: Any, pitch: Any, at: Array) -> Array:
    """Rows that lie at a pitch, read as packed."""
    return np.where(at % pitch < row, at // pitch * row + at % pitch, UNKNOWN)


def _strides(side: Side, matches: Sequence[Match]) -> Iterator[Addressing]:
    stepped, ignored = ({(1, step): None for step in (2, 3, 4)} for _ in range(2))
    for row in row_lengths(side.output.shape):
        for at, source in matches:
            for found, packed, spread in ((stepped, at, source), (ignored, source, at)):
                if packed >= row and (spread - packed) % (packed // row) == 0:
                    found[row, row + (spread - packed) // (packed // row)] = None
    for row, pitch in ignored:
        if pitch > row:
            message = f"Rows of {row:,} lie at a stride of {pitch:,}, and are taken for contiguous."
            if row == 1:
                message = f"Elements lie at a stride of {pitch:,}, and are taken for contiguous."
            yield Addressing("row_pitch", message, STRIDE_ADVICE, partial(_ignoring, row, pitch))
    for row, pitch in stepped:
        if 0 < pitch != row:
            message = f"Contiguous rows of {row:,} are taken at a stride of {pitch:,}."
            if row == 1:
                message = f"Contiguous elements are taken at a stride of {pitch:,}."
            yield Addressing("row_pitch", message, STRIDE_ADVICE, partial(_stepping, row, pitch))


Local = Callable[[Any, Any, Array], Array]


def _in_runs(starts: Array, length: int, row: int, block: int, local: Local, at: Array) -> Array:
    """`local` within tiles of `length` consecutive elements."""
    offset = (at - _share_start(starts, at)) % length
    moved = local(row, round_up(row, block), offset)
    return np.where((moved >= 0) & (moved < length), at - offset + moved, UNKNOWN)


def _in_boxes(
    shape: Sequence[int], box: Sequence[int], block: int, local: Local, at: Array
) -> Array:
    """`local` within the boxes of a grid, the last of which may be short."""
    index = unravel(at, shape)
    corner = [i - i % n for i, n in zip(index, box, strict=True)]
    sizes: list[Any] = [np.minimum(n, e - c) for n, e, c in zip(box, shape, corner, strict=True)]
    offset = ravel(list(map(np.subtract, index, corner)), sizes)
    moved = local(sizes[-1], round_up(sizes[-1], block), offset)
    source = ravel(list(map(np.add, corner, unravel(moved, sizes))), shape)
    return np.where((moved >= 0) & (moved < prod(sizes)), source, UNKNOWN)


def _pitch_in_tiles(side: Side) -> Iterator[Addressing]:
    shape, block, tiling = side.output.shape, side.spots.block, known_tiling(side.plan)
    ways: list[Callable[[Local, Array], Array]] = []
    rows = [row for row in row_lengths(shape) if row % block]
    if tiling and (tiles := side.spots.first_tiles(1)) and len(shape) > 1:
        first = tiling.tiles.tile(tiles[0].core, 0).output
        starts, length = _starts(tiling, shape)[0], size(first)
        ways += [partial(_in_runs, starts, length, row, block) for row in rows if length > row]
        if len(first) == 1:
            ways.append(partial(_in_boxes, shape, extents(first[0]), block))
    for row in rows:
        lengths = {round_up(at - row // 2, row) for at in side.resumptions}
        ways += [partial(_in_runs, np.zeros(1, int), n, row, block) for n in lengths if n > row]
    mistakes = {
        _ignoring: "Rows are written at a 32-byte pitch that restarts in each tile.",
        _stepping: "Rows are read at a 32-byte pitch that restarts in each tile.",
    }
    for way in ways:
        for local, message in mistakes.items():
            yield Addressing("row_pitch", message, advice.row_pitch(side.plan), partial(way, local))
