"""msprobe's dumps: each call's arguments and, where they were kept, its tensors."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core.arrays import Array, cast, numbers
from npu_ops.core.decisions import Finding
from npu_ops.core.dtypes import is_float
from npu_ops.core.errors import CaseError, Refused
from npu_ops.core.plan import Plan
from npu_ops.core.words import count
from npu_ops.files.tensors import Source, read_tensor
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall, Rebuilt, Unmodelled
from npu_ops.models.launches import from_launch
from npu_ops.models.reports import ModelReport
from npu_ops.models.torch_calls import from_function
from npu_ops.running import run

Files = Callable[[str], Source | None]  # a tensor's file by its bare name

_CALL = re.compile(r"(?!Module\.|Cell\.)\w+\.(?:.+\.)?([^.]+)\.\d+\.forward")
_MODULE = re.compile(r"(?:Module|Cell)\.(?:(.+)\.)?(\w+)\.forward\.\d+")


def read_dump(
    name: str, dump: Mapping[str, Any], files: Files, modules: Mapping[str, Any]
) -> ModelReport:
    """`modules` is construct.json: the module around each entry."""
    entries = {key: entry for key, entry in dump["data"].items() if isinstance(entry, dict)}
    found = [(key, match[1]) for key in entries if (match := _CALL.fullmatch(key))]
    notes = ["The dump does not say on which device it was made."]
    if by_module := not found:
        found = list(_innermost_modules(entries))
        notes.append("A dump of modules has no attributes. For exact cases, dump at level L1.")
    if not found:
        raise CaseError("the dump holds no forward call")
    # Equal entries are read once. One that names a file of tensors is like no other.
    equal: dict[tuple[str, str], list[str]] = {}
    for key, function in found:
        equal.setdefault((function, repr(_arguments(entries[key]))), []).append(key)
    read = []
    for (function, _), keys in equal.items():
        call = _call(keys[0], function, _arguments(entries[keys[0]]), by_module, files)
        if around := _MODULE.fullmatch(str(modules.get(keys[0]))):
            call = replace(call, layer=around[1] or around[2])
        read.append(calls.standing_for(call, keys))
    unjudged = sum(c.count for c in read for each in c.read_findings if each.id == "unverified")
    if unjudged:
        notes.append(f"We could not verify {count(unjudged, 'modelled call')}; each says why.")
    return ModelReport(kind="msprobe", name=name, calls=calls.counted(read), notes=tuple(notes))


class _Arguments(NamedTuple):
    positional: Any
    keywords: dict[str, Any]
    parameters: dict[str, Any]  # of a module
    outputs: list[Described]


def _arguments(entry: Mapping[str, Any]) -> _Arguments:
    def by_name(items: Any) -> dict[str, Any]:
        return {key: _value(each) for key, each in items.items()} if isinstance(items, dict) else {}

    return _Arguments(
        _value(entry.get("input_args")),
        by_name(entry.get("input_kwargs")),
        by_name(entry.get("parameters")),
        _tensors(_value(entry.get("output"))),
    )


def _call(name: str, function: str, given: _Arguments, is_module: bool, files: Files) -> ModelCall:
    positional, keywords, _, outputs = given
    call = ModelCall(
        name=name,
        kernel=function,
        shapes=calls.shapes_text(positional if isinstance(positional, list) else ()),
        output_shape=outputs[0].shape if outputs else None,
    )
    if is_module:
        rebuilt = calls.attempt(_module, function, given)
    else:
        rebuilt = calls.attempt(from_function, function, positional, keywords, outputs)
    call = calls.with_case(call, rebuilt)
    if isinstance(rebuilt, Rebuilt) and any(each.file for each in outputs):
        return _verified(call, rebuilt, outputs, files)
    return call


def _innermost_modules(entries: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    matches = [match for key in entries if (match := _MODULE.fullmatch(key))]
    paths = {match[1] for match in matches if match[1]}
    parents = {path[:at] for path in paths for at, mark in enumerate(path) if mark == "."}
    for match in matches:
        if (match[1] not in parents) if match[1] else not paths:
            yield match[0], match[2]


def _value(item: Any, depth: int = 4) -> Any:
    if isinstance(item, list):
        return [_value(each, depth - 1) for each in item] if depth else None
    if not isinstance(item, dict):
        return item
    if isinstance(shape := item.get("shape"), list) and set(map(type, shape)) <= {int}:
        file = str(item.get("data_name") or "")
        return Described(tuple(shape), str(item.get("dtype")), "ND", file)
    return item.get("value")


def _tensors(value: Any) -> list[Described]:
    if isinstance(value, list):
        return [each for item in value for each in _tensors(item)]
    return [value] if isinstance(value, Described) else []


def _module(kind: str, given: _Arguments) -> Rebuilt:
    inputs, outputs = _tensors(given.positional), given.outputs
    if kind.startswith("AdaptiveMaxPool"):
        return from_function(kind, inputs, {}, outputs)
    if re.fullmatch(r"(Constant|Zero|Replication|Reflection)Pad\dd", kind):
        return from_launch("PadV3", kind, inputs, outputs)
    if kind.endswith("Conv3d"):
        held = _tensors([given.parameters["weight"], given.parameters.get("bias")])
        return from_launch("Conv3DV2", "aclnnConvolution", [inputs[0], *held], outputs)
    raise Unmodelled


def _verified(
    call: ModelCall, rebuilt: Rebuilt, outputs: list[Described], files: Files
) -> ModelCall:
    """Judge the dumped output by the dumped inputs, so an earlier call's fault does not count."""
    from npu_ops.verification import verify

    def unjudged(reason: str) -> ModelCall:
        return replace(call, read_findings=(Finding("unverified", "note", reason),))

    if not call.plan or call.plan.error or call.assumed:
        return unjudged("It was not verified, since we lack its exact case.")
    tensors = {key: rebuilt.keys[key] for key in call.plan.case.inputs}
    sources = {key: files(each.file) for key, each in tensors.items() if each.file}
    needed = len(tensors) - (rebuilt.number is not None)
    if not (result := files(outputs[0].file)) or sum(map(bool, sources.values())) < needed:
        return unjudged("It was not verified, since a file of its tensors is missing.")
    try:
        inputs, golden = _inputs(call.plan, sources, rebuilt.number)
        actual = read_tensor(result, call.plan.output.shape, call.plan.output.dtype)
        report = verify(call.plan, [actual], None if golden else inputs, golden)
    except (CaseError, Refused) as error:
        return unjudged(f"It was not verified: {error}.")
    if report.passed is None:
        return unjudged(report.summary)
    if report.passed:
        return replace(call, verdict="passed")
    wrong = Finding("wrong_output", "error", report.summary, {"call": call.name})
    return replace(call, verdict="failed", read_findings=(wrong,))


def _inputs(
    found: Plan[Any], sources: Mapping[str, Source | None], number: float | None
) -> tuple[dict[str, Array], list[Array] | None]:
    """The inputs; and a golden too, if a scalar is finer than the case's dtype can say."""
    inputs, scalars = {}, {}
    for key, tensor in found.case.inputs.items():
        if (source := sources.get(key)) and tensor.shape:
            inputs[key] = read_tensor(source, tensor.shape, tensor.dtype)
            continue
        value = read_tensor(source).reshape(()) if source else np.asarray(number)
        inputs[key] = cast(value, tensor.dtype).reshape(())
        if is_float(tensor.dtype) and numbers(inputs[key], tensor.dtype) != value:
            scalars[key] = np.asarray(value, np.float32)
    if not scalars or found.output.dtype in ("float32", "float64"):
        return inputs, None
    wide = found.case.replace(**{key: {"shape": (), "dtype": "float32"} for key in scalars})
    return inputs, [cast(run(wide, **inputs | scalars)[0], found.output.dtype)]
