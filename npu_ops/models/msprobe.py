"""msprobe's dumps: each call's arguments and, where they were kept, its tensors."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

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
    read, unjudged = [], 0
    for key, function in found:
        entry = entries[key]
        arguments, outputs = _value(entry.get("input_args", [])), _tensors(entry.get("output"))
        rebuilt = calls.attempt(_module if by_module else _function, function, entry, outputs)
        around = _MODULE.fullmatch(str(modules.get(key)))
        call = ModelCall(
            name=key,
            kernel=function,
            layer=(around[1] or around[2]) if around else "",
            shapes=calls.shapes_text(arguments if isinstance(arguments, list) else ()),
            output_shape=outputs[0].shape if outputs else None,
        )
        call = calls.with_case(call, rebuilt)
        if isinstance(rebuilt, Rebuilt) and any(each.file for each in outputs):
            call = _verified(call, rebuilt, outputs, files)
            unjudged += call.verdict is None
        read.append(call)
    if unjudged:
        notes.append(f"We could not verify {count(unjudged, 'modelled call')}; each says why.")
    return ModelReport(kind="msprobe", name=name, calls=calls.counted(read), notes=tuple(notes))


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
    shape = item.get("shape")
    if isinstance(shape, list) and all(type(extent) is int for extent in shape):
        return Described(
            tuple(shape), str(item.get("dtype")), file=str(item.get("data_name") or "")
        )
    return item.get("value")


def _tensors(item: Any) -> list[Described]:
    values = _value(item if isinstance(item, list) else [item])
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [each for each in flat if isinstance(each, Described)]


def _function(function: str, entry: Mapping[str, Any], outputs: list[Described]) -> Rebuilt:
    keywords = {key: _value(item) for key, item in (entry.get("input_kwargs") or {}).items()}
    return from_function(function, _value(entry["input_args"]), keywords, outputs)


def _module(kind: str, entry: Mapping[str, Any], outputs: list[Described]) -> Rebuilt:
    inputs = _tensors(entry["input_args"])
    if kind.startswith("AdaptiveMaxPool"):
        return from_function(kind, inputs, {}, outputs)
    if re.fullmatch(r"(Constant|Zero|Replication|Reflection)Pad\dd", kind):
        return from_launch("PadV3", kind, inputs, outputs)
    if kind.endswith("Conv3d"):
        held = entry["parameters"]
        inputs = [inputs[0], *_tensors([held["weight"], held.get("bias")])]
        return from_launch("Conv3DV2", "aclnnConvolution", inputs, outputs)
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
        report = verify(call.plan.case, [actual], None if golden else inputs, golden)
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
