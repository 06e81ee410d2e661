"""The same tiles with different numbers of buffers, and syncs that can be switched off."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import streamlit as st

from npu_ops.analysis.hazards import step_name
from npu_ops.analysis.ordering import syncs
from npu_ops.analysis.trace import access_lines, trace_json
from npu_ops.analysis.trial import Trial
from npu_ops.figures.pipeline import Lanes, pipeline_figure
from npu_ops.figures.pipeline.flags import flags_fit
from npu_ops.figures.pipeline.sheet import PLOT_PX
from npu_ops.ui import charts, editor, fields, text
from npu_ops.ui.pipeline import verdict
from npu_ops.ui.pipeline.examples import EXAMPLES
from npu_ops.ui.pipeline.setup import (
    NAMES,
    Setup,
    Switch,
    choose,
    compared,
    framework_option,
    option,
    recall,
    remember,
)
from npu_ops.ui.scene import Scene

PYTHON = """
from npu_ops.analysis.ordering import syncs
from npu_ops.analysis.trial import Trial
from npu_ops.core.sync import insert_syncs
from npu_ops.figures.pipeline import pipeline_figure

for slots, numbers in switched_off.items():  # by buffers a queue; None is as planned
    guess = npu_ops.estimate(plan, slots)
    program = plan.tiling.program(core, first, tiles, slots)
    if framework_syncs:
        program = insert_syncs(program, barriers=barriers)
    off = frozenset(syncs(program)[number] for number in numbers)
    trial = Trial(program, guess.model, off, vector_in_order)
    print(slots, guess.task_us, guess.limit, trial.hazards)
    pipeline_figure(trial, plan.tiling, f"Buffers a queue: {slots}").show()"""

ZOOMS = {0: "Auto zoom"} | {4**power: f"Zoom {4**power:,}×" for power in range(7)}
REACHES = dict(enumerate(("that instruction", "the set and its wait", "that line in every tile")))
LANES = {"shared": "buffers that pass between pipes", "all": "every buffer", "none": "no buffer"}
READABLE_PX = 12


def draw(scene: Scene[Any]) -> None:
    headline = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        setup = choose(scene)
        shown = compared(scene, setup)
        zoom = _select(scene, "zoom", "Zoom", ZOOMS, 140, "collapsed")
        editor.popover(scene, "Options", "tune", partial(_options, scene))
        if scene.key == "current":
            editor.popover(scene, "Examples", "school", partial(_examples, scene))
        buttons = st.container(horizontal=True, width="content")
    if not setup.trial(shown[0]).program.steps:
        text.callout("note", f"Core {setup.core} has nothing to do here.")
        return
    lanes = scene.get("pipeline.lanes", "shared")
    vector_in_order = scene.get("pipeline.in_order", True)
    off = [each for each in recall(scene, setup, "off", []) if each[0] in shown]
    trials = {slots: setup.trial(slots, off, vector_in_order) for slots in shown}
    numbers = {
        slots or None: [n for n, sync in enumerate(syncs(trial.program)) if sync in trial.off]
        for slots, trial in trials.items()
    }
    scene.drew(switched_off=numbers, vector_in_order=vector_in_order)
    with headline:
        if any(trial.hazards for trial in trials.values()):
            verdict.first_hazards(trials)
        else:
            verdict.gain(setup, shown, mended=bool(off))
    with buttons:
        _break_or_mend(scene, setup, trials, off)
    _timelines(scene, setup, trials, off, zoom, lanes)
    text.aside(
        "Each number of buffers that you choose gets a timeline. Click a set ● or a wait ◆ to "
        "switch it off, and see what it was guarding."
    )
    _selected_step(scene, setup, trials)
    verdict.hazard_table(trials)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        _switch_list(scene, setup, trials, off)
        _download(scene, trials)
    verdict.estimate_table(setup, shown)


def _select(
    scene: Scene[Any],
    name: str,
    label: str,
    options: Mapping[Any, str],
    width: int = 280,
    labelled: Literal["visible", "collapsed"] = "visible",
) -> Any:
    shown = scene.get(f"pipeline.{name}", next(iter(options)))
    widget = partial(
        st.selectbox,
        label,
        list(options),
        format_func=options.get,
        width=width,
        label_visibility=labelled,
    )
    fields.bound(scene, f"pipeline.{name}", widget, shown, partial(scene.set, f"pipeline.{name}"))
    return shown


def _options(scene: Scene[Any]) -> None:
    _select(scene, "reach", "A click switches off", REACHES)
    _select(scene, "lanes", "Lanes for", LANES)
    help = "The Ascend C compiler adds barriers between vector steps. Turn this off to do without."
    option(scene, "in_order", "Vector steps keep their order", True, help)
    framework_option(scene)


def _examples(scene: Scene[Any]) -> None:
    def load(case: Any) -> None:
        scene.set("popover.Examples", False)
        fields.start_over(scene, case)

    for label, case in EXAMPLES.items():
        st.button(label, scene.name(f"example.{label}"), on_click=load, args=(case,))


def _toggle(scene: Scene[Any], setup: Setup, off: list[Switch], switch: Switch) -> None:
    slots, sync = switch
    trial = setup.trial(slots)
    reaches = ({sync}, trial.with_partners([sync]), trial.in_every_tile(sync))
    reached = reaches[scene.get("pipeline.reach", 0)]
    group = {(slots, each) for each in reached}
    remember(scene, setup, "off", sorted({*off} - group if switch in off else {*off} | group))


def _break_or_mend(
    scene: Scene[Any], setup: Setup, trials: Mapping[int, Trial], off: list[Switch]
) -> None:
    if off:
        mend = partial(remember, scene, setup, "off", [])
        st.button("Restore all", scene.name("pipeline.mend"), on_click=mend, type="primary")
        return
    slots, trial = list(trials.items())[-1]
    wait = trial.telling_wait()
    remove = partial(_toggle, scene, setup, off, (slots, wait)) if wait else None
    help = "Or click any set or wait in a timeline."
    st.button("Remove a wait", scene.name("pipeline.break"), help, remove, disabled=not wait)


def _timelines(
    scene: Scene[Any],
    setup: Setup,
    trials: Mapping[int, Trial],
    off: list[Switch],
    zoom: int,
    lanes: Lanes,
) -> None:
    """All on one scale, so that the faster one ends sooner."""

    def clicked(slots: int, point: Mapping[str, Any]) -> None:
        match point.get("customdata"):
            case ["sync", int(number)] | {"0": "sync", "1": int(number)}:
                _toggle(scene, setup, off, (slots, syncs(trials[slots].program)[number]))
            case ["step", int(number)] | {"0": "step", "1": int(number)}:
                remember(scene, setup, "step", None if number == step else number)

    step, crowded = recall(scene, setup, "step", None), False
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
        tile = [n for n, s in enumerate(steps) if s.iteration == scene.place[1] and scene.get("at")]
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


def _readable_cycles(trials: Iterable[Trial]) -> float:
    """The longest stretch in which half of the steps are still wide enough to read."""
    lengths = sorted(bar.end - bar.start for trial in trials for bar in trial.intact.bars.values())
    return max(lengths[len(lengths) // 2], 1) * PLOT_PX / READABLE_PX


def _pan(
    scene: Scene[Any], setup: Setup, trials: Mapping[int, Trial], step: int | None, zoom: float
) -> None:
    last = max(1, *(len(trial.program.steps) - 1 for trial in trials.values()))
    widget = partial(st.slider, f"Zoomed in {zoom:,.1f}×. Move to step", 0, last)
    fields.bound(scene, "pipeline.pan", widget, step or 0, partial(remember, scene, setup, "step"))


def _selected_step(scene: Scene[Any], setup: Setup, trials: Mapping[int, Trial]) -> None:
    number, trial = recall(scene, setup, "step", None), list(trials.values())[-1]
    if number is None or not 0 <= number < len(trial.program.steps):
        return
    step = trial.program.steps[number]
    accesses = "; ".join(access_lines(trial.program, step)) or "touches no buffer"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        text.callout("note", f"{accesses}.", step_name(trial.program, number))
        if scene.key == "current" and st.button("Open in Buffers", scene.name("pipeline.open")):
            scene.go_to(setup.core, step.iteration)
            scene.set(
                "step", sum(s.iteration == step.iteration for s in trial.program.steps[:number])
            )
            st.switch_page("pages/buffers.py")


def _switch_list(
    scene: Scene[Any], setup: Setup, trials: Mapping[int, Trial], off: list[Switch]
) -> None:
    names = {
        (slots, sync): f"{NAMES[slots]}: {trial.name(sync)} (step {sync.step})"
        for slots, trial in trials.items()
        for sync in syncs(trial.program)
    }
    switches = {name: switch for switch, name in names.items()}
    hint = "Choose any set or wait"
    widget = partial(st.multiselect, "Switched off", list(switches), placeholder=hint)

    def accept(chosen: list[str]) -> None:
        remember(scene, setup, "off", sorted(switches[name] for name in chosen))

    fields.bound(scene, "pipeline.switches", widget, [names[each] for each in off], accept)


def _download(scene: Scene[Any], trials: Mapping[int, Trial]) -> None:
    def trace() -> str:
        timelines = {NAMES[slots]: trial.timeline for slots, trial in trials.items()}
        return trace_json(timelines, {NAMES[slots]: t.hazards for slots, t in trials.items()})

    st.download_button(
        "Trace for Perfetto",
        trace,
        "pipeline.trace.json",
        "application/json",
        scene.name("pipeline.trace"),
        "These timelines in the Trace Event Format. Perfetto and chrome://tracing open it.",
        on_click="ignore",
        icon=":material/download:",
    )
