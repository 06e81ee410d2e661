"""Views of what a core's buffers hold, iteration by iteration and step by step."""

import time
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core import occupancy
from npu_ops.core.steps import Step
from npu_ops.core.words import byte_size, count, percent
from npu_ops.figures import buffers
from npu_ops.figures.cores import tiling_of
from npu_ops.ui import answer, charts, fields, text
from npu_ops.ui.catalogue import View, figure_code
from npu_ops.ui.scene import Scene

PLAY_SECONDS = 1.0
LARGEST_INPUT = 2**53 - 1  # what a browser's number field holds


def place_fields(scene: Scene[Any]) -> None:
    """Core and iteration, for a horizontal container."""
    counts, (core, iteration) = tiling_of(scene.plan).counts, scene.place
    last = min(max(counts[core] - 1, 0), LARGEST_INPUT)
    widget = partial(
        st.number_input, f"Core (0 to {len(counts) - 1})", 0, len(counts) - 1, width=150
    )
    fields.bound(scene, "core", widget, core, lambda value: scene.go_to(value, iteration))
    widget = partial(st.number_input, f"Iteration (0 to {last:,})", 0, last, width=190)
    fields.bound(scene, "iteration", widget, min(iteration, last), partial(scene.go_to, core))
    answer.switches(scene)


def _steps(scene: Scene[Any]) -> list[Step]:
    core, iteration = scene.place
    program = tiling_of(scene.plan).program(core, iteration, 2)
    return [step for step in program.steps if step.iteration == iteration]


def _advance(scene: Scene[Any], by: int) -> None:
    """One step on or back, into the neighbouring iteration at either end."""
    core, iteration = scene.place
    step = scene.get("step", 0) + by
    if 0 <= step < len(_steps(scene)):
        scene.set("step", step)
    else:
        scene.go_to(core, (iteration + by) % max(tiling_of(scene.plan).counts[core], 1))
        scene.set("step", 0 if by > 0 else max(len(_steps(scene)) - 1, 0))


def _stepper(scene: Scene[Any]) -> None:
    if scene.get("playing"):
        st.fragment(_played, run_every=PLAY_SECONDS)(scene)
    else:
        _one_step(scene)


def _played(scene: Scene[Any]) -> None:
    if not scene.get("playing"):
        st.rerun()
    if time.monotonic() - scene.get("played_at", 0) > PLAY_SECONDS / 2:
        scene.set("played_at", time.monotonic())
        _advance(scene, 1)
    _one_step(scene)


def _one_step(scene: Scene[Any]) -> None:
    plan, (core, iteration), steps = scene.plan, scene.place, _steps(scene)
    number = max(min(scene.get("step", 0), len(steps) - 1), 0)
    scene.set("step", number)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place_fields(scene)
        st.button("Back", scene.name("back"), on_click=_advance, args=(scene, -1))
        st.button(
            "Next step", scene.name("next"), on_click=_advance, args=(scene, 1), type="primary"
        )
        playing = scene.get("playing", False)
        label, icon = (
            ("Pause", ":material/pause:") if playing else ("Play", ":material/play_arrow:")
        )
        st.button(
            label, scene.name("play"), icon=icon, on_click=scene.set, args=("playing", not playing)
        )
    if not steps:
        text.callout("note", f"Core {core} has nothing to do here.")
        return
    step = steps[number]
    rows = occupancy.by_iteration(tiling_of(plan).program(core, iteration, 2))[iteration]
    alike = f", and {count(step.repeats - 1, 'more step')} like it" if step.repeats > 1 else ""
    text.callout(
        "note",
        f"{step.label}{alike}. {_fullness(scene, occupancy.memory_peaks([rows[number]]))}.",
        f"Iteration {iteration}, step {number + 1} of {len(steps)}, on {step.pipe}:",
    )
    left, right = st.columns([3, 2])
    with left:
        charts.chart(scene, "memory", buffers.memory_map(plan, core, iteration, number))
    with right:
        _lit_tile(scene, step)


def _fullness(scene: Scene[Any], usages: dict[str, occupancy.Usage]) -> str:
    return "; ".join(
        f"{memory} {percent(usages[memory]['reserved'], capacity)} reserved, "
        f"{percent(usages[memory]['live'], capacity)} live, "
        f"{percent(usages[memory]['useful'], capacity)} useful"
        for memory, capacity in buffers.memories(scene.plan).items()
    )


def _lit_tile(scene: Scene[Any], step: Step) -> None:
    plan = scene.plan
    tile = tiling_of(plan).tiles.tile(*scene.place)
    inputs = [name for name in tile.inputs if plan.case.inputs[name].size][:2]
    for name in (*inputs, plan.outputs[0].name):
        moving = [access.region for access in step.accesses if access.tensor == name]
        charts.chart(scene, f"tile.{name}", buffers.tile_figure(plan, tile, name, moving))


def _over_iterations(scene: Scene[Any]) -> None:
    plan, (core, iteration) = scene.plan, scene.place
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place_fields(scene)
    peaks = buffers.iteration_peaks(plan, core, iteration)
    if iteration not in peaks:
        text.callout("note", f"Core {core} has nothing to do here.")
        return
    highest = occupancy.buffer_peaks(list(peaks.values()))
    text.say(f"Peak over iterations {min(peaks)} to {max(peaks)}: {_fullness(scene, highest)}.")
    memories = list(buffers.memories(plan))
    columns = st.columns(min(len(memories), 2) or 1)
    for number, memory in enumerate(memories):
        figure = buffers.occupancy_figure(plan, core, iteration, memory, peaks)
        with columns[number % 2]:
            charts.chart(
                scene, f"occupancy.{memory}", figure, lambda at: scene.go_to(core, round(at["x"]))
            )
    rows = [
        (name, u["memory"], *map(byte_size, (u["reserved"], u["live"], u["useful"])))
        for name, u in plan.occupancy(core, iteration).items()
    ]
    text.table(
        (f"Buffer, in iteration {iteration}", "Memory", "Reserved", "Peak live", "Peak useful"),
        rows,
    )


def _all_cores(scene: Scene[Any]) -> None:
    text.say("Pale cells are tails and empty ones are idle time. Click a cell to go to that tile.")
    figure = buffers.all_cores_figure(scene.plan, scene.place)
    charts.chart(scene, "all_cores", figure, lambda point: scene.go_to(*point["customdata"]))
    answer.element(scene, links=False)


VIEWS = (
    View("steps", "Step by step", _stepper, "buffers", figure_code("memory_map(plan, 0, 0, 0)")),
    View(
        "occupancy", "Over iterations", _over_iterations, "buffers", "print(plan.occupancy(0, 0))"
    ),
    View("all_cores", "All cores", _all_cores, "buffers", figure_code("all_cores_figure(plan)")),
)
