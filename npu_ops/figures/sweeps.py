"""One case against its neighbours: a sweep of one extent, and faster tilings."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import plotly.graph_objects as go

from npu_ops.core.tiling import Tiling
from npu_ops.core.words import duration
from npu_ops.figures import theme
from npu_ops.figures.theme import Trace
from npu_ops.improving.offers import Advice
from npu_ops.sweeping import SweepPoint


def sweep_figure(
    points: Sequence[SweepPoint], label: str, now: int, tiling: Tiling | None
) -> go.Figure:
    """Estimated time, working cores and the busiest core's load, over bands of templates."""
    xs = [point.value for point in points]
    hovers = [
        f"{label} = {p.value}: {p.route}"
        + (
            f"<br>{p.cores} cores; busiest: {p.tiles:,} tiles, {p.elements:,} elements"
            if p.cores
            else ""
        )
        + (f"<br>an estimated {duration(p.time_us)}" if p.time_us else "")
        + (f"<br><b>Faulty:</b> {', '.join(p.faults)}" if p.faults else "")
        for p in points
    ]
    common: Trace = dict(
        type="scatter", x=xs, mode="lines+markers", hovertext=hovers, hoverinfo="text"
    )
    common |= dict(showlegend=False, marker=dict(size=7))
    traces = [
        common | dict(y=[p.cores or 0 for p in points], line=dict(shape="hvh", color=theme.ACCENT)),
        common
        | dict(y=[p.elements for p in points], yaxis="y2", line=dict(shape="hvh", color="#e8893a")),
        common | dict(y=[p.time_us for p in points], yaxis="y3", line=dict(color=theme.GOOD)),
    ]
    if faulty := [p for p in points if p.faults]:
        cross = dict(symbol="x", color=theme.FAULT, size=11)
        traces.append(
            dict(type="scatter", x=[p.value for p in faulty], y=[p.cores or 0 for p in faulty])
            | dict(mode="markers", marker=cross, name="your tiling is faulty", hoverinfo="skip")
        )
    half = (xs[-1] - xs[0]) / max(len(xs) - 1, 1) / 2 or 0.5
    routes = list(dict.fromkeys(point.route for point in points))
    shapes = [
        _upright(now, now, line=dict(color=theme.SELECTED, dash="dot", width=2)) | dict(type="line")
    ]
    for route, group in groupby(points, lambda point: point.route):
        values = [point.value for point in group]
        colour = theme.faded(theme.core_colour(routes.index(route)), 0.22)
        shapes.append(
            _upright(values[0] - half, values[-1] + half, fillcolor=colour, line=dict(width=0))
        )
    traces += [
        theme.swatch(route, theme.faded(theme.core_colour(i), 0.6))
        for i, route in enumerate(routes)
    ]
    return theme.figure(
        traces,
        520,
        "The dotted line is this case",
        tiling,
        shapes=shapes,
        xaxis=theme.axis(label, anchor="y2", range=[xs[0] - half, xs[-1] + half]),
        yaxis=theme.axis("working cores", domain=[0.35, 0.63], rangemode="tozero"),
        yaxis3=theme.axis("estimated µs", domain=[0.7, 1], rangemode="tozero"),
        yaxis2=theme.axis("busiest core's<br>elements", domain=[0, 0.28], rangemode="tozero"),
    )


def _upright(x0: float, x1: float, **style: Any) -> dict[str, Any]:
    return dict(type="rect", x0=x0, x1=x1, y0=0, y1=1, yref="paper", layer="below", **style)


def gains_figure(advice: Advice) -> go.Figure:
    """The estimated time before, and with each offer."""
    times = [advice.estimate_us or 0, *(offer.estimate_us for offer in advice.offers)]
    bars = dict(
        x=times,
        y=["Before", *(f"Offer {number}" for number in range(1, len(times)))],
        text=list(map(duration, times)),
        hoverinfo="y+text",
        marker=dict(color=[theme.MUTED, *[theme.GOOD] * len(advice.offers)]),
    )
    return theme.bar_chart(bars, 1.1 * max(times), "Estimated time: shorter is better")
