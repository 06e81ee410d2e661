"""aclnnQuantConvolution: its ordered checks, its routes, and what it lets through to the tiler."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.errors import GRAPH_FAILED, INVALID
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import listed
from npu_ops.ops.conv import checks
from npu_ops.ops.conv.case import QuantConvCase
from npu_ops.ops.conv.families import tile

NULLPTR, INNER = "ACLNN_ERR_PARAM_NULLPTR", "ACLNN_ERR_INNER"

# The dtype of x and weight -> each output dtype -> the biases that go with it.
Types = dict[str, dict[str, tuple[str, ...]]]
A2_TYPES: Types = {"int8": {"float16": ("float32", "float16"), "bfloat16": ("float32", "bfloat16")}}
TYPES_950: Types = {
    "int8": A2_TYPES["int8"] | {"float16": ("float32", "float16", "int32")},
    **{
        code: dict.fromkeys(("float32", "float16", "bfloat16", code), ("float32",))
        for code in ("hifloat8", "float8_e4m3fn")
    },
}
PACKED = ("int64", "uint64")
ROUNDINGS = {"hifloat8": "round", "float8_e4m3fn": "rint"}
INPUT_SLOTS = {
    "ExtendConv2D": (
        *("x", "filter", "bias", "offset_w", "scale0", "relu_weight0", "clip_value0"),
        *("scale1", "relu_weight1", "clip_value1"),
    ),
    "QuantConv3D": ("x", "filter", "scale", "bias", "offset"),
    "Conv3DV2": ("x", "filter", "bias", "scale", "offset", "offset_w"),
}
DIRECT_ONLY = 'Only ExtendConv2D has one: a 2-D case on the Ascend950 with "entry": "operator"'


def plan(case: QuantConvCase, draft: Draft) -> Tiling | None:
    accept(case, draft)
    _find_surprises(case, draft)
    if not draft.why_no_buffers:
        with checks.status_unread(case, draft):
            return tile(case, draft)
    draft.nearest_with_buffers = list(_servable(case))
    return None


def accept(case: QuantConvCase, draft: Draft) -> None:
    """All that the values need: the checks, the output, and a kernel for these dtypes."""
    _check(case, draft)
    draft.outputs.append(checks.output_of(case))
    _route(case, draft)
    with checks.status_unread(case, draft):
        _check_kernel(case, draft)
    draft.why_no_values = draft.why_no_buffers


def _on_950(case: QuantConvCase) -> bool:
    return case.soc.family == "950"


def _is_direct(case: QuantConvCase) -> bool:
    """Whether the call is to ExtendConv2D itself, with the features that the API hides."""
    return case.entry == "operator" and _on_950(case) and case.spatial_rank == 2


def _check(case: QuantConvCase, draft: Draft) -> None:
    """In the API's order, which decides the status. Other chips are judged as a 910B first."""
    api, on_950 = case.entry == "aclnn", _on_950(case)
    missing, invalid, inner = (NULLPTR, INVALID, INNER) if api else (GRAPH_FAILED,) * 3
    needed = ["scale", "stride", "padding", *["bias"] * (not on_950)]
    absent = [name for name in needed if getattr(case, name) is None]
    rule, lacks = f"On this chip {listed(needed)} must all be given", listed(absent, "or")
    fact = f"The call has no {lacks}. {rule}"
    if "bias" in absent:
        fact += ". Only the Ascend950 needs no bias"
    draft.require("check.presence", rule, not absent, missing, fact, missing=lacks or "none")
    _check_dtypes(case, draft, invalid)
    checks.require_rank(case, draft, invalid, flat=on_950)
    checks.require_lists(case, draft, invalid, two_sided=on_950 or not api)
    checks.require_sizes(case, draft, invalid)
    checks.require_steps(case, draft, invalid)
    checks.require_pads(case, draft, invalid)
    checks.require_per_channel(case, draft, invalid)
    if case.pad_mode != "SPECIFIC" and api and not on_950:
        checks.require_even_pads(case, draft, invalid)
    if not on_950:
        rule = "This chip takes only 1 group"
        checks.require_one_group(case, draft, invalid, rule, "The Ascend950 takes more")
    checks.require_groups(case, draft, invalid)
    if on_950:
        _check_attributes(case, draft, invalid)
    if case.enable_relu0:
        rule = "A fused ReLU needs a kernel with one"
        fact = f"enable_relu0 asks for a fused ReLU. {DIRECT_ONLY}"
        draft.require("check.relu", rule, _is_direct(case), invalid, fact, entry=case.entry)
    if min(case.geometry.out) < 1:  # sizes round toward zero, so a near miss gets past here
        checks.require_window(case, draft, invalid)
    rule = "The chip must be a 910B, a 910_93 or a 950"
    fact = (
        f"The {case.soc.base} has no aclnnQuantConvolution, which needs a 910B, a 910_93 or a 950"
    )
    draft.require("check.soc", rule, case.soc.family != "310P", invalid, fact, soc=case.soc.base)
    checks.require_window(case, draft, inner)
    if case.spatial_rank == 2:
        rule = "In 2-D the scale must be {wanted}, as npu_ops.pack_scale makes it"
        checks.require_dtype(case, draft, inner, "scale", PACKED, rule)


def _check_dtypes(case: QuantConvCase, draft: Draft, status: str) -> None:
    types = TYPES_950 if _on_950(case) else A2_TYPES
    if _is_direct(case):
        types = types | {"int8": types["int8"] | {"int8": ("int32",)}}
    x, out = case.x.dtype, case.out_dtype
    scales = ("float32", *PACKED * _on_950(case))
    require = partial(checks.require_dtype, case, draft, status)
    require("scale", scales, "On this chip the scale must be {wanted}")
    checks.require_operands(case, draft, status, types)
    if out == x == "int8":
        rule = "An int8 output needs a kernel with one"
        fact = f"The output is int8. {DIRECT_ONLY}"
        draft.require("check.int8_output", rule, _is_direct(case), status, fact, entry=case.entry)
    require("output", types[x], checks.FOR_INPUTS)
    if case.bias:
        require("bias", types[x][out], f"From {x} to {out} the bias must be {{wanted}}")


def _check_attributes(case: QuantConvCase, draft: Draft, status: str) -> None:
    mode, x, offset = case.rounding_name, case.x.dtype, case.offset_x
    if wanted := ROUNDINGS.get(case.out_dtype):
        rule, holds = f"A {case.out_dtype} output needs the round_mode {wanted!r}", mode == wanted
    else:
        rule = "Even unused, round_mode must be null or up to 1024 letters, digits and underscores"
        holds = bool(re.fullmatch("[0-9A-Za-z_]{0,1024}", mode or ""))
    shown = "null" if mode is None else repr(mode[:40])
    fact = f"round_mode is {shown}. {rule}"
    draft.require("check.round_mode", rule, holds, status, fact, mode=shown)
    rule, holds = f"With {x} inputs offset_x must be 0", offset == 0
    if x == "int8":
        rule, holds = "With int8 inputs offset_x must lie in -128..127", -128 <= offset <= 127
    fact = f"offset_x is {offset}. {rule}"
    draft.require("check.offset_x", rule, holds, status, fact, offset_x=offset)


def _route(case: QuantConvCase, draft: Draft) -> None:
    kernel, vector = case.kernel, case.route == "vector"
    draft.decide(
        "route.kernel",
        "3-D int8 with a float32 scale is finished on the vector cores; the rest in the fixpipe",
        f"{kernel}, which computes {'sum * scale + bias' if vector else '(sum + bias) * scale'}",
        spatial_rank=case.spatial_rank,
        x=case.x.dtype,
        scale=case.scale and case.scale.dtype,
    )
    attrs = checks.launch_attributes(case)
    if kernel == "QuantConv3D":
        attrs = {"dtype": 0} | attrs
    if not vector:
        attrs["round_mode"] = case.rounding_name or ""
    attrs["pad_mode"] = "SPECIFIC" if case.entry == "aclnn" else case.pad_mode
    if kernel != "QuantConv3D":
        attrs["enable_hf32"] = False
    if kernel == "ExtendConv2D":
        attrs |= {"enable_relu0": case.enable_relu0, "enable_relu1": False, "dual_output": False}
        attrs |= {"dtype0": -1, "dtype1": -1}
    draft.launches.append(Launch(kernel, "AI_CORE", attrs))
    given = {"filter": "weight", "scale0": "scale"}
    names, inputs = {slot: given.get(slot, slot) for slot in INPUT_SLOTS[kernel]}, case.inputs
    draft.extra |= {
        "route": case.route,
        "input_slots": {slot: name if name in inputs else None for slot, name in names.items()},
        "steps_around": checks.steps_around(case, laid_out=not _on_950(case)),
    }


def _find_surprises(case: QuantConvCase, draft: Draft) -> None:
    shape = case.geometry
    if case.route == "vector" and case.offset_x:
        effect = (
            "So the border holds 0." if any(shape.pads) else "Without padding that is harmless."
        )
        message = (
            f"offset_x = {case.offset_x} is dropped without a word: Conv3DV2 is always launched "
            f"with 0. {effect} On the Ascend950 a packed scale takes a route that keeps it."
        )
        draft.find("offset_x_dropped", "warning", message)
    if case.fill < -1 and (shape.has_window_in_border or any(shape.pads[:-4])):
        message = (
            "The kernel fills depth padding, and tiles wholly in the border, with a 16-bit "
            f"pattern: every second byte would be -1, not offset_x = {case.offset_x}. That was "
            "read in its source, not run. Our values use offset_x everywhere."
        )
        draft.find("border_pattern", "warning", message)


def _check_kernel(case: QuantConvCase, draft: Draft) -> None:
    """What a kernel must have been built for. Without one there are no values either."""
    rule = f"For {case.kernel} with {{x}} inputs the {{name}} must be {{wanted}}"
    require = partial(checks.require_dtype, case, draft, GRAPH_FAILED, rule=rule)
    if case.route == "fixpipe" and case.x.dtype == "int8":
        require("output", ["float16", *["int8"] * _is_direct(case)])
        require("bias", ("int32", "absent"))
    if case.kernel == "QuantConv3D":
        require("scale", PACKED)
    if case.route == "vector" and _on_950(case):
        require("bias", ("float32", case.out_dtype))
        rule = "A float32 scale takes only 1 group"
        advice = "A packed scale takes a route with groups"
        checks.require_one_group(case, draft, GRAPH_FAILED, rule, advice)


def _servable(case: QuantConvCase) -> Iterator[dict[str, Any]]:
    """Changes that might give a launch which the tiler takes, smallest first."""

    def per_channel(dtype: str) -> dict[str, Any]:
        return {"shape": list(case.weight.shape[:1]), "dtype": dtype}

    if case.route == "vector":
        yield {"bias": per_channel("float32")}
    packed: dict[str, Any] = {"scale": per_channel("int64")}
    if case.x.dtype == "int8":
        packed |= {"bias": case.bias and per_channel("int32"), "out_dtype": "float16"}
    yield packed
    plain = {"stride": 1, "dilation": 1, "padding": 0, "pad_mode": "SPECIFIC"}
    yield plain
    yield packed | plain
