"""A user's source as the views see it. Whatever stops it, there is a plan that says what did."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from npu_ops import planning, running
from npu_ops.core.arrays import Array
from npu_ops.core.cache import Cache
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import byte_size
from npu_ops.views import approval

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution

SOURCE = "ascendc"
UNAPPROVED, UNCOMPILED, UNFIT = "NOT_APPROVED", "NOT_COMPILED", "CANNOT_RUN"
RUN_BYTES = 2**24  # charged for each run, beside its tensors and its trace

# Shared between sessions, which is safe: a key can be known only by knowing the content.
_HOSTED, _RUNS = Cache(2**25), Cache(2**28)


class Unbuilt(Plan[Any]):
    """Of source that has not run. Its `error` is ours and not the vendor's."""

    @property
    def summary(self) -> str:
        return f"{self.message}."


@dataclass(frozen=True, eq=False)
class Run:
    plan: Plan[Any]
    done: "Execution | None" = None
    wanted_bytes: int = 0  # of a kernel that waits for leave to run at this size
    memo: dict[Any, Any] = field(default_factory=dict)  # what views have worked out from it


def hosted(case: Any) -> Plan[Any]:
    """The plan of the host code alone."""
    if not approval.is_approved(case.files, case.defines):
        words = "This source came in a link or in someone's notebook, and has not been compiled"
        return Unbuilt(case=case, error=UNAPPROVED, message=words)

    def run_host() -> Plan[Any]:
        try:
            return planning.unchecked(case)
        except CaseError as error:
            return _stopped(case, error)

    key = case.to_json()
    return _HOSTED.fetch(key, run_host, lambda _: 3 * len(key))


def run_of(case: Any, inputs: Mapping[str, Array] = {}, most_bytes: int | None = None) -> Run:
    """With tensors of more than `most_bytes`, only the host code runs."""
    if (plan := hosted(case)).error:
        return Run(plan)
    size = running.tensor_bytes(plan)
    key = f"{case.to_json()}{[(name, id(array)) for name, array in inputs.items()]}"
    found: Run | None = (_RUNS.get(key) or [None])[0]
    if found:
        return found
    if most_bytes is not None and size > most_bytes:
        return waiting(plan, size)
    from npu_ops.ascendc.execution import execute

    try:
        done = execute(case, **inputs)
        found = Run(done.plan, done)
        size += done.trace.instructions.nbytes + done.trace.accesses.nbytes if done.trace else 0
    except CaseError as error:
        found = Run(_stopped(case, error))
    except Refused as refusal:  # of these inputs' values
        found = Run(Plan(case=case, error=refusal.status, message=refusal.message))
    _RUNS.put(key, (found, inputs), RUN_BYTES + size + len(key))  # no array can take an input's id
    return found


def waiting(plan: Plan[Any], size: int) -> Run:
    why = f"The kernel has not run yet on these {byte_size(size)} of tensors."
    return Run(replace(plan, why_no_buffers=why), None, size)


def _stopped(case: Any, error: CaseError) -> Unbuilt:
    from npu_ops.ascendc.diagnostics import SourceError

    if not isinstance(error, SourceError):
        return Unbuilt(case=case, error=UNFIT, message=f"This call cannot run: {error}")
    findings = tuple(
        Finding("compile_error" if kind == "error" else kind, "error", message, place)
        for file, line, _, message, kind in error.diagnostics
        for place in [{"file": file, "line": line} if file else {}]
    )
    is_ours = all(each.kind != "error" for each in error.diagnostics)
    words = "We cannot run this source yet" if is_ours else "The source does not compile"
    return Unbuilt(case=case, error=UNCOMPILED, message=words, findings=findings)
