"""The frame that every case page has: title, editor, answer, then one tab a view."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import streamlit as st

from npu_ops.ui import current, editor, screen, style
from npu_ops.ui.notebook import adding
from npu_ops.ui.screen import SCREEN
from npu_ops.views import answer, fields, layout, links, rendering, surface, text
from npu_ops.views.registry import FAMILIES, Draw, OperatorFamily, View, family_of, page_views
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field


class _Page(NamedTuple):
    path: str
    title: str
    example: Mapping[str, Any]
    views: Sequence[View]
    family: OperatorFamily | None = None  # without one, it shows a case of any operator


def _family_page(title: str) -> _Page:
    family = FAMILIES[title]
    return _Page(family.page, title, family.example, family.ui.views, family)


def operator_page(title: str, lead: str) -> None:
    """The page of one family of operators, with its form open."""
    _draw(_family_page(title), lead)


def case_page(name: str, title: str, lead: str, example: Mapping[str, Any]) -> None:
    """One of the registry's PAGES: views over the current case, of any operator."""
    _draw(_Page(f"pages/{name}.py", title, example, page_views(name)), lead)


@surface.on(SCREEN)
def kernel_page(lead: str) -> None:
    """The source and its views are one part, since each points into the other."""
    from npu_ops.views.kernel import bench, opening

    def tools(scene: Scene[Any]) -> None:
        opening.tools(scene)
        opening.download(scene)

    scene = _head(_family_page("Kernel"), lead, tools)
    session = current.session_of(scene)

    def body() -> None:
        session.drawn()
        with st.container(key="bench"):
            bench.draw(scene, with_form=not session.presenting)
        _local_link(session)

    screen.fragment(body)


@surface.on(SCREEN)
def _draw(page: _Page, lead: str) -> None:
    scene = _head(page, lead, partial(editor.tools, family=page.family))
    session = current.session_of(scene)
    if not session.presenting:
        _form(scene, page.family)
    with layout.box():  # always there, so that a finding does not move what follows
        if not (session.presenting and scene.plan.ok):
            answer.summary(scene)
        answer.unused_files(scene)
    screen.fragment(partial(_tabs, scene, page.views, _frame(scene)))


def _tabs(scene: Scene[Any], views: Sequence[View], frame: tuple[object, ...]) -> None:
    """A click on a tab redraws only this part."""
    view = _open_view(scene, views)
    SCREEN.tabs(scene, {each.id: each.title for each in views}, view.id, scene.show)
    screen.fragment(partial(_view, scene, view, frame))


def _open_view(scene: Scene[Any], views: Sequence[View]) -> View:
    return next((view for view in views if view.id == scene.state.view), views[0])


def _head(page: _Page, lead: str, tools: Draw) -> Scene[Any]:
    """The title, the toolbar and the lead. It returns the page's scene."""
    with layout.row("center"):
        st.title(page.title)
        toolbar = layout.row(stretch=False)
    with layout.box():
        scene = current.scene(page.path, page.example, page.family)
        session = current.session_of(scene)
        scene.show(_open_view(scene, page.views).id)
        session.drawn()
        st.html(style.PRESENTING) if session.presenting else text.aside(lead)
    with toolbar:
        _toolbar(scene, tools)
    return scene


def _frame(scene: Scene[Any]) -> tuple[object, ...]:
    """What the page shows outside the view."""
    inputs = [scene.state.files.get(name) for name in scene.case.inputs]
    return scene.plan, inputs, scene.memory.get("form_is_open")


def _view(scene: Scene[Any], view: View, frame: tuple[object, ...]) -> None:
    """A click inside a view redraws only the view, unless it changed more."""
    if _frame(scene) != frame:
        st.rerun()
    session = current.session_of(scene)
    session.drawn()
    answer.show(scene, view)
    _local_link(session)


def _local_link(session: current.Session) -> None:
    if links.is_local(session.link):
        text.aside(
            "This page's link is local: your files and any long text stay on this server. "
            "Add to notebook keeps them for good."
        )


def _toolbar(scene: Scene[Any], tools: Draw) -> None:
    session = current.session_of(scene)
    if session.presenting:
        st.markdown(f"`{answer.describe(scene.case)}`", width="content")
    else:
        tools(scene)
        layout.menu(scene, "Tensors", "upload_file", partial(editor.own_tensors, scene))
        layout.menu(scene, "Python", "code", lambda: text.code(rendering.script(scene.state)))
        adding.button(scene)
    label, icon = ("Edit", "edit") if session.presenting else ("Present", "slideshow")
    present = partial(setattr, session, "presenting", not session.presenting)
    st.button(label, on_click=present, icon=f":material/{icon}:", type="tertiary")


def _form(scene: Scene[Any], family: OperatorFamily | None) -> None:
    if family:
        with st.container(border=True):
            editor.form(scene)
        return
    label, is_open = (
        f"Case: `{answer.describe(scene.case)}`",
        scene.memory.get("form_is_open", False),
    )
    with SCREEN.fold(
        scene, "form", label, is_open, lambda on: scene.memory.update(form_is_open=on)
    ):
        if is_open:
            _family_field(scene)
            editor.form(scene)


def _family_field(scene: Scene[Any]) -> None:
    def accept(title: str) -> None:
        current.session_of(scene).turn_to(FAMILIES[title], with_inputs=True)

    family = family_of(scene.case.op)
    labels = {title: title for title in FAMILIES} | {"Tile ops": "Vector ops, or any other kernel"}
    field = Field("pills", "Kind of operator", labels, labelled=False)
    fields.bound(scene, "family", field, family and family.title, accept)
