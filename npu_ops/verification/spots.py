"""Some elements of one output, with the cores and the tiles that store them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.assignment import segments
from npu_ops.core.boxes import Box, Region, extents, ravel, size, slices, unravel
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
TRIAL_TILES = 8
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
        known = self.positions.size
        return self.positions[np.linspace(0, known - 1, min(most, known), dtype=int)]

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

    def first_tiles(self, most: int) -> list[Tile]:
        """The first of the tiles that hold these elements."""
        pairs = self.tiles[0][self.tiles[0][:, 0] >= 0][:most].tolist()
        return [self.plan.tiling.tiles.tile(*pair) for pair in pairs] if self.plan.tiling else []

    @cached_property
    def listed_tiles(self) -> list[Tile]:
        """The tiles that hold these elements; where a sample is thin, their cores' others too."""
        listed, tiling = self.first_tiles(MAX_TILES), self.plan.tiling
        thin = self.positions.size < self.total and np.bincount(self.tiles[1]).min() < WELL_SAMPLED
        if tiling and thin and sum(tiling.counts) <= MAX_TILES:
            seen = {(tile.core, tile.iteration) for tile in listed}
            rest = ((core, turn) for core in self.cores for turn in range(tiling.counts[core]))
            listed += (tiling.tiles.tile(*pair) for pair in rest if pair not in seen)
        return listed

    @cached_property
    def trial_tiles(self) -> list[Tile]:
        """A few of these elements' tiles, and the first tile of some cores."""
        if not (tiling := self.plan.tiling):
            return []
        working = (core for core, tiles in enumerate(tiling.counts[:32]) if tiles)
        return self.first_tiles(TRIAL_TILES) + [tiling.tiles.tile(core, 0) for core in working]

    @cached_property
    def last_tiles(self) -> list[Tile]:
        """Of the cores that hold these elements."""
        if not (tiling := self.plan.tiling):
            return []
        return [tiling.tiles.tile(core, tiling.counts[core] - 1) for core in self.cores]


def within(region: Region, shape: tuple[int, ...], positions: Array) -> Array:
    """Whether each of some ascending flat positions lies in a region."""
    inside = np.zeros(positions.size, bool)
    if not (region and shape):
        return inside | bool(region)
    index, (lows, highs) = np.stack(unravel(positions, shape)), np.array(region).T[..., None]
    ends = ravel(list(lows), shape), ravel(list(highs - 1), shape) + 1
    starts, stops = (positions.searchsorted(each.ravel()) for each in ends)
    for box in np.flatnonzero(starts < stops).tolist():
        near = index[:, starts[box] : stops[box]]
        inside[starts[box] : stops[box]] |= ((lows[:, box] <= near) & (near < highs[:, box])).all(0)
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


class OwnedPart(NamedTuple):
    """What one core owns. Its tiles are looked up only as far as they are asked for."""

    size: int
    backwards: Callable[[], Iterator[Box]]

    @property
    def region(self) -> Region:
        return tuple(self.backwards())[::-1]


def shares(tiling: Tiling, cores: list[int]) -> dict[int, OwnedPart]:
    """Of these cores; of none, if that could take listing too many tiles."""

    def by_tiles(core: int) -> Iterator[Box]:
        for turn in reversed(range(tiling.counts[core])):
            yield from reversed(tiling.tiles.tile(core, turn).output)

    if cores and (regions := core_regions(tiling)):
        found = {core: regions.get(core, ()) for core in cores}
        return {core: OwnedPart(size(each), each[::-1].__iter__) for core, each in found.items()}
    if sum(tiling.counts[core] for core in cores) > MAX_TILES:
        return {}
    return {core: OwnedPart(tiling.tiles.stored(core), partial(by_tiles, core)) for core in cores}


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
