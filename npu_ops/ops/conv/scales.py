"""The vendor's packed scale: a 64-bit word for each output channel.

Bits 31..13 are the top of a float32, so the mantissa is cut to 10 bits. Bits 45..37 hold an offset
and bit 46 says int8 or uint8; both count only for 8-bit integer outputs.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_ops.core.arrays import Array, as_array
from npu_ops.core.errors import CaseError

KEPT_BITS = np.uint32(0xFFFFE000)
_OFFSET_BIT, _SIGNED_BIT = 37, 46

# (highest bit, lowest bit, name, what it is for)
_FIELDS = (
    (63, 47, "unused", "ignored"),
    (46, 46, "signed", "for 8-bit integer outputs: 1 is int8, 0 is uint8"),
    (45, 37, "offset", "added to 8-bit integer outputs; two's complement"),
    (36, 36, "shift flag", "the 910B's Fixpipe shifts the sum right first; the 950 ignores it"),
    (35, 32, "shift", "one less than the bits shifted out, if the flag is set"),
    (31, 31, "sign", "of the multiplier"),
    (30, 23, "exponent", "of the multiplier, plus 127"),
    (22, 13, "mantissa", "the 10 bits of the multiplier that the hardware keeps"),
    (12, 0, "dropped", "the rest of a float32 mantissa; ignored"),
)


@dataclass(frozen=True)
class BitField:
    name: str
    high_bit: int
    low_bit: int
    bits: str
    meaning: str


@dataclass(frozen=True)
class PackedScale:
    """One packed scale, taken apart."""

    word: int
    multiplier: float
    untruncated: float  # all 32 low bits as a float32
    offset: int
    signed: bool
    fields: tuple[BitField, ...]


def pack(scale: ArrayLike, offset: ArrayLike = 0) -> NDArray[np.uint64]:
    """Scales as the vendor's words (TransQuantParamV2): 0.1 becomes 0x40003DCCC000.

    The mantissa is truncated, so that word multiplies by 0.0999755859375. `offset` is for int8
    outputs; it is rounded and clamped to [-256, 255].
    """
    given = as_array("scale", scale), as_array("offset", offset)
    if any(array.dtype.kind in "cOSU" for array in given):
        raise CaseError("scale and offset must be real numbers")
    try:
        with np.errstate(over="ignore"):
            floats, moves = np.broadcast_arrays(*(array.astype(np.float32) for array in given))
    except (TypeError, ValueError) as error:
        raise CaseError(f"scale and offset must be numbers of matching shapes: {error}") from None
    if not np.isfinite(floats).all() or np.isnan(moves).any():
        raise CaseError("a packed scale must be a finite float32, and its offset a number")
    field = (np.clip(np.rint(moves), -256, 255).astype(np.int64) & 0x1FF).astype(np.uint64)
    return np.asarray(floats.view(np.uint32) & KEPT_BITS | field << _OFFSET_BIT | 1 << _SIGNED_BIT)


def multipliers(words: Array) -> NDArray[np.float32]:
    return (words.astype(np.uint32) & KEPT_BITS).view(np.float32)


def untruncated(words: Array) -> NDArray[np.float32]:
    return words.astype(np.uint32).view(np.float32)


def offsets(words: Array) -> NDArray[np.int32]:
    return ((words >> _OFFSET_BIT & 0x1FF).astype(np.int32) ^ 256) - 256


def unsigned(words: Array) -> NDArray[np.bool_]:
    return np.asarray(words >> _SIGNED_BIT & 1 == 0)


def decode(word: int) -> PackedScale:
    """decode(0x40003DCCC000) has the multiplier 0.0999755859375. A negative word is an int64."""
    if not -(2**63) <= word < 2**64:
        raise CaseError("a packed scale must fit 64 bits")
    words = np.array([int(word) % 2**64], np.uint64)
    bits = f"{words[0]:064b}"
    return PackedScale(
        int(words[0]),
        float(multipliers(words)[0]),
        float(untruncated(words)[0]),
        int(offsets(words)[0]),
        not unsigned(words)[0],
        tuple(
            BitField(name, high, low, bits[63 - high : 64 - low], meaning)
            for high, low, name, meaning in _FIELDS
        ),
    )
