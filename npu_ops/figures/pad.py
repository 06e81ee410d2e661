"""Where a padded element comes from: the five modes side by side, and each axis on its own."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.boxes import cdiv
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import check_kind
from npu_ops.figures.theme import Point, Trace
from npu_ops.figures.window import Window, whole_grid, window
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.constant import constant
from npu_ops.ops.pad.geometry import MODES, Axis, source_index, within_limits

PANEL_CELLS = 80
PANEL_COLUMNS = 14
NEAR = 4  # indices shown on each side of a place where something changes
SHADES = 9
# Neighbours in x get neighbouring colours, so a mirrored or wrapped border shows at a glance.
_CORNERS = np.array([[[134, 186, 240], [150, 222, 170]], [[214, 170, 236], [252, 205, 120]]])
_BLEND = np.stack([1 - (_along := np.linspace(0, 1, SHADES)), _along], axis=1)
_RAMP = [
    "#{:02x}{:02x}{:02x}".format(*colour)
    for colour in np.einsum("ia,jb,abc->ijc", _BLEND, _BLEND, _CORNERS).astype(int).reshape(-1, 3)
]
_CONSTANT, _NOTHING = len(_RAMP), len(_RAMP) + 1
_COLOURS = [*_RAMP, "#d9dde3", theme.CLEAR]
_LINES = {
    "body": dict(color=theme.MUTED, width=1, dash="dot"),
    "border": dict(color=theme.ACCENT, width=1.8),
    "selected": dict(color=theme.SELECTED, width=3),
}

Note = tuple[str, float, float]  # words, and the x and y where they start


class Panel(NamedTuple):
    """A window of x, or of the output in one mode."""

    mode: str  # "x" for the input
    shown: Window
    sources: tuple[Array, ...]  # each cell's index in x, by axis
    copied: Array  # the cells that show an element of x
    valid: bool = True  # whether the pads are within the mode's limits


def source_of(axes: Sequence[Axis], mode: str, index: Sequence[int]) -> tuple[int, ...] | None:
    """The element of x that an output element shows; None for the constant."""
    parts = [source_index(axis, mode, i) for axis, i in zip(axes, index, strict=True)]
    found = tuple(part for part in parts if part is not None)
    return found if len(found) == len(parts) else None


def stored_constant(case: PadCase) -> float:
    """What the border holds, which for an int8 constant of 200 is -56."""
    if not case.value:
        return case.value
    stored = np.real(numbers(constant(case.value, case.x.dtype), case.x.dtype)).item()
    return case.value if stored == case.value else stored


def constant_text(case: PadCase) -> str:
    stored = stored_constant(case)
    if repr(stored) == repr(case.value):
        return f"the constant, {stored}"
    return f"the constant, {case.value}, which {case.x.dtype} holds as {stored}"


def padded_axes(axes: Sequence[Axis]) -> tuple[int, int]:
    """The two axes most worth showing: the last that are padded, else the last."""
    ranked = sorted(range(len(axes)), key=lambda number: (axes[number].padded, number))[-2:]
    return min(ranked), max(ranked)


def panel_cells(shape: Sequence[int], axes: tuple[int, int], columns: int = PANEL_COLUMNS) -> int:
    """A window's budget, lowered for a flat plane so that its cells stay wide enough to read."""
    return min(PANEL_CELLS, columns * shape[axes[0]]) if len(shape) > 1 else PANEL_CELLS


def _drawable(plan: Plan[PadCase]) -> PadCase:
    check_kind(plan, PadCase, "a pad")
    if plan.error or min(plan.output.shape, default=1) <= 0:
        raise CaseError(f"this plan has no elements to draw: {plan.summary}")
    return plan.case


def _panel(axes: Sequence[Axis], mode: str, shown: Window) -> Panel:
    if not all(within_limits(axis, mode) for axis in axes):
        return Panel(mode, shown, shown.indices, np.zeros(shown.counts, bool), valid=False)
    sources = []
    for axis, index in zip(axes, shown.indices, strict=True):
        distinct, places = np.unique(index, return_inverse=True)
        found = [source_index(axis, mode, i) for i in distinct.tolist()]
        sources.append(np.array([-1 if i is None else i for i in found])[places])
    return Panel(mode, shown, tuple(sources), shown.inside & (np.min(sources, axis=0) >= 0))


def _panels(case: PadCase, shown: Window, selected: Sequence[int], followed: str) -> list[Panel]:
    axes = case.axes
    panels = [_panel(axes, mode, shown) for mode in MODES]
    if min(case.x.shape, default=1) > 0:
        near = [i - axis.before for i, axis in zip(selected, axes, strict=True)]
        if followed in MODES and panels[MODES.index(followed)].valid:
            near = list(source_of(axes, followed, selected) or near)
        most = panel_cells(case.x.shape, shown.axes, max(shown.counts[1], 6))
        own = window(case.x.shape, None, near, shown.axes, most)
        panels.insert(0, Panel("x", own, own.indices, own.inside))
    return panels


def _shades(panels: Sequence[Panel]) -> list[Array]:
    """Colours run over the rows and columns of x that any panel shows, however far apart."""
    kinds = [np.zeros(panel.shown.counts, int) for panel in panels]
    for axis in panels[0].shown.axes:
        seen = np.unique(np.concatenate([p.sources[axis][p.copied] for p in panels]))
        for kind, panel in zip(kinds, panels, strict=True):
            rank = seen.searchsorted(panel.sources[axis]).clip(max=max(len(seen) - 1, 0))
            kind[...] = kind * SHADES + rank * (SHADES - 1) // max(len(seen) - 1, 1)
    return [
        np.where(
            panel.copied, kind, np.where(panel.shown.inside & panel.valid, _CONSTANT, _NOTHING)
        )
        for kind, panel in zip(kinds, panels, strict=True)
    ]


class _Mosaic:
    """Panels on one pair of axes: a browser paints that sooner than a chart for each."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        self.height = max(panel.shown.counts[0] for panel in panels) + 2
        self.width = max(6, *(panel.shown.counts[1] for panel in panels)) + 2
        self.across = min(max(36 // self.width, 1), 3)
        shape = (cdiv(len(panels), self.across) * self.height, self.across * self.width)
        self.grid = whole_grid(shape)
        self.kinds = np.full(shape, _NOTHING)
        self.body, self.selected, self.source = (np.zeros(shape, bool) for _ in range(3))
        self.texts, self.rulers = (np.full(shape, "", object) for _ in range(2))
        self.points: list[tuple[int, int, str, str]] = []
        self.notes: list[Note] = []
        self.arrows: list[tuple[complex, complex]] = []

    def corner(self, number: int) -> tuple[int, int]:
        row, column = divmod(number, self.across)
        return row * self.height + 2, column * self.width + 1

    def place(self, number: int, panel: Panel) -> tuple[slice, slice]:
        (top, left), (rows, columns) = self.corner(number), panel.shown.counts
        return slice(top, top + rows), slice(left, left + columns)


def modes_figure(
    plan: Plan[PadCase],
    x: Array | None = None,
    selected: Sequence[int] | None = None,
    axes: tuple[int, int] | None = None,
    captions: Mapping[str, str] | None = None,
    followed: str = "",
) -> go.Figure:
    """x, then its pad in each mode. Cells hold values or, without `x`, the index they show.

    A cell's `customdata` is "panel:index in the output". The output must not be empty.
    x shows the source of the selected element in the `followed` mode, by default the case's.
    """
    case, shape = _drawable(plan), plan.output.shape
    selected = selected or [0] * len(shape)
    axes = axes or padded_axes(case.axes)
    shown = window(shape, None, selected, axes, panel_cells(shape, axes))
    followed = followed or case.mode
    panels = _panels(case, shown, selected, followed)
    mosaic = _Mosaic(panels)
    for number, (panel, kinds) in enumerate(zip(panels, _shades(panels), strict=True)):
        mosaic.kinds[mosaic.place(number, panel)] = kinds
        _title(mosaic, number, panel, case.mode, (captions or {}).get(panel.mode, ""))
        if panel.valid:
            _write(mosaic, number, panel, case, x)
            _point(mosaic, number, panel, case, selected, followed)
    xs, ys, hovers, targets = zip(*mosaic.points, strict=True) if mosaic.points else ((),) * 4
    layers = [
        _written(mosaic.grid, mosaic.kinds, mosaic.texts),
        cells.edges(mosaic.body, theme.EDGE, 2.5, "where x lies"),
        cells.outline(mosaic.source, theme.ACCENT, 3, "its source"),
        cells.outline(mosaic.selected, theme.SELECTED, 3.5, "selected"),
        cells.labels(mosaic.grid, list(mosaic.rulers.flat), theme.MUTED, mosaic.texts.size),
        _arrows(mosaic.arrows),
        cells.markers(xs, ys, hovers) | dict(customdata=targets),
    ]
    return _without_axes(layers, mosaic.grid, 27, mosaic.notes)


def _without_axes(
    layers: Sequence[Trace], grid: Window, row_height: int, notes: Sequence[Note]
) -> go.Figure:
    words, xs, ys = zip(*notes, strict=True)
    titles = dict(type="scatter", x=xs, y=ys, text=words, mode="text", textposition="middle right")
    layers = [dict(titles, hoverinfo="skip", showlegend=False), *layers]
    rows, columns = grid.counts
    x, y = theme.hidden_axis(-0.6, columns - 0.4), theme.hidden_axis(rows - 0.3, -0.5)
    layout: Trace = dict(xaxis=x, yaxis=y, margin=theme.margins(8, 8, 34), hoverdistance=-1)
    return theme.figure(layers, rows * row_height + 46, **layout)


def _written(grid: Window, kinds: Array, texts: Array) -> Trace:
    size = 13 if max(map(len, texts.flat)) <= 3 else 10
    return cells.written(cells.fill(grid, kinds, _COLOURS), texts, size)


def _arrows(arrows: Sequence[tuple[complex, complex]]) -> Trace:
    """Each is a tail and a head, as points x + yj."""
    strokes = [*arrows]
    for tail, head in arrows:
        back = (tail - head) / abs(tail - head)
        strokes += [(head, head + back * barb) for barb in (0.25 + 0.13j, 0.25 - 0.13j)]
    points = [at for a, b in strokes for at in ((a.real, a.imag), (b.real, b.imag), theme.GAP)]
    return theme.outline(points, dict(color=theme.SELECTED, width=1.6))


def _title(mosaic: _Mosaic, number: int, panel: Panel, mode: str, caption: str) -> None:
    top, left = mosaic.corner(number)
    words = f"<b>x</b>{panel.shown.describe()}" if panel.mode == "x" else f"<b>{panel.mode}</b>"
    words += " (this case)" * (panel.mode == mode) + f" · {caption}" * bool(caption and panel.valid)
    mosaic.notes.append((words, left - 0.5, top - 1.75))
    if not panel.valid:
        mosaic.notes.append(("These pads are past its limit.", left - 0.5, top - 0.6))
        return
    down, across = (panel.shown.indices[axis] for axis in panel.shown.axes)
    for row, index in list(enumerate(down[:, 0].tolist()))[::2]:  # text is most of the paint time
        mosaic.rulers[top + row, left - 1] = _short(index)
    offsets = panel.shown.folded and across[-1, 0] > 0
    for column, index in list(enumerate(across[0].tolist()))[::2]:
        mosaic.rulers[top - 1, left + column] = f"+{column}" if offsets else _short(index)


def _short(index: int) -> str:
    return str(index) if index < 10_000 else f"…{index % 1000:03}"


def _write(mosaic: _Mosaic, number: int, panel: Panel, case: PadCase, x: Array | None) -> None:
    (top, left), shown = mosaic.corner(number), panel.shown
    sources = np.stack(panel.sources, axis=-1)
    indices = np.stack(shown.indices, axis=-1)
    values = None
    if x is not None and x.size:
        values = numbers(x[tuple(np.maximum(s, 0) for s in panel.sources)], case.x.dtype).tolist()
    named = [axis for axis in dict.fromkeys(shown.axes) if case.x.shape[axis] > 1] or shown.axes[1:]
    befores = [axis.before for axis in case.axes]
    filler = cells.number_text(stored_constant(case)), constant_text(case)
    for row, column in np.argwhere(shown.inside).tolist():
        source, index = sources[row, column].tolist(), indices[row, column].tolist()
        if not panel.copied[row, column]:
            text, hover = filler
        elif values is None:
            text = ",".join(_short(source[axis]) for axis in named)
            text = text.replace(",", ",<br>") if len(text) > 4 else text
            hover = f"x{source}"
        else:
            text, hover = (
                cells.number_text(values[row][column]),
                f"x{source} = {values[row][column]}",
            )
        if panel.mode == "x":
            index = [i + before for i, before in zip(index, befores, strict=True)]
        else:
            hover = f"{panel.mode}: y{index} is {hover}"
        mosaic.texts[top + row, left + column] = text
        mosaic.points.append((left + column, top + row, hover, f"{panel.mode}:{str(index)[1:-1]}"))


def _point(
    mosaic: _Mosaic,
    number: int,
    panel: Panel,
    case: PadCase,
    selected: Sequence[int],
    followed: str,
) -> None:
    """Mark the selected cell and its source, with an arrow if the panel shows both."""
    place, shown, axes = mosaic.place(number, panel), panel.shown, case.axes
    mode = followed if panel.mode == "x" else panel.mode
    known = mode in MODES and all(within_limits(axis, mode) for axis in axes)
    source = source_of(axes, mode, selected) if known else None

    only = shown.cell_of
    if panel.mode == "x":
        mosaic.source[place] = only(source) if source else False
        return
    mosaic.body[place] = shown.mask((tuple((a.before, a.before + a.extent) for a in axes),))
    mosaic.selected[place] = start = only(selected)
    if source is None:
        return
    mosaic.source[place] = end = only([i + a.before for i, a in zip(source, axes, strict=True)])
    if start.any() and (end & ~start).any():
        corners = (np.argwhere(mask)[0] + mosaic.corner(number) for mask in (start, end))
        tail, head = (complex(x, y) for y, x in corners)
        lowered = 0.3j * (tail.imag == head.imag)  # under the digits, not through them
        inset = 0.3 * (head - tail) / abs(head - tail)
        mosaic.arrows.append((tail + lowered + inset, head + lowered - inset))


def sources_figure(plan: Plan[PadCase], selected: Sequence[int] | None = None) -> go.Figure:
    """For each padded axis, the output under the input, with a line from each cell to its source.

    An output cell's `customdata` is "axis,index". The pads must be within the mode's limits.
    """
    case = _drawable(plan)
    if plan.why_no_values or not case.axes:
        raise CaseError(f"there are no sources to draw: {plan.why_no_values or 'x is a scalar'}")
    selected = selected or [0] * len(case.axes)
    padded = [n for n, axis in enumerate(case.axes) if axis.padded] or [len(case.axes) - 1]
    strips = [_Strip(case.axes[n], case.mode, selected[n]) for n in padded]
    shape = (5 * len(strips), max(16, *(strip.width for strip in strips)))
    kinds, texts = np.full(shape, _NOTHING), np.full(shape, "", object)
    rulers, chosen, cropped = texts.copy(), np.zeros(shape, bool), np.zeros(shape, bool)
    lines: dict[str, list[Point]] = {kind: [] for kind in _LINES}
    points, notes = [], []
    for top, number, strip in zip(range(1, shape[0], 5), padded, strips, strict=True):
        extent, before, after = strip.axis
        words = f"<b>axis {number}</b>: extent {extent}, before {before}, after {after}"
        notes.append((words, -0.5, top - 0.95))
        rulers[[top, top + 3], 0] = "x", "y"
        rulers[np.ix_([top, top + 3], strip.gaps)] = "…"
        for i in strip.inputs:
            at = top, strip.columns[i]
            kinds[at], texts[at] = strip.shade(i), _short(i)
            cropped[at] = not 0 <= i + before < strip.axis.out
        for j, i in strip.outputs.items():
            at = top + 3, strip.columns[j - before]
            kinds[at], texts[at], chosen[at] = strip.shade(i), _short(j), j == selected[number]
            what = "the constant" if i is None else f"input {i}"
            points.append((at[1], at[0], f"axis {number}: output {j} is {what}", f"{number},{j}"))
            if i is not None:
                kind = "selected" if chosen[at] else "body" if i == j - before else "border"
                lines[kind] += [(at[1], top + 2.5), (strip.columns[i], top + 0.5), theme.GAP]
    grid = whole_grid(shape)
    xs, ys, hovers, targets = zip(*points, strict=True)
    layers = [
        _written(grid, kinds, texts),
        cells.hatch(cropped, "padding", "cropped"),
        *(theme.lines(path, _LINES[kind], kind) for kind, path in lines.items() if path),
        cells.outline(chosen, theme.SELECTED, 3.5),
        cells.labels(grid, list(rulers.flat), theme.MUTED),
        cells.markers(xs, ys, hovers) | dict(customdata=targets),
    ]
    return _without_axes(layers, grid, 30, notes)


class _Strip:
    """The indices worth showing of one axis, with input i and output i + before in one column."""

    def __init__(self, axis: Axis, mode: str, selected: int) -> None:
        self.axis = axis
        marks = (0, axis.before, axis.before + axis.extent, axis.out)
        reach = NEAR if axis.out > 32 else 32
        near = {j for mark in marks for j in range(mark - reach, mark + reach)} | {selected}
        self.outputs = {j: source_index(axis, mode, j) for j in sorted(near) if 0 <= j < axis.out}
        ends = {*range(min(NEAR, axis.extent)), *range(axis.extent)[-NEAR:]}
        self.inputs = sorted(ends | {i for i in self.outputs.values() if i is not None})
        places = sorted({*self.inputs, *(j - axis.before for j in self.outputs)})
        self.columns, self.gaps = {places[0]: 1}, []
        for last, place in pairwise(places):
            self.gaps += [self.columns[last] + 1] * (place > last + 1)
            self.columns[place] = self.columns[last] + 1 + (place > last + 1)
        self.width = self.columns[places[-1]] + 1

    def shade(self, source: int | None) -> int:
        if source is None:
            return _CONSTANT
        return (
            self.inputs.index(source) * (SHADES - 1) // max(len(self.inputs) - 1, 1) * (SHADES + 1)
        )
