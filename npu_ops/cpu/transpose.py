"""Copying between views of any strides, which numpy does on one thread and an element at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv
from npu_ops.cpu.copies import AHEAD_BYTES, LINE, WORDS, Copies, copy_pieces
from npu_ops.cpu.jobs import Job, Piece, job
from npu_ops.cpu.permute import concatenated, transposed
from npu_ops.cpu.simd import I64, REGISTER_BYTES, Code, Value, vector
from npu_ops.cpu.strides import Axis, Cursor, merged, table
from npu_ops.cpu.threads import PIECE_BYTES

NO_ROW = -(2**62)  # in a list of rows' offsets, one that is read from the job's other array
MOST_LISTED = 2**13  # rows in such a list
SHORT_SIDE = 8  # an axis below this is short
_LEAST_BYTES = 1 << 16  # of a copy that is worth assembling a loop of its own for
_PATCH_BYTES = 16 << 10  # of what one item of the job copies: both its sides stay in the L1 cache
_LONG_RUN_BYTES = 512
_CROWDED_BYTES = 1024  # lines that lie a multiple of this apart compete for a few places in a cache
_STAGED_COLUMNS = 32
_CACHED_BYTES = 1 << 23  # a larger source is likely to come from main memory


class _Tile(NamedTuple):
    """Transposed in registers. A row lies in order in the source, and a column in the target."""

    item_bytes: int
    rows: int
    columns: int
    row_pitch: int = 0  # in elements, where the source's rows are so close that one load takes all
    is_packed: bool = False  # the target's columns are so close that one store writes all
    is_staged: bool = False  # they are crowded, so a patch is put together elsewhere first
    is_listed: bool = False  # the rows' offsets come from a list
    ahead: int = 0  # bytes from a row to the line that is asked for while it is read


@lru_cache(maxsize=64)
def copy_job(
    shape: tuple[int, ...], to_strides: tuple[int, ...], from_strides: tuple[int, ...], item: int
) -> Job:
    """The job of `target[...] = source`, for views that are not empty and do not overlap.

    It copies patches that span two axes: the target's fastest, and the source's.
    """
    axes = merged(sorted(zip(shape, to_strides, from_strides, strict=True), key=lambda a: -a[1]))
    if axes and axes[0][1:] == (item, item) and axes[0][0] * item < _LONG_RUN_BYTES:
        item *= axes.pop(0)[0]  # a run that both sides keep together moves as one item
    axes += [(1, 0, 0)] * 2
    down, across = axes[0], min(axes[1:], key=lambda axis: (axis[0] == 1, abs(axis[2])))
    is_large = prod(axis[0] for axis in axes) * item >= _LEAST_BYTES
    tile = _tile(down, across, item) if item in WORDS and is_large else None
    if not tile:
        down, across = _long_axes(axes, across)
    elif not (tile.row_pitch or tile.is_packed) and (count := _short_axes(axes, across)) > 1:
        steps = [np.arange(extent) * stride for extent, _, stride in axes[:count]]
        axes.remove(across)
        return gather_job([*axes[count:], across], reduce(np.add.outer, steps[::-1]).ravel(), item)
    axes.remove(down)
    axes.remove(across)
    return _job(down, across, axes, item, tile)


def gather_job(axes: Sequence[Axis], offsets: NDArray[np.int64], item: int) -> Job:
    """Like `copy_job`, where the source's last axis is a list of offsets.

    `axes` are the others, and the last of them is the source's fastest.
    """
    down, across = (len(offsets), item, 0), axes[-1]
    tile = _block(down, across, item)._replace(is_listed=True)
    found = _job(down, across, axes[:-1], item, tile)
    return found._replace(numbers=np.concatenate([found.numbers, offsets]))


def _job(down: Axis, across: Axis, others: Sequence[Axis], item: int, tile: _Tile | None) -> Job:
    rows, columns = _patch(down, across, item, tile)
    if tile:
        rows, columns = max(rows, tile.rows), max(columns, tile.columns)
    patches = [
        *((*axis, 0, 0) for axis in sorted(others, key=lambda axis: -axis[1])),
        (cdiv(down[0], rows), down[1] * rows, down[2] * rows, rows, 0),
        (cdiv(across[0], columns), across[1] * columns, across[2] * columns, 0, columns),
    ]
    if not tile or down[0] * item < LINE:
        patches.sort(key=lambda axis: -axis[1])
    count = prod(axis[0] for axis in patches)
    size = prod(axis[0] for axis in (down, across, *others)) * item
    numbers = [*down, *across, rows, columns, *table(merged(patches), 4), item]
    if tile and not tile.row_pitch and (tile.columns * item >= LINE or size > _CACHED_BYTES):
        is_one_stream = columns >= across[0] and abs(down[2]) <= _LONG_RUN_BYTES
        tile = tile._replace(ahead=8 * AHEAD_BYTES if is_one_stream else 4 * LINE)
    emitter, variant = (_copy_tiles, (tile,)) if tile else (_copy_items, ())
    return job(emitter, variant, count, cdiv(PIECE_BYTES * count, size), numbers)


def _tile(down: Axis, across: Axis, item: int) -> _Tile | None:
    (rows, row_to, row_of), (columns, column_to, column_of) = down, across
    if row_to != item:
        return None
    is_close = row_of in range(2 * item, SHORT_SIDE * item, item)
    is_adjacent = column_of == item and columns * item <= row_of
    is_packed = rows < SHORT_SIDE and column_of == item and column_to == rows * item
    if is_close and rows >= 2 * SHORT_SIDE:
        return _Tile(item, 2 * SHORT_SIDE, columns if is_adjacent else 1, row_of // item)
    if is_close and is_adjacent and is_packed:
        return _Tile(item, rows, columns, row_of // item, is_packed)
    if is_packed and columns >= 2 * SHORT_SIDE:
        return _Tile(item, rows, 2 * SHORT_SIDE, 0, is_packed)
    return _block(down, across, item) if column_of == item and min(rows, columns) >= 4 else None


def _block(down: Axis, across: Axis, item: int) -> _Tile:
    """The largest tile whose sides are powers of two, and which the registers hold."""
    rows = 1 << min(down[0], REGISTER_BYTES // item, 32).bit_length() - 1
    columns = 1 << min(across[0], rows, 16).bit_length() - 1
    is_staged = across[0] > 16 and down[0] * item >= LINE and across[1] % _CROWDED_BYTES == 0
    return _Tile(item, rows, columns, is_staged=is_staged)


def _short_axes(axes: list[Axis], across: Axis) -> int:
    """How many of the target's fastest axes it takes to make one long column."""
    rows, item, _ = axes[0]
    for count, axis in enumerate(axes[1:], 1):
        is_next = axis != across and axis[1] == rows * item < _LONG_RUN_BYTES
        if not is_next or (rows := rows * axis[0]) > MOST_LISTED:
            return count
    return len(axes)


def _long_axes(axes: list[Axis], across: Axis) -> tuple[Axis, Axis]:
    """For a copy item by item, whose inner loop goes down: short axes are left to the patches.

    The target's fastest axes then change from one patch to the next, while its lines are cached.
    """
    others = list(axes)
    others.remove(across)
    if across[0] >= SHORT_SIDE > others[0][0] and across[1] < LINE:
        return across, others[0]
    down = next((axis for axis in others if axis[0] >= SHORT_SIDE), others[0])
    return (across, down) if down[0] < SHORT_SIDE <= across[0] else (down, across)


def _patch(down: Axis, across: Axis, item: int, tile: _Tile | None) -> tuple[int, int]:
    """The rows and columns of a patch. It is long only where nothing is transposed."""
    rows, columns = down[0], across[0]
    room = max(_PATCH_BYTES // item, 1)
    if tile and tile.is_staged:
        return room // _STAGED_COLUMNS, _STAGED_COLUMNS
    if across[0] == 1 or (0 <= down[2] <= abs(across[2]) and not (tile and tile.is_listed)):
        return min(rows, room), max(room // rows, 1)
    short = min(rows, columns, 64 if tile else max(64 // item, 32))
    long = max(room // short // 32, 1) * 32
    return (short, long) if rows <= columns else (long, short)


class _Patches:
    def __init__(self, code: Code, piece: Piece) -> None:
        self.piece = piece
        self.rows, self.row_to, self.row_of = (piece.number() for _ in range(3))
        self.columns, self.column_to, self.column_of = (piece.number() for _ in range(3))
        self.height, self.width = piece.number(), piece.number()
        self.cursor, self.item = Cursor(code, piece, 4, piece.start), piece.number()

    def __iter__(self) -> Iterator[tuple[Value, Value, Value, Value, Value]]:
        """Each patch's target, source, rows and columns, and the number of its first row."""
        piece = self.piece
        for to, of, row, column in self.cursor.elements(piece.stop - piece.start):
            rows = self.height.at_most(self.rows - row)
            columns = self.width.at_most(self.columns - column)
            yield piece.target + to, piece.source + of, rows, columns, row


def _copy_items(code: Code, piece: Piece) -> None:
    patches = _Patches(code, piece)
    is_run = patches.row_to.equals(item := patches.item) & patches.row_of.equals(item)
    for target, source, rows, columns, _ in patches:
        times, size = rows.where(is_run, 1), item.where(is_run, rows * item)
        with code.loop(0, columns) as column:
            to, of = target + column * patches.column_to, source + column * patches.column_of
            copy_pieces(code, Copies(to, of, patches.row_to, patches.row_of, times, size))


def _copy_tiles(code: Code, piece: Piece, tile: _Tile) -> None:
    patches, item, offsets = _Patches(code, piece), tile.item_bytes, piece.numbers(0)
    pitch = _PATCH_BYTES // _STAGED_COLUMNS + LINE
    stage = code.stack(2 * _STAGED_COLUMNS * pitch) + _STAGED_COLUMNS * pitch

    def row_starts(source: Value, row: Value, top: Value) -> list[Value]:
        if not tile.is_listed:
            return [source + row * patches.row_of + patches.row_of * i for i in range(tile.rows)]
        listed = [(offsets + (top + row + i) * 8).load(I64) for i in range(tile.rows)]
        return [(source + at).where(at.equals(NO_ROW), piece.other + LINE) for at in listed]

    def corners(
        source: Value, rows: Value, columns: Value, top: Value
    ) -> Iterator[tuple[list[Value], Value, Value]]:
        """A patch's tiles in the source's order."""
        if tile.row_pitch:
            for column in _steps(code, columns, tile.columns):
                for row in _steps(code, rows, tile.rows):
                    yield row_starts(source, row, top), row, column
            return
        for row in _steps(code, rows, tile.rows):
            starts = row_starts(source, row, top)
            for column in _steps(code, columns, tile.columns):
                yield starts, row, column

    for target, source, rows, columns, top in patches:
        to, column_to = (stage, pitch) if tile.is_staged else (target, patches.column_to)
        for starts, row, column in corners(source, rows, columns, top):
            lines = _columns(code, tile, [at + column * patches.column_of for at in starts])
            for i, line in enumerate(lines):
                (to + row * item + (column + i) * column_to).store(line)
        if tile.is_staged:
            copy_pieces(code, Copies(target, stage, patches.column_to, pitch, columns, rows * item))


def _steps(code: Code, extent: Value, step: int) -> Iterator[Value]:
    """A short last tile steps back over its neighbour, which may belong to the patch before."""
    with code.loop(0, extent, step) as at:
        yield at.at_most(extent - step)


def _columns(code: Code, tile: _Tile, starts: list[Value]) -> list[Value]:
    """The columns of the tile whose rows start at these addresses. Packed ones come as one."""
    word, pitch = ir.IntType(8 * tile.item_bytes), tile.row_pitch or tile.columns
    if tile.row_pitch:
        lanes = 1 << (tile.rows * pitch - 1).bit_length()
        used = code.first_lanes(lanes, code.constant((tile.rows - 1) * pitch + tile.columns))
        held = starts[0].load_lanes(used, code.constant(0, word, lanes))
    else:
        for start in starts if tile.ahead else ():
            (start + tile.ahead).prefetch()
        rows = [start.load(vector(word, tile.columns)) for start in starts]
        if not tile.is_packed:
            return transposed(rows)
        held = concatenated(rows)
    picks = [range(column, tile.rows * pitch, pitch) for column in range(tile.columns)]
    if tile.is_packed:
        return [held.shuffle(lane for column in picks for lane in column)]
    return [held.shuffle(column) for column in picks]
