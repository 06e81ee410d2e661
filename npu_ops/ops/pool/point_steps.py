"""The steps of big_pool and big_kernel: a window is cut into chunks that are reduced in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import Box, Region, cdiv, extents, flat_region, round_up, unmerge, unravel
from npu_ops.core.chips import VECTOR_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work, elide
from npu_ops.core.tiles import Cut, Grid, Tile, cut
from npu_ops.ops.pool.case import Problem

CHUNK = 10240  # elements of big_pool's input buffer
MASK_BYTES = 2560
RESULT_SLOTS = 1024  # points that big_kernel gathers for one store
RESULTS = ("outputUB", "indicesUB")


@dataclass(frozen=True)
class WindowChunks:
    """A window's pieces, in memory order. The last cut's piece is a run, padded to a block."""

    cuts: tuple[Cut, ...]
    block: int

    @property
    def count(self) -> int:
        return prod(each.outer for each in self.cuts)

    def box(self, index: int) -> Box:
        return tuple(map(Cut.span, self.cuts, unravel(index, [each.outer for each in self.cuts])))

    def padded(self, index: int) -> int:
        *runs, length = extents(self.box(index))
        return prod(runs) * round_up(length, self.block)

    def region(self, index: int, window: Box) -> Region:
        parts = unmerge([each.extents for each in self.cuts], self.box(index))
        origin = [start for start, _ in window[-3:]]
        return tuple(
            (*window[:-3], *((at + a, at + b) for at, (a, b) in zip(origin, part, strict=True)))
            for part in parts
        )


def row_chunks(window: Sequence[int], room: int, block: int) -> WindowChunks:
    """Whole planes if one fits, else whole rows, else pieces of a row."""
    kd, kh, kw = window
    rows = room // round_up(kw, block)
    factors = (rows // kh or 1, min(rows, kh) or 1, kw if rows else room)
    return WindowChunks(tuple(map(cut, "DHW", ([kd], [kh], [kw]), factors)), block)


def big_pool_chunks(problem: Problem, window: Sequence[int]) -> WindowChunks:
    """A window that spans whole rows, or whole planes, is contiguous and needs less padding."""
    (kd, kh, kw), (_, height, width) = window, problem.inputs
    if kw != width:
        return row_chunks(window, CHUNK, problem.block)
    if kh == height:
        return WindowChunks((cut("DHW", window, CHUNK),), problem.block)
    planes = CHUNK // round_up(kh * kw, problem.block)
    cuts = cut("D", [kd], planes or 1), cut("HW", [kh, kw], kh * kw if planes else CHUNK)
    return WindowChunks(cuts, problem.block)


def big_pool_buffers(problem: Problem) -> tuple[Allocation, ...]:
    return (
        Allocation("inputQue", "UB", CHUNK * problem.item_bytes, queue=True),
        Allocation("inputCastUB", "UB", CHUNK * 4),
        Allocation("maxUB", "UB", 256),
        Allocation("indicesInitUB", "UB", CHUNK * 4),
        Allocation("reduceWorkLocalUB", "UB", 2560),
        Allocation("maskNanUB", "UB", MASK_BYTES),
        Allocation("nanMaxIndexUB", "UB", 256),
    )


def result_buffers(problem: Problem, names: tuple[str, str]) -> list[Allocation]:
    widths = zip(names, problem.result_bytes, strict=True)
    return [Allocation(name, "UB", RESULT_SLOTS * size) for name, size in widths]


def big_kernel_buffers(problem: Problem, room: int) -> tuple[Allocation, ...]:
    queue = Allocation("inputQue", "UB", room * problem.item_bytes, slots=2, queue=True)
    return queue, *result_buffers(problem, RESULTS)


class ResultBatch:
    """The two buffers in which a kernel gathers values and indices, to store them together."""

    def __init__(self, problem: Problem, names: tuple[str, str], recorder: Recorder) -> None:
        self.problem, self.names, self.recorder = problem, names, recorder
        self.stored: int | None = None  # the last step of the last batch's store
        if self.waiting:
            recorder.hold(*self.slots(0, self.waiting))

    @property
    def waiting(self) -> int:
        """How many results of earlier iterations are not yet stored."""
        return self.recorder.iteration % RESULT_SLOTS

    def slots(self, first: int, count: int = 1) -> list[Access]:
        widths = zip(self.names, self.problem.result_bytes, strict=True)
        return [Access("write", name, count * size, 0, first * size) for name, size in widths]

    def reset(self, index_bytes: int) -> int:
        widths = zip(self.names, (self.problem.item_bytes, index_bytes), strict=True)
        spent = [Access("scratch", name, RESULT_SLOTS * size) for name, size in widths]
        work = Work("duplicate", 2 * RESULT_SLOTS, self.problem.item_bytes)
        return self.recorder.step("V", "reset the results", spent, work, after=self.stored)

    def store_if_due(self, tiles: Grid, tile: Tile, reduced: int) -> None:
        """A full batch is stored, and so is a core's last."""
        count, stop, step = self.waiting + 1, tile.box[0][1], self.recorder.step
        if count == RESULT_SLOTS or tile.iteration == tiles.count(tile.core) - 1:
            region = flat_region(self.problem.output_shape, stop - count, stop)
            values, indices = self.slots(0, count)
            step("MTE3", "store values", [values.read("y", region)], after=reduced)
            self.stored = step("MTE3", "store indices", [indices.read("indices", region)])


class _Load(NamedTuple):
    label: str
    write: Access
    work: Work
    repeats: int


def window_of(problem: Problem, tile: Tile) -> Box:
    """Also for a point past the output's end, which only a user's tiling reaches."""
    return problem.window(unravel(tile.box[0][0], problem.output_shape))


def loads(
    problem: Problem, window: Box, chunks: WindowChunks, first_turn: int, inside: bool
) -> Iterator[_Load]:
    """A window's chunks. One that is not `inside` the tensor is loaded, but names no elements."""
    item = problem.item_bytes
    for index, repeats in elide(chunks.count, keep=4):
        shape = extents(chunks.box(index))
        region = chunks.region(index, window) if inside else ()
        size, useful = chunks.padded(index) * item, prod(shape) * item
        write = Access("write", "inputQue", size, first_turn + index, 0, useful, "x", region)
        label = f"load chunk {index + 1} of {chunks.count}" if chunks.count > 1 else "load"
        yield _Load(label, write, Work("copy", 0, item, prod(shape[:-2])), repeats)


def big_pool(problem: Problem, tiles: Grid, bound: Sequence[int], recorder: Recorder) -> Program:
    """The scalar unit issues each load, so a load waits for the scalar step before it."""
    d, h, w = bound
    length = min(CHUNK, d * h * round_up(w, problem.block))
    ramp = Access("write", "indicesInitUB", 4 * length, useful=0)
    if recorder.window.start:
        recorder.hold(ramp)
    else:
        head = ramp._replace(size=32)
        begun = recorder.step("S", "start the position ramp", [head])
        accesses = [head.read(), ramp]
        recorder.step("V", "extend the ramp", accesses, Work("add", length, 4), after=begun)
    scalar, stored, turn = None, None, recorder.window.start
    for tile in recorder.walk(tiles):
        window = window_of(problem, tile)
        chunks = big_pool_chunks(problem, extents(window)[-3:])
        for label, write, work, repeats in loads(problem, window, chunks, turn, bool(tile.output)):
            recorder.step("MTE2", label, [write], work, after=scalar, repeats=repeats)
            ready, scalar = _reduce_chunk(problem, recorder, write, repeats)
        turn += chunks.count
        if chunks.count > 1:
            winner = Access("write", "maxUB", problem.computed_bytes)
            ready = recorder.step("S", "write the winner", [winner], after=stored)
        scalar, stored = _store_point(problem, recorder, tile, ready)
    return recorder.program()


def _reduce_chunk(
    problem: Problem, recorder: Recorder, chunk: Access, repeats: int
) -> tuple[int, int]:
    """Returns the last vector step, and the scalar step that reads its result."""
    elements, item = chunk.size // problem.item_bytes, problem.item_bytes
    cast = Access("write", "inputCastUB", 4 * elements, useful=(chunk.useful or 0) * 4 // item)
    if problem.dtype == "bfloat16":
        work = Work("cast", elements, 4)
        recorder.step("V", "widen to float32", [chunk.read(), cast], work, repeats=repeats)
        chunk, item = cast, 4

    def reduce(label: str, source: Access, target: str, width: int, then: str) -> tuple[int, int]:
        pair = Access("write", target, 2 * width)
        # The reduction leaves a value and a position for each 256 bytes, and then reduces those.
        partials = round_up(2 * width * cdiv(source.size, 256), 32)
        accesses = [source.read(), Access("scratch", "reduceWorkLocalUB", partials), pair]
        done = recorder.step("V", label, accesses, Work("reduce", elements, width), repeats=repeats)
        return done, recorder.step("S", then, [pair.read()], after=done, repeats=repeats)

    done, scalar = reduce("reduce", chunk, "maxUB", item, "read the maximum and its position")
    if not problem.nan_path:
        return done, scalar
    mask = Access("scratch", "maskNanUB", round_up(elements, 256) // 8)
    accesses = [chunk.read(), Access("read", "indicesInitUB", cast.size), mask, cast]
    work = Work("add", 3 * elements, 4)
    recorder.step("V", "mark the NaNs' positions", accesses, work, after=scalar, repeats=repeats)
    return reduce("find the last NaN", cast, "nanMaxIndexUB", 4, "read the NaN's position")


def _store_point(problem: Problem, recorder: Recorder, tile: Tile, ready: int) -> tuple[int, int]:
    """Store the value that step `ready` left. Returns the last scalar step and the last store."""
    value = Access("write", "maxUB", problem.item_bytes)
    if problem.dtype == "bfloat16":
        accesses = [Access("read", "maxUB", 4), value]
        work = Work("cast", 1, 4)
        ready = recorder.step("V", "narrow to bfloat16", accesses, work, barrier="all")
    source = value.read("y", tile.output)
    stored = recorder.step("MTE3", "store the value", [source], after=ready)
    index = Access("write", "nanMaxIndexUB", 4, offset=128)
    scalar = recorder.step("S", "write the index", [index], after=stored)
    source = index.read("indices", tile.output)
    return scalar, recorder.step("MTE3", "store the index", [source], after=scalar)


def chunk_reduction(problem: Problem, chunk: Access) -> tuple[Access, Work]:
    """The read of a loaded chunk in whole registers, and the work of reducing it."""
    width = problem.computed_bytes
    elements = round_up(chunk.size // problem.item_bytes, VECTOR_BYTES // width)
    read = chunk.read()._replace(size=elements * problem.item_bytes)
    return read, Work("add", 3 * elements, width)


def big_kernel(problem: Problem, tiles: Grid, room: int, recorder: Recorder) -> Program:
    batch, turn, reduced = ResultBatch(problem, RESULTS, recorder), None, 0
    for tile in recorder.walk(tiles):
        window, results = window_of(problem, tile), batch.slots(batch.waiting)
        chunks = row_chunks(extents(window)[-3:], room, problem.block)
        # Exact where earlier windows had as many chunks; else only the slot's number may differ.
        turn = tile.iteration * chunks.count if turn is None else turn
        if not batch.waiting:  # the vendor resets as many bytes of indices as of values
            batch.reset(index_bytes=problem.item_bytes)
        for label, write, work, repeats in loads(problem, window, chunks, turn, bool(tile.output)):
            recorder.step("MTE2", label, [write], work, repeats=repeats)
            read, work = chunk_reduction(problem, write)
            so_far = [result.read() for result in results if write.turn > turn]
            reduced = recorder.step("V", "reduce", [read, *results, *so_far], work, repeats=repeats)
        turn += chunks.count
        batch.store_if_due(tiles, tile, reduced)
    return recorder.program()
