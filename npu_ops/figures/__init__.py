"""Plain functions from data to plotly figures. Those named here need only a plan."""

from npu_ops.figures.buffers import all_cores_figure, memory_map, occupancy_figure
from npu_ops.figures.conv import border_map
from npu_ops.figures.cores import core_loads, core_map
from npu_ops.figures.pool import axis_windows, window_sizes
from npu_ops.figures.product import bytes_moved, cube_waste, matrix_product
from npu_ops.figures.vector import reduce_tree, tile_grid, ub_rows, valid_shapes

__all__ = [
    "all_cores_figure",
    "axis_windows",
    "border_map",
    "bytes_moved",
    "core_loads",
    "core_map",
    "cube_waste",
    "matrix_product",
    "memory_map",
    "occupancy_figure",
    "reduce_tree",
    "tile_grid",
    "ub_rows",
    "valid_shapes",
    "window_sizes",
]
