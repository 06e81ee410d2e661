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
from npu_ops.core.boxes import Box, extents, slices
from npu_ops.core.dtypes import is_float
from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import contiguous
from npu_ops.core.plan import Plan
from npu_ops.cpu.promote import promote, rises
from npu_ops.cpu.threads import spread
from npu_ops.ops.vector.case import ReduceCase, source_box
from npu_ops.ops.vector.elementwise import Formula, combiner
from npu_ops.ops.vector.fold_jobs import Reduction
from npu_ops.ops.vector.lanes import SERVED, Cast
from npu_ops.ops.vector.reductions import reducer

NUMPY_ELEMENTS = 2**15  # fewer are done before a Python thread has woken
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


def prepare(plan: Plan[Any]) -> Callable[[Inputs], Arrays]:
    """Keeps the function for the strides that it last saw."""
    last = "y" if "y" in plan.case.inputs else "x"
    known: Any = None, None, None

    def run(inputs: Inputs) -> Arrays:
        nonlocal known
        x, y = inputs["x"], inputs[last]
        x_strides, y_strides, function = known
        if x.strides != x_strides or y.strides != y_strides:
            function = _function(plan, inputs, plan.output.shape)
            known = x.strides, y.strides, function
        return (function(x) if last == "x" else function(x, y),)

    return run


def compute(plan: Plan[Any], inputs: Inputs, box: Box, cast: Cast = Cast.NEAREST) -> Arrays:
    """Only the elementwise operators take another `cast`."""
    case = plan.case
    parts = {
        name: np.asarray(inputs[name][slices(source_box(case, name, box))]) for name in case.inputs
    }
    return (_function(plan, parts, extents(box), cast)(*parts.values()),)


def elementwise(plan: Plan[Any]) -> Callable[[Inputs], Array] | None:
    """The case's arithmetic on flat operands of one length; None for a reduction."""

    def arithmetic(operands: Inputs) -> Array:
        parts = [operands[name] for name in plan.case.inputs]
        return _function(plan, operands, parts[0].shape)(*parts)

    return None if isinstance(plan.case, ReduceCase) else arithmetic


def _function(
    plan: Plan[Any], inputs: Inputs, shape: tuple[int, ...], cast: Cast = Cast.NEAREST
) -> Callable[..., Array]:
    """From operands that are laid out as these are, to a result of this shape."""
    case, op, dtype = plan.case, plan.case.op, plan.output.dtype
    parts = [inputs[name] for name in case.inputs]
    dtypes = tuple(tensor.dtype for tensor in case.inputs.values())
    if not (prod(shape) and parts[0].size):
        return lambda *_: np.zeros(shape, numpy_dtype(dtype))  # a sum of no terms
    if any(part.dtype != numpy_dtype(own) for part, own in zip(parts, dtypes, strict=True)):
        raise CaseError("an input's dtype is not the plan's")  # the loops trust it
    has_loop = dtype in SERVED[op] and all(own == dtype or rises(own, dtype) for own in dtypes)
    shapes, strides = tuple(part.shape for part in parts), tuple(part.strides for part in parts)
    if isinstance(case, ReduceCase):
        reduction = Reduction(op, dtypes[0], dtype, shapes[0], strides[0], case.axes)
        return reducer(reduction, shape) if has_loop else partial(_numpy_reduce, reduction, shape)
    formula = Formula(op, dtypes, dtype, cast)
    if has_loop:
        return combiner(formula, shape, shapes, strides)
    return partial(_numpy_combine, formula, shape)


def _numpy_combine(formula: Formula, shape: tuple[int, ...], *parts: Array) -> Array:
    """Operands are first cast to the result's dtype, as aclnn does."""
    op, dtype = formula.op, formula.dtype
    z = np.empty(shape, numpy_dtype(dtype))
    operands = [np.broadcast_to(promote(contiguous(x), z.dtype), shape).reshape(-1) for x in parts]

    def combine(start: int, stop: int) -> None:
        slabs, out = [operand[start:stop] for operand in operands], z.reshape(-1)[start:stop]
        with np.errstate(all="ignore"):
            if z.itemsize >= 8 or (dtype == "bool" and op != "exp"):  # numpy's own is as good
                UFUNCS[op](*slabs, out=out, casting="unsafe")
            else:
                out[:] = arrays.cast(UFUNCS[op](*(_numbers(op, x, dtype) for x in slabs)), dtype)

    spread(combine, z.size, NUMPY_ELEMENTS)
    return z


def _numpy_reduce(reduction: Reduction, shape: tuple[int, ...], x: Array) -> Array:
    op, source, target = reduction[:3]
    with np.errstate(all="ignore"):
        total = UFUNCS[op].reduce(_numbers(op, contiguous(x), source), reduction.axes)
    return arrays.cast(total, target).reshape(shape)


def _numbers(op: str, array: Array, dtype: str) -> Array:
    """Floats that our loops lack are worked out in float64, and then rounded."""
    values = arrays.numbers(array, dtype)
    if is_float(dtype) or op == "exp":
        return values.astype(np.result_type(values, np.float64), copy=False)
    return values
