"""Calls that Python carries out: the rare ones, and the high-level ones that numpy does well.

A function under `@served` gets a `Call`, through which it reads and writes UB with every check on.
"""

from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npu_ops.ascendc.machine import journal, lanes, queues, ub, vector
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
from npu_ops.ascendc.machine.tagged import Tagged, is_filler, joined
from npu_ops.ascendc.machine.types import BrokenRecord, code_of, dtype_of
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.trace import Mode, Role

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import Machine

Server = Callable[["Call"], Reply | None]

INSTRUCTIONS: list[Instruction] = list(COMPILED)
SERVERS: dict[str, Server] = {}
SOURCE, SCRATCH = 2, 3  # a high-level call's operands: a source that it may spoil, and its scratch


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


class NoWork(Exception):
    """The call has no elements, so it is done."""


class PackedOperand(NamedTuple):
    """As `layout.OPERAND` holds it."""

    address: int
    slot: int
    type: int
    block_stride: int = 0
    repeat_stride: int = 0


class UbTensor(NamedTuple):
    """An operand in UB."""

    address: int
    slot: int
    dtype: np.dtype[Any]

    @property
    def block_lanes(self) -> int:
        return BLOCK // self.dtype.itemsize

    def at(self, element: int) -> "UbTensor":
        return UbTensor(self.address + element * self.dtype.itemsize, self.slot, self.dtype)

    def view(self, dtype: Any) -> "UbTensor":
        return UbTensor(self.address, self.slot, np.dtype(dtype))


class Call:
    """One record, and what may be done about it."""

    def __init__(self, machine: "Machine", record: Record, name: str) -> None:
        self.machine, self.record, self.name = machine, record, name
        self.state, self.core = machine.state, machine.core_state
        self.args: list[int] = record["args"].tolist()
        self._operands = record["operands"].tolist()

    # What the call was given.

    def operand(self, number: int) -> PackedOperand:
        return PackedOperand(*self._operands[number])

    def has(self, number: int) -> bool:
        return bool(self.operand(number).type)

    def tensor(self, number: int) -> UbTensor:
        address, slot, code, _, _ = self._operands[number]
        return UbTensor(address, slot % SLOTS, dtype_of(code))

    def tensor_at(self, address: int, dtype: Any) -> UbTensor:
        """For a raw address in UB."""
        return UbTensor(address, self.machine.native(ub.slot_around, address), np.dtype(dtype))

    def scalar(self, dtype: Any) -> Any:
        return np.array([self.record["scalar"]], np.int64).view(dtype)[0]

    def table(self, address: int, rows: int, columns: int) -> list[list[int]]:
        """Of int64, in the kernel's own memory."""
        size = 8 * rows * columns
        if not 0 <= address <= self.machine.ub_address - size or not 0 <= rows <= 32:
            raise BrokenRecord
        return list(np.ndarray((rows, columns), np.int64, self.machine.memory, address).tolist())

    def live_runs(self, count: int, unit: int) -> list[tuple[int, int, int]]:
        """The first lane, stop and repeats of each run of live lanes within a block of `unit`.

        A repeat has `count` lanes. The call's mask stays in the core.
        """
        total = min(self.machine.native(lanes.set_mask_from, self.machine.record_address), UB_BYTES)
        mask = int(self.core["mask_low"]) % 2**64 | int(self.core["mask_high"]) % 2**64 << 64
        most, each = int(self.state["repeat_count"]), range(count)
        repeats = [most * (mask >> at & 1) if total < 0 else cdiv(total - at, count) for at in each]
        runs = (list(run) for _, run in groupby(each, lambda at: (at // unit, repeats[at])))
        return [(run[0], run[-1] + 1, repeats[run[0]]) for run in runs if repeats[run[0]]]

    # The trace.

    def emit(
        self, role: Role = Role.WORK, pipe: int = V, elements: int = 0, element_bytes: int = 0
    ) -> None:
        """Start an instruction. Reads and writes belong to the latest."""
        elements = min(max(elements, 0), 2**62)
        self.machine.native(journal.emit, role, pipe, elements, element_bytes)

    def note(self) -> None:
        self.machine.native(journal.emit, Role.NOTE, S, 0, 0)

    def pass_flag(self, source: int, target: int) -> None:
        self.machine.native(queues.pass_flag, source, target)

    def begin(self, tensor: UbTensor, elements: int, passes: int = 1, waits: bool = False) -> None:
        """Start a high-level call's work, or raise NoWork. Some first make S wait for V."""
        if waits and elements:
            self.pass_flag(V, S)
        self.emit(elements=min(elements, UB_BYTES) * passes, element_bytes=tensor.dtype.itemsize)
        self.reset_mask()
        if elements <= 0:
            raise NoWork

    def reset_mask(self) -> None:
        self.core["counter"] = 0
        self.core["mask_low"] = self.core["mask_high"] = -1

    # Rules.

    def sight(self, fault: FaultKind, *figures: int, buffer: int = -1, other: int = 0) -> int:
        return self.machine.sight(fault, *figures, buffer=buffer, other=other)

    def halt(self, fault: FaultKind, *figures: int, buffer: int = -1) -> Stopped:
        self.sight(fault, *figures, buffer=buffer)
        return Stopped()

    def buffer_of(self, tensor: UbTensor | PackedOperand) -> int:
        return int(self.core["slots"]["buffer"][tensor.slot % SLOTS])

    def fitted(self, parameter: Parameter, value: int, bits: int) -> int:
        """The value as a field of so many bits holds it."""
        return self.machine.native(journal.fitted, parameter, value, bits)

    def needs_floats(self, tensor: UbTensor) -> None:
        if tensor.dtype not in (np.float16, np.float32):
            raise self.halt(FaultKind.UNSUPPORTED_TYPE, code_of(tensor.dtype))

    def needs_multiple(self, parameter: Parameter, value: int, unit: int) -> None:
        if value % unit:
            raise self.halt(FaultKind.NO_MULTIPLE, parameter, value, unit)

    def needs_at_most(self, parameter: Parameter, value: int, most: int) -> None:
        if value > most:
            raise self.halt(FaultKind.TOO_LARGE, parameter, value, most)

    def needs_room(self, tensor: UbTensor, count: int) -> None:
        """Before a result that is larger than its sources is made."""
        if (size := count * tensor.dtype.itemsize) > UB_BYTES:
            span = tensor.address, tensor.address + size
            raise self.halt(FaultKind.UB_RANGE, *span, buffer=self.buffer_of(tensor))

    def needs_alignment(self, tensor: UbTensor, unit: int) -> None:
        if (address := tensor.address) % unit:
            offset = address - int(self.core["slots"]["start"][tensor.slot])
            figures = offset, unit, address
            raise self.halt(FaultKind.MISALIGNED, *figures, buffer=self.buffer_of(tensor))

    # Reading and writing UB.

    def _access(
        self, tensor: UbTensor, mode: Mode, shape: tuple[int, ...], pitch: int, unit: int
    ) -> tuple[Array, bool]:
        """The elements themselves, in UB, and whether a read has staged any tags."""
        (rows, count), width = shape, tensor.dtype.itemsize
        if min(count, rows) <= 0:
            return np.empty((rows if 0 < rows < UB_BYTES else 0, 0), tensor.dtype), False
        self.needs_alignment(tensor, unit)
        overlapping = rows > 1 and pitch < count
        if (overlapping and count * rows * width > UB_BYTES) or not 0 <= pitch < 2**32:
            raise BrokenRecord
        start = min(tensor.address, 2**62)
        runs = start, min(count, 2**32) * width, pitch * width, min(rows, 2**24)
        tagged = self.machine.native(ub.transfer, tensor.slot, mode, *runs)
        if self.state["stopped"]:
            raise Stopped
        strides = pitch * width, width
        return np.ndarray(shape, tensor.dtype, self.machine.ub, start, strides), bool(tagged)

    def take(
        self, tensor: UbTensor, rows: int, count: int, pitch: int | None = None, unit: int = BLOCK
    ) -> Tagged:
        """`rows` runs of `count` elements, `pitch` elements apart. `unit` is the alignment."""
        if rows == 1 or pitch is None or pitch == count:
            place, tagged = self._access(tensor, Mode.READ, (1, rows * count), 0, unit)
            place = place.reshape(rows, count)
        else:
            place, tagged = self._access(tensor, Mode.READ, (rows, count), pitch, unit)
        tags = self.machine.staged[: place.nbytes]
        return Tagged(place.copy(), joined(tags.reshape(*place.shape, -1)) if tagged else None)

    def floats(self, tensor: UbTensor, rows: int, count: int, pitch: int | None = None) -> Tagged:
        return self.take(tensor, rows, count, pitch).astype(np.float32)

    def bits(self, tensor: UbTensor, rows: int, count: int, pitch: int) -> Tagged:
        """A mask, with one lane for each bit. `pitch` is in bytes."""
        packed = self.take(tensor.view(np.uint8), rows, cdiv(count, 8), pitch)
        junk = self.state["sightings"]["bits"][packed.tags & ROW_MASK].astype(np.uint8)
        on, unknown = (np.unpackbits(each, 1, count, "little") for each in (packed.values, junk))
        return Tagged(on > 0, packed.tags.repeat(8, 1)[:, :count] * unknown if junk.any() else None)

    def put(
        self, tensor: UbTensor, result: Tagged, pitch: int | None = None, unit: int = BLOCK
    ) -> None:
        """Densely, or as rows `pitch` elements apart. Values are rounded to the tensor's type."""
        values = result.values.reshape(1, -1) if pitch is None else result.values
        width = tensor.dtype.itemsize
        if (size := values.size * width) <= UB_BYTES:
            self.machine.staged[:size] = 0 if result.clean else result.tags.repeat(width)
        place, _ = self._access(tensor, Mode.WRITE, values.shape, pitch or 0, unit)
        place[...] = values if place.size else 0

    # Sums and scratch.

    def entering_sum(self, terms: Tagged) -> Tagged:
        """Filler that is not 0 spoils a sum, and padding does not."""
        if terms.clean or not (filler := is_filler(terms.tags)).any():
            return terms
        tags, sightings = terms.tags.copy(), self.state["sightings"]
        tags[filler & (terms.values == 0)] = 0
        for tag in np.unique(tags[is_filler(tags)]):
            origin = sightings[sightings[tag & ROW_MASK]["root"]]
            if origin["fault"] != FaultKind.FILLER:
                tags[tags == tag] = 0
                continue
            place = {"buffer": origin["buffer"], "other": origin["site"]}
            row = self.sight(FaultKind.FILLER_SUMMED, origin["a"], **place)
            tags[tags == tag] = Grade.SUMMED << GRADE_SHIFT | row
        return Tagged(terms.values, tags)

    def sum(self, terms: Tagged, axis: int = -1) -> Tagged:
        return self.entering_sum(terms).fold(np.add, axis)

    def scratch(self, least: int = 0, stated: int = 0, full: int = 0) -> None:
        """As `sized_scratch`, but the length that was given to `Get` limits nothing."""
        operand = self.operand(SCRATCH)
        least, stated = min(least, 2**40), min(max(least, stated), 2**40)
        end = int(self.core["slots"]["high"][operand.slot % SLOTS])
        size = max(operand.block_stride, min(end - operand.address, stated), 0)
        self.sized_scratch(operand, size, least, stated, min(max(full, stated), UB_BYTES))

    def spoil_source(self, size: int) -> None:
        """With isReuseSource, the source is scratch once it has been read."""
        if self.has(SOURCE):
            self.sized_scratch(self.operand(SOURCE), size, 0, 0, size)

    def sized_scratch(
        self, operand: PackedOperand, size: int, least: int, stated: int, full: int
    ) -> None:
        """Use `size` bytes of the operand as scratch, or the stack buffer if it is absent.

        The call fails below `least` bytes, is documented to need `stated`, and takes up to `full`.
        """
        if operand.type:
            slot, address, buffer = operand.slot % SLOTS, operand.address, self.buffer_of(operand)
        else:
            slot, address, buffer = RESERVED, int(self.core["stack_start"]), -1
            size = STACK_END - address
        if slot != NO_SLOT and size < least:
            figures = max(size, 0), max(least, stated)
            raise self.halt(FaultKind.SCRATCH_SMALL, *figures, buffer=buffer)
        if slot != NO_SLOT and size < stated:
            self.sight(FaultKind.SCRATCH_LOW, max(size, 0), stated, buffer=buffer)
        size = min(size, max(full, stated)) if slot != NO_SLOT else full
        if size <= 0 or (not operand.type and self.core["ub_filled"] <= address):
            return
        if address % BLOCK:
            raise self.halt(FaultKind.MISALIGNED, address, BLOCK, address, buffer=buffer)
        if operand.type:
            grade, row = Grade.JUNK, self.sight(FaultKind.SPENT_SCRATCH, size, buffer=buffer)
        else:
            grade, row = Grade.BLAMED, self.sight(FaultKind.CLOBBERED, address, size)
        self.machine.native(ub.spoil, slot, address, size, grade << GRADE_SHIFT | row)
        if self.state["stopped"]:
            raise Stopped

    def use_reserved(self) -> None:
        self.machine.native(vector.use_reserved, 4 * BLOCK)
