"""The multiply-add of each kind of sums, on each instruction set."""

from llvmlite import ir

from npu_ops.cpu.simd import F32, I16, I32, REGISTER_BYTES, Value
from npu_ops.ops.conv.engine.formats import HAS_BYTE_DOT, SEGMENT, Sums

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
