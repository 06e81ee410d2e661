"""From an accepted convolution to the 950's tiling: the template, the split, the tiles, the key."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from math import gcd, prod

from npu_ops.core.assignment import launched
from npu_ops.core.boxes import cdiv
from npu_ops.core.decisions import Draft, Fields, Unusable
from npu_ops.core.templates import Template, first_capable
from npu_ops.core.tiling import Tiling
from npu_ops.ops.conv import outline, overrides
from npu_ops.ops.conv.a950 import (
    basic_block,
    block_tiles,
    buffers,
    defects,
    fronts,
    hw_mode,
    m_mode,
    sizing,
)
from npu_ops.ops.conv.a950 import fields as names
from npu_ops.ops.conv.a950.layer import CoreShare, Layer
from npu_ops.ops.conv.a950.split import split
from npu_ops.ops.conv.a950.steps import ConvKernel
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import FRACTAL, up16
from npu_ops.ops.conv.nest import (
    AXES,
    BATCH,
    CHANNEL,
    DEPTH,
    INPUT_BIT,
    L0A_BIT,
    L0B_BIT,
    PACK,
    POSITION,
    ROW,
    WEIGHT_BIT,
    Nest,
)
from npu_ops.ops.conv.tiles import WHOLE, SplitAxis, conv_tiles

LONGEST_M_ROW, LONGEST_1D_ROW = 1024, 128

Tiled = tuple[CoreShare, list[SplitAxis]]
Tiler = Callable[[Layer, Fields, Draft], Tiled]
Search = Callable[[CoreShare, Mapping[str, int], Draft], dict[str, int]]


def tile(case: AnyConv, draft: Draft) -> Tiling | None:
    layer = fronts.layer_of(case, draft)
    template = first_capable(FLAT if layer.flat else DEEP, layer, case.soc, draft)
    return template.tiling(layer, Fields(case.tiling or {}), case.soc.cube_cores, draft)


def _tiling(tiler: Tiler, layer: Layer, fields: Fields, draft: Draft) -> Tiling:
    """What every template does once `tiler` has chosen the split and the tiles."""
    (job, axes), case, data = tiler(layer, fields, draft), layer.case, fields.data
    if layer.flat:
        names.vector_work(job, fields)
    rule = "one slot of the input in L1: its channels times the rows and columns under a block"
    slot = sizing.input_slot_bytes(job, data, min(data["hoL1"], job.height))
    if (size := fields.derive("aL1SpaceSize", slot, rule, least=1)) < slot:
        message = f"aL1SpaceSize is {size:,}, but one load of the input takes {slot:,} bytes."
        draft.find("bad_field", "error", message, fields={"aL1SpaceSize": [slot]})
    data = overrides.follow(names.following(job, data, case.fill), fields, draft)
    key = names.key_of(job, data)
    nest = _nest(job, data, fields.given, key)
    kernel = ConvKernel(layer, conv_tiles(case, nest, axes, _core_order(layer)), data, key)
    _explain(kernel, draft)
    defects.report(job, data, key, case.fill, draft)
    if fields.given:
        along = ("woL0", "woL1") if job.width else ("hoL0", "hoL1")
        overrides.report_misfits(draft, kernel.tiles, fields, *along)
    allocations = buffers.allocations(job, nest, data, layer.packed and key.weight == 0)
    names.accept_zeros(fields)
    factors = {name: data[name] for name in names.split_rules(layer, bool(job.width))}
    return Tiling(
        key=key.value,
        tiles=kernel.tiles,
        why_idle=outline.why_idle(layer.cube, factors),
        unused_switches=("build",),
        loops=outline.loop_lines(kernel.tiles),
        allocations=allocations,
        record=kernel.record,
    )


def _engine(by_rows: bool, layer: Layer, fields: Fields, draft: Draft) -> Tiled:
    """The split comes first, and then one core's share is tiled."""
    rules = names.split_rules(layer, by_rows)
    overrides.choose(partial(split, layer, by_rows), rules, fields, draft)
    job, axes = _shares(layer, by_rows, fields)
    _choose_tiles(hw_mode.search if by_rows else m_mode.search, job, fields, draft)
    return job, axes


def _basic_block(layer: Layer, fields: Fields, draft: Draft) -> Tiled:
    """Where the user changes the split or a share, m_mode's rules settle the rest."""
    factors, best = basic_block.split(layer, draft)

    def chooser(held: Mapping[str, int], trial: Draft) -> dict[str, int]:
        return split(layer, False, held, trial) if held else factors

    overrides.choose(chooser, names.split_rules(layer, False), fields, draft)
    job, axes = _shares(layer, False, fields)
    unchanged = not fields.given or job == _shares(layer, False, Fields({}, dict(factors)))[0]
    search = partial(block_tiles.search, best, factors["hoDim"]) if unchanged else m_mode.search
    _choose_tiles(search, job, fields, draft)
    return job, axes


def _choose_tiles(search: Search, job: CoreShare, fields: Fields, draft: Draft) -> None:
    rules = names.tile_rules(job.layer, bool(job.width))
    chosen = overrides.choose(partial(search, job), rules, fields, draft)
    if not (chosen["kBL1"] and chosen["nBL1"]):
        overrides.refuse_bypass()


def _shares(layer: Layer, by_rows: bool, fields: Fields) -> Tiled:
    cube, (depths, height, width) = layer.cube, layer.cube.shape.out
    launched(prod(fields.data[name] for name in names.split_rules(layer, by_rows)))

    def share(
        name: str, extent: int, factor: str, whole: str, padded: int = 0, unit: int = 1
    ) -> SplitAxis:
        pieces = fields.data.get(factor, 1)
        each = unit * cdiv(cdiv(padded or extent, unit), pieces)
        rule = f"{whole}, over {factor}, rounded up" if factor in fields.data else whole
        return SplitAxis(extent, fields.derive(name, each, rule, least=1) if name else each, pieces)

    axes = [
        share("singleCoreBatch", cube.shape.batch, "batchDim", "N"),
        share("singleCoreGroupOpt" * layer.packed, cube.packs, "groupDim", "groupOpt"),
        share("singleCoreDo" * (not layer.flat), depths, "doDim", "Do"),
        share("singleCoreCo", cube.n, "nDim", "blocks of 16 channels", unit=FRACTAL),
    ]
    if by_rows:
        axes.append(share("singleCoreHo", height, "hoDim", "Ho"))
        axes.append(share("singleCoreWo", width, "woDim", "Wo"))
        area = axes[ROW].each, axes[POSITION].each
    else:
        if fields.data.get("woDim", 1) > 1:
            raise Unusable(f"woDim is {fields.data['woDim']}, but only hw_mode can split Wo.")
        whole = "Ho * Wo in whole blocks of 16"
        axes += WHOLE, share("singleCoreHo", cube.m, "hoDim", whole, up16(cube.m))
        area = axes[POSITION].each, 0
    return CoreShare(layer, axes[BATCH].each, axes[DEPTH].each, axes[CHANNEL].each, *area), axes


def _core_order(layer: Layer) -> tuple[int, ...]:
    if layer.ub_constant_bytes:
        return BATCH, PACK, DEPTH, ROW, POSITION, CHANNEL
    return (BATCH, PACK, CHANNEL, DEPTH, ROW, POSITION) if layer.cube.packs > 1 else AXES


def _nest(
    job: CoreShare, data: Mapping[str, int], given: Mapping[str, int], key: names.Key
) -> Nest:
    layer, cube = job.layer, job.layer.cube
    step, n_first = data["kL0"], bool(key.order)
    if "kL0" not in given and data["kAL1"] < min(step, cube.k):
        step = gcd(step, data["kAL1"])  # the vendor's own kernel could not run it
    along = "wo" if job.width else "ho"
    nest = Nest(
        cube=cube,
        m_l0=data[f"{along}L0"],
        m_al1=data[f"{along}L1"],
        h_l0=data["hoL0"] if job.width else 1,
        h_al1=data["hoL1"] if job.width else 1,
        k_l0=step,
        n_l0=data["nL0"],
        k_al1=data["kAL1"],
        k_bl1=data["kBL1"],
        n_bl1=data["nBL1"],
        double=data["pBufferFlag"],
        n_first=n_first,
        bias_full=bool(data["biasFullLoadFlag"] and cube.bias_bytes),
        scale_full=bool(data["fixpParamsFullLoadFlag"]) if layer.scale_bytes else None,
        staging="unfolded" if layer.dma else "window" if job.width else "rows",
        blocked=False,
        items=data.get("innerBatch", 1),
        stacked=key.inner_batch == 1,
        piece=(data["khL1"], data["kwL1"]) if layer.split or layer.dma else None,
        packs_first=True,
        weight_per_item=layer.flat and n_first and not key.groups and key.weight == 0,
        keeps_l0=step >= cube.k and not key.l0_slots & (L0A_BIT if n_first else L0B_BIT),
        weight_via_ub="packs" if layer.packed else "chunks" if key.weight_via_ub else "",
    )
    short = cube.last_pack()
    return replace(nest, short=replace(nest, cube=short)) if short else nest


def _explain(kernel: ConvKernel, draft: Draft) -> None:
    key, nest = kernel.key, kernel.tiles.nest
    rule = "The key names a kernel compiled for this residency, ping-pong, mode, order and route"
    draft.decide("kernel.key", rule, str(key.value), **key._asdict())
    if kernel.layer.flat and not key.groups:
        ahead = kernel.prefetched(nest.slots(INPUT_BIT), nest.slots(WEIGHT_BIT))
        rule = "Chunks are loaded one ahead, if the other operand has two slots too or is resident"
        draft.decide("kernel.prefetch", rule, " and ".join(ahead) or "none")


def _needs_hw_mode(layer: Layer, draft: Draft) -> bool:
    width, (block, _) = layer.cube.shape.out[2], basic_block.block(layer)
    long = width > LONGEST_M_ROW or (width > 2 * block and 2 * (width % block) > block)
    reasons = {
        "slow_path": layer.slow,
        "long_rows": long,
        "one_row": layer.conv1d and width > LONGEST_1D_ROW,
        "too_wide": not fronts.rows_fit(layer, Draft()),
    }
    rule = (
        f"The call needs the slow path, has rows far longer than a tile of {block}, is one row of "
        f"over {LONGEST_1D_ROW} outputs, or has input rows too wide for L1"
    )
    found = {name: "yes" for name, holds in reasons.items() if holds}
    return draft.test("hw_mode.needed", rule, bool(found), Wo=width, **found)


_M_MODE = Template(
    "m_mode",
    "H and W are one axis, and L1 holds whole input rows",
    partial(_tiling, partial(_engine, False)),
)
_HW_MODE = Template(
    "hw_mode",
    "L1 holds only the window under a block of rows and columns",
    partial(_tiling, partial(_engine, True)),
)
DEEP = (replace(_M_MODE, capable=fronts.rows_fit), _HW_MODE)
FLAT = (
    replace(_HW_MODE, capable=_needs_hw_mode),
    Template(
        "basic_block",
        "A tile that fills L0C comes first, and the split is fitted to it",
        partial(_tiling, _basic_block),
        basic_block.capable,
    ),
    _M_MODE,
)
