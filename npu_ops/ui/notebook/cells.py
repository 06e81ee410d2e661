"""The frame around every cell. Each is a fragment, so a change repaints only what it reaches."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits, prose, starters
from npu_ops.notebook.cells import MAX_LINE_CHARACTERS, Cell, CheckCell, NoteCell, OperatorCell
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.facts import cite
from npu_ops.notebook.outcomes import outcome
from npu_ops.notebook.settings import settings
from npu_ops.ui import editor, fields, text
from npu_ops.ui.notebook import call, check, tensor, words
from npu_ops.ui.notebook.desk import Desk, fragment_key
from npu_ops.ui.scene import AT_ONCE_BYTES

DRAW: dict[str, Callable[[Desk, Any, Any], None]] = {
    "note": words.note,
    "tensor": tensor.draw,
    "operator": call.draw,
    "check": check.draw,
    "exercise": words.exercise,
}
TONES: dict[str, text.Tone] = {
    **dict.fromkeys(("passed", "solved"), "good"),
    **dict.fromkeys(("failed", "error"), "error"),
    "unsolved": "warning",
    "ok": "note",
}
READING_STYLE = """<style>
.st-key-reading {max-width: 1180px}
.st-key-reading [class*="st-key-prose"] [data-testid="stMarkdown"] :is(p, li) {
  font-size: 1.15rem; max-width: 58rem}
.st-key-reading [class*="st-key-prose"] {margin-block: 0.4rem}
</style>"""


def draw_all(desk: Desk, reading: bool) -> None:
    """Being read, cells show their content and knobs, and nothing that edits the notebook."""
    if reading:
        st.html(READING_STYLE)
    with st.container(key="reading" if reading else "cells"):
        for cell in desk.notebook.cells:
            st.fragment(_cell, key=fragment_key(cell.id))(desk, cell.id, reading)


def _cell(desk: Desk, name: str, reading: bool) -> None:
    if name not in desk.notebook.places:
        return
    cell = desk.notebook[name]
    key = f"{'prose' if cell.kind in ('note', 'exercise') else 'cell'}-{name}"
    with st.container(border=not (reading and cell.kind == "note"), key=key):
        try:
            if reading:
                if not isinstance(cell, NoteCell) and cell.title:
                    st.html(f'<h3 class="npu">{text.marked(cell.title)}</h3>')
                DRAW[cell.kind](desk, cell, None)
            elif toolbar := _header(desk, cell):
                DRAW[cell.kind](desk, cell, toolbar)
            else:
                _folded(desk, cell)
        except (CaseError, Refused) as error:
            text.callout("error", f"{error}.", "This cell cannot run:")
        except Exception as error:  # the other cells, and the way to delete this one, must live on
            logging.getLogger(__name__).exception("the cell %s could not be drawn", name)
            cause = f"{type(error).__name__}. The server's log has the details."
            text.callout("error", cause, "A fault in npu_ops stopped this cell:")


def _header(desk: Desk, cell: Cell) -> Any:
    """Returns the room for the cell's own tools, or None if it is folded."""
    scene, is_open = desk.scene(cell.id), cell.id in desk.unfolded
    title = "" if isinstance(cell, NoteCell) else cell.title
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            prose.plain(cell.id),
            scene.name("fold"),
            on_click=desk.unfolded.symmetric_difference_update,
            args=({cell.id},),
            icon=f":material/{'expand_more' if is_open else 'chevron_right'}:",
            type="tertiary",
        )
        st.html(f'<p class="npu"><b>{text.marked(title)}</b></p>')
        if not is_open:
            return None
        toolbar = st.container(horizontal=True, vertical_alignment="center", width="content")
        editor.popover(scene, "Cell", "more_vert", partial(_menu, desk, cell))
    return toolbar


def _folded(desk: Desk, cell: Cell) -> None:
    if isinstance(cell, NoteCell):
        text.aside(cite(desk.evaluation, cell.text.strip().partition("\n")[0])[:160].lstrip("# "))
    elif isinstance(cell, CheckCell) and desk.evaluation.work_bytes(cell.id) > AT_ONCE_BYTES:
        text.aside("A large check. Unfold it to run it.")
    else:
        found = outcome(desk.evaluation, cell)
        text.callout(TONES[found.status], found.summary)


def add_buttons(desk: Desk, place: int, key: str) -> None:
    """For a horizontal container. A new operator takes the nearest output above it."""

    def add(what: str) -> None:
        desk.attempt(
            lambda _: _inserted(desk, starters.starter(desk.evaluation, what, place), place)
        )

    def pick() -> None:
        add(st.session_state[f"{key}.add.operator"])

    for what in ("note", "tensor", "operator", "check"):
        label, name, icon = what.title(), f"{key}.add.{what}", ":material/add:"
        if what == "operator":
            code = "`{}`".format
            st.menu_button(
                label, starters.operators(), key=name, on_click=pick, icon=icon, format_func=code
            )
        else:
            st.button(label, name, on_click=add, args=(what,), icon=icon)


def _inserted(desk: Desk, cell: Cell, place: int) -> Notebook:
    desk.unfolded.add(cell.id)
    desk.scene(cell.id).set("editing", True)
    _close_menus(desk)
    return edits.add(desk.notebook, cell, place)


def _close_menus(desk: Desk) -> None:
    for cell in desk.notebook.cells:
        if (scene := desk.scene(cell.id)).get("popover.Cell"):
            scene.set("popover.Cell", False)


def _menu(desk: Desk, cell: Cell) -> None:
    scene, name, place = desk.scene(cell.id), cell.id, desk.notebook.places[cell.id]

    def act(action: Callable[[Notebook, str], Notebook]) -> None:
        _close_menus(desk)
        desk.unfolded.add(edits.fresh_id(desk.notebook, name))
        desk.attempt(lambda notebook: action(notebook, name))

    actions = (
        ("Move up", "arrow_upward", partial(edits.move, by=-1)),
        ("Move down", "arrow_downward", partial(edits.move, by=1)),
        ("Duplicate", "content_copy", edits.duplicate),
        ("Delete", "delete", edits.delete),
    )
    with st.container(horizontal=True):
        for label, icon, action in actions:
            icon = f":material/{icon}:"
            st.button(label, scene.name(label), on_click=act, args=(action,), icon=icon)
    text.aside("Add below:")
    with st.container(horizontal=True):
        add_buttons(desk, place + 1, scene.key)
    _names(desk, cell)
    if isinstance(cell, OperatorCell | CheckCell):
        widget = partial(st.checkbox, "A failure here fails `npu-ops notebook run`")
        keep = lambda on: desk.change(name, required=on)  # noqa: E731
        fields.bound(scene, "required", widget, cell.required, keep)
    if isinstance(cell, OperatorCell):
        _teaching(desk, cell)


def _names(desk: Desk, cell: Cell) -> None:
    def rename(typed: str) -> None:
        renamed = edits.rename(desk.notebook, cell.id, typed.strip())
        desk.unfolded.add(typed.strip())
        desk.edit(renamed)

    scene, (left, right) = desk.scene(cell.id), st.columns([1, 2])
    with left:
        fields.bound(scene, "id", partial(st.text_input, "Name"), cell.id, rename)
    if not isinstance(cell, NoteCell):
        with right:
            widget = partial(st.text_input, "Cell title", max_chars=MAX_LINE_CHARACTERS)
            fields.bound(
                scene, "title", widget, cell.title, lambda t: desk.change(cell.id, title=t)
            )


def _teaching(desk: Desk, cell: OperatorCell) -> None:
    scene, plan = desk.scene(cell.id), desk.evaluation.outline(cell.id).plan
    if plan is None:
        return

    def choose(paths: list[str]) -> None:
        desk.change(cell.id, knobs={path: cell.knobs.get(path, ()) for path in paths})

    def with_exercise(notebook: Notebook) -> Notebook:
        return _inserted(desk, starters.exercise(desk.evaluation, cell), notebook.places[cell.id])

    linked = tuple(f"{name}." for name in cell.inputs)  # their links decide these
    paths = [
        path
        for path in settings(cell, plan.case)
        if not path.endswith(("values", "bits")) and not path.startswith(linked)
    ]
    help = "The settings that a reader is offered when the notebook is presented."
    widget = partial(st.multiselect, "Knobs", sorted({*paths, *cell.knobs} - {"op"}), help=help)
    fields.bound(scene, "knobs", widget, list(cell.knobs), choose)
    help = "The case as it stands becomes the broken one, to be repaired with these knobs."
    st.button("Make it an exercise", scene.name("exercise"), help, desk.attempt, (with_exercise,))
