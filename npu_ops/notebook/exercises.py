"""Whether an exercise is solved: the problem is still the one given, and each goal is met."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits, repairs
from npu_ops.notebook.cells import ExerciseCell, Goal, KernelCell, OperatorCell
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import fact, fact_text
from npu_ops.notebook.settings import settings, with_settings


class GoalResult(NamedTuple):
    met: bool
    says: str
    now: str  # where things stand
    call: Mapping[str, Any] | None = None  # of a kernel, which the learner may want to look at


def subject(notebook: Notebook, exercise: ExerciseCell) -> OperatorCell:
    cell = notebook[exercise.of]
    if not isinstance(cell, OperatorCell):
        raise CaseError(f"{exercise.of} is not an operator")
    return cell


def marks(evaluation: Evaluation, exercise: ExerciseCell) -> list[GoalResult]:
    """The exercise is solved when all are met."""
    try:
        if isinstance(cell := subject(evaluation.notebook, exercise), KernelCell):
            return _of_kernel(evaluation.notebook, exercise, cell)
        plan = evaluation.plan(exercise.of)
    except CaseError as error:
        return [GoalResult(False, "The case can be planned", str(error))]
    errors = dict.fromkeys(each.id for each in plan.findings if each.severity == "error")
    found = [
        GoalResult(plan.ok, "The plan has no error", plan.error or ", ".join(errors) or "none")
    ]
    found += [_mark(evaluation, goal, exercise.of) for goal in exercise.goals]
    if strayed := _strayed(exercise, cell, plan.case):
        says = f"Only {', '.join(exercise.free)} may change"
        found.append(GoalResult(False, says, f"changed or left out: {', '.join(strayed)}"))
    return found


def _of_kernel(notebook: Notebook, exercise: ExerciseCell, cell: KernelCell) -> list[GoalResult]:
    """Only the source counts, so the learner is free to try any shape in the form."""
    found = []
    for call in exercise.calls or ({},):
        words, trial = repairs.tried(cell, exercise, call)
        errors = (f"{f.id} at {f.file}:{f.line}" if f.line else f.id for f in trial.errors[:1])
        met = trial.status == "passed" and not trial.reason
        found.append(
            GoalResult(met, f"Right for {words}", next(errors, trial.reason or "right"), call)
        )
    given = Evaluation(repairs.show(notebook, exercise, {}))
    return found + [_mark(given, goal, exercise.of) for goal in exercise.goals]


def _strayed(exercise: ExerciseCell, cell: OperatorCell, case: Case) -> list[str]:
    """Even a free setting has to stay: left out, it would be worked out for the learner.

    One that `given` lacks may hold its default, so that a later release can add settings.
    """
    now, given = settings(cell, case), exercise.given
    free = {*exercise.free, *(path.removeprefix("inputs.") for path in exercise.free)}
    return [
        path
        for path in given | settings(cell, case, defaults=False)
        if path not in now or (path not in free and repr(now[path]) != repr(given.get(path)))
    ]


def _mark(evaluation: Evaluation, goal: Goal, default_cell: str) -> GoalResult:
    try:
        value = fact(evaluation, goal.cell or default_cell, goal.fact)
    except (CaseError, Refused) as error:
        return GoalResult(False, goal.says, str(error))
    number = value if isinstance(value, int | float) else float("nan")
    met = (
        (goal.equals is None or value == goal.equals)
        and (goal.at_least is None or number >= goal.at_least)
        and (goal.at_most is None or number <= goal.at_most)
    )
    return GoalResult(met, goal.says, fact_text(value))


def reset(notebook: Notebook, exercise: ExerciseCell) -> Notebook:
    """With the broken case as it was given."""
    return _with(notebook, exercise, exercise.given, exercise.files)


def solve(notebook: Notebook, exercise: ExerciseCell) -> Notebook:
    files = exercise.files | exercise.solution_files
    return _with(notebook, exercise, exercise.given | exercise.solution, files)


def _with(
    notebook: Notebook, exercise: ExerciseCell, chosen: Mapping[str, Any], files: Mapping[str, str]
) -> Notebook:
    cell = with_settings(subject(notebook, exercise), chosen, True)
    has_source = files and isinstance(cell, KernelCell)
    return edits.put(notebook, cell.replace(files=files) if has_source else cell)


def taken(evaluation: Evaluation, exercise: ExerciseCell, as_solution: bool) -> dict[str, Any]:
    """The keys that make its cell, as it stands, the exercise's broken case or its solution."""
    cell = subject(evaluation.notebook, exercise)
    now = settings(cell, evaluation.plan(cell.id).case)
    files = cell.files if isinstance(cell, KernelCell) else {}
    if not as_solution:
        return {"given": now, "files": files}
    changed = {name: text for name, text in files.items() if text != exercise.files.get(name)}
    solution = {path: value for path, value in now.items() if path in exercise.free}
    return {"solution": solution, "solution_files": changed}
