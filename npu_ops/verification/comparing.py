"""One pass over two tensors: which elements differ, and by how much.

The pass goes chunk by chunk, so a mapped file is never copied. Where few elements' bits differ, it
does arithmetic on those alone.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.dtypes import element_bytes, is_integer
from npu_ops.verification.marks import Marks, in_chunks

WORST = 10
RELATIVE_FLOOR = 1e-7  # the vendor adds it to |golden| before dividing


class Allowance(NamedTuple):
    """An error that is allowed on top of a tolerance, and differs from element to element."""

    at: Callable[[Array], Array]  # by flat position
    most: Callable[[], float]  # an error past this needs no look at its own allowance


class Tolerance(NamedTuple):
    """An element is bad when |actual - golden| > atol + rtol * |golden| + its allowance."""

    rtol: float
    atol: float
    allowance: Allowance | None = None
    codes: int = 0  # in place of all that: by how much the bit patterns may differ

    def widened(self, more: Array) -> "Tolerance":
        """With a further allowance, given for each element."""
        flat, most = more.reshape(-1), float(more.max(initial=0))
        if (own := self.allowance) is None:
            return self._replace(allowance=Allowance(lambda at: flat[at], lambda: most))
        both = Allowance(lambda at: own.at(at) + flat[at], lambda: own.most() + most)
        return self._replace(allowance=both)

    def allowed_at(self, positions: Array) -> Array | float:
        return self.allowance.at(positions) if self.allowance else 0.0


IDENTICAL = Tolerance(0.0, 0.0)  # NaN equals NaN, and the two zeros are equal


class Cap(NamedTuple):
    """An error is over the cap when it is past both parts."""

    relative: float
    absolute: float


@dataclass
class Figures:
    """What the judges ask about. The sums leave out infinities and NaNs."""

    beyond: Counter[Tolerance] = field(default_factory=Counter)
    over_cap: Counter[Cap] = field(default_factory=Counter)
    one_sided: int = 0  # an infinity or a NaN on one side only
    max_relative: float = 0
    sum_relative: float = 0
    products: float = 0
    actual_squares: float = 0
    golden_squares: float = 0

    @staticmethod
    def total(parts: Iterable["Figures"]) -> "Figures":
        total = Figures()
        for part in parts:
            total.beyond.update(part.beyond)
            total.over_cap.update(part.over_cap)
            total.one_sided += part.one_sided
            total.max_relative = max(total.max_relative, part.max_relative)
            total.sum_relative += part.sum_relative
            total.products += part.products
            total.actual_squares += part.actual_squares
            total.golden_squares += part.golden_squares
        return total

    @property
    def cosine(self) -> float:
        if not (self.actual_squares and self.golden_squares):
            return float(self.actual_squares == self.golden_squares)
        return float(self.products / self.actual_squares**0.5 / self.golden_squares**0.5)


class Comparison(NamedTuple):
    marks: dict[Tolerance, Marks]
    figures: Figures
    worst: tuple[int, ...]  # positions, the largest error first


@cache
def _decoded(dtype: str) -> Array:
    """The value of every bit pattern of a narrow dtype. A look-up beats numpy's own casts."""
    width = element_bytes(dtype)
    patterns = np.arange(256**width, dtype=f"u{width}").view(arrays.numpy_dtype(dtype))
    roomy = dtype in ("bfloat16", "float8_e8m0fnu")  # their squares overflow float32
    with np.errstate(invalid="ignore"):
        return arrays.numbers(patterns, dtype).astype(np.float64 if roomy else np.float32)


@cache
def _recoded(source: str, target: str) -> Array:
    return arrays.cast(_decoded(source), target)


def reals(array: Array, dtype: str) -> Array:
    """A new array of the values, in a type wide enough for their differences and squares."""
    if element_bytes(dtype) <= 2:
        return np.asarray(_decoded(dtype).take(arrays.bits(array), mode="wrap"))
    with np.errstate(invalid="ignore"):
        return array.astype(np.complex128 if dtype.startswith("complex") else np.float64)


def convert(array: Array, source: str, target: str) -> Array:
    """The same numbers in another dtype, in a new array."""
    flat, result = array.reshape(-1), np.empty(array.size, arrays.numpy_dtype(target))

    def work(part: slice) -> None:
        if element_bytes(source) <= 2:
            _recoded(source, target).take(arrays.bits(flat[part]), mode="wrap", out=result[part])
        else:
            result[part] = arrays.cast(flat[part], target)

    in_chunks(work, array.size)
    return result.reshape(array.shape)


class _Errors:
    """|actual - golden| of flat arrays. Where a side is not finite, it is 0 or infinity."""

    def __init__(self, actual: Array, golden: Array, dtype: str, positions: Array) -> None:
        a, g = reals(actual, dtype), reals(golden, dtype)
        errors = np.abs(a - g)
        if is_integer(dtype) and element_bytes(dtype) == 8:  # past 2^53, neighbours round together
            errors = np.maximum(errors, actual != golden)
        self.largest = errors.max(initial=0)
        if not np.isfinite(self.largest):
            odd = ~np.isfinite(errors)
            errors[odd] = np.inf
            errors[(a == g) | (np.isnan(a) & np.isnan(g))] = 0
            a[odd] = g[odd] = 0
            self.largest = errors.max()
        self.actual, self.golden, self.errors, self.sizes = a, g, errors, np.abs(g)
        self.stored, self.positions = (actual, golden), positions

    def beyond(self, tolerance: Tolerance) -> Array:
        if tolerance.codes:
            steps = np.subtract(*map(arrays.bits, self.stored), dtype=np.int64)
            return np.asarray((np.abs(steps) > tolerance.codes) | (self.errors == np.inf))
        if not tolerance.allowance and (not tolerance.rtol or self.largest <= tolerance.atol):
            return np.asarray(self.errors > tolerance.atol)
        limits = tolerance.rtol * self.sizes
        limits += tolerance.atol
        bad = self.errors > limits
        if tolerance.allowance and bad.any():
            excess = self.errors - limits
            near = np.flatnonzero(bad & (excess <= tolerance.allowance.most()))
            if near.size:
                bad[near] = excess[near] > tolerance.allowance.at(self.positions[near])
        return np.asarray(bad)

    def put(self, bad: Array, marks: Marks, part: slice) -> None:
        """Mark some of these elements, which all lie in one chunk."""
        flags = bad
        if bad.size < part.stop - part.start:
            flags = np.zeros(part.stop - part.start, bool)
            flags[self.positions - part.start] = bad
        marks.put(part.start, flags)

    def worst(self, floor: float) -> list[tuple[float, int]]:
        """The largest errors above a floor, each with its negated position."""
        if self.largest <= floor:
            return []
        errors = self.errors
        if (top := np.flatnonzero(errors > floor)).size > WORST:
            top = top[errors[top] >= np.partition(errors[top], -WORST)[-WORST]]
        top = top[np.argsort(-errors[top], kind="stable")[:WORST]]
        return list(zip(errors[top].tolist(), (-self.positions[top]).tolist(), strict=True))

    def figures(self, beyond: Mapping[Tolerance, int], caps: Sequence[Cap]) -> Figures:
        a, g, errors, one_sided = self.actual, self.golden, self.errors, 0
        if (largest := self.largest) == np.inf:
            one_sided = int(np.count_nonzero(infinite := errors == np.inf))
            if one_sided == errors.size:
                return Figures(Counter(beyond), one_sided=one_sided)
            largest = (errors := np.where(infinite, 0, errors)).max()
        over_cap = {
            cap: int(
                np.count_nonzero((errors > cap.absolute) & (errors > cap.relative * self.sizes))
            )
            for cap in caps
            if largest > cap.absolute
        }
        relative = errors / (self.sizes + RELATIVE_FLOOR)
        sums = float(relative.max()), float(relative.sum()), _dot(a, g), _dot(a, a), _dot(g, g)
        return Figures(Counter(beyond), Counter(over_cap), one_sided, *sums)


def _errors_within(actual: Array, golden: Array, dtype: str, part: slice) -> _Errors | None:
    """Of the elements of one chunk whose bits differ; of all its elements, if that is quicker."""
    actual, golden = actual[part], golden[part]
    flags = arrays.bits(actual) != arrays.bits(golden)
    if not (differing := np.count_nonzero(flags)):
        return None
    if 2 * differing > flags.size:
        return _Errors(actual, golden, dtype, np.arange(part.start, part.stop))
    at = np.flatnonzero(flags)
    return _Errors(
        actual.take(at, mode="clip"), golden.take(at, mode="clip"), dtype, at + part.start
    )


def differs(
    actual: Array, golden: Array, dtype: str, tolerance: Tolerance, at: Array | None = None
) -> Array:
    """One boolean an element, for arrays of one shape that are small enough to copy.

    `at` are their flat positions in the output, which a tolerance with an allowance needs.
    """
    positions = np.zeros(0, int) if at is None else np.broadcast_to(at, actual.shape).ravel()
    with np.errstate(all="ignore"):
        errors = _Errors(actual.ravel(), golden.ravel(), dtype, positions)
        return errors.beyond(tolerance).reshape(actual.shape)


def mark(
    actual: Array, golden: Array, dtype: str, tolerance: Tolerance, among: Marks | None = None
) -> Marks:
    """The elements of two contiguous arrays, or those `among` them, that are beyond a tolerance."""
    actual, golden, marks = actual.reshape(-1), golden.reshape(-1), Marks.none(actual.size)

    def work(part: slice) -> None:
        wanted = among is None or among.any_within(part.start, part.stop)
        if wanted and (found := _errors_within(actual, golden, dtype, part)):
            found.put(found.beyond(tolerance), marks, part)

    in_chunks(work, actual.size)
    return marks if among is None else marks & among


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a.conj(), b).real)  # BLAS would start threads of its own


def _equal_figures(golden: Array, dtype: str, skipped: Array | slice) -> Figures:
    """Of the elements that are the same on both sides, which count only in the cosine."""
    values = reals(golden, dtype)
    values[skipped] = 0
    if not np.isfinite(squares := _dot(values, values)):
        values = values[np.isfinite(values)]
        squares = _dot(values, values)
    return Figures(products=squares, actual_squares=squares, golden_squares=squares)


def compare(
    actual: Array,
    golden: Array,
    dtype: str,
    marked: Sequence[Tolerance],
    counted: Sequence[Tolerance],
    caps: Sequence[Cap],
) -> Comparison:
    """Marks for some tolerances, counts for others."""
    actual, golden = actual.reshape(-1), golden.reshape(-1)
    marks = {tolerance: Marks.none(actual.size) for tolerance in marked}
    tolerances = list(dict.fromkeys([*marked, *counted]))
    worst: list[tuple[float, int]] = []

    def work(part: slice) -> list[Figures]:
        if not (found := _errors_within(actual, golden, dtype, part)):
            return [_equal_figures(golden[part], dtype, slice(0))]
        beyond = {}
        for tolerance in tolerances:
            beyond[tolerance] = int(np.count_nonzero(bad := found.beyond(tolerance)))
            if beyond[tolerance] and tolerance in marks:
                found.put(bad, marks[tolerance], part)
        recent = nlargest(WORST, worst[-4 * WORST :])
        worst.extend(found.worst(recent[-1][0] if len(recent) == WORST else 0))
        figures = [found.figures(beyond, caps)]
        if found.positions.size < part.stop - part.start:
            figures.append(_equal_figures(golden[part], dtype, found.positions - part.start))
        return figures

    figures = Figures.total(each for parts in in_chunks(work, actual.size) for each in parts)
    return Comparison(marks, figures, tuple(-position for _, position in nlargest(WORST, worst)))
