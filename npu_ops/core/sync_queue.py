"""The tile framework's record of one set, wait or barrier, in the vendor's JSON and dump text."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Flag, Pipe, Program
from npu_ops.core.words import unknown


class PipeType(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_MTE4 = 7
    PIPE_MTE5 = 8
    PIPE_V2 = 9
    PIPE_FIX = 10


class CoreType(IntEnum):
    AIV = 0
    AIC = 1
    MIX = 2
    AICPU = 3
    HUB = 4
    GMATOMIC = 5
    HUB_MIX = 6
    INVALID = 20


class AIVCore(IntEnum):
    UNSPECIFIED = -1
    AIV0 = 0
    AIV1 = 1


# In the order of OpSyncQueue's fields. "tri_core_type" is the vendor's spelling.
JSON_KEYS = (
    *("pipe_id", "trig_pipe", "core_type", "tri_core_type", "event_id"),
    *("set_aiv_core", "wait_aiv_core", "gm_buf_id", "offset"),
)
BARRIER_EVENT = -1
_DUMP = re.compile(r"\s*(\w+)\s*,\s*(\w+)\s*,\s*(-?\d{1,10})\s*")


@dataclass(frozen=True)
class OpSyncQueue:
    """A set and its wait hold the same record. Like the vendor, we take any integer in a field.

    OpSyncQueue(PipeType.PIPE_MTE2, PipeType.PIPE_V, event_id=1).dump() is "PIPE_MTE2,PIPE_V,1".
    """

    pipe: int = PipeType.PIPE_S  # sets
    trig_pipe: int = PipeType.PIPE_S  # waits
    core_type: int = CoreType.AIV
    trig_core_type: int = CoreType.AIV
    event_id: int = 0
    set_aiv_core: int = AIVCore.UNSPECIFIED
    wait_aiv_core: int = AIVCore.UNSPECIFIED
    gm_buf_id: int = 0
    offset: tuple[int, ...] = ()

    def to_json(self) -> dict[str, Any]:
        *numbers, offset = astuple(self)
        return dict(zip(JSON_KEYS, [*map(int, numbers), list(offset)], strict=True))

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Read the record, or an operation that holds it under "sync_queue"."""
        record = record.get("sync_queue", record) if isinstance(record, Mapping) else record
        if not isinstance(record, Mapping):
            raise CaseError("a sync queue is a JSON object")
        if missing := [key for key in JSON_KEYS if key not in record]:
            raise CaseError(f"the sync queue lacks {', '.join(missing)}")
        *numbers, offset = (record[key] for key in JSON_KEYS)
        for key, number in zip(JSON_KEYS, numbers, strict=False):
            if type(number) is not int:
                raise CaseError(f"sync queue {key}: expected an integer")
        if not isinstance(offset, list | tuple) or any(type(item) is not int for item in offset):
            raise CaseError("sync queue offset: expected a list of integers")
        return replace(cls(*numbers), offset=tuple(offset))

    def dump(self) -> str:
        return f"{_pipe_name(self.pipe)},{_pipe_name(self.trig_pipe)},{self.event_id}"

    @classmethod
    def from_dump(cls, text: str) -> Self:
        """The dump holds three fields; the others take their defaults."""
        if not (match := _DUMP.fullmatch(text)):
            raise CaseError(f"expected text such as PIPE_MTE2,PIPE_V,1, not {text!r:.80}")
        return cls(_pipe_type(match[1]), _pipe_type(match[2]), event_id=int(match[3]))


def _pipe_name(number: int) -> str:
    if number not in set(PipeType):
        raise CaseError(f"pipe {number} has no name; pipes are numbered 0..{max(PipeType):d}")
    return PipeType(number).name


def _pipe_type(name: str) -> PipeType:
    if name not in PipeType.__members__:
        raise CaseError(unknown("pipe", name, PipeType.__members__))
    return PipeType[name]


class QueuedInstruction(NamedTuple):
    step: int  # the step that it is, or stands beside
    opcode: str  # SYNC_SRC sets, SYNC_DST waits, BAR.* is a barrier; else the step's label
    sync_queue: OpSyncQueue | None = None

    def __str__(self) -> str:
        return f"{self.opcode} {self.sync_queue.dump()}" if self.sync_queue else self.opcode


def instructions(program: Program) -> list[QueuedInstruction]:
    """The program as one line of operations, with its syncs in the vendor's form."""
    cube = any(step.pipe in ("MTE1", "M", "FIX") for step in program.steps)
    core = CoreType.AIC if cube else CoreType.AIV

    def record(source: Pipe | str, target: Pipe | str, event: int) -> OpSyncQueue:
        return OpSyncQueue(
            PipeType[f"PIPE_{source}"], PipeType[f"PIPE_{target}"], core, core, event
        )

    def syncs(number: int, opcode: str, flags: tuple[Flag, ...]) -> list[QueuedInstruction]:
        return [QueuedInstruction(number, opcode, record(*flag)) for flag in flags]

    listing = []
    for number, step in enumerate(program.steps):
        listing += syncs(number, "SYNC_DST", step.waits)
        if step.barrier:
            own = ("BAR.M" if cube else "BAR.V", step.pipe)
            opcode, pipe = ("BAR.ALL", "ALL") if step.barrier == "all" else own
            listing.append(QueuedInstruction(number, opcode, record(pipe, pipe, BARRIER_EVENT)))
        listing.append(QueuedInstruction(number, step.label))
        listing += syncs(number, "SYNC_SRC", step.sets)
    return listing
