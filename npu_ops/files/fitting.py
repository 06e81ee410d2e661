"""From what a file holds to the shape and dtype that a case expects, or why that cannot be."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from npu_ops.core import layouts
from npu_ops.core.arrays import Array, check_size, numpy_dtype
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.dtypes import BITS, element_bytes, is_float
from npu_ops.core.errors import CaseError
from npu_ops.core.fitting import Fitted, Shape, carried, same_axes
from npu_ops.core.words import count, unknown
from npu_ops.files.numerals import as_dtype
from npu_ops.files.stored import Stored

PLAIN_LAYOUTS = ("ND", "NCHW", "NCDHW")
L0C_CHANNELS = 16  # the cube's results come in blocks of 16 channels, whatever their width
_BY_WIDTH = {1: "int8", 2: "float16 or bfloat16", 4: "float32 or int32", 8: "int64 or float64"}


class _Misfit(Exception):
    """The file is sound, but it is not the tensor that was asked for."""

    def __str__(self) -> str:
        return ". ".join(self.args)


@dataclass(frozen=True)
class Reading:
    """A file's elements: as asked for, or else as they are, with the reason."""

    array: Array
    dtype: str  # of `array`
    misfit: str = ""  # empty if the array has the shape and dtype that were asked for
    remarks: tuple[str, ...] = ()  # liberties taken in reading it
    # For printed floats, in the array's shape: the unit of the digit at which a printer cut each
    # off (0 if the text may be exact), and of its last digit as written.
    last_digit: Array | None = None
    written_digit: Array | None = None

    @property
    def atol(self) -> float:
        """The largest difference that printing may have made."""
        return 0.0 if self.last_digit is None else float(self.last_digit.max(initial=0))

    def checked(self) -> "Reading":
        """Itself, if it is the tensor that was asked for."""
        if self.misfit:
            raise CaseError(self.misfit) from None
        return self


def fit(stored: Stored, shape: Shape | None, dtype: str | None, layout: str | None) -> Reading:
    if layout is None and shape != stored.shape:
        layout = stored.layout
    found = _typed(stored, shape, dtype, layout)
    digits = stored.digits() if stored.digits and is_float(found.dtype) else ()
    parts = [found.array, *digits]
    misfit = found.misfit
    if not misfit:
        try:
            parts = [_arranged(each, shape, found.dtype, layout, stored.is_table) for each in parts]
        except _Misfit as error:
            misfit = str(error)
    if misfit and stored.otherwise:
        other = fit(stored.otherwise, shape, dtype, layout)
        if not other.misfit:
            return other
    reading = Reading(parts[0], found.dtype, misfit, stored.remarks + found.remarks, *parts[1:])
    if not misfit and stored.is_table and _is_wrapped(found.array.shape, shape):
        remark = "Its lines were read one after another, as one row."
        return replace(reading, remarks=(*reading.remarks, remark))
    return reading


def _is_wrapped(found: Shape, shape: Shape | None) -> bool:
    return shape is not None and prod(shape) in shape and prod(found) not in found


def _typed(stored: Stored, shape: Shape | None, dtype: str | None, layout: str | None) -> Fitted:
    array = stored.load()
    raw = stored.dtype is None and array.dtype == np.uint8  # printed numbers are 64 bits wide
    if raw and dtype is None:
        raise CaseError("the file does not say its dtype, so give one")
    own = stored.dtype or array.dtype.name
    dtype = dtype or own
    if raw and stored.shape is None:
        return _from_raw(array, shape, dtype, layout)
    if raw:  # numpy saves all small types alike
        if element_bytes(dtype) == 1 and (is_float(dtype) or BITS[dtype] < 8):
            return Fitted(array.view(numpy_dtype(dtype)), dtype)
        return Fitted(array, own, f"it holds one-byte elements, but {dtype} is expected")
    if stored.in_hex and is_float(dtype):
        array = as_dtype(array, f"uint{8 * element_bytes(dtype)}").view(numpy_dtype(dtype))
        return Fitted(array, dtype, "", (f"Its numbers were read as {dtype} bit patterns.",))
    if stored.dtype is None:
        return Fitted(as_dtype(array, dtype), dtype)
    misfit = f"it holds {own}, but {dtype} is expected"
    if (own, dtype) == ("float32", "bfloat16"):
        misfit = "it holds float32 with more precision than the bfloat16 expected"
    return carried("the file", array, own, dtype) or Fitted(array, own, misfit)


def _from_raw(data: Array, shape: Shape | None, dtype: str, layout: str | None) -> Fitted:
    check_size("the file", data.shape, "uint8")
    try:
        return Fitted(_raw_elements(data, shape, dtype, layout), dtype)
    except _Misfit as misfit:
        if data.size % element_bytes(dtype):
            return Fitted(data, "uint8", str(misfit))
        return Fitted(data.view(numpy_dtype(dtype)), dtype, str(misfit))


def file_bytes(size: int, dtype: str) -> int:
    """Bytes of that many elements in a .bin file, where 4-bit types lie two to a byte."""
    return cdiv(size, 2) if BITS[dtype] == 4 else size * element_bytes(dtype)


def from_bytes(data: Array, shape: Shape, dtype: str) -> Array:
    check_size("the tensor", shape, dtype)
    try:
        return _raw_elements(data, shape, dtype, None).reshape(shape)
    except _Misfit as misfit:
        raise CaseError(f"{misfit}. Its shape and dtype are from the file's name") from None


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
        tensor = f"{dtype} {list(shape)} as {layout}" if layout else f"{dtype} {list(shape)}"
        problem = f"it has {data.size:,} bytes, but {tensor} takes {needed:,}"
        raise _Misfit(problem, *_would_fit(data.size, shape, dtype, any_dtype=True))
    nibbles = np.empty(2 * data.size, np.uint8)
    nibbles[::2], nibbles[1::2] = data & 15, data >> 4
    return nibbles[:size].view(numpy_dtype(dtype))


def _arranged(
    array: Array, shape: Shape | None, dtype: str, layout: str | None, is_table: bool
) -> Array:
    if shape is None:
        return array
    laid, name, c0 = _laid_out(shape, dtype, layout, array.shape)
    # A table's columns may be the last few axes, and a single row may be wrapped into lines.
    widths = [prod(laid[axis:]) for axis in range(len(laid))]
    folded = is_table and (array.shape[1] in widths or prod(laid) in laid)
    any_axes = folded or (name or "").startswith("FRACTAL")
    if not same_axes((array.size,) if any_axes else array.shape, laid):
        has, needs = (file_bytes(size, dtype) for size in (array.size, prod(laid)))
        raise _Misfit(
            f"it holds {list(array.shape)} ({has:,} bytes as {dtype}), but {list(laid)} "
            f"({needs:,} bytes) is expected",
            *_would_fit(has, shape, dtype, any_dtype=False),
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


def _would_fit(size_bytes: int, shape: Shape, dtype: str, any_dtype: bool) -> Iterator[str]:
    """A sentence on what else a file of that size could hold, if there is anything to say."""
    options = [name for name, size in _other_forms(shape, dtype) if size == size_bytes]
    if any_dtype:
        options[:0] = [n for width, n in _BY_WIDTH.items() if prod(shape) * width == size_bytes]
    extra, rest = divmod(size_bytes - file_bytes(prod(shape), dtype), element_bytes(dtype))
    if options and size_bytes:
        yield f"That size fits {'; or '.join(options)}"
    elif extra and not rest and BITS[dtype] >= 8:
        elements = count(abs(extra), "element")
        yield f"That is {elements} too many" if extra > 0 else f"That is {elements} too few"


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
