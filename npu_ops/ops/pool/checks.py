"""What the tiler and the aclnn layer accept, in the order they look."""

from collections.abc import Sequence
from math import prod

from npu_ops.core.decisions import Draft
from npu_ops.core.errors import GRAPH_FAILED, INVALID
from npu_ops.ops.pool.case import DTYPES, INT32_MAX, PoolCase, Problem


def platform(case: PoolCase, draft: Draft) -> None:
    cores, ub = case.soc.vector_cores, case.soc.ub_bytes
    rule = "The chip must have a vector core and some UB"
    fact = f"The chip has {cores} vector cores and {ub} bytes of UB; both must be above 0"
    holds = cores > 0 and ub > 0
    draft.require("check.platform", rule, holds, GRAPH_FAILED, fact, cores=cores, ub_bytes=ub)
    if case.soc.family == "310P":
        _chip(case, draft, "check.template", GRAPH_FAILED)


def shape_and_attributes(case: PoolCase, draft: Draft) -> Problem:
    """The checks of the first template that runs on this chip."""
    shape, newer = case.x.shape, case.soc.family == "950"
    _dtype(case, draft, "check", GRAPH_FAILED)
    if newer or case.entry == "aclnn":  # aclnn adds a leading 1 before any tiler sees the input
        _rank(case, draft, "check", GRAPH_FAILED)
    else:
        rule = "x must have rank 5 (aclnn takes 4 too)"
        fact = (
            f"x has rank {len(shape)}, and this chip's tiler takes only rank 5; aclnn takes"
            " rank 4 too"
        )
        draft.require("check.rank", rule, len(shape) == 5, GRAPH_FAILED, fact, rank=len(shape))
    rule, fact = "Every dimension of x must be at least 1", _too_short(shape, [1] * len(shape))
    if min(shape) < 0 and not newer:
        fact += (
            ". This is our check: the vendor's reads a negative one as huge, and may divide by zero"
        )
    draft.require("check.dimensions", rule, min(shape) >= 1, GRAPH_FAILED, fact, shape=shape)
    if not newer:
        volume, rule = prod(shape[-3:]), "D*H*W must be at most 2^31-1"
        fact = _past_int32(volume)
        if volume % 2**64 <= INT32_MAX < volume:
            fact += ". This is our check: the vendor's product wraps around, and may divide by zero"
        draft.require("check.volume", rule, volume <= INT32_MAX, GRAPH_FAILED, fact, volume=volume)
    outputs = _output_size(case, draft, "check", GRAPH_FAILED)
    if newer and max(case.sizes, default=0) > INT32_MAX:
        fact = (
            f"output_size is {list(outputs)}, past the 2,147,483,647 of int32. This is our check:"
            " the vendor's tiler drops the high bits"
        )
        rule = "output_size must fit int32"
        draft.refuse("check.output_bits", rule, GRAPH_FAILED, fact, output_size=outputs)
    if not newer and case.indices_dtype != "int32":
        message = f"This chip's kernels write int32 indices, not {case.indices_dtype}."
        draft.find("indices_int32", "warning", message)
    index_dtype = case.indices_dtype if newer else "int32"
    return Problem(shape, outputs, case.x.dtype, index_dtype, case.soc, case.nan_path)


def _chip(case: PoolCase, draft: Draft, id: str, status: str) -> None:
    chip, rule = case.soc.base, "The chip must be a 910B, a 910_93 or a 950"
    fact = f"The {chip} has no kernel for this operator; a 910B, a 910_93 and a 950 have one"
    draft.require(id, rule, case.soc.family != "310P", status, fact, chip=chip)


def _dtype(case: PoolCase, draft: Draft, stage: str, status: str) -> None:
    dtype, rule = case.x.dtype, "x must be float32, float16 or bfloat16"
    fact = f"x is {dtype}, and this operator takes only float32, float16 and bfloat16"
    draft.require(f"{stage}.dtype", rule, dtype in DTYPES, status, fact, dtype=dtype)


def _rank(case: PoolCase, draft: Draft, stage: str, status: str) -> None:
    rank, rule = len(case.x.shape), "x must have rank 4 or 5"
    fact = f"x has rank {rank}, and this operator takes [N, C, D, H, W] or [C, D, H, W]"
    draft.require(f"{stage}.rank", rule, rank in (4, 5), status, fact, rank=rank)


def _past_int32(volume: int) -> str:
    return f"A channel has {volume:,} elements, and int32 indices reach only 2,147,483,647"


def _too_short(shape: Sequence[int], least: Sequence[int]) -> str:
    faults = (
        f"Axis {axis} of x has {extent} elements, and it needs at least {bound}"
        for axis, (extent, bound) in enumerate(zip(shape, least, strict=True))
        if extent < bound
    )
    return next(faults, "")


def window_bits(problem: Problem, draft: Draft) -> None:
    """MaxPool3DWithArgmaxV2's one check beyond aclnn's. Only a 950 lets such a window through."""
    rule, holds = "A window's sides must fit int32", max(problem.widest) <= INT32_MAX
    fact = (
        f"The window is {list(problem.widest)}, and the tiler cuts each side to 32 bits,"
        " 2,147,483,647 at most"
    )
    if not holds and all(0 < side % 2**32 <= INT32_MAX for side in problem.widest):
        fact += ". This is our check: the vendor's would go on, and tile a smaller window"
    draft.require("check.window_bits", rule, holds, GRAPH_FAILED, fact, kernel=problem.widest)


def indices(case: PoolCase, draft: Draft, stage: str, status: str) -> None:
    allowed = ("int32", "int64") if case.soc.family == "950" else ("int32",)
    dtype, volume = case.indices_dtype, prod(case.x.shape[-3:])
    rule = f"Indices must be {' or '.join(allowed)} on this chip"
    fact = f"You asked for {dtype} indices, and the {case.soc.base} writes {' or '.join(allowed)}"
    draft.require(f"{stage}.indices", rule, dtype in allowed, status, fact, indices_dtype=dtype)
    rule = "With int32 indices, D*H*W must be at most 2^31-1"
    fits = dtype == "int64" or volume <= INT32_MAX
    draft.require(f"{stage}.index_range", rule, fits, status, _past_int32(volume), volume=volume)


def aclnn(case: PoolCase, draft: Draft) -> Problem:
    """aclnnAdaptiveMaxPool3d's own checks. The first dimension may be 0."""
    shape, dtype = case.x.shape, case.x.dtype
    _rank(case, draft, "aclnn", INVALID)
    _dtype(case, draft, "aclnn", INVALID)
    _chip(case, draft, "aclnn.chip", INVALID)
    rule = "The first dimension of x must be at least 0, and the others at least 1"
    fact = _too_short(shape, [0] + [1] * (len(shape) - 1))
    draft.require("aclnn.dimensions", rule, not fact, INVALID, fact, shape=shape)
    outputs = _output_size(case, draft, "aclnn", INVALID)
    indices(case, draft, "aclnn", INVALID)
    return Problem(shape, outputs, dtype, case.indices_dtype, case.soc, case.nan_path)


def _output_size(case: PoolCase, draft: Draft, stage: str, status: str) -> tuple[int, ...]:
    sizes, shown = case.sizes, list(case.sizes)
    holds, rule = len(sizes) == 3, "output_size must have 3 entries"
    fact = f"output_size is {shown}, and this chip needs 3 entries, for D, H and W"
    if case.soc.family == "950":
        holds = len(sizes) in (0, 1, 3)
        rule = (
            "output_size must have 3 entries, or 1 for all axes, or none to keep the input's size"
        )
        fact = f"output_size is {shown}, and this chip needs 3 entries, or 1 for all axes, or none"
    draft.require(f"{stage}.output_rank", rule, holds, status, fact, output_size=sizes)
    rule = "Every entry of output_size must be at least 1"
    positive = min(sizes, default=1) >= 1
    fact = f"output_size is {shown}, and every axis needs at least 1 output"
    draft.require(f"{stage}.output_size", rule, positive, status, fact, output_size=sizes)
    return sizes * (3 // len(sizes)) if sizes else case.x.shape[-3:]
