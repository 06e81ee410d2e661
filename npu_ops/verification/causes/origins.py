"""Where did the bad values come from? From another place in the golden, or in an input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Region, ravel, slices
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.ops import operator
from npu_ops.verification.causes import addressing
from npu_ops.verification.causes.addressing import Addressing, Match, first_of, known_tiling
from npu_ops.verification.causes.evidence import (
    FIRM_VALUES,
    PROBE,
    Evidence,
    Hypothesis,
    Prediction,
    Side,
    varied,
)
from npu_ops.verification.comparing import IDENTICAL, reals
from npu_ops.verification.spots import Spots, within

FLAG_ADVICE = (
    "A buffer is reused before the last transfer is done with it: pass it through EnQue and DeQue, "
    "or add the missing SetFlag and WaitFlag, and free it only after the copy out."
)
UNTILED_ADVICE = (
    "Within one core, a buffer was reused too early; across cores, an offset is wrong. With your "
    "tiling in the case, we can tell which."
)
UNCHANGED_ADVICE = "Store the buffer that holds the result, and only after it has been computed."
STEPS = (2, -2, 1, -1, 3, -3, 4, -4)  # from a tile to those that share its buffers
NEEDLE = 4  # consecutive values that are looked for
NEEDLES = 24  # on a small tensor, and a quarter as many on a large one
REACH = 2**20  # elements searched on each side of a needle, and at the start
CANDIDATES = 2**12
MOST_SHIFTS = 8
TRIAL_TILES = 16
FILLED = 0.2  # of the bad values, for their commonest to be taken for unwritten memory
CONVINCING = 0.5


class Origin(NamedTuple):
    """What the values may have come from."""

    example: str  # with slots for {who}, an input's {name}, and two positions, {source} and {at}
    size: int
    read: Callable[[Side, Array, Array | slice], Array]  # the values at `at`, if from `source`
    name: str = ""  # of an input
    unchanged: bool = False  # they are copies of that input


Matched = list[tuple[Origin, list[Match]]]


def matched(evidence: Evidence) -> Matched:
    """Each origin, with the places in it that some short runs of bad values are found at."""
    side = evidence.wrong[0]
    if side.actual.size < 2 or (evidence.subtle and _flat(side)):
        return []
    return [(origin, _matches(evidence, side, origin)) for origin in _origins(evidence, side)]


def misaddressed(evidence: Evidence, found: Matched) -> Iterator[Hypothesis]:
    """One wrong rule for every address."""
    side = evidence.wrong[0]
    for origin, matches in found:
        for each in addressing.addressings(side, matches) if not origin.unchanged else ():
            yield from _addressed(evidence, side, origin, each)


def shifted(evidence: Evidence, found: Matched) -> Iterator[Hypothesis]:
    """Stretches that each lie some distance from where they belong."""
    side = evidence.wrong[0]
    trials = list(_tile_trials(side)) if found else []
    for origin, matches in found:
        tiled = list(_tile_shifts(side, origin, trials))
        yield from _shifted(evidence, side, origin, matches, tiled)


def _flat(side: Side) -> bool:
    """Where neighbours are equal, a value that is rounded otherwise is another place's too."""
    golden = arrays.bits(side.golden).reshape(-1)
    return bool(np.mean(golden[side.probe] == golden[side.probe - 1]) > 0.5)


def _origins(evidence: Evidence, side: Side) -> Iterator[Origin]:
    inputs, shape, total = evidence.inputs, side.output.shape, side.actual.size
    example = "{who} holds the results that belong at {source}, not {at}."
    yield Origin(example, total, lambda side, at, source: side.golden.reshape(-1)[source])
    arithmetic = evidence.runnable and operator(side.plan.case.op).elementwise(side.plan)

    def operand(name: str, at: Array | slice) -> Array:
        if inputs[name].size == total:
            return np.asarray(inputs[name].reshape(-1)[at])
        return np.asarray(np.broadcast_to(inputs[name], shape).flat[at])

    def recomputed(moved: str, side: Side, at: Array, source: Array | slice) -> Array:
        assert arithmetic
        operands = {name: operand(name, source if name == moved else at) for name in inputs}
        made = operands[moved].shape
        flat = {name: np.broadcast_to(each, made).ravel() for name, each in operands.items()}
        return arithmetic(flat).reshape(made)

    for name, array in inputs.items():
        if arithmetic and len(inputs) > 1 and array.size > 1:
            example = "{who} read {name} from {source}, not {at}."
            if array.size < total:
                example = "{who} read {name} for element {source}, not {at}."
            yield Origin(example, total, partial(recomputed, name), name)
        if array.dtype == side.actual.dtype and array.size > 1:
            example = "{who} holds at {at} what {name} holds at {source}."
            yield Origin(example, array.size, partial(_copied, array.reshape(-1)), name, True)


def _copied(flat: Array, side: Side, at: Array, source: Array | slice) -> Array:
    return np.asarray(flat[source])


def _taken(side: Side, origin: Origin, at: Array, source: Array) -> tuple[Array, Array]:
    """The values, and whether their source lies in the tensor."""
    inside = (source >= 0) & (source < origin.size)
    return origin.read(side, at, np.where(inside, source, 0)), inside


def _holds(side: Side, origin: Origin, at: Array, source: Array) -> Array:
    values, inside = _taken(side, origin, at, source)
    return np.asarray(inside & ~side.differs(at, values))


def _matches(evidence: Evidence, side: Side, origin: Origin) -> list[Match]:
    """Short runs of bad values, each with the nearest place that has the same."""
    flat, small = side.actual.reshape(-1), evidence.is_small(origin.size)
    needles, found = NEEDLES if small else NEEDLES // 4, []
    early = side.spots.positions[: 16 * NEEDLES : 16 * NEEDLES // (needles // 2)]
    for start in np.union1d(early, side.spots.some(needles // 2)).tolist():
        at = np.arange(NEEDLE) + min(start, flat.size - NEEDLE)
        if at[0] < 0 or side.bad.holds(at).sum() < 3 or np.unique(arrays.bits(flat[at])).size < 3:
            continue
        head = slice(0, min(origin.size, REACH // 16))
        near = slice(max(at[0] - REACH, head.stop), min(at[0] + REACH, origin.size))
        parts = (part for part in (head, near) if part.start < part.stop)
        places = np.concatenate([_places_of(side, origin, at[:1], part, small) for part in parts])
        places = places[max(places.searchsorted(at[0]) - CANDIDATES, 0) :][: 2 * CANDIDATES]
        places = places[np.argsort(np.abs(places - at[0]), kind="stable")[:CANDIDATES]]
        alike = _holds(side, origin, at, places[:, None] + np.arange(NEEDLE)).all(axis=1)
        found += [(int(at[0]), source) for source in places[alike][:2].tolist()]
    return found


def _places_of(side: Side, origin: Origin, at: Array, part: slice, roughly: bool) -> Array:
    """Where in a stretch of the origin one bad value is found."""
    wanted, held = side.actual.reshape(-1)[at], origin.read(side, at, part)
    if roughly and side.tolerance != IDENTICAL:
        wanted, held = (reals(each, side.output.dtype) for each in (wanted, held))
        slack = 2 * side.tolerance.rtol * np.abs(wanted) + side.tolerance.allowed_at(at)
        return np.asarray(part.start + np.flatnonzero(np.abs(held - wanted) <= slack))
    return np.asarray(part.start + np.flatnonzero(arrays.bits(held) == arrays.bits(wanted)))


def _example(side: Side, origin: Origin, at: int, source: int) -> str:
    core = int(Spots(side.plan, np.array([at])).owners[0][0]) if known_tiling(side.plan) else -1
    who = f"Core {core}" if core >= 0 else "The kernel"
    return origin.example.format(who=who, name=origin.name, at=at, source=source)


def _alike(
    evidence: Evidence, lead: Side, origin: Origin, predict: Callable[[Side], Prediction]
) -> Callable[[], list[Prediction]]:
    """Results that are misplaced are so in every output of their shape."""
    alike = [side for side in evidence.wrong if side.golden.shape == lead.golden.shape]
    moved = [lead] if origin.unchanged else alike
    return evidence.predicting({side: partial(predict, side) for side in moved})


def _addressed(
    evidence: Evidence, lead: Side, origin: Origin, way: Addressing
) -> Iterator[Hypothesis]:
    at = lead.probe
    values, inside = _taken(lead, origin, at, source := way.source(at))
    if (score := lead.score(values, inside)) < CONVINCING:
        return
    explained = inside & lead.bad.holds(at) & ~lead.differs(at, values)
    held = values[explained]
    firm = varied(held) or (inside.all() and held.size >= 8 and arrays.bits(held).all())
    if not firm and not inside.all():
        return

    def prediction(side: Side) -> Prediction:
        def unknown() -> Array:
            sources = way.source(np.arange(side.actual.size)).reshape(side.actual.shape)
            return np.asarray((sources < 0) | (sources >= origin.size))

        made = side.predicted(lambda at: _taken(side, origin, at, way.source(at))[0])
        return made if inside.all() and way.id != "row_pitch" else made._replace(unknown=unknown)

    example = _example(lead, origin, int(at[explained][0]), int(source[explained][0]))
    predict = _alike(evidence, lead, origin, prediction)
    yield Hypothesis(way.id, f"{way.message} {example}", way.advice, predict, score, bool(firm))


def _stepped(tiling: Tiling, tile: Tile, step: int) -> Tile | None:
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


def _tile_trials(side: Side) -> Iterator[tuple[Array, Array]]:
    """For some bad tiles: their first positions, and the distances to near tiles and the start."""
    if not (tiling := side.plan.tiling):
        return
    shape, tiles = side.output.shape, Spots(side.plan, side.spots.some(TRIAL_TILES)).listed_tiles
    for number, tile in enumerate(tiles):
        if tile.output:
            others = [_stepped(tiling, tile, step) for step in STEPS]
            if not number:  # where a store lacks an offset, the last to write wins
                cores = (c for c, turns in enumerate(tiling.counts[:64]) if turns > tile.iteration)
                others += [tiling.tiles.tile(core, tile.iteration) for core in cores]
                others.append(tiling.tiles.tile(tile.core, tiling.counts[tile.core] - 1))
            firsts = [first_of(each, shape) for each in others if each and each.output]
            corner = tuple((start, min(stop, start + 16)) for start, stop in tile.output[0])
            at = np.ravel(ravel(np.ogrid[slices(corner[-2:])], shape[-2:]))[:64]
            at = at - at[0] + ravel([start for start, _ in corner], shape)
            yield at, np.array([*firsts, 0]) - first_of(tile, shape)


def _tile_shifts(side: Side, origin: Origin, trials: list[tuple[Array, Array]]) -> Iterator[int]:
    """Those distances from which the tiles' first values come."""
    for at, shifts in trials if not origin.unchanged else ():
        fits = _holds(side, origin, at, at + shifts[:, None]).all(axis=1)
        yield from shifts[fits & (shifts != 0)].tolist()


def _shifted(
    evidence: Evidence, lead: Side, origin: Origin, matches: list[Match], tiled: list[int]
) -> Iterator[Hypothesis]:
    flat, at = arrays.bits(lead.actual).reshape(-1), lead.spots.some(PROBE)
    if vacated := lead.fill_share >= FILLED:  # results may have left their own places unwritten
        moved = lead.spots.positions[flat[lead.spots.positions] != lead.fill]
        at = Spots(lead.plan, moved).some(PROBE)
    shifts, left = _best_shifts(lead, origin, at, tiled, matches)
    if not shifts:
        return
    explained = lead.actual.reshape(-1)[at[~left]]
    left &= ~within(_never_filled(lead), lead.output.shape, at)
    if (score := 1 - left.mean()) >= CONVINCING and np.unique(arrays.bits(explained)).size > 1:
        firm = varied(explained) and explained.size >= 2 * FIRM_VALUES * len(shifts)
        shift, first = next(iter(shifts.items()))
        reason = _reason(lead, origin, shifts, bool(tiled))
        if vacated := vacated and not origin.unchanged and flat[first + shift] == lead.fill:
            message = (
                f"A store's offset is wrong: the results that belong at {first + shift} are stored "
                f"at {first}, and their own place is left unwritten."
            )
            reason = "wrong_offset", message, addressing.OFFSET_ADVICE
        prediction = partial(_by_shifts, origin, list(shifts), vacated)
        yield Hypothesis(*reason, _alike(evidence, lead, origin, prediction), score, firm)


def _best_shifts(
    side: Side, origin: Origin, at: Array, tiled: list[int], matches: list[Match]
) -> tuple[dict[int, int], Array]:
    """The few distances that explain most of some bad values, each with the first that it
    explains; and which values are left."""
    same = [0] if origin.unchanged and origin.size == side.actual.size else []
    around, held = np.clip(at + np.arange(-2, 3)[:, None], 0, side.actual.size - 1), {}
    for shift in dict.fromkeys([*same, *tiled, *(source - start for start, source in matches)]):
        fits = _holds(side, origin, around, around + shift)
        in_run = fits[:2].all(axis=0) | fits[3:].all(axis=0) | (shift in tiled or not shift)
        held[shift] = fits[2] & in_run  # in few values, a lone match means nothing
    shifts, left = dict[int, int](), np.ones(at.size, bool)
    while held and len(shifts) < MOST_SHIFTS:
        shift = max(held, key=lambda each: np.sum(held[each] & left))
        if not (new := held.pop(shift) & left).any():
            break
        shifts[shift], left = int(at[new][0]), left & ~new
    return shifts, left


def _never_filled(side: Side) -> Region:
    """A core's first tiles have no earlier result to inherit: they hold what the buffer did."""
    if not (tiling := side.plan.tiling):
        return ()

    def is_constant(region: Region) -> bool:
        parts = [arrays.bits(side.actual)[slices(box)] for box in region]
        if not parts or parts[0].size < 2 or (parts[0].flat[:NEEDLE] != parts[0].flat[0]).any():
            return False
        return all((part == parts[0].flat[0]).all() for part in parts)

    cores = (core for core in side.spots.cores if tiling.counts[core] > 2)
    regions = (tiling.tiles.tile(core, turn).output for core in cores for turn in (0, 1))
    return tuple(box for region in filter(is_constant, regions) for box in region)


def _by_shifts(origin: Origin, shifts: list[int], vacated: bool, side: Side) -> Prediction:
    """The golden, but for bad elements that come from one of these distances."""
    actual, values = side.actual.reshape(-1), side.golden.copy()
    for at in side.bad.chunks():
        for shift in shifts:
            moved, inside = _taken(side, origin, at, at + shift)
            alike = arrays.bits(moved) == arrays.bits(actual[at])
            if side.tolerance != IDENTICAL and not alike.all():
                alike[~alike] = ~side.differs(at[~alike], moved[~alike])
            alike &= inside
            values.reshape(-1)[at[alike]] = moved[alike]
            at = at[~alike]
        if vacated:
            at = at[arrays.bits(actual[at]) == side.fill]
            values.reshape(-1)[at] = actual[at]
    for box in map(slices, _never_filled(side)):
        values[box] = side.actual[box]
    return Prediction(values)


def _stale_tile(side: Side, tiling: Tiling, at: int, shift: int) -> str:
    """Which tile holds which, if the shift leads to the same place in another of its core's."""
    (core, other), (turn, source) = Spots(side.plan, np.array([at, at + shift])).owners
    if core != other or core < 0 or turn == source:
        return ""
    tiles = (tiling.tiles.tile(int(core), int(each)) for each in (turn, source))
    own, taken = (first_of(tile, side.output.shape) for tile in tiles)
    if taken - own != shift:
        return ""
    return f"Iteration {turn} of core {core} holds the data of iteration {source}."


def _reason(
    side: Side, origin: Origin, shifts: dict[int, int], tiled: bool
) -> tuple[str, str, str]:
    """Only tiles of one core share buffers, so only between them can a flag be missing."""
    if origin.unchanged and list(shifts) == [0]:
        message = f"Where it is bad, {side.output.name} holds {origin.name} unchanged."
        return "input_unchanged", message, UNCHANGED_ADVICE
    shift, at = next(iter(shifts.items()))
    example = _example(side, origin, at, at + shift)
    misplaced = "wrong_offset", f"An offset is wrong. {example}", addressing.OFFSET_ADVICE
    if origin.unchanged or (abs(shift) < min(side.spots.block, NEEDLE) and not tiled):
        return misplaced
    tiling = side.plan.tiling
    if tiling and known_tiling(side.plan):
        for distance, start in shifts.items():
            if stale := _stale_tile(side, tiling, start, distance):
                example = _example(side, origin, start, start + distance)
                return "stale_tile", f"{stale} {example}", FLAG_ADVICE
        if tiling.fidelity == "user" or tiled:
            return misplaced
    if abs(shift) < side.spots.block and not tiled:
        return misplaced
    message = f"{example} A stale tile does that, and so does a wrong offset."
    return "stale_tile", message, UNTILED_ADVICE
