"""One core's pipes as the kernel has them. The Pipeline page tries other numbers of buffers."""

from collections.abc import Mapping
from typing import Any

from npu_ops.figures.pipeline import pipeline_figure
from npu_ops.views import answer, charts, fields, layout, source, text
from npu_ops.views.pipeline import verdict
from npu_ops.views.pipeline.setup import choose
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button

PLOT_PX = 270


def draw(scene: Scene[Any]) -> None:
    """The steps of the line that is pointed at are outlined."""

    def clicked(point: Mapping[str, Any]) -> None:
        match point.get("customdata"):
            case ["step", int(number)]:
                scene.set(tile_step=number)
                source.point(scene, steps[number].site)

    with layout.row("center"):
        setup = choose(scene)
        if scene.on_page:
            fields.link("pages/pipeline.py", Button("Try other buffering", icon="view_timeline"))
    trial, line = setup.trial(setup.own_slots), source.pointed(scene)
    if not (steps := trial.program.steps):
        answer.idle_core(setup.core)
        return
    ours = [n for n, step in enumerate(steps) if line and step.site and step.site[:2] == line[:2]]
    title = verdict.outcome(setup, trial).capitalize()
    figure = pipeline_figure(trial, setup.tiling, title, selected=ours, legend=False, width=PLOT_PX)
    charts.chart(scene, "pipes", figure, clicked)
    if (number := scene.option("tile_step", -1)) in ours:
        with layout.row("center", wrap=False):
            verdict.step(scene, trial.program, number)
    text.aside("Times are estimates. ● sets a flag and ◆ waits for it. Click a step for its line.")
