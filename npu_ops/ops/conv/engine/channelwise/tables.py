"""Vector code that lists a chunk's geometry: what is staged where, and the blocks of positions.

A *zone* is a run of outputs along an axis that have the same taps inside x. Positions are listed
zone by zone, so those of a block mostly agree on the taps that they can leave out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npu_ops.cpu.simd import I32, I64, REGISTER_BYTES, Code, Value, Variable
from npu_ops.ops.conv.engine.channelwise.records import (
    BLOCK_BYTES,
    STEP_BYTES,
    ZONE_BYTES,
    PixelAxis,
    PixelNest,
    PixelScratch,
)
from npu_ops.ops.conv.engine.records import load_numbers
from npu_ops.ops.conv.engine.tables import Indices, RunTable, dot, nested, unraveled


def square_bytes(lanes: int) -> int:
    return 8 + 4 * lanes


def load_int32(address: Value, count: int) -> list[Value]:
    return [(address + 4 * at).load(I32).to(I64) for at in range(count)]


def _store_int32(address: Value, *numbers: Value) -> None:
    for at, number in enumerate(numbers):
        (address + 4 * at).store(number.to(I32))


def _flat(indices: Indices, sizes: Indices) -> Value:
    number = indices[0]
    for index, size in zip(indices[1:], sizes[1:], strict=True):
        number = number * size + index
    return number


@dataclass(frozen=True)
class PixelChunk:
    """A chunk of positions. Each `list_` method fills a table, and returns its length."""

    code: Code
    nest: PixelNest
    scratch: PixelScratch
    axes: Sequence[PixelAxis]
    corner: Indices  # its first output, counted from the box's
    extents: Indices
    starts: Indices  # the element of x, or of its border, that the stage starts with

    @classmethod
    def numbered(
        cls,
        code: Code,
        nest: PixelNest,
        scratch: PixelScratch,
        axes: Sequence[PixelAxis],
        box: Indices,
        number: Value,
    ) -> "PixelChunk":
        indices = unraveled(number, [(axis.box + axis.chunk - 1) // axis.chunk for axis in axes])
        corner, extents, starts = [], [], []
        for axis, first, index in zip(axes, box, indices, strict=True):
            corner.append(index * axis.chunk)
            extents.append((axis.box - corner[-1]).at_most(axis.chunk))
            starts.append((first + corner[-1]) * axis.stride - axis.before)
        return cls(code, nest, scratch, axes, corner, extents, starts)

    def _pixel(self, indices: Indices) -> Value:
        byte: Value = _flat(indices, [axis.length for axis in self.axes]) * REGISTER_BYTES
        return byte

    def _place(self, output: Indices) -> Value:
        return _flat(output, [axis.chunk for axis in self.axes])

    def list_squares(self, lanes: int) -> Value:
        """In bytes. Elements of a square that the chunk does not read go to the spare pixel."""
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
                (self.scratch.squares + end.get()).store(element)
                (self.scratch.squares + end.get() + 8).store(spare)
                first.set(element)
                end.set(end.get() + size)
            place = self.scratch.squares + (end.get() + (element - first.get() - lanes) * 4)
            _store_int32(place, self._pixel([i - j for i, j in zip(at, self.starts, strict=True)]))
        return end.get()

    def list_runs(self) -> Value:
        code, zero = self.code, self.code.constant(0)
        runs, pitches = RunTable(code, self.scratch.runs), [axis.y_pitch for axis in self.axes]
        for row in nested(code, [(zero, extent) for extent in self.extents[:3]]):
            place = dot(self.corner, pitches) + dot(row, pitches[:3])
            runs.add(self._place([*row, zero]), place, self.extents[3], 1)
        return runs.count.get()

    def list_blocks(self) -> Value:
        """In bytes. The last block repeats its last position until it is full."""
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
            weight = _flat(tap, [axis.taps for axis in spatial]) * self.nest.step_bytes
            _store_int32(self.scratch.steps + end.get(), self._pixel([zero, *dilated]), weight)
            end.set(end.get() + STEP_BYTES)

    @staticmethod
    def _strip_start(axis: PixelAxis, number: Value, strip: Value) -> Value:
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
                low, high = (
                    ((gap.at_least(0) + axis.dilation - 1) // axis.dilation).at_most(axis.taps)
                    for gap in ((at + (strip - 1) * axis.stride) * -1, axis.size - at)
                )
                with code.when(known.get().differs(low << 32 | high)):
                    known.set(low << 32 | high)
                    (table + end.get() * ZONE_BYTES).store(
                        code.vector_of([output, output, low, high])
                    )
                    end.set(end.get() + 1)
                (table + (end.get() - 1) * ZONE_BYTES + 8).store(output + 1)
            ranges.append((first, end.get()))
        for numbers in nested(code, ranges):
            yield [load_numbers(table + number * ZONE_BYTES, 4) for number in numbers]


class _BlockTable:
    """A block's steps are the box of taps that any of its positions has inside x.

    The table of steps starts with all taps, and a block shares the last steps if they are the same.
    """

    def __init__(self, chunk: PixelChunk) -> None:
        self._chunk, zero = chunk, chunk.code.constant(0)
        self.end, self.filled = Variable(zero), Variable(zero)
        self._first_step, self._stop_step = Variable(zero), Variable(zero)
        every = [(zero, axis.taps) for axis in chunk.axes[1:]]
        chunk.list_steps(every, self._stop_step)
        self._listed = [Variable(edge) for edges in every for edge in edges]
        self._needed = [(Variable(stop), Variable(first)) for first, stop in every]

    def add(self, pixel: Value, place: Value, taps: Sequence[Indices]) -> None:
        chunk = self._chunk
        _store_int32(
            chunk.scratch.blocks + self.end.get() + 12 + self.filled.get() * 8, pixel, place
        )
        for (first, stop), (low, high) in zip(self._needed, taps, strict=False):
            first.set(first.get().at_most(low))
            stop.set(stop.get().at_least(high))
        self.filled.set(self.filled.get() + 1)
        with chunk.code.when(self.filled.get().equals(chunk.nest.height)):
            self._close()

    def _close(self) -> None:
        chunk, code = self._chunk, self._chunk.code
        taps, changed = (
            [(first.get(), stop.get()) for first, stop in self._needed],
            code.constant(0),
        )
        for listed, edge in zip(
            self._listed, (edge for edges in taps for edge in edges), strict=True
        ):
            changed |= listed.get() ^ edge
            listed.set(edge)
        with code.when(changed.differs(0)):
            self._first_step.set(self._stop_step.get())
            chunk.list_steps(taps, self._stop_step)
        steps = self._first_step.get(), self._stop_step.get()
        _store_int32(chunk.scratch.blocks + self.end.get(), *steps, taps[2][1] - taps[2][0])
        self.end.set(self.end.get() + BLOCK_BYTES)
        self.filled.set(code.constant(0))
        for (first, stop), axis in zip(self._needed, chunk.axes[1:], strict=True):
            first.set(axis.taps)
            stop.set(code.constant(0))
