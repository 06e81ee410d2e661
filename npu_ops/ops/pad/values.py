"""A pad's values, for the whole output or any box of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box, extents
from npu_ops.core.plan import Plan
from npu_ops.cpu.threads import PIECE_BYTES, launch
from npu_ops.cpu.transpose import copy_across
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.constant import constant
from npu_ops.ops.pad.geometry import Axis, segments
from npu_ops.ops.pad.loops import copy_blocks
from npu_ops.ops.pad.program import MOST_BLOCK_BYTES, CopyProgram, build

_BYTE = np.dtype(np.uint8)


def compute(plan: Plan[PadCase], inputs: Inputs, box: Box) -> Arrays:
    case = plan.case
    return (padded(inputs["x"], case.axes, case.mode, constant(case.value, case.x.dtype), box),)


def repeated(element: Array) -> Array:
    """The constant, as many times as the kernel may want to copy at once."""
    return np.frombuffer(element.tobytes() * (MOST_BLOCK_BYTES // element.itemsize + 1), _BYTE)


def padded(x: Array, axes: Sequence[Axis], mode: str, fill: Array, box: Box) -> Array:
    """One box of x padded by `axes`, which must be within the mode's limits."""
    if 0 in (shape := extents(box)):
        return np.empty(shape, x.dtype)
    parts = [segments(axis, mode, *span) for axis, span in zip(axes, box, strict=True)]
    return execute(build(parts, x.strides, x.itemsize), x, repeated(fill))


def execute(program: CopyProgram, x: Array, fill: Array) -> Array:
    shape, axes, runs, block_bytes, blocks = program
    y = np.empty(shape, x.dtype)
    if blocks:
        target, (source, origin) = np.frombuffer(y, _BYTE), _memory(x)
        grain = PIECE_BYTES // block_bytes
        launch(copy_blocks, blocks, grain, target, source, origin, fill, axes, runs, block_bytes)
    return y


def is_transposed(x: Array) -> bool:
    """Whether x is large, and another axis than its last is the one that lies in order."""
    long = [stride for extent, stride in zip(x.shape, x.strides, strict=True) if extent > 1]
    return x.nbytes >= PIECE_BYTES and x.itemsize in long[:-1] and long[-1] > x.itemsize


def padded_across(x: Array, axes: Sequence[Axis], mode: str, fill: Array) -> Array:
    """For a transposed x and no crop: transpose it into place, then copy the borders from there."""
    y = np.empty([axis.out for axis in axes], x.dtype)
    body = tuple(slice(before, before + extent) for extent, before, _ in axes)
    copy_across(y[body], x)
    for number, axis in reversed(list(enumerate(axes))):
        lines = np.moveaxis(y[body[:number]], number, 0)
        for start, stop in ((0, axis.before), (axis.out - axis.after, axis.out)):
            for length, first, step in segments(axis, mode, start, stop):
                if first is None:
                    lines[start:stop] = fill[: x.itemsize].view(x.dtype)
                else:
                    lines[start:stop] = lines[axis.before + first :: step or len(lines)][:length]
    return y


def _memory(x: Array) -> tuple[Any, int]:
    """The bytes that x spans, read-only so that one compilation serves, and where x[0] lies."""
    origin = 0
    if x.flags.c_contiguous:
        memory = np.frombuffer(x, _BYTE)
    else:
        reaches = [(extent - 1) * stride for extent, stride in zip(x.shape, x.strides, strict=True)]
        origin = -sum(reach for reach in reaches if reach < 0)
        lowest = x[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)]
        memory = as_strided(
            np.frombuffer(lowest, _BYTE), (sum(map(abs, reaches)) + x.itemsize,), (1,)
        )
    memory.setflags(write=False)
    return memory, origin
