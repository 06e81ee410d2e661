"""The cells that are mostly words: notes and exercises."""

import json
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.notebook import edits, exercises, prose
from npu_ops.notebook.cells import MAX_NOTE_CHARACTERS, ExerciseCell, NoteCell, stored
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.facts import cite
from npu_ops.notebook.settings import settings
from npu_ops.ui import editor, fields, text
from npu_ops.ui.notebook.desk import Desk

NOTE_HELP = (
    "Markdown, with formulas between `$` signs. `{{pad1.cores}}` cites a figure of the cell pad1. "
    "Images and HTML are not shown. Ctrl+Enter applies it."
)


def _markdown(desk: Desk, source: str) -> None:
    with st.spinner("Working out the figures. A kernel compiles at its first use only."):
        filled = cite(desk.evaluation, source)
    for part, language in prose.parts(filled):
        if language:
            st.code(part, language)
        elif part.strip():
            st.markdown(prose.for_page(part), anchors=False)


def _text_field(desk: Desk, cell: NoteCell | ExerciseCell, key: str, label: str) -> None:
    def accept(typed: str) -> None:
        desk.change(cell.id, **{key: typed})

    options: dict[str, Any] = dict(help=NOTE_HELP, height="content", max_chars=MAX_NOTE_CHARACTERS)
    widget = partial(st.text_area, label, **options)
    fields.bound(desk.scene(cell.id), key, widget, getattr(cell, key), accept)


def _editing(desk: Desk, cell: NoteCell | ExerciseCell, toolbar: Any) -> bool:
    return bool(toolbar and toolbar.toggle("Edit", key=desk.scene(cell.id).name("editing")))


def note(desk: Desk, cell: NoteCell, toolbar: Any) -> None:
    if _editing(desk, cell, toolbar):
        _text_field(desk, cell, "text", "Note")
    _markdown(desk, cell.text)


def exercise(desk: Desk, cell: ExerciseCell, toolbar: Any) -> None:
    scene = desk.scene(cell.id)
    if _editing(desk, cell, toolbar):
        _exercise_form(desk, cell)
    _markdown(desk, cell.text)
    with st.spinner("Checking"):
        marks = exercises.marks(desk.evaluation, cell)
    if unmet := sum(not mark.met for mark in marks):
        text.callout("warning", f"{len(marks) - unmet} of {len(marks)} goals met.", "Unsolved:")
    else:
        text.callout("good", "every goal is met.", "Solved:")
    rows = [(f"{'✓' if mark.met else '✗'} {mark.says}", mark.now) for mark in marks]
    text.table(("Goal", "Now"), rows, ["good" if mark.met else None for mark in marks])
    with st.container(horizontal=True, vertical_alignment="center"):
        hinting = cell.hint and st.toggle("Hint", key=scene.name("hint"))
        actions = {"Start again": exercises.reset}
        actions |= {"Show a solution": exercises.solve} if cell.solution else {}
        for label, action in actions.items():
            act = partial(desk.attempt, partial(action, exercise=cell))
            st.button(label, scene.name(label), on_click=act, type="tertiary")
    if hinting:
        _markdown(desk, cell.hint)


def _exercise_form(desk: Desk, cell: ExerciseCell) -> None:
    scene = desk.scene(cell.id)
    _text_field(desk, cell, "text", "Task")
    _text_field(desk, cell, "hint", "Hint text")

    def accept(typed: str) -> None:
        try:
            rules = json.loads(typed)
        except (ValueError, RecursionError) as error:
            raise CaseError(f"this is not JSON: {error}") from None
        if not isinstance(rules, dict) or rules.keys() - {"free", "goals"}:
            raise CaseError('write an object with the keys "free" and "goals"')
        desk.change(cell.id, **rules)

    shown = editor.case_text({key: stored(cell).get(key, []) for key in ("free", "goals")})
    help = 'A goal is like `{"says": "Four cores work", "fact": "cores", "at_least": 4}`.'
    widget = partial(st.text_area, "What may change, and the goals", help=help, height="content")
    fields.bound(scene, "rules", widget, shown, accept)

    def taken(key: str, notebook: Notebook) -> Notebook:
        now = settings(exercises.subject(notebook, cell), desk.evaluation.plan(cell.of).case)
        wanted = {path: value for path, value in now.items() if key == "given" or path in cell.free}
        return edits.change(notebook, cell.id, **{key: wanted})

    with st.container(horizontal=True):
        for key, what in (("given", "the broken case"), ("solution", "the solution")):
            act = partial(desk.attempt, partial(taken, key))
            st.button(f"Take `{cell.of}` as {what}", scene.name(f"take.{key}"), on_click=act)
