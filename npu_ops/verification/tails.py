"""The ends that kernels drop: of the tensor, of its rows, of a core's share and of tiles.

Locating asks whether the bad elements lie in one, the search whether one holds a single value,
and injecting leaves one out.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import comb, prod
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Box, Region, extents, flat_region, ravel, round_up, size, slices
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count
from npu_ops.verification import advice
from npu_ops.verification.marks import Marks
from npu_ops.verification.spots import MAX_TILES, Spots, cores_text, row_lengths, shares

ONE_SLICE = "The copy moves only the first slice of a tile: loop over the rest, or set blockCount."
PACKED_COUNT = "Compute rows * pitch lanes: in UB each row is padded to whole 32-byte blocks."
_AFTER_FIRST = {  # by the axes of a slice
    1: "what follows the first row of each tile",
    2: "what follows the first plane of each tile",
}

Keep = Callable[[Region], bool]  # whether one core's or one tile's end belongs to the hole
Family = Callable[[Spots, Keep], Iterator["Hole"]]


class Hole(NamedTuple):
    """A part of one output that a kernel may leave unwritten."""

    name: str  # such as "the last tile of core 3"
    advice: str
    shape: tuple[int, ...]  # the view of the output that the region indexes
    region: Region
    id: str = "tail_unwritten"
    form: str = ""  # of one that can be injected: what links call it
    natural: bool = True  # its edges are those of blocks, tiles or cores, not fitted to the data
    firm: bool = True
    choices: int = 1  # other holes of its kind and size that would have served as well
    planned: bool = False  # the plan itself says that nothing is written there
    among: int = 0  # the elements of the tiles that it was sought in; 0 for the whole tensor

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

    def cleared(self, golden: Array) -> Array:
        """The golden, with every bit clear in the hole."""
        values = golden.copy()
        for box in self.region:
            values.reshape(self.shape)[slices(box)] = np.zeros((), golden.dtype)
        return values


def last_of(region: Region, elements: int) -> Region:
    """The last elements of a region, in its own order."""
    return last_among(reversed(region), elements)


def last_among(backwards: Iterable[Box], elements: int) -> Region:
    """The same, of a region whose boxes come last first."""
    found: Region = ()
    for box in backwards if elements > 0 else ():
        held = size([box])
        for part in flat_region(extents(box), held - elements, held):
            found += (tuple((o + a, o + b) for (o, _), (a, b) in zip(box, part, strict=True)),)
        if (elements := elements - held) <= 0:
            break
    return found


def on_cores(
    spots: Spots, name: str, advice: str, parts: Iterable[tuple[int, Region]], form: str = ""
) -> Hole:
    """A part of some cores' work. `name` has a slot for the {cores}.

    The last cores are what too small a launch leaves out; any others are a free choice.
    """
    tiling = spots.plan.tiling
    assert tiling
    listed, working = list(parts), tiling.working_cores
    cores, region = {core for core, _ in listed}, tuple(b for _, part in listed for b in part)
    choices = 1 if cores == set(range(working - len(cores), working)) else comb(working, len(cores))
    name = name.format(cores=cores_text(cores, tiling))
    return Hole(name, advice, spots.output.shape, region, form=form, choices=choices)


def core_shares(spots: Spots, parts: Iterable[tuple[int, Region]]) -> Hole:
    hole = on_cores(spots, "the share of {cores}", advice.CORE, parts, "share")
    return hole._replace(id="core_unwritten")


def row_ends(spots: Spots, row: int, last: int) -> Hole:
    """The last elements of every row; the whole tensor counts as one row."""
    rows, natural = prod(spots.output.shape) // row, last == row % spots.block
    whole = f"each row of {row:,}" if rows > 1 else "the tensor"
    name, remedy = f"the last {count(last, 'element')} of {whole}", advice.TILE
    if natural:
        name = f"the last, partial 32-byte block of {whole}"
        remedy = advice.partial_block(spots.plan)
    region = (((0, rows), (row - last, row)),)
    return Hole(name, remedy, (rows, row), region, form=f"row_{row}", natural=natural)


def blocks(spots: Spots, keep: Keep) -> Iterator[Hole]:
    for row in (prod(spots.output.shape), *row_lengths(spots.output.shape)):
        if 0 < row % spots.block < row:
            yield row_ends(spots, row, row % spots.block)


def _whole_tiles(spots: Spots, tiling: Tiling, tiles: list[Tile]) -> Iterator[Hole]:
    if any(tiling.counts[tile.core] > 1 for tile in tiles):  # else these are whole cores
        if any(tile.iteration < tiling.counts[tile.core] - 1 for tile in tiles):
            name = "the short tiles of {cores}"
        elif all(tile.tail for tile in tiles):
            name = "the last, short tile of {cores}"
        else:
            name = "the last tile of {cores}"
        parts = ((tile.core, tile.output) for tile in tiles)
        yield on_cores(spots, name, advice.TILE, parts, "last_tile")


def short_tiles(spots: Spots, keep: Keep) -> Iterator[Hole]:
    if (tiling := spots.plan.tiling) and spots.in_tail.mean() > 0.5:
        tiles = [tile for tile in spots.listed_tiles if tile.tail and keep(tile.output)]
        yield from _whole_tiles(spots, tiling, tiles)


def unfinished(spots: Spots, keep: Keep) -> list[int]:
    """The cores whose very last element is kept."""
    return [tile.core for tile in spots.last_tiles if keep(last_of(tile.output, 1))]


def core_ends(spots: Spots, keep: Keep) -> Iterator[Hole]:
    """The last tile of each core, or its last partial block."""
    if not (tiling := spots.plan.tiling) or not spots.in_last_tile.any():
        return
    yield from _whole_tiles(spots, tiling, [tile for tile in spots.last_tiles if keep(tile.output)])
    found = shares(tiling, unfinished(spots, keep)).items()
    ends = ((core, last_among(each.backwards(), each.size % spots.block)) for core, each in found)
    if parts := [(core, end) for core, end in ends if end and keep(end)]:
        name = "the last, partial 32-byte block of {cores}"
        yield on_cores(spots, name, advice.partial_block(spots.plan), parts, "last_block")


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


def _tile_parts(spots: Spots, tiling: Tiling) -> Iterator[tuple[Callable[[Region], Region], Hole]]:
    """Each way to leave out part of a tile, with its hole still empty."""
    shape, block, remedy = spots.output.shape, spots.block, advice.partial_block(spots.plan)
    name = "the last, partial 32-byte block of each tile"
    yield partial(_tile_block, block), Hole(name, remedy, shape, ())
    name = "the last, partial 32-byte block of each row of each tile"
    yield partial(_tile_rows, block), Hole(name, remedy, shape, ())
    for axes in range(1, len(shape)) if sum(tiling.counts) > 1 else ():
        name = _AFTER_FIRST.get(axes, "what follows the first slice of each tile")
        yield partial(_after_first, axes), Hole(name, ONE_SLICE, shape, ())
    name = "the lanes that a 32-byte row pitch pushes past the element count of each tile"
    yield partial(_past_packed_count, block), Hole(name, PACKED_COUNT, shape, (), "row_pitch")


def _of_each_tile(
    part: Callable[[Region], Region], hole: Hole, spots: Spots, keep: Keep
) -> Iterator[Hole]:
    # "Each" must hold for tiles with no bad element too, or any scattered zeros would fit.
    trial = [end for tile in spots.trial_tiles if tile.output and (end := part(tile.output))]
    if trial and all(map(keep, trial)):
        tiles = [tile.output for tile in spots.listed_tiles if tile.output]
        region = tuple(box for end in map(part, tiles) if end and keep(end) for box in end)
        yield hole._replace(region=region, among=sum(map(size, tiles)))


def tile_families(spots: Spots) -> list[Family]:
    parts = _tile_parts(spots, spots.plan.tiling) if spots.plan.tiling else ()
    return [partial(_of_each_tile, part, hole) for part, hole in parts]


def families(spots: Spots) -> list[Family]:
    listed = len(spots.tiles[0]) <= MAX_TILES  # or no hole in tiles could hold them all
    return [blocks, short_tiles, core_ends, *(tile_families(spots) if listed else ())]
