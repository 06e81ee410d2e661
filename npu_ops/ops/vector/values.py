"""Results of the vector operators on arrays.

Float add, sub, mul and div are correctly rounded. A float sum is taken in float64 and then
rounded. Integers wrap. A maximum is NaN if any of its operands is.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs, numpy_dtype
from npu_ops.core.boxes import Box, cdiv, extents, slices
from npu_ops.core.dtypes import is_float
from npu_ops.core.plan import Plan
from npu_ops.cpu.threads import launch
from npu_ops.ops.vector.case import ReduceCase, source_box
from npu_ops.ops.vector.lanes import ELEMENTWISE, REDUCTIONS, SERVED, Cast
from npu_ops.ops.vector.loops import elementwise_kernel, reduce_kernel

GRAIN_BYTES = 2**19  # less than this is done before another thread has woken
SHORT_ROW = 128
WIDE_COLUMNS = 512  # narrow rows are folded side by side, up to this width
LEAST_COLUMNS = 64  # of a thread's strip, so that no two threads read the same cache lines
UFUNCS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "exp": np.exp,
    "sum": np.add,
    "amax": np.maximum,
}


def compute(plan: Plan[Any], inputs: Inputs, box: Box, cast: Cast = Cast.NEAREST) -> Arrays:
    """Only the elementwise operators take another `cast`."""
    case, dtype = plan.case, plan.output.dtype
    parts = [inputs[name][slices(source_box(case, name, box))] for name in case.inputs]
    result = np.empty(extents(box), numpy_dtype(dtype))
    if not all(part.size for part in (result, *parts)):
        result[...] = 0  # a sum of no terms
    elif isinstance(case, ReduceCase):
        _reduce_axes(case, dtype, parts[0], result)
    else:
        _combine(case.op, dtype, cast, parts, result)
    return (result,)


def elementwise(plan: Plan[Any]) -> Callable[[Inputs], Array] | None:
    """The case's arithmetic on flat operands of one length; None for a reduction."""

    def arithmetic(operands: Inputs) -> Array:
        parts = [operands[name] for name in plan.case.inputs]
        result = np.empty(parts[0].size, numpy_dtype(plan.output.dtype))
        if result.size:
            _combine(plan.case.op, plan.output.dtype, Cast.NEAREST, parts, result)
        return result

    return None if isinstance(plan.case, ReduceCase) else arithmetic


def _combine(op: str, dtype: str, cast: Cast, parts: list[Array], z: Array) -> None:
    """Operands are first cast to the result's dtype, as aclnn does; div's loop does it itself."""
    if op == "div" and parts[0].dtype == parts[1].dtype in (np.int16, np.int32):
        dtype = parts[0].dtype.name
    else:
        parts = [part if part.dtype == z.dtype else arrays.cast(part, dtype) for part in parts]
    if dtype in SERVED[op]:
        _elementwise(op, dtype, cast, parts[0], parts[-1], z)
    elif z.itemsize >= 8:  # numpy's own arithmetic is as good, and needs no copies
        with np.errstate(all="ignore"):
            UFUNCS[op](*parts, out=z, casting="unsafe")
    else:
        z[...] = _by_numpy(UFUNCS[op], parts, dtype, dtype)


def _by_numpy(function: Any, parts: list[Array], source: str, dtype: str) -> Array:
    """For the dtypes that our loops lack. Floats are worked out in float64, then rounded."""
    values = [arrays.numbers(part, source) for part in parts]
    if is_float(dtype) or function is np.exp:
        values = [each.astype(np.result_type(each, np.float64), copy=False) for each in values]
    # numpy does not subtract truth values
    values = [each.view(np.int8) if each.dtype == bool else each for each in values]
    with np.errstate(all="ignore"):
        return arrays.cast(function(*values), dtype)


def _reduce_axes(case: ReduceCase, dtype: str, x: Array, y: Array) -> None:
    axes = case.axes
    if dtype != case.x.dtype or dtype not in SERVED[case.op]:
        fold = partial(UFUNCS[case.op].reduce, axis=axes)
        y[...] = _by_numpy(fold, [x], case.x.dtype, dtype).reshape(y.shape)
        return
    # The reduced axes are brought together where the last one is. For neighbours that is free.
    stop = max(axes, default=-1) + 1
    outer = [axis for axis in range(stop) if axis not in axes]
    x = x.transpose(*outer, *axes, *range(stop, x.ndim))
    _reduce(case, x.reshape(prod(x.shape[: len(outer)]), -1, prod(x.shape[stop:])), y)


def _bytes(array: Array, writeable: bool = False) -> Array:
    """One array type for every dtype, rank and source, so that a kernel compiles once."""
    flat = array.ravel().view(np.uint8)
    flat.flags.writeable = writeable
    return flat


def _elementwise(op: str, dtype: str, cast: Cast, x: Array, y: Array, z: Array) -> None:
    axes = _merged_axes(z.shape, x.shape, y.shape)
    width, height = axes[:2, 0]
    if len(axes) == 2 and width < SHORT_ROW < height and axes[0, 1:].all():
        # One short row serves all rows, as for an RGB scale: repeated, it fills the registers.
        x, y = (np.tile(a.ravel(), SHORT_ROW) if a.size == width else a for a in (x, y))
        axes[0, 0], axes[1, 0] = width * SHORT_ROW, cdiv(height, SHORT_ROW)
        axes[1, 1:] *= SHORT_ROW
    x_bytes = _bytes(x)
    tensors = x_bytes, x_bytes if y is x else _bytes(y), _bytes(z, writeable=True)
    grain = GRAIN_BYTES // z.itemsize
    launch(
        elementwise_kernel(dtype), z.size, grain, ELEMENTWISE.index(op), cast.value, *tensors, axes
    )


def _merged_axes(shape: tuple[int, ...], *operands: tuple[int, ...]) -> Array:
    """(extent, x's stride, y's stride), innermost first. Axes that broadcast alike become one."""
    axes: list[list[int]] = []
    pitches = [1, 1]
    for back, extent in enumerate(reversed(shape), start=1):
        if extent == 1:
            continue
        moves = [back <= len(operand) and operand[-back] > 1 for operand in operands]
        if axes and moves == [stride > 0 for stride in axes[-1][1:]]:
            axes[-1][0] *= extent
        else:
            axes.append([extent, pitches[0] * moves[0], pitches[1] * moves[1]])
        pitches = [pitch * extent if m else pitch for pitch, m in zip(pitches, moves, strict=True)]
    return np.array(axes + [[1, 0, 0]] * (2 - len(axes)), np.int64)


def _reduce(case: ReduceCase, x: Array, y: Array) -> None:
    outer, length, inner = x.shape
    if outer > 1 or inner > WIDE_COLUMNS or x.nbytes < 2 * GRAIN_BYTES:
        _fold(case, x, y)
        return
    # Too few results to share among threads or to fill registers: fold pieces of the axis first.
    # The pieces depend on the shape alone, so a sum is the same with any number of threads.
    side_by_side = WIDE_COLUMNS // inner if inner > 1 else 1
    rows = GRAIN_BYTES // (side_by_side * inner * x.itemsize)
    pieces, rest = divmod(length, rows * side_by_side)
    unrounded = case.op == "sum" and is_float(case.x.dtype)
    parts = np.empty((pieces * side_by_side + bool(rest), inner), float if unrounded else x.dtype)
    _fold(case, x[:, : length - rest].reshape(pieces, rows, -1), parts[: pieces * side_by_side])
    if rest:
        _fold(case, x[:, -rest:], parts[-1])
    if unrounded:
        with np.errstate(all="ignore"):
            y[...] = parts.sum(0).astype(np.float32).reshape(y.shape)
    else:
        _fold(case, parts[None], y)


def _fold(case: ReduceCase, x: Array, y: Array) -> None:
    """Over the middle one of x's three axes."""
    _, length, inner = x.shape
    grain = max(GRAIN_BYTES // (length * x.itemsize), min(inner, LEAST_COLUMNS))
    arguments = REDUCTIONS.index(case.op), _bytes(x), _bytes(y, writeable=True), length, inner
    launch(reduce_kernel(case.x.dtype), y.size, grain, *arguments, y.dtype != x.dtype)
