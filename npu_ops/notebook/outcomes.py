"""A whole notebook run, with a line for each cell: what makes it a regression test."""

from typing import Literal, NamedTuple

from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook.cells import Cell, CheckCell, ExerciseCell, OperatorCell, TensorCell
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.exercises import marks

Status = Literal["ok", "passed", "failed", "error", "solved", "unsolved"]


class Outcome(NamedTuple):
    cell: str
    status: Status
    summary: str
    fails: bool  # whether it fails the notebook


def run(notebook: Notebook) -> list[Outcome]:
    """Plan every operator, and carry out every check and exercise."""
    evaluation = Evaluation(notebook)
    return [outcome(evaluation, cell) for cell in notebook.cells if cell.kind != "note"]


def outcome(evaluation: Evaluation, cell: Cell) -> Outcome:
    try:
        status, summary = _judged(evaluation, cell)
    except (CaseError, Refused) as error:
        status, summary = "error", f"{error}."
    fails = status in ("failed", "error") and is_required(evaluation, cell)
    return Outcome(cell.id, status, summary, fails)


def is_required(evaluation: Evaluation, cell: Cell) -> bool:
    """An exercise's broken case, and all that depends on it, never fails a notebook."""
    if isinstance(cell, OperatorCell | CheckCell) and not cell.required:
        return False
    broken = evaluation.exercised
    return not broken or all(each.id not in broken for each in evaluation.upstream([cell.id]))


def _judged(evaluation: Evaluation, cell: Cell) -> tuple[Status, str]:
    if error := evaluation.outline(cell.id).error:
        raise CaseError(error)
    if isinstance(cell, TensorCell):
        origin = "typed" if cell.values is not None else "uploaded" if cell.upload else cell.data
        return "ok", f"{cell.dtype} {list(cell.shape)}, {origin}."
    if isinstance(cell, OperatorCell):
        plan = evaluation.plan(cell.id)
        errors = [each.message for each in plan.findings if each.severity == "error"]
        return "ok" if plan.ok else "failed", " ".join([plan.summary, *errors])
    if isinstance(cell, CheckCell):
        report = evaluation.examination(cell.id).report
        if report.passed is None:
            return "error", report.summary
        return "passed" if report.passed else "failed", report.summary
    if isinstance(cell, ExerciseCell):
        unmet = [f"{m.says} (now: {m.now})." for m in marks(evaluation, cell) if not m.met]
        return ("unsolved", " ".join(["To do:", *unmet])) if unmet else ("solved", "All goals met.")
    return "ok", ""
