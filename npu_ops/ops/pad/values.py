"""A pad's values, for the whole output or any box of it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box, extents
from npu_ops.core.plan import Plan
from npu_ops.cpu.copies import WORDS
from npu_ops.cpu.strides import row_major
from npu_ops.cpu.threads import PIECE_BYTES, launch
from npu_ops.cpu.transpose import MOST_LISTED, NO_ROW, SHORT_SIDE, copy_job, gather_job
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.constant import constant
from npu_ops.ops.pad.geometry import Axis, IndexSegment, segments, source_ranges
from npu_ops.ops.pad.loops import copy_blocks, row_job
from npu_ops.ops.pad.program import MOST_BLOCK_BYTES, build

Padder = Callable[[Array, Array], Array]  # from x and the repeated constant to the output


def prepare(plan: Plan[PadCase]) -> Callable[[Inputs], Arrays]:
    case = plan.case
    fill = repeated(constant(case.value, case.x.dtype))

    @lru_cache(maxsize=4)
    def for_strides(strides: tuple[int, ...], item_bytes: int) -> Padder:
        return padder(case.axes, case.mode, strides, item_bytes)

    return lambda inputs: (for_strides((x := inputs["x"]).strides, x.itemsize)(x, fill),)


def compute(plan: Plan[PadCase], inputs: Inputs, box: Box) -> Arrays:
    case = plan.case
    return (padded(inputs["x"], case.axes, case.mode, constant(case.value, case.x.dtype), box),)


def repeated(element: Array) -> Array:
    """The constant, as many times as the kernel may want to copy at once."""
    return np.frombuffer(element.tobytes() * (MOST_BLOCK_BYTES // element.itemsize + 1), np.uint8)


def padded(x: Array, axes: Sequence[Axis], mode: str, fill: Array, box: Box) -> Array:
    """One box of x padded by `axes`, which must be within the mode's limits."""
    if 0 in (shape := extents(box)):
        return np.empty(shape, x.dtype)
    parts = [segments(axis, mode, *span) for axis, span in zip(axes, box, strict=True)]
    return _gatherer(parts, x.strides, x.itemsize)(np.asarray(x), repeated(fill))


def padder(axes: Sequence[Axis], mode: str, strides: tuple[int, ...], item_bytes: int) -> Padder:
    """For the whole output, from an x with these strides."""
    parts = [segments(axis, mode, 0, axis.out) for axis in axes]
    if _is_scattered(axes, strides, item_bytes) and not any(_shows_cropped(a, mode) for a in axes):
        return _body_first(axes, parts, strides, item_bytes)
    return _gatherer(parts, strides, item_bytes)


def _is_scattered(axes: Sequence[Axis], strides: tuple[int, ...], item_bytes: int) -> bool:
    """Whether x is large, and its rows do not lie in order."""
    if strides[-1:] == (item_bytes,):
        return False
    steps = [stride for axis, stride in zip(axes, strides, strict=True) if axis.extent > 1]
    size = prod(max(axis.kept, 0) for axis in axes) * item_bytes
    return size >= PIECE_BYTES and bool(steps) and steps[-1] > item_bytes


def _shows_cropped(axis: Axis, mode: str) -> bool:
    first = max(-axis.before, 0)
    return source_ranges(axis, mode, 0, axis.out) != [(first, first + axis.kept)]


def _gatherer(
    parts: Sequence[Sequence[IndexSegment]], strides: tuple[int, ...], item_bytes: int
) -> Callable[..., Array]:
    """A `Padder` that also takes the array to write, where that is not to be a new one."""
    shape, axes, runs, block_bytes, blocks, _ = program = build(parts, strides, item_bytes)
    grain, rows = PIECE_BYTES // block_bytes, row_job(program)

    def gather(x: Array, fill: Array, y: Array | None = None) -> Array:
        y = np.empty(shape, x.dtype) if y is None else y
        if blocks:
            loop, numbers = (rows.loop, id(rows.numbers)) if rows else (0, 0)
            arrays = id(y), id(x), id(fill), len(fill), axes, runs
            launch(copy_blocks, blocks, grain, *arrays, block_bytes, loop, numbers)
        return y

    return gather


def _body_first(
    axes: Sequence[Axis],
    parts: Sequence[Sequence[IndexSegment]],
    strides: tuple[int, ...],
    item_bytes: int,
) -> Padder:
    """Transpose x into place a patch at a time, and then copy the borders from there.

    Small planes behind x's fastest axis, as in a channels-last x, get their borders on the way.
    """
    in_y = row_major(shape := [axis.out for axis in axes], item_bytes)
    first = _first_of_plane(axes, strides, item_bytes)
    outer, sizes = axes[:first], tuple(axis.kept for axis in axes[:first])
    if first == len(axes):
        place = copy_job(sizes, in_y, strides, item_bytes)
    else:
        offsets = _offsets(parts[first:], strides[first:])
        place = gather_job(list(zip(sizes, in_y, strides, strict=False)), offsets, item_bytes)
    moved = [
        [s if s.first is None else s._replace(first=s.first + axis.before) for s in part]
        for axis, part in zip(outer, parts, strict=False)
    ]
    moved += [[IndexSegment(extent, 0, 1)] for extent in shape[first:]]
    has_borders = any(axis.out > axis.kept for axis in outer)
    gather = _gatherer(moved, in_y, item_bytes) if has_borders else None
    body = tuple(slice(max(axis.before, 0), None) for axis in outer)
    kept = tuple(slice(max(-axis.before, 0), None) for axis in outer)

    def transpose(x: Array, fill: Array) -> Array:
        y = np.empty(shape, x.dtype)
        place(y[body], x[kept], fill)
        return gather(y, fill, y) if gather else y

    return transpose


def _first_of_plane(axes: Sequence[Axis], strides: tuple[int, ...], item_bytes: int) -> int:
    """The first axis behind x's fastest, if their positions are worth listing; else the rank."""
    for at, (axis, stride) in enumerate(zip(axes, strides, strict=True)):
        is_fastest = stride == item_bytes and item_bytes in WORDS and axis.kept >= SHORT_SIDE
        if is_fastest and SHORT_SIDE <= prod(a.out for a in axes[at + 1 :]) <= MOST_LISTED:
            return at + 1
    return len(axes)


def _offsets(parts: Sequence[Sequence[IndexSegment]], strides: tuple[int, ...]) -> Array:
    """Where in x each position along these axes is read."""
    offsets, is_constant = np.zeros(1, np.int64), np.zeros(1, bool)
    for part, stride in zip(parts, strides, strict=True):
        indices = np.concatenate(
            [np.full(n, -1) if at is None else at + step * np.arange(n) for n, at, step in part]
        )
        offsets = np.add.outer(offsets, indices * stride)
        is_constant = np.logical_or.outer(is_constant, indices < 0)
    return np.where(is_constant, NO_ROW, offsets).ravel()
