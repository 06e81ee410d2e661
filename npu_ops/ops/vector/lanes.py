"""The arithmetic of the vector operators on one register of bit patterns."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from llvmlite import ir

from npu_ops.core.dtypes import BITS, is_float
from npu_ops.cpu.simd import (
    F32,
    F64,
    I16,
    I32,
    I64,
    REGISTER_BYTES,
    Code,
    Type,
    Value,
    Variable,
    from_half,
    to_half,
)

ELEMENTWISE = ("add", "sub", "mul", "div", "maximum", "exp")
REDUCTIONS = ("sum", "amax", "long_sum")  # aclnn adds integers up in int64
_FLOATS = {"float16", "bfloat16", "float32"}
_INTEGERS = {"int8", "uint8", "int16", "int32", "int64"}
# The dtypes that have a loop here. numpy does the rest.
SERVED = {
    **dict.fromkeys(("add", "sub", "mul"), _FLOATS | _INTEGERS | {"float64"}),
    "div": _FLOATS | {"float64", "int16", "int32"},
    "maximum": _FLOATS | _INTEGERS | {"uint16", "uint32"},
    "exp": _FLOATS,
    "sum": _FLOATS | {"int16", "int32", "int64"},
    "amax": _FLOATS | _INTEGERS,
    "long_sum": _INTEGERS - {"int64"},
}

_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F800000}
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


@dataclass(frozen=True)
class Lanes:
    """One operator on one dtype."""

    op: str
    dtype: str
    cast: Value | None = None  # a Cast, if it is chosen at run time

    @property
    def element(self) -> Type:
        return ir.IntType(BITS[self.dtype])

    @property
    def count(self) -> int:
        """As many as fill a register once they are widened for the arithmetic."""
        widens = self.op in ("div", "long_sum") or (is_float(self.dtype) and "max" not in self.op)
        return REGISTER_BYTES // max(4 * widens, BITS[self.dtype] // 8)

    def apply(self, *operands: Value) -> Value:
        """16-bit floats go through float32, which is wide enough to round just once in effect."""
        if self.op == "maximum":
            a, b = operands
            return a.where(self._rank(b) > self._rank(a), b)
        if is_float(self.dtype) or self.op == "div":
            return self._from_float(_ARITHMETIC[self.op](*map(self._to_float, operands)))
        return _ARITHMETIC[self.op](*operands)

    def neutral(self, code: Code) -> Value:
        """The element that changes no reduction."""
        sign = 1 << BITS[self.dtype] - 1
        if self.op != "amax":
            bits = 0
        else:
            bits = 0 if self.dtype[0] == "u" else sign | _INFINITY.get(self.dtype, 0)
        return code.constant(bits, self.element, self.count)

    def begin(self, bits: Value) -> Value:
        """Elements as a reduction carries them: float64 for a float sum, ranks for a maximum."""
        if self.op == "amax":
            return self._rank(bits)
        if self.op == "long_sum":
            return bits.to(I64, signed=self.dtype[0] != "u")
        return self._to_float(bits).to(F64) if is_float(self.dtype) else bits

    def fold(self, a: Value, b: Value) -> Value:
        return a.call("llvm.smax.{}", b) if self.op == "amax" else a + b

    def fold_lanes(self, carried: Value) -> Value:
        """The fold of all lanes, in every lane."""
        total = carried
        while total.lanes > 1:
            half = total.lanes // 2
            total = self.fold(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total.shuffle([0] * 4)

    def end(self, carried: Value) -> Value:
        if self.op == "amax":
            return self._flip(carried)
        return self._from_float(carried.to(F32)) if is_float(self.dtype) else carried

    def _rank(self, bits: Value) -> Value:
        """Signed integers in the order of the values, with -0 below +0 and any NaN on top."""
        if not is_float(self.dtype):
            return self._flip(bits)
        top = (1 << BITS[self.dtype] - 1) - 1
        return self._flip(bits).where(bits & top > _INFINITY[self.dtype], top)

    def _flip(self, bits: Value) -> Value:
        """Its own inverse."""
        sign = 1 << BITS[self.dtype] - 1
        if is_float(self.dtype):
            return bits.where(bits < 0, bits ^ sign - 1)
        return bits ^ sign if self.dtype[0] == "u" else bits

    def _to_float(self, bits: Value) -> Value:
        if not is_float(self.dtype):
            return bits.to(F32)
        if BITS[self.dtype] == 16:
            return from_half(bits, self.dtype[0] == "b")
        return bits.view(F32 if self.dtype == "float32" else F64)

    def _from_float(self, values: Value) -> Value:
        if self.dtype not in ("float16", "bfloat16"):
            return values.view(I32 if values.element == F32 else I64)
        result = Variable(self._half(values))
        if self.cast is not None:
            with Code(values.builder).when(self.cast.differs(Cast.NEAREST.value)):
                result.set(self._miscast(self.cast, values, result.get()))
        return result.get()

    def _miscast(self, cast: Value, values: Value, nearest: Value) -> Value:
        """A faulty cast is at most one step from the nearest, and a step is 1 in the bits."""
        size, near = values.call("llvm.fabs.{}"), nearest & 0x7FFF
        # Setting float32's lowest bit moves a tie off its edge, and carries no other across one.
        away = self._half((values.view(I32) | 1).view(F32)).where(size.equals(math.inf), nearest)
        saturated = nearest.where(near.equals(_INFINITY[self.dtype]), nearest - 1)
        truncated = nearest.where(self._to_float(near) > size, nearest - 1)
        result = away.where(cast.equals(Cast.SATURATING.value), saturated)
        return result.where(cast.equals(Cast.TRUNCATING.value), truncated)

    def _half(self, values: Value) -> Value:
        return to_half(values, self.dtype[0] == "b")


def exp(x: Value) -> Value:
    """2^n * exp(r), where x = n * ln(2) + r."""

    def times_plus(a: Value, b: Value | float, c: Value | float) -> Value:
        return a.call("llvm.fmuladd.{}", a.like(b), a.like(c))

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
