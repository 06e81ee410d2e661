"""The registry. An operator's folder is imported when a case first names it."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.core.operator import Operator
from npu_ops.core.plan import Plan
from npu_ops.core.words import unknown

OPERATORS = {
    "pad": "npu_ops.ops.pad:PAD",
    "adaptive_max_pool3d": "npu_ops.ops.pool:POOL",
    "quant_conv": "npu_ops.ops.conv:QUANT_CONV",
    "conv3d": "npu_ops.ops.conv:CONV3D",
    **dict.fromkeys(("add", "sub", "mul", "div", "maximum"), "npu_ops.ops.vector:BINARY"),
    "exp": "npu_ops.ops.vector:UNARY",
    **dict.fromkeys(("sum", "amax"), "npu_ops.ops.vector:REDUCE"),
    "custom": "npu_ops.ops.vector:CUSTOM",
    "ascendc": "npu_ops.ascendc.planner:SOURCE",
}


@cache
def operator(name: str) -> Operator:
    if name not in OPERATORS:
        raise CaseError(unknown("op", name, OPERATORS))
    found: Operator = resolve_name(OPERATORS[name])
    return found


def ops_in(folder: str) -> tuple[str, ...]:
    """ops_in("conv") is ("quant_conv", "conv3d")."""
    return tuple(op for op, home in OPERATORS.items() if home.startswith(f"{__name__}.{folder}:"))


def axis_names(plan: Plan[Any], tensor: str, rank: int) -> tuple[str, ...]:
    names = operator(plan.case.op).axes(plan.case, tensor)
    return names if names and len(names) == rank else tuple(f"axis {i}" for i in range(rank))
