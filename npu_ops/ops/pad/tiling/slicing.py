"""A pad that only crops, on the 950: PadV3 hands it to the Slice operator's tiler.

One axis is cut among the cores, and the same or a later one into tiles.
"""

from functools import partial
from math import prod
from typing import NamedTuple

from npu_ops.core.assignment import Shares, even_shares, launched
from npu_ops.core.boxes import Region, cdiv, disjoint, round_down, round_up, size, whole
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Draft, Fields, Unusable
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, lay_out
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.ops.pad.geometry import reads
from npu_ops.ops.pad.tiling.call import EMPTY_OUTPUT, PadCall, derive_axis, past_ub, record_merge
from npu_ops.ops.pad.tiling.tiles import SliceTiles

BASE_KEY = 10000
CORE_BYTES = 1024  # worth a core
LARGEST_STRIDE = 2**32 - 1
LARGEST_COUNT = 65535
CROP_IN_UB = ("pick", "repack")  # the methods that load whole rows


class SliceSplit(NamedTuple):
    """What a method decides."""

    key: int
    shares: Shares  # of the indices of the merged axes up to `axis`
    buffers: list[Allocation]
    axis: int = 0
    factor: int = 1
    run: int | None = None  # see Runs
    slab_bytes: int = 0  # in UB, for one index of `axis`
    whole_rows: bool = False


def capable(call: PadCall, draft: Draft) -> bool:
    record_merge(call, draft)
    least, most = min(call.pads), max(call.pads)
    holds = least < 0 >= most and bool(call.case.x.size or call.case.mode == "constant")
    rule = "Some pad is negative and none positive, which in every mode is a plain slice"
    return draft.test("slice.crop", rule, holds, least_pad=least, largest_pad=most)


def tile(call: PadCall, fields: Fields, draft: Draft) -> Tiling:
    cores, shape = call.case.soc.vector_cores, tuple(axis.out for axis in call.given)
    if draft.test("slice.empty", "An empty output leaves nothing to do", 0 in shape):
        used = fields.derive("blockDim", cores, "every core, though none has work", least=1)
        split = SliceSplit(200, even_shares(used, 0, 0), [])
        draft.why_no_buffers = EMPTY_OUTPUT
    elif (method := _method(call, draft)) == "rows":
        split = _rows(call, fields)
    else:
        split = _cut_twice(call, method, fields, draft)
    rank = call.members[split.axis][-1] + 1
    staged = partial(_staged, call, split.whole_rows)
    tiles = SliceTiles(shape, rank, split.shares, split.factor, split.run, staged)
    outline = (
        f"for tile in the core's share:  # {split.factor} at a time on merged axis {split.axis}",
        "    MTE2: load whole rows of x" if split.whole_rows else "    MTE2: load the kept part",
        *["    V:    drop the cropped columns"] * bool(split.buffers[1:]),
        "    MTE3: store the tile",
    )
    return Tiling(
        key=BASE_KEY + split.key,
        tiles=tiles,
        why_idle=f"The output of {count(prod(shape) * call.item_bytes, 'byte')} is cut "
        f"into {count(tiles.cores, 'share')}.",
        loops=outline if split.buffers else (),
        allocations=split.buffers,
        record=partial(_record, call, split, tiles) if split.buffers else None,
    )


def _method(call: PadCall, draft: Draft) -> str:
    chip, item, rank = call.case.soc, call.item_bytes, len(call.axes)
    planes, rows, width = [0, 0, *call.inputs][-3:]
    kept_rows, kept = [0, *call.outputs][-2:]
    row, kept_row, total = width * item, kept * item, prod(call.outputs) * item
    figures = {"row_bytes": row, "kept_row_bytes": kept_row}

    rule = (
        "The rows method is for a small matrix that loses only columns and"
        " keeps under 256 bytes a row"
    )
    small = 256 * rows < chip.vector_cores * chip.ub_bytes // 4 and (kept > 1 or rows <= 1024)
    holds = rank == 2 and kept_rows == rows and kept_row < 256 and small
    if draft.test("slice.rows", rule, holds, axes=rank, rows=rows, kept_row_bytes=kept_row):
        return "rows"
    rule = "Whole rows can be loaded: at most 4 axes, 128 bytes or more a plane, 32-bit strides"
    strides = max(rows - kept_rows, rows * planes) * row
    holds = rank <= 4 and row * kept_rows >= 128 and strides <= LARGEST_STRIDE
    gatherable = draft.test("slice.whole_rows", rule, holds, plane_bytes=row * kept_rows)
    rule = (
        "Repack is for over 512 KiB of unaligned rows, of at most 256 bytes,"
        " that keep 64 and a fifth"
    )
    plane = row * kept_rows
    holds = total > 2**19 and kept_row >= 64 and row <= 256 and row % BLOCK_BYTES != 0
    holds = holds and width // kept < 5 and (plane >= 256 or plane % BLOCK_BYTES == 0)
    if gatherable and draft.test("slice.repack", rule, holds, output_bytes=total, **figures):
        return "repack"
    rule = "Burst is for a kept row of 64 bytes or more, which is worth a strided copy"
    if draft.test("slice.burst", rule, kept_row >= 64, kept_row_bytes=kept_row):
        return "burst"
    rule = "Pick is for rows under 64 bytes, of wider elements, that keep a tenth and fill every UB"
    much = total // kept * width > chip.ub_bytes * width // (kept + width) * chip.vector_cores
    holds = item > 1 and row < 64 and width // kept < 10 and much
    if gatherable and draft.test("slice.pick", rule, holds, output_bytes=total, **figures):
        return "pick"
    draft.decide("slice.nddma", "The rest go to the engine that copies element by element", "nddma")
    return "nddma"


def _rows(call: PadCall, fields: Fields) -> SliceSplit:
    """One tile a core."""
    chip, (rows, width), kept = call.case.soc, call.inputs, call.row_bytes
    row = width * call.item_bytes
    if row < 256 and not call.axes[1].before:
        length = fields.derive("blockLen", row, "bytes of a whole row, which is short", least=kept)
    else:
        length = fields.derive("blockLen", kept, "bytes that a row keeps", least=kept)
    if length > max(kept, row + call.axes[1].before * call.item_bytes):
        raise Unusable(f"blockLen is {length}, which reads past the end of a row of {row} bytes.")
    pitch = round_up(length, BLOCK_BYTES)
    if (fit := chip.ub_bytes // 4 // pitch) < 1:
        raise call.too_small("A quarter of it holds no row, and the tiler divides by zero.")
    used = min(chip.vector_cores, max(cdiv(rows, fit), cdiv(rows * kept, 4096)))
    rule = f"enough cores for {fit} rows (a quarter of UB) and 4096 output bytes each"
    used = fields.derive("blockDim", used, rule, least=1)
    each = fields.derive("blkFactor", cdiv(rows, used), f"ceil({rows} rows / blockDim)", least=1)
    rule = f"{rows} mod blockDim, or all: the cores that take blkFactor rows and not one fewer"
    main = fields.derive("mainCoreNum", rows % used or used, rule, least=0)
    buffers = [Allocation("vecQue", "UB", round_down(chip.ub_bytes, BLOCK_BYTES), queue=True)]
    shares = even_shares(used, each - 1, main)
    return SliceSplit(400, shares, buffers, 0, each, None, pitch, length > kept)


def _cut_twice(call: PadCall, method: str, fields: Fields, draft: Draft) -> SliceSplit:
    shape, rank = call.outputs, len(call.axes)
    depth, total = 4 if method == "burst" else 5, prod(shape) * call.item_bytes
    rule = f"One core takes as one tile an output of at most {CORE_BYTES} bytes and {depth} axes"
    tiny = draft.test("slice.tiny", rule, total <= CORE_BYTES and rank <= depth, bytes=total)
    block, each, shares = _among_cores(call, method, tiny, fields, draft)
    buffers, room = _buffers(call, method, fields, draft)
    if tiny and total > buffers[0].size:
        raise call.too_small(f"Half of it cannot hold the one tile of {total} bytes.")
    axis, factor = _into_tiles(call, method, max(rank - depth, block), tiny, room, fields)
    if axis == block:
        last = fields.data["blkTailFactor"]
        tails = (each % factor, "blkFactor"), (last % factor, "blkTailFactor")
    else:
        tails = (shape[axis] % factor, f"the extent {shape[axis]}"), (0, "0")
    for name, (tail, length) in zip(("ubTailFactor", "ubTailTailFactor"), tails, strict=True):
        fields.settle(name, tail, f"{length} mod ubFactor; 0 means a full last tile", draft)

    slices = prod(shape[block + 1 : axis + 1])
    shares = Shares(tuple((start * slices, stop * slices) for start, stop in shares.spans))
    along_row = axis == call.last
    key = {
        "burst": 101 if along_row else 150 if rank == 2 else 100,
        "nddma": 103 if along_row else 102,
        "pick": 300,
        "repack": 301,
    }[method]
    run, slab = shape[axis] if axis > block else None, _inner(call, method)[axis] * call.item_bytes
    return SliceSplit(
        key, shares, buffers, axis, factor, run, slab, method in CROP_IN_UB and not along_row
    )


def _into_tiles(
    call: PadCall, method: str, first: int, tiny: bool, room: int, fields: Fields
) -> tuple[int, int]:
    """ubIndex, which is at least `first`, and ubFactor, for a buffer of `room` elements."""
    shape, inner = call.outputs, _inner(call, method)
    block, each = fields.data["blkIndex"], fields.data["blkFactor"]
    axis, factor = first, shape[first]
    why_axis, why = "the outermost axis that a tile can span", "all of it"
    for outer in () if tiny else range(call.last, first - 1, -1):
        if inner[outer] * shape[outer] >= room:
            axis, factor = outer, room // inner[outer]
            why_axis = f"the innermost axis that fills the buffer's {room} elements"
            why = f"{room} elements of room / {inner[axis]} a slice"
            break
    if factor < 1:
        raise call.too_small("A tile has no elements, and the tiler divides by zero.")
    if axis == block and factor > each:
        factor, why = each, "blkFactor, as a tile stays within a core's share"
    while method == "burst" and axis < call.last and _too_far(call, axis, factor, inner):
        axis += 1
        factor, why = shape[axis], "all of it"
        why_axis = "moved inward, until a copy's strides and counts fit its 32- and 16-bit fields"
    if (mine := derive_axis(call, fields, "ubIndex", axis, why_axis)) != axis:
        if mine < first:
            raise Unusable(f"ubIndex is {mine}, but this kernel's tiles start at axis {first}.")
        axis, why = mine, f"what fits {room} elements, at {inner[mine]} a slice"
        factor = max(min(room // inner[axis], each if axis == block else shape[axis]), 1)
    return axis, fields.derive("ubFactor", factor, why, least=1)


def _among_cores(
    call: PadCall, method: str, tiny: bool, fields: Fields, draft: Draft
) -> tuple[int, int, Shares]:
    """blkIndex, blkFactor, and each core's share of the indices of the axes up to blkIndex."""
    shape, item, least = call.outputs, call.item_bytes, CORE_BYTES
    if method == "nddma" and len(shape) >= 6:
        least = min(least, item * prod(shape[-4:]))
    wanted = 1 if tiny else min(call.case.soc.vector_cores, cdiv(prod(shape) * item, least))
    if len(shape) == 2 and call.row_bytes <= 4096:
        wanted = min(wanted, shape[0])
    rule = f"A core is worth {least} bytes, and a matrix's rows of up to 4096 bytes stay whole"
    draft.decide("slice.cores", rule, f"{count(wanted, 'core')} wanted")
    axis, left = 0, wanted
    while axis < call.last and left // shape[axis] > 1:
        axis, left = axis + 1, left // shape[axis]
    rule = "the first axis with over half as many indices as cores are still wanted"
    if (mine := derive_axis(call, fields, "blkIndex", axis, rule)) != axis:
        axis, left = mine, max(wanted // prod(shape[:mine]), 1)
    length = shape[axis]
    each, rule = cdiv(length, left), f"ceil({length} / {count(left, 'core')})"
    if method == "burst" and axis == call.last:
        each = max(each, min(CORE_BYTES // item, length))
        rule = f"ceil({length} / {count(left, 'core')}), and at least 1024 bytes or the row"
    each = fields.derive("blkFactor", each, rule, least=1)
    rule = f"{length} mod blkFactor; 0 means a full last share"
    tail = fields.derive("blkTailFactor", length % each, rule, least=0)
    pieces, outer = cdiv(length, each), prod(shape[:axis])
    rule = f"{outer} before blkIndex x ceil({length} / blkFactor)"
    spans = []
    for core in launched(fields.derive("blockDim", outer * pieces, rule, least=1)):
        line, piece = divmod(core, pieces)
        start = line * length + piece * each
        spans.append((start, start + (tail if tail and piece == pieces - 1 else each)))
    return axis, each, Shares(tuple(spans))


def _buffers(
    call: PadCall, method: str, fields: Fields, draft: Draft
) -> tuple[list[Allocation], int]:
    """The buffers, and the elements that a tile may load."""
    ub, item = call.case.soc.ub_bytes, call.item_bytes
    if method not in CROP_IN_UB:
        queue = Allocation("vecQue", "UB", round_down(ub // 2, BLOCK_BYTES), 2, queue=True)
        return [queue], (ub - 8192) // item // 2
    half, widths = (ub - 768) // 2, (call.inputs[-1], call.outputs[-1])
    loaded, kept = (round_up(call.outputs[-2] * width * item, BLOCK_BYTES) for width in widths)
    if loaded + kept >= half:
        loaded, kept = widths
    source = round_down(half * loaded // (loaded + kept), BLOCK_BYTES)
    target = round_down(half * kept // (loaded + kept), BLOCK_BYTES) + 256
    vendors = source + target
    rule = f"{loaded} / {loaded + kept} of half of (UB - 768 bytes), in whole blocks"
    source = fields.derive("ubSizeInput", source, rule, least=BLOCK_BYTES)
    rule = f"{kept} / {loaded + kept} of half of (UB - 768 bytes), in whole blocks, + 256"
    target = fields.derive("ubSize", target, rule, least=BLOCK_BYTES)
    sizes = {"inQue": source, "outQue": target}
    queues = [Allocation(name, "UB", held, 2, queue=True) for name, held in sizes.items()]
    queues += [Allocation("idxBuf", "UB", 512)] * (method == "pick")
    if source + target == vendors:
        cause = "The tiler sets aside 768 bytes, and the indices and two margins take 1,024."
        past_ub(call, lay_out(queues), cause, draft)
    return queues, source // item


def _inner(call: PadCall, method: str) -> list[int]:
    """The UB elements for one index of each merged axis."""
    shape = call.outputs
    inner = [1, call.inputs[-1] if method in CROP_IN_UB else shape[-1]]
    for extent in reversed(shape[1:-1]):
        aligned = len(inner) == 2 and method != "nddma"
        inner.append(round_up(inner[-1] * extent, BLOCK_BYTES // call.item_bytes if aligned else 1))
    return inner[: len(shape)][::-1]


def _too_far(call: PadCall, axis: int, factor: int, inner: list[int]) -> bool:
    """Whether a burst copy's fields cannot hold this tile's strides or count."""
    stride = prod(call.inputs[axis + 1 :]) * call.item_bytes
    slab = inner[axis] * call.item_bytes if axis < call.last - 1 else 0
    return stride > LARGEST_STRIDE or max(factor, slab) > LARGEST_COUNT


def _staged(call: PadCall, whole_rows: bool, output: Region) -> dict[str, Region]:
    kept = reads(call.given, call.case.mode, output)
    if not whole_rows:
        return kept
    first = call.members[-1][0]
    row = whole(call.case.x.shape[first:])
    return {"x": disjoint((*box[:first], *row) for box in kept["x"])}


def _record(call: PadCall, split: SliceSplit, tiles: SliceTiles, recorder: Recorder) -> Program:
    item, names = call.item_bytes, list(recorder.buffers)
    indices = [Access("write", name, 512) for name in names[2:]]
    recorder.once("build the indices", indices, Work("duplicate", 256))
    for tile in recorder.walk(tiles):
        ((start, stop),), staged, made = tile.box, tile.inputs["x"], size(tile.output) * item
        held, turn = (stop - start) * split.slab_bytes, tile.iteration
        area = Access("write", names[0], held, turn, 0, size(staged) * item, "x", staged)
        recorder.step("MTE2", "load", [area])
        if names[1:]:
            sources = [each.read() for each in (area, *indices)]
            area = Access("write", names[1], made, turn)
            work = Work("gather" if indices else "copy", made // item, item)
            recorder.step("V", "drop the cropped columns", [*sources, area], work)
        recorder.step("MTE3", "store", [area.read("y", tile.output)._replace(useful=made)])
    return recorder.program()
