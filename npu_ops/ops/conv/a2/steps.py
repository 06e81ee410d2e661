"""What the 910B's kernels add to a tile's steps: prefetch, the int8 exit, and pointwise."""

from dataclasses import replace
from functools import partial

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Flag, Program, Work
from npu_ops.ops.conv import steps
from npu_ops.ops.conv.a2.buffers import RING, VECTOR_OUT, VectorExit
from npu_ops.ops.conv.buffers import BIAS_MATRIX_BYTES, INPUT, SCALES, VECTOR_IN, WEIGHT, A, B
from npu_ops.ops.conv.cube import FRACTAL, SUM_BYTES, up16
from npu_ops.ops.conv.nest import Nest
from npu_ops.ops.conv.tiles import ConvTiles


def record(library: bool, exit: VectorExit | None, tiles: ConvTiles, recorder: Recorder) -> Program:
    kind = _PointwiseSteps if tiles.nest.staging == "positions" else _BlockedSteps
    return _with_bypass_event(steps.record(partial(kind, library, exit, tiles), recorder))


def prefetched(nest: Nest, input_slots: int, weight_slots: int) -> tuple[str, ...]:
    """The operands whose next chunk the operator loads while the current one is in use."""
    shape = nest.cube.shape
    k = nest.cube.inputs if nest.staging == "positions" else nest.cube.k
    able = (
        input_slots >= 2
        and nest.k_al1 < k
        and k % nest.k_al1 == 0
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

    each = (s._replace(waits=renamed(s.waits), sets=renamed(s.sets)) for s in program.steps)
    return replace(program, steps=tuple(each))


class _BlockedSteps(steps.TileSteps):
    def __init__(
        self, library: bool, exit: VectorExit | None, tiles: ConvTiles, recorder: Recorder
    ) -> None:
        super().__init__(tiles, recorder)
        self.exit = exit
        if not library and self.nest is tiles.nest:  # nor does a short last pack prefetch
            self.prefetched = prefetched(self.nest, self.slots[INPUT], self.slots.get(WEIGHT, 0))

    def write_out(self) -> None:
        if not self.exit:
            super().write_out()
            return
        sums = self.sums()
        raw = sums._replace(buffer=RING)
        self.step("FIX", "write int32 sums to the ring", [sums.read(), raw], self.fix_work)
        self._finish_on_vector(self.exit, raw)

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
        result = Access("write", VECTOR_OUT, 2 * m * n, self.iteration, useful=2 * real)
        accesses = [
            raw.read(),
            Access("scratch", VECTOR_IN, SUM_BYTES * m * n, useful=SUM_BYTES * real),
            Access("scratch", SCALES, exit.constant_bytes, useful=8 * min(n, self.n)),
            result,
        ]
        work = Work("cast", 4 * m * n, SUM_BYTES)  # four passes: cast, scale, bias, cast
        self.step("V", "scale and add bias, half on each vector core", accesses, work, pieces)
        outputs, read = self.stored(result)
        label = f"store {outputs}, half from each vector core"
        self.step("MTE3", label, [read], Work("copy", m * n), pieces)


class _PointwiseSteps(_BlockedSteps):
    """There is no bias table. A first multiply, of the bias by ones, seeds the sums."""

    def bias_in_l1(self) -> Access:
        access = super().bias_in_l1()
        size = access.size // self.cube.bias_bytes * BIAS_MATRIX_BYTES
        return access._replace(size=size)

    def move_bias(self) -> None:
        n16, columns = up16(self.n), BIAS_MATRIX_BYTES // SUM_BYTES
        bias = Access("write", B, BIAS_MATRIX_BYTES * n16, useful=SUM_BYTES * self.n)
        ones = Access("write", A, BIAS_MATRIX_BYTES * self.m16, useful=0)
        self.step("MTE1", "bias to L0A, ones to L0B", [self.bias_in_l1().read(), bias, ones])
        accesses = [bias.read(), ones.read(), self.sums()]
        work = Work("mmad", self.m16 * columns * n16, SUM_BYTES)
        self.step("M", "bias times ones", accesses, work)

    def seed(self) -> Access:
        return self.sums().read()
