"""Vector code for the products of the stage and the packed weights, with the sums in registers.

Lanes run along output positions and each weight is broadcast, so sums come out in the order of
NCHW. One generator serves every instruction set and number format; only the multiply-add and the
register width differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from llvmlite import ir

from npu_ops.cpu.simd import F32, I16, I32, I64, REGISTER_BYTES, Code, Value, Variable, emitted
from npu_ops.ops.conv.engine.formats import BLOCKS, HAS_BYTE_DOT, Scratch, Sums, Tensors

_PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}
# Two bfloat16 whose exponent fields add up to this have a product that is a multiple of 2^-126.
_NORMAL_EXPONENTS = 2 * (127 + 7) - 126

MultiplyAdd = Callable[[Value, Value, Value], Value]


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


def _multiply_add_tiny(total: Value, inputs: Value, weights: Value) -> Value:
    """The bits of the bfloat16 dot product, except that it would flush subnormal numbers to 0."""
    words = inputs.view(I32), weights.view(I32)
    for a, b in ([word & -0x10000 for word in words], [word << 16 for word in words]):
        total = a.view(F32).call("llvm.fma.{}", b.view(F32), total)
    return total


@emitted
def multiply_channels(
    code: Code,
    sums: str,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    vectors: Value,
    planes: Value,
    in_first_group: Value,
    channels: Value,
    kept: Value,
    resumes: Value,
) -> None:
    """The sums of one slab for the packed channels, of which the first few read the first group."""
    kind, taps = Sums[sums], tensors.taps.array_data()
    product = _Product(code, kind, job, scratch, taps, vectors, planes, kept, resumes)
    for along_depth in code.either(job.lanes.equals(1)) if kind == Sums.INT32 else (False,):
        if along_depth:
            product.along_depth(channels)
        elif kind != Sums.BFLOAT_PAIRS:
            product.by_blocks(in_first_group, channels, BLOCKS, partial(multiply_add, kind))
        else:
            x, weight = ((scratch.least + at).load(I16) >> 7 for at in (0, 2))
            for normal in code.either((x > 0) & (weight > 0) & (x + weight >= _NORMAL_EXPONENTS)):
                step = partial(multiply_add, kind) if normal else _multiply_add_tiny
                product.by_blocks(in_first_group, channels, BLOCKS if normal else BLOCKS[-2:], step)


@emitted
def fill_columns(
    code: Code, job: Any, tensors: Tensors, scratch: Scratch, positions: Value, planes: Value
) -> None:
    """Put each position's words in one row, with zeros up to a whole vector."""
    steps, taps = planes * job.plane_steps, tensors.taps.array_data()
    with code.loop(0, positions) as position:
        origin = scratch.stage + (scratch.vectors + position * 8).load(I64) * 4
        column = scratch.columns + position * job.packed_words * 4
        (column + steps * 4).store(code.constant(0, I32, Sums.INT32.lanes))
        with code.loop(0, steps) as step:
            (column + step * 4).store((origin + (taps + step * 8).load(I64)).load(I32))


@dataclass(frozen=True)
class _Product:
    code: Code
    kind: Sums
    job: Any
    scratch: Scratch
    taps: Value
    vectors: Value
    planes: Value
    kept: Value
    resumes: Value

    @property
    def zero(self) -> Value:
        return self.code.constant(0, self.kind.element, self.kind.lanes)

    def weights(self, row: Value) -> Value:
        address: Value = self.scratch.packed + row * self.job.packed_words * self.kind.word_bytes
        return address

    def sums(self, row: Value) -> Value:
        pitch = self.job.channel_sums * self.kind.word_bytes
        address: Value = self.scratch.sums + (self.kept + row) * pitch
        return address

    def by_blocks(
        self,
        in_first_group: Value,
        channels: Value,
        blocks: tuple[tuple[int, int], ...],
        step: MultiplyAdd,
    ) -> None:
        """Each group's channels go in the tallest blocks that they fill."""
        code, job = self.code, self.job
        row, stage = Variable(code.constant(0)), Variable(self.scratch.stage)
        group_bytes = self.planes * job.plane_words * self.kind.word_bytes
        with code.loop(in_first_group, channels + job.group_outputs, job.group_outputs) as end:
            for height, width in blocks:
                with code.repeat(lambda: row.get() + height <= end.at_most(channels)):  # noqa: B023
                    wide = self.vectors // width * width
                    for across, start, stop in ((width, 0, wide), (1, wide, self.vectors)):
                        with code.loop(start, stop, across) as first:
                            self._block(stage.get(), row.get(), height, first, across, step)
                    row.set(row.get() + height)
            stage.set(stage.get() + group_bytes)

    def _block(
        self, stage: Value, row: Value, height: int, first: Value, width: int, step: MultiplyAdd
    ) -> None:
        code, register, size = self.code, self.zero.raw.type, self.kind.word_bytes
        places = {
            (i, j): self.sums(row + i) + (first + j) * REGISTER_BYTES
            for i in range(height)
            for j in range(width)
        }
        totals = {key: Variable(self.zero) for key in places}
        with code.when(self.resumes.differs(0)):
            for key, total in totals.items():
                total.set(places[key].load(register))
        starts = [(self.scratch.vectors + (first + j) * 8).load(I64) for j in range(width)]
        origins = [stage + start * size for start in starts]
        rows = [self.weights(row + i) for i in range(height)]
        with code.loop(0, (self.planes * self.job.plane_steps).at_least(1)) as k:
            tap = (self.taps + k * 8).load(I64)
            inputs = [(origin + tap).load(register) for origin in origins]
            for i, weights in enumerate(rows):
                weight = self.zero.like((weights + k * size).load(self.kind.element))
                for j, words in enumerate(inputs):
                    totals[i, j].set(step(totals[i, j].get(), words, weight))
        for key, total in totals.items():
            places[key].store(total.get())

    def along_depth(self, channels: Value) -> None:
        """For a few positions, each sum is one dot product. Only integers may change order so."""
        code, register = self.code, self.zero.raw.type
        with code.loop(0, channels) as row, code.loop(0, self.vectors) as position:
            column = self.scratch.columns + position * self.job.packed_words * 4
            total, place = Variable(self.zero), self.sums(row) + position * 4
            with code.loop(0, self.planes * self.job.plane_steps * 4, REGISTER_BYTES) as at:
                operands = ((start + at).load(register) for start in (column, self.weights(row)))
                total.set(multiply_add(self.kind, total.get(), *operands))
            earlier = place.load(I32).where(self.resumes.equals(0), 0)
            place.store(earlier + total.get().call("llvm.vector.reduce.add.{}", returns=I32))
