"""Where an output's bad elements lie: over its cells, over its tiles, and by one coordinate."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import borders, core_numbers, ownership
from npu_ops.figures.window import Window
from npu_ops.verification.spots import Spots

MOST_CORES = 48  # columns of the tile map
MOST_TURNS = 16  # its rows
MOST_BARS = 64
BAD = "#ffe3e3"  # under the fault's hatching
TOLERATED = "#e0a100"  # in place of red, where the judge passes the output all the same


def mismatch_map(
    plan: Plan[Any],
    name: str,
    shown: Window,
    bad: Array,
    details: Sequence[str],
    selected: Sequence[int] | None = None,
    passed: bool = False,
) -> go.Figure:
    """Bad cells over the colours of their cores, with tile edges. `details` adds to each hover."""
    tiling, bad = plan.tiling, bad & shown.inside
    whose = ownership(plan, shown)
    places = zip(shown.labels(), details, whose.words, strict=True)
    hovers = [f"{name}{index}{detail}<br>{words}" for index, detail, words in places]
    colours = [
        *(theme.faded(colour, 0.8) for colour in theme.CORES),
        theme.BLANK,
        TOLERATED if passed else BAD,
    ]
    layers = [
        cells.fill(shown, np.where(bad, len(colours) - 1, whose.colours), colours),
        cells.hatch(bad, "halo", "off, but passed") if passed else cells.hatch(bad, "fault", "bad"),
        borders(whose.tile, shown, 1, "tile edge"),
        borders(whose.core, shown, 3, "core edge"),
        cells.labels(shown, core_numbers(whose.core)),
        cells.selection(shown, selected),
        cells.pointer(shown, hovers),
    ]
    title = (
        f"{name}{shown.describe()}, which passed"
        if passed
        else f"Bad values of {name}{shown.describe()}"
    )
    return cells.cell_figure(shown, layers, title, tiling, 340, width=2 * cells.WIDTH // 3)


def tile_map(spots: Spots, tiling: Tiling, total: int, passed: bool = False) -> go.Figure:
    """Every tile of the launch, binned to fit. A point's customdata is a bad element in it."""
    colour = TOLERATED if passed else theme.FAULT
    shades = theme.BLANK, theme.faded(colour, 0.4), theme.faded(colour, 0.7), colour
    counts, (core, turn) = np.array(tiling.counts), spots.owners
    wide, tall = cdiv(counts.size, MOST_CORES), cdiv(int(counts.max()), MOST_TURNS)
    shape = cdiv(int(counts.max()), tall), cdiv(counts.size, wide)
    cell = (turn // tall * shape[1] + core // wide)[core >= 0]
    used, first, bad = np.unique(cell, return_index=True, return_counts=True)
    turns = np.maximum.reduceat(counts, np.arange(0, counts.size, wide))
    kinds = np.where(np.arange(shape[0])[:, None] * tall < turns, 0, len(shades))
    kinds.flat[used] = np.ceil(bad / bad.max(initial=1) * (len(shades) - 1))
    rows, columns = np.divmod(used, shape[1])
    scale = total / spots.positions.size
    hovers = [
        f"core {_bin(column, wide)}, iteration {_bin(row, tall)}<br>"
        f"{'about ' * (scale > 1)}{round(times * scale):,} bad"
        for row, column, times in zip(rows.tolist(), columns.tolist(), bad.tolist(), strict=True)
    ]
    colours = theme.palette([*shades, theme.CLEAR])
    filled = dict(type="heatmap", z=kinds.astype(np.uint8), xgap=2, ygap=2, hoverinfo="skip")
    crosses = np.where((kinds > 0) & (kinds < len(shades)), "×", "")
    traces = [
        cells.written(filled | colours, crosses, 13),
        cells.markers(columns, rows, hovers)
        | dict(customdata=spots.positions[core >= 0][first].tolist()),
    ]
    x = cells.ticks("core", range(0, counts.size, wide)) | dict(range=[-0.5, shape[1] - 0.5])
    y = cells.ticks("iteration", range(0, shape[0] * tall, tall), 8)
    y |= dict(range=[shape[0] - 0.5, -0.5])
    return theme.figure(
        traces,
        250,
        "Tiles with bad values",
        tiling,
        xaxis=x,
        yaxis=y,
        margin=theme.margins(8 * len(y["ticktext"][-1]) + 30, 34, 46),
    )


def _bin(number: int, width: int) -> str:
    return str(number) if width == 1 else f"{number * width}..{(number + 1) * width - 1}"


def breakdown(
    counts: Mapping[int, int], extent: int, label: str, passed: bool = False
) -> go.Figure:
    """Bad values at each of range(extent), in at most MOST_BARS bars."""
    width = cdiv(extent, MOST_BARS)
    heights = np.zeros(cdiv(extent, width), np.int64)
    np.add.at(heights, np.array(list(counts), np.int64) // width, list(counts.values()))
    bars = dict(
        type="bar",
        x=list(range(heights.size)),
        y=heights,
        marker=dict(color=TOLERATED if passed else theme.FAULT),
        hovertext=[f"{label} {_bin(at, width)}: {bad:,} bad" for at, bad in enumerate(heights)],
        hoverinfo="text",
    )
    x = cells.ticks(label, range(0, extent, width), 8) | dict(range=[-0.6, heights.size - 0.4])
    y = theme.axis("bad values", dtick=1 if heights.max() < 5 else None)
    return theme.figure([bars], 210, xaxis=x, yaxis=y, margin=theme.margins(60, 8, 46))
