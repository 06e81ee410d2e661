"""A check cell: what is compared with what, then the Verify page's own report."""

from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.notebook import capture, edits
from npu_ops.notebook.cells import CheckCell, Link
from npu_ops.ui import fields, text
from npu_ops.ui.notebook import links, tensor
from npu_ops.ui.notebook.call import scene_of
from npu_ops.ui.notebook.desk import Desk
from npu_ops.ui.scene import Scene
from npu_ops.ui.verify import findings
from npu_ops.verification import JUDGES
from npu_ops.verification.verifying import Examination

WITHOUT = {"actual": "its tiles, replayed", "golden": "our result"}


def draw(desk: Desk, cell: CheckCell, toolbar: Any) -> None:
    if toolbar and toolbar.toggle("Edit", key=desk.scene(cell.id).name("editing")):
        _form(desk, cell)
    if error := desk.evaluation.outline(cell.id).error:
        raise CaseError(error)
    actual, golden = (
        " and ".join(map(Link.describe, getattr(cell, side))) or WITHOUT[side] for side in WITHOUT
    )
    text.aside(f"For the call in {cell.of}, the actual is {actual}; the golden is {golden}.")
    scene = scene_of(desk, cell.id, cell.of)
    if scene.ask_for(desk.evaluation.work_bytes(cell.id)):
        with st.spinner("Verifying. A kernel compiles at its first use only."):
            examination = desk.evaluation.examination(cell.id)
        _report(scene, examination, detailed=bool(toolbar))


def _report(scene: Scene[Any], examination: Examination, detailed: bool) -> None:
    report = examination.report
    findings.verdict(report)
    if not any(each.location for each in report.outputs):
        return
    if scene.get("at") is None:
        findings.point_at_worst(scene, report)
    judged = findings.picture(scene, report, examination.outputs)
    if detailed and st.toggle("Where, the worst, and each judge", key=scene.name("details")):
        findings.details(scene, report, judged, knows_inputs=bool(examination.inputs))


def _form(desk: Desk, cell: CheckCell) -> None:
    scene, place = desk.scene(cell.id), desk.notebook.places[cell.id]

    def field(key: str, widget: Any, shown: Any, read: Any = str) -> None:
        fields.bound(
            scene, key, widget, shown, lambda new: desk.change(cell.id, **{key: read(new)})
        )

    above = [each.id for each in desk.notebook.cells[:place] if each.kind == "operator"]
    of, judge, *tolerances = st.columns([3, 4, 2, 2])
    with of:
        field("of", partial(st.selectbox, "Call", list(dict.fromkeys([*above, cell.of]))), cell.of)
    with judge:
        names = {cell.judge: cell.judge} | JUDGES
        field(
            "judge", partial(st.selectbox, "Judge", list(names), format_func=names.get), cell.judge
        )
    for column, key in zip(tolerances, ("rtol", "atol"), strict=True):
        with column:
            shown = "" if getattr(cell, key) is None else str(getattr(cell, key))
            field(key, partial(st.text_input, key, placeholder="the judge's"), shown, links.number)
    plan = desk.evaluation.outline(cell.id).plan
    outputs = [output.name for output in plan.outputs] if plan else []
    for side, without in WITHOUT.items():
        chosen = getattr(cell, side)
        for at in range(max(min(len(chosen) + 1, len(outputs)), len(chosen), 1)):
            label = f"{side.title()} {outputs[at] if at < len(outputs) else at + 1}"
            link, keep = (*chosen, None)[at], partial(_link, desk, cell, side, at)
            none = "not given" if at else without
            links.row(scene, desk.evaluation, place, label, none, link, keep)
    if plan and not cell.actual and st.toggle("Check a file", key=scene.name("file")):
        form = desk.evaluation.source(Link(cell=cell.of))
        tensor.upload(scene, f"Your kernel's {outputs[0]}", form, partial(_file, desk, cell))


def _file(desk: Desk, cell: CheckCell, array: Array, dtype: str) -> None:
    """It becomes a tensor cell just above the check."""
    place = desk.notebook.places[cell.id]
    notebook, link = capture.with_tensor(desk.notebook, "actual", array, dtype, place)
    desk.edit(edits.change(notebook, cell.id, actual=[link]))


def _link(desk: Desk, cell: CheckCell, side: str, at: int, link: Link | None) -> None:
    old = getattr(cell, side)
    desk.change(cell.id, **{side: (*old[:at], link, *old[at + 1 :]) if link else old[:at]})
