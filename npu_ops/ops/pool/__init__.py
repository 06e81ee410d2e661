"""AdaptiveMaxPool3d: maxima and their indices over windows that adapt to the output's size."""

from npu_ops.core.operator import LogFormat, Operator, Starter, lazy
from npu_ops.ops.pool import planner
from npu_ops.ops.pool.case import AXES, PoolCase, problem_of

POOL = Operator(
    case=PoolCase,
    plan=planner.plan,
    compute=lazy("npu_ops.ops.pool.values:compute"),
    prepare=lazy("npu_ops.ops.pool.values:prepare"),
    axes=lambda case, tensor: AXES[-len(case.x.shape) :] if len(case.x.shape) in (4, 5) else None,
    sources=lambda plan, box: problem_of(plan).reads((box,)),
    work_bytes=lambda plan: problem_of(plan).work_bytes,
    faults=lazy("npu_ops.ops.pool.faults:faults"),
    merged_tiles=planner.finished_together,
    remedies=planner.remedies,
    tunable=lazy("npu_ops.ops.pool.tuning:tunable"),
    tiling_fields=planner.decided_fields,
    known_fields=" ".join(each.fields for table in planner.KERNELS.values() for each in table),
    log=LogFormat(
        synonyms=tuple(f"{axis}{side} {axis}{side}Dim" for axis in "dhw" for side in ("In", "Out")),
        lines={
            "ub factor": "ncFactor doFactor hoFactor woFactor",
            "multi core factor": "ncOuter doOuter hoOuter woOuter",
        },
        structs=tuple(t.fields for t in planner.TEMPLATES if t.name in ("big_pool", "small_pool")),
    ),
    starter=Starter(
        keys=lambda x: {"output_size": [max(extent // 2, 1) for extent in x.shape[-3:]]},
        least_rank=5,
        stem="pool",
    ),
    switches={"nan_path": {False: "No NaN in the data", True: "A NaN in every chunk"}},
)
