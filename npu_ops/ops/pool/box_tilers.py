"""small_pool and para_pool: boxes of outputs, with one channel in each vector lane."""

from collections.abc import Sequence
from functools import partial
from math import prod

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.tiles import Grid
from npu_ops.core.tiling import BUSY_SHARE, Tiling
from npu_ops.core.words import count
from npu_ops.ops.pool import box_steps
from npu_ops.ops.pool.case import DTYPES, INT32_MAX, Problem
from npu_ops.ops.pool.splits import (
    BoxNames,
    box_grid,
    check_lanes,
    copy_shape,
    few_tiles,
    full_shapes,
    report_idle,
    tile_loop,
)

PARA, SMALL = BoxNames(), BoxNames(total="totalIdx")
GRID_FIELDS = " ".join(axis + part for part in ("Factor", "Outer", "Tail") for axis in PARA.axes)


def small_pool_capable(problem: Problem, draft: Draft) -> bool:
    kd, kh, kw = problem.kernel
    padded = kd * kh * round_up(kw, 8)
    rule = "With its rows padded to 8, a window has under 128 elements"
    return draft.test("small_pool.width", "A window is at most 16 wide", kw <= 16, kW=kw) and (
        draft.test("small_pool.window", rule, padded < 128, kD=kd, kH=kh, kW=kw, padded=padded)
    )


def small_pool(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    """No search: W, H and D each take what is left of 128 inputs and 32 outputs a channel."""
    n, c, *_, do, ho, wo = copy_shape(fields, draft, "N C Di Hi Wi Do Ho Wo", full_shapes(problem))
    cores = fields.derive("coreNums", problem.chip.vector_cores, "the chip's vector cores", least=1)
    kd, kh, kw = problem.kernel
    lanes = box_steps.SMALL_LANES
    fields.derive("ncFactor", lanes, "one channel a float32 lane", least=1)
    rule = "min(Wo, 16 // kW, 128 // (kD*kH) // 8 * 8 // kW)"
    fw = fields.derive("woFactor", min(wo, 16 // kw, 128 // (kd * kh) // 8 * 8 // kw), rule, 1)
    row = round_up(kw * fw, 8)
    room = min(32 // row, 128 // (kd * kh * row))  # 0 only after a user's oversized woFactor
    rule = "min(Ho, 32 // A, 128 // (kD*kH*A)), where A is kW*woFactor rounded up to 8"
    fh = fields.derive("hoFactor", max(min(ho, room), 1), rule, least=1)
    rule = "min(Do, 32 // (A*hoFactor), 128 // (kD*kH*A*hoFactor))"
    fields.derive("doFactor", max(min(do, room // fh), 1), rule, least=1)
    tiles = box_grid(problem, fields, SMALL, (n * c, do, ho, wo), cores)
    check_lanes(tiles, lanes, SMALL, draft)
    return Tiling(
        key=320000 + 1000 * DTYPES.index(problem.dtype),
        tiles=tiles,
        why_idle=few_tiles(tiles),
        loops=_loops(tiles),
        allocations=box_steps.SMALL_BUFFERS,
        record=partial(box_steps.small_pool, problem, tiles),
    )


def para_elements(problem: Problem, factors: Sequence[int]) -> int:
    """maxInputSize: a tile's input at its widest, padded for the transposes."""
    d, h, w = (factor * width for factor, width in zip(factors, problem.kernel, strict=True))
    return problem.lanes * round_up(d * h * round_up(w, problem.block), 16)


def para_bytes(problem: Problem, factors: Sequence[int], index_bytes: int) -> int:
    return para_elements(problem, factors) * (3 * problem.item_bytes + 4 + index_bytes)


def para_pool_capable(problem: Problem, draft: Draft) -> bool:
    window, volume, ub = prod(problem.kernel), prod(problem.inputs), problem.chip.ub_bytes
    lanes, need = problem.lanes, para_bytes(problem, (1, 1, 1), index_bytes=4)
    filled = "Channels fill at least half of the lanes"
    fits = "A tile of one output fits UB, reckoned with int32 indices"
    return (
        draft.test("para_pool.window", "A window has under 128 elements", window < 128, K=window)
        and draft.test("para_pool.volume", "D*H*W is under 2^31-1", volume < INT32_MAX, DHW=volume)
        and draft.test(
            "para_pool.lanes", filled, 2 * problem.nc >= lanes, NC=problem.nc, lanes=lanes
        )
        and draft.test("para_pool.ub", fits, need <= ub, bytes=need, ub_bytes=ub)
    )


def para_pool(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    *_, do, ho, wo = copy_shape(
        fields, draft, "dIn hIn wIn dOut hOut wOut", full_shapes(problem)[2:]
    )
    lanes, cores = problem.lanes, problem.chip.vector_cores
    fitted = _fit_ub(problem, draft)
    rule = "Shrink D, then H, then W by bisection until the tile fits UB"
    draft.decide("para_pool.fit", rule, f"factors {fitted}", start=problem.outputs)
    spread = _spread(problem, fitted)
    rule = "Shrink further while that brings in more cores and no core gets more tiles"
    draft.decide("para_pool.spread", rule, f"factors {spread}", cores=cores)
    fields.derive("ncFactor", lanes, "one channel a lane of 256 bytes", least=1)
    factors = [
        fields.derive(name, n, f"{fit} after fitting UB, {n} after spreading over the cores", 1)
        for name, fit, n in zip(PARA.factors[1:], fitted, spread, strict=True)
    ]
    tiles = box_grid(problem, fields, PARA, (problem.nc, do, ho, wo), cores)
    rule = "lanes * (doFactor*kD * hoFactor*kH * (woFactor*kW up to a block), up to 16)"
    elements = fields.derive("maxInputSize", para_elements(problem, factors), rule, least=1)
    check_lanes(tiles, lanes, PARA, draft)
    finest = min(cdiv(problem.nc, lanes) * prod(problem.outputs), cores)
    if tiles.total < min(finest, BUSY_SHARE * cores) and not fields.given:
        reason = (
            f"The output makes only {count(tiles.total, 'tile')}, where smaller factors could"
            f" occupy {finest} cores. The vendor's search for more cores starts from a count of 0,"
            " so it never cuts the first axis it tries."
        )
        report_idle(tiles, cores, reason, draft)
    return Tiling(
        key=0,
        tiles=tiles,
        why_idle=few_tiles(tiles),
        loops=_loops(tiles),
        allocations=box_steps.para_buffers(problem, elements),
        record=partial(box_steps.para_pool, problem, tiles),
    )


def _fit_ub(problem: Problem, draft: Draft) -> list[int]:
    factors = list(problem.outputs)

    def fits(axis: int, factor: int) -> bool:
        trial = [*factors[:axis], factor, *factors[axis + 1 :]]
        return para_bytes(problem, trial, problem.index_bytes) < problem.chip.ub_bytes

    for axis, present in enumerate(problem.outputs):
        if fits(axis, present):
            break
        low, high, best = 1, present, 1
        while low <= high:
            probe = (low + high) // 2
            if probe > 1 and fits(axis, probe):  # a probe of 1 fails, and so hides a 2 above it
                best, low = probe, probe + 1
            else:
                high = probe - 1
        if best == 1 and fits(axis, 2):
            name = PARA.factors[axis + 1]
            message = f"{name} 2 would fit UB, but the vendor's bisection never tries it here."
            draft.find("missed_factor", "note", message, field=name)
        factors[axis] = best
    return factors


def _spread(problem: Problem, fitted: Sequence[int]) -> list[int]:
    factors, cores = list(fitted), problem.chip.vector_cores
    groups = cdiv(problem.nc, problem.lanes)
    each = used = 0  # not the present split's figures: so the first axis tried is never cut
    for axis, length in enumerate(problem.outputs):
        if used == cores:
            break
        while factors[axis] > 1:
            factors[axis] -= 1
            before, tiles = each, groups * prod(map(cdiv, problem.outputs, factors))
            each = cdiv(tiles, cores)
            used = cdiv(tiles, each)
            if each > before:
                factors[axis] += 1
            if each > before or used >= cores:
                break
            # Factors that give the same number of tiles change nothing, so skip over them.
            factors[axis] = cdiv(length, cdiv(length, factors[axis]))
    return factors


def _loops(tiles: Grid) -> tuple[str, ...]:
    return (
        "load the core's first tile",
        tile_loop(tiles),
        "    transpose: channels become lanes",
        "    load the next tile, while this one is folded",
        "    for axis in W, H, D:",
        "        for each output along it, for each slice of its window:",
        "            keep the greater or the NaN, and its index",
        "    transpose back, store values and indices",
    )
