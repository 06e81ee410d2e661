"""Whether an exercise is solved: the problem is still the one given, and each goal is met."""

from typing import NamedTuple

from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits
from npu_ops.notebook.cells import ExerciseCell, Goal, OperatorCell
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import fact, fact_text
from npu_ops.notebook.settings import settings, with_settings


class GoalResult(NamedTuple):
    met: bool
    says: str
    now: str  # where things stand


def subject(notebook: Notebook, exercise: ExerciseCell) -> OperatorCell:
    cell = notebook[exercise.of]
    if not isinstance(cell, OperatorCell):
        raise CaseError(f"{exercise.of} is not an operator")
    return cell


def marks(evaluation: Evaluation, exercise: ExerciseCell) -> list[GoalResult]:
    """The exercise is solved when all are met."""
    try:
        plan = evaluation.plan(exercise.of)
        cell = subject(evaluation.notebook, exercise)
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
    return edits.put(notebook, with_settings(subject(notebook, exercise), exercise.given, True))


def solve(notebook: Notebook, exercise: ExerciseCell) -> Notebook:
    repaired = exercise.given | exercise.solution
    return edits.put(notebook, with_settings(subject(notebook, exercise), repaired, True))
