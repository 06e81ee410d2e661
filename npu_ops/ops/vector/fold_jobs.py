"""A reduction, and the job of the one loop that fits the way its x lies in memory."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from npu_ops.core.dtypes import element_bytes, is_float
from npu_ops.cpu.copies import LINE
from npu_ops.cpu.jobs import Job, job
from npu_ops.cpu.strides import Axis, Shape, merged, row_major, table
from npu_ops.cpu.threads import PIECE_BYTES, THREADS
from npu_ops.ops.vector import folds
from npu_ops.ops.vector.folds import Folding
from npu_ops.ops.vector.pairwise import sum_pairwise

STRIP_BYTES = 2 * LINE  # the least width of a thread's strip, so threads share no cache lines
SHORT_ROWS = 3  # rows are short when a register holds this many
STREAMS = 8  # long rows that are read side by side
EXACT_HALVES = 2**13  # float64 holds any sum of this many float16 numbers exactly
_PARTS = {"complex64": "float32", "complex128": "float64"}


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

    def kept_and_reduced(self) -> tuple[list[Axis], list[Axis]]:
        """The walk's kept axes, of which x's fastest is first, and its reduced ones without y."""
        walk = self.walk()
        kept = sorted((axis for axis in walk if axis[2]), key=lambda axis: axis[1] != self.item)
        return kept, merged(axis[:2] for axis in walk[::-1] if not axis[2])

    def turned(self, order: Sequence[int]) -> "Reduction":
        """The same reduction of `x.transpose(order)`."""
        shape, strides = (
            tuple(each[axis] for axis in order) for each in (self.shape, self.strides)
        )
        axes = tuple(at for at, axis in enumerate(order) if axis in self.axes)
        return self._replace(shape=shape, strides=strides, axes=axes)

    def of_dense(self, source: str, shape: Shape, axes: Sequence[int]) -> "Reduction":
        """The same reduction of another, contiguous array."""
        strides = row_major(shape, element_bytes(source))
        return Reduction(self.op, source, self.target, shape, strides, tuple(axes))


def fold_job(r: Reduction, skipped_bytes: tuple[int, int] = (0, 0)) -> Job:
    """One loop, over an x that it can read in place."""
    kept, reduced = r.kept_and_reduced()
    if has_rows_across(r):
        return columns_job(r, kept, reduced, strand_count(r))
    if not r.walk()[0][2]:
        return rows_job(r, kept, reduced, r.results * r.terms)
    if kept[0][1] == r.item:
        return columns_job(r, kept, reduced, 1, skipped_bytes)
    ahead = folds.ROW_AHEAD_BYTES if abs(kept[0][1]) <= 16 * LINE else 4 * LINE
    grain = max(PIECE_BYTES // (r.terms * r.item), folding(r).lanes)
    numbers = [r.terms, *table(kept, 2)]
    return job(folds.fold_turned, (folding(r), ahead), r.results, grain, numbers, skipped_bytes)


def rows_job(r: Reduction, kept: list[Axis], reduced: list[Axis], elements: int) -> Job:
    """Rows of `r.terms`. The last is shorter if they are not `elements` in all."""
    fold, terms = folding(r), r.terms
    emitter: Callable[..., None]
    if r.is_pairwise:
        emitter, numbers = sum_pairwise, [terms * fold.parts, 0, *table(kept, 2)]
    elif len(reduced) > 1:
        emitter, numbers = folds.fold_runs, [terms, elements, *table(kept, 2), *table(reduced, 1)]
    elif has_short_rows(r):
        emitter, numbers = folds.fold_short_rows, [terms]
    else:
        emitter, numbers = folds.fold_rows, [terms, elements, *table(kept, 2)]
    results = prod(axis[0] for axis in kept)
    return job(emitter, (fold,), results, PIECE_BYTES // (terms * r.item), numbers)


def columns_job(
    r: Reduction,
    kept: list[Axis],
    reduced: list[Axis],
    strands: int,
    skipped_bytes: tuple[int, int] = (0, 0),
) -> Job:
    """The two parts of a complex number are columns like any others."""
    fold, terms = folding(r), prod(axis[0] for axis in reduced)
    width, results = kept[0][0] * fold.parts, prod(axis[0] for axis in kept) * fold.parts
    y_step = max(kept[0][2] // fold.parts, element_bytes(fold.target))
    kept = [(width, fold.item, y_step), *kept[1:]]
    row_bytes, pitch = width * fold.item, reduced[0][1] if reduced else 0
    batch = STREAMS if pitch % (32 * LINE) == 0 or fold.item < 4 else 2 * STREAMS
    batch = folds.MOST_ROWS if row_bytes <= 4 * LINE or strands > 1 else batch
    ahead = batch * pitch if row_bytes <= 16 * LINE else 4 * LINE
    ways = 1 if width <= fold.lanes else folds.WAYS
    if fold.lanes * fold.item < LINE and width >= 4 * fold.lanes * (1 if fold.item < 4 else 3):
        ways = 4  # elements that are widened take more registers to use up a cache line
    # Wide strips read memory in order, so columns are cut no finer than the threads need.
    least = min(width, max(results // THREADS, STRIP_BYTES // fold.item))
    grain = max(PIECE_BYTES // (terms * fold.item), least)
    numbers = [terms, batch, ahead, *table(kept, 2), *table(reduced, 1)]
    variant = fold, ways, strands, y_step > element_bytes(fold.target)
    return job(folds.fold_columns, variant, results, grain, numbers, skipped_bytes)


def strand_count(r: Reduction) -> int:
    """The running totals of a row, less those that stay zero."""
    return min(folds.WAYS * folding(r).lanes, 1 << (r.terms - 1).bit_length())


def has_short_rows(r: Reduction) -> bool:
    """Where the order is free, two rows in a register of few lanes are enough."""
    is_short = r.terms * SHORT_ROWS <= (held := folding(r).held)
    if r.is_ordered:
        return is_short and r.target != "float64"
    return is_short or r.terms <= held // 2 <= 4


def folding(r: Reduction) -> Folding:
    source, target = (_PARTS.get(dtype, dtype) for dtype in (r.source, r.target))
    return Folding(r.op, source, target, r.is_pairwise, parts=r.item // element_bytes(source))


def has_rows_across(r: Reduction) -> bool:
    """Whether a sum's rows are transposed, so that adjacent terms belong to different results."""
    (_, step, is_kept), *outer = r.walk()
    is_across = not is_kept and step != r.item and any(a[2] and a[1] == r.item for a in outer)
    return is_across and r.is_ordered and not r.is_pairwise and not has_short_rows(r)
