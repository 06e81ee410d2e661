"""The number formats of the engine, and how they fit this CPU's registers.

A *word* is what one lane of a multiply-add takes: four int8 values, two 16-bit ones, or one float.
A *step* multiplies one word of weights. K is the axis of a sum's steps.
"""

from enum import IntEnum
from functools import cache, cached_property
from typing import Any, NamedTuple

from npu_ops.cpu.simd import F32, F64, FEATURES, I8, I16, I32, REGISTER_BYTES, size_bytes

SEGMENT = 16  # words that are gathered at once, and sums that are finished at once
FAN = 4  # under a long stride, so many neighbouring floats are read at once, each for another run

REGISTERS = 32 if FEATURES & {"avx512bw", "neon"} else 16
HAS_BYTE_DOT = bool(FEATURES & {"avx512vnni", "avxvnni"})
HAS_BFLOAT_DOT = "avx512bf16" in FEATURES

# Blocks of sums that stay in registers, 24 of 32 or 12 of 16: for so many output channels, the
# numbers of vectors of positions that go together.
BLOCKS: dict[int, tuple[int, ...]] = {6: (2, 1), 2: (4, 1), 1: (4, 1)}
if REGISTERS == 32:
    BLOCKS = {8: (3, 2, 1), 4: (3, 1), 3: (4, 1), 2: (4, 1), 1: (8, 4, 1)}
BLOCK_CHANNELS = max(BLOCKS)
# Channelwise, a block is HEIGHT positions by up to WIDEST pixels of output channels. With more
# positions, x86 has too few registers for their addresses.
HEIGHT, WIDEST = (7, 3) if REGISTERS == 32 else (6, 2)
# A depthwise block has one pixel of channels. For each length of a strip, it has so many strips.
STRIPS = {1: 7, 4: 3, 7: 2} if REGISTERS == 32 else {1: 7, 4: 2}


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

    @cached_property
    def element(self) -> Any:
        return {Sums.INT32: I32, Sums.FLOAT64: F64}.get(self, F32)

    @cached_property
    def word_bytes(self) -> int:
        """A sum takes as many."""
        return size_bytes(self.element)

    @cached_property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.word_bytes

    @cached_property
    def has_excess(self) -> bool:
        """The byte dot product takes x + 128, which adds 128 times its weights to each sum."""
        return self == Sums.INT32 and HAS_BYTE_DOT

    @cached_property
    def floats(self) -> "Sums":
        """What the channelwise loops add in. A short sum of int8 products is exact in float32."""
        return Sums.FLOAT32 if self == Sums.INT32 else self

    @cached_property
    def pack(self) -> int:
        """The elements in a word."""
        return {Sums.INT32: 4 if HAS_BYTE_DOT else 2, Sums.BFLOAT_PAIRS: 2}.get(self, 1)


INPUT_FORMATS = {
    "int8": (InputFormat.INT8, Sums.INT32),
    "float32": (InputFormat.FLOAT32, Sums.FLOAT32),
    "float16": (InputFormat.FLOAT16, Sums.FLOAT32),
    "bfloat16": (InputFormat.BFLOAT16, Sums.FLOAT32),
    "float8_e4m3fn": (InputFormat.CODE, Sums.FLOAT64),
    "hifloat8": (InputFormat.CODE, Sums.FLOAT64),
}


class Spacing(NamedTuple):
    """A lane reads `parts` elements that lie `gap` apart, and the next lane starts `step` further.

    In the lists below, which say what has code of its own, 0 stands for any number.
    """

    step: int
    gap: int
    parts: int


@cache
def every_lane(parts: int) -> int:
    """A segment's mask with the first part of each lane."""
    return sum(1 << parts * lane for lane in range(SEGMENT))


@cache
def input_spacings(sums: Sums) -> list[Spacing]:
    plain = [Spacing(step, gap, sums.pack) for gap in (1, 0)[: sums.pack] for step in (1, 2, 4, 0)]
    return plain + ([Spacing(4, 1, FAN), Spacing(0, 1, FAN)] if sums == Sums.FLOAT32 else [])


@cache
def weight_spacings(sums: Sums) -> list[Spacing]:
    """Words as they lie, or made of neighbouring channels of a 3x3 kernel or of any other."""
    across = [Spacing(1, 9, sums.pack), Spacing(1, 0, sums.pack)] if sums.pack > 1 else []
    return [Spacing(sums.pack, 1, sums.pack), *across]


class Target(IntEnum):
    """How a result is stored."""

    FLOAT16 = 0
    BFLOAT16 = 1
    FLOAT32 = 2
    INT8 = 3
    CODE = 4  # a byte looked up by the result's leading bits
    SUM = 5  # the bare sum, as float64
