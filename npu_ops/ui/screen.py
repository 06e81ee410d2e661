"""The surface that draws with Streamlit, and the one place where edits come back from widgets.

Three of Streamlit's habits would lose edits:
- It stops a callback at any use of `st` once a newer request is waiting, and never calls it again.
  So callbacks use none.
- A request carries every widget's value, which may be older than the state. So a widget is never
  given a new value: one that no longer shows the state is replaced by a new one.
- It keeps the callback of every widget ever drawn. So those hold no data themselves.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site
from npu_ops.ui import chart, code_editor, server
from npu_ops.views import surface, text
from npu_ops.views.scene import Scene
from npu_ops.views.sheet import Sheet
from npu_ops.views.surface import Align, Box, Button, Click, Field, Listing


@dataclass
class _Widget:
    key: str
    first: Any  # the value that it was made with
    value: Any  # the last that the browser sent


@dataclass
class _Control:
    """One control of a scene, through the widgets that have stood for it."""

    name: str
    widget: _Widget
    accept: Callable[[Any], object]
    replaced: int = 0
    shown: object = None
    problem: str = ""  # why the widget's value was refused
    labels: Mapping[Any, str] | None = None  # of its options, as last drawn

    def replace(self, shown: Any) -> None:
        self.replaced += 1
        self.widget, self.problem = _Widget(f"{self.name}#{self.replaced}", shown, shown), ""

    def take(self, value: Any) -> None:
        try:
            self.problem = ""
            _quietly(self.accept, value)
        except CaseError as error:
            self.problem = str(error)


def _showing(scene: Scene[Any], name: str, shown: Any, accept: Callable[[Any], object]) -> _Control:
    """A control whose widget shows that value, or else what the user typed in vain."""
    control = _control(scene, scene.name(name), accept)
    now, widget = (shown, scene.memory.get("loads")), control.widget
    if widget.key not in st.session_state:
        widget.first, widget.value, control.problem = shown, shown, ""
    elif widget.value != shown and not (control.problem and control.shown == now):
        control.replace(shown)
    control.shown = now
    return control


def _control(scene: Scene[Any], key: str, accept: Callable[[Any], object]) -> _Control:
    new = _Control(key, _Widget(key, None, None), accept)
    control: _Control = scene.memory.setdefault(key, new)
    control.accept = accept
    return control


def _edited(control: _Control, widget: _Widget) -> None:
    value = server.session_value(widget.key)
    value = tuple(value) if isinstance(value, list) else value
    if value != widget.value:
        widget.value = value
        control.take(value)


def _quietly(act: Callable[..., object], *arguments: Any) -> None:
    """What a callback draws goes nowhere."""
    with surface.on(_Unseen()):
        act(*arguments)


class _Unseen(Sheet):
    def close_menu(self, scene: Scene[Any], name: str) -> None:
        SCREEN.close_menu(scene, name)


def fragment(draw: Callable[[], None], key: str | None = None, every: float | None = None) -> None:
    """Draw a part that a click inside it redraws alone."""

    def part() -> None:
        server.stop_if_closed()
        with surface.on(SCREEN):
            draw()

    st.fragment(part, key=key, run_every=every)()


def _kind(button: Button) -> Literal["primary", "secondary", "tertiary"]:
    return "primary" if button.primary else "tertiary" if button.quiet else "secondary"


def _icon(name: str | None) -> str | None:
    return name and f":material/{name}:"


def _widget(field: Field, shown: Any) -> Callable[..., Any]:
    """Streamlit's widget for a field, with all but its label, key and callback."""
    options, (least, most) = list(field.options), field.ends
    typed: dict[str, Any] = dict(placeholder=field.placeholder, max_chars=field.max_characters)
    listed: dict[str, Any] = dict(options=options, format_func=field.options.__getitem__)
    index = options.index(shown) if shown in options else None
    match field.kind:
        case "line":
            return partial(st.text_input, value=shown, **typed)
        case "text":
            return partial(st.text_area, value=shown, height=field.height or "content", **typed)
        case "number":
            return partial(st.number_input, min_value=least, max_value=most, value=shown)
        case "slider":
            return partial(st.slider, min_value=least, max_value=most, value=shown)
        case "switch":
            return partial(st.toggle, value=shown)
        case "check":
            return partial(st.checkbox, value=shown)
        case "select":
            return partial(st.selectbox, index=index, placeholder=field.placeholder, **listed)
        case "radio":
            look: dict[str, Any] = dict(captions=field.captions, horizontal=not field.captions)
            return partial(st.radio, index=index, **look, **listed)
        case "pills":
            return partial(st.segmented_control, default=shown, required=True, **listed)
        case "toggles":
            return partial(st.segmented_control, default=shown, selection_mode="multi", **listed)
        case "list":
            return partial(st.multiselect, default=shown, placeholder=field.placeholder, **listed)


class Screen:
    def html(self, markup: str) -> None:
        st.html(markup)

    def code(self, source: str) -> None:
        st.code(source, wrap_lines=True)

    def chart(
        self, scene: Scene[Any], name: str, figure: go.Figure, on_click: Click | None
    ) -> None:
        key = _component_key(scene, f"chart.{scene.state.view}.{name}")
        sent = partial(_sent, _control(scene, key, on_click)) if on_click else None
        chart.draw(key, figure, sent)

    def field(
        self,
        scene: Scene[Any],
        name: str,
        field: Field,
        shown: Any,
        accept: Callable[[Any], object],
    ) -> None:
        control = _showing(scene, f"field.{name}", shown, accept)
        last, control.labels = control.labels or {}, field.options
        if any(field.options.get(option, label) != label for option, label in last.items()):
            control.replace(shown)  # the browser would send an old label, as if it were an edit
        _widget(field, shown)(
            field.label,
            key=control.widget.key,
            on_change=partial(_edited, control, control.widget),
            help=field.help,
            label_visibility="visible" if field.labelled else "collapsed",
            **{"width": field.width} if field.width else {},
        )
        if control.problem:
            text.problem(control.problem)

    def button(
        self, scene: Scene[Any], name: str, button: Button, act: Callable[[], object]
    ) -> None:
        st.button(
            button.label,
            scene.name(name),
            button.help,
            partial(_quietly, act),
            type=_kind(button),
            icon=_icon(button.icon),
            disabled=button.disabled,
        )

    def link(self, page: str, button: Button, params: Mapping[str, str]) -> None:
        st.page_link(page, label=button.label, icon=_icon(button.icon), query_params=params)

    def download(
        self,
        scene: Scene[Any],
        name: str,
        button: Button,
        file_name: str,
        make: Callable[[], bytes | str],
    ) -> None:
        st.download_button(
            button.label,
            server.after_edits(make),
            file_name,
            key=scene.name(name),
            help=button.help,
            on_click="ignore",
            type=_kind(button),
            icon=_icon(button.icon),
        )

    def upload(
        self, scene: Scene[Any], name: str, field: Field, accept: Callable[[str, bytes], object]
    ) -> None:
        _uploader(scene, name, field, lambda files: accept(*files[0]))

    def uploads(
        self,
        scene: Scene[Any],
        name: str,
        field: Field,
        in_folder: Sequence[str] | None,
        accept: Callable[[Sequence[tuple[str, bytes]]], object],
    ) -> None:
        several = "directory" if in_folder else True
        _uploader(scene, name, field, accept, type=in_folder, accept_multiple_files=several)

    def editor(
        self,
        scene: Scene[Any],
        name: str,
        listing: Listing,
        edit: Callable[[Mapping[str, str]], object],
        click: Callable[[Site], object],
    ) -> None:
        """Its widget is never replaced, as that would lose the cursor. See editor.js."""

        def accept(sent: Any) -> None:
            if clicked := sent["clicked"]:
                click(Site(clicked["file"], clicked["line"]))
            edit(sent["edits"])

        key = _component_key(scene, f"editor.{name}")
        control = _control(scene, key, accept)
        about = {
            "name": key,
            "loads": scene.memory.get("loads", 0),
            "received": control.widget.value,
            "refused": bool(control.problem),
        }
        code_editor.draw(key, listing, about, partial(_sent, control))
        if control.problem:
            text.problem(f"This edit is not kept: {control.problem}.")

    def panel(self, scene: Scene[Any], view: str) -> Box:
        """Views take turns in two places, as a new box shows what the last in its place held."""
        last, place = scene.memory.get("panel", (view, 0))
        place ^= view != last
        scene.memory["panel"] = view, place
        first, second = (st.container() if each == place else st.empty() for each in (0, 1))
        return second if place else first

    def box(self, width: int | None) -> Box:
        return st.container(width=width or "stretch")

    def row(self, align: Align, wrap: bool, stretch: bool) -> Box:
        return st.container(
            horizontal=True,
            vertical_alignment=align,
            wrap=wrap,
            gap="xsmall" if stretch else "small",
            width="stretch" if stretch else "content",
        )

    def columns(self, widths: Sequence[float], align: Align, wide_gap: bool) -> Sequence[Box]:
        return st.columns(widths, vertical_alignment=align, gap="medium" if wide_gap else "small")

    def details(self, label: str, is_open: bool) -> Box:
        return st.expander(label, is_open)

    def fold(
        self,
        scene: Scene[Any],
        name: str,
        label: str,
        is_open: bool,
        accept: Callable[[bool], object],
    ) -> Box:
        control = _showing(scene, f"fold.{name}", is_open, accept)
        widget = control.widget
        if scene.memory.get(f"{name}.label") != label:  # which makes it another widget
            scene.memory[f"{name}.label"], widget.first = label, is_open
        edited = partial(_edited, control, widget)
        return st.expander(label, widget.first, key=widget.key, on_change=edited)

    def tabs(
        self,
        scene: Scene[Any],
        titles: Mapping[str, str],
        shown: str,
        accept: Callable[[str], object],
    ) -> None:
        """Empty ones: inside a tab, the browser searches all of a view again at each change."""
        ids = {title: each for each, title in titles.items()}
        name = f"tabs.{next(iter(titles))}"
        control = _showing(scene, name, titles[shown], lambda title: accept(ids[title]))
        widget = control.widget
        st.tabs(
            list(ids),
            default=widget.first,
            key=widget.key,
            on_change=partial(_edited, control, widget),
        )

    def menu(
        self, scene: Scene[Any], name: str, button: Button, lazy: bool
    ) -> DeltaGenerator | None:
        key, icon = scene.name(f"popover.{name}"), _icon(button.icon)
        if not lazy:
            return st.popover(button.label, icon=icon, key=key)
        panel = st.popover(button.label, icon=icon, key=key, on_change="rerun", type="tertiary")
        return panel.container(width=560) if panel.open else None

    def close_menu(self, scene: Scene[Any], name: str) -> None:
        server.set_session_value(scene.name(f"popover.{name}"), False)

    def busy(self, words: str) -> Box:
        return st.spinner(words)

    def repeat(self, scene: Scene[Any], seconds: float, draw: Callable[[], bool]) -> None:
        def again() -> None:
            if not draw():
                st.rerun()
            scene.holder.drawn()

        fragment(again, every=seconds)


def _component_key(scene: Scene[Any], name: str) -> str:
    return scene.name(name).replace("_", "_-")  # Streamlit reserves two in a row


def _sent(control: _Control) -> None:
    widget = control.widget
    if (sent := server.session_value(widget.key)["sent"]) and sent["id"] != widget.value:
        widget.value = sent["id"]
        control.take(sent)


def _uploader(
    scene: Scene[Any], name: str, field: Field, accept: Callable[[Any], object], **how: Any
) -> None:
    control = _control(scene, scene.name(f"upload.{name}"), accept)
    changed = partial(_uploaded, control, control.widget)
    st.file_uploader(field.label, key=control.widget.key, help=field.help, on_change=changed, **how)
    if control.problem:
        text.problem(control.problem)


def _uploaded(control: _Control, widget: _Widget) -> None:
    """The bytes move out of Streamlit's keeping, and an empty uploader takes the next file."""
    if source := server.take_uploads(widget.key):
        control.replace(None)
        control.take(source)


SCREEN = Screen()
