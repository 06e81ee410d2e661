"""The ends that kernels drop: of the tensor, of its rows, of a core's share and of tiles.

Locating asks whether the bad elements lie in one, the search whether one holds a single value,
and injecting leaves one out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from math import comb, prod
from typing import NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Region, extents, flat_region, ravel, round_up, size, slices, unravel
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.verification import advice
from npu_ops.verification.comparing import Marks
from npu_ops.verification.spots import Spots, cores_text, owned, row_lengths

TRIAL_TILES = 8
ONE_SLICE = "The copy moves only the first slice of a tile: loop over the rest, or set blockCount."
PACKED_COUNT = "Compute rows * pitch lanes: in UB each row is padded to whole 32-byte blocks."

Keep = Callable[[Region], bool]  # whether one core's or one tile's end belongs to the hole


class Hole(NamedTuple):
    """A part of one output that a kernel may leave unwritten."""

    words: str  # follows "never writes", or "lie in"
    advice: str
    shape: tuple[int, ...]  # the view of the output that the region indexes
    region: Region
    id: str = "tail_unwritten"
    natural: bool = True  # its edges are those of blocks, tiles or cores, not fitted to the data
    firm: bool = True
    choices: int = 1  # other holes of its kind and size that would have served as well
    planned: bool = False  # the plan itself says that nothing is written there
    among: int = 0  # the elements of the tiles that it was sought in; 0 for the whole tensor

    def holds(self, positions: Array) -> Array:
        """Whether each of some ascending flat positions lies in it."""
        inside, index = np.zeros(positions.size, bool), unravel(positions, self.shape)
        for box in self.region:
            ends = [ravel([span[end] - end for span in box], self.shape) + end for end in (0, 1)]
            near = slice(*positions.searchsorted(ends))
            axes = zip(index, box, strict=True)
            inside[near] |= np.all([(a <= at[near]) & (at[near] < b) for at, (a, b) in axes], 0)
        return inside

    def marks(self) -> Marks:
        """Its elements. Only the stretch of the tensor that it lies in is touched."""
        flags, marks = np.zeros(self.shape, bool), Marks.none(prod(self.shape))
        for box in self.region:
            flags[slices(box)] = True
        if boxes := [box for box in self.region if size([box])]:
            start = min(ravel([first for first, _ in box], self.shape) for box in boxes) // 8 * 8
            last = max(ravel([stop - 1 for _, stop in box], self.shape) for box in boxes)
            marks.put(start, flags.reshape(-1)[start : last + 1])
        return marks

    def left(self, golden: Array, fill: Array | int) -> Array:
        """The golden with this bit pattern in the hole."""
        values = golden.copy()
        view = arrays.bits(values).reshape(self.shape)
        for box in self.region:
            view[slices(box)] = fill
        return values


def last_of(region: Region, elements: int) -> Region:
    """The last elements of a region, in its own order."""
    found: Region = ()
    for box in reversed(region):
        held = size([box])
        for part in flat_region(extents(box), held - elements, held):
            found += (tuple((o + a, o + b) for (o, _), (a, b) in zip(box, part, strict=True)),)
        if (elements := elements - held) <= 0:
            break
    return found


def on_cores(
    tiling: Tiling,
    words: str,
    advice: str,
    shape: tuple[int, ...],
    parts: Iterable[tuple[int, Region]],
) -> Hole:
    """The last cores are what too small a launch leaves out; any others are a free choice."""
    listed, working = list(parts), tiling.working_cores
    cores, region = {core for core, _ in listed}, tuple(b for _, part in listed for b in part)
    choices = 1 if cores == set(range(working - len(cores), working)) else comb(working, len(cores))
    return Hole(f"{words} of {cores_text(cores, tiling)}", advice, shape, region, choices=choices)


def row_ends(spots: Spots, row: int, last: int) -> Hole:
    """The last elements of every row; the whole tensor counts as one row."""
    rows, natural = prod(spots.output.shape) // row, last == row % spots.block
    what = "the last, partial 32-byte block" if natural else f"the last {count(last, 'element')}"
    words = f"{what} of {f'each row of {row:,}' if rows > 1 else 'the tensor'}"
    remedy = advice.partial_block(spots.plan) if natural else advice.TILE
    return Hole(words, remedy, (rows, row), (((0, rows), (row - last, row)),), natural=natural)


def blocks(spots: Spots, keep: Keep) -> Iterator[Hole]:
    for row in (prod(spots.output.shape), *row_lengths(spots.output.shape)):
        if 0 < row % spots.block < row:
            yield row_ends(spots, row, row % spots.block)


def _whole_tiles(spots: Spots, tiling: Tiling, tiles: list[Tile]) -> Iterator[Hole]:
    if any(tiling.counts[tile.core] > 1 for tile in tiles):  # else these are whole cores
        last = all(tile.iteration == tiling.counts[tile.core] - 1 for tile in tiles)
        words = "the last, short tile" if all(tile.tail for tile in tiles) else "the last tile"
        parts = ((tile.core, tile.output) for tile in tiles)
        shape = spots.output.shape
        yield on_cores(tiling, words if last else "the short tiles", advice.TILE, shape, parts)


def short_tiles(spots: Spots, keep: Keep) -> Iterator[Hole]:
    if (tiling := spots.plan.tiling) and spots.in_tail.mean() > 0.5:
        tiles = [tile for tile in spots.listed_tiles() if tile.tail and keep(tile.output)]
        yield from _whole_tiles(spots, tiling, tiles)


def unfinished(spots: Spots, tiling: Tiling, keep: Keep) -> dict[int, Region]:
    """What each core owns, of those whose very last element is kept."""
    last = (tiling.tiles.tile(core, tiling.counts[core] - 1) for core in spots.cores)
    return owned(tiling, [tile.core for tile in last if keep(last_of(tile.output, 1))])


def core_ends(spots: Spots, keep: Keep) -> Iterator[Hole]:
    """The last tile of each core, or its last partial block."""
    if not (tiling := spots.plan.tiling) or not spots.in_last_tile.any():
        return
    last = (tiling.tiles.tile(core, tiling.counts[core] - 1) for core in spots.cores)
    yield from _whole_tiles(spots, tiling, [tile for tile in last if keep(tile.output)])
    shares = unfinished(spots, tiling, keep).items()
    ends = ((core, last_of(share, size(share) % spots.block)) for core, share in shares)
    if parts := [(core, end) for core, end in ends if end and keep(end)]:
        words, remedy = "the last, partial 32-byte block", advice.partial_block(spots.plan)
        yield on_cores(tiling, words, remedy, spots.output.shape, parts)


def _tile_block(block: int, region: Region) -> Region:
    return last_of(region, size(region) % block)


def _tile_rows(block: int, region: Region) -> Region:
    ends = [(box[:-1], box[-1][1], size([box[-1:]]) % block) for box in region if box]
    return tuple((*rows, (stop - last, stop)) for rows, stop, last in ends if last)


def _after_first(axes: int, region: Region) -> Region:
    """All but the first slice over so many last axes."""
    return last_of(region, size(region) - size(box[-axes:] for box in region[:1]))


def _past_packed_count(block: int, region: Region) -> Region:
    """Rows lie at a 32-byte pitch in UB, and only as many lanes as elements are computed."""
    row = max((size([box[-1:]]) for box in region), default=1)
    rows, rest = divmod(size(region), round_up(row, block))
    return last_of(region, size(region) - rows * row - min(rest, row))


def tile_ends(spots: Spots, keep: Keep) -> Iterator[Hole]:
    if not (tiling := spots.plan.tiling):
        return
    shape, block = spots.output.shape, spots.block
    remainder = Hole("", advice.partial_block(spots.plan), shape, ())
    first = Hole("", ONE_SLICE, shape, ())
    nouns = {axes: {1: "row", 2: "plane"}.get(axes, "slice") for axes in range(1, len(shape))}
    nouns = nouns if sum(tiling.counts) > 1 else {}
    kinds: list[tuple[Callable[[Region], Region], str, Hole]] = [
        (partial(_tile_block, block), "the last, partial 32-byte block of", remainder),
        (partial(_tile_rows, block), "the last, partial 32-byte block of each row of", remainder),
        *(
            (partial(_after_first, axes), f"what follows the first {noun} of", first)
            for axes, noun in nouns.items()
        ),
        (
            partial(_past_packed_count, block),
            "the lanes that a 32-byte row pitch pushes past the element count of",
            Hole("", PACKED_COUNT, shape, (), "row_pitch"),
        ),
    ]
    # "Each" must hold for tiles with no bad element too, or any scattered zeros would fit.
    firsts = [tiling.tiles.tile(core, 0) for core, tiles in enumerate(tiling.counts[:32]) if tiles]
    trial = _regions([*spots.listed_tiles(TRIAL_TILES), *firsts])
    for part, words, hole in kinds:
        if (ends := list(filter(None, map(part, trial)))) and all(map(keep, ends)):
            tiles = _regions(list(spots.listed_tiles()))
            region = tuple(box for end in map(part, tiles) if end and keep(end) for box in end)
            among = sum(map(size, tiles))
            yield hole._replace(words=f"{words} each tile", region=region, among=among)


def _regions(tiles: Sequence[Tile]) -> list[Region]:
    return [tile.output for tile in tiles if tile.output]


Family = Callable[[Spots, Keep], Iterator[Hole]]
FAMILIES: tuple[Family, ...] = (blocks, short_tiles, core_ends, tile_ends)
