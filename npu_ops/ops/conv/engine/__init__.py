"""The convolution engine: any box of a 1-D, 2-D or 3-D convolution, at a cost that follows the box.

`convolve` is `accumulate` and `finish` in one pass. A box is ((start, stop), ...) over the output's
axes N, C and the spatial ones. An output's value does not depend on the box that it is asked in.
"""

from math import prod

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.boxes import Box
from npu_ops.core.errors import CaseError
from npu_ops.cpu.jit import flat_bytes
from npu_ops.cpu.promote import promote
from npu_ops.cpu.threads import launch
from npu_ops.ops.conv.engine import loops
from npu_ops.ops.conv.engine.epilogue import Epilogue, Overflow, channel_table, choices, code_values
from npu_ops.ops.conv.engine.formats import HAS_BYTE_DOT, INTEGER_PACK, TILE, InputFormat, Sums
from npu_ops.ops.conv.engine.schedule import SlidingWindow, schedule

__all__ = ["Epilogue", "Overflow", "SlidingWindow", "accumulate", "convolve", "finish"]

_READING = {
    "int8": (InputFormat.INT8, Sums.INT32),
    "float32": (InputFormat.FLOAT32, Sums.FLOAT32),
    "float16": (InputFormat.FLOAT16, Sums.FLOAT32),
    "bfloat16": (InputFormat.BFLOAT16, Sums.FLOAT32),
    "float8_e4m3fn": (InputFormat.CODE, Sums.FLOAT64),
    "hifloat8": (InputFormat.CODE, Sums.FLOAT64),
}
_OVERFLOWING_TERMS = 2**31 // 128**2
_BYTES, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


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
    shape = tuple([stop - start for start, stop in box])
    y = np.empty(shape, numpy_dtype(epilogue.out_dtype))
    if y.size == 0:
        return y
    source, sums = _READING[dtype]
    terms = prod(weight.shape[1:])
    if source is InputFormat.INT8 and terms >= _OVERFLOWING_TERMS:
        source, sums = InputFormat.CODE, Sums.FLOAT64
    # A schedule holds a table as long as K, so those of very long sums are not kept.
    planner = schedule if terms < _OVERFLOWING_TERMS else schedule.__wrapped__
    plan = planner(x.shape, weight.shape, window, shape, source, sums)
    (batch, _), (first, stop), *spatial = box
    if batch < 0 or first < 0 or box[0][1] > len(x) or stop > len(weight):
        raise CaseError(f"the box {box} reaches outside the output")
    if not x.itemsize == weight.itemsize == numpy_dtype(dtype).itemsize:
        raise CaseError(f"x is {x.dtype} and weight is {weight.dtype}, where {dtype} is expected")
    starts = [start for start, _ in spatial]
    corner = np.array([batch, *[0] * (3 - len(spatial)), *starts, first])
    record, codes = choices(epilogue.out_dtype, *epilogue[-4:], dtype == "int8")
    launch(
        loops.convolver(sums),
        *(plan.items, plan.grain, corner, plan.job, plan.taps, flat_bytes(x)),
        flat_bytes(_weight_rows(weight[first:stop], terms, source, plan.weight_row)),
        code_values(dtype if source is InputFormat.CODE else "int8"),
        fill + 128 if source is InputFormat.INT8 and HAS_BYTE_DOT else fill,
        *(record, channel_table(epilogue, first, stop), codes, flat_bytes(y, writeable=True)),
    )
    return y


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
        padded = np.zeros(y.size + TILE)  # the last vector is read whole
        padded[: y.size].reshape(y.shape)[...] = by_channel
        record, codes = choices(epilogue.out_dtype, *epilogue[-4:], sums.dtype.kind == "i")
        table = channel_table(epilogue, first_channel, first_channel + len(y))
        rows = y.reshape(len(y), -1)
        loops.finish(record, padded, table, codes, rows.view(_BYTES), np.arange(rows.shape[1]))
    return np.ascontiguousarray(np.moveaxis(y, 0, axis))


def _weight_rows(weight: Array, terms: int, source: InputFormat, row_bytes: int) -> Array:
    """The weights as the multiply broadcasts them. For the main formats that is as they are."""
    if source is InputFormat.INT8 and row_bytes != terms:
        rows = np.zeros((len(weight), row_bytes * INTEGER_PACK // 4), f"i{4 // INTEGER_PACK}")
        rows[:, :terms] = weight.reshape(-1, terms)
        return rows
    if source is InputFormat.FLOAT16 or source is InputFormat.BFLOAT16:
        return promote(weight.view(numpy_dtype(source.name.lower())), _FLOAT32)
    return weight
