"""The fields of each pad template that are worth varying."""

from math import prod

from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft
from npu_ops.core.plan import Plan
from npu_ops.core.tuning import Setting, Tunable, core_counts, sizes_near
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.tiling.call import call_of


def tunable(plan: Plan[PadCase]) -> Tunable:
    assert plan.tiling
    data, cores = plan.tiling.data, plan.tiling.chip_cores
    launches = [{"blockDim": count} for count in core_counts(cores)]
    if "ubFactor" not in data:
        return {"cores": launches}
    mirrors = plan.case.mode == "reflect" and plan.tiling.key is not None and "ubAxis" in data
    call = call_of(plan.case, plan.launches, Draft())
    shape, block = call.inputs if mirrors else call.outputs, BLOCK_BYTES // call.item_bytes

    def cuts(axis_field: str, size_field: str, cores: int) -> list[Setting]:
        """Other sizes on this axis, and on its neighbours some sizes from a whole one down."""
        now = data[axis_field]
        return [
            {axis_field: axis, size_field: size}
            for axis in (now, now + 1, now - 1)
            if 0 <= axis < len(shape)
            for size in sizes_near(
                data[size_field] if axis == now else shape[axis] + 1 if axis > now else 2,
                shape[axis],
                block if axis == len(shape) - 1 else 1,
                prod(shape[:axis]),
                cores,
            )
        ]

    if "blkIndex" in data:  # a crop is shared among the cores first, and each share is tiled
        return {
            "cores": cuts("blkIndex", "blkFactor", cores),
            "tiles": cuts("ubIndex", "ubFactor", 1),
        }
    return {
        "tiles": [{**cut, "blockDim": None} for cut in cuts("ubAxis", "ubFactor", cores)],
        "cores": launches,
    }
