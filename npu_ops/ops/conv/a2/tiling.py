"""From an accepted convolution to the 910B's tiling: the mode, the split, the tiler, the fields."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from npu_ops.core.assignment import launched
from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import CHIPS, WORKSPACE_BYTES
from npu_ops.core.decisions import Draft, Fields, Unusable
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import GRAPH_FAILED
from npu_ops.core.templates import Template, first_capable
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv import checks, outline, overrides
from npu_ops.ops.conv.a2 import buffers, steps
from npu_ops.ops.conv.a2 import fields as names
from npu_ops.ops.conv.a2.job import Mode, TilerJob, rows_bytes, window_bytes
from npu_ops.ops.conv.a2.nests import nest
from npu_ops.ops.conv.a2.split import FACTORS, split
from npu_ops.ops.conv.a2.tiler import search
from npu_ops.ops.conv.case import POINTWISE_POSITIONS, AnyConv, Conv3dCase, SingleCore
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, Cube, cube, up16
from npu_ops.ops.conv.nest import DEPTH, INPUT_BIT, L0A_BIT, L0B_BIT, ROW, WEIGHT_BIT, Nest
from npu_ops.ops.conv.tiles import WHOLE, ConvTiles, SplitAxis, conv_tiles


class _Call(NamedTuple):
    case: AnyConv
    cube: Cube
    bias_bytes: int  # of an element, whether or not the bias passes through the cube


def tile(case: AnyConv, draft: Draft) -> Tiling | None:
    checks.require_limits(draft, checks.unfold_limits(case) + checks.byte_limits(case))
    bias_bytes = element_bytes(case.bias_dtype) if case.bias else 0
    seeding = bias_bytes * (case.route != "vector")
    call = _Call(case, cube(case.geometry, element_bytes(case.compute_dtype), seeding), bias_bytes)
    fields, cores = Fields(case.tiling or {}), case.soc.cube_cores
    if isinstance(case, Conv3dCase) and case.single_core:
        library = Template("library", "One core's share", partial(_library, case, case.single_core))
        tiling = library.tiling(call, fields, cores, draft)
        return tiling and replace(tiling, block_dim=None)  # its caller launches the cores
    checks.require_cores(case, draft)
    return first_capable(TEMPLATES, call, case.soc, draft).tiling(call, fields, cores, draft)


def _is_wide(call: _Call, draft: Draft) -> bool:
    (case, product, each), l1 = call, call.case.soc.l1_bytes
    rows, window = (size(product, FRACTAL) + FRACTAL * each for size in (rows_bytes, window_bytes))
    rule = "The whole input rows under 16 outputs, with 16 biases, overflow L1"
    if not draft.test("hw_mode.wide", rule, rows > l1, bytes=rows, l1_bytes=l1):
        return False
    fact = f"The input rows under 16 outputs take {rows:,} bytes of an L1 of {l1:,}"
    if case.pointwise:
        fact += ". The pointwise kernel is held to that needlessly, as it loads no rows"
    else:
        fact += ". The grouped kernel has no HW mode to cut them"
    rule, plain = "Only the plain kernel has a HW mode", case.groups == 1 and not case.pointwise
    draft.require("tiler.plain", rule, plain, GRAPH_FAILED, fact, bytes=rows, l1_bytes=l1)
    rule = "The window under 16 outputs of one row, with 16 biases, must fit L1"
    fact = f"The window under 16 outputs of a row takes {window:,} bytes, but L1 has {l1:,}"
    figures = {"bytes": window, "l1_bytes": l1}
    draft.require("tiler.window", rule, window <= l1, GRAPH_FAILED, fact, **figures)
    return True


def _is_pointwise(call: _Call, draft: Draft) -> bool:
    shape = call.case.geometry
    rule = (
        "The weight is a float 1x1x1, with no stride, dilation, padding or groups, over at most "
        f"{POINTWISE_POSITIONS:,} positions"
    )
    figures = {"kernel": shape.kernel, "positions": prod(shape.size)}
    return draft.test("pointwise.plain", rule, call.case.pointwise, **figures)


def _has_groups(call: _Call, draft: Draft) -> bool:
    groups = call.case.groups
    return draft.test("groups.several", "There are several groups", groups > 1, groups=groups)


def _operator(mode: Mode, call: _Call, fields: Fields, draft: Draft) -> Tiling:
    case, product, by_rows = call.case, call.cube, mode == "hw_mode"
    if mode == "groups":
        _explain_groups(case, product, draft)
    chooser = partial(split, product, case.soc.cube_cores, by_rows)
    factors = overrides.choose(chooser, names.SPLIT, fields, draft)
    axes = _shares(product, factors, by_rows, fields)
    co, m, rows = fields.data["singleCoreCo"], axes[-1].each, axes[ROW].each
    job = TilerJob(
        cube=product,
        chip=case.soc,
        mode=mode,
        co=co,
        depths=axes[DEPTH].each,
        m=rows * m,
        rows=rows,
    )
    loops = _nest(job, False, fields, draft)
    exit = _vector_exit(call, loops, fields, draft) if case.route == "vector" else None
    tiles = conv_tiles(case, loops, axes)
    _explain_prefetch(loops, draft)
    if isinstance(case, Conv3dCase) and case.build == "as_shipped":
        draft.remarks.append("The operator's kernel ships as tiled; only the library's differs.")
    ring_bytes = buffers.RING_SLOTS * SUM_BYTES * loops.m_l0 * loops.n_l0 if exit else 0
    return replace(
        _tiling(job, tiles, exit, fields, draft),
        key=(loops.double & 3) + 4 * loops.bypass + 8 * (mode == "groups") + 16 * by_rows,
        workspace=WORKSPACE_BYTES + tiles.cores * ring_bytes,
        why_idle=outline.why_idle(product, factors),
        unused_switches=("build",),
    )


def _library(
    case: Conv3dCase, share: SingleCore, call: _Call, fields: Fields, draft: Draft
) -> Tiling:
    """The library tiles one share. Repeating it over the whole output is our own doing."""
    product, shipped = call.cube, case.build == "as_shipped"
    least = rows_bytes(product, FRACTAL) + FRACTAL * product.bias_bytes
    l1 = CHIPS["Ascend910B1"].l1_bytes  # whatever chip the library is given
    rule = f"The input rows under 16 outputs, with 16 biases, must fit {l1} bytes of L1"
    fact = f"The input rows under 16 outputs take {least:,} bytes, but the library allows {l1:,}"
    draft.require("check.rows_fit", rule, least <= l1, GRAPH_FAILED, fact, bytes=least)
    fields.derive("singleCoreGroupOpt", -1, "the library leaves it unset")
    given = {"singleCoreDo": share.do, "singleCoreCo": share.co, "singleCoreM": share.m}
    sizes = [fields.derive(name, size, "from single_core", least=1) for name, size in given.items()]
    extents = zip((product.shape.out[0], product.n, product.m), sizes, strict=True)
    depth, channel, position = (SplitAxis(n, each, cdiv(n, each)) for n, each in extents)
    batch = max(product.shape.batch, 0)
    job = TilerJob(
        cube=product, chip=case.soc, mode="library", depths=sizes[0], co=sizes[1], m=sizes[2]
    )
    loops, axes = _nest(job, shipped, fields, draft), (depth, channel, WHOLE, position)
    shares = prod(axis.pieces for axis in axes)
    run = cdiv(shares, max(case.soc.cube_cores, 1))
    tiles = conv_tiles(case, loops, (SplitAxis(batch, batch, 1), WHOLE, *axes), run=run)
    if shares > 1:
        remark = f"The library tiles one share; we repeat it {shares:,} times to cover the output."
        draft.remarks.append(remark)
    if not loops.bypass or loops.double & (L0A_BIT | L0B_BIT):
        message = (
            "The library's kernel is compiled with the weight bypassing L1 and one slot each for "
            'L0A and L0B, whatever is tiled. "build": "as_shipped" shows that: the same results, '
            "other traffic."
        )
        draft.find("as_shipped_differs", "note", message)
    return _tiling(job, tiles, None, fields, draft)


def _tiling(
    job: TilerJob, tiles: ConvTiles, exit: buffers.VectorExit | None, fields: Fields, draft: Draft
) -> Tiling:
    if fields.given:
        overrides.report_misfits(draft, tiles, fields, "mL0", "mAL1")
    return Tiling(
        workspace=None,
        tiles=tiles,
        loops=outline.loop_lines(tiles),
        allocations=buffers.allocations(job, tiles.nest, exit),
        record=partial(steps.record, job.library, exit, tiles),
    )


def _shares(product: Cube, split: dict[str, int], by_rows: bool, fields: Fields) -> list[SplitAxis]:
    batch, (depths, height, width) = product.shape.batch, product.shape.out
    fb, fg, fd, fn, fm = factors = [split[name] for name in FACTORS]
    launched(prod(factors))

    def share(name: str, extent: int, each: int, pieces: int, rule: str) -> SplitAxis:
        return SplitAxis(extent, fields.derive(name, each, rule, least=1), pieces)

    packs, channels = product.packs, product.n if fn == 1 else up16(cdiv(product.n, fn))
    axes = [
        SplitAxis(batch, cdiv(batch, fb), fb),
        share("singleCoreGroupOpt", packs, cdiv(packs, fg), fg, "ceil(groupOpt / groupDim)"),
        share("singleCoreDo", depths, cdiv(depths, fd), fd, "ceil(Do / doDim)"),
        share("singleCoreCo", product.n, channels, fn, "Co, or its blocks of 16 over nDim"),
    ]
    if by_rows:
        rule = "ceil(Ho / mDim): in HW mode it counts rows"
        rows = share("singleCoreM", height, cdiv(height, fm), fm, rule)
        return [*axes, rows, SplitAxis(width, width, 1)]
    rule = "ceil(Ho * Wo / mDim)"
    return [*axes, WHOLE, share("singleCoreM", product.m, cdiv(product.m, fm), fm, rule)]


def _nest(job: TilerJob, shipped: bool, fields: Fields, draft: Draft) -> Nest:
    chosen = overrides.choose(partial(search, job), names.CHOSEN, fields, draft)
    if not chosen["bl1BypassFlag"] and not (chosen["kBL1"] and chosen["nBL1"]):
        raise Unusable(
            f"kBL1 is {chosen['kBL1']} and nBL1 {chosen['nBL1']}, but either can be 0 only where"
            " bl1BypassFlag is 1."
        )
    if chosen["bl1BypassFlag"] and job.mode == "pointwise":
        overrides.refuse_bypass()
    data = overrides.follow(names.following(job, chosen), fields, draft)
    return nest(job, data, shipped, draft)


def _vector_exit(call: _Call, loops: Nest, fields: Fields, draft: Draft) -> buffers.VectorExit:
    co, ub_bytes = fields.data["singleCoreCo"], call.case.soc.ub_bytes
    exit = buffers.vector_exit(loops, co, call.bias_bytes or 2, ub_bytes)
    fields.derive("quantType", 6, "a scale for each channel, and no offset")
    rule = "1 if a share's scales and biases fit 8 KiB of UB, 2 if a tile's do, else 0"
    fields.derive("scaleAndBiasLoadType", exit.load_type, rule)
    rule = "the largest piece of a tile that fits UB as int32 and as the result"
    m, n = fields.derive("mUB", exit.m, rule, least=1), fields.derive("nUB", exit.n, rule, least=1)
    if not m * n:
        message = f"Not even one row of 16 sums fits the {ub_bytes:,} bytes of UB, so mUB is 0."
        draft.find("no_ub_piece", "warning", message)
    return buffers.VectorExit(m * bool(n), n, exit.load_type, exit.constant_bytes)


def _explain_groups(case: AnyConv, product: Cube, draft: Draft) -> None:
    draft.decide(
        "groups.pack",
        "Pack the fewest groups that fill whole blocks of channels, as one block-diagonal weight",
        outline.pack_words(product),
        inputs=product.shape.group_inputs,
        outputs=product.shape.group_outputs,
    )
    if case.route == "vector":
        message = (
            f"The tiler accepts int8 with {case.groups} groups, but the grouped kernel is never "
            "given the scale or the workspace that int8 needs. We show what it ought to do."
        )
        draft.find("groups_unscaled", "warning", message)


def _explain_prefetch(loops: Nest, draft: Draft) -> None:
    input_slots, weight_slots = loops.slots(INPUT_BIT), loops.slots(WEIGHT_BIT) * (not loops.bypass)
    draft.decide(
        "kernel.prefetch",
        "A second L1 slot takes the next chunk early if kAL1 divides K, the depth is not padded "
        "and the H pads are below Kh; two weight slots need K in chunks as well",
        " and ".join(steps.prefetched(loops, input_slots, weight_slots)) or "none",
        input_slots=input_slots,
        kAL1=loops.k_al1,
        K=loops.cube.k,
    )


def _template(
    mode: Mode, idea: str, capable: Callable[[_Call, Draft], bool] | None = None
) -> Template[_Call]:
    return Template(mode, idea, partial(_operator, mode), capable)


TEMPLATES = (
    _template("hw_mode", "L1 holds the window under a stretch of one output row", _is_wide),
    _template(
        "pointwise", "A plain matrix product on NCDHW, with nothing to unfold", _is_pointwise
    ),
    _template("groups", "Packs of groups, each one dense convolution", _has_groups),
    _template("m_mode", "H and W are one axis, and L1 holds whole input rows"),
)
