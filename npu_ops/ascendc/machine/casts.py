"""Cast on one register: which pairs and modes the A2 has, and how each rounds."""

from enum import IntEnum

from llvmlite import ir

from npu_ops.core.dtypes import BITS, is_float
from npu_ops.cpu.simd import F32, F64, I16, I32, I64, Value, from_half, to_half, vector


class Rounding(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6


_NONE, _FIVE = (Rounding.CAST_NONE,), tuple(Rounding)[1:6]
LEGAL: dict[tuple[str, str], tuple[Rounding, ...]] = {
    (source, target): modes
    for sources, targets, modes in (
        ("int4 int8 uint8", "float16", _NONE),
        ("float16 bfloat16 int16", "float32", _NONE),
        ("int32", "int16 int64", _NONE),
        ("int64", "int32", _NONE),
        ("float16", "int4 int8 uint8", _NONE + _FIVE),
        ("int16", "float16", _NONE + _FIVE),
        ("int32", "float32", _NONE + _FIVE),
        ("float32 int32", "float16", tuple(Rounding)),
        ("float16", "int16 int32", _FIVE),
        ("bfloat16", "int32", _FIVE),
        ("float32", "int16 int32 int64 bfloat16 float32", _FIVE),
        ("int64", "float32", _FIVE),
    )
    for source in sources.split()
    for target in targets.split()
}

_TO_WHOLE = {
    Rounding.CAST_FLOOR: "floor",
    Rounding.CAST_CEIL: "ceil",
    Rounding.CAST_ROUND: "round",
    Rounding.CAST_TRUNC: "trunc",
}
_HALF_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80}


def number(bits: Value, dtype: str) -> Value:
    """A float type's lanes as float32; an integer's as they are."""
    if not is_float(dtype):
        return bits
    if BITS[dtype] == 16:
        return from_half(bits, dtype == "bfloat16")
    return bits.view(F32) if BITS[dtype] == 32 else bits.view(F64).to(F32)


def nearest(values: Value, dtype: str, saturating: bool = False) -> Value:
    """The inverse of `number`."""
    if not is_float(dtype):
        return values
    if BITS[dtype] > 16:
        return values.view(I32) if BITS[dtype] == 32 else values.to(F64).view(I64)
    bits, infinity = to_half(values, dtype == "bfloat16"), _HALF_INFINITY[dtype]
    if saturating:
        size = bits & 0x7FFF
        bits = bits.where(size.equals(infinity), bits - 1).where(size > infinity, 0)
    return bits


def cast(bits: Value, source: str, target: str, mode: Rounding, saturation: int) -> Value:
    """Bit 0 of `saturation` makes 16-bit floats saturate, and bit 1 makes integers wrap."""
    values = number(bits, source)
    if source == target == "float32":
        return nearest(_whole(values, mode) + 0.0, target)
    if is_float(target):
        rounded = _to_float(values, source, target, mode)
        return nearest(number(rounded, target), target, True) if saturation & 1 else rounded
    element = ir.IntType(max(BITS[target], 8))
    if not is_float(source):
        whole = values.to(I64, signed=source[0] != "u")
    else:
        width = 64 if BITS[target] == 64 or saturation & 2 else 32
        name = f"llvm.fptosi.sat.v{values.lanes}i{width}.{{}}"
        whole = _whole(values, mode).call(name, returns=vector(ir.IntType(width), values.lanes))
    if BITS[target] < whole.element.width and not saturation & 2:
        span = 1 << BITS[target]
        least = 0 if target[0] == "u" else -span // 2
        whole = whole.at_least(least).at_most(least + span - 1)
    return whole.to(element)


def _whole(values: Value, mode: Rounding) -> Value:
    return values.call(f"llvm.{_TO_WHOLE.get(mode, 'rint')}.{{}}")


def _to_float(values: Value, source: str, target: str, mode: Rounding) -> Value:
    """Every mode is at most one step from the nearest, and a step is 1 in the bits."""
    whole = None if is_float(source) else values.to(I64, signed=source[0] != "u")
    if whole is not None:
        values = (whole if BITS[source] > 16 else whole.to(I32)).to(F32)
    bits = nearest(values, target)
    if mode <= Rounding.CAST_RINT:
        return bits

    def size(of: Value) -> Value:
        return number(of, target).to(F64).call("llvm.fabs.{}")

    if whole is None or BITS[source] < 64:
        rest = (values if whole is None else whole).to(F64).call("llvm.fabs.{}") - size(bits)
    else:  # float64 would drop the low bits
        name = f"llvm.fptoui.sat.v{values.lanes}i64.{{}}"
        rounded = size(bits).call(name, returns=whole.raw.type)
        rest = (whole.where(whole < 0, whole * -1) - rounded).to(F64)
    inexact, truncated = rest.differs(0.0), bits.where(rest < 0.0, bits - 1)
    if mode == Rounding.CAST_ROUND:
        return bits.where(inexact & (rest * 2.0).equals(size(bits + 1) - size(bits)), bits + 1)
    if mode == Rounding.CAST_ODD:
        return truncated.where(inexact, truncated | 1)
    if mode == Rounding.CAST_TRUNC:
        return truncated
    outward = bits < 0 if mode == Rounding.CAST_FLOOR else bits >= 0
    return truncated.where(inexact & outward, truncated + 1)


def unpack_nibbles(pairs: Value) -> Value:
    """int4, low half first, as int8."""
    signed = pairs.to(I16)
    both = ((signed & 15) ^ 8).interleave((signed >> 4 & 15) ^ 8) - 8
    return both.to(pairs.element)


def pack_nibbles(lanes: Value) -> Value:
    low, high = (lanes.shuffle(range(first, lanes.lanes, 2)) for first in (0, 1))
    return low & 15 | high << 4
