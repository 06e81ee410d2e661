"""What PadV3 lets through and a kernel's tiler then refuses. Each is a warning, not a refusal."""

from collections.abc import Iterator
from math import prod

from npu_ops.core.decisions import Finding, Launch
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.words import count
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import (
    MODES,
    Axis,
    axes_of,
    largest_pad,
    merge,
    paddings_of,
    within_limits,
)
from npu_ops.ops.pad.routing import CIRCULAR_DTYPES, FP4, FP8

OTHER_NAMES = {"replicate": "edge", "wrap": "circular", "zeros": "constant", "mirror": "reflect"}


def meant_mode(mode: str) -> str | None:
    """The mode that another library's name, or another capitalisation, stands for."""
    bare = mode.strip().lower()
    return bare if bare in MODES else OTHER_NAMES.get(bare)


def without_values(case: PadCase, launched: bool) -> Iterator[Finding]:
    """The faults that leave the output undefined."""
    if min(case.x.shape, default=0) < 0:
        message = f"The shape {list(case.x.shape)} has an extent that is unknown or negative."
        yield Finding("unknown_shape", "warning", message)
    elif case.mode not in MODES:
        meant = meant_mode(case.mode)
        hint = f"PadV3 spells it {meant!r}." if meant else f"The modes are {', '.join(MODES)}."
        message = (
            f"The mode {case.mode!r:.40} is unknown. Modes are case-sensitive and never checked, "
            f"so the call goes to AI_CPU with no error. {hint}"
        )
        yield Finding("unknown_mode", "warning", message, {}, {"mode": meant} if meant else None)
    elif launched:
        for number, axis in enumerate(case.axes):
            if not within_limits(axis, case.mode):
                message = f"{pad_fact(number, axis, case.mode)}. {_who_refuses(case, number)}"
                yield Finding("pad_limit", "warning", message, {"axis": number})


def pad_fact(number: int, axis: Axis, mode: str) -> str:
    """What is wrong with an axis that is outside the mode's limits."""
    elements, (crop, pad) = count(axis.extent, "element"), sorted(axis[1:])
    if crop < -axis.extent:
        return (
            f"Axis {number} has {elements}, so a pad can crop at most {axis.extent};"
            f" you gave {crop}"
        )
    if not axis.extent or (mode == "circular" and axis.kept < 1):
        return (
            f"Axis {number} has {elements} and the pads {axis[1:]}, so {mode} mode has nothing to"
            " copy from"
        )
    most = largest_pad(axis, mode)
    if mode == "circular" and axis.kept < axis.extent:
        return (
            f"Axis {number} has {elements} and keeps {axis.kept} after the crop, so a circular pad"
            f" can be at most {most}; you gave {pad}"
        )
    return f"Axis {number} has {elements}, so a {mode} pad can be at most {most}; you gave {pad}"


def _who_refuses(case: PadCase, number: int) -> str:
    axis, mode = case.axes[number], case.mode
    after_unpadded = number > 0 and not case.axes[number - 1].padded
    group = next(each.axis for each in merge(case.axes, mode) if number in each.members)
    if (
        (mode == "reflect" and axis == (0, 0, 0) and after_unpadded)
        or (mode == "edge" and axis.extent == axis.out == 1)
        or (mode == "constant" and within_limits(group, mode))
    ):
        return "The 950's tiler has that limit, but merges this axis away before it looks."
    if mode == "circular":
        return "PadV3 does not check that; CircularPad's tiler refuses it."
    return "PadV3 does not check that; the 950's tiler refuses it."


def without_kernel(case: PadCase, launch: Launch) -> Iterator[Finding]:
    """The limits of the kernel that was asked for. The values are still well defined."""
    if (elements := prod(axis.out for axis in case.axes)) >= 2**62:
        message = f"The output has {elements:,} elements, and we tile fewer than 2^62."
        yield Finding("too_large", "warning", message)
    if launch.kernel == "CircularPad":
        yield from _circular(case)
    elif (launch.kernel, launch.engine, case.mode) == ("PadV3", "AI_CORE", "constant"):
        dtype = case.x.dtype
        if dtype in FP8 + FP4 and min(case.pads) < 0:
            message = f"A pad is {min(case.pads)}, and the 950's tiler refuses to crop {dtype}."
            yield Finding("negative_pad", "warning", message)
        last = merge(case.axes, "constant")[-1].axis
        if dtype in FP4 and any(figure % 2 for figure in last):
            message = (
                f"The last merged axis has extent {last.extent} and the pads {last[1:]}, but "
                f"{dtype} packs two to a byte, so all three must be even. "
            )
            if last.extent % 2 or case.axes[-1].padded:
                message += "The 950's tiler refuses it."
            else:
                message += (
                    "The 950's tiler tests only the last axis's own pads and halves these, "
                    "rounding down, so its kernel writes too few bytes."
                )
            yield Finding("odd_fp4", "warning", message)


def read_as_pairs(case: PadCase) -> tuple[Axis, ...]:
    """The axes as CircularPad reads them: it is never told the layout."""
    return axes_of(case.x.shape, case.pads, True) if case.entry == "operator" else case.axes


def as_pairs(case: PadCase) -> dict[str, object]:
    return {"paddings": list(paddings_of(case.axes)), "paddings_contiguous": True}


def _circular(case: PadCase) -> Iterator[Finding]:
    axes, dtype = case.axes, case.x.dtype
    unchecked = "Circular mode is never checked and has no AI_CPU fallback, so the call fails."
    if case.soc.family != "A2":
        message = f"CircularPad exists on the 910B and 910_93, not on {case.soc.base}. {unchecked}"
        yield Finding("circular_chip", "warning", message)
    if dtype not in CIRCULAR_DTYPES:
        message = f"x is {dtype}, and CircularPad takes {', '.join(CIRCULAR_DTYPES)}. {unchecked}"
        yield Finding("circular_dtype", "warning", message)
    if len(axes) < 2:
        message = f"x has one axis, and CircularPad needs at least two. {unchecked}"
        yield Finding("circular_rank", "warning", message)
    if early := [number for number, axis in enumerate(axes[:-3]) if axis.padded]:
        message = (
            f"CircularPad pads the last three axes only. The pad on axis {early[0]} changes the "
            "inferred shape, but the tiler never reads it."
        )
        yield Finding("circular_axes", "warning", message, {"axes": early})
    widest = case.soc.ub_bytes // 2 // element_bytes(dtype)
    if axes[-1].extent >= widest:
        message = (
            f"A row of x has {axes[-1].extent:,} elements. CircularPad keeps a row in half of UB, "
            f"so it takes at most {widest - 1:,} of {dtype}."
        )
        yield Finding("circular_width", "warning", message)
    if (shape := [axis.out for axis in read_as_pairs(case)]) != [axis.out for axis in axes]:
        message = (
            "CircularPad is not told that paddings_contiguous is false. It reads pairs, arrives "
            f"at {shape} and not {[axis.out for axis in axes]}, and refuses. Give pairs."
        )
        yield Finding("circular_layout", "warning", message, {}, as_pairs(case))
