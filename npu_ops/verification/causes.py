"""The search for a cause: try every fault on a sample, confirm the best on the whole tensor."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from npu_ops.core.boxes import Box
from npu_ops.verification import misplaced, mistyped, stale, unwritten, variations
from npu_ops.verification.comparing import IDENTICAL, Marks, mark, reals
from npu_ops.verification.evidence import SMALL, Evidence, Guess, Side, Suspect
from npu_ops.verification.locating import Location
from npu_ops.verification.report import Cause

CONFIRMATIONS = 3  # on a large tensor; each costs about two runs of the operator
PROMISING = 0.2
TELLING = 4  # mismatches that a partial explanation, or one within rounding, must account for
LEAST_SHARE = 0.05  # of the mismatches, for a partial explanation to be worth a mention
LISTED = 4

HINTS = {
    "tail_unwritten": (
        "the tail is not written, or is computed wrongly",
        unwritten.ADVICE["block"],
    ),
    "core_unwritten": ("those cores write nothing, or elsewhere", unwritten.ADVICE["core"]),
    "stale_tile": ("those tiles are stored before they are ready", stale.ADVICE),
}


class Fit(NamedTuple):
    """How a prediction compares with the actual output, in elements."""

    explained: int = 0  # bad, and as predicted
    excused: int = 0  # bad, where the fault leaves anything
    spared: int = 0  # right, where the fault leaves anything
    missed: int = 0  # bad, and not as predicted
    refuted: int = 0  # predicted to change, and not as predicted
    residue: int = 0  # not identical to the prediction
    loose: int = 0  # outputs where it is within tolerance, yet no better than the golden

    @property
    def complete(self) -> bool:
        return not (self.missed or self.refuted or self.loose)


def _suspects(evidence: Evidence, boxes: list[Box]) -> Iterator[Suspect]:
    """Where two faults give the very same output, the one met first is named first."""
    yield from variations.suspects(variations.of_operator(evidence), evidence, boxes)
    yield from mistyped.suspects(evidence)
    yield from unwritten.suspects(evidence, unwritten.NATURAL)
    yield from misplaced.suspects(evidence)
    yield from variations.suspects(variations.of_inputs(evidence, boxes[0]), evidence, boxes)
    yield from unwritten.suspects(evidence, unwritten.LOOSE)
    yield from stale.suspects(evidence)


def _closer(side: Side, guess: Guess, known: Marks) -> bool:
    """Whether the prediction removes most of the error, and did not just land within tolerance."""
    at, dtype = known.sample(256), side.output.dtype
    actual, golden, predicted = (
        reals(array.reshape(-1)[at], dtype) for array in (side.actual, side.golden, guess.values)
    )
    with np.errstate(all="ignore"):
        return not np.mean(4 * np.abs(actual - predicted) > np.abs(actual - golden)) > 0.5


def _fit(side: Side, guess: Guess, boxes: list[Box]) -> Fit:
    if guess.values is side.golden:
        return Fit(missed=side.bad.count, residue=side.differing)
    dtype, values = side.output.dtype, np.asarray(guess.values, order="C")
    residue = off = mark(side.actual, values, dtype, IDENTICAL)
    if residue.count and any(side.tolerance):
        off = mark(side.actual, values, dtype, side.tolerance)
    known, spared = side.bad, 0
    if off.count and guess.unknown is not None:
        unknown = Marks.of(guess.unknown())
        spared = ((off & unknown) - side.bad).count
        if 2 * spared < (unknown & side.bad).count:  # junk is seldom right
            known, off, residue = known - unknown, off - unknown, residue - unknown
    explained, missed, refuted = known - off, (known & off).count, 0
    if off.count:
        refuted = (mark(values, side.golden, dtype, side.tolerance) & off).count
        boxes.insert(0, variations.box_around(int(off.sample(2)[0]), side.output.shape, 1))
    loose = (off - side.bad).count > refuted or residue.count > side.differing
    if residue.count and explained.count and not off.count:
        loose = loose or not _closer(side, guess, explained)
    excused = side.bad.count - known.count
    return Fit(explained.count, excused, spared, missed, refuted, residue.count, loose)


def _confirm(suspect: Suspect, evidence: Evidence, boxes: list[Box]) -> Fit:
    pairs = zip(evidence.sides, suspect.predict(), strict=False)
    return Fit(*map(sum, zip(*(_fit(side, guess, boxes) for side, guess in pairs), strict=True)))


def _is_exact(suspect: Suspect, fit: Fit, evidence: Evidence) -> bool:
    if fit.excused:  # anything fits where the fault leaves junk, so the rest must be telling
        uniform = all(side.fill_share == 1 for side in evidence.wrong)
        telling = not fit.spared if uniform else fit.explained > 1
        return fit.complete and suspect.firm and telling and evidence.mismatches > 1
    needed = 1 if not evidence.subtle else 2 if suspect.id.endswith("unwritten") else TELLING
    return fit.complete and suspect.firm and fit.explained >= needed


def _strength(fit: Fit, evidence: Evidence) -> float:
    """For a fault that is not exact: 0 unless it is worth a mention."""
    if not fit.explained or (evidence.subtle and not fit.complete):
        return 0
    recall = (fit.explained + fit.excused) / evidence.mismatches
    precision = fit.explained / (fit.explained + fit.refuted)
    if recall < LEAST_SHARE:
        return 0
    if fit.explained < TELLING and not fit.complete:
        return recall if precision == 1 and fit.explained > 1 and not fit.excused else 0
    return recall * precision if precision >= 0.9 or (recall >= 0.9 and not fit.excused) else 0


def _partial(suspect: Suspect, fit: Fit, evidence: Evidence) -> Cause:
    if fit.complete:
        doubt = "This fits, but the data cannot rule out chance or another fault."
    else:
        others = f", but predicts {fit.refuted:,} that did not happen" if fit.refuted else ""
        covered = fit.explained + fit.excused
        doubt = f"This explains {covered:,} of the {evidence.mismatches:,} mismatches{others}."
    return Cause(suspect.id, False, f"{suspect.message} {doubt}", suspect.advice)


def _trials(evidence: Evidence) -> Iterator[tuple[Suspect, Fit]]:
    """A small tensor gets every suspect confirmed; a large one the best few, until one is exact."""
    boxes, doubtful, left = variations.probes(evidence), [], CONFIRMATIONS
    for suspect in _suspects(evidence, boxes):
        cheap = evidence.small or (evidence.sides[0].actual.size <= SMALL and not suspect.reruns)
        if suspect.promise >= PROMISING and cheap:
            yield suspect, (fit := _confirm(suspect, evidence, boxes))
            if _is_exact(suspect, fit, evidence):
                left = 0  # no dear suspect is worth a run now
        elif suspect.promise > 0.999 and suspect.firm and left:
            yield suspect, (fit := _confirm(suspect, evidence, boxes))
            if _is_exact(suspect, fit, evidence):
                return
            left -= 1
        elif suspect.promise >= PROMISING:
            doubtful.append(suspect)
    best = {each.id: each for each in sorted(doubtful, key=lambda each: -each.promise)[::-1]}
    for suspect in sorted(best.values(), key=lambda each: -each.promise)[: min(left, 2)]:
        yield suspect, _confirm(suspect, evidence, boxes)


def name_causes(evidence: Evidence) -> list[Cause]:
    """Best first, each id once. A fault that fits bit for bit rules out those that nearly do."""
    with np.errstate(all="ignore"):
        trials = list(_trials(evidence))
    if exact := [(each, fit) for each, fit in trials if _is_exact(each, fit, evidence)]:
        if any(not fit.residue and not fit.excused for _, fit in exact):
            exact = [(each, fit) for each, fit in exact if not fit.residue]
        causes = [Cause(each.id, True, each.message, each.advice) for each, _ in exact]
    else:
        trials.sort(key=lambda pair: -_strength(pair[1], evidence))
        causes = [_partial(*pair, evidence) for pair in trials if _strength(pair[1], evidence)]
    return distinct(causes)


def distinct(causes: Sequence[Cause]) -> list[Cause]:
    first: dict[str, Cause] = {}
    for cause in causes:
        first.setdefault(cause.id, cause)
    return list(first.values())[:LISTED]


def hinted(location: Location | None, share: float) -> list[Cause]:
    """What the place alone suggests, if the bad `share` of the tensor about fills that place."""
    pattern = location.pattern if location else None
    if not pattern or not pattern.hint or share < 0.8 * pattern.share:
        return []
    words, advice = HINTS[pattern.hint]
    message = f"The bad values lie {pattern.words}, which suggests that {words}."
    return [Cause(pattern.hint, False, message, advice)]
