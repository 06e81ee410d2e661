"""Conv3d: what the single-core library and the Conv3DV2 operator accept."""

from npu_ops.core.decisions import Draft, Launch, figures_text
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv import checks
from npu_ops.ops.conv.case import Conv3dCase, SingleCore
from npu_ops.ops.conv.checks import GRAPH_FAILED, LARGEST_SIZE
from npu_ops.ops.conv.tiling import tile

FLOAT_BIASES = {"float16": "float16", "bfloat16": "float32", "float32": "float32"}


def plan(case: Conv3dCase, draft: Draft) -> Tiling:
    share, x, weight = case.single_core, case.x.shape, case.weight.shape
    rule = "x and weight must both have rank 5 (NCDHW)"
    holds = len(x) == len(weight) == 5
    draft.require("check.rank", rule, holds, GRAPH_FAILED, x=len(x), weight=len(weight))
    checks.require_lists(case, draft, GRAPH_FAILED)
    checks.require_signs(case, draft, GRAPH_FAILED, any_batch=share is not None)
    _check_dtypes(case, draft)
    if share:
        _check_library(case, share, draft)
    else:
        _check_operator(case, draft)
    checks.require(draft, checks.channels_match(case), GRAPH_FAILED)
    for limit in (*checks.unfold_limits(case), checks.bytes_fit(case)):
        checks.require(draft, limit, GRAPH_FAILED)
    if (largest := max(*x, *weight)) > LARGEST_SIZE:
        message = (
            f"A size of {largest:,} is past the documented {LARGEST_SIZE:,}; the tiler goes on."
        )
        draft.find("large_size", "warning", message)
    draft.outputs.append(checks.output_of(case))
    attrs = checks.launch_attributes(case) | {"pad_mode": case.pad_mode, "enable_hf32": False}
    draft.launches.append(Launch(case.kernel, "AI_CORE", attrs))
    return tile(case, draft)


def _check_dtypes(case: Conv3dCase, draft: Draft) -> None:
    x, weight = case.x.dtype, case.weight.dtype
    bias, scale = (tensor and tensor.dtype for tensor in (case.bias, case.scale))
    allowed = ("float16", "bfloat16") if case.single_core else (*FLOAT_BIASES, "int8")
    rule = f"x and weight must have the same dtype, one of {', '.join(allowed)}"
    draft.require(
        "check.dtype", rule, x == weight and x in allowed, GRAPH_FAILED, x=x, weight=weight
    )
    if x == "int8":
        out = case.out_dtype
        rule = "int8 needs a float32 scale, and an output of float16 or bfloat16"
        holds = scale == "float32" and out in ("float16", "bfloat16")
        draft.require("check.scale_dtype", rule, holds, GRAPH_FAILED, scale=scale, out_dtype=out)
        rule = f"the bias must be float32 or {out}, and a missing one counts as float16"
        holds = (bias or "float16") in ("float32", out)
    else:
        out = case.out_dtype if "out_dtype" in case.model_fields_set else x
        rule = f"{x} inputs take no scale and give a {x} output"
        holds = scale is None and out == x
        draft.require("check.scale_dtype", rule, holds, GRAPH_FAILED, scale=scale, out_dtype=out)
        rule, holds = (
            f"with {x} the bias must be {FLOAT_BIASES[x]}",
            bias in (FLOAT_BIASES[x], None),
        )
    draft.require("check.bias_dtype", rule, holds, GRAPH_FAILED, bias=bias)


def _check_operator(case: Conv3dCase, draft: Draft) -> None:
    checks.require_per_channel(case, draft, GRAPH_FAILED)
    groups, channels = case.groups, (case.x.shape[1], case.weight.shape[0])
    rule = "groups must be at least 1 and divide both the input and the output channels"
    holds = groups >= 1 and not any(count % groups for count in channels)
    draft.require("check.groups", rule, holds, GRAPH_FAILED, groups=groups, channels=channels)
    checks.require(draft, checks.window_fits(case), GRAPH_FAILED)
    checks.require(draft, checks.has_cores(case), GRAPH_FAILED)


def _check_library(case: Conv3dCase, share: SingleCore, draft: Draft) -> None:
    without = "; leave out single_core for the operator"
    rule = f"the library needs a 910B or a 910_93{without}"
    draft.require("check.soc", rule, case.soc.family == "A2", GRAPH_FAILED, soc=case.soc.base)
    rule = f"the library needs groups to be 1{without}"
    draft.require("check.groups", rule, case.groups == 1, GRAPH_FAILED, groups=case.groups)
    checks.require(draft, checks.window_fits(case), GRAPH_FAILED)
    _, filters, depths, *_ = case.geometry.out_shape
    rule = f"the share must have co in 1..{filters}, do in 1..{depths} and m of at least 1"
    holds = 1 <= share.co <= filters and 1 <= share.do <= depths and share.m >= 1
    draft.require("check.share", rule, holds, GRAPH_FAILED, co=share.co, do=share.do, m=share.m)
    unseen: dict[str, object] = {"N": case.x.shape[0]} if case.x.shape[0] < 1 else {}
    if case.bias and case.bias.shape != (filters,):
        unseen["bias shape"] = case.bias.shape
    if unseen:
        message = (
            f"The library never looks at N or at the bias's shape, but values need N of at least 1 "
            f"and a bias of [{filters}]: {figures_text(unseen)}."
        )
        draft.find("unchecked_shape", "warning", message)
        draft.why_no_values = message
