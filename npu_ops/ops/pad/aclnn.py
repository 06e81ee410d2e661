"""The API layer that PyTorch calls: an entry point for each mode, with checks of its own."""

from math import prod

from npu_ops.core.chips import Family
from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.errors import INVALID
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import Axis
from npu_ops.ops.pad.limits import pad_fact
from npu_ops.ops.pad.routing import (
    CIRCULAR_DTYPES,
    COMPLEX,
    DTYPES,
    FLOATS,
    FP4,
    FP8,
    REGBASE,
    SIGNED,
    UNSIGNED,
    dtypes_text,
    require_axes,
    route,
)

ENTRY_POINTS = {
    "constant": "aclnnConstantPadNd",
    "edge": "aclnnReplicationPad",
    "reflect": "aclnnReflectionPad",
    "circular": "aclnnCircularPad",
}

_COMMON = (*FLOATS, "float64", "uint8", *SIGNED)
_CONSTANT = (*FLOATS, "float64", *SIGNED, *UNSIGNED, "bool", *COMPLEX)
_EDGE = (*_COMMON, "bfloat16", *COMPLEX)
_NO_FP4 = (*REGBASE, *COMPLEX)
_ACCEPTED: dict[str, dict[Family, tuple[str, ...]]] = {
    "constant": {"310P": _CONSTANT, "A2": (*_CONSTANT, "bfloat16"), "950": DTYPES},
    "edge": {"310P": _EDGE, "A2": _EDGE, "950": _NO_FP4},
    "reflect": {"310P": (*_COMMON, "bool"), "A2": (*_EDGE, "bool"), "950": _NO_FP4},
    "circular": {"310P": CIRCULAR_DTYPES, "A2": CIRCULAR_DTYPES, "950": CIRCULAR_DTYPES},
}
_MIRROR = (*FLOATS, "int16", "int32", "int64")
_MIRROR_DTYPES: dict[Family, tuple[str, ...]] = {
    "310P": _MIRROR,
    "A2": (*_MIRROR, "bfloat16"),
    "950": REGBASE,
}


def listed_axes(axes: tuple[Axis, ...], mode: str) -> int:
    """How many of the last axes PyTorch's list names: the fewest that the mode's entry takes."""
    padded = next((len(axes) - number for number, axis in enumerate(axes) if axis.padded), 0)
    if mode == "constant":
        return padded
    least = 2 if mode == "circular" and len(axes) > 2 else 1
    return max(padded, len(axes) - 2, least)


def launches(case: PadCase, draft: Draft) -> list[Launch]:
    mode, dtype, family = case.mode, case.x.dtype, case.soc.family
    rule = "aclnn has entry points for the modes constant, edge, reflect and circular"
    fact = f"aclnn has no mode {mode!r:.40}; its modes are constant, edge, reflect and circular"
    draft.require("aclnn.mode", rule, mode in ENTRY_POINTS, INVALID, fact, mode=mode)
    known = min(case.x.shape, default=0) >= 0
    fact = f"x has the shape {list(case.x.shape)}, and aclnn takes no unknown or negative extent"
    draft.require("aclnn.shape", "Every extent is known", known, INVALID, fact, shape=case.x.shape)
    accepted = _ACCEPTED[mode][family]
    entry, dtypes = ENTRY_POINTS[mode], dtypes_text(accepted)
    rule = f"On {family} chips {entry} takes {dtypes}"
    fact = f"x is {dtype}, but on {family} chips {entry} takes {dtypes}"
    draft.require("aclnn.dtype", rule, dtype in accepted, INVALID, fact, dtype=dtype)
    return _constant(case, draft) if mode == "constant" else _copying(case, draft)


def _constant(case: PadCase, draft: Draft) -> list[Launch]:
    axes, dtype, pads = case.axes, case.x.dtype, list(case.pads)
    rank, shape = len(axes), [axis.out for axis in axes]
    grows, crops = max(pads, default=0) > 0, min(pads, default=0) < 0
    tiny_float = dtype in FP8 + FP4
    fact = f"x has {rank} axes, and aclnnConstantPadNd takes at most 8"
    draft.require("aclnn.rank", "The rank is at most 8", rank <= 8, INVALID, fact, rank=rank)
    fact = (
        "Axis {axis} has extent {extent}, so a pad can crop at most {extent}; "
        "you gave ({before}, {after})"
    )
    wrong = [min(axis.before, axis.after) < -axis.extent for axis in axes]
    require_axes(draft, "aclnn.crop", "No pad crops more than its axis", fact, axes, wrong)
    rule = "If a pad is positive, no axis in PyTorch's list ends up empty"
    fact = (
        "Axis {axis} has extent {extent} and the pads ({before}, {after}), so it ends up empty, "
        "which aclnn allows only if no pad is positive"
    )
    first = rank - listed_axes(axes, "constant")
    wrong = [grows and number >= first and not out for number, out in enumerate(shape)]
    require_axes(draft, "aclnn.empty_axis", rule, fact, axes, wrong)
    if tiny_float:
        rule = "8- and 4-bit floats have no negative pad"
        fact = f"Axis {{axis}} has the pads ({{before}}, {{after}}), and {dtype} cannot be cropped"
        wrong = [min(axis.before, axis.after) < 0 for axis in axes]
        require_axes(draft, "aclnn.negative", rule, fact, axes, wrong)

    if draft.test("aclnn.empty", "An empty output needs no launch", not prod(shape), output=shape):
        return []
    if draft.test("aclnn.copy", "Pads that are all zero are a copy", not grows and not crops):
        return [_helper(draft, "Copy")]
    empty = not case.x.size and not tiny_float
    if draft.test("aclnn.fill", "An empty input is a Fill", empty, elements=case.x.size):
        return [_helper(draft, "Fill")]
    found = []
    if draft.test("aclnn.grow", "PadV3 applies the positive pads, if there are any", grows):
        if dtype == "bool":
            draft.decide("aclnn.bool", "bool travels as int8", dtype := "int8")
        found.append(route(draft, case.soc.family, "constant", rank, dtype, True))
    if draft.test("aclnn.slice", "A negative pad adds a StridedSlice for each padded axis", crops):
        found += [_helper(draft, "StridedSlice")] * sum(axis.padded for axis in axes)
    return found


def _helper(draft: Draft, kernel: str) -> Launch:
    rule = f"We do not model how {kernel} picks its engine"
    draft.decide("aclnn.helper", rule, "taken to be AI_CORE")
    return Launch(kernel, "AI_CORE", {})


def _check_copying(case: PadCase, draft: Draft, listed: int) -> None:
    axes, entry = case.axes, ENTRY_POINTS[case.mode]
    least = 2 if case.mode == "circular" else 1
    rule = f"{entry} pads the last {least} to 3 axes and leaves 1 or 2 in front of them"
    holds = least <= listed <= min(len(axes) - 1, 3)
    padded = [number for number, axis in enumerate(axes) if axis.padded]
    fact = f"x has rank {len(axes)} and pads on the axes {padded}. {rule}"
    draft.require("aclnn.rank", rule, holds, INVALID, fact, rank=len(axes), padded=padded)
    draft.decide("aclnn.entry", "The padded axes pick the entry", f"{entry}{listed}d")
    if case.mode == "reflect":
        rule = "Each pad is less than its extent"
        for number, axis in list(enumerate(axes))[-listed:]:
            if max(axis.before, axis.after) >= axis.extent:
                fact = pad_fact(number, axis, "reflect")
                draft.refuse("aclnn.reflect", rule, INVALID, fact, axis=number, **axis._asdict())
        draft.require("aclnn.reflect", rule, True, INVALID)


def _copying(case: PadCase, draft: Draft) -> list[Launch]:
    axes, mode, dtype, family = case.axes, case.mode, case.x.dtype, case.soc.family
    rank, listed = len(axes), listed_axes(axes, mode)
    _check_copying(case, draft, listed)
    empty = not (case.x.size and prod(axis.out for axis in axes))
    if draft.test("aclnn.empty", "An empty input or output needs no launch", empty):
        holds = rank == listed + 2 and all(case.x.shape[1:])
        rule = "An empty call has a batch axis, and no other input extent of zero"
        fact = (
            f"x has the shape {list(case.x.shape)} and the call is empty, which aclnn allows only"
            f" at rank {listed + 2} and with no input extent of 0 after the first"
        )
        figures = {"shape": case.x.shape, "rank": listed + 2}
        draft.require("aclnn.batch", rule, holds, INVALID, fact, **figures)
        return []
    rule = "Reflect mode goes to MirrorPad, unless the dtype is complex"
    if mode == "reflect" and draft.test("aclnn.mirror", rule, dtype not in COMPLEX, dtype=dtype):
        rule = f"On {family} chips MirrorPad uses AI_CORE for {dtypes_text(_MIRROR_DTYPES[family])}"
        on_core = draft.test("route.dtype", rule, dtype in _MIRROR_DTYPES[family], dtype=dtype)
        return [Launch("MirrorPad", "AI_CORE" if on_core else "AI_CPU", {"mode": "REFLECT"})]
    stays = mode == "circular" or (
        mode == "edge" and listed == 3 and dtype in (*FLOATS, "bfloat16")
    )
    if rank == listed + 1 and not stays:
        rank += 1
        draft.decide("aclnn.batch", "An input without a batch axis gets one of 1", f"rank {rank}")
    return [route(draft, family, mode, rank, dtype, True)]
