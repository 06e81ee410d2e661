"""The fields of a convolution's case. Scale and bias keep one value for each output channel."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.files.typed import parse_ints
from npu_ops.ops.conv.case import FLOAT_BIASES, AnyConv, Conv3dCase
from npu_ops.ops.conv.geometry import PAD_MODES
from npu_ops.ops.conv.quant import ROUNDINGS, TYPES_950
from npu_ops.views import fields, layout
from npu_ops.views.conv.presets import floating, on_910b, quantized, tensor
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Box, Field

NONE = "none"
WIDTHS = (134, 160, 150, 76, 120, 76, 64, 124, 116, 104, 112, 112, 116)
FLOATS = ("float16", "bfloat16", "float32")


def form(scene: Scene[AnyConv]) -> None:
    case = scene.case
    places = layout.slots(*WIDTHS, 120 if isinstance(case, Conv3dCase) else 80, 156, 116)
    op, x, weight, stride, padding, dilation, groups, chip = places[:8]
    with op:
        field = Field("select", "Operator", fields.labelled(("quant_conv", "conv3d")))
        fields.bound(
            scene, "op", field, case.op, lambda op: scene.load(_as_operator(scene.case, op))
        )
    with x:
        fields.shape(scene, "x", "Shape of x", "N, C, H, W or N, C, D, H, W.")
    with weight:
        help = "Output channels, input channels of a group, then the kernel."
        shown = fields.ints_text(case.weight.shape)
        fields.typed(scene, "weight.shape", "Shape of weight", shown, partial(_weight, scene), help)
    with stride:
        fields.ints(scene, "stride", "Stride", bare=True)
    with padding:
        help = "One number, one for each axis, or two: (head, tail,) top, bottom, left, right."
        fields.ints(scene, "padding", "Padding", help, bare=True)
    with dilation:
        fields.ints(scene, "dilation", "Dilation", bare=True)
    with groups:
        fields.integer(scene, "groups", "Groups")
    with chip:
        fields.chip(scene)
    _arithmetic(scene, iter(places[8:]))


def _arithmetic(scene: Scene[AnyConv], columns: Iterator[Box]) -> None:
    case = scene.case
    with next(columns):
        dtypes = (*FLOATS, "hifloat8", "int8") if case.op == "conv3d" else tuple(TYPES_950)
        fields.choice(scene, "x.dtype", "Dtype", dtypes, case.x.dtype, partial(_dtype, scene))
    with next(columns):
        scales = (NONE, "float32") if case.op == "conv3d" else ("int64", "uint64", "float32")
        help = (
            "int64 and uint64 are packed scales, for the fixpipe; float32 is for the vector cores."
        )
        _per_channel(scene, "scale", scales, help)
    with next(columns):
        _per_channel(scene, "bias", (NONE, "int32", *FLOATS))
    with next(columns):
        outputs = FLOATS if case.op == "conv3d" else (*FLOATS, *ROUNDINGS, "int8")
        fields.choice(
            scene,
            "out_dtype",
            "Output",
            outputs,
            case.output_dtype,
            lambda v: _output(scene.case, v),
        )
    with next(columns):
        help = "Any mode but SPECIFIC works out the padding itself."
        fields.choice(scene, "pad_mode", "Pad mode", PAD_MODES, case.pad_mode, help=help)
    narrow, wide, toggles = columns
    with narrow:
        if isinstance(case, Conv3dCase):
            _share(scene, case)
        else:
            fields.integer(scene, "offset_x", "offset_x")
    with wide:
        fields.entry(scene)
    with toggles:
        fields.toggle(scene, "saturate", "Saturate", "Overflow gives the largest finite value.")
        if case.op == "quant_conv":
            fields.toggle(
                scene, "enable_relu0", "ReLU", "ExtendConv2D's own: set Entry to operator."
            )


def _per_channel(scene: Scene[AnyConv], name: str, dtypes: tuple[str, ...], help: str = "") -> None:
    def read(dtype: str) -> fields.Changes:
        return {name: None if dtype == NONE else tensor(scene.case.weight.shape[:1], dtype)}

    now = getattr(scene.case, name)
    shown = now.dtype if now else NONE
    fields.choice(scene, f"{name}.dtype", name.title(), dtypes, shown, read, help)


def _share(scene: Scene[AnyConv], case: Conv3dCase) -> None:
    def read(typed: str) -> fields.Changes:
        sizes = parse_ints(typed) if typed.strip() else ()
        if len(sizes) not in (0, 3):
            raise CaseError("type channels, depths and positions, such as 64, 1, 784")
        return {"single_core": dict(zip(("co", "do", "m"), sizes, strict=False)) or None}

    share = case.single_core
    shown = fields.ints_text((share.co, share.do, share.m) if share else None)
    help = (
        "Channels, depths and Ho × Wo positions for the single-core library. Empty: the operator."
    )
    fields.typed(scene, "single_core", "Core's share", shown, read, help, "co, do, m")


def _weight(scene: Scene[AnyConv], typed: str) -> fields.Changes:
    shape, inputs = parse_ints(typed), scene.case.inputs
    changes = dict(fields.retyped(scene, "weight", shape=shape))
    for name in inputs.keys() & {"scale", "bias"}:
        if inputs[name].shape != shape[:1]:
            changes |= fields.retyped(scene, name, shape=shape[:1])
    return changes


def _dtype(scene: Scene[AnyConv], dtype: str) -> fields.Changes:
    """The scale, the bias and the output move to types that go with the new inputs."""
    case, channels = scene.case, scene.case.weight.shape[:1]
    changes: dict[str, Any] = {
        name: tensor(case.inputs[name].shape, dtype) for name in ("x", "weight")
    }
    if case.op == "conv3d":
        bias = FLOAT_BIASES.get(case.soc.family, FLOAT_BIASES["A2"]).get(dtype, "float32")
        out = "float16" if dtype == "int8" else dtype
        changes["scale"] = tensor(channels, "float32") if dtype == "int8" else None
    else:
        packed = case.scale is not None and case.scale.dtype != "float32"
        bias, out = "int32" if dtype == "int8" and packed else "float32", "float16"
    return changes | {"bias": case.bias and tensor(channels, bias), **_output(case, out)}


def _output(case: AnyConv, dtype: str) -> fields.Changes:
    stated = "round_mode" in case.model_fields_set and dtype in ROUNDINGS
    return {"out_dtype": dtype} | ({"round_mode": ROUNDINGS[dtype]} if stated else {})


def _as_operator(case: AnyConv, op: str) -> dict[str, Any]:
    """The same layer for the other operator, on the same chip, in its usual types.

    Conv3d gives 2-D a depth of 1.
    """
    x, weight = list(case.x.shape), list(case.weight.shape)
    kept = {
        key: getattr(case, key) for key in ("stride", "padding", "dilation", "groups", "pad_mode")
    }
    kept["soc"] = case.soc
    if op == "quant_conv" and case.soc.family == "950":
        return quantized(x, weight, **kept)
    if len(x) == len(weight) == 4:
        x, weight = [*x[:2], 1, *x[2:]], [*weight[:2], 1, *weight[2:]]
        for key, neutral in (("stride", 1), ("padding", 0), ("dilation", 1)):
            values = kept[key] if isinstance(kept[key], tuple) else (kept[key] or neutral,) * 2
            kept[key] = [neutral] * (len(values) // 2) + list(values)
    return floating(x, weight, **kept) if op == "conv3d" else on_910b(x, weight, **kept)
