"""One pass over two tensors: which elements differ, and by how much.

The pass goes chunk by chunk, so a mapped file is never copied, and does arithmetic only on the
elements whose bits differ.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import element_bytes, is_integer

CHUNK = 2**18  # elements: small enough for the cache, large enough to hide Python's overhead
THREAD_CHUNKS = 16
WORST = 10

Result = TypeVar("Result")


class Room(NamedTuple):
    """An error that is allowed on top of a tolerance, and differs from element to element."""

    at: Callable[[Array], Array]  # by flat position
    most: Callable[[], float]  # an error past this needs no look at its own room


class Tolerance(NamedTuple):
    """An element is bad when |actual - golden| > atol + rtol * |golden| + its room."""

    rtol: float
    atol: float
    room: Room | None = None
    codes: int = 0  # in place of all that: by how much the bit patterns may differ

    def widened(self, more: Array) -> "Tolerance":
        """With more room, given for each element."""
        flat, most = more.reshape(-1), float(more.max(initial=0))
        if (room := self.room) is None:
            return self._replace(room=Room(lambda at: flat[at], lambda: most))
        both = Room(lambda at: room.at(at) + flat[at], lambda: room.most() + most)
        return self._replace(room=both)


IDENTICAL = Tolerance(0.0, 0.0)  # NaN equals NaN, and the two zeros are equal


@dataclass(frozen=True, eq=False)
class Marks:
    """A set of flat positions, one bit each."""

    words: Array

    @staticmethod
    def none(size: int) -> "Marks":
        return Marks(np.zeros(cdiv(size, 64), "<u8"))

    @staticmethod
    def of(flags: Array) -> "Marks":
        marks = Marks.none(flags.size)
        marks.put(0, flags)
        return marks

    def put(self, start: int, flags: Array) -> None:
        """Only while it is being built, and from a multiple of 8."""
        packed = np.packbits(flags.reshape(-1), bitorder="little")
        self.words.view(np.uint8)[start // 8 :][: packed.size] = packed

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum(dtype=np.int64))

    def __and__(self, other: "Marks") -> "Marks":
        return Marks(self.words & other.words)

    def __sub__(self, other: "Marks") -> "Marks":
        return Marks(self.words & ~other.words)

    def flags(self, start: int, stop: int) -> Array:
        """One boolean for each position in [start, stop)."""
        packed = self.words.view(np.uint8)[start // 8 : cdiv(stop, 8)]
        return np.unpackbits(packed, bitorder="little").view(bool)[start % 8 :][: stop - start]

    def holds(self, positions: Array) -> Array:
        return np.asarray(self.words.view(np.uint8)[positions // 8] >> positions % 8 & 1, bool)

    def chunks(self) -> Iterator[Array]:
        """Every position, ascending, a bounded number at a time."""
        for start in range(0, self.words.size * 64, CHUNK):
            if self.words[start // 64 : (start + CHUNK) // 64].any():
                yield np.flatnonzero(self.flags(start, start + CHUNK)) + start

    def sample(self, most: int) -> Array:
        """Every position if there are at most `most`; else the first, the last and a fair draw."""
        if self.count <= most:
            ranks = np.arange(self.count)
        else:
            # One draw from each stretch: a fixed stride could fall in step with the tiles.
            edges = np.arange(most + 1) * self.count // most
            ranks = np.random.default_rng(0).integers(edges[:-1], edges[1:])
            ranks[[0, -1]] = 0, self.count - 1
        ends = np.cumsum(np.bitwise_count(self.words), dtype=np.int64)
        which = np.searchsorted(ends, ranks, side="right")
        words, above = self.words[which], ends[which] - ranks
        bit = np.zeros(ranks.size, np.uint64)
        for step in np.uint64(32) >> np.arange(6, dtype=np.uint64):
            bit += step * (np.bitwise_count(words >> (bit + step)) >= above)
        return np.asarray(which * 64 + bit.astype(np.int64))


class Cap(NamedTuple):
    """An error is over the cap when it is past both parts."""

    relative: float
    absolute: float


class Figures(NamedTuple):
    """What the judges ask about. The sums leave out infinities and NaNs."""

    beyond: dict[Tolerance, int]
    lopsided: int  # an infinity or a NaN on one side only
    over_cap: dict[Cap, int]
    max_error: float
    max_relative: float
    sum_relative: float
    products: float
    actual_squares: float
    golden_squares: float

    @property
    def cosine(self) -> float:
        if not (self.actual_squares and self.golden_squares):
            return float(self.actual_squares == self.golden_squares)
        return float(self.products / self.actual_squares**0.5 / self.golden_squares**0.5)


class Comparison(NamedTuple):
    marks: dict[Tolerance, Marks]
    figures: Figures
    worst: tuple[int, ...]  # positions, the largest error first


def in_chunks(work: Callable[[slice], Result], size: int) -> list[Result]:
    """`work` on each chunk of range(size), in order; on several threads when there are many."""
    results: dict[int, Result] = {}

    def run(first: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            for chunk in range(first, stop):
                results[chunk] = work(slice(chunk * CHUNK, (chunk + 1) * CHUNK))

    chunks = cdiv(size, CHUNK)
    if chunks < 2 * THREAD_CHUNKS:
        run(0, chunks)
    else:
        from npu_ops.cpu.threads import spread  # imports numba, which a small tensor can spare

        spread(run, chunks, THREAD_CHUNKS)
    return [results[chunk] for chunk in range(chunks)]


@cache
def _decoded(dtype: str) -> Array:
    """The value of every bit pattern of a narrow dtype. A look-up beats numpy's own casts."""
    width = element_bytes(dtype)
    patterns = np.arange(256**width, dtype=f"u{width}").view(arrays.numpy_dtype(dtype))
    roomy = dtype in ("bfloat16", "float8_e8m0fnu")  # their squares overflow float32
    with np.errstate(invalid="ignore"):
        return arrays.numbers(patterns, dtype).astype(np.float64 if roomy else np.float32)


def reals(array: Array, dtype: str) -> Array:
    """A new array of the values, in a type with room for their differences and squares."""
    if element_bytes(dtype) <= 2:
        return np.asarray(_decoded(dtype).take(arrays.bits(array), mode="wrap"))
    with np.errstate(invalid="ignore"):
        return array.astype(np.complex128 if dtype.startswith("complex") else np.float64)


def drawn(size: int, many: int) -> Array:
    """So many positions below `size`, with repeats, and the same each time."""
    return np.random.default_rng(0).integers(0, size, many)


def sampled(size: int, most: int) -> Array:
    """All positions below `size`, or a draw if they are too many."""
    return np.arange(size) if size <= most else drawn(size, most)


class _Errors:
    """|actual - golden| of flat arrays. Where a side is not finite, it is 0 or infinity."""

    def __init__(self, actual: Array, golden: Array, dtype: str, positions: Array | None) -> None:
        a, g = reals(actual, dtype), reals(golden, dtype)
        errors = np.abs(a - g)
        if is_integer(dtype) and element_bytes(dtype) == 8:  # past 2^53, neighbours round together
            errors = np.maximum(errors, actual != golden)
        elif not np.isfinite(errors.max(initial=0)):
            odd = np.flatnonzero(~np.isfinite(errors))
            alike = (a[odd] == g[odd]) | (np.isnan(a[odd]) & np.isnan(g[odd]))
            errors[odd], a[odd], g[odd] = np.where(alike, 0, np.inf), 0, 0
        self.actual, self.golden, self.errors, self.sizes = a, g, errors, np.abs(g)
        self.stored, self.positions = (actual, golden), positions

    def beyond(self, tolerance: Tolerance) -> Array:
        if tolerance.codes:
            steps = np.subtract(*map(arrays.bits, self.stored), dtype=np.int64)
            return np.asarray((np.abs(steps) > tolerance.codes) | (self.errors == np.inf))
        if not any(tolerance):
            return np.asarray(self.errors > 0)
        limits = tolerance.rtol * self.sizes
        limits += tolerance.atol
        bad = self.errors > limits
        if tolerance.room and self.positions is not None and bad.any():
            excess = self.errors - limits
            near = np.flatnonzero(bad & (excess <= tolerance.room.most()))
            if near.size:
                bad[near] = excess[near] > tolerance.room.at(self.positions[near])
        return np.asarray(bad)


def differs(
    actual: Array, golden: Array, dtype: str, tolerance: Tolerance, at: Array | None = None
) -> Array:
    """One boolean an element, for arrays of one shape that are small enough to copy.

    `at` are their flat positions in the output, without which no element gets its room.
    """
    positions = None if at is None else np.broadcast_to(at, actual.shape).ravel()
    with np.errstate(all="ignore"):
        errors = _Errors(actual.ravel(), golden.ravel(), dtype, positions)
        return errors.beyond(tolerance).reshape(actual.shape)


def _picked(actual: Array, golden: Array, at: Array) -> tuple[Array, Array]:
    if at.size == actual.size:
        return actual, golden
    return actual.take(at, mode="clip"), golden.take(at, mode="clip")


def _store(marks: Marks, part: slice, flags: Array, at: Array, bad: Array) -> None:
    if not bad.all():
        flags = np.zeros_like(flags)
        flags[at] = bad
    marks.put(part.start, flags)


def mark(actual: Array, golden: Array, dtype: str, tolerance: Tolerance) -> Marks:
    """The elements of two contiguous arrays that differ by more than the tolerance."""
    actual, golden, marks = actual.reshape(-1), golden.reshape(-1), Marks.none(actual.size)

    def work(part: slice) -> None:
        flags = arrays.bits(actual[part]) != arrays.bits(golden[part])
        if (at := np.flatnonzero(flags)).size:
            pair = _picked(actual[part], golden[part], at)
            bad = differs(*pair, dtype, tolerance, at + part.start if tolerance.room else None)
            _store(marks, part, flags, at, bad)

    in_chunks(work, actual.size)
    return marks


def convert(array: Array, source: str, target: str) -> Array:
    """The same numbers in another dtype, in a new array."""
    flat, result = array.reshape(-1), np.empty(array.size, arrays.numpy_dtype(target))

    def work(part: slice) -> None:
        if element_bytes(source) <= 2:
            _table(source, target).take(arrays.bits(flat[part]), mode="wrap", out=result[part])
        else:
            result[part] = arrays.cast(flat[part], target)

    in_chunks(work, array.size)
    return result.reshape(array.shape)


@cache
def _table(source: str, target: str) -> Array:
    return arrays.cast(_decoded(source), target)


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("i,i", a.conj(), b).real)  # BLAS would start threads of its own


def _squares_outside(golden: Array, dtype: str, at: Array) -> float:
    if at.size == golden.size:
        return 0
    values = reals(golden, dtype)
    values[at] = 0
    if np.isfinite(total := _dot(values, values)):
        return total
    values = values[np.isfinite(values)]
    return _dot(values, values)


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

    def work(part: slice) -> list[Any]:
        flags = arrays.bits(actual[part]) != arrays.bits(golden[part])
        if not (at := np.flatnonzero(flags)).size:
            same = _squares_outside(golden[part], dtype, at)
            return [0, 0, 0, same, same, same, *[0] * (1 + len(tolerances) + len(caps))]
        found = _Errors(*_picked(actual[part], golden[part], at), dtype, at + part.start)
        a, g, errors, sizes = found.actual, found.golden, found.errors, found.sizes
        counts: list[Any] = []
        for tolerance in tolerances:
            bad = found.beyond(tolerance)
            counts.append(np.count_nonzero(bad))
            if counts[-1] and tolerance in marks:
                _store(marks[tolerance], part, flags, at, bad)
        floor = sorted(worst[-4 * WORST :])[-WORST][0] if len(worst) >= WORST else 0
        if (top := np.flatnonzero(errors > floor)).size:
            if top.size > WORST:
                top = top[errors[top] >= np.partition(errors[top], -WORST)[-WORST]]
            top = top[np.argsort(-errors[top], kind="stable")[:WORST]]
            worst.extend(zip(errors[top].tolist(), (-at[top] - part.start).tolist(), strict=True))
        if lopsided := np.count_nonzero(errors == np.inf):
            errors[errors == np.inf] = 0
        largest = errors.max(initial=0)
        counts += [
            np.count_nonzero(errors > np.maximum(cap, by * sizes)) if largest > cap else 0
            for by, cap in caps
        ]
        relative, same = errors / (sizes + 1e-7), _squares_outside(golden[part], dtype, at)
        sums = [float(relative.sum()), same + _dot(a, g), same + _dot(a, a), same + _dot(g, g)]
        return [largest, relative.max(initial=0), *sums, lopsided, *counts]

    rows = np.array(in_chunks(work, actual.size or 1), np.float64)
    lopsided, *counts = map(int, rows[:, 6:].sum(axis=0))
    beyond = dict(zip(tolerances, counts, strict=False))
    over = dict(zip(caps, counts[len(tolerances) :], strict=True))
    peaks, sums = rows[:, :2].max(axis=0).tolist(), rows[:, 2:6].sum(axis=0).tolist()
    positions = tuple(-position for _, position in sorted(worst, reverse=True)[:WORST])
    return Comparison(marks, Figures(beyond, lopsided, over, *peaks, *sums), positions)
