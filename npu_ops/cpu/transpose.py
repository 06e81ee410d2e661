"""Copying between views of any strides, which numpy does on one thread and an element at a time."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import NamedTuple

from llvmlite import ir

from npu_ops.core.boxes import cdiv
from npu_ops.cpu.copies import LINE, WORDS, Copies, copy_pieces
from npu_ops.cpu.jobs import Job, Piece, job
from npu_ops.cpu.simd import REGISTER_BYTES, Code, Value, vector
from npu_ops.cpu.strides import Axis, Cursor, merged, table
from npu_ops.cpu.threads import PIECE_BYTES

_LEAST_BYTES = 1 << 16  # of a copy that is worth assembling a loop of its own for
_PATCH_BYTES = 16 << 10  # of what one item of the job copies: both its sides stay in the L1 cache
_LONG_RUN_BYTES = 512
_SIDE = 8  # the least side of a square that is transposed in registers


class _Tile(NamedTuple):
    """Transposed in registers. A row lies in order in the source, and a column in the target."""

    item_bytes: int
    rows: int
    columns: int
    row_pitch: int = 0  # in elements, where the source's rows are so close that one load takes all


@lru_cache(maxsize=64)
def copy_job(
    shape: tuple[int, ...], to_strides: tuple[int, ...], from_strides: tuple[int, ...], item: int
) -> Job:
    """The job of `target[...] = source`, for views that are not empty and do not overlap.

    It copies patches that span two axes: the target's fastest, and the source's.
    """
    size = prod(shape) * item
    axes = merged(sorted(zip(shape, to_strides, from_strides, strict=True), key=lambda a: -a[1]))
    if axes and axes[0][1:] == (item, item) and axes[0][0] * item < _LONG_RUN_BYTES:
        item *= axes.pop(0)[0]  # a run that both sides keep together moves as one item
    axes += [(1, 0, 0)] * 2
    down, across = axes[0], min(axes[1:], key=lambda axis: (axis[0] == 1, abs(axis[2])))
    if tile := _tile(down, across, item) if item in WORDS and size >= _LEAST_BYTES else None:
        rows, columns = map(max, _patch(down, across, item), (tile.rows, tile.columns))
    else:
        down, across = _long_axes(axes, across)
        rows, columns = _patch(down, across, item)
    axes.remove(down)
    axes.remove(across)
    patches = [
        (cdiv(down[0], rows), down[1] * rows, down[2] * rows, rows, 0),
        (cdiv(across[0], columns), across[1] * columns, across[2] * columns, 0, columns),
        *((*axis, 0, 0) for axis in axes),
    ]
    count = prod(axis[0] for axis in patches)
    walk = table(merged(sorted(patches, key=lambda axis: -axis[1])), 4)
    numbers = [*down, *across, rows, columns, *walk, item]
    emitter, variant = (_copy_tiles, (tile,)) if tile else (_copy_items, ())
    return job(emitter, variant, count, cdiv(PIECE_BYTES * count, size), numbers)


def _tile(down: Axis, across: Axis, item: int) -> _Tile | None:
    (rows, row_to, row_of), (columns, column_to, column_of) = down, across
    if row_to != item:
        return None
    if rows >= 2 * _SIDE and row_of in range(2 * item, _SIDE * item, item):
        is_adjacent = column_of == item and columns * item <= row_of
        return _Tile(item, 2 * _SIDE, columns if is_adjacent else 1, row_of // item)
    if column_of != item:
        return None
    if min(rows, columns) >= _SIDE:
        # A square whose lines are as long as a cache line is twice as slow.
        is_large = min(rows, columns, min(REGISTER_BYTES, LINE // 2) // item) >= 2 * _SIDE
        return _Tile(item, *[2 * _SIDE if is_large else _SIDE] * 2)
    is_narrow = columns >= 2 * _SIDE and column_to == rows * item
    return _Tile(item, rows, 2 * _SIDE) if is_narrow else None


def _long_axes(axes: list[Axis], across: Axis) -> tuple[Axis, Axis]:
    """For a copy item by item, whose inner loop goes down: short axes are left to the patches.

    The target's fastest axes then change from one patch to the next, while its lines are cached.
    """
    others = list(axes)
    others.remove(across)
    if across[0] >= _SIDE > others[0][0] and across[1] < LINE:
        return across, others[0]
    down = next((axis for axis in others if axis[0] >= _SIDE), others[0])
    return (across, down) if down[0] < _SIDE <= across[0] else (down, across)


def _patch(down: Axis, across: Axis, item: int) -> tuple[int, int]:
    """The rows and columns of a patch. It is long only where nothing is transposed."""
    rows, columns = down[0], across[0]
    room = max(_PATCH_BYTES // item, 1)
    if across[0] == 1 or 0 <= down[2] <= abs(across[2]):
        return min(rows, room), max(room // rows, 1)
    short = min(rows, columns, max(64 // item, 32))
    long = max(room // short // (2 * _SIDE), 1) * 2 * _SIDE
    return (short, long) if rows <= columns else (long, short)


class _Patches:
    def __init__(self, code: Code, piece: Piece) -> None:
        self.piece = piece
        self.rows, self.row_to, self.row_of = (piece.number() for _ in range(3))
        self.columns, self.column_to, self.column_of = (piece.number() for _ in range(3))
        self.height, self.width = piece.number(), piece.number()
        self.cursor = Cursor(code, piece, 4, piece.start)

    def __iter__(self) -> Iterator[tuple[Value, Value, Value, Value]]:
        """Each patch's target, source, rows and columns."""
        piece = self.piece
        for to, of, row, column in self.cursor.elements(piece.stop - piece.start):
            rows = self.height.at_most(self.rows - row)
            columns = self.width.at_most(self.columns - column)
            yield piece.target + to, piece.source + of, rows, columns


def _copy_items(code: Code, piece: Piece) -> None:
    patches, item = _Patches(code, piece), piece.number()
    is_run = patches.row_to.equals(item) & patches.row_of.equals(item)
    for target, source, rows, columns in patches:
        times, size = rows.where(is_run, 1), item.where(is_run, rows * item)
        with code.loop(0, columns) as column:
            to, of = target + column * patches.column_to, source + column * patches.column_of
            copy_pieces(code, Copies(to, of, patches.row_to, patches.row_of, times, size))


def _copy_tiles(code: Code, piece: Piece, tile: _Tile) -> None:
    patches, word = _Patches(code, piece), ir.IntType(8 * tile.item_bytes)
    for target, source, rows, columns in patches:
        with code.loop(0, columns, tile.columns) as column, code.loop(0, rows, tile.rows) as row:
            # A short last tile steps back over its neighbour instead.
            row, column = row.at_most(rows - tile.rows), column.at_most(columns - tile.columns)
            start = source + row * patches.row_of + column * patches.column_of
            if pitch := tile.row_pitch:
                lanes = tile.rows * pitch
                used = code.first_lanes(lanes, code.constant(lanes - pitch + tile.columns))
                held = start.load_lanes(used, code.constant(0, word, lanes))
                lines = [held.shuffle(range(i, lanes, pitch)) for i in range(tile.columns)]
            else:
                line = vector(word, tile.columns)
                lines = [(start + patches.row_of * i).load(line) for i in range(tile.rows)]
                lines = _transposed(lines) if tile.rows == tile.columns else [_interleaved(lines)]
            for i, done in enumerate(lines):
                (target + row * tile.item_bytes + (column + i) * patches.column_to).store(done)


def _transposed(lines: list[Value]) -> list[Value]:
    """Interleaving the two halves of a square, once for each bit of its side, transposes it."""
    side = len(lines)
    while len(lines) > 1:
        half = len(lines) // 2
        lines = [a.interleave(b) for a, b in zip(lines[:half], lines[half:], strict=True)]
    return [lines[0].shuffle(range(i * side, (i + 1) * side)) for i in range(side)]


def _interleaved(lines: list[Value]) -> Value:
    """a0 b0 c0 a1 b1 c1 ..."""
    count, lanes = len(lines), lines[0].lanes
    while len(lines) > 1:
        pairs = zip(lines[::2], [*lines[1::2], lines[-1]], strict=False)
        lines = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return lines[0].shuffle(i % count * lanes + i // count for i in range(count * lanes))
