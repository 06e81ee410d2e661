"""What an OpDef declares: its tensors, their dtype combinations, and its attributes."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from npu_ops.ascendc.sandbox import GuestMessage, sections

DTYPE_NUMBERS = {
    "float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7,
    "uint32": 8, "int64": 9, "uint64": 10, "float64": 11, "bool": 12, "complex64": 16,
    "complex128": 17, "bfloat16": 27, "int4": 29, "hifloat8": 34, "float8_e5m2": 35,
    "float8_e4m3fn": 36, "float8_e8m0fnu": 37, "float4_e2m1fn": 40, "float4_e1m2": 41,
}  # fmt: skip
DTYPE_NAMES = {number: name for name, number in DTYPE_NUMBERS.items()}
FORMAT_ND = 2
MAX_COMBINATIONS = 4096
_OPTIONAL, _DYNAMIC = 1, 3
OUR_CHIPS = ("ascend910b", "ascend910_93")


@dataclass(frozen=True)
class TensorDef:
    name: str
    optional: bool = False
    dynamic: bool = False  # a list of tensors, which a case names x0, x1, ...
    dtypes: tuple[str, ...] = ()  # one for each combination; empty if any will do
    free: bool = False  # any of `dtypes` goes with any combination
    formats: tuple[int, ...] = ()
    value_depend: bool = False  # the host code reads its values
    follows: str = ""  # the input whose dtype it has
    initial: float | None = None  # what an output is filled with, if the tiler asks
    open_ended: bool = False  # an output whose length depends on the data

    def format(self, combination: int) -> int:
        return self.formats[min(combination, len(self.formats) - 1)] if self.formats else FORMAT_ND


@dataclass(frozen=True)
class AttributeDef:
    name: str
    kind: str = "int"  # int, float, bool, string, list_int, list_float or list_bool
    optional: bool = False
    default: Any = None


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: tuple[TensorDef, ...] = ()
    outputs: tuple[TensorDef, ...] = ()
    attributes: tuple[AttributeDef, ...] = ()
    chips: tuple[str, ...] = ()
    file: str = ""  # the kernel's, without its suffix, where the OpDef names it
    entry: str = ""

    @cached_property
    def combinations(self) -> list[dict[str, str]]:
        """Each way to choose the dtypes of all tensors, among those that a case can name."""
        known = [each for each in self.columns if set(each.values()) <= set(DTYPE_NUMBERS)]
        return known or [{}]

    @cached_property
    def columns(self) -> list[dict[str, str]]:
        typed = [each for each in self.inputs + self.outputs if each.dtypes]
        columns = max((len(each.dtypes) for each in typed if not each.free), default=1)
        choices = (
            dict(zip((each.name for each in typed), dtypes, strict=True))
            for column in range(columns)
            for dtypes in product(
                *(t.dtypes if t.free else [t.dtypes[min(column, len(t.dtypes) - 1)]] for t in typed)
            )
        )
        followers = [each for each in self.outputs if each.follows and not each.dtypes]
        return [
            choice | {t.name: choice[t.follows] for t in followers if t.follows in choice}
            for choice in islice(choices, MAX_COMBINATIONS)
        ]

    def matching(self, dtypes: Mapping[str, str]) -> list[tuple[int, dict[str, str]]]:
        """The combinations that have these dtypes, with their positions; plain layouts first."""
        found = [
            (position, choice)
            for position, choice in enumerate(self.columns)
            if all(choice.get(name, dtype) == dtype for name, dtype in dtypes.items())
        ]
        tensors = self.inputs + self.outputs
        return sorted(found, key=lambda pair: sum(t.format(pair[0]) != FORMAT_ND for t in tensors))


def _real(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]  # type: ignore[no-any-return]


def _single(bits: int) -> float:
    return float(str(np.float32(_real(bits))))


def _changes(topic: str, text: str, numbers: tuple[int, ...], current: Any) -> dict[str, Any]:
    first = numbers[0] if numbers else 0
    if isinstance(current, AttributeDef):
        convert = {"float": _single, "bool": bool}.get(current.kind.removeprefix("list_"), int)
        values = [convert(number) for number in numbers]
        default = values if current.kind.startswith("list") else values[0] if values else text
        changes = {
            "option": {"optional": first == _OPTIONAL},
            "kind": {"kind": text},
            "default": {"default": default},
        }
        return changes.get(topic, {})  # type: ignore[return-value]
    dtypes = tuple(DTYPE_NAMES.get(number, f"dtype {number}") for number in numbers)
    changes = {
        "option": {"optional": first == _OPTIONAL, "dynamic": first == _DYNAMIC},
        "dtypes": {"dtypes": dtypes, "free": False},
        "any_dtype": {"dtypes": dtypes, "free": True},
        "formats": {"formats": numbers},
        "value_depend": {"value_depend": True},
        "follow": {"follows": text} if first < 2 else {},
        "initial": {"initial": _real(first)},
        "open_ended": {"open_ended": True},
    }
    return changes.get(topic, {})  # type: ignore[return-value]


def definitions(messages: Sequence[GuestMessage]) -> list[Definition]:
    """From the calls that each OpDef's constructor made."""
    return [_definition(each) for each in sections(messages, "op")]


def _definition(messages: Sequence[GuestMessage]) -> Definition:
    chips = {each.text: each.numbers for each in messages if each.topic == "chip"}
    # A chip's own configuration may declare a tensor anew.
    ours = next(
        (chips[name] for name in OUR_CHIPS if name in chips), next(iter(chips.values()), ())
    )
    declared: dict[str, dict[str, Any]] = {"input": {}, "output": {}, "attribute": {}}
    settings, side, name = dict[str, str](), None, ""
    for topic, text, numbers in messages[1:]:
        if topic in declared:
            side, name = declared[topic] if numbers in ((0,), ours) else None, text
            if side is not None and name not in side:
                side[name] = AttributeDef(name) if topic == "attribute" else TensorDef(name)
        elif topic in ("file", "interface"):
            settings |= {topic: text} if numbers == ours else {}
        elif side is not None:
            side[name] = replace(side[name], **_changes(topic, text, numbers, side[name]))
    inputs, outputs, attributes = (tuple(each.values()) for each in declared.values())
    file, entry = settings.get("file", ""), settings.get("interface", "")
    return Definition(messages[0].text, inputs, outputs, attributes, tuple(chips), file, entry)
