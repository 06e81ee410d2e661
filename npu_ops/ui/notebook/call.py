"""An operator cell: the page's own form, answer and views, over the cell's case and inputs."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from npu_ops import planning
from npu_ops.core.case import Case
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError, Refused
from npu_ops.files.cases import parse_case_text
from npu_ops.files.typed import parse_ints
from npu_ops.notebook import edits, prose, starters, stills
from npu_ops.notebook.cells import KernelCell, Link, OperatorCell
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import fact, fact_text
from npu_ops.notebook.settings import settings, with_settings
from npu_ops.notebook.tensors import converted_form
from npu_ops.ui import editor
from npu_ops.ui.notebook import links, switches
from npu_ops.ui.notebook.holder import scene_of
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import answer, fields, text
from npu_ops.views.glossary import tip
from npu_ops.views.registry import View, family_of, view_of, views_for
from npu_ops.views.rendering import case_text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field
from npu_ops.views.verify import CHECK


def _cell(book: OpenNotebook, name: str) -> OperatorCell:
    cell = book.notebook[name]
    assert isinstance(cell, OperatorCell)
    return cell


def store(book: OpenNotebook, name: str, case: Case) -> None:
    """A linked input that is given another dtype is converted; another shape cuts the link."""
    cell, notebook, evaluation = _cell(book, name), book.notebook, book.evaluation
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
        notebook, kept = replace(notebook, chip=case.soc), cell.whole_case
    elif notebook.chip == case.soc:  # the cell keeps its own for when the switch is off
        kept.pop("soc", None)
        kept |= {key: value for key, value in cell.case.items() if key == "soc"}
    book.edit(edits.put(notebook, cell.with_case(kept, inputs=inputs)), cut)


def draw(book: OpenNotebook, cell: OperatorCell, toolbar: Any) -> None:
    """Without a toolbar the cell is being read: it offers only its knobs."""
    if error := book.evaluation.outline(cell.id).error:
        text.callout("error", f"{error}.", "This cell cannot run:")
        if toolbar:
            _repair(book, cell)
        return
    scene = scene_of(book, cell.id, store)
    scene.memory["knobs_only"], view = not toolbar, view_of(scene.state)
    if toolbar:
        with toolbar:
            known = views_for(scene.case.op).values()  # a check is a cell of its own kind
            titles = {each.id: each.title for each in known if each is not CHECK or each is view}
            field = Field("select", "View", titles, width=190, labelled=False)
            fields.bound(scene, "view", field, view.id, lambda v: book.change(cell.id, view=v))
            editing = switches.switch(scene, "editing", "Edit")
        if editing:
            _form(book, cell, scene)
    _knobs(book, cell, scene)
    if cell.inputs:
        text.aside(cell.describe_inputs())
    if toolbar:
        answer.summary(scene)
    else:
        _brief_summary(scene, view)
    stills.draw(scene)
    _clipping(book, cell)


def _brief_summary(scene: Scene[Any], view: View) -> None:
    """For a reader: no notes and no fixes, and over plain values only what is wrong."""
    plan = scene.plan
    if any(finding.fix for finding in plan.findings):
        plan = planning.without_fixes(plan.case)
    serious = tuple(finding for finding in plan.findings if finding.severity != "note")
    if view.id != "values" or not plan.ok:
        answer.summary(scene, replace(plan, findings=serious))


def _clipping(book: OpenNotebook, cell: OperatorCell) -> None:
    """A scale is fixed when it is chosen, so a change above can outgrow it."""
    for name, link in cell.inputs.items():
        if link.dtype and is_integer(link.dtype):
            with suppress(CaseError, Refused):
                if clipped := fact(book.evaluation, cell.id, f"{name}.clipped"):
                    words = (
                        f"{link.dtype} cannot hold {fact_text(clipped)} of the values of {name}."
                    )
                    text.callout("warning", words, "Clipped:")


def _form(book: OpenNotebook, cell: OperatorCell, scene: Scene[Any]) -> None:
    editor.form(scene)
    with st.container(horizontal=True, vertical_alignment="center"):
        linking = scene.case.inputs and switches.switch(scene, "linking", "Inputs from other cells")
        editor.tools(scene, family_of(scene.case.op))
    if linking:
        link_rows(book, cell, scene, list(scene.case.inputs))


def link_rows(book: OpenNotebook, cell: OperatorCell, scene: Scene[Any], names: list[str]) -> None:
    for name in names:
        place, keep = book.notebook.places[cell.id], partial(_link, book, cell.id, name)
        label, link = f"`{name}` comes from", cell.inputs.get(name)
        links.row(scene, book.evaluation, place, label, "its own data", link, keep)


def _link(book: OpenNotebook, name: str, tensor: str, link: Link | None) -> None:
    """A new source whose dtype the operator refuses is converted to the dtype that it had."""
    cell, evaluation = _cell(book, name), book.evaluation
    plan, old = evaluation.outline(name).plan, cell.inputs.get(tensor)
    fresh = link and (not old or (old.cell, old.output) != (link.cell, link.output))
    if link and fresh and plan and not plan.error:
        source, own = evaluation.source(link), plan.case.inputs[tensor]
        with suppress(CaseError, Refused):
            other = {"shape": own.shape, "dtype": source.dtype}
            if planning.plan(plan.case.replace(**plan.case.input_changes({tensor: other}))).error:
                link = starters.converting(evaluation, link, source, own.dtype)
    inputs = {key: each for key, each in (cell.inputs | {tensor: link}).items() if each}
    last = {tensor: plan.case.inputs[tensor].to_dict()} if plan and not link else {}
    if last and isinstance(cell, KernelCell):
        last = {"inputs": cell.case.get("inputs", {}) | last}
    book.change(name, inputs=inputs, case=cell.case | last)


def _repair(book: OpenNotebook, cell: OperatorCell) -> None:
    """The ways to mend a cell that has no plan, and so no form."""
    scene = book.scene(cell.id)
    link_rows(book, cell, scene, list(cell.inputs))

    def accept(typed: str) -> None:
        book.edit(edits.put(book.notebook, cell.with_case(parse_case_text(typed).to_dict())))

    fields.bound(scene, "json", Field("text", "The case as JSON"), case_text(cell.case), accept)


def _knobs(book: OpenNotebook, cell: OperatorCell, scene: Scene[Any]) -> None:
    now = settings(cell, scene.case)
    offered = [path for path in cell.knobs if path in now and path != "dropped_flags"]
    if not offered:
        return
    with st.container(horizontal=True):
        for path in offered:
            with st.container(width=230):
                _knob(scene, path, now[path], cell.knobs[path], partial(_turn, book, cell.id, path))


def _knob(
    scene: Scene[Any], path: str, value: Any, choices: tuple[Any, ...], keep: Callable[[Any], None]
) -> None:
    label = path.removeprefix("tiling.").removeprefix("inputs.").removeprefix("soc.")
    name, label, help = f"knob.{path}", prose.plain(label), tip(label)
    if choices or isinstance(value, bool):
        options = {_text(each): each for each in (*(choices or (False, True)), value)}
        field = Field("select", label, fields.labelled(list(options)), help=help)
        fields.bound(scene, name, field, _text(value), lambda chosen: keep(options[chosen]))
        return
    read: Callable[[str], Any] = str.strip
    if not isinstance(value, str):
        read = parse_ints if isinstance(value, list) else links.number
    field = Field("line", label, help=help)
    fields.bound(scene, name, field, _text(value), lambda typed: keep(read(typed)))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value).strip("[]")


def _turn(book: OpenNotebook, name: str, path: str, value: Any) -> None:
    """A value that would leave the cell without a plan, and so without its knobs, is refused."""
    if value is None:
        raise CaseError("type a number")
    notebook = edits.put(book.notebook, with_settings(_cell(book, name), {path: value}))
    Evaluation(notebook).plan(name)
    book.edit(notebook)
