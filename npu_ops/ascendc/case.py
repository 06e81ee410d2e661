"""A call of a user's own operator, with its source as text."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, PlainValidator, StrictBool, StrictStr

from npu_ops.ascendc.sources import MAX_FILES, MAX_SOURCE_BYTES, check_name
from npu_ops.core.case import Case, Tensor, number
from npu_ops.core.errors import CaseError
from npu_ops.core.frozen import FrozenDict, FrozenList
from npu_ops.core.words import byte_size

MAX_NESTING = 8


def _named(value: Any, what: str, check: Callable[[str, Any], Any]) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise CaseError(f"expected {what} by name, got {value!r:.60}")
    return FrozenDict({name: check(name, item) for name, item in value.items()})


def _file(name: str, text: Any) -> str:
    check_name(name)
    if not isinstance(text, str):
        raise CaseError(f"{name} must be its text, as npu_ops.read_source gives it")
    if "\0" in text:
        raise CaseError(f"{name} is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return text


def _files(value: Any) -> dict[str, str]:
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        raise CaseError("a case holds text, not a path; pass npu_ops.read_source(path)")
    files = _named(value, "texts", _file)
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_SOURCE_BYTES:
        raise CaseError(f"the limit is {MAX_FILES:,} files and {byte_size(MAX_SOURCE_BYTES)}")
    return files


def _tensor(name: str, value: Any) -> Tensor:
    try:
        return Tensor.parse(value)
    except CaseError as error:
        raise CaseError(f"{name}: {error}") from None


def _value(value: Any, depth: int = MAX_NESTING) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not depth:
        raise CaseError(f"values nest past the limit of {MAX_NESTING} levels")
    if isinstance(value, Mapping):
        return _named(value, "values", lambda name, item: _value(item, depth - 1))
    if isinstance(value, list | tuple):
        return FrozenList(_value(item, depth - 1) for item in value)
    return value if isinstance(value, str) else number(value)


def _define(name: str, value: Any) -> Any:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise CaseError(f"{name!r:.60} is not a macro's name")
    if isinstance(value, str) and re.search(r"[\n\r\0]|\\$", value):
        raise CaseError(f"the value of {name} must be one line")
    return value if isinstance(value, str) else number(value)


def _by_name(what: str, check: Callable[[str, Any], Any]) -> PlainValidator:
    return PlainValidator(lambda value: _named(value, what, check))


def _dumped(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.model_dump(exclude_unset=True) for name, tensor in tensors.items()}


_AS_IT_IS = PlainSerializer(lambda value: value)
Files = Annotated[dict[str, str], PlainValidator(_files), _AS_IT_IS]
Tensors = Annotated[dict[str, Tensor], _by_name("tensors", _tensor), PlainSerializer(_dumped)]
Values = Annotated[dict[str, Any], _by_name("values", lambda _, item: _value(item)), _AS_IT_IS]
Defines = Annotated[dict[str, Any], _by_name("macros", _define), _AS_IT_IS]


class SourceCase(Case):
    has_source = True

    op: Literal["ascendc"]
    files: Files
    inputs: Tensors = FrozenDict()
    outputs: Tensors = FrozenDict()
    attrs: Values = FrozenDict()
    defines: Defines = FrozenDict()
    auto_sync: StrictBool | None = None  # None follows the project's build files, else on
    kernel: StrictStr | None = None  # which operator or entry, where the source has several
    tiling: Values | None = None  # fields of the tiling struct, `block_dim`, `key`, `workspace`
