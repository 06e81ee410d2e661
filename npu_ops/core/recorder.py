"""Builds a program step by step, adding the flags that the vendor's queues imply."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from npu_ops.core.steps import EVENT_IDS, Access, Allocation, Flag, Pipe, Program, Step, Work
from npu_ops.core.tiles import Tile, Tiles


class Recorder:
    """When a queue's slot passes to another pipe, the pipe that had it sets and the new one waits.

    That is EnQue/DeQue one way and FreeTensor/AllocTensor the other. Any other order between
    pipes is the kernel's to state, with `after`.
    """

    def __init__(self, allocations: Iterable[Allocation], core: int, window: range) -> None:
        self.core, self.window = core, window
        self.iteration = window.start  # that the next step belongs to
        self.buffers = {allocation.name: allocation for allocation in allocations}
        self._steps: list[Step] = []
        self._sets: dict[int, tuple[Flag, ...]] = {}  # by step; they come with later steps
        self._held: list[Access] = []
        self._last_use: dict[tuple[str, int], int] = {}
        self._last_setter: dict[Flag, int] = {}
        self._flags: dict[tuple[Pipe, Pipe, str, int], Flag] = {}
        self._first_id: dict[tuple[Pipe, Pipe, str], int] = {}
        self._ids_taken: Counter[tuple[Pipe, Pipe]] = Counter()

    def walk(self, tiles: Tiles) -> Iterator[Tile]:
        """The window's tiles. Steps belong to the iteration of the tile in hand."""
        for iteration in self.window:
            self.iteration = iteration
            yield tiles.tile(self.core, iteration)

    def once(self, label: str, writes: Sequence[Access], work: Work) -> None:
        """What V writes before a core's first tile. A later window finds it there."""
        if self.window.start:
            self.hold(*writes)
        elif writes:
            self.step("V", label, writes, work)

    def hold(self, *writes: Access) -> None:
        """Declare data that was written before the window and is still to be read."""
        self._held += writes

    def step(
        self,
        pipe: Pipe,
        label: str,
        accesses: Iterable[Access] = (),
        work: Work = Work(),  # noqa: B008
        *,
        after: int | None = None,
        barrier: Literal["pipe", "all"] | None = None,
        repeats: int = 1,
    ) -> int:
        """Add a step and return its number. It waits for the step `after`."""
        number, steps, iteration = len(self._steps), self._steps, self.iteration
        accesses = tuple([access for access in accesses if access.size > 0])
        edges = [(after, "", 0)]
        for access in accesses:
            buffer = self.buffers[access.buffer]
            if buffer.queue:
                place = (buffer.name, access.turn % buffer.slots)
                edges.append((self._last_use.get(place), *place))
                self._last_use[place] = number
        setters: dict[Flag, int] = {}
        for earlier, name, slot in edges:
            if earlier is not None and earlier < number and (source := steps[earlier].pipe) != pipe:
                key = (source, pipe, name, slot)
                flag = self._flags.get(key) or self._flags.setdefault(key, self._flag(*key))
                # An older setter has been waited for already, and its set would pair out of turn.
                if earlier > self._last_setter.get(flag, -1):
                    setters[flag] = self._last_setter[flag] = earlier
        for flag, earlier in setters.items():
            self._sets[earlier] = (*self._sets.get(earlier, ()), flag)
        waits = tuple(setters)
        steps.append(Step(pipe, iteration, label, accesses, work, waits, (), barrier, repeats))
        return number

    def program(self) -> Program:
        steps = list(self._steps)
        for number, sets in self._sets.items():  # `_replace` would slow a window by a tenth
            pipe, iteration, label, accesses, work, waits, _, barrier, repeats, *_ = steps[number]
            steps[number] = Step(
                pipe, iteration, label, accesses, work, waits, sets, barrier, repeats
            )
        return Program(tuple(self.buffers.values()), tuple(steps), tuple(self._held))

    def _flag(self, source: Pipe, target: Pipe, name: str, slot: int) -> Flag:
        buffer = self.buffers.get(name)
        if buffer and buffer.events:
            return Flag(source, target, buffer.events[slot % len(buffer.events)])
        key = (source, target, name)
        if key not in self._first_id:
            self._first_id[key] = self._ids_taken[source, target]
            self._ids_taken[source, target] += buffer.slots if buffer else 1
        # Fixed ids are low, so in a program that has any, the rest count down from the top.
        taken = (self._first_id[key] + slot) % EVENT_IDS
        fixed = any(buffer.events for buffer in self.buffers.values())
        return Flag(source, target, EVENT_IDS - 1 - taken if fixed else taken)
