"""Plain functions from data to plotly figures. Those named here need only a plan."""

from npu_ops.figures.buffers import all_cores_figure, memory_map, occupancy_figure
from npu_ops.figures.cores import core_loads, core_map

__all__ = ["all_cores_figure", "core_loads", "core_map", "memory_map", "occupancy_figure"]
