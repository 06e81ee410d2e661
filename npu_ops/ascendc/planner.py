"""The plan of a user's source. Only its host code runs."""

from collections.abc import Callable, Mapping
from typing import Any

from npu_ops.ascendc.alone import plan_alone
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.launch import KernelLaunch, as_outputs, crash_finding, source_tiling
from npu_ops.ascendc.operators import plan_operator
from npu_ops.ascendc.project import Form, Project, project_of
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.errors import CaseError
from npu_ops.core.operator import Operator, lazy
from npu_ops.core.tiling import Tiling


def form_of(case: SourceCase) -> Form:
    """With a tiling, the kernel of a program runs alone, and its main() does not."""
    form = project_of(case.files, case.defines).form
    return "kernel" if form == "program" and case.tiling else form


def auto_sync(case: SourceCase) -> bool:
    if case.auto_sync is not None:
        return case.auto_sync
    return not project_of(case.files, case.defines).sync_turned_off_in


def input_values(case: SourceCase, name: str, given: Mapping[str, Array]) -> Array:
    """The array given, else the case's own values, else seeded ones."""
    tensor = case.inputs[name]
    arrays.check_size(name, tensor.shape, tensor.dtype)
    array = given[name] if name in given else arrays.inline(name, tensor)
    if array is None:
        return arrays.random_array(tensor.shape, tensor.dtype, arrays.seeded(name))
    return array


def prepare(
    case: SourceCase, draft: Draft, given: Mapping[str, Array] = {}
) -> tuple[Tiling | None, KernelLaunch | None]:
    """Fill in the draft. There is no launch for a program, or after a crash."""
    if case.soc.family != "A2":
        raise CaseError(f"Ascend C runs as on the 910B and 910_93 only, not yet on {case.soc.name}")
    project, seeded = project_of(case.files, case.defines), dict[str, None]()

    def values(name: str) -> Array:
        if name not in given and not case.inputs[name].has_data:
            seeded[name] = None
        return input_values(case, name, given)

    if case.auto_sync is None and (file := project.sync_turned_off_in):
        draft.remarks.append(f"Automatic synchronisation is off, as {file} says.")
    draft.why_no_buffers = "A kernel's buffers and steps are known once it has run."
    try:
        return _by_form(project, case, draft, values)
    except Crash as crash:
        draft.findings.append(crash_finding(crash, host=True))
        draft.why_no_values = draft.why_no_buffers = f"The host code crashes. {crash.message}"
        return None, None
    finally:
        if seeded:
            message = (
                f"The host code reads the values of {', '.join(seeded)}, and got seeded ones;"
                " give the real values."
            )
            draft.find("seeded_values", "warning", message, inputs=list(seeded))


def _by_form(
    project: Project, case: SourceCase, draft: Draft, values: Callable[[str], Array]
) -> tuple[Tiling | None, KernelLaunch | None]:
    if (form := form_of(case)) == "operator":
        return plan_operator(project, case, draft, values)
    if form == "kernel":
        return plan_alone(project, case, draft)
    draft.outputs += as_outputs(case.outputs)
    draft.launches.append(Launch("main", "AI_CORE"))
    return source_tiling(case, "as main() launches it", {}, {}, ""), None


def _plan(case: Any, draft: Draft) -> Tiling | None:
    return prepare(case, draft)[0]


SOURCE = Operator(
    case=SourceCase,
    plan=_plan,
    is_reference=False,
    execute=lazy("npu_ops.ascendc.execution:completed"),
    compute=lazy("npu_ops.ascendc.execution:compute"),
    exact=lambda case: not any("float" in t.dtype for t in (case.inputs | case.outputs).values()),
)
