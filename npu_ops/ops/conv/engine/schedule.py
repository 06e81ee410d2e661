"""Everything that a kernel is told which follows from the shapes alone."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.simd import REGISTER_BYTES
from npu_ops.ops.conv.engine.blocking import (
    NEAR_BYTES,
    Blocking,
    Split,
    best_blocking,
    least_cycles,
    plain_blocking,
)
from npu_ops.ops.conv.engine.channelwise.blocking import PixelBlocking, pixel_blocking
from npu_ops.ops.conv.engine.channelwise.tables import (
    BLOCK_BYTES,
    STEP_BYTES,
    ZONE_BYTES,
    square_bytes,
)
from npu_ops.ops.conv.engine.formats import (
    BLOCK_CHANNELS,
    HEIGHT,
    SEGMENT,
    STRIPS,
    WIDEST,
    Spacing,
    Sums,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.layout import SlidingWindow, WordLayer, odd_lines
from npu_ops.ops.conv.engine.records import (
    ENTRY_BYTES,
    LoopNest,
    ScratchMemory,
    StageAxis,
    WordSource,
)

SEARCH_CYCLES = 50_000  # a shorter job could not gain what a search takes
FAR_WEIGHT_BYTES = 3 << 20  # fewer are near enough that a prefetch only costs
FAR_X_BYTES = 8 << 20  # the same for the x of a depthwise layer
AHEAD_SEGMENTS = 64  # how far ahead x is prefetched


class Schedule(NamedTuple):
    sums: Sums
    is_channelwise: bool
    split: Split
    scratch_bytes: int
    tables: NDArray[np.int64]
    order: Sequence[int]  # of the kernel's axes, among batch, depth, height and width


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
    if blocking.split.cycles < SEARCH_CYCLES or blocking.plane.is_in_place:
        return _plane_schedule(blocking)
    pixels = pixel_blocking(layer)
    if not (pixels and pixels.split.cycles < least_cycles(blocking.plane)):
        blocking = best_blocking(blocking)
    if pixels and pixels.split.cycles < blocking.split.cycles:
        return pixel_schedule(pixels)
    return _plane_schedule(blocking)


def _shared_nest(layer: WordLayer, split: Split) -> LoopNest:
    return LoopNest(
        format=layer.format,
        item_bytes=layer.item_bytes,
        x_size=layer.x_size,
        x_channel=layer.x_channel,
        channels=layer.channels,
        span=split.span,
        spans=cdiv(layer.channels, split.span),
        group_inputs=layer.inputs,
        group_outputs=layer.outputs,
        terms=layer.terms,
        y_channel=prod(layer.box[1:]),
        safe_bias=max(2**31 - 1 - layer.terms * 128**2, 0),
    )


def _joined(
    nest: LoopNest,
    axes: list[StageAxis],
    scratch: ScratchMemory,
    sources: Sequence[int] = (),
    arrays: Sequence[NDArray[np.int64]] = (np.zeros(0, np.int64),) * 3,
) -> tuple[int, NDArray[np.int64]]:
    """The bytes of a thread's memory, with each part on a new cache line, and the `Tables`."""
    offsets = list(accumulate([size + 63 & -64 for size in scratch], initial=0))
    records = nest, [*chain(*axes)], offsets, sources
    sizes = [*map(len, records), *map(len, arrays)]
    *places, _ = accumulate(sizes, initial=len(sizes))
    numbers = np.fromiter(chain(places, *records), np.int64)
    return offsets[-1] + 64, np.concatenate([numbers, *arrays])


def _plane_schedule(blocking: Blocking) -> Schedule:
    plane, slab, split = blocking
    layer, sums = plane.layer, plane.layer.sums
    last_slab = (layer.planes - 1) // slab * slab
    last_weights = layer.weight_segments(last_slab, layer.planes)
    weights = layer.weight_segments(0, slab) if last_slab else last_weights
    nest = _plane_nest(blocking, len(weights) // 3, len(last_weights) // 3)
    x_spacing = Spacing(plane.x_step, layer.x_gap, sums.pack * plane.fan)
    sources = (
        *_source(input_spacings(sums), x_spacing, layer.x_size),
        *_source(weight_spacings(sums), layer.weight_spacing, layer.weight_size),
    )
    x_taps = np.arange(slab if plane.is_in_place else 0) * (nest.x_channel * sums.word_bytes)
    arrays = plane.taps(slab), x_taps, np.concatenate([weights, last_weights])
    memory = _joined(nest, plane.axes(), _plane_scratch(blocking, nest), sources, arrays)
    return Schedule(sums, False, split, *memory, plane.order)


def _plane_nest(blocking: Blocking, weight_segments: int, last_weight_segments: int) -> LoopNest:
    plane, slab, split = blocking
    layer = plane.layer
    channel_sums = odd_lines(plane.vectors * layer.lanes)
    packed_words, bundle = odd_lines(slab * layer.steps + SEGMENT), 1
    if slab == layer.planes and layer.lanes > 1 and not plane.is_in_place:
        words = max(slab * plane.words, layer.outputs * max(channel_sums, packed_words))
        fitting = NEAR_BYTES // (words * layer.sums.word_bytes)
        bundle = max(min(fitting, cdiv(split.span, layer.outputs)), 1)
    are_far = layer.terms * layer.channels * layer.item_bytes > FAR_WEIGHT_BYTES
    return _shared_nest(layer, split)._replace(
        bundle=bundle,
        x_ahead=cdiv(AHEAD_SEGMENTS, plane.segments()) * layer.plane_channels * layer.x_channel,
        stage_bytes=bundle * slab * plane.bytes + SEGMENT * layer.sums.word_bytes,
        channel_sums=channel_sums,
        y_step=layer.y_pitches[plane.along] if plane.chunk[plane.along] > 1 else 1,
        lanes=layer.lanes,
        slab=slab,
        batch=bundle * layer.outputs if bundle > 1 else min(BLOCK_CHANNELS, layer.outputs),
        group_planes=layer.planes,
        plane_channels=layer.plane_channels,
        plane_steps=layer.steps,
        plane_weights=layer.plane_channels * layer.taps,
        weight_segments=weight_segments,
        last_weight_segments=last_weight_segments,
        is_in_place=plane.is_in_place,
        weights_ahead=2 * layer.terms * are_far,
        fan=plane.fan,
        run_words=plane.run_words,
        plane_words=plane.words,
        packed_words=packed_words,
    )


def _plane_scratch(blocking: Blocking, nest: LoopNest) -> ScratchMemory:
    """Vectors reach up to a segment past the end of each buffer."""
    plane, word_bytes = blocking.plane, blocking.plane.layer.sums.word_bytes
    packed = plane.vectors if nest.lanes == 1 else nest.batch
    kept = nest.batch if nest.slab == nest.group_planes else min(nest.span, nest.group_outputs)
    return ScratchMemory(
        segments=ENTRY_BYTES * plane.row_segments(),
        vectors=ENTRY_BYTES * plane.vectors,
        runs=ENTRY_BYTES * prod(plane.chunk) // plane.chunk[plane.along],
        stage=nest.stage_bytes,
        packed=(packed * nest.packed_words + SEGMENT) * word_bytes,
        sums=(kept * nest.channel_sums + SEGMENT) * word_bytes,
        masks=8 * cdiv(plane.lengths[plane.along], SEGMENT),
        excess=4 * kept,
    )


def _source(known: list[Spacing], spacing: Spacing, size: int) -> WordSource:
    step, gap, parts = spacing
    index = next(
        at for at, (a, b, c) in enumerate(known) if c == parts and a in (step, 0) and b in (gap, 0)
    )
    return WordSource(index, step, gap, max(size - SEGMENT * max(step, 4), 0))


def pixel_schedule(blocking: PixelBlocking) -> Schedule:
    layer, chunk, lengths, strip, split = blocking
    lanes, row_taps = layer.sums.floats.lanes, layer.weight_kernel[3]
    is_far = layer.x_size * layer.item_bytes > FAR_X_BYTES
    nest = _shared_nest(layer, split)._replace(
        x_ahead=layer.x_channel * lanes * (is_far or not layer.is_depthwise),
        stage_bytes=(prod(lengths) + 1) * REGISTER_BYTES,  # it ends with a spare pixel
        channel_sums=odd_lines(prod(chunk)),
        bundle=lanes if layer.is_depthwise else 1,
        weight_size=layer.weight_size,
        taps=layer.taps,
        row_taps=row_taps,
        strip=strip,
        height=STRIPS[strip] if layer.is_depthwise else HEIGHT,
        steps=layer.taps // row_taps if strip > 1 else layer.taps,
        step_bytes=REGISTER_BYTES * (1 if layer.is_depthwise else WIDEST),
        pixel_sum_bytes=round_up(prod(chunk), lanes) * REGISTER_BYTES,
    )
    blocks = cdiv(prod(chunk[:3]) * cdiv(chunk[3], strip), nest.height)
    scratch = ScratchMemory(
        segments=square_bytes(lanes) * prod(lengths[:3]) * cdiv(lengths[3], lanes),
        vectors=BLOCK_BYTES * blocks,
        runs=ENTRY_BYTES * prod(chunk[:3]),
        stage=nest.stage_bytes,
        packed=round_up(min(lanes, layer.inputs) * layer.taps, lanes) * nest.step_bytes,
        sums=(lanes * nest.channel_sums + SEGMENT) * layer.sums.word_bytes,
        zones=ZONE_BYTES * sum(chunk),
        steps=STEP_BYTES * nest.steps * (blocks + 1),
        pixel_sums=cdiv(min(split.span, layer.outputs), lanes) * nest.pixel_sum_bytes,
    )
    axes = layer.axes(chunk, layer.weight_kernel, layer.weight_dilation, lengths)
    return Schedule(layer.sums, True, split, *_joined(nest, axes, scratch), range(4))
