"""From a pooling case to its launch: the aclnn layer, then the registry of templates."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from npu_ops.core.boxes import Region, cdiv
from npu_ops.core.chips import WORKSPACE_BYTES
from npu_ops.core.decisions import Draft, Fields, Finding, Launch, Output, UnknownFields, Unusable
from npu_ops.core.errors import GRAPH_FAILED, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.templates import Template, first_capable
from npu_ops.core.tiles import Grid
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pool import argmax, box_tilers, checks, defects, point_tilers
from npu_ops.ops.pool.argmax.fields import repeat_call
from npu_ops.ops.pool.box_tilers import GRID_FIELDS
from npu_ops.ops.pool.case import PoolCase, Problem
from npu_ops.ops.pool.point_tilers import DIM_FIELDS

ADAPTIVE, PLAIN = "AdaptiveMaxPool3d", "MaxPool3DWithArgmaxV2"
INDEX_CODES = {"int32": 3, "int64": 9}  # the vendor's numbers for these dtypes
_DECIDED = re.compile("Factor|Inner|[cC]ore.*Num|^block|Count|^thread")
_A2_FIELDS = "N C Di Hi Wi Do Ho Wo coreNums useCoreNum totalIdx blockFactor blockTail"


TEMPLATES: tuple[Template[Problem], ...] = (  # by priority
    Template(
        "para_pool",
        "Boxes of outputs with a channel in each lane, sized to fill UB",
        box_tilers.para_pool,
        box_tilers.para_pool_capable,
        "950",
        f"dIn hIn wIn dOut hOut wOut useCoreNum blockFactor blockTail {GRID_FIELDS} maxInputSize",
    ),
    Template(
        "big_kernel",
        "One large window at a time, double-buffered, with results stored in batches",
        point_tilers.big_kernel,
        point_tilers.big_kernel_capable,
        "950",
        f"nc {DIM_FIELDS} blockFactor blockTail totalIdx coreNums maxCount batchCount",
    ),
    Template(
        "simt",
        "One thread for each output, straight from global memory",
        point_tilers.simt,
        None,
        "950",
        f"nDim cDim {DIM_FIELDS} threadNum",
    ),
    Template(
        "small_pool",
        "Boxes of outputs, 64 channels side by side, in buffers of fixed size",
        box_tilers.small_pool,
        box_tilers.small_pool_capable,
        "A2",
        f"{_A2_FIELDS} {GRID_FIELDS}",
    ),
    Template(
        "big_pool",
        "One window at a time: load, reduce, store",
        point_tilers.big_pool,
        None,
        "A2",
        _A2_FIELDS,
    ),
)
KERNELS = {ADAPTIVE: TEMPLATES, PLAIN: argmax.TEMPLATES}


def plan(case: PoolCase, draft: Draft) -> Tiling | None:
    if case.entry == "operator":
        return _search(case, draft, ADAPTIVE)
    problem = checks.aclnn(case, draft)
    if draft.test("aclnn.empty", "The first dimension is 0", problem.shape[0] == 0):
        _add_outputs(problem, draft)
        draft.why_no_buffers = "The input is empty, so nothing is launched."
        draft.nearest_with_buffers = [
            {"x": {"shape": (1, *problem.shape[1:]), "dtype": problem.dtype}}
        ]
        return None
    rule = f"Each input size is a multiple of its output size, which is a job for {PLAIN}"
    sizes = {"input": problem.inputs, "output": problem.outputs}
    plain = draft.test("aclnn.divisible", rule, problem.divisible, **sizes)
    return _search(case, draft, PLAIN, problem) if plain else _search(case, draft, ADAPTIVE)


def _search(
    case: PoolCase, draft: Draft, kernel: str, problem: Problem | None = None
) -> Tiling | None:
    """A template that declines passes the case on; a failed check ends the search.

    aclnn's `problem` goes to MaxPool3DWithArgmaxV2 as it is; AdaptiveMaxPool3d checks anew.
    """
    checks.platform(case, draft)
    if problem:
        checks.window_bits(problem, draft)
    problem = problem or checks.shape_and_attributes(case, draft)
    template = first_capable(KERNELS[kernel], problem, case.soc, draft)
    if template.family == "950" and kernel == ADAPTIVE:
        checks.indices(case, draft, "check", GRAPH_FAILED)
    _launch(case, problem, kernel, draft)
    return _publish(case, problem, template, kernel, draft)


def _add_outputs(problem: Problem, draft: Draft) -> None:
    draft.outputs.append(Output("y", problem.output_shape, problem.dtype))
    draft.outputs.append(Output("indices", problem.output_shape, problem.index_dtype))


def _launch(case: PoolCase, problem: Problem, kernel: str, draft: Draft) -> None:
    _add_outputs(problem, draft)
    attrs: dict[str, Any] = {"output_size": list(problem.outputs)}
    if kernel == PLAIN:
        attrs = dict(ksize=list(problem.widest), strides=list(problem.widest))
        attrs |= dict(pads=[0] * 3, dilation=[1] * 3, ceil_mode=False, data_format="NCDHW")
        if case.soc.family == "950":
            attrs["dtype"] = INDEX_CODES[problem.index_dtype]
        draft.remarks.append(
            f"The sizes divide evenly, so aclnn avoids {ADAPTIVE}, which the operator entry runs."
        )
    elif problem.divisible and case.entry == "operator":
        draft.remarks.append(f"Through aclnn, as from PyTorch, this shape runs {PLAIN} instead.")
    draft.launches.append(Launch(kernel, "AI_CORE", attrs))


def _publish(
    case: PoolCase, problem: Problem, template: Template[Problem], kernel: str, draft: Draft
) -> Tiling | None:
    fields, name = Fields(case.tiling or {}), template.name
    if kernel == PLAIN:
        repeat_call(name, problem, fields, draft)
    else:
        defects.report_estimate(problem, draft)
    tiling = template.tiling(problem, fields, case.soc.vector_cores, draft)
    if not tiling:
        draft.nearest_with_buffers = [{"soc": case.soc.base}]
        return None
    defects.report(problem, case.x, tiling, draft)
    rule = "Workspace is the system's fixed reserve"
    if tiling.workspace != WORKSPACE_BYTES:
        rule = "Workspace is the system's fixed reserve, and a value and an index for each core"
    draft.decide(f"{name}.workspace", rule, f"{tiling.workspace} bytes")
    outcome = f"key {tiling.key}, block dim {tiling.block_dim}"
    draft.decide(f"{name}.key", "Publish the tiling data and set the key", outcome)
    has_nan_path = name in ("big_pool", "argmax_big_kernel")
    return tiling if has_nan_path else replace(tiling, unused_switches=("nan_path",))


def decided_fields(case: PoolCase) -> tuple[str, ...]:
    """The fields of this call's template that size a tile or share out the work."""
    try:
        tiling = plan(case.replace(tiling=None), Draft())
    except Refused:
        return ()
    return tuple(name for name in (tiling.data if tiling else ()) if _DECIDED.search(name))


def finished_together(plan: Plan[PoolCase]) -> Iterator[tuple[Region, Mapping[str, Region]]]:
    """For replay. The tiles of a grid each stage just their windows, so they may all run as one.

    Others run each by itself, but the cores that share a window as one.
    """
    assert plan.tiling
    tiles, sharers = plan.tiling.tiles, plan.tiling.data.get("multiCoreNum", 1)
    if isinstance(tiles, Grid):
        yield from (((box,), tiles.reads((box,))) for box in tiles.covered())
        return
    for first in range(0, tiles.cores, sharers):
        for i in range(tiles.count(first)):
            group = [tiles.tile(core, i) for core in range(first, first + sharers)]
            yield group[0].output, {"x": tuple(box for each in group for box in each.inputs["x"])}


def remedies(case: PoolCase, finding: Finding) -> Iterator[Mapping[str, Any]]:
    """Keep the user's core count, or else their share a core, and make the other fields fit."""
    given = case.tiling or {}
    try:
        tiling = plan(case, Draft())
    except (Refused, UnknownFields, Unusable):
        return
    if tiling is None or not isinstance(tiling.tiles, Grid):
        return
    data, total = tiling.data, tiling.tiles.total
    share = next((name for name in ("blockFactor", "normalCoreProcessNum") if name in data), None)
    if share is None:
        return
    used = next(name for name in ("useCoreNum", "usedCoreNum", "coreNums") if name in data)
    cores, each = data[used], data[share]
    if len(tiling.tiles.cuts) > 1:
        if used in given:
            yield {"tiling": given | {share: cdiv(total, cores)}}
    elif given.keys() & {used, share}:
        if used not in given and each:
            cores = min(cdiv(total, each), case.soc.vector_cores)
        shares = {used: cores, share: total // cores, "blockTail": total % cores}
        yield {"tiling": given | shares}
