"""From an accepted convolution to its tiling: the split, the tiler, and the vendor's fields."""

from collections.abc import Callable, Iterator, Mapping
from math import prod

from npu_ops.core.assignment import launched
from npu_ops.core.boxes import cdiv
from npu_ops.core.chips import CHIPS, MIB
from npu_ops.core.decisions import Draft, Fields, Unusable
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import MAX_TILES, CaseError
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.conv import buffers, checks, overrides
from npu_ops.ops.conv import fields as names
from npu_ops.ops.conv.case import AnyConv, Conv3dCase, SingleCore
from npu_ops.ops.conv.checks import GRAPH_FAILED
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, Cube, cube, up16
from npu_ops.ops.conv.nest import Nest, nest
from npu_ops.ops.conv.split import FACTORS, split
from npu_ops.ops.conv.steps import Kernel
from npu_ops.ops.conv.tiler import INPUT_BIT, L0A_BIT, L0B_BIT, WEIGHT_BIT, Job, search
from npu_ops.ops.conv.tiles import Axis, ConvTiles

WORKSPACE_BYTES = 16 * MIB
POINTWISE_POSITIONS = 65535

Chooser = Callable[[Mapping[str, int], Draft], dict[str, int]]


def tile(case: AnyConv, draft: Draft) -> Tiling:
    share = case.single_core if isinstance(case, Conv3dCase) else None
    if case.spatial_rank == 3:
        checks.require_limits(draft, checks.unfold_limits(case) + checks.byte_limits(case))
    else:
        shape = case.geometry
        largest = max(*shape.stride, *shape.dilation, *shape.pads)
        limits = [("largest stride, dilation or pad", largest, checks.LARGEST_SIZE)]
        checks.require_limits(draft, [*limits, ("number of groups", case.groups, 65535)])
        for what, value, most in checks.unfold_limits(case):
            if value > most:
                message = f"The {what} is {value}, above {most}, so a slower copy path runs."
                draft.find("slow_path", "note", message)
    if not share:
        checks.require_cores(case, draft)
    seeds = case.bias is not None and case.route != "vector"
    product = cube(case.geometry, element_bytes(case.compute_dtype), _bias_bytes(case) * seeds)
    fields = Fields(case.tiling or {})
    if share:
        _require_rows_fit(product, draft)
        rows_fit, stand_ins = True, []
        axes = _library_shares(product, share, fields)
    else:
        rows_fit = _operator_rows_fit(case, product, draft)
        stand_ins = list(_stand_ins(case, rows_fit))
        axes = _operator_shares(product, case.soc.cube_cores, fields, draft)
    co, m = fields.data["singleCoreCo"], fields.data["singleCoreM"]
    job = Job(cube=product, chip=case.soc, library=bool(share), co=co, depths=axes[2].each, m=m)
    loops = _nest(case, job, fields, draft)
    exit = _vector_exit(case, loops, fields, draft) if case.route == "vector" else None
    fields.check_names()
    tiles = _tiles(case, loops, axes, library=bool(share))
    out_bytes = element_bytes(case.output_dtype)
    kernel = Kernel(tiles=tiles, library=bool(share), out_bytes=out_bytes, exit=exit)
    _explain(case, kernel, stand_ins, draft)
    launch = not share and case.soc.family == "A2"  # where the vendor's formulas apply
    ring_bytes = buffers.RING_SLOTS * SUM_BYTES * loops.m_l0 * loops.n_l0 if exit else 0
    key = (loops.double & 3) + 4 * loops.bypass + 8 * (case.groups > 1) + 16 * (not rows_fit)
    return Tiling(
        template="library" if share else "m_mode",
        key=key if launch else None,
        block_dim=None if share else tiles.cores,
        workspace=WORKSPACE_BYTES + tiles.cores * ring_bytes if launch else None,
        fidelity="model" if stand_ins else "vendor",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=case.soc.cube_cores,
        why_idle="" if share else _why_idle(product, fields),
        unused_switches=() if share else ("build",),
        loops=_loop_lines(tiles),
        allocations=buffers.allocations(loops, case.soc, co, m, exit, case.scale is not None),
        record=kernel.record,
    )


def _bias_bytes(case: AnyConv) -> int:
    if case.bias is None:
        return 0
    cast_first = case.op == "quant_conv" and case.soc.family == "A2"
    return 4 if cast_first else element_bytes(case.bias.dtype)


def _require_rows_fit(product: Cube, draft: Draft) -> None:
    """The library checks against the 910B's L1, whatever chip it is given."""
    least = product.plane_bytes(FRACTAL) + FRACTAL * product.bias_bytes
    l1 = CHIPS["Ascend910B1"].l1_bytes
    rule = f"the input rows under 16 outputs, with 16 biases, must fit {l1} bytes of L1"
    draft.require("check.rows_fit", rule, least <= l1, GRAPH_FAILED, bytes=least)


def _operator_rows_fit(case: AnyConv, product: Cube, draft: Draft) -> bool:
    least, l1 = product.plane_bytes(FRACTAL) + FRACTAL * _bias_bytes(case), case.soc.l1_bytes
    rule = "M mode, which merges H and W, needs the input rows under 16 outputs to fit L1"
    return draft.test("split.m_mode", rule, least <= l1, bytes=least, l1_bytes=l1)


def _stand_ins(case: AnyConv, rows_fit: bool) -> Iterator[str]:
    """Why the vendor would not run this tiler, or not with the kernel that we know."""
    shape = case.geometry
    pointwise = {*shape.kernel, *shape.stride, *shape.dilation} == {1} and not any(shape.pads)
    if case.soc.family != "A2":
        yield f"the {case.soc.base} has a tiler and a kernel of its own"
    elif shape.groups > 1:
        yield "groups run in a kernel of their own"
    elif pointwise and prod(shape.size) < POINTWISE_POSITIONS:
        yield "a plain 1x1x1 convolution goes to the vendor's pointwise kernel"
    if not rows_fit:
        yield "rows this wide overflow L1 in M mode, so the vendor cuts H and W apart (HW mode)"


def _choose(
    choose: Chooser, rules: Mapping[str, str], fields: Fields, draft: Draft
) -> dict[str, int]:
    """Run a chooser. Of the user's fields it is held only to those that it would choose otherwise.

    So the vendor's own values, typed in, give the vendor's tiling.
    """
    trial = Draft()
    try:
        free = chosen = choose({}, trial)
        given = {
            name: Fields(fields.given).derive(name, free[name], "", names.least(name))
            for name in rules
            if name in fields.given
        }
        held: dict[str, int] = {}
        while more := {name: v for name, v in given.items() if chosen[name] != v}:
            held, trial = held | more, Draft()
            chosen = choose(held, trial)
    finally:
        draft.decisions += trial.decisions
    for name, rule in rules.items():
        fields.derive(name, (free if name in given else chosen)[name], rule)
    return chosen


def _operator_shares(product: Cube, cores: int, fields: Fields, draft: Draft) -> tuple[Axis, ...]:
    shape = product.shape
    chosen = _choose(lambda held, d: split(product, cores, held, d), names.SPLIT, fields, draft)
    fb, fg, fd, fn, fm = factors = [chosen[name] for name in FACTORS]
    if len(launched(prod(factors))) > cores:
        message = (
            f"The split launches {prod(factors)} blocks on {count(cores, 'cube core')}, "
            "so some would wait for others to end."
        )
        draft.find("too_many_cores", "warning", message, blocks=prod(factors))
    channels = product.n if fn == 1 else up16(cdiv(product.n, fn))
    packs = fields.derive(
        "singleCoreGroupOpt", cdiv(product.packs, fg), "ceil(groupOpt / groupDim)", 1
    )
    co = fields.derive("singleCoreCo", channels, "Co, or its blocks of 16 over nDim", least=1)
    depths = fields.derive("singleCoreDo", cdiv(shape.out[0], fd), "ceil(Do / doDim)", least=1)
    m = fields.derive("singleCoreM", cdiv(product.m, fm), "ceil(Ho * Wo / mDim)", least=1)
    extents = (shape.batch, product.packs, shape.out[0], product.n, product.m)
    return tuple(map(Axis, extents, (cdiv(shape.batch, fb), packs, depths, co, m), factors))


def _library_shares(product: Cube, share: SingleCore, fields: Fields) -> tuple[Axis, ...]:
    """The library tiles one share. Repeating it over the whole output is our own doing."""
    fields.derive("singleCoreGroupOpt", -1, "the library leaves it unset")
    given = {"singleCoreDo": share.do, "singleCoreCo": share.co, "singleCoreM": share.m}
    sizes = [fields.derive(name, size, "from single_core", least=1) for name, size in given.items()]
    batch, extents = max(product.shape.batch, 1), (product.shape.out[0], product.n, product.m)
    repeated = (Axis(n, each, cdiv(n, each)) for n, each in zip(extents, sizes, strict=True))
    return Axis(max(product.shape.batch, 0), batch, 1), Axis(1, 1, 1), *repeated


def _nest(case: AnyConv, job: Job, fields: Fields, draft: Draft) -> Nest:
    chosen = _choose(lambda held, d: search(job, held, d), names.CHOSEN, fields, draft)
    if not chosen["bl1BypassFlag"] and not (chosen["kBL1"] and chosen["nBL1"]):
        raise Unusable("kBL1 and nBL1 can be 0 only where bl1BypassFlag is 1")
    for name, value, rule in names.following(job, chosen, case.fill):
        if fields.derive(name, value, rule) != value:
            overrides.report_mismatch(draft, name, fields.data[name], value, rule)
    shipped = job.library and isinstance(case, Conv3dCase) and case.build == "as_shipped"
    loops = nest(job.cube, fields.data, shipped)
    if fields.given:
        overrides.report_misfits(draft, loops, fields)
    return loops


def _vector_exit(case: AnyConv, loops: Nest, fields: Fields, draft: Draft) -> buffers.VectorExit:
    co, bias_bytes = fields.data["singleCoreCo"], _bias_bytes(case) or 2
    exit = buffers.vector_exit(loops, co, bias_bytes, case.soc.ub_bytes)
    fields.derive("quantType", 6, "a scale for each channel, and no offset")
    rule = "1 if a share's scales and biases fit 8 KiB of UB, 2 if a tile's do, else 0"
    fields.derive("scaleAndBiasLoadType", exit.load_type, rule)
    rule = "the largest piece of a tile that fits UB as int32 and as the result"
    m, n = fields.derive("mUB", exit.m, rule, least=1), fields.derive("nUB", exit.n, rule, least=1)
    if not m * n:
        draft.find(
            "no_ub_piece", "warning", "Not even one row of 16 sums fits UB: mUB and nUB are 0."
        )
    return buffers.VectorExit(m * bool(n), n, exit.load_type, exit.constant_bytes)


def _tiles(case: AnyConv, loops: Nest, axes: tuple[Axis, ...], library: bool) -> ConvTiles:
    shares = prod(axis.pieces for axis in axes)
    run = cdiv(shares, max(case.soc.cube_cores, 1)) if library else 1
    vectors = tuple(name for name in case.inputs if name in ("scale", "bias"))
    clipped = tuple(axis._replace(each=max(min(axis.each, axis.extent), 1)) for axis in axes)
    tiles = ConvTiles(loops, clipped, run, case.spatial_rank == 2, vectors)
    if tiles.total >= MAX_TILES:
        raise CaseError(f"{tiles.total:.3g} tiles is past the limit of 2^62")
    return tiles


def _explain(case: AnyConv, kernel: Kernel, stand_ins: list[str], draft: Draft) -> None:
    tiles, loops = kernel.tiles, kernel.tiles.nest
    if stand_ins:
        message = f"Not modelled: {'; '.join(stand_ins)}. The 910B's Conv3DV2 tiler stands in."
        draft.find("not_modelled", "note", message)
    if kernel.library and (shares := prod(tiles.grid)) > 1:
        draft.remarks.append(
            f"The library tiles one share; we repeat it {shares:,} times to cover the output."
        )
    if kernel.library and not loops.is_as_shipped:
        message = (
            "The library's kernel is compiled with the weight bypassing L1 and one slot each for "
            'L0A and L0B, whatever is tiled. "build": "as_shipped" shows that: the same results, '
            "other traffic."
        )
        draft.find("as_shipped_differs", "note", message)
    if not kernel.library and isinstance(case, Conv3dCase) and case.build == "as_shipped":
        draft.remarks.append("The operator's kernel ships as tiled; only the library's differs.")
    input_slots, weight_slots = (1 + bool(loops.double & bit) for bit in (INPUT_BIT, WEIGHT_BIT))
    if not kernel.library:
        draft.decide(
            "kernel.prefetch",
            "a second L1 slot takes the next chunk early if kAL1 divides K, the depth is not "
            "padded and the H pads are below Kh; two weight slots need K in chunks as well",
            " and ".join(kernel.prefetched(input_slots, weight_slots * (not loops.bypass)))
            or "none",
            input_slots=input_slots,
            kAL1=loops.k_al1,
            K=loops.cube.k,
        )


def _why_idle(product: Cube, fields: Fields) -> str:
    chosen = " x ".join(f"{name} {fields.data[name]}" for name in FACTORS if fields.data[name] > 1)
    return (
        f"the split is {chosen or 'one piece'}, of {count(product.shape.batch, 'batch item')}, "
        f"{count(product.shape.out[0], 'output depth')} and a product of "
        f"{cdiv(product.m, FRACTAL):,} x {cdiv(product.n, FRACTAL):,} blocks of 16 x 16"
    )


def _loop_lines(tiles: ConvTiles) -> tuple[str, ...]:
    """The nest of a full share, each loop with what it brings into which buffer."""
    loops = tiles.nest
    batch, packs, depths, channels, positions = (axis.each for axis in tiles.axes)
    m, n = loops.m_line(positions), loops.n_line(channels)
    whole_input, whole_weight = loops.input_chunks.loads == 1, loops.weight_chunks.loads == 1
    depth = ("depth", depths, "")
    m_block = ("m_block", m.blocks, f"{m.block} positions" + ": input to L1" * whole_input)
    n_block = ("n_block", n.blocks, f"{n.block} channels" + ": weight to L1" * whole_weight)
    n_block = (*n_block[:2], "the weight bypasses L1") if loops.bypass else n_block
    m_tile = ("m_tile", m.tiles_in(0), f"{m.tile} positions")
    n_tile = ("n_tile", n.tiles_in(0), f"{n.tile} channels")
    nested = [("batch_item", batch, "bias to L1" * loops.bias_full)]
    nested += [("group_pack", packs, f"{loops.cube.pack_groups} groups")] * (loops.cube.packs > 1)
    if loops.n_first:
        nested += [depth, m_block, n_block, m_tile, n_tile]
    else:
        nested += [n_block, depth, m_block, n_tile, m_tile]
    nested = [loop for loop in nested if not (tiles.flat and loop is depth)]
    nested.append(("k_step", loops.k_steps, f"{loops.k_l0} of K = {loops.cube.k}"))
    lines = [
        f"{'  ' * level}for {name} in range({turns}):{f'  # {note}' * bool(note)}"
        for level, (name, turns, note) in enumerate(nested)
    ]
    chunked = {"input": loops.input_chunks} | (
        {} if loops.bypass else {"weight": loops.weight_chunks}
    )
    body = [
        f"every {count(chunks.period, 'step')}: {name} chunk to L1"
        for name, chunks in chunked.items()
        if chunks.loads > 1
    ]
    body += [
        "unfold input to L0A" + ", ping-pong" * bool(loops.double & L0A_BIT),
        "weight to L0B" + ", ping-pong" * bool(loops.double & L0B_BIT),
        "L0C += L0A x L0B",
    ]
    indent = "  " * len(nested)
    return (*lines, *(indent + line for line in body), f"{indent[2:]}write L0C out")
