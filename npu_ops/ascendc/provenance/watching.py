"""A further run that keeps what chosen calls were given, and the bytes that they touched."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.layout import Record
from npu_ops.ascendc.machine.machine import Region
from npu_ops.ascendc.machine.probing import NEVER, tags_at
from npu_ops.ascendc.machine.types import BIT, shown_dtype, width_of
from npu_ops.ascendc.stepping import Mark, marks_of, streams_of
from npu_ops.core.trace import Mode, Trace


class Element(NamedTuple):
    buffer: int  # the one through which it was addressed
    address: int
    type: int
    bit: int = 0


class Touched(NamedTuple):
    in_gm: bool
    start: int
    data: NDArray[np.uint8]
    marks: NDArray[np.uint8]


class Watched(NamedTuple):
    """A call as it was made, and the bytes that it touched as it left them."""

    call: Record
    streams: Any
    pieces: list[tuple[int, int, int, int]]
    lanes: int
    in_gm: NDArray[np.bool_]  # of each buffer
    memory: list[Touched]

    def content(self, buffer: int, addresses: Any, width: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The bytes and the mark of each element."""
        at = np.add.outer(np.atleast_1d(addresses), np.arange(width))
        data, marks = np.zeros(at.shape, np.uint8), np.zeros(at.shape, np.uint8)
        for gm, start, own, own_marks in self.memory:
            inside = (gm == self.in_gm[buffer]) & (at >= start) & (at < start + len(own))
            data[inside], marks[inside] = own[at[inside] - start], own_marks[at[inside] - start]
        return data, marks.max(axis=1)

    def value(self, element: Element) -> tuple[Any, Mark]:
        data, marks = self.content(element.buffer, element.address, width_of(element.type))
        if element.type == BIT:
            return int(data[0, 0]) >> element.bit & 1, Mark.DATA
        return data.view(shown_dtype(element.type))[0, 0], Mark(marks[0])


class Watcher:
    """Keeps what the calls in a range of instructions did, then ends the run."""

    def __init__(self, trace: Trace, wanted: list[int]) -> None:
        self.trace, self.wanted = trace, sorted(wanted, reverse=True)
        self.seen: dict[int, Watched] = {}
        self.regions: list[Region] = []
        self._open: tuple[range, Record] | None = None

    def begin(self, machine: Machine) -> None:
        self.regions = machine.regions

    def visit(self, machine: Machine, leaving: bool) -> int:
        m = machine.state
        if self._open and m["instruction_count"] >= self._open[0].stop:
            (span, call), self._open = self._open, None
            streams, pieces = streams_of(machine), m["pieces"][: m["piece_count"]]
            memory = [self._touched(machine, each) for each in self.trace.accesses_of(span)[:64]]
            self.seen[span.start] = Watched(
                call, streams, pieces.tolist(), int(m["lane_count"]), self.trace.is_global, memory
            )
            self.wanted.pop()
        if not self.wanted:
            m["stopped"] = 1
            return NEVER
        if m["instruction_count"] == self.wanted[-1] and not leaving:
            # A call that adds nothing to the trace may come first, so the latest record stands.
            self._open = self.trace.call_around(self.wanted[-1]), machine.record().copy()
        return self.wanted[-1]

    def _touched(self, machine: Machine, access: Record) -> Touched:
        in_gm, start = self.trace.buffers[access["buffer"]].memory == "GM", int(access["start"])
        size = min(int((access["count"] - 1) * access["stride"] + access["size"]), 2**24)
        data = (machine.memory if in_gm else machine.ub)[start : start + size].copy()
        tags = (
            np.zeros(size, np.uint16)
            if in_gm and access["mode"] == Mode.READ
            else tags_at(machine, in_gm, start, size)
        )
        return Touched(in_gm, start, data, marks_of(machine, tags))


def ordinal_of(access: Record, address: int) -> int | None:
    """Which of the access's bytes this is."""
    start, stride, size, runs = access[["start", "stride", "size", "count"]].item()
    run = min((address - start) // stride, runs - 1) if stride else 0
    offset = address - start - run * stride
    return int(run * size + offset) if address >= start and offset < size else None


def byte_at(access: Record, ordinal: Any) -> Any:
    return access["start"] + ordinal // access["size"] * access["stride"] + ordinal % access["size"]
