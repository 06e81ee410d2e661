"""The layer that PyTorch calls: its checks, and the kernel that it launches between casts."""

from math import prod

from npu_ops.core.decisions import Draft, Launch, Output
from npu_ops.core.errors import INVALID
from npu_ops.ops.vector import routes
from npu_ops.ops.vector.case import BinaryCase, ReduceCase, VectorCase, operation_of, route_of
from npu_ops.ops.vector.framework.operands import first_clash
from npu_ops.ops.vector.framework.operations import Operation

MOST_AXES = 8


def check(case: VectorCase, draft: Draft) -> None:
    allowed = routes.accepted(case.op, case.soc.family)
    for name, t in case.inputs.items():
        rule, rank = f"{name} has at most {MOST_AXES} axes", len(t.shape)
        fact = f"{name} has {rank} axes, and aclnn takes at most {MOST_AXES}"
        draft.require("aclnn.rank", rule, rank <= MOST_AXES, INVALID, fact, rank=rank)
        fact = f"{name} has the shape {list(t.shape)}, and no tensor has a negative extent"
        rule, holds = f"No extent of {name} is negative", min(t.shape, default=0) >= 0
        draft.require("aclnn.extents", rule, holds, INVALID, fact, shape=t.shape)
        fact = f"{name} is {t.dtype}, and aclnn's {case.op} takes only {', '.join(allowed)}"
        if t.dtype == "bfloat16":
            fact = f"{name} is bfloat16, and the {case.soc.base} has no bfloat16 arithmetic"
        rule = f"{name} is one of {', '.join(allowed)}"
        draft.require("aclnn.dtype", rule, t.dtype in allowed, INVALID, fact, dtype=t.dtype)
    if isinstance(case, BinaryCase):
        x, y = case.x.shape, case.y.shape
        rule, clash = "The shapes broadcast as in numpy", first_clash(("x", x), ("y", y))
        draft.require("aclnn.broadcast", rule, not clash, INVALID, clash, x=x, y=y)
    if isinstance(case, ReduceCase):
        _check_axes(case, draft)


def _check_axes(case: ReduceCase, draft: Draft) -> None:
    shape = case.x.shape
    rank, seen = max(len(shape), 1), set()
    for axis in case.listed_axes:
        rule = f"The axis is in {-rank}..{rank - 1}"
        fact = f"x has rank {len(shape)}, so an axis is in {-rank}..{rank - 1}; you gave {axis}"
        draft.require("aclnn.axis", rule, -rank <= axis < rank, INVALID, fact, axis=axis)
        if axis % rank in seen:
            fact = f"The list {list(case.listed_axes)} names axis {axis % rank} twice"
            draft.refuse("aclnn.axis_once", "No axis is repeated", INVALID, fact, axis=case.axis)
        seen.add(axis % rank)
    if case.op == "amax" and (empty := [axis for axis in case.axes if not shape[axis]]):
        fact = f"Axis {empty[0]} of x is empty, so it has no maximum"
        draft.refuse("aclnn.empty_axis", "No reduced axis is empty", INVALID, fact, axis=empty[0])


def launch(case: VectorCase, draft: Draft) -> Operation | None:
    """The main kernel's operation, or None where no vector core runs one."""
    check(case, draft)
    route, operation = route_of(case), operation_of(case)
    output = Output(operation.output.name, operation.result_shape, route.result)
    draft.outputs.append(output)
    if not all(t.size for t in case.inputs.values()):
        draft.why_no_buffers = "An input is empty, so no kernel of this operator runs."
        if prod(output.shape):
            draft.remarks.append("A sum of no terms is filled with zeros.")
        return None
    dtypes = {name: t.dtype for name, t in case.inputs.items()}
    rule = "The result's dtype is PyTorch's for tensors"
    draft.decide("aclnn.promote", rule, route.result, **dtypes)
    rule = "The kernel runs on AI_CORE if it has code for these dtypes, else on AI_CPU"
    draft.decide("aclnn.engine", rule, f"{route.kernel} on {route.engine}", dtypes=route.reads)
    attrs = {}
    if isinstance(case, ReduceCase):
        attrs = {"axes": list(case.axes), "keepdim": case.keepdim}
    draft.launches.append(Launch(route.kernel, route.engine, attrs))
    _show_casts(case, route, output, draft)
    _remark(case, route, draft)
    if route.engine == "AI_CPU":
        draft.why_no_buffers = (
            f"{route.kernel} runs {route.writes} on AI_CPU, which has no tiles and no UB."
        )
        floats = {name: {"shape": t.shape, "dtype": "float32"} for name, t in case.inputs.items()}
        draft.nearest_with_buffers.append(floats)
        return None
    return operation


def _show_casts(case: VectorCase, route: routes.AclnnRoute, output: Output, draft: Draft) -> None:
    pairs = zip(case.inputs.items(), route.reads, strict=True)
    before = {name: dtype for (name, t), dtype in pairs if t.dtype != dtype}
    after = {output.name: route.result} if route.writes != route.result else {}
    draft.extra["steps_around"] = {
        side: [f"Cast of {name} to {dtype}" for name, dtype in casts.items()]
        for side, casts in (("before", before), ("after", after))
    }
    draft.remarks += [f"Before it, a Cast turns {name} into {to}." for name, to in before.items()]
    draft.remarks += [f"After it, a Cast turns {name} into {to}." for name, to in after.items()]


def _remark(case: VectorCase, route: routes.AclnnRoute, draft: Draft) -> None:
    family = case.soc.family
    if family == "310P" and route.reads[0] not in routes.FLOATS:
        draft.remarks.append("The engine is the one that a 910B picks; a 310P's is not known.")
    scalar_kernel = ("bfloat16", "float16") if family == "950" else ("bfloat16",)
    by_number = isinstance(case, BinaryCase) and case.op == "mul" and not case.y.shape
    if by_number and route.result in scalar_kernel:
        draft.remarks.append("If y is a Python float and not a tensor, the kernel is Muls.")
    if packed := [name for name, t in case.inputs.items() if getattr(t, "format", "") == "NZ"]:
        message = f"{packed[0]} is in format NZ, but we plan aclnn's calls as if it were ND."
        draft.find("format_ignored", "warning", message)
