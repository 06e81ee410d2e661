"""The layout of a tiling struct, and its bytes as values under the user's own names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from operator import mul
from typing import Any

import numpy as np

from npu_ops.ascendc.sandbox import GuestMessage, sections
from npu_ops.core.arrays import cast, numpy_dtype
from npu_ops.core.dtypes import BITS, is_float
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count, unknown

C_TYPES = {
    "float16": "half",
    "bfloat16": "bfloat16_t",
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    **{name: f"{name}_t" for name in BITS if re.fullmatch(r"u?int(8|16|32|64)", name)},
}
_KINDS = {"i": "int", "u": "uint", "f": "float", "E": "bfloat"}


@dataclass(frozen=True)
class Member:
    """A number or a struct, or an array of them."""

    name: str
    offset: int = 0  # of its first number, from the start of the whole layout
    dtype: str | None = None  # None for a struct
    members: tuple["Member", ...] = ()
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    type: str = ""  # as the source spells it

    @property
    def end(self) -> int:
        """The offset just past its last number."""
        ends = [each.end for each in self.members]
        first = self.offset + BITS[self.dtype] // 8 if self.dtype else max(ends, default=0)
        return first + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))

    def decode(self, data: bytes, shift: int = 0) -> Any:
        if self.shape:
            item = self._item()
            return [item.decode(data, shift + i * self.strides[0]) for i in range(self.shape[0])]
        if self.dtype is None:
            return {each.name: each.decode(data, shift) for each in self.members}
        value = np.frombuffer(data, numpy_dtype(self.dtype), 1, self.offset + shift)[0]
        # The shortest decimal that gives these bits: 0.1, not 0.10000000149.
        return float(str(value)) if self.dtype == "float32" else value.item()

    def encode(self, data: bytearray, value: Any, label: str, shift: int = 0) -> None:
        if self.shape:
            if not isinstance(value, list) or len(value) > self.shape[0]:
                raise CaseError(
                    f"{label}: expected a list of up to {count(self.shape[0], 'value')}"
                )
            for i, item in enumerate(value):
                self._item().encode(data, item, f"{label}[{i}]", shift + i * self.strides[0])
        elif self.dtype is None:
            members = {each.name: each for each in self.members}
            if not isinstance(value, Mapping):
                raise CaseError(f"{label}: expected values by name, for {', '.join(members)}")
            for path, item in value.items():
                name, _, rest = path.partition(".")
                if name not in members:
                    raise CaseError(f"{label}: {unknown('field', name, members)}")
                members[name].encode(data, {rest: item} if rest else item, f"{label}.{name}", shift)
        else:
            raw = number_bytes(value, self.dtype, label)
            data[self.offset + shift : self.offset + shift + len(raw)] = raw

    def _item(self) -> "Member":
        return replace(self, shape=self.shape[1:], strides=self.strides[1:])


@dataclass(frozen=True)
class Layout:
    """A type as the compiler laid it out."""

    type: str  # with its namespaces
    size: int
    root: Member

    @property
    def members(self) -> tuple[Member, ...]:
        return self.root.members

    def decode(self, data: bytes) -> Any:
        """The values in raw tiling bytes: a dict for a struct, a list for an array."""
        if len(data) < self.size:
            raise CaseError(f"{self.type} takes {count(self.size, 'byte')}, not {len(data):,}")
        return self.root.decode(data)

    def encode(self, values: Any, data: bytes = b"", label: str = "tiling") -> bytes:
        """`data`, or zeros, with these values in place. A nested name may be dotted."""
        result = bytearray(data.ljust(self.size, b"\0"))
        self.root.encode(result, values, label)
        return bytes(result)


def number_bytes(value: Any, dtype: str, label: str) -> bytes:
    if not isinstance(value, int | float):
        raise CaseError(f"{label}: expected a number, got {value!r:.60}")
    if is_float(dtype):
        return cast(float(value), dtype).tobytes()
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= value <= high or value % 1:
        raise CaseError(f"{label}: {value} does not fit {C_TYPES[dtype]}")
    return np.array(int(value), dtype).tobytes()


def layouts(messages: Sequence[GuestMessage]) -> dict[int, Layout]:
    """What `npu_layouts` reported, by each layout's address."""
    found = {}
    for head, *rest in sections(messages, "layout"):
        name = re.search(r"T = (.*)\]", head.text)
        try:
            address, sample, size = head.numbers
            root = _members(iter(rest), sample, size)[0]
        except (ValueError, IndexError, RecursionError):
            continue
        if size <= 2**20 and _numbers(root) <= 2**20:
            found[address] = Layout(name[1] if name else "", size, root)
    return found


def _numbers(member: Member) -> int:
    return prod(member.shape) * (1 + sum(map(_numbers, member.members)))


def _members(messages: Iterator[GuestMessage], sample: int, room: int) -> list[Member]:
    """Up to the closing brace. A bitfield or a pointer lies outside the sample, and is left out."""
    found: list[Member] = []
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    name, spelled, shape, strides, announced = "", "", (), (), False
    for topic, text, numbers in messages:
        name = name or (text if topic != "type" else "")
        last = room - sum(map(mul, shape, strides)) + sum(strides)
        if topic == "close":
            break
        if topic == "type":
            spelled = text
        elif topic == "array":
            extent, step = map(abs, numbers)
            shape, strides = (*shape, max(extent, 1)), (*strides, step)
        elif topic == "struct":
            announced = True
        else:
            if topic == "open":
                inner = tuple(_members(messages, sample, last))
                own = Member(
                    name, inner[0].offset if inner else 0, None, inner, shape, strides, spelled
                )
                found += [own] if announced else inner
            elif topic == "number":
                address, size, kind = numbers
                dtype = "bool" if kind == ord("b") else f"{_KINDS.get(chr(kind % 128))}{8 * size}"
                if dtype in C_TYPES and 0 <= address - sample <= last - max(size, 1):
                    found.append(Member(name, address - sample, dtype, (), shape, strides, spelled))
            name, spelled, shape, strides, announced = "", "", (), (), False
    return found
