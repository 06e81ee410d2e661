"""Vector code that lists a chunk's geometry: what is staged where, and the blocks of positions.

A *zone* is a run of outputs along an axis that have the same taps inside x. Positions are listed
zone by zone, so those of a block mostly agree on the taps that they can leave out.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from npu_ops.cpu.simd import I32, I64, REGISTER_BYTES, Value, Variable
from npu_ops.ops.conv.engine.formats import HEIGHT, STRIPS
from npu_ops.ops.conv.engine.records import StageAxis, load_numbers
from npu_ops.ops.conv.engine.tables import dot, flat, list_runs, nested, taps_inside
from npu_ops.ops.conv.engine.work import Chunk, Indices, Work

# As int32: its first and stop step, the taps of a step, and each strip's first pixel and sum.
BLOCK_BYTES = 12 + 8 * max(HEIGHT, *STRIPS.values())
STEP_BYTES = 8  # int32: a tap's place in the stage, and among the packed weights
ZONE_BYTES = 32  # the first and stop output, and the first and stop tap that they have inside x


def square_bytes(lanes: int) -> int:
    """An element of x, then as int32 where it and each of the next ones is staged."""
    return 8 + 4 * lanes


def load_int32(address: Value, count: int) -> list[Value]:
    return [(address + 4 * at).load(I32).to(I64) for at in range(count)]


def _store_int32(address: Value, *numbers: Value) -> None:
    for at, number in enumerate(numbers):
        (address + 4 * at).store(number.to(I32))


class PixelLister:
    """Squares take the place of the segments, and blocks that of the vectors. Both count bytes."""

    def __init__(self, work: Work, chunk: Chunk) -> None:
        self.code, self.nest, self.scratch = work.code, work.nest, work.scratch
        self._work, self._chunk, self.axes, self.extents = work, chunk, chunk.axes, chunk.extents
        origin = zip(chunk.axes, chunk.origin, strict=True)
        self.starts = [at * axis.stride - axis.before for axis, at in origin]  # of the stage, in x

    def list_all(self) -> None:
        work, floats = self._work, self._work.kind.floats
        work.listed.segments.set(self._list_squares(floats.lanes))
        work.listed.vectors.set(self._list_blocks())
        list_runs(work, self._chunk, self._place)
        work.fill_stage(work.border().to(floats.element).splat(floats.lanes))

    def _pixel(self, indices: Indices) -> Value:
        byte: Value = flat(indices, [axis.length for axis in self.axes]) * REGISTER_BYTES
        return byte

    def _place(self, output: Indices) -> Value:
        return flat(output, [axis.chunk for axis in self.axes])

    def _list_squares(self, lanes: int) -> Value:
        """Elements of a square that the chunk does not read go to the spare pixel."""
        code, axes, size = self.code, self.axes, square_bytes(lanes)
        spare = code.constant(0, I32, lanes).like(self.nest.stage_bytes - REGISTER_BYTES)
        end, first = Variable(code.constant(0)), Variable(code.constant(-lanes))
        inside = [
            (start.at_least(0), (start + axis.length).at_most(axis.size))
            for axis, start in zip(axes, self.starts, strict=True)
        ]
        for at in nested(code, inside):
            element = dot(at, [axis.pitch for axis in axes])
            with code.when(element >= first.get() + lanes):
                (self.scratch.segments + end.get()).store(element)
                (self.scratch.segments + end.get() + 8).store(spare)
                first.set(element)
                end.set(end.get() + size)
            place = self.scratch.segments + (end.get() + (element - first.get() - lanes) * 4)
            _store_int32(place, self._pixel([i - j for i, j in zip(at, self.starts, strict=True)]))
        return end.get()

    def _list_blocks(self) -> Value:
        """The last block repeats its last position until it is full."""
        code, table = self.code, _BlockTable(self)
        last = Variable(code.constant(0)), Variable(code.constant(0))
        for zones in self._zones():
            outputs, taps = [zone[:2] for zone in zones], [zone[2:] for zone in zones]
            for *row, number in nested(code, [(code.constant(0), self.extents[0]), *outputs]):
                at = [*row, self._strip_start(self.axes[3], number, self.nest.strip)]
                strided = [index * axis.stride for index, axis in zip(at, self.axes, strict=True)]
                last[0].set(self._pixel(strided))
                last[1].set(self._place(at) * REGISTER_BYTES)
                table.add(last[0].get(), last[1].get(), taps)
        with code.repeat(lambda: table.filled.get() > 0):
            table.add(last[0].get(), last[1].get(), ())
        return table.end.get()

    def list_steps(self, taps: Sequence[Indices], end: Variable) -> None:
        """Append the steps of a box of taps. With strips, a step is a row of them."""
        spatial, zero = self.axes[1:], self.code.constant(0)
        low, high = taps[2]
        row = low, high.where(self.nest.strip > 1, high.at_most(low + 1))
        for tap in nested(self.code, [*taps[:2], row]):
            dilated = [index * axis.dilation for index, axis in zip(tap, spatial, strict=True)]
            weight = flat(tap, [axis.taps for axis in spatial]) * self.nest.step_bytes
            _store_int32(self.scratch.steps + end.get(), self._pixel([zero, *dilated]), weight)
            end.set(end.get() + STEP_BYTES)

    @staticmethod
    def _strip_start(axis: StageAxis, number: Value, strip: Value) -> Value:
        """The last strip steps back over its neighbour."""
        return (number * strip).at_most(axis.chunk - strip)

    def _zones(self) -> Iterator[list[list[Value]]]:
        """Loop over each choice of a zone on the three spatial axes."""
        code, table, end = self.code, self.scratch.zones, Variable(self.code.constant(0))
        ranges = []
        strips = code.constant(1), code.constant(1), self.nest.strip
        for axis, start, extent, strip in zip(
            self.axes[1:], self.starts[1:], self.extents[1:], strips, strict=True
        ):
            first, known = end.get(), Variable(code.constant(-1))
            with code.loop(0, (extent + strip - 1) // strip) as output:
                at = start + self._strip_start(axis, output, strip) * axis.stride
                low, high = taps_inside(axis, at, at + (strip - 1) * axis.stride)
                with code.when(known.get().differs(low << 32 | high)):
                    known.set(low << 32 | high)
                    zone = code.vector_of([output, output, low, high])
                    (table + end.get() * ZONE_BYTES).store(zone)
                    end.set(end.get() + 1)
                (table + (end.get() - 1) * ZONE_BYTES + 8).store(output + 1)
            ranges.append((first, end.get()))
        for numbers in nested(code, ranges):
            yield [load_numbers(table + number * ZONE_BYTES, 4) for number in numbers]


class _BlockTable:
    """A block's steps are the box of taps that any of its positions has inside x.

    The table of steps starts with all taps, and a block shares the last steps if they are the same.
    """

    def __init__(self, lister: PixelLister) -> None:
        self._lister, zero = lister, lister.code.constant(0)
        self.end, self.filled = Variable(zero), Variable(zero)
        self._first_step, self._stop_step = Variable(zero), Variable(zero)
        every = [(zero, axis.taps) for axis in lister.axes[1:]]
        lister.list_steps(every, self._stop_step)
        self._listed = [Variable(edge) for edges in every for edge in edges]
        self._needed = [(Variable(stop), Variable(first)) for first, stop in every]

    def add(self, pixel: Value, place: Value, taps: Sequence[Indices]) -> None:
        lister = self._lister
        entry = lister.scratch.vectors + self.end.get()
        _store_int32(entry + 12 + self.filled.get() * 8, pixel, place)
        for (first, stop), (low, high) in zip(self._needed, taps, strict=False):
            first.set(first.get().at_most(low))
            stop.set(stop.get().at_least(high))
        self.filled.set(self.filled.get() + 1)
        with lister.code.when(self.filled.get().equals(lister.nest.height)):
            self._close()

    def _close(self) -> None:
        lister, code = self._lister, self._lister.code
        taps = [(first.get(), stop.get()) for first, stop in self._needed]
        changed = code.constant(0)
        for listed, edge in zip(self._listed, chain(*taps), strict=True):
            changed |= listed.get() ^ edge
            listed.set(edge)
        with code.when(changed.differs(0)):
            self._first_step.set(self._stop_step.get())
            lister.list_steps(taps, self._stop_step)
        steps = self._first_step.get(), self._stop_step.get()
        _store_int32(lister.scratch.vectors + self.end.get(), *steps, taps[2][1] - taps[2][0])
        self.end.set(self.end.get() + BLOCK_BYTES)
        self.filled.set(code.constant(0))
        for (first, stop), axis in zip(self._needed, lister.axes[1:], strict=True):
            first.set(axis.taps)
            stop.set(code.constant(0))
