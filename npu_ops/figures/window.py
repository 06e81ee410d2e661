"""The few cells of a tensor that one picture shows: two axes, with the rest sliced."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Box, Region, cdiv
from npu_ops.core.errors import CaseError
from npu_ops.ops import axis_names as axis_names

CELLS = 1024  # what the browser paints at once, clicks included
MAX_COLUMNS = 64
SIDE = 16  # cells along each axis of a small window
FOLD = 32  # columns that a rank-1 tensor is folded into


def spread(count: int, most: int) -> list[int]:
    """Up to `most` evenly spaced numbers of range(count), both ends included."""
    shown = min(count, most)
    return [(count - 1) * i // max(shown - 1, 1) for i in range(shown)]


@dataclass(frozen=True)
class Window:
    """Cell (r, c) is the element at `origin`, moved r and c steps along the two axes.

    Both axes are 0 for a rank-1 tensor, which is folded into rows.
    """

    shape: tuple[int, ...]
    names: tuple[str, ...]
    axes: tuple[int, int]
    origin: tuple[int, ...]
    counts: tuple[int, int]
    steps: tuple[int, int]

    @property
    def folded(self) -> bool:
        return len(self.shape) <= 1

    @property
    def sampled(self) -> bool:
        """Whether elements between the cells are left out."""
        return self.steps[1] > 1 or (self.steps[0] > 1 and not self.folded)

    @cached_property
    def _unclipped(self) -> list[Array]:
        if max(self.shape, default=0) >= 2**63:
            raise CaseError("an extent is past the limit of 2^63 for a picture")
        index = [np.full(self.counts, start) for start in self.origin]
        for axis, step, cells in zip(self.axes, self.steps, np.indices(self.counts), strict=True):
            if index:
                index[axis] += cells * step
        return index

    @cached_property
    def inside(self) -> Array:
        """False for the cells after the end of a folded tensor."""
        return self._unclipped[0] < self.shape[0] if self.shape else np.ones((1, 1), bool)

    @cached_property
    def indices(self) -> tuple[Array, ...]:
        """One array per axis, so that `array[window.indices]` is the picture."""
        return tuple(np.minimum(i, n - 1) for i, n in zip(self._unclipped, self.shape, strict=True))

    @property
    def box(self) -> Box:
        """The smallest box around the cells."""
        return tuple((int(index[0, 0]), int(index[-1, -1]) + 1) for index in self.indices)

    def take(self, part: Array) -> Array:
        """The picture, from an array that holds just `box`."""
        index = tuple(i - start for i, start in zip(self.indices, self.origin, strict=True))
        return np.broadcast_to(part[index], self.counts)

    def index(self, row: int, column: int) -> tuple[int, ...]:
        return tuple(int(index[row, column]) for index in self.indices)

    def mask(self, region: Region) -> Array:
        mask = np.zeros(self.counts, bool)
        for box in region:
            within = self.inside.copy()
            for index, (start, stop) in zip(self.indices, box, strict=True):
                within &= (start <= index) & (index < stop)
            mask |= within
        return mask

    def cell_of(self, index: Sequence[int]) -> Array:
        """A mask of the cell that shows one element, if any does."""
        return self.mask((tuple((i, i + 1) for i in index),))

    def places(self) -> list[tuple[int, ...]]:
        """Each cell's index, row by row."""
        return list(zip(*(index.ravel().tolist() for index in self.indices), strict=True)) or [()]

    def labels(self) -> list[str]:
        return [str(list(index)) for index in self.places()]

    def describe(self) -> str:
        """The slice as Python would index it, such as "[0, 3, :, 0:64]"."""
        parts = []
        for axis, (extent, (start, stop)) in enumerate(zip(self.shape, self.box, strict=True)):
            step = self.steps[axis == self.axes[1]]
            if axis not in self.axes:
                parts.append(str(start))
            elif step > 1:
                whole = start == 0 and stop + step > extent
                parts.append(
                    f"::{step}" if whole else f"{start}:{min(stop + step - 1, extent)}:{step}"
                )
            else:
                parts.append(":" if stop - start == extent else f"{start}:{stop}")
        return f"[{', '.join(parts)}]"


def window(
    shape: Sequence[int],
    names: Sequence[str] | None = None,
    focus: Sequence[int] | None = None,
    axes: tuple[int, int] | None = None,
    cells: int = CELLS,
    overview: bool = False,
    widest: int = MAX_COLUMNS,
    tallest: int = FOLD,
) -> Window:
    """At most `cells` cells of a non-empty tensor, by default over its last two axes.

    A plane that is too large gives the block that holds `focus` or, as an overview, every n-th
    element of all of it.
    """
    rank = len(shape)
    names = tuple(names or (f"axis {i}" for i in range(rank)))
    origin = [min(max(i, 0), n - 1) for i, n in zip(focus or [0] * rank, shape, strict=True)]
    if rank <= 1:
        length = shape[0] if shape else 1
        step = cdiv(length, cells) if overview else 1
        start = 0 if overview or not shape else origin[0] // cells * cells
        shown = min(cdiv(length - start, step), cells)
        columns = min(shown, widest, FOLD if cells > 256 else FOLD // 2)
        counts = (cdiv(shown, columns), columns)
        return Window(tuple(shape), names, (0, 0), (start,) * rank, counts, (columns * step, step))
    down, across = axes or (rank - 2, rank - 1)
    columns = min(shape[across], widest, max(isqrt(cells), cells // min(shape[down], tallest)))
    rows = min(shape[down], cells // columns, tallest)
    sizes, steps = [], []
    for axis, most in ((down, rows), (across, columns)):
        steps.append(cdiv(shape[axis], most) if overview else 1)
        origin[axis] = 0 if overview else min(origin[axis] // most * most, shape[axis] - most)
        sizes.append(min(most, cdiv(shape[axis], steps[-1])))
    return Window(
        tuple(shape),
        names,
        (down, across),
        tuple(origin),
        (sizes[0], sizes[1]),
        (steps[0], steps[1]),
    )


def whole_grid(shape: tuple[int, int]) -> Window:
    """For cells that stand for no tensor."""
    return Window(shape, (), (0, 1), (0, 0), shape, (1, 1))


def around(shape: Sequence[int], names: Sequence[str], box: Box, axes: tuple[int, int]) -> Window:
    """A small window in which a box is neither lost nor all there is to see, sampled if need be.

    It keeps still while a box of that size moves within it.
    """
    if not shape:
        return window(shape)
    folded = len(shape) == 1
    origin, counts, steps = [start for start, _ in box], [], []
    for axis in axes[folded:]:
        (start, stop), most = box[axis], SIDE**2 if folded else SIDE
        reach = min(max(4 * (stop - start), most), shape[axis])
        first = start // reach * reach if stop <= (start // reach + 1) * reach else start
        first = max(min(first, shape[axis] - reach), 0)
        step = cdiv(reach, most)
        origin[axis] = first + (start - first) % step
        counts.append(max(cdiv(first + reach - origin[axis], step), 1))
        steps.append(step)
    if folded:
        columns = min(counts[0], SIDE)
        counts, steps = [cdiv(counts[0], columns), columns], [columns * steps[0], steps[0]]
    sizes = (counts[0], counts[1]), (steps[0], steps[1])
    return Window(tuple(shape), tuple(names), axes, tuple(origin), *sizes)
