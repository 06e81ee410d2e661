"""Tiles that are not plain boxes of the output, shared evenly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

from npu_ops.core.assignment import Shares
from npu_ops.core.boxes import Region, cdiv, flat_region, joined, ravel, size, whole
from npu_ops.core.tiles import Grid, Partition, Tile
from npu_ops.ops.pad.geometry import Axis, images


@dataclass(frozen=True)
class MirroredTiles:
    """A grid over a tensor that y mirrors or crops. A tile owns every place that shows it."""

    grid: Grid
    axes: tuple[Axis, ...]  # from the grid's tensor to y

    @property
    def cores(self) -> int:
        return self.grid.cores

    def count(self, core: int) -> int:
        return self.grid.count(core)

    def tile(self, core: int, iteration: int) -> Tile:
        tile = self.grid.tile(core, iteration)
        return tile._replace(output=self._shown(tile.output))

    def stored(self, core: int) -> int:
        if isinstance(shares := self.grid.assignment, Shares):
            return size(self.partitions()[-1].region(*shares.spans[core]))
        return sum(size(self.tile(core, turn).output) for turn in range(self.count(core)))

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        pairs = zip(index, self.axes, strict=True)
        return self.grid.owner([n - 1 - abs(n - 1 - abs(at - b)) for at, (n, b, _) in pairs])

    def partitions(self) -> list[Partition]:
        return [p._replace(region=partial(self._region, p)) for p in self.grid.partitions()]

    def _region(self, partition: Partition, start: int, stop: int) -> Region:
        return self._shown(partition.region(start, stop))

    def _shown(self, region: Region) -> Region:
        return tuple(
            image for box in region for image in product(*map(joined, map(images, self.axes, box)))
        )


@dataclass(frozen=True)
class SliceTiles:
    """Cores share out the slices of the output, and each cuts its own share into tiles.

    A slice is one index of each of the first `rank` axes. Tiles take `factor` slices, and start
    afresh after every `run` of them, or only at the start of a share if that is None.
    """

    shape: tuple[int, ...]
    rank: int
    shares: Shares
    factor: int
    run: int | None
    reads: Callable[[Region], Mapping[str, Region]]

    @property
    def cores(self) -> int:
        return self.shares.cores

    def count(self, core: int) -> int:
        slices = self.shares.count(core)
        runs, rest = divmod(slices, self.run) if self.run else (0, slices)
        return runs * self._tiles_a_run + cdiv(rest, self.factor)

    def tile(self, core: int, iteration: int) -> Tile:
        first, end = self.shares.spans[core]
        piece = iteration
        if self.run:
            run, piece = divmod(iteration, self._tiles_a_run)
            first += run * self.run
            end = min(first + self.run, end)
        start = first + piece * self.factor
        stop = min(start + self.factor, end)
        output = self._region(start, stop)
        tail = piece > 0 and stop - start < self.factor
        return Tile(core, iteration, ((start, stop),), output, self.reads(output), tail)

    def stored(self, core: int) -> int:
        return size(self._region(*self.shares.spans[core]))

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        core, at = self.shares.owner(ravel(index, self.shape) // prod(self.shape[self.rank :]))
        run, at = divmod(at, self.run) if self.run else (0, at)
        return core, run * self._tiles_a_run + at // self.factor

    def partitions(self) -> list[Partition]:
        slices = prod(self.shape[: self.rank])
        return [Partition("slice", slices, self.shares.spans, True, self._region)]

    @property
    def _tiles_a_run(self) -> int:
        return cdiv(self.run or 0, self.factor)

    def _region(self, start: int, stop: int) -> Region:
        inner = whole(self.shape[self.rank :])
        return tuple((*box, *inner) for box in flat_region(self.shape[: self.rank], start, stop))
