"""The channelwise loop nest.

for each pixel of a group's input channels, or for a pixel of depthwise groups: stage it
    for each few pixels of output channels: pack, and multiply each block of positions
for each pixel of output channels: transpose the sums, and finish them
"""

from collections.abc import Iterator
from typing import NamedTuple

from npu_ops.cpu.permute import concatenated, transposed
from npu_ops.cpu.simd import I8, I16, I32, I64, REGISTER_BYTES, Value, Variable, size_bytes, vector
from npu_ops.ops.conv.engine.channelwise.tables import (
    BLOCK_BYTES,
    STEP_BYTES,
    PixelLister,
    load_int32,
    square_bytes,
)
from npu_ops.ops.conv.engine.formats import HEIGHT, STORED, STRIPS, WIDEST, Sums
from npu_ops.ops.conv.engine.products import Magnitudes, Step, multiply_add, steps_for
from npu_ops.ops.conv.engine.records import ChannelBatch
from npu_ops.ops.conv.engine.words import SOURCES, decoded
from npu_ops.ops.conv.engine.work import Work


def convolve_items(work: Work, start: Value, end: Value) -> None:
    pixels = _Pixels(work)
    for bundle in work.bundles(start, end, lambda chunk: PixelLister(work, chunk).list_all()):
        pixels.add_up(bundle.first, bundle.low, bundle.high)
        pixels.finish(bundle.low, bundle.high)


class _Block(NamedTuple):
    first: Value  # of its steps, in bytes
    stop: Value
    row_taps: Value
    origins: list[Value]
    entry: Value

    def place(self, strip: int) -> Value:
        """Read when it is needed, since the origins take all the registers."""
        return load_int32(self.entry + 16 + 8 * strip, 1)[0]


class _Pixels:
    def __init__(self, work: Work) -> None:
        self.work, self.code, self.nest, self.scratch = work, work.code, work.nest, work.scratch
        self.kind, self.floats, self.lanes = work.kind, work.kind.floats, work.kind.floats.lanes
        self.zeros = work.code.constant(0, self.floats.element, self.lanes)

    def add_up(self, group: Value, low: Value, high: Value) -> None:
        """The sums of the output channels from `low` to `high`."""
        code, kind, nest, lanes = self.code, self.kind, self.nest, self.lanes
        is_depthwise, pixels = nest.bundle > 1, (high - low + lanes - 1) // lanes
        x, weights = Magnitudes(code, self.floats, lanes), Magnitudes(code, self.floats, lanes)
        with code.loop(0, nest.group_inputs, lanes) as first:
            inputs, pixel = (nest.group_inputs - first).at_most(lanes), Variable(code.constant(0))
            staged = inputs.where(is_depthwise, high - low)
            self._stage(group * nest.group_inputs + first, staged, x)
            with code.repeat(lambda: pixel.get() < pixels):
                left, channel = pixels - pixel.get(), low + pixel.get() * lanes
                width = left.at_most(WIDEST).where(left.equals(4), 2)  # one alone waits for loads
                stop = (channel + width * lanes).at_most(high)
                self._pack(channel, stop, first, inputs, weights)
                skips = self.work.skips_border(weights)
                sums = self.scratch.pixel_sums + pixel.get() * nest.pixel_sum_bytes
                # int8 comes here only if it is depthwise, and pairs of bfloat16 only if not.
                for alone in (kind == Sums.INT32,) if kind.pack > 1 else code.either(is_depthwise):
                    for strip in code.cases(nest.strip, STRIPS) if alone else ():
                        self._multiply_strips(strip, skips)
                    for step in () if alone else steps_for(code, kind, x, weights):
                        for known in code.cases(width, range(1, WIDEST + 1)):
                            self._multiply(step, sums, known, skips, first > 0, inputs)
                pixel.set(pixel.get() + width)

    def _square(
        self, array: Value, size: Value, first: Value, pitch: Value, rows: Value, ahead: Value
    ) -> list[Value]:
        """The pixels of `rows` channels that lie `pitch` apart, from element `first` on.

        Spare lanes repeat the last channel. What lies `ahead` of each row is prefetched.
        """
        code, lanes, item = self.code, self.lanes, self.nest.item_bytes
        data, last = array.array_data(), rows.at_most(lanes) - 1
        source, row_bytes = Variable(data + first * item), Variable(pitch * item)
        with code.when(first + last * pitch + lanes > size):
            spare = code.stack(4 * lanes * lanes)
            with code.loop(0, last + 1) as row, code.loop(0, item * lanes) as byte:
                at = ((first + row * pitch) * item + byte).at_most(size * item - 1)
                (spare + row * lanes * item + byte).store((data + at).load(I8))
            source.set(spare)
            row_bytes.set(item * lanes)
        lines, values = [Variable(self.zeros) for _ in range(lanes)], self.work.given.values
        for format in code.cases(self.nest.format, SOURCES[self.kind]):
            address, stored = source.get(), []
            for i in range(lanes):
                stored.append(address.load(vector(STORED[format], lanes)))
                (address + ahead * size_bytes(STORED[format])).prefetch()
                address += row_bytes.get().where(last <= i, 0)
            numbers = decoded(code, format, concatenated(stored), values.array_data())
            numbers = numbers.to(self.floats.element)
            for i, line in enumerate(lines):
                line.set(numbers.shuffle(range(i * lanes, (i + 1) * lanes)))
        return transposed([line.get() for line in lines])

    def _stage(self, first_channel: Value, channels: Value, sizes: Magnitudes) -> None:
        nest, rows = self.nest, (self.nest.x_channel, channels, self.nest.x_ahead)
        with self.code.loop(0, self.work.listed.segments.get(), square_bytes(self.lanes)) as at:
            entry = self.scratch.segments + at
            first = first_channel * nest.x_channel + entry.load(I64)
            for i, pixel in enumerate(self._square(self.work.given.x, nest.x_size, first, *rows)):
                sizes.note(pixel)
                words = (pixel.view(I32) >> 16).to(I16) if self.floats.pack > 1 else pixel
                (self.scratch.stage + load_int32(entry + 8 + 4 * i, 1)[0]).store(words)

    def _pack(
        self, low: Value, high: Value, first_input: Value, inputs: Value, sizes: Magnitudes
    ) -> None:
        """Lay out the weights step by step."""
        code, nest, lanes, weights = self.code, self.nest, self.lanes, self.work.given.weights
        with code.loop(low, high, lanes) as channel:
            packed = self.scratch.packed + (channel - low) * self.floats.word_bytes
            rows = nest.terms, high - channel, nest.terms * lanes * WIDEST
            with code.loop(0, inputs * nest.taps, lanes) as k:
                first = channel * nest.terms + first_input * nest.taps + k
                for i, pixel in enumerate(self._square(weights, nest.weight_size, first, *rows)):
                    sizes.note(pixel)
                    (packed + (k + i) * nest.step_bytes).store(pixel)
            if self.floats.pack > 1:
                self._pair(packed, inputs)

    def _pair(self, packed: Value, inputs: Value) -> None:
        """Make words of each even input channel's bfloat16 weights and the next one's."""
        step, channel = self.nest.step_bytes, self.nest.taps * self.nest.step_bytes
        with self.code.loop(0, inputs, 2) as even, self.code.loop(0, channel, step) as tap:
            address = packed + (even * channel + tap)
            low, high = (self._pixel(at).view(I32) for at in (address, address + channel))
            address.store(low >> 16 | high)

    def _blocks(self, height: int, skips: Value) -> Iterator[_Block]:
        nest, stage = self.nest, self.scratch.stage
        with self.code.loop(0, self.work.listed.vectors.get(), BLOCK_BYTES) as at:
            entry = self.scratch.vectors + at
            every = at.like(0), nest.steps * STEP_BYTES, nest.row_taps
            listed = zip(every, load_int32(entry, 3), strict=True)
            first, stop, row_taps = (a.where(skips, b) for a, b in listed)
            origins = [stage + pixel for pixel in load_int32(entry + 12, 2 * height)[::2]]
            yield _Block(first, stop, row_taps, origins, entry)

    def _steps(self, block: _Block) -> Iterator[tuple[Value, Value]]:
        """Loop over each step's place in the stage, and among the packed weights."""
        with self.code.loop(block.first, block.stop, STEP_BYTES) as step:
            both = (self.scratch.steps + step).load(I64)
            yield both & 0xFFFFFFFF, both >> 32

    def _multiply(
        self, step: Step, sums: Value, width: int, skips: Value, resumes: Value, inputs: Value
    ) -> None:
        """Add the products of a pixel of `inputs` channels, each word broadcast from its lane."""
        code, nest, zeros, pack = self.code, self.nest, self.zeros, self.floats.pack
        for block in self._blocks(HEIGHT, skips):
            totals = {(i, j): Variable(zeros) for i in range(HEIGHT) for j in range(width)}
            with code.when(resumes):
                for (i, j), total in totals.items():
                    total.set(self._pixel(sums + nest.pixel_sum_bytes * j + block.place(i)))
            with code.loop(0, inputs, pack) as channel:
                lane = channel * (self.floats.word_bytes // pack)
                packed = self.scratch.packed + channel * nest.taps * nest.step_bytes
                for tap, weight in self._steps(block):
                    weights = [self._pixel(packed + weight, j) for j in range(width)]
                    for i, origin in enumerate(block.origins):
                        x = zeros.like((origin + (tap + lane)).load(zeros.element))
                        for j, factors in enumerate(weights):
                            totals[i, j].set(step(totals[i, j].get(), x, factors))
            for (i, j), total in totals.items():
                (sums + nest.pixel_sum_bytes * j + block.place(i)).store(total.get())

    def _multiply_strips(self, strip: int, skips: Value) -> None:
        """Depthwise sums. At each tap, a position takes over the pixel of its right neighbour."""
        for block in self._blocks(STRIPS[strip], skips):
            totals = [[Variable(self.zeros) for _ in range(strip)] for _ in block.origins]
            row_bytes = block.row_taps * REGISTER_BYTES if strip > 1 else 1
            for tap, weight in self._steps(block):
                starts = [origin + tap for origin in block.origins]
                held = [[Variable(self._pixel(at, i)) for i in range(strip - 1)] for at in starts]
                with self.code.loop(0, row_bytes, REGISTER_BYTES) as at:
                    weights = self._pixel(self.scratch.packed + weight + at)
                    for start, earlier, sums in zip(starts, held, totals, strict=True):
                        pixels = [*(x.get() for x in earlier), self._pixel(start + at, strip - 1)]
                        for total, x in zip(sums, pixels, strict=True):
                            total.set(multiply_add(self.floats, total.get(), x, weights))
                        for variable, x in zip(earlier, pixels[1:], strict=True):
                            variable.set(x)
            for number, sums in enumerate(totals):
                place = self.scratch.pixel_sums + block.place(number)
                for i, total in enumerate(sums):
                    (place + i * REGISTER_BYTES).store(total.get())

    def _pixel(self, address: Value, index: int = 0) -> Value:
        return (address + index * REGISTER_BYTES).load(self.zeros.raw.type)

    def finish(self, low: Value, high: Value) -> None:
        code, size, lanes = self.code, self.nest.pixel_sum_bytes, self.lanes
        with code.loop(low, high, lanes) as channel:
            sums = self.scratch.pixel_sums + (channel - low) // lanes * size
            with code.loop(0, size // lanes, REGISTER_BYTES) as at:
                pixels = [self._pixel(sums + at * lanes, i) for i in range(lanes)]
                for i, line in enumerate(transposed(pixels)):
                    (self.work.sum_row(at.like(i)) + at).store(line.to(self.kind.element))
            self.work.finish(ChannelBatch(channel, (high - channel).at_most(lanes), low.like(0)))
