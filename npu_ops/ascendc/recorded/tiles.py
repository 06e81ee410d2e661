"""One output's view of the recorded iterations: what each stores, and who stored each element."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from npu_ops.ascendc.recorded.iterations import Iterations
from npu_ops.ascendc.recorded.regions import Runs, element_runs, merged, region_of
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import Region, flat_region, ravel
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Output
from npu_ops.core.errors import CaseError
from npu_ops.core.tiles import Partition, Tile
from npu_ops.core.trace import Mode
from npu_ops.cpu.jit import compiled_in_place


@dataclass(frozen=True, eq=False)
class RecordedTiles:
    """An element belongs to the last store to it, which is the one whose value it has."""

    iterations: Iterations
    output: Output
    inputs: Mapping[str, Tensor]

    @property
    def cores(self) -> int:
        return self.iterations.cores

    def count(self, core: int) -> int:
        return self.iterations.count(core)

    def tile(self, core: int, iteration: int) -> Tile:
        if not (0 <= core < self.cores and 0 <= iteration < self.count(core)):
            raise CaseError(f"core {core} has no iteration {iteration}")
        number = self.iterations.first_tiles[core] + iteration
        order, edges = self._by_tile
        mine = order[edges[number] : edges[number + 1]]
        starts, stops = self._runs.starts[mine], self._runs.stops[mine]
        span = (int(starts.min()), int(stops.max())) if len(mine) else (0, 0)
        output = region_of(self.output.shape, starts, stops)
        tail = bool(0 < self._stored[number] < self._full)
        return Tile(core, iteration, (span,), output, _Staged(self, core, iteration), tail)

    def stored(self, core: int) -> int:
        return int(self._stored[slice(*self.iterations.first_tiles[core : core + 2])].sum())

    def owner(self, index: Sequence[Any]) -> tuple[Any, Any]:
        return self.iterations.place(self._of_store(self.iterations.tile_of, index))

    def site(self, index: Sequence[Any]) -> Any:
        """Which of the trace's sites stored each element, or -1."""
        return self._of_store(self.iterations.trace.instructions["site"], index)

    def partitions(self) -> Sequence[Partition]:
        return [self._partition]

    def _of_store(self, column: Array, index: Sequence[Any]) -> Any:
        edges, stores = self._last_stores
        store = stores[np.searchsorted(edges, ravel(index, self.output.shape), "right")]
        return np.where(store < 0, -1, column[store]) if len(column) else store

    def _element_runs(self, *modes: Mode) -> Runs:
        trace = self.iterations.trace
        return element_runs(trace, trace.accesses, self.output.name, self.output, modes)

    @cached_property
    def _runs(self) -> Runs:
        return self._element_runs(Mode.WRITE, Mode.ATOMIC)

    @cached_property
    def _by_tile(self) -> tuple[Array, Array]:
        """The runs in the order of their tiles, and where each tile's start among them."""
        tiles = self.iterations.tile_of[self._runs.instructions]
        counts = np.bincount(tiles, minlength=self.iterations.tiles)
        return np.argsort(tiles, kind="stable"), np.append(0, np.cumsum(counts))

    @cached_property
    def _stored(self) -> Array:
        starts, stops, instructions = self._runs
        tiles = self.iterations.tile_of[instructions]
        return np.bincount(tiles, stops - starts, self.iterations.tiles).astype(np.int64)

    @cached_property
    def _full(self) -> int:
        """The size of the tiles that store the most between them."""
        sizes, counts = np.unique(self._stored, return_counts=True)
        return int(sizes[::-1][np.argmax((sizes * counts)[::-1])])

    @cached_property
    def _last_stores(self) -> tuple[Array, Array]:
        """Edges that cut the output, and the instruction that last stored before each, or -1."""
        starts, stops, instructions = self._runs
        edges = np.sort(np.concatenate([starts, stops]), kind="stable")
        edges = edges[np.diff(edges, prepend=-1) > 0]
        stores = np.full(len(edges) + 1, -1, np.int32)
        firsts, lasts = (np.searchsorted(edges, ends, "right") for ends in (starts, stops))
        _paint(firsts, lasts, instructions, np.arange(len(stores) + 1), stores)
        return edges, stores

    @cached_property
    def _partition(self) -> Partition:
        """What was stored, and again what plain stores wrote twice. Atomic ones are meant to."""
        plain = self._element_runs(Mode.WRITE)
        later, ends = np.sort(plain.starts)[1:], np.sort(plain.stops)[:-1]
        layers = merged(*self._runs[:2]), merged(later[later < ends], ends[later < ends])
        spans = [span for layer in layers for span in map(tuple, np.transpose(layer).tolist())]
        shape = self.output.shape
        return Partition("element", prod(shape), spans, False, partial(flat_region, shape))


@dataclass(frozen=True, eq=False)
class _Staged(Mapping[str, Region]):
    """A tile's inputs. An iteration may be most of the trace, so they wait until they are asked."""

    tiles: RecordedTiles
    core: int
    iteration: int

    @cached_property
    def _regions(self) -> dict[str, Region]:
        iterations = self.tiles.iterations
        mine = iterations.instructions(self.core, self.iteration, self.iteration + 1)
        runs_of = partial(element_runs, iterations.trace, iterations.accesses(mine))
        return {
            name: region_of(tensor.shape, *runs_of(name, tensor, [Mode.READ])[:2])
            for name, tensor in self.tiles.inputs.items()
        }

    def __getitem__(self, name: str) -> Region:
        return self._regions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tiles.inputs)

    def __len__(self) -> int:
        return len(self.tiles.inputs)

    def __repr__(self) -> str:
        return repr(self._regions)


@compiled_in_place
def _paint(firsts: Array, lasts: Array, colours: Array, skips: Array, cells: Array) -> None:
    """Give each cell the colour of the last run [first, last) over it, and visit it once."""
    for run in range(len(firsts) - 1, -1, -1):
        cell = firsts[run]
        while cell < lasts[run]:
            if skips[cell] == cell:
                cells[cell], skips[cell] = colours[run], cell + 1
            else:
                skips[cell] = skips[skips[cell]]
            cell = skips[cell]
