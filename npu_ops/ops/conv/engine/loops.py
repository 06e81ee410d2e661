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
from npu_ops.cpu.simd import Value, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats
from npu_ops.ops.conv.engine.finish import finish_channels
from npu_ops.ops.conv.engine.formats import (
    AXIS,
    CHOICES,
    JOB,
    SEGMENT,
    ChannelNumbers,
    Results,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.gather import pack_weights, stage_planes
from npu_ops.ops.conv.engine.multiply import fill_columns, multiply_channels
from npu_ops.ops.conv.engine.tables import list_outputs, list_segments

# Each kernel closes over this, so that an edit to the vector code retires its cached form.
_DIGEST = source_digest(formats, list_outputs, stage_planes, multiply_channels, finish_channels)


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
def _scratch(job: Any, word_bytes: int) -> Scratch:
    """Vectors reach up to a segment past the end of each buffer."""
    staged = job.bundle * job.slab * job.plane_words
    return Scratch(
        np.empty((job.x_segments, 3), np.int64),
        np.empty((job.weight_segments, 3), np.int64),
        np.empty(job.vectors, np.int64),
        np.empty((job.rows, 3), np.int64),
        _aligned((staged + SEGMENT) * word_bytes),
        _aligned((job.batch * job.packed_words + SEGMENT) * word_bytes),
        _aligned((job.vectors * job.packed_words + SEGMENT) * 4 if job.lanes == 1 else 0),
        _aligned((job.kept * job.channel_sums + SEGMENT) * word_bytes),
        _aligned(4 * job.kept),
        _aligned(4),
    )


@cache
def convolver(kind: Sums) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    digest, sums, pack, word_bytes = _DIGEST, kind.name, kind.pack, kind.word_bytes
    is_integer = kind == Sums.INT32

    def convolve(
        start: int,
        end: int,
        pieces: int,
        job_id: int,
        axes_id: int,
        taps: int,
        box_id: int,
        values: int,
        choices_id: int,
        codes: int,
        x: int,
        weights: int,
        fill: int,
        y: int,
        integer_bias: int,
        bias: int,
        scale: int,
        shift: int,
        offset: int,
        lowest: int,
    ) -> None:
        """Items [start, end). The box's corner has its channel last."""
        digest  # noqa: B018
        if fork_join(pieces):
            return
        job, choices = carray(_data(job_id), 1, JOB)[0], carray(_data(choices_id), 1, CHOICES)[0]
        axes, box = carray(_data(axes_id), 8, AXIS), carray(_data(box_id), 5, np.int64)
        scratch, tensors = _scratch(job, word_bytes), Tensors(x, weights, values, taps, fill)
        numbers = ChannelNumbers(integer_bias, bias, scale, shift, offset, lowest)
        results = Results(
            choices, codes, numbers, y, job.y_channel, job.y_step, box[4], job.safe_bias
        )
        corner, origin, masks = (
            np.empty(4, np.int64),
            np.empty(4, np.int64),
            np.empty(job.masks, np.int64),
        )
        if not is_integer:  # spare lanes must not meet subnormal numbers, which are slow
            for at in range(scratch.stage.size):
                scratch.stage[at] = 0
            for at in range(4):
                scratch.least[at] = 0x7F
        listed_chunk = listed_plane = x_segments = weight_segments = vectors = runs = -1
        for item in range(start, end):
            if item // job.spans != listed_chunk:
                rest = listed_chunk = item // job.spans
                for at in range(3, -1, -1):
                    count = -(-axes[at].box // axes[at].chunk)
                    rest, corner[at] = rest // count, rest % count * axes[at].chunk
                    origin[at] = box[at] + corner[at]
                x_segments = list_segments(
                    axes, origin, pack, job.run_words, masks, scratch.x_segments
                )
                vectors, runs = list_outputs(axes, corner, job.lanes, scratch.vectors, scratch.runs)
            first = box[4] + item % job.spans * job.span
            stop = min(first + job.span, box[4] + job.channels)
            last_group = (stop - 1) // job.group_outputs
            for group in range(first // job.group_outputs, last_group + 1, job.bundle):
                groups = min(job.bundle, last_group + 1 - group)
                low = max(first, group * job.group_outputs)
                high = min(stop, (group + groups) * job.group_outputs)
                for plane in range(0, job.group_planes, job.slab):
                    planes = min(job.slab, job.group_planes - plane)
                    if plane != listed_plane:
                        listed_plane = origin[2] = origin[3] = plane
                        weight_segments = list_segments(
                            axes[4:], origin, pack, 0, masks, scratch.weight_segments
                        )
                    stage_planes(
                        sums, job, tensors, scratch, x_segments, group, groups, plane, planes
                    )
                    if is_integer and job.lanes == 1:
                        fill_columns(job, tensors, scratch, vectors, planes)
                    for channel in range(low, high, job.batch):
                        channels = min(job.batch, high - channel)
                        kept = channel - low if job.slab < job.group_planes else 0
                        in_first = (group + 1) * job.group_outputs - channel
                        pack_weights(
                            sums,
                            job,
                            tensors,
                            scratch,
                            weight_segments,
                            channel,
                            channels,
                            kept,
                            plane,
                        )
                        multiply_channels(
                            sums,
                            job,
                            tensors,
                            scratch,
                            vectors,
                            planes,
                            in_first,
                            channels,
                            kept,
                            plane,
                        )
                        if plane + planes == job.group_planes:
                            finish_channels(
                                sums,
                                results,
                                scratch.runs,
                                runs,
                                channel,
                                channels,
                                scratch.sums,
                                scratch.excess,
                                kept,
                                job.channel_sums,
                            )

    return compiled(convolve, sums)


def _finisher(digest: str) -> Callable[..., None]:
    def finish(
        choices: Any,
        codes: int,
        numbers: ChannelNumbers,
        y: int,
        first: int,
        channels: int,
        run: Any,
        sums: Any,
    ) -> None:
        """Channels of float64 sums, each one run."""
        digest  # noqa: B018
        results = Results(choices[0], codes, numbers, y, run[2], 1, first, 0)
        finish_channels("FLOAT64", results, run, 1, first, channels, sums, sums, 0, run[2])

    return compiled(finish)


finish = _finisher(_DIGEST)
