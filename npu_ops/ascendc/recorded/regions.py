"""Strided accesses to a tensor, as runs of its elements and as boxes."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Region, flat_region, unmerge
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.trace import Mode, Trace
from npu_ops.cpu.jit import compiled_in_place


class Runs(NamedTuple):
    """Flat positions [start, stop) within a tensor, none of them empty."""

    starts: Array
    stops: Array
    instructions: Array


def element_runs(
    trace: Trace, accesses: Array, name: str, tensor: Tensor | Output, modes: Iterable[Mode] = Mode
) -> Runs:
    """Of those accesses that go to this tensor. An element counts if any of its bytes does."""
    bases = np.array([b.start if (b.memory, b.name) == ("GM", name) else -1 for b in trace.buffers])
    wanted = sum(1 << mode for mode in modes)
    given = accesses, bases, wanted, element_bytes(tensor.dtype), prod(tensor.shape)
    room = len(accesses)  # what is never filled costs nothing
    while True:
        runs = Runs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int32))
        if (room := _list_runs(*given, *runs)) <= len(runs.starts):
            return Runs(*(column[:room] for column in runs))


@compiled_in_place
def _list_runs(
    accesses: Array,
    bases: Array,
    modes: int,
    width: int,
    length: int,
    starts: Array,
    stops: Array,
    instructions: Array,
) -> int:
    """Fill the columns while they have room, and count the runs."""
    found = 0
    for access in accesses:
        base, size, count = bases[access["buffer"]], access["size"] + 0, access["count"] + 0
        if base < 0 or size <= 0 or not modes >> access["mode"] & 1:
            continue
        if access["stride"] == size and count > 0:
            size, count = size * count, 1
        for run in range(count):
            offset = access["start"] - base + run * access["stride"]
            start, stop = max(offset // width, 0), min(-(-(offset + size) // width), length)
            if start < stop and found < len(starts):
                starts[found], stops[found] = start, stop
                instructions[found] = access["instruction"]
            found += start < stop
    return found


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
