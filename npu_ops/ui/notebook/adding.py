"""The toolbar button that keeps what a page shows as cells of a notebook."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import streamlit as st

from npu_ops.core.errors import CaseError, Refused
from npu_ops.views import surface, text
from npu_ops.views.scene import Scene
from npu_ops.views.sheet import Sheet
from npu_ops.views.state import JUDGING

if TYPE_CHECKING:
    from npu_ops.notebook import Notebook

Grow = Callable[["Notebook", Scene[Any]], "Notebook"]


def _with_case(before: "Notebook", scene: Scene[Any]) -> "Notebook":
    from npu_ops.notebook import capture
    from npu_ops.views.verify import check

    own_output = scene.case.has_source and "actual.0" not in scene.state.files
    if scene.state.view != JUDGING or own_output:
        after = capture.with_state(before, scene.state, scene.own_tensors())
        if own_output and "golden.0" in scene.state.files:
            from npu_ops.views.kernel import reference

            found = reference.examination(scene)
            after = capture.with_goldens(after, found) if found else after
        return after
    if examination := check.examination(replace(scene, group=JUDGING)):
        return capture.with_check(before, scene.state, examination)
    raise CaseError("there is no verdict yet")


def button(scene: Scene[Any], grow: Grow = _with_case) -> None:
    """The adding waits for the script, so that it comes after every edit of the same request."""
    label, key = "Add to notebook", scene.name("add_to_notebook")
    ask = partial(scene.memory.update, adding=True)
    st.button(label, key, on_click=ask, icon=":material/note_add:", type="tertiary")
    if scene.memory.pop("adding", False):
        try:
            with surface.on(Sheet()):
                words = _add(scene, grow)
            st.toast(words, duration="long")
        except (CaseError, Refused) as error:
            text.problem(f"Not added: {error}.")


def _add(scene: Scene[Any], grow: Grow) -> str:
    """To the notebook that is open, else the latest, else a new one."""
    # Imported only now, since no page's first paint should wait for them.
    from npu_ops.notebook import Notebook, prose
    from npu_ops.ui.notebook import opened

    book = opened.current()
    if not book or not (book.saved or book.unsaved):
        book = opened.latest(Notebook("My notebook"))
    book.follow_file()
    before = book.notebook
    book.keep(grow(before, scene))
    added = [name for name in book.notebook.places if name not in before.places]
    book.unfolded.update(added)
    words = f"Added {', '.join(added)} to “{before.title}”, on the Notebook page."
    return prose.plain(f"{words} It is not saved: {book.unsaved}." if book.unsaved else words)
