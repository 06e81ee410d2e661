"""`verify`: from what the user holds to a report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.fitting import Fitted, exactly, fit, fit_golden
from npu_ops.core.plan import Plan
from npu_ops.core.words import count, unknown
from npu_ops.ops import operator
from npu_ops.planning import CaseLike
from npu_ops.running import check_runnable, plan_for
from npu_ops.verification.causes.evidence import Context
from npu_ops.verification.causes.search import Diagnosis, diagnose, distinct
from npu_ops.verification.comparing import IDENTICAL, Tolerance, mark
from npu_ops.verification.judges import own_tolerance
from npu_ops.verification.judging import Examined, judge_output
from npu_ops.verification.misfits import receive
from npu_ops.verification.references import (
    Given,
    Reference,
    behind_golden,
    computed,
    missing_inputs,
    references,
)
from npu_ops.verification.report import Report
from npu_ops.verification.tolerances import default_tolerance

BY_ONE_INPUT = ("wrong_operator", "input_unchanged")

Tensors = Sequence[ArrayLike] | Mapping[str, ArrayLike] | Array


class Examination(NamedTuple):
    report: Report
    outputs: tuple[Examined, ...]
    inputs: Inputs | None
    actual: Sequence[ArrayLike] = ()  # as it came; with the tolerances, enough to judge it again
    rtol: float | None = None
    atol: float | None = None
    given: Given = {}  # the inputs that came with it


@dataclass(frozen=True)
class _Request:
    plan: Plan[Any]
    actual: Mapping[str, Fitted]
    given: Given
    judge: str
    own: Tolerance | None
    slack: Mapping[str, Array]


def verify(
    case: CaseLike | Plan[Any],
    actual: Tensors,
    inputs: Given | None = None,
    golden: Tensors | None = None,
    *,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
) -> Report:
    """Judge a kernel's outputs, locate what is wrong with them, and name the cause.

    `actual` and `golden` give the outputs by name, or list them in order, and may leave some out.
    With no `golden` it is computed from `inputs`. `judge` is a key of JUDGES; `rtol` and `atol`
    replace its tolerances.
    """
    plan = plan_for(case, inputs if isinstance(inputs, Mapping) else {})
    return examine(plan, actual, inputs, golden, judge, rtol, atol).report


def examine(
    plan: Plan[Any],
    actual: Tensors,
    inputs: Given | None = None,
    golden: Tensors | None = None,
    judge: str = "default",
    rtol: float | None = None,
    atol: float | None = None,
    slack: Mapping[str, Array] | None = None,
) -> Examination:
    """`verify`, with the arrays behind the report. `slack` widens the default judge by element."""
    own, given = own_tolerance(judge, rtol, atol), _checked(plan, inputs)
    specs, tensors = {each.name: each[1:] for each in plan.outputs}, by_name("actual", actual, plan)
    fitted = {name: fit(name, data, *specs[name]) for name, data in tensors.items()}
    listed = {} if golden is None else by_name("golden", golden, plan)
    goldens = {name: fit_golden(name, data, *specs[name]) for name, data in listed.items()}
    remarks = [remark for each in (*goldens.values(), *fitted.values()) for remark in each.remarks]
    request = _Request(plan, fitted, given, judge, own, slack or {})
    found = _conclude(request, {name: each.array for name, each in goldens.items()})
    report = replace(found.report, notes=(*remarks, *found.report.notes))
    return Examination(report, found.outputs, found.inputs, [*tensors.values()], rtol, atol, given)


def by_name(side: str, tensors: Any, plan: Plan[Any]) -> dict[str, Any]:
    """A list in the outputs' order, one tensor or a dictionary, as a dictionary in that order."""
    names = [output.name for output in plan.outputs]
    if not isinstance(tensors, Mapping | list | tuple):
        tensors = [tensors]
    if not 0 < len(tensors) <= len(names):
        listed = count(len(tensors), "tensor")
        raise CaseError(f"{side} lists {listed}, but the outputs are {', '.join(names)}")
    if not isinstance(tensors, Mapping):
        return dict(zip(names, tensors, strict=False))
    if strangers := [name for name in tensors if name not in names]:
        raise CaseError(f"{side}: {unknown('output', strangers[0], names)}")
    return {name: tensors[name] for name in names if name in tensors}


def check_verifiable(plan: Plan[Any]) -> None:
    """With a golden of the user's, a kernel that we do not know need not be runnable."""
    if plan.error:
        raise Refused(plan.error, plan.message)
    if operator(plan.case.op).has_reference:
        check_runnable(plan)
    for output in plan.outputs:
        arrays.check_size(*output)


def _checked(plan: Plan[Any], inputs: Given | None) -> dict[str, ArrayLike]:
    check_verifiable(plan)
    if not isinstance(inputs, Mapping | None):
        raise CaseError(f"inputs are given by name, as a dict, not as {type(inputs).__name__}")
    for name in inputs or ():
        if name not in plan.case.inputs:
            raise CaseError(unknown("input", name, plan.case.inputs))
    return dict(inputs or {})


def _conclude(request: _Request, goldens: Mapping[str, Array]) -> Examination:
    """Agreement with our data, or an exact cause, shows that the kernel ran on that data."""
    plan, misfit, judged = request.plan, None, False
    actual = {name: each.array for name, each in request.actual.items()}
    for reference in references(plan, request.given, goldens, actual):
        try:
            outputs = list(_judged(request, reference))
        except CaseError as error:  # other data may yet explain the output's size
            misfit = misfit or error
            continue
        judged, conclusion = True, _explained(request, reference, outputs)
        causes = [cause for cause in conclusion.report.causes[:1] if cause.exact]
        # These may follow from the inputs that were given, whatever the others were.
        shown = causes and not (request.given and causes[0].id in BY_ONE_INPUT)
        if reference.certain or all(map(_agrees, conclusion.outputs)) or shown:
            return conclusion
    if misfit and not judged:
        raise misfit
    why = (
        f"No data was given for {', '.join(missing_inputs(plan, request.given))}, and the output "
        "matches none of the seeded data that we export. Give your inputs or your golden."
    )
    report = Report(plan=plan, judge=request.judge, source="seeded", undecided=why)
    return Examination(report, (), None)


def _agrees(each: Examined) -> bool:
    """Within tolerance, and not only because huge terms cancel and allow anything."""
    coarse = each.default._replace(allowance=None)
    apart = mark(each.actual, each.golden, each.plan.output.dtype, coarse).count
    return not each.marks[each.default].count and 2 * apart <= each.golden.size


def _judged(request: _Request, reference: Reference) -> Iterator[Examined]:
    names, inputs = [name for name in request.actual if name in reference.goldens], reference.inputs
    if not names:
        raise CaseError(f"{', '.join(request.actual)} has no golden: give one of that name")
    for name in names:
        plan, golden = request.plan.focused(name), reference.goldens[name]
        default = default_tolerance(plan, inputs, request.actual[name].array, golden)
        if name in request.slack:
            default = default.widened(request.slack[name])
        faults = operator(plan.case.op).faults(request.plan, inputs) if inputs else ()
        received = receive(request.actual[name], plan, golden, default, faults)
        yield judge_output(plan, received, golden, default, request.judge, request.own)


class _GoldenCheck(NamedTuple):
    """What our own result says about the user's golden."""

    inputs: Inputs | None  # None unless they are what the kernel was given
    note: str = ""
    doubt: str = ""  # set when the golden, and not the output, is the odd one out
    disputed: bool = False
    ours: bool = False  # the output is our result, bit for bit


def _check_golden(request: _Request, reference: Reference, outputs: list[Examined]) -> _GoldenCheck:
    plan, inputs = request.plan, reference.inputs
    if reference.source != "given" or not any(each.judged.differing for each in outputs):
        return _GoldenCheck(inputs)
    if not operator(plan.case.op).has_reference:
        return _GoldenCheck(None)
    if not (inputs := inputs or behind_golden(plan, request.given, reference.goldens)):
        names = ", ".join(missing_inputs(plan, request.given))
        note = f"Give the inputs ({names}) too, and the operator's own faults are tried."
        return _GoldenCheck(None, note if any(each.bad.count for each in outputs) else "")
    ours = computed(plan, inputs)

    def apart(each: Examined, theirs: Array, within: Tolerance | None = None) -> int:
        name, _, dtype = each.plan.output
        within = within or default_tolerance(each.plan, inputs, theirs, ours[name])
        if name in request.slack:
            within = within.widened(request.slack[name])
        return mark(theirs, ours[name], dtype, within).count

    if not (disputed := sum(apart(each, each.golden) for each in outputs)):
        identical = not any(apart(each, each.actual, IDENTICAL) for each in outputs)
        return _GoldenCheck(inputs, ours=identical)
    values = count(disputed, "value")
    if any(apart(each, each.actual) for each in outputs):
        note = f"Your golden differs from our result for these inputs in {values}; check the case."
        return _GoldenCheck(inputs, note, disputed=True)
    doubt = (
        f"Suspect the golden: it differs from our result for these inputs in {values}, and your "
        "output does not."
    )
    return _GoldenCheck(inputs, doubt=doubt)


def _diagnosis(
    request: _Request, reference: Reference, check: _GoldenCheck, outputs: list[Examined]
) -> Diagnosis:
    """The form that an output came in goes first, and is exact if nothing else is wrong."""
    plan, forms = request.plan, [each.received.cause for each in outputs if each.received.cause]
    if forms and (forms[0].exact or not any(each.judged.mismatches for each in outputs)):
        return Diagnosis(distinct([cause._replace(exact=True) for cause in forms]))
    # The last bits of printed numbers say nothing about the kernel.
    printed = request.slack and not any(each.bad.count for each in outputs)
    if check.doubt or printed or not any(each.judged.differing for each in outputs):
        return Diagnosis(forms)
    tensors = plan.case.inputs
    inputs = check.inputs or {
        name: exactly(name, data, tensors[name].shape, tensors[name].dtype)
        for name, data in request.given.items()
        if data is not None
    }
    # A fault that changes nothing gives our result, and would explain where the golden leaves it.
    runnable = check.inputs is not None and not check.ours
    # Anyone's ramp is a multiple of ours, so that would not show whose data the kernel ran on.
    fitting = reference.certain or reference.data == "random"
    found = diagnose(Context(plan, inputs, runnable, fitting, request.given), outputs)
    causes = [c._replace(exact=c.exact and not forms) for c in found.causes]
    causes = [cause for cause in causes if cause.exact or not check.disputed]
    return found._replace(causes=distinct(forms + causes))


def _explained(request: _Request, reference: Reference, outputs: list[Examined]) -> Examination:
    check = _check_golden(request, reference, outputs)
    causes, strict = _diagnosis(request, reference, check, outputs)
    notes = [check.note]
    if reference.source == "seeded":
        names = ", ".join(missing_inputs(request.plan, request.given))
        notes.append(f"The golden is computed from our seeded data ({reference.data}) for {names}.")
    if strict and causes:
        outputs = [
            judge_output(each.plan, each.received, each.golden, tight, request.judge, request.own)
            for each, tight in zip(outputs, strict, strict=True)
        ]
        notes.append("The errors are small enough for rounding, but rounding is not their cause.")
    judged = [each.plan.output.name for each in outputs]
    report = Report(
        plan=request.plan,
        judge=request.judge,
        source=reference.source,
        outputs=tuple(each.judged for each in outputs),
        causes=tuple(causes),
        doubt=check.doubt,
        unjudged=tuple(each.name for each in request.plan.outputs if each.name not in judged),
    )
    warning, lenient = _other_judges(report, outputs)
    report = replace(report, warning=warning, notes=tuple(filter(None, [*notes, lenient])))
    return Examination(report, tuple(outputs), check.inputs)


def _other_judges(report: Report, outputs: list[Examined]) -> tuple[str, str]:
    """A warning if the chosen judge passes a wrong output, or a note if others would."""
    wrong = sum(each.marks[each.default].count for each in outputs)
    if not wrong or report.doubt:
        return "", ""
    if report.passed:
        beyond = count(wrong, "value")
        warning = (
            f"These tolerances pass an output with {beyond} further off than rounding explains."
        )
        return warning, ""
    panels = zip(*(each.judged.verdicts for each in outputs), strict=True)
    lenient = [panel[0].judge for panel in panels if all(each.passed for each in panel)]
    if not lenient or any(each.judged.misfit for each in outputs):
        return "", ""
    return "", f"These judges would pass this wrong output: {', '.join(lenient)}."
