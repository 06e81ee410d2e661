"""An operator cell: the page's own form, answer and views, over the cell's case and inputs."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamlit as st

from npu_ops import planning
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.case import Case
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError, Refused
from npu_ops.files.cases import parse_case_text
from npu_ops.files.typed import parse_ints
from npu_ops.notebook import edits, prose, starters
from npu_ops.notebook.cells import Link, OperatorCell
from npu_ops.notebook.evaluation import Evaluation, without_fixes
from npu_ops.notebook.facts import fact, fact_text
from npu_ops.notebook.settings import settings, with_settings
from npu_ops.notebook.tensors import converted_form
from npu_ops.ui import answer, editor, fields, text
from npu_ops.ui.catalogue import View, family_of, views_for
from npu_ops.ui.glossary import tip
from npu_ops.ui.notebook import links
from npu_ops.ui.notebook.desk import Desk
from npu_ops.ui.notebook.flag_pairs import flag_pairs
from npu_ops.ui.scene import Scene

NO_VIEW = "none"


@dataclass(frozen=True)
class CellScene(Scene[Any]):
    """Its values cost what the cells that feed it cost, too."""

    work_bytes: int = 0

    def own_tensors(self) -> dict[str, Array]:
        return super().own_tensors() if self.allows(self.work_bytes) else {}

    def inputs(self, whole: bool = False) -> Inputs | None:
        return super().inputs(whole) if self.ask_for(self.work_bytes) else None


def scene_of(desk: Desk, name: str, of: str) -> Scene[Any]:
    """The state of the cell `name`, over the call of the operator cell `of`."""
    evaluation = desk.evaluation
    plan = evaluation.plan(of)

    def given() -> dict[str, Array]:
        with st.spinner("Computing the cells above. A kernel compiles at its first use only."):
            return evaluation.inputs(of)

    key, work = desk.scene(name).key, evaluation.work_bytes(name)
    return CellScene(plan, key, partial(_store, desk, of), given, work)


def _cell(desk: Desk, name: str) -> OperatorCell:
    cell = desk.notebook[name]
    assert isinstance(cell, OperatorCell)
    return cell


def _store(desk: Desk, name: str, case: Case) -> None:
    """A linked input that is given another dtype is converted; another shape cuts the link."""
    cell, notebook, evaluation = _cell(desk, name), desk.notebook, desk.evaluation
    inputs, cut = {}, ""
    for tensor, link in cell.inputs.items():
        with suppress(CaseError):
            source, wanted = evaluation.source(link), case.inputs.get(tensor)
            form = converted_form(source, link)
            if wanted is None or wanted.shape != form.shape or wanted.values or wanted.bits:
                cut = f"{tensor} of {name} no longer comes from {link.cell}. Undo restores it."
                continue
            if wanted.dtype != form.dtype:
                link = starters.converting(evaluation, link, source, wanted.dtype)
        inputs[tensor] = link
    kept, before = case.to_dict(), evaluation.outline(name).plan
    if notebook.chip and before and before.case.replace(soc=case.soc) == case:
        # The chip field shows the switch, so it moves it. A preset's chip is only the cell's own.
        notebook, kept = replace(notebook, chip=case.soc), cell.case
    elif notebook.chip == case.soc:  # the cell keeps its own for when the switch is off
        kept.pop("soc", None)
        kept |= {key: value for key, value in cell.case.items() if key == "soc"}
    desk.edit(edits.change(notebook, name, case=kept, inputs=inputs), cut)


def views(desk: Desk, cell: OperatorCell, op: str) -> dict[str, View]:
    def keep(dropped: list[str]) -> None:
        desk.change(cell.id, dropped_flags=dropped)

    draw = partial(flag_pairs, cell.dropped_flags, keep)
    return views_for(op) | {
        "flags": View("flags", "Flag pairs", draw, "buffers"),
        NO_VIEW: View(NO_VIEW, "No picture", lambda scene: None, "plan"),
    }


def draw(desk: Desk, cell: OperatorCell, toolbar: Any) -> None:
    """Without a toolbar the cell is being read: it offers only its knobs."""
    if error := desk.evaluation.outline(cell.id).error:
        text.callout("error", f"{error}.", "This cell cannot run:")
        if toolbar:
            _repair(desk, cell)
        return
    scene = scene_of(desk, cell.id, cell.id)
    if cell.at and scene.get("at") is None and scene.plan.outputs:
        scene.set("at", cell.at)
        with suppress(CaseError):
            scene.select(cell.at)
    known = views(desk, cell, scene.case.op)
    view = known.get(cell.view) or next(iter(known.values()))
    if toolbar:
        with toolbar:
            titles = {name: each.title for name, each in known.items()}
            widget = partial(st.selectbox, "View", list(titles), format_func=titles.get, width=190)
            widget = partial(widget, label_visibility="collapsed")
            fields.bound(scene, "view", widget, view.id, lambda v: desk.change(cell.id, view=v))
            editing = st.toggle("Edit", key=scene.name("editing"))
        if editing:
            _form(desk, cell, scene)
    _knobs(desk, cell, scene)
    if cell.inputs:
        text.aside(cell.describe_inputs())
    if toolbar:
        answer.summary(scene)
    else:
        _brief_summary(scene, view)
    answer.show(scene, view)
    _clipping(desk, cell)


def _brief_summary(scene: Scene[Any], view: View) -> None:
    """For a reader: no notes and no fixes, and over plain values only what is wrong."""
    plan = without_fixes(scene.plan)
    serious = tuple(finding for finding in plan.findings if finding.severity != "note")
    if view.id != "values" or not plan.ok:
        answer.summary(replace(scene, plan=replace(plan, findings=serious)))


def _clipping(desk: Desk, cell: OperatorCell) -> None:
    """A scale is fixed when it is chosen, so a change above can outgrow it."""
    for name, link in cell.inputs.items():
        if link.dtype and is_integer(link.dtype):
            with suppress(CaseError, Refused):
                if clipped := fact(desk.evaluation, cell.id, f"{name}.clipped"):
                    words = (
                        f"{link.dtype} cannot hold {fact_text(clipped)} of the values of {name}."
                    )
                    text.callout("warning", words, "Clipped:")


def _form(desk: Desk, cell: OperatorCell, scene: Scene[Any]) -> None:
    editor.form(scene)
    with st.container(horizontal=True, vertical_alignment="center"):
        label, key = "Inputs from other cells", scene.name("linking")
        linking = st.toggle(label, key=key, disabled=not scene.case.inputs)
        editor.tools(scene, family_of(scene.case.op))
    if linking:
        _links(desk, cell, scene, list(scene.case.inputs))


def _links(desk: Desk, cell: OperatorCell, scene: Scene[Any], names: list[str]) -> None:
    for name in names:
        place, keep = desk.notebook.places[cell.id], partial(_link, desk, cell.id, name)
        label, link = f"`{name}` comes from", cell.inputs.get(name)
        links.row(scene, desk.evaluation, place, label, "its own data", link, keep)


def _link(desk: Desk, name: str, tensor: str, link: Link | None) -> None:
    """A new source whose dtype the operator refuses is converted to the dtype that it had."""
    cell, evaluation = _cell(desk, name), desk.evaluation
    plan, old = evaluation.outline(name).plan, cell.inputs.get(tensor)
    fresh = link and (not old or (old.cell, old.output) != (link.cell, link.output))
    if link and fresh and plan and not plan.error:
        source, own = evaluation.source(link), plan.case.inputs[tensor]
        with suppress(CaseError, Refused):
            other = {"shape": own.shape, "dtype": source.dtype}
            if planning.plan(plan.case.replace(**{tensor: other})).error:
                link = starters.converting(evaluation, link, source, own.dtype)
    inputs = {key: each for key, each in (cell.inputs | {tensor: link}).items() if each}
    last = {tensor: plan.case.inputs[tensor].to_dict()} if plan and not link else {}
    desk.change(name, inputs=inputs, case=cell.case | last)


def _repair(desk: Desk, cell: OperatorCell) -> None:
    """The ways to mend a cell that has no plan, and so no form."""
    scene = desk.scene(cell.id)
    _links(desk, cell, scene, list(cell.inputs))

    def accept(typed: str) -> None:
        desk.change(cell.id, case=parse_case_text(typed).to_dict())

    widget = partial(st.text_area, "The case as JSON", height="content")
    fields.bound(scene, "json", widget, editor.case_text(cell.case), accept)


def _knobs(desk: Desk, cell: OperatorCell, scene: Scene[Any]) -> None:
    now = settings(cell, scene.case)
    offered = [path for path in cell.knobs if path in now and path != "dropped_flags"]
    if not offered:
        return
    with st.container(horizontal=True):
        for path in offered:
            with st.container(width=230):
                _knob(scene, path, now[path], cell.knobs[path], partial(_turn, desk, cell.id, path))


def _knob(
    scene: Scene[Any], path: str, value: Any, choices: tuple[Any, ...], keep: Callable[[Any], None]
) -> None:
    label = path.removeprefix("tiling.").removeprefix("inputs.").removeprefix("soc.")
    name, label, help = f"knob.{path}", prose.plain(label), tip(label)
    if choices or isinstance(value, bool):
        options = {_text(each): each for each in (*(choices or (False, True)), value)}
        widget: Any = partial(st.selectbox, label, list(options), help=help)
        fields.bound(scene, name, widget, _text(value), lambda chosen: keep(options[chosen]))
        return
    read: Callable[[str], Any] = str.strip
    if not isinstance(value, str):
        read = parse_ints if isinstance(value, list) else links.number
    widget = partial(st.text_input, label, help=help)
    fields.bound(scene, name, widget, _text(value), lambda typed: keep(read(typed)))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value).strip("[]")


def _turn(desk: Desk, name: str, path: str, value: Any) -> None:
    """A value that would leave the cell without a plan, and so without its knobs, is refused."""
    if value is None:
        raise CaseError("type a number")
    notebook = edits.put(desk.notebook, with_settings(_cell(desk, name), {path: value}))
    Evaluation(notebook).plan(name)
    desk.edit(notebook)
