"""Arrays as they are handed over, brought to the shape and dtype of the case. Nothing is silent."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import unravel, whole
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import BITS, element_bytes, is_float, is_integer
from npu_ops.core.errors import CaseError
from npu_ops.core.operator import Fault
from npu_ops.core.words import count
from npu_ops.verification import mistyped
from npu_ops.verification.comparing import IDENTICAL, Tolerance, differs, mark
from npu_ops.verification.forms import forms
from npu_ops.verification.mistyped import coarser_rounding, convert
from npu_ops.verification.report import Cause

PROBE = 512


class Arrival(NamedTuple):
    array: Array
    note: str = ""  # a harmless liberty that we took
    form: str = ""  # the wrong form that it came in, which fails it
    cause: Cause | None = None  # exact if it leaves nothing to explain, whatever the mismatches
    slack: Tolerance | None = None  # the rounding that the wrong dtype brought


class Reading(NamedTuple):
    at: Callable[[Array], Array]  # the values at some flat positions
    whole: Callable[[], Array]
    form: str
    id: str
    advice: str
    slack: Tolerance | None = None


def _as_array(data: ArrayLike, output: Output, label: str) -> tuple[Array, str]:
    """A contiguous array, and the dtype that its elements stand for."""
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CaseError(f"{label} is not an array: {error}") from None
    wanted = arrays.numpy_dtype(output.dtype)
    if isinstance(data, list | tuple | int | float) and array.dtype.kind in "biufc":
        array = np.asarray(arrays.cast(array, output.dtype))
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    as_bits = array.dtype.name.startswith("void") or (
        array.dtype.kind in "iu" and is_float(output.dtype) and wanted.itemsize <= 2
    )
    if array.dtype == wanted or (as_bits and array.itemsize == wanted.itemsize):
        return array.view(wanted), output.dtype
    if array.dtype == np.uint8 and array.size == prod(output.shape) * wanted.itemsize != 0:
        return array.reshape(-1).view(wanted), output.dtype
    if array.dtype.name not in BITS:
        raise CaseError(f"{label} has dtype {array.dtype}, which holds no numbers that we know")
    return array, array.dtype.name


def _misfit(label: str, array: Array, dtype: str, output: Output) -> CaseError:
    size = prod(output.shape)
    return CaseError(
        f"{label} is {dtype} {list(array.shape)}, {count(array.size, 'element')} in "
        f"{count(array.nbytes, 'byte')}, but the case says {output.dtype} {list(output.shape)}, "
        f"{size:,} in {count(size * element_bytes(output.dtype), 'byte')}"
    )


def receive_golden(data: ArrayLike, output: Output) -> Arrival:
    """A golden may be flat, and of higher precision than the output."""
    label = f"the golden of {output.name}"
    array, dtype = _as_array(data, output, label)
    squeezed = [
        [extent for extent in shape if extent != 1] for shape in (array.shape, output.shape)
    ]
    if array.size != prod(output.shape) or (len(squeezed[0]) > 1 and squeezed[0] != squeezed[1]):
        raise _misfit(label, array, dtype, output)
    if dtype == output.dtype:
        return Arrival(array.reshape(output.shape))
    note = f"The golden of {output.name} is {dtype}; it was cast to {output.dtype}."
    return Arrival(convert(array, dtype, output.dtype).reshape(output.shape), note)


def _resized(
    array: Array, output: Output, noise: Tolerance, faults: Iterable[Fault]
) -> Arrival | None:
    """The output of one of the operator's faults that change its size, if this is one."""
    size = prod(output.shape)
    for fault in faults:
        if not fault.shape or prod(fault.shape) != array.size:
            continue
        if not mark(array, fault.compute(whole(fault.shape))[0], output.dtype, noise).count:
            fitted = "cut" if array.size > size else "filled with zeros"
            form = f"with {count(array.size, 'element')}, and was {fitted} to the case's {size:,}"
            values = mistyped.reinterpret(array, output.dtype, size).reshape(output.shape)
            return Arrival(values, "", form, Cause(fault.id, True, fault.message, fault.advice))
    return None


def receive(
    data: ArrayLike, output: Output, golden: Array, noise: Tolerance, faults: Iterable[Fault]
) -> Arrival:
    """An output of another dtype or size is read in whichever way agrees best with the golden."""
    name, shape, wanted = output
    array, dtype = _as_array(data, output, name)
    if array.size == golden.size:
        reshaped = array.ndim > 1 and array.shape != shape
        note = f"{name} has shape {list(array.shape)}; it was read as {list(shape)}." * reshaped
        if dtype == wanted:
            return Arrival(array.reshape(shape), note)
        if not is_integer(dtype) and is_float(wanted) and BITS[dtype] > BITS[wanted]:
            narrow = convert(array, dtype, wanted)
            if not mark(array, convert(narrow, wanted, dtype), dtype, IDENTICAL).count:
                note = f"{name} is {dtype}, but holds only {wanted} values: read as widened."
                return Arrival(narrow.reshape(shape), note)
    elif dtype == wanted and (resized := _resized(array, output, noise, faults)):
        return resized
    at = np.linspace(0, golden.size, min(golden.size, PROBE), endpoint=False, dtype=np.int64)

    def agreement(reading: Reading) -> float:
        off = differs(reading.at(at), golden.reshape(-1)[at], wanted, reading.slack or noise)
        return float(1 - off.mean()) if at.size else 1.0

    best = max(_readings(array.reshape(-1), dtype, output, noise), key=agreement, default=None)
    if best is None or (array.size != golden.size and agreement(best) < 0.5):
        raise _misfit(name, array, dtype, output)
    message = f"{name} was written {best.form}, but the case says row-major {wanted} {list(shape)}."
    cause = Cause(best.id, False, message, best.advice)
    return Arrival(best.whole().reshape(shape), "", best.form, cause, best.slack)


def _converted(flat: Array, source: str, target: str, at: Array | slice = slice(None)) -> Array:
    return convert(flat[at], source, target)


def _readings(flat: Array, dtype: str, output: Output, noise: Tolerance) -> Iterator[Reading]:
    size, wanted = prod(output.shape), output.dtype
    for other in dict.fromkeys([dtype, wanted, *mistyped.CONFUSED.get(wanted, ())]):
        if flat.nbytes == size * element_bytes(other):
            read = partial(_converted, flat.view(arrays.numpy_dtype(other)), other, wanted)
            form = f"as {other}" if other != wanted else f"as {other} bits labelled {dtype}"
            slack = coarser_rounding(wanted, other, noise) if not is_integer(wanted) else noise
            yield Reading(read, read, form, "wrong_dtype", mistyped.ADVICE, slack)
    for each in forms(output.shape, wanted) if dtype == wanted and size else ():
        if flat.size == each.size:
            at = partial(_stored_at, flat, each.offsets, output.shape)
            yield Reading(at, partial(each.load, flat), each.words, each.id, each.advice)


def _stored_at(
    flat: Array, offsets: Callable[[tuple[Array, ...]], Array], shape: tuple[int, ...], at: Array
) -> Array:
    return flat.take(offsets(unravel(at, shape)))
