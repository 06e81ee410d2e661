"""Everything that a kernel is told which follows from the shapes alone."""

from functools import lru_cache
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.simd import size_bytes
from npu_ops.ops.conv.engine.blocking import BUNDLE_BYTES, Blocking, best_blocking
from npu_ops.ops.conv.engine.formats import (
    BLOCK_CHANNELS,
    SEGMENT,
    STORED,
    InputFormat,
    Spacing,
    Sums,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.layout import SlidingWindow, WordLayer, odd_lines
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    LOOP_NEST,
    STAGE_AXIS,
    WORD_SOURCE,
    LoopNest,
    ScratchMemory,
    WordSource,
)

AHEAD_SEGMENTS = 64  # how far ahead x is prefetched


class Schedule(NamedTuple):
    sums: Sums
    items: int
    grain: int
    scratch_bytes: int
    tables: tuple[NDArray[Any], ...]  # the first of the `KernelArguments`
    order: list[int]  # of the kernel's axes, among batch, depth, height and width


@lru_cache(maxsize=128)
def schedule(
    x_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    dtype: str,
    window: SlidingWindow,
    box_shape: tuple[int, ...],
) -> Schedule:
    """For any box of this shape."""
    layer = WordLayer(x_shape, weight_shape, dtype, window, box_shape)
    blocking, sums = best_blocking(layer), layer.sums
    plane, slab, items = blocking.plane, blocking.slab, blocking.items
    last_slab = (layer.planes - 1) // slab * slab
    last_weights = layer.weight_segments(last_slab, layer.planes)
    weights = layer.weight_segments(0, slab) if last_slab else last_weights
    nest = _loop_nest(blocking, len(weights), len(last_weights))
    sources = [
        _source(
            layer.format,
            input_spacings(sums),
            Spacing(plane.x_step, layer.x_gap, sums.pack * plane.fan),
            x_shape,
        ),
        _source(layer.format, weight_spacings(sums), layer.weight_spacing, weight_shape),
    ]
    sizes = (round_up(size, 64) for size in _scratch_bytes(blocking, nest))
    offsets = list(accumulate(sizes, initial=0))
    tables = (
        np.array([nest], LOOP_NEST),
        np.array(sources, WORD_SOURCE),
        np.array(plane.axes(), STAGE_AXIS),
        np.array(offsets, np.int64),
        plane.taps(slab) * sums.word_bytes,
        np.concatenate([weights, last_weights]),
    )
    grain = 1 if blocking.threads > 1 else items
    return Schedule(sums, items, grain, offsets[-1] + 64, tables, plane.order)


def _loop_nest(blocking: Blocking, weight_segments: int, last_weight_segments: int) -> LoopNest:
    plane, slab, span = blocking.plane, blocking.slab, blocking.span
    layer, word_bytes = plane.layer, plane.layer.sums.word_bytes
    channel_sums = odd_lines(plane.vectors * layer.lanes)
    packed_words = odd_lines(slab * layer.steps + SEGMENT)
    bundle = 1
    if slab == layer.planes and layer.lanes > 1:
        group_words = max(slab * plane.words, layer.outputs * max(channel_sums, packed_words))
        bundle = max(min(BUNDLE_BYTES // (group_words * word_bytes), cdiv(span, layer.outputs)), 1)
    x_channel, taps = prod(layer.size[1:]), prod(layer.weight_kernel)
    return LoopNest(
        channels=layer.channels,
        span=span,
        spans=cdiv(layer.channels, span),
        bundle=bundle,
        slab=slab,
        batch=bundle * layer.outputs if bundle > 1 else min(BLOCK_CHANNELS, layer.outputs),
        lanes=layer.lanes,
        group_inputs=layer.inputs,
        group_outputs=layer.outputs,
        group_planes=layer.planes,
        plane_channels=layer.plane_channels,
        plane_steps=layer.steps,
        plane_weights=layer.plane_channels * taps,
        terms=layer.inputs * taps,
        weights_are_words=layer.weights_are_words,
        weight_segments=weight_segments,
        last_weight_segments=last_weight_segments,
        x_channel=x_channel,
        x_ahead=cdiv(AHEAD_SEGMENTS, plane.segments()) * layer.plane_channels * x_channel,
        fan=plane.fan,
        run_words=plane.run_words,
        plane_words=plane.words,
        stage_bytes=bundle * slab * plane.bytes + SEGMENT * word_bytes,
        packed_words=packed_words,
        channel_sums=channel_sums,
        y_channel=prod(layer.box[1:]),
        y_step=layer.y_pitches[plane.along] if plane.chunk[plane.along] > 1 else 1,
        safe_bias=max(2**31 - 1 - layer.inputs * taps * 128**2, 0),
    )


def _scratch_bytes(blocking: Blocking, nest: LoopNest) -> ScratchMemory:
    """Vectors reach up to a segment past the end of each buffer."""
    plane, word_bytes = blocking.plane, blocking.plane.layer.sums.word_bytes
    packed = plane.vectors if nest.lanes == 1 else nest.batch
    kept = nest.batch if nest.slab == nest.group_planes else min(nest.span, nest.group_outputs)
    return ScratchMemory(
        masks=8 * cdiv(plane.lengths[plane.along], SEGMENT),
        segments=ENTRY_BYTES * plane.row_segments(),
        vectors=ENTRY_BYTES * plane.vectors,
        runs=ENTRY_BYTES * prod(plane.chunk) // plane.chunk[plane.along],
        stage=nest.stage_bytes,
        packed=(packed * nest.packed_words + SEGMENT) * word_bytes,
        sums=(kept * nest.channel_sums + SEGMENT) * word_bytes,
        excess=4 * kept,
    )


def _source(
    format: InputFormat, known: list[Spacing], spacing: Spacing, shape: tuple[int, ...]
) -> WordSource:
    step, gap, parts = spacing
    fitting = (a in (step, 0) and b in (gap, 0) and c == parts for a, b, c in known)
    index = list(fitting).index(True)
    safe = max(prod(shape) - SEGMENT * max(step, 4), 0)
    return WordSource(format, size_bytes(STORED[format]), index, step, gap, safe)
