"""A reduction over any axes as a few passes, each of which one loop can make at full speed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np
from ml_dtypes import finfo

from npu_ops.core.arrays import Array, numpy_dtype
from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import element_bytes
from npu_ops.cpu.copies import LINE
from npu_ops.cpu.jobs import Job, job, staged
from npu_ops.cpu.strides import Axis, Shape, memory_order, merged, row_major, table
from npu_ops.cpu.threads import THREADS
from npu_ops.cpu.transpose import SHORT_SIDE, copy_job
from npu_ops.ops.vector.fold_jobs import (
    Reduction,
    columns_job,
    fold_job,
    folding,
    has_rows_across,
    has_short_rows,
    rows_job,
    strand_count,
)
from npu_ops.ops.vector.folds import AT_ONCE, WAYS, sum_with_size
from npu_ops.ops.vector.pairwise import PAIRWISE_LANES, sum_pairwise

PART_BYTES = 2**19  # of a long axis, summed on their own; it decides the order of adding
FREE_PARTS = 8 * THREADS  # of a long axis, where the order is free
WIDE_COLUMNS = 512  # narrow rows are folded side by side, up to this width
STAGE_BYTES = 2**17  # of a view, gathered at a time
MOST_STAGE_BYTES = 2**22  # past this, a stage is no better than a copy of all x
LEAST_TURNED = 16  # terms; shorter columns are transposed sooner than they are turned
Reducer = Callable[[Array], Array]


class Pass(NamedTuple):
    """Jobs that fill a new array from the one before."""

    jobs: Sequence[Job | Callable[[Array, Array], None]]
    size: int
    dtype: str


@lru_cache(maxsize=256)
def reducer(reduction: Reduction, shape: Shape) -> Reducer:
    """A function from an x that is not empty to its result, which has this shape."""
    *early, last = _passes(reduction)
    passes = [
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

    return _unless_certain(reduction, shape, reduce) if _is_transposed_total(reduction) else reduce


def _is_transposed_total(r: Reduction) -> bool:
    """Whether this sums all of a large x in float64, and x is contiguous in another order."""
    is_total = r.is_ordered and not r.is_pairwise and r.results == 1 and _has_few_results(r)
    in_memory = r.turned(memory_order(r.shape, r.strides))
    return is_total and r.walk() != in_memory.walk() == [(r.terms, r.item, 0)]


def _unless_certain(r: Reduction, shape: Shape, in_order: Reducer) -> Reducer:
    """Add x up as it lies in memory, and `in_order` only if that could round to other bits.

    In either order, no term passes through more than `additions`. Each is off by at most 2^-53 of
    the sum of the magnitudes, which seldom shows in a float32.
    """
    fold, length = folding(r._replace(target="float64")), PART_BYTES // r.item
    count, kind = cdiv(r.terms, length), numpy_dtype(r.target)
    largest = float(finfo(kind).max)
    additions = length // (AT_ONCE * WAYS * fold.lanes) + count + 64
    add_parts = job(sum_with_size, (fold,), count, 1, [length, r.terms])

    def total(x: Array) -> Array:
        add_parts(parts := np.empty((count, 2)), x)
        found, size = map(sum, parts.T.tolist())
        doubt = 2.1 * additions * 2.0**-53 * size
        if abs(found) + doubt < largest:  # not NaN either
            ends = np.array([found - doubt, found + doubt], np.float32).astype(kind)
            if ends[0].tobytes() == ends[1].tobytes():
                return ends[:1].reshape(shape)
        return in_order(x)

    return total


def _passes(r: Reduction) -> list[Pass]:
    order = memory_order(r.shape, r.strides)
    if not r.is_ordered and order != sorted(order):
        return _in_order(r, order)
    dense = r.of_dense(r.source, r.shape, r.axes)
    if r.is_pairwise and _has_runs(dense):
        last_kept = max(axis for axis, extent in enumerate(r.kept_shape) if extent > 1)
        return _in_two(r, [axis for axis in r.axes if axis > last_kept])
    if r.walk() != dense.walk() and _needs_copy(r, dense):
        return _gathered(r)
    if _has_few_results(dense) and (r.is_ordered or r.walk() == dense.walk()):
        return _in_subtrees(r) if r.is_pairwise else _in_parts(r)
    if _has_strands_apart(r):
        return _in_strands(r)
    if _has_runs(r) and not has_rows_across(r):
        return _of_runs(r)
    return [Pass([fold_job(r)], r.results, r.target)]


def _has_strands_apart(r: Reduction) -> bool:
    """Whether rows lie across, and are long enough to repay a pass for their strands."""
    if not has_rows_across(r):
        return False
    ((width, _, _), *_), ((length, _), *_) = r.kept_and_reduced()
    least = 8 if width * r.item < LINE else 32
    return length % strand_count(r) == 0 and r.terms >= least * strand_count(r)


def _needs_copy(r: Reduction, dense: Reduction) -> bool:
    """Whether no loop can read this view in place, or none would add in the same order."""
    (width, step, is_kept), (kept, reduced) = r.walk()[0], r.kept_and_reduced()
    is_cut = r.is_ordered and _has_few_results(dense)
    if is_kept and r.is_ordered and folding(r).parts == 1 and reduced:
        (length, pitch), *runs = reduced
        if kept[0][1] == r.item:
            is_narrow = kept[0][0] * r.item < LINE and (is_cut or kept[0] != r.walk()[0])
            return is_narrow or (is_cut and bool(runs))
        return pitch != r.item or length < LEAST_TURNED or bool(runs)
    if step != r.item:
        return not (_has_strands_apart(r) or (has_rows_across(r) and kept[0][0] >= SHORT_SIDE))
    if is_cut:
        return r.is_pairwise or width * r.item < LINE
    if r.is_pairwise and not is_kept and width != dense.walk()[0][0]:
        return True
    return not is_kept and not _has_runs(r) and has_short_rows(r)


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
    if not r.is_ordered:
        return _in_two(r, axes[:-1] if run_bytes < 4 * LINE else axes[-1:])
    return [Pass([fold_job(r)], r.results, r.target)] if run_bytes >= LINE else _gathered(r)


def _in_two(r: Reduction, first_axes: Sequence[int]) -> list[Pass]:
    first = r._replace(target=r.unrounded, axes=tuple(first_axes))
    return [*_passes(first), *_passes(r.of_dense(r.unrounded, first.kept_shape, r.axes))]


def _gathered(r: Reduction) -> list[Pass]:
    """Copy x into the order of adding: some results' terms at a time, or else all of it."""
    if not r.walk()[0][2]:  # each result's runs become one row
        r = r.turned(sorted(range(len(r.shape)), key=r.axes.__contains__))
    dense, block = r.of_dense(r.source, r.shape, r.axes), _block(r)
    size, in_y = prod(block) * r.item, row_major(r.kept_shape, element_bytes(r.target))
    if size > min(MOST_STAGE_BYTES, prod(r.shape) * r.item // THREADS) or _has_few_results(dense):
        return [_copy(r.source, r.shape, r.strides), *_passes(dense)]
    blocks = np.zeros((1, 2), np.int64)
    for extent, count, x_step, y_step in zip(r.shape, block, r.strides, in_y, strict=True):
        starts = np.minimum(np.arange(0, extent, count), extent - count)  # the last steps back
        blocks = (blocks[:, None] + np.outer(starts, (x_step, y_step))).reshape(-1, 2)
    copy = copy_job(block, row_major(block, r.item), r.strides, r.item)
    both = staged(copy, fold_job(r.of_dense(r.source, block, r.axes)), size, blocks)
    return [Pass([both], r.results, r.target)]


def _block(r: Reduction) -> Shape:
    """The terms of some adjacent results, in whole cache lines of x and of their copy."""
    block = list(r.shape)
    for axis, extent in enumerate(r.kept_shape):
        step = min(abs(r.strides[axis]) or LINE, prod(r.shape[axis + 1 :]) * r.item)
        if extent > 1:
            count = max(cdiv(STAGE_BYTES * extent, prod(block) * r.item), cdiv(2 * LINE, step))
            block[axis] = cdiv(extent, cdiv(extent, count))
            if count > 1:
                break
    return tuple(block)


def _in_order(r: Reduction, order: list[int]) -> list[Pass]:
    """Reduce a transposed x as it lies in memory, and then transpose the results."""
    turned = r.turned(order)
    kept = [axis for axis in order if r.kept_shape[axis] > 1]
    if kept == sorted(kept):
        return _passes(turned)
    strides = row_major(turned.kept_shape, element_bytes(r.target))
    back = [order.index(axis) for axis in range(len(order))]
    return [*_passes(turned), _copy(r.target, r.kept_shape, tuple(strides[at] for at in back))]


def _in_parts(r: Reduction) -> list[Pass]:
    """Fold parts of the one long axis first. For a float sum, they depend on the shape alone."""
    length, inner, (kept, reduced) = r.terms, r.results, r.kept_and_reduced()
    side_by_side = WIDE_COLUMNS // inner if inner > 1 else 1
    rows = PART_BYTES // (side_by_side * inner * r.item)
    if not r.is_ordered:
        rows = max(length // side_by_side // FREE_PARTS, 32)
    pieces, rest = divmod(length, rows * side_by_side)
    partial, whole, step = r._replace(target=r.unrounded), pieces * side_by_side, reduced[0][1]
    parts = r.of_dense(r.unrounded, (whole + bool(rest), inner), [0])

    def part(*shape: int) -> Reduction:
        """Of [pieces, rows, rows side by side, *the kept axes] over its rows."""
        extents, steps, _ = zip(*sorted(kept, key=lambda axis: -axis[2]), strict=True)
        strides = (*row_major(shape, step), *steps)
        return partial._replace(shape=(*shape, *extents), strides=strides, axes=(1,))

    if inner == 1:
        count, cut = parts.terms, partial._replace(shape=(rows,), strides=(step,), axes=(0,))
        ends: list[Axis] = [(count, rows * step if len(reduced) == 1 else 0, parts.item)]
        jobs = [rows_job(cut, ends, reduced, length)]
    else:
        jobs = [fold_job(part(pieces, rows, side_by_side))]
        if rest:
            skipped = whole * inner * parts.item, (length - rest) * step
            jobs.append(fold_job(part(1, rest, 1), skipped))
    return [Pass(jobs, prod(parts.shape), r.unrounded), *_passes(parts)]


def _in_strands(r: Reduction) -> list[Pass]:
    """Rows that lie across, with a column for each strand first. Memory is then read in order."""
    (kept, reduced), count, size = r.kept_and_reduced(), strand_count(r), element_bytes(r.unrounded)
    (length, step), *runs = reduced
    in_y = row_major([axis[0] for axis in kept[:0:-1]] + [count, kept[0][0]], size)[::-1]
    columns = [kept[0], (count, step), *kept[1:]]
    spread = merged([(*axis[:2], to) for axis, to in zip(columns, in_y, strict=True)][::-1])
    first = r._replace(target=r.unrounded)
    strands = columns_job(first, spread, [(length // count, step * count), *runs], 1)
    steps = in_y[0], *in_y[2:]
    ends: list[Axis] = [(n, at, to) for (n, _, to), at in zip(kept, steps, strict=True)]
    last = columns_job(r._replace(source=r.unrounded), ends, [(count, in_y[1])], count)
    return [Pass([strands], r.results * count, r.unrounded), Pass([last], r.results, r.target)]


def _in_subtrees(r: Reduction) -> list[Pass]:
    """numpy's tree over a few numbers is the top of its tree over many."""
    fold = folding(r._replace(target=r.source))
    count = PAIRWISE_LANES // fold.parts
    numbers = [r.terms * fold.parts, count.bit_length() - 1, *table([(count, 0, r.item)], 2)]
    subtrees = job(sum_pairwise, (fold,), count, 1, numbers)
    return [Pass([subtrees], count, r.source), *_passes(r.of_dense(r.source, (count,), [0]))]


def _copy(dtype: str, shape: Shape, strides: Shape) -> Pass:
    item = element_bytes(dtype)
    return Pass([copy_job(shape, row_major(shape, item), strides, item)], prod(shape), dtype)
