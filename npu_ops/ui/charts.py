"""Figures on a page: clicks, and the controls that choose a window of a tensor."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.figures.window import CELLS, Window, window
from npu_ops.files.typed import parse_ints
from npu_ops.ui import fields, text
from npu_ops.ui.scene import Scene

CONFIG = {"displayModeBar": False}


def chart(
    scene: Scene[Any],
    name: str,
    figure: go.Figure,
    on_click: Callable[[Mapping[str, Any]], object] | None = None,
) -> None:
    """Draw a figure. `on_click` gets the clicked point: its `x`, `y` and `customdata`."""
    key = scene.name(f"chart.{name}")
    draw = partial(st.plotly_chart, figure, theme=None, config=CONFIG)
    if on_click is None:
        draw(key=key)
        return

    # The browser remembers each figure's last click and ignores its repeat, so no key comes back.
    clicks = st.session_state.setdefault(f"{key}.clicks", 0)
    # Streamlit keeps the callback of every figure ever drawn, so it must hold no tensors itself.
    st.session_state[f"{key}.handler"] = on_click
    figure.layout.clickmode = "event+select"  # Streamlit would set it later, and draw a second time
    draw(key=f"{key}.{clicks}", on_select=partial(_clicked, key, clicks), selection_mode="points")


def _clicked(key: str, clicks: int) -> None:
    state = st.session_state
    state[f"{key}.clicks"] = clicks + 1
    if points := state[f"{key}.{clicks}"]["selection"]["points"]:
        state[f"{key}.handler"](points[-1])


def cell_chart(
    scene: Scene[Any],
    name: str,
    figure: go.Figure,
    shown: Window,
    on_click: Callable[[tuple[int, ...]], object] | None = None,
) -> None:
    """Draw cells. A click selects that output element, or else goes to `on_click` as an index."""
    act = on_click or scene.select
    chart(scene, name, figure, lambda at: act(shown.index(round(at["y"]), round(at["x"]))))


def output_window(
    scene: Scene[Any],
    name: str,
    cells: int = CELLS,
    axes: tuple[int, int] | None = None,
    overview: bool = False,
) -> Window:
    """One row of controls: the selected element, which slices the output, and the two axes shown.

    With `overview`, a plane that is too large can also be seen whole, sampled.
    """
    output, focus = scene.plan.output, scene.selected
    shape, names, rank = output.shape, scene.axes(output.name), len(output.shape)
    chosen_rank, chosen = scene.get(f"{name}.axes", (None, None))
    axes = chosen if chosen_rank == rank else axes or (max(rank - 2, 0), max(rank - 1, 0))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        with st.container(width=230):
            focus_field(scene, name, shape, names, focus, scene.select)
        if rank > 2:
            _axis_fields(scene, name, names, axes)
        shown = window(shape, names, focus, axes, cells)
        plane = window(shape, names, focus, axes, cells, overview=True)
        if overview and plane.sampled and not st.toggle("Zoom in", key=scene.name(f"{name}.zoom")):
            text.aside("Too large to draw whole, so sampled at even steps.")
            shown = plane
        elif plane.sampled:
            text.aside("Too large to draw whole, so this is the part around that element.")
    scene.drew(shown=shown)
    return shown


def focus_field(
    scene: Scene[Any],
    name: str,
    shape: Sequence[int],
    names: Sequence[str],
    focus: Sequence[int],
    move: Callable[[tuple[int, ...]], object],
) -> None:
    def accept(value: str) -> None:
        index = parse_ints(value)
        if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape)):  # noqa: B905
            last = fields.ints_text([extent - 1 for extent in shape])
            raise CaseError(f"type one index for each axis, from 0 up to {last}")
        move(index)

    order = f" ({', '.join(names)})" if names and not names[0].startswith("axis") else ""
    widget = partial(st.text_input, f"Element{order}", help="Type an index, or click a cell.")
    fields.bound(scene, f"{name}.focus", widget, fields.ints_text(focus), accept)


def _axis_fields(scene: Scene[Any], name: str, names: Sequence[str], axes: tuple[int, int]) -> None:
    def accept(side: int, axis: int) -> None:
        other = axes[side] if axis == axes[1 - side] else axes[1 - side]
        scene.set(f"{name}.axes", (len(names), (other, axis) if side else (axis, other)))

    for side, label in enumerate(("Rows", "Columns")):
        options = range(len(names))
        widget = partial(st.selectbox, label, options, format_func=names.__getitem__, width=105)
        fields.bound(scene, f"{name}.{label}", widget, axes[side], partial(accept, side))
