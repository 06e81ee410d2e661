"""Copying between views whose fastest axes differ, which numpy does one element at a time."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv
from npu_ops.cpu.copies import copy_long
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import (
    I8,
    I16,
    I32,
    I64,
    Code,
    Value,
    emitted,
    size_bytes,
    source_digest,
    vector,
)
from npu_ops.cpu.threads import PIECE_BYTES, fork_join, launch

_SQUARE = 8  # elements on a side of what is transposed in registers
_PATCH_BYTES = 16 << 10  # of what one item copies: both its sides stay in the L1 cache
_ELEMENTS = {size_bytes(kind): kind for kind in (I8, I16, I32, I64)}
_ITEM_BYTES = (*_ELEMENTS, 16, 32, 64)


def copy_across(target: NDArray[Any], source: NDArray[Any]) -> None:
    """target[...] = source, for views of one shape and dtype that do not overlap."""
    found = _patches(source.shape, target.strides, source.strides, source.itemsize)
    if found is None:
        target[...] = source
        return
    axes, item_bytes, count = found
    grain = cdiv(PIECE_BYTES * count, source.nbytes)
    launch(_copy_patches, count, grain, axes, item_bytes, target.ctypes.data, source.ctypes.data)


@lru_cache(maxsize=64)
def _patches(
    shape: tuple[int, ...],
    to_strides: tuple[int, ...],
    from_strides: tuple[int, ...],
    item_bytes: int,
) -> tuple[NDArray[np.int64], int, int] | None:
    """Rows of (size, patch size, target stride, source stride), the item's bytes, and the patches.

    The first row is the target's fastest axis and the second is the source's.
    """
    axes: list[list[int]] = []
    for to, of, size in sorted(zip(to_strides, from_strides, shape, strict=True)):
        if axes and axes[-1][0] * axes[-1][2] == to and axes[-1][0] * axes[-1][3] == of:
            axes[-1][0] *= size
        elif size > 1:
            axes.append([size, 1, to, of])
    if axes and axes[0][2] == axes[0][3] == item_bytes:
        item_bytes *= axes.pop(0)[0]  # a run that both sides keep together moves as one item
    if len(axes) < 2 or (item_bytes not in _ITEM_BYTES and item_bytes < _ITEM_BYTES[-1]):
        return None
    axes.insert(1, axes.pop(min(range(1, len(axes)), key=lambda at: axes[at][3])))
    short, long = sorted(axes[:2])
    short[1] = min(short[0], max(64 // item_bytes, 32))
    long[1] = max(_PATCH_BYTES // item_bytes // short[1] // _SQUARE, 1) * _SQUARE
    return np.array(axes), item_bytes, prod(cdiv(size, patch) for size, patch, _, _ in axes)


@emitted
def _copy_patch(
    code: Code, item_bytes: Value, to: Value, of: Value, rows: Value, columns: Value, axes: Value
) -> None:
    """Rows are adjacent in the target, columns in the source, unless padding is in the way."""
    row_to, row_of, column_to, column_of = ((axes + 8 * i).load(I64) for i in (2, 3, 6, 7))
    target, source = to.as_address(), of.as_address()
    dense = row_to.equals(item_bytes) & column_of.equals(item_bytes)
    squares = dense & (rows >= _SQUARE) & (columns >= _SQUARE)
    for size in code.cases(item_bytes, (*_ITEM_BYTES, 0)):
        if not size:  # any longer item
            with code.loop(0, columns) as column, code.loop(0, rows) as row:
                start = source + row * row_of + column * column_of
                copy_long(code, target + row * row_to + column * column_to, start, item_bytes)
            continue
        for by_squares in code.either(squares) if size in _ELEMENTS else (False,):
            side = _SQUARE if by_squares else 1
            with code.loop(0, columns, side) as column, code.loop(0, rows, side) as row:
                # A short last square steps back over its neighbour instead.
                row, column = row.at_most(rows - side), column.at_most(columns - side)
                start = source + row * row_of + column * column_of
                line = vector(_ELEMENTS[size], side) if by_squares else vector(I8, size)
                lines = _transposed([(start + row_of * i).load(line) for i in range(side)])
                for i, done in enumerate(lines):
                    (target + row * row_to + (column + i) * column_to).store(done)


def _transposed(lines: list[Value]) -> list[Value]:
    """Interleaving the two halves of a square, once for each bit of its side, transposes it."""
    side = len(lines)
    while len(lines) > 1:
        half = len(lines) // 2
        lines = [a.interleave(b) for a, b in zip(lines[:half], lines[half:], strict=True)]
    width = lines[0].lanes // side
    return [lines[0].shuffle(range(i * width, (i + 1) * width)) for i in range(side)]


def _kernel(digest: str) -> Callable[..., None]:
    def copy_patches(
        start: int, stop: int, pieces: int, axes: Any, item_bytes: int, to: int, of: int
    ) -> None:
        digest  # noqa: B018
        if fork_join(pieces):
            return
        at, rest = np.empty(len(axes), np.int64), start
        for axis in range(len(axes)):
            count = -(-axes[axis, 0] // axes[axis, 1])
            rest, at[axis] = rest // count, rest % count * axes[axis, 1]
        for _ in range(start, stop):
            target, source = to, of
            for axis in range(len(axes)):
                target, source = (
                    target + at[axis] * axes[axis, 2],
                    source + at[axis] * axes[axis, 3],
                )
            rows, columns = min(axes[0, 1], axes[0, 0] - at[0]), min(axes[1, 1], axes[1, 0] - at[1])
            _copy_patch(item_bytes, target, source, rows, columns, axes)
            for axis in range(len(axes)):
                at[axis] += axes[axis, 1]
                if at[axis] < axes[axis, 0]:
                    break
                at[axis] = 0

    return compiled(copy_patches)


_copy_patches = _kernel(source_digest(copy_long))
