"""Everything that the channelwise kernel is told which follows from the shapes alone."""

from math import prod

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.simd import REGISTER_BYTES, size_bytes
from npu_ops.ops.conv.engine.channelwise.blocking import PixelBlocking
from npu_ops.ops.conv.engine.channelwise.records import (
    BLOCK_BYTES,
    HEIGHT,
    STEP_BYTES,
    STRIPS,
    WIDEST,
    ZONE_BYTES,
    PixelNest,
    PixelScratch,
    floats_of,
)
from npu_ops.ops.conv.engine.channelwise.tables import square_bytes
from npu_ops.ops.conv.engine.formats import SEGMENT, STORED
from npu_ops.ops.conv.engine.layout import odd_lines
from npu_ops.ops.conv.engine.records import ENTRY_BYTES, Schedule, joined_tables, scratch_offsets

FAR_BYTES = 8 << 20  # a smaller x is likely in a cache, where a depthwise prefetch only costs


def pixel_schedule(blocking: PixelBlocking) -> Schedule:
    layer, nest = blocking.layer, _loop_nest(blocking)
    columns = (
        *(layer.size, layer.x_pitches, layer.stride, layer.before, layer.weight_dilation),
        *(layer.weight_kernel, layer.box, blocking.chunk, layer.y_pitches, blocking.lengths),
    )
    axes = [number for axis in zip(*columns, strict=True) for number in axis]
    offsets = scratch_offsets(_scratch_bytes(blocking, nest))
    items = prod(map(cdiv, layer.box, blocking.chunk)) * nest.spans
    grain, tables = 1 if blocking.threads > 1 else items, joined_tables((nest, axes, offsets))
    return Schedule(layer.sums, True, items, grain, offsets[-1] + 64, tables, range(4))


def _loop_nest(blocking: PixelBlocking) -> PixelNest:
    layer, strip, positions = blocking.layer, blocking.strip, prod(blocking.chunk)
    lanes, item_bytes = floats_of(layer.sums).lanes, size_bytes(STORED[layer.format])
    taps, row_taps = layer.taps, layer.weight_kernel[3]
    x_size, x_channel = layer.size[0] * layer.x_pitches[0], prod(layer.size[1:])
    prefetches = not layer.is_depthwise or x_size * item_bytes > FAR_BYTES
    return PixelNest(
        format=layer.format,
        item_bytes=item_bytes,
        x_size=x_size,
        weight_size=layer.window.groups * layer.outputs * layer.inputs * taps,
        is_depthwise=layer.is_depthwise,
        channels=layer.channels,
        span=blocking.span,
        spans=cdiv(layer.channels, blocking.span),
        group_inputs=layer.inputs,
        group_outputs=layer.outputs,
        taps=taps,
        row_taps=row_taps,
        strip=strip,
        height=STRIPS[strip] if layer.is_depthwise else HEIGHT,
        steps=taps // row_taps if strip > 1 else taps,
        x_channel=x_channel,
        x_ahead=x_channel * lanes * prefetches,
        y_channel=prod(layer.box[1:]),
        stage_bytes=(prod(blocking.lengths) + 1) * REGISTER_BYTES,
        step_bytes=REGISTER_BYTES * (1 if layer.is_depthwise else WIDEST),
        sum_bytes=round_up(positions, lanes) * REGISTER_BYTES,
        row_words=odd_lines(positions),
        safe_bias=layer.safe_bias,
    )


def _scratch_bytes(blocking: PixelBlocking, nest: PixelNest) -> PixelScratch:
    floats, chunk, lengths = floats_of(blocking.layer.sums), blocking.chunk, blocking.lengths
    lanes, rows = floats.lanes, prod(chunk[:3])
    blocks = cdiv(rows * cdiv(chunk[3], nest.strip), nest.height)
    return PixelScratch(
        zones=ZONE_BYTES * sum(chunk),
        squares=square_bytes(lanes) * prod(lengths[:3]) * cdiv(lengths[3], lanes),
        blocks=BLOCK_BYTES * blocks,
        steps=STEP_BYTES * nest.steps * (blocks + 1),
        runs=ENTRY_BYTES * rows,
        stage=nest.stage_bytes,
        packed=round_up(min(lanes, nest.group_inputs) * nest.taps, lanes) * nest.step_bytes,
        sums=cdiv(min(nest.span, nest.group_outputs), lanes) * nest.sum_bytes,
        rows=(lanes * nest.row_words + SEGMENT) * floats.word_bytes,
    )
