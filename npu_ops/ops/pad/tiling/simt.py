"""The 950's simt template: threads copy between addresses in global memory."""

from math import prod

from npu_ops.core.assignment import RoundRobin, launched
from npu_ops.core.decisions import Draft, Fields
from npu_ops.core.tiles import cut
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pad.tiling import model
from npu_ops.ops.pad.tiling.call import MODE_DIGITS, TILE_FIELDS, PadCall, describe

SMALL_ELEMENTS = 4096
THREADS = 2048


def capable(call: PadCall, draft: Draft) -> bool:
    mode, rank, elements = call.case.mode, len(call.axes), prod(call.outputs)
    if mode != "constant" and not call.case.x.size:
        return draft.test("simt.empty", "An empty input leaves nothing to copy", True)
    rule = "Pads of both signs go to simt, as the tiled kernels cannot crop"
    least, most = min(call.pads), max(call.pads)
    if draft.test("simt.mixed", rule, least < 0, least_pad=least, largest_pad=most):
        return True
    rule = f"An output of at most {SMALL_ELEMENTS} elements is too small to stage in UB"
    if draft.test("simt.small", rule, elements <= SMALL_ELEMENTS, elements=elements):
        if not _asks_for_tiles(call):
            return True
        draft.decide("simt.own", "Your tiling has fields that only tiles use", "tiled all the same")
    rule = "The tiled edge kernels span four merged axes, and pad only the inner three"
    deep = rank > 4 or (rank == 4 and call.axes[0].padded)
    return mode == "edge" and draft.test("simt.axes", rule, deep, axes=rank)


def _asks_for_tiles(call: PadCall) -> bool:
    """Whether the user's tiling has tile fields, other than simt's own six zeros."""
    mine = [(call.case.tiling or {}).get(name) for name in TILE_FIELDS]
    return bool(prod(call.outputs)) and mine not in ([None] * len(mine), [0] * len(mine))


def tile(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    if _asks_for_tiles(call):
        rule = "Your tiling has tiles, and none of the vendor's tiled kernels takes this call"
        draft.decide("simt.own", rule, "our model's kernel runs them")
        return model.tile(call, fields, draft)
    mode, cores = call.case.mode, call.case.soc.vector_cores
    describe(call, fields, draft)
    for name in TILE_FIELDS:
        fields.derive(name, 0, "simt has no tiles")
    used = fields.derive("blockDim", cores, "every core, however small the output", least=1)
    bits = 30 if mode == "reflect" else 31  # reflect's index formula doubles an extent
    elements = max(prod(call.inputs), prod(call.outputs))
    rule = f"A tensor of 2^{bits} elements or more needs 64-bit indices"
    wide = draft.test("simt.wide", rule, elements >= 2**bits, elements=elements)
    threads = _wide_threads(mode, len(call.axes)) if wide else THREADS
    draft.decide("simt.threads", "The kernel fixes its number of threads", f"{threads} a core")
    points = cut("element", [axis.out for axis in call.given], threads * call.packing)
    draft.why_no_buffers = (
        "The simt template has threads copy straight between addresses in global memory."
    )
    return Tiling(
        key=20000 + 1000 * MODE_DIGITS[mode] + wide,
        tiles=call.output_tiles((points,), RoundRobin(len(launched(used)), points.outer)),
        why_idle=f"A core takes {points.factor} elements at a time, of {points.length:,}.",
        loops=(
            f"for point in range(core * {threads} + thread, {prod(call.outputs)}, "
            f"{used * threads}):",
            "    y[point] = the constant, or the element of x that it shows",
        ),
    )


def _wide_threads(mode: str, rank: int) -> int:
    if mode == "constant":
        return 2048 if rank <= 5 else 1024 if rank <= 7 else 256
    return 1024 if rank <= 3 else 512
