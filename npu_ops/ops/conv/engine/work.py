"""What both loop nests work with, and their outer loops.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    list the chunk's geometry in tables, unless the last item had the same chunk
    for each bundle of groups in the span: add up its channels' sums, and finish them
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from npu_ops.cpu.simd import REGISTER_BYTES, Code, Value, Variable
from npu_ops.ops.conv.engine.finish import Destination, SumRows, finish_channels
from npu_ops.ops.conv.engine.formats import Sums
from npu_ops.ops.conv.engine.products import Magnitudes
from npu_ops.ops.conv.engine.records import (
    ChannelBatch,
    KernelArguments,
    LoopNest,
    ScratchMemory,
    StageAxis,
    Tables,
    load_fields,
    load_numbers,
)

Indices = Sequence[Value]


class Chunk(NamedTuple):
    """A box of positions. x has four axes here."""

    axes: Sequence[StageAxis]
    corner: Indices  # its first output, counted from the box's
    origin: Indices  # the same, counted from the output's
    extents: Indices


class Bundle(NamedTuple):
    """Groups that are staged at once, and the range of their output channels in the item."""

    first: Value
    groups: Value
    low: Value
    high: Value


class Listed(NamedTuple):
    """What is known about the chunk whose tables are in the scratch memory."""

    segments: Variable  # each of these three is the length of its table
    vectors: Variable
    runs: Variable
    start: Variable  # the element of x that the segments count from
    leaves_x: Variable  # whether it has an output past the last element of x on some axis


@dataclass(frozen=True)
class Work:
    code: Code
    kind: Sums
    given: KernelArguments
    tables: Tables
    nest: Any  # a `LoopNest`
    scratch: ScratchMemory
    listed: Listed

    @classmethod
    def load(cls, code: Code, kind: Sums, memory: Value, given: KernelArguments) -> "Work":
        data, start = given.tables.array_data(), memory + memory.bytes_to_next(64)
        tables = Tables._make([data + place * 8 for place in load_fields(data, Tables)])
        scratch = [start + offset for offset in load_fields(tables.offsets, ScratchMemory)]
        listed = Listed._make([Variable(code.constant(0)) for _ in Listed._fields])
        nest = load_fields(tables.nest, LoopNest)
        return cls(code, kind, given, tables, nest, ScratchMemory._make(scratch), listed)

    def bundles(
        self, start: Value, end: Value, list_chunk: Callable[[Chunk], None]
    ) -> Iterator[Bundle]:
        """Loop over the bundles of these items."""
        code, nest, outputs = self.code, self.nest, self.nest.group_outputs
        *box, box_channel = load_numbers(self.given.box.array_data(), 5)
        with code.loop(start, end) as item:
            number = item // nest.spans
            span = item - number * nest.spans
            with code.when(item.equals(start) | span.equals(0)):
                list_chunk(self._chunk(box, number))
            first = box_channel + span * nest.span
            stop = (first + nest.span).at_most(box_channel + nest.channels)
            group_stop = (stop - 1) // outputs + 1
            with code.loop(first // outputs, group_stop, nest.bundle) as group:
                last = (group + nest.bundle).at_most(group_stop)
                channels = (group * outputs).at_least(first), (last * outputs).at_most(stop)
                yield Bundle(group, last - group, *channels)

    def _chunk(self, box: Indices, number: Value) -> Chunk:
        axes = [load_fields(self.tables.axes, StageAxis, at) for at in range(4)]
        indices = unraveled(number, [(axis.box + axis.chunk - 1) // axis.chunk for axis in axes])
        corner = [index * axis.chunk for index, axis in zip(indices, axes, strict=True)]
        left = [(axis.box - at).at_most(axis.chunk) for at, axis in zip(corner, axes, strict=True)]
        return Chunk(axes, corner, [a + b for a, b in zip(box, corner, strict=True)], left)

    def border(self) -> Value:
        """Read where it is needed: if it is kept for the whole kernel, LLVM spills it."""
        return load_numbers(self.given.box.array_data(), 6)[5]

    def skips_border(self, weights: Magnitudes) -> Value:
        """A border of 0 adds nothing, unless a weight is not finite."""
        return weights.are_finite() & self.border().equals(0)

    def fill_stage(self, words: Value) -> None:
        with self.code.loop(0, self.nest.stage_bytes, REGISTER_BYTES) as at:
            (self.scratch.stage + at).store(words)

    def finish(self, batch: ChannelBatch, excess: Value | None = None) -> None:
        nest, given, scratch, runs = self.nest, self.given, self.scratch, self.listed.runs.get()
        rows = SumRows(scratch.sums, nest.channel_sums, excess, nest.safe_bias, scratch.runs, runs)
        places = given.y, load_numbers(given.box.array_data(), 5)[4], nest.y_channel, nest.y_step
        destination = Destination(*places, given.choices, given.codes, given.numbers)
        finish_channels(self.code, self.kind, rows, batch, destination)

    def zeros(self) -> Value:
        return self.code.constant(0, self.kind.element, self.kind.lanes)

    def packed_row(self, row: Value) -> Value:
        address: Value = self.scratch.packed + row * self.nest.packed_words * self.kind.word_bytes
        return address

    def sum_row(self, row: Value) -> Value:
        address: Value = self.scratch.sums + row * self.nest.channel_sums * self.kind.word_bytes
        return address


def unraveled(number: Value, sizes: Indices) -> list[Value]:
    indices: list[Value] = []
    for size in reversed(sizes):
        indices.insert(0, number - number // size * size)
        number = number // size
    return indices
