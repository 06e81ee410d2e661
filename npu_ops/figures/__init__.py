"""Plain functions from data to plotly figures. Those named here need no tensor's values."""

from npu_ops.figures.buffers import all_cores_figure, memory_map, occupancy_figure, tile_figure
from npu_ops.figures.conv import border_map
from npu_ops.figures.cores import core_loads, core_map, core_tiles
from npu_ops.figures.pad import modes_figure, sources_figure
from npu_ops.figures.pad_dispatch import engine_figure, path_figure
from npu_ops.figures.pool import axis_windows, window_sizes
from npu_ops.figures.product import bytes_moved, cube_waste, matrix_product
from npu_ops.figures.sweeps import sweep_figure
from npu_ops.figures.vector import reduce_tree, tile_grid, ub_rows, valid_shapes
from npu_ops.figures.window import Window

__all__ = [
    "Window",
    "all_cores_figure",
    "axis_windows",
    "border_map",
    "bytes_moved",
    "core_loads",
    "core_map",
    "core_tiles",
    "cube_waste",
    "engine_figure",
    "matrix_product",
    "memory_map",
    "modes_figure",
    "occupancy_figure",
    "path_figure",
    "reduce_tree",
    "sources_figure",
    "sweep_figure",
    "tile_figure",
    "tile_grid",
    "ub_rows",
    "valid_shapes",
    "window_sizes",
]
