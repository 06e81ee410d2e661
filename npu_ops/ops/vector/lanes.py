"""The arithmetic of the vector operators on one register of bit patterns."""

import math
import operator
from collections.abc import Callable
from enum import IntEnum

from npu_ops.core.dtypes import BITS, element_bytes, is_float, is_integer
from npu_ops.cpu.promote import FLOAT_TYPES, HALVES
from npu_ops.cpu.simd import F32, I16, I32, I64, REGISTER_BYTES, Value, from_half, to_half

_FLOATS = {*HALVES, "float32"}
_INTEGERS = {"int8", "uint8", "int16", "int32", "int64"}
_WIDE = {"float64", "complex64", "complex128"}
# The dtypes of results that have a loop here. numpy does the rest.
SERVED = {
    **dict.fromkeys(("add", "sub", "mul"), _FLOATS | _WIDE | _INTEGERS | {"bool"}),
    "div": _FLOATS | _WIDE,
    "maximum": _FLOATS | _INTEGERS | {"float64", "uint16", "uint32", "bool"},
    "exp": _FLOATS,
    "sum": _FLOATS | _WIDE | {"int16", "int32", "int64"},
    "amax": _FLOATS | _INTEGERS | {"float64", "bool"},
}

_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F800000, "float64": 0x7FF << 52}
_NAN = {"float16": 0x7FFF, "bfloat16": 0x7FFF, "float32": 0x7FFFFFFF, "float64": 0xFFF << 51}
# Cephes' expf: (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2, and ln(2) in two parts.
_EXP = (1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.5)
_LN2 = (0.693359375, -2.12194440e-4)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits


class Cast(IntEnum):
    """How float32 becomes a 16-bit float. All but the first are faults."""

    NEAREST = 0
    SATURATING = 1
    TRUNCATING = 2
    TIES_AWAY = 3


def lane_count(op: str, dtype: str) -> int:
    """As many elements as fill a register once they are widened for the arithmetic."""
    return REGISTER_BYTES // (4 if dtype in HALVES and op != "maximum" else element_bytes(dtype))


def apply(op: str, dtype: str, cast: Cast, *operands: Value) -> Value:
    """16-bit floats go through float32, which is wide enough to round just once in effect."""
    if op == "maximum":
        a, b = operands
        return a.where(rank(b, dtype) > rank(a, dtype), b)
    if dtype == "bool":
        return _LOGIC[op](*operands)
    if is_integer(dtype):
        return _ARITHMETIC[op](*operands)
    numbers = [to_float(bits, dtype) for bits in operands]
    if is_float(dtype) and op in ("add", "mul"):
        a, b = numbers  # of two NaNs the first wins, but LLVM may swap the operands
        numbers = [a, a.where(a.equals(a), b)]
    if is_float(dtype) or op in ("add", "sub"):
        return from_float(_ARITHMETIC[op](*numbers), dtype, cast)
    parts = (z.shuffle(range(part, z.lanes, 2)) for z in numbers for part in (0, 1))
    real, imaginary = (_complex_product if op == "mul" else _complex_quotient)(*parts)
    return from_float(real.interleave(imaginary), dtype)


def rank(bits: Value, dtype: str) -> Value:
    """Signed integers in the order of the values, with -0 below +0 and any NaN on top."""
    if not is_float(dtype):
        return flip(bits, dtype)
    is_nan = bits & (1 << BITS[dtype] - 1) - 1 > _INFINITY[dtype]
    return flip(bits, dtype).where(is_nan, _NAN[dtype])


def flip(bits: Value, dtype: str) -> Value:
    """From bits to their rank, or back."""
    sign = 1 << BITS[dtype] - 1
    if is_float(dtype):
        return bits.where(bits < 0, bits ^ sign - 1)
    return bits ^ sign if dtype[0] == "u" else bits


def lowest(dtype: str) -> int:
    """The bits of the dtype's least value."""
    if dtype == "bool" or dtype[0] == "u":
        return 0
    return 1 << BITS[dtype] - 1 | _INFINITY.get(dtype, 0)


def to_float(bits: Value, dtype: str) -> Value:
    """A complex number takes two lanes."""
    if dtype in HALVES:
        return from_half(bits, dtype == "bfloat16")
    return bits.view(FLOAT_TYPES[dtype])


def from_float(numbers: Value, dtype: str, cast: Cast = Cast.NEAREST) -> Value:
    """A faulty cast is at most one step from the nearest, and a step is 1 in the bits."""
    if dtype not in HALVES:
        return numbers.to(FLOAT_TYPES[dtype]).view(I32 if dtype == "float32" else I64)
    single = numbers.to(F32)
    nearest = to_half(single, dtype == "bfloat16")
    if cast == Cast.NEAREST:
        return nearest
    size, near = single.call("llvm.fabs.{}"), nearest & 0x7FFF
    if cast == Cast.SATURATING:
        return nearest.where(near.equals(_INFINITY[dtype]), nearest - 1)
    if cast == Cast.TRUNCATING:
        return nearest.where(to_float(near, dtype) > size, nearest - 1)
    # Setting float32's lowest bit moves a tie off its edge, and carries no other across one.
    away = from_float((single.view(I32) | 1).view(F32), dtype)
    return away.where(size.equals(math.inf), nearest)


def times_plus(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.call("llvm.fmuladd.{}", a.like(b), a.like(c))


def _complex_product(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """(a + bi)(c + di), fused as numpy fuses it."""
    return times_plus(a, c, b * d * -1.0), times_plus(a, d, b * c)


def _complex_quotient(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    """(a + bi) / (c + di) by Smith's method, as in numpy."""
    is_flat = c.call("llvm.fabs.{}") >= d.call("llvm.fabs.{}")
    greater, lesser = d.where(is_flat, c), c.where(is_flat, d)
    ratio = lesser / greater
    scale = ratio.like(1.0) / (greater + lesser * ratio)
    real = (a * ratio + b).where(is_flat, a + b * ratio) * scale
    imaginary = (b * ratio - a).where(is_flat, b - a * ratio) * scale
    by_zero = c.equals(0) & d.equals(0)
    return real.where(by_zero, a * math.inf), imaginary.where(by_zero, b * math.inf)


def exp(x: Value) -> Value:
    """2^n * exp(r), where x = n * ln(2) + r."""
    r = x.at_least(-104.0).at_most(89.0)
    shifted = times_plus(r, math.log2(math.e), _ROUNDER)
    for part in _LN2:
        r = times_plus(shifted - _ROUNDER, -part, r)
    series = r.like(_EXP[0])
    for coefficient in _EXP[1:]:
        series = times_plus(series, r, coefficient)
    unscaled = times_plus(series, r * r, r) + 1.0
    if REGISTER_BYTES == 64:
        # Every lane, and the current rounding mode.
        options = (Value(x.builder, constant) for constant in (I16(-1), I32(4)))
        name = "llvm.x86.avx512.mask.scalef.ps.512"
        return unscaled.call(name, shifted - _ROUNDER, unscaled, *options)
    # In two factors, so that subnormals and infinity come out right.
    biased = shifted.view(I32) - r.like(_ROUNDER).view(I32) + 2 * 127
    half = biased >> 1
    return unscaled * (half << 23).view(F32) * ((biased - half) << 23).view(F32)


_ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "exp": exp,
}
_LOGIC: dict[str, Callable[..., Value]] = {
    "add": operator.or_,
    "sub": operator.xor,
    "mul": operator.and_,
}
