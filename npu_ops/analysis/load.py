"""How work and input traffic fall on the cores."""

from math import hypot
from random import Random
from typing import NamedTuple

from npu_ops.core.boxes import size
from npu_ops.core.tiles import FlatTiles, Tile
from npu_ops.core.tiling import Tiling

SAMPLE_TILES = 512


class Staged(NamedTuple):
    elements: int  # repeats counted
    margin: int  # how far off that may be, if it is scaled up from a sample of tiles; else 0


def staged(tiling: Tiling) -> dict[str, Staged]:
    """The elements of each input that all tiles stage between them."""
    counts, total = tiling.counts, sum(tiling.counts)
    if total <= SAMPLE_TILES:
        places = [(core, i) for core, count in enumerate(counts) for i in range(count)]
    else:
        draw = Random(0)
        cores = draw.choices(range(len(counts)), counts, k=SAMPLE_TILES)
        places = [(core, draw.randrange(counts[core])) for core in cores]
    tiles = [tiling.tiles.tile(*place) for place in places]
    names = dict.fromkeys(name for tile in tiles for name in tile.inputs)
    sizes = {name: [size(tile.inputs.get(name, ())) for tile in tiles] for name in names}
    if len(tiles) == total:
        return {name: Staged(sum(each), 0) for name, each in sizes.items()}
    # Scaling by what the tiles store is exact where they stage in proportion, short ones too.
    scales, stored = [([1] * len(tiles), total)], [size(tile.output) for tile in tiles]
    if any(stored):
        scales.append((stored, sum(map(tiling.tiles.stored, range(len(counts))))))
    return {
        name: min((_scaled(each, *scale) for scale in scales), key=lambda found: found.margin)
        for name, each in sizes.items()
    }


def _scaled(sizes: list[int], weights: list[int], all_weights: int) -> Staged:
    """The margin is three standard errors, and three tiles of a kind that the sample missed."""
    ratio, scale = sum(sizes) / sum(weights), all_weights / sum(weights)
    error = hypot(*(each - ratio * weight for each, weight in zip(sizes, weights, strict=True)))
    margin = 3 * scale * (error + sum(sizes) / len(sizes))
    return Staged(sum(sizes) * all_weights // sum(weights), max(round(margin), 1))


def busiest_core(tiling: Tiling) -> int:
    return tiling.counts.index(max(tiling.counts))


def timed_place(tiling: Tiling, longest: int) -> tuple[int, int]:
    """The (core, first iteration) of up to `longest` tiles that set the pace of the launch.

    Those are the busiest core's first, unless they stage far less than others, as in a border.
    """
    most = max(tiling.counts)
    equals = [core for core, count in enumerate(tiling.counts) if count == most]
    if isinstance(tiling.tiles, FlatTiles):  # none of these lies in a border
        return equals[0], 0
    first = most // 8 * 4 if most >= 2 * longest else 0
    others = [(equals[len(equals) * quarter // 4], first) for quarter in (2, 1, 3)]

    def stages(place: tuple[int, int]) -> float:
        tiles = (tiling.tiles.tile(place[0], place[1] + i) for i in range(min(most, 3)))
        elements = sum(size(region) for tile in tiles for region in tile.inputs.values())
        return elements * (1.25 if place == (equals[0], 0) else 1)

    return max(dict.fromkeys([(equals[0], 0), *others]), key=stages)


def neighbours(tiling: Tiling, tile: Tile, shape: tuple[int, ...]) -> list[Tile]:
    """The tiles that store the elements just outside this one's output, on each axis."""
    places = set()
    for box in tile.output:
        for axis, (start, stop) in enumerate(box):
            for position in (p for p in (start - 1, stop) if 0 <= p < shape[axis]):
                index = [position if a == axis else span[0] for a, span in enumerate(box)]
                core, iteration = map(int, tiling.tiles.owner(index))
                if core >= 0:
                    places.add((core, iteration))
    places.discard((tile.core, tile.iteration))
    return [tiling.tiles.tile(*place) for place in sorted(places)]
