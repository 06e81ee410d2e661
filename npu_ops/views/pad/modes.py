"""Where each output element comes from."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from npu_ops.figures import pad as figures
from npu_ops.figures.pad_dispatch import landing
from npu_ops.files.typed import parse_ints
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.dispatch import what_if
from npu_ops.ops.pad.geometry import MODES, Axis, source_index, within_limits
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import AT_ONCE_BYTES, Scene


def _modes(scene: Scene[PadCase]) -> None:
    case, plan = scene.case, scene.plan
    if min(case.x.shape, default=-1) < 0:
        text.callout("note", f"x has shape {list(case.x.shape)}, so there is nothing to draw.")
        return
    with layout.row("bottom"):
        axes = figures.padded_axes(case.axes)
        most = figures.panel_cells(plan.output.shape, axes)
        shown = charts.output_window(scene, most, axes)
        # Random numbers say less than indices do, so values are the default only for the user's.
        own = bool(case.x.values or case.x.bits or scene.own_tensors())
        help = "Off, each cell gives the index of x that it shows."
        values = fields.switch(
            scene, "values", "Values", own and case.x.nbytes < AT_ONCE_BYTES, help
        )
    inputs = scene.inputs() if values and not plan.why_no_values else None
    engines = {mode: landing(what_if(case, mode=mode)).name for mode in MODES}
    x = inputs["x"] if inputs else None
    mode = scene.option("case_panel", "")
    if mode not in MODES or not all(within_limits(axis, mode) for axis in case.axes):
        mode = case.mode
    figure = figures.modes_figure(plan, x, scene.selected, shown.axes, engines, mode)
    charts.chart(scene, "pad.modes", figure, partial(_clicked, scene))
    explain(scene, mode)
    answer.element(scene)


def _clicked(scene: Scene[PadCase], point: Mapping[str, Any]) -> None:
    panel, _, index = point["customdata"].partition(":")
    scene.select(parse_ints(index))
    scene.set(case_panel=panel if panel in MODES and panel != scene.case.mode else None)


def _sources(scene: Scene[PadCase]) -> None:
    if scene.plan.why_no_values or not scene.case.axes:
        text.callout("note", scene.plan.why_no_values or "a scalar has no axes.", "No sources:")
        return

    def select(point: Mapping[str, Any]) -> None:
        axis, index = parse_ints(point["customdata"])
        scene.select((*scene.selected[:axis], index, *scene.selected[axis + 1 :]))

    text.say("Each axis pads on its own. A line joins every output index to the input it shows.")
    charts.chart(scene, "pad.sources", figures.sources_figure(scene.plan, scene.selected), select)
    explain(scene)


def explain(scene: Scene[PadCase], mode: str = "") -> None:
    """The selected element's source, axis by axis, by default in the case's own mode."""
    case, index, mode = scene.case, scene.selected, mode or scene.case.mode
    if scene.plan.why_no_values or not case.axes:
        return
    source = figures.source_of(case.axes, mode, index)
    what = figures.constant_text(case) if source is None else f"x{list(source)}"
    text.say(f"In {mode} mode, y{list(index)} is {what}.")
    rows = [
        (number, j, j - axis.before, *_rule(axis, mode, j))
        for number, (axis, j) in enumerate(zip(case.axes, index, strict=True))
        if axis.padded
    ]
    if rows:
        text.table(("Axis", "Output index", "t = index - before", "Lies", "Input index"), rows)


def _rule(axis: Axis, mode: str, index: int) -> tuple[str, str]:
    t, n, source = index - axis.before, axis.extent, source_index(axis, mode, index)
    if 0 <= t < n:
        return "inside x", f"t = {t}"
    where = "before x" if t < 0 else f"after x, whose extent is {n}"
    low = max(-axis.before, 0)
    formulas = {
        "edge": ("first index", "last index"),
        "reflect": ("-t", f"2 × ({n} - 1) - t"),
        "symmetric": ("-t - 1", f"2 × {n} - 1 - t"),
        "circular": (f"{low} + (t - {low}) mod {axis.kept}" if low else f"t mod {axis.kept}",) * 2,
    }
    return where, "none: the constant" if source is None else f"{formulas[mode][t >= 0]} = {source}"


MODES_VIEW = View("pad.modes", "Modes", _modes)
SOURCES = View("pad.sources", "Sources", _sources)
