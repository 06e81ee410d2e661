"""A whole output in one picture, laid out as the matrix that shows its cores best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv, ravel, unravel
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tiles
from npu_ops.figures.window import CELLS, FOLD, MAX_COLUMNS, SIDE, Window, axis_names

MAX_ELEMENTS = 2**62
PROBES = 128
LINE_ROWS = 8  # that the output is folded into when it is drawn as one line
GOLDEN = 0.6180339887  # its multiples never fall in step with a tiling's period


@dataclass(frozen=True)
class MergedWindow(Window):
    """A window on the tensor with its axes merged into one or two. A cell is a block of elements.

    `indices` are the tensor's own, and name one element of each block.
    """

    extents: tuple[int, ...]  # the tensor's shape
    order: tuple[int, ...]  # its axes as they are merged, outermost first

    @cached_property
    def indices(self) -> tuple[Array, ...]:
        position = np.zeros(self.counts, np.int64)
        for starts, extent, step in zip(self._unclipped, self.shape, self._blocks, strict=True):
            within = (starts // step * GOLDEN % 1 * step).astype(np.int64)
            chosen = np.where(starts + step < extent, starts + within, extent - 1)
            position = position * extent + chosen
        found = unravel(position, [self.extents[axis] for axis in self.order])
        return tuple(found[self.order.index(axis)] for axis in range(len(self.order)))

    @property
    def _blocks(self) -> tuple[int, ...]:
        return self.steps[self.folded :]

    @property
    def cell_elements(self) -> int:
        return prod(self._blocks)

    def cell_of(self, index: Sequence[int]) -> Array:
        position = ravel([index[a] for a in self.order], [self.extents[a] for a in self.order])
        places = zip(unravel(position, self.shape), self._unclipped, self._blocks, strict=True)
        mask: Array = np.all([starts == at - at % step for at, starts, step in places], axis=0)
        return mask

    def describe(self) -> str:
        return ""


def split(plan: Plan[Any], tiles: Tiles) -> MergedWindow:
    """Among the layouts that show about the most cores, the one with the largest patches."""
    name, shape, _ = plan.output
    if not 1 <= prod(shape) < MAX_ELEMENTS or not shape:
        raise CaseError("a picture of a whole output needs an axis, and 1 to 2^62 elements")
    names, natural = axis_names(plan, name, len(shape)), tuple(range(len(shape)))
    scored = []
    for order in dict.fromkeys([natural, _cut_axes_first(shape, tiles)]):
        for each in _layouts(shape, names, order):
            core = np.broadcast_to(tiles.owner(each.indices)[0], each.counts)
            edges = sum(np.count_nonzero(np.diff(core, axis=axis)) for axis in (0, 1))
            penalty = 1 + each.folded + (order != natural)  # these are harder to read
            scored.append((len(np.unique(core)), penalty * (edges + 1) / core.size, each))
    enough = 0.9 * max(cores for cores, _, _ in scored)
    return min((each for each in scored if each[0] >= enough), key=lambda each: each[1])[2]


def _cut_axes_first(shape: Sequence[int], tiles: Tiles) -> tuple[int, ...]:
    """Axes along which the core hardly ever changes go last."""
    draw = np.random.default_rng(0)
    index = [draw.integers(extent, size=PROBES) for extent in shape]
    core = tiles.owner(index)[0]

    def is_whole(axis: int) -> bool:
        moved = [*index[:axis], draw.integers(shape[axis], size=PROBES), *index[axis + 1 :]]
        return bool(np.mean(tiles.owner(moved)[0] != core) < 0.1)

    return tuple(sorted(range(len(shape)), key=is_whole))


def _layouts(
    shape: tuple[int, ...], names: Sequence[str], order: Sequence[int]
) -> Iterator[MergedWindow]:
    step = cdiv(size := prod(shape), CELLS)
    cells = cdiv(size, step)
    columns = max(cdiv(cells, LINE_ROWS), min(cells, SIDE))
    counts, steps = (cdiv(cells, columns), columns), (columns * step, step)
    yield MergedWindow((size,), ("",), (0, 0), (0,), counts, steps, shape, tuple(order))
    long = [axis for axis in order if shape[axis] > 1]
    for at in range(1, len(long)):
        groups = long[:at], long[at:]
        height, width = (prod(shape[axis] for axis in group) for group in groups)
        titles = tuple(" × ".join(names[axis] for axis in group) for group in groups)
        for most in dict.fromkeys((min(height, SIDE), min(height, FOLD))):
            steps = cdiv(height, most), cdiv(width, min(CELLS // most, MAX_COLUMNS))
            counts = cdiv(height, steps[0]), cdiv(width, steps[1])
            yield MergedWindow(
                (height, width), titles, (0, 1), (0, 0), counts, steps, shape, tuple(order)
            )
