"""The loop nest whose lanes run along output positions, so that sums come out in NCHW's order.

for each slab of a group's input channels: stage it
    for each batch of output channels: pack, multiply, and after the last slab finish

With too few positions to fill the lanes, they run along K.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from npu_ops.cpu.simd import I32, I64, REGISTER_BYTES, Value, Variable
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, BLOCKS, SEGMENT, Sums
from npu_ops.ops.conv.engine.gather import (
    Slab,
    first_weight,
    pack_weights,
    stage_slab,
    weight_segments,
)
from npu_ops.ops.conv.engine.products import (
    Magnitudes,
    Step,
    excess_of,
    multiply_add,
    multiply_add_tiny,
    registers,
    steps_for,
    total_of,
)
from npu_ops.ops.conv.engine.records import ENTRY_BYTES, ChannelBatch, load_numbers
from npu_ops.ops.conv.engine.tables import chunk_lister
from npu_ops.ops.conv.engine.words import readers
from npu_ops.ops.conv.engine.work import Bundle, Work


def convolve_items(work: Work, start: Value, end: Value) -> None:
    code, kind, nest = work.code, work.kind, work.nest
    if kind != Sums.INT32:  # spare lanes would be slow on subnormal numbers
        work.fill_stage(work.zeros())
    for bundle in work.bundles(start, end, chunk_lister(work)):
        sizes = Magnitudes(code, kind), Magnitudes(code, kind)
        with code.loop(0, nest.group_planes, nest.slab) as plane:
            slab = stage_slab(work, bundle, plane, sizes[0])
            with code.when(nest.lanes.equals(1)):
                _fill_columns(work, slab)
            with code.loop(bundle.low, bundle.high, nest.batch) as channel:
                kept = (channel - bundle.low).where(nest.slab >= nest.group_planes, 0)
                batch = ChannelBatch(channel, (bundle.high - channel).at_most(nest.batch), kept)
                _multiply(work, bundle, slab, batch, *sizes)
                with code.when(plane + nest.slab >= nest.group_planes):
                    work.finish(batch, work.scratch.excess if kind.has_excess else None)


def _multiply(
    work: Work, bundle: Bundle, slab: Slab, batch: ChannelBatch, x: Magnitudes, weights: Magnitudes
) -> None:
    """Add one slab's products to the batch's sums."""
    code, kind = work.code, work.kind
    for along_k in (False,) if kind == Sums.BFLOAT_PAIRS else code.either(work.nest.lanes < 2):
        if along_k:
            _multiply_columns(work, slab, batch)
            continue
        pack_weights(work, slab, batch, weights)
        skips = None if kind == Sums.INT32 else work.skips_border(weights)
        for step in steps_for(code, kind, x, weights):
            _RegisterBlocks(work, slab, batch, step, skips).multiply(bundle.first)


def _columns(vectors: Value, widths: tuple[int, ...]) -> Iterator[tuple[int, Value, Value]]:
    """(width, start, stop) of the runs of blocks that cover the vectors."""
    start = vectors.like(0)
    for width in widths:
        stop = start + (vectors - start) // width * width
        if width == 3 and 2 in widths:  # one vector alone waits for each multiply-add: end 2 + 2
            stop = stop.where((vectors - stop).equals(1) & (stop > 0), stop - 3)
        yield width, start, stop
        start = stop


@dataclass(frozen=True)
class _RegisterBlocks:
    """The sums of a few channels by a few vectors of positions stay in registers together."""

    work: Work
    slab: Slab
    batch: ChannelBatch
    step: Step
    skips_border: Value | None

    def multiply(self, first_group: Value) -> None:
        """Each group's channels go in the tallest blocks that they fill."""
        work, channels = self.work, self.batch.channels
        code, outputs, vectors = work.code, work.nest.group_outputs, work.listed.vectors.get()
        blocks = {1: (4, 1)} if self.step is multiply_add_tiny else BLOCKS
        row, stage = Variable(code.constant(0)), Variable(self.slab.words)
        first_stop = (first_group + 1) * outputs - self.batch.first
        with code.loop(first_stop, channels + outputs, outputs) as stop:
            for height, widths in blocks.items():
                with code.loop(row.get(), stop.at_most(channels) - (height - 1), height) as top:
                    for width, start, end in _columns(vectors, widths):
                        with code.loop(start, end, width) as first:
                            self._block(stage.get(), top, height, first, width)
                    row.set(top + height)
            stage.set(stage.get() + self.slab.planes * work.nest.plane_words * work.kind.word_bytes)

    def _block(self, stage: Value, top: Value, height: int, first: Value, width: int) -> None:
        work, zeros, size = self.work, self.work.zeros(), self.work.kind.word_bytes
        kept = self.batch.kept + top
        sums = [work.sum_row(kept + i) + first * REGISTER_BYTES for i in range(height)]
        totals = {(i, j): Variable(zeros) for i in range(height) for j in range(width)}
        with work.code.when(self.slab.resumes):
            for (i, j), total in totals.items():
                total.set((sums[i] + j * REGISTER_BYTES).load(zeros.raw.type))
        entries = load_numbers(work.scratch.vectors + first * ENTRY_BYTES, 3 * width)
        origins = [stage + start * size for start in entries[::3]]
        rows = [work.packed_row(top + i) for i in range(height)]
        prefetch = self._prefetcher(top + height) if height == BLOCK_CHANNELS else None
        needed = reduce(Value.at_most, entries[1::3]), reduce(Value.at_least, entries[2::3])
        for k in self._steps(*needed):
            tap = (self.slab.taps + k * 8).load(I64)
            inputs = [(origin + tap).load(zeros.raw.type) for origin in origins]
            for i, weights in enumerate(rows):
                weight = zeros.like((weights + k * size).load(zeros.element))
                for j, words in enumerate(inputs):
                    totals[i, j].set(self.step(totals[i, j].get(), words, weight))
            if prefetch:
                prefetch(k)
        for (i, j), total in totals.items():
            (sums[i] + j * REGISTER_BYTES).store(total.get())

    def _steps(self, first: Value, stop: Value) -> Iterator[Value]:
        """Loop over the slab's steps. Those of a plane outside [first, stop) meet only border."""
        code, steps, plane_steps = self.work.code, self.slab.steps, self.work.nest.plane_steps
        if self.skips_border is None:
            with code.loop(0, steps.at_least(1)) as k:
                yield k
            return
        skips = self.skips_border & (stop - first < plane_steps)
        first, stop = first.like(0).where(skips, first), steps.where(skips, stop)
        with (
            code.loop(0, steps, steps.where(skips, plane_steps)) as plane,
            code.loop(plane + first, plane + stop) as k,
        ):
            yield k

    def _prefetcher(self, row: Value) -> Callable[[Value], None]:
        """The next block's weights arrive while this one is multiplied, a row at each step."""
        work, size = self.work, self.work.nest.item_bytes
        first = first_weight(work, self.slab, self.batch.first + row) * size
        address = work.given.weights.array_data() + first
        row_bytes, step_bytes = work.nest.terms * size, size * work.kind.pack
        return lambda k: (address + ((k & 7) * row_bytes + k * step_bytes)).prefetch()


def _fill_columns(work: Work, slab: Slab) -> None:
    """Put each position's words in one row, followed by a segment of zeros."""
    code, scratch, element = work.code, work.scratch, work.kind.element
    size, taps = work.kind.word_bytes, work.tables.taps
    with code.loop(0, work.listed.vectors.get()) as position:
        origin = scratch.stage + (scratch.vectors + position * ENTRY_BYTES).load(I64) * size
        column = work.packed_row(position)
        with code.loop(0, slab.steps) as k:
            (column + k * size).store((origin + (taps + k * 8).load(I64)).load(element))
        (column + slab.steps * size).store(code.constant(0, element, SEGMENT))


def _multiply_columns(work: Work, slab: Slab, batch: ChannelBatch) -> None:
    """Each sum is a dot product with the weights as they lie, and has its excess taken off here."""
    code, kind, zeros, positions = work.code, work.kind, work.zeros(), work.listed.vectors.get()
    for reader in readers(work, of_weights=True):
        with code.loop(0, batch.channels) as row, code.loop(0, positions) as position:
            # Two sums take turns, so that a multiply-add need not wait for the last.
            even, odd, excess = Variable(zeros), Variable(zeros), Variable(zeros)
            column, ahead = work.packed_row(position), work.nest.weights_ahead
            for at, words in weight_segments(work, reader, slab, batch.first + row, ahead):
                for i, weights in enumerate(registers(kind, words)):
                    inputs = (column + at + i * REGISTER_BYTES).load(zeros.raw.type)
                    total = multiply_add(kind, even.get(), inputs, weights)
                    even.set(odd.get())
                    odd.set(total)
                    if kind.has_excess:
                        excess.set(excess.get() + excess_of(weights))
            place = work.sum_row(batch.kept + row) + position * kind.word_bytes
            earlier = place.load(kind.element).where(slab.resumes.equals(0), 0)
            place.store(earlier + total_of(even.get() + odd.get() - excess.get()))
            if kind.has_excess:
                (work.scratch.excess + (batch.kept + row) * 4).store(code.constant(0, I32))
