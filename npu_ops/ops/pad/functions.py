"""`npu_ops.pad`: the operator as a function of arrays."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core.arrays import Array, as_array
from npu_ops.core.case import number
from npu_ops.core.decisions import Draft
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import MAX_RANK, MAX_TENSOR_BYTES, NO_VALUES, CaseError, Refused
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.constant import constant
from npu_ops.ops.pad.dispatch import dispatch
from npu_ops.ops.pad.geometry import MODES, Axis, axes_of, within_limits
from npu_ops.ops.pad.values import Padder, padder, repeated

_LISTS = (list, tuple)


def pad(
    x: ArrayLike,
    paddings: int | Sequence[int] | Sequence[Sequence[int]] | Array,
    mode: str = "constant",
    value: complex = 0,
    paddings_contiguous: bool = True,
) -> Array:
    """Pad x as PadV3 does, or crop it where a pad is negative.

    `paddings` starts at axis 0: `before, after` for each axis in turn (flat or as pairs), or all
    the befores and then all the afters if `paddings_contiguous` is false. The modes are constant,
    edge, reflect, symmetric and circular.

    pad([1, 2, 3, 4], [2, 1], "reflect") is [3, 2, 1, 2, 3, 4, 3].
    """
    x = as_array("x", x)
    if type(value) is int:
        fill = _fill(x.dtype, value)
    else:
        is_complex = x.dtype.kind == "c" and isinstance(value, complex | np.complexfloating)
        value = complex(value) if is_complex else _real(value)
        fill = _fill(x.dtype, value, repr(value))
    pads, apply = _flat(paddings, x.ndim, paddings_contiguous), None
    if _are_ints(pads) and type(mode) is str and type(paddings_contiguous) is bool:
        apply = _plain_padder(x.shape, x.strides, x.itemsize, mode, paddings_contiguous, *pads)
    if apply is None:
        apply = _sized_padder(
            _judged(x, pads, mode, paddings_contiguous), mode, x.strides, x.itemsize
        )
    return apply(x, fill)


def _flat(paddings: Any, rank: int, pairs: bool) -> Any:
    """The usual forms as one list. Whatever else passes through, to be refused by name."""
    if isinstance(paddings, np.ndarray | np.integer):
        paddings = paddings.tolist()
    if type(paddings) is int:
        return (paddings,) * (2 * rank)
    if pairs is True and isinstance(paddings, _LISTS) and all(map(_is_pair, paddings)):
        return [pad for pair in paddings for pad in pair]
    return paddings


def _is_pair(item: Any) -> bool:
    return len(item) == 2 if isinstance(item, _LISTS) else getattr(item, "shape", ()) == (2,)


def _are_ints(pads: Any) -> bool:
    return isinstance(pads, _LISTS) and set(map(type, pads)) == {int}


def _real(value: Any) -> float:
    try:
        return number(value)
    except CaseError as error:
        raise CaseError(f"value: {error}") from None


@lru_cache(maxsize=64, typed=True)
def _fill(dtype: np.dtype[Any], value: complex, spelling: str = "") -> Array:
    """`spelling` keeps the two zeros apart in the cache, where they would be equal as keys."""
    if dtype.hasobject or not dtype.itemsize:
        raise CaseError(f"x has dtype {dtype}, but a pad needs elements that are plain bytes")
    if dtype.name in BITS and not isinstance(value, complex):
        return repeated(constant(_real(value), dtype.name).astype(dtype))
    try:
        return repeated(np.array(value).astype(dtype) if value or spelling else np.zeros((), dtype))
    except (OverflowError, TypeError, ValueError):
        raise CaseError(f"value: {dtype} cannot hold {value}") from None


@lru_cache(maxsize=256)
def _plain_padder(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    item_bytes: int,
    mode: str,
    pairs: bool,
    *pads: int,
) -> Padder | None:
    """For a call that is plainly in order. Any other is the plan's to judge."""
    if mode not in MODES or not 2 * len(shape) == len(pads) <= 2 * MAX_RANK:
        return None
    axes = axes_of(shape, pads, pairs)
    if not all(within_limits(axis, mode) for axis in axes):
        return None
    return _sized_padder(axes, mode, strides, item_bytes)


def _sized_padder(
    axes: Sequence[Axis], mode: str, strides: tuple[int, ...], item_bytes: int
) -> Padder:
    shape = [axis.out for axis in axes]
    if prod(filter(None, shape)) * item_bytes > MAX_TENSOR_BYTES:
        raise CaseError(f"an output of {shape} is past the limit of 4 GiB a tensor")
    return padder(axes, mode, strides, item_bytes)


def _judged(x: Array, paddings: Any, mode: str, pairs: bool) -> tuple[Axis, ...]:
    tensor = {"shape": x.shape, "dtype": x.dtype.name if x.dtype.name in BITS else "uint8"}
    given = {"paddings": paddings, "mode": mode, "paddings_contiguous": pairs}
    case = PadCase.parse({"op": "pad", "x": tensor, **given})
    found = dispatch(case, Draft())
    if not found.has_values:
        raise Refused(NO_VALUES, found.broken[0].message)
    return case.axes
