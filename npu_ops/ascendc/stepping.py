"""One core at one instruction: its buffers, queues and flags. The case is run again up to there."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.instructions import Rule
from npu_ops.ascendc.machine.lanes import lane_start
from npu_ops.ascendc.machine.layout import EVENTS, FIRST_SLOT, UB_BYTES, Record, Use
from npu_ops.ascendc.machine.probing import NEVER
from npu_ops.ascendc.machine.queues import pipes_of
from npu_ops.ascendc.machine.serving import INSTRUCTIONS
from npu_ops.ascendc.machine.types import NAMES, shown_dtype
from npu_ops.core.boxes import round_up
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import PIPES, Flag, Pipe, Site
from npu_ops.core.trace import Mode, Role, Trace

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution


class Mark(IntEnum):
    DATA = 0
    JUNK = 1  # never written, or made from what was not
    STALE = 2  # left from before the buffer's AllocTensor
    PADDING = 3
    MASKED = 4  # inside a repeat of this call's result, but switched off


_KNOWN = {Grade.CLEAN: Mark.DATA, Grade.SUMMED: Mark.DATA}
_KNOWN |= {Grade.STALE: Mark.STALE, Grade.FILLER: Mark.PADDING}
_MARKS = np.array([_KNOWN.get(grade, Mark.JUNK) for grade in Grade], np.uint8)


class BufferState(NamedTuple):
    """One slot of a queue, or a plain buffer. The arrays have an entry for each element."""

    name: str
    slot: int
    start: int
    use: str  # "free", "held" or "queued" in a queue; else ""
    dtype: str  # of the latest write; "bit" is a compare's result, shown as its bytes
    values: NDArray[Any]
    marks: NDArray[np.uint8]
    read: NDArray[np.bool_]  # by this call
    written: NDArray[np.bool_]


class QueueState(NamedTuple):
    name: str
    depth: int
    waiting: tuple[int, ...]  # slots between EnQue and DeQue, the next one out first
    uses: tuple[str, ...]  # of each slot


class RaisedFlag(NamedTuple):
    flag: Flag
    site: Site  # of its latest set


@dataclass(frozen=True)
class Moment:
    """Just after a call."""

    instruction: int
    core: int
    call: str
    site: Site
    pipe: Pipe
    buffers: tuple[BufferState, ...]
    queues: tuple[QueueState, ...]
    flags: tuple[RaisedFlag, ...]
    counter_mode: bool
    atomic: bool


def trace_of(done: "Execution") -> Trace:
    if done.trace is None or not len(done.trace.instructions):
        raise CaseError("the kernel ran no instruction, so there is nothing to step through")
    return done.trace


def calls_of(done: "Execution", core: int) -> NDArray[np.int64]:
    """The first instruction of each call that a core made. These are the steps."""
    trace = trace_of(done)
    rows = trace.instructions
    return np.flatnonzero((rows["core"] == core) & (rows["site"] > 0) & (trace.opens_call == 1))


def calls_at(done: "Execution", core: int, file: str, line: int) -> NDArray[np.int64]:
    """Those of `calls_of` that one line made."""
    trace, calls = trace_of(done), calls_of(done, core)
    here = np.array([(site.file, site.line) == (file, line) for site in trace.sites])
    return np.extract(here[trace.instructions["site"][calls]], calls)


def marks_of(machine: Machine, tags: NDArray[np.uint16]) -> NDArray[np.uint8]:
    marks: NDArray[np.uint8] = _MARKS[tags >> GRADE_SHIFT]
    sightings = machine.state["sightings"]
    spilled = sightings["fault"][tags & ROW_MASK] == FaultKind.SPILLED
    marks[spilled & (sightings["inner"][tags & ROW_MASK] == 0)] = Mark.DATA
    return marks


def _bytes_of(accesses: Iterable[Record]) -> NDArray[np.bool_]:
    """Of UB."""
    touched = np.zeros(UB_BYTES, bool)
    for access in accesses:
        start, stride, size, count = access[["start", "stride", "size", "count"]].item()
        np.ndarray((count, size), bool, touched, start, (stride, 1))[...] = True
    return touched


def streams_of(machine: Machine) -> list[Any]:
    """The operands of the latest vector call, as `lanes.lane_start` takes them."""
    streams = machine.state["streams"]
    return [
        SimpleNamespace(**dict(zip(streams.dtype.names, row, strict=True)))
        for row in streams.tolist()
    ]


def _masked(machine: Machine, operation: int, written: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The bytes of the result's repeats that the call left alone."""
    m, row, span = machine.state, INSTRUCTIONS[operation], np.zeros(UB_BYTES, bool)
    if row.family == "vector" and not row.rule & Rule.COMPARE and written.any():
        stream, pieces = streams_of(machine)[0], m["pieces"][: m["piece_count"]]
        lanes = round_up(int((pieces["lane"] + pieces["lanes"]).max()), int(m["lane_count"]))
        repeats = np.arange(min(m["repeat_count"], UB_BYTES // lanes + 1))[:, None]
        starts = np.ravel(lane_start(stream, repeats, np.arange(lanes)))  # type: ignore[arg-type]
        span[starts[starts < UB_BYTES]] = True
    return span & ~written


class _Snapshot:
    def __init__(self, trace: Trace, instruction: int) -> None:
        self.trace, self.call = trace, trace.call_around(instruction)
        self.moment: Moment | None = None

    def begin(self, machine: Machine) -> None:
        pass

    def visit(self, machine: Machine, leaving: bool) -> int:
        if machine.state["instruction_count"] < self.call.stop:
            return self.call.stop
        self.moment, machine.state["stopped"] = self._take(machine), 1
        return NEVER

    def _take(self, machine: Machine) -> Moment:
        trace, core = self.trace, machine.state["core"]
        rows = trace.instructions[self.call.start : self.call.stop]
        row = next((each for each in rows if each["role"] != Role.NOTE), rows[0])
        local = [
            each for each in trace.accesses_of(self.call) if not trace.is_global[each["buffer"]]
        ]
        read = _bytes_of(each for each in local if each["mode"] == Mode.READ)
        written = _bytes_of(each for each in local if each["mode"] != Mode.READ)
        masked = _masked(machine, int(row["operation"]), written)
        slots = core["slots"][FIRST_SLOT : core["slots_used"]]
        queues = core["queues"][1 : len(machine.placing.owners) + 1]
        flags = (
            RaisedFlag(
                Flag(*pipes_of(flag // EVENTS), flag % EVENTS),
                trace.sites[core["set_site"][flag]],
            )
            for flag in np.flatnonzero(core["up"]).tolist()
        )
        return Moment(
            self.call.start,
            int(row["core"]),
            trace.operations[row["operation"]].name,
            trace.sites[row["site"]],
            PIPES[row["pipe"]],
            tuple(self._buffer(machine, slot, read, written, masked) for slot in slots),
            tuple(
                self._queue(core, queue) for queue in queues if core["slots"][queue["first"]]["use"]
            ),
            tuple(flags),
            bool(core["counter"]),
            bool(core["atomic_loop"]),
        )

    def _buffer(self, machine: Machine, slot: Record, *touched: NDArray[np.bool_]) -> BufferState:
        buffer, name = self.trace.buffers[slot["buffer"]], NAMES.get(int(slot["type"]), "uint8")
        dtype = shown_dtype(int(slot["type"]))
        start = min(buffer.start, UB_BYTES)
        stop = start + min(buffer.size, UB_BYTES - start) // dtype.itemsize * dtype.itemsize

        def by_element(of_bytes: NDArray[Any]) -> NDArray[Any]:
            return np.asarray(of_bytes[start:stop].reshape(-1, dtype.itemsize).max(axis=1))

        read, written, masked = map(by_element, touched)
        marks = marks_of(machine, by_element(machine.state["tags"]))
        marks[masked] = Mark.MASKED
        values = machine.ub[start:stop].copy().view(dtype)
        return BufferState(
            buffer.name, buffer.slot, buffer.start, _use(slot), name, values, marks, read, written
        )

    def _queue(self, core: Record, queue: Record) -> QueueState:
        first = int(queue["first"])
        slots = core["slots"][first : first + queue["count"]]
        waiting = np.roll(queue["entries"], -queue["head"])[: queue["waiting"]] - first
        name = self.trace.buffers[core["slots"][first]["buffer"]].name
        return QueueState(
            name, int(queue["depth"]), tuple(waiting.tolist()), tuple(map(_use, slots))
        )


def _use(slot: Record) -> str:
    return Use(slot["use"]).name.lower() if slot["use"] else ""


def moment(done: "Execution", instruction: int) -> Moment:
    """The state just after the call that made this instruction, such as a finding's."""
    trace = trace_of(done)
    if not 0 <= instruction < len(trace.instructions):
        raise CaseError(f"instruction {instruction} is not among 0..{len(trace.instructions) - 1}")
    snapshot = _Snapshot(trace, instruction)
    assert done.rerun is not None
    done.rerun(snapshot)
    assert snapshot.moment is not None, "a run repeats exactly"
    return snapshot.moment
