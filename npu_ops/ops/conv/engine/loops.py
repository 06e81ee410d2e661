"""The kernels: plain loops around the vector code. One compilation serves every dtype and shape."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from npu_ops.core.jit import kernel
from npu_ops.core.simd import source_digest
from npu_ops.ops.conv.engine import formats
from npu_ops.ops.conv.engine.finish import finish_block
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, STAGE_VECTOR_BYTES, TILE, Sums
from npu_ops.ops.conv.engine.multiply import multiply_block, start_sums
from npu_ops.ops.conv.engine.unfold import stage_rows, unfold_tile, widen_all

_SLACK_BYTES = 2 * STAGE_VECTOR_BYTES  # vectors reach this far before and after the stage
_FLOAT64 = Sums.FLOAT64.value


@register_jitable
def _list_rows(job: Any, origin: Any, shape: Any, rows: Any) -> int:
    """List the parts of one channel's stage that lie inside x, as (source, target, length)."""
    count = 0
    step, width = job.step, job.length[3] - job.chunk[3] + shape[3]
    for line in range(job.most_rows // job.runs[3]):
        source, rest, pitch, inside = 0, line, job.size[3], True
        for axis in range(2, -1, -1):
            rest, at = rest // job.length[axis], rest % job.length[axis]
            rest, run = rest // job.runs[axis], rest % job.runs[axis]
            index = origin[axis] * job.stride[axis] - job.before[axis]
            index += run * job.dilation[axis] + at * job.steps[axis]
            needed = at < job.length[axis] - job.chunk[axis] + shape[axis]
            inside &= needed & (index >= 0) & (index < job.size[axis])
            source += index * (pitch if axis else job.x_item)
            pitch *= job.size[axis]
        for run in range(job.runs[3] if inside else 0):
            left = origin[3] * job.stride[3] - job.before[3] + run * job.dilation[3]
            first, stop = max(0, -(left // step)), min(width, -((left - job.size[3]) // step))
            if first >= stop:
                continue
            start = source + left + first * step
            target = (line * job.runs[3] + run) * job.length[3] + first
            length = rows[count - 1, 2] if count else -1
            if length > 0 and (start - length * step, target - length) == (
                rows[count - 1, 0],
                rows[count - 1, 1],
            ):
                rows[count - 1, 2] += stop - first
            else:
                rows[count, 0], rows[count, 1], rows[count, 2] = start, target, stop - first
                count += 1
    return count


@register_jitable
def _list_pieces(job: Any, corner: Any, shape: Any, pieces: Any, edges: Any, places: Any) -> int:
    """List where each vector of positions reads the stage, and where each position goes in y."""
    lanes = STAGE_VECTOR_BYTES // job.staged_bytes
    position = count = 0
    for line in range(shape[0] * shape[1] * shape[2]):
        n, d, h = line // (shape[1] * shape[2]), line // shape[2] % shape[1], line % shape[2]
        source = (n * job.runs[1] * job.length[1] + d) * job.runs[2] * job.length[2] + h
        source = source * job.runs[3] * job.length[3] - position
        place = ((corner[1] + d) * job.box[2] + corner[2] + h) * job.box[3] + corner[3]
        place += (corner[0] + n) * job.y_item - position
        stop = position + shape[3]
        for at in range(np.uint64(position), np.uint64(stop)):
            places[at] = place + np.int64(at)
        while position < stop:
            lane = position & (lanes - 1)
            origin = (source + position - lane) * job.staged_bytes
            if lane == 0 or origin != pieces[count - 1, 0]:
                pieces[count, 0], pieces[count, 1] = origin, lane
                count += 1
            edges[position // lanes + 1] = count
            position = min(stop, position - lane + lanes)
    edges[0] = 0
    return position


@register_jitable
def _aligned(size: int) -> Any:
    spare = np.empty(size + 64, np.uint8)
    return spare[-np.int64(spare.ctypes.data) % 64 :]


def _kernels(digest: str) -> tuple[Callable[..., None], ...]:
    def convolve(
        start: int,
        stop: int,
        jobs: Any,
        taps: Any,
        box: Any,
        x: Any,
        weights: Any,
        values: Any,
        fill: int,
        all_choices: Any,
        table: Any,
        codes: Any,
        y: Any,
    ) -> None:
        digest  # noqa: B018
        job, choices = jobs[0], all_choices[0]
        most = job.chunk[0] * job.chunk[1] * job.chunk[2] * job.chunk[3]
        padded = _aligned(job.stage_bytes + 2 * _SLACK_BYTES)
        stage = padded[_SLACK_BYTES:]
        panel = _aligned((job.slab + 4) * TILE * job.sum_bytes)
        kept = job.slab < job.depth
        sums = _aligned(
            (min(job.span, job.group_outputs) if kept else BLOCK_CHANNELS) * TILE * job.sum_bytes
        )
        starts = np.empty(job.channels, np.int32)
        rows = np.empty((job.most_rows, 3), np.int64)
        pieces = np.empty((most // job.chunk[3] + most // 16 + 1, 2), np.int64)
        edges, places = np.empty(most // 16 + 2, np.int64), np.empty(most, np.int64)
        chunk = np.empty((3, 4), np.int64)
        corner, origin, shape = chunk[0], chunk[1], chunk[2]
        byte = np.uint8(fill)
        for item in range(start, stop):
            rest = item
            for axis in range(3, -1, -1):
                count = -(-job.box[axis] // job.chunk[axis])
                rest, corner[axis] = rest // count, rest % count * job.chunk[axis]
                origin[axis] = box[axis] + corner[axis]
                shape[axis] = min(job.chunk[axis], job.box[axis] - corner[axis])
            row_count = _list_rows(job, origin, shape, rows)
            positions = _list_pieces(job, corner, shape, pieces, edges, places)
            if job.padded or item == start:
                for at in range(padded.size):
                    padded[at] = byte
            first, last = rest * job.span, min(job.channels, (rest + 1) * job.span)
            while first < last:
                group = (box[4] + first) // job.group_outputs
                end = min(last, (group + 1) * job.group_outputs - box[4])
                stage_rows(
                    job,
                    x,
                    group * job.group_inputs * job.x_channel,
                    rows,
                    row_count,
                    stage,
                    fill,
                    values,
                )
                for position in range(0, positions, TILE):
                    count = min(TILE, positions - position)
                    k = 0
                    while k < job.depth:
                        steps = min(job.slab, job.depth - k)
                        unfold_tile(
                            job,
                            stage,
                            taps,
                            k * job.pack,
                            steps * job.pack,
                            pieces,
                            edges,
                            position,
                            count,
                            panel,
                        )
                        for channel in range(first, end, BLOCK_CHANNELS):
                            height = min(BLOCK_CHANNELS, end - channel)
                            if position + k == 0:
                                start_sums(job, weights, channel, height, starts)
                            sums_at = (channel - first) * TILE * job.sum_bytes * kept
                            weight_at = channel * job.weight_row + k * job.weight_step
                            multiply_block(
                                job,
                                panel,
                                steps,
                                count,
                                weights,
                                weight_at,
                                height,
                                sums,
                                sums_at,
                                starts,
                                channel,
                                k,
                                values,
                            )
                            if k + steps == job.depth:
                                finish_block(
                                    choices,
                                    job.sums,
                                    sums,
                                    sums_at,
                                    channel,
                                    height,
                                    count,
                                    table,
                                    job.channels,
                                    codes,
                                    y,
                                    job.y_channel,
                                    places,
                                    position,
                                )
                        k += steps
                first = end

    def finish(all_choices: Any, sums: Any, table: Any, codes: Any, y: Any, places: Any) -> None:
        digest  # noqa: B018
        channels, width = y.shape[0], places.size
        for channel in range(channels):
            for position in range(0, width, TILE):
                at, count = (channel * width + position) * 8, min(TILE, width - position)
                finish_block(
                    all_choices[0],
                    _FLOAT64,
                    sums,
                    at,
                    channel,
                    1,
                    count,
                    table,
                    channels,
                    codes,
                    y,
                    width,
                    places,
                    position,
                )

    def widen(source: int, bits: Any, floats: Any) -> None:
        digest  # noqa: B018
        widen_all(source, bits, floats.size, floats)

    return kernel(convolve), kernel(finish), kernel(widen)


convolve, finish, widen = _kernels(source_digest(formats, stage_rows, multiply_block, finish_block))
