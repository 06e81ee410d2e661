"""Calls that Python carries out: the rare ones, and the high-level ones that numpy does well.

A function under `@served` gets a `Request`, through which it reads and writes UB with every check
on. Tags are one uint16 for each element, and a result takes the highest of its sources.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_ops.ascendc.machine import journal, queues, ub, vector
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.instructions import COMPILED, Instruction
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    NO_SLOT,
    RESERVED,
    SLOTS,
    STACK_END,
    UB_BYTES,
    Record,
    Reply,
    S,
    V,
)
from npu_ops.ascendc.machine.native import exported
from npu_ops.ascendc.machine.types import BrokenRecord, dtype_of
from npu_ops.core.trace import Mode, Role

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import Machine

Server = Callable[["Request"], Reply | None]
Tags = NDArray[np.uint16]

INSTRUCTIONS: list[Instruction] = list(COMPILED)
SERVERS: dict[str, Server] = {}


def served(*names: str, work: str = "copy", shape: str = "") -> Callable[[Server], Server]:
    """Add these calls to the table."""

    def register(server: Server) -> Server:
        for name in names:
            SERVERS[name] = server
            if all(name != instruction.name for instruction in INSTRUCTIONS):
                INSTRUCTIONS.append(Instruction(name, "served", work, shape=shape))
        return server

    return register


class Stopped(Exception):
    """The core has stopped, and the machine has its finding."""


class UbTensor(NamedTuple):
    """An operand in UB."""

    address: int
    slot: int
    dtype: np.dtype[Any]

    def at(self, element: int) -> "UbTensor":
        return self._replace(address=self.address + element * self.dtype.itemsize)

    def view(self, dtype: Any) -> "UbTensor":
        return self._replace(dtype=np.dtype(dtype))


class Request:
    """One record, and what may be done about it."""

    def __init__(self, machine: "Machine", call: Record, name: str) -> None:
        self.machine, self.call, self.name = machine, call, name
        self.state, self.core = machine.state, machine.state["core"]
        self.args: list[int] = call["args"].tolist()

    def tensor(self, number: int) -> UbTensor:
        address, slot, code, _, _ = self.call["operands"][number].item()
        return UbTensor(address, slot % SLOTS, dtype_of(code))

    def has(self, number: int) -> bool:
        return bool(self.call["operands"][number]["type"])

    def scalar(self, dtype: Any) -> Any:
        return np.array([self.call["scalar"]], np.int64).view(dtype)[0]

    def emit(
        self, role: Role = Role.WORK, pipe: int = V, elements: int = 0, element_bytes: int = 0
    ) -> None:
        """Start an instruction. Reads and writes belong to the latest."""
        exported(journal.emit)(self.state, int(role), pipe, max(elements, 0), element_bytes)

    def note(self) -> None:
        self.emit(Role.NOTE, S)

    def pass_flag(self, source: int, target: int) -> None:
        exported(queues.pass_flag)(self.state, source, target)

    def sight(self, fault: FaultKind, *figures: int, buffer: int = -1, other: int = 0) -> int:
        return self.machine.sight(fault, *figures, buffer=buffer, other=other)

    def halt(self, fault: FaultKind, *figures: int, buffer: int = -1, other: int = 0) -> Stopped:
        self.sight(fault, *figures, buffer=buffer, other=other)
        return Stopped()

    def fitted(self, parameter: Parameter, value: int, bits: int) -> int:
        return int(exported(journal.fitted)(self.state, int(parameter), value, bits))

    def buffer_of(self, tensor: UbTensor) -> int:
        return int(self.core["slots"][tensor.slot]["buffer"])

    def check_alignment(self, tensor: UbTensor, unit: int) -> None:
        if (address := tensor.address) % unit:
            start = int(self.core["slots"][tensor.slot]["start"])
            raise self.halt(
                FaultKind.MISALIGNED, address - start, unit, address, buffer=self.buffer_of(tensor)
            )

    def _access(
        self, tensor: UbTensor, mode: Mode, count: int, rows: int, pitch: int, unit: int
    ) -> NDArray[Any]:
        """The elements themselves, in UB."""
        width, address = tensor.dtype.itemsize, tensor.address
        if min(count, rows) <= 0:
            return np.empty((max(rows, 0), 0) if rows < UB_BYTES else (0, 0), tensor.dtype)
        self.check_alignment(tensor, unit)
        if (count * rows * width > UB_BYTES and pitch < count) or not 0 <= pitch < 2**32:
            raise BrokenRecord
        spans = int(mode), address, min(count, 2**32) * width, pitch * width, min(rows, 2**24)
        if exported(ub.transfer)(self.state, tensor.slot, *spans):
            raise Stopped
        return np.ndarray(
            (rows, count), tensor.dtype, self.machine.ub, address, (pitch * width, width)
        )

    def read_rows(
        self, tensor: UbTensor, rows: int, count: int, pitch: int, unit: int = BLOCK
    ) -> tuple[NDArray[Any], Tags]:
        """`rows` runs of `count` elements, `pitch` elements apart. `unit` is the alignment."""
        values = self._access(tensor, Mode.READ, count, rows, pitch, unit).copy()
        staged = self.state["staged"][: values.nbytes]
        if not staged.any():
            return values, np.zeros(values.shape, np.uint16)
        return values, staged.reshape(*values.shape, -1).max(axis=-1)

    def read(self, tensor: UbTensor, count: int, unit: int = BLOCK) -> tuple[NDArray[Any], Tags]:
        values, tags = self.read_rows(tensor, 1, count, count if count > 0 else 0, unit)
        return values.ravel(), tags.ravel()

    def write_rows(
        self, tensor: UbTensor, values: NDArray[Any], tags: ArrayLike, pitch: int, unit: int = BLOCK
    ) -> None:
        """Values of another type are rounded to the tensor's."""
        rows, count = values.shape
        width = tensor.dtype.itemsize
        if values.size * width <= UB_BYTES:
            staged = self.state["staged"][: values.size * width]
            staged[:] = np.broadcast_to(tags, values.shape).repeat(width) if np.any(tags) else 0
        place = self._access(tensor, Mode.WRITE, count, rows, pitch, unit)
        with np.errstate(all="ignore"):
            place[...] = values if place.size else 0

    def write(
        self, tensor: UbTensor, values: NDArray[Any], tags: ArrayLike, unit: int = BLOCK
    ) -> None:
        flat = np.broadcast_to(tags, values.shape).reshape(1, -1)
        self.write_rows(tensor, values.reshape(1, -1), flat, values.size, unit)

    def summed(self, tags: Tags, values: NDArray[Any]) -> Tags:
        """The tags of lanes as they enter a sum."""
        tags = tags.copy()
        tags[(tags >> GRADE_SHIFT == Grade.FILLER) & (values == 0)] = 0
        for tag in np.unique(tags[tags >> GRADE_SHIFT == Grade.FILLER]):
            sightings = self.state["sightings"]
            origin = sightings[sightings[tag & ROW_MASK]["root"]]
            if origin["fault"] != FaultKind.FILLER:
                tags[tags == tag] = 0
                continue
            figures = (int(origin[name]) for name in "abc")
            place = {"buffer": int(origin["buffer"]), "other": int(origin["site"])}
            row = self.sight(FaultKind.FILLER_SUMMED, *figures, **place)
            tags[tags == tag] = Grade.SUMMED << GRADE_SHIFT | row
        return tags

    def use_scratch(self, number: int, least: int, stated: int, full: int) -> None:
        """Operand `number` is scratch, or absent for the stack. Its `block_stride` is its length.

        The call fails below `least` bytes, is documented to need `stated`, and takes up to `full`.
        """
        address, slot, code, size, _ = self.call["operands"][number].item()
        buffer, origin, grade = -1, FaultKind.CLOBBERED, Grade.BLAMED
        if code:
            slot %= SLOTS
            buffer, origin, grade = (
                int(self.core["slots"][slot]["buffer"]),
                FaultKind.SPENT_SCRATCH,
                Grade.JUNK,
            )
        else:
            slot, address = RESERVED, int(self.core["stack_start"])
            size = STACK_END - address
        if slot != NO_SLOT and size < least:
            raise self.halt(
                FaultKind.SCRATCH_SMALL, max(size, 0), max(least, stated), buffer=buffer
            )
        if slot != NO_SLOT and size < stated:
            self.sight(FaultKind.SCRATCH_LOW, max(size, 0), stated, buffer=buffer)
        size = min(size, max(full, stated)) if slot != NO_SLOT else full
        if size <= 0 or (not code and self.core["ub_filled"] <= address):
            return
        if address % BLOCK:
            raise self.halt(FaultKind.MISALIGNED, address, BLOCK, address, buffer=buffer)
        figures = (size,) if code else (address, size)
        tag = grade << GRADE_SHIFT | self.sight(origin, *figures, buffer=buffer)
        exported(ub.spoil)(self.state, slot, address, size, tag)
        if self.state["stopped"]:
            raise Stopped

    def use_reserved(self) -> None:
        exported(vector.use_reserved)(self.state, 4 * BLOCK)
