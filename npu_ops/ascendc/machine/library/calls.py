"""How a high-level call gets its arguments, and what every such call does with UB.

The header sends a list of tensors and numbers, and the annotations of a function under `@library`
say how to read each. An `int` is a uint32_t, as nearly all are in the API.
"""

import inspect
from collections.abc import Callable
from typing import Any, NewType, TypeVar

import numpy as np

from npu_ops.ascendc.machine.faults import FaultKind, Parameter
from npu_ops.ascendc.machine.layout import BLOCK, SLOTS, UB_BYTES, Record, Reply, S, V
from npu_ops.ascendc.machine.library.tagged import Array, Tagged
from npu_ops.ascendc.machine.serving import Request, UbTensor, served
from npu_ops.ascendc.machine.types import FLOAT, FLOAT16, FLOAT32, NAMES, BrokenRecord, dtype_of
from npu_ops.core.trace import Mode

Address = NewType("Address", int)  # of an array on the kernel's stack
Function = TypeVar("Function", bound=Callable[..., Any])

SOURCE, SCRATCH = 2, 3  # the record's operands: a source that the call may spoil, and its scratch
_CODES = {dtype_of(code): code for code in NAMES if code & 255 >= 8}
_STEPS = 128  # what a call costs of the budget against endless loops


def lanes_of(tensor: UbTensor) -> int:
    """In a block."""
    return BLOCK // tensor.dtype.itemsize


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


class Call:
    """One high-level call."""

    def __init__(self, request: Request) -> None:
        self.request, self.name = request, request.name

    def table(self, address: int, rows: int, columns: int) -> list[list[int]]:
        """Of int64, in the kernel's own memory."""
        machine, size = self.request.machine, 8 * rows * columns
        if not 0 <= address <= machine.ub_address - size or not 0 <= rows <= 32:
            raise BrokenRecord
        words = machine.memory[address : address + size].view(np.int64)
        return list(words.reshape(rows, columns).tolist())

    def begin(self, tensor: UbTensor, elements: int, passes: int = 1, waits: bool = False) -> bool:
        """Start the call's work, and say if it has any. Some calls first make S wait for V."""
        request = self.request
        if waits and elements:
            request.pass_flag(V, S)
        work = min(elements, UB_BYTES) * passes
        request.emit(elements=work, element_bytes=tensor.dtype.itemsize)
        request.core["counter"] = 0
        request.core["mask_low"] = request.core["mask_high"] = -1
        return elements > 0

    def needs_floats(self, *tensors: UbTensor) -> None:
        for tensor in tensors:
            if (code := _CODES[tensor.dtype]) not in (FLOAT16, FLOAT32):
                raise self.request.halt(FaultKind.UNSUPPORTED_TYPE, 0, code)

    def needs_multiple(self, parameter: Parameter, value: int, unit: int) -> None:
        if value % unit:
            raise self.request.halt(FaultKind.NO_MULTIPLE, parameter, value, unit)

    def needs_at_most(self, parameter: Parameter, value: int, most: int) -> None:
        if value > most:
            raise self.request.halt(FaultKind.TOO_LARGE, parameter, value, most)

    def needs_room(self, tensor: UbTensor, count: int) -> None:
        """Before a result that is larger than its sources is made."""
        if (size := count * tensor.dtype.itemsize) > UB_BYTES:
            start, buffer = tensor.address, self.request.buffer_of(tensor)
            stop = min(start + size, 2**62)
            raise self.request.halt(FaultKind.UB_RANGE, start, stop, Mode.WRITE, buffer=buffer)

    def scratch(self, least: int = 0, stated: int = 0, full: int = 0) -> None:
        """As `Request.use_scratch`. The length that was given to `Get` limits nothing here."""
        operand = self.request.call["operands"][SCRATCH]
        least, stated = min(least, 2**40), min(max(least, stated), 2**40)
        if operand["type"]:
            end = int(self.request.core["slots"][operand["slot"] % SLOTS]["high"])
            room = min(end - int(operand["address"]), stated)
            operand["block_stride"] = max(int(operand["block_stride"]), room, 0)
        self.request.use_scratch(SCRATCH, least, stated, min(max(full, stated), UB_BYTES))

    @property
    def may_spoil_source(self) -> bool:
        return self.request.has(SOURCE)

    def spoil_source(self, size: int) -> None:
        """With isReuseSource, the source is scratch once it has been read."""
        if self.may_spoil_source:
            self.request.call["operands"][SOURCE]["block_stride"] = size
            self.request.use_scratch(SOURCE, 0, 0, size)

    def take(self, tensor: UbTensor, rows: int, count: int, pitch: int | None = None) -> Tagged:
        """`rows` runs of `count` elements, `pitch` elements apart."""
        pitch = count if pitch is None else pitch
        if rows == 1 or pitch == count:
            values, tags = self.request.read_rows(tensor, 1, min(rows * count, 2**31), 2**31)
            return Tagged(values, tags).reshape(rows, count)
        return Tagged(*self.request.read_rows(tensor, rows, count, pitch))

    def floats(self, tensor: UbTensor, rows: int, count: int, pitch: int | None = None) -> Tagged:
        return self.take(tensor, rows, count, pitch).astype(np.float32)

    def put(self, tensor: UbTensor, result: Tagged, pitch: int | None = None) -> None:
        """Densely, or as rows that are `pitch` elements apart."""
        if pitch is None:
            self.request.write(tensor, result.values, result.tags)
        else:
            self.request.write_rows(tensor, result.values, result.tags, pitch)

    def entering_sum(self, terms: Tagged) -> Tagged:
        if not terms.tags.any():
            return terms
        return Tagged(terms.values, self.request.summed(terms.tags, terms.values))

    def sum(self, terms: Tagged, axis: int = -1) -> Tagged:
        return self.entering_sum(terms).fold(np.add, axis)


def _argument(kind: Any, value: int, slot: int, code: int) -> Any:
    if kind is Record:
        return value, slot, code
    if kind is UbTensor or kind == UbTensor | None:
        return UbTensor(value, slot % SLOTS, dtype_of(code)) if code or kind is UbTensor else None
    if kind is float:
        return np.int64(value).view(np.float64).astype(np.float32)
    if kind == UbTensor | float:
        return _argument(float if code == FLOAT | 64 and slot < 0 else UbTensor, value, slot, code)
    return value if kind is Address else kind(value & 0xFFFFFFFF)


def library(*names: str, work: str = "add", shape: str = "") -> Callable[[Function], Function]:
    """Add these calls to the table. What the function returns is the call's result."""

    def register(function: Function) -> Function:
        kinds = [each.annotation for each in inspect.signature(function).parameters.values()][1:]

        @served(*names, work=work, shape=shape)
        def serve(request: Request) -> Reply | None:
            call, (address, count) = Call(request), request.args[:2]
            if count != len(kinds):
                raise BrokenRecord
            request.state["steps"] += _STEPS
            rows = zip(kinds, call.table(address, count, 3), strict=True)
            with np.errstate(all="ignore"):
                result = function(call, *(_argument(kind, *row) for kind, row in rows))
            if isinstance(result, Reply):
                return result
            request.call["result"] = result or 0
            return None

        return function

    return register


def saturated(values: Array, dtype: Any) -> Array:
    """Rounded to even, as a cast to an integer type does it."""
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.nan_to_num(np.rint(values)), limits.min, limits.max), dtype)
