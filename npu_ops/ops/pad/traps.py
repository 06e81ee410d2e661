"""Calls that run, but perhaps not as their author expects."""

from collections.abc import Iterator
from math import isfinite, trunc

from npu_ops.core.decisions import Finding, Launch
from npu_ops.core.dtypes import BITS, is_integer
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import MODES
from npu_ops.ops.pad.limits import as_pairs, read_as_pairs
from npu_ops.ops.pad.routing import DTYPES, FP4, FP8, LARGEST_RANK

LARGEST_FLOAT = {
    "float16": 65504.0,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float32": (2 - 2**-23) * 2.0**127,
    "complex64": (2 - 2**-23) * 2.0**127,
    "hifloat8": 32768.0,
    "float8_e4m3fn": 448.0,
    "float8_e5m2": 57344.0,
    "float4_e2m1fn": 6.0,
    "float4_e1m2": 1.75,
}


def traps(case: PadCase, launch: Launch) -> Iterator[Finding]:
    yield from _constant(case)
    if launch.engine == "AI_CPU":
        yield from _on_cpu(case)
    if launch.kernel == "CircularPad":
        yield from _misread_layout(case)
        if case.entry == "aclnn":
            message = (
                "Only a direct call of aclnnCircularPad reaches CircularPad. PyTorch builds a "
                "circular pad out of slices and copies, with the same values."
            )
            yield Finding("circular_from_pytorch", "note", message)


def _misread_layout(case: PadCase) -> Iterator[Finding]:
    axes, read = case.axes, read_as_pairs(case)
    misread = [number for number, axis in enumerate(axes) if axis != read[number]]
    if misread and [axis.out for axis in axes] == [axis.out for axis in read]:
        meant, got = axes[misread[0]], read[misread[0]]
        message = (
            "CircularPad is not told that paddings_contiguous is false, and reads pairs. The "
            f"extents agree, so nothing notices: axis {misread[0]} should get {meant[1:]} and "
            f"gets {got[1:]}. Our values follow the flag. Give the pads as pairs."
        )
        yield Finding("circular_layout", "warning", message, {"axes": misread}, as_pairs(case))


def _on_cpu(case: PadCase) -> Iterator[Finding]:
    shape, dtype, family = case.x.shape, case.x.dtype, case.soc.family
    if case.mode == "symmetric":
        message = (
            "PadV3 always sends symmetric mode to AI_CPU, though the 950's kernel implements it, "
            "and the AI_CPU kernel may not. MirrorPad is the operator that takes SYMMETRIC."
        )
        yield Finding("symmetric_on_cpu", "note", message)
    largest = LARGEST_RANK.get(case.mode, len(shape))
    if len(shape) - shape.count(1) <= largest < len(shape):
        message = (
            f"x has rank {len(shape)}, and the limit of {largest} counts its axes of extent 1 too."
        )
        yield Finding("rank_counts_ones", "note", message)
    missing = {"310P": ("bfloat16", *FP8, *FP4), "A2": FP8 + FP4, "950": ()}[family]
    if case.entry == "operator" and (dtype in missing or dtype not in DTYPES):
        message = f"PadV3 refuses no dtype. Whether AI_CPU can pad {dtype} here is unconfirmed."
        yield Finding("dtype_unchecked", "note", message)
    if case.entry == "operator" and case.mode in MODES and read_as_pairs(case) != case.axes:
        message = (
            "The AI_CPU launch spells the flag paddingsContiguous, unlike the operator's "
            "definition. Whether the kernel sees it is unconfirmed; pads in pairs are safe."
        )
        yield Finding("cpu_layout_flag", "note", message, {}, as_pairs(case))


def in_range(value: float, dtype: str) -> bool:
    if not is_integer(dtype):
        return not isfinite(value) or abs(value) <= LARGEST_FLOAT.get(dtype, abs(value))
    low = 0 if dtype.startswith("u") else -(2 ** (BITS[dtype] - 1))
    return isfinite(value) and low <= trunc(value) < low + 2 ** BITS[dtype]


def _constant(case: PadCase) -> Iterator[Finding]:
    value, dtype = case.value, case.x.dtype
    if not value:
        return
    if case.mode != "constant":
        yield Finding("value_unused", "note", f"Only constant mode uses the value, {value}.")
        return
    if in_range(value, dtype):
        if is_integer(dtype) and value != trunc(value):
            message = f"In {dtype} the constant {value} is cut to {trunc(value)}."
            yield Finding("value_truncated", "note", message)
    else:
        message = (
            f"The constant {value} is outside the range of {dtype}. The vendor does not check "
            "that, and what it becomes on a device is unconfirmed."
        )
        yield Finding("value_range", "warning", message)
