"""The loop nest and the kernels. One compilation serves every shape and epilogue.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    for each bundle of groups, for each slab of their input channels: stage it
        for each batch of output channels: pack, multiply, and after the last slab finish

Arrays reach a kernel by their `id`, since numba takes a microsecond to unpack each.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import F32, I32, I64, Code, Value, Variable, emitted, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats, gather, multiply, products, tables, words
from npu_ops.ops.conv.engine.finish import finish_channels
from npu_ops.ops.conv.engine.formats import (
    AXIS,
    CHOICES,
    JOB,
    READING,
    Batch,
    Call,
    ChannelNumbers,
    Chunk,
    Results,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.gather import Kernel, Sizes, Slab, pack_weights, stage_planes
from npu_ops.ops.conv.engine.multiply import fill_columns, multiply_blocks, multiply_columns
from npu_ops.ops.conv.engine.tables import SegmentLister, dot, list_outputs, meets_border, unraveled

# Each kernel closes over this, so that an edit to the vector code retires its cached form.
_DIGEST = source_digest(formats, tables, words, gather, products, multiply, finish_channels)
_ELEMENTS = {"int64": I64, "int32": I32, "float32": F32}


def _record(array_id: Value, dtype: Any, index: int = 0) -> Any:
    """The fields of one record of an array."""
    address = array_id.array_data() + index * dtype.itemsize
    return SimpleNamespace(
        **{
            name: (address + at).load(_ELEMENTS[kind.name])
            for name, (kind, at) in dtype.fields.items()
        }
    )


def _numbers(array_id: Value, count: int) -> list[Value]:
    return [(array_id.array_data() + 8 * at).load(I64) for at in range(count)]


@emitted
def _convolve_items(
    code: Code, sums: str, start: Value, end: Value, memory: Value, call: Call
) -> None:
    kind, job, (*box, first_channel) = Sums[sums], _record(call.job, JOB), _numbers(call.box, 5)
    memory = memory + memory.bytes_to_next(64)
    scratch = Scratch(*(memory + at for at in _numbers(call.offsets, len(Scratch._fields))))
    readings = (_record(call.readings, READING, at) for at in (0, 1))
    tensors = Tensors(
        call.x, call.weights, *readings, call.values, call.taps, call.weight_segments, call.fill
    )
    numbers = ChannelNumbers(*call[-len(ChannelNumbers._fields) :])
    results = Results(
        _record(call.choices, CHOICES),
        call.codes,
        numbers,
        call.y,
        job.y_channel,
        job.y_step,
        first_channel,
        job.safe_bias,
    )
    if kind != Sums.INT32:  # spare lanes would be slow on subnormal numbers
        with code.loop(0, job.stage_bytes, 64) as at:
            (scratch.stage + at).store(code.constant(0, I32, 16))
    chunks = _Chunks(code, kind, job, scratch, call.axes, box)
    with code.loop(start, end) as item:
        number, span = item // job.spans, item - item // job.spans * job.spans
        with code.when(item.equals(start) | span.equals(0)):
            chunks.move_to(number, item.equals(start))
        first = first_channel + span * job.span
        stop = (first + job.span).at_most(first_channel + job.channels)
        _convolve_item(
            Kernel(code, kind, job, tensors, scratch, chunks.current()), results, first, stop
        )


class _Chunks:
    """Keeps the tables in the scratch memory up to date with the chunk."""

    def __init__(
        self, code: Code, kind: Sums, job: Any, scratch: Scratch, axes_id: Value, box: list[Value]
    ) -> None:
        self._context = code, kind, job, scratch, axes_id, box
        self._origin, self._chunk = (
            [Variable(code.constant(0)) for _ in range(4)] for _ in range(2)
        )

    def current(self) -> Chunk:
        return Chunk(*(field.get() for field in self._chunk))

    def move_to(self, number: Value, is_first: Value) -> None:
        code, kind, job, scratch, axes_id, box = self._context
        axes, (start, segments, vectors, runs) = (
            [_record(axes_id, AXIS, at) for at in range(4)],
            self._chunk,
        )
        indices = unraveled(number, [(axis.box + axis.chunk - 1) // axis.chunk for axis in axes])
        corner = [index * axis.chunk for index, axis in zip(indices, axes, strict=True)]
        origin, is_new = [first + at for first, at in zip(box, corner, strict=True)], is_first
        for axis, earlier, at in zip(axes, self._origin, origin, strict=True):
            at_border = meets_border(axis, earlier.get(), kind.pack) | meets_border(
                axis, at, kind.pack
            )
            is_new |= at.differs(earlier.get()) & at_border
            earlier.set(at)
        with code.when(is_new):
            lister = SegmentLister(code, kind, axes, scratch.masks)
            segments.set(lister.list(origin, job.run_words, scratch.segments))
        start.set(dot(origin, [axis.stride * axis.pitch for axis in axes]))
        for field, count in zip(
            (vectors, runs), list_outputs(code, axes, corner, origin, job, scratch), strict=True
        ):
            field.set(count)


def _convolve_item(kernel: Kernel, results: Results, first: Value, stop: Value) -> None:
    """One chunk of positions, for the output channels from `first` to `stop`."""
    code, job, scratch, outputs = kernel.code, kernel.job, kernel.scratch, kernel.job.group_outputs
    group_stop = (stop - 1) // outputs + 1
    with code.loop(first // outputs, group_stop, job.bundle) as group:
        groups = (group_stop - group).at_most(job.bundle)
        low, high = (group * outputs).at_least(first), ((group + groups) * outputs).at_most(stop)
        sizes = Sizes(code, kernel.kind), Sizes(code, kernel.kind)
        with code.loop(0, job.group_planes, job.slab) as plane:
            slab = kernel.slab(plane)
            stage_planes(kernel, group, groups, plane, slab.planes, sizes[0])
            with code.when(job.lanes.equals(1)):
                fill_columns(kernel, slab)
            with code.loop(low, high, job.batch) as channel:
                kept = (channel - low).where(job.slab >= job.group_planes, 0)
                batch = Batch(channel, (high - channel).at_most(job.batch), kept)
                _multiply(kernel, slab, batch, (group + 1) * outputs, *sizes)
                with code.when(plane + job.slab >= job.group_planes):
                    runs = scratch.runs, kernel.chunk.runs
                    totals = scratch.sums, scratch.excess, job.channel_sums
                    finish_channels(code, kernel.kind, results, *runs, batch, *totals)


def _multiply(
    kernel: Kernel, slab: Slab, batch: Batch, group_stop: Value, x: Sizes, weights: Sizes
) -> None:
    may_be_few = kernel.kind != Sums.BFLOAT_PAIRS
    for are_few in kernel.code.either(kernel.job.lanes.equals(1)) if may_be_few else (False,):
        if are_few:
            multiply_columns(kernel, slab, batch)
        else:
            pack_weights(kernel, slab, batch, weights)
            multiply_blocks(kernel, slab, batch, group_stop, x, weights)


@cache
def convolver(kind: Sums) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    digest, sums = _DIGEST, kind.name

    def convolve(start: int, end: int, pieces: int, scratch_bytes: int, *call: int) -> None:
        """Items [start, end). `call` holds the fields of a `Call`."""
        digest  # noqa: B018
        if not fork_join(pieces):
            _convolve_items(sums, start, end, np.empty(scratch_bytes, np.uint8), Call(*call))

    return compiled(convolve, sums)


@emitted
def _finish_all(
    code: Code,
    choices: Value,
    codes: Value,
    numbers: ChannelNumbers,
    y: Value,
    batch: Batch,
    run: Value,
    sums: Value,
) -> None:
    one, length = code.constant(1), (run + 16).load(I64)
    results = Results(_record(choices, CHOICES), codes, numbers, y, length, one, batch.first, one)
    finish_channels(code, Sums.FLOAT64, results, run, one, batch, sums, sums, length)


def _finisher(digest: str) -> Callable[..., None]:
    def finish(
        choices: int, codes: int, numbers: ChannelNumbers, y: int, batch: Batch, run: Any, sums: Any
    ) -> None:
        """Channels of float64 sums, each one run."""
        digest  # noqa: B018
        _finish_all(choices, codes, numbers, y, batch, run, sums)

    return compiled(finish)


finish = _finisher(_DIGEST)
