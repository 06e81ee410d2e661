"""How a high-level call gets its arguments.

The header sends a list of tensors and numbers, and the annotations of a function under `@library`
say how to read each. An `int` is a uint32_t, as nearly all are in the API.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NewType, TypeVar

import numpy as np

from npu_ops.ascendc.machine.layout import SLOTS, Reply
from npu_ops.ascendc.machine.serving import Call, PackedOperand, UbTensor, served
from npu_ops.ascendc.machine.tagged import Tagged
from npu_ops.ascendc.machine.types import FLOAT, BrokenRecord, dtype_of
from npu_ops.core.arrays import Array

Address = NewType("Address", int)  # of an array on the kernel's stack
Factor = UbTensor | float
Function = TypeVar("Function", bound=Callable[..., Any])

_STEPS = 128  # what a call costs of the budget against endless loops


class PaddedRows(NamedTuple):
    """Three arguments. A row has `length` lanes of data, and then padding up to `pitch`."""

    height: int
    pitch: int
    length: int

    def floats(self, call: Call, tensor: UbTensor) -> Tagged:
        """With the padding."""
        return call.floats(tensor, self.height, self.pitch)

    def data(self, lanes: Tagged) -> Tagged:
        return lanes[..., : self.length]


def _argument(kind: Any, given: Iterator[list[int]]) -> Any:
    if kind is PaddedRows:
        return PaddedRows(*(_argument(int, given) for _ in PaddedRows._fields))
    value, slot, code = next(given)
    if kind is int or kind is bool:
        return kind(value & 0xFFFFFFFF)
    if kind is Address:
        return value
    if kind is PackedOperand:
        return PackedOperand(value, slot, code)
    if kind is float or (code == FLOAT | 64 and slot < 0 and kind == Factor):
        return np.int64(value).view(np.float64).astype(np.float32)
    absent = not code and kind == UbTensor | None
    return None if absent else UbTensor(value, slot % SLOTS, dtype_of(code))


def library(*names: str, work: str = "add") -> Callable[[Function], Function]:
    """Add these calls to the table. What the function returns is the call's result."""

    def register(function: Function) -> Function:
        kinds = [each.annotation for each in inspect.signature(function).parameters.values()][1:]
        expected = len(kinds) + 2 * kinds.count(PaddedRows)

        @served(*names, work=work)
        def serve(call: Call) -> Reply | None:
            address, count = call.args[:2]
            if count != expected:
                raise BrokenRecord
            call.state["steps"] += _STEPS
            call.record["result"], given = 0, iter(call.table(address, count, 3))
            result = function(call, *[_argument(kind, given) for kind in kinds])
            if isinstance(result, Reply):
                return result
            call.record["result"] = result or 0
            return None

        return function

    return register


def saturated(values: Array, dtype: Any) -> Array:
    """Rounded to even, as a cast to an integer type does it."""
    limits, whole = np.iinfo(dtype), np.rint(values, dtype=np.result_type(values, np.float32))
    return np.where(np.isnan(whole), 0, whole.clip(limits.min, limits.max)).astype(dtype)
