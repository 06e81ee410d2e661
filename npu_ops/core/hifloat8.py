"""HiFloat8, the vendor's tapered 8-bit float. It travels as uint8 codes.

Bit 7 is the sign. A prefix in the other bits says how many of them are exponent, so values near 1
get three mantissa bits and the extremes get one or none. Codes are not in value order.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

NAN, INFINITY, SIGN = 0x80, 0x6F, 0x80

# Prefix -> bits in the exponent field, whose first is the exponent's sign.
_EXPONENT_BITS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0, "0000": 0}


def fields(code: int) -> tuple[str, str, str, str]:
    """The sign, prefix, exponent and mantissa bits: 0x2E gives ("0", "01", "01", "110")."""
    bits = f"{code:08b}"
    prefix = next(prefix for prefix in _EXPONENT_BITS if bits.startswith(prefix, 1))
    start = 1 + len(prefix)
    stop = start + _EXPONENT_BITS[prefix]
    return bits[0], prefix, bits[start:stop], bits[stop:]


def _magnitude(code: int) -> float:
    """The value of a code below 128. Infinity reads as 49152, which sets where overflow starts."""
    _, prefix, exponent, mantissa = fields(code)
    if prefix == "0000":
        return 2.0 ** (code - 23) if code else 0.0
    power = int("1" + exponent[1:], 2) * (-1 if exponent[0] == "1" else 1) if exponent else 0
    return 2.0**power * (1 + int(mantissa, 2) / (1 << len(mantissa)))


_MAGNITUDES = np.array([_magnitude(code) for code in range(SIGN)])
_VALUES = np.concatenate([_MAGNITUDES, -_MAGNITUDES]).astype(np.float32)
_VALUES[[NAN, INFINITY, SIGN | INFINITY]] = np.nan, np.inf, -np.inf


def decode(codes: ArrayLike) -> NDArray[np.float32]:
    """The exact values: decode([0x08, 0x2E]) is [1, 14]."""
    return np.asarray(_VALUES[np.asarray(codes, np.uint8)])


def encode(floats: ArrayLike, saturate: bool = False) -> NDArray[np.uint8]:
    """The nearest codes, ties away from zero: 1.0625 becomes 1.125.

    From 40960 up the result is infinite. With `saturate` it is 32768, and NaN becomes 0.
    """
    values = np.asarray(floats)
    size = 8 if values.itemsize == 8 or values.dtype.kind in "iu" else 4
    values = values.astype(f"f{size}", copy=False)
    leading = values.view(f"u{size}") >> (8 * size - 16)
    codes = np.asarray(_codes_by_leading_bits(size, saturate).take(leading))
    codes[np.isnan(values)] = 0 if saturate else NAN
    return codes


@cache
def _codes_by_leading_bits(size: int, saturate: bool) -> NDArray[Any]:
    """Every tie has at most four mantissa bits, so a float's first 16 bits decide its code."""
    values = (np.arange(1 << 16, dtype=f"u{size}") << (8 * size - 16)).view(f"f{size}")
    by_value = np.argsort(_MAGNITUDES)[: -1 if saturate else None]
    ties = (_MAGNITUDES[by_value[:-1]] + _MAGNITUDES[by_value[1:]]) / 2
    codes = by_value[np.searchsorted(ties.astype(values.dtype), np.abs(values), side="right")]
    return np.asarray(np.where(np.signbit(values) & (codes != 0), codes | SIGN, codes), np.uint8)
