"""Tensors as numpy arrays: dtypes, casts, inline data and seeded data."""

from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import BITS, CODED, element_bytes, is_integer
from npu_ops.core.errors import MAX_TENSOR_BYTES, CaseError
from npu_ops.core.operator import lazy
from npu_ops.core.words import byte_size

Array = NDArray[Any]
Arrays = tuple[Array, ...]
Inputs = Mapping[str, Array]

PIECE = 2**16  # elements generated at a time, which stay in the cache
THREADED_CAST = 2**18  # elements; fewer are not worth importing numba for
_promote = lazy("npu_ops.cpu.promote:promote")
_NUMPY = frozenset(name for name in BITS if name == "bool" or hasattr(np, name))


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype in CODED:
        return np.dtype(np.uint8)
    if dtype in _NUMPY:
        return np.dtype(dtype)
    import ml_dtypes  # slow to import, and most cases never need it

    scalar: type[np.generic] = getattr(ml_dtypes, dtype)
    return np.dtype(scalar)


def as_array(name: str, data: ArrayLike, dtype: type | None = None) -> Array:
    """What a caller passed as a tensor, with no copy if it is one already."""
    try:
        return np.asarray(data, dtype)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged, or on another device
        raise CaseError(f"{name} cannot be read as an array: {error}") from None


def bits(array: Array) -> Array:
    """The same memory as unsigned integers; complex128 has no such type and stays raw bytes."""
    return array.view(f"u{array.itemsize}" if array.itemsize <= 8 else f"V{array.itemsize}")


def check_size(name: str, shape: tuple[int, ...], dtype: str) -> None:
    if min(shape, default=0) < 0:
        raise CaseError(f"{name} has a negative extent, {list(shape)}, so it can hold no values")
    size = prod(extent for extent in shape if extent) * element_bytes(dtype)
    if size > MAX_TENSOR_BYTES:
        raise CaseError(
            f"{name} would take {byte_size(size)}, past the limit of "
            f"{byte_size(MAX_TENSOR_BYTES)} a tensor for values; it can still be planned"
        )


def cast(numbers: ArrayLike, dtype: str) -> Array:
    """Real numbers in a dtype's storage: floats round to nearest, integers truncate."""
    array = np.asarray(numbers)
    if array.size >= THREADED_CAST and dtype not in CODED and array.dtype != numpy_dtype(dtype):
        return _promote(array, numpy_dtype(dtype))  # type: ignore[no-any-return]
    with np.errstate(all="ignore"):
        if dtype == "hifloat8":
            from npu_ops.core import hifloat8

            return hifloat8.encode(array.astype(np.float32))
        if dtype == "float4_e1m2":
            quarters = np.rint(np.minimum(np.abs(np.nan_to_num(array)), 1.75) * 4)
            return np.asarray(quarters + 8 * (np.signbit(array) & ~np.isnan(array)), np.uint8)
        return array.astype(numpy_dtype(dtype))


def numbers(array: Array, dtype: str) -> Array:
    """The values that a dtype's storage stands for, exactly, in one of numpy's own types."""
    if dtype == "hifloat8":
        from npu_ops.core import hifloat8

        return hifloat8.decode(array)
    if dtype == "float4_e1m2":
        return np.asarray(np.where(array & 8, -0.25, 0.25) * (array & 7), np.float32)
    if dtype in _NUMPY:
        return array
    return array.astype(np.int8 if is_integer(dtype) else np.float32)


def inline(name: str, tensor: Tensor) -> Array | None:
    """The data that a case carries for this tensor, if any."""
    data = tensor.bits if tensor.values is None else tensor.values
    if data is None:
        return None
    if tensor.values is not None and not is_integer(tensor.dtype):
        return cast(np.array(data, np.float64), tensor.dtype).reshape(tensor.shape)
    width = BITS[tensor.dtype]
    if width > 64:
        raise CaseError(f"{name}: {tensor.dtype} takes values, not bits")
    signed = tensor.values is not None and not tensor.dtype.startswith("u")
    low = -(2 ** (width - 1)) if signed else 0
    for item in data:
        if not low <= item < low + 2**width or item % 1:
            raise CaseError(f"{name}: {item} is not an integer in {low}..{low + 2**width - 1}")
    patterns = np.array([int(item) % 2**width for item in data], f"u{element_bytes(tensor.dtype)}")
    return patterns.view(numpy_dtype(tensor.dtype)).reshape(tensor.shape)


def seeded(seed: str | int) -> np.random.PCG64:
    """Random bits for a number or an input's name. Draw from them with the functions below.

    Saved notebooks and goldens rely on these values for ever. numpy promises that only of a bit
    generator's raw stream; a Generator's methods may change with any release.
    """
    return np.random.PCG64(crc32(seed.encode()) if isinstance(seed, str) else seed % 2**64)


def _words(rng: np.random.PCG64, size: int, word_bytes: int) -> Array:
    raw = rng.random_raw(-(-size * word_bytes // 8))
    return np.asarray(raw, "<u8").view(f"<u{word_bytes}")[:size]


def fractions(rng: np.random.PCG64, size: int) -> Array:
    """float32 in [0, 1): the top 24 bits of each 32."""
    return (_words(rng, size, 4) >> 8).astype(np.float32) * np.float32(2**-24)


def integers(rng: np.random.PCG64, low: int, high: int, size: int) -> Array:
    """int32 in [low, high), a range of up to 2**15: each 16 bits, scaled to it."""
    drawn: Array = (_words(rng, size, 2) * np.int32(high - low) >> 16) + low
    return drawn


def random_array(shape: tuple[int, ...], dtype: str, rng: np.random.PCG64) -> Array:
    """Integers within -99..99, or floats within -2..2, made in pieces to spare memory."""
    flat = np.empty(prod(shape), numpy_dtype(dtype))
    for start in range(0, flat.size, PIECE):
        piece = flat[start : start + PIECE]
        if dtype == "bool":
            piece[:] = integers(rng, 0, 2, piece.size)
        elif is_integer(dtype):
            top = min(100, 2 ** (BITS[dtype] - 1))
            piece[:] = integers(rng, 0 if dtype[0] == "u" else 1 - top, top, piece.size)
        else:
            draws = fractions(rng, piece.size) * 4 - 2
            piece[:] = cast(np.abs(draws) if dtype == "float8_e8m0fnu" else draws, dtype)
    return flat.reshape(shape)


def poisoned(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that no correct result is likely to equal: NaN, or a repeating byte."""
    array = np.empty(shape, numpy_dtype(dtype))
    if is_integer(dtype) or dtype == "bool" or BITS[dtype] < 8:
        bits(array)[...] = 1 if dtype == "bool" else 0x6B6B6B6B6B6B6B6B % 2 ** BITS[dtype]
    else:
        array[...] = cast([np.nan], dtype)[0]
    return array
