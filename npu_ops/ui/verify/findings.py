"""A report on a page: the verdict and its cause, the picture, then the detail."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
import streamlit as st

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import ravel, unravel
from npu_ops.figures import verification as figures
from npu_ops.figures.window import Window
from npu_ops.ui import answer, charts, text
from npu_ops.ui.catalogue import family_of
from npu_ops.ui.scene import Scene
from npu_ops.verification.judges import JUDGES
from npu_ops.verification.judging import Examined
from npu_ops.verification.locating import Location, channel_axis
from npu_ops.verification.report import Judged, Report

WORST_SHOWN = 8


def point_at_worst(scene: Scene[Any], report: Report) -> None:
    if worst := next((each.worst for each in report.outputs if each.worst), None):
        scene.select(worst[0].index)


def verdict(report: Report) -> None:
    if report.warning:
        text.callout("warning", report.warning, "Take care:")
    tones: dict[bool | None, text.Tone] = {True: "good", False: "error", None: "warning"}
    text.callout(tones[report.passed], report.detail, f"{report.headline}:")
    for number, cause in enumerate(report.causes):
        kind = "Or" if number else report.cause_label
        words = f"{cause.message} {cause.advice}"
        text.callout("note" if number else "answer", words, f"{kind}, {cause.id}:")
    if not report.causes and report.explanation:
        text.callout("note", report.explanation)
    for note in report.notes:
        text.aside(note)


def picture(scene: Scene[Any], report: Report, examined: Sequence[Examined] = ()) -> Judged:
    """The bad cells around the selected element, for the output that it returns."""
    wrong = [at for at, each in enumerate(report.outputs) if each.location] or [0]
    at = wrong[0]
    if len(wrong) > 1:
        names = [each.output.name for each in report.outputs]
        key = scene.name("verify.output")
        at = st.radio("Output", wrong, format_func=names.__getitem__, key=key, horizontal=True)
    judged, drawing = report.outputs[at], st.container()
    shown = charts.output_window(scene, "verify")
    positions = np.broadcast_to(ravel(shown.indices, shown.shape), shown.counts)
    if examined:
        each = examined[at]
        bad, details = each.bad.holds(positions), _values(each, shown)
    else:
        listed = judged.location.spots.positions if judged.location else np.zeros(0, int)
        bad, details = np.isin(positions, listed), [""] * positions.size
    name = judged.output.name
    figure = figures.mismatch_map(scene.plan, name, shown, bad, details, scene.selected)
    with drawing:
        charts.cell_chart(scene, "verify.map", figure, shown)
    return judged


def _values(examined: Examined, shown: Window) -> list[str]:
    def texts(array: Array) -> list[str]:
        cells = np.ravel(array[shown.indices])
        return list(map(str, arrays.numbers(cells, examined.judged.output.dtype)))

    pairs = zip(texts(examined.actual), texts(examined.golden), strict=True)
    return [f" = {actual}<br>golden {golden}" for actual, golden in pairs]


def details(scene: Scene[Any], report: Report, judged: Judged, knows_inputs: bool) -> None:
    if location := judged.location:
        _spread(scene, judged, location)
        _worst(scene, judged)
        family = family_of(scene.case.op)
        if knows_inputs and family and family.ui.explain:
            family.ui.explain(scene)
        else:
            answer.element(scene)
    if judged.verdicts:
        st.subheader("What each judge says")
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
    left, right = st.columns(2) if tiled else (st.container(), st.container())
    if tiling and tiled:
        with left:
            charts.chart(
                scene,
                "verify.tiles",
                figures.tile_map(location.spots, tiling, total),
                lambda point: scene.select(unravel(int(point["customdata"]), shape)),
            )
    with right:
        way = st.selectbox(
            "Count by",
            list(ways),
            format_func="Count by {}".format,
            key=scene.name("verify.by"),
            label_visibility="collapsed",
        )
        charts.chart(scene, "verify.by", figures.breakdown(*ways[way], way))
    counts = [f"{location.border:,} on the border"]
    counts += [f"{location.tail:,} in short tiles"] * tiled
    counts += [f"{location.unowned:,} in no tile"] * bool(location.unowned)
    text.aside(", ".join(counts) + "." + " Counts are scaled up from a sample." * location.sampled)


def _worst(scene: Scene[Any], judged: Judged) -> None:
    st.subheader("The worst elements")
    with st.container(horizontal=True):
        for number, element in enumerate(judged.worst[:WORST_SHOWN]):
            st.button(
                f"`{list(element.index)}` is {element.actual}, not {element.golden}",
                scene.name(f"verify.worst.{number}"),
                type="primary" if element.index == scene.selected else "secondary",
                on_click=scene.select,
                args=(element.index,),
            )
