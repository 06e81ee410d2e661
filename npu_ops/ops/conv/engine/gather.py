"""Vector code that gathers x into the stage, and the weights into packed rows.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out. So
neighbouring outputs read neighbouring words, and each tap of the kernel is only an offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir

from npu_ops.cpu.simd import I16, I32, Code, Value, Variable
from npu_ops.ops.conv.engine.formats import (
    ENTRY_BYTES,
    SEGMENT,
    Batch,
    Chunk,
    Scratch,
    Sums,
    Tensors,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.products import excess_of, total_of
from npu_ops.ops.conv.engine.words import Reader, readers


@dataclass(frozen=True)
class Kernel:
    """What all the vector code for one chunk works with."""

    code: Code
    kind: Sums
    job: Any
    tensors: Tensors
    scratch: Scratch
    chunk: Chunk

    def zeros(self) -> Value:
        return self.code.constant(0, self.kind.element, self.kind.lanes)

    def slab(self, first_plane: Value) -> "Slab":
        job, table = self.job, self.tensors.weight_segments.array_data()
        left = job.group_planes - first_plane
        planes, is_last = left.at_most(job.slab), left <= job.slab
        return Slab(
            planes,
            planes * job.plane_steps,
            first_plane > 0,
            first_plane * job.plane_weights,
            table.where(is_last, table + job.weight_segments * ENTRY_BYTES),
            job.weight_segments.where(is_last, job.last_weight_segments),
        )

    def weight_readers(self) -> Iterator[Reader]:
        weights, values = self.tensors.weights.array_data(), self.tensors.values.array_data()
        reading, spacings = self.tensors.weight_reading, weight_spacings(self.kind)
        return readers(self.code, self.kind, reading, weights, values, spacings)


class Slab(NamedTuple):
    """The planes of a group that are staged at once."""

    planes: Value
    steps: Value
    resumes: Value  # whether earlier slabs have left sums
    first_weight: Value  # of a channel's
    weight_table: Value
    weight_segments: Value

    def weights(
        self, kernel: Kernel, reader: Reader, channel: Value
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over each segment's target in bytes, and its words."""
        first = channel * kernel.job.terms + self.first_weight
        table, count = self.weight_table, self.weight_segments
        if reader.spacing == (kernel.kind.pack, 1):
            whole = (count - 1) * kernel.job.weights_are_words
            yield from reader.adjacent(whole, first)
            table, count = table + whole * ENTRY_BYTES, count - whole
        yield from reader.segments(table, count, first)


class Sizes:
    """The extremes among the floats that were gathered, as the bits of their magnitudes."""

    def __init__(self, code: Code, kind: Sums) -> None:
        self._kind, self._bits = kind, 8 * kind.word_bytes // kind.pack
        zeros = code.constant(0, ir.IntType(self._bits), SEGMENT * kind.pack)
        self._magnitude = 2 ** (self._bits - 1) - 1
        self._least, self._most = Variable(zeros.like(self._magnitude)), Variable(zeros)

    def note(self, words: Value) -> None:
        if self._kind != Sums.INT32:
            bits = words.view(ir.IntType(self._bits))
            self._least.set(self._least.get().at_most(bits - 1 & self._magnitude))  # 0 never counts
            self._most.set(self._most.get().at_least(bits & self._magnitude))

    def least_exponent(self) -> Value:
        """Of bfloat16 numbers other than 0: the exponent's field, or one less."""
        return self._least.get().call("llvm.vector.reduce.smin.{}", returns=I16) >> 7

    def are_finite(self) -> Value:
        most = self._most.get()
        infinity = {16: 0x7F80, 32: 0x7F80 << 16, 64: 0x7FF << 52}[self._bits]
        return most.call("llvm.vector.reduce.smax.{}", returns=most.element) < infinity


def stage_planes(
    kernel: Kernel,
    first_group: Value,
    groups: Value,
    first_plane: Value,
    planes: Value,
    sizes: Sizes,
) -> None:
    """Fill the stage with `planes` planes of each of `groups` groups."""
    code, kind, job, tensors, scratch = (
        kernel.code,
        kernel.kind,
        kernel.job,
        kernel.tensors,
        kernel.scratch,
    )
    x, values = tensors.x.array_data(), tensors.values.array_data()
    table, ahead = (scratch.segments, kernel.chunk.segments), job.x_ahead
    for reader in readers(code, kind, tensors.x_reading, x, values, input_spacings(kind)):
        with code.loop(0, groups) as group, code.loop(0, planes) as plane:
            channel = (first_plane + plane) * job.word_channels
            left = (job.group_inputs - channel).at_most(kind.pack)
            parts = left.where(job.word_channels.equals(1), kind.pack)
            first = (
                (first_group + group) * job.group_inputs + channel
            ) * job.x_channel + kernel.chunk.start
            stage = scratch.stage + (group * planes + plane) * job.plane_words * kind.word_bytes
            for target, words in reader.segments(*table, first, parts, tensors.fill, ahead):
                sizes.note(words)
                (stage + target).store(words ^ -128 if kind.has_excess else words)


def pack_weights(kernel: Kernel, slab: Slab, batch: Batch, sizes: Sizes) -> None:
    """Put one slab of each channel's weights into a row of words, and add up the excess."""
    code, kind, job, scratch = kernel.code, kernel.kind, kernel.job, kernel.scratch
    for reader in kernel.weight_readers():
        with code.loop(0, batch.channels) as row:
            packed = scratch.packed + row * job.packed_words * kind.word_bytes
            total = Variable(kernel.zeros())
            for target, words in slab.weights(kernel, reader, batch.first + row):
                sizes.note(words)
                (packed + target).store(words)
                for part in registers(kind, words) if kind.has_excess else ():
                    total.set(total.get() + excess_of(part))
            if kind.has_excess:
                excess = scratch.excess + (batch.kept + row) * 4
                excess.store(
                    total_of(total.get()) + excess.load(I32).where(slab.resumes.equals(0), 0)
                )


def registers(kind: Sums, words: Value) -> list[Value]:
    """A segment's words, as operands of `multiply_add`."""
    words = words.view(kind.element)
    return [words.shuffle(range(at, at + kind.lanes)) for at in range(0, SEGMENT, kind.lanes)]
