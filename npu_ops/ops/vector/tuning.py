"""The fields of flat and grid tilings that are worth varying."""

from math import prod
from typing import Any

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import FlatTiles
from npu_ops.core.tuning import Setting, Tunable, boxes_near, core_counts, sizes_near
from npu_ops.ops.vector import buffers, flat, grid
from npu_ops.ops.vector.case import VectorCase, operation_of


def defaults(case: VectorCase) -> list[dict[str, Any]]:
    """A hand-written kernel is first compared with our best of its own kind."""
    ours = [{"tiling": None} | ({} if case.tile_shape is None else {"tile_shape": None})]
    return [{"tiling": {"bufferNum": 2}}, *ours] if case.is_flat else ours


def tunable(plan: Plan[VectorCase]) -> Tunable:
    assert plan.tiling
    return _flat(plan) if isinstance(plan.tiling.tiles, FlatTiles) else _grid(plan)


def _flat(plan: Plan[VectorCase]) -> Tunable:
    case, operation = plan.case, operation_of(plan.case)
    now, total = flat.layout(case, operation), prod(operation.result_shape)
    block = buffers.block_elements(operation)

    def settings(cores: int, slots: int, lengths: list[int]) -> list[Setting]:
        share = round_up(cdiv(total, cores), block)
        longest = min(share, flat.largest_tile(case, operation, slots))
        fixed = {"blockDim": cdiv(total, share), "bufferNum": slots}
        derived = dict.fromkeys(("blockLength", "loopCount", "coreRanges"))
        return [{**fixed, **derived, "tileLength": min(length, longest)} for length in lengths]

    used, cores = min(len(now.spans), case.soc.vector_cores), case.soc.vector_cores
    length = round_up(now.tile_length, block)
    lengths = [total, length, *sizes_near(length, cdiv(total, used), block)]
    return {
        "cores": [
            s for n in core_counts(cores) for s in settings(n, now.buffer_count, lengths[:2])
        ],
        "tiles": [s for slots in (2, 1) for s in settings(used, slots, lengths)],
    }


def _grid(plan: Plan[VectorCase]) -> Tunable:
    assert plan.tiling
    operation, data, cores = operation_of(plan.case), plan.tiling.data, plan.case.soc.vector_cores
    span, block = grid.span_of(operation), buffers.block_elements(operation)
    units = [block if axis == len(span) - 1 else 1 for axis in range(len(span))]
    shape = list(map(min, data["tileShape"], map(round_up, span, units)))
    # Our model does not price short rows, so keep to the vendor's advice on the size of a copy.
    least_row = min([flat.LEAST_BLOCKS_A_CORE * block, *span[-1:], *shape[-1:]])
    now = {"tileShape": shape, "bufferNum": data["bufferNum"]}
    return {
        "tiles": [
            now | {"tileShape": box, "blockDim": None}
            for box in boxes_near(shape, span, units, cores)
            if box[-1] >= least_row
        ],
        "buffers": [now | {"bufferNum": slots} for slots in (2, 1)],
        "cores": [now | {"blockDim": n} for n in core_counts(min(cores, sum(plan.tiling.counts)))],
    }
