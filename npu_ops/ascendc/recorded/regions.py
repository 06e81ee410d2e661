"""Strided accesses to a tensor, as runs of its elements and as boxes."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.recorded.iterations import ramps
from npu_ops.core.boxes import Region, flat_region, unmerge
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.trace import Trace

Array = NDArray[Any]


class Runs(NamedTuple):
    """Flat positions [start, stop) within a tensor, none of them empty."""

    starts: Array
    stops: Array
    instructions: Array


def element_runs(trace: Trace, accesses: Array, name: str, tensor: Tensor | Output) -> Runs:
    """Of those accesses that go to this tensor. An element counts if any of its bytes does."""
    ours = np.array([b.memory == "GM" and b.name == name for b in trace.buffers], bool)
    accesses = accesses.compress(ours[accesses["buffer"]] & (accesses["size"] > 0))
    bases = np.array([buffer.start for buffer in trace.buffers], np.int64)
    starts, sizes = accesses["start"] - bases[accesses["buffer"]], accesses["size"].astype(np.int64)
    counts, strides, instructions = accesses["count"], accesses["stride"], accesses["instruction"]
    if (counts != 1).any():
        joined = (strides == sizes) & (counts > 0)
        sizes, counts = np.where(joined, sizes * counts, sizes), np.where(joined, 1, counts)
        rows = np.repeat(np.arange(len(counts)), counts)
        starts = starts[rows] + ramps(counts) * strides[rows]
        sizes, instructions = sizes[rows], instructions[rows]
    width, length = element_bytes(tensor.dtype), prod(tensor.shape)
    stops = np.minimum(-(-(starts + sizes) // width), length)
    starts = np.maximum(starts // width, 0)
    inside = starts < stops
    return Runs(starts[inside], stops[inside], instructions[inside])


def merged(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The same positions as ascending runs that do not touch."""
    if len(starts) < 2:
        return starts, stops
    starts, stops = np.sort(starts), np.sort(stops)
    gaps = starts[1:] > stops[:-1]
    return starts[np.append(True, gaps)], stops[np.append(gaps, True)]


def region_of(shape: Sequence[int], starts: Array, stops: Array) -> Region:
    """Runs as boxes. Alike runs that step along one axis share theirs."""
    starts, stops = merged(starts, stops)
    sizes, steps = stops - starts, np.diff(starts)
    pitches = {prod(shape[axis:]): axis for axis in range(1, len(shape))}
    along = np.isin(steps, list(pitches)) & (sizes[1:] == sizes[:-1])
    along &= starts[:-1] % np.maximum(steps, 1) + sizes[:-1] <= steps
    along[1:] &= ~along[:-1] | (steps[1:] == steps[:-1])
    firsts = np.flatnonzero(np.append(True, ~along)[: len(starts)]).tolist()
    boxes: list[Any] = []
    for first, stop in zip(firsts, [*firsts[1:], len(starts)], strict=False):
        start, size = int(starts[first]), int(sizes[first])
        if stop - first == 1:
            boxes += flat_region(shape, start, start + size)
        else:
            axis, (row, column) = pitches[int(steps[first])], divmod(start, int(steps[first]))
            spans = (row, row + stop - first), (column, column + size)
            boxes += unmerge((shape[:axis], shape[axis:]), spans)
    return tuple(boxes)
