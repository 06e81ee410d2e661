"""The search for a cause: try every fault on a sample, confirm the best on the whole tensor."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.boxes import Box
from npu_ops.verification.causes import (
    dtypes,
    hints,
    layouts,
    origins,
    relations,
    reruns,
    unwritten,
)
from npu_ops.verification.causes.evidence import (
    PROBE,
    Context,
    Evidence,
    Hypothesis,
    Prediction,
    Side,
)
from npu_ops.verification.comparing import IDENTICAL, Tolerance, differs, mark, reals
from npu_ops.verification.judging import Examined
from npu_ops.verification.locating import Location
from npu_ops.verification.marks import Marks, in_chunks
from npu_ops.verification.report import Cause
from npu_ops.verification.spots import SAMPLE, Spots
from npu_ops.verification.tolerances import PRECISIONS, relative, rounds

CONFIRMATIONS = 3  # on a large tensor; each costs about two runs of the operator
PROMISING = 0.2
LEAST_EXPLAINED = 4  # mismatches, for a partial explanation or one within rounding
LEAST_SHARE = 0.05  # of the mismatches, for a partial explanation to be worth a mention
LISTED = 4


class Diagnosis(NamedTuple):
    causes: list[Cause]  # best first
    # Set when a fault hides within the default tolerance: for each output, one that shows it.
    strict: Sequence[Tolerance] = ()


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


def _stages(
    evidence: Evidence, boxes: list[Box], fitting: list[Hypothesis]
) -> Iterator[Iterable[Hypothesis]]:
    """The more particular faults go first, and an exact one ends the search with its stage."""

    def rerun(variations: Iterator[reruns.Variation]) -> Iterable[Hypothesis]:
        return reruns.hypotheses(variations, evidence, boxes) if evidence.runnable else ()

    yield chain(
        rerun(reruns.of_operator(evidence)),
        dtypes.hypotheses(evidence),
        unwritten.hypotheses(evidence, unwritten.NATURAL),
        rerun(reruns.of_views(evidence)),
        layouts.hypotheses(evidence),
        rerun(reruns.of_inputs(evidence, boxes[0])),
    )
    # Holes that hold no zeros all have a caveat, so they cannot displace a fault that fits.
    if not fitting or any(side.fill_is_clear for side in evidence.wrong):
        yield unwritten.hypotheses(evidence, unwritten.LOOSE)
    yield rerun(reruns.of_coarse_operands(evidence))
    matched = origins.matched(evidence)
    yield origins.misaddressed(evidence, matched)
    yield relations.hypotheses(evidence) if evidence.fitting else ()
    yield origins.shifted(evidence, matched)


def _closer(side: Side, prediction: Prediction, known: Marks) -> bool:
    """Whether the prediction removes most of the error, and did not just land within tolerance."""
    at, dtype = known.sample(256), side.output.dtype
    actual, golden, predicted = (
        reals(array.reshape(-1)[at], dtype)
        for array in (side.actual, side.golden, prediction.values)
    )
    return not np.mean(4 * np.abs(actual - predicted) > np.abs(actual - golden)) > 0.5


def _probe_next(side: Side, off: Marks, boxes: list[Box]) -> None:
    """Where one hypothesis fails is the first place to try the next."""
    if off.count:
        boxes.insert(0, reruns.box_around(int(off.sample(2)[0]), side.output.shape, 1))


def _fit(side: Side, prediction: Prediction, boxes: list[Box]) -> Fit:
    if prediction.hole:
        off, residue = side.bad - prediction.hole, side.differing - prediction.hole
        _probe_next(side, off, boxes)
        return Fit(side.bad.count - off.count, missed=off.count, residue=residue.count)
    if prediction.values is side.golden:
        return Fit(missed=side.bad.count, residue=side.differing.count)
    dtype, values = side.output.dtype, np.asarray(prediction.values, order="C")
    residue = off = mark(side.actual, values, dtype, IDENTICAL)
    if residue.count and side.tolerance != IDENTICAL:
        off = mark(side.actual, values, dtype, side.tolerance, among=residue)
    known, spared = side.bad, 0
    if off.count and prediction.unknown is not None:
        unknown = Marks.of(prediction.unknown())
        spared = ((off & unknown) - side.bad).count
        if 2 * spared < (unknown & side.bad).count:  # junk is seldom right
            known, off, residue = known - unknown, off - unknown, residue - unknown
    explained, missed, refuted = known - off, (known & off).count, 0
    if off.count:
        refuted = mark(values, side.golden, dtype, side.tolerance, among=off).count
        _probe_next(side, off, boxes)
    loose = (off - side.bad).count > refuted or residue.count > side.differing.count
    if residue.count and explained.count and not off.count:
        loose = loose or not _closer(side, prediction, explained)
    excused = side.bad.count - known.count
    return Fit(explained.count, excused, spared, missed, refuted, residue.count, loose)


def _confirm(hypothesis: Hypothesis, evidence: Evidence, boxes: list[Box]) -> Fit:
    pairs = zip(evidence.sides, hypothesis.predict(), strict=False)
    fits = [_fit(side, prediction, boxes) for side, prediction in pairs]
    return Fit(*map(sum, zip(*fits, strict=True)))


def _fits(hypothesis: Hypothesis, fit: Fit, evidence: Evidence) -> bool:
    """Whether it accounts for every mismatch and predicts no other, beyond chance."""
    if fit.excused:  # anything fits where the fault leaves junk, so the rest must decide
        uniform = all(side.fill_share == 1 for side in evidence.wrong)
        decisive = not fit.spared if uniform else fit.explained > 1
        return fit.complete and hypothesis.firm and decisive and evidence.mismatches > 1
    needed = 2 if hypothesis.id in ("tail_unwritten", "core_unwritten") else LEAST_EXPLAINED
    return fit.complete and hypothesis.firm and fit.explained >= (needed if evidence.subtle else 1)


def _strength(fit: Fit, evidence: Evidence) -> float:
    """For a fault that is not exact: 0 unless it is worth a mention."""
    if not fit.explained or (evidence.subtle and not fit.complete):
        return 0
    recall = (fit.explained + fit.excused) / evidence.mismatches
    precision = fit.explained / (fit.explained + fit.refuted)
    if recall < LEAST_SHARE:
        return 0
    if fit.explained < LEAST_EXPLAINED and not fit.complete:
        return recall if precision == 1 and fit.explained > 1 and not fit.excused else 0
    least = 0.5 if recall >= 0.9 and not fit.excused else 0.9
    return recall * precision if precision >= least else 0


def _partial(hypothesis: Hypothesis, fit: Fit, evidence: Evidence) -> Cause:
    covered, total = fit.explained + fit.excused, evidence.mismatches
    if fit.complete:
        doubt = "This fits, but the data cannot rule out chance or another fault."
    elif fit.refuted:
        doubt = (
            f"This explains {covered:,} of the {total:,} mismatches, but predicts {fit.refuted:,} "
            "that did not happen."
        )
    else:
        doubt = f"This explains {covered:,} of the {total:,} mismatches."
    return Cause(hypothesis.id, False, f"{hypothesis.message} {doubt}", hypothesis.advice)


Trial = tuple[Hypothesis, Fit]


def _trials(
    evidence: Evidence,
    stages: Iterable[Iterable[Hypothesis]],
    boxes: list[Box],
    fitting: list[Hypothesis],
) -> list[Trial]:
    """A small tensor gets every hypothesis confirmed; a large one the best few, until one fits.

    Those that fit are added to `fitting`, where the later stages see them.
    """
    trials, doubtful, left = [], [], CONFIRMATIONS
    small_output = evidence.is_small(max(side.actual.size for side in evidence.sides))
    for hypotheses in stages:
        for hypothesis in hypotheses:
            if hypothesis.score < PROMISING or (hypothesis.caveat and fitting):
                continue
            cheap = evidence.small or (small_output and not hypothesis.reruns)
            exact = any(not each.caveat for each in fitting)
            if not cheap and (exact or not (hypothesis.score > 0.999 and hypothesis.firm and left)):
                doubtful.append(hypothesis)
                continue
            trials.append((hypothesis, fit := _confirm(hypothesis, evidence, boxes)))
            left -= not cheap
            if _fits(hypothesis, fit, evidence):
                fitting.append(hypothesis)
                if not (cheap or hypothesis.caveat):
                    return trials
        if any(not each.caveat for each in fitting):
            return trials
    best = {each.id: each for each in sorted(doubtful, key=lambda each: -each.score)[::-1]}
    last = sorted(best.values(), key=lambda each: -each.score)[: 0 if fitting else min(left, 2)]
    for hypothesis in last:
        trials.append((hypothesis, fit := _confirm(hypothesis, evidence, boxes)))
        if fit.complete:
            break
    return trials


def _fitting(trials: list[Trial], evidence: Evidence) -> list[Hypothesis]:
    """A fault that fits bit for bit rules out those that nearly do, or that have a caveat."""
    found = [(each, fit) for each, fit in trials if _fits(each, fit, evidence)]
    if any(not fit.residue and not fit.excused for _, fit in found):
        found = [(each, fit) for each, fit in found if not fit.residue]
    return [each for each, _ in found if not each.caveat] or [each for each, _ in found]


def _cause(hypothesis: Hypothesis) -> Cause:
    message = f"{hypothesis.message} {hypothesis.caveat}".strip()
    return Cause(hypothesis.id, not hypothesis.caveat, message, hypothesis.advice)


def _side(each: Examined, tolerance: Tolerance) -> Side:
    location, dtype = each.judged.location, each.plan.output.dtype
    bad = each.marks.get(tolerance) or mark(each.actual, each.golden, dtype, tolerance)
    known = location.spots if location and location.spots.marks is bad else None
    spots = known or Spots(each.plan, bad.sample(SAMPLE), bad)
    return Side(each.actual, each.golden, tolerance, bad, each.marks[IDENTICAL], spots)


def _past_last_bit(side: Side) -> bool:
    """Errors of one last bit are rounding, whatever else gives the same: tanh(x) is x near 0."""
    at, dtype = side.spots.some(PROBE), side.output.dtype
    if (precision := PRECISIONS.get(dtype)) is None:
        return True
    last_bit = Tolerance(2.0**-precision.mantissa_bits, precision.smallest)
    return bool(differs(*side.stored(at), dtype, last_bit).mean() > 0.25)


def _zeroed(each: Examined) -> int:
    actual, golden = (arrays.bits(a).reshape(-1) for a in (each.actual, each.golden))

    def count(part: slice) -> int:
        return int(np.count_nonzero(golden[part][actual[part] == 0]))

    return sum(in_chunks(count, actual.size)) if actual.itemsize <= 8 else 0


def _lost_values(context: Context, outputs: Sequence[Examined]) -> Diagnosis | None:
    """Small values that were never written, among others that differ only by rounding."""
    if sum(map(_zeroed, outputs)) < 2:
        return None
    halved = [
        relative(each.plan.output.dtype)._replace(rtol=0.5) if rounds(each.plan) else IDENTICAL
        for each in outputs
    ]
    evidence = Evidence(**vars(context), sides=tuple(map(_side, outputs, halved)), subtle=True)
    if 0 < evidence.mismatches < sum(side.differing.count for side in evidence.sides):
        hypotheses = unwritten.hypotheses(evidence, unwritten.NATURAL + unwritten.LOOSE)
        if found := _fitting(_trials(evidence, [hypotheses], [], []), evidence):
            return Diagnosis([_cause(found[0])], halved)
    return None


@np.errstate(all="ignore")
def diagnose(context: Context, outputs: Sequence[Examined]) -> Diagnosis:
    """Explain what is beyond rounding; if nothing is, whatever is not identical."""
    subtle = not any(each.marks[each.default].count for each in outputs)
    # The looser of the judge's tolerance and ours: a stricter one would drown a fault in rounding.
    noises = [
        min(e.default, e.chosen, key=lambda t: e.marks[t].count or e.golden.size + 1)
        for e in outputs
    ]
    noises = [IDENTICAL] * len(outputs) if subtle else noises
    evidence = Evidence(**vars(context), sides=tuple(map(_side, outputs, noises)), subtle=subtle)
    boxes: list[Box] = reruns.probes(evidence) if context.runnable else [()]
    fitting: list[Hypothesis] = []
    trials = _trials(evidence, _stages(evidence, boxes, fitting), boxes, fitting)
    found = _fitting(trials, evidence)
    faulty = found and not any(each.rounding for each in found)
    if subtle and faulty and any(map(_past_last_bit, evidence.wrong)):
        return Diagnosis(distinct(list(map(_cause, found))), noises)
    if subtle and not found and (lost := _lost_values(context, outputs)):
        return lost
    causes = [_cause(each) for each in found if each.rounding or not subtle]
    for each, side in zip(outputs, evidence.sides, strict=True):
        if location := each.judged.location:
            trials.sort(key=lambda pair: -_strength(pair[1], evidence))
            partial = [_partial(*pair, evidence) for pair in trials if _strength(pair[1], evidence)]
            return Diagnosis(distinct(_with_hints(location, side, causes, partial)))
    return Diagnosis(distinct(causes))


def _with_hints(
    where: Location, side: Side, fits: list[Cause], partial: list[Cause]
) -> list[Cause]:
    """What fits every value, then the errors in a user's source, then what the place suggests."""
    planned, in_source = hints.of_findings(where.spots), hints.of_source(side.plan)
    if fits and fits[0].exact:
        for load in hints.of_loads(side.plan)[:1] if fits[0].id == "wrong_offset" else ():
            fits = [fits[0]._replace(message=f"{fits[0].message} {load.message}"), *fits[1:]]
        return fits + planned + in_source
    certain = [cause for cause in planned if cause.exact]
    found = [*certain, *hints.of_golden(side), *fits, *planned, *([] if fits else partial)]
    if in_source:  # the run's own errors say why a part was not stored
        return [cause for cause in planned if not cause.exact] + in_source + found
    values = side.actual.reshape(-1)[where.spots.positions]
    found = certain + hints.of_loads(side.plan) + found
    return found or hints.of_place(where, values) or hints.of_spread(side)


def distinct(causes: Sequence[Cause]) -> list[Cause]:
    first: dict[str, Cause] = {}
    for cause in causes:
        first.setdefault(cause.id, cause)
    return list(first.values())[:LISTED]
