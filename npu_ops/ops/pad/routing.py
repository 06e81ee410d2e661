"""The PadV3 function: it infers the shape, then launches one kernel without judging the call."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import compress

from npu_ops.core.chips import Family
from npu_ops.core.decisions import Draft, Launch, Output
from npu_ops.core.errors import INVALID
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.geometry import Axis

UNKNOWN_EXTENT, UNKNOWN_RANK = -1, (-2,)

FLOATS = ("float16", "float32")
FP8 = ("hifloat8", "float8_e5m2", "float8_e4m3fn", "float8_e8m0fnu")
FP4 = ("float4_e2m1fn", "float4_e1m2")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
REGBASE = (*FLOATS, "bfloat16", "float64", "bool", *SIGNED, *UNSIGNED, *FP8)
DTYPES = (*REGBASE, *FP4, *COMPLEX)  # all that the vendor's pad interfaces name
CIRCULAR_DTYPES = (*FLOATS, "bfloat16", "int8", "int32")

LARGEST_RANK = {"constant": 8, "edge": 5, "reflect": 5}
_CONSTANT_DTYPES: dict[Family, tuple[str, ...]] = {
    "310P": (*FLOATS, "int32"),
    "A2": (*FLOATS, "bfloat16", "int8", "int32"),
    "950": (*REGBASE, *FP4),
}
_COPYING_DTYPES: dict[Family, tuple[str, ...]] = {
    "310P": FLOATS,
    "A2": (*FLOATS, "bfloat16"),
    "950": REGBASE,
}


def infer_shape(case: PadCase, draft: Draft) -> None:
    """Graph mode's unknown extent and unknown rank pass through to the output."""
    shape, rank = case.x.shape, len(case.x.shape)
    if shape != UNKNOWN_RANK:
        if case.entry == "operator":
            fact = "x is a scalar, and PadV3 needs at least one axis"
            draft.require(
                "shape.rank", "x has at least one axis", rank > 0, INVALID, fact, rank=rank
            )
        rule, given = "paddings holds two integers for each axis", len(case.pads)
        fact = f"x has rank {rank}, so paddings needs {2 * rank} integers; you gave {given}"
        figures = {"rank": rank, "needed": 2 * rank, "length": given}
        draft.require("shape.length", rule, case.has_axes, INVALID, fact, **figures)
        axes = case.axes
        shape = tuple(a.extent if a.extent == UNKNOWN_EXTENT else a.out for a in axes)
        rule = "No output extent (extent + before + after) is negative"
        fact = "Axis {axis} has extent {extent}, so the pads ({before}, {after}) leave it {output}"
        wrong = (a.out < 0 and a.extent != UNKNOWN_EXTENT for a in axes)
        require_axes(draft, "shape.extents", rule, fact, axes, wrong)
    draft.outputs.append(Output("y", shape, case.x.dtype))


def require_axes(
    draft: Draft, id: str, rule: str, fact: str, axes: Sequence[Axis], wrong: Iterable[bool]
) -> None:
    """Refuse the first axis that is `wrong`. The fact is a template for its figures."""
    for number, axis in compress(enumerate(axes), wrong):
        figures = {"axis": number, **axis._asdict(), "output": axis.out}
        draft.refuse(id, rule, INVALID, fact.format(**figures), **figures)
    draft.require(id, rule, True, INVALID)


def route(draft: Draft, family: Family, mode: str, rank: int, dtype: str, pairs: bool) -> Launch:
    """The one launch that PadV3 asks for. `pairs` is paddings_contiguous."""
    rule = "Circular mode goes to CircularPad, whatever the chip, dtype and rank"
    if draft.test("route.circular", rule, mode == "circular", mode=mode):
        return Launch("CircularPad", "AI_CORE", {})
    attrs = {"mode": mode, "paddings_contiguous": pairs}
    rule = "AI_CORE takes the modes constant, edge and reflect"
    if not draft.test("route.mode", rule, mode in LARGEST_RANK, mode=mode):
        return Launch("PadV3", "AI_CPU", attrs)
    rule = f"AI_CORE takes {mode} mode up to rank {LARGEST_RANK[mode]}"
    if not draft.test("route.rank", rule, rank <= LARGEST_RANK[mode], rank=rank):
        return Launch("PadV3", "AI_CPU", attrs)
    dtypes = (_CONSTANT_DTYPES if mode == "constant" else _COPYING_DTYPES)[family]
    rule = f"On {family} chips AI_CORE takes {mode} mode for {dtypes_text(dtypes)}"
    on_core = draft.test("route.dtype", rule, dtype in dtypes, dtype=dtype)
    return Launch("PadV3", "AI_CORE" if on_core else "AI_CPU", attrs)


@cache
def dtypes_text(dtypes: tuple[str, ...]) -> str:
    """A long list reads better as what it leaves out."""
    others = [dtype for dtype in DTYPES if dtype not in dtypes]
    if len(others) > 4:
        return ", ".join(dtypes)
    return (
        f"every dtype of the vendor's but {', '.join(others)}"
        if others
        else "every dtype of the vendor's"
    )
