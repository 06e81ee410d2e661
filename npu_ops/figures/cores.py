"""How an output is shared out: the map of cores, one core's tiles, and their loads."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import bounds, box_text, size
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan, check_plan
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.figures import cells, theme
from npu_ops.figures.split import MAX_ELEMENTS, MergedWindow, split
from npu_ops.figures.theme import Trace
from npu_ops.figures.window import Window, axis_names, spread, window

PROBES = 64
LISTED_TILES = 16


def check_kind(plan: Plan[Any], kind: type, words: str) -> None:
    """For a figure that suits one family of operators."""
    check_plan(plan)
    if not isinstance(plan.case, kind):
        raise CaseError(f"this figure is for {words}, not for {plan.case.op}")


def tiling_of(plan: Plan[Any]) -> Tiling:
    check_plan(plan)
    if plan.tiling is None or not plan.outputs or min(plan.output.shape, default=1) <= 0:
        raise CaseError(f"this plan has no tiles to draw: {plan.summary}")
    plan.tiling.check_tiles()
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


def overview(plan: Plan[Any]) -> Window:
    name, shape, _ = plan.output
    names = axis_names(plan, name, len(shape))
    return window(shape, names, axes=most_varied_axes(plan), overview=True)


@lru_cache(maxsize=32)
def whole_output(plan: Plan[Any]) -> Window:
    """Element by element where they all fit in one plane of cells, and else in blocks."""
    plane, elements = overview(plan), prod(plan.output.shape)
    if plane.inside.sum() == elements or elements >= MAX_ELEMENTS:
        return plane
    return split(plan, tiling_of(plan).tiles)


def core_map(
    plan: Plan[Any],
    shown: Window | None = None,
    selected: Sequence[int] | None = None,
    room: int = cells.ROOM,
    width: int = cells.WIDTH,
) -> go.Figure:
    """The output coloured and numbered by core, with tile edges, tails and a tiling's faults."""
    tiling, shown = tiling_of(plan), shown or whole_output(plan)
    *layers, pointer = _core_layers(plan, shown)
    name = plan.output.name
    part = name + shown.describe()
    title = f"All of {part}, by core" if isinstance(shown, MergedWindow) else f"{part}, by core"
    layers += [cells.selection(shown, selected), pointer]
    return cells.cell_figure(shown, layers, title, tiling, room, width=width)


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
    if isinstance(shown, MergedWindow) and shown.sampled:  # tiles and tails would be mere noise
        tiles, width, numbers = [], 1.5, _central_numbers(whose.core)
    else:
        tiles = [
            cells.hatch(whose.tail, "tail", "tail tile"),
            borders(whose.tile, shown, 1, "tile edge"),
        ]
        width, numbers = 3, cells.labels(shown, core_numbers(whose.core))
    return [
        cells.fill(shown, whose.colours, [*theme.CORES, theme.BLANK]),
        *tiles,
        cells.hatch((whose.core < 0) & shown.inside, "fault", "never written"),
        borders(whose.core, shown, width, "core edge"),
        cells.edges(_overlaps(plan, shown), theme.FAULT, 4, "written twice"),
        numbers,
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


def _central_numbers(core: Array) -> Trace:
    """Each core's number once, in the middle of its widest patch."""
    numbers, places = np.unique(core[core >= 0]).tolist(), []
    for number in numbers:
        runs = cells.runs(core == number)
        widest = max(stop - start for _, start, stop in runs)
        runs = [run for run in runs if run[2] - run[1] == widest]
        down = (0.35, 0.65)[number % 2] if widest <= 3 else 0.5  # narrow neighbours take turns
        row, start, stop = runs[int(len(runs) * down)]
        places.append(((start + stop - 1) / 2, row))
    x, y = np.reshape(places, (-1, 2)).T
    return cells.text_at(x, y, list(map(str, numbers)))


def listed_tiles(tiles: int, iteration: int) -> list[int]:
    """The iterations around one, with the first and the last, which is where a tail is."""
    first = max(min(iteration - LISTED_TILES // 2, tiles - LISTED_TILES), 0)
    return sorted({0, *range(first + 1, min(first + LISTED_TILES, tiles) - 1), tiles - 1})


def core_tiles(plan: Plan[Any], core: int = 0, iteration: int = 0) -> go.Figure:
    """A bar for each tile of one core, as long as what it stores. `customdata` is its iteration."""
    tiling, name = tiling_of(plan), plan.output.name
    if not 0 <= core < len(tiling.counts) or not tiling.counts[core]:
        raise CaseError(f"core {core} has no tiles to draw")
    listed = listed_tiles(tiling.counts[core], iteration)
    tiles = [tiling.tiles.tile(core, each) for each in listed]
    sizes = [size(tile.output) for tile in tiles]
    longest, colour = max(*sizes, 1), theme.core_colour(core)
    words = [
        f"{name}{box_text(bounds(tile.output))}, {count(stored, 'element')}"
        + " of it" * (stored < size([bounds(tile.output)]))
        + ", a tail" * tile.tail
        if stored
        else "stores nothing"
        for tile, stored in zip(tiles, sizes, strict=True)
    ]
    rows = list(range(len(listed)))
    bars: Trace = dict(type="bar", orientation="h", y=rows, showlegend=False)
    tails = theme.pattern("tail", colour) | dict(shape=["/" * tile.tail for tile in tiles])
    outline = dict(color=theme.SELECTED, width=[3 * (each == iteration) for each in listed])
    traces = [
        bars | dict(x=sizes, marker=dict(color=colour, pattern=tails), hoverinfo="skip"),
        bars
        | dict(x=[longest * 3] * len(rows), marker=dict(color=theme.CLEAR, line=outline))
        | dict(customdata=listed, hovertext=words, hoverinfo="text"),
        dict(type="scatter", mode="text", x=[longest * 1.04] * len(rows), y=rows, text=words)
        | dict(textposition="middle right", hoverinfo="skip", showlegend=False),
    ]
    yaxis = theme.axis("iteration", tickvals=rows, ticktext=[f"{each:,}" for each in listed])
    return theme.figure(
        traces,
        26 * max(len(rows), 3) + 42,
        f"Core {core}'s {count(tiling.counts[core], 'tile')}",
        tiling,
        barmode="overlay",
        xaxis=theme.hidden_axis(-0.01 * longest, 3.01 * longest),
        yaxis=yaxis | dict(range=[max(len(rows), 3) - 0.5, -0.5], showgrid=False),
        margin=theme.margins(8 * len(yaxis["ticktext"][-1]) + 34, 34, 8),
    )


def core_loads(plan: Plan[Any], selected: int | None = None, tallest: int = 0) -> go.Figure:
    """Output elements that each core stores; a cross marks an idle core.

    `tallest` is the busiest core's of another plan, whose figure is to have the same scale.
    """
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
    top = max(*stored, tallest, 1)
    yaxis = theme.axis("output elements", range=[0, 1.05 * top], dtick=1 if top < 5 else None)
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
