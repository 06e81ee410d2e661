"""Input data made to expose bugs, which aligned, positive, tie-free random numbers hide."""

from math import prod

import numpy as np

from npu_ops.core.arrays import PIECE, Array, cast, integers, numbers, numpy_dtype, random_array
from npu_ops.core.dtypes import BITS, element_bytes, is_float, is_integer
from npu_ops.core.errors import CaseError

SPECIAL_SPACING = 61  # rare enough that most windows and sums stay finite
# Ramps restart after a prime, so that no row or tile length lines up with the repeat.
_PERIODS = (1_000_003, 32_749, 2039, 251, 127, 13, 7, 3, 1)


def sample(
    kind: str, shape: tuple[int, ...], dtype: str, rng: np.random.PCG64, small: bool = False
) -> Array:
    """Data of a kind other than "random". `small` keeps a ramp within 2, for arithmetic."""
    size = prod(shape)
    if kind == "ramp":
        return np.resize(_ramp(dtype, size, small), shape)
    if kind == "special":
        return _sprinkled(random_array(shape, dtype, rng), _specials(dtype), rng)
    palette = {"negative": _negatives, "ties": _ties, "extremes": _extremes}[kind](dtype)
    flat = np.empty(size, palette.dtype)
    for start in range(0, size, PIECE):
        piece = flat[start : start + PIECE]
        piece[:] = palette.take(integers(rng, 0, palette.size, piece.size))
    return flat.reshape(shape)


def _ramp(dtype: str, size: int, small: bool) -> Array:
    """1, 2, 3, ... for as long as the dtype counts exactly. It has no 0, which means unwritten."""
    counts = np.arange(1, min(size, _PERIODS[0]) + 1)
    wrong = counts[numbers(cast(counts, dtype), dtype) != counts]
    period = next(p for p in _PERIODS if not wrong.size or p < wrong[0])
    steps = counts[:period]
    if small and is_float(dtype) and BITS[dtype] > 8:
        return cast(steps / 2 ** (steps.size.bit_length() - 1), dtype)
    return cast(steps, dtype)


def _negatives(dtype: str) -> Array:
    wanted = -np.arange(1, min(100, 2 ** (BITS[dtype] - 1))) / (1 if is_integer(dtype) else 32)
    palette = cast(wanted.astype(np.int64) if is_integer(dtype) else wanted, dtype)
    palette = palette[np.real(numbers(palette, dtype)) < 0]
    if not palette.size:
        raise CaseError(f"{dtype} has no negative values; choose other data")
    return palette


def _ties(dtype: str) -> Array:
    """Few values, so maxima tie, and mostly odd ones, so halves tie in rounding."""
    return cast([0, 1] if dtype == "bool" else [1, 2, 3], dtype)


def _specials(dtype: str) -> Array:
    palette = cast([np.nan, np.inf, -np.inf, -0.0], dtype)
    if not np.isnan(numbers(palette, dtype)[0]):
        raise CaseError(f"{dtype} has no NaN or infinity; try extremes")
    return palette


def _extremes(dtype: str) -> Array:
    """The largest and smallest magnitudes of both signs, and zero."""
    if dtype == "bool":
        return _ties(dtype)
    if BITS[dtype] <= 16:
        codes = np.arange(2 ** BITS[dtype], dtype=f"u{element_bytes(dtype)}")
        with np.errstate(invalid="ignore"):
            every = numbers(codes.view(numpy_dtype(dtype)), dtype).astype(np.float64)
        every = np.unique(every[np.isfinite(every)])
        zero = int(np.searchsorted(every, 0))
        return cast(every[[0, max(zero - 1, 0), zero, zero + 1 - len(every), -1]], dtype)
    if is_integer(dtype):
        whole = np.iinfo(dtype)
        return np.array([whole.min, whole.min + 1, 0, 1, whole.max], dtype)
    real = np.finfo(numpy_dtype(dtype))
    return cast([real.min, -real.smallest_subnormal, 0, real.smallest_subnormal, real.max], dtype)


def _sprinkled(array: Array, palette: Array, rng: np.random.PCG64) -> Array:
    """Each of the palette at least once, where the tensor has room."""
    count = min(max(array.size // SPECIAL_SPACING, palette.size), (array.size + 1) // 2)
    if count:
        step = array.size // count
        places = np.arange(count) * step + integers(rng, 0, step, count)
        array.reshape(-1)[places] = np.resize(palette, count)
    return array
