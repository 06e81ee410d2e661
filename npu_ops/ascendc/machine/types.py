"""Element types as records give them: a kind times 256, plus the width in bits."""

from functools import cache
from typing import Any

import numpy as np

from npu_ops.core.arrays import numpy_dtype

TYPE_BITS = 11
SIGNED, UNSIGNED, FLOAT, BFLOAT = (kind << 8 for kind in range(1, 5))
FLOATS_FROM = FLOAT
BIT, FLOAT16, FLOAT32 = UNSIGNED | 1, FLOAT | 16, FLOAT | 32

NAMES = {
    BIT: "bit",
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


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    if code & 255 < 8:
        raise BrokenRecord
    return numpy_dtype(name_of(code))


def code_of(dtype: np.dtype[Any]) -> int:
    """A type that records do not know counts as unsigned."""
    codes = (code for code, name in NAMES.items() if name == dtype.name)
    return next(codes, UNSIGNED | min(8 * dtype.itemsize, 64))


def width_of(code: int) -> int:
    """In bytes, and at least 1."""
    return max((code & 255) >> 3, 1)


def shown_dtype(code: int) -> np.dtype[Any]:
    """Bits and int4 are shown as their bytes, as is what has no type."""
    return dtype_of(code) if code in NAMES and code & 255 >= 8 else np.dtype(np.uint8)
