"""Executed instructions as columns: what the hazard checker reads, and what a `Program` shows."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.errors import CaseError
from npu_ops.core.steps import PIPES, Access, Flag, Pipe, Program
from npu_ops.core.steps import Site as Site


class Role(IntEnum):
    """What an instruction does for order."""

    WORK = 0  # runs on `pipe`; only these have accesses
    SET = 1  # on `pipe`, raises flag `event` toward `peer`
    WAIT = 2  # on `pipe`, waits for flag `event` from `peer`
    BARRIER = 3  # on `pipe`
    BARRIER_ALL = 4
    SYNC_CORES = 5  # a barrier on all pipes, then a meeting of all cores
    SIGNAL = 6  # once `pipe` is done, a signal on channel `elements` to other cores
    RECEIVE = 7  # S waits for every signal that was sent on channel `elements` before it
    NOTE = 8  # bookkeeping that orders nothing, such as InitBuffer or a mask


class Mode(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2  # a write that does not race with its like
    SCRATCH = 3  # written and spent within the instruction


INSTRUCTION = np.dtype(
    [
        ("site", "i4"),  # into `Trace.sites`
        ("core", "i4"),
        ("elements", "i4"),  # lanes or elements worked on
        ("buffer", "i2"),  # into `Trace.buffers`, for a queue's calls; else -1
        ("operation", "i2"),  # into `Trace.operations`
        ("role", "u1"),
        ("pipe", "u1"),  # into `steps.PIPES`
        ("peer", "u1"),
        ("event", "u1"),
        ("element_bytes", "u1"),
    ],
    align=True,
)

# `count` runs of `size` bytes, `stride` apart.
ACCESS = np.dtype(
    [
        ("start", "i8"),  # from the start of the buffer's memory
        ("stride", "i8"),
        ("size", "i4"),
        ("count", "i4"),
        ("instruction", "i4"),  # never falls from one row to the next
        ("buffer", "i2"),  # into `Trace.buffers`: the one addressed, even if the bytes leave it
        ("mode", "u1"),
    ],
    align=True,
)


class ApiCall(NamedTuple):
    name: str  # the API's: "DataCopyPad"
    work: str  # a `steps.Work.kind`


class Buffer(NamedTuple):
    """One slot of a queue, one plain buffer, or one tensor in global memory."""

    name: str  # the user's own
    memory: str  # "UB", which each core has for itself, or "GM", which they share
    start: int
    size: int
    slot: int = 0
    queue: bool = False
    site: int = -1  # where it was set up


@dataclass(frozen=True, eq=False)
class Trace:
    """In the order of execution, so the rows of cores that wait for each other interleave.

    Select many rows with `take` or `compress`, which are several times as fast as indexing.
    """

    instructions: NDArray[Any]
    accesses: NDArray[Any]
    sites: Sequence[Site]
    operations: Sequence[ApiCall]
    buffers: Sequence[Buffer]  # cores that set up alike share their rows
    launches: Sequence[int] = (0,)  # each one's first instruction; it starts after the last ended
    opens_call: NDArray[np.uint8] | None = None  # where one call can make several instructions
    memo: dict[Any, Any] = field(default_factory=dict, init=False)  # what analyses found in it

    @cached_property
    def is_global(self) -> NDArray[np.bool_]:
        """For each buffer, whether it lies in GM."""
        return np.array([buffer.memory == "GM" for buffer in self.buffers], bool)

    def accesses_of(self, instructions: range) -> NDArray[Any]:
        first, stop = map(self.first_access, (instructions.start, instructions.stop))
        return self.accesses[first:stop]

    def call_around(self, instruction: int) -> range:
        """The instructions that the same call made."""
        first, stop, opens = instruction, instruction + 1, self.opens_call
        while opens is not None and first > 0 and not opens[first]:
            first -= 1
        while opens is not None and stop < len(opens) and not opens[stop]:
            stop += 1
        return range(first, stop)

    def first_access(self, instruction: int) -> int:
        """The row at which the accesses of this instruction and all later ones start."""
        return bisect_left(self.accesses["instruction"], instruction)


MODES = {"read": Mode.READ, "write": Mode.WRITE, "scratch": Mode.SCRATCH}
_LONGEST_RUN = 1 << 30


def trace_of(program: Program, steps: Iterable[int]) -> tuple[Trace, list[tuple[int, Access]]]:
    """These steps as one core's trace, and the step and access behind each of its accesses."""
    buffers, firsts = list[Buffer](), dict[str, int]()
    for each in program.allocations:
        firsts[each.name] = len(buffers)
        buffers += [
            Buffer(each.name, each.memory, each.offset + slot * each.size, each.size, slot)
            for slot in range(each.slots)
        ]
    lines: dict[object, int] = {}
    events: dict[int, int] = {}
    instructions: list[tuple[int, ...]] = []
    accesses, sources = [], []

    def add(site: int, role: Role, pipe: Pipe, flag: Flag | None = None) -> None:
        peer = PIPES.index(flag.target if role == Role.SET else flag.source) if flag else 0
        event = events.setdefault(flag.id, len(events)) if flag else 0
        instructions.append((site, 0, 0, -1, 0, role, PIPES.index(pipe), peer, event, 0))

    for number in steps:
        step = program.steps[number]
        site = lines.setdefault(step.line, len(lines))
        for flag in step.waits:
            add(site, Role.WAIT, step.pipe, flag)
        if step.barrier:
            add(site, Role.BARRIER_ALL if step.barrier == "all" else Role.BARRIER, step.pipe)
        for access in step.accesses:
            start, buffer = program.address(access)[1], firsts[access.buffer] + program.slot(access)
            for runs in _runs(start, access):
                accesses.append((*runs, len(instructions), buffer, MODES[access.mode]))
                sources.append((number, access))
        add(site, Role.WORK, step.pipe)
        for flag in step.sets:
            add(site, Role.SET, step.pipe, flag)
    sites, operations = [Site("", line) for line in lines.values()], [ApiCall("", "")]
    columns = np.array(instructions, INSTRUCTION), np.array(accesses, ACCESS)
    return Trace(*columns, sites, operations, buffers), sources


def _runs(start: int, access: Access) -> list[tuple[int, int, int, int]]:
    """(start, stride, size, count). A run of a tiling that is far too large is cut to 32 bits."""
    if abs(start) + abs(access.size) >= 1 << 54:
        raise CaseError(f"a step touches {access.size:,} bytes at {start:,}, too far to check")
    whole, rest = divmod(max(access.size, 0), _LONGEST_RUN)
    if not whole:
        return [(start, access.stride, rest, access.runs)]
    last = start + access.size - rest
    return [(start, _LONGEST_RUN, _LONGEST_RUN, whole), (last, 0, rest, 1)]
