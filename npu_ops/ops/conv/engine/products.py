"""The multiply-add of each kind of sums, on each instruction set."""

from collections.abc import Callable, Iterator
from functools import partial

from llvmlite import ir

from npu_ops.cpu.simd import F32, I16, I32, REGISTER_BYTES, Code, Value, Variable
from npu_ops.ops.conv.engine.formats import HAS_BYTE_DOT, SEGMENT, Sums

Step = Callable[[Value, Value, Value], Value]

# Two bfloat16 whose exponent fields add up to this have a product that is a multiple of 2^-126.
_NORMAL_EXPONENTS = 2 * (127 + 7) - 126
_PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's bfloat, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloat()


def multiply_add(kind: Sums, total: Value, inputs: Value, weights: Value) -> Value:
    """One step. All three have the type of the sums, whatever their words hold."""
    if kind == Sums.BFLOAT_PAIRS:
        pairs = ir.VectorType(_BFLOAT, 2 * total.lanes)
        halves = (Value(v.builder, v.builder.bitcast(v.raw, pairs)) for v in (inputs, weights))
        return total.call("llvm.x86.avx512bf16.dpbf16ps.512", *halves)
    if total.is_float:
        return inputs.call("llvm.fmuladd.{}", weights, total)
    if HAS_BYTE_DOT:
        return total.call(f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}", inputs, weights)
    if name := _PAIR_PRODUCTS.get(REGISTER_BYTES, ""):
        return total + inputs.view(I16).call(name, weights.view(I16), returns=total.raw.type)
    products = inputs.view(I16).to(I32) * weights.view(I16).to(I32)
    even, odd = (products.shuffle(range(first, products.lanes, 2)) for first in (0, 1))
    return total + (even + odd)


def multiply_add_tiny(total: Value, inputs: Value, weights: Value) -> Value:
    """What the bfloat16 dot product gives, but without its flushing of subnormal numbers to 0."""
    words = inputs.view(I32), weights.view(I32)
    for a, b in ([word & -0x10000 for word in words], [word << 16 for word in words]):
        total = a.view(F32).call("llvm.fma.{}", b.view(F32), total)
    return total


class Magnitudes:
    """The extremes among the floats that were gathered, as their bits without the sign."""

    def __init__(self, code: Code, kind: Sums, words: int = SEGMENT) -> None:
        self._kind, self._bits = kind, 8 * kind.word_bytes // kind.pack
        zeros = code.constant(0, ir.IntType(self._bits), words * kind.pack)
        self._magnitude = 2 ** (self._bits - 1) - 1
        self._least, self._most = Variable(zeros.like(self._magnitude)), Variable(zeros)

    def note(self, words: Value) -> None:
        if self._kind != Sums.INT32:
            bits = words.view(ir.IntType(self._bits))
            self._least.set(self._least.get().at_most(bits - 1 & self._magnitude))  # 0 never counts
            self._most.set(self._most.get().at_least(bits & self._magnitude))

    def are_finite(self) -> Value:
        most = self._most.get()
        infinity = {16: 0x7F80, 32: 0x7F80 << 16, 64: 0x7FF << 52}[self._bits]
        return most.call("llvm.vector.reduce.smax.{}", returns=most.element) < infinity

    def least_exponent(self) -> Value:
        """Of bfloat16 numbers other than 0: the exponent's field, or one less."""
        return self._least.get().call("llvm.vector.reduce.smin.{}", returns=I16) >> 7


def steps_for(code: Code, kind: Sums, x: Magnitudes, weights: Magnitudes) -> Iterator[Step]:
    """The loop's body is emitted for `multiply_add`, and for where that could meet a subnormal."""
    if kind != Sums.BFLOAT_PAIRS:
        yield partial(multiply_add, kind)
        return
    a, b = x.least_exponent(), weights.least_exponent()
    for is_normal in code.either((a > 0) & (b > 0) & (a + b >= _NORMAL_EXPONENTS)):
        yield partial(multiply_add, kind) if is_normal else multiply_add_tiny


def registers(kind: Sums, words: Value) -> list[Value]:
    """A segment's words, as operands of `multiply_add`."""
    words = words.view(kind.element)
    return [words.shuffle(range(at, at + kind.lanes)) for at in range(0, SEGMENT, kind.lanes)]


def excess_of(weights: Value) -> Value:
    """What the byte dot product makes of these weights and an input of zeros."""
    return multiply_add(Sums.INT32, weights.like(0), weights.like(0x80808080), weights)


def total_of(sums: Value) -> Value:
    """The sum of the lanes, by halves."""
    while sums.lanes > 1:
        half = sums.lanes // 2
        sums = sums.shuffle(range(half)) + sums.shuffle(range(half, 2 * half))
    return sums.lane(0)
