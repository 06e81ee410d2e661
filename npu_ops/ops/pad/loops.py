"""Runs a pad program. It moves bytes, so one compilation serves every dtype, rank and mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from npu_ops.cpu.jit import compiled

Bytes = NDArray[np.uint8]
Table = NDArray[np.int64]

CHUNK_BYTES = 24576  # the blocks that are written run by run stay in the first-level cache
MEMCPY_FROM_BYTES = 2048
VECTOR_BYTES = 64
WIDE = 16  # a border of this many pieces is copied along itself, not down the blocks


@contextmanager
def _counted(builder: Any, stop: Any, step: int, vectorise: bool = False) -> Iterator[Any]:
    """A loop over range(0, stop, step) that runs at least once.

    Most loops here are short, so LLVM's set-up for an unrolled one would cost more than the loop.
    """
    entry, body = builder.block, builder.append_basic_block("piece")
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(stop.type)
    index.add_incoming(stop.type(0), entry)
    yield index
    following = builder.add(index, stop.type(step))
    index.add_incoming(following, builder.block)
    end = builder.append_basic_block("pieces.end")
    latch = builder.cbranch(builder.icmp_signed("<", following, stop), body, end)
    module, one = builder.module, ir.IntType(32)(1)
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.interleave.count", one]]
    if not vectorise:
        hints.append(["llvm.loop.vectorize.width", one])
    nodes = [module.add_metadata(hint) for hint in hints]
    loop = ir.MDValue(module, nodes, name=str(len(module.metadata)))
    loop.operands = (loop, *nodes)  # LLVM wants a loop's node to name itself first
    latch.set_metadata("llvm.loop", loop)
    builder.position_at_end(end)


class _Copies:
    """Defines the function that makes `count` copies of `size` bytes. It tests the size once."""

    def __init__(self, function: Any) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.target, self.source, self.target_step, self.source_step = function.args[:4]
        self.count, self.size = function.args[4:]

    def define(self) -> None:
        builder, size = self.builder, self.size
        with builder.if_then(self._test(">", size, 8)):
            self._case(self._test(">=", size, MEMCPY_FROM_BYTES), self._memcpy)
            self._case(self._test(">", size, 2 * VECTOR_BYTES), self._vectors)
            for width in (VECTOR_BYTES, 32, 16):
                self._case(self._test(">", size, width), self._both_ends, width)
            self._loop(self._both_ends, 8)
        packed = builder.icmp_signed("==", self.target_step, size)
        for width in (4, 2, 1, 8):
            with builder.if_then(self._test("==", size, width)):
                with builder.if_then(builder.and_(packed, self._test(">=", self.count, WIDE))):
                    for step in (0, -width):  # with steps that it knows, LLVM vectorises
                        known = self._test("==", self.source_step, step)
                        self._case(known, self._move, width, steps=(width, step))
                self._loop(self._move, width)
        self._case(self._test(">", size, 4), self._both_ends, 4)
        self._loop(self._both_ends, 2)

    def _test(self, operator: str, value: Any, number: int) -> Any:
        return self.builder.icmp_signed(operator, value, value.type(number))

    def _case(
        self, test: Any, copy: Callable[..., None], width: int = 0, steps: tuple[int, ...] = ()
    ) -> None:
        with self.builder.if_then(test):
            self._loop(copy, width, steps)

    def _loop(self, copy: Callable[..., None], width: int, steps: tuple[int, ...] = ()) -> None:
        builder = self.builder
        target_step, source_step = (
            map(self.size.type, steps) if steps else (self.target_step, self.source_step)
        )
        with _counted(builder, self.count, 1, vectorise=bool(steps)) as index:
            target = builder.gep(self.target, [builder.mul(index, target_step)])
            copy(target, builder.gep(self.source, [builder.mul(index, source_step)]), width)
        builder.ret_void()

    def _move(self, target: Any, source: Any, width: int, offset: Any = None) -> None:
        builder = self.builder
        word = ir.IntType(8 * width) if width <= 8 else ir.VectorType(ir.IntType(64), width // 8)
        if offset is not None:
            target, source = builder.gep(target, [offset]), builder.gep(source, [offset])
        value = builder.load(builder.bitcast(source, word.as_pointer()), align=1)
        builder.store(value, builder.bitcast(target, word.as_pointer()), align=1)

    def _both_ends(self, target: Any, source: Any, width: int) -> None:
        """Two moves that overlap cover any size up to twice their width."""
        self._move(target, source, width)
        self._move(target, source, width, self.builder.sub(self.size, self.size.type(width)))

    def _vectors(self, target: Any, source: Any, _: int) -> None:
        number, width = self.size.type, VECTOR_BYTES
        last = self.builder.sub(self.size, number(width))
        with _counted(self.builder, last, width) as offset:
            self._move(target, source, width, offset)
        self._move(target, source, width, last)

    def _memcpy(self, target: Any, source: Any, _: int) -> None:
        cgutils.raw_memcpy(self.builder, target, source, self.size, 1)


def _check_bounds(
    context: Any, builder: Any, first: Any, step: Any, count: Any, size: Any, limit: Any
) -> None:
    """Under NUMBA_BOUNDSCHECK, test both ends of the first piece and of the last."""
    one = size.type(1)
    for piece in (first, builder.add(first, builder.mul(builder.sub(count, one), step))):
        for byte in (piece, builder.add(piece, builder.sub(size, one))):
            cgutils.do_boundscheck(context, builder, byte, limit)


@intrinsic
def _copy(_: Any, y: Any, at: Any, x: Any, fill: Any, constant: Any, source: Any, how: Any) -> Any:
    """Copy from x[source:], or from fill if `constant`, to y[at:].

    `how` is (step in y, step in the source, count, size), all in bytes but the count.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        y, x, fill = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 3)
        )
        at, constant, source = values[1], values[4], values[5]
        target_step, source_step, count, size = cgutils.unpack_tuple(builder, values[6])
        zero = size.type(0)
        source, source_step = (builder.select(constant, zero, v) for v in (source, source_step))
        if context.enable_boundscheck:
            source_bytes = builder.select(constant, fill.nitems, x.nitems)
            _check_bounds(context, builder, at, target_step, count, size, y.nitems)
            _check_bounds(context, builder, source, source_step, count, size, source_bytes)
        origin = builder.gep(builder.select(constant, fill.data, x.data), [source])
        arguments = [builder.gep(y.data, [at]), origin, target_step, source_step, count, size]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "npu_ops_pad_copies")
        if function.is_declaration:
            function.linkage = "internal"
            # Inlined, the set-up of every size is hoisted in front of the one that runs.
            function.attributes.add("noinline")
            _Copies(function).define()
        builder.call(function, arguments)

    how = types.UniTuple(types.int64, 4)
    return types.void(y, types.int64, x, fill, types.boolean, types.int64, how), generate


@compiled
def _loops(
    size: int, pieces: int, piece_step: int, constant: int, block: int, step: int, count: int
) -> Any:
    """A run over `count` blocks is two loops. Returns the outer one's length and steps, then the
    inner one as `_copy` takes it."""
    if size == block == step and not constant:
        return 1, 0, 0, (0, 0, 1, count * block)
    if pieces >= WIDE or pieces > count:
        return count, block, step, (size, piece_step, pieces, size)
    return pieces, size, piece_step, (block, step, count, size)


@compiled
def copy_blocks(
    start: int,
    stop: int,
    y: Bytes,
    x: Bytes,
    origin: int,
    fill: bytes,
    axes: Table,
    runs: Table,
    block: int,
) -> None:
    """Write blocks [start, stop) of y. Element 0 is at x[origin]; `fill` is at least a block."""
    last, rest = len(axes) - 1, start
    index = np.empty(last + 1, np.int64)
    for axis in range(last, -1, -1):
        rest, index[axis] = divmod(rest, axes[axis, 2, 0])
    chunk = stop if runs[0, 2] == block else max(CHUNK_BYTES // block, 1)
    base, outside, axis = origin, False, -1
    while start < stop:
        if axis < last:  # an outer index has moved
            base, outside = origin, False
            for outer in range(last):
                i = index[outer]
                part = (i >= axes[outer, 0, 0]) + (i >= axes[outer, 1, 0])
                base += axes[outer, part, 1] + i * axes[outer, part, 2]
                outside |= axes[outer, part, 3] != 0
        i, at = index[last], start * block
        part = (i >= axes[last, 0, 0]) + (i >= axes[last, 1, 0])
        count = min(axes[last, 2 if outside else part, 0] - i, stop - start)
        if outside or axes[last, part, 3]:
            end = at + count * block
            while at < end:
                _copy(y, at, x, fill, True, 0, (0, 0, 1, min(len(fill), end - at)))
                at += len(fill)
        else:
            count, step = min(count, chunk), axes[last, part, 2]
            source = base + axes[last, part, 1] + i * step
            for r in range(len(runs)):
                loops = _loops(runs[r, 2], runs[r, 3], runs[r, 4], runs[r, 5], block, step, count)
                repeats, y_step, x_step, how = loops
                for k in range(repeats):
                    target, first = at + runs[r, 0] + k * y_step, source + runs[r, 1] + k * x_step
                    _copy(y, target, x, fill, runs[r, 5] != 0, first, how)
        start, axis = start + count, last
        index[last] += count
        while axis > 0 and index[axis] == axes[axis, 2, 0]:
            index[axis], axis = 0, axis - 1
            index[axis] += 1
