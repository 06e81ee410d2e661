"""stale_tile: a tile that holds another tile's result."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import ravel, slices
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.verification.comparing import in_chunks
from npu_ops.verification.evidence import (
    Evidence,
    Guess,
    Side,
    Suspect,
    each_wrong,
    gather,
    places,
    true_runs,
)
from npu_ops.verification.locating import Spots, block_elements
from npu_ops.verification.unwritten import bad_tiles

ADVICE = (
    "A buffer is reused before the last transfer is done with it: pass it through EnQue and DeQue, "
    "or add the missing SetFlag and WaitFlag, and free it only after the copy out."
)
STEPS = (2, -2, 1, -1, 3, -3, 4, -4)
MATCHED_TILES = 256  # one by one; past this, the shifts that they show are tried on the rest
UNMATCHED_TILES = 4  # more than were matched, before giving up
SEARCHES = 2
SEARCH_ELEMENTS = 2**20  # on each side of the tile
CANDIDATES = 2**12
MOST_SHIFTS = 6
NEEDLE = 16
FIRM_VALUES = 4  # distinct values that must agree, since a few can by chance


def stepped(tiling: Tiling, tile: Tile, step: int) -> Tile | None:
    """The tile `step` iterations on, running over into the next or the previous core."""
    core, turn = tile.core, tile.iteration + step
    while 0 <= core < len(tiling.counts):
        if 0 <= turn < tiling.counts[core]:
            return tiling.tiles.tile(core, turn)
        if turn < 0:
            core, turn = core - 1, turn + tiling.counts[core - 1]
        else:
            core, turn = core + 1, turn - tiling.counts[core]
    return None


def restage(golden: Array, pairs: list[tuple[Tile, Tile]]) -> Array:
    """Each first tile of a pair holding the second's result, as far as that reaches."""
    values = golden.copy()
    for tile, source in pairs:
        own, other = gather(golden, tile.output), gather(golden, source.output)
        held = np.concatenate([other[: own.size], own[other.size :]])
        values.reshape(-1)[places(tile.output, values.shape)] = held
    return values


def _origin(tile: Tile, shape: tuple[int, ...]) -> int:
    return int(min(ravel([start for start, _ in box], shape) for box in tile.output))


def _shifts_of(side: Side, positions: Array) -> list[int]:
    """Every d near by, nearest first, with golden[p + d] like actual[p] at all these positions."""
    actual, golden = side.actual.reshape(-1), side.golden.reshape(-1)
    first = int(positions[0])
    low = max(first - SEARCH_ELEMENTS, 0)
    near = golden[low : first + SEARCH_ELEMENTS]
    found = np.flatnonzero(arrays.bits(near) == arrays.bits(actual)[first])
    if any(side.tolerance) and near.size <= SEARCH_ELEMENTS // 4:
        found = np.flatnonzero(~side.differs(np.broadcast_to(actual[first], near.shape), near))
    shifts = found + low - first
    shifts = shifts[np.argsort(np.abs(shifts), kind="stable")[:CANDIDATES]]
    at = positions + shifts[(positions[-1] + shifts < golden.size)][:, None]
    alike = ~side.differs(np.broadcast_to(actual[positions], at.shape), golden[at]).any(axis=1)
    return [int(shift) for shift in at[alike, 0] - first]


def _holds(side: Side, tile: Tile, source: Tile | None) -> bool:
    if source is None or not (source.output and tile.output) or source[:2] == tile[:2]:
        return False
    own, other = (_origin(each, side.output.shape) for each in (tile, source))
    if side.differs(side.actual.reshape(-1)[own:][:1], side.golden.reshape(-1)[other:][:1])[0]:
        return False
    return _holds_all(side, tile, source)


def _holds_all(side: Side, tile: Tile, source: Tile) -> bool:
    own = gather(side.actual, tile.output)
    other = gather(side.golden, source.output)[: own.size]
    return not side.differs(own[: other.size], other).any() and bool(
        side.differs(own, gather(side.golden, tile.output))[: other.size].any()
    )


def _searched(plan: Plan[Any], tiling: Tiling, side: Side, tile: Tile) -> Iterator[Tile]:
    """Tiles, anywhere near, that start as this one does."""
    start, (first, stop) = _origin(tile, side.output.shape), tile.output[0][-1]
    shifts = _shifts_of(side, start + np.arange(min(stop - first, NEEDLE)))[:NEEDLE]
    cores, turns = Spots(plan, side.output, start + np.array(shifts, np.int64)).owners
    for core, turn in zip(cores.tolist(), turns.tolist(), strict=True):
        if core >= 0:
            yield tiling.tiles.tile(core, turn)


def _match(plan: Plan[Any], tiling: Tiling, side: Side) -> tuple[list[tuple[Tile, Tile]], int]:
    """Bad tiles with the tiles whose results they hold, and how many hold no other's."""
    pairs: list[tuple[Tile, Tile]] = []
    steps, unmatched, searches, tiles = list(STEPS), 0, 0, len(side.spots.tiles[0])
    for tile in islice(bad_tiles(side, tiling), min(tiles, MATCHED_TILES)):
        step = next((s for s in steps if _holds(side, tile, stepped(tiling, tile, s))), 0)
        source = stepped(tiling, tile, step) if step else None
        steps.sort(key=lambda each: each != step)
        if source is None and tile.output and (searches := searches + 1) <= SEARCHES + len(pairs):
            found = _searched(plan, tiling, side, tile)
            source = next((each for each in found if _holds(side, tile, each)), None)
        if source:
            pairs.append((tile, source))
        elif not _never_filled(side, tile) and (unmatched := unmatched + 1) > (
            len(pairs) + UNMATCHED_TILES
        ):
            break
    return pairs, unmatched


def _never_filled(side: Side, tile: Tile) -> bool:
    """A core's first tiles have no earlier result to inherit: they hold what the buffer did."""
    if tile.iteration > 1 or not tile.output:
        return False
    corner = arrays.bits(side.actual[slices(tile.output[0])]).flat[:NEEDLE]
    held = arrays.bits(gather(side.actual, tile.output)) if (corner == corner[0]).all() else corner
    return held.size > 1 and bool((held == held[0]).all())


def _by_tiles(tiling: Tiling, pairs: list[tuple[Tile, Tile]], side: Side) -> Guess:
    return _with_first_tiles(tiling, side, restage(side.golden, pairs))


def _with_first_tiles(tiling: Tiling, side: Side, values: Array) -> Guess:
    for core in side.cores:
        for turn in range(min(tiling.counts[core], 2)):
            if _never_filled(side, tile := tiling.tiles.tile(core, turn)):
                at = places(tile.output, values.shape)
                values.reshape(-1)[at] = side.actual.reshape(-1)[at]
    return Guess(values)


def _by_shifts(tiling: Tiling | None, shifts: list[int], side: Side) -> Guess:
    """The golden, but for bad elements that equal it at one of these distances."""
    actual, golden = side.actual.reshape(-1), side.golden.reshape(-1)
    values = np.empty_like(golden)

    def work(part: slice) -> None:
        values[part] = golden[part]
        for shift in shifts:
            low = max(part.start, -shift)
            high = max(min(part.stop, golden.size, golden.size - shift), low)
            held, moved = actual[low:high], golden[low + shift : high + shift]
            alike = arrays.bits(held) == arrays.bits(moved)
            if any(side.tolerance) and golden.size <= SEARCH_ELEMENTS:
                alike = ~side.differs(held, moved) & side.differs(held, golden[low:high])
            np.copyto(arrays.bits(values[low:high]), arrays.bits(moved), where=alike)

    in_chunks(work, golden.size)
    shaped = values.reshape(side.golden.shape)
    return _with_first_tiles(tiling, side, shaped) if tiling else Guess(shaped)


def _varied(side: Side) -> bool:
    held = arrays.bits(side.actual).reshape(-1)[side.some(256)]
    return bool(np.unique(held).size >= FIRM_VALUES or held.size >= 8 * FIRM_VALUES)


def _over_tiles(evidence: Evidence, tiling: Tiling) -> Iterator[Suspect]:
    side = max(evidence.wrong, key=lambda each: each.bad.count)
    pairs, unmatched = _match(evidence.plan, tiling, side)
    if not pairs:
        return
    tile, source = pairs[0]
    whose = "its" if source.core == tile.core else f"core {source.core}'s"
    example = (
        f"iteration {tile.iteration} of core {tile.core} holds the result of {whose} "
        f"iteration {source.iteration}"
    )
    guess, tiles = partial(_by_tiles, tiling, pairs), count(len(pairs), "tile")
    if len(side.spots.tiles[0]) > MATCHED_TILES:
        shape = side.output.shape
        shifts = Counter(_origin(b, shape) - _origin(a, shape) for a, b in pairs)
        guess = partial(_by_shifts, tiling, [d for d, _ in shifts.most_common(MOST_SHIFTS)])
        tiles = "Many tiles"
    message = f"{tiles} {'are' if pairs[1:] else 'is'} stale: {example}."
    promise = len(pairs) / (len(pairs) + unmatched)
    firm = _varied(side) and side.fill_share < 1
    yield Suspect("stale_tile", message, ADVICE, each_wrong(evidence, guess), promise, firm)


def _over_stretches(evidence: Evidence) -> Iterator[Suspect]:
    """For a kernel whose tiling is not the one in the case."""
    side, first = evidence.wrong[0], int(evidence.wrong[0].spots.positions[0])
    total, block = side.actual.size, block_elements(side.output.dtype)
    bad = true_runs(side.bad.flags(first, min(first + SEARCH_ELEMENTS, total))) + first
    start, stop = bad[np.argmax(bad[:, 1] - bad[:, 0])].tolist()
    if stop - start < FIRM_VALUES or side.fill_share > 0.9:
        return
    at, actual, golden = side.some(256), side.actual.reshape(-1), side.golden.reshape(-1)
    for shift in _shifts_of(side, np.arange(max(stop - NEEDLE, start), stop))[:SEARCHES]:
        moved = [golden.take(at + each, mode="clip") for each in (shift, -shift)]
        missed = side.differs(actual[at], moved[0]) & side.differs(actual[at], moved[1])
        message = (
            f"Elements {start:,}..{stop - 1:,} hold the results that belong {abs(shift):,} "
            f"{'further on' if shift > 0 else 'earlier'}, as a stale tile does."
        )
        tiled = abs(shift) >= block and (shift % block == 0 or abs(shift) >= stop - start)
        firm = tiled and stop - start >= 2 * FIRM_VALUES and not evidence.plan.case.tiling
        predict = each_wrong(evidence, partial(_by_shifts, None, [shift, -shift]))
        yield Suspect("stale_tile", message, ADVICE, predict, 1 - missed.mean(), firm)


def suspects(evidence: Evidence) -> Iterator[Suspect]:
    if evidence.sides[0].actual.size < 2:
        return
    if evidence.plan.tiling:
        yield from _over_tiles(evidence, evidence.plan.tiling)
    yield from _over_stretches(evidence)
