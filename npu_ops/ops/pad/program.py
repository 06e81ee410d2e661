"""Turns a pad into a short program of byte copies, which the kernel repeats.

The innermost axes become one *block* of a few *runs*: for a padded row, the border, the body and
the border. The kernel copies one run for many blocks before it turns to the next, so it chooses
how to copy once and not once a row. Only long rows with narrow borders are written one by
one. The other axes stay as up to three segments each, so a program stays small for any tensor.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv
from npu_ops.cpu.copies import LINE
from npu_ops.ops.pad.geometry import IndexSegment

MOST_BLOCK_BYTES = 16384
BY_ROWS_FROM_BYTES = 1 << 20  # a smaller pad does not repay a loop for its own borders
FEW_ROWS_BYTES = 1024  # nor do fewer bytes of rows repay a call of that loop
CHUNK_BYTES = 24576  # the blocks that are written run by run stay in the first-level cache
MAX_RUNS = 512
ONE_BY_ONE = 2048  # so few elements are copied sooner than a block is planned
BYTES_A_RUN = 2048  # of output that repay the planning of one more run
CHUNK_STARTS = 3  # turning to the next chunk takes as long as starting so many loops
Axes = list[list[IndexSegment]]


class CopyRun(NamedTuple):
    """`pieces` of `size` bytes, packed in the output and `step` apart in the input."""

    target: int
    source: int
    size: int
    pieces: int = 1
    step: int = 0
    constant: bool = False


class CopyProgram(NamedTuple):
    shape: tuple[int, ...]
    axes: NDArray[np.int64]  # [axis, segment] = stop, source offset at index 0, step, constant
    runs: NDArray[np.int64]
    block_bytes: int
    blocks: int
    by_rows: bool = False  # a block is one long run with narrow borders


def build(
    axes: Sequence[Sequence[IndexSegment]], strides: Sequence[int], item_bytes: int
) -> CopyProgram:
    """The program for one list of segments an axis. Offsets count from input element 0."""
    shape = tuple([sum([segment[0] for segment in axis]) for axis in axes])
    total_bytes = prod(shape) * item_bytes
    if shape and total_bytes <= ONE_BY_ONE * item_bytes:
        table = _table(axes if total_bytes else (), strides)
        return CopyProgram(
            shape, table, _one_run(item_bytes), item_bytes, total_bytes // item_bytes
        )
    choices = _blocks(_merged(axes, strides) or [[IndexSegment(1, 0, 0)]], item_bytes, total_bytes)
    runs, block_bytes, outer = min(choices, key=lambda choice: _starts_a_byte(*choice))
    table = _table(outer, [1] * len(outer))
    # The widest run goes first: it draws the block into the cache for the others.
    runs.sort(key=lambda run: -run.size)
    listed, by_rows = np.array(runs, np.int64), total_bytes >= BY_ROWS_FROM_BYTES and _is_row(runs)
    return CopyProgram(shape, table, listed, block_bytes, total_bytes // block_bytes, by_rows)


def _blocks(
    outer: Axes, block_bytes: int, total_bytes: int
) -> Iterator[tuple[list[CopyRun], int, Axes]]:
    """Ever larger blocks: the runs of each, its bytes, and the axes outside it."""
    runs = [CopyRun(0, 0, block_bytes)]
    while len(outer) > 1:
        length = sum(segment.length for segment in outer[-1])
        by_rows = total_bytes >= BY_ROWS_FROM_BYTES and _is_row(runs)
        if block_bytes * length > (FEW_ROWS_BYTES if by_rows else MOST_BLOCK_BYTES):
            break
        if not _is_plain(runs):
            if length * len(runs) > min(total_bytes // BYTES_A_RUN, MAX_RUNS):
                break
            yield runs, block_bytes, outer
        runs = _repeated(runs, block_bytes, outer[-1])
        block_bytes, outer = block_bytes * length, outer[:-1]
    yield runs, block_bytes, outer


def _starts_a_byte(runs: list[CopyRun], block_bytes: int, outer: Axes) -> float:
    """How often the kernel starts a loop, which takes far longer than a short copy within one."""
    sizes = [segment.length * block_bytes for segment in outer[-1]]
    return (len(runs) + CHUNK_STARTS) * sum(cdiv(size, CHUNK_BYTES) for size in sizes) / sum(sizes)


def _is_row(runs: list[CopyRun]) -> bool:
    """Whether the block is one long run, and a border or two of a few registers each."""
    if len(runs) not in (2, 3):
        return False
    body, *borders = sorted(runs, key=lambda run: -run.size)
    is_long = body.size >= LINE and body.pieces == 1 and not body.constant
    return is_long and all(max(r.size, abs(r.step)) * r.pieces <= 2 * LINE for r in borders)


def _merged(
    axes: Sequence[Sequence[IndexSegment]], strides: Sequence[int]
) -> list[list[IndexSegment]]:
    """The axes in bytes, with neighbours joined where they walk the input as one."""
    merged: list[list[IndexSegment]] = []
    for axis, stride in zip(axes, strides, strict=True):
        scaled = [
            IndexSegment(length, None if first is None else first * stride, step * stride)
            for length, first, step in axis
        ]
        length, first, step = scaled[0]
        if (
            merged
            and len(scaled) == 1
            and first is not None
            and _steps_by(merged[-1], length * step)
        ):
            scaled = [
                IndexSegment(s.length * length, None if s.first is None else s.first + first, step)
                for s in merged.pop()
            ]
        merged.append(scaled)
    return merged


def _steps_by(axis: list[IndexSegment], step: int) -> bool:
    return all(s.first is None or s.length == 1 or s.step == step for s in axis)


def _is_plain(runs: list[CopyRun]) -> bool:
    return len(runs) == 1 and runs[0].pieces == 1 and not runs[0].constant


def _repeated(runs: list[CopyRun], block_bytes: int, axis: list[IndexSegment]) -> list[CopyRun]:
    """The runs of a block that takes in one more axis."""
    grown: list[CopyRun] = []
    target = 0
    for length, first, step in axis:
        if first is None:
            _append(grown, CopyRun(target, 0, length * block_bytes, constant=True))
        elif _is_plain(runs) and step == block_bytes:
            _append(grown, CopyRun(target, first + runs[0].source, length * block_bytes))
        elif _is_plain(runs):
            _append(grown, CopyRun(target, first + runs[0].source, block_bytes, length, step))
        else:
            for index in range(length):
                for at, source, *rest in runs:
                    moved = (target + index * block_bytes + at, first + index * step + source)
                    _append(grown, CopyRun._make((*moved, *rest)))
        target += length * block_bytes
    return grown


def _append(runs: list[CopyRun], run: CopyRun) -> None:
    """Add a run, or lengthen the last one if this one continues it."""
    if runs and runs[-1].pieces == run.pieces == 1 and runs[-1].constant == run.constant:
        last = runs[-1]
        if run.constant or last.source + last.size == run.source:
            runs[-1] = last._replace(size=last.size + run.size)
            return
    runs.append(run)


@cache
def _one_run(item_bytes: int) -> NDArray[np.int64]:
    return np.array([CopyRun(0, 0, item_bytes)], np.int64)


def _table(axes: Sequence[Sequence[IndexSegment]], strides: Sequence[int]) -> NDArray[np.int64]:
    numbers: list[int] = []
    for axis, stride in zip(axes, strides, strict=False):
        start = 0
        for length, first, step in axis:
            offset = ((first or 0) - start * step) * stride
            start += length
            numbers += (start, offset, step * stride, first is None)
        numbers += numbers[-4:] * (3 - len(axis))
    return np.array(numbers, np.int64).reshape(-1, 3, 4)
