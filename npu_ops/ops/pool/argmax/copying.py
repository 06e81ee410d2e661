"""ksize_one: where a window is one element, the values are a copy and the indices a ramp."""

from functools import partial
from math import prod

from npu_ops.core.assignment import launched
from npu_ops.core.boxes import cdiv, flat_region, round_down, round_up
from npu_ops.core.chips import BLOCK_BYTES, KIB
from npu_ops.core.decisions import Draft, Fields, NoTiling
from npu_ops.core.errors import MAX_TILES, CaseError
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work
from npu_ops.core.tiles import FlatTiles
from npu_ops.core.tiling import Tiling
from npu_ops.ops.pool.case import Problem

LEAST_SHARE = 1024  # elements of a core


def ksize_one_capable(problem: Problem, draft: Draft) -> bool:
    window = prod(problem.widest)
    return draft.test("ksize_one.window", "A window is one element", window == 1, K=window)


def ksize_one(problem: Problem, fields: Fields, draft: Draft) -> Tiling:
    if problem.points >= MAX_TILES:
        raise CaseError(f"{problem.points:.3g} outputs is past the limit of 2^62")
    length, share = _factors(problem, fields, draft)
    rule = "ceil(outputs / blockFactor)"
    used = fields.derive("usedCoreNum", cdiv(problem.points, share), rule, least=1)
    rule = "outputs - (usedCoreNum - 1) * blockFactor, the last core's elements"
    rest = fields.derive("tailBlockFactor", problem.points - (used - 1) * share, rule)
    usual = _walk(fields, length, share, "blockFactor", "coreLoop", "tailUbFactor")
    last = _walk(fields, length, rest, "tailBlockFactor", "tailCoreLoop", "tailCoreTailUbFactor")
    walks = [last if core == used - 1 else usual for core in launched(used)]
    spans = tuple((core * share, core * share + size) for core, (_, size) in enumerate(walks))
    counts = tuple(loops for loops, _ in walks)
    tiles = FlatTiles(problem.output_shape, spans, counts, length, problem.reads)
    allocations = []
    for name, field, width in (
        ("dataQueue", "inputBufferSize", problem.item_bytes),
        ("argmaxQue", "argmaxBufferSize", problem.index_bytes),
    ):
        rule = f"ubFactor * {width} bytes, up to a block"
        size = fields.derive(field, round_up(length * width, BLOCK_BYTES), rule, least=0)
        allocations.append(Allocation(name, "UB", size, slots=2, queue=True))
    return Tiling(
        key=700001,
        tiles=tiles,
        loops=(
            f"for tile in range({tiles.count(0)}):  # of up to {length} consecutive elements",
            "    load the values, and store them untouched",
            "    write a ramp of indices, and store it for each channel in the tile",
        ),
        why_idle=f"A core takes {share:,} elements, and there are {problem.points:,}.",
        allocations=allocations,
        record=partial(record, problem, tiles),
    )


def _factors(problem: Problem, fields: Fields, draft: Draft) -> tuple[int, int]:
    """Elements in a tile, and elements for a core."""
    channel, ub = prod(problem.outputs), problem.chip.ub_bytes
    each = 2 * (problem.item_bytes + problem.index_bytes)
    length = round_down((ub - KIB) // each, problem.block)
    if length < 1 and "ubFactor" not in fields.given:
        raise NoTiling(
            "no_room",
            f"UB has {ub} bytes, and ksize_one's smallest tile needs {KIB + each * problem.block}."
            f" The vendor's tiler would go on to divide by a ubFactor of {length}.",
        )
    rule = f"(UB - 1024) // {each} bytes for two values and two indices, down to a block"
    if channel <= length:
        length, rule = round_down(length, channel), f"{rule}, then down to whole channels"
    length = fields.derive("ubFactor", length, rule, least=1)
    even = cdiv(problem.points, problem.chip.vector_cores)
    share = max(round_up(even, 512 // problem.item_bytes), LEAST_SHARE)
    rule = "ceil(outputs / cores) up to 512 bytes, and 1024 at the least"
    if channel <= length:
        share, rule = round_up(share, channel), f"{rule}, then up to whole channels"
    share = fields.derive("blockFactor", share, rule, least=1)
    for name, value, repeated in (
        ("ubFactor", length, length < min(share, problem.points)),
        ("blockFactor", share, share < problem.points),
    ):
        if channel <= length and value % channel and repeated:
            message = (
                f"{name} is {value}, which ends {value % channel} elements into a channel of"
                f" {channel}. Where a channel fits a tile, the kernel stores indices only for whole"
                " channels."
            )
            draft.find("split_channel", "error", message, field=name)
    return length, share


def _walk(
    fields: Fields, length: int, size: int, size_name: str, loops_name: str, tail_name: str
) -> tuple[int, int]:
    """A core's tiles, and the elements in them."""
    rule = f"ceil({size_name} / ubFactor)"
    loops = fields.derive(loops_name, max(cdiv(size, length), 0), rule, least=0)
    rule = f"{size_name} - ({loops_name} - 1) * ubFactor"
    tail = fields.derive(tail_name, size - (loops - 1) * length, rule)
    if not loops:
        return 0, 0
    return loops - (tail < 1), (loops - 1) * length + max(tail, 0)


def record(problem: Problem, tiles: FlatTiles, recorder: Recorder) -> Program:
    """The values pass straight from MTE2 to MTE3; V only makes indices."""
    channel, turn = prod(problem.outputs), recorder.window.start
    for tile in recorder.walk(tiles):
        ((start, stop),) = tile.box
        values = Access("write", "dataQueue", (stop - start) * problem.item_bytes, tile.iteration)
        recorder.step("MTE2", "load", [values._replace(tensor="x", region=tile.output)])
        recorder.step("MTE3", "store values", [values.read("y", tile.output)])
        edge = stop if channel <= tiles.length else min(round_up(start + 1, channel), stop)
        for first, end in ((start, edge), (edge, stop))[: 1 + (edge < stop)]:
            length = channel if channel <= tiles.length else end - first
            ramp = Access("write", "argmaxQue", length * problem.index_bytes, turn)
            work = Work("duplicate", length, problem.index_bytes)
            recorder.step("V", "write the ramp", [ramp], work)
            source = ramp.read("indices", flat_region(tiles.shape, first, end))
            recorder.step("MTE3", "store indices", [source], repeats=cdiv(end - first, length))
            turn += 1
    return recorder.program()
