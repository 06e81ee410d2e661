"""`verify` and `locate_lines`: from what the user holds to a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.words import count, unknown
from npu_ops.files.judge_log import parse_judge_log
from npu_ops.ops import operator
from npu_ops.planning import CaseLike
from npu_ops.planning import plan as make_plan
from npu_ops.running import check_runnable, compute, gather_inputs
from npu_ops.verification import causes
from npu_ops.verification.arrival import Arrival, receive, receive_golden
from npu_ops.verification.comparing import IDENTICAL, WORST, Marks, Tolerance, compare, mark
from npu_ops.verification.evidence import Evidence, Side
from npu_ops.verification.judges import judges, own_tolerance
from npu_ops.verification.locating import SAMPLE, Location, Spots, locate, value_text
from npu_ops.verification.report import Cause, Element, Judged, Report, Source

SEEDED_TRIAL = 2**22  # input elements, up to which a lone golden is checked against seeded data

Tensors = Sequence[ArrayLike] | Array


@dataclass(frozen=True, eq=False)
class Examined:
    """One output judged and located, with the arrays that the search and the pictures need."""

    judged: Judged
    arrival: Arrival
    golden: Array
    marks: dict[Tolerance, Marks]
    tolerances: tuple[Tolerance, ...]  # the judge's, then ours: what makes an element bad
    located: Tolerance  # the marks behind `spots`
    spots: Spots


class Examination(NamedTuple):
    report: Report
    outputs: tuple[Examined, ...]
    inputs: Inputs | None
    actual: Sequence[ArrayLike] = ()  # as it came; with the tolerances, enough to judge it again
    rtol: float | None = None
    atol: float | None = None
    given: Mapping[str, ArrayLike] = {}  # the inputs that came with it


def verify(
    case: CaseLike,
    actual: Tensors,
    inputs: Mapping[str, ArrayLike] | None = None,
    golden: Tensors | None = None,
    *,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Judge a kernel's outputs, locate what is wrong with them, and name the cause.

    `actual` and `golden` list the outputs in order, and may leave out trailing ones. With no
    `golden` it is computed from `inputs`. `judge` is a key of JUDGES; `rtol` and `atol` replace
    its tolerances.
    """
    return examine(make_plan(case), actual, inputs, golden, judge, rtol, atol).report


def examine(
    plan: Plan[Any],
    actual: Tensors,
    inputs: Mapping[str, ArrayLike] | None = None,
    golden: Tensors | None = None,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Examination:
    own = own_tolerance(judge, rtol, atol)
    check_runnable(plan)
    if not isinstance(inputs, Mapping | None):
        raise CaseError(f"inputs are given by name, as a dict, not as {type(inputs).__name__}")
    actual = _listed("actual", actual, plan)
    reference = _reference(plan, dict(inputs or {}), golden, len(actual))
    triples = zip(actual, plan.outputs, reference.goldens, strict=False)
    outputs = [_examine_output(plan, reference.inputs, *each, judge, own) for each in triples]
    check = _check_golden(plan, reference, outputs)
    found = _causes(plan, check, outputs)
    notes = [*reference.notes, *(each.arrival.note for each in outputs), check.note]
    report = Report(
        plan=plan,
        judge=judge,
        source=reference.source,
        outputs=tuple(each.judged for each in outputs),
        causes=tuple(found),
        doubt=check.doubt,
        warning=_seeded_warning(reference, outputs, found),
        notes=tuple(filter(None, notes)),
    )
    return Examination(report, tuple(outputs), check.inputs, actual, rtol, atol, reference.given)


def _listed(name: str, tensors: Tensors, plan: Plan[Any]) -> Sequence[ArrayLike]:
    listed: Sequence[Any] = tensors if isinstance(tensors, list | tuple) else [tensors]
    if not 0 < len(listed) <= len(plan.outputs):
        names = ", ".join(output.name for output in plan.outputs)
        raise CaseError(f"{name} lists {count(len(listed), 'tensor')}, but the outputs are {names}")
    return listed


class _Reference(NamedTuple):
    goldens: Arrays
    source: Source
    inputs: Inputs | None
    given: Mapping[str, ArrayLike]
    seeded: list[str]  # inputs that are neither given nor in the case
    notes: list[str]


def _reference(
    plan: Plan[Any], given: dict[str, ArrayLike], golden: Tensors | None, outputs: int
) -> _Reference:
    for name in given:
        if name not in plan.case.inputs:
            raise CaseError(unknown("input", name, plan.case.inputs))
    seeded = [
        name
        for name, tensor in plan.case.inputs.items()
        if given.get(name) is None and not tensor.has_data
    ]
    listed = [] if golden is None else _listed("golden", golden, plan)
    arrivals = [receive_golden(*pair) for pair in zip(listed, plan.outputs, strict=False)]
    goldens, notes = tuple(a.array for a in arrivals), [a.note for a in arrivals if a.note]
    computable = operator(plan.case.op).compute is not None
    if len(goldens) >= outputs:
        inputs = gather_inputs(plan, given) if computable and not seeded else None
        return _Reference(goldens, "given", inputs, given, seeded, notes)
    if not computable:
        raise CaseError(f"we do not know what a {plan.case.op} kernel computes; give a golden")
    if goldens and seeded:
        missing = plan.outputs[len(goldens)].name
        raise CaseError(f"{missing} has no golden: give one, or the inputs {', '.join(seeded)}")
    inputs = gather_inputs(plan, given)
    goldens += compute(plan, inputs)[len(goldens) :]
    if seeded:
        notes.append(f"The golden is computed from our seeded data for {', '.join(seeded)}.")
    return _Reference(goldens, "seeded" if seeded else "inputs", inputs, given, seeded, notes)


class _Check(NamedTuple):
    """What our own result says about the user's golden."""

    inputs: Inputs | None  # None unless they are what the kernel was given
    note: str = ""
    doubt: str = ""  # set when the golden, and not the output, is the odd one out
    disputed: bool = False
    ours: bool = False  # the output is our result, bit for bit


def _check_golden(plan: Plan[Any], reference: _Reference, outputs: list[Examined]) -> _Check:
    inputs, tensors = reference.inputs, plan.case.inputs.values()
    differing = any(each.judged.differing for each in outputs)
    if reference.source != "given" or operator(plan.case.op).compute is None or not differing:
        return _Check(inputs)
    if inputs is None and sum(tensor.size for tensor in tensors) <= SEEDED_TRIAL:
        inputs = gather_inputs(plan, reference.given)  # a golden that we exported has these
    pairs = list(zip(outputs, compute(plan, inputs), strict=False)) if inputs is not None else []

    def apart(each: Examined, theirs: Array, ours: Array, within: Tolerance | None = None) -> int:
        ours = np.asarray(ours, order="C")
        return mark(theirs, ours, each.judged.output.dtype, within or each.tolerances[-1]).count

    disputed = sum(apart(each, each.golden, ours) for each, ours in pairs)
    if reference.seeded and (disputed or not pairs):
        names = ", ".join(reference.seeded)
        return _Check(
            None, f"Give the inputs ({names}) too, and the operator's own faults are tried."
        )
    if not disputed:
        same = not any(apart(each, each.arrival.array, ours, IDENTICAL) for each, ours in pairs)
        return _Check(inputs, ours=same)
    words = f"differs from our result for these inputs in {count(disputed, 'value')}"
    if any(apart(each, each.arrival.array, ours) for each, ours in pairs):
        return _Check(inputs, f"Your golden {words}; check the case.", disputed=True)
    return _Check(inputs, doubt=f"Suspect the golden: it {words}, and your output does not.")


def _causes(plan: Plan[Any], check: _Check, outputs: list[Examined]) -> list[Cause]:
    """The form that an output came in goes first, and is exact if nothing else is wrong."""
    forms = [each.arrival.cause for each in outputs if each.arrival.cause]
    clean = not any(each.judged.mismatches for each in outputs)
    if forms and (clean or forms[0].exact):
        return causes.distinct([cause._replace(exact=True) for cause in forms])
    if check.doubt or not any(each.judged.differing for each in outputs):
        return forms
    # A fault that changes nothing gives our result, and would explain where the golden leaves it.
    found = find_causes(plan, None if check.ours else check.inputs, outputs)
    found = [cause for cause in found if cause.exact or not check.disputed]
    return causes.distinct(forms + [c._replace(exact=c.exact and not forms) for c in found])


def _seeded_warning(reference: _Reference, outputs: list[Examined], found: list[Cause]) -> str:
    """Agreement with the seeded golden, or an exact cause, shows that the kernel had that data."""
    agrees = not outputs[0].judged.mismatches or (found and found[0].exact)
    if reference.source != "seeded" or agrees:
        return ""
    return (
        f"No data was given for {', '.join(reference.seeded)}, so the golden comes from our seeded "
        "data. Unless your kernel ran on the inputs that we export, this verdict means nothing: "
        "give your inputs or your golden."
    )


def _examine_output(
    plan: Plan[Any],
    inputs: Inputs | None,
    data: ArrayLike,
    output: Output,
    golden: Array,
    judge: str,
    own: Tolerance | None,
) -> Examined:
    op, indices = operator(plan.case.op), is_integer(output.dtype) and output is not plan.output
    panel = judges(output.dtype, indices or op.exact(plan.case), judge, None if indices else own)
    chosen = panel["exact" if indices else judge]
    golden, noise = np.asarray(golden, order="C"), panel["default"].tolerance or IDENTICAL
    arrival = receive(data, output, golden, noise, op.faults(plan, inputs) if inputs else ())
    tolerances = (arrival.slack or chosen.tolerance or noise, arrival.slack or noise)
    counted = [each.tolerance for each in panel.values() if each.tolerance]
    caps = [each.cap for each in panel.values() if each.cap]
    actual = arrival.array
    marks, figures, worst = compare(
        actual, golden, output.dtype, [*tolerances, IDENTICAL], counted, caps
    )
    mismatches = figures.beyond[tolerances[0]]
    located = next((each for each in tolerances if figures.beyond[each]), IDENTICAL)
    spots, location = _locate(plan, output, actual, marks[located])
    judged = Judged(
        output=output,
        passed=chosen.verdict(figures, golden.size).passed and not arrival.form,
        mismatches=mismatches,
        differing=0 if arrival.form and not mismatches else figures.beyond[IDENTICAL],
        verdicts=tuple(each.verdict(figures, golden.size) for each in panel.values()),
        location=None if arrival.form and not mismatches else location,
        worst=_elements(plan, output, worst, *(a.reshape(-1)[[*worst]] for a in (actual, golden))),
        arrived=arrival.form,
    )
    return Examined(judged, arrival, golden, marks, tolerances, located, spots)


def _locate(
    plan: Plan[Any], output: Output, actual: Array, marks: Marks
) -> tuple[Spots, Location | None]:
    spots = Spots(plan, output, marks.sample(SAMPLE))
    return spots, locate(spots, actual.reshape(-1)[spots.positions], marks) if marks.count else None


def _elements(
    plan: Plan[Any], output: Output, positions: Sequence[int], actual: Any, golden: Any
) -> tuple[Element, ...]:
    spots = Spots(plan, output, np.array(positions, np.int64))
    owners = zip(*(part.tolist() for part in spots.owners), strict=True) if positions else ()
    return tuple(
        Element(
            tuple(int(part[at]) for part in spots.index),
            "?" if actual is None else value_text(actual[at], output.dtype),
            "?" if golden is None else value_text(golden[at], output.dtype),
            owner if owner[0] >= 0 else None,
        )
        for at, owner in enumerate(owners)
    )


def find_causes(plan: Plan[Any], inputs: Inputs | None, outputs: Sequence[Examined]) -> list[Cause]:
    """Explain what is beyond rounding; if nothing is, whatever is not identical."""
    # The looser of the judge's tolerance and ours: a stricter one would drown a fault in rounding.
    noises = [
        min(e.tolerances, key=lambda t: e.marks[t].count or e.golden.size + 1) for e in outputs
    ]
    within = not any(each.marks[noise].count for each, noise in zip(outputs, noises, strict=True))
    sides = []
    for each, noise in zip(outputs, noises, strict=True):
        output, tolerance = each.judged.output, IDENTICAL if within else noise
        bad, spots, location = each.marks[tolerance], each.spots, each.judged.location
        if tolerance != each.located:
            spots, location = _locate(plan, output, each.arrival.array, bad)
        differing, cores = each.marks[IDENTICAL].count, location.cores if location else ()
        sides.append(
            Side(output, each.arrival.array, each.golden, tolerance, bad, differing, spots, cores)
        )
    rounds = not operator(plan.case.op).exact(plan.case)
    subtle = rounds and not any(each.marks[each.tolerances[-1]].count for each in outputs)
    found = causes.name_causes(Evidence(plan, inputs, tuple(sides), subtle))
    first = next((each.judged for each in outputs if each.judged.mismatches), None)
    if found or first is None:
        return found
    return causes.hinted(first.location, first.mismatches / prod(first.output.shape))


def locate_lines(case: CaseLike, text: str) -> Report:
    """Locate the `data index: ...` lines that a failed verify_result.py printed."""
    plan = make_plan(case)
    if plan.error:
        check_runnable(plan)
    output, size = plan.output, prod(plan.output.shape)
    log = parse_judge_log(text, output.shape)
    if log.indices[-1] >= size:
        raise CaseError(
            f"index {log.indices[-1]:,} is past the end of {output.name}, which has "
            f"{count(size, 'element')} in this case"
        )
    if size >= 2**62:
        raise CaseError(f"{output.name} has {size:.3g} elements, past the limit of 2^62")
    actual, golden = (
        None if None in values else arrays.cast(np.array(values, np.float64), output.dtype)
        for values in (log.actual, log.expected)
    )
    lines, ratio = len(log.indices), log.error_ratio
    location = locate(Spots(plan, output, np.array(log.indices)), actual)
    errors = [abs((a or 0) - (g or 0)) for a, g in zip(log.actual, log.expected, strict=True)]
    order = np.argsort(-np.nan_to_num(errors, nan=np.inf), kind="stable")[:WORST]
    values = (None if each is None else each[order] for each in (actual, golden))
    worst = _elements(plan, output, [log.indices[at] for at in order], *values)
    # The ratio is printed to four decimals.
    more = ratio is not None and 0 <= ratio <= 1 and (ratio - 5e-5) * size > lines
    warning = ""
    if more or (ratio is None and lines >= 100):
        of = f"about {round((ratio or 0) * size):,}" if more else "perhaps many more"
        warning = f"These lines are only the first {lines:,} bad values of {of}."
    # The first lines of a longer list all lie early, which says nothing about cores or tiles.
    tail = location.pattern is not None and location.pattern.hint == "tail_unwritten"
    return Report(
        plan=plan,
        judge="verify_result",
        source="pasted",
        outputs=(Judged(output, False, lines, lines, (), location, worst),),
        causes=tuple(causes.hinted(location, 1 if tail else 0 if warning else lines / size)),
        warning=warning,
        notes=("To confirm a cause, give the output file.",),
    )
