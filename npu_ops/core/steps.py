"""What one core does over a window of its tiles, in one form for every operator."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from npu_ops.core.boxes import Region, round_up
from npu_ops.core.chips import BLOCK_BYTES

Pipe = Literal["MTE2", "MTE1", "M", "FIX", "V", "S", "MTE3"]
PIPES: tuple[Pipe, ...] = ("MTE2", "MTE1", "M", "FIX", "V", "S", "MTE3")  # in data-flow order
Dependency = Literal["RAW", "WAR", "WAW"]
EVENT_IDS = 8
AUTOMATIC = -1  # the id of a flag that the compiler added


class Site(NamedTuple):
    """A place in a user's source."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Allocation(NamedTuple):
    name: str
    memory: str  # "UB", "L1", "L0A", "L0B", "L0C", "BT", or "GM" for workspace
    size: int  # bytes of one slot
    slots: int = 1
    queue: bool = False  # slots pass from pipe to pipe under set and wait flags
    events: tuple[int, ...] = ()  # each slot's flag id, where the vendor fixes it
    offset: int = 0  # set by `lay_out`

    @property
    def reserved(self) -> int:
        return self.size * self.slots


def lay_out(allocations: Iterable[Allocation]) -> tuple[Allocation, ...]:
    """Place buffers one after another in each memory, every slot a whole number of blocks."""
    ends: dict[str, int] = {}
    placed = []
    for name, memory, size, slots, queue, events, _ in allocations:
        offset, size = ends.get(memory, 0), round_up(size, BLOCK_BYTES)
        placed.append(Allocation(name, memory, size, slots, queue, events, offset))
        ends[memory] = offset + size * slots
    return tuple(placed)


def reserved_bytes(allocations: Iterable[Allocation]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for allocation in allocations:
        totals[allocation.memory] = totals.get(allocation.memory, 0) + allocation.reserved
    return totals


class Access(NamedTuple):
    """`runs` of `size` bytes, `stride` apart from `offset`, in slot `turn % slots` of a buffer.

    Written data is live until its last read; "scratch" is written and spent within the step.
    """

    mode: Literal["read", "write", "scratch"]
    buffer: str
    size: int
    turn: int = 0
    offset: int = 0
    useful: int | None = None  # bytes that are neither padding nor junk; None means all
    tensor: str | None = None  # the input or output that a copy moves
    region: Region = ()
    runs: int = 1
    stride: int = 0  # at least `size`, where there are several runs

    @property
    def nbytes(self) -> int:
        return self.size * self.runs

    @property
    def end(self) -> int:
        """The offset just past the last run."""
        return self.offset + (self.runs - 1) * self.stride + self.size

    def read(self, tensor: str | None = None, region: Region = ()) -> "Access":
        """A read of the bytes that this access wrote; a store names where they go."""
        _, buffer, size, turn, offset, useful, _, _, runs, stride = self  # `_replace` is slow
        return Access("read", buffer, size, turn, offset, useful, tensor, region, runs, stride)


class Flag(NamedTuple):
    source: Pipe
    target: Pipe
    id: int

    def __str__(self) -> str:
        name = "(automatic)" if self.id == AUTOMATIC else f"#{self.id}"
        return f"{self.source}_{self.target} {name}"


class Work(NamedTuple):
    """What the cycle model needs beyond the bytes in a step's accesses."""

    kind: str = "copy"  # or add, exp, cast, duplicate, transpose, reduce, gather, unfold, mmad
    elements: int = 0  # on M: multiply-adds, padding included
    element_bytes: int = 2
    copies: int = 1  # copy instructions in the batch


NO_WORK = Work("none")  # of a step that only sets or waits


class Step(NamedTuple):
    """In program order: the waits, the barrier, the work, the sets."""

    pipe: Pipe
    iteration: int
    label: str
    accesses: tuple[Access, ...] = ()
    work: Work = Work()
    waits: tuple[Flag, ...] = ()
    sets: tuple[Flag, ...] = ()
    barrier: Literal["pipe", "all"] | None = None
    repeats: int = 1  # above 1, it stands for that many alike steps of an elided loop
    site: Site | None = None  # in a user's kernel, with its place in the trace
    instruction: int | None = None

    @property
    def line(self) -> tuple[object, ...]:
        """What the steps from one line of the kernel share.

        A built-in has no source, so its lines are told apart by where they put their results.
        """
        targets = (a.buffer if a.mode == "write" else a.tensor for a in self.accesses)
        return self.pipe, self.work.kind, self.site or frozenset(filter(None, targets))


@dataclass(frozen=True)
class Program:
    """A window of steps. Flags that cross the window's edge are left out at both ends."""

    allocations: tuple[Allocation, ...]
    steps: tuple[Step, ...]
    held: tuple[Access, ...] = ()  # written before the window, and still to be read
    auto_sync: bool = True  # whether the compiler adds barriers on V, and flags to and from S
    # Pairs of sites whose races the whole run showed to change no value.
    harmless: frozenset[frozenset[Site | None]] = frozenset()

    @cached_property
    def buffers(self) -> dict[str, Allocation]:
        return {allocation.name: allocation for allocation in self.allocations}

    def slot(self, access: Access) -> int:
        return access.turn % self.buffers[access.buffer].slots

    def address(self, access: Access) -> tuple[str, int, int]:
        """The memory and the bytes in it from the first run's start to the last one's end."""
        buffer = self.buffers[access.buffer]
        start = buffer.offset + self.slot(access) * buffer.size + access.offset
        return buffer.memory, start, start + access.end - access.offset


def elide(count: int, keep: int = 8) -> list[tuple[int, int]]:
    """The (index, repeats) to record for a loop of `count`, so that steps stay few at any size.

    The gap is of even length, so ping-pong slots keep alternating: elide(100, 6) is
    [(0, 1), (1, 1), (2, 1), (3, 95), (98, 1), (99, 1)].
    """
    gap = max(count - keep, 0) // 2 * 2
    if not gap:
        return [(index, 1) for index in range(count)]
    head = count - gap - 2
    shown = [*range(head), count - 2, count - 1]
    return [(index, gap + 1 if index == head - 1 else 1) for index in shown]
