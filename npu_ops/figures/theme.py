"""One visual language. The colours are mid-tones, so a figure serves light and dark themes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from html import escape
from textwrap import wrap
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.tiling import FIDELITY_WORDS, Tiling

Trace = dict[str, Any]
Look = Literal["tail", "halo", "padding", "fault"]
Point = tuple[float | None, float | None]

GAP = (None, None)

INK = "#1b2430"  # text on a coloured cell
MUTED = "#8a93a1"
CLEAR = "rgba(0,0,0,0)"
EDGE = "#5b6472"  # between tiles or cores
BLANK = "rgba(138,147,161,0.18)"  # a cell or a buffer with nothing in it
PLAIN = "#cfdcec"  # an ordinary element
ACCENT = "#2f7de1"
LIT = "#ffd257"  # the tile or window being looked at
SELECTED = "#d6249f"
FAULT = "#e5484d"
GOOD = "#30a46c"

# Eleven, so that cores a power of two apart differ.
CORES = (
    "#8ec1f2", "#f9b572", "#8fd6a4", "#e9a3c9", "#b9a9ee", "#e8dc7a", "#7fd6d6",
    "#d9b194", "#b5cf7c", "#f2a39b", "#a9b8cc",
)  # fmt: skip
BUFFERS = (
    "#4c8fdb", "#e8893a", "#45a96b", "#cf6ba9", "#8b77dd", "#b8a52e", "#2fabab", "#b07d5b",
    "#7fa339", "#7c8ca3",
)  # fmt: skip
PIPE_COLOURS = {
    "MTE2": "#4c8fdb",
    "MTE1": "#2fabab",
    "M": "#8b77dd",
    "FIX": "#cf6ba9",
    "V": "#45a96b",
    "S": "#7c8ca3",
    "MTE3": "#e8893a",
}
CENTRED = dict(textposition="inside", insidetextanchor="middle", textangle=0)  # a bar's label
PATTERNS: dict[Look, dict[str, Any]] = {
    "tail": dict(shape="/", fgcolor=EDGE, size=7, solidity=0.16),
    "halo": dict(shape=".", fgcolor=EDGE, size=5, solidity=0.2),
    "padding": dict(shape="-", fgcolor=MUTED, size=5, solidity=0.25),
    "fault": dict(shape="x", fgcolor=FAULT, size=8, solidity=0.35),
}


def core_colour(core: int) -> str:
    return CORES[core % len(CORES)]


def buffer_colours(tiling: Tiling) -> dict[str, str]:
    """A user's kernel may set up other buffers later, or on other cores. Those are grey."""
    colours = {a.name: BUFFERS[i % len(BUFFERS)] for i, a in enumerate(tiling.allocations)}
    return defaultdict(lambda: MUTED, colours)


def faded(colour: str, opacity: float = 0.35) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def pattern(look: Look, background: str = CLEAR) -> dict[str, Any]:
    """For a bar's `marker.pattern` or a scatter's `fillpattern`."""
    return PATTERNS[look] | dict(bgcolor=background, fillmode="replace")


def palette(colours: Sequence[str]) -> dict[str, Any]:
    """Heatmap settings under which the value i has colours[i]. A page draws such cells itself."""
    count = len(colours)
    scale = [[(i + edge) / count, colour] for i, colour in enumerate(colours) for edge in (0, 1)]
    return dict(colorscale=scale, zmin=-0.5, zmax=count - 0.5, showscale=False, meta="cells")


def row_bars(**settings: Any) -> Trace:
    return dict(type="bar", orientation="h", hoverinfo="text") | settings


def rectangle(left: float, top: float, right: float, bottom: float) -> list[Point]:
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]


def lines(points: Sequence[Point], line: Mapping[str, Any], name: str = "") -> Trace:
    """Through points, with a break at each GAP. With a name, they are in the legend."""
    xs, ys = [x for x, _ in points], [y for _, y in points]
    legend = dict(name=name, showlegend=bool(name and points))
    return dict(type="scatter", x=xs, y=ys, mode="lines", line=line, hoverinfo="skip", **legend)


def outline(points: Sequence[Point], line: Mapping[str, Any], name: str = "") -> Trace:
    """Lines that follow the user's clicks. As a shape, they move without a redraw of the rest."""
    return lines(points, line, name) | dict(type="outline")


def swatch(name: str, colour: str) -> Trace:
    """A legend entry for a colour that a heatmap or a bar uses."""
    marker = dict(symbol="square", size=13, color=colour)
    return dict(type="scatter", x=[None], y=[None], mode="markers", marker=marker, name=name)


def axis(title: str, **settings: Any) -> dict[str, Any]:
    heading = dict(text=title, standoff=6, font=dict(size=13))
    grid = dict(
        gridcolor=BLANK, zeroline=False, ticks="", tickfont=dict(size=12), ticklabelstandoff=3
    )
    return dict(title=heading, fixedrange=True, automargin=True, **grid) | settings


def hidden_axis(start: float, stop: float) -> dict[str, Any]:
    return dict(visible=False, fixedrange=True, range=[start, stop])


def margins(left: int, top: int, bottom: int) -> dict[str, Any]:
    """Fixed margins in pixels. Letting plotly find them makes it draw the figure twice."""
    return dict(l=left, r=8, t=top, b=bottom, pad=2, autoexpand=False)


def figure(
    traces: Iterable[Trace],
    height: int,
    title: str = "",
    tiling: Tiling | None = None,
    **layout: Any,
) -> go.Figure:
    """A figure from plain dictionaries; with a tiling, its title says whose tiling it draws.

    Plotly's validation costs more than the drawing, so it is off: write nested dictionaries in
    full (`marker=dict(color=...)`, `title=dict(text=...)`), without its underscore shorthand.
    """
    whose = f"<i>{FIDELITY_WORDS[tiling.fidelity]}</i>" if tiling else ""
    heading = " · ".join(filter(None, [f"<b>{title}</b>" if title else "", whose]))
    defaults: dict[str, Any] = dict(
        height=height,
        margin=dict(l=8, r=8, t=34 if heading else 8, b=8),
        title=dict(text=heading, x=0, y=1, pad=dict(t=10), yanchor="top", font=dict(size=14)),
        legend=dict(orientation="h", x=0, y=0, yref="container", yanchor="bottom"),
        font=dict(size=13, family='"Source Sans", sans-serif'),
        paper_bgcolor=CLEAR,
        plot_bgcolor=CLEAR,
        hovermode="closest",
        hoverlabel=dict(align="left", bgcolor="white", bordercolor=MUTED, font=dict(color=INK)),
        dragmode=False,
    )
    data, layout = [_unshared(trace) for trace in traces], _unshared(layout)
    if "yaxis" in layout:  # else plotly measures all of its labels again for each one
        layout["yaxis"]["ticklabeloverflow"] = "allow"
    for trace in data:
        if trace["type"] == "outline":
            layout["shapes"] = [*layout.get("shapes", ()), _shape(trace)]
            trace.update(type="scatter", x=[None], y=[None])  # its entry in the legend
    # Filled in afterwards, since the constructor would copy each list twice, item by item.
    kinds = [dict(type=trace["type"]) for trace in data]
    made = go.Figure(kinds, dict(template={}), _validate=False)
    for held, trace in zip(made._data, data, strict=True):
        held.update(trace)
    made._layout.clear()  # no template, so that text takes the page's colour
    made._layout.update(defaults | layout)
    return made


def bar_chart(bars: Trace, longest: float, title: str, tiling: Tiling | None = None) -> go.Figure:
    """A named bar a row, from the top down, with its text after its end."""
    traces = [row_bars(textposition="outside", **bars)]
    x, y = hidden_axis(0, longest), axis("", autorange="reversed", showgrid=False)
    return figure(traces, 50 + 32 * len(bars["x"]), title, tiling, xaxis=x, yaxis=y)


def _unshared(part: Any) -> Any:
    """Plotly edits a figure's dictionaries in place, and ours may be constants or cached."""
    if isinstance(part, dict):
        return {key: _unshared(value) for key, value in part.items()}
    if isinstance(part, list) and part and isinstance(part[0], dict):
        return [_unshared(each) for each in part]
    return part.tolist() if isinstance(part, np.ndarray) else part


def _shape(trace: Trace) -> dict[str, Any]:
    xs, ys = trace["x"], trace["y"]
    moves = ("M" if before is None else "L" for before in [None, *xs])
    path = "".join(f"{to}{x},{y}" for to, x, y in zip(moves, xs, ys, strict=False) if x is not None)
    return dict(type="path", path=path, line=trace["line"], xref="x", yref="y")


def as_dict(made: go.Figure) -> dict[str, Any]:
    """The figure's own dictionaries, which `to_dict` would copy."""
    return dict(data=made._data, layout=made._layout)


@lru_cache(maxsize=4096)  # wrapping is a quarter of a figure's cost
def hover_text(*sentences: str) -> str:
    return "<br>".join(escape(line, quote=False) for each in sentences for line in wrap(each, 64))
