"""A run at a glance: which core stores what, and what one core's buffers hold."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core import occupancy
from npu_ops.core.steps import Site
from npu_ops.figures import buffers, cores
from npu_ops.views import charts, layout, source, text
from npu_ops.views.kernel import reference
from npu_ops.views.scene import Scene

ROOM = 110
PRINTED_CHARACTERS = 20_000


def draw(scene: Scene[Any]) -> None:
    plan, (core, iteration) = scene.plan, scene.place
    text.aside(plan.summary)
    shown = cores.overview(plan, scene.selected)
    figure = cores.core_map(plan, shown, scene.selected, room=ROOM)
    charts.cell_chart(scene, "cores", figure, shown)
    if buffers.memories(plan) and cores.tiling_of(plan).counts[core]:
        _buffers(scene, core, iteration)
    reference.element(scene)
    if (done := scene.holder.run.done) and done.printed:
        with layout.details("What it printed", True):
            text.code(done.printed[:PRINTED_CHARACTERS])
    scene.memory["shows_values"] = True


def _buffers(scene: Scene[Any], core: int, iteration: int) -> None:
    """At the step of this iteration when they hold the most."""
    program = cores.tiling_of(scene.plan).program(core, iteration, 2)
    rows = occupancy.by_iteration(program).get(iteration, [])
    live = [sum(usage["live"] for usage in row.values()) for row in rows]
    names = [each.name for each in program.allocations if each.memory == "UB" and each.size]

    def clicked(point: Mapping[str, Any]) -> None:
        source.point(scene, _set_up_at(scene, names[round(point["y"])]))

    figure = buffers.memory_map(scene.plan, core, iteration, live.index(max(live)) if live else 0)
    charts.chart(scene, "memory", figure, clicked)


def _set_up_at(scene: Scene[Any], name: str) -> Site | None:
    trace = scene.holder.run.done.trace  # type: ignore[union-attr]
    sites = [each.site for each in trace.buffers if each.name == name and each.site > 0]
    return trace.sites[sites[0]] if sites else None
