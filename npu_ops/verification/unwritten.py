"""tail_unwritten and core_unwritten: parts of the output that hold one value throughout."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from math import comb, gcd, prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Region, flat_region, size, slices
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, runs, span
from npu_ops.verification.comparing import in_chunks
from npu_ops.verification.evidence import (
    Evidence,
    Guess,
    Side,
    Suspect,
    each_wrong,
    true_runs,
)
from npu_ops.verification.forms import row_lengths
from npu_ops.verification.locating import block_elements, core_regions, value_text

MAX_TILES = 2**15  # that are looked at one by one
MOST_CORES = 64  # of a kernel whose tiling we do not have
TRIAL_TILES = 8
ODDS = 16  # against scattered errors filling a hole, for it to count as more than chance
LONE_JUNK_ODDS = 1000  # one junk value is taken for a tail only among so many elements a core

ADVICE = {
    "block": "DataCopy moves whole 32-byte blocks: store the remainder with DataCopyPad.",
    "tile": "Round the tile count up, and give the last tile its own, shorter length.",
    "gap": "Change the tiling so that it covers the output; the plan's gap finding says how.",
    "core": "Check the launch's blockDim, the offsets from GetBlockIdx(), and any early return.",
}


class Holes(NamedTuple):
    """Parts of one output that were not written."""

    id: str
    words: str  # follows "The kernel never writes"
    advice: str
    shape: tuple[int, ...]  # the view of the output that the region indexes
    region: Region
    natural: bool = True  # its edges are those of blocks, tiles or cores, not fitted to the data
    firm: bool = True
    choices: int = 1  # other holes of its kind and size that would have served as well


def leave(golden: Array, holes: Holes, fill: Array | int) -> Array:
    values = golden.copy()
    view = arrays.bits(values).reshape(holes.shape)
    for box in holes.region:
        view[slices(box)] = fill
    return values


def _filled(side: Side, region: Region, shape: tuple[int, ...] | None = None) -> bool:
    view = arrays.bits(side.actual).reshape(shape or side.output.shape)
    corners = (view[tuple(start for start, _ in box)] == side.fill for box in region)
    whole = ((view[slices(box)] == side.fill).all() for box in region)
    return bool(region) and all(corners) and all(whole)


def _cores_text(cores: Iterable[int], tiling: Tiling) -> str:
    found = sorted(set(cores))
    if len(found) == tiling.working_cores > 1:
        return "each core"
    return f"core{'s' * (len(found) > 1)} {runs(found)}"


def _core_choices(cores: Iterable[int], tiling: Tiling) -> int:
    """The last cores are what too small a launch leaves out; any others are a free choice."""
    found, working = set(cores), tiling.working_cores
    return 1 if found == set(range(working - len(found), working)) else comb(working, len(found))


def row_ends(shape: tuple[int, ...], row: int, last: int, block: int) -> Holes:
    """The last elements of every row; the whole tensor counts as one row."""
    rows, natural = prod(shape) // row, last == row % block
    what = "the last, partial 32-byte block" if natural else f"the last {count(last, 'element')}"
    words = f"{what} of {f'each row of {row:,}' if rows > 1 else 'the tensor'}"
    words += f" ({count(last, 'element')})" if natural else ""
    region, advice = (((0, rows), (row - last, row)),), ADVICE["block" if natural else "tile"]
    return Holes("tail_unwritten", words, advice, (rows, row), region, natural)


def whole_tiles(tiles: list[Tile], tiling: Tiling, shape: tuple[int, ...]) -> Holes:
    which = "short " * all(tile.tail for tile in tiles)
    last = all(tile.iteration == tiling.counts[tile.core] - 1 for tile in tiles)
    words = f"the last{', ' if which else ' '}{which}tile" if last else f"the {which}tiles"
    words += f" of {_cores_text((tile.core for tile in tiles), tiling)}"
    region = tuple(box for tile in tiles for box in tile.output)
    choices = _core_choices((tile.core for tile in tiles), tiling)
    return Holes("tail_unwritten", words, ADVICE["tile"], shape, region, choices=choices)


def owned(tiling: Tiling, cores: list[int]) -> dict[int, Region]:
    if cores and (regions := core_regions(tiling)):
        return {core: regions.get(core, ()) for core in cores}
    listed = {core: range(min(tiling.counts[core], MAX_TILES)) for core in cores}
    if sum(map(len, listed.values())) > MAX_TILES:
        return {}
    tile = tiling.tiles.tile
    return {c: tuple(box for i in listed[c] for box in tile(c, i).output) for c in listed}


def whole_cores(regions: dict[int, Region], tiling: Tiling, shape: tuple[int, ...]) -> Holes:
    region = tuple(box for each in regions.values() for box in each)
    words = f"anything from {_cores_text(regions, tiling).replace('each', 'any')}"
    choices = _core_choices(regions, tiling)
    return Holes("core_unwritten", words, ADVICE["core"], shape, region, choices=choices)


def bad_tiles(side: Side, tiling: Tiling) -> Iterator[Tile]:
    """The tiles with a bad element, and maybe others; those of the sample come first."""
    found, which = side.spots.tiles
    listed = found[found[:, 0] >= 0][:MAX_TILES]
    yield from (tiling.tiles.tile(*pair.tolist()) for pair in listed)
    # A sample that hit each of its tiles often has hardly missed one.
    thin = side.spots.positions.size < side.bad.count and np.bincount(which).min() < TRIAL_TILES
    if thin and sum(tiling.counts) <= MAX_TILES:
        seen = set(map(tuple, listed.tolist()))
        rest = ((core, turn) for core in side.cores for turn in range(tiling.counts[core]))
        yield from (tiling.tiles.tile(*pair) for pair in rest if pair not in seen)


def _last(region: Region, elements: int) -> Region:
    """The last elements of a region, in its own order."""
    found: Region = ()
    for box in reversed(region):
        shape, held = [stop - start for start, stop in box], size([box])
        for part in flat_region(shape, held - elements, held):
            found += (tuple((o + a, o + b) for (o, _), (a, b) in zip(box, part, strict=True)),)
        if (elements := elements - held) <= 0:
            break
    return found


def _bad_end(side: Side, region: Region) -> int:
    """How many last elements of a region hold the fill, from the first bad one among them."""
    passed = found = 0
    for box in reversed(region):
        actual, golden = (arrays.bits(a)[slices(box)].ravel() for a in (side.actual, side.golden))
        other = actual[::-1] != side.fill
        run = int(other.argmax()) if other.any() else other.size
        if (bad := golden[golden.size - run :] != side.fill).any():
            found = passed + run - int(bad.argmax())
        if run < other.size:
            break
        passed += run
    return found


def _tensor_block(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    block, total = block_elements(side.output.dtype), side.actual.size
    if 0 < total % block < total:
        yield row_ends(side.output.shape, total, total % block, block)


def _row_blocks(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    block = block_elements(side.output.dtype)
    for row in row_lengths(side.output.shape):
        if 0 < row % block < row:
            yield row_ends(side.output.shape, row, row % block, block)


def _short_tiles(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    if plan.tiling and side.spots.in_tail.mean() > 0.5:
        tiles = [t for t in bad_tiles(side, plan.tiling) if t.tail and _filled(side, t.output)]
        if any(plan.tiling.counts[tile.core] > 1 for tile in tiles):  # else these are whole cores
            yield whole_tiles(tiles, plan.tiling, side.output.shape)


def _gaps(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    for finding in plan.findings:
        if finding.id == "gap" and side.spots.owners[0].min() < 0:
            region = tuple(tuple(map(tuple, box)) for box in finding.place["region"])
            words = f"the {count(size(region), 'element')} that your tiling gives to no core"
            yield Holes("tail_unwritten", words, ADVICE["gap"], side.output.shape, region)


def _cores(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    if tiling := plan.tiling:
        begun = [c for c in side.cores if _filled(side, tiling.tiles.tile(c, 0).output)]
        regions = {c: each for c, each in owned(tiling, begun).items() if _filled(side, each)}
        yield whole_cores(regions, tiling, side.output.shape)


def _last_tiles(side: Side, tiling: Tiling) -> list[Tile]:
    return [tiling.tiles.tile(core, tiling.counts[core] - 1) for core in side.cores]


def _unfinished(side: Side, tiling: Tiling) -> dict[int, Region]:
    """What each core owns, of those whose very last element holds the fill."""
    tiles = _last_tiles(side, tiling)
    return owned(tiling, [tile.core for tile in tiles if _filled(side, _last(tile.output, 1))])


def _core_ends(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    """The last tile of each bad core, or its last partial block."""
    if not (tiling := plan.tiling):
        return
    shape, block = side.output.shape, block_elements(side.output.dtype)
    tiles = [tile for tile in _last_tiles(side, tiling) if _filled(side, tile.output)]
    yield whole_tiles(tiles, tiling, shape)
    regions = _unfinished(side, tiling)
    blocks = {core: _last(region, size(region) % block) for core, region in regions.items()}
    blocks = {core: region for core, region in blocks.items() if _filled(side, region)}
    words = f"the last, partial 32-byte block of {_cores_text(blocks, tiling)}"
    region, choices = sum(blocks.values(), ()), _core_choices(blocks, tiling)
    yield Holes("tail_unwritten", words, ADVICE["block"], shape, region, choices=choices)


def _fitted_core_ends(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    """Any other end of each core's work. On one core alone, it could be any run of the fill."""
    if not (tiling := plan.tiling):
        return
    regions = _unfinished(side, tiling)
    ends = {core: _bad_end(side, region) for core, region in regions.items()}
    if ends := {core: last for core, last in ends.items() if 0 < last < size(regions[core])}:
        region = tuple(box for core, last in ends.items() for box in _last(regions[core], last))
        words = f"the last {span(min(ends.values()), max(ends.values()) + 1)} elements"
        words += f" of {_cores_text(ends, tiling)}"
        holes = Holes("tail_unwritten", words, ADVICE["tile"], side.output.shape, region)
        yield holes._replace(natural=False, firm=len(ends) > 1, choices=_core_choices(ends, tiling))


def _tile_blocks(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    block = block_elements(side.output.dtype)

    def of_tile(tile: Tile) -> Region:
        return _last(tile.output, size(tile.output) % block)

    def of_rows(tile: Tile) -> Region:
        ends = [(box[:-1], box[-1][1], size([box[-1:]]) % block) for box in tile.output if box]
        return tuple((*rows, (stop - last, stop)) for rows, stop, last in ends if last)

    if not (tiling := plan.tiling):
        return
    # "Each" must hold for tiles with no bad element too, or any scattered zeros would fit.
    firsts = [tiling.tiles.tile(core, 0) for core, tiles in enumerate(tiling.counts[:32]) if tiles]
    for part, whose in ((of_tile, "each tile"), (of_rows, "each row of a tile")):
        trial = [part(tile) for tile in islice(bad_tiles(side, tiling), TRIAL_TILES)]
        if all(_filled(side, each) for each in [*trial, *filter(None, map(part, firsts))]):
            parts = (part(tile) for tile in bad_tiles(side, tiling))
            region = tuple(box for each in parts if _filled(side, each) for box in each)
            words = f"the last, partial 32-byte block of {whose}"
            yield Holes("tail_unwritten", words, ADVICE["block"], side.output.shape, region)


def _fitted_ends(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    """The same number of last elements of every row, or of the tensor, whatever that number."""
    shape, total = side.output.shape, side.actual.size
    block, own = block_elements(side.output.dtype), plan.tiling and plan.tiling.fidelity == "user"
    for row in (*row_lengths(shape), total):
        last = row - int((side.spots.positions % row).min())
        if row == total:  # other mismatches may come before the tail
            region = flat_region(shape, total - min(last, 16 * side.bad.count + 256), total)
            last = _bad_end(side, region) if _filled(side, _last(region, 1)) else 0
        if 0 < last < row:
            # The user's own tiles were tried already, and any long run may reach the end.
            stray = own and row == total and (row - last) % block and last * ODDS > total
            yield row_ends(shape, row, last, block)._replace(firm=not stray)


def _filled_runs(side: Side) -> Array:
    """[start, stop) of each run of the fill with a bad element; none if those are scattered."""
    held, bad = arrays.bits(side.actual).reshape(-1), side.spots.positions
    alone = np.mean(held.take(side.some(256) + 1, mode="clip") != side.fill)

    def work(part: slice) -> Array:
        first, stop = bad.searchsorted([part.start, part.stop])
        flags = held[part] == side.fill if first < stop else np.zeros(0, bool)
        found = true_runs(flags) + part.start
        return np.asarray(found[np.diff(bad.searchsorted(found)).ravel() > 0])

    if side.bad.count * alone > MAX_TILES:
        return np.zeros((0, 2), int)
    edges, times = np.unique(np.concatenate(in_chunks(work, held.size)), return_counts=True)
    return np.asarray(edges[times == 1].reshape(-1, 2))  # an edge met twice is a chunk's


def _stretches(plan: Plan[Any], side: Side) -> Iterator[Holes]:
    """Stretches of the fill, for a kernel whose tiling is not the one in the case."""
    total, block = side.actual.size, block_elements(side.output.dtype)
    found = _filled_runs(side)
    if not 0 < len(found) <= MAX_TILES:
        return
    region = tuple(((start, stop),) for start, stop in found.tolist())
    starts, stops, own = found[:, 0], found[:, 1], bool(plan.case.tiling)
    inner = found[:-1] if len(found) > 1 else found  # the last core's share is another length
    period = int(np.median(np.diff(inner[:, 1], prepend=0)))
    longest = int(np.median(np.diff(inner)))
    if len(found) >= max(total // period, 2) and 2 * longest != period > longest:
        last = period - int((side.spots.positions % period)[side.spots.positions < stops[-2]].min())
        ends = [(stop - last, stop) for stop in range(period, total + 1, period)]
        ends += [(int(starts[-1]), total)] * int(total % period > 0 and stops[-1] == total)
        words = f"the last {last:,} of every {period:,} elements, the end of each core or tile"
        advice = ADVICE["block" if last == period % block else "tile"]
        ended = tuple((end,) for end in ends)
        yield Holes("tail_unwritten", words, advice, (total,), ended, firm=not own, choices=total)
    share = gcd(*found[found < total].tolist()) or total
    aligned = share >= max(block, total // MOST_CORES) and total - starts[-1] > share / 2
    if (stops - starts).min() >= min(block, 16) and (aligned or stops[0] < total):
        places = ", ".join(span(*each) for each in found[:4].tolist()) + ", ..." * (len(found) > 4)
        words = f"elements {places}, as when whole cores or tiles are skipped"
        advice = ADVICE["core"] + " With your tiling in the case, they can be named." * (not own)
        firm = aligned and not plan.tiling
        yield Holes("core_unwritten", words, advice, (total,), region, firm=firm)


Family = Callable[[Plan[Any], Side], Iterator[Holes]]

# Where several fit, the earlier is the likelier story.
NATURAL: tuple[Family, ...] = (_gaps, _tensor_block, _row_blocks, _short_tiles, _cores, _core_ends)
LOOSE: tuple[Family, ...] = (_tile_blocks, _fitted_core_ends, _stretches, _fitted_ends)


def suspects(evidence: Evidence, families: tuple[Family, ...]) -> Iterator[Suspect]:
    sides = [side for side in evidence.wrong if side.fill_share >= 0.1]
    for family in families if sides else ():
        found = {
            side: [h for h in family(evidence.plan, side) if _filled(side, h.region, h.shape)]
            for side in sides
        }
        first = max(sides, key=lambda side: len(found[side]))
        for at, holes in enumerate(found[first]):
            chosen = {side: each[min(at, len(each) - 1)] for side, each in found.items() if each}
            reach = sum(min(size(h.region), s.bad.count * s.fill_share) for s, h in chosen.items())
            value = value_text(first.fill.view(first.actual.dtype), first.output.dtype)
            yield Suspect(
                holes.id,
                f"The kernel never writes {holes.words}: {first.output.name} holds {value} there.",
                holes.advice,
                each_wrong(evidence, partial(_guess, chosen)),
                reach / evidence.mismatches,
                holes.firm and _beyond_chance(evidence, first, holes, value),
            )


def _guess(chosen: dict[Side, Holes], side: Side) -> Guess:
    return Guess(leave(side.golden, chosen[side], side.fill) if side in chosen else side.golden)


def _beyond_chance(evidence: Evidence, side: Side, holes: Holes, value: str) -> bool:
    """Stray values "fill" any hole that they happen to fall in, as on cores of one element each."""
    total = side.actual.size
    if side.bad.count < total:
        rarer = (min(each.bad.count, total - each.bad.count, 64) for each in evidence.wrong)
        if prod(comb(total, each) for each in rarer) < ODDS * holes.choices:
            return False
    if side.bad.count > 1:
        return True
    cores = evidence.plan.tiling.working_cores if evidence.plan.tiling else 1
    ends = 1 if side.spots.positions[0] == total - 1 else cores
    telling = value == "0" or size(holes.region) > 1 or total >= LONE_JUNK_ODDS * ends
    return holes.natural and telling
