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
    code_values,
)
from npu_ops.ops.conv.engine.formats import (
    HAS_BFLOAT_DOT,
    SEGMENT,
    Batch,
    ChannelNumbers,
    InputFormat,
    Sums,
)
from npu_ops.ops.conv.engine.layout import SlidingWindow, by_axis, has_few_positions
from npu_ops.ops.conv.engine.schedule import check_fit, schedule

__all__ = [
    "Convolver",
    "Epilogue",
    "Overflow",
    "SlidingWindow",
    "accumulate",
    "channel_numbers",
    "convolve",
    "finish",
]

_READING = {
    "int8": (InputFormat.INT8, Sums.INT32),
    "float32": (InputFormat.FLOAT32, Sums.FLOAT32),
    "float16": (InputFormat.FLOAT16, Sums.FLOAT32),
    "bfloat16": (InputFormat.BFLOAT16, Sums.FLOAT32),
    "float8_e4m3fn": (InputFormat.CODE, Sums.FLOAT64),
    "hifloat8": (InputFormat.CODE, Sums.FLOAT64),
}
_OVERFLOWING_TERMS = 2**31 // 128**2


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
    ) -> None:
        self._shape = tuple([stop - start for start, stop in box])
        self._out_dtype, self._dtype = numpy_dtype(epilogue.out_dtype), dtype
        self._operands = x_shape, weight_shape, *[numpy_dtype(dtype).itemsize] * 2
        if not prod(self._shape):
            return
        check_fit(x_shape, weight_shape, window, self._shape)
        source, sums = _reading(
            dtype, weight_shape, has_few_positions(x_shape, weight_shape, window)
        )
        plan = schedule(x_shape, weight_shape, window, self._shape, source, sums)
        (batch, batch_stop), (first, self._channels), *spatial = box
        if min(batch, first) < 0 or batch_stop > x_shape[0] or self._channels > weight_shape[0]:
            raise CaseError(f"the box {box} reaches outside the output")
        starts = by_axis(tuple([start for start, _ in spatial]), batch, 0)
        corner = np.array([*(starts[axis] for axis in plan.order), first], np.int64)
        values = code_values(dtype if source is InputFormat.CODE else "int8")
        options = choices(epilogue.out_dtype, *epilogue[-4:], dtype == "int8")
        self._tables = (*plan.tables, corner, values, *options)
        self._launch: tuple[Any, ...] = (
            loops.convolver(sums),
            plan.items,
            plan.grain,
            plan.scratch_bytes,
            *map(id, self._tables),
        )

    def __call__(self, x: Array, weight: Array, numbers: tuple[Array, ...], fill: int = 0) -> Array:
        """The outputs in the box. `numbers` are `channel_numbers` up to the box's last channel."""
        y = np.empty(self._shape, self._out_dtype)
        if not y.size:
            return y
        if (x.shape, weight.shape, x.itemsize, weight.itemsize) != self._operands:
            raise CaseError(
                f"x is {x.dtype} and weight is {weight.dtype}, where {self._dtype} is expected"
            )
        x, weight = contiguous(x), contiguous(weight)
        launch(*self._launch, id(x), id(weight), fill, id(y), *map(id, numbers))
        return y


def _reading(dtype: str, weight_shape: tuple[int, ...], are_few: bool) -> tuple[InputFormat, Sums]:
    source, sums = _READING[dtype]
    if source is InputFormat.INT8 and prod(weight_shape[1:]) >= _OVERFLOWING_TERMS:
        return InputFormat.CODE, Sums.FLOAT64
    if source is InputFormat.BFLOAT16 and HAS_BFLOAT_DOT and weight_shape[1] > 1 and not are_few:
        return source, Sums.BFLOAT_PAIRS
    return source, sums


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
    convolver = Convolver(x.shape, weight.shape, dtype, window, box, epilogue)
    return convolver(x, weight, channel_numbers(epilogue, box[1][1], *epilogue[1:6]), fill)


def accumulate(
    x: Array, weight: Array, dtype: str, window: SlidingWindow, box: Box, fill: int = 0
) -> Array:
    """The bare sums in `box`: unclamped int64 for int8, float64 for 8-bit floats, else float32."""
    sums = convolve(x, weight, dtype, window, box, Epilogue("float64"), fill)
    if dtype == "int8":
        return sums.astype(np.int64)
    return sums.astype(np.float32) if _READING[dtype][1] is Sums.FLOAT32 else sums


def finish(sums: Array, epilogue: Epilogue, first_channel: int = 0, axis: int = 1) -> Array:
    """The epilogue alone, on sums whose `axis` runs over the channels from `first_channel` on."""
    by_channel = np.moveaxis(sums, axis, 0)
    y = np.empty(by_channel.shape, numpy_dtype(epilogue.out_dtype))
    if y.size:
        padded = np.zeros(y.size + SEGMENT)  # the last vector is read whole
        padded[: y.size].reshape(y.shape)[...] = by_channel
        record, codes = choices(epilogue.out_dtype, *epilogue[-4:], sums.dtype.kind == "i")
        numbers = channel_numbers(epilogue, first_channel + len(y), *epilogue[1:6])
        ids, run = ChannelNumbers(*map(id, numbers)), np.array([0, 0, y[0].size], np.int64)
        loops.finish(
            id(record), id(codes), ids, id(y), Batch(first_channel, len(y), 0), run, padded
        )
    return np.ascontiguousarray(np.moveaxis(y, 0, axis))
