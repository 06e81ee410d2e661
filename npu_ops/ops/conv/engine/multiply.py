"""Vector code for the products of an unfolded tile and weight rows, with the sums in registers.

Lanes run along output positions and each weight is broadcast. So weights are read as they lie,
unpacked, and sums come out in the order of NCHW. One generator serves every instruction set and
number format; only the multiply-add and the register width differ.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from npu_ops.cpu.simd import (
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
    PIECE_BYTES,
    SUM_ELEMENTS,
    TILE,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.unfold import code_value, piece_at, pieces_of, unfold, unfolded_lanes

_BLOCK_VECTORS = 4 if FEATURES & {"avx512bw", "neon"} else 2  # 24 of 32 registers, or 12 of 16
_PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}


def multiply_add(total: Value, inputs: Value, weights: Value) -> Value:
    if total.is_float:
        return inputs.call("llvm.fmuladd.{}", weights, total)
    if HAS_BYTE_DOT:
        return total.call(f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}", inputs, weights)
    if name := _PAIR_PRODUCTS.get(REGISTER_BYTES, ""):
        return total + inputs.view(I16).call(name, weights.view(I16), returns=total.raw.type)
    products = inputs.view(I16).to(I32) * weights.view(I16).to(I32)
    even, odd = (products.shuffle(range(first, products.lanes, 2)) for first in (0, 1))
    return total + (even + odd)


class Block(NamedTuple):
    """Up to BLOCK_CHANNELS channels, by a tile's positions, by one slab of K."""

    first: Value
    channels: Value
    positions: Value
    first_step: Value
    steps: Value
    sums: Value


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
        code, kind, scratch = self.code, self.kind, self.scratch
        with code.loop(0, count, unfolded_lanes(kind)) as lane:
            first, stop = pieces_of(kind, scratch, position + lane, 1)
            origin, later = piece_at(scratch, first)[0], (first + PIECE_BYTES, stop)
            lines = unfold(code, kind, self.tensors, scratch, origin, first_step, steps, later)
            for step, line in lines:
                (scratch.panel + (step * TILE + lane) * self.item_bytes).store(line)

    def multiply_panel(self, block: Block) -> None:
        """Add the panel times a block's weights to its sums."""
        first, channels, count, first_step, steps, sums = block
        code, lanes = self.code, self.zero.lanes
        wide_stop = (count + (lanes - 1)) & -(_BLOCK_VECTORS * lanes)
        done = code.constant(0)
        for height in (BLOCK_CHANNELS, 2, 1):
            stop = done + (channels - done) // height * height
            with code.loop(done, stop, height) as row:
                rows = [first + row + i for i in range(height)]
                for width, start, end in ((_BLOCK_VECTORS, 0, wide_stop), (1, wide_stop, count)):
                    with code.loop(start, end, width * lanes) as lane:
                        corner = sums + (row * TILE + lane) * self.item_bytes
                        self._block(rows, width, lane, first_step, steps, corner)
            done = stop

    def are_few(self, positions: Value) -> Value:
        """Whether lanes are better spent along K. Only integer sums may change their order."""
        lanes, depth = self.zero.lanes, self.job.depth
        cheaper: Value = positions * (depth + 8 * lanes) * 2 < depth * lanes
        return cheaper if self.kind == Sums.INT32 else cheaper.like(0)

    def fill_columns(self, count: Value, first_step: Value, steps: Value) -> None:
        """Add the panel's few positions to their columns, each one run of all of K."""
        with self.code.loop(0, count) as lane, self.code.loop(0, steps) as step:
            operand = (self.scratch.panel + (step * TILE + lane) * 4).load(I32)
            (self.scratch.spare + (lane * self.job.depth + first_step + step) * 4).store(operand)

    def multiply_columns(self, block: Block) -> None:
        """A block's whole sums from the finished columns: each is one dot product along K."""
        with self.code.loop(0, block.channels) as channel:
            row = self.row(block.first + channel)
            start = self._dot(row, None) if HAS_BYTE_DOT else 0
            with self.code.loop(0, block.positions) as lane:
                total = self._dot(row, self.scratch.spare + lane * self.job.depth * 4)
                (block.sums + (channel * TILE + lane) * 4).store(total - start)

    def prepare(self, first: Value, stop: Value) -> None:
        """The byte dot product sees x + 128, so a channel's sums start at -128 * sum(weights)."""
        if self.kind == Sums.INT32 and HAS_BYTE_DOT:
            with self.code.loop(first, stop) as channel:
                excess = self._dot(self.row(channel), None)
                (self.scratch.starts + channel * 4).store(excess * -1)

    def _dot(self, row: Value, column: Value | None) -> Value:
        """A row of integer weights times a column, or times 128. Nothing past the row is read."""
        zero, steps = self.zero, self.job.depth

        def inputs(at: Value) -> Value:
            return (column + at).load(zero.raw.type) if column else zero.like(0x80808080)

        whole = steps * 4 & -REGISTER_BYTES
        tail = (row + whole).load_lanes(zero.lane_numbers() < (steps & zero.lanes - 1), zero)
        total = Variable(multiply_add(zero, inputs(whole), tail))
        with self.code.loop(0, whole, REGISTER_BYTES) as at:
            total.set(total.get() + multiply_add(zero, inputs(at), (row + at).load(zero.raw.type)))
        return total.get().call("llvm.vector.reduce.add.{}", returns=I32)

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
                total.set(places[i, j].load(register) if resumed else self.start(channels[i]))
        rows = [self.row(channel, first_step) for channel in channels]
        with self.code.loop(0, steps) as step:
            line = self.scratch.panel + (step * TILE + lane) * self.item_bytes
            inputs = [(line + j * REGISTER_BYTES).load(register) for j in range(width)]
            for i, row in enumerate(rows):
                weight = self.weight(row, step)
                for j, column in enumerate(inputs):
                    totals[i, j].set(multiply_add(totals[i, j].get(), column, weight))
        for key, total in totals.items():
            places[key].store(total.get())

    def start(self, channel: Value) -> Value:
        if self.kind == Sums.INT32 and HAS_BYTE_DOT:
            return self.zero.like((self.scratch.starts + channel * 4).load(I32))
        return self.zero

    def row(self, channel: Value, first_step: Value | int = 0) -> Value:
        at = channel * self.job.weight_row + first_step * (1 if self.kind == Sums.FLOAT64 else 4)
        row: Value = self.tensors.weights + at
        return row

    def weight(self, row: Value, step: Value) -> Value:
        if self.kind == Sums.FLOAT64:
            return self.zero.like(code_value((row + step).load(I8), self.tensors))
        return self.zero.like((row + step * 4).load(SUM_ELEMENTS[self.kind]))
