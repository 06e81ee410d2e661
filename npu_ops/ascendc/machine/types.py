"""Element types as records give them: a kind times 256, plus the width in bits."""

from typing import Any

import numpy as np

from npu_ops.core.arrays import numpy_dtype

TYPE_BITS = 11
SIGNED, UNSIGNED, FLOAT, BFLOAT = (kind << 8 for kind in range(1, 5))
FLOATS_FROM = FLOAT
FLOAT16, FLOAT32 = FLOAT | 16, FLOAT | 32

NAMES = {
    UNSIGNED | 1: "bit",
    SIGNED | 4: "int4",
    **{SIGNED | bits: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{UNSIGNED | bits: f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{FLOAT | bits: f"float{bits}" for bits in (16, 32, 64)},
    BFLOAT | 16: "bfloat16",
}


class BrokenRecord(Exception):
    """A record that our headers cannot have packed."""


def name_of(code: int) -> str:
    if code not in NAMES:
        raise BrokenRecord
    return NAMES[code]


def dtype_of(code: int) -> np.dtype[Any]:
    if code & 255 < 8:
        raise BrokenRecord
    return numpy_dtype(name_of(code))
