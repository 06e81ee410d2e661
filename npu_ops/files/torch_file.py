"""Files of torch.save, without PyTorch and without unpickling.

The pickle's instructions are followed only to build plain data. A name in it stays a string and a
call stays a record, so there is nothing that a file could make run.
"""

import pickletools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, check_size, numpy_dtype
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size
from npu_ops.files.stored import MAX_INDEX_BYTES, MAX_TENSORS, Archive, Stored, entry, naturals

MAX_DEPTH = 32

_WITH_DTYPE = "torch._utils._rebuild_tensor_v3"
_ON_NPU = "torch_npu.utils.storage._rebuild_npu_tensor"  # _v2, and an argument of its own
_TENSORS = ("torch._utils._rebuild_tensor_v2", _WITH_DTYPE, _ON_NPU)
_WITH_ATTRIBUTES = "torch._tensor._rebuild_from_type_v2"  # (rebuild, type, arguments, state)
_MAPPINGS = ("dict", "collections.OrderedDict", "collections.defaultdict")
_PARAMETERS = ("torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state")
_NO_TENSOR = ("torch.Size", "torch.device", "_codecs.encode")
_STORAGES = {
    "Byte": "uint8",
    "Char": "int8",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = ("INT", "LONG", "FLOAT", "UNICODE", "STRING", "BYTES")
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False, repr=False)
class _PickledCall:
    name: str
    arguments: Any = ()
    items: list[Any] = field(default_factory=list)  # a mapping's keys and values, in turn


def pt(archive: Archive, pickle_name: str) -> list[Stored]:
    if archive.size(pickle_name) > MAX_INDEX_BYTES:
        raise CaseError(f"the pickle is past the limit of {byte_size(MAX_INDEX_BYTES)}")
    folder = pickle_name.removesuffix("data.pkl")
    order = folder + "byteorder"
    if order in archive.members and archive.read(order, 3).tobytes() == b"big":
        raise CaseError("it was saved on a big-endian machine; save it as .npy there")
    try:
        with warnings.catch_warnings(action="ignore"):
            root = _parse(archive.read(pickle_name).tobytes())
        return [entry(key, _tensor, archive, folder, call) for key, call in _find_calls(root)]
    except CaseError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise CaseError("the pickle inside is cut short or damaged") from None


def _parse(pickle: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def take(start: int) -> list[Any]:
        taken, stack[start:] = stack[start:], []
        return taken

    for opcode, argument, _ in pickletools.genops(pickle):
        match name := opcode.name:
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL":
                stack.append(str(argument).replace(" ", "."))
            case "STACK_GLOBAL":
                stack.append(".".join(part[:200] for part in take(-2)))
            case "REDUCE" | "NEWOBJ":
                stack.append(_PickledCall(*take(-2)))
            case "BUILD":
                stack.pop()
            case "EMPTY_DICT":
                stack.append(_PickledCall("dict"))
            case "EMPTY_LIST":
                stack.append([])
            case "TUPLE" | "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                start = marks.pop() if name == "TUPLE" else len(stack) - _TUPLE_SIZES[name]
                stack.append(take(start))
            case "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS":
                items = take(marks.pop() if name[-1] == "S" else -1 if name == "APPEND" else -2)
                target = stack[-1].items if isinstance(stack[-1], _PickledCall) else stack[-1]
                target.extend(items)
            case "PROTO" | "FRAME" | "STOP" | "BINPERSID":
                pass
            case _ if name in _CONSTANTS or any(kind in name for kind in _LITERALS):
                stack.append(_CONSTANTS.get(name, argument))
            case _:  # it builds something that is no tensor, such as a set
                before = opcode.stack_before
                marked = pickletools.markobject in before
                top = marks.pop() if marked else len(stack)
                take(top - (before.index(pickletools.markobject) if marked else len(before)))
                stack += [_PickledCall(name) for _ in opcode.stack_after]
    return stack.pop()


def _find_calls(root: Any) -> Iterator[tuple[str, _PickledCall]]:
    """Each tensor or other object with its path, such as "state.conv.weight" or "0"."""
    waiting: list[tuple[tuple[str, ...], Any]] = [((), root)]
    budget = 8 * MAX_TENSORS  # a pickle can share or contain its own parts
    while waiting:
        path, item = waiting.pop()
        children: list[tuple[Any, Any]] = []
        if isinstance(item, list):
            children = list(enumerate(item))
        elif not isinstance(item, _PickledCall) or item.name in _NO_TENSOR:
            continue
        elif item.name in _MAPPINGS:
            children = list(zip(item.items[::2], item.items[1::2], strict=True))
        elif _word(item.name).startswith("torch.return_types."):  # such as max's pair
            children = list(enumerate(item.arguments[0]))
        else:
            yield ".".join(path), item
        if (budget := budget - len(children)) < 0 or len(path) > MAX_DEPTH:
            raise CaseError("the pickle has too many parts, or nests them too deeply")
        waiting += [((*path, _word(key)), child) for key, child in reversed(children)]


def _word(item: Any) -> str:
    return str(item)[:100] if isinstance(item, str | int | float) else "?"


def _tensor(key: str, archive: Archive, folder: str, call: _PickledCall) -> Stored:
    call = call.arguments[0] if call.name in _PARAMETERS else call
    if call.name == _WITH_ATTRIBUTES:
        call = _PickledCall(call.arguments[0], call.arguments[2])
    if call.name not in _TENSORS:
        raise CaseError(
            f"it needs {_word(call.name)!r} to load, and only plain tensors are read; "
            "save tensor.cpu(), or a dict of them"
        )
    (_, storage, number, *_), offset, shape, strides, _, _, *rest = call.arguments
    kind = _word(rest.pop(0) if call.name == _WITH_DTYPE else storage)
    kind = kind.removeprefix("torch.").removesuffix("Storage")
    dtype = dtype_name(_STORAGES.get(kind, kind))
    shape, strides = naturals(shape, "shape"), naturals(strides, "stride")
    (offset,) = naturals([offset], "offset")
    member = f"{folder}data/{_word(number)}"
    last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    lazy_sign = call.name != _ON_NPU and bool(rest and rest[0] and rest[0].items)

    def load() -> Array:
        check_size("the tensor", shape, dtype)
        if lazy_sign:
            raise CaseError("it is a conjugate or negated view; save tensor.clone()")
        kind = numpy_dtype(dtype)
        if 0 in shape:
            return np.empty(shape, kind)
        data = archive.read(member)
        if (last + 1) * kind.itemsize > data.size:
            raise CaseError(f"the tensor reaches past the {data.size:,} bytes of its storage")
        steps = [step * kind.itemsize * (n > 1) for n, step in zip(shape, strides, strict=True)]
        return np.ndarray(shape, kind, data.data, offset * kind.itemsize, steps)

    return Stored(key, shape, dtype, load)
