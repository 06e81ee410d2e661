"""How numbered items, tiles or elements, are assigned to cores.

`owner` takes an integer or an integer array, and answers -1 where no core has the item.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from npu_ops.core.boxes import Span, cdiv
from npu_ops.core.errors import check_cores


class Segment(NamedTuple):
    start: int
    stop: int
    holders: tuple[int, ...]  # positions of the spans that hold it, ascending; none for a gap


def segments(spans: Sequence[Span], length: int = 0) -> list[Segment]:
    """Cut the line at 0, at `length` and wherever a span starts or stops."""
    toggles: dict[int, set[int]] = defaultdict(set, {0: set(), length: set()})
    for holder, (start, stop) in enumerate(spans):
        if start < stop:
            toggles[start].add(holder)
            toggles[stop].add(holder)
    active: set[int] = set()
    pieces = []
    for start, stop in pairwise(sorted(toggles)):
        active ^= toggles[start]
        pieces.append(Segment(start, stop, tuple(sorted(active))))
    return pieces


def launched(cores: int) -> range:
    """The cores of a launch, refusing a count past our limit before anything is listed."""
    check_cores(cores)
    return range(cores)


@dataclass(frozen=True)
class Shares:
    """Core c takes the consecutive items spans[c]. Spans may overlap or leave gaps."""

    spans: tuple[Span, ...]

    @property
    def cores(self) -> int:
        return len(self.spans)

    def count(self, core: int) -> int:
        start, stop = self.spans[core]
        return stop - start if stop > start else 0

    def item(self, core: int, position: int) -> int:
        return self.spans[core][0] + position

    def owner(self, item: Any) -> tuple[Any, Any]:
        """The lowest core that has the item, and the item's position in that core's share."""
        starts, cores, firsts = self._lookup
        piece = starts.searchsorted(item, side="right")
        return cores[piece], item - firsts[piece]

    @cached_property
    def _lookup(self) -> tuple[Any, Any, Any]:
        import numpy as np  # planning itself stays clear of numpy's import time

        pieces = segments(self.spans)
        starts = [piece.start for piece in pieces] + [pieces[-1].stop if pieces else 0]
        cores = [-1, *(piece.holders[0] if piece.holders else -1 for piece in pieces), -1]
        firsts = [self.spans[core][0] if core >= 0 else 0 for core in cores]
        return np.array(starts), np.array(cores), np.array(firsts)


def ceil_shares(cores: int, each: int, last: int) -> Shares:
    """Core c starts at c * each and takes `each` items; the last core takes `last`."""
    return Shares(
        tuple((c * each, c * each + (last if c == cores - 1 else each)) for c in launched(cores))
    )


def even_shares(cores: int, each: int, extra: int) -> Shares:
    """Every core takes `each` items, and the first `extra` cores one more."""
    sizes = [each + (core < extra) for core in launched(cores)]
    return Shares(tuple(pairwise(accumulate(sizes, initial=0))))


@dataclass(frozen=True)
class RoundRobin:
    """Item i goes to core i mod `cores`."""

    cores: int
    items: int

    def count(self, core: int) -> int:
        return max(cdiv(self.items - core, self.cores), 0)

    def item(self, core: int, position: int) -> int:
        return position * self.cores + core

    def owner(self, item: Any) -> tuple[Any, Any]:
        position, core = divmod(item, self.cores)
        return (core + 1) * (item < self.items) - 1, position
