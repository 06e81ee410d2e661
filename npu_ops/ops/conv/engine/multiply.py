"""Vector code for the products of the stage and the weights, with the sums in registers.

Lanes run along output positions and each weight is broadcast, so sums come out in the order of
NCHW. With too few positions to fill them, they run along the depth.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from npu_ops.cpu.simd import I32, I64, REGISTER_BYTES, Value, Variable
from npu_ops.ops.conv.engine.formats import BLOCKS, ENTRY_BYTES, SEGMENT, Batch, Sums
from npu_ops.ops.conv.engine.gather import Kernel, Sizes, Slab, registers
from npu_ops.ops.conv.engine.products import excess_of, multiply_add, multiply_add_tiny, total_of

# Two bfloat16 whose exponent fields add up to this have a product that is a multiple of 2^-126.
_NORMAL_EXPONENTS = 2 * (127 + 7) - 126


def multiply_blocks(
    kernel: Kernel, slab: Slab, batch: Batch, group_stop: Value, x: Sizes, weights: Sizes
) -> None:
    """Add one slab's products to the batch's sums. The first staged group ends at `group_stop`."""
    code, kind = kernel.code, kernel.kind
    finite = None if kind == Sums.INT32 else weights.are_finite()
    usual = _Blocks(kernel, slab, batch, partial(multiply_add, kind), finite)
    if kind != Sums.BFLOAT_PAIRS:
        usual.multiply(group_stop, BLOCKS)
        return
    a, b = x.least_exponent(), weights.least_exponent()
    for is_normal in code.either((a > 0) & (b > 0) & (a + b >= _NORMAL_EXPONENTS)):
        if is_normal:
            usual.multiply(group_stop, BLOCKS)
        else:
            _Blocks(kernel, slab, batch, multiply_add_tiny, None).multiply(group_stop, BLOCKS[-1:])


def _sums(kernel: Kernel, row: Value) -> Value:
    address: Value = kernel.scratch.sums + row * kernel.job.channel_sums * kernel.kind.word_bytes
    return address


@dataclass(frozen=True)
class _Blocks:
    kernel: Kernel
    slab: Slab
    batch: Batch
    step: Callable[[Value, Value, Value], Value]
    skips_border: Value | None  # a border of 0 adds nothing, unless a weight is not finite

    def multiply(self, group_stop: Value, blocks: tuple[tuple[int, int], ...]) -> None:
        """Each group's channels go in the tallest blocks that they fill."""
        kernel, channels = self.kernel, self.batch.channels
        code, job, vectors = kernel.code, kernel.job, kernel.chunk.vectors
        row, stage = Variable(code.constant(0)), Variable(kernel.scratch.stage)
        outputs = job.group_outputs
        with code.loop(group_stop - self.batch.first, channels + outputs, outputs) as stop:
            for height, width in blocks:
                with code.repeat(lambda: row.get() + height <= stop.at_most(channels)):  # noqa: B023
                    wide = vectors // width * width
                    for across, start, end in ((width, 0, wide), (1, wide, vectors)):
                        with code.loop(start, end, across) as first:
                            self._block(stage.get(), row.get(), height, first, across)
                    row.set(row.get() + height)
            stage.set(stage.get() + self.slab.planes * job.plane_words * kernel.kind.word_bytes)

    def _block(self, stage: Value, row: Value, height: int, first: Value, width: int) -> None:
        kernel, zeros = self.kernel, self.kernel.zeros()
        scratch, size, taps = (
            kernel.scratch,
            kernel.kind.word_bytes,
            kernel.tensors.taps.array_data(),
        )
        corners = [
            _sums(kernel, self.batch.kept + row + i) + first * REGISTER_BYTES for i in range(height)
        ]
        places = {
            (i, j): corners[i] + j * REGISTER_BYTES for i in range(height) for j in range(width)
        }
        totals = {key: Variable(zeros) for key in places}
        with kernel.code.when(self.slab.resumes):
            for key, total in totals.items():
                total.set(places[key].load(zeros.raw.type))
        entries = [scratch.vectors + first * ENTRY_BYTES + j * ENTRY_BYTES for j in range(width)]
        origins = [stage + entry.load(I64) * size for entry in entries]
        rows = [scratch.packed + (row + i) * kernel.job.packed_words * size for i in range(height)]
        for k in self._steps(entries):
            tap = (taps + k * 8).load(I64)
            inputs = [(origin + tap).load(zeros.raw.type) for origin in origins]
            for i, weights in enumerate(rows):
                weight = zeros.like((weights + k * size).load(zeros.element))
                for j, words in enumerate(inputs):
                    totals[i, j].set(self.step(totals[i, j].get(), words, weight))
            if (height, width) == BLOCKS[0]:
                self._prefetch(row + height, k)
        for key, total in totals.items():
            places[key].store(total.get())

    def _steps(self, entries: list[Value]) -> Iterator[Value]:
        """Loop over the slab's steps, without those at which these vectors meet only the border."""
        code, steps, plane_steps = self.kernel.code, self.slab.steps, self.kernel.job.plane_steps
        if self.skips_border is None:
            with code.loop(0, steps.at_least(1)) as k:
                yield k
            return
        first, stop = (entries[0] + 8).load(I64), (entries[0] + 16).load(I64)
        for entry in entries[1:]:
            first, stop = (
                first.at_most((entry + 8).load(I64)),
                stop.at_least((entry + 16).load(I64)),
            )
        skips = self.skips_border & (stop - first < plane_steps)
        first, stop = first.like(0).where(skips, first), steps.where(skips, stop)
        with (
            code.loop(0, steps, steps.where(skips, plane_steps)) as plane,
            code.loop(plane + first, plane + stop) as k,
        ):
            yield k

    def _prefetch(self, row: Value, k: Value) -> None:
        """The next block's weights arrive while this one is multiplied, a row at each step."""
        kernel = self.kernel
        job, weights = kernel.job, kernel.tensors.weights.array_data()
        first = (self.batch.first + row) * job.terms + self.slab.first_weight
        ahead = (k & 7) * (job.terms * job.item_bytes) + k * (job.item_bytes * kernel.kind.pack)
        (weights + first * job.item_bytes + ahead).prefetch()


def fill_columns(kernel: Kernel, slab: Slab) -> None:
    """Put each position's words in one row, followed by a segment of zeros."""
    code, scratch, element = kernel.code, kernel.scratch, kernel.kind.element
    size, taps = kernel.kind.word_bytes, kernel.tensors.taps.array_data()
    with code.loop(0, kernel.chunk.vectors) as position:
        origin = scratch.stage + (scratch.vectors + position * ENTRY_BYTES).load(I64) * size
        column = scratch.packed + position * kernel.job.packed_words * size
        with code.loop(0, slab.steps) as k:
            (column + k * size).store((origin + (taps + k * 8).load(I64)).load(element))
        (column + slab.steps * size).store(code.constant(0, element, SEGMENT))


def multiply_columns(kernel: Kernel, slab: Slab, batch: Batch) -> None:
    """Add one slab's products to the batch's sums, each as a dot product with unpacked weights."""
    code, kind, job, zeros = kernel.code, kernel.kind, kernel.job, kernel.zeros()
    for reader in kernel.weight_readers():
        with code.loop(0, batch.channels) as row, code.loop(0, kernel.chunk.vectors) as position:
            column = kernel.scratch.packed + position * job.packed_words * kind.word_bytes
            # Two sums take turns, so that a multiply-add need not wait for the last.
            even, odd, excess = Variable(zeros), Variable(zeros), Variable(zeros)
            for target, words in slab.weights(kernel, reader, batch.first + row):
                for i, weights in enumerate(registers(kind, words)):
                    inputs = (column + target + i * REGISTER_BYTES).load(zeros.raw.type)
                    total = multiply_add(kind, even.get(), inputs, weights)
                    even.set(odd.get())
                    odd.set(total)
                    if kind.has_excess:
                        excess.set(excess.get() + excess_of(weights))
            place = _sums(kernel, batch.kept + row) + position * kind.word_bytes
            earlier = place.load(kind.element).where(slab.resumes.equals(0), 0)
            place.store(earlier + total_of(even.get() + odd.get() - excess.get()))
            if kind.has_excess:
                (kernel.scratch.excess + (batch.kept + row) * 4).store(code.constant(0, I32))
