"""Some elements of one output, with the cores and the tiles that store them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.assignment import segments
from npu_ops.core.boxes import Box, Region, extents, ravel, slices, unravel
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import numbered
from npu_ops.verification.marks import Marks, different

SAMPLE = 2**16  # bad elements that are located one by one
TILE_SAMPLE = 256  # tiles that are looked up one by one, to count
MAX_TILES = 2**15  # and to confirm a cause
WELL_SAMPLED = 8  # a sample that hit each of its tiles so often has hardly missed one


@dataclass(frozen=True, eq=False)
class Spots:
    """Elements of the plan's output, by flat position."""

    plan: Plan[Any]
    positions: Array
    marks: Marks | None = None  # what these are a sample of, or all of

    @property
    def output(self) -> Output:
        return self.plan.output

    @property
    def block(self) -> int:
        return block_elements(self.output.dtype)

    @property
    def total(self) -> int:
        return self.marks.count if self.marks else self.positions.size

    def some(self, most: int) -> Array:
        """Positions from the first to the last."""
        size = self.positions.size
        return self.positions[np.linspace(0, size - 1, min(most, size), dtype=int)]

    @cached_property
    def index(self) -> tuple[Array, ...]:
        return unravel(self.positions, self.output.shape)

    @cached_property
    def owners(self) -> tuple[Array, Array]:
        """Core and iteration; core -1 where no tile stores the element."""
        owners = self.plan.tiling.tiles.owner(self.index) if self.plan.tiling else (-1, 0)
        core, iteration = (np.broadcast_to(part, self.positions.shape) for part in owners)
        return core, np.where(core < 0, 0, iteration)

    @cached_property
    def tiles(self) -> tuple[Array, Array]:
        """The distinct (core, iteration) pairs, and which of them each element is in."""
        core, iteration = self.owners
        turns = int(iteration.max(initial=0)) + 1
        keys, which = np.unique(core.astype(np.int64) * turns + iteration, return_inverse=True)
        return np.stack(np.divmod(keys, turns), axis=1), which

    @cached_property
    def in_tail(self) -> Array:
        """Whether each element is in a short tile; a fair draw of them, if the tiles are many."""
        pairs, which = self.tiles
        if len(pairs) > TILE_SAMPLE:
            which = np.random.default_rng(0).choice(which, TILE_SAMPLE)
        short = np.zeros(len(pairs), bool)
        for at in np.unique(which):
            core, iteration = pairs[at].tolist()
            if self.plan.tiling and core >= 0:
                short[at] = self.plan.tiling.tiles.tile(core, iteration).tail
        return np.asarray(short[which])

    @property
    def seen_stored(self) -> bool:
        """Whether a recorded run shows a store to each, so that none is unwritten."""
        return bool(self.plan.tiling and self.plan.tiling.site_of and self.owners[0].min() >= 0)

    @property
    def in_last_tile(self) -> Array:
        core, iteration = self.owners
        counts = self.plan.tiling.counts if self.plan.tiling else ()
        return np.asarray(iteration == np.array([*counts, 0])[core] - 1)

    @cached_property
    def depth(self) -> Array:
        """The distance to the nearest border of the spatial axes."""
        shape = self.output.shape
        depth = np.full(self.positions.shape, max(shape, default=0))
        for axis in spatial_axes(shape):
            depth = np.minimum(depth, self.index[axis])
            depth = np.minimum(depth, shape[axis] - 1 - self.index[axis])
        return depth

    @cached_property
    def cores(self) -> tuple[int, ...]:
        """A sample can miss a core with few of the marks, so the others are searched."""
        found, tiling, marks = set(different(self.owners[0])), self.plan.tiling, self.marks
        if tiling and marks and marks.count > self.positions.size:
            unseen = {core for core, tiles in enumerate(tiling.counts) if tiles} - found
            if unseen and (regions := core_regions(tiling)):
                boxes = [(core, box) for core in unseen for box in regions.get(core, ())]
                found |= {core for core, box in boxes if _any_within(marks, self.output.shape, box)}
            elif unseen:
                for positions in marks.chunks():
                    cores = Spots(self.plan, positions).owners[0]
                    found |= set((np.flatnonzero(np.bincount(cores + 1)) - 1).tolist())
        return tuple(sorted(found - {-1}))

    def region_of(self, finding: Finding) -> Region:
        """The elements of this output that a finding is about."""
        boxes = finding.place.get("region", ())
        if finding.place.get("output", self.output.name) != self.output.name:
            return ()
        return tuple(tuple(map(tuple, box)) for box in boxes if len(box) == len(self.output.shape))

    def listed_tiles(self, most: int = MAX_TILES) -> Iterator[Tile]:
        """The tiles that hold these elements; where a sample is thin, their cores' others too."""
        if not (tiling := self.plan.tiling):
            return
        found, which = self.tiles
        listed = found[found[:, 0] >= 0][:most].tolist()
        yield from (tiling.tiles.tile(*pair) for pair in listed)
        thin = self.positions.size < self.total and np.bincount(which).min() < WELL_SAMPLED
        if thin and sum(tiling.counts) <= most:
            seen = set(map(tuple, listed))
            rest = ((core, turn) for core in self.cores for turn in range(tiling.counts[core]))
            yield from (tiling.tiles.tile(*pair) for pair in rest if pair not in seen)


def within(region: Region, shape: tuple[int, ...], positions: Array) -> Array:
    """Whether each of some ascending flat positions lies in a region."""
    inside, index = np.zeros(positions.size, bool), unravel(positions, shape)
    for box in region:
        ends = [ravel([span[end] - end for span in box], shape) + end for end in (0, 1)]
        near = slice(*positions.searchsorted(ends))
        axes = zip(index, box, strict=True)
        inside[near] |= np.all([(a <= at[near]) & (at[near] < b) for at, (a, b) in axes], 0)
    return inside


def block_elements(dtype: str) -> int:
    return BLOCK_BYTES // element_bytes(dtype)


def spatial_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes after batch and channel, or the last two, that are long enough for an interior."""
    first = 2 if len(shape) > 3 else max(len(shape) - 2, 0)
    return [axis for axis in range(first, len(shape)) if shape[axis] > 2]


def row_lengths(shape: tuple[int, ...]) -> list[int]:
    """What a kernel may call a row: the last axis, or several last axes merged."""
    lengths = dict.fromkeys(prod(shape[axis:]) for axis in reversed(range(1, len(shape))))
    return [length for length in lengths if length < prod(shape)]


def cores_text(cores: Iterable[int], tiling: Tiling) -> str:
    found = sorted(set(cores))
    if len(found) == tiling.working_cores > 1:
        return "each core"
    return numbered("core", found)


def value_text(value: Array, dtype: str) -> str:
    """One stored element with the digits that tell it from its neighbours."""
    return str(arrays.numbers(np.reshape(value, 1), dtype)[0]).removesuffix(".0")


def core_regions(tiling: Tiling) -> dict[int, Region] | None:
    """What each core owns, where the tiling can say so without listing its tiles."""
    partitions = [partition for partition in tiling.tiles.partitions() if partition.by_core]
    if len(partitions) != 1:
        return None
    regions: dict[int, Region] = {}
    for start, stop, holders in segments(partitions[0].spans, partitions[0].length):
        if holders and start >= 0 and stop <= partitions[0].length:
            regions[holders[0]] = regions.get(holders[0], ()) + partitions[0].region(start, stop)
    return regions


def owned(tiling: Tiling, cores: list[int]) -> dict[int, Region]:
    """What these cores own; nothing, if that takes listing too many tiles."""
    if cores and (regions := core_regions(tiling)):
        return {core: regions.get(core, ()) for core in cores}
    if sum(tiling.counts[core] for core in cores) > MAX_TILES:
        return {}
    tile, counts = tiling.tiles.tile, tiling.counts
    return {c: tuple(box for i in range(counts[c]) for box in tile(c, i).output) for c in cores}


def _any_within(marks: Marks, shape: tuple[int, ...], box: Box) -> bool:
    """Unpacks only the slab of the tensor that holds the box."""
    if 0 in extents(box):
        return False
    axis = next((axis for axis, extent in enumerate(extents(box)) if extent > 1), len(box) - 1)
    start = ravel([first * (at <= axis) for at, (first, _) in enumerate(box)], shape)
    slab = (extents(box)[axis], *shape[axis + 1 :])
    if not marks.any_within(start, start + prod(slab)):
        return False
    flags = marks.flags(start, start + prod(slab)).reshape(slab)
    return bool(flags[(slice(None), *slices(box[axis + 1 :]))].any())
