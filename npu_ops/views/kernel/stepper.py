"""Stepping through a run, one core's instructions at a time."""

from typing import Any

import numpy as np

from npu_ops.core.steps import Site
from npu_ops.views import fields, layout, source, text
from npu_ops.views.runs import Run
from npu_ops.views.scene import Scene


def line_runs(run: Run) -> dict[Site, int]:
    """How many instructions each line issued, on all cores."""
    if run.done and run.done.trace and "lines" not in run.memo:
        trace, totals = run.done.trace, dict[Site, int]()
        for site, times in zip(
            trace.sites, np.bincount(trace.instructions["site"]).tolist(), strict=False
        ):
            if times and site.line and site.file in run.plan.case.files:
                line = Site(site.file, site.line)
                totals[line] = totals.get(line, 0) + times
        run.memo["lines"] = totals
    return run.memo.get("lines", {})  # type: ignore[no-any-return]


def _trace(scene: Scene[Any]) -> Any:
    done = scene.holder.run.done
    return done.trace if done and done.trace and len(done.trace.instructions) else None


def _position(scene: Scene[Any]) -> int:
    at = scene.state.options.get(source.INSTRUCTION)
    return max(min(at if type(at) is int else 0, len(_trace(scene).instructions) - 1), 0)


def site(scene: Scene[Any]) -> Site | None:
    trace = _trace(scene)
    return trace and trace.sites[trace.instructions[_position(scene)]["site"]]


def to_line(scene: Scene[Any], line: Site) -> None:
    if trace := _trace(scene):
        sites = [n for n, each in enumerate(trace.sites) if each[:2] == line[:2]]
        found = np.flatnonzero(np.isin(trace.instructions["site"], sites))
        if found.size:
            source.step_to(
                scene, found[np.searchsorted(found, _position(scene), "right") % found.size]
            )


def draw(scene: Scene[Any]) -> None:
    if not (trace := _trace(scene)):
        text.callout("note", "The kernel has issued no instruction.")
        return
    at = _position(scene)
    with layout.row():
        fields.button(scene, "back", "Back", lambda: source.step_to(scene, _position(scene) - 1))
        fields.button(scene, "next", "Next", lambda: source.step_to(scene, _position(scene) + 1))
    row = trace.instructions[at]
    text.callout("note", f"{trace.operations[row['operation']].name} on core {row['core']}.")
