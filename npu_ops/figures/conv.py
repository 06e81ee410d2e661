"""One output of a convolution: what it reads, and where elements and bits lie."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.boxes import cdiv
from npu_ops.core.errors import Refused
from npu_ops.core.layouts import layout_shape, locate
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import check_kind
from npu_ops.figures.window import Window, axis_names, window
from npu_ops.ops.conv.case import AnyConv, ConvCase
from npu_ops.ops.conv.geometry import Geometry
from npu_ops.ops.conv.scales import PackedScale

CELL_ROOM = 300  # pixels
PLANE_SIDE = 16  # cells
CHANNELS_SHOWN = 32
BORDER = "#dcd8d0"


def border_taps(shape: Geometry, index: Sequence[int]) -> int:
    """How many of one output's kernel positions lie in the border."""
    real = (len(shape.taps(axis, at, (0, shape.kernel[axis]))) for axis, at in enumerate(index[2:]))
    return prod(shape.kernel) - prod(real)


def border_map(
    plan: Plan[AnyConv], shown: Window | None = None, selected: Sequence[int] | None = None
) -> go.Figure:
    """The outputs, each with the number of its taps that read the border."""
    check_kind(plan, ConvCase, "a convolution")
    if plan.error:
        raise Refused(plan.error, plan.message)
    shape, out = plan.case.geometry, plan.output.shape
    shown = shown or window(out, axis_names(plan, "y", len(out)), cells=cells.MAX_LABELS)
    taps = [border_taps(shape, index) for index in shown.places()]
    touching = np.array([bool(n) for n in taps]).reshape(shown.counts)
    hovers = [
        f"y{index}<br>{n or 'none'} of its {count(prod(shape.kernel), 'tap')} in the border"
        for index, n in zip(shown.labels(), taps, strict=True)
    ]
    layers = [
        cells.fill(shown, touching, [theme.PLAIN, BORDER]),
        cells.labels(shown, [str(n or "") for n in taps]),
        cells.selection(shown, selected),
        cells.pointer(shown, hovers),
    ]
    title = f"y{shown.describe()}" + ": taps in the border" * any(taps)
    return cells.cell_figure(shown, layers, title, room=CELL_ROOM, width=2 * cells.WIDTH // 5)


def input_plane(plan: Plan[AnyConv], selected: Sequence[int], channel: int, kd: int) -> Window:
    """The part of one padded H x W plane of x around an output's receptive field.

    Its indices are those of x, so they are negative in the leading border.
    """
    shape, rank = plan.case.geometry, plan.case.spatial_rank
    origin = [selected[0], shape.channels_read((selected[1], selected[1] + 1))[0] + channel]
    counts = []
    for axis, at in enumerate(selected[2:]):
        start, before = shape.window(axis, (at, at + 1))[0], shape.before[axis]
        if axis < rank - 2:
            origin.append(start + kd * shape.dilation[axis])
            continue
        end = shape.size[axis] + shape.after[axis]
        side = min(before + end, max(PLANE_SIDE // 2 + 2, shape.reach[axis] + 2), PLANE_SIDE)
        margin = max(side - shape.reach[axis], 0) // 2
        origin.append(max(min(start - margin, end - side), -before))
        counts.append(side)
    padded = (*plan.case.x.shape[:2], *map(sum, zip(shape.size, shape.after, strict=True)))
    names = axis_names(plan, "x", rank + 2)
    return Window(padded, names, (rank, rank + 1), tuple(origin), (counts[0], counts[1]), (1, 1))


def receptive_field(
    plan: Plan[AnyConv], selected: Sequence[int], plane: Window, x: Array | None = None
) -> go.Figure:
    """A plane of x with its border, and one output's taps lit. x may be left out."""
    case, shape = plan.case, plan.case.geometry
    real, lit = np.ones(plane.counts, bool), np.ones(plane.counts, bool)
    for axis, (at, index) in enumerate(zip(selected[2:], plane.indices[2:], strict=True)):
        start, stop = shape.window(axis, (at, at + 1))
        real &= (index >= 0) & (index < shape.size[axis])
        lit &= (index >= start) & (index < stop) & ((index - start) % shape.dilation[axis] == 0)
    values: list[Any] = [None] * real.size
    if x is not None:
        near = tuple(index.clip(0, n - 1) for index, n in zip(plane.indices, x.shape, strict=True))
        values = numbers(x[near], case.x.dtype).ravel().tolist()
    texts, hovers = [], []
    for label, inside, value in zip(plane.labels(), real.ravel(), values, strict=True):
        value = value if inside else case.fill
        short = value if value is None or plane.counts[1] <= 10 else round(value, 2)
        texts.append("" if short is None else cells.number_text(short))
        name = f"x{label}" if inside else f"border at {label}"
        hovers.append(name if value is None else f"{name} = {value}")
    layers = [
        cells.fill(plane, np.where(lit, 2, real), [BORDER, theme.PLAIN, theme.LIT]),
        cells.edges(real * 1, theme.ACCENT, 2, f"edge of x; the border holds {case.fill}"),
        cells.outline(lit, theme.SELECTED, 2.5, "receptive field"),
        cells.labels(plane, texts),
        cells.pointer(plane, hovers),
    ]
    title = f"x[{', '.join(map(str, plane.origin[:-2]))}, :, :] with its border"
    width = 3 * cells.WIDTH // 5
    return cells.cell_figure(plane, layers, title, room=CELL_ROOM, aspect=1.7, width=width)


def channel_sums(sums: Array, first_channel: int, chosen: int) -> go.Figure:
    """What each input channel adds to one output's sum."""
    start = chosen // CHANNELS_SHOWN * CHANNELS_SHOWN
    shown = range(start, min(start + CHANNELS_SHOWN, len(sums)))
    bars = dict(
        type="bar",
        x=[first_channel + channel for channel in shown],
        y=sums[shown.start : shown.stop],
        marker=dict(color=[theme.LIT if channel == chosen else theme.ACCENT for channel in shown]),
        hovertemplate="channel %{x} adds %{y}<extra></extra>",
    )
    part = f" ({len(shown)} of {len(sums):,})" if len(shown) < len(sums) else ""
    x = theme.axis("input channel", dtick=cdiv(len(shown), 8), tickformat="d")
    return theme.figure([bars], 212, f"Each channel's part{part}", xaxis=x, yaxis=theme.axis(""))


def channel_blocks(
    name: str, layout: str, shape: Sequence[int], item_bytes: int, index: Sequence[int]
) -> tuple[go.Figure, Window]:
    """All channels at one place of a tensor as the blocks of a layout, a 32-byte block a row."""
    c0 = layout_shape(shape, layout, item_bytes)[-1]
    grid = (cdiv(shape[1], c0), c0)
    shown = window(grid, ("C1", "C0"), divmod(index[1], c0), cells=8 * c0)
    shown = replace(shown, origin=(shown.origin[0] // 8 * 8, 0))
    shown = replace(shown, counts=(min(grid[0] - shown.origin[0], 8), c0))
    channels = shown.indices[0] * c0 + shown.indices[1]
    padding = channels >= shape[1]

    def hover(channel: int) -> str:
        if channel >= shape[1]:
            return "padding: it holds 0"
        plain = [index[0], channel, *index[2:]]
        place = locate(plain, layout, shape, item_bytes)
        return f"{name}{plain}<br>at {list(place.index)}, byte {place.offset_bytes:,}"

    flat = channels.ravel().tolist()
    layers = [
        cells.fill(shown, padding, [theme.PLAIN, BORDER]),
        cells.hatch(padding, "padding", "padding"),
        cells.labels(shown, [str(c) if c < shape[1] else "" for c in flat]),
        cells.selection(shown, divmod(index[1], c0)),
        cells.pointer(shown, list(map(hover, flat))),
    ]
    return cells.cell_figure(shown, layers, f"Its channels in {layout}"), shown


def scale_bits(word: PackedScale) -> go.Figure:
    """A packed scale's 64 bits, coloured by field."""
    ignored = ("unused", "dropped")
    colours = [
        BORDER if f.name in ignored else theme.core_colour(i) for i, f in enumerate(word.fields)
    ]
    kinds = np.array([i for i, field in enumerate(word.fields) for _ in field.bits]).reshape(2, 32)
    shown = window(kinds.shape)
    hovers = [f"bit {63 - at}: {word.fields[kind].name}" for at, kind in enumerate(kinds.ravel())]
    layers = [
        cells.fill(shown, kinds, colours),
        cells.labels(shown, list(f"{word.word:064b}")),
        cells.edges(kinds, theme.INK, 2),
        cells.pointer(shown, hovers),
        *(theme.swatch(f.name, colour) for f, colour in zip(word.fields, colours, strict=True)),
    ]
    y = theme.axis("", tickvals=[0, 1], ticktext=["bits 63..32", "bits 31..0"], range=[1.6, -0.6])
    x = theme.hidden_axis(-0.6, 31.6)
    return theme.figure(layers, 160, f"0x{word.word:016X}", xaxis=x, yaxis=y | dict(showgrid=False))


def accumulator_bits(needed: int) -> go.Figure:
    """The bits that the sums need, against those that float32 and int32 keep."""
    colour = theme.FAULT if needed > 32 else theme.LIT if needed > 25 else theme.GOOD
    bars = theme.row_bars(
        y=["these sums need", "float32 is exact up to", "the int32 accumulator has"],
        x=[needed, 25, 32],
        marker=dict(color=[colour, theme.MUTED, theme.MUTED]),
        texttemplate="%{x} bits",
        textfont=dict(color=theme.INK),
        hoverinfo="skip",
    )
    x = theme.axis("bits, with the sign")
    y = theme.axis("", autorange="reversed", showgrid=False)
    return theme.figure([bars], 150, xaxis=x, yaxis=y)
