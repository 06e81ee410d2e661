"""The frame that every case page has: title, editor, answer, then one tab a view."""

import ast
import builtins
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.words import python_literal
from npu_ops.ui import answer, current, editor, fields, text, uploads
from npu_ops.ui.catalogue import FAMILIES, Family, View, family_of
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
    presenting = _presenting()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(title)
        toolbar = st.container(horizontal=True, width="content")
    if presenting:
        st.html(text.PRESENTING)
    else:
        text.aside(lead)
    scene = current.scene(example, family)
    scene.set("page", title)
    view, code = _open_view(views), None
    with toolbar:
        if presenting:
            st.markdown(f"`{answer.describe(scene.case)}`", width="content")
        else:
            editor.tools(scene, family)
            editor.popover(scene, "Tensors", "upload_file", partial(uploads.own_tensors, scene))
            code = editor.open_panel(scene, "Python", "code")
            adding.button(scene, view.id)
        label, icon = (
            ("Edit", ":material/edit:") if presenting else ("Present", ":material/slideshow:")
        )
        st.button(label, on_click=_present, args=(not presenting,), icon=icon, type="tertiary")
    if not presenting:
        _form(scene, family)
    if not (presenting and scene.plan.ok):
        answer.summary(scene)
    _tabs(scene, f"view.{title}", views, view)
    if code:  # only now is it known what the view drew
        code.code(python(scene, view), wrap_lines=True)


def _presenting() -> bool:
    """For a projector: the views alone. It holds from page to page, and in a link."""
    if "present" in st.query_params or st.session_state.get("presenting"):
        _present(True)
    return "present" in st.query_params


def _present(on: bool) -> None:
    st.session_state["presenting"] = on
    if not on:
        st.query_params.pop("present", None)
    elif "present" not in st.query_params:
        st.query_params["present"] = "1"


def _form(scene: Scene[Any], family: Family | None) -> None:
    if family:
        with st.container(border=True):
            editor.form(scene)
        return
    label, key = f"Case: `{answer.describe(scene.case)}`", scene.name("form")
    scene.set("form", scene.get("form", False))  # a new label would otherwise fold it again
    with st.expander(label, key=key, on_change="rerun") as panel:
        if panel.open:
            _family_field(scene)
            editor.form(scene)


def _family_field(scene: Scene[Any]) -> None:
    family = family_of(scene.case.op)
    labels = {title: title for title in FAMILIES} | {"Tile ops": "Vector ops, or any other kernel"}
    widget = partial(
        st.segmented_control,
        "Kind of operator",
        list(labels),
        format_func=labels.__getitem__,
        label_visibility="collapsed",
    )

    def accept(title: str | None) -> None:
        if title:
            fields.start_over(scene, current.last_of(FAMILIES[title]))

    fields.bound(scene, "family", widget, family and family.title, accept)


def _tabs(scene: Scene[Any], key: str, views: Sequence[View], view: View) -> None:
    st.session_state[key] = view.title
    titles = [each.title for each in views]
    st.tabs(titles, key=key, on_change=_tab_changed, args=(key, views))
    # Below the tabs: inside one, the browser searches all of the view again at each change.
    with st.container(key=f"{key}.{view.id}"):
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


def python(scene: Scene[Any], view: View) -> str:
    """A script for what the view has just drawn; where it drew nothing, for the plan."""
    drawn, tree = scene.get("drawn") or {}, ast.parse(view.python)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    needed = {name.id for name in names if name.id not in ("npu_ops", "case", "plan")}
    needed -= {name.id for name in names if isinstance(name.ctx, ast.Store)} | vars(builtins).keys()
    needed -= {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    body = "print(plan)"
    if drawn and needed <= drawn.keys():
        given = [f"{name} = {value!r}" for name, value in drawn.items() if name in needed]
        body = "\n".join([*given, view.python])
    imports = "import npu_ops" + "\nfrom npu_ops.figures import Window" * ("= Window(" in body)
    case = editor.case_text(scene.case.to_dict(), python_literal)
    return f"{imports}\n\ncase = {case}\nplan = npu_ops.plan(case)\n\n{body}"
