"""Convolution: the quantized front end and Conv3d, over one tiler and one engine."""

from math import prod
from typing import Any

from npu_ops.core.boxes import Box, Region, whole
from npu_ops.core.case import Tensor
from npu_ops.core.operator import LogFormat, Operator, Starter, lazy
from npu_ops.core.plan import Plan
from npu_ops.ops.conv import conv3d, families, overrides, quant
from npu_ops.ops.conv.case import AnyConv, Conv3dCase, QuantConvCase

TERMS_A_BYTE = 512  # take about as long as making, storing and judging a byte of a tensor


def _axes(case: AnyConv, tensor: str) -> tuple[str, ...] | None:
    spatial = ("D", "H", "W")[-case.spatial_rank :]
    if tensor in ("scale", "bias"):
        return ("Co",)
    if case.spatial_rank not in (2, 3):
        return None
    if tensor == "weight":
        return ("Co", "Ci", *(f"K{axis.lower()}" for axis in spatial))
    return ("N", "C", *spatial)


def _sources(plan: Plan[AnyConv], box: Box) -> dict[str, Region]:
    by_channel = {
        name: ((box[1], *whole(tensor.shape[1:])),) for name, tensor in plan.case.inputs.items()
    }
    return by_channel | {"x": plan.case.geometry.sources(box)}


def _work_bytes(plan: Plan[AnyConv]) -> int:
    """A filter alone in its group fills few lanes of the kernel, so it counts as several."""
    shape, (batch, filters, *positions) = plan.case.geometry, plan.output.shape
    return batch * max(filters, 8 * shape.groups) * prod(positions) * shape.terms // TERMS_A_BYTE


def _weight(x: Tensor) -> dict[str, Any]:
    kernel = [min(extent, 3) for extent in x.shape[2:]]
    return {"weight": {"shape": [4, x.shape[1], *kernel], "dtype": x.dtype}}


_SHARED: dict[str, Any] = {
    "compute": lazy("npu_ops.ops.conv.values:compute"),
    "prepare": lazy("npu_ops.ops.conv.values:prepare"),
    "merged_tiles": lambda plan: plan.tiling.tiles.blocks(),
    "faults": lazy("npu_ops.ops.conv.faults:faults"),
    "terms": lazy("npu_ops.ops.conv.faults:terms"),
    "sample": lazy("npu_ops.ops.conv.values:sample"),
    "exact": lambda case: case.x.dtype == "int8",
    "work_bytes": _work_bytes,
    "axes": _axes,
    "sources": _sources,
    "remedies": overrides.remedies,
    "tunable": lazy("npu_ops.ops.conv.tuning:tunable"),
    "tiling_fields": families.usual_fields,
    "log": LogFormat(
        synonyms=(
            *(f"{axis}i {axis}in org{axis}i" for axis in "dhw"),
            *(f"{axis}out org{axis}o" for axis in "cdhw"),
            "cin orgCi",
        )
    ),
    "known_fields": families.FIELDS,
}

QUANT_CONV = Operator(
    case=QuantConvCase,
    plan=quant.plan,
    starter=Starter(
        keys=lambda x: _weight(x) | {"scale": {"shape": [4], "dtype": "uint64"}},
        least_rank=4,
        dtypes=("int8",),
        stem="conv",
    ),
    **_SHARED,
)
CONV3D = Operator(
    case=Conv3dCase,
    plan=conv3d.plan,
    starter=Starter(keys=_weight, least_rank=5, stem="conv"),
    switches={"build": {"as_tiled": "As tiled", "as_shipped": "As shipped"}},
    **_SHARED,
)
