"""Find the shape that breaks a user's kernel. See docs/search.md."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from npu_ops.ascendc import planner
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.execution import execute, finding_dict, finding_line
from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.words import count
from npu_ops.planning import CaseLike, parse_case
from npu_ops.searching.family import Vary, family_of
from npu_ops.searching.hunt import MOST_INSTRUCTIONS, Hunt
from npu_ops.searching.trials import Examiner, call_text
from npu_ops.verification.judges import own_tolerance
from npu_ops.verification.kernels import KernelReference

SHAPES, SECONDS = 200, 60


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    vary: Mapping[str, str]  # every rule, the inferred ones too
    dtypes: tuple[str, ...]  # of the tensor that leads, as far as they were tried
    passed: int
    refused: int  # by the host code, which is no fault
    remarks: tuple[str, ...] = ()
    case: dict[str, Any] | None = None  # the smallest failing call that was found
    findings: tuple[Finding, ...] = ()  # its errors
    inputs: Mapping[str, Array] = field(default_factory=dict)  # its data, where that is not seeded
    first: dict[str, Any] | None = None  # the failing call that it was shrunk from

    @property
    def ok(self) -> bool | None:
        """None if no shape could be run."""
        return False if self.case else True if self.passed else None

    @property
    def summary(self) -> str:
        if self.case:
            call = call_text(SourceCase.parse(self.case))
            return f"The kernel fails for {call}, the smallest failing call that we found."
        if not self.passed:
            return "No shape could be run, so there is no verdict."
        shapes, dtypes = count(self.passed, "shape"), ", ".join(self.dtypes)
        return f"No fault shows on {shapes} of {dtypes}. That is no proof for other shapes."

    def to_dict(self) -> dict[str, Any]:
        findings = list(map(finding_dict, self.findings))
        keys = ("ok", "summary", "vary", "dtypes", "passed", "refused", "remarks", "case", "first")
        return {key: getattr(self, key) for key in keys} | {"findings": findings}

    def __repr__(self) -> str:
        return "\n".join([self.summary, *map(finding_line, self.findings), *self.remarks])


def search(
    case: CaseLike,
    reference: KernelReference | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    vary: Vary | None = None,
    shapes: int = SHAPES,
    seconds: float = SECONDS,
    rtol: float | None = None,
    atol: float | None = None,
) -> Search:
    """Run a user's source on up to `shapes` calls like the case, and shrink the first that fails.

    A call fails with an error finding, or with values unlike those of `reference`. `inputs` are
    repeated or cut to each shape. `vary` gives shapes as formulas: {"x": "rows, 16 * n"}.
    """
    source = parse_case(case)
    if not isinstance(source, SourceCase):
        raise CaseError(f'search takes Ascend C source, with "op": "ascendc", and not {source.op}')
    if type(shapes) is not int or shapes < 1 or not (isinstance(seconds, Real) and seconds > 0):
        raise CaseError("shapes is a whole number of at least 1, and seconds a number above 0")
    family = family_of(source, vary)
    samples = _samples(source, inputs or {})
    examiner = Examiner(reference, own_tolerance("default", rtol, atol), samples)
    hunt = Hunt(family, examiner, seconds)
    own = hunt.trial(family.given)
    if own and own.reason and own.status != "refused":  # the reference or a rule does not fit
        raise CaseError(own.reason)
    first = hunt.first_failure(shapes)
    statuses = Counter(each.status for each in hunt.trials.values())
    leader = next(iter(family.rules), "")
    dtypes = {family.dtypes[point.dtypes].get(leader): 0 for point in hunt.trials}
    tally = family.vary, tuple(filter(None, dtypes)), statuses["passed"], statuses["refused"]
    if first is None:
        return Search(*tally, _remarks(hunt, statuses["refused"], None))
    point = hunt.shrunk(first)
    call, start = family.call(point), family.call(first)
    remarks = _remarks(hunt, statuses["refused"], start)
    errors = hunt.trials[point].errors
    return Search(*tally, remarks, call.to_dict(), errors, examiner.data(call), start.to_dict())


def _samples(case: SourceCase, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """The user's data as numbers. Whatever is wrong with the case itself is raised here."""
    try:
        done = execute(case, **inputs)
    except Refused:
        if inputs:
            raise
        return {}
    return {name: arrays.numbers(done.inputs[name], case.inputs[name].dtype) for name in inputs}


def _remarks(hunt: Hunt, refused: int, failing: SourceCase | None) -> tuple[str, ...]:
    family, trials, found = hunt.family, hunt.trials.values(), []
    if failing and planner.form_of(failing) == "kernel":
        found.append(
            "The kernel has no host code, so its tiling came from the rules. If your host would"
            " never make this call, narrow them."
        )
    if refused:
        reason = next(each.reason for each in trials if each.status == "refused")
        found.append(
            f"The host code refuses {count(refused, 'shape')}, which is no fault: {reason}."
        )
    if skipped := [each.reason for each in trials if each.status == "skipped"]:
        found.append(f"We could not run {count(len(skipped), 'shape')}: {skipped[0]}.")
    if unjudged := [each.reason for each in trials if each.status == "passed" and each.reason]:
        shapes = count(len(unjudged), "shape")
        found.append(f"The values of {shapes} were not compared: {unjudged[0]}.")
    if hunt.examiner.reference is None and not failing:
        found.append("There is no reference, so the values were not compared.")
    if not family.names:
        found.append("No extent varies, so only the dtypes were tried.")
    if hunt.too_long and not failing:
        shapes = count(len(hunt.too_long), "large shape")
        found.append(f"We left out {shapes} that could take {MOST_INSTRUCTIONS:,} instructions.")
    if hunt.out_of_time:
        found.append("Time ran out, so the search ended early.")
    return tuple(found)
