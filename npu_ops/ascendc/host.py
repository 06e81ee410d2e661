"""An operator's host code: its OpDef, its shape inference and its tiling function."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from npu_ops.ascendc import wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import (
    DTYPE_NAMES,
    DTYPE_NUMBERS,
    AttributeDef,
    Definition,
    TensorDef,
    definitions,
)
from npu_ops.ascendc.layout import Layout, layouts, number_bytes
from npu_ops.ascendc.project import Project
from npu_ops.ascendc.sandbox import Crash, GuestMessage, Instance, Sandbox
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.chips import Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown

UNDEFINED = 28  # the vendor's number for no dtype

# For each declared tensor, those that the case gives for it, by the case's names.
Bindings = list[tuple[TensorDef, dict[str, Tensor]]]


def tensors_of(bindings: Bindings) -> dict[str, Tensor]:
    """By the case's names."""
    return {name: tensor for _, given in bindings for name, tensor in given.items()}


def dtypes_of(bindings: Bindings) -> dict[str, str]:
    """By the OpDef's names."""
    return {each.name: tensor.dtype for each, given in bindings for tensor in given.values()}


@dataclass(frozen=True)
class Host:
    module: wasm.Module
    definitions: list[Definition]
    layouts: dict[int, Layout]
    generated: list[Layout]  # of the older kind, which the vendor's build copies into the kernel


class HostCall(NamedTuple):
    definition: Definition
    chip: Chip
    inputs: Bindings
    outputs: Bindings
    attrs: Mapping[str, Any]
    combination: int
    values: Callable[[str], Array]  # of an input, if the host code asks for them


class TilerResult(NamedTuple):
    settings: dict[str, int]  # block_dim, key and workspace
    need_atomic: bool
    data: bytes
    layout: Layout | None
    printed: str
    registered_for: str  # another name than the OpDef's, if the tiler was found under that
    estimated: list[str]  # the high-level calls whose scratch sizes are only our estimates


class Refusal(Exception):
    """The host code returned a failure. `reasons` are the (file, line, text) that it logged."""

    def __init__(self, messages: Sequence[GuestMessage]) -> None:
        self.reasons = [
            (place.text, place.numbers[0], error.text.strip())
            for place, error in pairwise(messages)
            if (place.topic, error.topic) == ("error_at", "error") and place.numbers
        ]


def host_of(project: Project, inference: bool = False) -> Host:
    def describe(instance: Instance) -> None:
        instance.call("npu_describing")
        instance.start()
        instance.call("npu_layouts")

    def build() -> Host:
        module = wasm.load([project.unit("host", [name]) for name in names])
        messages = Sandbox(module).listen(describe)
        found = layouts(messages)
        defined = [n[0] for topic, _, n in messages if topic == "defined" and n and n[0] in found]
        return Host(module, definitions(messages), found, [found[at] for at in defined])

    names = project.once(("host units", inference), lambda: project.host_units(inference))
    return project.once(("host", *names), build)


def chosen(host: Host, name: str | None, inputs: Sequence[str] = ()) -> Definition:
    named = {each.name: each for each in host.definitions}
    if name is not None and name not in named:
        raise CaseError(unknown("kernel", name, named))
    found = [named[name]] if name else host.definitions
    if len(found) > 1:
        found = [each for each in found if [t.name for t in each.inputs] == list(inputs)]
    if not named:
        raise CaseError("the host code registers no operator with OP_ADD")
    if len(found) != 1:
        raise CaseError(f'the source has several operators; set "kernel" to one of {list(named)}')
    return found[0]


def bound(declared: Sequence[TensorDef], given: Mapping[str, Tensor], kind: str) -> Bindings:
    found: Bindings = []
    for each in declared:
        names = [each.name] if each.name in given else []
        while each.dynamic and each.name not in given and f"{each.name}{len(names)}" in given:
            names.append(f"{each.name}{len(names)}")
        found.append((each, {name: given[name] for name in names}))
    for name, tensor in given.items():
        if not any(name in tensors for _, tensors in found):
            raise CaseError(unknown(kind, name, [t.name + "0" * t.dynamic for t in declared]))
        if tensor.dtype not in DTYPE_NUMBERS:
            raise CaseError(f"{name} is {tensor.dtype}, which no Ascend C operator takes")
        if min(tensor.shape, default=0) < 0:
            raise CaseError(f"{name} has a negative extent, {list(tensor.shape)}")
    return found


def attribute_values(definition: Definition, case: SourceCase) -> dict[str, Any]:
    declared = {each.name: each for each in definition.attributes}
    for name in case.attrs:
        if name not in declared:
            none = f"{definition.name} has no attributes, but {name!r:.60} is given"
            raise CaseError(unknown("attribute", name, declared) if declared else none)
    for each in declared.values():
        if each.name not in case.attrs and each.default is None and not each.optional:
            raise CaseError(f"the attribute {each.name} ({each.kind}) has no default; give it")
    return {name: case.attrs.get(name, each.default) for name, each in declared.items()}


def infer(host: Host, call: HostCall) -> list[tuple[tuple[int, ...], str | None]] | None:
    """Each output's shape and dtype; None if there is no function for the shapes."""
    messages = _call(host, call, "npu_infer")[0]
    if any(each.topic == "missing" for each in messages):
        return None
    dtypes = [DTYPE_NAMES.get(sum(each.numbers)) for each in messages if each.topic == "dtype"]
    return list(
        zip((each.numbers for each in messages if each.topic == "shape"), dtypes, strict=False)
    )


def tile(host: Host, call: HostCall) -> TilerResult | None:
    """None if the operator has no tiling function."""
    messages, sandbox = _call(host, call, "npu_tile")
    result = [each.numbers for each in messages if each.topic == "tiled" and len(each.numbers) == 6]
    if not result:
        return None
    block_dim, key, workspace, need_atomic, address, size = result[-1]
    saved = [n[0] for topic, _, n in messages if topic == "saved" and n[1:] == (address,)]
    layout = host.layouts.get(saved[-1]) if saved else None
    data = sandbox.read(address, min(max(size, layout.size if layout else 0), 2**20))
    estimated = sorted({each.text for each in messages if each.topic == "estimated"})
    other = next((each.text for each in messages if each.topic == "registered_for"), "")
    settings = {"block_dim": block_dim, "key": key % 2**64, "workspace": workspace % 2**64}
    printed = str(sandbox.printed)
    return TilerResult(settings, bool(need_atomic), data, layout, printed, other, estimated)


def set_platform(instance: Instance, address: int, chip: Chip) -> None:
    memories = "l0a l0b l0c l1 l2 ub hbm fb".split()  # noqa: SIM905
    sizes = [getattr(chip, f"{name}_bytes", 64 * 2**30) for name in memories]
    figures = _words(chip.cube_cores, chip.vector_cores, chip.workspace_bytes, *sizes)
    instance.sandbox.write(address, figures)


def _call(host: Host, call: HostCall, function: str) -> tuple[list[GuestMessage], Sandbox]:
    sandbox, placed = Sandbox(host.module), dict[int, int]()
    names = [name for _, tensors in call.inputs for name in tensors or [""]]
    words = sandbox.place(b"".join(_encoded(call)))

    def values(position: int) -> int:
        if not 0 <= position < len(names) or not names[position]:
            raise Crash("address")
        if position not in placed:
            placed[position] = sandbox.place(call.values(names[position]).tobytes())
        return placed[position]

    def body(instance: Instance) -> None:
        set_platform(instance, instance.call("npu_platform"), call.chip)
        instance.start()
        instance.call(function, words)

    messages = sandbox.listen(body, values=values)
    if any(each.topic == "refused" for each in messages):
        raise Refusal(messages)
    return messages, sandbox


def _words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _sized(data: bytes) -> bytes:
    words = len(data) // 8 + 1
    return _words(words) + data.ljust(8 * words, b"\0")


def _encoded(call: HostCall) -> Iterator[bytes]:
    """As `read_call` in runtime/host.cpp reads it. An absent tensor keeps its place."""
    yield _sized(call.definition.name.encode())
    for side in (call.inputs, call.outputs):
        anchors, tensors = list[int](), list[bytes]()
        for declared, given in side:
            anchors += [len(tensors), len(given)]
            form = declared.format(call.combination)
            for tensor in given.values():
                dtype, shape = DTYPE_NUMBERS[tensor.dtype], tensor.shape
                tensors.append(_words(len(tensors), dtype, form, len(shape), *shape))
            tensors += [] if given else [_words(-1, UNDEFINED, form, 0)]
        yield _words(len(side), len(tensors), *anchors) + b"".join(tensors)
    yield _words(len(call.attrs))
    for each in call.definition.attributes:
        yield _sized(_attribute(each, call.attrs[each.name]))


def _attribute(declared: AttributeDef, value: Any) -> bytes:
    label, kind = f"attrs.{declared.name}", declared.kind.removeprefix("list_")
    if value is None:
        return b""
    if kind == "string":
        if not isinstance(value, str):
            raise CaseError(f"{label}: expected a string, got {value!r:.60}")
        return value.encode(errors="replace")
    dtype = {"int": "int64", "float": "float32"}.get(kind, "bool")
    if kind == declared.kind:
        return number_bytes(value, dtype, label)
    items = value if isinstance(value, list) else [value]
    return _words(len(items)) + b"".join(number_bytes(item, dtype, label) for item in items)
