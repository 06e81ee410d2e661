"""A run at a glance: which core stores what, and what one core's buffers hold."""

from collections.abc import Mapping
from typing import Any

from npu_ops.core.steps import Site
from npu_ops.figures import buffers, cores
from npu_ops.figures.window import window
from npu_ops.views import charts, layout, source, text
from npu_ops.views.buffers import fullest_step
from npu_ops.views.kernel import reference
from npu_ops.views.scene import Scene

ROOM, WIDTH, BUFFER_PX = 110, 480, 24
ROWS, COLUMNS = 9, 32  # of cells that can be told apart in that room
PRINTED_CHARACTERS = 20_000


def draw(scene: Scene[Any]) -> None:
    scene = reference.on_the_worst(scene)
    plan, (core, iteration) = scene.plan, scene.place
    text.aside(plan.summary)
    shown = cores.whole_output(plan)
    if scene.usual_at and shown.sampled:  # a few bad values would not show in the whole
        names, cells = scene.axes(plan.output.name), ROWS * COLUMNS
        shown = window(plan.output.shape, names, scene.selected, cells=cells, tallest=ROWS)
    figure = cores.core_map(plan, shown, scene.selected, ROOM, WIDTH)
    charts.cell_chart(scene, "cores", figure, shown)
    if buffers.memories(plan) and cores.tiling_of(plan).counts[core]:
        _buffers(scene, core, iteration)
    reference.element(scene)
    if (done := scene.holder.run.done) and done.printed:
        with layout.details("What it printed", True):
            text.code(done.printed[:PRINTED_CHARACTERS])
    scene.memory["shows_values"] = True


def _buffers(scene: Scene[Any], core: int, iteration: int) -> None:
    figure = buffers.memory_map(scene.plan, core, iteration, fullest_step(scene))
    names = figure.layout.yaxis.ticktext
    figure.layout.height = 115 + BUFFER_PX * len(names)

    def clicked(point: Mapping[str, Any]) -> None:
        source.point(scene, _set_up_at(scene, names[round(point["y"])]))

    charts.chart(scene, "memory", figure, clicked)


def _set_up_at(scene: Scene[Any], name: str) -> Site | None:
    if not (done := scene.holder.run.done) or not done.trace:
        return None
    sites = [each.site for each in done.trace.buffers if each.name == name and each.site > 0]
    return done.trace.sites[sites[0]] if sites else None
