"""The vector operators, and `custom`: the tile framework's grid, or a flat tiling."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from npu_ops.core.boxes import Box, Region
from npu_ops.core.decisions import Draft, Launch, Output
from npu_ops.core.errors import Refused
from npu_ops.core.operator import Operator, Starter, lazy
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.ops.vector import aclnn, flat, grid, routes, tuning
from npu_ops.ops.vector.case import (
    BinaryCase,
    CustomCase,
    ReduceCase,
    UnaryCase,
    VectorCase,
    operation_of,
    reads,
)
from npu_ops.ops.vector.framework.checks import DYNAMIC, INVALID, Checks
from npu_ops.ops.vector.framework.operands import broadcast_axes
from npu_ops.ops.vector.framework.operations import Operation
from npu_ops.ops.vector.remedies import remedies


def _plan(case: VectorCase, draft: Draft) -> Tiling | None:
    through_aclnn = case.entry == "aclnn" and not isinstance(case, CustomCase)
    operation = aclnn.launch(case, draft) if through_aclnn else _launch(case, draft)
    _explain_broadcast(case, draft)
    if operation is None:
        return None
    cores, result, checks = case.soc.vector_cores, operation.output, Checks(draft)
    rule, fact = "The chip has a vector core", f"The chip has {cores} vector cores to run on"
    checks.require("cores", rule, cores > 0, INVALID, fact, cores=cores)
    if isinstance(case, CustomCase) and not _has_tiles(case, checks):
        return None
    if operation.merging and len(span := grid.span_of(operation)) != len(operation.merging.span):
        rule = "Neighbouring axes that behave alike are merged, and all reduced axes (our model)"
        draft.decide("merge", rule, str(list(span)), shape=operation.merging.span)
    plain = all(t.shape == result.shape for t in operation.inputs) and not operation.attrs
    if case.is_flat or (plain and case.own_tile_shape is None):
        tiling = flat.flat_tiling(case, operation, draft)
    else:
        tiling = grid.grid_tiling(case, operation, draft)
    if isinstance(case, CustomCase):
        draft.remarks.append(
            "Only the output's buffers are known, so we cannot tell whether all of yours fit UB."
        )
        return replace(tiling, has_every_buffer=False)
    return tiling


def _launch(case: VectorCase, draft: Draft) -> Operation:
    """The framework's own operation."""
    try:
        operation = operation_of(case, Checks(draft))
    except Refused as refusal:
        if not _aclnn_accepts(case):
            raise
        advice = 'Through aclnn, as from PyTorch, this call runs: set "entry" to "aclnn"'
        raise Refused(refusal.status, f"{refusal.message}. {advice}") from None
    result = operation.output
    draft.outputs.append(Output(result.name, operation.result_shape, result.dtype))
    draft.launches.append(Launch(operation.opcode, "AI_CORE", operation.attrs))
    dtype = next((t.dtype for t in operation.inputs), None)
    if dtype not in (None, result.dtype):
        draft.decide("cast", "Integers are cast before they are divided", result.dtype, dtype=dtype)
        draft.remarks.append("Integers are divided as float32, and the result is float32.")
    if dtype == "bfloat16" and case.soc.family == "310P":
        message = (
            f"x is bfloat16, and the {case.soc.base} has no bfloat16 arithmetic. The framework's"
            " checks let that pass, but aclnn refuses it."
        )
        draft.find("no_bfloat16", "warning", message)
    return operation


def _aclnn_accepts(case: VectorCase) -> bool:
    try:
        aclnn.check(case, Draft())
    except Refused:
        return False
    return min(case.own_tile_shape or [1]) > 0 and all(
        getattr(t, "format", "") != "NZ" for t in case.inputs.values()
    )


def _has_tiles(case: CustomCase, checks: Checks) -> bool:
    shape, draft = case.y.shape, checks.draft
    rule = "No extent is negative"
    fact = f"y has the shape {list(shape)}, and no tensor has a negative extent"
    checks.require("static", rule, min(shape, default=0) >= 0, DYNAMIC, fact, y=shape)
    if not case.y.size:
        draft.why_no_buffers = "The output is empty, so there is nothing to tile."
    elif not case.tiling and case.tile_shape is None:
        draft.why_no_buffers = "We do not know this kernel, and the case gives no tiling."
        draft.nearest_with_buffers.append({"tiling": {"bufferNum": 1}})
    return not draft.why_no_buffers


def _explain_broadcast(case: VectorCase, draft: Draft) -> None:
    if not isinstance(case, BinaryCase):
        return
    x, y, z = case.x, case.y, draft.outputs[0]
    if axes := list(broadcast_axes(x.shape, y.shape)):
        rule = "The lower rank is padded with 1s on the left, and an extent of 1 is stretched"
        draft.decide("broadcast", rule, f"{list(z.shape)} over axes {axes}", x=x.shape, y=y.shape)
    draft.extra["broadcast"] = {"shape": list(z.shape), "axes": axes}


def _exact(case: Any) -> bool:
    dtypes = [t.dtype for t in case.inputs.values() or [case.y]]
    return case.op in ("maximum", "amax") or routes.is_whole(routes.result_dtype(case.op, dtypes))


def _sources(plan: Plan[Any], box: Box) -> dict[str, Region]:
    return reads(plan.case, (box,))


def _merged_tiles(plan: Plan[Any]) -> Iterator[tuple[Region, dict[str, Region]]]:
    """No tile has a halo, so all of a core's tiles can run as one."""
    for partition in plan.tiling.tiles.partitions() if plan.tiling else ():
        for span in partition.spans if partition.by_core else ():
            stored = partition.region(*span)
            yield stored, reads(plan.case, stored)


def _tiling_fields(case: VectorCase) -> tuple[str, ...]:
    return flat.FIELDS if case.own_tile_shape is None else grid.FIELDS


BINARY = Operator(
    case=BinaryCase,
    plan=_plan,
    compute=lazy("npu_ops.ops.vector.values:compute"),
    prepare=lazy("npu_ops.ops.vector.values:prepare"),
    exact=_exact,
    terms=lazy("npu_ops.ops.vector.faults:terms"),
    elementwise=lazy("npu_ops.ops.vector.values:elementwise"),
    sources=_sources,
    faults=lazy("npu_ops.ops.vector.faults:faults"),
    merged_tiles=_merged_tiles,
    remedies=remedies,
    tunable=tuning.tunable,
    defaults=tuning.defaults,
    tiling_fields=_tiling_fields,
    starter=Starter(keys=lambda x: {"y": x.to_dict()}),
)
UNARY = replace(BINARY, case=UnaryCase, starter=Starter())
REDUCE = replace(BINARY, case=ReduceCase, starter=Starter(dtypes=("float32",)))
CUSTOM = replace(
    BINARY,
    case=CustomCase,
    compute=None,
    prepare=None,
    faults=lambda plan, inputs: (),
    starter=None,
    tunable=None,
)
