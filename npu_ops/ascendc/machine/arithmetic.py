"""What each lane-wise call computes, as a loop of machine code made when it is first needed."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from llvmlite import ir

from npu_ops.ascendc.machine import casts
from npu_ops.ascendc.machine.casts import Rounding
from npu_ops.ascendc.machine.instructions import COMPILED, Instruction, Rule, Support
from npu_ops.ascendc.machine.types import TYPE_BITS, BrokenRecord, name_of
from npu_ops.core.dtypes import BITS, is_float
from npu_ops.cpu.jobs import assemble
from npu_ops.cpu.simd import F32, F64, I16, I32, REGISTER_BYTES, Code, Value, vector
from npu_ops.ops.vector.lanes import exp

COMPARISONS = ("LT", "GT", "EQ", "LE", "GE", "NE")
_LANES = max(REGISTER_BYTES // 4, 8)


class Variant(NamedTuple):
    """A call with its types. A source that is "" is the call's scalar."""

    instruction: Instruction
    target: str
    first: str
    second: str
    mode: int = 0
    saturation: int = 0

    @property
    def dtype(self) -> str:
        return self.first or self.target

    @classmethod
    def of(cls, key: int) -> "Variant":
        codes = [key >> TYPE_BITS * number & (1 << TYPE_BITS) - 1 for number in (2, 1, 0)]
        key >>= 3 * TYPE_BITS
        target, first, second = (name_of(code) if code else "" for code in codes)
        variant = cls(COMPILED[key >> 6], target, first, second, key >> 2 & 15, key & 3)
        narrow = {name for name in (target, first, second) if name in ("bit", "int4")}
        if variant.instruction.rule & Rule.COMPARE:
            sound = target == "bit" and BITS.get(first, 0) >= 8 and second in ("", first)
        else:
            casts_int4 = narrow == {"int4"} and variant.instruction.name == "Cast"
            sound = bool(target) and second in ("", first) and (casts_int4 or not narrow)
        if not sound or not (first or variant.instruction.name == "Duplicate"):
            raise BrokenRecord
        return variant


class _Lanes(NamedTuple):
    """One register of each operand, as numbers."""

    a: Value
    b: Value
    old: Value  # what the result held
    extra: Value  # Select's bits, or the scale that SetDeqScale gave
    variant: Variant

    def rounded(self, values: Value) -> Value:
        """A compound call gains no precision over its parts."""
        dtype = self.variant.target
        return casts.number(casts.nearest(values, dtype, self.variant.saturation & 1 > 0), dtype)


def _extreme(name: str, a: Value, b: Value) -> Value:
    return a.call(f"llvm.{name}imum.{{}}" if a.is_float else f"llvm.s{name}.{{}}", b)


def _relu(a: Value) -> Value:
    return a.where(a <= 0, 0)


def _in_float64(name: str, a: Value) -> Value:
    return a.to(F64).call(f"llvm.{name}.{{}}")


def _shift_left(x: _Lanes) -> Value:
    """A signed number keeps its sign bit."""
    width = x.a.element.width
    shifted = (x.a << (x.b & width - 1)).where((x.b < 0) | (x.b >= width), 0)
    sign = 1 << width - 1
    return shifted if x.variant.dtype[0] == "u" else shifted & sign - 1 | x.a & sign


def _shift_right(x: _Lanes) -> Value:
    width = x.a.element.width
    flip = x.a.like(0) if x.variant.dtype[0] == "u" else x.a.like(0).where(x.a < 0, -1)

    def by(amount: Value) -> Value:
        return ((x.a ^ flip) >> (amount & width - 1)).where(
            (amount < 0) | (amount >= width), 0
        ) ^ flip

    if x.variant.mode and x.variant.dtype[0] != "u":
        return by(x.b) + (by(x.b - 1) & 1).where(x.b.equals(0), 0)
    return by(x.b)


def _compare(x: _Lanes) -> Value:
    """With a NaN every mode gives 0, NE too. On int32 every mode is EQ."""
    tests = (operator.lt, operator.gt, Value.equals, operator.le, operator.ge, Value.differs)
    result: Value = (Value.equals if x.variant.dtype == "int32" else tests[x.variant.mode % 6])(
        x.a, x.b
    )
    return result


class _Formula(NamedTuple):
    dtypes: str  # of the sources that the A2 takes
    compute: Callable[[_Lanes], Value]
    on_bits: bool = False


_FLOATS, _NUMBERS = "float16 float32", "float16 float32 int16 int32"
_WORDS = "int16 uint16 int32 uint32"
_ANY = " ".join(BITS)
FORMULAS = {
    "Add": _Formula(_NUMBERS, lambda x: x.a + x.b),
    "Sub": _Formula(_NUMBERS, lambda x: x.a - x.b),
    "Mul": _Formula(_NUMBERS, lambda x: x.a * x.b),
    "Div": _Formula(_FLOATS, lambda x: x.a / x.b),
    "Max": _Formula(_NUMBERS, lambda x: _extreme("max", x.a, x.b)),
    "Min": _Formula(_NUMBERS, lambda x: _extreme("min", x.a, x.b)),
    "Abs": _Formula(_FLOATS, lambda x: x.a.call("llvm.fabs.{}")),
    "Relu": _Formula(_FLOATS + " int32", lambda x: _relu(x.a)),
    "Exp": _Formula(_FLOATS, lambda x: exp(x.a)),
    "Ln": _Formula(_FLOATS, lambda x: _in_float64("log", x.a).to(F32)),
    "Sqrt": _Formula(_FLOATS, lambda x: x.a.call("llvm.sqrt.{}")),
    "Rsqrt": _Formula(_FLOATS, lambda x: (x.a.to(F64).like(1) / _in_float64("sqrt", x.a)).to(F32)),
    "Reciprocal": _Formula(_FLOATS, lambda x: x.a.like(1) / x.a),
    "LeakyRelu": _Formula(_FLOATS, lambda x: x.a.where(x.a < 0, x.a * x.b)),
    "AddRelu": _Formula(_FLOATS + " int16", lambda x: _relu(x.a + x.b)),
    "SubRelu": _Formula(_FLOATS + " int16", lambda x: _relu(x.a - x.b)),
    "AddDeqRelu": _Formula("int32", lambda x: _relu((x.a + x.b).to(F32) * x.extra)),
    "MulAddDst": _Formula(_FLOATS, lambda x: x.rounded(x.a * x.b) + x.old),
    "FusedMulAdd": _Formula(_FLOATS, lambda x: x.rounded(x.a * x.old) + x.b),
    "MulAddRelu": _Formula(_FLOATS, lambda x: _relu(x.rounded(x.a * x.old) + x.b)),
    "Compare": _Formula(_FLOATS + " int32", _compare),
    "Not": _Formula("int16 uint16", lambda x: x.a ^ -1, True),
    "And": _Formula(_ANY, lambda x: x.a & x.b, True),
    "Or": _Formula(_ANY, lambda x: x.a | x.b, True),
    "ShiftLeft": _Formula(_WORDS, _shift_left, True),
    "ShiftRight": _Formula(_WORDS, _shift_right, True),
    "Duplicate": _Formula(f"{_FLOATS} bfloat16 {_WORDS}", lambda x: x.b, True),
    "Copy": _Formula(f"{_FLOATS} bfloat16 {_WORDS}", lambda x: x.a, True),
    "Select": _Formula(_FLOATS, lambda x: x.b.where(x.extra, x.a), True),
}
_FLOAT_ONLY = {name for name, formula in FORMULAS.items() if formula.dtypes == _FLOATS}


def support(variant: Variant) -> Support:
    formula = variant.instruction.formula
    if formula == "Cast":
        modes = casts.LEGAL.get((variant.first, variant.target))
        return Support.LACKING if not modes else Support(2 * (variant.mode not in modes))
    wrong_mode = formula == "Compare" and variant.dtype == "int32" and variant.mode != 2
    return Support(wrong_mode or variant.dtype not in FORMULAS[formula].dtypes.split())


def _compute(variant: Variant, a: Value, b: Value, old: Value, extra: Value) -> Value:
    """From bits to bits."""
    name, source, target = variant.instruction.formula, variant.dtype, variant.target
    if name == "Cast":
        if (source, target) == ("int32", "float16"):
            return casts.nearest(a.to(F32) * extra, target, variant.saturation & 1 > 0)
        return casts.cast(a, source, target, Rounding(variant.mode % 7), variant.saturation)
    formula = FORMULAS[name]
    if formula.on_bits:
        return formula.compute(_Lanes(a, b, old, extra, variant)).to(old.element)
    operands = [casts.number(a, source), casts.number(b, source), casts.number(old, target)]
    if name in _FLOAT_ONLY and not (is_float(source) and is_float(target)):
        operands = [operand.to(F32) for operand in operands]
        variant = variant._replace(target="float32")
    values = formula.compute(_Lanes(operands[0], operands[1], operands[2], extra, variant))
    if target == "bit":
        return values
    if values.is_float and is_float(target):
        return casts.nearest(values, target, variant.saturation & 1 > 0)
    if source == target and not values.is_float:
        return values
    if values.is_float:
        return casts.cast(values.view(I32), "float32", target, Rounding.CAST_RINT, 0)
    return casts.cast(values, source, target, Rounding.CAST_RINT, 0)


def _emit_loop(variant: Variant, code: Code, *arguments: Value) -> None:
    """(result, a, b, extra, lanes, shift). It reads whole registers, and writes only the lanes.

    `extra` is the address of Select's bits, which start `shift` bits in, or else the scale.
    """
    result, first, second = (argument.as_address() for argument in arguments[:3])
    extra, count, shift = arguments[3:]
    if variant.instruction.rule & Rule.HALF_WORDS:
        variant = variant._replace(
            target="uint16", first="uint16", second=variant.second and "uint16"
        )
    source, target = variant.dtype, variant.target

    def load(address: Value, dtype: str, at: Value) -> Value:
        bits = BITS[dtype]
        kind = vector(ir.IntType(max(bits, 8)), _LANES * min(bits, 8) // 8)
        loaded = (address + (at * bits >> 3)).load(kind)
        return casts.unpack_nibbles(loaded) if bits == 4 else loaded

    def compute(at: Value) -> Value:
        scalar = second.load(ir.IntType(max(BITS[source], 8))).splat(_LANES)
        a = load(first, source, at) if variant.first else scalar
        b = load(second, source, at) if variant.second else scalar
        if variant.instruction.rule & Rule.SELECT:
            word = (extra.as_address() + (at >> 3)).load(I32) >> shift.to(I32)
            other = (word.splat(_LANES) & [1 << lane for lane in range(_LANES)]).differs(0)
        else:
            other = casts.number(extra.to(I16), "float16").splat(_LANES)
        bits = _compute(variant, a, b, a if target == "bit" else load(result, target, at), other)
        return casts.pack_nibbles(bits) if target == "int4" else bits

    if target == "bit":
        with code.loop(0, count, _LANES) as at:
            word = code.builder.bitcast(compute(at).raw, ir.IntType(_LANES))
            (result + (at >> 3)).store(Value(code.builder, word))
        return
    width, whole = BITS[target], count & -_LANES
    with code.loop(0, whole, _LANES) as at:
        (result + (at * width >> 3)).store(compute(at))
    with code.when(whole < count):
        bits, left = compute(whole), (count - whole) * min(width, 8) + 7 >> 3
        (result + (whole * width >> 3)).store_lanes(bits, bits.lane_numbers() < left)


@cache
def _assembled(variant: Variant) -> tuple[int, Any]:
    return assemble(partial(_emit_loop, variant), 6)


def loop_address(variant: Variant) -> int:
    return _assembled(variant)[0]
