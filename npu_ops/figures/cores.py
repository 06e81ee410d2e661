"""How an output is shared out: the map of cores, their loads, and sweeps."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, duration
from npu_ops.figures import cells, theme
from npu_ops.figures.theme import Trace
from npu_ops.figures.window import Window, axis_names, spread, window
from npu_ops.improving.offers import Advice
from npu_ops.sweeping import Point

PROBES = 64
TIME_COLOUR = "#30a46c"


def check_kind(plan: Plan[Any], kind: type, words: str) -> None:
    """For a figure that suits one family of operators."""
    if not isinstance(plan.case, kind):
        raise CaseError(f"this figure is for {words}, not for {plan.case.op}")


def tiling_of(plan: Plan[Any]) -> Tiling:
    if plan.tiling is None or not plan.outputs or min(plan.output.shape, default=1) <= 0:
        raise CaseError(f"this plan has no tiles to draw: {plan.summary}")
    return plan.tiling


def owners(tiling: Tiling, shown: Window) -> tuple[Array, Array]:
    """The core (-1 for none) and the iteration of each cell."""
    core, iteration = (np.broadcast_to(a, shown.counts) for a in tiling.tiles.owner(shown.indices))
    owned = (core >= 0) & shown.inside
    return np.where(owned, core, -1), np.where(owned, iteration, -1)


def most_varied_axes(plan: Plan[Any]) -> tuple[int, int] | None:
    """The two axes that end in a tail or a gap, or else along which the core changes most."""
    tiling, shape = tiling_of(plan), plan.output.shape
    if len(shape) < 3:
        return None

    def variety(axis: int) -> tuple[int, ...]:
        line = np.array(spread(shape[axis], PROBES))
        core, iteration = tiling.tiles.owner([line * (a == axis) for a in range(len(shape))])
        places = list(zip(core.tolist(), iteration.tolist(), strict=True))
        ends = {place[0] < 0 or tiling.tiles.tile(*place).tail for place in (places[0], places[-1])}
        return len(ends), len(set(core.tolist())), len(set(places)), min(shape[axis], 8), axis

    down, across = sorted(sorted(range(len(shape)), key=variety)[-2:])
    return down, across


def overview(plan: Plan[Any], focus: Sequence[int] | None = None) -> Window:
    name, shape, _ = plan.output
    return window(
        shape, axis_names(plan, name, len(shape)), focus, most_varied_axes(plan), overview=True
    )


def core_map(
    plan: Plan[Any],
    shown: Window | None = None,
    selected: Sequence[int] | None = None,
    room: int = cells.ROOM,
) -> go.Figure:
    """The output coloured and numbered by core, with tile edges, tails and a tiling's faults."""
    tiling, shown = tiling_of(plan), shown or overview(plan)
    *layers, pointer = _core_layers(plan, shown)
    title = f"Core of each {plan.output.name}{shown.describe()}"
    layers += [cells.selection(shown, selected), pointer]
    return cells.cell_figure(shown, layers, title, tiling, room)


class Ownership(NamedTuple):
    """Whose each cell of a window on the output is."""

    core: Array  # -1 for none
    tile: Array  # a number that the cells of one tile share
    tail: Array
    words: list[str]  # for hover text, row by row

    @property
    def colours(self) -> Array:
        """Indices into the cores' colours, and one past them for no core."""
        return np.where(self.core < 0, len(theme.CORES), self.core % len(theme.CORES))


@lru_cache(maxsize=32)
def ownership(plan: Plan[Any], shown: Window) -> Ownership:
    if (tiling := plan.tiling) is None:
        none = np.full(shown.counts, -1)
        return Ownership(none, none, none > 0, ["in no tile"] * none.size)
    core, iteration = owners(tiling, shown)
    places = list(zip(core.ravel().tolist(), iteration.ravel().tolist(), strict=True))
    numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
    tails = {place for place in numbers if place[0] >= 0 and tiling.tiles.tile(*place).tail}
    words = [
        f"core {c}, iteration {i}{', a tail' * ((c, i) in tails)}" if c >= 0 else "never written"
        for c, i in places
    ]
    tile = np.reshape([numbers[place] for place in places], shown.counts)
    return Ownership(core, tile, np.reshape([p in tails for p in places], shown.counts), words)


def borders(keys: Array, shown: Window, width: float, name: str = "") -> Trace:
    """Edges between tiles or cores. A sample that is coarser than they are gets none."""
    if shown.sampled and keys.size > 1:
        changes = [np.diff(keys, axis=axis) != 0 for axis in (0, 1) if keys.shape[axis] > 1]
        keys = keys * (min(change.mean() for change in changes) < 0.75)
    return cells.edges(keys, theme.EDGE, width, name)


@lru_cache(maxsize=32)
def _core_layers(plan: Plan[Any], shown: Window) -> list[Trace]:
    """All that a click leaves as it is."""
    whose, name = ownership(plan, shown), plan.output.name
    pairs = zip(shown.labels(), whose.words, strict=True)
    return [
        cells.fill(shown, whose.colours, [*theme.CORES, theme.BLANK]),
        cells.hatch(whose.tail, "tail", "tail tile"),
        cells.hatch((whose.core < 0) & shown.inside, "fault", "never written"),
        cells.edges(_overlaps(plan, shown), theme.FAULT, 4, "written twice"),
        borders(whose.tile, shown, 1, "tile edge"),
        borders(whose.core, shown, 3, "core edge"),
        cells.labels(shown, core_numbers(whose.core)),
        cells.pointer(shown, [f"{name}{index}<br>{words}" for index, words in pairs]),
    ]


def _overlaps(plan: Plan[Any], shown: Window) -> Array:
    found = [f.place.get("region", ()) for f in plan.findings if f.id == "overlap"]
    return shown.mask(tuple(box for region in found for box in region))


def core_numbers(core: Array) -> list[str]:
    """Every cell's core or, where that would crowd, only the corner of each patch."""
    corner = (np.diff(core, axis=0, prepend=-1) != 0) & (np.diff(core, axis=1, prepend=-1) != 0)
    shown = (core >= 0) & (corner | (core.size <= 128))
    return [str(c) if show else "" for c, show in zip(core.flat, shown.flat, strict=True)]


def core_loads(plan: Plan[Any], selected: int | None = None) -> go.Figure:
    """Output elements that each core stores; a cross marks an idle core."""
    tiling = tiling_of(plan)
    cores = range(len(tiling.counts))
    stored = [tiling.tiles.stored(core) for core in cores]
    bars = dict(
        type="bar",
        x=list(cores),
        y=stored,
        marker=dict(
            color=[theme.core_colour(core) for core in cores],
            line=dict(color=theme.SELECTED, width=[3 * (core == selected) for core in cores]),
        ),
        hovertext=[
            f"core {c}: {count(tiling.counts[c], 'tile')}, {count(stored[c], 'element')}"
            for c in cores
        ],
        hoverinfo="text",
        showlegend=False,
    )
    every = range(max(tiling.chip_cores, len(cores)))
    idle = [core for core in every if core not in cores or not tiling.counts[core]]
    crosses = dict(
        type="scatter",
        x=idle,
        y=[0] * len(idle),
        mode="markers",
        marker=dict(symbol="x", color=theme.MUTED, size=8),
        cliponaxis=False,
        name="idle core",
        showlegend=True,
        hovertemplate="core %{x} is idle<extra></extra>",
    )
    xaxis = theme.axis("core", range=[-0.6, len(every) - 0.4], tickformat="d", showgrid=False)
    yaxis = theme.axis("output elements", rangemode="tozero", dtick=1 if max(stored) < 5 else None)
    traces = [bars, crosses] if idle else [bars]
    return theme.figure(
        traces,
        260,
        "Load of each core",
        tiling,
        xaxis=xaxis,
        yaxis=yaxis,
        margin=theme.margins(64, 34, 72 if idle else 46),
    )


def gains_figure(advice: Advice) -> go.Figure:
    """The estimated time before, and with each offer."""
    times = [advice.estimate_us or 0, *(offer.estimate_us for offer in advice.offers)]
    bars: Trace = dict(
        type="bar",
        orientation="h",
        x=times,
        y=["Before", *(f"Offer {number}" for number in range(1, len(times)))],
        text=list(map(duration, times)),
        textposition="outside",
        hoverinfo="y+text",
        marker=dict(color=[theme.MUTED, *[TIME_COLOUR] * len(advice.offers)]),
        showlegend=False,
    )
    return theme.figure(
        [bars],
        80 + 22 * len(times),
        "Estimated time: shorter is better",
        None,
        xaxis=theme.axis("", range=[0, 1.1 * max(times)], visible=False),
        yaxis=theme.axis("", autorange="reversed"),
    )


def sweep_figure(points: Sequence[Point], label: str, now: int, tiling: Tiling | None) -> go.Figure:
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
        common | dict(y=[p.time_us for p in points], yaxis="y3", line=dict(color=TIME_COLOUR)),
    ]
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
