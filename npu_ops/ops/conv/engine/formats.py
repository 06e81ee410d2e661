"""What the engine's Python side and its vector code agree on: number formats and records."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from npu_ops.cpu.simd import F32, F64, FEATURES, I32

TILE = 64  # output positions that are unfolded, multiplied and finished together
STAGE_VECTOR_BYTES = 64
PIECE_BYTES = 24
BLOCK_CHANNELS = 6  # output channels whose sums stay in registers together

HAS_BYTE_DOT = bool(FEATURES & {"avx512vnni", "avxvnni"})
INTEGER_PACK = 4 if HAS_BYTE_DOT else 2  # products that one instruction adds into one sum


class InputFormat(IntEnum):
    """How an input element is read."""

    INT8 = 0
    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3
    CODE = 4  # a byte that indexes a table of 256 values


class Sums(IntEnum):
    """What the products are added in."""

    INT32 = 0
    FLOAT32 = 1
    FLOAT64 = 2  # 8-bit floats, and int8 sums that are long enough to leave int32


class Target(IntEnum):
    """How a result is stored."""

    FLOAT16 = 0
    BFLOAT16 = 1
    FLOAT32 = 2
    INT8 = 3
    CODE = 4  # a byte looked up by the result's leading bits
    SUM = 5  # the bare sum, as float64


class EpilogueRow(IntEnum):
    """The rows of the table that holds the epilogue's numbers, one column a channel."""

    INTEGER_BIAS = 0
    BIAS = 1
    SCALE = 2
    SHIFT = 3
    OFFSET = 4
    LOWEST = 5


class Tensors(NamedTuple):
    """What a call reads and writes. Vector code sees each array as its address."""

    x: Any
    weights: Any  # the rows of the box's channels
    values: Any  # what each CODE stands for
    fill: Any  # the border's byte in the stage
    taps: Any


class Results(NamedTuple):
    choices: Any  # a CHOICES record
    table: Any  # by Row and channel
    channels: Any
    codes: Any  # the CODE for a result's 16 leading bits
    y: Any
    y_channel: Any  # elements from one channel to the next
    places: Any  # each position's offset in y
    safe_bias: Any  # the largest with which no int32 sum can overflow


class Scratch(NamedTuple):
    """One thread's working memory."""

    rows: Any  # (source, target, length) of what is copied from x to the stage
    stage: Any
    pieces: Any  # (source, first lane, stop lane) of what makes up each vector of positions
    piece_edges: Any  # by vector, where its pieces start
    panel: Any  # or the packed weights of depthwise channels
    starts: Any  # by channel, the sum before the first product
    sums: Any
    spare: Any  # depthwise results in the stage's order, or a few positions' columns of K


SUM_ELEMENTS = dict(zip(Sums, (I32, F32, F64), strict=True))
TARGET_BYTES = dict(zip(Target, (2, 2, 4, 1, 1, 8), strict=True))

# The epilogue's choices. They are data, so that a variation of it compiles nothing.
CHOICES = np.dtype(
    [
        *((name, np.int64) for name in ("target", "item_bytes", "integers", "wraps", "adjusts")),
        *((name, np.int64) for name in ("relu", "ties_away", "truncates", "clamps")),
        *((name, np.int32) for name in ("dropped_bits", "least_exponent")),
        *((name, np.float32) for name in ("lowest", "highest")),
    ]
)
