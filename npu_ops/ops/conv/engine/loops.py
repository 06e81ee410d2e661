"""The loop nest and the kernels. One compilation serves every shape and epilogue.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    for each bundle of groups, for each slab of their input channels: stage it
        for each batch of output channels: pack, multiply, and after the last slab finish

Arrays reach a kernel by their `id`, since numba takes a microsecond to unpack each.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic, register_jitable

from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import Code, Value, emitted, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats, gather, multiply, products, tables, words
from npu_ops.ops.conv.engine.finish import finish_channels
from npu_ops.ops.conv.engine.formats import (
    AXIS,
    CHOICES,
    JOB,
    READING,
    SEGMENT,
    Batch,
    ChannelNumbers,
    Chunk,
    Results,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.gather import Kernel, Sizes, Slab, pack_weights, stage_planes
from npu_ops.ops.conv.engine.multiply import fill_columns, multiply_blocks, multiply_columns
from npu_ops.ops.conv.engine.tables import list_outputs, list_segments, meets_border, start_of

# Each kernel closes over this, so that an edit to the vector code retires its cached form.
_DIGEST = source_digest(formats, tables, words, gather, products, multiply, finish_channels)


@emitted
def _convolve_item(
    code: Code,
    sums: str,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    results: Results,
    chunk: Chunk,
    first: Value,
    stop: Value,
) -> None:
    """One chunk of positions, for the output channels from `first` to `stop`."""
    kernel, outputs = Kernel(code, Sums[sums], job, tensors, scratch, chunk), job.group_outputs
    group_stop = (stop - 1) // outputs + 1
    with code.loop(first // outputs, group_stop, job.bundle) as group:
        groups = (group_stop - group).at_most(job.bundle)
        low, high = (group * outputs).at_least(first), ((group + groups) * outputs).at_most(stop)
        sizes = Sizes(code, kernel.kind), Sizes(code, kernel.kind)
        with code.loop(0, job.group_planes, job.slab) as plane:
            slab, is_last = _slab(kernel, plane), plane + job.slab >= job.group_planes
            stage_planes(kernel, group, groups, plane, slab.planes, sizes[0])
            with code.when(job.lanes.equals(1)):
                fill_columns(kernel, slab)
            with code.loop(low, high, job.batch) as channel:
                kept = (channel - low).where(job.slab >= job.group_planes, 0)
                batch = Batch(channel, (high - channel).at_most(job.batch), kept)
                _multiply(kernel, slab, batch, (group + 1) * outputs, *sizes)
                with code.when(is_last):
                    runs, totals = (
                        (scratch.runs, chunk.runs),
                        (scratch.sums, scratch.excess, job.channel_sums),
                    )
                    finish_channels(code, kernel.kind, results, *runs, batch, *totals)


def _slab(kernel: Kernel, first_plane: Value) -> Slab:
    job, scratch, chunk = kernel.job, kernel.scratch, kernel.chunk
    planes, is_last = (
        (job.group_planes - first_plane).at_most(job.slab),
        first_plane + job.slab >= job.group_planes,
    )
    return Slab(
        planes,
        planes * job.plane_steps,
        first_plane > 0,
        first_plane * job.plane_weights,
        scratch.weight_segments.where(is_last, scratch.last_weight_segments),
        chunk.weight_segments.where(is_last, chunk.last_weight_segments),
    )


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


@intrinsic
def _data(_: Any, array_id: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        return Value(builder, raws[0]).array_data().raw

    return types.voidptr(types.int64), generate


@register_jitable
def _aligned(size: int) -> Any:
    spare = np.empty(size + 64, np.uint8)
    return spare[-np.int64(spare.ctypes.data) & 63 :]


@register_jitable
def _scratch(job: Any, word_bytes: int, is_float: bool) -> Scratch:
    """Vectors reach up to a segment past the end of each buffer."""
    stage = _aligned((job.bundle * job.slab * job.plane_words + SEGMENT) * word_bytes)
    for at in range(stage.size * is_float):  # spare lanes would be slow on subnormal numbers
        stage[at] = 0
    packed_rows = job.vectors if job.lanes == 1 else job.batch
    return Scratch(
        np.empty((job.x_segments, 3), np.int64),
        np.empty((job.weight_segments, 3), np.int64),
        np.empty((job.weight_segments, 3), np.int64),
        np.empty((job.vectors, 3), np.int64),
        np.empty((job.runs, 3), np.int64),
        stage,
        _aligned((packed_rows * job.packed_words + SEGMENT) * word_bytes),
        _aligned((job.kept * job.channel_sums + SEGMENT) * word_bytes),
        _aligned(4 * job.kept),
    )


@cache
def convolver(kind: Sums) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    digest, sums, pack, word_bytes = _DIGEST, kind.name, np.int64(kind.pack), kind.word_bytes
    is_float = kind != Sums.INT32

    def convolve(
        start: int, end: int, pieces: int,
        job_id: int, readings_id: int, axes_id: int, taps: int, box_id: int,
        values: int, choices_id: int, codes: int,
        x: int, weights: int, fill: int, y: int,
        integer_bias: int, bias: int, scale: int, shift: int, offset: int, lowest: int,
    ) -> None:  # fmt: skip
        """Items [start, end). The box's corner has its channel last."""
        digest  # noqa: B018
        if fork_join(pieces):
            return
        job, choices = carray(_data(job_id), 1, JOB)[0], carray(_data(choices_id), 1, CHOICES)[0]
        axes, box = carray(_data(axes_id), (3, 4), AXIS), carray(_data(box_id), 5, np.int64)
        readings, scratch = (
            carray(_data(readings_id), 2, READING),
            _scratch(job, word_bytes, is_float),
        )
        tensors = Tensors(x, weights, readings[0], readings[1], values, taps, fill)
        numbers = ChannelNumbers(integer_bias, bias, scale, shift, offset, lowest)
        results = Results(
            choices, codes, numbers, y, job.y_channel, job.y_step, box[4], job.safe_bias
        )
        masks, corner, origin = (
            np.empty(job.masks, np.int64),
            np.empty(4, np.int64),
            np.empty(4, np.int64),
        )
        # No weight axis has a stride, so the origin does not count for these two.
        slab_segments = list_segments(
            axes[1], box, pack, job.run_words, masks, scratch.weight_segments
        )
        last_segments = list_segments(
            axes[2], box, pack, job.run_words, masks, scratch.last_weight_segments
        )
        segments = vectors = runs = 0
        for item in range(start, end):
            if item == start or item % job.spans == 0:
                rest, is_new = item // job.spans, item == start
                for at in range(3, -1, -1):
                    axis = axes[0, at]
                    count = -(-axis.box // axis.chunk)
                    rest, corner[at] = rest // count, rest % count * axis.chunk
                    earlier, origin[at] = origin[at], box[at] + corner[at]
                    if earlier != origin[at]:
                        is_new |= meets_border(axis, earlier, pack) | meets_border(
                            axis, origin[at], pack
                        )
                if is_new:
                    segments = list_segments(
                        axes[0], origin, pack, job.run_words, masks, scratch.x_segments
                    )
                vectors, runs = list_outputs(
                    axes[0], corner, origin, job.lanes, scratch.vectors, scratch.runs
                )
            chunk = Chunk(
                start_of(axes[0], origin), segments, vectors, runs, slab_segments, last_segments
            )
            first = box[4] + item % job.spans * job.span
            stop = min(first + job.span, box[4] + job.channels)
            _convolve_item(sums, job, tensors, scratch, results, chunk, first, stop)

    return compiled(convolve, sums)


@emitted
def _finish_all(code: Code, results: Results, batch: Batch, run: Value, sums: Value) -> None:
    one = code.constant(1)
    finish_channels(code, Sums.FLOAT64, results, run, one, batch, sums, sums, results.y_channel)


def _finisher(digest: str) -> Callable[..., None]:
    def finish(
        choices: Any, codes: int, numbers: ChannelNumbers, y: int, batch: Batch, run: Any, sums: Any
    ) -> None:
        """Channels of float64 sums, each one run."""
        digest  # noqa: B018
        _finish_all(
            Results(choices[0], codes, numbers, y, run[2], 1, batch.first, 0), batch, run, sums
        )

    return compiled(finish)


finish = _finisher(_DIGEST)
