"""Everything that a kernel is told which follows from the shapes alone."""

from functools import lru_cache
from itertools import chain
from math import prod

import numpy as np

from npu_ops.core.boxes import cdiv
from npu_ops.cpu.simd import size_bytes
from npu_ops.ops.conv.engine.blocking import BUNDLE_BYTES, Blocking, best_blocking, plain_blocking
from npu_ops.ops.conv.engine.channelwise.blocking import pixel_blocking
from npu_ops.ops.conv.engine.channelwise.schedule import pixel_schedule
from npu_ops.ops.conv.engine.formats import (
    BLOCK_CHANNELS,
    SEGMENT,
    STORED,
    InputFormat,
    Spacing,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.layout import SlidingWindow, WordLayer, odd_lines
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    LoopNest,
    Schedule,
    ScratchMemory,
    WordSource,
    joined_tables,
    scratch_offsets,
)

SEARCH_CYCLES = 50_000  # a shorter job could not gain what a search takes
FAR_WEIGHT_BYTES = 3 << 20  # fewer are near enough that a prefetch only costs
AHEAD_SEGMENTS = 64  # how far ahead x is prefetched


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
    blocking = plain_blocking(layer)
    if blocking.cycles < SEARCH_CYCLES or blocking.plane.is_in_place:
        return _stage_schedule(blocking, x_shape, weight_shape)
    pixels = pixel_blocking(layer)
    if not (pixels and pixels.cycles < blocking.least_cycles):
        blocking = best_blocking(blocking)
    if pixels and pixels.cycles < blocking.cycles:
        return pixel_schedule(pixels)
    return _stage_schedule(blocking, x_shape, weight_shape)


def _stage_schedule(
    blocking: Blocking, x_shape: tuple[int, ...], weight_shape: tuple[int, ...]
) -> Schedule:
    layer, sums = blocking.plane.layer, blocking.plane.layer.sums
    plane, slab, items = blocking.plane, blocking.slab, blocking.items
    last_slab = (layer.planes - 1) // slab * slab
    last_weights = layer.weight_segments(last_slab, layer.planes)
    weights = layer.weight_segments(0, slab) if last_slab else last_weights
    nest = _loop_nest(blocking, len(weights) // 3, len(last_weights) // 3)
    sources = [
        _source(
            layer.format,
            input_spacings(sums),
            Spacing(plane.x_step, layer.x_gap, sums.pack * plane.fan),
            x_shape,
        ),
        _source(layer.format, weight_spacings(sums), layer.weight_spacing, weight_shape),
    ]
    offsets = scratch_offsets(_scratch_bytes(blocking, nest))
    records = nest, (*sources[0], *sources[1]), [*chain(*plane.axes())], offsets
    x_taps = np.arange(slab if plane.is_in_place else 0) * (nest.x_channel * sums.word_bytes)
    tables = joined_tables(
        records, plane.taps(slab), x_taps, np.concatenate([weights, last_weights])
    )
    grain = 1 if blocking.threads > 1 else items
    return Schedule(sums, False, items, grain, offsets[-1] + 64, tables, plane.order)


def _loop_nest(blocking: Blocking, weight_segments: int, last_weight_segments: int) -> LoopNest:
    plane, slab, span = blocking.plane, blocking.slab, blocking.span
    layer, word_bytes = plane.layer, plane.layer.sums.word_bytes
    channel_sums = odd_lines(plane.vectors * layer.lanes)
    packed_words = odd_lines(slab * layer.steps + SEGMENT)
    bundle = 1
    if slab == layer.planes and layer.lanes > 1 and not plane.is_in_place:
        group_words = max(slab * plane.words, layer.outputs * max(channel_sums, packed_words))
        bundle = max(min(BUNDLE_BYTES // (group_words * word_bytes), cdiv(span, layer.outputs)), 1)
    x_channel, terms = prod(layer.size[1:]), layer.inputs * layer.taps
    item_bytes = size_bytes(STORED[layer.format])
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
        plane_weights=layer.plane_channels * layer.taps,
        terms=terms,
        weight_segments=weight_segments,
        last_weight_segments=last_weight_segments,
        in_place_stop=layer.size[0] * layer.x_pitches[0] * plane.is_in_place,
        weights_ahead=2 * terms * (terms * layer.channels * item_bytes > FAR_WEIGHT_BYTES),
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
        safe_bias=layer.safe_bias,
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
    index = next(
        at for at, (a, b, c) in enumerate(known) if c == parts and a in (step, 0) and b in (gap, 0)
    )
    safe = max(prod(shape) - SEGMENT * max(step, 4), 0)
    return WordSource(format, size_bytes(STORED[format]), index, step, gap, safe)
