"""Ways to get a vector operator's arithmetic wrong, each with the output that it would give."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, bits, cast, numbers
from npu_ops.core.boxes import Box, extents, size, slices
from npu_ops.core.dtypes import is_integer
from npu_ops.core.operator import Fault, Terms
from npu_ops.core.plan import Plan
from npu_ops.cpu.promote import promote
from npu_ops.ops.vector import values
from npu_ops.ops.vector.case import ReduceCase, source_box
from npu_ops.ops.vector.elementwise import Formula, combiner
from npu_ops.ops.vector.lanes import SERVED, Cast
from npu_ops.ops.vector.routes import COMPLEX

_FORMULAS = {
    "add": "{} plus {}",
    "sub": "{} minus {}",
    "mul": "{} multiplied by {}",
    "div": "{} divided by {}",
    "maximum": "the maximum of {} and {}",
    "minimum": "the minimum of {} and {}",
}
_UFUNCS = values.UFUNCS | {"minimum": np.minimum}
LOOP_ELEMENTS = 2**20  # fewer are not worth assembling another operator's loop for

Compute = Callable[[Box], Arrays]


def terms(plan: Plan[Any], inputs: Inputs) -> Terms | None:
    """Only a sum is rounded more than once."""
    case, x = plan.case, inputs["x"]
    if case.op != "sum":
        return None

    def norms() -> Array:
        axes, values = list(range(x.ndim)), np.abs(x) if case.x.dtype in COMPLEX else x
        kept = [axis for axis in axes if axis not in case.axes]
        squares = np.einsum(values, axes, values, axes, kept, dtype=np.float64, casting="unsafe")
        return np.asarray(np.sqrt(squares))

    return Terms(prod(x.shape[axis] for axis in case.axes), norms)


def faults(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    dtype = plan.output.dtype
    if dtype in ("bool", "int64", "float64", *COMPLEX) or not all(a.size for a in inputs.values()):
        return  # the variants are worked out in float32 or float64, which cannot hold these
    if "max" in plan.case.op:
        yield from _maxima(plan, inputs)
    elif is_integer(dtype):
        limits = np.iinfo(dtype)
        run = _finished(plan, inputs, lambda exact: np.clip(exact, limits.min, limits.max))
        message = "Integers saturate where the golden wraps around."
        advice = "Let the result wrap, or widen the dtype."
        yield Fault("overflow_mode", "saturate", message, advice, run)
    elif dtype != "float32":
        yield from _casts(plan, inputs)
    yield from _other_operators(plan, inputs)


def _finished(plan: Plan[Any], inputs: Inputs, finish: Callable[[Array], Array]) -> Compute:
    """The operator, with one more step before its result is cast."""

    def compute(box: Box) -> Arrays:
        with np.errstate(all="ignore"):
            unrounded = _applied(_UFUNCS[plan.case.op], plan, inputs, box)
            return (cast(finish(unrounded), plan.output.dtype),)

    return compute


def _maxima(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    dtype, run = plan.output.dtype, _finished(plan, inputs, lambda exact: np.maximum(exact, 0))
    message = "The maximum starts at 0, or zero-filled lanes take part in it."
    yield Fault("zero_in_max", "zero", message, "Start from the dtype's lowest value.", run)
    if not is_integer(dtype):
        yield from _nans_ignored(plan, inputs)
        lowest = numbers(_truncated(dtype, np.array([np.finfo("f4").min])), dtype)[0]
        message = "The maximum starts at the lowest finite value, not at -inf."
        advice = "Start from -inf, or from the first element."
        run = _finished(plan, inputs, lambda exact: np.maximum(exact, lowest))
        yield Fault("max_start", "lowest", message, advice, run)


def _casts(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    def miscast(how: Cast, of_reduction: Callable[[Array], Array]) -> Compute:
        if isinstance(plan.case, ReduceCase):
            return _finished(plan, inputs, of_reduction)
        return partial(values.compute, plan, inputs, cast=how)

    if (dtype := plan.output.dtype) == "float16":  # first, since truncation saturates too
        top = float(np.finfo(dtype).max)
        message = f"Results saturate at {top:.0f} where the golden overflows to infinity."
        run = miscast(Cast.SATURATING, lambda exact: np.clip(exact, -top, top))
        yield Fault("overflow_mode", "saturate", message, "Switch saturation off.", run)
    advice = "Cast with RoundMode::CAST_RINT."
    message = f"The cast to {dtype} truncates where the golden rounds to nearest even."
    run = miscast(Cast.TRUNCATING, partial(_truncated, dtype))
    yield Fault("rounding", "truncate", message, advice, run, rounding=True)
    message = f"The cast to {dtype} rounds ties away from zero where the golden rounds to even."
    yield Fault("rounding", "away", message, advice, miscast(Cast.TIES_AWAY, _away), rounding=True)


def _other_operators(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    """Another instruction, or the right one on other operands."""
    case, dtype = plan.case, plan.output.dtype
    advice = "Check the instruction, and which buffer each of its operands is."

    def applied(op: str, names: str, box: Box) -> Arrays:
        parts = [inputs[name][slices(source_box(case, name, box))] for name in names]
        parts = list(map(np.asarray, parts))  # a tensor of rank 0 has become a scalar
        is_plain = op in SERVED and all(part.dtype.name == dtype for part in parts)
        if is_plain and not is_integer(dtype) and len(parts) == 2 and size([box]) >= LOOP_ELEMENTS:
            shapes, strides = zip(*((part.shape, part.strides) for part in parts), strict=True)
            loop = combiner(Formula(op, (dtype, dtype), dtype), extents(box), shapes, strides)
            return (loop(*parts),)
        with np.errstate(all="ignore"):
            return (cast(_applied(_UFUNCS[op], plan, inputs, box, names), dtype),)

    if isinstance(case, ReduceCase):
        for noun in ("sum", "maximum", "minimum"):
            if _UFUNCS[noun] is not _UFUNCS[case.op]:
                message = f"The kernel takes the {noun} of the elements."
                yield Fault("wrong_operator", noun, message, advice, partial(applied, noun, "x"))
    elif case.op in _FORMULAS:
        others = [(op, "xy") for op in _FORMULAS if op != case.op]
        orders = ["xx", "yy", *["yx"] * (case.op in ("sub", "div"))]
        for op, names in [*others, *((case.op, names) for names in orders)]:
            wrong, right = _FORMULAS[op].format(*names), _FORMULAS[case.op].format(*"xy")
            run = partial(applied, op, names)
            message = f"The kernel computes {wrong}, not {right}."
            yield Fault("wrong_operator", f"{op}_{names}", message, advice, run)


def _operand(plan: Plan[Any], inputs: Inputs, name: str, box: Box) -> Array:
    part, dtype = inputs[name][slices(source_box(plan.case, name, box))], plan.output.dtype
    part = part if part.dtype.name == dtype else cast(part, dtype)
    return promote(part, np.dtype(np.float32)) if dtype == "float16" else numbers(part, dtype)


def _applied(ufunc: Any, plan: Plan[Any], inputs: Inputs, box: Box, names: str = "") -> Array:
    """The result before its cast: in float32 as a kernel holds it, or float64 for integers."""
    case, held = plan.case, np.float64 if is_integer(plan.output.dtype) else np.float32
    parts = [_operand(plan, inputs, name, box) for name in names or case.inputs]
    if isinstance(case, ReduceCase):
        return np.asarray(ufunc.reduce(parts[0], case.axes, np.float64), held).reshape(extents(box))
    return np.broadcast_to(ufunc(*parts, dtype=held), extents(box))


def _nans_ignored(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    case = plan.case

    def folded(start: str | None, box: Box) -> Arrays:
        """A fold that takes only what is greater keeps a NaN only if it starts from one."""
        greatest = np.fmax(_applied(np.fmax, plan, inputs, box), -np.inf)
        first = _operand(plan, inputs, start, box) if start else np.array(-np.inf)
        if start and isinstance(case, ReduceCase):
            corner = tuple(0 if axis in case.axes else slice(None) for axis in range(first.ndim))
            first = np.reshape(first[corner], extents(box))
        return (cast(np.where(np.isnan(first), np.nan, greatest), plan.output.dtype),)

    def skipping(box: Box) -> Arrays:
        return (cast(_applied(np.fmax, plan, inputs, box), plan.output.dtype),)

    advice = "Test for NaN as well as for a greater value."
    yield Fault("nan_ignored", "skipped", "The maximum skips NaN.", advice, skipping)
    for start in (None, *case.inputs):
        message = f"The maximum has no NaN test, and starts from {start or '-inf'}."
        yield Fault(
            "nan_ignored", f"from_{start or 'infinity'}", message, advice, partial(folded, start)
        )


def _truncated(dtype: str, single: Array) -> Array:
    nearest = np.asarray(cast(single, dtype))
    bits(nearest)[...] -= np.abs(numbers(nearest, dtype)) > np.abs(single)
    return nearest


def _away(single: Array) -> Array:
    """Setting float32's lowest bit moves a tie off its edge, and carries no other across one."""
    return np.where(np.isfinite(single), (bits(single) | 1).view(np.float32), single)
