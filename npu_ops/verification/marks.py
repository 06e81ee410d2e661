"""Flat positions in a tensor: sets of them, draws of them, and a pass over all in chunks."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv

CHUNK = 2**18  # elements: small enough for the cache, large enough to hide Python's overhead
THREAD_ELEMENTS = 2**21  # the least that is worth a thread
NUMBA_ELEMENTS = 2**26  # and that is worth importing numba for, which has the threads
_KEPT_BYTES = 2**24

Result = TypeVar("Result")


def in_chunks(work: Callable[[slice], Result], size: int) -> list[Result]:
    """`work` on each chunk of range(size), in order; on several threads when there are many."""
    results: dict[int, Result] = {}

    def run(first: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            for chunk in range(first, stop):
                results[chunk] = work(slice(chunk * CHUNK, min((chunk + 1) * CHUNK, size)))

    if (chunks := cdiv(size, CHUNK)) > 1:
        # glibc keeps as much freed memory as the largest block that it has freed. Otherwise each
        # chunk's temporaries would be fresh pages, which takes three times as long as the work.
        np.empty(_KEPT_BYTES, np.uint8)
    if size < (2 * THREAD_ELEMENTS if "numba" in sys.modules else NUMBA_ELEMENTS):
        run(0, chunks)
    else:
        from npu_ops.cpu.threads import spread

        spread(run, chunks, THREAD_ELEMENTS // CHUNK)
    return [results[chunk] for chunk in range(chunks)]


def drawn(size: int, many: int) -> Array:
    """So many positions below `size`, with repeats, and the same each time."""
    return np.random.default_rng(0).integers(0, size, many)


def sampled(size: int, most: int) -> Array:
    """All positions below `size`, or a draw if they are too many."""
    return np.arange(size) if size <= most else drawn(size, most)


def different(numbers: Array) -> list[int]:
    """Ascending. With counts, numpy sorts, which is several times faster than its hashing."""
    return list(np.unique(numbers, return_counts=True)[0].tolist())


def true_runs(flags: Array) -> Array:
    """[start, stop) of each run of true, one run a row."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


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

    def any_within(self, start: int, stop: int) -> bool:
        """It may also count up to 63 positions on either side."""
        return bool(self.words[start // 64 : cdiv(stop, 64)].any())

    def flags(self, start: int, stop: int) -> Array:
        """One boolean for each position in [start, stop)."""
        packed = self.words.view(np.uint8)[start // 8 : cdiv(stop, 8)]
        return np.unpackbits(packed, bitorder="little").view(bool)[start % 8 :][: stop - start]

    def holds(self, positions: Array) -> Array:
        return np.asarray(self.words.view(np.uint8)[positions // 8] >> positions % 8 & 1, bool)

    def chunks(self) -> Iterator[Array]:
        """Every position, ascending, a bounded number at a time."""
        for start in range(0, self.words.size * 64, CHUNK):
            if self.any_within(start, start + CHUNK):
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
