"""A trace cut into each core's iterations.

An iteration ends with a store to global memory. Stores from different lines, or to different
tensors, end the same one if nothing is loaded between them. What a core does after its last store
belongs to its last iteration, so a core that works but never stores has one.
"""

from functools import cached_property
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.steps import PIPES
from npu_ops.core.trace import Mode, Role, Trace
from npu_ops.cpu.jit import compiled_in_place

_WORK, _SET, _WAIT, _READ = int(Role.WORK), int(Role.SET), int(Role.WAIT), int(Mode.READ)
_PIPES = len(PIPES)


class Iterations:
    """A position counts the instructions core by core; a tile counts the iterations likewise."""

    def __init__(self, trace: Trace, launched: int) -> None:
        self.trace = trace
        size = len(trace.instructions)
        self.cores = max(launched, int(trace.instructions["core"].max(initial=0)) + 1)
        self.order = np.empty(size, np.int32)  # the instruction at each position
        self.core_starts = np.zeros(self.cores + 1, np.int64)
        self.first_rows = np.empty(size + 1, np.int32)  # of each instruction's accesses
        self.launches = np.array([*trace.launches[1:], size], np.int64)  # their ends
        _index(trace.instructions, trace.accesses, self.order, self.core_starts, self.first_rows)

        self.first_tiles = np.zeros(self.cores + 1, np.int64)  # of each core
        self.tile_of = np.empty(size, np.int32)  # by instruction
        starts = np.empty(size + 1, np.int64)
        stamps = np.full(len(trace.sites), -1), np.full(len(trace.buffers), -1)
        _cut(
            trace.instructions,
            trace.accesses,
            (self.order, self.core_starts, self.first_rows, self.launches, trace.is_global),
            stamps,
            (self.first_tiles, self.tile_of, starts),
        )
        self.tiles = int(self.first_tiles[-1])
        self.starts = starts[: self.tiles]  # each tile's first position

    def count(self, core: int) -> int:
        return int(self.first_tiles[core + 1] - self.first_tiles[core])

    def place(self, tile: Any) -> tuple[Any, Any]:
        """The core and the iteration of one tile or an array of them; (-1, 0) for tile -1."""
        core = np.searchsorted(self.first_tiles, tile, "right") - 1
        return core, (tile - self.first_tiles[core]) * (core >= 0)

    def instructions(self, core: int, first: int = 0, stop: int | None = None) -> Array:
        """Those of some iterations of one core, in order."""

        def position(iteration: int | None) -> int:
            if iteration is None or iteration >= self.count(core):
                return int(self.core_starts[core + 1])
            return int(self.starts[self.first_tiles[core] + iteration])

        return self.order[position(first) if first else self.core_starts[core] : position(stop)]

    def accesses(self, instructions: Array) -> Array:
        first, stop = self.first_rows[instructions], self.first_rows[instructions + 1]
        return self.trace.accesses.take(np.repeat(first, stop - first) + ramps(stop - first))

    @cached_property
    def partners(self) -> Array:
        """Each set's wait and each wait's set, by instruction; -1 where there is none."""
        instructions = self.trace.instructions
        partners = np.full(len(instructions), -1, np.int32)
        queues = np.empty((_PIPES * _PIPES * (int(instructions["event"].max()) + 1), 2), np.int64)
        _pair(instructions, self.order, self.launches, queues, partners)
        return np.maximum(partners, -1, out=partners)


def ramps(counts: Array) -> Array:
    """ramps([2, 0, 3]) is [0, 1, 0, 1, 2]."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))


@compiled_in_place
def _index(
    instructions: Array, accesses: Array, order: Array, core_starts: Array, first_rows: Array
) -> None:
    """A counting sort by core, from the back, and each instruction's first access."""
    for step in instructions:
        core_starts[step["core"]] += 1
    for core in range(1, len(core_starts)):
        core_starts[core] += core_starts[core - 1]
    row = first_rows[-1] = len(accesses)
    for index in range(len(instructions) - 1, -1, -1):
        core = instructions[index]["core"]
        core_starts[core] -= 1
        order[core_starts[core]] = index
        while row and accesses[row - 1]["instruction"] >= index:
            row -= 1
        first_rows[index] = row


@compiled_in_place
def _cut(instructions: Array, accesses: Array, given: Any, stamps: Any, found: Any) -> None:
    order, core_starts, first_rows, launches, is_global = given
    site_stamps, buffer_stamps = stamps  # the tile that last stored from a line, or to a tensor
    first_tiles, tile_of, starts = found
    tile = -1
    for core in range(len(core_starts) - 1):
        first_tiles[core], launch = tile + 1, 0
        begun = loaded = False
        end = -1  # the position after this tile's last store
        for position in range(core_starts[core], core_starts[core + 1]):
            index = order[position]
            if instructions[index]["role"] != _WORK:
                continue
            while index >= launches[launch]:
                launch, loaded = launch + 1, True
            if not begun:
                tile, begun = tile + 1, True
                starts[tile] = core_starts[core]
            site = instructions[index]["site"]
            for row in range(first_rows[index], first_rows[index + 1]):
                buffer = accesses[row]["buffer"]
                if is_global[buffer] and accesses[row]["mode"] == _READ:
                    loaded = True
                elif is_global[buffer]:
                    again = site_stamps[site] == tile and buffer_stamps[buffer] == tile
                    if 0 <= end <= position and (loaded or again):
                        tile += 1
                        starts[tile] = end
                    site_stamps[site] = buffer_stamps[buffer] = tile
                    end, loaded = position + 1, False
        mine = first_tiles[core]
        for position in range(core_starts[core], core_starts[core + 1]):
            mine += mine < tile and position >= starts[mine + 1]
            tile_of[order[position]] = mine
    first_tiles[-1] = tile + 1


@compiled_in_place
def _pair(
    instructions: Array, order: Array, launches: Array, queues: Array, partners: Array
) -> None:
    """A flag's queue is the first and the last of its sets that are up. Until it has its wait, a
    set holds -2 less the next in the queue."""
    events, core, launch = len(queues) // (_PIPES * _PIPES), -1, 0
    for index in order:
        step = instructions[index]
        if step["core"] != core or index >= launches[launch]:
            core, launch = step["core"], launch * (step["core"] == core)
            while index >= launches[launch]:
                launch += 1
            for each in range(len(queues)):
                queues[each, 0] = -1
        role, pipe, peer = step["role"], np.int64(step["pipe"]), np.int64(step["peer"])
        if role not in (_SET, _WAIT):
            continue
        flag = (pipe * _PIPES + peer if role == _SET else peer * _PIPES + pipe) * events
        flag += step["event"]
        first = queues[flag, 0]
        if role == _SET and first < 0:
            queues[flag, 0] = queues[flag, 1] = index
        elif role == _SET:
            partners[queues[flag, 1]] = -2 - index
            queues[flag, 1] = index
        elif first >= 0:
            queues[flag, 0] = -2 - partners[first]
            partners[index], partners[first] = first, index
