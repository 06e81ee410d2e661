"""The channelwise loop nest.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    for each group in it, or each pixel of depthwise groups:
        for each pixel of input channels: stage it
            for each few pixels of output channels: pack, and multiply each block of positions
        for each pixel of output channels: transpose the sums, and finish them
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npu_ops.cpu.simd import I8, I64, REGISTER_BYTES, Code, Value, Variable, size_bytes, vector
from npu_ops.ops.conv.engine.channelwise.records import (
    BLOCK_BYTES,
    HEIGHT,
    STEP_BYTES,
    STRIPS,
    WIDEST,
    PixelAxis,
    PixelNest,
    PixelScratch,
    floats_of,
)
from npu_ops.ops.conv.engine.channelwise.tables import PixelChunk, load_int32, square_bytes
from npu_ops.ops.conv.engine.finish import Destination, SumRows, finish_channels
from npu_ops.ops.conv.engine.formats import STORED, Sums
from npu_ops.ops.conv.engine.gather import Magnitudes
from npu_ops.ops.conv.engine.products import multiply_add
from npu_ops.ops.conv.engine.records import (
    ChannelBatch,
    KernelArguments,
    load_fields,
    load_numbers,
    load_tables,
    scratch_parts,
)
from npu_ops.ops.conv.engine.words import SOURCES, decoded, joined


def convolve_items(
    code: Code, kind: Sums, start: Value, end: Value, memory: Value, given: KernelArguments
) -> None:
    nest_table, axes_table, offsets = load_tables(given.tables, 3)
    nest, floats = load_fields(nest_table, PixelNest), floats_of(kind)
    *box, first_channel = load_numbers(given.box.array_data(), 5)
    scratch = scratch_parts(memory, offsets, PixelScratch)
    squares, blocks, runs = (Variable(code.constant(0)) for _ in range(3))
    with code.loop(start, end) as item:
        number = item // nest.spans
        span = item - number * nest.spans
        with code.when(item.equals(start) | span.equals(0)):
            axes = [load_fields(axes_table, PixelAxis, at) for at in range(4)]
            chunk = PixelChunk.numbered(code, nest, scratch, axes, box, number)
            squares.set(chunk.list_squares(floats.lanes))
            blocks.set(chunk.list_blocks())
            runs.set(chunk.list_runs())
            with code.loop(0, nest.stage_bytes, REGISTER_BYTES) as at:
                (scratch.stage + at).store(given.fill.to(floats.element).splat(floats.lanes))
        work = _PixelWork(code, kind, floats, given, nest, scratch, squares.get(), blocks.get())
        low = Variable(first_channel + span * nest.span)
        stop = (low.get() + nest.span).at_most(first_channel + nest.channels)
        with code.repeat(lambda: low.get() < stop):
            group = low.get() // nest.group_outputs
            high = (group + 1) * nest.group_outputs
            high = high.where(nest.is_depthwise.differs(0), group + floats.lanes).at_most(stop)
            work.add_up(group, low.get(), high)
            work.finish(first_channel, low.get(), high, runs.get())
            low.set(high)


def _transposed(lines: list[Value]) -> list[Value]:
    """A square of floats, by shuffles that each take one instruction with no table of lanes."""
    side, part = len(lines), 16 // size_bytes(lines[0].element)
    starts, half = range(0, side, part), part // 2
    zips = [
        [at + h + i + b for at in starts for i in range(half) for b in (0, side)] for h in (0, half)
    ]
    unzips = [[2 * at + odd + i for at in starts for i in range(part)] for odd in (0, part)]

    def mixed(a: Value, b: Value, order: list[int]) -> Value:
        """Without the fence, LLVM merges the rounds into three times as many shuffles."""
        return a.shuffle(order, b).call("llvm.arithmetic.fence.{}")

    for _ in range(half.bit_length()):  # transposes each square of 16-byte lines
        rows = [at + i for at in starts for i in range(half)]
        lines = [mixed(lines[row], lines[row + half], order) for row in rows for order in zips]
    for _ in range((side // part).bit_length() - 1):  # and then the square of those squares
        rows = [at + i for at in starts[::2] for i in range(part)]
        lines = [mixed(lines[row], lines[row + part], order) for order in unzips for row in rows]
    return lines


class _Block(NamedTuple):
    first: Value  # of its steps, in bytes
    stop: Value
    row_taps: Value
    origins: list[Value]
    entry: Value

    def place(self, strip: int) -> Value:
        """Read when it is needed, since the origins take all the registers."""
        return load_int32(self.entry + 16 + 8 * strip, 1)[0]


@dataclass(frozen=True)
class _PixelWork:
    code: Code
    kind: Sums
    floats: Sums
    given: KernelArguments
    nest: PixelNest
    scratch: PixelScratch
    squares: Value
    blocks: Value

    def add_up(self, group: Value, low: Value, high: Value) -> None:
        """The sums of the output channels from `low` to `high`."""
        code, nest, lanes = self.code, self.nest, self.floats.lanes
        is_depthwise, pixels = nest.is_depthwise.differs(0), (high - low + lanes - 1) // lanes
        with code.loop(0, nest.group_inputs, lanes) as first:
            inputs = (nest.group_inputs - first).at_most(lanes)
            self._stage(group * nest.group_inputs + first, inputs.where(is_depthwise, high - low))
            pixel = Variable(code.constant(0))
            with code.repeat(lambda: pixel.get() < pixels):
                left, channel = pixels - pixel.get(), low + pixel.get() * lanes
                width = left.at_most(WIDEST).where(
                    left.equals(4), 2
                )  # one alone waits for its loads
                stop = (channel + width * lanes).at_most(high)
                skips = self._pack(channel, stop, first, inputs) & self.given.fill.equals(0)
                sums = self.scratch.sums + pixel.get() * nest.sum_bytes
                for depthwise in (True,) if self.kind == Sums.INT32 else code.either(is_depthwise):
                    if depthwise:
                        for strip in code.cases(nest.strip, STRIPS):
                            self._multiply_strips(strip, skips)
                        continue
                    for known in code.cases(width, range(1, WIDEST + 1)):
                        self._multiply(sums, known, skips, first > 0, inputs)
                pixel.set(pixel.get() + width)

    def _square(
        self, array: Value, size: Value, first: Value, pitch: Value, rows: Value, ahead: Value
    ) -> list[Value]:
        """The pixels of `rows` channels that lie `pitch` apart, from element `first` on.

        Spare lanes repeat the last channel. What lies `ahead` of each row is prefetched.
        """
        code, lanes, item = self.code, self.floats.lanes, self.nest.item_bytes
        data, last = array.array_data(), rows.at_most(lanes) - 1
        source, row_bytes = Variable(data + first * item), Variable(pitch * item)
        with code.when(first + last * pitch + lanes > size):
            spare = code.stack(4 * lanes * lanes)
            with code.loop(0, last + 1) as row, code.loop(0, item * lanes) as byte:
                at = ((first + row * pitch) * item + byte).at_most(size * item - 1)
                (spare + row * lanes * item + byte).store((data + at).load(I8))
            source.set(spare)
            row_bytes.set(item * lanes)
        zeros = code.constant(0, self.floats.element, lanes)
        lines, values = [Variable(zeros) for _ in range(lanes)], self.given.values.array_data()
        for format in code.cases(self.nest.format, SOURCES[self.kind]):
            address, stored = source.get(), []
            for i in range(lanes):
                stored.append(address.load(vector(STORED[format], lanes)))
                (address + ahead * size_bytes(STORED[format])).prefetch()
                address += row_bytes.get().where(last <= i, 0)
            numbers = decoded(code, format, joined(stored), values).to(zeros.element)
            for i, line in enumerate(lines):
                line.set(numbers.shuffle(range(i * lanes, (i + 1) * lanes)))
        return _transposed([line.get() for line in lines])

    def _stage(self, first_channel: Value, channels: Value) -> None:
        code, nest, lanes = self.code, self.nest, self.floats.lanes
        with code.loop(0, self.squares, square_bytes(lanes)) as at:
            entry = self.scratch.squares + at
            first = first_channel * nest.x_channel + entry.load(I64)
            rows = nest.x_channel, channels, nest.x_ahead
            for i, pixel in enumerate(self._square(self.given.x, nest.x_size, first, *rows)):
                (self.scratch.stage + load_int32(entry + 8 + 4 * i, 1)[0]).store(pixel)

    def _pack(self, low: Value, high: Value, first_input: Value, inputs: Value) -> Value:
        """Lay out the weights step by step. Returns whether they are all finite."""
        code, nest, lanes = self.code, self.nest, self.floats.lanes
        terms, sizes = nest.group_inputs * nest.taps, Magnitudes(code, self.floats, lanes)
        with code.loop(low, high, lanes) as channel, code.loop(0, inputs * nest.taps, lanes) as k:
            first = channel * terms + first_input * nest.taps + k
            packed = self.scratch.packed + (channel - low) * self.floats.word_bytes
            rows = terms, high - channel, terms * lanes * WIDEST
            for i, pixel in enumerate(
                self._square(self.given.weights, nest.weight_size, first, *rows)
            ):
                sizes.note(pixel)
                (packed + (k + i) * nest.step_bytes).store(pixel)
        return sizes.are_finite()

    def _blocks(self, height: int, skips: Value) -> Iterator["_Block"]:
        with self.code.loop(0, self.blocks, BLOCK_BYTES) as at:
            entry, nest = self.scratch.blocks + at, self.nest
            every = at.like(0), nest.steps * STEP_BYTES, nest.row_taps
            listed = zip(every, load_int32(entry, 3), strict=True)
            first, stop, row_taps = (a.where(skips, b) for a, b in listed)
            origins = [
                self.scratch.stage + pixel for pixel in load_int32(entry + 12, 2 * height)[::2]
            ]
            yield _Block(first, stop, row_taps, origins, entry)

    def _multiply(
        self, sums: Value, width: int, skips: Value, resumes: Value, inputs: Value
    ) -> None:
        """Add the products of a pixel of `inputs` channels, each broadcast from its lane."""
        code, nest, scratch, floats = self.code, self.nest, self.scratch, self.floats
        zeros = code.constant(0, floats.element, floats.lanes)
        for block in self._blocks(HEIGHT, skips):
            totals = {(i, j): Variable(zeros) for i in range(HEIGHT) for j in range(width)}
            with code.when(resumes):
                for (i, j), total in totals.items():
                    total.set((sums + nest.sum_bytes * j + block.place(i)).load(zeros.raw.type))
            with code.loop(0, inputs) as channel:
                lane = channel * floats.word_bytes
                packed = scratch.packed + channel * nest.taps * nest.step_bytes
                with code.loop(block.first, block.stop, STEP_BYTES) as step:
                    both = (scratch.steps + step).load(I64)
                    tap, weight = both & 0xFFFFFFFF, both >> 32
                    weights = [self._pixel(packed + weight, j) for j in range(width)]
                    for i, origin in enumerate(block.origins):
                        x = zeros.like((origin + (tap + lane)).load(zeros.element))
                        for j, factors in enumerate(weights):
                            totals[i, j].set(multiply_add(floats, totals[i, j].get(), x, factors))
            for (i, j), total in totals.items():
                (sums + nest.sum_bytes * j + block.place(i)).store(total.get())

    def _multiply_strips(self, strip: int, skips: Value) -> None:
        """Depthwise sums. At each tap, a position takes over the pixel of its right neighbour."""
        code, scratch, floats = self.code, self.scratch, self.floats
        zeros = code.constant(0, floats.element, floats.lanes)
        for block in self._blocks(STRIPS[strip], skips):
            totals = [[Variable(zeros) for _ in range(strip)] for _ in block.origins]
            with code.loop(block.first, block.stop, STEP_BYTES) as step:
                both = (scratch.steps + step).load(I64)
                tap, weight = both & 0xFFFFFFFF, both >> 32
                held = [
                    [Variable(self._pixel(origin + tap, i)) for i in range(strip - 1)]
                    for origin in block.origins
                ]
                row_bytes = block.row_taps * REGISTER_BYTES if strip > 1 else 1
                with code.loop(0, row_bytes, REGISTER_BYTES) as at:
                    weights = self._pixel(scratch.packed + weight + at)
                    for origin, earlier, sums in zip(block.origins, held, totals, strict=True):
                        pixels = [x.get() for x in earlier] + [
                            self._pixel(origin + tap + at, strip - 1)
                        ]
                        for total, x in zip(sums, pixels, strict=True):
                            total.set(multiply_add(floats, total.get(), x, weights))
                        for variable, x in zip(earlier, pixels[1:], strict=True):
                            variable.set(x)
            for number, sums in enumerate(totals):
                place = scratch.sums + block.place(number)
                for i, total in enumerate(sums):
                    (place + i * REGISTER_BYTES).store(total.get())

    def _pixel(self, address: Value, index: int = 0) -> Value:
        return (address + index * REGISTER_BYTES).load(
            vector(self.floats.element, self.floats.lanes)
        )

    def finish(self, box_channel: Value, low: Value, high: Value, runs: Value) -> None:
        code, nest, scratch, given = self.code, self.nest, self.scratch, self.given
        lanes, size = self.floats.lanes, self.floats.word_bytes
        rows = SumRows(scratch.rows, nest.row_words, None, nest.safe_bias, scratch.runs, runs)
        destination = Destination(
            given.y,
            box_channel,
            nest.y_channel,
            code.constant(1),
            given.choices,
            given.codes,
            given.numbers,
        )
        with code.loop(low, high, lanes) as channel:
            sums = scratch.sums + (channel - low) // lanes * nest.sum_bytes
            with code.loop(0, nest.sum_bytes // REGISTER_BYTES, lanes) as position:
                pixels = [
                    (sums + (position + i) * REGISTER_BYTES).load(
                        vector(self.floats.element, lanes)
                    )
                    for i in range(lanes)
                ]
                for i, line in enumerate(_transposed(pixels)):
                    address = scratch.rows + (nest.row_words * i + position) * size
                    address.store(line.to(self.kind.element))
            batch = ChannelBatch(channel, (high - channel).at_most(lanes), code.constant(0))
            finish_channels(code, self.kind, rows, batch, destination)
