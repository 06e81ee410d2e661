"""aclnnConvolution on five axes, which PyTorch calls: its checks, its casts and its routes."""

from math import prod

from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import GRAPH_FAILED, INVALID
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import listed
from npu_ops.ops.conv import checks
from npu_ops.ops.conv.case import FLOAT_BIASES, Conv3dCase
from npu_ops.ops.conv.families import tile

FLOATS = ("float16", "bfloat16", "float32")


def plan(case: Conv3dCase, draft: Draft) -> Tiling | None:
    _check_dtypes(case, draft)
    _check_shapes(case, draft)
    draft.outputs.append(output := checks.output_of(case))
    if not prod(output.shape):
        draft.why_no_buffers = "An empty tensor launches nothing."
        return None
    _launch(case, draft)
    if case.kernel == "Conv3DV2":
        with checks.status_unread(case, draft):
            return tile(case, draft) if not draft.why_no_buffers else None
        draft.nearest_with_buffers = [{"stride": 1, "dilation": 1, "padding": 0}]
    elif not draft.why_no_buffers:
        on_310p = case.soc.family == "310P"
        draft.why_no_buffers = f"This call runs {case.kernel}, whose tiler we do not model."
        draft.nearest_with_buffers = [{"soc": "Ascend910B1"} if on_310p else {"entry": "operator"}]
        draft.find("not_modelled", "note", draft.why_no_buffers)
    return None


def _check_dtypes(case: Conv3dCase, draft: Draft) -> None:
    allowed = ("float16", "float32") if case.soc.family == "310P" else FLOAT_BIASES[case.soc.family]
    wanted, x, weight = listed(allowed, "or"), case.x.dtype, case.weight.dtype
    rule = f"On this chip x and weight must each be {wanted}"
    fact = f"x is {x} and the weight {weight}, but on this chip each must be {wanted}"
    if x == "int8":
        fact += ". For int8, use quant_conv"
    holds = x in allowed and weight in allowed
    draft.require("check.dtype", rule, holds, INVALID, fact, x=x, weight=weight)
    rule = "For aclnnConvolution the {name} must be {wanted}"
    checks.require_dtype(case, draft, INVALID, "bias", (*FLOATS, "absent"), rule)
    checks.require_dtype(case, draft, INVALID, "scale", ["absent"], rule)
    if "out_dtype" in case.model_fields_set:
        checks.require_dtype(case, draft, INVALID, "output", [x], checks.FOR_INPUTS)


def _check_shapes(case: Conv3dCase, draft: Draft) -> None:
    checks.require_rank(case, draft, INVALID)
    mode, rule = case.pad_mode[:40], "aclnnConvolution has no pad modes"
    fact = f'pad_mode is {mode!r}. {rule}. Give padding, or use "entry": "operator"'
    plain = case.pad_mode == "SPECIFIC"
    draft.require("check.no_pad_mode", rule, plain, INVALID, fact, mode=mode)
    checks.require_lists(case, draft, INVALID)
    checks.require_even_pads(case, draft, INVALID)
    checks.require_per_channel(case, draft, INVALID)
    checks.require_steps(case, draft, INVALID)
    x, weight = list(case.x.shape), list(case.weight.shape)
    rule = "No size may be negative, and the kernel's must be at least 1"
    fact = f"x has shape {x} and the weight {weight}. {rule}"
    holds = min(*x, *weight) >= 0 and min(weight[2:]) >= 1
    draft.require("check.sizes", rule, holds, INVALID, fact, x=x, weight=weight)
    checks.require_groups(case, draft, INVALID)
    checks.require_window(case, draft, INVALID)
    y, rule = list(case.geometry.out_shape), "An empty x or weight needs an empty output"
    fact = f"x {x} or the weight {weight} is empty, but the output {y} would not be"
    holds = 0 in y or 0 not in (*x, *weight)
    draft.require("check.empty", rule, holds, INVALID, fact, x=x, weight=weight, y=y)


def _launch(case: Conv3dCase, draft: Draft) -> None:
    x, weight, kernel = case.x.dtype, case.weight.dtype, case.kernel
    rule = "hifloat8 cannot be promoted with another dtype"
    fact = f"x is {x} and the weight {weight}, which passes the checks. {rule}"
    holds = x == weight or "hifloat8" not in (x, weight)
    draft.require("cast.promote", rule, holds, "ACLNN_ERR_INNER_NULLPTR", fact, x=x, weight=weight)
    rule = "Compute in the dtype of x and weight, or in float32 if they differ; on a 310P, float16"
    draft.decide("cast.compute", rule, case.compute_dtype, x=x, weight=weight)
    rule = "A kernel as large as x is a matrix product; else a 310P has its own kernels"
    draft.decide("route.kernel", rule, kernel, x=case.x.shape[2:], kernel=case.weight.shape[2:])
    attrs = checks.launch_attributes(case) | {"pad_mode": "SPECIFIC", "enable_hf32": False}
    draft.launches.append(Launch(kernel, "AI_CORE", attrs if kernel == "Conv3DV2" else {}))
    laid_out = kernel == "Conv3DV2" and case.soc.family == "A2" and not case.pointwise
    draft.extra["steps_around"] = checks.steps_around(case, laid_out)
    if case.bias and case.bias.dtype != case.bias_dtype and element_bytes(case.bias_dtype) == 2:
        message = f"The {case.bias.dtype} bias is cast to {case.bias_dtype} first, which rounds it."
        draft.find("bias_rounded", "note", message)
    if case.soc.family == "310P":
        find_bfloat16(case, draft)
        if "float32" in (x, weight):
            message = f"The {case.soc.base} computes in float16, so float32 inputs are rounded."
            draft.find("inputs_rounded", "note", message)
    with checks.status_unread(case, draft):
        checks.require_pads(case, draft, GRAPH_FAILED)
    draft.why_no_values = draft.why_no_buffers


def find_bfloat16(case: Conv3dCase, draft: Draft) -> None:
    """For a 310P."""
    if names := [name for name, tensor in case.inputs.items() if tensor.dtype == "bfloat16"]:
        message = f"The {case.soc.base} has no bfloat16 arithmetic, but {names[0]} is bfloat16."
        draft.find("no_bfloat16", "warning", message)
