"""The 950's tiled templates: a first cut that fills UB, then a finer one that fills the cores.

Constant and edge cut the output. Reflect cuts the input, and stores a tile wherever it shows.
"""

from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.decisions import Draft, Fields, NoTiling, Unusable
from npu_ops.core.tiles import Grid, Tiles
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pad.tiling import width_steps
from npu_ops.ops.pad.tiling.call import (
    LARGEST_BUFFER_BYTES,
    MODE_DIGITS,
    MOST_AXES,
    SHORT_ROW_BYTES,
    SMALLEST_TILE_BYTES,
    PadCall,
    derive_axis,
    describe,
    past_ub,
    share_tiles,
    tile_loop,
)
from npu_ops.ops.pad.tiling.tiles import MirroredTiles

KEYS = {"huge_width": 30000, "normal_width": 30001, "gather": 30002, "scatter": 30003}


class Figure(NamedTuple):
    value: int
    rule: str


class Choice(NamedTuple):
    template: str
    axis: Figure
    factor: Figure
    tile_bytes: Figure
    scratch_bytes: Figure


def huge_capable(call: PadCall, draft: Draft) -> bool:
    buffer, row = _buffer_bytes(call), round_up(call.row_bytes, VECTOR_BYTES)
    rule = f"{_buffers(call)} buffers share UB, in whole vectors and at most 64 KiB each"
    draft.decide("tiler.buffer", rule, f"{buffer} bytes each", ub=call.case.soc.ub_bytes)
    rule = "There is one merged axis, or a buffer cannot hold two rows in whole vectors"
    holds = call.last == 0 or 2 * row > buffer
    return draft.test("huge_width.row", rule, holds, axes=len(call.axes), row_bytes=row)


def normal_capable(call: PadCall, draft: Draft) -> bool:
    rule = f"An output row is over {SHORT_ROW_BYTES} bytes, so two do not fit a vector register"
    row = call.row_bytes
    return draft.test("normal_width.row", rule, row > SHORT_ROW_BYTES, row_bytes=row)


def scatter_capable(call: PadCall, draft: Draft) -> bool:
    rule = "In constant mode, under half of the one or two last axes in a register is input"
    axes = _register_axes(call)
    figures = {"input": prod(call.inputs[-axes:]), "output": prod(call.outputs[-axes:])}
    return draft.test("scatter.sparse", rule, _scatters(call), axes=axes, **figures)


def huge(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    buffer = _buffer_bytes(call)
    factor = Figure(call.outputs[-1], "a whole output row")
    if round_up(call.row_bytes, VECTOR_BYTES) > buffer:
        factor = Figure(buffer // call.item_bytes, f"the elements in a buffer of {buffer} bytes")
    first = _along_row(call, factor, Figure(buffer, "a whole buffer"))
    return _finish(call, first, fields, draft)


def normal(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    first, ub = _fit(call, "normal_width"), call.case.soc.ub_bytes
    held, scratch = first.tile_bytes.value, first.scratch_bytes.value
    row = round_up(call.row_bytes, VECTOR_BYTES)
    if call.case.mode == "reflect":
        rule = "A tile of under two rows in whole vectors falls back to huge_width"
        if draft.test("normal_width.fallback", rule, 2 * row > held, row_bytes=row, tile=held):
            factor = Figure(call.outputs[-1], "a whole output row")
            along = _along_row(call, factor, Figure(_share(call, ub), "a sixth of UB"))
            first = along._replace(scratch_bytes=first.scratch_bytes)
        return _finish(call, first, fields, draft)
    rule = "If two tiles with their scratch exceed UB, it falls back to huge_width"
    needed = 2 * (held + scratch)
    if draft.test("normal_width.fallback", rule, needed > ub, bytes=needed, ub=ub):
        length, width = call.outputs[-1], call.item_bytes
        factor = Figure(length // width, f"the row's {length} elements, divided by {width} bytes")
        first = _along_row(call, factor, Figure(row, "an output row, in whole vectors"))
        if width > 1 and not fields.given:
            message = (
                f"A buffer holds a row of {length:,} elements, but the tiler divides that count by "
                f"the element's {width} bytes and cuts pieces of {factor.value:,}. It is only slow."
            )
            draft.find("short_pieces", "warning", message)
    return _finish(call, first, fields, draft)


def short(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    return _finish(call, _fit(call, _template(call, call.last - 1)), fields, draft)


def _buffers(call: PadCall) -> int:
    return 6 if call.case.mode == "reflect" else 2


def _share(call: PadCall, ub_bytes: int) -> int:
    return round_up(ub_bytes // _buffers(call) - VECTOR_BYTES, VECTOR_BYTES)


def _buffer_bytes(call: PadCall) -> int:
    return min(LARGEST_BUFFER_BYTES, _share(call, call.case.soc.ub_bytes))


def _extents(call: PadCall) -> list[int]:
    """The merged extents that are cut into tiles."""
    return call.inputs if call.case.mode == "reflect" else call.outputs


def _register_axes(call: PadCall) -> int:
    """How many of the last axes are, together, shorter than a vector register."""
    sizes = (prod(call.outputs[axis:]) * call.item_bytes for axis in range(len(call.axes)))
    return sum(size < VECTOR_BYTES for size in sizes)


def _scatters(call: PadCall) -> bool:
    axes = _register_axes(call)
    sparse = prod(call.outputs[-axes:]) > 2 * prod(call.inputs[-axes:])
    return call.case.mode == "constant" and axes in (1, 2) and sparse


def _template(call: PadCall, axis: int) -> str:
    if axis == call.last:
        return "huge_width"
    if call.row_bytes > SHORT_ROW_BYTES:
        return "normal_width"
    return "scatter" if _scatters(call) else "gather"


def _scratch(call: PadCall, template: str, tile_bytes: int) -> Figure:
    reflect = call.case.mode == "reflect"
    if template == "huge_width":
        return Figure(512 if reflect else 256, "fixed for huge_width")
    if template != "normal_width":
        if reflect:
            return Figure(256, "fixed, and unused by the kernel")
        return Figure(tile_bytes + 256, "outTileSize + 256, which the kernel does not use")
    if reflect and call.item_bytes == 1:
        return Figure(round_up(2 * call.row_bytes, BLOCK_BYTES), "a row of 16-bit indices")
    return Figure(call.pitch, "a row of indices" if reflect else "a row, in whole blocks")


def _budget(call: PadCall, template: str) -> int:
    """The most bytes that a tile may take."""
    ub, reflect = call.case.soc.ub_bytes, call.case.mode == "reflect"
    if template in ("gather", "scatter"):
        return _share(call, ub - 640) if reflect else round_up((ub - 512) // 4, VECTOR_BYTES)
    if template == "normal_width" and reflect:
        return _share(call, ub - _scratch(call, template, 0).value)
    return _buffer_bytes(call)


def _along_row(call: PadCall, factor: Figure, tile_bytes: Figure) -> Choice:
    axis = Figure(call.last, "the row itself")
    return Choice("huge_width", axis, factor, tile_bytes, _scratch(call, "huge_width", 0))


def _fit(call: PadCall, template: str) -> Choice:
    """As many inner axes as fit the budget. Sizes are the output's in every mode."""
    axis = call.outermost(budget := _budget(call, template))
    rule = f"the outermost of the last four merged axes whose slices are under {budget} bytes"
    return _sized(call, Figure(axis, rule), _filling(call, axis))


def _filling(call: PadCall, axis: int) -> Figure:
    budget, slab = _budget(call, _template(call, axis)), call.slab_bytes(axis)
    length = _extents(call)[axis]
    return Figure(min(length, budget // slab), f"min({length}, {budget} bytes / {slab} a slice)")


def _sized(call: PadCall, axis: Figure, factor: Figure) -> Choice:
    """The template and the buffers that just hold this cut."""
    template, slab = _template(call, axis.value), call.slab_bytes(axis.value)
    held = round_up(factor.value * slab, BLOCK_BYTES)
    tile_bytes = Figure(held, f"{factor.value} slices x {slab} bytes, in whole blocks")
    return Choice(template, axis, factor, tile_bytes, _scratch(call, template, held))


def _spread(call: PadCall, first: Choice, draft: Draft) -> Choice:
    """Look for a finer cut that keeps more cores busy. The buffers keep their first size."""
    shape, cores = _extents(call), call.case.soc.vector_cores

    def load(axis: int, factor: int) -> tuple[int, int, int]:
        """Tiles a core, cores used, and the bytes that a tile reads."""
        tiles = prod(shape[:axis]) * cdiv(shape[axis], factor)
        each = cdiv(tiles, cores)
        return each, cdiv(tiles, each), factor * prod(call.inputs[axis + 1 :]) * call.item_bytes

    axis, factor = best = start = first.axis.value, first.factor.value
    most, used, read = load(axis, factor)
    rule = "A first cut stays if it uses 80% of the cores, or a tile reads at most 4096 bytes"
    stays = 5 * used >= 4 * cores or read <= SMALLEST_TILE_BYTES
    figures = {"ubAxis": axis, "ubFactor": factor, "cores_used": used, "tile_reads": read}
    if draft.test("tiler.first_cut", rule, stays, **figures):
        return first
    while True:
        factor = cdiv(shape[axis], cdiv(shape[axis], factor))
        each, used, read = load(axis, factor)
        if each != most:
            rule = "Tiles shrink, in even pieces, until a finer cut would give a core more tiles"
            break
        if read < SMALLEST_TILE_BYTES:
            rule = "Tiles shrink, in even pieces, until a finer tile would read under 4096 bytes"
            break
        best = axis, factor
        if 5 * used >= 4 * cores or best == (call.last, 1):
            rule = "Tiles shrink, in even pieces, until 80% of the cores are busy, if they can"
            break
        axis, factor = (axis, factor - 1) if factor > 1 else (axis + 1, shape[axis + 1])
    axis, factor = best
    if start[0] < axis < call.last and factor == shape[axis]:
        axis, factor = axis - 1, 1
    outcome = f"{factor} of merged axis {axis}"
    draft.decide("tiler.search", rule, outcome)
    if (axis, factor) == start:
        return first
    finer = Figure(factor, f"lowered from the first cut of {start[1]}, to use more cores")
    if axis == start[0]:
        return first._replace(factor=finer)
    inward = Figure(axis, f"moved inward from {start[0]}, to use more cores")
    finer = Figure(factor, f"lowered from {shape[axis]}, to use more cores")
    if axis < call.last:
        return first._replace(axis=inward, factor=finer)
    draft.decide("tiler.last_axis", "A cut of the last axis changes the template", "huge_width")
    row = Figure(round_up(call.row_bytes, VECTOR_BYTES), "an output row, in whole vectors")
    return _along_row(call, finer, row)._replace(axis=inward)


def _overridden(call: PadCall, vendors: Choice, fields: Fields, draft: Draft) -> Choice:
    """Record the cut. Where the user's differs, the template and the buffers follow from it."""
    axis = derive_axis(call, fields, "ubAxis", *vendors.axis)
    if (spanned := len(call.axes) - axis) > MOST_AXES:
        raise Unusable(f"ubAxis is {axis}, so a tile spans {spanned} axes where a copy spans four.")
    factor, rule = vendors.factor if axis == vendors.axis.value else _filling(call, axis)
    factor = fields.derive("ubFactor", max(factor, 1), rule, least=1)
    if (axis, factor) == (vendors.axis.value, vendors.factor.value):
        return vendors
    mine = _sized(call, Figure(axis, ""), Figure(factor, ""))
    draft.decide("tiler.own", "Your cut picks the template and sizes the buffers", mine.template)
    return mine


def _finish(call: PadCall, first: Choice, fields: Fields, draft: Draft) -> Tiling:
    if min(first.factor.value, first.tile_bytes.value) < 1:
        raise call.too_small("The tiler never tests that, and makes tiles of no elements.")
    chip, mode = call.case.soc, call.case.mode
    describe(call, fields, draft)
    vendors = _spread(call, first, draft)
    choice = _overridden(call, vendors, fields, draft)
    axis, reflect = choice.axis.value, mode == "reflect"
    shape = [each.extent if reflect else each.out for each in call.given]
    cuts = call.cuts(shape, axis, choice.factor.value)
    shares = share_tiles(cuts, axis, chip.vector_cores, fields)
    total, each = fields.data["ubTotalCount"], fields.data["ubPerCount"]
    held = fields.derive("outTileSize", *choice.tile_bytes, least=1)
    scratch = fields.derive("additionTileSize", *choice.scratch_bytes, least=0)
    if total >= 2**32:
        message = (
            f"There are {total:,} tiles, and the tiler keeps that count in 32 bits, as "
            f"{total % 2**32:,}. The kernel leaves the rest of the output unwritten."
        )
        raise NoTiling("count_overflow", message)
    tiles: Tiles
    if reflect:
        tiles = MirroredTiles(Grid(cuts, shares, lambda region: {"x": region}), call.given)
    else:
        tiles = call.output_tiles(cuts, shares)
    kernel = width_steps.WidthKernel(call, choice.template, axis, held, scratch, tiles)
    allocations = kernel.allocations()
    if (held, scratch) == (vendors.tile_bytes.value, vendors.scratch_bytes.value):
        past_ub(call, allocations, "The tiler rounds its budget up.", draft)
    if fields.given:
        draft.findings += kernel.crowded(min(choice.factor.value, _extents(call)[axis]))
    return Tiling(
        template=choice.template,
        key=KEYS[choice.template] + 1000 * MODE_DIGITS[mode] + 10 * (len(cuts) - axis),
        tiles=tiles,
        why_idle=f"The tensor makes {count(total, 'tile')}, and a core takes {each}.",
        loops=tile_loop(cuts, axis, fields, *kernel.outline()),
        allocations=allocations,
        record=kernel.record,
    )
