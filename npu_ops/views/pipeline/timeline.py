"""The same tiles with different numbers of buffers, and syncs that can be switched off."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from npu_ops.analysis.ordering import Sync, syncs
from npu_ops.analysis.trace import trace_json
from npu_ops.analysis.trial import FlagTrial
from npu_ops.figures.pipeline import Lanes, pipeline_figure
from npu_ops.figures.pipeline.canvas import PLOT_PX
from npu_ops.figures.pipeline.flags import flags_fit
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.pipeline import switches, verdict
from npu_ops.views.pipeline.examples import EXAMPLES
from npu_ops.views.pipeline.setup import (
    NAMES,
    Setup,
    choose,
    compared,
    framework_option,
    unseen_switches,
)
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

ZOOMS = {0: "Auto zoom"} | {4**power: f"Zoom {4**power:,}×" for power in range(7)}
REACHES = dict(enumerate(("that instruction", "the set and its wait", "that line in every tile")))
SHOWN = {"shared": "buffers that pass between pipes", "all": "every buffer", "none": "no buffer"}
ZOOM = Field("select", "Zoom", ZOOMS, width=140, labelled=False)
REACH = Field("select", "A click switches off", REACHES, width=280)
LANES = Field("select", "Lanes for", SHOWN, width=280)
USUAL_LANES: Lanes = "shared"
READABLE_PX = 12
NO_STEP = -1


def draw(scene: Scene[Any]) -> None:
    headline = layout.box()
    with layout.row("center"):
        setup = choose(scene)
        shown = compared(scene, setup)
        zoom = fields.option(scene, "zoom", ZOOM, 0)
        layout.menu(scene, "Options", "tune", partial(_options, scene))
        if scene.on_page:
            layout.menu(scene, "Examples", "school", partial(_examples, scene))
        buttons = layout.row(stretch=False)
    if not setup.trial(shown[0]).program.steps:
        answer.idle_core(setup.core)
        return
    off, vector_in_order = switches.off(scene), scene.option("in_order", True)
    trials = {slots: setup.trial(slots, off, vector_in_order) for slots in shown}
    with headline:
        checked = not unseen_switches(scene, setup, shown)
        if any(trial.hazards for trial in trials.values()):
            verdict.first_hazards(trials)
        else:
            verdict.gain(setup, shown, bool(off), checked)
    with buttons:
        _break_or_mend(scene, setup, trials)
    _timelines(scene, setup, trials, zoom, fields.value(scene, "lanes", LANES, USUAL_LANES))
    text.aside(
        "The plan's own buffering gets a timeline, and so does each other that you choose. "
        "Click a set ● or a wait ◆ to switch it off, and see what it was guarding."
    )
    _selected_step(scene, setup, trials)
    verdict.hazard_table(trials)
    verdict.estimate_table(setup, shown)
    with layout.row(wrap=False):
        listed = partial(_switch_list, scene, setup, trials)
        layout.fold(scene, "switches", "Choose sets and waits from a list", listed)
        _download(scene, trials)


def _options(scene: Scene[Any]) -> None:
    fields.option(scene, "reach", REACH, 0)
    fields.option(scene, "lanes", LANES, USUAL_LANES)
    help = "The Ascend C compiler orders vector and scalar steps. Off, it does without."
    fields.switch(scene, "in_order", "The compiler adds its syncs", True, help)
    framework_option(scene)


def _examples(scene: Scene[Any]) -> None:
    def load(case: Any) -> None:
        layout.close_menu(scene, "Examples")
        scene.start_over(case)

    for label, case in EXAMPLES.items():
        fields.button(scene, f"example.{label}", label, partial(load, case))


def _toggle(scene: Scene[Any], setup: Setup, slots: int, sync: Sync) -> None:
    trial, off = setup.trial(slots), set(switches.off(scene))
    reaches = ({sync}, trial.with_partners([sync]), trial.in_every_tile(sync))
    reached = reaches[fields.value(scene, "reach", REACH, 0)]
    names = {each: name for name, each in setup.syncs(slots).items()}
    group = {names[each] for each in reached}
    switches.keep(scene, off - group if names[sync] in off else off | group)


def _break_or_mend(scene: Scene[Any], setup: Setup, trials: Mapping[int, FlagTrial]) -> None:
    if switches.off(scene):
        look = Button("Restore all", primary=True)
        fields.button(scene, "mend", look, partial(switches.keep, scene, ()))
        return
    slots, trial = list(trials.items())[-1]
    wait = trial.most_needed_wait()
    look = Button("Remove a wait", "Or click any set or wait in a timeline.", disabled=not wait)
    fields.button(
        scene, "break", look, lambda: _toggle(scene, setup, slots, wait) if wait else None
    )


def _step(scene: Scene[Any]) -> int | None:
    number = scene.option("tile_step", NO_STEP)
    return None if number < 0 else number


def _timelines(
    scene: Scene[Any],
    setup: Setup,
    trials: Mapping[int, FlagTrial],
    zoom: int,
    lanes: Lanes,
) -> None:
    """All on one scale, so that the faster one ends sooner."""

    def clicked(slots: int, point: Mapping[str, Any]) -> None:
        match point.get("customdata"):
            case ["sync", int(number)]:
                _toggle(scene, setup, slots, syncs(trials[slots].program)[number])
            case ["step", int(number)]:
                scene.set(tile_step=None if number == step else number)

    step, crowded = _step(scene), False
    pointed = scene.place[1] if scene.state.at or scene.state.tile else None
    whole = 1.02 * max(max(trial.intact.end, trial.timeline.end) for trial in trials.values())
    width = whole / zoom if zoom else min(_readable_cycles(trials.values()), whole)
    if width < whole:
        _pan(scene, setup, trials, step, whole / width)
    for slots, trial in trials.items():
        steps, bars = trial.program.steps, trial.timeline.bars
        racing = next((hazard.steps[-1] for hazard in trial.hazards if hazard.place), None)
        middle = next((bars[n].start for n in (step, racing) if n is not None and n in bars), 0)
        start = min(max(middle - width / 2, 0), whole - width)
        # Until a step is clicked, the tile that was selected on another page is outlined.
        tile = [n for n, s in enumerate(steps) if s.iteration == pointed]
        figure = pipeline_figure(
            trial,
            setup.tiling,
            verdict.title(setup, slots, trial),
            (start, start + width),
            lanes,
            selected=tile if step is None else [step],
            legend=slots == list(trials)[-1],
        )
        charts.chart(scene, f"pipeline.{slots}", figure, partial(clicked, slots))
        crowded = crowded or not flags_fit(trial, start, start + width)
    if crowded:
        text.aside("Too many sets and waits to draw. Click a step, then zoom in on it.")


def _readable_cycles(trials: Iterable[FlagTrial]) -> float:
    """The longest stretch in which half of the steps are still wide enough to read."""
    lengths = sorted(bar.end - bar.start for trial in trials for bar in trial.intact.bars.values())
    return max(lengths[len(lengths) // 2], 1) * PLOT_PX / READABLE_PX


def _pan(
    scene: Scene[Any], setup: Setup, trials: Mapping[int, FlagTrial], step: int | None, zoom: float
) -> None:
    last = max(1, *(len(trial.program.steps) - 1 for trial in trials.values()))
    field = Field("slider", f"Zoomed in {zoom:,.1f}×. Move to step", ends=(0, last))
    fields.bound(scene, "pan", field, min(step or 0, last), scene.setter("tile_step"))


def _selected_step(scene: Scene[Any], setup: Setup, trials: Mapping[int, FlagTrial]) -> None:
    number, trial = _step(scene), list(trials.values())[-1]
    if number is None or not 0 <= number < len(trial.program.steps):
        return
    step = trial.program.steps[number]
    with layout.row("center", wrap=False):
        verdict.step(scene, trial.program, number)
        if scene.on_page:
            within = sum(s.iteration == step.iteration for s in trial.program.steps[:number])
            place = {"tile": f"{setup.core},{step.iteration}", "steps.tile_step": str(within)}
            fields.link("pages/buffers.py", Button("Open in Buffers", icon="memory"), **place)


def _switch_list(scene: Scene[Any], setup: Setup, trials: Mapping[int, FlagTrial]) -> None:
    def accept(chosen: Iterable[str]) -> None:
        switches.keep(scene, {*switches.off(scene)} - labels.keys() | {*chosen})

    labels = {
        name: f"{NAMES[slots]}: {trial.name(sync)} (step {sync.step})"
        for slots, trial in trials.items()
        for name, sync in setup.syncs(slots).items()
    }
    field = Field("list", "Switched off", labels, placeholder="Choose any set or wait")
    fields.bound(scene, "off", field, fields.value(scene, "off", field, ()), accept)


def _download(scene: Scene[Any], trials: Mapping[int, FlagTrial]) -> None:
    def trace() -> str:
        timelines = {NAMES[slots]: trial.timeline for slots, trial in trials.items()}
        return trace_json(timelines, {NAMES[slots]: t.hazards for slots, t in trials.items()})

    help = "These timelines in the Trace Event Format. Perfetto and chrome://tracing open it."
    look = Button("Trace for Perfetto", help, "download")
    fields.download(scene, "trace", look, "pipeline.trace.json", trace)
