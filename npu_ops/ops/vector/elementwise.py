"""The elementwise operators as jobs. Operands are cast to the result's dtype as they are read."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.layouts import contiguous, packed
from npu_ops.cpu.copies import AHEAD_BYTES
from npu_ops.cpu.jobs import Job, Piece, job
from npu_ops.cpu.permute import permute
from npu_ops.cpu.promote import promoted, register
from npu_ops.cpu.simd import I32, Code, Value, Variable
from npu_ops.cpu.strides import Cursor, Shape, memory_order, merged, row_major, table
from npu_ops.cpu.threads import PIECE_BYTES
from npu_ops.ops.vector.lanes import Cast, apply, lane_count

LONG_ROW = 16  # registers; from here on, aligned stores repay one more of them
L2_BYTES = 2**21  # operands up to this size stay in the cores' own caches


class Formula(NamedTuple):
    op: str
    operands: tuple[str, ...]  # their dtypes
    dtype: str
    cast: Cast = Cast.NEAREST


@lru_cache(maxsize=256)
def combiner(
    formula: Formula, shape: Shape, shapes: tuple[Shape, ...], strides: tuple[Shape, ...]
) -> Callable[..., Array]:
    """A function from operands of these shapes and strides to a result of `shape`, not empty."""
    kind, found = numpy_dtype(formula.dtype), _job(formula, shape, shapes, strides)
    if found:

        def combine(x: Array, y: Array | None = None) -> Array:
            found(z := np.empty(shape, kind), x, y)
            return z

        return combine
    order = memory_order(shapes[0], strides[0])
    if order != sorted(order) and shapes == (shape, shape) and strides[0] == strides[1]:
        # Transposing the result is half the work of transposing both operands.
        turned, back = tuple(shape[axis] for axis in order), np.argsort(order)
        moves = tuple(strides[0][axis] for axis in order)
        inner = combiner(formula, turned, (turned, turned), (moves, moves))
        return lambda x, y: packed(inner(x.transpose(order), y.transpose(order)).transpose(back))
    dense = map(row_major, shapes, map(element_bytes, formula.operands))
    inner = combiner(formula, shape, shapes, tuple(dense))
    return lambda *operands: inner(*map(contiguous, operands))


def _job(
    formula: Formula, shape: Shape, shapes: tuple[Shape, ...], strides: tuple[Shape, ...]
) -> Job | None:
    """None if an operand's elements lie too far apart to be loaded a register at a time."""
    item, items = element_bytes(formula.dtype), list(map(element_bytes, formula.operands))
    moves = [
        [0] * (len(shape) - len(own)) + [step * (n > 1) for n, step in zip(own, steps, strict=True)]
        for own, steps in zip(shapes, strides, strict=True)
    ]
    axes = merged(zip(shape, *moves, row_major(shape, item), strict=True))
    (width, *across), (_, *down) = [*axes, *[(1, *[0] * len(items), item)] * 2][:2]
    if any(step not in (0, size) for step, size in zip(across, items, strict=False)):
        return None
    count, grain = lane_count(formula.op, formula.dtype), PIECE_BYTES // max(item, *items)
    if width >= count or formula.dtype == "complex128":
        repeats, is_large = tuple(not step for step in across[:-1]), prod(shape) * item > L2_BYTES
        variant = formula, count if width >= count else 1, repeats, is_large
        return job(_long_rows, variant, prod(shape), grain, table(axes, len(across)))
    if any(
        step not in range(0, width * size + 1, size)
        for step, size in zip(down, items, strict=False)
    ):
        return None
    numbers = [width, *across[:-1], *table(axes[1:], len(across))]
    return job(_short_rows, (formula, count), prod(shape) // width, grain // width, numbers)


def _long_rows(
    code: Code,
    piece: Piece,
    formula: Formula,
    count: int,
    repeats: tuple[bool, ...],
    is_large: bool,
) -> None:
    """Rows of at least `count` elements, along which operands may repeat. An item is an element."""
    op, operands, dtype, cast = formula
    cursor, item = Cursor(code, piece, len(operands) + 1, piece.start), element_bytes(dtype)
    arrays = *(piece.source, piece.other)[: len(operands)], piece.target

    def reader(first: Value, own: str, is_repeated: bool) -> Callable[[Value], Value]:
        size = element_bytes(own)

        def read(at: Value) -> Value:
            if is_large:  # with casts in the loop, the CPU does not run far enough ahead by itself
                (first + at * size + 2 * AHEAD_BYTES).prefetch()
            return promoted((first + at * size).load(register(size, count)), own, dtype)

        if not is_repeated:
            return read
        one = first.load(register(size, 1))
        spread = promoted(one.shuffle([*range(one.lanes)] * count), own, dtype)
        return lambda _: spread

    for rows, columns, offsets in cursor.blocks(piece.stop - piece.start):
        # Where a thread's piece holds less than a register of a row, it does some of the next's.
        last = (columns - count).at_least(cursor.column * -1)
        with code.loop(0, rows) as row:
            steps = zip(arrays, offsets, cursor.row_strides, strict=True)
            *firsts, z = (array + (offset + row * stride) for array, offset, stride in steps)
            readers = list(map(reader, firsts, operands, repeats))
            for at in _aligned(code, z, item, columns, count, last):
                (z + at * item).store(apply(op, dtype, cast, *(read(at) for read in readers)))


def _aligned(
    code: Code, z: Value, item: int, columns: Value, count: int, last: Value
) -> Iterator[Value]:
    """Positions of registers that cover a row of z, up to the `last`. In a long row only the two
    at the ends cross a cache line; they overlap their neighbours."""
    start = Variable(code.constant(0))
    with code.when(columns >= LONG_ROW * count):
        yield code.constant(0)
        start.set(z.bytes_to_next(count * item) // item)
    with code.loop(start.get(), last, count) as at:
        yield at
    yield last


def _short_rows(code: Code, piece: Piece, formula: Formula, count: int) -> None:
    """Several rows share a register. An item of the job is a row."""
    op, operands, dtype, cast = formula
    width, across = piece.number(), [piece.number() for _ in operands]
    cursor, item = Cursor(code, piece, len(operands) + 1, piece.start), element_bytes(dtype)
    readers = [
        _ShortReader(code, own, dtype, count, width, *strides)
        for own, *strides in zip(operands, cursor.column_strides, across, strict=False)
    ]
    together, end = code.constant(count) // width, piece.stop * width * item
    for planes, rows, offsets in cursor.blocks(piece.stop - piece.start):
        with code.loop(0, planes) as plane, code.loop(0, rows, together) as row:
            steps = zip(offsets, cursor.row_strides, cursor.column_strides, strict=True)
            *firsts, at = (offset + plane * far + row * near for offset, far, near in steps)
            held = together.at_most(rows - row)
            places = zip(readers, (piece.source, piece.other), firsts, strict=False)
            z = apply(op, dtype, cast, *(each.read(x + first, held) for each, x, first in places))
            # A masked store is slow, and the rows to come overwrite a full one's excess.
            for room in code.either(at + count * item <= end, likely=True):
                if room:
                    (piece.target + at).store(z)
                else:
                    (piece.target + at).store_lanes(z, code.first_lanes(count, held * width))


class _ShortReader:
    """Loads some short rows of an operand, and puts each element in the lanes that need it."""

    def __init__(
        self, code: Code, own: str, dtype: str, count: int, width: Value, down: Value, across: Value
    ) -> None:
        self.code, self.dtypes, item = code, (own, dtype), element_bytes(own)
        self.zeros = code.constant(0, register(item, 1).element, count)
        self.pitch, self.row_reach = down // item, (width - 1) * (across // item) + 1
        lane = code.constant(0, I32, count).lane_numbers()
        row = lane * (code.constant(2**16) // width + 1) >> 16  # lane // width, with one division
        self.order = row * self.pitch + (lane - row * width) * (across // item)

    def read(self, first: Value, rows: Value) -> Value:
        (first + AHEAD_BYTES).prefetch()
        mask = self.code.first_lanes(self.zeros.lanes, (rows - 1) * self.pitch + self.row_reach)
        return permute(promoted(first.load_lanes(mask, self.zeros), *self.dtypes), self.order)
