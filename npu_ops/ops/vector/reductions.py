"""A reduction over any axes as a few passes, each of which one loop can make at full speed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.dtypes import element_bytes, is_float
from npu_ops.cpu.copies import LINE
from npu_ops.cpu.jobs import Job, job
from npu_ops.cpu.strides import Axis, memory_order, merged, row_major, table
from npu_ops.cpu.threads import PIECE_BYTES, THREADS
from npu_ops.cpu.transpose import copy_job
from npu_ops.ops.vector import folds
from npu_ops.ops.vector.folds import Folding
from npu_ops.ops.vector.pairwise import PAIRWISE_LANES, sum_pairwise

PART_BYTES = 2**19  # of a long axis, summed on their own; it decides the order of adding
FREE_PARTS = 8 * THREADS  # of a long axis, where the order is free
WIDE_COLUMNS = 512  # narrow rows are folded side by side, up to this width
STRIP_BYTES = 2 * LINE  # the least width of a thread's strip, so threads share no cache lines
SHORT_ROWS = 3  # rows are short when a register holds this many
STREAMS = 8  # long rows that are read side by side
EXACT_HALVES = 2**13  # float64 holds any sum of this many float16 numbers exactly
_PARTS = {"complex64": "float32", "complex128": "float64"}
Shape = tuple[int, ...]


class Pass(NamedTuple):
    """Jobs that fill a new array from the one before."""

    jobs: list[Job]
    size: int
    dtype: str


class Reduction(NamedTuple):
    """`op` over `axes` of an x with this dtype, shape and strides, to results of `target`."""

    op: str
    source: str
    target: str
    shape: Shape
    strides: Shape
    axes: tuple[int, ...]

    @property
    def item(self) -> int:
        return element_bytes(self.source)

    @property
    def kept_shape(self) -> Shape:
        return tuple(1 if axis in self.axes else n for axis, n in enumerate(self.shape))

    @property
    def results(self) -> int:
        return prod(self.kept_shape)

    @property
    def terms(self) -> int:
        return prod(self.shape[axis] for axis in self.axes)

    @property
    def is_pairwise(self) -> bool:
        return self.op == "sum" and self.source in ("float64", *_PARTS)

    @property
    def is_ordered(self) -> bool:
        """Whether another order of folding could give other bits."""
        if self.source == "float16" and self.terms <= EXACT_HALVES:
            return False
        return self.is_pairwise or (self.op == "sum" and is_float(self.source))

    @property
    def unrounded(self) -> str:
        """The dtype of a partial result."""
        return "float64" if self.op == "sum" and is_float(self.source) else self.target

    def walk(self) -> list[Axis]:
        """(extent, x's stride, y's stride), innermost first. y's is 0 along a reduced axis."""
        in_y = row_major(self.kept_shape, element_bytes(self.target))
        moves = (0 if axis in self.axes else stride for axis, stride in enumerate(in_y))
        return merged(zip(self.shape, self.strides, moves, strict=True)) or [(1, self.item, 1)]

    def of_dense(self, source: str, shape: Shape, axes: Sequence[int]) -> "Reduction":
        """The same reduction of another, contiguous array."""
        strides = row_major(shape, element_bytes(source))
        return Reduction(self.op, source, self.target, shape, strides, tuple(axes))


@lru_cache(maxsize=256)
def reducer(reduction: Reduction, shape: Shape) -> Callable[[Array], Array]:
    """A function from an x that is not empty to its result, which has this shape."""
    *early, last = _passes(reduction)
    passes: list[tuple[list[Job], Shape, np.dtype[Any]]] = [
        *((jobs, (size,), numpy_dtype(dtype)) for jobs, size, dtype in early),
        (last.jobs, shape, numpy_dtype(last.dtype)),
    ]

    def reduce(x: Array) -> Array:
        for jobs, extents, kind in passes:
            y = np.empty(extents, kind)
            for each in jobs:
                each(y, x)
            x = y
        return x

    return reduce


def _passes(r: Reduction) -> list[Pass]:
    order = memory_order(r.shape, r.strides)
    if not r.is_ordered and order != sorted(order):
        return _in_order(r, order)
    dense = r.of_dense(r.source, r.shape, r.axes)
    if _has_rows_across(r):
        return [Pass([_job(r)], r.results, r.target)]
    if r.walk() != dense.walk() and _needs_copy(r, dense):
        return [_copy(r.source, r.shape, r.strides), *_passes(dense)]
    if r.walk() == dense.walk() and _has_few_results(r):
        return _in_subtrees(r) if r.is_pairwise else _in_parts(r)
    return _of_runs(r) if _has_runs(r) else [Pass([_job(r)], r.results, r.target)]


def _has_rows_across(r: Reduction) -> bool:
    """Whether a sum's rows are transposed, so that adjacent results have adjacent terms."""
    walk = r.walk()
    steps = [step for _, step, is_kept in walk if is_kept]
    is_across = not walk[0][2] and walk[0][1] != r.item and steps[:1] == [r.item]
    return is_across and r.is_ordered and not r.is_pairwise and not _has_short_rows(r)


def _needs_copy(r: Reduction, dense: Reduction) -> bool:
    """Whether no loop can read this view in place, or none would add in the same order."""
    width, step, is_kept = r.walk()[0]
    if step != r.item or (r.is_ordered and _has_few_results(dense)):
        return True
    if r.is_pairwise and not is_kept and width != dense.walk()[0][0]:
        return True
    return not is_kept and not _has_runs(r) and _has_short_rows(r)


def _has_few_results(r: Reduction) -> bool:
    """Whether a large x is one long axis, with too few results to share among threads."""
    is_large = prod(r.shape) * r.item >= 2 * PART_BYTES
    is_one_axis = not any(is_kept for _, _, is_kept in r.walk()[1:])
    return is_large and is_one_axis and r.results <= (1 if r.is_pairwise else WIDE_COLUMNS)


def _has_runs(r: Reduction) -> bool:
    """Whether the innermost axis is reduced, and so are others that do not continue it."""
    reduced = [not is_kept for _, _, is_kept in r.walk()]
    return reduced[0] and any(reduced[1:])


def _of_runs(r: Reduction) -> list[Pass]:
    """Two passes where the order allows them, and else one that takes the runs as one row."""
    shape, strides, moves = zip(*r.walk()[::-1], strict=True)
    axes = tuple(axis for axis, move in enumerate(moves) if not move)
    r, run_bytes = r._replace(shape=shape, strides=strides, axes=axes), shape[-1] * r.item
    if r.is_pairwise or not r.is_ordered:
        outer_first = not r.is_ordered and run_bytes < 4 * LINE
        first = r._replace(target=r.unrounded, axes=axes[:-1] if outer_first else axes[-1:])
        return [*_passes(first), *_passes(r.of_dense(r.unrounded, first.kept_shape, axes))]
    if run_bytes >= LINE:
        return [Pass([_job(r)], r.results, r.target)]
    order = sorted(range(len(shape)), key=axes.__contains__)
    gathered = _copy(r.source, _picked(shape, order), _picked(strides, order))
    return [gathered, *_passes(r.of_dense(r.source, (r.results, r.terms), [1]))]


def _in_order(r: Reduction, order: list[int]) -> list[Pass]:
    """Reduce a transposed x as it lies in memory, and then transpose the results."""
    axes = tuple(at for at, axis in enumerate(order) if axis in r.axes)
    turned = r._replace(shape=_picked(r.shape, order), strides=_picked(r.strides, order), axes=axes)
    kept = [axis for axis in order if r.kept_shape[axis] > 1]
    if kept == sorted(kept):
        return _passes(turned)
    strides = row_major(turned.kept_shape, element_bytes(r.target))
    back = [order.index(axis) for axis in range(len(order))]
    return [*_passes(turned), _copy(r.target, r.kept_shape, _picked(strides, back))]


def _in_parts(r: Reduction) -> list[Pass]:
    """Fold parts of the one long axis first. For a float sum, they depend on the shape alone."""
    length, inner = r.terms, r.results
    side_by_side = WIDE_COLUMNS // inner if inner > 1 else 1
    rows = PART_BYTES // (side_by_side * inner * r.item)
    if not r.is_ordered:
        rows = max(length // side_by_side // FREE_PARTS, 32)
    pieces, rest = divmod(length, rows * side_by_side)
    partial, whole = r._replace(target=r.unrounded), pieces * side_by_side
    shape = (pieces + (inner == 1 and rest > 0), rows, side_by_side * inner)
    jobs = [_job(partial.of_dense(r.source, shape, [1]), end_bytes=length * r.item)]
    if rest and inner > 1:
        skipped = whole * inner * element_bytes(r.unrounded), (length - rest) * inner * r.item
        jobs.append(_job(partial.of_dense(r.source, (rest, inner), [0]), skipped))
    parts = r.of_dense(r.unrounded, (whole + bool(rest), inner), [0])
    return [Pass(jobs, prod(parts.shape), r.unrounded), *_passes(parts)]


def _in_subtrees(r: Reduction) -> list[Pass]:
    """numpy's tree over a few numbers is the top of its tree over many."""
    fold = _fold(r._replace(target=r.source))
    count = PAIRWISE_LANES // fold.parts
    numbers = [r.terms * fold.parts, count.bit_length() - 1, *table([(count, 0, r.item)], 2)]
    subtrees = job(sum_pairwise, (fold,), count, 1, numbers)
    return [Pass([subtrees], count, r.source), *_passes(r.of_dense(r.source, (count,), [0]))]


def _job(r: Reduction, skipped_bytes: tuple[int, int] = (0, 0), end_bytes: int = 2**62) -> Job:
    """One loop, over an x that it can read in place."""
    fold, walk, terms = _fold(r), r.walk(), r.terms
    kept, reduced = [axis for axis in walk if axis[2]], [axis[:2] for axis in walk if not axis[2]]
    if walk[0][2] or _has_rows_across(r):
        return _columns_job(r, kept, reduced, skipped_bytes)
    emitter: Callable[..., None]
    if r.is_pairwise:
        emitter, numbers = sum_pairwise, [terms * fold.parts, 0, *table(kept, 2)]
    elif len(reduced) > 1:
        (length, _), *runs = reduced
        emitter = folds.fold_runs
        numbers = [length, terms // length, *table(kept, 2), *table(runs, 1)]
    elif _has_short_rows(r):
        emitter, numbers = folds.fold_short_rows, [terms]
    else:
        emitter, numbers = folds.fold_rows, [terms, end_bytes, *table(kept, 2)]
    grain = PIECE_BYTES // (terms * r.item)
    return job(emitter, (fold,), r.results, grain, numbers, skipped_bytes)


def _columns_job(
    r: Reduction, kept: list[Axis], reduced: list[Axis], skipped_bytes: tuple[int, int]
) -> Job:
    """The two parts of a complex number are columns like any others."""
    fold = _fold(r)
    width, results = kept[0][0] * fold.parts, r.results * fold.parts
    kept = [(width, fold.item, element_bytes(fold.target)), *kept[1:]]
    row_bytes, pitch = width * fold.item, reduced[0][1] if reduced else 0
    strands = folds.WAYS * fold.lanes if _has_rows_across(r) else 1
    batch = folds.MOST_ROWS if row_bytes <= 4 * LINE or strands > 1 else STREAMS
    ahead = batch * pitch if row_bytes <= 32 * LINE else 8 * LINE
    ways = 1 if width <= fold.lanes else folds.WAYS
    if fold.lanes * fold.item <= LINE // 4 and width >= 4 * fold.lanes:
        ways = 4  # narrow elements take this many registers to use up a cache line
    # Wide strips read memory in order, so columns are cut no finer than the threads need.
    least = min(width, max(results // THREADS, STRIP_BYTES // fold.item))
    grain = max(PIECE_BYTES // (r.terms * fold.item), least)
    numbers = [r.terms, batch, ahead, *table(kept, 2), *table(reduced, 1)]
    return job(folds.fold_columns, (fold, ways, strands), results, grain, numbers, skipped_bytes)


def _has_short_rows(r: Reduction) -> bool:
    """Where the order is free, two rows in a register of few lanes are enough."""
    if r.is_ordered:
        return r.terms * SHORT_ROWS <= _fold(r).held and r.target != "float64"
    return r.terms * SHORT_ROWS <= _fold(r).held or r.terms <= _fold(r).held // 2 <= 4


def _fold(r: Reduction) -> Folding:
    source, target = (_PARTS.get(dtype, dtype) for dtype in (r.source, r.target))
    return Folding(r.op, source, target, r.is_pairwise, parts=r.item // element_bytes(source))


def _copy(dtype: str, shape: Shape, strides: Shape) -> Pass:
    item = element_bytes(dtype)
    return Pass([copy_job(shape, row_major(shape, item), strides, item)], prod(shape), dtype)


def _picked(numbers: Shape, order: Sequence[int]) -> Shape:
    return tuple(numbers[axis] for axis in order)
