"""The frame around every cell. Each is a fragment, so a change repaints only what it reaches."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits, prose, starters
from npu_ops.notebook.cells import (
    MAX_LINE_CHARACTERS,
    Cell,
    NoteCell,
    OperatorCell,
    RequiredCell,
)
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.facts import cite
from npu_ops.notebook.outcomes import outcome
from npu_ops.notebook.settings import settings
from npu_ops.ui import screen, server
from npu_ops.ui.notebook import call, check, kernel, model, tensor, words
from npu_ops.ui.notebook.opened import OpenNotebook, fragment_key
from npu_ops.views import fields, layout, text
from npu_ops.views.scene import AT_ONCE_BYTES
from npu_ops.views.surface import Field

DRAW: dict[str, Callable[[OpenNotebook, Any, Any], None]] = {
    "note": words.note,
    "tensor": tensor.draw,
    "operator": call.draw,
    "kernel": kernel.draw,
    "model": model.draw,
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


def draw_all(book: OpenNotebook, reading: bool) -> None:
    """Being read, cells show their content and knobs, and nothing that edits the notebook."""
    if reading:
        st.html(READING_STYLE)
    with st.container(key="reading" if reading else "cells"):
        for cell in book.notebook.cells:
            screen.fragment(partial(_cell, book, cell.id, reading), fragment_key(cell.id))


def _cell(book: OpenNotebook, name: str, reading: bool) -> None:
    if name not in book.notebook.places:
        return
    cell = book.notebook[name]
    key = f"{'prose' if cell.kind in ('note', 'exercise') else 'cell'}-{name}"
    with st.container(border=not (reading and cell.kind == "note"), key=key):
        try:
            if reading:
                if not isinstance(cell, NoteCell) and cell.title:
                    text.heading(cell.title)
                DRAW[cell.kind](book, cell, None)
            elif toolbar := _header(book, cell):
                DRAW[cell.kind](book, cell, toolbar)
            else:
                _folded(book, cell)
        except (CaseError, Refused) as error:
            text.callout("error", f"{error}.", "This cell cannot run:")
        except Exception as error:  # the other cells, and the way to delete this one, must live on
            logging.getLogger(__name__).exception("the cell %s could not be drawn", name)
            cause = f"{type(error).__name__}. The server's log has the details."
            text.callout("error", cause, "A fault in npu_ops stopped this cell:")
    book.save_looks()


def _header(book: OpenNotebook, cell: Cell) -> Any:
    """Returns the room for the cell's own tools, or None if it is folded."""
    scene, is_open = book.scene(cell.id), cell.id in book.unfolded
    title = "" if isinstance(cell, NoteCell) else cell.title
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            prose.plain(cell.id),
            scene.name("fold"),
            on_click=book.unfolded.symmetric_difference_update,
            args=({cell.id},),
            icon=f":material/{'expand_more' if is_open else 'chevron_right'}:",
            type="tertiary",
        )
        st.html(f'<p class="npu"><b>{text.marked(title)}</b></p>')
        if not is_open:
            return None
        toolbar = st.container(horizontal=True, vertical_alignment="center", width="content")
        layout.menu(scene, "Cell", "more_vert", partial(_menu, book, cell))
    return toolbar


def _folded(book: OpenNotebook, cell: Cell) -> None:
    if isinstance(cell, NoteCell):
        text.aside(cite(book.evaluation, cell.text.strip().partition("\n")[0])[:160].lstrip("# "))
    elif cell.kind in ("check", "kernel") and book.evaluation.work_bytes(cell.id) > AT_ONCE_BYTES:
        text.aside(f"A large {cell.kind}. Unfold it to run it.")
    else:
        found = outcome(book.evaluation, cell)
        text.callout(TONES[found.status], found.summary)


def add_buttons(book: OpenNotebook, place: int, key: str) -> None:
    """For a horizontal container. A new operator takes the nearest output above it."""

    def add(what: str) -> None:
        book.attempt(
            lambda _: _inserted(book, starters.starter(book.evaluation, what, place), place)
        )

    def pick() -> None:
        add(server.session_value(f"{key}.add.operator"))

    for what in ("note", "tensor", "operator", "kernel", "check"):
        label, name, icon = what.title(), f"{key}.add.{what}", ":material/add:"
        if what == "operator":
            code = "`{}`".format
            st.menu_button(
                label, starters.operators(), key=name, on_click=pick, icon=icon, format_func=code
            )
        else:
            st.button(label, name, on_click=add, args=(what,), icon=icon)


def _inserted(book: OpenNotebook, cell: Cell, place: int) -> Notebook:
    book.unfolded.add(cell.id)
    book.scene(cell.id).memory["editing"] = True
    _close_menus(book)
    return edits.add(book.notebook, cell, place)


def _close_menus(book: OpenNotebook) -> None:
    for cell in book.notebook.cells:
        if server.session_value((scene := book.scene(cell.id)).name("popover.Cell")):
            screen.SCREEN.close_menu(scene, "Cell")


def _menu(book: OpenNotebook, cell: Cell) -> None:
    scene, name, place = book.scene(cell.id), cell.id, book.notebook.places[cell.id]

    def act(action: Callable[[Notebook, str], Notebook]) -> None:
        _close_menus(book)
        book.unfolded.add(edits.fresh_id(book.notebook, name))
        book.attempt(lambda notebook: action(notebook, name))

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
        add_buttons(book, place + 1, scene.key)
    _names(book, cell)
    if isinstance(cell, RequiredCell):
        field = Field("check", "A failure here fails `npu-ops notebook run`")
        keep = lambda on: book.change(name, required=on)  # noqa: E731
        fields.bound(scene, "required", field, cell.required, keep)
    if isinstance(cell, OperatorCell):
        _teaching(book, cell)


def _names(book: OpenNotebook, cell: Cell) -> None:
    def rename(typed: str) -> None:
        renamed = edits.rename(book.notebook, cell.id, typed.strip())
        book.unfolded.add(typed.strip())
        book.edit(renamed)

    scene, (left, right) = book.scene(cell.id), st.columns([1, 2])
    with left:
        fields.bound(scene, "id", Field("line", "Name"), cell.id, rename)
    if not isinstance(cell, NoteCell):
        with right:
            field = Field("line", "Cell title", max_characters=MAX_LINE_CHARACTERS)
            fields.bound(scene, "title", field, cell.title, lambda t: book.change(cell.id, title=t))


def _teaching(book: OpenNotebook, cell: OperatorCell) -> None:
    scene, plan = book.scene(cell.id), book.evaluation.outline(cell.id).plan
    if plan is None:
        return

    def choose(paths: list[str]) -> None:
        book.change(cell.id, knobs={path: cell.knobs.get(path, ()) for path in paths})

    def with_exercise(notebook: Notebook) -> Notebook:
        return _inserted(book, starters.exercise(book.evaluation, cell), notebook.places[cell.id])

    linked = tuple(f"{name}." for name in cell.inputs)  # their links decide these
    paths = [
        path
        for path in settings(cell, plan.case)
        if not path.endswith(("values", "bits")) and not path.startswith(linked)
    ]
    help = "The settings that a reader is offered when the notebook is presented."
    field = Field(
        "list", "Knobs", fields.labelled(sorted({*paths, *cell.knobs} - {"op"})), help=help
    )
    help = "The source as it stands becomes the broken one, to be repaired in the editor."
    if cell.kind == "operator":
        fields.bound(scene, "knobs", field, tuple(cell.knobs), choose)
        help = "The case as it stands becomes the broken one, to be repaired with these knobs."
    st.button("Make it an exercise", scene.name("exercise"), help, book.attempt, (with_exercise,))
