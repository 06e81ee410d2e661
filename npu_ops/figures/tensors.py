"""A tensor's values as cells."""

from collections.abc import Sequence
from html import escape

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.figures import cells
from npu_ops.figures.window import Window

SHADES = ("#7fb2ea", "#a9cbf1", "#d3e3f5", "#eceff3", "#f8dfc4", "#f6c395", "#f2a564")


def value_map(
    window: Window,
    values: Array,
    name: str,
    selected: Sequence[int] | None = None,
    width: int = cells.WIDTH,
) -> go.Figure:
    """One number a cell, shaded from blue (negative) to orange (positive); NaN is hatched."""
    name = escape(name, quote=False)
    real = np.real(values).astype(np.float64)
    finite = np.isfinite(real)
    reach = np.abs(real[finite]).max(initial=0) or 1
    half = len(SHADES) // 2
    kinds = np.rint(np.clip(np.nan_to_num(real), -reach, reach) / reach * half) + half
    pairs = zip(window.labels(), values.ravel().tolist(), strict=True)
    texts = np.reshape(list(map(cells.number_text, values.ravel().tolist())), window.counts)
    legible = window.inside & (values.size <= cells.MAX_LABELS)
    layers = [
        cells.written(cells.fill(window, kinds, SHADES), np.where(legible, texts, "")),
        cells.hatch(~finite & window.inside, "fault", "NaN or infinite"),
        cells.selection(window, selected),
        cells.pointer(window, [f"{name}{index} = {value}" for index, value in pairs]),
    ]
    return cells.cell_figure(window, layers, name + window.describe(), width=width)
