"""Casts to a dtype of a higher kind or width, and from one float to the next narrower.

numpy makes casts on one thread, and those of the 16-bit floats one element at a time.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from npu_ops.cpu.jobs import Job, Piece, job
from npu_ops.cpu.simd import F32, F64, I16, I32, I64, Code, Type, Value, from_half, to_half, vector
from npu_ops.cpu.threads import PIECE_BYTES

LEAST_ELEMENTS = 1 << 12  # fewer are not worth assembling a loop for
HALVES = ("float16", "bfloat16")
FLOAT_TYPES = {"float32": F32, "float64": F64, "complex64": F32, "complex128": F64}
_LANES = 16
_ROUNDINGS = {("float64", "float32"), ("float32", "float16"), ("float32", "bfloat16")}
# Each dtype's kind, from the lowest, and its bytes.
_KINDS = {
    "bool": (0, 1),
    "uint8": (1, 1),
    **{f"int{8 * size}": (1, size) for size in (1, 2, 4, 8)},
    **dict.fromkeys(HALVES, (2, 2)),
    **{f"float{8 * size}": (2, size) for size in (4, 8)},
    **{f"complex{8 * size}": (3, size) for size in (8, 16)},
}


def promote(x: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The bits of `x.astype(dtype)`, or x itself if it has that dtype."""
    if x.dtype == dtype:
        return x
    if x.size < LEAST_ELEMENTS or not (cast := _job(x.dtype, dtype, x.size)):
        with np.errstate(all="ignore"):
            return x.astype(dtype)
    cast(y := np.empty(x.shape, dtype), np.ascontiguousarray(x))
    return y


def rises(source: str, target: str) -> bool:
    """Whether the target is of a higher kind or width, which is a cast that `promoted` makes."""
    return {source, target} <= _KINDS.keys() and _KINDS[source] < _KINDS[target]


def register(item_bytes: int, count: int) -> Type:
    """The type that holds the bits of `count` elements. A complex128 takes two lanes."""
    return vector(ir.IntType(8 * min(item_bytes, 8)), count * max(item_bytes // 8, 1))


def promoted(bits: Value, source: str, target: str) -> Value:
    """A register of one dtype's bits as those of another, or of the same."""
    if source == "bool":
        bits = bits.where(bits.differs(0), 1)
    if source == target:
        return bits
    if source in HALVES:
        numbers = from_half(bits, source == "bfloat16")
    elif source in FLOAT_TYPES:
        numbers = bits.view(FLOAT_TYPES[source])
    else:
        numbers = bits.to(I32, signed=False) if source in ("bool", "uint8") else bits
    if target in HALVES:
        half = to_half(numbers.to(F32), target == "bfloat16")
        if (source, target) != ("float32", "float16"):
            return half
        # Here and below, numpy leaves a signalling NaN as it is, and the CPU does not.
        payload = (bits >> 13 & 0x3FF).to(I16).at_least(1)
        return half.where(bits & 0x7FFFFFFF > 0x7F800000, half & 0xFC00 | payload)
    word = register(_KINDS[target][1], 1).element
    numbers = numbers.to(FLOAT_TYPES.get(target, word))
    if "complex" in target:
        return (numbers if "complex" in source else numbers.interleave(numbers.like(0))).view(I64)
    wide = numbers.view(word)
    if source != "float16":
        return wide
    signals = (bits & 0x7FFF > 0x7C00) & (bits & 0x200).equals(0)
    return wide.where(signals, wide & ~(1 << (22 if target == "float32" else 51)))


@lru_cache(maxsize=64)
def _job(of: np.dtype[Any], to: np.dtype[Any], size: int) -> Job | None:
    if not (of.isnative and (rises(of.name, to.name) or (of.name, to.name) in _ROUNDINGS)):
        return None
    return job(_promote_all, (of.name, to.name), size, PIECE_BYTES // to.itemsize)


def _promote_all(code: Code, piece: Piece, source: str, target: str) -> None:
    (_, source_bytes), (_, target_bytes) = _KINDS[source], _KINDS[target]
    with code.loop(piece.start, piece.stop, _LANES) as index:
        at = index.at_most(piece.stop - _LANES)  # the last one steps back
        bits = (piece.source + at * source_bytes).load(register(source_bytes, _LANES))
        (piece.target + at * target_bytes).store(promoted(bits, source, target))
