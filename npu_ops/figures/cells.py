"""A window drawn as cells, and the layers that go over it. Cell (r, c) is at x = c, y = r."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.tiling import Tiling
from npu_ops.figures import theme
from npu_ops.figures.theme import Look, Trace
from npu_ops.figures.window import Window

MAX_LABELS = 320
ROOM = 430  # pixels of height that the cells may take


def fill(window: Window, kinds: Array, colours: Sequence[str]) -> Trace:
    """Each cell in colours[kind]."""
    z = np.where(window.inside, kinds, len(colours)).astype(np.uint8)
    palette = theme.palette([*colours, "rgba(0,0,0,0)"])
    gap = 1 if max(window.counts) <= 40 and not window.sampled else 0
    return dict(type="heatmap", z=z, xgap=gap, ygap=gap, hoverinfo="skip", **palette)


def written(filled: Trace, texts: Array | Sequence[str], size: int) -> Trace:
    """A fill with text in most of its cells, which plotly draws sooner than a layer of labels."""
    font = dict(color=theme.INK, size=size)
    text = np.reshape(texts, filled["z"].shape).tolist()
    return filled | dict(text=text, texttemplate="%{text}", textfont=font)


def number_text(value: Any) -> str:
    """A value short enough for a cell."""
    return f"{value:.3g}" if isinstance(value, float | complex) else str(int(value))


def labels(
    window: Window, texts: Array | Sequence[str], colour: str = theme.INK, most: int = MAX_LABELS
) -> Trace:
    """Text in the cells, row by row; an array of numbers is formatted. Too many to read: none."""
    words = (
        list(map(number_text, texts.ravel().tolist())) if isinstance(texts, np.ndarray) else texts
    )
    shown = np.flatnonzero(window.inside.ravel() & np.array([bool(word) for word in words]))
    shown = shown if shown.size <= most else shown[:0]
    rows, columns = np.divmod(shown, window.counts[1])
    return dict(
        type="scatter",
        x=columns,
        y=rows,
        text=[words[cell] for cell in shown.tolist()],
        mode="text",
        textfont=dict(color=colour, size=12 if max(window.counts) <= 16 else 10),
        hoverinfo="skip",
        showlegend=False,
    )


def markers(xs: Array | Sequence[int], ys: Array | Sequence[int], hovers: Sequence[str]) -> Trace:
    """Unseen markers that carry hover text and take clicks, which a heatmap's cells cannot."""
    unseen = dict(marker=dict(opacity=0))
    return dict(
        type="scatter",
        x=xs,
        y=ys,
        mode="markers",
        marker=dict(opacity=0, color=theme.PLAIN, maxdisplayed=1),  # undrawn ones still answer
        selected=unseen,
        unselected=unseen,
        hovertext=hovers,
        hoverinfo="text",
        showlegend=False,
    )


def pointer(window: Window, hovers: Sequence[str]) -> Trace:
    """Hover text for each cell, row by row. Without this layer, cells cannot be clicked."""
    shown = np.flatnonzero(window.inside)
    rows, columns = np.divmod(shown, window.counts[1])
    return markers(columns, rows, [hovers[cell] for cell in shown.tolist()])


def edges(keys: Array, colour: str, width: float, name: str = "", dash: str = "solid") -> Trace:
    """Lines wherever two neighbouring cells have different keys; for a mask, its outline."""
    framed = np.pad(keys, 1, mode="constant" if keys.dtype == bool else "edge")
    xs, ys = [], []
    for row, start, stop in _runs(framed[1:, 1:-1] != framed[:-1, 1:-1]):
        xs += [start - 0.5, stop - 0.5, None]
        ys += [row - 0.5, row - 0.5, None]
    for column, start, stop in _runs((framed[1:-1, 1:] != framed[1:-1, :-1]).T):
        xs += [column - 0.5, column - 0.5, None]
        ys += [start - 0.5, stop - 0.5, None]
    line = dict(color=colour, width=width, dash=dash)
    legend = dict(name=name, showlegend=bool(name and xs))
    return dict(type="scatter", x=xs, y=ys, mode="lines", line=line, hoverinfo="skip", **legend)


def selection(window: Window, index: Sequence[int] | None) -> Trace:
    region = () if index is None else (tuple((i, i + 1) for i in index),)
    return edges(window.mask(region), theme.SELECTED, 3.5, "selected")


def hatch(mask: Array, look: Look, name: str) -> Trace:
    """The one look that tails, halo, padding or faults have everywhere, over the masked cells."""
    xs, ys = [], []
    for row, start, stop in _runs(mask):
        xs += [start - 0.5, stop - 0.5, stop - 0.5, start - 0.5, start - 0.5, None]
        ys += [row - 0.5, row - 0.5, row + 0.5, row + 0.5, row - 0.5, None]
    return dict(
        type="scatter",
        x=xs,
        y=ys,
        mode="lines",
        line=dict(width=0),
        fill="toself",
        fillcolor="rgba(0,0,0,0)",
        fillpattern=theme.pattern(look),
        hoverinfo="skip",
        name=name,
        showlegend=bool(xs),
    )


def _runs(mask: Array) -> list[tuple[int, int, int]]:
    """(row, start, stop) of every run of true cells."""
    rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return list(zip(rows[::2].tolist(), columns[::2].tolist(), columns[1::2].tolist(), strict=True))


def cell_figure(
    window: Window,
    layers: Iterable[Trace],
    title: str = "",
    tiling: Tiling | None = None,
    room: int = ROOM,
    aspect: float = 1.4,
    narrow: bool = False,
) -> go.Figure:
    """The layers on axes that count in the tensor's own indices; cells are `aspect` times wider.

    A `narrow` one shares a row with others: it takes the width there is, and keeps its height.
    """
    rows, columns = window.counts
    traces = [layer for layer in layers if layer.get("x") is None or len(layer["x"])]
    down, across = (window.names[axis] if window.names else "" for axis in window.axes)
    starts = [window.origin[axis] if window.origin else 0 for axis in window.axes]
    if window.folded:
        down, across, starts[1] = "first element of the row", "offset in the row", 0
        down = down if rows > 3 else ""  # it would be taller than the picture
    y = ticks(down, [starts[0] + row * window.steps[0] for row in range(rows)], room // 22)
    x = ticks(
        across,
        [starts[1] + column * window.steps[1] for column in range(columns)],
        5 if narrow else room // 16,
    )
    y |= dict(range=[rows - 0.4, -0.6], constraintoward="top")
    x |= dict(range=[-0.6, columns - 0.4], constraintoward="left")
    if columns <= 24 and not narrow:  # wider pictures stretch to the page instead
        x |= dict(scaleanchor="y", scaleratio=aspect)
    legend = sum(len(t["name"]) + 8 for t in traces if t.get("showlegend", "name" in t))
    lines = 2 if narrow else cdiv(legend, 60 if columns <= 24 else 90)
    margin = theme.margins(
        left=8 * max(map(len, y["ticktext"])) + 30,
        top=34 if title or tiling else 8,
        bottom=46 + 21 * lines + 6 * bool(lines),
    )
    height = min(rows * 40, room) + margin["t"] + margin["b"]
    layout = dict(xaxis=x, yaxis=y, margin=margin, hoverdistance=-1)
    return theme.figure(traces, height, title, tiling, **layout)


def ticks(title: str, numbers: Sequence[int], most: int = 16) -> dict[str, Any]:
    """An axis whose cell i is labelled numbers[i]; long numbers get fewer labels."""
    most = min(most, 16) if numbers[-1] < 1000 else min(most, 16) // 2
    shown = list(range(0, len(numbers), cdiv(len(numbers), most)))
    text = [str(numbers[cell]) for cell in shown]
    return theme.axis(title, tickvals=shown, ticktext=text, showgrid=False, constrain="domain")
