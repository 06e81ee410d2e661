"""The cells that are mostly words: notes and exercises."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.notebook import edits, exercises, prose, repairs
from npu_ops.notebook.cells import MAX_NOTE_CHARACTERS, ExerciseCell, NoteCell, stored
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.facts import cite
from npu_ops.ui import server
from npu_ops.ui.notebook import switches
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import fields, text
from npu_ops.views.rendering import case_text
from npu_ops.views.surface import Field

NOTE_HELP = (
    "Markdown, with formulas between `$` signs. `{{pad1.cores}}` cites a figure of the cell pad1. "
    "Images and HTML are not shown."
)
DRAFT = "draft"
_SEND_DRAFT = """export default ({setStateValue}) => {
  const draft = sessionStorage.getItem("draft of a note");
  sessionStorage.removeItem("draft of a note");
  if (draft) setStateValue("sent", JSON.parse(draft));
}"""


def _markdown(book: OpenNotebook, source: str) -> None:
    with st.spinner("Working out the figures. A kernel compiles at its first use only."):
        filled = cite(book.evaluation, source)
    for part, language in prose.parts(filled):
        if language:
            st.code(part, language)
        elif part.strip():
            st.markdown(prose.for_page(part), anchors=False)


def _text_field(book: OpenNotebook, cell: NoteCell | ExerciseCell, key: str, label: str) -> None:
    def accept(typed: str) -> None:
        book.change(cell.id, **{key: typed})

    field = Field("text", label, help=NOTE_HELP, max_characters=MAX_NOTE_CHARACTERS)
    with st.container(key=f"typed-{cell.id}-{key}"):
        fields.bound(book.scene(cell.id), key, field, getattr(cell, key), accept)


def take_draft(book: OpenNotebook) -> None:
    """Save what was typed in the last moment before a reload, which unsent_text.js has kept."""

    def accept() -> None:
        draft = server.session_value(DRAFT)["sent"]
        name, key = draft["field"].split("-")
        cell = book.notebook[name] if name in book.notebook.places else None
        if getattr(cell, key, None) in draft["earlier"]:
            book.attempt(lambda notebook: edits.change(notebook, name, **{key: draft["text"]}))

    with st.container(key="script-draft"):
        mount = st.components.v2.component(DRAFT, js=_SEND_DRAFT)
        mount(key=DRAFT, on_sent_change=accept)


def note(book: OpenNotebook, cell: NoteCell, toolbar: Any) -> None:
    if switches.editing(book.scene(cell.id), toolbar):
        _text_field(book, cell, "text", "Note")
    _markdown(book, cell.text)


def exercise(book: OpenNotebook, cell: ExerciseCell, toolbar: Any) -> None:
    scene = book.scene(cell.id)
    if switches.editing(book.scene(cell.id), toolbar):
        _exercise_form(book, cell)
    _markdown(book, cell.text)
    with st.spinner("Checking"):
        marks = exercises.marks(book.evaluation, cell)
    if unmet := sum(not mark.met for mark in marks):
        text.callout("warning", f"{len(marks) - unmet} of {len(marks)} goals met.", "Unsolved:")
    else:
        text.callout("good", "every goal is met.", "Solved:")
    rows = [(f"{'✓' if mark.met else '✗'} {mark.says}", mark.now) for mark in marks]
    text.table(("Goal", "Now"), rows, ["good" if mark.met else None for mark in marks])
    with st.container(horizontal=True, vertical_alignment="center"):
        hinting = cell.hint and switches.switch(scene, "hinting", "Hint")
        actions: dict[str, Callable[..., Notebook]] = {}
        if failing := [mark.call for mark in marks if mark.call is not None and not mark.met]:
            actions = {"Open the first shape that fails": partial(repairs.show, call=failing[0])}
        actions |= {"Start again": exercises.reset}
        if cell.solution or cell.solution_files:
            actions |= {"Show a solution": exercises.solve}
        for label, action in actions.items():
            act = partial(book.attempt, partial(action, exercise=cell))
            st.button(label, scene.name(label), on_click=act, type="tertiary")
    if hinting:
        _markdown(book, cell.hint)


def _exercise_form(book: OpenNotebook, cell: ExerciseCell) -> None:
    scene = book.scene(cell.id)
    _text_field(book, cell, "text", "Task")
    _text_field(book, cell, "hint", "Hint text")

    keys = ("calls" if cell.files else "free", "goals")

    def accept(typed: str) -> None:
        try:
            rules = json.loads(typed)
        except (ValueError, RecursionError) as error:
            raise CaseError(f"this is not JSON: {error}") from None
        if not isinstance(rules, dict) or rules.keys() - {*keys}:
            raise CaseError(f'write an object with the keys "{keys[0]}" and "goals"')
        book.change(cell.id, **rules)

    shown = case_text({key: stored(cell).get(key, []) for key in keys})
    help = 'A goal is like `{"says": "Four cores work", "fact": "cores", "at_least": 4}`.'
    label = "What may change, and the goals"
    if cell.files:
        label = "The calls that it must get right, and the goals"
        help += ' A call changes some settings: `{"inputs.x.shape": [100]}`.'
    field = Field("text", label, help=help)
    fields.bound(scene, "rules", field, shown, accept)

    def taken(key: str, notebook: Notebook) -> Notebook:
        changes = exercises.taken(book.evaluation, cell, key == "solution")
        return edits.change(notebook, cell.id, **changes)

    with st.container(horizontal=True):
        for key, what in (("given", "the broken case"), ("solution", "the solution")):
            act = partial(book.attempt, partial(taken, key))
            st.button(f"Take `{cell.of}` as {what}", scene.name(f"take.{key}"), on_click=act)
