"""Views of what a core's buffers hold, iteration by iteration and step by step."""

import time
from functools import partial
from itertools import pairwise
from math import inf
from typing import Any

from npu_ops.core import occupancy
from npu_ops.core.boxes import bounds, box_text
from npu_ops.core.steps import Step
from npu_ops.core.tiles import Tile
from npu_ops.core.words import byte_size, percent
from npu_ops.figures import buffers, theme
from npu_ops.figures.cores import tiling_of
from npu_ops.views import answer, charts, fields, layout, source, surface, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button

SHADES = {"live": "live bytes", "useful": "useful bytes", "tensor": "tensor bytes in and out"}
FILLS = (theme.ACCENT, theme.faded(theme.ACCENT, 0.45), theme.faded(theme.MUTED, 0.3))
PLAY_SECONDS = 1.0


def place_fields(scene: Scene[Any]) -> None:
    """Core and iteration, for a horizontal container."""
    counts, (core, iteration) = tiling_of(scene.plan).counts, scene.place
    field = fields.number_field("Core", len(counts), 150)
    fields.bound(scene, "core", field, core, lambda value: scene.go_to(value, scene.place[1]))
    field = fields.number_field("Iteration", counts[core])
    shown = min(iteration, field.ends[1])
    fields.bound(scene, "iteration", field, shown, lambda value: scene.go_to(scene.place[0], value))
    answer.switches(scene)


def _steps(scene: Scene[Any]) -> list[Step]:
    core, iteration = scene.place
    program = buffers.tile_program(scene.plan, core, iteration)
    return [step for step in program.steps if step.iteration == iteration]


def fullest_step(scene: Scene[Any]) -> int:
    """The step of the selected tile at which most is live."""
    rows = buffers.step_usages(scene.plan, *scene.place)
    live = [sum(usage["live"] for usage in row.values()) for row in rows]
    return live.index(max(live))


def _step_number(scene: Scene[Any], steps: list[Step]) -> int:
    number = scene.option("tile_step", -1)
    if number < 0 and steps:
        number = fullest_step(scene)
    return max(min(number, len(steps) - 1), 0)


def _advance(scene: Scene[Any], by: int) -> None:
    """One step on or back, into the neighbouring iteration at either end."""
    (core, iteration), steps = scene.place, _steps(scene)
    step = _step_number(scene, steps) + by
    if not 0 <= step < len(steps):
        scene.go_to(core, (iteration + by) % max(tiling_of(scene.plan).counts[core], 1))
        step = 0 if by > 0 else max(len(_steps(scene)) - 1, 0)
    scene.set(tile_step=step)


def _stepper(scene: Scene[Any]) -> None:
    if "played_at" in scene.memory:
        surface.current().repeat(scene, PLAY_SECONDS, partial(_played, scene))
    else:
        _one_step(scene)


def _play_or_pause(scene: Scene[Any]) -> None:
    if scene.memory.pop("played_at", None) is None:
        scene.memory["played_at"] = 0.0


def _played(scene: Scene[Any]) -> bool:
    """Whether it goes on."""
    if time.monotonic() - scene.memory.get("played_at", inf) > PLAY_SECONDS / 2:
        scene.memory["played_at"] = time.monotonic()
        _advance(scene, 1)
    _one_step(scene)
    return "played_at" in scene.memory


def _one_step(scene: Scene[Any]) -> None:
    plan, (core, iteration), steps = scene.plan, scene.place, _steps(scene)
    number = _step_number(scene, steps)
    with layout.row("bottom"):
        place_fields(scene)
        fields.button(scene, "back", "Back", partial(_advance, scene, -1))
        fields.button(scene, "next", Button("Next step", primary=True), partial(_advance, scene, 1))
        playing = "played_at" in scene.memory
        look = Button("Pause", icon="pause") if playing else Button("Play", icon="play_arrow")
        fields.button(scene, "play", look, partial(_play_or_pause, scene))
    if not steps:
        answer.idle_core(core)
        return
    step = steps[number]
    alike = f" It stands for {step.repeats:,} steps like it." if step.repeats > 1 else ""
    lead = f"Iteration {iteration}, step {number + 1} of {len(steps)}, on {step.pipe}:"
    with layout.row("center", wrap=False):
        text.callout("note", f"{step.label}.{alike}", lead)
        source.step_link(scene, step)
    _fullness(scene, occupancy.memory_peaks([buffers.step_usages(plan, core, iteration)[number]]))
    tile = tiling_of(plan).tiles.tile(core, iteration)
    names = [*_latest_input(scene, tile, steps[: number + 1]), plan.output.name]
    first, *others = layout.columns([2.8, *[1] * len(names)])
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
    return memory


def _over_iterations(scene: Scene[Any]) -> None:
    plan, (core, iteration) = scene.plan, scene.place
    with layout.row("bottom"):
        place_fields(scene)
        memory = _memory_field(scene)
    peaks = buffers.iteration_peaks(plan, core, iteration)
    if iteration not in peaks:
        answer.idle_core(core)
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
    with layout.row("bottom"):
        shade = fields.pills(scene, "shade", "Shade by", SHADES)
        memory = None if shade == "tensor" else _memory_field(scene)
        text.aside("Paler tiles hold less, and a gap is idle time. Click a cell to go to it.")
    figure = buffers.all_cores_figure(scene.plan, scene.place, shade, memory)
    charts.chart(scene, "all_cores", figure, lambda point: scene.go_to(*point["customdata"]))
    answer.element(scene)


VIEWS = (
    View("steps", "Step by step", _stepper, "buffers"),
    View("occupancy", "Over iterations", _over_iterations, "buffers"),
    View("all_cores", "All cores", _all_cores, "buffers"),
)
