"""What the pipes do for each tile: fill L1, feed L0A and L0B, multiply, and write out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Literal

from npu_ops.core.boxes import Span, cdiv, round_up, size
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Flag, Pipe, Program, Work
from npu_ops.core.words import count, span
from npu_ops.ops.conv import buffers
from npu_ops.ops.conv.buffers import BIAS, INPUT, TABLE, WEIGHT, A, B, C, VectorExit
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import Chunks, Nest
from npu_ops.ops.conv.tiles import ConvTiles

SHOWN_K_STEPS = 8


@dataclass(frozen=True, kw_only=True)
class Kernel:
    tiles: ConvTiles
    library: bool
    out_bytes: int
    exit: VectorExit | None  # int8 sums that the vector cores finish

    def record(self, recorder: Recorder, core: int, window: range) -> Program:
        last_multiply = None
        for iteration in window:
            tile = _Tile(self, recorder, core, iteration)
            if iteration == window[0]:
                tile.hold()
            last_multiply = tile.record(last_multiply)
        return _with_bypass_event(recorder.program())

    @cached_property
    def k_runs(self) -> list[range]:
        """The K loop in runs, each recorded as its last step, so that steps stay few at any size.

        Both ends of the loop and the start of each operand's first chunks are single steps. Runs
        are of odd length, so that ping-pong slots keep alternating.
        """
        nest = self.tiles.nest
        steps, periods = nest.k_steps, (nest.input_chunks.period, nest.weight_chunks.period)
        single = {*range(4 if steps > SHOWN_K_STEPS else steps), steps - 2, steps - 1}
        single |= {period * chunk for period in periods for chunk in (1, 2)}
        edges = {edge for step in single if 0 <= step < steps for edge in (step, step + 1)}
        edges |= {start + 1 for start, stop in pairwise(sorted(edges)) if (stop - start) % 2 == 0}
        return [range(*ends) for ends in pairwise(sorted(edges))]

    def prefetched(self, input_slots: int, weight_slots: int) -> tuple[str, ...]:
        """The operands whose next chunk is loaded while the current one is in use."""
        nest, shape = self.tiles.nest, self.tiles.nest.cube.shape
        able = (
            not self.library
            and input_slots >= 2
            and nest.k_al1 < nest.cube.k
            and nest.cube.k % nest.k_al1 == 0
            and shape.before[0] == shape.after[0] == 0
            and max(shape.before[1], shape.after[1]) < shape.kernel[1]
        )
        if able and weight_slots >= 2:
            return (INPUT, WEIGHT) if nest.k_bl1 < nest.cube.k else ()
        return (INPUT,) if able else ()


def _with_bypass_event(program: Program) -> Program:
    """Without ping-pong the bypass says "ready" on event 1, though it is freed on event 0."""
    if program.buffers[B].events != (0,):
        return program

    def renamed(flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
        return tuple(f._replace(id=1) if f == Flag("MTE2", "M", 0) else f for f in flags)

    steps = (s._replace(waits=renamed(s.waits), sets=renamed(s.sets)) for s in program.steps)
    return replace(program, steps=tuple(steps))


class _Tile:
    """The steps of one output tile. A load is named by its ordinal among the tile's loads."""

    def __init__(self, kernel: Kernel, recorder: Recorder, core: int, iteration: int) -> None:
        self.kernel, self.recorder, self.iteration = kernel, recorder, iteration
        self.tiles = kernel.tiles
        self.nest: Nest = self.tiles.nest
        self.cube = self.nest.cube
        self.share, turn = self.tiles.share(core, iteration)
        self.spot = spot = self.nest.spot(self.share, turn)
        self.m, self.n = spot.m[1] - spot.m[0], spot.n[1] - spot.n[0]
        self.chunks = {INPUT: self.nest.input_chunks}
        if not self.nest.bypass:
            self.chunks[WEIGHT] = self.nest.weight_chunks
        self.stale = {INPUT: spot.input_stale, WEIGHT: spot.weight_stale}
        slots = {name: recorder.buffers[name].slots for name in self.chunks}
        self.prefetched = kernel.prefetched(slots[INPUT], slots.get(WEIGHT, 0))
        self.previous_multiply: int | None = None
        self._loads: dict[tuple[str, int], list[Access]] = {}

    def hold(self) -> None:
        """Declare what earlier tiles left in L1 for this one."""
        for name, chunks in self.chunks.items():
            if chunks.loads == 1 and not self.stale[name]:
                self.recorder.hold(*self._load(name, 0))
        if self.nest.bias_full and not self.spot.opens_item:
            self.recorder.hold(self._bias_in_l1())

    def record(self, previous_multiply: int | None) -> int | None:
        """Return the last multiply if the next tile's first load must wait for it."""
        self.previous_multiply = previous_multiply
        if self.cube.bias_bytes:
            self._move_bias()
        for name in self.prefetched:
            self._fill(name, 0, 1)
        for run in self.kernel.k_runs:
            for times, name, ordinal in sorted(self._loads_due(run)):
                self._fill(name, ordinal, times)
            multiply = self._k_step(run[-1], run.stop - run.start)
        self._write_out()
        return multiply if self.nest.bypass else None

    def _step(
        self, pipe: Pipe, label: str, accesses: list[Access], work: Work, repeats: int = 1
    ) -> int:
        after = []
        if pipe == "MTE2":
            after, self.previous_multiply = [self.previous_multiply], None
        return self.recorder.step(
            pipe, self.iteration, label, accesses, work, after=after, repeats=repeats
        )

    def _loads_due(self, steps: range) -> Iterator[tuple[int, str, int]]:
        """(times, operand, ordinal). A chunk that no recorded step reads counts with the next."""
        for name, chunks in self.chunks.items():
            if chunks.loads > 1 or self.stale[name]:
                read = sorted({run[-1] // chunks.period for run in self.kernel.k_runs})
                ahead = name in self.prefetched
                for previous, ordinal in pairwise([-1, *read]):
                    if (ordinal - ahead) * chunks.period in steps:
                        yield ordinal - previous, name, ordinal

    def _columns(self, chunks: Chunks, ordinal: int) -> Span:
        start = ordinal * chunks.period * self.nest.k_l0
        return start, min(start + chunks.length, self.cube.k)

    def _load(self, name: str, ordinal: int) -> list[Access]:
        if (name, ordinal) not in self._loads:
            chunks, spot = self.chunks[name], self.spot
            blocks = spot.input_blocks if name == INPUT else spot.weight_blocks
            turn = blocks if chunks.loads == 1 else self.iteration * chunks.loads + ordinal
            build = self._input_chunk if name == INPUT else self._weight_chunk
            self._loads[name, ordinal] = build(self._columns(chunks, ordinal), turn)
        return self._loads[name, ordinal]

    def _fill(self, name: str, ordinal: int, repeats: int) -> None:
        accesses, chunks = self._load(name, ordinal), self.chunks[name]
        verb = "prefetch" if name in self.prefetched and ordinal else "load"
        label = f"{verb} {name}" + (f" chunk {ordinal}" if chunks.loads > 1 else "")
        if accesses:
            self._step("MTE2", label, accesses, self._work("copy"), repeats)

    def _input_chunk(self, columns: Span, turn: int) -> list[Access]:
        """Whole rows of some planes. Planes in the depth padding are filled and not read."""
        cube, spot = self.cube, self.spot
        first = columns[0] // cube.plane_k
        stop = min(first + self.nest.chunk_planes, cube.planes)
        low, high = cube.rows(spot.m_block)
        plane = BLOCK_BYTES * (high - low) * cube.shape.size[2]
        real = cube.real_planes(spot.depth)
        if not plane or stop <= real[0] or first >= real[1]:
            return []
        start, end = max(first, real[0]), min(stop, real[1])
        region = self.tiles.input_region(spot.block, (start, end))
        area = (high - low) * cube.shape.size[2] * cube.item_bytes
        useful = cube.real_columns(start * cube.plane_k, end * cube.plane_k) * area
        useful //= prod(cube.shape.kernel[1:])
        fill = Access("write", INPUT, 0, turn, useful=0)
        read = fill._replace(useful=useful, tensor="x", region=region)
        return [
            access._replace(size=(b - a) * plane, offset=(a - first) * plane)
            for a, b, access in ((first, start, fill), (start, end, read), (end, stop, fill))
            if a < b
        ]

    def _weights(self, buffer: str, k: Span, n: Span, width: int, turn: int) -> Access:
        cube = self.cube
        useful = cube.real_columns(*k) * (n[1] - n[0]) // cube.pack_groups * cube.item_bytes
        region = self.tiles.weight_region(self.spot.pack, n, k)
        held = (k[1] - k[0]) * width * cube.item_bytes
        return Access("write", buffer, held, turn, 0, useful, "weight", region)

    def _weight_chunk(self, columns: Span, turn: int) -> list[Access]:
        width = self.nest.weight_width(self.spot.n_block)
        return [self._weights(WEIGHT, columns, self.spot.n_block, width, turn)]

    def _bias_in_l1(self) -> Access:
        columns = self.share.channel if self.nest.bias_full else self.spot.n
        channels, each = columns[1] - columns[0], self.cube.bias_bytes
        region = ((self.cube.channels(self.spot.pack, columns),),)
        turn = 0 if self.nest.bias_full else self.iteration
        return Access(
            "write", BIAS, up16(channels) * each, turn, 0, channels * each, "bias", region
        )

    def _bias_in_table(self) -> Access:
        held = SUM_BYTES * up16(self.n)
        return Access("write", TABLE, held, self.iteration, useful=SUM_BYTES * self.n)

    def _move_bias(self) -> None:
        in_l1 = self._bias_in_l1()
        if self.spot.opens_item or not self.nest.bias_full:
            self._step("MTE2", "load bias", [in_l1], self._work("copy"))
        accesses = [in_l1.read(), self._bias_in_table()]
        self._step("MTE1", "bias to its table", accesses, self._work("copy"))

    def _work(self, kind: str, elements: int = 0) -> Work:
        return Work(kind, elements, self.cube.item_bytes)

    def _in_l1(self, name: str, step: int) -> list[Access]:
        return [access.read() for access in self._load(name, step // self.chunks[name].period)]

    def _sums(self) -> Access:
        held, useful = SUM_BYTES * up16(self.m) * up16(self.n), SUM_BYTES * self.m * self.n
        return Access("write", C, held, self.iteration, useful=useful)

    def _k_step(self, step: int, repeats: int) -> int:
        cube, m16, n16 = self.cube, up16(self.m), up16(self.n)
        k = (step * self.nest.k_l0, min((step + 1) * self.nest.k_l0, cube.k))
        depth, where = k[1] - k[0], f"k {span(*k)}"
        staged = self._in_l1(INPUT, step)
        useful = self.m * cube.real_columns(*k) * cube.item_bytes * bool(staged)
        a = Access("write", A, m16 * depth * cube.item_bytes, step, useful=useful)
        label = f"unfold {where}" if staged else f"fill {where} with padding"
        self._step("MTE1", label, [*staged, a], self._work("unfold", m16 * depth), repeats)
        b = self._weights(B, k, self.spot.n, n16, step)
        if self.nest.bypass:
            self._step("MTE2", f"load weight {where} past L1", [b], self._work("copy"), repeats)
        else:
            accesses = [*self._in_l1(WEIGHT, step), b._replace(tensor=None, region=())]
            self._step("MTE1", f"move weight {where}", accesses, self._work("copy"), repeats)
        sums = self._sums()
        start = [sums.read()] if step else [self._bias_in_table().read()] * bool(cube.bias_bytes)
        label, work = f"multiply {m16} x {depth} x {n16}", self._work("mmad", m16 * depth * n16)
        return self._step("M", label, [a.read(), b.read(), *start, sums], work, repeats)

    def _write_out(self) -> None:
        sums, exit = self._sums(), self.kernel.exit
        region = self.tiles.output_region(self.spot.box)
        work = Work("copy", self.m * up16(self.n), self.kernel.out_bytes)
        if exit:
            raw = sums._replace(buffer=buffers.RING)
            self._step("FIX", "write int32 sums to the ring", [sums.read(), raw], work)
            self._finish_on_vector(exit, raw)
            return
        accesses, label = [sums.read("y", region)], f"store {count(size(region), 'output')}"
        if "scale" in self.tiles.vectors:
            held = buffers.PACKED_SCALE_BYTES * self.n
            accesses.append(Access("scratch", buffers.SCALES, held, useful=held))
            label = f"scale and {label}"
        # The scales have one buffer, so a store must end before the next one refills it.
        barrier: Literal["pipe"] | None = "pipe" if "scale" in self.tiles.vectors else None
        self.recorder.step("FIX", self.iteration, label, accesses, work, barrier=barrier)

    def _finish_on_vector(self, exit: VectorExit, raw: Access) -> None:
        """The first of the two vector cores, which has the larger half of the tile."""
        rows, columns = self.m, up16(self.n)
        if columns > FRACTAL:
            columns = round_up(columns // 2, FRACTAL)
        else:
            rows = cdiv(rows, 2)
        m, n = min(rows, exit.m), min(columns, exit.n)
        pieces = cdiv(rows, m) * cdiv(columns, n) if m else 1
        real = m * min(n, self.n)
        result = Access("write", buffers.VECTOR_OUT, 2 * m * n, self.iteration, useful=2 * real)
        accesses = [
            raw.read(),
            Access("scratch", buffers.VECTOR_IN, SUM_BYTES * m * n, useful=SUM_BYTES * real),
            Access("scratch", buffers.SCALES, exit.constant_bytes, useful=8 * min(n, self.n)),
            result,
        ]
        work = Work("cast", 4 * m * n, SUM_BYTES)  # four passes: cast, scale, bias, cast
        self._step("V", "scale and add bias, half on each vector core", accesses, work, pieces)
        region = self.tiles.output_region(self.spot.box)
        label = f"store {count(size(region), 'output')}, half from each vector core"
        self._step("MTE3", label, [result.read("y", region)], Work("copy", m * n), pieces)
