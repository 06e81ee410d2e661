"""The toolbar button that keeps what a page shows as cells of a notebook."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError, Refused
from npu_ops.views import surface, text
from npu_ops.views.runs import SOURCE
from npu_ops.views.scene import Scene
from npu_ops.views.sheet import Sheet
from npu_ops.views.state import JUDGING


def button(scene: Scene[Any]) -> None:
    """The adding waits for the script, so that it comes after every edit of the same request."""
    label, key = "Add to notebook", scene.name("add_to_notebook")
    ask = partial(scene.memory.update, adding=True)
    st.button(label, key, on_click=ask, icon=":material/note_add:", type="tertiary")
    if scene.memory.pop("adding", False):
        try:
            with surface.on(Sheet()):
                words = _add(scene)
            st.toast(words, duration="long")
        except (CaseError, Refused) as error:
            text.problem(f"Not added: {error}.")


def _add(scene: Scene[Any]) -> str:
    """To the notebook that is open, else the latest, else a new one."""
    # Imported only now, since no page's first paint should wait for them.
    from npu_ops.notebook import Notebook, capture, prose
    from npu_ops.ui.notebook import opened
    from npu_ops.views.verify import check

    book = opened.current()
    if not book or not (book.saved or book.unsaved):
        book = opened.latest(Notebook("My notebook"))
    book.follow_file()
    before = book.notebook
    own_output = scene.case.op == SOURCE and "actual.0" not in scene.state.files
    if scene.state.view != JUDGING or own_output:
        after = capture.with_state(before, scene.state, scene.own_tensors())
        if own_output and "golden.0" in scene.state.files:
            from npu_ops.views.kernel import reference

            found = reference.examination(scene)
            after = capture.with_goldens(after, found) if found else after
        book.keep(after)
    elif examination := check.examination(replace(scene, group=JUDGING)):
        book.keep(capture.with_check(before, scene.state, examination))
    else:
        raise CaseError("there is no verdict yet")
    added = [name for name in book.notebook.places if name not in before.places]
    book.unfolded.update(added)
    words = f"Added {', '.join(added)} to “{before.title}”, on the Notebook page."
    return prose.plain(f"{words} It is not saved: {book.unsaved}." if book.unsaved else words)
