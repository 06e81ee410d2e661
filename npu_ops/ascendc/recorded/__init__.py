"""A user's kernel as a plan like any other: tiles, owners, buffers and steps from its trace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from npu_ops.analysis.races import touched
from npu_ops.ascendc.recorded.iterations import Iterations
from npu_ops.ascendc.recorded.loads import stuck_loads
from npu_ops.ascendc.recorded.tiles import RecordedTiles
from npu_ops.ascendc.recorded.windows import TraceWindows
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.plan import Plan
from npu_ops.core.trace import Trace


def recorded_plan(
    plan: Plan[Any], trace: Trace, findings: Sequence[Finding], auto_sync: bool = True
) -> Plan[Any]:
    """The host's plan with what its kernel did, and with the run's findings after its own.

    Beyond one pass over the trace, each part is worked out when it is first asked for.
    """
    launch = plan.tiling
    assert launch is not None
    plan = replace(plan, outputs=plan.outputs or _stored_to(trace))
    iterations = Iterations(trace, launch.block_dim or 0)
    views = {each.name: RecordedTiles(iterations, each, plan.case.inputs) for each in plan.outputs}
    nothing = RecordedTiles(iterations, Output("", (0,), "uint8"), plan.case.inputs)
    tiles = views[plan.output.name] if views else nothing
    tensors = {**plan.case.inputs, **{output.name: output for output in plan.outputs}}
    windows = TraceWindows(iterations, tensors, auto_sync, findings)
    tiling = replace(
        launch,
        tiles=tiles,
        tiles_by_output=views,
        allocations=windows.allocations,
        has_every_buffer=True,
        record=windows.record,
        site_of=lambda output, index: views[output].site(index),
        sites=trace.sites,
        stuck_loads=lambda: stuck_loads(iterations, plan.case.inputs),
    )
    known = [finding for finding in plan.findings if finding not in findings]
    return replace(plan, tiling=tiling, findings=(*known, *findings), why_no_buffers="")


def _stored_to(trace: Trace) -> tuple[Output, ...]:
    """A main() that stopped has copied nothing back, so the bytes stored stand for its outputs."""
    spans = zip(trace.buffers, touched(trace)[:, 1].tolist(), strict=True)
    sizes = {b.name: b.size for b, (start, stop) in spans if b.memory == "GM" and start < stop}
    return tuple(Output(name, (size,), "uint8") for name, size in sizes.items())
