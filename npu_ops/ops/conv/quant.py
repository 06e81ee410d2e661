"""aclnnQuantConvolution: its ordered checks, its routes, and what it lets through to the tiler."""

import re
from collections.abc import Iterator
from typing import Any

from npu_ops.core.decisions import Draft, Launch, figures_text
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv import checks
from npu_ops.ops.conv.case import QuantConvCase
from npu_ops.ops.conv.checks import LARGEST_SIZE, Limit
from npu_ops.ops.conv.tiling import tile

NULLPTR, INVALID, INNER = "ACLNN_ERR_PARAM_NULLPTR", "ACLNN_ERR_PARAM_INVALID", "ACLNN_ERR_INNER"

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
ROUNDINGS = {"hifloat8": "round", "float8_e4m3fn": "rint"}
INPUT_SLOTS = {
    "ExtendConv2D": (
        *("x", "filter", "bias", "offset_w", "scale0", "relu_weight0", "clip_value0"),
        *("scale1", "relu_weight1", "clip_value1"),
    ),
    "QuantConv3D": ("x", "filter", "scale", "bias", "offset"),
    "Conv3DV2": ("x", "filter", "bias", "scale", "offset", "offset_w"),
}
DIRECT_ONLY = 'ExtendConv2D has it: a 2-D case on the Ascend950 with "entry": "operator"'


def plan(case: QuantConvCase, draft: Draft) -> Tiling | None:
    _check(case, draft)
    draft.outputs.append(checks.output_of(case))
    _route(case, draft)
    accepted = _tiler_accepts(case, draft)
    _find_surprises(case, draft)
    return tile(case, draft) if accepted else None


def _on_950(case: QuantConvCase) -> bool:
    return case.soc.family == "950"


def _is_direct(case: QuantConvCase) -> bool:
    """Whether the call is to ExtendConv2D itself, with the features that the API hides."""
    return case.entry == "operator" and _on_950(case) and case.spatial_rank == 2


def _check(case: QuantConvCase, draft: Draft) -> None:
    """In the API's order, which decides the status. Other chips are judged as a 910B first."""
    api, on_950 = case.entry == "aclnn", _on_950(case)
    missing, invalid, inner = (NULLPTR, INVALID, INNER) if api else (checks.GRAPH_FAILED,) * 3
    needed = ["scale", "stride", "padding"]
    rule = "scale, stride and padding must be given"
    if not on_950:
        needed.append("bias")
        rule += ", and a bias (only the Ascend950 needs no bias)"
    absent = [name for name in needed if getattr(case, name) is None]
    draft.require("check.presence", rule, not absent, missing, missing=absent)
    _check_dtypes(case, draft, invalid)
    _check_ranks(case, draft, invalid)
    checks.require_lists(case, draft, invalid, two_sided=on_950 or not api)
    checks.require_signs(case, draft, invalid)
    checks.require_per_channel(case, draft, invalid)
    shape = case.geometry
    if case.pad_mode != "SPECIFIC" and api and not on_950:
        rule = "on this chip the API pads both sides of an axis alike, so the mode must too"
        even = shape.before == shape.after
        draft.require("check.even_pads", rule, even, invalid, pads=shape.pads)
    _check_groups(case, draft, invalid)
    if on_950:
        _check_attributes(case, draft, invalid)
    if case.enable_relu0:
        rule = f"a fused ReLU needs a kernel with one; {DIRECT_ONLY}"
        draft.require("check.relu", rule, _is_direct(case), invalid, entry=case.entry)
    rule = (
        "every output size, trunc((padded input - dilated kernel) / stride) + 1, must be positive"
    )
    window = checks.window_fits(case)
    draft.require(
        "check.output", rule, min(shape.out) > 0, invalid, out=shape.out, **window.figures
    )
    rule = "the chip must be a 910B, a 910_93 or a 950"
    draft.require("check.soc", rule, case.soc.family != "310P", invalid, soc=case.soc.base)
    checks.require(draft, window, inner)
    if case.spatial_rank == 2 and case.scale:
        rule = "a 2-D convolution needs a packed scale, int64 or uint64 (see npu_ops.pack_scale)"
        packed = case.scale.dtype != "float32"
        draft.require("check.packed_scale", rule, packed, inner, scale=case.scale.dtype)


def _one_of(names: Any) -> str:
    *most, last = names
    return f"{', '.join(most)} or {last}" if most else last


def _check_dtypes(case: QuantConvCase, draft: Draft, status: str) -> None:
    types = TYPES_950 if _on_950(case) else A2_TYPES
    if _is_direct(case):
        types = types | {"int8": types["int8"] | {"int8": ("int32",)}}
    x, weight, out = case.x.dtype, case.weight.dtype, case.out_dtype
    if case.scale:
        scales = ("float32", "int64", "uint64") if _on_950(case) else ("float32",)
        rule = f"on this chip the scale must be {_one_of(scales)}"
        dtype = case.scale.dtype
        draft.require("check.scale_dtype", rule, dtype in scales, status, scale=dtype)
    rule = f"on this chip x and weight must both be {_one_of(types)}"
    draft.require("check.dtype", rule, x == weight and x in types, status, x=x, weight=weight)
    rule = f"with {x} inputs the output must be {_one_of(types[x])}"
    rule += f" (as for an int8 output, {DIRECT_ONLY})" if out == x == "int8" else ""
    draft.require("check.out_dtype", rule, out in types[x], status, out_dtype=out)
    if case.bias:
        biases, dtype = types[x][out], case.bias.dtype
        rule = f"from {x} to {out} the bias must be {_one_of(biases)}"
        draft.require("check.bias_dtype", rule, dtype in biases, status, bias=dtype)


def _check_ranks(case: QuantConvCase, draft: Draft, status: str) -> None:
    ranks = {name: len(tensor.shape) for name, tensor in case.inputs.items()}
    x, weight = ranks.pop("x"), ranks.pop("weight")
    allowed = (4, 5) if _on_950(case) else (5,)
    rule = "x and weight must both have rank " + (
        "4 (NCHW) or 5 (NCDHW)" if _on_950(case) else "5 (NCDHW); 2-D needs the Ascend950"
    )
    draft.require("check.rank", rule, x == weight and x in allowed, status, x=x, weight=weight)
    rule = "scale and bias must have rank 1"
    draft.require("check.vector_rank", rule, set(ranks.values()) == {1}, status, **ranks)


def _check_groups(case: QuantConvCase, draft: Draft, status: str) -> None:
    groups, filters = case.groups, case.weight.shape[0]
    if _on_950(case):
        rule = "groups must be at least 1 and divide the output channels"
        holds = groups >= 1 and filters % groups == 0
    else:
        rule, holds = "groups must be 1; only the Ascend950 takes more", groups == 1
    draft.require("check.groups", rule, holds, status, groups=groups, out_channels=filters)
    checks.require(draft, checks.channels_match(case), status)


def _check_attributes(case: QuantConvCase, draft: Draft, status: str) -> None:
    mode = case.rounding_name
    if wanted := ROUNDINGS.get(case.out_dtype):
        rule, holds = f'a {case.out_dtype} output needs round_mode "{wanted}"', mode == wanted
    else:
        rule = "round_mode, unused here, must be null or up to 1024 letters, digits and underscores"
        holds = bool(re.fullmatch("[0-9A-Za-z_]{0,1024}", mode or ""))
    draft.require("check.round_mode", rule, holds, status, round_mode=mode and mode[:40])
    if case.x.dtype == "int8":
        rule, holds = "offset_x must lie in -128..127", -128 <= case.offset_x <= 127
    else:
        rule, holds = f"offset_x must be 0 for {case.x.dtype} inputs", case.offset_x == 0
    draft.require("check.offset_x", rule, holds, status, offset_x=case.offset_x)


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
    names = {slot: given.get(slot, slot) for slot in INPUT_SLOTS[kernel]}
    draft.extra |= {
        "route": case.route,
        "input_slots": {
            slot: name if name in case.inputs else None for slot, name in names.items()
        },
        "steps_around": _steps_around(case),
    }


def _steps_around(case: QuantConvCase) -> dict[str, list[str]]:
    before, after = [], []
    if not _on_950(case):
        before = ["TransData of x to NDC1HWC0", "TransData of weight to FRACTAL_Z_3D"]
        if case.bias and case.bias.dtype != "float32":
            before.append("Cast of bias to float32")
    elif case.route == "vector":
        after = ["Transpose of y from NDHWC by (0, 4, 1, 2, 3)"]
    return {"before": before, "after": after}


def _find_surprises(case: QuantConvCase, draft: Draft) -> None:
    shape = case.geometry
    if case.route == "vector" and case.offset_x:
        effect = "so the border holds 0" if any(shape.pads) else "which is harmless without padding"
        message = (
            f"offset_x = {case.offset_x} is dropped without a word: Conv3DV2 is always launched "
            f"with 0, {effect}. On the Ascend950 a packed scale takes a route that keeps it."
        )
        draft.find("offset_x_dropped", "warning", message)
    pads = zip(shape.before, shape.after, shape.reach, strict=True)
    all_border = any(max(before, after) >= reach for before, after, reach in pads)
    if case.fill < -1 and (all_border or any(shape.pads[:-4])):
        message = (
            "The kernel fills depth padding, and tiles wholly in the border, with a 16-bit "
            f"pattern: every second byte would be -1, not offset_x = {case.offset_x}. That was "
            "read in its source, not run. Our values use offset_x everywhere."
        )
        draft.find("border_pattern", "warning", message)
    if case.kernel == "ExtendConv2D" and not draft.why_no_buffers:
        for limit in checks.unfold_limits(case):
            if not limit.holds:
                message = (
                    f"ExtendConv2D takes a slower copy path outside its documented range: "
                    f"{limit.rule}, but {figures_text(limit.figures)}."
                )
                draft.find("slow_path", "note", message)


def _type_limits(case: QuantConvCase) -> Iterator[Limit]:
    """What a kernel must have been built for. Without one there are no values either."""
    bias, scale = (tensor and tensor.dtype for tensor in (case.bias, case.scale))
    if case.route == "fixpipe" and case.x.dtype == "int8":
        rule = "int8 inputs need a float16 output, and an int32 bias or none"
        holds = case.out_dtype in ("float16", "int8") and bias in ("int32", None)
        yield Limit("types", rule, holds, {"out_dtype": case.out_dtype, "bias": bias})
    if case.kernel == "QuantConv3D":
        rule = "the scale must be packed, int64 or uint64"
        yield Limit("scale", rule, scale != "float32", {"scale": scale})
    if case.route == "vector" and _on_950(case):
        rule = "a float32 scale needs a float bias"
        yield Limit("bias", rule, bias not in ("int32", None), {"bias": bias})
        rule = "a float32 scale needs groups to be 1"
        yield Limit("one_group", rule, case.groups == 1, {"groups": case.groups})


def _size_limits(case: QuantConvCase) -> Iterator[Limit]:
    shape = case.geometry
    if case.spatial_rank == 3:
        yield from checks.unfold_limits(case)
    if _on_950(case):
        axes, where = (1, "on D") if case.spatial_rank == 3 else (2, "on H and W")
        largest = max(*shape.stride[:axes], *shape.dilation[:axes], *shape.pads[: 2 * axes])
        rule = f"{where}, stride, dilation and pads must be at most {LARGEST_SIZE:,}"
        yield Limit("attributes", rule, largest <= LARGEST_SIZE, {"largest": largest})
        rule = "groups must be at most 65535"
        yield Limit("groups", rule, case.groups <= 65535, {"groups": case.groups})
    yield checks.bytes_fit(case)
    yield checks.has_cores(case)


def _tiler_accepts(case: QuantConvCase, draft: Draft) -> bool:
    """The API never reads the status of its launch, so these are warnings and not refusals."""
    type_limits = list(_type_limits(case))
    for limit in (*type_limits, *_size_limits(case)):
        if draft.test(f"tiler.{limit.id}", limit.rule, limit.holds, **limit.figures):
            continue
        message = (
            f"The checks pass, but the tiler of {case.kernel} will refuse the launch: "
            f"{limit.rule}, but {figures_text(limit.figures)}."
        )
        draft.find("tiler_refuses", "warning", message)
        draft.why_no_buffers = draft.why_no_buffers or message
        if limit in type_limits:
            draft.why_no_values = draft.why_no_values or message
    if draft.why_no_buffers:
        draft.remarks.append("The kernel's own tiler refuses it.")
        draft.nearest_with_buffers = list(_servable(case))
    return not draft.why_no_buffers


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
