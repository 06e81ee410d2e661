"""The frame that every case page has: title, editor, answer, then one tab a view."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.words import python_literal
from npu_ops.ui import answer, current, editor, text, uploads
from npu_ops.ui.catalogue import FAMILIES, Family, View
from npu_ops.ui.notebook import adding
from npu_ops.ui.scene import Scene


def operator_page(title: str, lead: str) -> None:
    """The page of one family of operators, with its form open."""
    family = FAMILIES[title]
    example = next(iter(family.ui.presets.values()))
    case_page(title, lead, example, family.ui.views, family)


def case_page(
    title: str,
    lead: str,
    example: Mapping[str, Any],
    views: Sequence[View],
    family: Family | None = None,
) -> None:
    """Views over the current case, of any operator unless a family is given."""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(title)
        toolbar = st.container(horizontal=True, width="content")
    text.aside(lead)
    scene = current.scene(example, family)
    view = _open_view(views)
    with toolbar:
        editor.tools(scene, family)
        editor.popover(scene, "Tensors", "upload_file", partial(uploads.own_tensors, scene))
        editor.popover(scene, "Python", "code", partial(python, scene, view))
        adding.button(scene, view.id)
    if family:
        with st.container(border=True):
            editor.form(scene)
    else:
        label = f"Case: `{answer.describe(scene.case)}`"
        with st.expander(label, key=scene.name("form"), on_change="rerun") as panel:
            if panel.open:
                editor.form(scene)
    answer.summary(scene)
    if len(views) == 1:
        _view(scene, view)
        return
    key = f"view.{title}"
    st.session_state[key] = view.title
    titles = [each.title for each in views]
    tabs = st.tabs(titles, key=key, on_change=_tab_changed, args=(key, views))
    with tabs[titles.index(view.title)]:
        _view(scene, view)


@st.fragment
def _view(scene: Scene[Any], view: View) -> None:
    """A click inside a view redraws only the view, unless it changed the case."""
    if current.case() != scene.case:
        st.rerun()
    current.write_link(scene)
    answer.show(scene, view)


def _open_view(views: Sequence[View]) -> View:
    return next((view for view in views if view.id == st.query_params.get("view")), views[0])


def _tab_changed(key: str, views: Sequence[View]) -> None:
    st.query_params["view"] = next(v.id for v in views if v.title == st.session_state[key])


def python(scene: Scene[Any], view: View) -> None:
    case = editor.case_text(scene.case.to_dict(), python_literal)
    lines = ["import npu_ops", "", f"case = {case}", "plan = npu_ops.plan(case)", view.python]
    st.code("\n".join(lines), wrap_lines=True)
