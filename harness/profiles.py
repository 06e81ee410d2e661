"""Published profiles of an add as plans, and the timeline's error against them."""

from dataclasses import replace
from typing import Any

import npu_ops
from npu_ops.analysis.timeline import estimate
from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Program
from npu_ops.core.sync import insert_syncs


def planned(row: dict[str, Any]) -> npu_ops.Plan[Any]:
    """The row's kernel as a flat tiling of `add`."""
    given = row["params"]
    tensor = {"shape": [given["elements"]], "dtype": given["dtype"]}
    tiling = {
        "blockDim": given["cores"],
        "blockLength": round_up(cdiv(given["elements"], given["cores"]), 16),
        "tileLength": given["tile_elements"],
        "bufferNum": given["buffers"],
    }
    plan = npu_ops.plan(
        {"op": "add", "soc": row["soc"], "x": tensor, "y": tensor, "tiling": tiling}
    )
    return on_the_scalar_pipe(plan) if given["scalar"] else plan


def on_the_scalar_pipe(plan: npu_ops.Plan[Any]) -> npu_ops.Plan[Any]:
    """No case asks for an add by a scalar loop, so move the plan's V steps to S."""
    tiling = plan.tiling

    def record(recorder: Recorder) -> Program:
        program = tiling.record(recorder)
        steps = tuple(s._replace(pipe="S") if s.pipe == "V" else s for s in program.steps)
        return insert_syncs(replace(program, steps=steps))

    return replace(plan, tiling=replace(tiling, record=record))


def errors(rows: list[dict[str, Any]]) -> dict[str, float]:
    """Estimate / measured - 1 for each row's whole task."""
    return {
        row["id"]: estimate(planned(row)).task_us / row["measured_us"]["task"] - 1 for row in rows
    }
