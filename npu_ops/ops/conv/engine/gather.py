"""Vector code that gathers x into the stage, and the weights into packed rows.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out. So
neighbouring outputs read neighbouring words, and each tap of the kernel is only an offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from llvmlite import ir

from npu_ops.cpu.simd import I16, I32, I64, Code, Value, Variable
from npu_ops.ops.conv.engine.formats import SEGMENT, Spacing, Sums, input_spacings, weight_spacings
from npu_ops.ops.conv.engine.products import excess_of, registers, total_of
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    ChannelBatch,
    KernelArguments,
    ScratchMemory,
    Tables,
    WordSource,
    load_fields,
)
from npu_ops.ops.conv.engine.tables import ChunkTables
from npu_ops.ops.conv.engine.words import WordReader, readers


class Slab(NamedTuple):
    """The planes of a group that are staged at once."""

    first: Value
    planes: Value
    steps: Value
    resumes: Value  # whether earlier slabs have left sums


@dataclass(frozen=True)
class ChunkWork:
    """What all the vector code for one chunk works with."""

    code: Code
    kind: Sums
    given: KernelArguments
    tables: Tables
    nest: Any
    scratch: ScratchMemory
    chunk: ChunkTables

    def zeros(self) -> Value:
        return self.code.constant(0, self.kind.element, self.kind.lanes)

    def slab(self, first: Value) -> Slab:
        planes = (self.nest.group_planes - first).at_most(self.nest.slab)
        return Slab(first, planes, planes * self.nest.plane_steps, first > 0)

    def packed_row(self, row: Value) -> Value:
        address: Value = self.scratch.packed + row * self.nest.packed_words * self.kind.word_bytes
        return address

    def sum_row(self, row: Value) -> Value:
        address: Value = self.scratch.sums + row * self.nest.channel_sums * self.kind.word_bytes
        return address

    def first_weight(self, slab: Slab, channel: Value) -> Value:
        element: Value = channel * self.nest.terms + slab.first * self.nest.plane_weights
        return element

    def x_readers(self) -> Iterator[WordReader]:
        return self._readers(0, self.given.x, input_spacings(self.kind))

    def weight_readers(self) -> Iterator[WordReader]:
        return self._readers(1, self.given.weights, weight_spacings(self.kind))

    def _readers(self, index: int, array: Value, spacings: list[Spacing]) -> Iterator[WordReader]:
        source = load_fields(self.tables.sources, WordSource, index)
        data, values = array.array_data(), self.given.values.array_data()
        return readers(self.code, self.kind, source, data, values, spacings)

    def weights(
        self, reader: WordReader, slab: Slab, channel: Value, ahead: Value | None = None
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over the target in bytes and the words of each segment of a channel's slab."""
        nest, first = self.nest, self.first_weight(slab, channel)
        is_last = slab.first + nest.slab >= nest.group_planes
        skipped = nest.weight_segments.like(0).where(is_last, nest.weight_segments)
        count = nest.weight_segments.where(is_last, nest.last_weight_segments)
        table = self.tables.weight_segments + skipped * ENTRY_BYTES
        if reader.spacing == weight_spacings(self.kind)[0]:
            yield from reader.adjacent((table + 8).load(I64), first, ahead)
        yield from reader.segments(table, count, first)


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

    def least_exponent(self) -> Value:
        """Of bfloat16 numbers other than 0: the exponent's field, or one less."""
        return self._least.get().call("llvm.vector.reduce.smin.{}", returns=I16) >> 7

    def are_finite(self) -> Value:
        most = self._most.get()
        infinity = {16: 0x7F80, 32: 0x7F80 << 16, 64: 0x7FF << 52}[self._bits]
        return most.call("llvm.vector.reduce.smax.{}", returns=most.element) < infinity


class Planes(NamedTuple):
    """Where a slab's words are read: the first one's address, and the table of taps."""

    first: Value
    taps: Value


def planes_of(
    work: ChunkWork, slab: Slab, first_group: Value, groups: Value, sizes: Magnitudes
) -> Planes:
    """x itself, if it already lies as the stage would and no vector would read outside it."""
    nest, staged = work.nest, Planes(work.scratch.stage, work.tables.taps)
    first = work.chunk.start.get() + (first_group * nest.group_inputs + slab.first) * nest.x_channel
    stop = first + (slab.planes - 1) * nest.x_channel + nest.plane_words + SEGMENT
    needs_stage = (stop > nest.in_place_stop) | nest.in_place_stop.equals(0) | work.chunk.leaves_x()
    with work.code.when(needs_stage):
        _stage_planes(work, slab, first_group, groups, sizes)
    x = work.given.x.array_data() + first * work.kind.word_bytes
    return Planes(
        x.where(needs_stage, staged.first), work.tables.x_taps.where(needs_stage, staged.taps)
    )


def _stage_planes(
    work: ChunkWork, slab: Slab, first_group: Value, groups: Value, sizes: Magnitudes
) -> None:
    """Fill the stage with the slab's planes of each of `groups` groups."""
    code, kind, nest = work.code, work.kind, work.nest
    table, start = (work.scratch.segments, work.chunk.segments.get()), work.chunk.start.get()
    for reader in work.x_readers():
        with code.loop(0, groups) as group, code.loop(0, slab.planes) as plane:
            channel = (slab.first + plane) * nest.plane_channels
            left = (nest.group_inputs - channel).at_most(kind.pack)
            parts = left.where(nest.plane_channels.equals(1), reader.spacing.parts)
            first = start + ((first_group + group) * nest.group_inputs + channel) * nest.x_channel
            word = (group * slab.planes + plane) * nest.plane_words
            stage = work.scratch.stage + word * kind.word_bytes
            # A prefetch past the end of x would look up a page in vain.
            ahead = nest.x_ahead.where(first + nest.x_ahead >= reader.source.safe, 0)
            for at, words in reader.segments(*table, first, parts, work.given.fill, ahead):
                if kind == Sums.BFLOAT_PAIRS:
                    sizes.note(words)
                staged, fan = (
                    words ^ -128 if kind.has_excess else words,
                    reader.spacing.parts // kind.pack,
                )
                for run in range(fan):
                    address = stage + at + nest.run_words * (run * kind.word_bytes)
                    address.store(staged.shuffle(range(run, staged.lanes, fan)))


def pack_weights(work: ChunkWork, slab: Slab, batch: ChannelBatch, sizes: Magnitudes) -> None:
    """Put one slab of each channel's weights into a row of words, and add up the excess."""
    kind = work.kind
    for reader in work.weight_readers():
        with work.code.loop(0, batch.channels) as row:
            packed, total = work.packed_row(row), Variable(work.zeros())
            for at, words in work.weights(reader, slab, batch.first + row):
                sizes.note(words)
                (packed + at).store(words)
                for part in registers(kind, words) if kind.has_excess else ():
                    total.set(total.get() + excess_of(part))
            if kind.has_excess:
                excess = work.scratch.excess + (batch.kept + row) * 4
                earlier = excess.load(I32).where(slab.resumes.equals(0), 0)
                excess.store(earlier + total_of(total.get()))
