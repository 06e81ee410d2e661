"""Results of the vector operators on arrays.

Float add, sub, mul and div are correctly rounded. A float sum is taken in float64 and then
rounded. Integers wrap. A maximum is NaN if any of its operands is.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Arrays, Inputs, numpy_dtype
from npu_ops.core.boxes import Box, cdiv, extents, slices
from npu_ops.core.dtypes import is_float
from npu_ops.core.plan import Plan
from npu_ops.cpu.jit import flat_bytes
from npu_ops.cpu.promote import promote
from npu_ops.cpu.simd import REGISTER_BYTES
from npu_ops.cpu.threads import PIECE_BYTES, THREADS, launch, spread
from npu_ops.cpu.transpose import copy_across
from npu_ops.ops.vector.case import ReduceCase, source_box
from npu_ops.ops.vector.lanes import ELEMENTWISE, REDUCTIONS, SERVED, Cast
from npu_ops.ops.vector.loops import AT_ONCE, elementwise_kernel, reduce_kernel

PART_BYTES = 2**19  # of a long axis, summed on their own; it decides the order of adding
NUMPY_BYTES = 2**21  # less than this is done before a Python thread has woken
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
    shape, parts = extents(box), [inputs[name] for name in case.inputs]
    if shape != plan.output.shape:
        parts = [inputs[name][slices(source_box(case, name, box))] for name in case.inputs]
    result = np.empty(shape, numpy_dtype(dtype))
    if not (result.size and parts[0].size):
        result[...] = 0  # a sum of no terms
    elif isinstance(case, ReduceCase):
        _reduce_axes(case.op, case.axes, case.x.dtype, parts[0], result)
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
    x, y = parts[0], parts[-1]
    if op == "div" and x.dtype == y.dtype in (np.int16, np.int32):
        dtype = x.dtype.name
    else:
        x = promote(x, z.dtype)
        y = promote(y, z.dtype) if len(parts) > 1 else x
    if dtype in SERVED[op]:
        _elementwise(op, dtype, cast, x, y, z)
        return
    operands = [a if a.shape == z.shape else np.broadcast_to(a, z.shape) for a in (x, y)]
    ufunc: Any = np.not_equal if (op, dtype) == ("sub", "bool") else UFUNCS[op]

    def combine(at: Any) -> None:
        slabs = [operand[at] for operand in operands[: len(parts)]]
        if z.itemsize >= 8 or (dtype == "bool" and op != "exp"):  # numpy's own is as good
            ufunc(*slabs, out=z[at], casting="unsafe")
        else:
            z[at] = arrays.cast(ufunc(*(_numbers(op, slab, dtype) for slab in slabs)), dtype)

    _by_numpy(combine, z)


def _numbers(op: str, array: Array, dtype: str) -> Array:
    """Floats that our loops lack are worked out in float64, and then rounded."""
    values = arrays.numbers(array, dtype)
    if is_float(dtype) or op == "exp":
        return values.astype(np.result_type(values, np.float64), copy=False)
    return values


def _by_numpy(work: Callable[[Any], object], array: Array, skipped: tuple[int, ...] = ()) -> None:
    """For what our loops lack: `work(index)` on slabs of the array, which threads share."""
    axis = next((i for i, n in enumerate(array.shape) if n >= 4 and i not in skipped), None)

    def slab(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            work(... if axis is None else (*[slice(None)] * axis, slice(start, stop)))

    # numpy drops an axis of extent 1, and might then add in another order.
    count = 1 if axis is None else array.shape[axis]
    spread(slab, count, max(NUMPY_BYTES * count // array.nbytes, 2))


def _reduce_axes(op: str, axes: tuple[int, ...], dtype: str, x: Array, y: Array) -> None:
    if x.dtype != y.dtype == np.int64:
        op = "long_sum"
        x, dtype = (x.view(np.int8), "int8") if dtype == "bool" else (x, dtype)
    if dtype not in SERVED[op]:
        kept = y.reshape([1 if axis in axes else n for axis, n in enumerate(x.shape)])

        def fold(at: Any) -> None:
            total = UFUNCS[op].reduce(_numbers(op, x[at], dtype), axes, keepdims=True)
            kept[at] = arrays.cast(total, dtype)

        _by_numpy(fold, x, axes)
        return
    # The reduced axes are brought together where the last one is. For neighbours that is free.
    order, shape, runs = _gathered(x.shape, axes)
    _, length, _ = shape
    if runs and length // runs[1] % (AT_ONCE * REGISTER_BYTES // 4) == 0:
        _fold(op, dtype, x.reshape(runs), y)  # whole registers add up as they would in one row
        return
    if order:
        view = x.transpose(order)
        copy_across(x := np.empty(view.shape, x.dtype), view)
    _reduce(op, dtype, x.reshape(shape), y)


@lru_cache(maxsize=64)
def _gathered(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """The order of axes that joins the reduced ones, if they are apart; [outer, length, inner]
    after it; and [outer, runs, kept, length] if x ends in that pattern of reduced and kept axes."""
    stop = max(axes, default=-1) + 1
    outer = [axis for axis in range(stop) if axis not in axes]
    sizes = (prod(shape[axis] for axis in part) for part in (outer, axes, range(stop, len(shape))))
    long = [(axis in axes, extent) for axis, extent in enumerate(shape) if extent > 1]
    groups = [prod(n for _, n in group) for _, group in groupby(long, itemgetter(0))]
    is_apart = sum(reduced for reduced, _ in groupby(long, itemgetter(0))) > 1
    order = (*outer, *axes, *range(stop, len(shape))) if is_apart else ()
    runs = (1, *groups)[-4:] if is_apart and long[-1][0] and len(groups) <= 4 else ()
    return order, tuple(sizes), runs


def _elementwise(op: str, dtype: str, cast: Cast, x: Array, y: Array, z: Array) -> None:
    axes, repeated = _merged_axes(z.shape, x.shape, y.shape)
    if repeated:
        x, y = (np.tile(a.ravel(), SHORT_ROW) if a.size == repeated else a for a in (x, y))
    tensors = flat_bytes(x), flat_bytes(y), flat_bytes(z, writeable=True)
    kernel, grain = elementwise_kernel(dtype), PIECE_BYTES // z.itemsize
    launch(kernel, z.size, grain, ELEMENTWISE.index(op), int(cast), *tensors, axes)


@lru_cache(maxsize=64)
def _merged_axes(shape: tuple[int, ...], *operands: tuple[int, ...]) -> tuple[Array, int]:
    """(extent, x's stride, y's stride), innermost first. Axes that broadcast alike become one.

    Also the length of a short row that serves all rows, as an RGB scale does. The axes expect it
    repeated, so that it fills the registers.
    """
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
    table = np.array(axes + [[1, 0, 0]] * (3 - len(axes)), np.int64)
    width, height = table[:2, 0].tolist()
    if not (len(axes) == 2 and width < SHORT_ROW < height and table[0, 1:].all()):
        return table, 0
    table[0, 0], table[1, 0] = width * SHORT_ROW, cdiv(height, SHORT_ROW)
    table[1, 1:] *= SHORT_ROW
    return table, width


def _reduce(op: str, dtype: str, x: Array, y: Array) -> None:
    outer, length, inner = x.shape
    if outer > 1 or inner > WIDE_COLUMNS or x.nbytes < 2 * PART_BYTES:
        _fold(op, dtype, x, y)
        return
    # Too few results to share among threads or to fill registers: fold pieces of the axis first.
    # The pieces depend on the shape alone, so a sum is the same with any number of threads.
    side_by_side = WIDE_COLUMNS // inner if inner > 1 else 1
    rows = PART_BYTES // (side_by_side * inner * x.itemsize)
    pieces, rest = divmod(length, rows * side_by_side)
    unrounded = op == "sum" and is_float(dtype)
    parts = np.empty((pieces * side_by_side + bool(rest), inner), float if unrounded else y.dtype)
    whole = x[:, : length - rest].reshape(pieces, rows, -1)
    _fold(op, dtype, whole, parts[: pieces * side_by_side])
    if rest:
        _fold(op, dtype, x[:, -rest:], parts[-1])
    with np.errstate(all="ignore"):
        if op == "amax":
            _fold(op, dtype, parts[None], y)
        else:
            y[...] = parts.sum(0).astype(np.float32 if unrounded else y.dtype).reshape(y.shape)


def _fold(op: str, dtype: str, x: Array, y: Array) -> None:
    """x is [outer, length, inner] or [outer, runs, inner, length], and y is [outer, inner]."""
    if x.ndim == 3:
        runs, (_, length, inner) = 1, x.shape
    else:
        _, runs, inner, length = x.shape
    # Wide strips read memory in order, so columns are cut no finer than the threads need.
    columns = min(inner, max(inner // THREADS, LEAST_COLUMNS)) if runs == 1 else 1
    grain = max(PIECE_BYTES // (runs * length * x.itemsize), columns)
    tensors = flat_bytes(x), flat_bytes(y, writeable=True)
    sizes = runs, length, inner, y.dtype != x.dtype
    launch(reduce_kernel(dtype), y.size, grain, REDUCTIONS.index(op), *tensors, *sizes)
