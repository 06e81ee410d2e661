"""An output of another dtype, size or shape than the case's, read as the kernel meant it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import whole
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.fitting import Fitted, same_axes
from npu_ops.core.operator import Fault
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.verification.causes import dtypes
from npu_ops.verification.comparing import Tolerance, convert, differs, mark
from npu_ops.verification.report import Cause
from npu_ops.verification.storage import storages

PROBE = 512


class Received(NamedTuple):
    array: Array  # in the case's shape and dtype
    misfit: str = ""  # says in which wrong form it came, which fails it
    cause: Cause | None = None  # exact if it leaves nothing to explain, whatever the mismatches
    slack: Tolerance | None = None  # the rounding that the wrong dtype brought


class _Decoding(NamedTuple):
    at: Callable[[Array], Array]  # the values at some flat positions
    whole: Callable[[], Array]
    misfit: str
    cause: Cause
    slack: Tolerance | None = None


def receive(
    fitted: Fitted, plan: Plan[Any], golden: Array, noise: Tolerance, faults: Iterable[Fault]
) -> Received:
    """An output that does not fit is read in whichever way agrees best with the golden."""
    array, (_, shape, wanted) = fitted.array, plan.output
    if not fitted.misfit:
        return Received(array)
    if fitted.dtype == wanted and (resized := _resized(array, plan.output, noise, faults)):
        return resized
    at = np.linspace(0, golden.size, min(golden.size, PROBE), endpoint=False, dtype=np.int64)

    def agreement(each: _Decoding) -> float:
        off = differs(each.at(at), golden.reshape(-1)[at], wanted, each.slack or noise, at)
        return float(1 - off.mean()) if at.size else 1.0

    best = max(_decodings(fitted, plan, noise), key=agreement, default=None)
    if best is None or (not same_axes(array.shape, shape) and agreement(best) < 0.5):
        raise CaseError(fitted.misfit)
    return Received(best.whole().reshape(shape), best.misfit, best.cause, best.slack)


def _resized(
    array: Array, output: Output, noise: Tolerance, faults: Iterable[Fault]
) -> Received | None:
    """The output of one of the operator's faults that change its shape, if this is one."""
    size, noise = prod(output.shape), noise._replace(allowance=None)
    for fault in faults:
        if not fault.shape or prod(fault.shape) != array.size:
            continue
        if not mark(array, fault.compute(whole(fault.shape))[0], output.dtype, noise).count:
            misfit = (
                f"{output.name} came with {count(array.size, 'element')}, where the case has "
                f"{list(output.shape)}. It is judged as cut or filled to that size."
            )
            values = dtypes.reinterpret(array, output.dtype, size).reshape(output.shape)
            return Received(values, misfit, Cause(fault.id, True, fault.message, fault.advice))
    return None


def _converted(flat: Array, source: str, target: str, at: Array | slice = slice(None)) -> Array:
    return convert(flat[at], source, target)


def _decodings(fitted: Fitted, plan: Plan[Any], noise: Tolerance) -> Iterator[_Decoding]:
    flat, dtype, (name, shape, wanted) = fitted.array.reshape(-1), fitted.dtype, plan.output
    size, expected = prod(shape), f"row-major {wanted} {list(shape)}"

    def as_dtype(other: str, misfit: str, message: str) -> _Decoding:
        read = partial(_converted, dtypes.reinterpret(flat, other, size), other, wanted)
        cause = Cause("wrong_dtype", False, message, dtypes.ADVICE)
        return _Decoding(read, read, misfit, cause, dtypes.slack(wanted, other, noise))

    # An array of another shape is never read as flat: 3x2 is not 2x3.
    flat_enough = flat.size != size or same_axes(fitted.array.shape, shape)
    for other in dict.fromkeys([dtype, *dtypes.CONFUSED.get(wanted, ())]) if flat_enough else ():
        if flat.nbytes == size * element_bytes(other):
            misfit = f"{name} came as {other}, and is judged as read that way."
            message = f"{name} was written as {other}, but the case says {expected}."
            yield as_dtype(other, misfit, message)
    if dtype != wanted and flat_enough and flat.nbytes >= size * element_bytes(wanted):
        message = f"{name} was written as {wanted}, as the case says, but was read as {dtype}."
        misfit = f"{name} came as {wanted} bits labelled {dtype}, and is judged as {wanted}."
        yield as_dtype(wanted, misfit, message)
    for each in storages(plan, shape, wanted) if dtype == wanted and size else ():
        if flat.size == each.size:
            message = f"{name} was written in {each.name}, but the case says {expected}."
            misfit = f"{name} came in {each.name}, and is judged as read that way."
            cause = Cause(each.id, False, message, each.advice)
            read = partial(each.read, shape, flat)
            yield _Decoding(read, partial(each.load, flat), misfit, cause)
