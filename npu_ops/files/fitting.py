"""From what a file holds to the shape and dtype that a case expects, or why that cannot be."""

from collections.abc import Iterator
from math import prod

import numpy as np

from npu_ops.core import layouts
from npu_ops.core.arrays import Array, bits, check_size, numpy_dtype
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.dtypes import BITS, element_bytes, is_float
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown
from npu_ops.files.printed import as_dtype
from npu_ops.files.stored import Stored

Shape = tuple[int, ...]

PLAIN_LAYOUTS = ("ND", "NCHW", "NCDHW")
L0C_CHANNELS = 16  # the cube's results come in blocks of 16 channels, whatever their width
_BY_WIDTH = {1: "int8", 2: "float16 or bfloat16", 4: "float32 or int32", 8: "int64 or float64"}


class _Misfit(Exception):
    """The file is sound, but it is not the tensor that was asked for."""


def fit(
    stored: Stored, shape: Shape | None, dtype: str | None, layout: str | None
) -> tuple[Array, str, str]:
    """The array and its dtype, and what is wrong if they are the file's own instead."""
    array = stored.load()
    raw = stored.dtype is None and array.dtype == np.uint8  # printed numbers are 64 bits wide
    if raw and dtype is None:
        raise CaseError("the file does not say its dtype, so give one")
    own = stored.dtype or array.dtype.name
    dtype = dtype or own
    if layout is None and shape != stored.shape:
        layout = stored.layout
    try:
        if raw and stored.shape is None:
            check_size("the file", array.shape, "uint8")
            flat = _raw_elements(array, shape, dtype, layout)
            return _arranged(flat, shape, dtype, layout), dtype, ""
        if stored.in_hex and is_float(dtype):
            array = as_dtype(array, f"uint{8 * element_bytes(dtype)}").view(numpy_dtype(dtype))
        else:
            array = _retyped(array, stored.dtype, dtype)
        own = dtype
        return _arranged(array, shape, dtype, layout), dtype, ""
    except _Misfit as misfit:
        if raw and stored.shape is None and array.size % element_bytes(dtype) == 0:
            array, own = array.view(numpy_dtype(dtype)), dtype
        return array, own, str(misfit)


def file_bytes(size: int, dtype: str) -> int:
    """Bytes of that many elements in a .bin file, where 4-bit types lie two to a byte."""
    return cdiv(size, 2) if BITS[dtype] == 4 else size * element_bytes(dtype)


def from_bytes(data: Array, shape: Shape, dtype: str) -> Array:
    check_size("the tensor", shape, dtype)
    try:
        return _raw_elements(data, shape, dtype, None).reshape(shape)
    except _Misfit as misfit:
        raise CaseError(f"{misfit} (shape and dtype are from the file's name)") from None


def _raw_elements(data: Array, shape: Shape | None, dtype: str, layout: str | None) -> Array:
    width = element_bytes(dtype)
    if shape is None:
        if data.size % width:
            raise _Misfit(f"{data.size:,} bytes is not a whole number of {dtype} elements")
        shape, layout = (data.size * 2 if BITS[dtype] == 4 else data.size // width,), None
    size = prod(_laid_out(shape, dtype, layout, ())[0])
    if data.size == size * width:
        return data.view(numpy_dtype(dtype))
    if data.size != (needed := file_bytes(size, dtype)):
        what = f"{dtype} {list(shape)}" + (f" as {layout}" if layout else "")
        raise _Misfit(
            f"it has {data.size:,} bytes, but {what} takes {needed:,}"
            f"{_would_fit(data.size, shape, dtype, any_dtype=True)}"
        )
    nibbles = np.empty(2 * data.size, np.uint8)
    nibbles[::2], nibbles[1::2] = data & 15, data >> 4
    return nibbles[:size].view(numpy_dtype(dtype))


def _retyped(array: Array, said: str | None, dtype: str) -> Array:
    """The same values as `dtype`, where the file's type is only a way of carrying them."""
    if said == dtype:
        return array
    if said is None and array.itemsize == 8:
        return as_dtype(array, dtype)
    small_float = is_float(dtype) and element_bytes(dtype) == 1
    if (
        (said is None and (small_float or BITS[dtype] < 8))
        or (said in ("uint8", "int8") and small_float)
        or (said in ("uint16", "int16") and dtype == "bfloat16")
        or ({said, dtype} == {"int64", "uint64"} and not (array.view(np.int64) < 0).any())
    ):
        return array.view(numpy_dtype(dtype))
    if (said, dtype) == ("float32", "bfloat16"):
        if bits(array).astype(np.uint16).any():
            raise _Misfit("it holds float32 with more precision than the bfloat16 expected")
        return np.asarray(bits(array) >> 16, np.uint16).view(numpy_dtype(dtype))
    raise _Misfit(f"it holds {said or 'one-byte elements'}, but {dtype} is expected")


def _arranged(array: Array, shape: Shape | None, dtype: str, layout: str | None) -> Array:
    if shape is None:
        return array
    laid, name, c0 = _laid_out(shape, dtype, layout, array.shape)
    extents = [extent for extent in array.shape if extent != 1]
    same_axes = len(extents) <= 1 or extents == [extent for extent in laid if extent != 1]
    if array.size != prod(laid) or not (same_axes or (name and name.startswith("FRACTAL"))):
        has, needs = (file_bytes(size, dtype) for size in (array.size, prod(laid)))
        raise _Misfit(
            f"it holds {list(array.shape)} ({has:,} bytes as {dtype}), but {list(laid)} "
            f"({needs:,} bytes) is expected{_would_fit(has, shape, dtype, any_dtype=False)}"
        )
    array = array.reshape(laid)
    return layouts.from_layout(array, name, shape, c0=c0) if name else array


def _laid_out(
    shape: Shape, dtype: str, layout: str | None, found: Shape
) -> tuple[Shape, str | None, int | None]:
    """The shape in the file, the layout's own name, and the channels in a block."""
    name, _, block = (layout or "ND").strip().upper().removeprefix("FORMAT_").partition(":")
    if name in PLAIN_LAYOUTS:
        return shape, None, None
    name = {"NZ": "FRACTAL_NZ", "5HD": "NC1HWC0", "6HD": "NDC1HWC0"}.get(name, name)
    name = "FRACTAL_Z_3D" if (name, len(shape)) == ("FRACTAL_Z", 5) else name
    if name not in (possible := layouts.layouts_for(len(shape))):
        raise CaseError(unknown(f"rank-{len(shape)} layout", name, ("ND", *possible)))
    if block and block not in ("4", "8", "16", "32", "64"):
        raise CaseError(f"a block of {block!r:.20} channels; write 4, 8, 16, 32 or 64")
    shown = found[-1] if len(found) >= 4 and found[-1] in (4, 8, 16, 32, 64) else 0
    c0 = int(block or shown or 8 * BLOCK_BYTES // BITS[dtype])
    return layouts.layout_shape(shape, name, element_bytes(dtype), c0=c0), name, c0


def _would_fit(size_bytes: int, shape: Shape, dtype: str, any_dtype: bool) -> str:
    options = [name for name, size in _other_forms(shape, dtype) if size == size_bytes]
    if any_dtype:
        options[:0] = [n for width, n in _BY_WIDTH.items() if prod(shape) * width == size_bytes]
    if options and size_bytes:
        return f"; that size fits {'; or '.join(options)}"
    extra = size_bytes - file_bytes(prod(shape), dtype)
    if not extra or extra % element_bytes(dtype) or BITS[dtype] < 8:
        return ""
    difference = count(abs(extra) // element_bytes(dtype), "element")
    return f"; that is {difference} too {'many' if extra > 0 else 'few'}"


def _other_forms(shape: Shape, dtype: str) -> Iterator[tuple[str, int]]:
    """Other ways to store the tensor, with their bytes."""
    for name in layouts.layouts_for(len(shape)):
        usual = prod(_laid_out(shape, dtype, name, ())[0])
        yield f"layout {name}", file_bytes(usual, dtype)
        if (cube := prod(_laid_out(shape, dtype, f"{name}:{L0C_CHANNELS}", ())[0])) != usual:
            yield f"layout {name}:{L0C_CHANNELS}", file_bytes(cube, dtype)
    packed = file_bytes(prod(shape), dtype)
    row = file_bytes(prod(shape[-1:]), dtype)
    if len(shape) > 1 and row % BLOCK_BYTES:
        yield "rows padded to 32 bytes", prod(shape[:-1]) * round_up(row, BLOCK_BYTES)
    if packed % BLOCK_BYTES:
        yield "the end padded to 32 bytes", round_up(packed, BLOCK_BYTES)
