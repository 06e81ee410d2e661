"""The forms of DataCopy that change a layout. On the device too they are loops of plain copies.

The header sends such a call once for each `piece`. Here its record is turned into that plain
copy, which the machine then runs like any other. The result says whether more pieces follow.
"""

from math import prod
from typing import NamedTuple

from npu_ops.ascendc.machine.faults import Parameter
from npu_ops.ascendc.machine.instructions import COMPILED, Copy, Route
from npu_ops.ascendc.machine.layout import BLOCK, Reply
from npu_ops.ascendc.machine.library.calls import Address, library
from npu_ops.ascendc.machine.serving import Call, PackedOperand
from npu_ops.ascendc.machine.types import dtype_of
from npu_ops.core.boxes import cdiv, round_up

_DATA_COPY = [row.name for row in COMPILED].index("DataCopy")
_MOST_ROWS = 4095


class _Side(NamedTuple):
    """In bytes from the operand's address."""

    operand: PackedOperand
    start: int
    pitch: int


def _become_copy(
    call: Call, route: Route, target: _Side, source: _Side, rows: int, size: int, more: bool
) -> Reply:
    """A load fills the rest of each row's last block with zeros."""
    record, span = call.record, round_up(size, BLOCK)
    pad = (span - size) // dtype_of(target.operand.type).itemsize
    record["op"], record["result"] = _DATA_COPY, more
    record["args"] = Copy.PADDED, route, rows, size, pad > 0, 0, pad, 0
    for number, ((address, slot, code, _, _), start, pitch) in enumerate((target, source)):
        in_ub = number == (route == Route.STORE)
        gap = (pitch - span) // BLOCK if in_ub else pitch - size
        record["operands"][number] = (address + start) % 2**62, slot, code, 0, gap % 2**62
    return Reply.AGAIN


@library("DataCopyToFractals", work="copy")
def _to_fractals(
    call: Call,
    piece: int,
    target: PackedOperand,
    source: PackedOperand,
    matrices: int,
    rows: int,
    columns: int,
    source_matrix: int,
    source_row: int,
    target_column: int,
    target_row: int,
    target_matrix: int,
) -> Reply | None:
    """ND to NZ. A piece is one block's width of columns of one matrix."""
    width = dtype_of(source.type).itemsize
    strips = cdiv(columns * width, BLOCK)
    if not matrices * rows * strips:
        return None
    call.needs_at_most(Parameter.ndNum, matrices, _MOST_ROWS)
    call.needs_at_most(Parameter.dValue, columns, 65535)
    parts = cdiv(rows, _MOST_ROWS)
    (matrix, strip), first = divmod(piece // parts, strips), piece % parts * _MOST_ROWS
    to = matrix * target_matrix * width + (strip * target_column + first * target_row) * BLOCK
    origin = (matrix * source_matrix + first * source_row) * width + strip * BLOCK
    sides = _Side(target, to, target_row * BLOCK), _Side(source, origin, source_row * width)
    size, more = min(BLOCK, columns * width - strip * BLOCK), piece + 1 < matrices * strips * parts
    return _become_copy(call, Route.LOAD, *sides, min(rows - first, _MOST_ROWS), size, more)


@library("DataCopyFromFractals", work="copy")
def _from_fractals(
    call: Call,
    piece: int,
    target: PackedOperand,
    source: PackedOperand,
    matrices: int,
    rows: int,
    columns: int,
    source_matrix: int,
    source_column: int,
    target_row: int,
    target_matrix: int,
) -> Reply | None:
    """NZ to ND. A piece is 16 columns of one matrix, whatever the type."""
    width, strips = dtype_of(source.type).itemsize, columns // 16
    call.needs_multiple(Parameter.dValue, columns, 16)
    if not matrices * rows * strips:
        return None
    call.needs_at_most(Parameter.ndNum, matrices, _MOST_ROWS)
    call.needs_at_most(Parameter.dValue, columns, 8192)
    (matrix, strip), size = divmod(piece, strips), 16 * width
    sides = (
        _Side(target, matrix * target_matrix * width + strip * size, target_row * width),
        _Side(source, (16 * matrix * source_matrix + strip * source_column) * size, size),
    )
    return _become_copy(call, Route.STORE, *sides, rows, size, piece + 1 < matrices * strips)


class _Slice(NamedTuple):
    """One axis. It takes `burst` elements from `first` on, skips `gap`, and ends with `last`."""

    first: int
    last: int
    gap: int
    burst: int
    extent: int

    @property
    def bursts(self) -> int:
        return max(self.last - self.first + 1 + self.gap, 0) // max(self.burst + self.gap, 1)


def _slices(call: Call, address: Address, rank: int, width: int) -> list[_Slice]:
    """From the innermost axis out. Only that one has bursts of more than an element."""
    rows = (_Slice(*(n & 0xFFFFFFFF for n in row)) for row in call.table(address, rank, 5))
    return [s._replace(burst=1 if i else s.burst * BLOCK // width) for i, s in enumerate(rows)]


def _line(operand: PackedOperand, slices: list[_Slice], number: int) -> _Side:
    (inner, *outer), width = slices, dtype_of(operand.type).itemsize
    start, step = inner.first, inner.extent
    for axis in outer:
        number, index = divmod(number, max(axis.bursts, 1))
        start, step = start + (axis.first + index * (1 + axis.gap)) * step, step * axis.extent
    return _Side(operand, start * width, (inner.burst + inner.gap) * width)


@library("DataCopySlices", work="copy")
def _copy_slices(
    call: Call,
    piece: int,
    target: PackedOperand,
    source: PackedOperand,
    target_slices: Address,
    source_slices: Address,
    rank: int,
    stores: bool,
) -> Reply | None:
    """A piece is one line along the innermost axis."""
    call.needs_at_most(Parameter.dimValue, rank, 8)
    width = dtype_of(source.type).itemsize
    to, origin = (_slices(call, each, rank, width) for each in (target_slices, source_slices))
    lines = prod(axis.bursts for axis in origin[1:])
    if not rank or not lines * origin[0].bursts * origin[0].burst:
        return None
    if origin[0].bursts > 1:
        call.needs_multiple(Parameter.stride, (origin if stores else to)[0].gap, BLOCK // width)
    sides = _line(target, to, piece), _line(source, origin, piece)
    route, size = Route.STORE if stores else Route.LOAD, origin[0].burst * width
    return _become_copy(call, route, *sides, origin[0].bursts, size, piece + 1 < lines)
