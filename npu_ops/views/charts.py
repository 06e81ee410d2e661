"""Figures on a page: clicks, and the controls that choose a window of a tensor."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import plotly.graph_objects as go

from npu_ops.core.errors import CaseError
from npu_ops.figures.window import CELLS, MAX_COLUMNS, Window, window
from npu_ops.files.typed import parse_ints
from npu_ops.views import fields, layout, surface, text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field


def chart(
    scene: Scene[Any],
    name: str,
    figure: go.Figure,
    on_click: Callable[[Mapping[str, Any]], object] | None = None,
) -> None:
    """Draw a figure. `on_click` gets the clicked point: its `x`, `y` and `customdata`."""
    surface.current().chart(scene, name, figure, on_click)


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
    cells: int = CELLS,
    axes: tuple[int, int] | None = None,
    overview: bool = False,
    widest: int = MAX_COLUMNS,
) -> Window:
    """One row of controls: the selected element, which slices the output, and the two axes shown.

    With `overview`, a plane that is too large can also be seen whole, sampled.
    """
    output, focus = scene.plan.output, scene.selected
    shape, names, rank = output.shape, scene.axes(output.name), len(output.shape)
    chosen = scene.ints("axes")
    if len(set(chosen)) == len(chosen) == 2 and max(chosen) < rank > 2:
        axes = chosen[0], chosen[1]
    axes = axes or (max(rank - 2, 0), max(rank - 1, 0))
    with layout.row("bottom"):
        with layout.box(230):
            focus_field(scene, "focus", shape, names, focus, scene.select)
        if rank > 2:
            _axis_fields(scene, names, axes)
        shown = window(shape, names, focus, axes, cells, widest=widest)
        plane = window(shape, names, focus, axes, cells, overview=True, widest=widest)
        if overview and plane.sampled and not fields.switch(scene, "zoom", "Zoom in"):
            text.aside("Too large to draw whole, so sampled at even steps.")
            shown = plane
        elif plane.sampled:
            text.aside("Too large to draw whole, so this is the part around that element.")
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
    field = Field("line", f"Element{order}", help="Type an index, or click a cell.")
    fields.bound(scene, name, field, fields.ints_text(focus), accept)


def _axis_fields(scene: Scene[Any], names: Sequence[str], axes: tuple[int, int]) -> None:
    def accept(side: int, axis: int) -> None:
        now = (
            latest if len(latest := scene.ints("axes")) == 2 and max(latest) < len(names) else axes
        )
        other = now[side] if axis == now[1 - side] else now[1 - side]
        scene.set(axes=(other, axis) if side else (axis, other))

    for side, label in enumerate(("Rows", "Columns")):
        field = Field("select", label, dict(enumerate(names)), width=110)
        fields.bound(scene, label, field, axes[side], partial(accept, side))
