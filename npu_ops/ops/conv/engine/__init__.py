"""The convolution engine: any box of a 1-D, 2-D or 3-D convolution, at a cost that follows the box.

`convolve` is `accumulate` and `finish` in one pass. A box is ((start, stop), ...) over the output's
axes N, C and the spatial ones. An output's value does not depend on the box that it is asked in.
"""

from math import prod
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.boxes import Box
from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import contiguous
from npu_ops.cpu.threads import launch
from npu_ops.ops.conv.engine import loops
from npu_ops.ops.conv.engine.epilogue import (
    Epilogue,
    Overflow,
    channel_numbers,
    choices,
    code_table,
)
from npu_ops.ops.conv.engine.formats import INPUT_FORMATS, SEGMENT, Sums
from npu_ops.ops.conv.engine.layout import SlidingWindow, by_axis
from npu_ops.ops.conv.engine.schedule import schedule

__all__ = ["Convolver", "Epilogue", "Overflow", "SlidingWindow", "accumulate", "convolve", "finish"]


class Convolver:
    """A convolution with everything worked out that follows from shapes and options alone."""

    def __init__(
        self,
        x_shape: tuple[int, ...],
        weight_shape: tuple[int, ...],
        dtype: str,
        window: SlidingWindow,
        box: Box,
        epilogue: Epilogue,
        fill: int,
    ) -> None:
        self._shape = tuple([stop - start for start, stop in box])
        self._out_dtype, self._dtype = numpy_dtype(epilogue.out_dtype), numpy_dtype(dtype)
        if not prod(self._shape):
            return
        plan = schedule(x_shape, weight_shape, dtype, window, self._shape)
        (batch, batch_stop), (first, stop), *spatial = box
        if min(batch, first) < 0 or batch_stop > x_shape[0] or stop > weight_shape[0]:
            raise CaseError(f"the box {box} reaches outside the output")
        starts = by_axis(tuple([start for start, _ in spatial]), batch, 0)
        border = fill if dtype == "int8" else 0
        corner = np.array([*(starts[axis] for axis in plan.order), first, border], np.int64)
        values = code_table(dtype if self._dtype.itemsize == 1 else "int8")
        options = choices(epilogue.out_dtype, *epilogue[-4:], dtype == "int8")
        self._tables = (plan.tables, corner, values, *options)  # which keeps their ids valid
        kernel, ids = loops.convolver(plan.sums, plan.is_channelwise), map(id, self._tables)
        items, grain = plan.split.items, 1 if plan.split.threads > 1 else plan.split.items
        self._launch: tuple[Any, ...] = (kernel, items, grain, plan.scratch_bytes, *ids)
        self._operands = x_shape, weight_shape, self._dtype.itemsize, self._dtype.itemsize
        self._epilogue, self._channels = epilogue, stop

    def __call__(self, x: Array, weight: Array, *arrays: Array | None) -> Array:
        """The outputs in the box. `arrays` stand for the epilogue's, from its bias on."""
        y = np.empty(self._shape, self._out_dtype)
        if not y.size:
            return y
        if (x.shape, weight.shape, x.itemsize, weight.itemsize) != self._operands:
            raise CaseError(
                f"x is {x.dtype} {list(x.shape)} and weight is {weight.dtype} "
                f"{list(weight.shape)}, where {self._dtype} of the planned shapes is expected"
            )
        x, weight = contiguous(x), contiguous(weight)
        numbers = channel_numbers(self._epilogue, self._channels, *arrays)
        launch(*self._launch, id(x), id(weight), id(y), *map(id, numbers))
        return y


def convolve(
    x: Array,
    weight: Array,
    dtype: str,
    window: SlidingWindow,
    box: Box,
    epilogue: Epilogue,
    fill: int = 0,
) -> Array:
    """The outputs in `box`. x and weight hold `dtype`; an int8 border holds `fill`, any other 0."""
    convolver = Convolver(x.shape, weight.shape, dtype, window, box, epilogue, fill)
    return convolver(x, weight, *epilogue.arrays)


def accumulate(
    x: Array, weight: Array, dtype: str, window: SlidingWindow, box: Box, fill: int = 0
) -> Array:
    """The bare sums in `box`: unclamped int64 for int8, float64 for 8-bit floats, else float32."""
    sums = convolve(x, weight, dtype, window, box, Epilogue("float64"), fill)
    if dtype == "int8":
        return sums.astype(np.int64)
    return sums.astype(np.float32) if INPUT_FORMATS[dtype][1] is Sums.FLOAT32 else sums


def finish(sums: Array, epilogue: Epilogue, first_channel: int = 0, axis: int = 1) -> Array:
    """The epilogue alone, on sums whose `axis` runs over the channels from `first_channel` on."""
    by_channel = np.moveaxis(sums, axis, 0)
    y = np.empty(by_channel.shape, numpy_dtype(epilogue.out_dtype))
    if y.size:
        padded = np.zeros(y.size + SEGMENT)  # the last vector is read whole
        padded[: y.size].reshape(y.shape)[...] = by_channel
        options = choices(epilogue.out_dtype, *epilogue[-4:], sums.dtype.kind == "i")
        numbers = channel_numbers(epilogue, first_channel + len(y), *epilogue.arrays)
        run = np.array([0, 0, y[0].size], np.int64)
        loops.finish(first_channel, len(y), *map(id, (run, padded, y, *options, *numbers)))
    return np.ascontiguousarray(np.moveaxis(y, 0, axis))
