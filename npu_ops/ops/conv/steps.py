"""What the pipes do for each tile: fill L1, feed L0A and L0B, multiply, and write out.

These are the steps that all the kernels share. Each chip family's `steps` adds its own.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from math import prod
from typing import Literal

from npu_ops.core.boxes import Span, cdiv, extents, size
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Pipe, Program, Work
from npu_ops.core.words import count, span
from npu_ops.ops.conv.buffers import BIAS, INPUT, TABLE, WEIGHT, A, B, C
from npu_ops.ops.conv.cube import SUM_BYTES, up16
from npu_ops.ops.conv.nest import Nest
from npu_ops.ops.conv.tiles import ConvTiles

SHOWN_K_STEPS = 8


def record(steps_of: Callable[[Recorder], "TileSteps"], recorder: Recorder) -> Program:
    last_multiply = None
    for iteration in recorder.window:
        recorder.iteration = iteration
        tile = steps_of(recorder)
        if iteration == recorder.window.start:
            tile.hold()
        last_multiply = tile.record(last_multiply)
    return recorder.program()


def k_runs(nest: Nest) -> list[range]:
    """The K loop in runs, each recorded as its last step, so that steps stay few at any size.

    Both ends of the loop and the start of each operand's first chunks are single steps. Runs are
    of odd length, so that ping-pong slots keep alternating.
    """
    steps, periods = nest.k_steps, (nest.input_chunks.period, nest.weight_chunks.period)
    single = {*range(4 if steps > SHOWN_K_STEPS else steps), steps - 2, steps - 1}
    single |= {period * chunk for period in periods for chunk in (1, 2)}
    edges = {edge for step in single if 0 <= step < steps for edge in (step, step + 1)}
    edges |= {start + 1 for start, stop in pairwise(sorted(edges)) if (stop - start) % 2 == 0}
    return [range(*ends) for ends in pairwise(sorted(edges))]


class TileSteps:
    """The steps of one output tile. A load is named by its ordinal among the tile's loads."""

    def __init__(self, tiles: ConvTiles, recorder: Recorder, ahead: int = 0) -> None:
        self.tiles, self.recorder, self.iteration = tiles, recorder, recorder.iteration + ahead
        self.share, turn = tiles.share(recorder.core, self.iteration)
        self.spot = spot = tiles.nest.spot(self.share, turn)
        self.nest = nest = tiles.nest.of_pack(spot.pack)
        self.cube, self.runs = nest.cube, k_runs(nest)
        self.items, _, _, self.n, self.rows, self.positions = extents(spot.box)
        self.m = self.items * self.rows * self.positions
        self.m16 = nest.multiplied(self.items, self.rows, self.positions)
        self.chunks = {INPUT: nest.input_chunks}
        if not nest.bypass:
            self.chunks[WEIGHT] = nest.weight_chunks
        self.stale = {INPUT: spot.input_stale, WEIGHT: spot.weight_stale}
        self.slots = {name: recorder.buffers[name].slots for name in self.chunks}
        self.prefetched: tuple[str, ...] = ()  # whose next chunk is loaded while this one is used
        self.kept = (A if nest.n_first else B) if nest.keeps_l0 and not spot.opens_line else None
        self.previous_multiply: int | None = None
        self._loads: dict[tuple[str, int], list[Access]] = {}

    def hold(self) -> None:
        """Declare what earlier tiles left for this one."""
        for name, chunks in self.chunks.items():
            if chunks.loads == 1 and not self.stale[name]:
                self.recorder.hold(*self.load(name, 0))
        if self.nest.bias_full and not self.spot.opens_pack:
            self.recorder.hold(self.bias_in_l1())
        if self.kept:
            self.recorder.hold(self._a_tile(0) if self.kept == A else self._b_tile(0))

    def record(self, previous_multiply: int | None) -> int | None:
        """Return the last multiply if the next tile's first load must wait for it."""
        self.previous_multiply = previous_multiply
        self.open()
        for name in self.prefetched:
            self.fill(name, 0, 1)
        loads = sorted(self._loads_due())
        for run in self.runs:
            for times, name, ordinal, due in loads:
                if due in run:
                    self.fill(name, ordinal, times)
            multiply = self._k_step(run[-1], run.stop - run.start)
        self.write_out()
        return multiply if self.nest.bypass else None

    def step(
        self,
        pipe: Pipe,
        label: str,
        accesses: list[Access],
        work: Work | None = None,
        repeats: int = 1,
        barrier: Literal["pipe"] | None = None,
    ) -> int:
        after, work = None, work or self.work("copy")
        if pipe == "MTE2":
            after, self.previous_multiply = self.previous_multiply, None
        return self.recorder.step(
            pipe, label, accesses, work, after=after, repeats=repeats, barrier=barrier
        )

    def work(self, kind: str, elements: int = 0) -> Work:
        return Work(kind, elements, self.cube.item_bytes)

    def open(self) -> None:
        """What comes before the K loop."""
        if self.cube.bias_bytes:
            if self.spot.opens_pack or not self.nest.bias_full:
                self.step("MTE2", "load bias", [self.bias_in_l1()])
            self.move_bias()

    def per_channel(self, buffer: str, tensor: str, each: int, full: bool) -> Access:
        """The biases or scales in L1: the whole share's, or this tile's."""
        span = self.cube.channels(self.spot.pack, self.share.channel if full else self.spot.n)
        channels, turn = span[1] - span[0], 0 if full else self.iteration
        held = up16(channels) * each
        return Access("write", buffer, held, turn, 0, channels * each, tensor, ((span,),))

    def bias_in_l1(self) -> Access:
        return self.per_channel(BIAS, "bias", self.cube.bias_bytes, self.nest.bias_full)

    def _bias_in_table(self) -> Access:
        held = SUM_BYTES * up16(self.n)
        return Access("write", TABLE, held, self.iteration, useful=SUM_BYTES * self.n)

    def move_bias(self) -> None:
        self.step("MTE1", "bias to its table", [self.bias_in_l1().read(), self._bias_in_table()])

    def seed(self) -> Access:
        """Where the first multiply finds the bias."""
        return self._bias_in_table().read()

    def _loads_due(self) -> Iterator[tuple[int, str, int, int]]:
        """(times, operand, ordinal, K step). A chunk that no recorded step reads joins the next."""
        for name, chunks in self.chunks.items():
            if chunks.loads > 1 or self.stale[name]:
                read = sorted({run[-1] // chunks.period for run in self.runs})
                ahead = name in self.prefetched
                for previous, ordinal in pairwise([-1, *read]):
                    yield ordinal - previous, name, ordinal, (ordinal - ahead) * chunks.period

    def load(self, name: str, ordinal: int) -> list[Access]:
        """The writes to L1 of one chunk."""
        if (name, ordinal) not in self._loads:
            chunks, spot = self.chunks[name], self.spot
            blocks = spot.input_blocks if name == INPUT else spot.weight_blocks
            turn = blocks if chunks.loads == 1 else self.iteration * chunks.loads + ordinal
            start = ordinal * chunks.period * self.nest.k_l0
            columns = start, min(start + chunks.length, self.cube.k)
            build = self.input_chunk if name == INPUT else self._weight_chunk
            self._loads[name, ordinal] = build(columns, turn)
        return self._loads[name, ordinal]

    def chunk_name(self, name: str, ordinal: int) -> str:
        return name + (f" chunk {ordinal}" if self.chunks[name].loads > 1 else "")

    def fill(self, name: str, ordinal: int, repeats: int) -> None:
        verb = "prefetch" if name in self.prefetched and ordinal else "load"
        if accesses := self.load(name, ordinal):
            label = f"{verb} {self.chunk_name(name, ordinal)}"
            self.step("MTE2", label, accesses, repeats=repeats)

    def _contents(self, k: Span) -> tuple[Span, tuple[Span, Span] | None]:
        """The planes that some columns of K touch, and their piece of the window, if it is cut.

        K then runs through a chunk's worth of planes, the pieces down, and the pieces across.
        """
        nest, cube = self.nest, self.cube
        if not nest.piece:
            return (k[0] // cube.plane_k, cdiv(k[1], cube.plane_k)), None
        group, within = divmod(k[0], nest.chunk_planes * cube.plane_k)
        first = group * nest.chunk_planes
        stop = min(first + nest.chunk_planes, cube.planes)
        (kh, kw), piece = nest.piece, within // ((stop - first) * nest.piece_k)
        down, across = divmod(piece, cube.shape.kernel[2] // kw)
        return (first, stop), ((down * kh, down * kh + kh), (across * kw, across * kw + kw))

    def input_chunk(self, columns: Span, turn: int) -> list[Access]:
        """Planes in the depth padding are filled and not read. Nothing, if all is padding."""
        nest, cube, block = self.nest, self.cube, self.spot.block
        (first, _), taps = self._contents(columns)
        stop = min(first + nest.chunk_planes, cube.planes)
        area = held = self.items * prod(extents(nest.area(block, taps)))
        *_, rows, positions = extents(block)
        if nest.staging == "positions":
            area, held = positions, up16(positions)
        elif nest.staging == "unfolded":
            window = nest.piece_k // cube.c0
            area, held = window * rows * positions, window * rows * up16(positions)
        plane, real = held * cube.c0 * cube.item_bytes, cube.real_planes(self.spot.depth)
        start, end = max(first, real[0]), min(stop, real[1])
        if not plane or start >= end:
            return []
        region = self.tiles.input_region(block, (start, end), taps)
        channels = cube.real_columns(start * cube.plane_k, end * cube.plane_k)
        useful = channels // prod(cube.shape.kernel[1:]) * area * cube.item_bytes
        offset = (start - first) * plane
        read = Access("write", INPUT, (end - start) * plane, turn, offset, useful, "x", region)
        before = Access("write", INPUT, offset, turn, useful=0)
        after = Access("write", INPUT, (stop - end) * plane, turn, (end - first) * plane, 0)
        return [access for access in (before, read, after) if access.size]

    def weights(
        self, buffer: str, k: Span, n: Span, width: int, turn: int, load: bool = True
    ) -> Access:
        """Some of the weight in a buffer. A `load` brings it from global memory."""
        cube = self.cube
        groups = cube.inputs // cube.shape.group_inputs
        useful = cube.real_columns(*k) * (n[1] - n[0]) // groups * cube.item_bytes
        held = (k[1] - k[0]) * width * cube.item_bytes
        if not load:
            return Access("write", buffer, held, turn, 0, useful)
        region = self.tiles.weight_region(self.spot.pack, n, *self._contents(k))
        return Access("write", buffer, held, turn, 0, useful, "weight", region)

    def _weight_chunk(self, columns: Span, turn: int) -> list[Access]:
        n = self.spot.block.channel
        return [self.weights(WEIGHT, columns, n, self.nest.weight_width(n), turn)]

    def _in_l1(self, name: str, step: int) -> list[Access]:
        return [access.read() for access in self.load(name, step // self.chunks[name].period)]

    def sums(self) -> Access:
        held, useful = SUM_BYTES * self.m16 * up16(self.n), SUM_BYTES * self.m * self.n
        return Access("write", C, held, self.iteration, useful=useful)

    def _k_span(self, step: int) -> Span:
        return step * self.nest.k_l0, min((step + 1) * self.nest.k_l0, self.cube.k)

    def _a_tile(self, step: int) -> Access:
        k, each = self._k_span(step), self.cube.item_bytes
        real = any(access.useful for access in self.load(INPUT, step // self.chunks[INPUT].period))
        useful = self.m * self.cube.real_columns(*k) * each * real
        return Access("write", A, self.m16 * (k[1] - k[0]) * each, step, useful=useful)

    def _b_tile(self, step: int) -> Access:
        k = self._k_span(step)
        return self.weights(B, k, self.spot.n, up16(self.n), step, load=self.nest.bypass)

    def _k_step(self, step: int, repeats: int) -> int:
        nest, n16, k = self.nest, up16(self.n), self._k_span(step)
        depth, where = k[1] - k[0], f"k {span(*k)}"
        staged, a, b = self._in_l1(INPUT, step), self._a_tile(step), self._b_tile(step)
        each = 1 if nest.stacked else self.items  # instructions, one for each batch item
        if self.kept != A:
            verb = {"positions": "transpose", "unfolded": "copy"}.get(nest.staging, "unfold")
            label = f"{verb} {where}" if staged else f"fill {where} with padding"
            work = Work(verb, self.m16 * depth, self.cube.item_bytes, each)
            self.step("MTE1", label, [*staged, a], work, repeats)
        if nest.bypass:
            self.step("MTE2", f"load weight {where} past L1", [b], repeats=repeats)
        elif self.kept != B:
            accesses = [*self._in_l1(WEIGHT, step), b]
            self.step("MTE1", f"move weight {where}", accesses, repeats=repeats)
        sums = self.sums()
        start = [sums.read()] if step else [self.seed()] * bool(self.cube.bias_bytes)
        label = f"multiply {self.m16 // each} x {depth} x {n16}" + f", {each} times" * (each > 1)
        work = self.work("mmad", self.m16 * depth * n16)
        return self.step("M", label, [a.read(), b.read(), *start, sums], work, repeats)

    def stored(self, source: Access) -> tuple[str, Access]:
        """How many outputs the tile has, in words, and the read that stores them."""
        region = self.tiles.output_region(self.spot.box)
        return count(size(region), "output"), source.read("y", region)

    @property
    def fix_work(self) -> Work:
        return Work("copy", self.m * up16(self.n), self.tiles.out_bytes)

    def write_out(self) -> None:
        outputs, read = self.stored(self.sums())
        self.step("FIX", f"store {outputs}", [read], self.fix_work)
