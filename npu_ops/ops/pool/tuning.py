"""The fields of each pooling template that are worth varying."""

from math import prod

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Grid
from npu_ops.core.tuning import Tunable, boxes_near, core_counts, sizes_near
from npu_ops.ops.pool.argmax.fields import GATHER, NO_EXPAND, TRANSPOSE
from npu_ops.ops.pool.box_tilers import PARA, SMALL
from npu_ops.ops.pool.case import PoolCase, problem_of

_BOXES = {
    "small_pool": SMALL,
    "para_pool": PARA,
    "no_expand_indices": NO_EXPAND,
    "nc_transpose": TRANSPOSE,
    "gather": GATHER,
}


def tunable(plan: Plan[PoolCase]) -> Tunable:
    assert plan.tiling
    tiling, problem = plan.tiling, problem_of(plan)
    data, cores = tiling.data, tiling.chip_cores
    if (names := _BOXES.get(tiling.template)) and isinstance(grid := tiling.tiles, Grid):
        fields, share = names.factors, names.shares[0]
        now, lengths = [data[name] for name in fields], [cut.length for cut in grid.cuts]
        boxes = boxes_near(now, lengths, [1] * len(now), cores)
        return {
            "tiles": [dict(zip(fields, box, strict=True)) | {share: None} for box in boxes],
            "cores": [{share: cdiv(grid.total, count)} for count in core_counts(cores)],
        }
    if tiling.template == "ksize_one":
        channel = prod(problem.outputs)
        unit = channel if channel <= data["ubFactor"] else problem.block
        shares = (round_up(cdiv(problem.points, count), unit) for count in core_counts(cores))
        lengths = sizes_near(data["ubFactor"], data["blockFactor"], unit)
        return {
            "cores": [{"blockFactor": share} for share in shares],
            "tiles": [{"ubFactor": length} for length in lengths],
        }
    # A window at a time: the points are shared evenly, and a long window comes in chunks.
    launch = "useCoreNum" if "useCoreNum" in data else "coreNums"
    chunk, sharers = data.get("maxCount", 0), data.get("multiCoreNum", 1)
    return {
        "cores": [
            {launch: n, "blockFactor": problem.points // n, "blockTail": problem.points % n}
            for n in core_counts(min(cores, problem.points))
            if sharers == 1
        ],
        "strips": [{"multiCoreNum": n} for n in core_counts(sharers) if sharers > 1],
        "chunks": [
            {"maxCount": size}
            for size in sizes_near(chunk, chunk, problem.lanes)
            if chunk and size < chunk
        ],
    }
