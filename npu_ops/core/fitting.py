"""Bringing a tensor to the shape and dtype of a case. Each liberty taken is put in a remark."""

from math import prod
from numbers import Complex
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import PIECE, Array
from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import BITS, CODED, element_bytes, is_float, is_integer
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count

Shape = tuple[int, ...]
_PLAIN = (list, tuple, int, float, complex)  # Python's numbers, which have no dtype


class Fitted(NamedTuple):
    array: Array
    dtype: str  # of `array`
    misfit: str = ""  # why it is not the tensor that was asked for; empty if it is
    remarks: tuple[str, ...] = ()


def exactly(name: str, data: ArrayLike, shape: Shape, dtype: str) -> Array:
    """`data` as a contiguous array of that shape and dtype. Only plain lists are converted."""
    array, wanted = _as_array(name, data, dtype), arrays.numpy_dtype(dtype)
    if array.shape != shape:
        raise CaseError(f"{name} has shape {list(array.shape)}, but the case says {list(shape)}")
    if array.dtype != wanted:
        raise CaseError(f"{name} has dtype {array.dtype}, but the case needs {wanted}")
    return array


def fit(name: str, data: ArrayLike, shape: Shape, dtype: str) -> Fitted:
    """An output may be flat, raw bytes, bit patterns or widened. No value is changed.

    One that does not fit comes back as it is, with the reason.
    """
    found = _typed(name, _as_array(name, data, dtype), shape, dtype)
    if found.dtype != dtype:
        array = found.array
        halves = _as_bits(name, array, found.dtype, dtype) if dtype == "float16" else None
        found = halves or _narrowed(name, array, found.dtype, dtype) or found
    if found.dtype == dtype and same_axes(found.array.shape, shape):
        return found._replace(array=found.array.reshape(shape))
    return found._replace(misfit=_misfit(name, found, shape, dtype))


def fit_golden(name: str, data: ArrayLike, shape: Shape, dtype: str) -> Fitted:
    """A golden may also be of another dtype, if casting it does no more than round floats."""
    label = f"the golden of {name}"
    listed = isinstance(data, _PLAIN) and is_float(dtype)
    found = _typed(label, _as_array(label, data, "float64" if listed else dtype), shape, dtype)
    if not same_axes(found.array.shape, shape):
        raise CaseError(_misfit(label, found, shape, dtype))
    array = found.array.reshape(shape)
    if found.dtype == dtype:
        return found._replace(array=array)
    cast, lost = cast_checked(array, found.dtype, dtype)
    remarks = [] if listed else [f"The golden of {name} is {found.dtype}; it was cast to {dtype}."]
    if lost.values:
        index = [int(i) for i in np.unravel_index(lost.first, shape)]
        was, now = array.flat[lost.first], arrays.numbers(cast.reshape(-1)[[lost.first]], dtype)[0]
        change = (
            f"{dtype} cannot hold {count(lost.values, 'value')} of {label}: "
            f"{was!s} at {index} would become {now!s}."
        )
        if not is_float(dtype) or "complex" in found.dtype:
            raise CaseError(f"{change} Round and clamp the golden as the kernel should")
        remarks.append(f"{change} It is judged as that.")
    return Fitted(cast, dtype, "", tuple(remarks))


def same_axes(found: Shape, shape: Shape) -> bool:
    """A flat array of that size, or that shape with axes of 1 added or dropped."""
    extents, wanted = ([extent for extent in each if extent != 1] for each in (found, shape))
    return prod(found) == prod(shape) and (len(extents) <= 1 or extents == wanted)


def carried(name: str, array: Array, own: str, dtype: str) -> Fitted | None:
    """The tensor, where `own` is just how numpy or PyTorch carry a dtype that they lack."""
    if own == dtype or (own == "uint8" and dtype in CODED):
        return Fitted(array, dtype)
    if {own, dtype} == {"int64", "uint64"} and not (array.view(np.int64) < 0).any():
        return Fitted(array.view(dtype), dtype)
    if (own, dtype) == ("float32", "bfloat16"):
        return _narrowed(name, array, own, dtype)
    return None if dtype == "float16" else _as_bits(name, array, own, dtype)


class Lost(NamedTuple):
    values: int
    first: int  # a flat position


def cast_checked(array: Array, own: str, dtype: str, underflow: bool = True) -> tuple[Array, Lost]:
    """The cast, and the values that it changes by more than a float's rounding.

    Those are 300 or 0.9 as int8, 1j as a real, and 1e6 as float16; with `underflow`, 1e-9 too.
    """
    flat, result = array.reshape(-1), np.empty(array.size, arrays.numpy_dtype(dtype))
    total, first = 0, 0
    for start in range(0, flat.size, PIECE):
        values = arrays.numbers(flat[start : start + PIECE], own)
        real = values if "complex" in dtype else values.real
        piece = result[start : start + PIECE] = arrays.cast(real, dtype)
        back = arrays.numbers(piece, dtype)
        if is_float(dtype) or "complex" in dtype:
            lost = np.isfinite(real) != np.isfinite(back)
            lost |= underflow and (back == 0) & (real != 0)
        else:
            lost = back != real
        if "complex" in own and "complex" not in dtype:
            lost |= values.imag != 0
        if here := int(np.count_nonzero(lost)):
            total, first = total + here, first if total else start + int(lost.argmax())
    return result.reshape(array.shape), Lost(total, first)


def _as_array(name: str, data: ArrayLike, dtype: str) -> Array:
    """Contiguous, in this machine's byte order. Python's numbers take `dtype`."""
    if isinstance(data, _PLAIN):
        data = _from_numbers(name, arrays.as_array(name, data, object), dtype)
    array = arrays.as_array(name, data)
    return np.asarray(array, array.dtype if array.dtype.isnative else array.dtype.name, order="C")


def _from_numbers(name: str, cells: Array, dtype: str) -> Array:
    if dtype.startswith("complex") and all(isinstance(cell, Complex) for cell in cells.flat):
        return cells.astype(dtype)
    try:
        tensor = Tensor.parse({"shape": cells.shape, "dtype": dtype, "values": list(cells.flat)})
    except CaseError as error:
        raise CaseError(f"{name}.{error}") from None
    return np.asarray(arrays.inline(name, tensor))


def _typed(name: str, array: Array, shape: Shape, dtype: str) -> Fitted:
    """As `dtype` where that changes no value; else in its own."""
    wanted, own = arrays.numpy_dtype(dtype), array.dtype.name
    if own.startswith("void") and not array.dtype.names and array.itemsize == wanted.itemsize:
        return Fitted(array.view(wanted), dtype)
    if own not in BITS:
        raise CaseError(f"{name} has dtype {array.dtype}, which holds no numbers that we know")
    if own == "uint8" and prod(shape) < array.size == prod(shape) * wanted.itemsize:
        remark = f"The uint8 values of {name} were read as the raw bytes of {dtype}."
        return Fitted(array.reshape(-1).view(wanted), dtype, "", (remark,))
    return carried(name, array, own, dtype) or Fitted(array, own)


def _as_bits(name: str, array: Array, own: str, dtype: str) -> Fitted | None:
    if not (is_integer(own) and is_float(dtype) and BITS[own] == 8 * element_bytes(dtype) <= 16):
        return None
    remark = f"The {own} values of {name} were read as {dtype} bit patterns."
    return Fitted(array.view(arrays.numpy_dtype(dtype)), dtype, "", (remark,))


def _narrowed(name: str, array: Array, own: str, dtype: str) -> Fitted | None:
    if not (is_float(own) and is_float(dtype) and BITS[own] > BITS[dtype]):
        return None
    flat, narrow = array.reshape(-1), np.empty(array.size, arrays.numpy_dtype(dtype))
    for start in range(0, flat.size, PIECE):
        values = arrays.numbers(flat[start : start + PIECE], own)
        piece = narrow[start : start + PIECE] = arrays.cast(values, dtype)
        if ((arrays.numbers(piece, dtype) != values) & ~np.isnan(values)).any():
            return None
    remark = f"The {own} values of {name} are all {dtype} values, and were read as widened."
    return Fitted(narrow.reshape(array.shape), dtype, "", (remark,))


def _misfit(name: str, found: Fitted, shape: Shape, dtype: str) -> str:
    array, size = found.array, prod(shape)
    return (
        f"{name} is {found.dtype} {list(array.shape)}, {count(array.size, 'element')} in "
        f"{count(array.nbytes, 'byte')}, but the case says {dtype} {list(shape)}, "
        f"{size:,} in {count(size * element_bytes(dtype), 'byte')}"
    )
