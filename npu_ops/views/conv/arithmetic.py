"""Views of the values: one output from its receptive field to its bits, and how all fare."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from npu_ops.core.operator import lazy
from npu_ops.core.words import count, percent
from npu_ops.figures import conv
from npu_ops.figures.cells import MAX_LABELS, WIDTH
from npu_ops.figures.tensors import value_map
from npu_ops.figures.window import window
from npu_ops.ops.conv.case import AnyConv
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import COMPUTING, Scene

if TYPE_CHECKING:
    from npu_ops.core.arrays import Inputs
    from npu_ops.ops.conv.arithmetic import Arithmetic, Survey

FORMULAS = {
    "fixpipe": "The fixpipe computes (sum + bias) × scale, with the scale cut to 10 mantissa bits.",
    "vector": "The vector cores compute sum × scale + bias in float32, rounding after each.",
    "float": "The cube sums in float32, starting from the bias, and the result is rounded once.",
}
SURVEY_PIECES = 4

# These load numba, which a page's first paint must not wait for.
_explain = lazy("npu_ops.ops.conv.arithmetic:explain")
_survey = lazy("npu_ops.ops.conv.arithmetic:survey")


def _worked(scene: Scene[AnyConv], inputs: Inputs) -> Arithmetic:
    with layout.busy(COMPUTING):
        worked: Arithmetic = _explain(scene.plan, inputs, scene.selected)
    return worked


def _surveyed(scene: Scene[AnyConv], inputs: Inputs) -> Survey:
    pieces = None if scene.option("case_examine_all", False) else SURVEY_PIECES
    survey = partial(_survey, scene.plan, inputs, pieces)
    found: Survey = scene.remembered("survey", pieces, survey, COMPUTING)
    return found


def _pick(scene: Scene[AnyConv], name: str, label: str, size: int, usual: int = 0) -> int:
    return fields.option(scene, name, fields.number_field(label, size), usual) if size > 1 else 0


def _field(scene: Scene[AnyConv]) -> None:
    plan, shape, selected = scene.plan, scene.case.geometry, scene.selected
    headline = layout.box()  # filled last, so that the pictures never wait for a compile
    with layout.row():
        with layout.box(490):
            axes = (0, 1) if max(shape.out) == 1 else None  # a patch embedding has no plane
            shown = charts.output_window(scene, MAX_LABELS, axes)
        label = "Channel of the group" if shape.groups > 1 else "Input channel"
        channel = _pick(scene, "channel", label, shape.group_inputs)
        depths = shape.as_3d().kernel[0]
        kd = _pick(scene, "kd", "Kernel depth", depths, depths // 2)
    left, right = layout.columns([2, 3])
    with left:
        charts.cell_chart(scene, "conv.y", conv.border_map(plan, shown, selected), shown)
    with right:
        inputs, plane = scene.inputs(), conv.input_plane(plan, selected, channel, kd)
        figure = conv.receptive_field(plan, selected, plane, inputs["x"] if inputs else None)
        charts.cell_chart(scene, "conv.x", figure, plane, partial(_select_reader, scene))
        if max(shape.reach[-2:]) > conv.PLANE_SIDE:
            text.aside("The field is too large to draw whole: this is its first corner.")
    worked = _worked(scene, inputs) if inputs else None
    with headline:
        _headline(scene, worked)
    if worked:
        _steps(scene, worked)
        terms = partial(_terms, scene, worked, channel, kd)
        layout.fold(scene, "terms", "The weights and products in the sum", terms)
    answer.element(scene)


def _select_reader(scene: Scene[AnyConv], index: tuple[int, ...]) -> None:
    """The output whose field is centred nearest to an input."""
    shape = scene.case.geometry
    centred = [
        (index[axis] + shape.before[axis] - (shape.reach[axis] - 1) // 2) // shape.stride[axis]
        for axis in (-2, -1)
    ]
    inside = (min(max(at, 0), size - 1) for at, size in zip(centred, shape.out[-2:], strict=True))
    scene.select((*scene.selected[:-2], *inside))


def explain(scene: Scene[AnyConv]) -> None:
    worked = _worked(scene, inputs) if (inputs := scene.inputs()) else None
    _headline(scene, worked)
    if worked:
        _steps(scene, worked)


def _headline(scene: Scene[AnyConv], worked: Arithmetic | None) -> None:
    case, shape, name = scene.case, scene.case.geometry, f"y{list(scene.selected)}"
    border = conv.border_taps(shape, scene.selected) * shape.group_inputs
    products = count(shape.terms, "product")
    words = (
        f"It comes from {products}, {border:,} of them in the border, which holds {case.fill}."
        if border
        else f"It comes from {products}, none in the border."
    )
    if worked is None:
        text.callout("note", words, f"{name}:")
        return
    if worked.overflowed:
        words += f" It overflows {case.output_dtype}: in float64 it is {worked.exact:.9g}."
    tone: text.Tone = "warning" if worked.overflowed else "good"
    text.callout(tone, words, f"{name} = {worked.result:.6g}:")


def _terms(scene: Scene[AnyConv], worked: Arithmetic, channel: int, kd: int) -> None:
    weight, products = scene.case.weight, worked.window * worked.weights
    focus = [scene.selected[1], channel, *[kd] * (scene.case.spatial_rank - 2), 0, 0]
    shown = window(weight.shape, scene.axes("weight"), focus, cells=256)
    weights, terms, sums = layout.columns(3)
    for column, name, array in (
        (weights, "weight", worked.weights),
        (terms, "x × weight", products),
    ):
        values = array[shown.indices[1:]]
        with column:
            values = values.astype(int) if weight.dtype == "int8" else values
            figure = value_map(shown, values, name, width=WIDTH // 3)
            figure.layout.height = max(212, min(figure.layout.height, 340))
            charts.chart(scene, f"conv.{name}", figure)
    with sums:
        first = worked.first_channel
        figure = conv.channel_sums(products.reshape(len(products), -1).sum(1), first, channel)
        charts.chart(
            scene, "conv.sums", figure, lambda at: scene.set(channel=round(at["x"]) - first)
        )


def _steps(scene: Scene[AnyConv], worked: Arithmetic) -> None:
    text.say(FORMULAS[scene.case.route])
    rows = [(s.title, s.formula, _number(s.value), s.dtype, s.bits, s.note) for s in worked.steps]
    error = f"the stored value is off by {worked.error:+.3g}" if worked.error else "no error"
    exact = _number(worked.exact)
    rows.append(("For comparison", "nothing truncated or rounded", exact, "float64", "", error))
    tones: list[text.Tone | None] = [None] * (len(rows) - 2)
    tones.append("warning" if worked.overflowed else "good")
    text.table(("Step", "Working", "Value", "Type", "Bits", "What is lost"), rows, tones)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) < 2**53 and value % 1 == 0 else f"{value:.9g}"


def _range(scene: Scene[AnyConv]) -> None:
    if (inputs := scene.inputs()) is None:
        return
    found, dtype = _surveyed(scene, inputs), scene.case.output_dtype
    outputs, share = count(found.examined, "output"), percent(found.overflows, found.examined)
    overflow = (
        f"Of {outputs}, {found.overflows:,} ({share}) overflow {dtype}."
        if found.overflows
        else f"Of {outputs}, none overflow {dtype}."
    )
    text.callout(
        "warning" if found.overflows or found.sums_past_int32 else "good",
        f"Sums run from {_number(found.lowest_sum)} to {_number(found.highest_sum)}. "
        f"{overflow} The largest error against float64 is {found.max_error:.3g}.",
    )
    if found.sum_bits:
        charts.chart(scene, "conv.bits", conv.accumulator_bits(found.sum_bits))
    text.table(("Measure", "Result"), _measures(found, dtype))
    with layout.row():
        for name, label, index in (
            ("worst", "Show the largest error", found.worst),
            ("overflow", "Show the first overflow", found.first_overflow),
        ):
            if index:
                fields.button(scene, name, label, partial(scene.select, index))
        if found.examined < found.total:
            examine = partial(scene.set, case_examine_all=True)
            fields.button(scene, "all", f"Examine all {found.total:,} outputs", examine)
    explain(scene)


def _measures(found: Survey, dtype: str) -> list[tuple[str, str]]:
    rows = [("Outputs examined", f"{found.examined:,} of {found.total:,}")]
    if found.sum_bits:
        rows += [
            ("Sums that saturate the int32 accumulator", f"{found.sums_past_int32:,}"),
            ("Sums that the conversion to float32 rounds", f"{found.sums_past_float32:,}"),
        ]
    return [
        *rows,
        (f"Results past the range of {dtype}", f"{found.overflows:,}"),
        ("Results that the cast turns to 0", f"{found.underflows:,}"),
        ("Largest error against float64", f"{found.max_error:.3g}, at y{list(found.worst)}"),
        ("Largest relative error, leaving out values near 0", f"{found.max_relative_error:.3g}"),
        ("Root mean square error", f"{found.rms_error:.3g}"),
    ]


FIELD = View("conv.field", "One output", _field)
RANGE = View("conv.range", "Range and error", _range)
