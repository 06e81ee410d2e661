"""A whole notebook run, with a line for each cell: what makes it a regression test."""

from typing import Literal, NamedTuple

from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook.cells import (
    Cell,
    CheckCell,
    ExerciseCell,
    KernelCell,
    ModelCell,
    OperatorCell,
    RequiredCell,
    TensorCell,
    sources,
)
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.exercises import marks
from npu_ops.views import approval
from npu_ops.views.runs import Run, Unbuilt

Status = Literal["ok", "passed", "failed", "error", "solved", "unsolved"]


class Outcome(NamedTuple):
    cell: str
    status: Status
    summary: str
    fails: bool  # whether it fails the notebook


def run(notebook: Notebook) -> list[Outcome]:
    """Plan every operator, and carry out every kernel, check and exercise."""
    evaluation = Evaluation(approved(notebook))
    return [outcome(evaluation, cell) for cell in notebook.cells if cell.kind != "note"]


def approved(notebook: Notebook) -> Notebook:
    """The same notebook, whose kernels may now be compiled."""
    for cell in notebook.cells:
        for source in sources(cell):
            approval.approve(*source)
    return notebook


def outcome(evaluation: Evaluation, cell: Cell) -> Outcome:
    try:
        status, summary = _judged(evaluation, cell)
    except (CaseError, Refused) as error:
        status, summary = "error", f"{error}."
    fails = status in ("failed", "error") and is_required(evaluation, cell)
    return Outcome(cell.id, status, summary, fails)


def is_required(evaluation: Evaluation, cell: Cell) -> bool:
    """An exercise's broken case, and all that depends on it, never fails a notebook."""
    if isinstance(cell, RequiredCell) and not cell.required:
        return False
    broken = evaluation.exercised
    return not broken or all(each.id not in broken for each in evaluation.upstream([cell.id]))


def _of_kernel(ran: Run, cell: KernelCell) -> tuple[Status, str]:
    from npu_ops.ascendc.execution import finding_line
    from npu_ops.views.kernel import reference, verdict

    tone, lead, words = verdict.of_run(ran, reference.chosen(cell.reference, ran.plan.case))
    errors = [finding_line(each) for each in ran.plan.findings if each.severity == "error"]
    summary = " ".join([lead, words, *errors[:3]]).strip()
    if isinstance(ran.plan, Unbuilt) or tone == "warning":
        return "error", summary
    return "ok" if tone == "good" else "failed", summary


def _judged(evaluation: Evaluation, cell: Cell) -> tuple[Status, str]:
    if error := evaluation.outline(cell.id).error:
        raise CaseError(error)
    if isinstance(cell, TensorCell):
        origin = "typed" if cell.values is not None else "uploaded" if cell.upload else cell.data
        return "ok", f"{cell.dtype} {list(cell.shape)}, {origin}."
    if isinstance(cell, KernelCell):
        return _of_kernel(evaluation.run(cell.id), cell)
    if isinstance(cell, OperatorCell):
        plan = evaluation.plan(cell.id)
        errors = [each.message for each in plan.findings if each.severity == "error"]
        return "ok" if plan.ok else "failed", " ".join([plan.summary, *errors])
    if isinstance(cell, CheckCell):
        report = evaluation.examination(cell.id).report
        if report.passed is None:
            return "error", report.summary
        return "passed" if report.passed else "failed", report.summary
    if isinstance(cell, ModelCell):
        model = evaluation.report(cell.id)
        return "ok" if model.ok else "failed", model.summary
    if isinstance(cell, ExerciseCell):
        unmet = [f"{m.says} (now: {m.now})." for m in marks(evaluation, cell) if not m.met]
        return ("unsolved", " ".join(["To do:", *unmet])) if unmet else ("solved", "All goals met.")
    return "ok", ""
