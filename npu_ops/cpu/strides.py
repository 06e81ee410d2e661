"""Walking several arrays in step, whatever their ranks and strides."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from npu_ops.cpu.jobs import Piece
from npu_ops.cpu.simd import I64, Code, Value, Variable

Shape = tuple[int, ...]
Axis = tuple[int, ...]  # an extent, and then each array's stride in bytes
_MOST_AXES = 66  # numpy's 64, and the two that a table ends with


def row_major(shape: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    """The strides of a contiguous array: row_major((2, 3), 4) is (12, 4)."""
    strides = [item_bytes]
    for extent in reversed(shape):
        strides.append(strides[-1] * extent)
    return tuple(reversed(strides[:-1]))


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The axes from the slowest to the fastest. Those that do not move keep their places."""
    moving = [axis for axis, stride in enumerate(strides) if stride and shape[axis] > 1]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(by_stride) if axis in moving else axis for axis in range(len(shape))]


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """The same walk over the fewest axes. They are given outermost first, and come back innermost
    first: [(2, 12), (1, 12), (3, 4)] gives [(6, 4)]."""
    found: list[Axis] = []
    for axis in reversed(list(axes)):
        if found and axis[1:] == tuple([found[-1][0] * stride for stride in found[-1][1:]]):
            found[-1] = (found[-1][0] * axis[0], *found[-1][1:])
        elif axis[0] != 1:
            found.append(axis)
    return found


def table(axes: Sequence[Axis], arrays: int) -> list[int]:
    """The numbers from which a `Cursor` reads these axes, innermost first."""
    still = (0,) * arrays
    rows = [*axes, *[(1, *still)] * (2 - len(axes)), (2**62, *still)]
    return [len(rows), *(number for row in rows for number in row)]


class Block(NamedTuple):
    """Whole rows along the two innermost axes, or a part of one row."""

    rows: Value
    columns: Value
    offsets: list[Value]  # of its first element in each array


class Cursor:
    """A position along the axes of a job's next table. Past the end, it starts again."""

    def __init__(self, code: Code, piece: Piece, arrays: int, position: Value) -> None:
        self._code, self._arrays, rank = code, arrays, piece.number()
        self._table, self._indices = piece.numbers(rank * (arrays + 1)), code.stack(8 * _MOST_AXES)
        self._offsets = [Variable(code.constant(0)) for _ in range(arrays)]
        self.width, self._height = self._field(0, 0), self._field(1, 0)
        self.column_strides, self.row_strides = (self._strides(axis) for axis in (0, 1))
        rest = Variable(position)
        with code.loop(0, rank) as axis:
            outer = rest.get() // self._field(axis, 0)
            (self._indices + axis * 8).store(code.constant(0))
            self._move(axis, rest.get() - outer * self._field(axis, 0))
            rest.set(outer)

    @property
    def column(self) -> Value:
        return self._indices.load(I64)

    def blocks(self, count: Value) -> Iterator[Block]:
        """Go over the next `count` elements."""
        code, left = self._code, Variable(count)
        with code.repeat(lambda: left.get() > 0):
            columns = (self.width - self.column).at_most(left.get())
            is_whole = columns.equals(self.width)
            rows = Variable(code.constant(1).where(is_whole, self._height - self._index(1)))
            with code.when(rows.get() * columns > left.get()):
                rows.set(left.get() // columns)
            yield Block(rows.get(), columns, [offset.get() for offset in self._offsets])
            left.set(left.get() - rows.get() * columns)
            self._advance(code.constant(0).where(is_whole, 1), columns.where(is_whole, rows.get()))

    def elements(self, count: Value) -> Iterator[list[Value]]:
        """The offsets of each of the next `count` elements."""
        for rows, columns, offsets in self.blocks(count):
            with self._code.loop(0, rows) as row, self._code.loop(0, columns) as column:
                steps = zip(offsets, self.row_strides, self.column_strides, strict=True)
                yield [offset + row * down + column * across for offset, down, across in steps]

    def _advance(self, first: Value, steps: Value) -> None:
        self._move(first, steps)
        axis = Variable(first)
        with self._code.repeat(lambda: self._index(axis.get()).equals(self._field(axis.get(), 0))):
            self._move(axis.get(), self._index(axis.get()) * -1)
            axis.set(axis.get() + 1)
            self._move(axis.get(), self._code.constant(1))

    def _move(self, axis: Value, steps: Value) -> None:
        (self._indices + axis * 8).store(self._index(axis) + steps)
        for offset, stride in zip(self._offsets, self._strides(axis), strict=True):
            offset.set(offset.get() + stride * steps)

    def _index(self, axis: Value | int) -> Value:
        return (self._indices + axis * 8).load(I64)

    def _strides(self, axis: Value | int) -> list[Value]:
        return [self._field(axis, 1 + array) for array in range(self._arrays)]

    def _field(self, axis: Value | int, field: int) -> Value:
        return (self._table + (axis * (self._arrays + 1) + field) * 8).load(I64)
