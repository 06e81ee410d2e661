"""What the engine's Python side and its vector code agree on: number formats and records.

A *word* is what one lane of a multiply-add takes: four int8 values, two 16-bit ones, or one float.
A *step* multiplies one word of weights, and the *depth* is a sum's number of steps.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from npu_ops.cpu.simd import F32, F64, FEATURES, I8, I16, I32, REGISTER_BYTES, size_bytes

SEGMENT = 16  # words that are gathered at once, and sums that are finished at once
ENTRY_BYTES = 24  # of each table in the scratch memory

HAS_BYTE_DOT = bool(FEATURES & {"avx512vnni", "avxvnni"})
HAS_BFLOAT_DOT = "avx512bf16" in FEATURES

# Output channels by vectors of positions, whose sums stay in registers: 24 of 32, or 12 of 16.
BLOCKS = (
    ((8, 3), (4, 3), (3, 4), (2, 4), (1, 4))
    if FEATURES & {"avx512bw", "neon"}
    else ((6, 2), (2, 4), (1, 4))
)


class InputFormat(IntEnum):
    """How an input element is read."""

    INT8 = 0
    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3
    CODE = 4  # a byte that indexes a table of 256 values


STORED = dict(zip(InputFormat, (I8, F32, I16, I16, I8), strict=True))


class Sums(IntEnum):
    """What the products are added in. Each has a kernel of its own."""

    INT32 = 0
    FLOAT32 = 1
    FLOAT64 = 2  # 8-bit floats, and int8 sums that are long enough to leave int32
    BFLOAT_PAIRS = 3  # float32, two products of bfloat16 a step

    @property
    def element(self) -> Any:
        return {Sums.INT32: I32, Sums.FLOAT64: F64}.get(self, F32)

    @property
    def word_bytes(self) -> int:
        """A sum takes as many."""
        return size_bytes(self.element)

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.word_bytes

    @property
    def has_excess(self) -> bool:
        """The byte dot product takes x + 128, which adds 128 times its weights to each sum."""
        return self == Sums.INT32 and HAS_BYTE_DOT

    @property
    def pack(self) -> int:
        """The elements in a word."""
        return {Sums.INT32: 4 if HAS_BYTE_DOT else 2, Sums.BFLOAT_PAIRS: 2}.get(self, 1)


class Spacing(NamedTuple):
    """Elements between neighbouring words in a tensor, and between the parts of one word.

    In the lists below, which say what has code of its own, 0 stands for any number.
    """

    step: int
    gap: int


def every_word(sums: Sums) -> int:
    """A segment's mask with the first part of each word."""
    return sum(1 << sums.pack * word for word in range(SEGMENT))


def input_spacings(sums: Sums) -> list[Spacing]:
    return [Spacing(step, gap) for gap in (1, 0)[: sums.pack] for step in (1, 2, 4, 0)]


def weight_spacings(sums: Sums) -> list[Spacing]:
    """Words as they lie, or made of neighbouring channels of a 3x3 kernel or of any other."""
    return [Spacing(sums.pack, 1), *([Spacing(1, 9), Spacing(1, 0)] if sums.pack > 1 else [])]


class Target(IntEnum):
    """How a result is stored."""

    FLOAT16 = 0
    BFLOAT16 = 1
    FLOAT32 = 2
    INT8 = 3
    CODE = 4  # a byte looked up by the result's leading bits
    SUM = 5  # the bare sum, as float64


class Axis(NamedTuple):
    """One axis of a tensor, and what is gathered along it: `runs` runs of `length` words.

    For a chunk that starts at output `origin`, part j of word i of run r is the element
    `origin * stride - before + r * dilation + i * step + j * gap`.
    """

    size: int = 1
    pitch: int = 0
    stride: int = 0
    before: int = 0
    dilation: int = 0
    runs: int = 1
    length: int = 1
    step: int = 1
    gap: int = 0
    box: int = 1  # outputs
    chunk: int = 1
    y_pitch: int = 0
    taps: int = 1
    tap_steps: int = 0  # from one tap to the next


class Reading(NamedTuple):
    """How one tensor's elements become words."""

    source: int
    spacing: int  # an index into `input_spacings` or `weight_spacings`
    step: int
    gap: int
    safe: int  # a segment that starts before this element can be loaded whole


class Job(NamedTuple):
    """What the kernel is told besides the axes and readings. Sizes are in elements or words."""

    item_bytes: int
    x_channel: int
    x_ahead: int  # to the plane that is prefetched
    word_channels: int  # input channels in a word
    terms: int
    safe_bias: int  # the largest with which no int32 sum can overflow
    group_inputs: int
    group_outputs: int
    group_planes: int  # a plane is a chunk's words for `word_channels` channels
    plane_steps: int
    plane_weights: int
    weights_are_words: int  # whether a channel's weights already lie in the order of the steps
    slab: int  # planes of a group that are staged at once
    bundle: int  # groups that are staged at once
    batch: int  # output channels that are packed, multiplied and finished at once
    kept: int  # output channels that have room for their sums
    channels: int  # in the box
    span: int  # channels in one item
    spans: int
    lanes: int  # positions in a vector; 1 where lanes run along the depth
    weight_segments: int  # of a slab
    last_weight_segments: int
    stage_bytes: int
    run_words: int  # this and the next three are pitches in the scratch memory
    plane_words: int
    packed_words: int
    channel_sums: int
    y_channel: int
    y_step: int


class Call(NamedTuple):
    """A kernel's arguments. All but `fill` are the `id` of an array."""

    job: Any
    readings: Any
    axes: Any
    offsets: Any
    taps: Any
    weight_segments: Any
    box: Any  # its corner on each of the axes, and its first channel
    values: Any
    choices: Any
    codes: Any
    x: Any
    weights: Any
    fill: Any
    y: Any
    integer_bias: Any
    bias: Any
    scale: Any
    shift: Any
    offset: Any
    lowest: Any


class Tensors(NamedTuple):
    """What a call reads. Vector code gets the `id` of each array."""

    x: Any
    weights: Any
    x_reading: Any
    weight_reading: Any
    values: Any  # what each CODE stands for
    taps: Any  # for each step of a slab, the byte of the stage that the first output reads
    weight_segments: Any  # (source, target, mask) for a slab of one channel, then for the last slab
    fill: Any  # the border's element


class Chunk(NamedTuple):
    """The element of x that a chunk's segments count from, and the lengths of its tables."""

    start: Any
    segments: Any
    vectors: Any
    runs: Any


class Batch(NamedTuple):
    """The output channels that are packed, multiplied and finished at once."""

    first: Any
    channels: Any
    kept: Any  # the first one's row of the sums


class ChannelNumbers(NamedTuple):
    """The epilogue's numbers, one for each output channel."""

    integer_bias: Any
    bias: Any
    scale: Any
    shift: Any
    offset: Any
    lowest: Any  # of an int8 result


class Results(NamedTuple):
    """How sums are finished, and where they go."""

    choices: Any  # a CHOICES record
    codes: Any  # the CODE for a result's 16 leading bits
    numbers: ChannelNumbers
    y: Any
    y_channel: Any  # elements from one channel to the next
    y_step: Any  # and from one position of a run to the next
    first_channel: Any  # y's
    safe_bias: Any


class Scratch(NamedTuple):
    """One thread's working memory."""

    masks: Any  # of the segments of one row
    segments: Any  # (source, target, mask) of each segment of a plane
    vectors: Any  # (start in a plane, first step, stop step) of each vector of positions
    runs: Any  # (first sum, place in y, length) of each run of outputs
    stage: Any
    packed: Any  # rows of weights; where lanes run along the depth, each position's words
    sums: Any
    excess: Any  # by channel


AXIS, READING, JOB = (
    np.dtype([(name, np.int64) for name in kind._fields]) for kind in (Axis, Reading, Job)
)

# The epilogue's choices. They are data, so that a variation of it compiles nothing.
CHOICES = np.dtype(
    [
        *((name, np.int64) for name in ("target", "integers", "wraps", "adjusts")),
        *((name, np.int64) for name in ("relu", "ties_away", "truncates", "clamps")),
        *((name, np.int32) for name in ("dropped_bits", "least_exponent")),
        *((name, np.float32) for name in ("lowest", "highest")),
    ]
)
