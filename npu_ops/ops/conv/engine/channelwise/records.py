"""What the schedule tells the channelwise loops, and how their tables are laid out."""

from typing import Any, NamedTuple

from npu_ops.ops.conv.engine.formats import REGISTERS, Sums

# A block of sums in registers is HEIGHT positions by up to WIDEST pixels of output channels. With
# more positions, x86 has too few registers for their addresses.
HEIGHT, WIDEST = (7, 3) if REGISTERS == 32 else (6, 2)
# A depthwise block has one pixel of channels. For each length of a strip, it has so many strips.
STRIPS = {1: 7, 4: 3, 7: 2} if REGISTERS == 32 else {1: 7, 4: 2}
# As int32: its first and stop step, the taps of a step, and each strip's first pixel and sum.
BLOCK_BYTES = 12 + 8 * 7
STEP_BYTES = 8  # int32: a tap's place in the stage, and among the packed weights
ZONE_BYTES = 32  # the first and stop output, and the first and stop tap that they have inside x


def floats_of(kind: Sums) -> Sums:
    """What the products are added in. A short sum of int8 products is exact in float32."""
    return Sums.FLOAT32 if kind == Sums.INT32 else kind


class PixelNest(NamedTuple):
    """The sizes of the loops, and the pitches of what they walk."""

    format: Any
    item_bytes: Any
    x_size: Any
    weight_size: Any
    is_depthwise: Any
    channels: Any  # in the box
    span: Any  # channels in one item
    spans: Any
    group_inputs: Any
    group_outputs: Any
    taps: Any
    row_taps: Any
    strip: Any  # neighbours in a row, which pass their pixels on from tap to tap
    height: Any  # strips in a block
    steps: Any  # of one input channel, with no tap left out
    x_ahead: Any  # to what is prefetched
    x_channel: Any
    y_channel: Any
    stage_bytes: Any  # it ends with a spare pixel
    step_bytes: Any  # of the packed weights
    sum_bytes: Any  # for one pixel of output channels
    row_words: Any  # of one channel's sums
    safe_bias: Any


class PixelAxis(NamedTuple):
    """One axis of x. The stage holds `length` pixels of it, the border included."""

    size: Any
    pitch: Any
    stride: Any
    before: Any
    dilation: Any
    taps: Any
    box: Any
    chunk: Any
    y_pitch: Any
    length: Any


class PixelScratch(NamedTuple):
    """The parts of one thread's working memory."""

    zones: Any
    squares: Any  # an element of x, then as int32 where it and each of the next ones is staged
    blocks: Any
    steps: Any
    runs: Any
    stage: Any
    packed: Any
    sums: Any
    rows: Any  # the sums of one pixel of channels, transposed
