"""A further run that keeps what chosen calls were given, and the bytes that they touched."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.layout import CALL, Record
from npu_ops.ascendc.machine.machine import Region
from npu_ops.ascendc.machine.probing import NEVER, tags_at
from npu_ops.ascendc.machine.types import NAMES
from npu_ops.ascendc.stepping import Mark, marks_of, streams_of
from npu_ops.core.arrays import numpy_dtype
from npu_ops.core.trace import Mode, Trace

if TYPE_CHECKING:
    pass


class Element(NamedTuple):
    buffer: int  # the one through which it was addressed
    address: int
    type: int
    bit: int = 0


class Watched(NamedTuple):
    """A call as it was made, and the bytes that it touched as it left them."""

    call: Record
    streams: Any
    pieces: list[tuple[int, int, int, int]]
    lanes: int
    in_gm: NDArray[np.bool_]  # of each buffer
    memory: list[
        tuple[bool, int, NDArray[np.uint8], NDArray[np.uint8]]
    ]  # in GM, start, bytes, marks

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
        name = NAMES.get(element.type, "uint8")
        if name == "bit":
            return int(data[0, 0]) >> element.bit & 1, Mark.DATA
        return data.view(numpy_dtype("uint8" if name == "int4" else name))[0, 0], Mark(marks[0])


class Watcher:
    """Keeps what the calls in a range of instructions did, then ends the run."""

    def __init__(self, trace: Trace, wanted: list[int]) -> None:
        self.trace, self.wanted = trace, sorted(wanted, reverse=True)
        self.in_gm = np.array([buffer.memory == "GM" for buffer in trace.buffers])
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
            memory = [self._touched(machine, each) for each in accesses_of(self.trace, span)[:64]]
            self.seen[span.start] = Watched(
                call, streams, pieces.tolist(), int(m["lane_count"]), self.in_gm, memory
            )
            self.wanted.pop()
        if not self.wanted:
            m["stopped"] = 1
            return NEVER
        if m["instruction_count"] == self.wanted[-1] and not leaving:
            # A call that adds nothing to the trace may come first, so the latest record stands.
            call = machine.memory[machine.record_address :][: CALL.itemsize].copy().view(CALL)[0]
            self._open = self.trace.call_around(self.wanted[-1]), call
        return self.wanted[-1]

    def _touched(self, machine: Machine, access: Record) -> tuple[bool, int, Any, Any]:
        in_gm, start = self.trace.buffers[access["buffer"]].memory == "GM", int(access["start"])
        size = min(int((access["count"] - 1) * access["stride"] + access["size"]), 2**24)
        data = (machine.memory if in_gm else machine.ub)[start : start + size].copy()
        tags = (
            np.zeros(size, np.uint16)
            if in_gm and access["mode"] == Mode.READ
            else tags_at(machine, in_gm, start, size)
        )
        return in_gm, start, data, marks_of(machine, tags)


def accesses_of(trace: Trace, span: range) -> NDArray[Any]:
    return trace.accesses[trace.first_access(span.start) : trace.first_access(span.stop)]


def ordinal_of(access: Record, address: int) -> int | None:
    """Which of the access's bytes this is."""
    start, stride, size, runs = access[["start", "stride", "size", "count"]].item()
    run = min((address - start) // stride, runs - 1) if stride else 0
    offset = address - start - run * stride
    return int(run * size + offset) if address >= start and offset < size else None


def byte_at(access: Record, ordinal: Any) -> Any:
    return access["start"] + ordinal // access["size"] * access["stride"] + ordinal % access["size"]


def width_of(code: int) -> int:
    return max((code & 255) >> 3, 1)
