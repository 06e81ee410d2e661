"""Rules that both convolutions share. Each says what would be accepted."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from npu_ops.core.boxes import round_up
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.geometry import PAD_MODES

GRAPH_FAILED = "GRAPH_FAILED"
LARGEST_SIZE = 1_000_000


class Limit(NamedTuple):
    id: str
    rule: str
    holds: bool
    figures: dict[str, Any]


def require_lists(case: AnyConv, draft: Draft, status: str, two_sided: bool = True) -> None:
    n = case.spatial_rank
    for name, value in (("stride", case.stride), ("dilation", case.dilation)):
        entries = len(case.per_axis(value))
        rule = f"{name} must have {n} entries, one for each spatial axis"
        draft.require(f"check.{name}_length", rule, entries == n, status, entries=entries)
    rule = f"pad_mode must be one of {', '.join(PAD_MODES)}"
    known = case.pad_mode in PAD_MODES
    draft.require("check.pad_mode", rule, known, status, pad_mode=case.pad_mode[:40])
    if case.pad_mode == "SPECIFIC":
        entries = len(case.per_axis(case.padding))
        rule = f"padding must have {n} entries, each used on both sides"
        rule += f", or {2 * n}" if two_sided else " (only the Ascend950 takes one for each side)"
        holds = entries == n or (two_sided and entries == 2 * n)
        draft.require("check.padding_length", rule, holds, status, entries=entries)


def require_signs(case: AnyConv, draft: Draft, status: str, any_batch: bool = False) -> None:
    x, weight = case.x.shape, case.weight.shape
    rule = "every size of x and weight must be at least 1"
    holds = min(*x[any_batch:], *weight) >= 1
    draft.require("check.sizes", rule, holds, status, x=x, weight=weight)
    stride, dilation = case.per_axis(case.stride), case.per_axis(case.dilation)
    rule = "every stride and dilation must be at least 1"
    holds = min(*stride, *dilation) >= 1
    draft.require("check.steps", rule, holds, status, stride=stride, dilation=dilation)
    pads = case.geometry.pads
    draft.require("check.pads", "no pad may be negative", min(pads) >= 0, status, pads=pads)
    if case.pad_mode != "SPECIFIC":
        rule = "a pad mode replaces padding; the SAME modes keep ceil(size / stride) outputs"
        draft.decide("shape.pad_mode", rule, f"pads {list(pads)}", pad_mode=case.pad_mode)


def require_per_channel(case: AnyConv, draft: Draft, status: str) -> None:
    wanted = case.weight.shape[:1]
    for name, tensor in (("scale", case.scale), ("bias", case.bias)):
        if tensor:
            rule = f"{name} must have shape {list(wanted)}, one value for each output channel"
            holds = tensor.shape == wanted
            draft.require(f"check.{name}_shape", rule, holds, status, shape=tensor.shape)


def channels_match(case: AnyConv) -> Limit:
    channels, each = case.x.shape[1], case.weight.shape[1]
    rule = "the weight's second size times groups must equal the channels of x"
    figures = {"weight_channels": each, "groups": case.groups, "x_channels": channels}
    return Limit("channels", rule, each * case.groups == channels, figures)


def window_fits(case: AnyConv) -> Limit:
    shape = case.geometry
    padded = shape.padded
    rule = "on each axis the dilated kernel must be no larger than the padded input"
    figures = {"dilated_kernel": shape.reach, "padded_input": padded}
    return Limit("window", rule, min(shape.slack) >= 0, figures)


def require(draft: Draft, limit: Limit, status: str) -> None:
    draft.require(f"check.{limit.id}", limit.rule, limit.holds, status, **limit.figures)


def unfold_limits(case: AnyConv) -> Iterator[Limit]:
    """What the instruction that unfolds H and W into L0A can encode."""
    shape = case.geometry
    for name, values, most in (
        ("stride", shape.stride[-2:], 63),
        ("dilation", shape.dilation[-2:], 255),
        ("pads", shape.pads[-4:], 255),
        ("kernel", shape.kernel[-2:], 511),
    ):
        rule = f"on H and W, {name} must be at most {most}"
        yield Limit(f"{name}_limit", rule, max(values) <= most, {name: values})
    c0 = BLOCK_BYTES // element_bytes(case.x.dtype)
    plane = prod(shape.kernel[-2:]) * c0
    rule = f"Kh * Kw * {c0} must be at most 65535"
    yield Limit("plane_limit", rule, plane <= 65535, {"product": plane})


def bytes_fit(case: AnyConv) -> Limit:
    shape = case.geometry

    def blocks(channels: int, dtype: str) -> int:
        return round_up(channels * element_bytes(dtype), BLOCK_BYTES)

    filters = round_up(shape.out_channels, 16) * prod(shape.kernel)
    sizes = {
        "x": shape.batch * blocks(shape.in_channels, case.x.dtype) * prod(shape.size),
        "weight": filters * blocks(shape.group_inputs, case.x.dtype),
        "y": shape.batch * blocks(shape.out_channels, case.output_dtype) * prod(shape.out),
    }
    rule = "the byte size of each laid-out tensor must fit 64 bits"
    return Limit("bytes", rule, max(sizes.values()) < 2**64, sizes)


def has_cores(case: AnyConv) -> Limit:
    cores = case.soc.cube_cores
    return Limit("cores", "the chip must have a cube core", cores >= 1, {"cube_cores": cores})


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
