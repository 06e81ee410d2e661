"""The lengths at which tilings go wrong, and the shapes that have them."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from math import exp, log
from random import Random

import numpy as np

from npu_ops.core.chips import BLOCK_BYTES, VECTOR_BYTES
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.trace import Trace
from npu_ops.searching.family import Family, Point

MOST_REPEATS, MOST_ROWS = 255, 4095  # that one vector call, and one copy, can take
MOST_ELEMENTS = 3 * 2**20  # enough for every core to fill UB with one tile, and start another
MOST_MIXED = 2**17
MOST_TILES = 3
NEARBY, NEARBY_SHARE = 17, 0.15


def element_size(family: Family, dtypes: int) -> int:
    """Of the tensor that leads."""
    return element_bytes(family.dtypes[dtypes].get(next(iter(family.rules), ""), "float32"))


def edges(family: Family, dtypes: int) -> list[int]:
    """Those that follow from the chip, the likeliest to fail first."""
    chip, size = family.case.soc, element_size(family, dtypes)
    block, repeat, cores = BLOCK_BYTES // size, VECTOR_BYTES // size, chip.vector_cores
    past = [block, repeat, cores, cores * block, chip.ub_bytes // size, MOST_ROWS]
    past += [MOST_REPEATS * repeat, 2 * cores, cores * repeat, 2**16 // size]
    exact = [block, repeat, cores, MOST_REPEATS + 1, cores * block, (MOST_REPEATS + 1) * repeat]
    short = [block, repeat, cores]
    return _unique([1, *(n + 1 for n in past), *exact, *(n - 1 for n in short), 2, 3])


def around(tiles: Iterable[int], cores: int) -> list[int]:
    """A tile, a tail, a third tile that takes the first one's buffer again; a tile a core."""
    return _unique(
        length
        for tile in tiles
        for length in (tile + 1, tile, 2 * tile + 1, tile - 1, cores * tile + 1, cores * tile)
    )


def tiles_in(trace: Trace, size: int) -> list[int]:
    """The elements of the longest copy of each tensor. The longest are first."""
    accesses, found = trace.accesses, set()
    moved = accesses["size"].astype(np.int64) * accesses["count"]
    for row, buffer in enumerate(trace.buffers):
        if buffer.memory == "GM":
            found.add(int(moved[accesses["buffer"] == row].max(initial=0)) // size)
    return sorted((each for each in found if each * size > BLOCK_BYTES), reverse=True)[:MOST_TILES]


def with_lengths(family: Family, dtypes: int, lengths: Iterable[int]) -> Iterator[Point]:
    """Each length on each axis with the others at 1, and then as a part of the given shape.

    There a long one stands for the whole tensor's, so that a tile of rows has its edges too.
    """
    given = family.given._replace(dtypes=dtypes)
    ones = Point((1,) * len(family.names), dtypes)
    for length in lengths:
        for axis in reversed(range(len(family.names))):
            yield ones.at(axis, length)
            rest = max(family.size(given.at(axis, 1)), 1)
            yield given.at(axis, length if length * rest <= MOST_MIXED else -(-length // rest))


def mixed(family: Family, lengths: list[int]) -> Iterator[Point]:
    """Seeded shapes without end, with an edge or any length on every axis at once."""
    draw = Random(0)
    while True:
        extents, room = [1] * len(family.names), MOST_MIXED * draw.choice((1, 1, 1, 4))
        for axis in draw.sample(range(len(extents)), len(extents)):
            edge = draw.choice([each for each in lengths if each <= room])
            extents[axis] = draw.choice((edge, int(exp(draw.uniform(0, log(room))))))
            room //= extents[axis]
        if draw.random() < NEARBY_SHARE:  # a tiler may refuse nearly all that is smaller
            extents = [each + draw.randrange(NEARBY) for each in family.given.extents]
        yield Point(tuple(extents), draw.randrange(len(family.dtypes)))


def in_turn(streams: Iterable[Iterable[Point]]) -> Iterator[Point]:
    return (point for points in zip_longest(*streams) for point in points if point)


def _unique(lengths: Iterable[int]) -> list[int]:
    return [each for each in dict.fromkeys(lengths) if each > 0]
