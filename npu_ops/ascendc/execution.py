"""Running a user's source: its values, its findings and its recorded plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from npu_ops.ascendc import planner
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.launch import KernelLaunch
from npu_ops.ascendc.project import project_of
from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box, slices
from npu_ops.core.case import Case
from npu_ops.core.decisions import Draft, Finding, Launch, Output
from npu_ops.core.errors import NO_VALUES, CaseError, Refused
from npu_ops.core.fitting import exactly
from npu_ops.core.plan import Plan, by_severity, finished
from npu_ops.core.trace import Trace
from npu_ops.core.words import count, unknown

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.probing import Probe, Run
    from npu_ops.ascendc.runs import FinishedRun


@dataclass(frozen=True, eq=False, repr=False)
class Execution:
    host_plan: Plan[SourceCase]  # with every finding, but without what the kernel did
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]  # after a fault that stops the kernel, what it had written
    printed: str = ""
    trace: Trace | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)  # that a main() wrote
    status: int | None = None  # that a main() returned
    rerun: "Run | None" = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.host_plan.findings

    @property
    def ok(self) -> bool:
        """No finding is an error."""
        return self.host_plan.ok

    @cached_property
    def plan(self) -> Plan[SourceCase]:
        """The plan with its recorded tiles, owners, buffers and steps."""
        if self.trace is None:
            return self.host_plan
        from npu_ops.ascendc.recorded import recorded_plan

        auto_sync = planner.auto_sync(self.host_plan.case)
        return recorded_plan(self.host_plan, self.trace, self.findings, auto_sync)

    @cached_property
    def advice(self) -> tuple[Finding, ...]:
        """What is merely slow. It is worked out when first asked for."""
        from npu_ops.ascendc.advice import advice

        return advice(self.plan, self.trace) if self.trace else ()

    def __repr__(self) -> str:
        lines = [finding_line(each) for each in self.findings]
        return "\n".join([*lines, f"{count(len(lines), 'finding')}; outputs: {list(self.outputs)}"])


def finding_line(finding: Finding, path: Callable[[str], str] = str) -> str:
    """As a compiler would print it."""
    place = f"{path(finding.file)}:{finding.line}: " if finding.file and finding.line else ""
    return f"{place}{finding.severity}: {finding.message} [{finding.id}]"


def finding_dict(finding: Finding) -> dict[str, Any]:
    """For JSON."""
    return {**finding._asdict(), "file": finding.file, "line": finding.line}


def execute(case: Case | Mapping[str, Any] | Plan[Any], /, **inputs: ArrayLike) -> Execution:
    """Run the host code and the kernel, with every check on.

    An input that is left out gets seeded data. A call that the host code refuses raises `Refused`.
    """
    source = Case.parse(case)
    if not isinstance(source, SourceCase):
        raise CaseError(
            f'execute runs Ascend C source, with "op": "ascendc"; run {source.op} with run'
        )
    given = _given(source, inputs)
    draft = Draft()
    tiling, launch = planner.prepare(source, draft, given)
    if tiling is None:
        crashed = any(each.severity == "error" for each in draft.findings)
        empty = {o.name: arrays.poisoned(o.shape, o.dtype) for o in draft.outputs if not crashed}
        return Execution(finished(source, draft, None), given, empty)
    values = given | {name: planner.input_values(source, name, given) for name in source.inputs}
    from npu_ops.ascendc.checks import examine

    run = _runner(source, launch, values)
    first = run(None)

    def rerun(probe: "Probe") -> Any:
        return run(probe).machine

    examined = examine(first.machine, rerun, project_of(source.files, source.defines).files)
    if launch is None:
        draft.launches[:] = [Launch(name, "AI_CORE") for name, _ in dict.fromkeys(first.launches)]
        draft.outputs[:] = [
            Output(name, a.shape, a.dtype.name) for name, a in first.outputs.items()
        ]
        tiling = replace(tiling, block_dim=max((n for _, n in first.launches), default=None))
    plan = finished(source, draft, tiling)
    plan = replace(
        plan, findings=by_severity([*examined.findings, *first.findings, *plan.findings])
    )
    printed = (launch.printed if launch else "") + str(first.machine.printed)
    return Execution(
        plan, values, first.outputs, printed, examined.trace, first.files, first.status, rerun
    )


def _given(case: SourceCase, inputs: Mapping[str, ArrayLike | None]) -> dict[str, Array]:
    found = {}
    for name, data in inputs.items():
        if name in case.inputs:
            if data is not None:
                found[name] = exactly(name, data, case.inputs[name].shape, case.inputs[name].dtype)
        elif planner.form_of(case) == "program":
            raw = memoryview(data) if isinstance(data, bytes) else data
            found[name] = arrays.as_array(name, raw).copy(order="C")  # type: ignore[arg-type]
            if found[name].dtype.hasobject:
                raise CaseError(f"{name} must be an array or bytes")
        else:
            none = f"the case has no inputs; give the shape and dtype of {name} in inputs"
            raise CaseError(unknown("input", name, case.inputs) if case.inputs else none)
    return found


def _runner(
    case: SourceCase, launch: KernelLaunch | None, inputs: Inputs
) -> Callable[["Probe | None"], "FinishedRun"]:
    from npu_ops.ascendc.machine import warming
    from npu_ops.ascendc.programs import HostProgram, program_module
    from npu_ops.ascendc.runs import run_kernel

    warming.helpers()  # before the kernel is compiled, so that they work meanwhile
    sync = planner.auto_sync(case)
    if launch:
        return partial(run_kernel, launch, inputs, case.soc, sync)
    module = program_module(project_of(case.files, case.defines))
    return lambda probe: HostProgram(module, case, inputs, sync, probe).run()


def completed(case: Case, inputs: Mapping[str, ArrayLike]) -> Execution:
    """For `run` and `verify`, which need outputs."""
    done = execute(case, **inputs)
    if not done.outputs and (errors := [f for f in done.findings if f.severity == "error"]):
        raise Refused(NO_VALUES, finding_line(errors[0]))
    return done


def compute(plan: Plan[Any], inputs: Inputs, box: Box) -> Arrays:
    """A kernel runs whole, whatever the box."""
    outputs = completed(plan.case, inputs).outputs
    return tuple(
        outputs[name][slices(box)] if shape == plan.output.shape else outputs[name]
        for name, shape, _ in plan.outputs
    )
