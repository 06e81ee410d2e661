"""A report on a page: the verdict and its cause, the picture, then the detail."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import ravel, unravel
from npu_ops.figures import verification as figures
from npu_ops.figures.window import Window
from npu_ops.verification import JUDGES, Examination, Examined, Judged, Report
from npu_ops.verification.locating import Location, channel_axis
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.registry import family_of
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

WORST_SHOWN = 8


def verdict(report: Report) -> None:
    if report.warning:
        text.callout("warning", report.warning, "Take care:")
    text.callout(text.VERDICT_TONES[report.passed], report.detail, f"{report.headline}:")
    for number, cause in enumerate(report.causes):
        words, kind = f"{cause.message} {cause.advice}", "Or" if number else report.cause_label
        text.callout("note" if number or report.passed else "answer", words, f"{kind}, {cause.id}:")
    if not report.causes and report.explanation:
        text.callout("note", report.explanation)
    for note in report.notes:
        text.aside(note)


def picture(
    scene: Scene[Any], report: Report, found: Examination | None = None
) -> tuple[Scene[Any], Judged] | None:
    """The bad cells around the selected element, which is at first the worst.

    It returns the output that it drew, with a scene over that output and the data that was judged.
    """
    if not report.outputs:
        return None
    wrong = {at: each.output.name for at, each in enumerate(report.outputs) if each.location}
    at = min(wrong, default=0)
    if len(wrong) > 1:
        at = fields.option(scene, "output", Field("radio", "Output", wrong), at)
    judged, drawing = report.outputs[at], layout.box()
    name, worst = (
        judged.output.name,
        judged.worst[0].index if judged.worst and judged.location else (),
    )
    focused = None if name == scene.plan.output.name else scene.plan.focused(name)
    inputs = (found and found.inputs) or {}
    scene = replace(scene, usual_at=worst, judged=inputs, focused=focused)
    shown = charts.output_window(scene)
    positions = np.broadcast_to(ravel(shown.indices, shown.shape), shown.counts)
    if found:
        bad, details = found.outputs[at].bad.holds(positions), _values(found.outputs[at], shown)
    else:
        listed = judged.location.spots.positions if judged.location else np.zeros(0, int)
        bad, details = np.isin(positions, listed), [""] * positions.size
    figure = figures.mismatch_map(
        scene.plan, name, shown, bad, details, scene.selected, bool(judged.passed)
    )
    with drawing:
        charts.cell_chart(scene, "verify.map", figure, shown)
    return scene, judged


def _values(examined: Examined, shown: Window) -> list[str]:
    def texts(array: Array) -> list[str]:
        cells = np.ravel(array[shown.indices])
        return list(map(str, arrays.numbers(cells, examined.judged.output.dtype)))

    pairs = zip(texts(examined.actual), texts(examined.golden), strict=True)
    return [f" = {actual}<br>golden {golden}" for actual, golden in pairs]


def details(scene: Scene[Any], judged: Judged, report: Report) -> None:
    if location := judged.location:
        _spread(scene, judged, location)
        _worst(scene, judged)
        family = family_of(scene.case.op)
        if scene.judged and family and family.ui.explain:
            family.ui.explain(scene)
        else:
            answer.element(scene)
    if judged.verdicts:
        text.heading("What each judge says")
        rows = [
            (
                JUDGES[each.judge] + " (chosen)" * (each.judge == report.judge),
                "✓ passes" if each.passed else "✗ fails",
                each.measured,
                each.rule,
            )
            for each in judged.verdicts
        ]
        tones: list[text.Tone | None] = ["good" if v.passed else None for v in judged.verdicts]
        text.table(("Judge", "Verdict", "Measured", "It asks for"), rows, tones)


def _spread(scene: Scene[Any], judged: Judged, location: Location) -> None:
    shape, tiling = judged.output.shape, scene.plan.tiling
    total = sum(location.by_block_offset)
    block = len(location.by_block_offset)
    ways = {"element of the 32-byte block": (dict(enumerate(location.by_block_offset)), block)}
    if (channel := channel_axis(scene.plan, judged.output)) is not None:
        ways["channel"] = location.by_channel, shape[channel]
    if tiling:
        ways["core"] = location.by_core, len(tiling.counts)
    sample = location.spots.positions.tolist()
    ways["flat position"] = dict.fromkeys(sample, round(total / len(sample))), prod(shape)
    tiled = tiling is not None and bool(location.cores)
    left, right = layout.columns(2) if tiled else (layout.box(), layout.box())
    if tiling and tiled:
        with left:
            charts.chart(
                scene,
                "verify.tiles",
                figures.tile_map(location.spots, tiling, total, bool(judged.passed)),
                lambda point: scene.select(unravel(int(point["customdata"]), shape)),
            )
    with right:
        field = Field(
            "select", "Count by", {each: f"Count by {each}" for each in ways}, labelled=False
        )
        way = fields.option(scene, "count_by", field, next(iter(ways)))
        charts.chart(scene, "verify.by", figures.breakdown(*ways[way], way, bool(judged.passed)))
    counts = [f"On the border: {location.border:,}."]
    counts += [f"In short tiles: {location.tail:,}."] * tiled
    counts += [f"In no tile: {location.unowned:,}."] * bool(location.unowned)
    text.aside(" ".join(counts + ["Counts are scaled up from a sample."] * location.sampled))


def _worst(scene: Scene[Any], judged: Judged) -> None:
    text.heading("The worst elements")
    with layout.row():
        for number, element in enumerate(judged.worst[:WORST_SHOWN]):
            label = f"`{list(element.index)}` is {element.actual}, not {element.golden}"
            look = Button(label, primary=element.index == scene.selected)
            fields.button(scene, f"worst.{number}", look, partial(scene.select, element.index))
