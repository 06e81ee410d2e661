"""Adaptive windows: along each axis, over a slice, and one window with its winner."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Box, Span, box_text, extents
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan, check_plan
from npu_ops.core.words import count, span
from npu_ops.figures import cells, theme
from npu_ops.figures.theme import Trace
from npu_ops.figures.window import Window, axis_names, window
from npu_ops.ops.pool.case import Problem, problem_of
from npu_ops.ops.pool.windows import Windows, adaptive

SIZE_SHADES = ("#e3ecf8", "#bdd5f2", "#97bdec", "#72a6e6")  # by how many axes have a long window
SHARED_SHADES = ("#eef1f5", "#d3d9e2", "#b4bdca")  # by the windows that hold an input
WINNER = "#8fd6a4"
WINDOWS_SHOWN = 20  # along one axis
READABLE = 16  # cells along a side that leave room for their numbers
PLANE_ROWS, PLANE_COLUMNS = 8, 20  # of the picture of one window


def _around(centre: int, within: Span, most: int) -> Span:
    start = max(min(centre - most // 2, within[1] - most), within[0])
    return start, min(start + most, within[1])


def _drawable(plan: Plan[Any], selected: Sequence[int] | None) -> tuple[Problem, Sequence[int]]:
    check_plan(plan)
    if plan.case.op != "adaptive_max_pool3d" or plan.error or not prod(plan.output.shape):
        raise CaseError(f"this plan has no pooling windows to draw: {plan.summary}")
    return problem_of(plan), selected or [0] * len(plan.output.shape)


def window_sizes(
    plan: Plan[Any], shown: Window | None = None, selected: Sequence[int] | None = None
) -> go.Figure:
    """The output, each cell labelled with the size of its window and darker where it is larger."""
    problem, focus = _drawable(plan, selected)
    shape = problem.output_shape
    shown = shown or window(shape, axis_names(plan, "y", len(shape)), focus, cells=READABLE**2)
    boxes = list(map(problem.window, shown.places()))
    sizes = [extents(box[-3:]) for box in boxes]
    shortest = [windows.of(0)[1] for windows in problem.windows]
    kinds = [sum(map(int.__gt__, size, shortest)) for size in sizes]
    hovers = [
        f"y{index}<br>the maximum of x{box_text(box)}<br>{' × '.join(map(str, size))} inputs"
        for index, box, size in zip(shown.labels(), boxes, sizes, strict=True)
    ]
    words = [str(prod(size)) * (shown.counts[1] <= READABLE) for size in sizes]
    layers = [
        cells.written(cells.fill(shown, np.reshape(kinds, shown.counts), SIZE_SHADES), words),
        cells.selection(shown, selected),
        cells.pointer(shown, hovers),
    ]
    title = f"y{shown.describe()}: inputs in each window"
    return cells.cell_figure(shown, layers, title, aspect=1, width=2 * cells.WIDTH // 5)


def input_slice(problem: Problem, output: Window, focus: Sequence[int]) -> Window:
    """The input over the same two axes as `output`, centred on `focus`."""
    origin, counts = list(focus), []
    for axis in output.axes:
        origin[axis], stop = _around(focus[axis], (0, problem.shape[axis]), READABLE)
        counts.append(stop - origin[axis])
    return replace(output, shape=problem.shape, origin=tuple(origin), counts=(counts[0], counts[1]))


def readers(problem: Problem, index: Sequence[int]) -> Box:
    """The outputs whose windows hold an input: the adaptive rule, with the two sizes swapped."""
    swapped = map(adaptive, problem.outputs, problem.inputs)
    return (*((i, i + 1) for i in index[:-3]), *map(Windows.of, swapped, index[-3:]))


def _short(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".") if abs(value) < 10 else f"{value:.3g}"


def windows_over_slice(
    problem: Problem,
    shown: Window,
    selected: Sequence[int],
    values: Array | None = None,
    winner: Sequence[int] | None = None,
) -> go.Figure:
    """A slice of the input: the selected output's window, its winner, and what windows share."""
    places = shown.places()
    boxes = [readers(problem, place) for place in places]
    sharing = [prod(extents(box)[axis] for axis in shown.axes) for box in boxes]
    shades = np.minimum(np.reshape(sharing, shown.counts), len(SHARED_SHADES)) - 1
    lit = shown.mask((problem.window(selected),))
    won = np.reshape([place == winner for place in places], shown.counts)
    numbers = [None] * len(places) if values is None else values.ravel().tolist()
    hovers = [
        f"x{list(place)}{'' if value is None else f' = {value:.7g}'}<br>read by y{box_text(box)}"
        for place, value, box in zip(places, numbers, boxes, strict=True)
    ]
    colours = (*SHARED_SHADES, theme.LIT, WINNER)
    words = ["" if value is None else _short(value) for value in numbers]
    layers = [
        cells.written(cells.fill(shown, np.where(lit, 3 + won, shades), colours), words),
        cells.outline(lit, theme.SELECTED, 3.5, "window"),
        cells.outline(won, theme.GOOD, 3, "winner"),
        cells.pointer(shown, hovers),
    ]
    title = f"x{shown.describe()}" + ": darker where windows overlap" * bool(shades.any())
    return cells.cell_figure(shown, layers, title, width=3 * cells.WIDTH // 5)


def around_winner(box: Box, winner: Sequence[int]) -> Box:
    """As much of a window as one row of planes can show."""
    d, h, w = winner[-3:]
    columns = _around(w, box[-1], PLANE_COLUMNS)
    planes = _around(d, box[-3], (PLANE_COLUMNS + 1) // (columns[1] - columns[0] + 1))
    return (*box[:-3], planes, _around(h, box[-2], PLANE_ROWS), columns)


def window_planes(box: Box, values: Array, winner: Sequence[int]) -> go.Figure:
    """The planes of `box` side by side, with the winner and its ties marked."""
    planes, rows, columns = extents(box[-3:])
    grid = (rows, planes * (columns + 1) - 1)
    shown = Window((box[-2][1], grid[1]), ("H", "W"), (0, 1), (box[-2][0], 0), grid, (1, 1))
    volume = values.reshape(planes, rows, columns)
    best = volume[tuple(at - start for at, (start, _) in zip(winner[-3:], box[-3:], strict=True))]
    kinds, words, hovers = np.zeros(grid, int), np.full(grid, "", object), np.full(grid, "", object)
    for d, h, w in np.ndindex(volume.shape):
        place = [
            start + step for (start, _), step in zip(box, (0, 0, d, h, w)[-len(box) :], strict=True)
        ]
        cell, value = (h, d * (columns + 1) + w), float(volume[d, h, w])
        tied = value == best or (np.isnan(value) and np.isnan(best))
        kinds[cell] = 3 if place == list(winner) else 1 + tied
        words[cell], hovers[cell] = _short(value), f"x{place} = {value:.7g}"
    layers = [
        cells.fill(shown, kinds, (theme.CLEAR, theme.LIT, theme.LIT, WINNER)),
        cells.labels(shown, words.ravel().tolist()),
        cells.edges(kinds == 2, theme.GOOD, 2, "equal, but loses the tie", "dot"),
        cells.edges(kinds == 3, theme.GOOD, 3, "winner"),
        cells.pointer(shown, hovers.ravel().tolist()),
    ]
    figure = cells.cell_figure(shown, layers, f"x{box_text(box)}, plane by plane", room=240)
    marks = [(d, w) for d in range(planes) for w in range(columns)]
    figure.layout.xaxis.tickvals = [d * (columns + 1) + w for d, w in marks]
    figure.layout.xaxis.ticktext = [
        str(box[-1][0] + w) + f"<br><b>D = {box[-3][0] + d}</b>" * (w == (columns - 1) // 2)
        for d, w in marks
    ]
    return figure


def axis_windows(plan: Plan[Any], selected: Sequence[int] | None = None) -> go.Figure:
    """For D, H and W, each output's window as a bar over the inputs that it covers."""
    problem, focus = _drawable(plan, selected)
    strips = [_strip(problem, axis, focus[axis - 3]) for axis in range(3)]
    heights = [22 * lanes + 64 for _, lanes, _ in strips]
    traces, layout, top, total = [], {}, 1.0, sum(heights)
    for axis, ((bars, lanes, covered), height) in enumerate(zip(strips, heights, strict=True)):
        suffix = str(axis + 1) if axis else ""
        traces += [bar | dict(xaxis=f"x{suffix}", yaxis=f"y{suffix}") for bar in bars]
        name = f"{'DHW'[axis]}: {problem.inputs[axis]:,} to {problem.outputs[axis]:,}"
        each = dict(dtick=1) if covered[1] - covered[0] <= 40 else dict(tickformat="d")
        ends = [covered[0] - 0.5, covered[1] - 0.5]
        layout[f"xaxis{suffix}"] = theme.axis("", range=ends, anchor=f"y{suffix}", **each)
        layout[f"yaxis{suffix}"] = theme.axis(
            "",
            domain=[max(top - (height - 40) / total, 0), top],
            range=[-1.5, lanes - 0.5],
            tickvals=[-1, (lanes - 1) / 2],
            ticktext=["inputs", f"<b>{name}</b>"],
            showgrid=False,
        )
        top -= height / total
    keys = [("shorter window", SIZE_SHADES[1]), ("longer window", SIZE_SHADES[3])]
    traces += [theme.swatch(*key) for key in (*keys, ("selected", theme.LIT))]
    return theme.figure(traces, total + 50, "", None, barmode="overlay", **layout)


def _strip(problem: Problem, axis: int, chosen: int) -> tuple[list[Trace], int, Span]:
    """One axis's bars, the lanes they take, and the inputs under them."""
    windows, letter = problem.windows[axis], "DHW"[axis]
    outputs = _around(chosen, (0, problem.outputs[axis]), WINDOWS_SHOWN)
    spans = {o: windows.of(o) for o in range(*outputs)}
    lanes = max(sum(a <= start < b for a, b in spans.values()) for start, _ in spans.values())
    shades = [SIZE_SHADES[3 if b - a > windows.of(0)[1] else 1] for a, b in spans.values()]
    shades[chosen - outputs[0]] = theme.LIT
    hovers = [
        f"output {o} along {letter}<br>inputs {span(a, b)}: {count(b - a, 'element')}"
        for o, (a, b) in spans.items()
    ]
    rims = dict(color=theme.SELECTED, width=[3 * (o == chosen) for o in spans])
    bars = _bars(list(spans.values()), [o % lanes for o in spans], color=shades, line=rims) | dict(
        text=list(map(str, spans)),
        **theme.CENTRED,
        textfont=dict(color=theme.INK),
        customdata=[[axis, o] for o in spans],
        hovertext=hovers,
        hoverinfo="text",
    )
    covered = windows.under(outputs)
    single = [(i, i + 1) for i in range(*covered)] if covered[1] - covered[0] <= 100 else [covered]
    twice = {(spans[o + 1][0], b) for o, (_, b) in spans.items() if spans.get(o + 1, (b,))[0] < b}
    halo = _bars(sorted(twice), [-1] * len(twice), pattern=theme.pattern("halo", theme.PLAIN))
    first = all(earlier.divisor == 1 for earlier in problem.windows[:axis])
    halo |= dict(name="input in several windows", showlegend=first)
    return [bars, _bars(single, [-1] * len(single), color=theme.PLAIN), halo], lanes, covered


def _bars(spans: Sequence[Span], lanes: Sequence[int], **marker: Any) -> Trace:
    return theme.row_bars(
        base=[start - 0.46 for start, _ in spans],
        x=[stop - start - 0.08 for start, stop in spans],
        y=lanes,
        width=0.82,
        marker=marker,
        hoverinfo="skip",
        showlegend=False,
    )
