"""From a pooling case to its launch: the aclnn layer, then the registry of templates."""

from collections.abc import Iterator, Mapping
from typing import Any

from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import MIB
from npu_ops.core.decisions import Draft, Fields, Finding, Launch, Output, UnknownFields, Unusable
from npu_ops.core.errors import Refused
from npu_ops.core.steps import lay_out
from npu_ops.core.templates import Template, first_capable
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pool import box_tilers, checks, defects, point_tilers
from npu_ops.ops.pool.box_tilers import GRID_FIELDS
from npu_ops.ops.pool.case import PoolCase, Problem
from npu_ops.ops.pool.point_tilers import DIM_FIELDS
from npu_ops.ops.pool.splits import Split

ADAPTIVE, PLAIN = "AdaptiveMaxPool3d", "MaxPool3DWithArgmaxV2"
WORKSPACE_BYTES = 16 * MIB  # the system's reserve; no kernel touches it
_A2_FIELDS = "N C Di Hi Wi Do Ho Wo coreNums useCoreNum totalIdx blockFactor blockTail"


TEMPLATES: tuple[Template[Problem, Split], ...] = (  # by priority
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
    return _search(case, draft, PLAIN if plain else ADAPTIVE)


def _search(case: PoolCase, draft: Draft, kernel: str) -> Tiling:
    """A template that declines passes the case on; a failed check ends the search."""
    checks.platform(case, draft)
    if case.soc.family == "310P":
        rule = "The chip must be a 910B, a 910_93 or a 950: no other has a kernel"
        draft.refuse("check.template", rule, checks.FAILED, chip=case.soc.base)
    problem = checks.shape_and_attributes(case, draft)
    template = first_capable(TEMPLATES, problem, case.soc, draft)
    assert template  # each family's last takes whatever is left
    if template.family == "950":
        checks.indices(case, draft, "check", checks.FAILED)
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
        draft.remarks.append(
            f"The sizes divide evenly, so aclnn avoids {ADAPTIVE}, which the operator entry runs."
        )
    elif problem.divisible and case.entry == "operator":
        draft.remarks.append(f"Through aclnn, as from PyTorch, this shape runs {PLAIN} instead.")
    draft.launches.append(Launch(kernel, "AI_CORE", attrs))


def _publish(
    case: PoolCase, problem: Problem, template: Template[Problem, Split], kernel: str, draft: Draft
) -> Tiling:
    """Phases 4 to 8. For the kernel whose tiler we do not have, these templates are our model."""
    fields, vendor, name = Fields(case.tiling or {}), kernel == ADAPTIVE, template.name
    notes = len(draft.findings)
    split = template.tile(problem, fields, draft)
    data = template.data(fields)
    if vendor:
        defects.report(name, problem, case.x, split, draft)
        rule = "Workspace is the system's fixed reserve"
        draft.decide(f"{name}.workspace", rule, f"{WORKSPACE_BYTES} bytes")
        outcome = f"key {split.key}, block dim {split.tiles.cores}"
        draft.decide(f"{name}.key", "Publish the tiling data and set the key", outcome)
    else:
        draft.findings[notes:] = [
            each for each in draft.findings[notes:] if each.severity != "note"
        ]
        draft.decide(f"{name}.model", f"We do not reproduce {PLAIN}'s tiler", f"{name} stands in")
    return Tiling(
        template=name,
        key=split.key if vendor else None,
        block_dim=split.tiles.cores,
        workspace=WORKSPACE_BYTES if vendor else None,
        fidelity="vendor" if vendor else "model",
        data=data,
        derivations=fields.derivations,
        tiles=split.tiles,
        chip_cores=case.soc.vector_cores,
        why_idle=split.why_idle or f"the output makes only {count(split.tiles.total, 'tile')}",
        unused_switches=() if name == "big_pool" else ("nan_path",),
        loops=split.loops,
        allocations=lay_out(split.allocations),
        record=split.record,
    )


def remedies(case: PoolCase, finding: Finding) -> Iterator[Mapping[str, Any]]:
    """Keep the user's core count, or else their share a core, and make the other fields fit."""
    given = case.tiling or {}
    try:
        tiling = plan(case, Draft())
    except (Refused, UnknownFields, Unusable):
        return
    if tiling is None or "blockFactor" not in tiling.data:
        return
    used = "coreNums" if tiling.template == "big_kernel" else "useCoreNum"
    cores, each = tiling.data[used], tiling.data["blockFactor"]
    if "ncOuter" in tiling.data:
        total = tiling.tiles.partitions()[-1].length
        if used in given:
            yield {"tiling": given | {"blockFactor": cdiv(total, cores)}}
    elif given.keys() & {used, "blockFactor"}:
        total = tiling.tiles.partitions()[-1].length
        if used not in given and each:
            cores = min(cdiv(total, each), case.soc.vector_cores)
        shares = {used: cores, "blockFactor": total // cores, "blockTail": total % cores}
        yield {"tiling": given | shares}
