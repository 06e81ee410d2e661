"""What each cell shows: the state that it stores, and the same drawn with no browser."""

from collections.abc import Collection, Mapping
from typing import Any

import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.notebook.cells import (
    CheckCell,
    KernelCell,
    ModelCell,
    OperatorCell,
    ShownCell,
    TensorCell,
)
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.views import answer, flags, layout, model, registry, render, surface
from npu_ops.views.runs import Run, waiting
from npu_ops.views.scene import Holder, Scene, allowed_bytes, planned
from npu_ops.views.sheet import Sheet
from npu_ops.views.state import JUDGING, REFERENCE, State
from npu_ops.views.verify import check


class CellHolder(Holder):
    """A cell's state, read from the notebook. The app's subclass also writes it back."""

    def __init__(self, evaluation: Evaluation, name: str) -> None:
        self._evaluation, self.name = evaluation, name

    @property
    def evaluation(self) -> Evaluation:
        return self._evaluation

    @property
    def cell(self) -> ShownCell:
        cell = self.evaluation.notebook[self.name]
        assert isinstance(cell, ShownCell)
        return cell

    @property
    def plan(self) -> Plan[Any]:
        if isinstance(cell := self.cell, TensorCell):
            return answer.plan_of_tensor(cell.shape, cell.dtype)
        if isinstance(cell, ModelCell):
            return planned(answer.caseless().case)
        return self.run.plan if self._case.has_source else self.evaluation.plan(self.name)

    @property
    def _case(self) -> Case:
        """Unlike the plan, this runs no kernel."""
        plan = self.evaluation.outline(self.name).plan
        if isinstance(self.cell, TensorCell | ModelCell):
            plan = self.plan
        case: Case = (plan or self.evaluation.plan(self.name)).case
        return case

    @property
    def run(self) -> Run:
        cell, evaluation = self.cell, self.evaluation
        name = cell.of if isinstance(cell, CheckCell) else cell.id
        plan, size = evaluation.outline(name).plan, evaluation.work_bytes(name)
        if plan and not plan.error and size > allowed_bytes(self.state):
            return waiting(plan, size)
        return evaluation.run(name)

    @property
    def state(self) -> State:
        cell, options = self.cell, self.cell.options
        if not isinstance(cell, OperatorCell):
            view = JUDGING if isinstance(cell, CheckCell) else answer.VALUES.id
            return State(self._case, view, cell.at, cell.tile, options)
        dropped = {flags.DROPPED: cell.dropped_flags} if cell.dropped_flags else {}
        if isinstance(cell, KernelCell) and cell.reference:
            options = options | {REFERENCE: cell.reference}
        return State(self._case, cell.view, cell.at, cell.tile, options | dropped)

    @property
    def work_bytes(self) -> int:  # type: ignore[override]
        cell = self.cell
        fed = not isinstance(cell, OperatorCell) or cell.inputs
        return self.evaluation.work_bytes(self.name) if fed else 0

    def given(self) -> Mapping[str, Array]:
        cell = self.cell
        return self.evaluation.inputs(cell.of if isinstance(cell, CheckCell) else cell.id)


def looks(state: State) -> dict[str, Any]:
    """The keys of a cell that hold a state's pointer and options."""
    options = {k: v for k, v in state.options.items() if k not in (flags.DROPPED, REFERENCE)}
    return {"at": state.at, "tile": state.tile, "options": options}


def draw(scene: Scene[Any], editing: bool = False) -> None:
    """A cell's picture, on the screen and in an export alike."""
    holder = scene.holder
    assert isinstance(holder, CellHolder)
    cell, evaluation = holder.cell, holder.evaluation
    if isinstance(cell, KernelCell):
        from npu_ops.views.kernel import bench

        bench.draw(scene)
    elif isinstance(cell, OperatorCell):
        answer.show(scene, registry.view_of(scene.state))
    elif isinstance(cell, ModelCell):
        model.draw(scene, evaluation.report(cell.id))
    elif not scene.ask_for(holder.work_bytes):
        return
    elif isinstance(cell, TensorCell):
        answer.tensor(scene, evaluation.values(cell.id)[0], cell.id)
    else:
        with layout.busy("Verifying. A kernel compiles at its first use only."):
            examination = evaluation.examination(cell.id)
        check.draw_examination(scene, examination, editing)


def sheet(evaluation: Evaluation, name: str) -> Sheet:
    scene: Scene[Any] = Scene(CellHolder(evaluation, name))
    with surface.on(drawn := Sheet()):
        if isinstance(evaluation.notebook[name], CheckCell):  # an export runs it at any size
            check.draw_examination(scene, evaluation.examination(name))
        else:
            draw(scene)
    return drawn


def pictures(
    plan: Plan[Any], view: str = "cores", dropped_flags: Collection[str] = ()
) -> list[go.Figure]:
    """The figures of a view as it first opens. `views.render` also takes its options."""
    try:
        return render(plan, view, options={flags.DROPPED: list(dropped_flags)}).figures
    except CaseError:
        return []
