"""Vector code for the products of an unfolded tile and weight rows, with the sums in registers.

Lanes run along output positions and each weight is broadcast. So weights are read as they lie,
unpacked, and sums come out in the order of NCHW. One generator serves every instruction set and
number format; only the multiply-add and the register width differ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from npu_ops.core.simd import (
    FEATURES,
    I8,
    I16,
    I32,
    REGISTER_BYTES,
    Code,
    Value,
    Variable,
    size_bytes,
)
from npu_ops.ops.conv.engine.formats import (
    BLOCK_CHANNELS,
    HAS_BYTE_DOT,
    SUM_ELEMENTS,
    TILE,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.unfold import code_value, unfold, unfolded_lanes

_BLOCK_VECTORS = 4 if FEATURES & {"avx512bw", "neon"} else 2  # 24 of 32 registers, or 12 of 16
_PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}


def _multiply_add(total: Value, inputs: Value, weights: Value) -> Value:
    if total.is_float:
        return inputs.call("llvm.fmuladd.{}", weights, total)
    if HAS_BYTE_DOT:
        return total.call(f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}", inputs, weights)
    if name := _PAIR_PRODUCTS.get(REGISTER_BYTES, ""):
        return total + inputs.view(I16).call(name, weights.view(I16), returns=total.raw.type)
    products = inputs.view(I16).to(I32) * weights.view(I16).to(I32)
    even, odd = (products.shuffle(range(first, products.lanes, 2)) for first in (0, 1))
    return total + (even + odd)


@dataclass(frozen=True)
class Product:
    """Emits the multiplications in one kind of sums."""

    code: Code
    kind: Sums
    job: Any
    tensors: Tensors
    scratch: Scratch

    @property
    def item_bytes(self) -> int:
        return size_bytes(SUM_ELEMENTS[self.kind])

    @property
    def zero(self) -> Value:
        return self.code.constant(0, SUM_ELEMENTS[self.kind], REGISTER_BYTES // self.item_bytes)

    def fill_panel(self, position: Value, count: Value, first_step: Value, steps: Value) -> None:
        """Unfold `count` positions into the panel, for every channel of the group to use."""
        with self.code.loop(0, count, unfolded_lanes(self.kind)) as lane:
            for step, line in self._unfold(position + lane, first_step, steps):
                (self.scratch.panel + (step * TILE + lane) * self.item_bytes).store(line)

    def multiply_panel(
        self,
        first: Value,
        channels: Value,
        count: Value,
        first_step: Value,
        steps: Value,
        sums: Value,
    ) -> None:
        """Add the panel times the weights of up to BLOCK_CHANNELS channels to their `sums`."""
        code, lanes = self.code, self.zero.lanes
        wide_stop = (count + (lanes - 1)) & -(_BLOCK_VECTORS * lanes)
        done = code.constant(0)
        for height in (BLOCK_CHANNELS, 2, 1):
            stop = done + (channels - done) // height * height
            with code.loop(done, stop, height) as row:
                block = [first + row + i for i in range(height)]
                for width, start, end in ((_BLOCK_VECTORS, 0, wide_stop), (1, wide_stop, count)):
                    with code.loop(start, end, width * lanes) as lane:
                        corner = sums + (row * TILE + lane) * self.item_bytes
                        self._block(block, width, lane, first_step, steps, corner)
            done = stop

    def multiply_lone(self, channel: Value, position: Value, count: Value) -> None:
        """The sums of a group's only channel. With nothing to share a panel, none is stored."""
        lanes, zero = unfolded_lanes(self.kind), self.code.constant(0)
        with self.code.loop(0, count, lanes) as lane:
            totals = [Variable(self._start(channel)) for _ in range(lanes // self.zero.lanes)]
            for step, line in self._unfold(position + lane, zero, self.job.depth):
                with self.code.when(step < self.job.depth):
                    weight = self._weight(self._row(channel, zero), step)
                    for j, total in enumerate(totals):
                        part = line.shuffle(range(j * weight.lanes, (j + 1) * weight.lanes))
                        total.set(_multiply_add(total.get(), part, weight))
            for j, total in enumerate(totals):
                (self.scratch.sums + lane * self.item_bytes + j * REGISTER_BYTES).store(total.get())

    def prepare(self, first: Value, stop: Value) -> None:
        """The byte dot product sees x + 128, so a channel's sums start at -128 * sum(weights)."""
        if self.kind != Sums.INT32 or not HAS_BYTE_DOT:
            return
        code, zero = self.code, self.zero
        offsets, whole = zero.like(0x80808080), self.job.weight_row & -REGISTER_BYTES
        in_tail = zero.lane_numbers() < (self.job.weight_row - whole) // 4
        masked_load = f"llvm.masked.load.v{zero.lanes}i32.p0", code.constant(1, I32), in_tail, zero
        with code.loop(first, stop) as channel:
            row = self._row(channel, code.constant(0))
            tail = (row + whole).call(*masked_load, returns=zero.raw.type)
            total = Variable(_multiply_add(zero, offsets, tail))
            with code.loop(0, whole, REGISTER_BYTES) as at:
                total.set(
                    total.get() + _multiply_add(zero, offsets, (row + at).load(zero.raw.type))
                )
            start = total.get().call("llvm.vector.reduce.add.{}", returns=I32) * -1
            (self.scratch.starts + channel * 4).store(start)

    def _block(
        self,
        channels: list[Value],
        width: int,
        lane: Value,
        first_step: Value,
        steps: Value,
        corner: Value,
    ) -> None:
        register = self.zero.raw.type
        places = {
            (i, j): corner + (i * TILE * self.item_bytes + j * REGISTER_BYTES)
            for i in range(len(channels))
            for j in range(width)
        }
        totals = {key: Variable(self.zero) for key in places}
        for resumed in self.code.either(first_step > 0):
            for (i, j), total in totals.items():
                total.set(places[i, j].load(register) if resumed else self._start(channels[i]))
        rows = [self._row(channel, first_step) for channel in channels]
        with self.code.loop(0, steps) as step:
            line = self.scratch.panel + (step * TILE + lane) * self.item_bytes
            inputs = [(line + j * REGISTER_BYTES).load(register) for j in range(width)]
            for i, row in enumerate(rows):
                weight = self._weight(row, step)
                for j, column in enumerate(inputs):
                    totals[i, j].set(_multiply_add(totals[i, j].get(), column, weight))
        for key, total in totals.items():
            places[key].store(total.get())

    def _unfold(self, position: Value, first: Value, steps: Value) -> Iterator[tuple[Value, Value]]:
        return unfold(self.code, self.kind, self.tensors, self.scratch, position, first, steps)

    def _start(self, channel: Value) -> Value:
        if self.kind == Sums.INT32 and HAS_BYTE_DOT:
            return self.zero.like((self.scratch.starts + channel * 4).load(I32))
        return self.zero

    def _row(self, channel: Value, first_step: Value) -> Value:
        at = channel * self.job.weight_row + first_step * (1 if self.kind == Sums.FLOAT64 else 4)
        row: Value = self.tensors.weights + at
        return row

    def _weight(self, row: Value, step: Value) -> Value:
        if self.kind == Sums.FLOAT64:
            return self.zero.like(code_value((row + step).load(I8), self.tensors))
        return self.zero.like((row + step * 4).load(SUM_ELEMENTS[self.kind]))
