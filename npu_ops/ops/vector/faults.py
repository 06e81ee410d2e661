"""Ways to get a vector operator's arithmetic wrong, each with the output that it would give."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, bits, cast, numbers
from npu_ops.core.boxes import Box, extents, slices
from npu_ops.core.dtypes import is_integer
from npu_ops.core.operator import Fault
from npu_ops.core.plan import Plan
from npu_ops.ops.vector.case import ReduceCase, source_box

_UFUNCS: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "exp": np.exp,
    "sum": np.add,
    "amax": np.maximum,
}


def faults(plan: Plan[Any], inputs: Inputs) -> Iterator[Fault]:
    case, dtype = plan.case, plan.outputs[0].dtype

    def variant(
        finish: Callable[[Array], Array] = lambda exact: exact, ufunc: Any = _UFUNCS[case.op]
    ) -> Callable[[Box], Arrays]:
        def compute(box: Box) -> Arrays:
            parts = [
                numbers(inputs[name][slices(source_box(case, name, box))], case.x.dtype)
                for name in case.inputs
            ]
            with np.errstate(all="ignore"):
                if isinstance(case, ReduceCase):
                    exact = ufunc.reduce(parts[0], case.axis, np.float64)
                else:
                    exact = ufunc(*parts, dtype=np.float64)
                return (cast(finish(np.reshape(exact, extents(box))), dtype),)

        return compute

    if "max" in case.op:
        floor = variant(lambda exact: np.maximum(exact, 0))
        message = "The maximum starts at 0, or zero-filled lanes take part in it."
        yield Fault("zero_in_max", message, "Start from the dtype's lowest value.", floor)
        if not is_integer(dtype):
            advice = "Test for NaN as well as for a greater value."
            yield Fault("nan_ignored", "The maximum skips NaN.", advice, variant(ufunc=np.fmax))
    elif is_integer(dtype):
        limits = np.iinfo(dtype)
        clipped = variant(lambda exact: np.clip(exact, limits.min, limits.max))
        message = "Integers saturate where the golden wraps around."
        yield Fault("overflow_mode", message, "Let the result wrap, or widen the dtype.", clipped)
    elif dtype != "float32":
        message = f"The cast to {dtype} truncates where the golden rounds to nearest."
        truncated = variant(lambda exact: _truncated(exact, dtype))
        yield Fault("rounding", message, "Cast with RoundMode::CAST_RINT.", truncated)
        if dtype == "float16":
            top = float(np.finfo(dtype).max)
            message = f"Results saturate at {top:.0f} where the golden overflows to infinity."
            clipped = variant(lambda exact: np.clip(exact, -top, top))
            yield Fault("overflow_mode", message, "Switch saturation off.", clipped)


def _truncated(exact: Array, dtype: str) -> Array:
    single = exact.astype(np.float32)  # what the kernel held before its cast
    nearest = cast(single, dtype)
    bits(nearest)[np.abs(numbers(nearest, dtype)) > np.abs(single)] -= 1
    return nearest
