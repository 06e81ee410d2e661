"""no_expand_indices, nc_transpose and gather: a tile is a box of outputs for some channels."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod

from npu_ops.core.boxes import cdiv, largest, round_up
from npu_ops.core.chips import KIB, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields, Severity
from npu_ops.core.steps import Allocation
from npu_ops.core.tiles import Grid
from npu_ops.core.tiling import BUSY_SHARE, Tiling
from npu_ops.core.words import count
from npu_ops.ops.pool.argmax import box_steps
from npu_ops.ops.pool.argmax.fields import GATHER, NO_EXPAND, TRANSPOSE
from npu_ops.ops.pool.case import INT16_MAX, INT32_MAX, Problem
from npu_ops.ops.pool.splits import (
    BOX_AXES,
    BoxNames,
    box_grid,
    check_lanes,
    few_tiles,
    report_idle,
    tile_loop,
)

A2_ROOM = 192 * KIB - 8 * KIB - 256  # less the select instruction's scratch, and padding's share
GOOD_ENOUGH = A2_ROOM - 2 * KIB
GATHER_RESERVE = KIB  # reckoned for each half of the double buffers, and never allocated

Factors = Sequence[int]  # channels, then outputs along D, H and W
_INPUTS = "{1}*kD * {2}*kH * ({3}*kW up to a 32-byte block)"  # of one channel of a tile


def _lengths(problem: Problem) -> tuple[int, ...]:
    return (problem.nc, *problem.outputs)


def _tile_count(problem: Problem, factors: Factors) -> int:
    return prod(map(cdiv, _lengths(problem), factors))


def _channel_inputs(problem: Problem, factors: Factors) -> int:
    (_, fd, fh, fw), (kd, kh, kw) = factors, problem.widest
    return fd * kd * fh * kh * round_up(fw * kw, problem.block)


def _cut_at(whole: Factors, first: int, axis: int, factor: int) -> Factors:
    """Factors of 1 from axis `first` up to `axis`, which has `factor`. The others stay whole."""
    return (*whole[:first], *[1] * (axis - first), factor, *whole[axis + 1 :])


def _grid(
    problem: Problem, fields: Fields, names: BoxNames, chosen: Factors, rules: Sequence[str]
) -> Grid:
    for name, factor, rule in zip(names.factors, chosen, rules, strict=True):
        fields.derive(name, factor, rule, least=1)
    return box_grid(problem, fields, names, _lengths(problem), problem.chip.vector_cores)


def _rules(first: int, axis: int, rule: str) -> list[str]:
    """Why each factor from `first` on is what `_cut_at` made it."""
    outer = ["1, since the later axes cannot all be whole even then"] * (axis - first)
    inner = (f"all of {name}, since an earlier axis is cut" for name in BOX_AXES[axis + 1 :])
    return [*outer, rule, *inner]


def _derive_sizes(
    fields: Fields,
    names: BoxNames,
    sizes_for: Callable[[Factors], dict[str, int]],
    rules: Sequence[str],
) -> list[int]:
    """The buffers' sizes. In a rule, {0} to {3} are the factors' names."""
    sizes = sizes_for([fields.data[name] for name in names.factors])
    return [
        fields.derive(name, size, rule.format(*names.factors), least=0)
        for (name, size), rule in zip(sizes.items(), rules, strict=True)
    ]


def _leaves_idle(problem: Problem, tiles: Grid, fields: Fields) -> bool:
    busy = BUSY_SHARE * problem.chip.vector_cores
    return not fields.given and tiles.cores < min(busy, problem.points)


def _check_contiguous(tiles: Grid, names: BoxNames, first: int, draft: Draft) -> None:
    """These kernels store a run of outputs, so only axes of factor 1 may precede a cut one."""
    cuts = list(zip(names.factors, tiles.cuts, strict=True))[first:]
    thick = None
    for name, cut in cuts:
        if thick and cut.factor < cut.length:
            message = (
                f"{name} takes {cut.factor} of {cut.length} positions while {thick[0]} is"
                f" {thick[1]}. Such a tile has gaps in the output, but the kernel stores it as one"
                " run."
            )
            draft.find("not_contiguous", "error", message, field=name)
            return
        if min(cut.factor, cut.length) > 1:
            thick = name, cut.factor


def _no_expand_sizes(problem: Problem, factors: Factors) -> dict[str, int]:
    (fn, fd, fh, fw), item = factors, problem.computed_bytes
    lanes, channels, row = VECTOR_BYTES // item, round_up(fn, 16), round_up(fw, 16)
    return {
        "inputBufferSize": channels * _channel_inputs(problem, factors) * item,
        "outputMaxBufferSize": channels * fd * fh * row * item,
        "outputIndiceBufferSize": lanes * fd * fh * row * 4,
        "indiceTempBufferSize": lanes * row * 4,
        "maskBufferSize": 32 * row,
    }


def _no_expand_need(problem: Problem, *spatial: int) -> int:
    channels = min(problem.nc, VECTOR_BYTES // problem.computed_bytes)
    return 2 * sum(_no_expand_sizes(problem, (channels, *spatial)).values())


def no_expand_indices_capable(problem: Problem, draft: Draft) -> bool:
    need = _no_expand_need(problem, 1, 1, 1)
    rule = f"One window for a register of channels takes at most {A2_ROOM} bytes"
    return draft.test("no_expand_indices.ub", rule, need <= A2_ROOM, bytes=need)


def _no_expand_factors(problem: Problem, draft: Draft) -> tuple[list[int], list[str]]:
    """The tile grows along W, then H, then D, so that its rows are as long as they can be."""
    (do, ho, wo), need = problem.outputs, partial(_no_expand_need, problem)
    fw, high, along_w = 1, wo, f"the most outputs of a row whose buffers fit {A2_ROOM} bytes"
    while fw < high:
        probe = cdiv(fw + high, 2)
        size = need(1, 1, probe)
        fw, high = (probe, high) if size <= A2_ROOM else (fw, probe - 1)
        if GOOD_ENOUGH < size <= A2_ROOM:
            along_w = f"the first probe of a bisection that comes within 2 KiB of {A2_ROOM} bytes"
            break
    fh, along_h = 1, "1, since a whole row does not fit"
    if fw == wo:
        fh = largest(ho, lambda f: need(1, f, wo) <= A2_ROOM)
        along_h = f"the most whole rows whose buffers fit {A2_ROOM} bytes"
    fd, along_d = 1, "1, since a whole plane does not fit"
    if (fh, fw) == (ho, wo):
        fd = largest(do, lambda f: need(f, ho, wo) <= A2_ROOM)
        along_d = f"the most whole planes whose buffers fit {A2_ROOM} bytes"
    rule = "Grow the tile along W, then H, then D while it fits; the cores have no say"
    draft.decide("no_expand_indices.fit", rule, f"factors {[fd, fh, fw]}", bytes=need(fd, fh, fw))
    return [fd, fh, fw], [along_d, along_h, along_w]


def no_expand_indices(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    item = problem.computed_bytes
    lanes, (factors, rules) = VECTOR_BYTES // item, _no_expand_factors(problem, draft)
    rules = [f"min(NC, {lanes}): one channel a lane", *rules]
    tiles = _grid(problem, fields, NO_EXPAND, (min(problem.nc, lanes), *factors), rules)
    rules = [
        f"({{0}} up to 16) * {_INPUTS} * {item} bytes",
        f"({{0}} up to 16) * {{1}} * {{2}} * ({{3}} up to 16) * {item} bytes",
        f"{lanes} lanes * {{1}} * {{2}} * ({{3}} up to 16) * 4 bytes",
        f"{lanes} lanes * ({{3}} up to 16) * 4 bytes: the indices of one row",
        "32 * ({3} up to 16): room for a bit a lane, for one row",
    ]
    sizes = _derive_sizes(fields, NO_EXPAND, partial(_no_expand_sizes, problem), rules)
    check_lanes(tiles, lanes, NO_EXPAND, draft)
    if _leaves_idle(problem, tiles, fields) and tiles.total < problem.chip.vector_cores:
        reason = (
            f"The {problem.points:,} outputs make only {count(tiles.total, 'tile')}, since the"
            " vendor's tiler makes tiles as large as UB allows and never counts the cores."
        )
        report_idle(tiles, problem.chip.vector_cores, reason, draft)
    return Tiling(
        key=300001,
        tiles=tiles,
        why_idle=few_tiles(tiles),
        loops=(
            "fill the index template; load the core's first tile",
            tile_loop(tiles),
            "    transpose: channels become lanes",
            "    load the next tile, while this one is folded",
            f"    for each output row, for each of the window's {prod(problem.widest)} elements:",
            "        keep the greater or the NaN, and the template's index plus a scalar",
            "    transpose and store the values, then the indices",
        ),
        allocations=box_steps.no_expand_buffers(*sizes),
        record=partial(box_steps.no_expand_indices, problem, tiles),
    )


def _transpose_sizes(problem: Problem, factors: Factors) -> dict[str, int]:
    points, inputs = round_up(prod(factors[1:]), 16), _channel_inputs(problem, factors)
    results = problem.lanes * points * (problem.item_bytes + problem.index_bytes)
    return {
        "inputBufferSize": VECTOR_BYTES * inputs,
        "transBufferSize": max(VECTOR_BYTES * inputs, results),
        "maxValueBufferSize": VECTOR_BYTES * points,
        "argmaxBufferSize": problem.lanes * points * problem.index_bytes,
        "deltaIndexBufferSize": VECTOR_BYTES * prod(problem.widest),
        "castBufferSize": 8 * points if problem.index_bytes == 8 else 0,
    }


def nc_transpose_capable(problem: Problem, draft: Draft) -> bool:
    def test(id: str, rule: str, holds: bool, **figures: int) -> bool:
        return draft.test(f"nc_transpose.{id}", rule, holds, **figures)

    (kd, kh, kw), (_, height, width) = problem.widest, problem.inputs
    volume, window, outputs = prod(problem.inputs), kd * kh * kw, prod(problem.outputs)
    need, ub = sum(_transpose_sizes(problem, (1, 1, 1, 1)).values()), problem.chip.ub_bytes
    reach = ((kd - 1) * height + kh - 1) * width + kw - 1
    repaid = "There are 3072 channels or more, to repay the transposes"
    short = "For 16-bit types, an offset inside a window is at most 32767"
    return (
        test("volume", "D*H*W is at most 2^31-1", volume <= INT32_MAX, DHW=volume)
        and test("channels", repaid, problem.nc >= 3072, NC=problem.nc)
        and test("window", "A window has at most 128 elements", window <= 128, K=window)
        and test("outputs", "A channel has 32 outputs or more", outputs >= 32, outputs=outputs)
        and test("ub", "A tile of one output fits UB", need <= ub, bytes=need, ub_bytes=ub)
        and test("offset", short, problem.item_bytes == 4 or reach <= INT16_MAX, offset=reach)
    )


def _transpose_factors(problem: Problem, whole: Factors) -> tuple[Factors, list[str]]:
    cores, at = problem.chip.vector_cores, partial(_cut_at, whole, 1)

    def fits(factors: Factors) -> bool:
        return sum(_transpose_sizes(problem, factors).values()) <= problem.chip.ub_bytes

    def serves(factors: Factors) -> bool:
        return fits(factors) and (axis > 1 or _tile_count(problem, factors) >= cores)

    if fits(whole):
        return whole, ["the whole axis, since whole channels fit UB"] * 3
    axis = next(axis for axis in (1, 2, 3) if fits(at(axis, 1)))
    chosen = at(axis, largest(whole[axis], lambda factor: serves(at(axis, factor))))
    for_all = "the most that fit UB and leave a tile for every core, or 1"
    return chosen, _rules(1, axis, for_all if axis == 1 else "the most that fit UB")


def nc_transpose(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    cores, whole = problem.chip.vector_cores, (problem.lanes, *problem.outputs)
    chosen, rules = _transpose_factors(problem, whole)
    rule = "Cut the outermost axis along which a single slice fits UB"
    draft.decide("nc_transpose.fit", rule, f"factors {list(chosen)}", cores=cores)
    tiles = _grid(problem, fields, TRANSPOSE, chosen, ["one channel a lane of 256 bytes", *rules])
    rules = [
        f"256 * {_INPUTS}",
        "the transposed input, or later the transposed values and indices if they are larger",
        "256 * P, where P is {1} * {2} * {3} up to 16",
        f"{problem.lanes} lanes * P * {problem.index_bytes} bytes",
        "256 * kD*kH*kW: a register for each element of a window",
        "8 * P for int64 indices, else 0",
    ]
    sizes = _derive_sizes(fields, TRANSPOSE, partial(_transpose_sizes, problem), rules)
    check_lanes(tiles, problem.lanes, TRANSPOSE, draft)
    _check_contiguous(tiles, TRANSPOSE, 1, draft)
    if _leaves_idle(problem, tiles, fields) and chosen == whole and tiles.total < cores:
        reason = (
            f"The {problem.nc:,} channels make {count(tiles.total, 'tile')} of {problem.lanes},"
            " and the vendor's tiler never cuts channels that fit UB whole."
        )
        report_idle(tiles, cores, reason, draft)
    return Tiling(
        key=500001,
        tiles=tiles,
        why_idle=few_tiles(tiles),
        loops=(
            tile_loop(tiles),
            "    load it and transpose: channels become lanes",
            f"    for each output, for each of the window's {prod(problem.widest)} elements:",
            "        keep the greater or the NaN, and its offset in the window",
            "    add the windows' origins, transpose back, store values and indices",
        ),
        allocations=box_steps.transpose_buffers(*sizes),
        record=partial(box_steps.nc_transpose, problem, tiles),
    )


def _gather_sizes(problem: Problem, factors: Factors) -> dict[str, int]:
    points = prod(factors[:3]) * round_up(factors[3], problem.block)
    return {
        "inputBufferSize": factors[0] * _channel_inputs(problem, factors) * problem.item_bytes,
        "maxValueBufferSize": points * problem.item_bytes,
        "argmaxBufferSize": points * problem.index_bytes,
    }


def _gather_need(problem: Problem, factors: Factors) -> int:
    return 2 * (sum(_gather_sizes(problem, factors).values()) + GATHER_RESERVE)


def gather_capable(problem: Problem, draft: Draft) -> bool:
    def test(id: str, rule: str, holds: bool, **figures: int) -> bool:
        return draft.test(f"gather.{id}", rule, holds, **figures)

    window, plane, width = prod(problem.widest), prod(problem.outputs[1:]), problem.inputs[2]
    row, need = problem.widest[2] * problem.item_bytes, _gather_need(problem, (1, 1, 1, 1))
    planes = "The window is not 512 to 1024 elements of whole planes"
    small = "For float32, a window has 25 elements or more"
    fits, ub = "A tile of one output takes at most a quarter of UB", problem.chip.ub_bytes
    return (
        test("columns", "The input is more than 1 wide", width > 1, Wi=width)
        and test("planes", planes, not (512 <= window <= 1024 and plane == 1), K=window, HoWo=plane)
        and test("window", small, problem.dtype != "float32" or window >= 25, K=window)
        and test("row", "A window's row is under 128 bytes", row < 128, bytes=row)
        and test("ub", fits, need <= ub // 4, bytes=need, ub_bytes=ub)
    )


def _gather_fits(problem: Problem, factors: Factors) -> bool:
    staged = factors[0] * _channel_inputs(problem, factors)
    addressed = problem.item_bytes == 4 or staged <= INT16_MAX
    return addressed and _gather_need(problem, factors) <= problem.chip.ub_bytes


def _gather_factors(problem: Problem, even: Factors, draft: Draft) -> tuple[Factors, list[str]]:
    cores, whole = problem.chip.vector_cores, _lengths(problem)
    at = partial(_cut_at, whole, 0)

    def good(factors: Factors) -> bool:
        return _gather_fits(problem, factors) and _tile_count(problem, factors) >= cores

    if good(even):
        chosen, rules = even, _rules(0, 0, "ceil(NC / cores): one tile for each core")
    elif axes := [axis for axis in range(4) if good(at(axis, 1))]:
        chosen = at(axes[0], largest(whole[axes[0]], lambda f: good(at(axes[0], f))))
        rules = _rules(0, axes[0], "the most that fit UB and leave a tile for every core")
    else:
        chosen, rules = [1] * 4, ["1, since no tile fits UB and leaves one for every core"] * 4
    rule = (
        "Cut the outermost axis along which a single slice fits UB, leaves a tile for every core"
        " and, for 16-bit types, has at most 32767 inputs"
    )
    draft.decide("gather.fit", rule, f"factors {list(chosen)}", cores=cores)
    return chosen, rules


def gather(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    cores = problem.chip.vector_cores
    even = (cdiv(problem.nc, cores), *problem.outputs)
    chosen, rules = _gather_factors(problem, even, draft)
    tiles = _grid(problem, fields, GATHER, chosen, rules)
    rules = [
        f"{{0}} * {_INPUTS} * {problem.item_bytes} bytes",
        *(
            f"{{0}} * {{1}} * {{2}} * ({{3}} up to a block) * {n} bytes"
            for n in problem.result_bytes
        ),
    ]
    sizes = _derive_sizes(fields, GATHER, partial(_gather_sizes, problem), rules)
    _check_gather(problem, tiles, "error" if fields.given else "warning", draft)
    if _leaves_idle(problem, tiles, fields) and chosen[0] < even[0] and _gather_fits(problem, even):
        reason = (
            f"The vendor's tiler rejects {even[0]} channels a core for making only"
            f" {cdiv(problem.nc, even[0])} tiles. Its {tiles.total} smaller ones put"
            f" {chosen[0] * tiles.count(0)} channels on a core."
        )
        report_idle(tiles, cores, reason, draft)
    queues = zip(("inputQue", "maxValueQue", "argmaxQue"), sizes, strict=True)
    return Tiling(
        key=_gather_key(problem, draft),
        tiles=tiles,
        why_idle=few_tiles(tiles),
        loops=(
            tile_loop(tiles),
            "    load it",
            f"    for each register of outputs, for each of {prod(problem.widest)} elements:",
            "        gather it from every window; keep the greater or the NaN",
            "    turn positions into indices, store values and indices",
        ),
        allocations=[Allocation(name, "UB", size, slots=2, queue=True) for name, size in queues],
        record=partial(box_steps.gather, problem, tiles),
    )


def _check_gather(problem: Problem, tiles: Grid, severity: Severity, draft: Draft) -> None:
    _check_contiguous(tiles, GATHER, 0, draft)
    longest = [cut.longest for cut in tiles.cuts]
    staged = longest[0] * _channel_inputs(problem, longest)
    if problem.item_bytes == 2 and staged > INT16_MAX:
        message = (
            f"A tile has {staged} inputs, which is {staged - INT16_MAX} more than the 16-bit lanes"
            " of a gather can address."
        )
        draft.find("overflow", severity, message)


def _gather_key(problem: Problem, draft: Draft) -> int:
    volume = prod(problem.inputs)
    short = problem.item_bytes == 2 and volume <= INT16_MAX
    key, bits = (400021, 64) if volume > INT32_MAX else (400011, 16) if short else (400001, 32)
    rule = "Indices are worked out in the narrowest integer that holds D*H*W and fills a lane"
    draft.decide("gather.widths", rule, f"int{bits}", DHW=volume)
    return key
