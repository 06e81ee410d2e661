"""The toolbar button that keeps what a page shows as cells of a notebook."""

from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.ui import text
from npu_ops.ui.scene import Scene


def button(scene: Scene[Any], view: str) -> None:
    label, key = "Add to notebook", scene.name("add_to_notebook")
    if st.button(label, key, icon=":material/note_add:", type="tertiary"):
        try:
            st.toast(_add(scene, view), duration="long")
        except CaseError as error:
            text.problem(f"Not added: {error}.")


def _add(scene: Scene[Any], view: str) -> str:
    """To the notebook that is open, else the latest, else a new one."""
    # Imported only now, since no page's first paint should wait for them.
    from npu_ops.notebook import Notebook, capture, prose
    from npu_ops.ui.notebook import desk as desks

    desk = desks.current()
    if not desk or not (desk.saved or desk.unsaved):
        desk = desks.latest(Notebook("My notebook"))
    desk.follow_file()
    before = desk.notebook
    examination = scene.get("verify.shown")
    if view == "verify" and examination and examination.report.plan.case == scene.case:
        desk.keep(capture.with_check(before, examination))
    else:
        shown = {"view": "" if view.startswith("verify") else view, "at": scene.get("at", ())}
        desk.keep(capture.with_case(before, scene.case, scene.own_tensors(), shown))
    added = [name for name in desk.notebook.places if name not in before.places]
    desk.unfolded.update(added)
    words = f"Added {', '.join(added)} to “{before.title}”, on the Notebook page."
    return prose.plain(f"{words} It is not saved: {desk.unsaved}." if desk.unsaved else words)
