"""Views of what a core's buffers hold, iteration by iteration and step by step."""

import time
from functools import partial
from itertools import pairwise
from typing import Any

import streamlit as st

from npu_ops.core import occupancy
from npu_ops.core.boxes import bounds, box_text
from npu_ops.core.steps import Step
from npu_ops.core.tiles import Tile
from npu_ops.core.words import byte_size, count, percent
from npu_ops.figures import buffers, theme
from npu_ops.figures.cores import tiling_of
from npu_ops.ui import answer, charts, fields, text
from npu_ops.ui.catalogue import View, figure_code
from npu_ops.ui.scene import Scene

SHADES = {"live": "live bytes", "useful": "useful bytes", "tensor": "tensor bytes in and out"}
FILLS = (theme.ACCENT, theme.faded(theme.ACCENT, 0.45), theme.faded(theme.MUTED, 0.3))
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
    lead = f"Iteration {iteration}, step {number + 1} of {len(steps)}, on {step.pipe}:"
    text.callout("note", f"{step.label}{alike}.", lead)
    _fullness(scene, occupancy.memory_peaks([rows[number]]))
    tile = tiling_of(plan).tiles.tile(core, iteration)
    names = [*_latest_input(scene, tile, steps[: number + 1]), plan.output.name]
    scene.drew(step=number, tensors=names)
    first, *others = st.columns([2.1, *[1] * len(names)])
    with first:
        charts.chart(scene, "memory", buffers.memory_map(plan, core, iteration, number))
    for column, name in zip(others, names, strict=True):
        moving = [access.region for access in step.accesses if access.tensor == name]
        with column:
            charts.chart(scene, f"tile.{name}", buffers.tile_figure(plan, tile, name, moving))
    staged = ", ".join(name + box_text(bounds(part)) for name, part in tile.inputs.items() if part)
    if staged and tile.output:
        stored = names[-1] + box_text(bounds(tile.output))
        text.aside(f"Bounds of this tile: {staged} in, and {stored} out.")


def _fullness(scene: Scene[Any], usages: buffers.Peaks) -> None:
    """A bar for each memory: useful within live within reserved, out of its capacity."""
    rows = []
    for memory, capacity in buffers.memories(scene.plan).items():
        usage = usages[memory]
        sizes = {"reserved": usage["reserved"], "live": usage["live"], "useful": usage["useful"]}
        words = ", ".join(f"{percent(size, capacity)}\xa0{kind}" for kind, size in sizes.items())
        if not tiling_of(scene.plan).has_every_buffer:
            words = f"{byte_size(sizes['reserved'])} for the output; your other buffers are unknown"
        ends = [0, *(min(size / capacity, 1) for size in reversed(sizes.values()))]
        fills = (*FILLS[:2], theme.FAULT) if sizes["reserved"] > capacity else FILLS
        parts = [(stop - start, c) for (start, stop), c in zip(pairwise(ends), fills, strict=True)]
        rows.append((memory, words, parts))
    text.meters(rows)


def _latest_input(scene: Scene[Any], tile: Tile, steps: list[Step]) -> list[str]:
    """The input that these steps copied last, or else the first; none if the tile has none."""
    staged = [name for name in tile.inputs if scene.case.inputs[name].size]
    copied = [a.tensor for step in steps for a in step.accesses if a.tensor and a.tensor in staged]
    return copied[-1:] or staged[:1]


def _memory_field(scene: Scene[Any]) -> str | None:
    """The memory to look at, with a field where the kernel uses several."""
    memories = list(buffers.memories(scene.plan))
    if not memories:
        return None
    memory: str = fields.pills(scene, "memory", "Memory", memories) if memories[1:] else memories[0]
    scene.drew(memory=memory)
    return memory


def _over_iterations(scene: Scene[Any]) -> None:
    plan, (core, iteration) = scene.plan, scene.place
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place_fields(scene)
        memory = _memory_field(scene)
    peaks = buffers.iteration_peaks(plan, core, iteration)
    if iteration not in peaks:
        scene.set("drawn", None)
        text.callout("note", f"Core {core} has nothing to do here.")
        return
    highest = occupancy.buffer_peaks(list(peaks.values()))
    text.say(f"The peak over iterations {min(peaks):,} to {max(peaks):,}:")
    _fullness(scene, highest)
    if memory:
        figure = buffers.occupancy_figure(plan, core, iteration, memory, peaks)
        charts.chart(scene, "occupancy", figure, lambda at: scene.go_to(core, round(at["x"])))
    rows = [
        (name, u["memory"], *map(byte_size, (u["reserved"], u["live"], u["useful"])))
        for name, u in plan.occupancy(core, iteration).items()
    ]
    text.table(
        (f"Buffer, in iteration {iteration}", "Memory", "Reserved", "Peak live", "Peak useful"),
        rows,
    )


def _all_cores(scene: Scene[Any]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        shade = fields.pills(scene, "shade", "Shade by", SHADES)
        memory = None if shade == "tensor" else _memory_field(scene)
        text.aside("Pale cells are tails, and empty ones idle time. Click a cell to go to it.")
    scene.drew(shade=shade, memory=memory)
    figure = buffers.all_cores_figure(scene.plan, scene.place, shade, memory)
    charts.chart(scene, "all_cores", figure, lambda point: scene.go_to(*point["customdata"]))
    answer.element(scene)


_STEP_CODE = f"""{figure_code("memory_map(plan, core, iteration, step)")}
for name in tensors:
    {figure_code("tile_figure(plan, plan.tiling.tiles.tile(core, iteration), name)")}"""
_PEAKS_CODE = f"""{figure_code("occupancy_figure(plan, core, iteration, memory)")}
print(plan.occupancy(core, iteration))"""
_ALL_CODE = figure_code("all_cores_figure(plan, (core, iteration), shade, memory)")

VIEWS = (
    View("steps", "Step by step", _stepper, "buffers", _STEP_CODE),
    View("occupancy", "Over iterations", _over_iterations, "buffers", _PEAKS_CODE),
    View("all_cores", "All cores", _all_cores, "buffers", _ALL_CODE),
)
