"""Vector code that lists a chunk's geometry in tables, so that the loops over channels have none.

x has four axes here, of which the last runs along the lanes. A chunk's `origin` is its first output
on each, and its `corner` is the same counted from the box's.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from npu_ops.cpu.simd import I64, Code, Value, Variable
from npu_ops.ops.conv.engine.formats import FAN, SEGMENT, Sums, every_lane
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    ScratchMemory,
    StageAxis,
    load_fields,
    load_numbers,
)

Indices = Sequence[Value]


class ChunkTables:
    """Keeps the tables in the scratch memory, and their lengths, up to date with the chunk."""

    def __init__(
        self,
        code: Code,
        kind: Sums,
        nest: Any,
        scratch: ScratchMemory,
        axes_table: Value,
        box: Indices,
    ) -> None:
        self._code, self._kind, self._nest, self._scratch = code, kind, nest, scratch
        self._axes_table, self._box = axes_table, box
        self._origin = [Variable(code.constant(0)) for _ in box]
        self.start = Variable(code.constant(0))  # the element of x that the sources count from
        self.segments, self.vectors, self.runs = (Variable(code.constant(0)) for _ in range(3))

    def leaves_x(self) -> Value:
        """Whether the box has an output past the last element of x on some axis."""
        axes = [load_fields(self._axes_table, StageAxis, at) for at in range(4)]
        ends = (first + axis.box > axis.size for first, axis in zip(self._box, axes, strict=True))
        leaves: Value = reduce(or_, ends)
        return leaves

    def move_to(self, number: Value, is_first: Value) -> None:
        """Chunks share their segments if each of their runs meets the border in the same way."""
        code, kind, nest, scratch = self._code, self._kind, self._nest, self._scratch
        axes = [load_fields(self._axes_table, StageAxis, at) for at in range(4)]
        indices = unraveled(number, [(axis.box + axis.chunk - 1) // axis.chunk for axis in axes])
        corner = [index * axis.chunk for index, axis in zip(indices, axes, strict=True)]
        origin, is_new = [first + at for first, at in zip(self._box, corner, strict=True)], is_first
        parts = nest.fan if kind == Sums.FLOAT32 else code.constant(kind.pack)
        for axis, earlier, at in zip(axes, self._origin, origin, strict=True):
            is_new |= _borders_differ(code, axis, earlier.get(), at, parts)
            earlier.set(at)
        with code.when(is_new):
            lister = _SegmentLister(code, parts, axes, scratch.masks)
            self.segments.set(lister.list(origin, nest.run_words * nest.fan, scratch.segments))
        self.start.set(dot(origin, [axis.stride * axis.pitch for axis in axes]))
        vectors, runs = _list_outputs(code, axes, corner, origin, nest, scratch)
        self.vectors.set(vectors)
        self.runs.set(runs)


def entries(code: Code, table: Value, count: Value) -> Iterator[list[Value]]:
    """Loop over the three numbers of each entry."""
    with code.loop(0, count * ENTRY_BYTES, ENTRY_BYTES) as at:
        yield load_numbers(table + at, 3)


class _Entries:
    """A table that is being filled."""

    def __init__(self, code: Code, address: Value) -> None:
        self._address, self.count = address, Variable(code.constant(0))

    def append(self, *numbers: Value) -> None:
        self.count.set(self.count.get() + 1)
        for column, number in enumerate(numbers):
            self.last(column).store(number)

    def last(self, column: int) -> Value:
        address: Value = self._address + (self.count.get() - 1) * ENTRY_BYTES + 8 * column
        return address


class RunTable(_Entries):
    """(first sum, place in y, length) of each run of outputs."""

    def __init__(self, code: Code, address: Value) -> None:
        super().__init__(code, address)
        self._code = code
        self._next_sum, self._next_place = (Variable(code.constant(-1)) for _ in range(2))

    def add(self, first_sum: Value, place: Value, length: Value, y_step: Value | int) -> None:
        """A row that follows on from the last one joins its run."""
        is_apart = first_sum.differs(self._next_sum.get()) | place.differs(self._next_place.get())
        with self._code.when(is_apart):
            self.append(first_sum, place, length.like(0))
        self.last(2).store(self.last(2).load(I64) + length)
        self._next_sum.set(first_sum + length)
        self._next_place.set(place + length * y_step)


def dot(indices: Indices, pitches: Sequence[Any]) -> Value:
    first, *others = (index * pitch for index, pitch in zip(indices, pitches, strict=True))
    total: Value = sum(others, first)
    return total


def unraveled(number: Value, sizes: Indices) -> list[Value]:
    indices: list[Value] = []
    for size in reversed(sizes):
        indices.insert(0, number - number // size * size)
        number = number // size
    return indices


def nested(code: Code, ranges: Sequence[Indices]) -> Iterator[Indices]:
    """Loop over a box, which is a first and a stop index on each axis."""
    with ExitStack() as loops:
        yield [loops.enter_context(code.loop(first, stop)) for first, stop in ranges]


def _rows(code: Code, extents: Indices) -> Iterator[Indices]:
    return nested(code, [(code.constant(0), extent) for extent in extents])


def _borders_differ(code: Code, axis: Any, one: Value, other: Value, parts: Value) -> Value:
    """Whether chunks with these origins have other parts of some run inside x."""
    extent = (axis.length - 1) * axis.step + axis.gap * (parts - 1) + 1
    differ = Variable(code.constant(0))
    with code.loop(0, axis.runs.where(one.equals(other), 0)) as run:
        firsts = [at * axis.stride - axis.before + run * axis.dilation for at in (one, other)]
        for edge in (code.constant(0), axis.size):
            a, b = ((edge - first).at_least(0).at_most(extent) for first in firsts)
            differ.set(differ.get() | a ^ b)
    return differ.get().differs(0)


@dataclass(frozen=True)
class _SegmentLister:
    """Lists (source, target, mask) of the segments that make up a plane, by rising target.

    A source counts from the element under the chunk's first output. The mask has a bit for each
    element that lies inside x. A segment is stored whole, and the next overwrites what it spills.
    """

    code: Code
    parts: Value  # of a lane: 1, 2 or 4
    axes: Sequence[Any]
    masks: Value  # room for those of one row

    def list(self, origin: Indices, run_words: Value, address: Value) -> Value:
        """Returns their number."""
        code, axes, table = self.code, self.axes, _Entries(self.code, address)
        a, b, c, along = axes
        with code.loop(0, a.runs * b.runs * c.runs * along.runs) as number:
            runs = unraveled(number, [axis.runs for axis in axes])
            offsets = [
                run * axis.dilation - axis.before for run, axis in zip(runs, axes, strict=True)
            ]
            starts = [
                at * axis.stride + offset
                for at, axis, offset in zip(origin, axes, offsets, strict=True)
            ]
            self._list_masks(starts[3])
            first, target = (
                dot(offsets, [axis.pitch for axis in axes]),
                Variable(number * run_words),
            )
            last = Variable(target.get() - SEGMENT), Variable(first)
            for row in _rows(code, [a.length, b.length, c.length]):
                inside = code.constant(-1)
                for axis, start, index in zip(axes, starts, row, strict=False):
                    inside &= self._inside(axis, start + index * axis.step)
                source = first + dot(row, [axis.step * axis.pitch for axis in (a, b, c)])
                self._add_row(table, target.get(), source, self._in_every_lane(inside), *last)
                target.set(target.get() + along.length)
        return table.count.get()

    def _add_row(
        self,
        table: _Entries,
        row_target: Value,
        row_source: Value,
        row_mask: Value,
        last_target: Variable,
        last_source: Variable,
    ) -> None:
        """A row shares the last segment if it follows on from it in x."""
        code, along, parts = self.code, self.axes[3], self.parts
        step = along.step * along.pitch
        with code.loop(0, along.length, SEGMENT) as word:
            target, source = row_target + word, row_source + word * step
            mask = (self.masks + word // SEGMENT * 8).load(I64) & row_mask
            used, shared = target - last_target.get(), Variable(code.constant(0))
            with code.when((used < SEGMENT) & source.equals(last_source.get() + used * step)):
                table.last(2).store(table.last(2).load(I64) | mask << used * parts)
                table.last(0).store(last_source.get().where(table.last(2).load(I64).equals(0), 0))
                shared.set(used.like(SEGMENT) - used)
            with code.when(shared.get() < along.length - word):
                last_target.set(target + shared.get())
                last_source.set(source + shared.get() * step)
                rest = mask >> shared.get() * parts
                # A segment of border alone reads what is in the cache anyway.
                table.append(last_source.get().where(rest.equals(0), 0), last_target.get(), rest)

    def _inside(self, axis: Any, index: Value) -> Value:
        """A bit for each part of the lane at `index` that lies inside x."""
        bits = self.code.constant(0)
        for part in range(FAN):
            at = index + axis.gap * part
            bits = bits.where((at >= 0) & (at < axis.size), bits | 1 << part)
        return bits & (bits.like(1) << self.parts) - 1

    def _in_every_lane(self, bits: Value) -> Value:
        lanes = self.code.constant(every_lane(1))
        for parts in (2, FAN):
            lanes = lanes.where(self.parts.equals(parts), every_lane(parts))
        return bits * lanes

    def _list_masks(self, start: Value) -> None:
        code, along, parts = self.code, self.axes[3], self.parts
        with code.loop(0, along.length, SEGMENT) as word:
            live, index = (along.length - word).at_most(SEGMENT), start + word * along.step
            inside, reach = self._inside(along, index), (live - 1) * along.step
            mask = Variable(self._in_every_lane(inside) & (live.like(2) << live * parts - 1) - 1)
            crosses_edge = inside.differs(self._inside(along, index + reach)) | (reach > along.size)
            with code.when(crosses_edge):
                mask.set(code.constant(0))
                with code.loop(0, live) as lane:
                    bits = self._inside(along, index + lane * along.step)
                    mask.set(mask.get() | bits << lane * parts)
            (self.masks + word // SEGMENT * 8).store(mask.get())


def _list_outputs(
    code: Code, axes: Sequence[Any], corner: Indices, origin: Indices, nest: Any, scratch: Any
) -> tuple[Value, Value]:
    """Cover a chunk's positions with vectors, and list where their sums go. Returns both counts.

    A vector runs on into the next row of the plane if it reaches that far. Before its first step
    and from its stop on, all its positions read the border.
    """
    vectors, runs = _Entries(code, scratch.vectors), RunTable(code, scratch.runs)
    *extents, width = (
        (axis.box - at).at_most(axis.chunk) for axis, at in zip(axes, corner, strict=True)
    )
    covered = Variable(code.constant(0))
    first_place, (_, b, c, along) = dot(corner, [axis.y_pitch for axis in axes]), axes
    for row in _rows(code, extents):
        first, stop = _steps_inside(
            code, axes, [at + i for at, i in zip(origin, row, strict=False)]
        )
        start = ((row[0] * b.length + row[1]) * c.length + row[2]) * along.length
        with code.when(covered.get() > start):
            vectors.last(1).store(vectors.last(1).load(I64).at_most(first))
            vectors.last(2).store(vectors.last(2).load(I64).at_least(stop))
        covered.set(covered.get().at_least(start))
        first_sum = vectors.count.get() * nest.lanes - (covered.get() - start)
        with code.loop(covered.get(), start + width, nest.lanes) as word:
            vectors.append(word, first, stop)
            covered.set(word + nest.lanes)
        place = first_place + dot(row, [axis.y_pitch for axis in axes[:3]])
        runs.add(first_sum, place, width, nest.y_step)
    return vectors.count.get(), runs.count.get()


def _steps_inside(code: Code, axes: Sequence[Any], row: Indices) -> tuple[Value, Value]:
    """The first and the stop of a plane's steps at which this row of outputs may read inside x."""
    first, stop = code.constant(0), (axes[3].taps - 1) * axes[3].tap_steps + 1
    for axis, output in zip(axes, row, strict=False):
        start, last = output * axis.stride - axis.before, axis.taps - 1
        skipped = Variable(code.constant(0)), Variable(code.constant(0))
        with code.when((start < 0) | (start + last * axis.dilation >= axis.size)):
            in_front = (start * -1 - axis.gap * 4).at_least(0) + axis.dilation - 1
            behind = (start + last * axis.dilation + 1 - axis.size).at_least(0) + axis.dilation - 1
            for taps, outside in zip(skipped, (in_front, behind), strict=True):
                taps.set((outside // axis.dilation).at_most(last))
        first += skipped[0].get() * axis.tap_steps
        stop += (last - skipped[1].get()) * axis.tap_steps
    return first, stop
