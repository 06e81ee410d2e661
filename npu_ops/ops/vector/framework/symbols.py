"""Integers that are known only at run time, such as a dynamic extent or a loop's offset."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from npu_ops.core.errors import CaseError

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
}


@dataclass(frozen=True, repr=False)
class Symbol:
    """A named integer, or an expression over some: `Symbol("i") * 64`."""

    name: str
    operands: tuple[Extent, ...] = ()  # where there are any, `name` is the function

    def __add__(self, other: Extent) -> Extent:
        return self if other == 0 else Symbol("+", (self, other))

    def __sub__(self, other: Extent) -> Extent:
        return self if other == 0 else Symbol("-", (self, other))

    def __rsub__(self, other: Extent) -> Extent:
        return Symbol("-", (other, self))

    def __mul__(self, other: Extent) -> Extent:
        return Symbol("*", (self, other))

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        if not self.operands:
            return self.name
        if self.name.isalpha():
            return f"{self.name}({self.operands[0]}, {self.operands[1]})"
        left, right = (
            f"({part})" if isinstance(part, Symbol) and part.name in ("+", "-") else part
            for part in self.operands
        )
        return f"{left} {self.name} {right}"


Extent = int | Symbol


def evaluate(extent: Extent, values: Mapping[str, int]) -> int:
    if not isinstance(extent, Symbol):
        return extent
    if extent.operands:
        return _FUNCTIONS[extent.name](*(evaluate(part, values) for part in extent.operands))
    if extent.name not in values:
        raise CaseError(f"the symbol {extent.name} has no value")
    return values[extent.name]


def valid_extent(parent_valid: Extent, offset: Extent, extent: int) -> Extent:
    """How much of a view holds data: valid_extent(5, 2, 8) is 3."""
    left = parent_valid - offset
    if isinstance(left, Symbol):
        return Symbol("min", (Symbol("max", (left, 0)), extent))
    return min(max(left, 0), extent)
