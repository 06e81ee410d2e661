"""Conv3d: what the single-core library and the Conv3DV2 operator accept."""

from functools import partial

from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv import aclnn, checks
from npu_ops.ops.conv.case import FLOAT_BIASES, Conv3dCase, SingleCore
from npu_ops.ops.conv.families import tile


def plan(case: Conv3dCase, draft: Draft) -> Tiling | None:
    if case.through_api:
        return aclnn.plan(case, draft)
    accept(case, draft)
    if case.soc.family != "310P":
        return tile(case, draft)
    message = (
        f"The {case.soc.base} has no Conv3DV2, so no kernel serves this call. "
        'With "entry": "aclnn" it runs Conv3D or Conv2D in float16.'
    )
    draft.no_kernel("no_kernel", message)
    aclnn.find_bfloat16(case, draft)
    draft.nearest_with_buffers = [{"soc": "Ascend910B1"}]
    return None


def accept(case: Conv3dCase, draft: Draft) -> None:
    """All that the values need: the checks, the output and the launch."""
    share = case.single_core
    checks.require_rank(case, draft, GRAPH_FAILED)
    checks.require_lists(case, draft, GRAPH_FAILED)
    checks.require_sizes(case, draft, GRAPH_FAILED, any_batch=share is not None)
    checks.require_steps(case, draft, GRAPH_FAILED)
    checks.require_pads(case, draft, GRAPH_FAILED)
    _check_dtypes(case, draft)
    checks.require_window(case, draft, GRAPH_FAILED)
    if share:
        _check_library(case, share, draft)
    else:
        checks.require_per_channel(case, draft, GRAPH_FAILED)
    checks.require_groups(case, draft, GRAPH_FAILED)
    draft.outputs.append(checks.output_of(case))
    attrs = checks.launch_attributes(case) | {"pad_mode": case.pad_mode, "enable_hf32": False}
    draft.launches.append(Launch(case.kernel, "AI_CORE", attrs))


def _check_dtypes(case: Conv3dCase, draft: Draft) -> None:
    x, on_950 = case.x.dtype, case.soc.family == "950" and not case.single_core
    floats = FLOAT_BIASES["950" if on_950 else "A2"]
    operands = ("float16", "bfloat16") if case.single_core else (*floats, "int8")
    checks.require_operands(case, draft, GRAPH_FAILED, operands)
    require = partial(checks.require_dtype, case, draft, GRAPH_FAILED)
    if x == "int8":
        out = case.out_dtype
        require("scale", ["float32"], checks.FOR_INPUTS)
        require("output", ["float16", "bfloat16"], checks.FOR_INPUTS)
        # The 910B takes a missing bias for a float16 one.
        biases = ["float32", out, *["absent"] * (out == "float16" and not on_950)]
        require("bias", biases, f"From int8 to {out} on this chip the bias must be {{wanted}}")
        if on_950:
            rule = "The 950's int8 Conv3DV2 takes only 1 group"
            advice = "A quant_conv with a packed scale takes more"
            checks.require_one_group(case, draft, GRAPH_FAILED, rule, advice)
        return
    require("scale", ["absent"], checks.FOR_INPUTS)
    if "out_dtype" in case.model_fields_set:
        require("output", [x], checks.FOR_INPUTS)
    require("bias", [floats[x], "absent"], "With {x} inputs on this chip the bias must be {wanted}")


def _check_library(case: Conv3dCase, share: SingleCore, draft: Draft) -> None:
    advice = "Leave out single_core for the operator"
    rule = "The library needs a 910B or a 910_93"
    fact = f"The chip is an {case.soc.base}. {rule}. {advice}"
    draft.require("check.soc", rule, case.soc.family == "A2", GRAPH_FAILED, fact, soc=case.soc.base)
    checks.require_one_group(case, draft, GRAPH_FAILED, "The library takes only 1 group", advice)
    _, filters, depths, *_ = case.geometry.out_shape
    rule = f"The share must have co in 1..{filters}, do in 1..{depths} and m of at least 1"
    fact = f"single_core has co {share.co}, do {share.do} and m {share.m}. {rule}"
    holds = 1 <= share.co <= filters and 1 <= share.do <= depths and share.m >= 1
    draft.require("check.share", rule, holds, GRAPH_FAILED, fact, **share.to_dict())
    if case.x.shape[0] < 1:
        message = f"N is {case.x.shape[0]}. The library never looks at it, but values need an item."
    elif case.bias and case.bias.shape != (filters,):
        message = (
            f"The bias has shape {list(case.bias.shape)}. The library never looks at that, but "
            f"values need [{filters}]."
        )
    else:
        return
    draft.find("unchecked_shape", "warning", message)
    draft.why_no_values = message
