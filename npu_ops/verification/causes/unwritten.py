"""tail_unwritten and core_unwritten: parts of the output that hold one value throughout."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import comb, gcd, prod

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Box, Region, flat_region, size, slices, whole
from npu_ops.core.words import count, span
from npu_ops.verification import advice, tails
from npu_ops.verification.causes.evidence import Evidence, Hypothesis, Prediction, Side
from npu_ops.verification.marks import in_chunks, true_runs
from npu_ops.verification.spots import MAX_TILES, row_lengths, shares, value_text
from npu_ops.verification.tails import Hole, last_among, last_of

MOST_CORES = 64  # of a kernel whose tiling we do not have
ODDS = 16  # against scattered errors filling a hole, for it to count as more than chance
LONE_JUNK_ODDS = 1000  # one junk value is taken for a tail only among so many elements a core
GIVE_TILING = "With your tiling in the case, they can be named."
NOT_ZERO = "A constant other than zero may also have been written there."

Family = Callable[[Side], Iterator[Hole]]


def _filled(side: Side, region: Region, shape: tuple[int, ...] | None = None) -> bool:
    view = arrays.bits(side.actual).reshape(shape or side.output.shape)
    corners = (view[tuple(start for start, _ in box)] == side.fill for box in region)
    throughout = ((view[slices(box)] == side.fill).all() for box in region)
    return bool(region) and all(corners) and all(throughout)


def _tails(family: tails.Family, side: Side) -> Iterator[Hole]:
    return family(side.spots, partial(_filled, side))


def _tile_ends(side: Side) -> Iterator[Hole]:
    for family in tails.tile_families(side.spots):
        yield from _tails(family, side)


def _gaps(side: Side) -> Iterator[Hole]:
    for finding in side.plan.findings:
        if finding.id == "gap" and side.spots.owners[0].min() < 0:
            region = side.spots.region_of(finding)
            name = f"the {count(size(region), 'element')} that your tiling gives to no core"
            yield Hole(name, advice.GAP, side.output.shape, region, planned=True)


def _cores(side: Side) -> Iterator[Hole]:
    shape = side.output.shape
    if side.actual.size > 1 or not side.actual.any():
        yield Hole("any element", advice.CORE, shape, (whole(shape),), "core_unwritten")
    if tiling := side.plan.tiling:
        begun = [c for c in side.spots.cores if _filled(side, tiling.tiles.tile(c, 0).output)]
        owned = ((core, share.region) for core, share in shares(tiling, begun).items())
        yield tails.core_shares(side.spots, [pair for pair in owned if _filled(side, pair[1])])


def _bad_end(side: Side, backwards: Iterable[Box]) -> int:
    """How many last elements of a region hold the fill, from the first bad one among them."""
    passed = found = 0
    for box in backwards:
        actual, golden = (arrays.bits(a)[slices(box)].ravel() for a in (side.actual, side.golden))
        other = actual[::-1] != side.fill
        run = int(other.argmax()) if other.any() else other.size
        if (bad := golden[golden.size - run :] != side.fill).any():
            found = passed + run - int(bad.argmax())
        if run < other.size:
            break
        passed += run
    return found


def _fitted_core_ends(side: Side) -> Iterator[Hole]:
    """Any other end of each core's work. On one core alone, it could be any run of the fill."""
    if not (tiling := side.plan.tiling) or side.bad.count < 2:
        return
    found = shares(tiling, tails.unfinished(side.spots, partial(_filled, side)))
    ends = {core: _bad_end(side, share.backwards()) for core, share in found.items()}
    if ends := {core: last for core, last in ends.items() if 0 < last < found[core].size}:
        lengths = span(min(ends.values()), max(ends.values()) + 1)
        parts = ((core, last_among(found[core].backwards(), last)) for core, last in ends.items())
        hole = tails.on_cores(
            side.spots, f"the last {lengths} elements of {{cores}}", advice.TILE, parts
        )
        yield hole._replace(natural=False, firm=len(ends) > 1)


def _fitted_ends(side: Side) -> Iterator[Hole]:
    """The same number of last elements of every row, or of the tensor, whatever that number."""
    shape, total = side.output.shape, side.actual.size
    for row in (*row_lengths(shape), total):
        last = row - int((side.spots.positions % row).min())
        if row == total:  # other mismatches may come before the tail
            region = flat_region(shape, total - min(last, 16 * side.bad.count + 256), total)
            last = _bad_end(side, reversed(region)) if _filled(side, last_of(region, 1)) else 0
        if 0 < last < row:
            # The user's own tiles were tried already, and any long run may reach the end.
            stray = (
                _has_own_tiling(side)
                and row == total
                and (row - last) % side.spots.block
                and last * ODDS > total
            )
            yield tails.row_ends(side.spots, row, last)._replace(firm=not stray)


def _filled_runs(side: Side) -> Array:
    """[start, stop) of each run of the fill with a bad element; none if those are scattered."""
    held, bad = arrays.bits(side.actual).reshape(-1), side.spots.positions
    alone = np.mean(held.take(side.spots.some(256) + 1, mode="clip") != side.fill) - 2 / 256

    def work(part: slice) -> Array:
        first, stop = bad.searchsorted([part.start, part.stop])
        flags = held[part] == side.fill if first < stop else np.zeros(0, bool)
        found = true_runs(flags) + part.start
        return np.asarray(found[np.diff(bad.searchsorted(found)).ravel() > 0])

    if side.bad.count * alone > MAX_TILES:
        return np.zeros((0, 2), int)
    edges, times = np.unique(np.concatenate(in_chunks(work, held.size)), return_counts=True)
    return np.asarray(edges[times == 1].reshape(-1, 2))  # an edge met twice is a chunk's


def _stretches(side: Side) -> Iterator[Hole]:
    """Stretches of the fill, for a kernel whose tiling is not the one in the case."""
    if 0 < len(found := _filled_runs(side)) <= MAX_TILES:
        yield from _periodic_ends(side, found)
        yield from _skipped_shares(side, found)


def _has_own_tiling(side: Side) -> bool:
    return bool(side.plan.tiling and side.plan.tiling.fidelity == "user")


def _periodic_ends(side: Side, found: Array) -> Iterator[Hole]:
    total, bad, (starts, stops) = side.actual.size, side.spots.positions, found.T
    inner = found[:-1] if len(found) > 1 else found  # the last core's share is another length
    period = int(np.median(np.diff(inner[:, 1], prepend=0)))
    longest = int(np.median(np.diff(inner)))
    if len(found) >= max(total // period, 2) and 2 * longest != period > longest:
        last = period - int((bad % period)[bad < stops[-2]].min())
        ends = [(stop - last, stop) for stop in range(period, total + 1, period)]
        if total % period and stops[-1] == total:
            ends.append((int(starts[-1]), total))
        name = f"the last {last:,} of every {period:,} elements, the end of each core or tile"
        is_block = last == period % side.spots.block
        remedy = advice.partial_block(side.plan) if is_block else advice.TILE
        firm = not _has_own_tiling(side)
        yield Hole(name, remedy, (total,), tuple(zip(ends)), firm=firm, choices=total)


def _skipped_shares(side: Side, found: Array) -> Iterator[Hole]:
    total, block, (starts, stops) = side.actual.size, side.spots.block, found.T
    share = gcd(*found[found < total].tolist()) or total
    aligned = share >= max(block, total // MOST_CORES) and total - starts[-1] > share / 2
    if (stops - starts).min() >= min(block, 16) and (aligned or stops[0] < total):
        places = ", ".join(span(*each) for each in found[:4].tolist()) + ", ..." * (len(found) > 4)
        name = f"elements {places}, as when whole cores or tiles are skipped"
        remedy = advice.CORE if _has_own_tiling(side) else f"{advice.CORE} {GIVE_TILING}"
        region = tuple(((start, stop),) for start, stop in found.tolist())
        firm = aligned and not side.plan.tiling
        yield Hole(name, remedy, (total,), region, "core_unwritten", firm=firm)


# Where several fit, the earlier is the likelier story.
NATURAL: tuple[Family, ...] = (
    _gaps,
    partial(_tails, tails.blocks),
    partial(_tails, tails.short_tiles),
    _cores,
    partial(_tails, tails.core_ends),
)
LOOSE: tuple[Family, ...] = (
    _tile_ends,
    _fitted_core_ends,
    _stretches,
    _fitted_ends,
)


def hypotheses(evidence: Evidence, families: tuple[Family, ...]) -> Iterator[Hypothesis]:
    sides = [
        side for side in evidence.wrong if side.fill_share >= 0.1 and not side.spots.seen_stored
    ]
    for family in families if sides else ():
        found = {s: [h for h in family(s) if _filled(s, h.region, h.shape)] for s in sides}
        first = max(sides, key=lambda side: len(found[side]))
        for at, hole in enumerate(found[first]):
            chosen = {side: each[min(at, len(each) - 1)] for side, each in found.items() if each}
            reach = sum(min(size(h.region), s.bad.count * s.fill_share) for s, h in chosen.items())
            value = value_text(first.fill.view(first.actual.dtype), first.output.dtype)
            # Right results may fade to zero, so within tolerance the edge must be a natural one.
            firm = hole.firm and (hole.natural or not evidence.subtle)
            yield Hypothesis(
                hole.id,
                f"The kernel never writes {hole.name}: {first.output.name} holds {value} there.",
                hole.advice,
                evidence.predicting({s: partial(_leaving, s, h) for s, h in chosen.items()}),
                reach / evidence.mismatches,
                firm and _beyond_chance(evidence, first, hole),
                caveat="" if first.fill_is_clear or hole.planned else NOT_ZERO,
            )


def _leaving(side: Side, hole: Hole) -> Prediction:
    return Prediction(side.golden, hole=hole.marks())


def _beyond_chance(evidence: Evidence, side: Side, hole: Hole) -> bool:
    """Stray values "fill" any hole that they happen to fall in, as on cores of one element each."""
    total = side.actual.size
    if side.bad.count < total:
        rarer = (min(each.bad.count, total - each.bad.count, 64) for each in evidence.wrong)
        if prod(comb(total, each) for each in rarer) < ODDS * hole.choices:
            return False
    if side.bad.count > 1:
        return True
    cores = evidence.plan.tiling.working_cores if evidence.plan.tiling else 1
    ends = 1 if side.spots.positions[0] == total - 1 else cores
    return hole.natural and (
        side.fill_is_clear or size(hole.region) > 1 or total >= LONE_JUNK_ODDS * ends
    )
