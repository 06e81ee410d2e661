"""What becomes of a sum, as data: the bias, the scale, the rounding and the overflow rule."""

from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core import hifloat8
from npu_ops.core.arrays import Array, bits, cast, numbers
from npu_ops.core.errors import CaseError
from npu_ops.ops.conv.engine.formats import Target
from npu_ops.ops.conv.engine.records import CHOICES

Rounding = Literal["even", "away", "truncate"]
Overflow = Literal["infinity", "saturate", "wrap"]
_INT32, _FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


class Format(NamedTuple):
    target: Target
    largest: float
    mantissa_bits: int = 23
    least_exponent: int = -149  # of the smallest step
    rounding: Rounding = "even"


FORMATS = {
    "float16": Format(Target.FLOAT16, 65504.0, 10, -24),
    "bfloat16": Format(Target.BFLOAT16, (2 - 2.0**-7) * 2.0**127, 7, -133),
    "float32": Format(Target.FLOAT32, np.inf),
    "float8_e4m3fn": Format(Target.CODE, 448.0),
    "hifloat8": Format(Target.CODE, 32768.0, rounding="away"),
    "int8": Format(Target.INT8, 255.0, least_exponent=0),
    "float64": Format(Target.SUM, np.inf),
}


class Epilogue(NamedTuple):
    """y = cast(f32(f32(f32(sum + bias) * scale) + shift)), with one number a channel in each array.

    An int32 bias joins the sum inside the saturating accumulator. An int8 result is clamped to
    [-256, 255], rounded, moved by `offset` and clamped to a byte, signed unless `unsigned`.
    """

    out_dtype: str
    bias: Array | None = None
    scale: Array | None = None
    shift: Array | None = None
    offset: Array | None = None
    unsigned: Array | None = None
    relu: bool = False  # zero wherever sum + bias is negative
    rounding: Rounding | None = None  # None is the dtype's own
    overflow: Overflow = "infinity"  # an int8 result is clamped unless this is "wrap"
    wraps: bool = False  # the accumulator wraps around instead of saturating

    @property
    def arrays(self) -> tuple[Array | None, ...]:
        return self.bias, self.scale, self.shift, self.offset, self.unsigned


def channel_numbers(
    epilogue: Epilogue,
    channels: int,
    bias: Array | None = None,
    scale: Array | None = None,
    shift: Array | None = None,
    offset: Array | None = None,
    unsigned: Array | None = None,
) -> tuple[Array, ...]:
    """The kernel's `ChannelNumbers` for these arrays and the epilogue's options."""
    zeros, ones, negative_zeros = _neutral(channels.bit_length())
    is_integer, lowest = bias is not None and bias.dtype.kind == "i", zeros
    if epilogue.out_dtype == "int8":
        wraps = epilogue.overflow == "wrap"
        lowest = np.full(channels, -(2**31) if wraps else -128, _INT32)
        if unsigned is not None and not wraps:
            lowest[unsigned[:channels]] = 0
    return (
        _numbers(bias, _INT32, channels) if is_integer else zeros,
        zeros if bias is None or is_integer else _numbers(bias, _FLOAT32, channels),
        ones if scale is None else _numbers(scale, _FLOAT32, channels),
        negative_zeros if shift is None else _numbers(shift, _FLOAT32, channels),
        zeros if offset is None else _numbers(offset, _INT32, channels),
        lowest,
    )


def _numbers(array: Any, dtype: np.dtype[Any], channels: int) -> Array:
    if array.size < channels:
        raise CaseError(f"an epilogue has {array.size} numbers for {channels} output channels")
    return np.ascontiguousarray(array, dtype)


@lru_cache(maxsize=8)
def _neutral(size_bits: int) -> tuple[Array, ...]:
    """Only a negative zero can be added to every number without changing it."""
    return tuple(np.full(1 << size_bits, value, _FLOAT32) for value in (0, 1, -0.0))


@cache
def choices(
    out_dtype: str,
    relu: bool,
    rounding: Rounding | None,
    overflow: Overflow,
    wraps: bool,
    integers: bool,
) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The kernel's CHOICES record, and the table that encodes an 8-bit float result."""
    form = FORMATS[out_dtype]
    rounding = rounding or form.rounding
    by_bits = form.target in (Target.FLOAT16, Target.BFLOAT16, Target.INT8)
    lowest, highest = -form.largest, form.largest
    if form.target == Target.INT8:
        lowest, highest = (-(2.0**30), 2.0**30) if overflow == "wrap" else (-256, 255)
    steps = {
        "relu": relu,
        "ties_away": by_bits and rounding == "away",
        "truncates": by_bits and rounding == "truncate",
        "clamps": form.target == Target.INT8 or (overflow == "saturate" and highest < np.inf),
    }
    record = np.zeros(1, CHOICES)
    for name, value in {
        **steps,
        # The plain loop of an int8 result has the ReLU and the clamp.
        "adjusts": rounding != "even" if form.target == Target.INT8 else any(steps.values()),
        "target": form.target,
        "integers": integers,
        "wraps": wraps,
        "dropped_bits": 23 - form.mantissa_bits,
        "least_exponent": form.least_exponent,
        "lowest": lowest,
        "highest": highest,
    }.items():
        record[name] = value
    is_code = form.target == Target.CODE
    return record, _codes(out_dtype, rounding) if is_code else np.zeros(1, np.uint8)


def _codes(dtype: str, rounding: Rounding) -> NDArray[np.uint8]:
    """The code of every float32 whose last 16 bits are zero."""
    values = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    nearest = bits(cast(values, dtype))
    if rounding == FORMATS[dtype].rounding:
        return nearest
    # Neighbours in the table are never a whole step of the format apart.
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(values) & (values != 0)
    below, above = np.roll(nearest, 1), np.roll(nearest, -1)
    if rounding == "away":
        return np.where(finite & (np.arange(1 << 16) % 2 == 0), above, nearest)
    if rounding == "even":
        return np.where(finite & (nearest & 1 == 1), below, nearest)
    sizes = _code_values(dtype)[: hifloat8.SIGN]
    ladder = np.sort(sizes[np.isfinite(sizes)])
    lower = ladder[np.searchsorted(ladder, np.abs(values[finite]), side="right") - 1]
    nearest[finite] = bits(cast(np.copysign(lower, values[finite]), dtype))
    return nearest


@cache
def code_table(dtype: str) -> Array:
    """The values of the codes as bfloat16, which holds each of them exactly."""
    return cast(_code_values(dtype), "bfloat16")


def _code_values(dtype: str) -> NDArray[np.float64]:
    """What each of a one-byte dtype's 256 codes stands for."""
    codes = np.arange(256, dtype=np.uint8)
    return numbers(codes.view(cast([], dtype).dtype), dtype).astype(np.float64)
