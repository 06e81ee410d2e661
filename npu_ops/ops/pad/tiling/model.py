"""Our own pad kernel, for launches whose tiler is not public.

It asks only for what every vector core has: copies that start on a block, and vector work in UB.
"""

from functools import partial
from math import prod

from npu_ops.core.boxes import cdiv, extents, round_up, size
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, lay_out
from npu_ops.core.tiles import Tiles
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pad.tiling.call import (
    SMALLEST_TILE_BYTES,
    Call,
    NoTiling,
    deal,
    derive_axis,
    describe,
    record_merge,
    tile_loop,
)

NAME = "row_tiles"
SLOTS = 4  # an input and an output buffer, both doubled
LARGEST_BUFFER_BYTES = 65536
RESERVE_BYTES = 512


def tile(call: Call, fields: Fields, draft: Draft) -> Tiling:
    chip, shape = call.case.soc, [axis.out for axis in call.given]
    if 0 in shape:
        raise NoTiling("empty_output", f"The output has the shape {shape}, so nothing is tiled.")
    share = (chip.ub_bytes - RESERVE_BYTES) // SLOTS // VECTOR_BYTES * VECTOR_BYTES
    if share < VECTOR_BYTES and not fields.given:
        raise call.too_small(f"{SLOTS} buffers of {VECTOR_BYTES} bytes do not fit beside a reserve")
    record_merge(call, draft)
    describe(call, fields, draft)
    budget = min(LARGEST_BUFFER_BYTES, max(share, VECTOR_BYTES))
    rule = "four buffers share UB less 512 bytes, in whole vectors and at most 64 KiB each"
    draft.decide("model.budget", rule, f"{budget} bytes each", ub=chip.ub_bytes)
    pitch = round_up(call.row_bytes, BLOCK_BYTES)
    axis = _cut_axis(call, pitch, budget, fields, draft)
    slab = call.slab_bytes(axis, pitch)
    factor = _factor(call, axis, slab, budget, fields, draft)
    cuts = call.cuts(shape, axis, factor)
    tiles = call.output_tiles(cuts, deal(cuts, axis, chip.vector_cores, fields))
    rule = f"ubFactor x {slab} bytes, in whole blocks"
    held = fields.derive("outTileSize", round_up(factor * slab, BLOCK_BYTES), rule, least=1)
    scratch = fields.derive("additionTileSize", 0, "the model needs no scratch bytes", least=0)
    fields.check_names()
    buffers = [Allocation(name, "UB", held, 2, queue=True) for name in ("input", "output")]
    total, each = fields.data["ubTotalCount"], fields.data["ubPerCount"]
    body = (
        "MTE2: load the elements of x that the tile shows, each row on a block",
        "V:    move the rows into place and write the border",
        "MTE3: store the tile",
    )
    return Tiling(
        template=NAME,
        key=None,
        block_dim=tiles.cores,
        workspace=None,
        fidelity="model",
        data=fields.data,
        derivations=fields.derivations,
        tiles=tiles,
        chip_cores=chip.vector_cores,
        why_idle=f"the output makes {count(total, 'tile')}, {each} a core",
        loops=tile_loop(cuts, axis, fields, *body),
        allocations=lay_out(buffers + [Allocation("addition", "UB", scratch)] * bool(scratch)),
        record=partial(_record, call, axis, slab, tiles),
    )


def _cut_axis(call: Call, pitch: int, budget: int, fields: Fields, draft: Draft) -> int:
    axis = call.last
    rule = "a lone axis, or rows too long for a buffer to hold two, are cut along the row"
    long = axis == 0 or 2 * pitch > budget
    if draft.test("model.long_rows", rule, long, axes=axis + 1, row_bytes=call.row_bytes):
        return derive_axis(call, fields, "ubAxis", axis, "the row itself")
    axis -= 1
    while axis > max(0, call.last - 3) and call.slab_bytes(axis - 1, pitch) < budget:
        axis -= 1
    rule = "the outermost of the last four merged axes whose slices fit a buffer"
    return derive_axis(call, fields, "ubAxis", axis, rule)


def _factor(call: Call, axis: int, slab: int, budget: int, fields: Fields, draft: Draft) -> int:
    length, outer, cores = call.outputs[axis], prod(call.outputs[:axis]), call.case.soc.vector_cores
    factor = max(min(length, budget // slab), 1)
    rule = f"min({length}, {budget} bytes / {slab} a slice)"
    wanted, tiles = cdiv(4 * cores, 5), outer * cdiv(length, factor)
    test = "tiles shrink, to no less than 4096 bytes, if under 80% of the cores would get one"
    if draft.test("model.spread", test, tiles < wanted, tiles=tiles, cores=cores):
        smaller = max(cdiv(length, cdiv(wanted, outer)), cdiv(SMALLEST_TILE_BYTES, slab))
        if smaller < factor:
            factor, rule = smaller, f"lowered from {factor}, aiming at {wanted} tiles"
    return fields.derive("ubFactor", factor, rule, least=1)


def _record(
    call: Call, axis: int, slab: int, tiles: Tiles, recorder: Recorder, core: int, window: range
) -> Program:
    for turn in window:
        tile = tiles.tile(core, turn)
        staged, height = tile.inputs["x"], extents(tile.box)[axis]
        held = (cdiv(height, call.packing) if axis == call.last else height) * slab
        loaded, made = (cdiv(size(part), call.packing) for part in (staged, (tile.box,)))
        source = Access("write", "input", held, turn, 0, loaded * call.item_bytes, "x", staged)
        target = Access("write", "output", held, turn, useful=made * call.item_bytes)
        work = Work("duplicate", made, call.item_bytes)
        if staged:
            recorder.step("MTE2", turn, "load", [source], Work(copies=len(staged)))
            recorder.step("V", turn, "pad the rows", [source.read(), target], work)
        else:
            recorder.step("V", turn, "fill with the constant", [target], work)
        recorder.step("MTE3", turn, "store", [target.read("y", tile.output)])
    return recorder.program()
