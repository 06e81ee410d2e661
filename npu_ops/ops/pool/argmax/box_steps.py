"""The steps of no_expand_indices, nc_transpose and gather. Each folds a whole window at once."""

from math import prod

from npu_ops.core.boxes import cdiv, round_up, unmerge
from npu_ops.core.chips import VECTOR_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, elide
from npu_ops.core.tiles import Grid
from npu_ops.ops.pool.box_steps import FOLD_INSTRUCTIONS, Iteration
from npu_ops.ops.pool.case import Problem

MOST_BLOCKS_A_STEP = 255  # from one repeat of a vector instruction to the next


def no_expand_buffers(
    inputs: int, values: int, indices: int, row: int, mask: int
) -> list[Allocation]:
    queues = dict(inputQue=inputs, maxQue=values, indicesQue=indices)
    plain = dict(inputBuffer=inputs, maxBuffer=values, indicesBuffer=indices)
    plain |= dict(indicesUpdateBuffer=row, indicesTemplateBuffer=row, gtBuffer=mask, geBuffer=mask)
    return [Allocation(n, "UB", size, queue=n in queues) for n, size in (queues | plain).items()]


def _copies(*extents: int) -> int:
    """One instruction runs along the longest of three axes, and loops run over the other two."""
    return prod(extents) // max(*extents, 1)


def _staged_wide(now: Iteration) -> Access:
    """inputQue holds the computed type; a bfloat16 row lands in the upper half of its place."""
    staged = now.staged()
    scale = now.problem.computed_bytes // now.problem.item_bytes
    return staged._replace(size=staged.size * scale, useful=(staged.useful or 0) * scale)


def _fetch(tile: Iteration, label: str) -> None:
    problem, wide = tile.problem, _staged_wide(tile)
    work = Work("copy", 0, problem.item_bytes, _copies(tile.outputs[0], *tile.inputs[:2]))
    landed = wide._replace(useful=tile.staged().useful)
    tile.recorder.step("MTE2", label, [landed], work)
    if problem.dtype == "bfloat16":
        accesses = [landed.read(), wide._replace(tensor=None, region=())]
        work = Work("cast", wide.size // 4, 4)
        tile.recorder.step("V", "widen to float32", accesses, work)


def no_expand_indices(problem: Problem, tiles: Grid, recorder: Recorder) -> Program:
    lanes, width = VECTOR_BYTES // problem.computed_bytes, tiles.cuts[3].factor
    template = Access("write", "indicesTemplateBuffer", 4 * lanes * width, useful=0)
    recorder.once("fill the index template", [template], Work("duplicate", lanes * width, 4))
    core, first = recorder.core, recorder.window.start
    now = Iteration(problem, recorder, tiles.tile(core, first))
    if first:
        recorder.hold(_staged_wide(now))
    else:
        _fetch(now, "load")
    for tile in recorder.walk(tiles):
        now = Iteration(problem, recorder, tile)
        crossed = _transpose(now, _staged_wide(now), "inputBuffer", problem.computed_bytes)
        if (i := tile.iteration + 1) < tiles.count(core):
            _fetch(Iteration(problem, recorder, tiles.tile(core, i)), "load the next tile")
        _store_rows(now, *_fold_rows(now, crossed, template))
    return recorder.program()


def _transpose(now: Iteration, staged: Access, target: str, item: int) -> Access:
    """Channels become lanes, 16 at a time."""
    d, h, w = now.inputs
    elements = d * h * round_up(w, now.problem.block) * round_up(now.outputs[0], 16)
    crossed = now.put(target, elements * item, staged.useful or 0)
    now.vector("transpose", [staged], [crossed], Work("transpose", elements, item))
    return crossed


def _fold_rows(now: Iteration, crossed: Access, template: Access) -> tuple[Access, Access]:
    (n, od, oh, ow), item = now.outputs, now.problem.computed_bytes
    lanes, n16, o16 = VECTOR_BYTES // item, round_up(n, 16), round_up(ow, 16)
    rows, points, further = od * oh * o16, prod(now.outputs), prod(now.problem.widest) - 1
    values = now.put("maxBuffer", rows * n16 * item, points * item)
    indices = now.put("indicesBuffer", rows * lanes * 4, points * 4)
    mask = o16 * lanes // 8
    spent = dict(indicesUpdateBuffer=4 * lanes * ow, gtBuffer=mask, geBuffer=mask)
    scratch = [Access("scratch", name, size) for name, size in spent.items() if further]
    singly = now.problem.widest[2] * n16 * item // 32 > MOST_BLOCKS_A_STEP
    # Two more instructions for each further element make its indices.
    work = Work("add", (2 + (FOLD_INSTRUCTIONS + 2) * further) * od * oh * ow * lanes, item)
    label = "fold, one output at a time" if singly else "fold"
    now.vector(label, [crossed, template], [values, indices, *scratch], work)
    return values, indices


def _store_rows(now: Iteration, values: Access, indices: Access) -> None:
    copies, item = _copies(*now.outputs[:3]), now.problem.computed_bytes
    maxima = values._replace(buffer="maxQue")
    now.vector("transpose values", [values], [maxima], Work("transpose", values.size // item, item))
    if now.problem.dtype == "bfloat16":
        narrow = maxima._replace(useful=2 * prod(now.outputs))
        now.vector("narrow to bfloat16", [maxima], [narrow], Work("cast", maxima.size // 4, 4))
    now.store("y", maxima, copies)
    places = indices._replace(buffer="indicesQue")
    now.vector("transpose indices", [indices], [places], Work("transpose", places.size // 4, 4))
    now.store("indices", places, copies)


def transpose_buffers(
    inputs: int, crossed: int, values: int, indices: int, offsets: int, cast: int
) -> list[Allocation]:
    return [
        Allocation("inputQue", "UB", inputs, queue=True),
        Allocation("transInputBuf", "UB", crossed),
        Allocation("maxValueQue", "UB", values, queue=True),
        Allocation("argmaxQue", "UB", indices, queue=True),
        Allocation("deltaIndexBuf", "UB", offsets),
        Allocation("castQue", "UB", cast, queue=True),
    ]


def nc_transpose(problem: Problem, tiles: Grid, recorder: Recorder) -> Program:
    """Results leave from transInputBuf, which is no queue, so the kernel orders that by hand."""
    stored, turn = None, 0
    for tile in recorder.walk(tiles):
        now = Iteration(problem, recorder, tile, stored)
        now.load()
        crossed = _transpose(now, now.staged(), "transInputBuf", problem.item_bytes)
        values, indices, ready = _fold_outputs(now, crossed)
        now.store("y", values, after=ready)
        if problem.index_bytes == 4:
            stored = now.store("indices", indices)
        else:
            _store_wide_indices(now, tiles, indices, turn)
            turn += now.outputs[0]
    return recorder.program()


def _fold_outputs(now: Iteration, crossed: Access) -> tuple[Access, Access, int]:
    """The values and indices as they lie ready in transInputBuf, and the step that left them."""
    (n, *spatial), item, window = now.outputs, now.problem.item_bytes, prod(now.problem.widest)
    outputs, n16, lanes = prod(spatial), round_up(n, 16), now.problem.lanes
    offsets = now.put("deltaIndexBuf", VECTOR_BYTES * window, 0)
    now.vector("make the offsets", [], [offsets], Work("duplicate", lanes * window, item))
    best, winners = (
        now.put(name, outputs * n16 * item, outputs * n * item)
        for name in ("maxValueQue", "argmaxQue")
    )
    work = Work("add", FOLD_INSTRUCTIONS * window * outputs * lanes, item)
    now.vector("fold", [crossed, offsets], [best, winners], work)
    places = now.put("argmaxQue", outputs * n16 * 4, outputs * n * 4)
    widened = [Access("scratch", "transInputBuf", places.size)] * (item == 2)
    now.vector("add the origins", [winners], [places, *widened], Work("add", outputs * n16, 4))
    padded = n16 * round_up(outputs, 16)
    values = now.put("transInputBuf", padded * item, outputs * n * item)
    indices = now.put("transInputBuf", padded * 4, outputs * n * 4, offset=values.size)
    work = Work("transpose", 2 * padded, item)
    return values, indices, now.vector("transpose back", [best, places], [values, indices], work)


def _store_wide_indices(now: Iteration, tiles: Grid, indices: Access, turn: int) -> None:
    """Channel by channel through castQue. No flag closes the tile, which is the vendor's race."""
    (first, stop), *spatial = now.tile.box
    outputs = prod(now.outputs[1:])
    padded, step = round_up(outputs, 16), now.recorder.step
    # Only a slot's second use makes V wait for the values' store, so that round is always shown.
    slots = now.recorder.buffers["castQue"].slots
    for channel, repeats in elide(stop - first, keep=slots + 3):
        narrow = Access(
            "read", indices.buffer, 4 * padded, 0, indices.offset + 4 * padded * channel
        )
        wide = Access("write", "castQue", 8 * padded, turn + channel, useful=8 * outputs)
        work = Work("cast", padded, 4)
        step("V", "widen a channel's indices", [narrow, wide], work, repeats=repeats)
        box = ((first + channel, first + channel + repeats), *spatial)
        region = unmerge([cut.extents for cut in tiles.cuts], box)
        step("MTE3", "store indices", [wide.read("indices", region)], repeats=repeats)


def gather_registers(outputs: tuple[int, ...], lanes: int) -> int:
    """A register holds part of a row, or as many whole rows, planes or channels as fit."""
    if 2 * outputs[3] > lanes:
        return prod(outputs[:3]) * cdiv(outputs[3], lanes)
    axis = next((axis for axis in (2, 1) if 2 * prod(outputs[axis:]) > lanes), 0)
    return prod(outputs[:axis]) * cdiv(outputs[axis], lanes // max(prod(outputs[axis + 1 :]), 1))


def gather(problem: Problem, tiles: Grid, recorder: Recorder) -> Program:
    for tile in recorder.walk(tiles):
        now = Iteration(problem, recorder, tile)
        now.load()
        value_bytes, index_bytes = (prod(now.outputs) * width for width in problem.result_bytes)
        values = now.put("maxValueQue", value_bytes, value_bytes)
        indices = now.put("argmaxQue", index_bytes, index_bytes)
        gathers = gather_registers(now.outputs, problem.lanes) * prod(problem.widest)
        work = Work("gather", gathers * problem.lanes, problem.item_bytes)
        now.vector("gather and fold", [now.staged()], [values, indices], work)
        now.store("y", values)
        now.store("indices", indices)
    return recorder.program()
