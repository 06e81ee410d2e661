"""Where bad elements lie: by core, tile, tail, border, channel and offset in the 32-byte block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.assignment import segments
from npu_ops.core.boxes import Box, Region, extents, ravel, slices, unravel
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, runs, span
from npu_ops.ops import axis_names
from npu_ops.verification.comparing import Marks

SAMPLE = 2**16  # bad elements that are located one by one
TILE_SAMPLE = 256  # tiles that are looked up one by one
CHANCE = 0.01  # a pattern is named only if scattered errors would show it more seldom than this


@dataclass(frozen=True, eq=False)
class Spots:
    """Some elements of one output, by flat position."""

    plan: Plan[Any]
    output: Output
    positions: Array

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


class Pattern(NamedTuple):
    words: str  # follows "lie"
    share: float  # of the tensor's elements that lie so
    hint: str = ""  # the cause that usually leaves this pattern


class Location(NamedTuple):
    """Counts are scaled up from a sample where `sampled`; `cores` is always complete."""

    spots: Spots
    sentence: str
    pattern: Pattern | None
    sampled: bool
    cores: tuple[int, ...]
    by_core: dict[int, int]
    by_tile: dict[tuple[int, int], int]  # the TILE_SAMPLE worst (core, iteration)
    unowned: int
    tail: int
    border: int
    by_channel: dict[int, int]
    by_block_offset: tuple[int, ...]  # by element within the 32-byte block


def block_elements(dtype: str) -> int:
    return BLOCK_BYTES // element_bytes(dtype)


def spatial_axes(shape: tuple[int, ...]) -> list[int]:
    """The axes after batch and channel, or the last two, that are long enough for an interior."""
    first = 2 if len(shape) > 3 else max(len(shape) - 2, 0)
    return [axis for axis in range(first, len(shape)) if shape[axis] > 2]


def channel_axis(plan: Plan[Any], output: Output) -> int | None:
    names = axis_names(plan, output.name, len(output.shape))
    named = [axis for axis, name in enumerate(names) if name.startswith("C")]
    return named[0] if named else 1 if len(output.shape) > 2 else None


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


def _any_within(marks: Marks, shape: tuple[int, ...], box: Box) -> bool:
    """Unpacks only the slab of the tensor that holds the box."""
    if 0 in extents(box):
        return False
    axis = next((axis for axis, extent in enumerate(extents(box)) if extent > 1), len(box) - 1)
    start = ravel([first * (at <= axis) for at, (first, _) in enumerate(box)], shape)
    slab = (extents(box)[axis], *shape[axis + 1 :])
    if not marks.words[start // 64 : (start + prod(slab)) // 64 + 1].any():
        return False
    flags = marks.flags(start, start + prod(slab)).reshape(slab)
    return bool(flags[(slice(None), *slices(box[axis + 1 :]))].any())


def _cores(spots: Spots, marks: Marks | None) -> tuple[int, ...]:
    """A sample can miss a core with few bad elements, so the others are searched."""
    found, tiling = set(np.unique(spots.owners[0]).tolist()), spots.plan.tiling
    if tiling and marks and marks.count > spots.positions.size:
        unseen = {core for core, tiles in enumerate(tiling.counts) if tiles} - found
        if unseen and (regions := core_regions(tiling)):
            boxes = [(core, box) for core in unseen for box in regions.get(core, ())]
            found |= {core for core, box in boxes if _any_within(marks, spots.output.shape, box)}
        elif unseen:
            for positions in marks.chunks():
                cores = Spots(spots.plan, spots.output, positions).owners[0]
                found |= set((np.flatnonzero(np.bincount(cores + 1)) - 1).tolist())
    return tuple(sorted(found - {-1}))


def locate(spots: Spots, values: Array | None, marks: Marks | None = None) -> Location:
    """`spots` are all of `marks` or a sample of them, and `values` what they hold."""
    total = marks.count if marks else spots.positions.size
    scale = total / spots.positions.size

    def tally(labels: Array) -> dict[int, int]:
        pairs = zip(*np.unique(labels, return_counts=True), strict=True)
        return {int(label): round(times * scale) for label, times in pairs}

    cores, by_core = _cores(spots, marks), tally(spots.owners[0])
    pairs, which = spots.tiles
    per_tile = np.bincount(which) * (pairs[:, 0] >= 0)
    worst = [at for at in np.argsort(-per_tile, kind="stable")[:TILE_SAMPLE] if per_tile[at]]
    channel, block = channel_axis(spots.plan, spots.output), block_elements(spots.output.dtype)
    offsets = tally(spots.positions % block)
    pattern = _best_pattern(spots, cores)
    return Location(
        spots=spots,
        sentence=_sentence(spots, values, total, pattern, cores),
        pattern=pattern,
        sampled=scale > 1,
        cores=cores,
        by_core={core: by_core.get(core, 1) for core in cores},
        by_tile={tuple(pairs[at].tolist()): round(per_tile[at] * scale) for at in worst},
        unowned=by_core.get(-1, 0) if spots.plan.tiling else 0,
        tail=round(spots.in_tail.mean() * total),
        border=round(np.mean(spots.depth == 0) * total),
        by_channel={} if channel is None else tally(spots.index[channel]),
        by_block_offset=tuple(offsets.get(offset, 0) for offset in range(block)),
    )


def _best_pattern(spots: Spots, cores: tuple[int, ...]) -> Pattern | None:
    """The pattern that confines the elements most; one in the tiling's terms wins a near tie."""
    size, seen = prod(spots.output.shape), spots.positions.size
    weighed = [(p.share, p) for p in (*_tiling_patterns(spots, cores), *_block_patterns(spots))]
    weighed += [(p.share * 8, p) for p in _shape_patterns(spots)]

    def by_chance(pattern: Pattern) -> bool:
        drawn = np.arange(min(seen, TILE_SAMPLE))  # without replacement: 12 of 16 on a rim is rare
        return bool(np.prod((max(pattern.share * size, seen) - drawn) / (size - drawn)) >= CHANCE)

    telling = [pair for pair in weighed if pair[1].share < 0.9 and not by_chance(pair[1])]
    return min(telling, key=lambda pair: pair[0])[1] if telling else None


def _tiling_patterns(spots: Spots, cores: tuple[int, ...]) -> Iterator[Pattern]:
    tiling, size = spots.plan.tiling, prod(spots.output.shape)
    if tiling is None:
        return
    drawn = np.random.default_rng(0).integers(0, size, TILE_SAMPLE)
    anywhere, (core, iteration) = Spots(spots.plan, spots.output, drawn), spots.owners
    if core.max() < 0:
        yield Pattern("where no tile of this tiling writes", 0, "tail_unwritten")
    if core.min() < 0:
        return
    names = f"core{'s' * (len(cores) > 1)} {runs(cores)}"
    whose = "each core" if len(cores) == tiling.working_cores > 1 else names
    held = sum(map(tiling.tiles.stored, cores)) / size
    if spots.positions.size < 2 * len(cores):  # any few elements lie on some few cores
        held = max(held, (max(cores) + 1 - min(cores)) / tiling.working_cores)
    yield Pattern(f"on {names}", held, "core_unwritten")
    if len(pairs := spots.tiles[0].tolist()) <= TILE_SAMPLE:
        tiles = [tiling.tiles.tile(*pair) for pair in pairs]
        share = sum(prod(extents(box)) for tile in tiles for box in tile.output) / size
    else:
        share = held * float(np.isin(anywhere.owners[1], iteration).mean())
    if spots.in_last_tile.all() and (iteration.any() or spots.in_tail.all()):
        short = ", short" if spots.in_tail.all() else ""
        yield Pattern(f"in the last{short} tile of {whose}", share, "tail_unwritten")
    elif spots.in_tail.all():
        yield Pattern("in short tiles", min(anywhere.in_tail.mean(), share), "tail_unwritten")
    elif len(pairs) == 1 or np.unique(iteration).size * len(cores) == len(pairs):
        turns = np.unique(iteration)
        where = f"in iteration{'s' * (turns.size > 1)} {runs(turns.tolist())} of {whose}"
        yield Pattern(where, share if spots.positions.size >= 2 * len(pairs) else 1, "stale_tile")
    elif len(pairs) <= TILE_SAMPLE:
        where = f"in {len(pairs)} of the {sum(tiling.counts):,} tiles, on {whose}"
        yield Pattern(where, share if spots.positions.size > 4 * len(pairs) else 1, "stale_tile")


def _block_patterns(spots: Spots) -> Iterator[Pattern]:
    shape, block = spots.output.shape, block_elements(spots.output.dtype)
    size, row = prod(shape), shape[-1] if shape else 1
    if spots.positions.min() >= size - size % block:
        where = "in the tensor's last, partial 32-byte block"
        yield Pattern(where, size % block / size, "tail_unwritten")
    if row < size and spots.index[-1].min() >= row - row % block:
        where = "in the last, partial 32-byte block of their rows"
        yield Pattern(where, row % block / row, "tail_unwritten")
    offsets = np.unique(spots.positions % block).tolist()
    if spots.positions.size >= 4 * len(offsets) and np.ptp(spots.positions) > 2 * block:
        where = f"at element {runs(offsets)} of a 32-byte block"
        yield Pattern(where, len(offsets) / block)


def _shape_patterns(spots: Spots) -> Iterator[Pattern]:
    shape = spots.output.shape
    names = axis_names(spots.plan, spots.output.name, len(shape))
    size, first, last = prod(shape), int(spots.positions.min()), int(spots.positions.max())
    if last == size - 1:
        where = f"in the last {count(size - first, 'element')}"
        yield Pattern(where, 1 - first / size, "tail_unwritten")
    elif spots.positions.size > 2:
        yield Pattern(f"at flat positions {span(first, last + 1)}", (last + 1 - first) / size)
    if axes := spatial_axes(shape):
        reach = int(spots.depth.max()) + 1
        inner = prod(max(1 - 2 * reach / shape[axis], 0) for axis in axes)
        where = "on the border" if reach == 1 else f"within {reach} elements of the border"
        yield Pattern(where, 1 - inner)
    for axis, extent in enumerate(shape if len(shape) > 1 else ()):
        used = np.unique(spots.index[axis]).tolist()
        if spots.positions.size >= 4 * len(used):
            yield Pattern(f"at {names[axis]} = {runs(used)}", len(used) / extent)


def _sentence(
    spots: Spots, values: Array | None, total: int, pattern: Pattern | None, cores: tuple[int, ...]
) -> str:
    seen, output = spots.positions.size, spots.output
    alike = values is not None and bool((arrays.bits(values) == arrays.bits(values)[0]).all())
    value = value_text(values[0], output.dtype) if values is not None and alike else ""
    if total == 1:
        core, iteration = (int(part[0]) for part in spots.owners)
        owner = f" (core {core}, iteration {iteration})" if core >= 0 else ""
        holds = f" and is {value}" if value else ""
        return f"It is at {[int(part[0]) for part in spots.index]}{owner}{holds}."
    are = f" and are {'zero' if value == '0' else value}" if value else ""
    who = "Both" if total == 2 else f"All {total:,}" if seen == total else f"All {seen:,} sampled"
    if pattern:
        return f"{who} lie {pattern.words}{are}."
    over = f", on {count(len(cores), 'core')}," if cores else ""
    return f"They lie{over} in no pattern of tile, border, channel or block{are}."
