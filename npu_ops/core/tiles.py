"""Tiles, reached by arithmetic: nothing here lists them, so size costs nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any, NamedTuple, NoReturn, Protocol

from npu_ops.core.assignment import RoundRobin, Shares
from npu_ops.core.boxes import (
    Box,
    Region,
    Span,
    cdiv,
    flat_region,
    joined,
    least,
    ravel,
    unmerge,
    unravel,
)
from npu_ops.core.errors import CaseError, check_tile_count

NOT_RUN = "a kernel's tiles are known once it has run: use npu_ops.execute(case).plan"


class Tile(NamedTuple):
    core: int
    iteration: int
    box: Box  # in the tiler's own axes, as the kernel sees it: not clipped to the tensor
    output: Region  # the elements it stores
    inputs: Mapping[str, Region]  # the elements it stages, by tensor
    tail: bool  # shorter than a full tile


class Partition(NamedTuple):
    """A line of `length` items that the spans ought to cover exactly once."""

    noun: str  # what an item is: "element", "tile", "Wo position"
    length: int
    spans: Sequence[Span]
    by_core: bool  # span i is core i's
    region: Callable[[int, int], Region]  # the output elements behind items [start, stop)
    of_elements: bool = False  # the items are those elements themselves


class Tiles(Protocol):
    @property
    def cores(self) -> int:
        """Cores launched, with or without work."""

    def count(self, core: int) -> int:
        """Tiles, and so iterations, of one core."""

    def tile(self, core: int, iteration: int) -> Tile: ...

    def stored(self, core: int) -> int:
        """Output elements that one core stores."""

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        """(core, iteration) for one integer or integer array per axis; core -1 means none."""

    def partitions(self) -> Sequence[Partition]:
        """The output is covered once exactly when every partition covers its line once."""


class UnknownTiles:
    """Those of a user's kernel that has not run: which core stores what depends on the data."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise CaseError(NOT_RUN)

    count = tile = stored = owner = partitions = _refuse
    cores = 0


@dataclass(frozen=True)
class FlatTiles:
    """Core c walks the row-major positions spans[c] in counts[c] tiles of `length`.

    Its last tile takes whatever is left.
    """

    shape: tuple[int, ...]
    spans: tuple[Span, ...]
    counts: tuple[int, ...]
    length: int
    reads: Callable[[Region], Mapping[str, Region]]

    @property
    def cores(self) -> int:
        return len(self.spans)

    def count(self, core: int) -> int:
        return self.counts[core]

    def tile(self, core: int, iteration: int) -> Tile:
        first, end = self.spans[core]
        start = first + iteration * self.length
        stop = end if iteration == self.counts[core] - 1 else start + self.length
        output = flat_region(self.shape, start, stop)
        short = stop - start < self._full_length
        return Tile(core, iteration, ((start, stop),), output, self.reads(output), short)

    def stored(self, core: int) -> int:
        start, stop = self.spans[core]
        return max(min(stop, prod(self.shape)) - max(start, 0), 0)

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        shares, last_iterations = self._lookup
        core, position = shares.owner(ravel(index, self.shape))
        return core, least(position // self.length, last_iterations[core])

    def partitions(self) -> list[Partition]:
        region = partial(flat_region, self.shape)
        return [Partition("element", prod(self.shape), self.spans, True, region, True)]

    @cached_property
    def _full_length(self) -> int:
        return min(self.length, max(stop - start for start, stop in self.spans))

    @cached_property
    def _lookup(self) -> tuple[Shares, Any]:
        import numpy as np  # planning itself stays clear of numpy's import time

        return Shares(self.spans), np.array(self.counts) - 1


class Cut(NamedTuple):
    """Consecutive output axes, merged, in `outer` pieces of `factor`; the last one is `tail`."""

    name: str
    extents: tuple[int, ...]
    factor: int
    outer: int
    tail: int
    widest: int = 0  # the piece that stages the most input, where full pieces differ in that

    @property
    def length(self) -> int:
        return prod(self.extents)

    @property
    def end(self) -> int:
        return self.edge(self.outer)

    @property
    def longest(self) -> int:
        """Of the pieces; a user's tail may be longer than the factor."""
        return max(self.tail, self.factor if self.outer > 1 else 0)

    def edge(self, piece: int) -> int:
        """Where a piece starts; pieces past the last, which a bad assignment asks for, are full."""
        short = self.factor - max(self.tail, 0) if piece == self.outer else 0
        return piece * self.factor - short

    def span(self, piece: int) -> Span:
        """A piece past the last lies outside the tensor, as its finding and `owner` have it."""
        start = piece * self.factor
        if piece >= self.outer:
            start += max(self.length - self.outer * self.factor, 0)
        return start, self.end if piece == self.outer - 1 else start + self.factor


def cut(name: str, extents: Sequence[int], factor: int) -> Cut:
    """The cut that covers the axes exactly: cut("W", [10], 4) has pieces of 4, 4 and 2."""
    length = prod(extents)
    outer = cdiv(length, factor)
    return Cut(name, tuple(extents), factor, outer, length - (outer - 1) * factor)


@dataclass(frozen=True)
class Grid:
    """Box tiles, numbered row-major over the cuts and given to cores. The output is not empty."""

    cuts: tuple[Cut, ...]
    assignment: Shares | RoundRobin
    reads: Callable[[Region], Mapping[str, Region]]

    def __post_init__(self) -> None:
        check_tile_count(self.total)

    @cached_property
    def outers(self) -> tuple[int, ...]:
        return tuple(cut.outer for cut in self.cuts)

    @property
    def total(self) -> int:
        return prod(self.outers)

    @property
    def cores(self) -> int:
        return self.assignment.cores

    def count(self, core: int) -> int:
        return self.assignment.count(core)

    def tile(self, core: int, iteration: int) -> Tile:
        pieces = unravel(self.assignment.item(core, iteration), self.outers)
        box = tuple(map(Cut.span, self.cuts, pieces))
        output = self._region(box)
        tail = any(b - a < cut.factor and a for (a, b), cut in zip(box, self.cuts, strict=True))
        return Tile(core, iteration, box, output, self.reads(output), tail)

    def stored(self, core: int) -> int:
        count = self.count(core)
        if not count:
            return 0
        if isinstance(self.assignment, Shares):
            return self._elements(*self.assignment.spans[core])
        # A round-robin assignment is over one cut, where only the very last tile is short.
        last = self.assignment.item(core, count - 1)
        return (count - 1) * self._elements(0, 1) + self._elements(last, last + 1)

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        pieces, covered, axis = [], True, 0
        for cut in self.cuts:
            position = ravel(index[axis : axis + len(cut.extents)], cut.extents)
            axis += len(cut.extents)
            piece = position // cut.factor
            if cut.tail > cut.factor or cut.end < cut.length:
                piece = least(piece, cut.outer - 1)
                covered = covered & (position < cut.end)
            pieces.append(piece)
        core, iteration = self.assignment.owner(ravel(pieces, self.outers))
        return (core + 1) * covered - 1, iteration

    def partitions(self) -> list[Partition]:
        partitions = [
            Partition(
                f"{cut.name} position", cut.length, [(0, cut.end)], False, partial(self._slab, i)
            )
            for i, cut in enumerate(self.cuts)
        ]
        by_core = isinstance(self.assignment, Shares)
        return [
            *partitions,
            Partition("tile", self.total, self._spans, by_core, self._tiles_region),
        ]

    def covered(self) -> Region:
        """What all the tiles store between them, in few boxes."""
        return tuple(box for span in joined(self._spans) for box in self._tiles_region(*span))

    @property
    def _spans(self) -> Sequence[Span]:
        if isinstance(self.assignment, Shares):
            return self.assignment.spans
        return [(0, self.assignment.items)]

    def largest(self) -> list[tuple[int, int]]:
        """The (core, iteration) of the tiles that need most room.

        A user's tail may be longer than its factor, and a tile past the last is full.
        """
        choices = [{c.widest, c.outer - 1} if c.tail > c.factor else {c.widest} for c in self.cuts]
        if not choices or not isinstance(self.assignment, Shares):
            return []
        choices[0].add(self.cuts[0].outer)
        spans = list(enumerate(self.assignment.spans))
        return [
            place
            for item in (ravel(choice, self.outers) for choice in product(*choices))
            for place in [(core, item - a) for core, (a, b) in spans if a <= item < b][:1]
        ]

    def _region(self, box: Box) -> Region:
        return unmerge([cut.extents for cut in self.cuts], box)

    def _slab(self, axis: int, start: int, stop: int) -> Region:
        spans = [(0, cut.length) for cut in self.cuts]
        spans[axis] = (start, stop)
        return self._region(tuple(spans))

    def _boxes(self, first: int, stop: int) -> list[Box]:
        return [
            tuple(
                (min(cut.edge(a), cut.length), min(cut.edge(b), cut.length))
                for cut, (a, b) in zip(self.cuts, pieces, strict=True)
            )
            for pieces in flat_region(self.outers, first, stop)
        ]

    def _tiles_region(self, first: int, stop: int) -> Region:
        return tuple(part for box in self._boxes(first, stop) for part in self._region(box))

    def _elements(self, first: int, stop: int) -> int:
        return sum(prod(b - a for a, b in box) for box in self._boxes(first, stop))
