"""A window drawn as cells, and the layers that go over it. Cell (r, c) is at x = c, y = r."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.tiling import Tiling
from npu_ops.figures import theme
from npu_ops.figures.theme import GAP, Look, Point, Trace
from npu_ops.figures.window import Window

MAX_LABELS = 320
ROOM = 430  # pixels of height that the cells may take
WIDTH = 750  # pixels across a page in the narrowest window that we lay out for, of 1024
HALF = WIDTH // 2 - 8
DIGIT = 0.52  # its width, as a share of the font's size
SMALLEST_FONT = 9
NUMBER_CHARACTERS = 6


def fill(window: Window, kinds: Array, colours: Sequence[str]) -> Trace:
    """Each cell in colours[kind]."""
    z = np.where(window.inside, kinds, len(colours)).astype(np.uint8)
    palette = theme.palette([*colours, theme.CLEAR])
    gap = 1 if max(window.counts) <= 40 and not window.sampled else 0
    return dict(type="heatmap", z=z, xgap=gap, ygap=gap, hoverinfo="skip", **palette)


def written(filled: Trace, texts: Array | Sequence[str], size: int = 12) -> Trace:
    """A fill with text in most of its cells, which a page draws sooner than a layer of labels."""
    font = dict(color=theme.INK, size=size)
    text = np.reshape(texts, filled["z"].shape).tolist()
    return filled | dict(text=text, texttemplate="%{text}", textfont=font)


def number_text(value: Any) -> str:
    """A value short enough for a cell: 0.08253 is "0.0825", and -0.000836 is "-8e-4"."""
    if not isinstance(value, float | complex):
        return str(int(value))
    forms = (".3g",) if isinstance(value, complex) else (".3g", ".2g", ".0e")
    for form in forms:
        text = re.sub(r"e\+?(-?)0*", r"e\1", format(value, form))
        if len(text) <= NUMBER_CHARACTERS:
            break
    return text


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
    size = 12 if max(window.counts) <= 16 else 10
    return text_at(columns, rows, [words[cell] for cell in shown.tolist()], colour, size)


def text_at(x: Array, y: Array, texts: list[str], colour: str = theme.INK, size: int = 12) -> Trace:
    look = dict(mode="text", textfont=dict(color=colour, size=size), hoverinfo="skip")
    return dict(type="scatter", x=x, y=y, text=texts, showlegend=False, **look)


def markers(xs: Array | Sequence[int], ys: Array | Sequence[int], hovers: Sequence[str]) -> Trace:
    """Unseen markers that carry hover text and take clicks, which a heatmap's cells cannot."""
    return dict(
        type="scatter",
        x=xs,
        y=ys,
        mode="markers",
        marker=dict(opacity=0, color=theme.PLAIN, maxdisplayed=1),  # undrawn ones still answer
        hovertext=hovers,
        hoverinfo="text",
        showlegend=False,
    )


def pointer(window: Window, hovers: Sequence[str]) -> Trace:
    """Hover text for each cell, row by row. Without this layer, cells cannot be clicked."""
    shown = np.flatnonzero(window.inside)
    rows, columns = np.divmod(shown, window.counts[1])
    return markers(columns, rows, [hovers[cell] for cell in shown.tolist()])


def _edge_points(keys: Array) -> list[Point]:
    framed = np.pad(keys, 1, mode="constant" if keys.dtype == bool else "edge")
    points: list[Point] = []
    for row, start, stop in runs(framed[1:, 1:-1] != framed[:-1, 1:-1]):
        points += [(start - 0.5, row - 0.5), (stop - 0.5, row - 0.5), GAP]
    for column, start, stop in runs((framed[1:-1, 1:] != framed[1:-1, :-1]).T):
        points += [(column - 0.5, start - 0.5), (column - 0.5, stop - 0.5), GAP]
    return points


def edges(keys: Array, colour: str, width: float, name: str = "", dash: str = "solid") -> Trace:
    """Lines wherever two neighbouring cells have different keys; for a mask, around it."""
    return theme.lines(_edge_points(keys), dict(color=colour, width=width, dash=dash), name)


def outline(mask: Array, colour: str, width: float, name: str = "") -> Trace:
    """Around cells that follow the user's clicks."""
    return theme.outline(_edge_points(mask), dict(color=colour, width=width), name)


def selection(window: Window, index: Sequence[int] | None) -> Trace:
    mask = window.mask(()) if index is None else window.cell_of(index)
    return outline(mask, theme.SELECTED, 3.5, "selected")


def hatch(mask: Array, look: Look, name: str) -> Trace:
    """The one look that tails, halo, padding or faults have everywhere, over the masked cells."""
    points: list[Point] = []
    for row, start, stop in runs(mask):
        points += [*theme.rectangle(start - 0.5, row - 0.5, stop - 0.5, row + 0.5), GAP]
    filled = dict(fill="toself", fillcolor=theme.CLEAR, fillpattern=theme.pattern(look))
    return theme.lines(points, dict(width=0), name) | filled


def runs(mask: Array) -> list[tuple[int, int, int]]:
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
    width: int = WIDTH,
    legend_lines: int = 0,
) -> go.Figure:
    """The layers on axes that count in the tensor's own indices.

    All text fits when the figure is `width` pixels wide. Cells are `aspect` times as wide as high
    where that leaves room for them; otherwise they take the width that there is.
    """
    rows, columns = window.counts
    traces = [layer for layer in layers if layer.get("x") is None or len(layer["x"])]
    down, across = (window.names[axis] if window.names else "" for axis in window.axes)
    starts = [window.origin[axis] if window.origin else 0 for axis in window.axes]
    if window.folded:
        down, across, starts[1] = "first element of the row", "offset in the row", 0
    high = min(rows * 40, room)
    down = down if 6 * len(down) < high + 20 else ""  # it would be taller than the picture
    y = ticks(down, [starts[0] + row * window.steps[0] for row in range(rows)], room // 22)
    left = 8 * max(map(len, y["ticktext"])) + 30
    free = max(width - left - 8, 40)
    wide = min(free, columns * aspect * high / rows)
    numbers = [starts[1] + column * window.steps[1] for column in range(columns)]
    x = ticks(across, numbers, max(int(wide) // (7 * len(f"{numbers[-1]:,}") + 8), 2))
    y |= dict(range=[rows - 0.4, -0.6], constraintoward="top")
    x |= dict(range=[-0.6, columns - 0.4], constraintoward="left")
    if wide < free:
        x |= dict(scaleanchor="y", scaleratio=aspect)
    lines = max(legend_lines, _legend_lines(traces, free))
    margin = theme.margins(left, 34 if title or tiling else 8, 46 + 21 * lines + 6 * bool(lines))
    traces = [_fitted(trace, wide / (columns + 0.2), high / (rows + 0.2)) for trace in traces]
    layout = dict(xaxis=x, yaxis=y, margin=margin, hoverdistance=-1)
    return theme.figure(traces, high + margin["t"] + margin["b"], title, tiling, **layout)


def _legend_lines(traces: Sequence[Trace], pixels: int) -> int:
    """Entries that do not fit on one line go in columns, each as wide as the widest."""
    entries = [6 * len(t["name"]) + 45 for t in traces if t.get("showlegend", "name" in t)]
    if sum(entries) <= pixels:
        return min(len(entries), 1)
    return cdiv(len(entries), max(pixels // max(entries), 1))


def _fitted(layer: Trace, cell_width: float, cell_height: float) -> Trace:
    """Its text as large as the cells allow. A label that would overprint another is left out."""
    largest = int(np.clip(min(cell_width, cell_height) / 2, 11, 15))
    if "texttemplate" in layer:
        longest = max(len(words) for row in layer["text"] for words in row)
        size = min(int(cell_width / (DIGIT * longest + 0.2)), largest)
        # Plotly's own choice is smaller than need be, but it grows with the window.
        return layer | dict(textfont=layer["textfont"] | dict(size=size if size > 11 else "auto"))
    if layer.get("mode") != "text":
        return layer
    x, y, halves = layer["x"], layer["y"], np.array(list(map(len, layer["text"]))) * DIGIT / 2
    touch = np.maximum(  # the size at which two labels meet
        abs(x[:, None] - x) * cell_width / (halves[:, None] + halves + 0.2),
        abs(y[:, None] - y) * cell_height / 1.05,
    )
    np.fill_diagonal(touch, largest)
    size, kept = int(np.clip(touch.min(), SMALLEST_FONT, largest)), np.ones(len(x), bool)
    for label in np.flatnonzero((touch < size).any(axis=1)):
        kept[label] = not (kept[:label] & (touch[label, :label] < size)).any()
    text = [words for words, keep in zip(layer["text"], kept, strict=True) if keep]
    font = layer["textfont"] | dict(size=size)
    return layer | dict(x=x[kept], y=y[kept], text=text, textfont=font)


def ticks(title: str, numbers: Sequence[int], most: int = 16) -> dict[str, Any]:
    """An axis whose cell i is labelled numbers[i]; long numbers get fewer labels."""
    most = min(most, 16 if numbers[-1] < 1000 else 8)
    shown = list(range(0, len(numbers), cdiv(len(numbers), most)))
    text = [f"{numbers[cell]:,}" if numbers[-1] > 9999 else str(numbers[cell]) for cell in shown]
    made = theme.axis(title, tickvals=shown, ticktext=text, showgrid=False, constrain="domain")
    # Two digits cannot pass a figure's edge, which plotly is slow to check.
    return made | dict(ticklabeloverflow="allow") if max(map(len, text)) <= 2 else made
