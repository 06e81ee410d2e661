"""The steps of small_pool and para_pool: transpose, fold W, H and D, transpose back."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from npu_ops.core.boxes import extents, round_up
from npu_ops.core.chips import KIB, VECTOR_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Allocation, Program, Work
from npu_ops.core.tiles import Grid, Tile
from npu_ops.ops.pool.case import Problem

SMALL_LANES = 64
HIGH = 32 * KIB  # where mulWBuffer's upper half starts
SMALL_BUFFERS = (
    Allocation("inputQue", "UB", 32 * KIB, queue=True),
    Allocation("maxQue", "UB", 8 * KIB, queue=True),
    Allocation("indexQue", "UB", 8 * KIB, queue=True),
    Allocation("cmpMaskBuffer", "UB", 512),
    Allocation("cmpNanMaskBuffer", "UB", 512),
    Allocation("inputTransBuffer", "UB", 32 * KIB),
    Allocation("resetIndexBuf", "UB", 4 * KIB),
    Allocation("nextCmpBuffer", "UB", 4 * KIB),
    Allocation("mulWIdxBuffer", "UB", 32 * KIB),
    Allocation("mulWBuffer", "UB", 64 * KIB),
)
FOLD_INSTRUCTIONS = 6  # two comparisons, invert, or, and two selects for each further slice


def para_buffers(problem: Problem, elements: int) -> tuple[Allocation, ...]:
    widths = dict.fromkeys(("inputQue", "maxQue", "maxTransQue"), problem.item_bytes)
    widths |= {"maxIndexQue": 4, "maxIndexTransQue": problem.index_bytes}
    return tuple(
        Allocation(name, "UB", elements * width, queue=True) for name, width in widths.items()
    )


@dataclass(frozen=True)
class Iteration:
    """One tile's sizes, and the steps that the box kernels share."""

    problem: Problem
    recorder: Recorder
    tile: Tile
    after: int | None = None  # a step of an earlier tile that V waits for

    @property
    def outputs(self) -> tuple[int, ...]:
        """n, od, oh, ow."""
        return extents(self.tile.box)

    @property
    def inputs(self) -> tuple[int, ...]:
        """d, h, w."""
        return extents(self.problem.under(self.tile.box))[1:]

    def put(self, buffer: str, size: int, useful: int, offset: int = 0) -> Access:
        return Access("write", buffer, size, self.tile.iteration, offset, useful)

    def staged(self) -> Access:
        n, (d, h, w), item = self.outputs[0], self.inputs, self.problem.item_bytes
        size = n * d * h * round_up(w, self.problem.block) * item
        write = self.put("inputQue", size, n * d * h * w * item)
        return write._replace(tensor="x", region=self.tile.inputs["x"])

    def load(self, label: str = "load") -> None:
        work = Work("copy", 0, self.problem.item_bytes, self.copies(self.inputs[0]))
        self.recorder.step("MTE2", label, [self.staged()], work)

    def copies(self, planes: int) -> int:
        """The 950 moves a whole box with one instruction; before it, each plane takes one."""
        return 1 if self.problem.chip.family == "950" else self.outputs[0] * planes

    def vector(self, label: str, reads: list[Access], writes: list[Access], work: Work) -> int:
        accesses = [*map(Access.read, reads), *writes]
        return self.recorder.step("V", label, accesses, work, after=self.after)

    def further_slices(self, axis: int) -> int:
        """Slices that the windows along D, H or W fold in after their first."""
        span = self.tile.box[axis + 1]
        return self.problem.windows[axis].total(span) - (span[1] - span[0])

    def fold_work(self, axis: int, rows: int, item_bytes: int) -> Work:
        passes = 2 * self.outputs[axis + 1] + FOLD_INSTRUCTIONS * self.further_slices(axis)
        return Work("add", passes * rows * VECTOR_BYTES // item_bytes, item_bytes)

    def store(self, name: str, source: Access, copies: int = 0, after: int | None = None) -> int:
        read = source.read(name, self.tile.output)
        label = "store values" if name == "y" else "store indices"
        work = Work("copy", copies=copies or self.copies(self.outputs[1]))
        return self.recorder.step("MTE3", label, [read], work, after=after)


def _scratch(buffer: str, size: int, offset: int = 0) -> Access:
    return Access("scratch", buffer, size, offset=offset)


def _prefetching(
    problem: Problem, tiles: Grid, recorder: Recorder
) -> Iterator[tuple[Iteration, Iteration | None]]:
    """Each iteration with the next one, whose tile it fetches. The first tile is in place."""
    core, window = recorder.core, recorder.window
    stop = min(window.stop + 1, tiles.count(core))
    each = [Iteration(problem, recorder, tiles.tile(core, i)) for i in range(window.start, stop)]
    if window.start:
        recorder.hold(each[0].staged())
    else:
        each[0].load()
    for i, now, following in zip(window, each, [*each[1:], None], strict=False):
        recorder.iteration = i
        yield now, following


def small_pool(problem: Problem, tiles: Grid, recorder: Recorder) -> Program:
    if recorder.window.start == 0:
        zeros = [_scratch("resetIndexBuf", 4 * KIB)]
        recorder.step("V", "zero the index seeds", zeros, Work("duplicate", KIB, 4))
    for now, following in _prefetching(problem, tiles, recorder):
        n, (d, h, w) = now.outputs[0], now.inputs
        source, useful = now.staged(), 4 * n * d * h * w
        if problem.item_bytes == 2:
            wide = now.put("mulWBuffer", 2 * source.size, useful)
            now.vector("widen to float32", [source], [wide], Work("cast", wide.size // 4, 4))
            source = wide
        lanes = now.put("inputTransBuffer", VECTOR_BYTES * d * h * round_up(w, 8), useful)
        now.vector("transpose", [source], [lanes], Work("transpose", lanes.size // 4, 4))
        if following:
            following.load("load the next tile")
        _small_results(now, _small_folds(now, lanes, tiles.cuts[2].factor))
    return recorder.program()


def _small_folds(now: Iteration, lanes: Access, ho_factor: int) -> list[Access]:
    (n, od, oh, ow), (d, h, _) = now.outputs, now.inputs
    o8 = round_up(ow, 8)
    seeds = now.put("resetIndexBuf", VECTOR_BYTES * d * h, 0)
    now.vector("index seeds", [], [seeds], Work("duplicate", seeds.size // 4, 4))
    pair = [lanes, seeds]
    low, high = ("mulWBuffer", "mulWIdxBuffer", 0), ("inputTransBuffer", "mulWBuffer", HIGH)
    # The last fold keeps a full tile's pitch along H, even in a tail.
    folds = ((2, d * h, d * h * ow, low), (1, o8 * d, d * oh * ow, high))
    for axis, rows, kept, place in (*folds, (0, max(ho_factor, oh) * o8, od * oh * ow, low)):
        size, useful = VECTOR_BYTES * now.outputs[axis + 1] * rows, 4 * n * kept
        results = [now.put(place[0], size, useful), now.put(place[1], size, useful, place[2])]
        scratch = []
        if now.further_slices(axis):
            scratch = [_scratch(name, 8 * rows) for name in ("cmpMaskBuffer", "cmpNanMaskBuffer")]
            scratch += [_scratch("nextCmpBuffer", seeds.size)] * (axis == 2)
        now.vector(f"fold {'DHW'[axis]}", pair, results + scratch, now.fold_work(axis, rows, 4))
        pair = results
    return pair


def _small_results(now: Iteration, pair: list[Access]) -> None:
    (_, od, oh, ow), points, item = now.outputs, prod(now.outputs), now.problem.item_bytes
    o8, padded = round_up(ow, 8), round_up(ow, now.problem.block)
    size = VECTOR_BYTES * round_up(od * oh * o8, 16)
    indices, values, scratch = now.put("indexQue", size, 4 * points), size, []
    if item == 2:
        values = SMALL_LANES * item * od * oh * padded
        scratch = [_scratch("inputTransBuffer", size)]
        if o8 != padded:
            shifted = _scratch("inputTransBuffer", size, HIGH // 2)
            scratch = [_scratch("inputTransBuffer", 2 * values), shifted]
    maxima = now.put("maxQue", values, item * points)
    now.vector("transpose back", pair, [maxima, indices, *scratch], Work("transpose", size // 2, 4))
    now.store("y", maxima)
    now.store("indices", indices)


def para_pool(problem: Problem, tiles: Grid, recorder: Recorder) -> Program:
    item = problem.item_bytes
    lanes = VECTOR_BYTES // item
    plain, crossed = ("maxQue", "maxIndexQue"), ("maxTransQue", "maxIndexTransQue")

    def both(now: Iteration, names: tuple[str, str], rows: int, kept: int) -> list[Access]:
        return [
            now.put(name, lanes * rows * width, now.outputs[0] * kept * width)
            for name, width in zip(names, (item, 4), strict=True)
        ]

    for now, following in _prefetching(problem, tiles, recorder):
        (n, od, oh, ow), (d, h, w) = now.outputs, now.inputs
        rows, padded = d * h * round_up(w, problem.block), round_up(ow, problem.block)
        pair = both(now, plain, rows, d * h * w)[:1]
        now.vector("transpose", [now.staged()], pair, Work("transpose", lanes * rows, item))
        if following:
            following.load("load the next tile")
        for axis, names, rows, kept in (
            (2, crossed, d * h, d * h * ow),
            (1, plain, padded * d, d * oh * ow),
            (0, crossed, oh * padded, od * oh * ow),
        ):
            results = both(now, names, now.outputs[axis + 1] * rows, kept)
            now.vector(f"fold {'DHW'[axis]}", pair, results, now.fold_work(axis, rows, item))
            pair = results
        rows = round_up(od * oh * padded, 16)
        maxima, indices = results = both(now, plain, rows, od * oh * ow)
        now.vector("transpose back", pair, results, Work("transpose", 2 * lanes * rows, item))
        now.store("y", maxima)
        if problem.index_bytes == 8:
            wide = now.put("maxIndexTransQue", 8 * n * rows, 8 * prod(now.outputs))
            now.vector("widen indices to int64", [indices], [wide], Work("cast", n * rows, 4))
            indices = wide
        now.store("indices", indices)
    return recorder.program()
