"""The steps of big_kernel_regbase, where a core reduces whole windows or a strip of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

from npu_ops.core.boxes import Box, cdiv, flat_region, ravel, round_up, unravel
from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work
from npu_ops.core.tiles import Grid, Partition, Tile, cut
from npu_ops.ops.pool import point_steps
from npu_ops.ops.pool.case import Problem
from npu_ops.ops.pool.point_steps import ResultBatch, WindowChunks, loads, window_of

RESULTS = ("maxUBOutput", "indexUBOutput")
MIDDLES = ("resMidBuf", "indexMidBuf")


@dataclass(frozen=True)
class Strips:
    """Core c reduces strip c mod `sharers` of point c // `sharers`. Strip 0's core stores it."""

    problem: Problem
    points: int
    sharers: int

    @property
    def cores(self) -> int:
        return self.points * self.sharers

    @property
    def columns(self) -> int:
        return cdiv(self.problem.widest[2], self.sharers)

    def count(self, core: int) -> int:
        return 1

    def strip(self, core: int) -> Box:
        point, part = divmod(core, self.sharers)
        index = unravel(point, self.problem.output_shape)
        *rest, (start, stop) = self.problem.window(index)
        first = min(start + part * self.columns, stop)
        return (*rest, (first, min(first + self.columns, stop)))

    def tile(self, core: int, iteration: int) -> Tile:
        point, strip = core // self.sharers, self.strip(core)
        width = strip[-1][1] - strip[-1][0]
        output = flat_region(self.problem.output_shape, point, point + self.stored(core))
        staged = (strip,) if width and point < self.problem.points else ()
        box = ((point, point + 1),)
        return Tile(core, iteration, box, output, {"x": staged}, width < self.columns)

    def stored(self, core: int) -> int:
        return int(core % self.sharers == 0 and core // self.sharers < self.problem.points)

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        point = ravel(index, self.problem.output_shape)
        return (point * self.sharers + 1) * (point < self.points) - 1, point * 0

    def partitions(self) -> list[Partition]:
        places = (divmod(core, self.sharers) for core in range(self.cores))
        spans = [(point, point + (part == 0)) for point, part in places]
        region = partial(flat_region, self.problem.output_shape)
        return [Partition("element", self.problem.points, spans, True, region, True)]


def buffers(problem: Problem, room: int) -> tuple[Allocation, ...]:
    size = round_up(room * problem.item_bytes, BLOCK_BYTES)
    return (
        Allocation("inputQue", "UB", size, slots=2, queue=True),
        *point_steps.result_buffers(problem, RESULTS),
        *(Allocation(name, "UB", BLOCK_BYTES) for name in MIDDLES),
    )


def chunks_of(problem: Problem, width: int, room: int, is_shared: bool) -> WindowChunks:
    """Rows are packed without gaps, and only a plane is padded to a block."""
    (kd, kh, kw), (_, height, whole_row) = problem.widest, problem.inputs
    plane, planes = cut("HW", [kh, width], kh * width), room // round_up(kh * width, problem.block)
    if kd * kh * kw <= room and not is_shared:  # the planes' padding is not reckoned
        return WindowChunks((cut("D", [kd], kd), plane), problem.block)
    if (kh, width) == (height, whole_row):
        return WindowChunks((cut("DHW", (kd, kh, width), room),), 1)
    if planes:
        return WindowChunks((cut("D", [kd], planes), plane), problem.block)
    rows = cut("H", [kh], room // width or 1), cut("W", [width], min(width, room))
    return WindowChunks((cut("D", [kd], 1), *rows), 1)


def _reduce(batch: ResultBatch, tile: Tile, piece: Box, chunks: WindowChunks) -> int:
    """Fold the piece into the iteration's result slot, and return the step that last wrote it."""
    problem, step, slot = batch.problem, batch.recorder.step, batch.slots(batch.waiting)
    turn, done, width = tile.iteration * chunks.count, 0, problem.computed_bytes
    widths = zip(MIDDLES, problem.result_bytes, strict=True)
    pair = [Access("write", name, size) for name, size in widths]
    for label, write, work, repeats in loads(problem, piece, chunks, turn, bool(tile.inputs["x"])):
        if len(chunks.cuts) == 2:  # a copy for each plane
            plane = round_up(chunks.cuts[-1].length, chunks.block)
            work = work._replace(copies=write.size // problem.item_bytes // plane)
        step("MTE2", label, [write], work, repeats=repeats)
        read, work = point_steps.chunk_reduction(problem, write)
        step("V", "reduce", [read, *pair], work, after=batch.stored, repeats=repeats)
        reads = map(Access.read, [*pair, *(slot if write.turn > turn else ())])
        work = Work("add", VECTOR_BYTES // width, width)
        done = step("V", "keep the result", [*reads, *slot], work, repeats=repeats)
    return done


def alone(problem: Problem, tiles: Grid, room: int, recorder: Recorder) -> Program:
    chunks = chunks_of(problem, problem.widest[2], room, is_shared=False)
    batch = ResultBatch(problem, RESULTS, recorder)
    for tile in recorder.walk(tiles):
        if not batch.waiting and prod(problem.widest) > room:
            batch.reset(problem.index_bytes)
        batch.store_if_due(tiles, tile, _reduce(batch, tile, window_of(problem, tile), chunks))
    return recorder.program()


def shared(strips: Strips, room: int, recorder: Recorder) -> Program:
    problem, core = strips.problem, recorder.core
    tile, strip = strips.tile(core, 0), strips.strip(core)
    starts = 0, round_up(strips.cores * problem.item_bytes, BLOCK_BYTES)

    def places(first: int, count: int) -> list[Access]:
        """In the workspace: every core's value, then from a block's edge every core's index."""
        return [
            Access("write", "workspace", count * size, 0, start + first * size)
            for start, size in zip(starts, problem.result_bytes, strict=True)
        ]

    batch = ResultBatch(problem, RESULTS, recorder)
    done, slot = batch.reset(problem.index_bytes), batch.slots(0)
    if width := strip[-1][1] - strip[-1][0]:
        done = _reduce(batch, tile, strip, chunks_of(problem, width, room, is_shared=True))
    accesses = [*map(Access.read, slot), *places(core, 1)]
    stored = recorder.step("MTE3", "store the strip's pair", accesses, Work(copies=2), after=done)
    recorder.step("S", "wait for all cores", barrier="all")
    if core % strips.sharers == 0:
        others = places(core + 1, strips.sharers - 1)
        recorder.hold(*others)
        recorder.step("S", "fold the other strips' pairs", map(Access.read, [*slot, *others]))
        won = recorder.step("S", "write the winner", slot, after=stored)
        recorder.step("MTE3", "store the value", [slot[0].read("y", tile.output)], after=won)
        recorder.step("MTE3", "store the index", [slot[1].read("indices", tile.output)])
    return recorder.program()
