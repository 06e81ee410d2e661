"""The loop nest and the kernels. One compilation serves every shape and epilogue.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    for each group: stage its input
        for each tile of 64 positions, for each slab of K: unfold it into the panel
            for each block of 6 channels: multiply; after the last slab, finish and store

Groups of one channel are staged in bundles, and multiplied straight from the stage.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import register_jitable

from npu_ops.cpu.copies import copy_pieces
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import Code, Value, emitted, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats
from npu_ops.ops.conv.engine.depthwise import convolve_channels
from npu_ops.ops.conv.engine.finish import finish_block
from npu_ops.ops.conv.engine.formats import (
    BLOCK_CHANNELS,
    STAGE_VECTOR_BYTES,
    TILE,
    Results,
    Scratch,
    Sums,
    Tensors,
)
from npu_ops.ops.conv.engine.multiply import Block, Product
from npu_ops.ops.conv.engine.unfold import stage_groups

_SLACK_BYTES = 5 * STAGE_VECTOR_BYTES  # vectors reach this far before and after the stage
# Each kernel closes over this, so that an edit to the vector code retires its cached form.
_DIGEST = source_digest(
    formats, stage_groups, Product, finish_block, convolve_channels, copy_pieces
)


@emitted
def _convolve_chunk(
    code: Code,
    sums: str,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    results: Results,
    rows: Value,
    chunk: Value,
    positions: Value,
    box_channel: Value,
    first: Value,
    stop: Value,
) -> None:
    """One chunk of positions, for the channels from `first` to `stop`, counted from the box's."""
    product = Product(code, Sums[sums], job, tensors, scratch)
    start, last = ((box_channel + at) // job.group_outputs for at in (first, stop - 1))
    with code.loop(start, last + 1, job.bundle) as group:
        groups = (last + 1 - group).at_most(job.bundle)
        low = group * job.group_outputs - box_channel
        low, high = low.at_least(first), (low + groups * job.group_outputs).at_most(stop)
        stage_groups(code, product.kind, job, tensors, scratch, group, groups, rows)
        for is_depthwise in code.either(job.group_outputs.equals(1)):
            if is_depthwise:
                convolve_channels(product, results, low, groups, chunk)
                continue
            few = product.are_few(positions)
            with code.when(few.equals(0)):
                product.prepare(low, high)
            with code.loop(0, positions, TILE) as position:
                count = (positions - position).at_most(TILE)
                _convolve_tile(product, results, low, high, position, count, few)


def _convolve_tile(
    product: Product,
    results: Results,
    first: Value,
    stop: Value,
    position: Value,
    count: Value,
    few: Value,
) -> None:
    code, job, kind = product.code, product.job, product.kind
    # When K takes several slabs, every channel keeps its sums between them.
    pitch = code.constant(0).where(job.slab < job.depth, TILE * product.item_bytes)
    with code.loop(0, job.depth, job.slab) as step:
        steps = (job.depth - step).at_most(job.slab)
        product.fill_panel(position, count, step, steps)
        is_last = (step + steps).equals(job.depth)
        with code.when(few):
            product.fill_columns(count, step, steps)
        with code.when(is_last | few.equals(0)), code.loop(first, stop, BLOCK_CHANNELS) as channel:
            height = (stop - channel).at_most(BLOCK_CHANNELS)
            sums = product.scratch.sums + (channel - first) * pitch
            for along_k in code.either(few) if kind == Sums.INT32 else (False,):
                multiply = product.multiply_columns if along_k else product.multiply_panel
                multiply(Block(channel, height, count, step, steps, sums))
            with code.when(is_last):
                finish_block(code, kind, results, sums, channel, height, position, count)


@emitted
def _finish_all(code: Code, results: Results, sums: Value) -> None:
    width = results.y_channel
    with code.loop(0, results.channels) as channel, code.loop(0, width, TILE) as position:
        row, count = sums + (channel * width + position) * 8, (width - position).at_most(TILE)
        finish_block(code, Sums.FLOAT64, results, row, channel, code.constant(1), position, count)


@register_jitable
def _list_rows(job: Any, origin: Any, shape: Any, rows: Any) -> int:
    """List the parts of one channel's stage that lie inside x, as (source, target, length)."""
    count, sequel = 0, (-1, -1)  # where a row would start that only continues the last one
    step, width = job.step, job.length[3] - job.chunk[3] + shape[3]
    for line in range(job.stage_channel // job.length[3]):
        source, rest, pitch, inside, along = 0, line, job.size[3], True, 0
        for axis in range(2, -1, -1):
            rest, at = rest // job.length[axis], rest % job.length[axis]
            if axis == 2:
                rest, along = rest // job.runs[3], rest % job.runs[3]
            rest, run = rest // job.runs[axis], rest % job.runs[axis]
            index = origin[axis] * job.stride[axis] - job.before[axis]
            index += run * job.dilation[axis] + at * job.steps[axis]
            needed = at < job.length[axis] - job.chunk[axis] + shape[axis]
            inside &= needed & (index >= 0) & (index < job.size[axis])
            source += index * (pitch if axis else job.x_item)
            pitch *= job.size[axis]
        left = origin[3] * job.stride[3] - job.before[3] + along * job.dilation[3]
        first, stop = max(0, -(left // step)), min(width, -((left - job.size[3]) // step))
        if not inside or first >= stop:
            continue
        start, target = source + left + first * step, line * job.length[3] + first
        if (start, target) == sequel:
            rows[count - 1, 2] += stop - first
        else:
            rows[count, 0], rows[count, 1], rows[count, 2] = start, target, stop - first
            count += 1
        sequel = (start + (stop - first) * step, target + stop - first)
    return count


@register_jitable
def _list_pieces(job: Any, corner: Any, shape: Any, pieces: Any, edges: Any, places: Any) -> int:
    """List where each vector of positions reads the stage, and where each position goes in y."""
    lanes = STAGE_VECTOR_BYTES // job.staged_bytes
    position = count = 0
    for line in range(shape[0] * shape[1] * shape[2]):
        n, d, h = line // (shape[1] * shape[2]), line // shape[2] % shape[1], line % shape[2]
        source = n * job.stage_item + d * job.stage_plane + h * job.stage_row - position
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
            pieces[count - 1, 2] = end = min(lanes, lane + stop - position)
            position += end - lane
    edges[0] = 0
    return position


@register_jitable
def _aligned(size: int) -> Any:
    spare = np.empty(size + 64, np.uint8)
    return spare[-np.int64(spare.ctypes.data) % 64 :]


@register_jitable
def _scratch(job: Any, item_bytes: int) -> tuple[Scratch, Any, Any]:
    """A thread's memory, the stage with its slack, and room for each position's place."""
    positions = job.chunk[0] * job.chunk[1] * job.chunk[2] * job.chunk[3]
    kept = min(job.span, job.group_outputs) if job.slab < job.depth else 0
    staged = job.bundle * job.group_inputs * job.stage_channel
    panel = (job.slab + 4) * TILE * job.sum_bytes
    spare = (min(positions, 8) * job.depth + TILE) * job.sum_bytes
    if job.group_outputs == 1:
        panel = job.bundle * job.depth * 4 + 64
        spare = job.bundle * (job.stage_channel + TILE) * item_bytes
    padded = _aligned(staged * job.staged_bytes + 2 * _SLACK_BYTES)
    scratch = Scratch(
        np.empty((job.stage_channel // job.length[3], 3), np.int64),
        padded[_SLACK_BYTES:],
        np.empty((positions // job.chunk[3] + positions // 16 + 1, 3), np.int64),
        np.empty(positions // 16 + 2, np.int64),
        _aligned(panel),
        _aligned(4 * job.channels),
        _aligned((kept + BLOCK_CHANNELS) * TILE * job.sum_bytes),
        _aligned(spare),
    )
    return scratch, padded, np.empty(positions, np.int64)


@cache
def convolver(kind: Sums) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    digest, sums = _DIGEST, kind.name

    def convolve(
        start: int,
        end: int,
        pieces: int,
        box: Any,
        jobs: Any,
        taps: Any,
        x: Any,
        weights: Any,
        values: Any,
        fill: int,
        choices: Any,
        table: Any,
        codes: Any,
        y: Any,
    ) -> None:
        """Items [start, end). `box` is the box's corner, channel last."""
        digest  # noqa: B018
        if fork_join(pieces):
            return
        job, byte = jobs[0], np.uint8(fill)
        scratch, padded, places = _scratch(job, choices[0].item_bytes)
        tensors = Tensors(x, weights, values, fill, taps)
        results = Results(
            choices[0], table, job.channels, codes, y, job.y_channel, places, job.safe_bias
        )
        corner, origin, shape = np.empty((3, 4), np.int64)
        listed = rows = positions = -1
        for item in range(start, end):
            if item % job.chunks != listed:
                rest = listed = item % job.chunks
                for axis in range(3, -1, -1):
                    count = -(-job.box[axis] // job.chunk[axis])
                    rest, corner[axis] = rest // count, rest % count * job.chunk[axis]
                    origin[axis] = box[axis] + corner[axis]
                    shape[axis] = min(job.chunk[axis], job.box[axis] - corner[axis])
                rows = _list_rows(job, origin, shape, scratch.rows)
                positions = _list_pieces(
                    job, corner, shape, scratch.pieces, scratch.piece_edges, places
                )
                for at in range(padded.size):
                    padded[at] = byte
            first = item // job.chunks * job.span
            stop = min(first + job.span, job.channels)
            _convolve_chunk(
                sums, job, tensors, scratch, results, rows, shape, positions, box[4], first, stop
            )

    return compiled(convolve, sums)


def _finisher(digest: str) -> Callable[..., None]:
    def finish(choices: Any, sums: Any, table: Any, codes: Any, y: Any, places: Any) -> None:
        digest  # noqa: B018
        _finish_all(Results(choices[0], table, len(y), codes, y, len(places), places, 0), sums)

    return compiled(finish)


finish = _finisher(_DIGEST)
