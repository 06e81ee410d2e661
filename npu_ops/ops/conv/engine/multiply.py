"""Vector code for the products of the stage and the weights, with the sums in registers.

Lanes run along output positions and each weight is broadcast, so sums come out in the order of
NCHW. With too few positions to fill them, they run along K.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce

from npu_ops.cpu.simd import I32, I64, REGISTER_BYTES, Value, Variable
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, BLOCKS, SEGMENT, Sums
from npu_ops.ops.conv.engine.gather import ChunkWork, Magnitudes, Planes, Slab, pack_weights
from npu_ops.ops.conv.engine.products import (
    excess_of,
    multiply_add,
    multiply_add_tiny,
    registers,
    total_of,
)
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    ChannelBatch,
    WordSource,
    load_fields,
    load_numbers,
)

# Two bfloat16 whose exponent fields add up to this have a product that is a multiple of 2^-126.
_NORMAL_EXPONENTS = 2 * (127 + 7) - 126


def multiply_slab(
    work: ChunkWork,
    slab: Slab,
    planes: Planes,
    batch: ChannelBatch,
    group_stop: Value,
    x: Magnitudes,
    weights: Magnitudes,
) -> None:
    """Add one slab's products to the batch's sums. The first staged group ends at `group_stop`."""
    code, kind = work.code, work.kind
    has_pairs = kind == Sums.BFLOAT_PAIRS
    for along_k in (False,) if has_pairs else code.either(work.nest.lanes.equals(1)):
        if along_k:
            _multiply_columns(work, slab, batch)
            continue
        pack_weights(work, slab, batch, weights)
        skips = None if kind == Sums.INT32 else weights.are_finite() & work.given.fill.equals(0)
        for is_normal in code.either(_stay_normal(x, weights)) if has_pairs else (True,):
            step = partial(multiply_add, kind) if is_normal else multiply_add_tiny
            blocks = _RegisterBlocks(work, slab, planes, batch, step, skips)
            blocks.multiply(group_stop, BLOCKS if is_normal else {1: (4, 1)})


def _stay_normal(x: Magnitudes, weights: Magnitudes) -> Value:
    """Whether no bfloat16 so far, and no sum of their products, can be subnormal."""
    a, b = x.least_exponent(), weights.least_exponent()
    normal: Value = (a > 0) & (b > 0) & (a + b >= _NORMAL_EXPONENTS)
    return normal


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
    work: ChunkWork
    slab: Slab
    planes: Planes
    batch: ChannelBatch
    step: Callable[[Value, Value, Value], Value]
    skips_border: Value | None  # a border of 0 adds nothing, unless a weight is not finite

    def multiply(self, group_stop: Value, blocks: dict[int, tuple[int, ...]]) -> None:
        """Each group's channels go in the tallest blocks that they fill."""
        work, channels = self.work, self.batch.channels
        code, outputs, vectors = work.code, work.nest.group_outputs, work.chunk.vectors.get()
        row, stage = Variable(code.constant(0)), Variable(self.planes.first)
        with code.loop(group_stop - self.batch.first, channels + outputs, outputs) as stop:
            for height, widths in blocks.items():
                with code.loop(row.get(), stop.at_most(channels) - (height - 1), height) as top:
                    for width, start, end in _columns(vectors, widths):
                        with code.loop(start, end, width) as first:
                            self._block(stage.get(), top, height, first, width)
                    row.set(top + height)
            stage.set(stage.get() + self.slab.planes * work.nest.plane_words * work.kind.word_bytes)

    def _block(self, stage: Value, top: Value, height: int, first: Value, width: int) -> None:
        work, zeros, size = self.work, self.work.zeros(), self.work.kind.word_bytes
        places = {
            (i, j): work.sum_row(self.batch.kept + top + i)
            + first * REGISTER_BYTES
            + j * REGISTER_BYTES
            for i in range(height)
            for j in range(width)
        }
        totals = {key: Variable(zeros) for key in places}
        with work.code.when(self.slab.resumes):
            for key, total in totals.items():
                total.set(places[key].load(zeros.raw.type))
        entries = load_numbers(work.scratch.vectors + first * ENTRY_BYTES, 3 * width)
        origins = [stage + start * size for start in entries[::3]]
        rows, taps = [work.packed_row(top + i) for i in range(height)], self.planes.taps
        prefetch = self._prefetcher(top + height) if height == BLOCK_CHANNELS else None
        for k in self._steps(
            reduce(Value.at_most, entries[1::3]), reduce(Value.at_least, entries[2::3])
        ):
            tap = (taps + k * 8).load(I64)
            inputs = [(origin + tap).load(zeros.raw.type) for origin in origins]
            for i, weights in enumerate(rows):
                weight = zeros.like((weights + k * size).load(zeros.element))
                for j, words in enumerate(inputs):
                    totals[i, j].set(self.step(totals[i, j].get(), words, weight))
            if prefetch:
                prefetch(k)
        for key, total in totals.items():
            places[key].store(total.get())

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
        work, size = self.work, load_fields(self.work.tables.sources, WordSource, 1).item_bytes
        first = (
            work.given.weights.array_data()
            + work.first_weight(self.slab, self.batch.first + row) * size
        )
        row_bytes, step_bytes = work.nest.terms * size, size * work.kind.pack
        return lambda k: (first + ((k & 7) * row_bytes + k * step_bytes)).prefetch()


def fill_columns(work: ChunkWork, slab: Slab) -> None:
    """Put each position's words in one row, followed by a segment of zeros."""
    code, scratch, element = work.code, work.scratch, work.kind.element
    size, taps = work.kind.word_bytes, work.tables.taps
    with code.loop(0, work.chunk.vectors.get()) as position:
        origin = scratch.stage + (scratch.vectors + position * ENTRY_BYTES).load(I64) * size
        column = work.packed_row(position)
        with code.loop(0, slab.steps) as k:
            (column + k * size).store((origin + (taps + k * 8).load(I64)).load(element))
        (column + slab.steps * size).store(code.constant(0, element, SEGMENT))


def _multiply_columns(work: ChunkWork, slab: Slab, batch: ChannelBatch) -> None:
    """Each sum is a dot product with the weights as they lie, and has its excess taken off here."""
    code, kind, zeros, positions = work.code, work.kind, work.zeros(), work.chunk.vectors.get()
    for reader in work.weight_readers():
        with code.loop(0, batch.channels) as row, code.loop(0, positions) as position:
            # Two sums take turns, so that a multiply-add need not wait for the last.
            even, odd, excess = Variable(zeros), Variable(zeros), Variable(zeros)
            column = work.packed_row(position)
            for at, words in work.weights(reader, slab, batch.first + row, work.nest.weights_ahead):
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
