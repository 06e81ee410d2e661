"""Vector code that lists a chunk's geometry in tables, so that the loops over channels have none.

The last of the chunk's four axes runs along the lanes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from npu_ops.cpu.simd import I64, Code, Value, Variable
from npu_ops.ops.conv.engine.formats import FAN, SEGMENT, Sums, every_lane
from npu_ops.ops.conv.engine.records import ENTRY_BYTES, StageAxis
from npu_ops.ops.conv.engine.work import Chunk, Indices, Work, unraveled


def chunk_lister(work: Work) -> Callable[[Chunk], None]:
    """Chunks share their segments if each of their runs meets the border in the same way."""
    code, nest, scratch, listed = work.code, work.nest, work.scratch, work.listed
    last_origin = [Variable(code.constant(0)) for _ in range(4)]

    def list_chunk(chunk: Chunk) -> None:
        axes, _, origin, extents = chunk
        parts = nest.fan if work.kind == Sums.FLOAT32 else code.constant(work.kind.pack)
        is_new = listed.segments.get().equals(0)
        for axis, earlier, at in zip(axes, last_origin, origin, strict=True):
            is_new |= _borders_differ(code, axis, earlier.get(), at, parts)
            earlier.set(at)
        with code.when(is_new):
            lister = _SegmentLister(code, parts, axes, scratch.masks)
            listed.segments.set(lister.list(origin, nest.run_words * nest.fan, scratch.segments))
        listed.start.set(dot(origin, [axis.stride * axis.pitch for axis in axes]))
        ends = (at + n > axis.size for axis, at, n in zip(axes, origin, extents, strict=True))
        listed.leaves_x.set(code.constant(0).where(reduce(or_, ends), 1))
        _list_vectors(work, chunk)

    return list_chunk


def _list_vectors(work: Work, chunk: Chunk) -> None:
    """Cover the positions with vectors, each of which may run on into the plane's next row.

    Before its first step and from its stop on, all the positions of a vector read the border.
    """
    code, lanes = work.code, work.nest.lanes
    vectors, covered = _Entries(code, work.scratch.vectors), Variable(code.constant(0))

    def cover(row: Indices) -> Value:
        start = flat(row, [axis.length for axis in chunk.axes])
        first, stop = (start, start) if work.kind == Sums.INT32 else _steps_inside(chunk, row)
        with code.when(covered.get() > start):
            vectors.last(1).store(vectors.last(1).load(I64).at_most(first))
            vectors.last(2).store(vectors.last(2).load(I64).at_least(stop))
        covered.set(covered.get().at_least(start))
        first_sum: Value = vectors.count.get() * lanes - (covered.get() - start)
        with code.loop(covered.get(), start + chunk.extents[3], lanes) as word:
            vectors.append(word, first, stop)
            covered.set(word + lanes)
        return first_sum

    list_runs(work, chunk, cover)
    work.listed.vectors.set(vectors.count.get())


def _steps_inside(chunk: Chunk, row: Indices) -> tuple[Value, Value]:
    """The first and the stop of a plane's steps at which this row of outputs may read inside x."""
    *outer, along = chunk.axes
    first, stop = along.taps.like(0), (along.taps - 1) * along.tap_steps + 1
    for axis, origin, index in zip(outer, chunk.origin, row, strict=False):
        start = (origin + index) * axis.stride - axis.before
        low, high = taps_inside(axis, start, start + axis.gap)
        first, stop = first + low * axis.tap_steps, stop + (high - 1) * axis.tap_steps
    return first, stop


def taps_inside(axis: StageAxis, first: Value, last: Value) -> list[Value]:
    """The first and the stop tap that may meet x, for windows that start from `first` to `last`."""
    gaps = (last * -1).at_least(0), (axis.size - first).at_least(0)
    return [((gap + axis.dilation - 1) // axis.dilation).at_most(axis.taps) for gap in gaps]


def list_runs(work: Work, chunk: Chunk, first_sum: Callable[[Indices], Value]) -> None:
    """A row of outputs joins the last run if it follows on from it, among the sums and in y."""
    code, width, pitches = work.code, chunk.extents[3], [axis.y_pitch for axis in chunk.axes]
    runs = _Entries(code, work.scratch.runs)
    next_sum, next_place = (Variable(code.constant(-1)) for _ in range(2))
    for row in _rows(code, chunk.extents[:3]):
        first = first_sum([*row, code.constant(0)])
        place = dot(chunk.corner, pitches) + dot(row, pitches[:3])
        with code.when(first.differs(next_sum.get()) | place.differs(next_place.get())):
            runs.append(first, place, width.like(0))
        runs.last(2).store(runs.last(2).load(I64) + width)
        next_sum.set(first + width)
        next_place.set(place + width * work.nest.y_step)
    work.listed.runs.set(runs.count.get())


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


def dot(indices: Indices, pitches: Sequence[Any]) -> Value:
    first, *others = (index * pitch for index, pitch in zip(indices, pitches, strict=True))
    total: Value = sum(others, first)
    return total


def flat(indices: Indices, sizes: Indices) -> Value:
    number = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        number = number * size + index
    return number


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
            first = dot(offsets, [axis.pitch for axis in axes])
            target = Variable(number * run_words)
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
