"""Advice on copies, which depends on the chip and on what the kernel already does."""

from typing import Any

from npu_ops.core.plan import Plan

TILE = "Round the tile count up, and give the last tile its own, shorter length."
CORE = "Check the launch's blockDim, the offsets from GetBlockIdx(), and any early return."
GAP = "Change the tiling so that it covers the output."


def partial_block(plan: Plan[Any]) -> str:
    if plan.case.soc.family == "310P":
        return (
            "DataCopy moves whole 32-byte blocks, and this chip has no copy of less: store one "
            "more block, moved back so that it ends with the data."
        )
    if plan.tiling and plan.tiling.data.get("dataCopyPad"):
        return "Give the last copy its true length: blockLen counts bytes, and is not rounded down."
    return "DataCopy moves whole 32-byte blocks: store the remainder with DataCopyPad."


def row_pitch(plan: Plan[Any]) -> str:
    if plan.case.soc.family == "310P":
        return (
            "Rows are packed in global memory and 32-byte aligned only in UB: copy them one by "
            "one, and step by the row's own length."
        )
    return (
        "Rows are packed in global memory and 32-byte aligned only in UB: move them with "
        "DataCopyPad, and step by the row's own length."
    )
