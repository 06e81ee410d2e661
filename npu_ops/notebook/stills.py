"""Still pictures of a plan by the name of a view, for exports and for Jupyter."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.boxes import slices
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.figures import buffers, cores, pad, pad_dispatch, pool, product, vector
from npu_ops.figures.cells import MAX_LABELS
from npu_ops.figures.pipeline import pipeline_figure
from npu_ops.figures.tensors import value_map
from npu_ops.figures.window import Window, window
from npu_ops.notebook import flags

Picture = Callable[[Plan[Any]], go.Figure]

_PICTURES: dict[str, Picture] = {
    "load": cores.core_loads,
    "steps": buffers.memory_map,
    "occupancy": buffers.occupancy_figure,
    "all_cores": buffers.all_cores_figure,
    "pad.modes": pad.modes_figure,
    "pad.sources": pad.sources_figure,
    "pad.dispatch": pad_dispatch.path_figure,
    "pad.engines": pad_dispatch.engine_figure,
    "pool.windows": pool.window_sizes,
    "pool.axes": pool.axis_windows,
    "conv.product": product.matrix_product,
    "conv.traffic": product.bytes_moved,
    "vector.tiles": vector.tile_grid,
    "vector.ub": vector.ub_rows,
    "vector.tree": vector.reduce_tree,
}


def pictures(
    plan: Plan[Any], view: str = "cores", dropped_flags: Collection[str] = ()
) -> list[go.Figure]:
    """The figures of a view; the map of cores for a view without any; none if it has no tiles."""
    if plan.error or min(plan.output.shape, default=1) <= 0:
        return []
    if view in ("steps", "occupancy", "all_cores") and not (plan.tiling and plan.tiling.record):
        view = "cores"
    try:
        if view in ("pipeline", "flags"):
            return timelines(plan, (1, 2) if view == "pipeline" else (None,), dropped_flags)
        # A view such as "pad.modes" suits only the cases of the folder ops/pad.
        folder = view.rpartition(".")[0]
        suits = not folder or type(plan.case).__module__.startswith(f"npu_ops.ops.{folder}.")
        return [_PICTURES.get(view if suits else "", cores.core_map)(plan)]
    except (CaseError, Refused):
        return []


def timelines(
    plan: Plan[Any], slots: Collection[int | None], dropped_flags: Collection[str] = ()
) -> list[go.Figure]:
    """One for each number of buffers (None: as planned), on one scale."""
    trials = {each: flags.trial(plan, dropped_flags, each) for each in slots}
    end = 1.02 * max(max(trial.intact.end, trial.timeline.end) for trial in trials.values())
    titles = {each: f"{count(each, 'buffer')} a queue" if each else "The pipes" for each in slots}
    return [
        pipeline_figure(trial, cores.tiling_of(plan), f"{titles[each]}, estimated", (0, end))
        for each, trial in trials.items()
    ]


def values_picture(array: Array, dtype: str, name: str, shown: Window | None = None) -> go.Figure:
    """A window of a tensor that has elements; by default its first corner."""
    shown = shown or window(array.shape, cells=MAX_LABELS)
    part = np.asarray(array[slices(shown.box)])
    return value_map(shown, numbers(shown.take(part), dtype), name)
