"""Plain functions from data to plotly figures. Those named here need only a plan."""

from npu_ops.figures.buffers import all_cores_figure, memory_map, occupancy_figure
from npu_ops.figures.cores import core_loads, core_map
from npu_ops.figures.pool import axis_windows, window_sizes
from npu_ops.figures.vector import reduce_tree, tile_grid, ub_rows, valid_shapes

__all__ = [
    "all_cores_figure",
    "axis_windows",
    "core_loads",
    "core_map",
    "memory_map",
    "occupancy_figure",
    "reduce_tree",
    "tile_grid",
    "ub_rows",
    "valid_shapes",
    "window_sizes",
]
