"""What the 950's kernels add to a tile's steps: scales in L1, and the vector cores' work.

The two vector cores are drawn on the cube core's lanes, with the UB of one of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from npu_ops.core.boxes import Span, cdiv
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import Access, Program, Work
from npu_ops.ops.conv import steps
from npu_ops.ops.conv.a950.buffers import (
    AS_READ,
    CONSTANTS,
    INDICES,
    REARRANGED,
    SCALE_TABLE,
    UNFOLDED,
)
from npu_ops.ops.conv.a950.fields import Key
from npu_ops.ops.conv.a950.layer import INDEX_BYTES, Layer
from npu_ops.ops.conv.buffers import INPUT, SCALES, VECTOR_IN, WEIGHT
from npu_ops.ops.conv.cube import SUM_BYTES, up16
from npu_ops.ops.conv.tiles import ConvTiles


@dataclass(frozen=True)
class ConvKernel:
    layer: Layer
    tiles: ConvTiles
    data: Mapping[str, int]
    key: Key

    def record(self, recorder: Recorder) -> Program:
        return steps.record(partial(_Steps, self), recorder)

    def prefetched(self, input_slots: int, weight_slots: int) -> tuple[str, ...]:
        """In 2-D and without groups, the operands that are loaded one chunk ahead."""
        key, nest = self.key, self.tiles.nest
        a, b = input_slots >= 2, weight_slots >= 2
        if key.groups or not self.layer.flat:
            return ()
        able = {
            INPUT: a and (b or key.weight == 0) and nest.input_chunks.loads > 1,
            WEIGHT: b and (a or key.input == 0) and nest.weight_chunks.loads > 1,
        }
        return tuple(name for name in able if able[name])


class _Steps(steps.TileSteps):
    def __init__(self, kernel: ConvKernel, recorder: Recorder, ahead: int = 0) -> None:
        super().__init__(kernel.tiles, recorder, ahead)
        self.kernel, self.layer, self.data = kernel, kernel.layer, kernel.data
        self.prefetched = kernel.prefetched(self.slots[INPUT], self.slots[WEIGHT])
        # Packs that form one loop: each tile loads the input of the next.
        one_loop = self.layer.packed and kernel.key.weight == 0
        self.looks_ahead = (
            one_loop and self.slots[INPUT] > 1 and kernel.tiles.nest.input_chunks.loads == 1
        )
        if self.looks_ahead and self.iteration:
            self.stale[INPUT] = False

    def hold(self) -> None:
        super().hold()
        if not self.spot.opens_pack:
            self.recorder.hold(*[self._scales()] * bool(self.nest.scale_full))
            self.recorder.hold(*[self._pack()] * self.layer.packed)
        if self.layer.ub_constant_bytes and not self._new_constants:
            self.recorder.hold(*self._constants())

    def open(self) -> None:
        if self.layer.packed and self.spot.opens_pack:
            self._rearrange("the pack's weight", self._pack(), 1)
        super().open()
        if self.layer.scale_bytes and (self.spot.opens_pack or not self.nest.scale_full):
            self.step("MTE2", "load scales", [self._scales()])
        if self.looks_ahead:
            if self.stale[INPUT]:
                self.fill(INPUT, 0, 1)
                self.stale[INPUT] = False
            if self.iteration + 1 < self.tiles.count(self.recorder.core):
                following = _Steps(self.kernel, self.recorder, ahead=1)
                if following.spot.input_stale:
                    self.step("MTE2", "prefetch the next tile's input", following.load(INPUT, 0))

    def _scales(self) -> Access:
        return self.per_channel(SCALES, "scale", self.layer.scale_bytes, bool(self.nest.scale_full))

    def _pack(self) -> Access:
        low, high = self.cube.channels(self.spot.pack, (0, self.cube.n))
        return self.weights(REARRANGED, (0, self.cube.k), (0, high - low), up16(high - low), 0)

    def _rearrange(self, what: str, weight: Access, repeats: int) -> Access:
        """Bring a weight into UB, and gather it into the cube's layout there."""
        read, done = weight._replace(buffer=AS_READ), weight._replace(tensor=None, region=())
        self.step("MTE2", f"load {what} to UB", [read], repeats=repeats)
        accesses = [read.read(), Access("scratch", INDICES, INDEX_BYTES), done]
        work = self.work("transpose", weight.size // self.cube.item_bytes)
        self.step("V", f"rearrange {what}", accesses, work, repeats)
        return done

    def input_chunk(self, columns: Span, turn: int) -> list[Access]:
        """A chunk that is all padding is not skipped: the border's value fills its slot."""
        filled = Access("write", INPUT, self.recorder.buffers[INPUT].size, turn, useful=0)
        return super().input_chunk(columns, turn) or [filled]

    def fill(self, name: str, ordinal: int, repeats: int) -> None:
        chunk, what = self.load(name, ordinal), self.chunk_name(name, ordinal)
        if name == INPUT and self.layer.dma:
            source, pieces = self._unfold(what, chunk[0], repeats)
        elif name == WEIGHT and self.layer.packed:
            source, pieces = self._pack()._replace(size=min(chunk[0].size, self._pack().size)), 1
        elif name == WEIGHT and self.nest.weight_via_ub:
            most = self.data["bUbKStep"] * self.data["bUbNStep"]
            source, pieces = self._piece(REARRANGED, chunk[0], most)
            self._rearrange(what, source, repeats * pieces)
        elif any(access.tensor for access in chunk):
            super().fill(name, ordinal, repeats)
            return
        else:
            self.step("MTE2", f"fill {what} with padding", chunk, repeats=repeats)
            return
        accesses = [source.read(), chunk[0]._replace(tensor=None, region=())]
        self.step("MTE3", f"move {what} from UB to L1", accesses, repeats=repeats * pieces)

    def _piece(self, buffer: str, chunk: Access, most: int) -> tuple[Access, int]:
        """One of the pieces in which a chunk passes through UB, and how many there are."""
        pieces = cdiv(chunk.size, most)
        size, useful = min(chunk.size, most), (chunk.useful or 0) // pieces
        return chunk._replace(buffer=buffer, size=size, turn=0, useful=useful), pieces

    def _unfold(self, what: str, chunk: Access, repeats: int) -> tuple[Access, int]:
        _, _, _, _, (top, bottom), (left, right) = self.spot.block
        taps = self.data["khUb"] * self.data["kwUb"]
        size = BLOCK_BYTES * (bottom - top) * up16(right - left) * taps
        piece, pieces = self._piece(UNFOLDED, chunk, size)
        zeros = Access("write", UNFOLDED, piece.size, useful=0)
        work = self.work("duplicate", piece.size)
        self.step("V", f"zero UB for {what}", [zeros], work, repeats * pieces)
        work = Work("copy", copies=(bottom - top) * (right - left))
        self.step("MTE2", f"unfold {what} into UB", [piece], work, repeats * pieces)
        return piece, pieces

    def write_out(self) -> None:
        if self.layer.ub_constant_bytes:
            self._finish_on_vector()
        elif self.layer.scale_bytes:
            outputs, read = self.stored(self.sums())
            held = self.layer.scale_bytes * self.n
            table = Access("scratch", SCALE_TABLE, held, useful=held)
            accesses = [read, self._scales().read(), table]
            # The table has one buffer, so a store must end before the next one refills it.
            self.step("FIX", f"scale and store {outputs}", accesses, self.fix_work, barrier="pipe")
        else:
            super().write_out()

    @property
    def _new_constants(self) -> bool:
        return self.nest.n_first or self.spot.opens_line

    def _constants(self) -> list[Access]:
        """A tile's scales, then its biases; a 16-bit bias is followed by its float32 copy."""
        n, each = min(up16(self.n), self.data["nUB"]), self.layer.ub_constant_bytes
        real, region = min(self.n, n), ((self.spot.n,),)
        bias = SUM_BYTES if each == 2 * SUM_BYTES else 2
        start, rest = SUM_BYTES * n, (each - SUM_BYTES) * n
        return [
            Access("write", CONSTANTS, start, 0, 0, SUM_BYTES * real, "scale", region),
            Access("write", CONSTANTS, rest, 0, start, bias * real, "bias", region),
        ]

    def _finish_on_vector(self) -> None:
        """Pieces of the tile go from L0C straight into UB, to the two vector cores in turn."""
        m, n = min(self.positions, self.data["mUB"]), min(up16(self.n), self.data["nUB"])
        pieces = self.rows * cdiv(self.positions, m) * cdiv(self.n, n) if m else 1
        real, constants = m * min(self.n, n), self._constants()
        sums = Access("write", VECTOR_IN, SUM_BYTES * m * n, useful=SUM_BYTES * real)
        work = Work("copy", m * n, SUM_BYTES)
        self.step("FIX", "write int32 sums to UB", [self.sums().read(), sums], work, pieces)
        if self._new_constants:
            self.step("MTE2", "load scales and biases to UB", constants)
        result = sums._replace(
            size=self.tiles.out_bytes * m * n, useful=self.tiles.out_bytes * real
        )
        accesses = [sums.read(), *(access.read() for access in constants), result]
        work = Work("cast", 4 * m * n, SUM_BYTES)  # four passes: cast, scale, bias, cast
        self.step("V", "scale and add bias, in place", accesses, work, pieces)
        outputs, read = self.stored(result)
        self.step("MTE3", f"store {outputs} in NDHWC", [read], Work("copy", m * n), pieces)
