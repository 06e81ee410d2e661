"""How work and input traffic fall on the cores."""

from collections import Counter
from random import Random
from typing import NamedTuple

from npu_ops.core.boxes import size
from npu_ops.core.tiles import Tile
from npu_ops.core.tiling import Tiling

SAMPLE_TILES = 512


class Staged(NamedTuple):
    elements: dict[str, int]  # by input, repeats counted
    exact: bool  # otherwise scaled up from a random sample of tiles


def staged(tiling: Tiling) -> Staged:
    """The input elements that all tiles stage between them."""
    counts, total = tiling.counts, sum(tiling.counts)
    if total <= SAMPLE_TILES:
        places = [(core, i) for core, count in enumerate(counts) for i in range(count)]
    else:
        draw = Random(0)
        cores = draw.choices(range(len(counts)), counts, k=SAMPLE_TILES)
        places = [(core, draw.randrange(counts[core])) for core in cores]
    elements: Counter[str] = Counter()
    for place in places:
        for name, region in tiling.tiles.tile(*place).inputs.items():
            elements[name] += size(region)
    scaled = {name: count * total // len(places) for name, count in elements.items()}
    return Staged(scaled, len(places) == total)


def busiest_core(tiling: Tiling) -> int:
    return tiling.counts.index(max(tiling.counts))


def timed_core(tiling: Tiling) -> int:
    """The busiest core or, if it starts on less input, as in a border, one amid its equals."""
    most = max(tiling.counts)
    equals = [core for core, count in enumerate(tiling.counts) if count == most]
    first, middle = equals[0], equals[len(equals) // 2]

    def stages(core: int) -> int:
        return sum(map(size, tiling.tiles.tile(core, 0).inputs.values()))

    return middle if first != middle and 2 * stages(first) < stages(middle) else first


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
