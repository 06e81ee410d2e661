"""Executed instructions as columns: what the hazard checker reads, and what a `Program` shows."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class Operation(NamedTuple):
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
    """In the order of execution, so the rows of cores that wait for each other interleave."""

    instructions: NDArray[Any]
    accesses: NDArray[Any]
    sites: Sequence[Site]
    operations: Sequence[Operation]
    buffers: Sequence[Buffer]  # cores that set up alike share their rows
    launches: Sequence[int] = (0,)  # each one's first instruction; it starts after the last ended

    def first_access(self, instruction: int) -> int:
        """The row at which the accesses of this instruction and all later ones start."""
        return bisect_left(self.accesses["instruction"], instruction)
