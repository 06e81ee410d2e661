"""An exercise on a kernel: whatever its source has become, it must be right on every call."""

from collections.abc import Mapping
from typing import Any

from npu_ops.ascendc.case import SourceCase
from npu_ops.notebook import edits
from npu_ops.notebook.cells import ExerciseCell, KernelCell, OperatorCell
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.evaluation import SHARED_CACHE
from npu_ops.notebook.settings import with_settings
from npu_ops.searching.trials import Examiner, Trial, call_text
from npu_ops.views import approval
from npu_ops.views.kernel import reference


def on_call(cell: OperatorCell, exercise: ExerciseCell, call: Mapping[str, Any]) -> OperatorCell:
    """The learner's source and macros on one of the exercise's calls, whatever the form says."""
    asked = {k: v for k, v in (exercise.given | dict(call)).items() if k.split(".")[0] != "defines"}
    macros = {"defines": cell.case["defines"]} if "defines" in cell.case else {}
    return with_settings(cell, asked | macros, True).replace(inputs={})


def show(notebook: Notebook, exercise: ExerciseCell, call: Mapping[str, Any]) -> Notebook:
    """With that call in the kernel's cell."""
    cell = notebook[exercise.of]
    assert isinstance(cell, KernelCell)
    return edits.put(notebook, on_call(cell, exercise, call))


def tried(cell: KernelCell, exercise: ExerciseCell, call: Mapping[str, Any]) -> tuple[str, Trial]:
    """The call in words, and how the kernel does on it."""
    case = SourceCase.parse(on_call(cell, exercise, call).whole_case)
    if not approval.is_approved(case.files, case.defines):
        return call_text(case), Trial("skipped", reason="the source has not been compiled")
    trial: Trial | None = SHARED_CACHE.get(key := f"trial {exercise.reference} {case.to_json()}")
    if trial is None:
        against = reference.parsed(exercise.reference) if exercise.reference else None
        SHARED_CACHE.put(key, trial := Examiner(against).trial(case)[0], 2 * len(key))
    return call_text(case), trial
