"""Our own pad kernel, for launches whose tiler is not public.

It asks only for what every vector core has: copies to and from UB, and vector work there.
"""

from functools import partial
from math import prod

from npu_ops.core.assignment import even_shares
from npu_ops.core.boxes import cdiv, extents, round_up, size
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work
from npu_ops.core.tiles import Tile, Tiles
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pad.tiling.call import (
    EMPTY_OUTPUT,
    LARGEST_BUFFER_BYTES,
    SHORT_ROW_BYTES,
    SMALLEST_TILE_BYTES,
    PadCall,
    derive_axis,
    describe,
    record_merge,
    share_tiles,
    tile_loop,
)
from npu_ops.ops.pad.tiling.tiles import SliceTiles

NAME = "row_tiles"
RESERVE_BYTES = 512


def tile(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    chip, shape = call.case.soc, [axis.out for axis in call.given]
    if 0 in shape:
        return _empty(call, fields, draft)
    slots = 2 * len(_buffers(call))
    share = (chip.ub_bytes - RESERVE_BYTES) // slots // VECTOR_BYTES * VECTOR_BYTES
    if share < VECTOR_BYTES and not fields.given:
        raise call.too_small(
            f"{slots} buffers of {VECTOR_BYTES} bytes do not fit beside a reserve."
        )
    record_merge(call, draft)
    describe(call, fields, draft)
    budget = min(LARGEST_BUFFER_BYTES, max(share, VECTOR_BYTES))
    rule = f"{slots} buffers share UB less 512 bytes, in whole vectors and at most 64 KiB each"
    draft.decide("model.budget", rule, f"{budget} bytes each", ub=chip.ub_bytes)
    axis = _cut_axis(call, budget, fields, draft)
    slab = call.slab_bytes(axis)
    factor = _factor(call, axis, slab, budget, fields, draft)
    cuts = call.cuts(shape, axis, factor)
    tiles = call.output_tiles(cuts, share_tiles(cuts, axis, chip.vector_cores, fields))
    rule = f"ubFactor x {slab} bytes, in whole blocks"
    held = fields.derive("outTileSize", round_up(factor * slab, BLOCK_BYTES), rule, least=1)
    scratch = fields.derive("additionTileSize", 0, "the model needs no scratch bytes", least=0)
    buffers = [Allocation(name, "UB", held, 2, queue=True) for name in _buffers(call)]
    total, each = fields.data["ubTotalCount"], fields.data["ubPerCount"]
    body = (
        "MTE2: load the elements of x that the tile shows",
        "V:    write the border",
        "MTE3: store the tile",
    )
    return Tiling(
        template=NAME,
        workspace=None,
        fidelity="model",
        tiles=tiles,
        why_idle=f"The output makes {count(total, 'tile')}, and a core takes {each}.",
        loops=tile_loop(cuts, axis, fields, *body),
        allocations=buffers + [Allocation("addition", "UB", scratch)] * bool(scratch),
        record=partial(_record, call, axis, tiles),
    )


def _buffers(call: PadCall) -> tuple[str, ...]:
    """Long rows are padded in place, unless their border is a mirror image."""
    if call.case.mode == "reflect":
        return "input", "mirror", "output"
    return ("tile",) if call.row_bytes > SHORT_ROW_BYTES else ("input", "output")


def _empty(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    shape = tuple(axis.out for axis in call.case.axes)
    describe(call, fields, draft)
    used = fields.derive("blockDim", 1, "the output is empty", least=1)
    draft.why_no_buffers = EMPTY_OUTPUT
    return Tiling(
        template=NAME,
        workspace=None,
        fidelity="model",
        tiles=SliceTiles(shape, len(shape), even_shares(used, 0, 0), 1, None, lambda region: {}),
    )


def _cut_axis(call: PadCall, budget: int, fields: Fields, draft: Draft) -> int:
    axis = call.last
    rule = "A lone axis, or rows too long for a buffer to hold two, are cut along the row"
    long = axis == 0 or 2 * round_up(call.row_bytes, VECTOR_BYTES) > budget
    if draft.test("model.long_rows", rule, long, axes=axis + 1, row_bytes=call.row_bytes):
        return derive_axis(call, fields, "ubAxis", axis, "the row itself")
    rule = "the outermost of the last four merged axes whose slices fit a buffer"
    return derive_axis(call, fields, "ubAxis", call.outermost(budget), rule)


def _factor(call: PadCall, axis: int, slab: int, budget: int, fields: Fields, draft: Draft) -> int:
    length, outer, cores = call.outputs[axis], prod(call.outputs[:axis]), call.case.soc.vector_cores
    factor = max(min(length, budget // slab), 1)
    rule = f"min({length}, {budget} bytes / {slab} a slice)"
    wanted, tiles = cdiv(4 * cores, 5), outer * cdiv(length, factor)
    test = "Tiles shrink, to no less than 4096 bytes, if under 80% of the cores would get one"
    if draft.test("model.spread", test, tiles < wanted, tiles=tiles, cores=cores):
        smaller = max(cdiv(length, cdiv(wanted, outer)), cdiv(SMALLEST_TILE_BYTES, slab))
        if smaller < factor:
            factor, rule = smaller, f"lowered from {factor}, aiming at {wanted} tiles"
    return fields.derive("ubFactor", factor, rule, least=1)


def _record(call: PadCall, axis: int, tiles: Tiles, recorder: Recorder) -> Program:
    for tile in recorder.walk(tiles):
        _record_tile(call, axis, tile, recorder)
    return recorder.program()


def _record_tile(call: PadCall, axis: int, tile: Tile, recorder: Recorder) -> None:
    turn, staged, height = tile.iteration, tile.inputs["x"], extents(tile.box)[axis]
    held = (cdiv(height, call.packing) if axis == call.last else height) * call.slab_bytes(axis)
    loaded, made = (cdiv(size(part), call.packing) for part in (staged, (tile.box,)))
    names = _buffers(call)

    def write(buffer: str, elements: int) -> Access:
        return Access("write", buffer, held, turn, useful=elements * call.item_bytes)

    def vector(label: str, kind: str, elements: int, *accesses: Access) -> None:
        recorder.step("V", label, accesses, Work(kind, elements, call.item_bytes))

    source = write(names[0], loaded)._replace(tensor="x", region=staged)
    target = write(names[-1], made)
    if not staged:
        vector("fill with the constant", "duplicate", made, target)
    else:
        recorder.step("MTE2", "load", [source], Work(copies=len(staged)))
        if "mirror" in names:
            mirror = write("mirror", made - loaded)
            vector("mirror the border", "gather", made - loaded, source.read(), mirror)
            vector("join body and border", "duplicate", made, source.read(), mirror.read(), target)
        elif "output" in names:
            vector("pack the rows and their borders", "gather", made, source.read(), target)
        elif made > loaded:
            vector("write the border", "duplicate", made - loaded, source.read(), target)
    recorder.step("MTE3", "store", [target.read("y", tile.output)])
