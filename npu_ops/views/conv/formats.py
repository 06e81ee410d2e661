"""Views of how data is stored: an element's place in each layout, and a packed scale's bits."""

from collections.abc import Callable
from operator import ge

from npu_ops.core.boxes import ravel
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import layout_axes, layout_shape, locate
from npu_ops.figures import conv
from npu_ops.ops.conv import scales
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES
from npu_ops.ops.conv.tiles import tiles_of
from npu_ops.views import charts, fields, text
from npu_ops.views.layout import box, row
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

# By rank; the cube's own comes first.
FEATURE_LAYOUTS = {4: ("NC1HWC0", "NHWC"), 5: ("NDC1HWC0", "NDHWC")}
WEIGHT_LAYOUTS = {4: ("FRACTAL_Z",), 5: ("FRACTAL_Z_3D",)}

TENSOR = Field("select", "Tensor", fields.labelled(("x", "weight", "y")), width=130)
USUAL_SCALE = "0.1"

Row = tuple[str, str, str, str, str]


def _layouts(scene: Scene[AnyConv]) -> None:
    name = fields.value(scene, "tensor", TENSOR, "x")
    tensor = scene.plan.output if name == "y" else scene.case.inputs[name]
    shape, each, axes = tensor.shape, element_bytes(tensor.dtype), scene.axes(name)
    index = scene.selected
    move: Callable[[tuple[int, ...]], None] = scene.select
    if name != "y":
        index = scene.ints(f"at_{name}")
        if len(index) != len(shape) or any(map(ge, index, shape)):
            index = tuple(size // 2 for size in shape)
        move = scene.setter(f"at_{name}")
    layouts = (WEIGHT_LAYOUTS if name == "weight" else FEATURE_LAYOUTS)[len(shape)]
    place = locate(index, layouts[0], shape, each)
    words = (
        f"It is at {list(place.index)} of {layouts[0]}, {place.offset_bytes:,} bytes from the "
        "start. Channels lie in blocks of C0, 32 bytes each."
    )
    text.callout("note", words, f"{name}{list(index)}:")
    with row():
        fields.option(scene, "tensor", TENSOR, "x")
        with box(260):
            charts.focus_field(scene, f"focus.{name}", shape, axes, index, move)
    figure, shown = conv.channel_blocks(name, layouts[0], shape, each, index)

    def clicked(cell: tuple[int, ...]) -> None:
        move((index[0], min(ravel(cell, shown.shape), shape[1] - 1), *index[2:]))

    charts.cell_chart(scene, "conv.blocks", figure, shown, clicked)
    offset = f"{ravel(index, shape) * each:,}"
    plain = ("plain", ", ".join(axes), str(list(shape)), str(list(index)), offset)
    rows = [plain, *(_row(layout, index, shape, each) for layout in layouts)]
    if name == "y":
        rows += _in_l0c(scene)
    text.table(("Layout", "Axes", "Shape", "Index", "Byte offset"), rows)
    if name == "weight" and scene.case.groups > 1:
        text.aside("This is the layout without groups. A grouped launch packs them side by side.")


def _row(
    layout: str, index: tuple[int, ...], shape: tuple[int, ...], each: int, c0: int | None = None
) -> Row:
    place, laid = (
        locate(index, layout, shape, each, c0=c0),
        layout_shape(shape, layout, each, c0=c0),
    )
    axes = ", ".join(layout_axes(layout))
    return layout, axes, str(list(laid)), str(list(place.index)), f"{place.offset_bytes:,}"


def _in_l0c(scene: Scene[AnyConv]) -> list[Row]:
    """The selected output's sum, in its tile's matrix of positions by channels."""
    if not (owner := scene.plan.owner(scene.selected)):
        return []
    index, shape = tiles_of(scene.plan).in_l0c(scene.selected, *owner)
    layout, *rest = _row("FRACTAL_NZ", index, shape, SUM_BYTES, FRACTAL)
    return [(f"{layout}, in core {owner[0]}'s L0C", *rest)]  # type: ignore[list-item]


def _read_scale(typed: str) -> tuple[scales.PackedScale, float | None]:
    """A word, and the number that it was packed from. A plain integer past 2^23 is a word."""
    try:
        if typed.strip().lower().startswith("0x") or abs(int(typed, 0)) >= 2**23:
            return scales.decode(int(typed, 0)), None
    except CaseError:
        raise
    except ValueError:
        pass
    try:
        number = float(typed)
    except ValueError:
        raise CaseError("type a scale, such as 0.1, or a word, such as 0x40003DCCC000") from None
    return scales.decode(int(scales.pack(number))), number


def _scale(scene: Scene[AnyConv]) -> None:
    typed = scene.option("word", USUAL_SCALE)
    try:
        word, number = _read_scale(typed)
    except CaseError:  # a link may hold anything
        word, number = _read_scale(typed := USUAL_SCALE)
    wanted = word.untruncated if number is None else number
    words = f"It multiplies by {word.multiplier:.12g}."
    if wanted and wanted != word.multiplier:
        words += f" That is {abs(1 - word.multiplier / wanted):.3%} off {wanted:.9g}."
    dtype = "int8" if word.signed else "uint8"
    words += f" An 8-bit output would be {dtype}, moved by {word.offset}."
    text.callout("note", words, f"0x{word.word:X}:")

    def accept(value: str) -> None:
        _read_scale(value)
        scene.set(word=value)

    def take_selected() -> None:
        if inputs := scene.inputs():
            scene.set(word=hex(int(inputs["scale"][scene.selected[1]]) % 2**64))

    with row("bottom"):
        with box(320):
            field = Field("line", "Scale, or packed word in hex or decimal")
            fields.bound(scene, "word", field, typed, accept)
        if scene.plan.outputs and scene.case.route == "fixpipe":
            label = f"Take channel {scene.selected[1]}'s scale"
            fields.button(scene, "take_scale", label, take_selected)
    charts.chart(scene, "conv.scale", conv.scale_bits(word))
    rows = [
        (f"{f.high_bit}..{f.low_bit}" if f.bits[1:] else f.high_bit, f.name, f.bits, f.meaning)
        for f in word.fields
    ]
    text.table(("Bits", "Field", "Value", "Meaning"), rows)


LAYOUTS = View("conv.layouts", "Layouts", _layouts)
SCALE = View("conv.scale", "Packed scale", _scale, "plan")
