"""Rules that the convolutions share. A refusal says what is wrong and what would be accepted."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

from npu_ops.core.boxes import round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import GRAPH_FAILED, CaseError, Refused
from npu_ops.core.words import listed
from npu_ops.ops.conv.case import AnyConv, Conv3dCase
from npu_ops.ops.conv.geometry import PAD_MODES

LARGEST_SIZE = 1_000_000
LONGEST_LOAD = 65535  # columns of K that one unfold instruction can index


FOR_INPUTS = "With {x} inputs the {name} must be {wanted}"  # the usual rule of `require_dtype`


def dtype_of(case: AnyConv, name: str) -> str:
    tensor = getattr(case, name)
    return tensor.dtype if tensor else "absent"


def require_dtype(
    case: AnyConv, draft: Draft, status: str, name: str, allowed: Iterable[str], rule: str
) -> None:
    """`name` is an input or "output". An optional input has "absent" among its dtypes.

    The rule is a template for {name}, the dtypes that are {wanted}, and the dtype of {x}.
    """
    dtype = case.out_dtype if name == "output" else dtype_of(case, name)
    rule = rule.format(name=name, wanted=listed(allowed, "or"), x=case.x.dtype)
    fact = f"The {name} is {dtype}. {rule}"
    draft.require(f"check.{name}_dtype", rule, dtype in allowed, status, fact, dtype=dtype)


def require_operands(case: AnyConv, draft: Draft, status: str, allowed: Iterable[str]) -> None:
    x, weight, wanted = case.x.dtype, case.weight.dtype, listed(allowed, "or")
    rule = f"On this chip x and weight must both be {wanted}"
    if isinstance(case, Conv3dCase) and case.single_core:
        rule = f"For the library, x and weight must both be {wanted}"
    holds, fact = x == weight and x in allowed, f"x is {x} and the weight {weight}. {rule}"
    draft.require("check.dtype", rule, holds, status, fact, x=x, weight=weight)


def require_rank(case: AnyConv, draft: Draft, status: str, flat: bool = False) -> None:
    x, weight = len(case.x.shape), len(case.weight.shape)
    wanted = listed(["4 (NCHW)", "5 (NCDHW)"][not flat :], "or")
    fact = f"x has rank {x} and the weight rank {weight}, but both must have rank {wanted}"
    if x == weight == 4:
        fact += ". Only quant_conv on the Ascend950 takes a 2-D convolution"
    holds = x == weight and x in (5, 5 - flat)
    rule = f"x and weight must both have rank {wanted}"
    draft.require("check.rank", rule, holds, status, fact, x=x, weight=weight)


def require_lists(case: AnyConv, draft: Draft, status: str, two_sided: bool = True) -> None:
    n = case.spatial_rank
    for name, value in (("stride", case.stride), ("dilation", case.dilation)):
        entries = len(case.per_axis(value))
        rule = f"{name} must have {n} entries, one for each spatial axis"
        fact = f"x has {n} spatial axes, so {name} needs {n} entries; you gave {entries}"
        draft.require(f"check.{name}_length", rule, entries == n, status, fact, entries=entries)
    modes, mode = listed(PAD_MODES, "or"), case.pad_mode[:40]
    rule, fact = f"pad_mode must be {modes}", f"pad_mode is {mode!r}, which is not {modes}"
    draft.require("check.pad_mode", rule, mode in PAD_MODES, status, fact, mode=mode)
    if mode == "SPECIFIC":
        entries, lengths = len(case.per_axis(case.padding)), [n, 2 * n] if two_sided else [n]
        wanted = listed(map(str, lengths), "or")
        rule = f"padding must have {wanted} entries"
        fact = f"x has {n} spatial axes, so here padding needs {wanted} entries; you gave {entries}"
        if not two_sided:
            fact += ". Each is used on both sides"
        draft.require(
            "check.padding_length", rule, entries in lengths, status, fact, entries=entries
        )


def require_sizes(case: AnyConv, draft: Draft, status: str, any_batch: bool = False) -> None:
    x, weight = list(case.x.shape), list(case.weight.shape)
    rule = "Every size of x and weight must be at least 1"
    fact = f"x has shape {x} and the weight {weight}, but every size must be at least 1"
    holds = min(*x[any_batch:], *weight) >= 1
    draft.require("check.sizes", rule, holds, status, fact, x=x, weight=weight)


def require_steps(case: AnyConv, draft: Draft, status: str) -> None:
    for name in ("stride", "dilation"):
        values = case.per_axis(getattr(case, name))
        rule = f"Every {name} must be at least 1"
        fact = f"The {name} is {list(values)}, but every entry must be at least 1"
        draft.require(f"check.{name}", rule, min(values) >= 1, status, fact, values=values)


def require_pads(case: AnyConv, draft: Draft, status: str) -> None:
    pads = list(case.geometry.pads)
    fact = f"The pads are {pads}, but none may be negative"
    draft.require("check.pads", "No pad may be negative", min(pads) >= 0, status, fact, pads=pads)
    if case.pad_mode != "SPECIFIC":
        rule = "A pad mode replaces padding; the SAME modes keep ceil(size / stride) outputs"
        draft.decide("shape.pad_mode", rule, f"pads {pads}", pad_mode=case.pad_mode)


def require_even_pads(case: AnyConv, draft: Draft, status: str) -> None:
    shape, rule = case.geometry, "The API pads both sides of an axis alike"
    fact = (
        f"The pads are {list(shape.pads)}, but this API takes one number for both sides of an"
        ' axis. Pad x first, or use "entry": "operator"'
    )
    even = shape.before == shape.after
    draft.require("check.even_pads", rule, even, status, fact, pads=shape.pads)


def require_per_channel(case: AnyConv, draft: Draft, status: str) -> None:
    wanted = list(case.weight.shape[:1])
    for name, tensor in (("scale", case.scale), ("bias", case.bias)):
        if tensor:
            rule = f"{name} must have shape {wanted}, one value for each output channel"
            shape = list(tensor.shape)
            fact = f"The {name} has shape {shape}, but one value a filter makes it {wanted}"
            draft.require(f"check.{name}_shape", rule, shape == wanted, status, fact, shape=shape)


def require_one_group(case: AnyConv, draft: Draft, status: str, rule: str, advice: str) -> None:
    fact = f"groups is {case.groups}. {rule}. {advice}"
    draft.require("check.one_group", rule, case.groups == 1, status, fact, groups=case.groups)


def require_groups(case: AnyConv, draft: Draft, status: str) -> None:
    groups, (filters, each), channels = case.groups, case.weight.shape[:2], case.x.shape[1]
    rule = "groups must be at least 1 and divide the output channels"
    fact = f"groups is {groups}, but it must be at least 1 and divide the {filters} output channels"
    holds = groups >= 1 and filters % groups == 0
    draft.require("check.groups", rule, holds, status, fact, groups=groups, filters=filters)
    rule = "The weight's second size times groups must equal the channels of x"
    fact = f"The weight's channels times groups make {each} x {groups}, but x has {channels}"
    figures = {"each": each, "groups": groups, "channels": channels}
    draft.require("check.channels", rule, each * groups == channels, status, fact, **figures)


def require_window(case: AnyConv, draft: Draft, status: str) -> None:
    shape = case.geometry
    axis = shape.slack.index(min(shape.slack))
    rule = "On each axis the dilated kernel must be no larger than the padded input"
    name, reach, padded = shape.axes[axis], shape.reach[axis], shape.padded[axis]
    fact = f"On {name} the dilated kernel spans {reach}, but the padded input has only {padded}"
    figures = {"axis": name, "reach": reach, "padded": padded}
    draft.require("check.window", rule, shape.slack[axis] >= 0, status, fact, **figures)


def unfold_limits(case: AnyConv) -> list[tuple[str, int, int]]:
    """(what, its value, the most) that the instruction which unfolds H and W can encode."""
    shape, c0 = case.geometry, BLOCK_BYTES // element_bytes(case.compute_dtype)
    return [
        ("stride on H or W", max(shape.stride[-2:]), 63),
        ("dilation on H or W", max(shape.dilation[-2:]), 255),
        ("pad on H or W", max(shape.pads[-4:]), 255),
        ("kernel size on H or W", max(shape.kernel[-2:]), 511),
        (f"Kh * Kw * {c0}", prod(shape.kernel[-2:]) * c0, LONGEST_LOAD),
    ]


def require_limits(draft: Draft, limits: Iterable[tuple[str, int, int]]) -> None:
    """A tiler's upper limits, as one decision."""
    figures = {}
    for what, value, most in limits:
        figures[what] = value
        if value > most:
            fact = f"The {what} is {value:,}, but the tiler takes at most {most:,}"
            rule = f"The {what} must be at most {most:,}"
            draft.refuse("tiler.limits", rule, GRAPH_FAILED, fact, value=value)
    rule = "Sizes and attributes must be within what the kernel's instructions can encode"
    draft.require("tiler.limits", rule, True, GRAPH_FAILED, **figures)


def byte_limits(case: AnyConv) -> list[tuple[str, int, int]]:
    """Each laid-out tensor must have a size that fits 64 bits."""
    shape, dtype = case.geometry, case.compute_dtype

    def blocks(channels: int, dtype: str) -> int:
        return round_up(channels * element_bytes(dtype), BLOCK_BYTES)

    filters = round_up(shape.out_channels, 16) * prod(shape.kernel)
    sizes = {
        "x": shape.batch * blocks(shape.in_channels, dtype) * prod(shape.size),
        "the weight": filters * blocks(shape.group_inputs, dtype),
        "y": shape.batch * blocks(shape.out_channels, case.stored_dtype) * prod(shape.out),
    }
    return [(f"byte size of {name}", size, 2**64 - 1) for name, size in sizes.items()]


def require_cores(case: AnyConv, draft: Draft) -> None:
    cores, rule = case.soc.cube_cores, "The chip must have a cube core"
    fact = f"The chip has {cores} cube cores, but a launch needs one"
    draft.require("tiler.cores", rule, cores >= 1, GRAPH_FAILED, fact, cores=cores)


@contextmanager
def status_unread(case: AnyConv, draft: Draft) -> Iterator[None]:
    """An API that never reads the status of its launch turns the tiler's refusal into a warning."""
    try:
        yield
    except Refused as refusal:
        message = (
            f"The checks pass, but the tiler of {case.kernel} will refuse the launch. "
            f"{refusal.message}."
        )
        draft.no_kernel("tiler_refuses", message)
        draft.remarks.append("The kernel's own tiler refuses it.")


def output_of(case: AnyConv) -> Output:
    shape = case.geometry
    if max(shape.padded) >= 2**63:
        raise CaseError("the padded input's size on an axis is past the limit of 2^63")
    return Output("y", shape.out_shape, case.output_dtype)


def launch_attributes(case: AnyConv) -> dict[str, Any]:
    """The attributes that every convolution kernel starts with, in the vendor's order."""
    shape = case.geometry
    return {
        "strides": [1, 1, *shape.stride],
        "pads": list(shape.pads),
        "dilations": [1, 1, *shape.dilation],
        "groups": case.groups,
        "data_format": "NCDHW" if case.spatial_rank == 3 else "NCHW",
        "offset_x": case.fill,
    }


def steps_around(case: AnyConv, laid_out: bool) -> dict[str, list[str]]:
    """The casts and layout changes that an API launches before and after its kernel."""
    dtype, stored = case.compute_dtype, case.stored_dtype
    before = [f"Cast of {n} to {dtype}" for n in ("x", "weight") if dtype_of(case, n) != dtype]
    after = []
    if laid_out:
        before += ["TransData of x to NDC1HWC0", "TransData of weight to FRACTAL_Z_3D"]
        after += ["TransData of y to NCDHW"] * (case.route == "float")
    elif case.route == "vector":
        after.append("Transpose of y from NDHWC by (0, 4, 1, 2, 3)")
    if case.bias and case.bias.dtype != case.bias_dtype:
        before.append(f"Cast of bias to {case.bias_dtype}")
    if stored != case.output_dtype:
        after.append(f"Cast of y to {case.output_dtype}")
    return {"before": before, "after": after}
