"""A crash of the user's own kernel, read with its source: the tiling's fields, and the case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from npu_ops.ascendc.definition import Definition
from npu_ops.ascendc.describing import decode_tiling, describe, form
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import bare_name
from npu_ops.models import calls
from npu_ops.models.calls import Described, ModelCall, Rebuilt, Unmodelled
from npu_ops.models.crashes import LoggedCrash


def with_source(crashes: Sequence[LoggedCrash], files: Mapping[str, str]) -> list[ModelCall]:
    """The source must be that of a kernel in the log, or its struct would decode nonsense."""
    definition = describe(files) if form(files) == "operator" else None
    text = "\n".join(files.values())
    is_own = [
        bare_name(each.call.kernel) == bare_name(definition.name)
        if definition
        else each.call.kernel in text
        for each in crashes
    ]
    if not crashes:
        raise CaseError("the log tells of no crash, so it has no use for a kernel's source")
    if not any(is_own):
        kernels = ", ".join(dict.fromkeys(each.call.kernel for each in crashes))
        raise CaseError(
            f"the log tells of a crash of {kernels:.200}, which the source does not hold"
        )
    return [
        _own_call(each, files, definition) if own else each.call
        for each, own in zip(crashes, is_own, strict=True)
    ]


def _own_call(
    crash: LoggedCrash, files: Mapping[str, str], definition: Definition | None
) -> ModelCall:
    data = bytes.fromhex(crash.call.tiling_bytes)
    findings = tuple(each for each in crash.call.read_findings if each.id != "undecoded")
    values = decode_tiling(files, data) if data else None
    call = replace(crash.call, keys=None, tiling=values, read_findings=findings)
    found = calls.attempt(_case, crash._replace(call=call), files, definition)
    return replace(calls.with_case(call, found, keep_kernel=True), shapes=call.shapes)


def _case(crash: LoggedCrash, files: Mapping[str, str], definition: Definition | None) -> Rebuilt:
    """It carries the logged tiling, so that running it repeats the launch that crashed."""
    if definition is None:
        raise Unmodelled("The source has no OpDef to name the log's tensors by.")
    names = [each.name for each in definition.inputs + definition.outputs]
    tensors, assumed = [*crash.inputs, *crash.outputs], ["attrs"] * bool(definition.attributes)
    if not tensors and len(crash.sizes) == len(names):  # only their bytes are known
        dtypes = [definition.combinations[0][name] for name in names]
        sizes = zip(crash.sizes, dtypes, strict=True)
        tensors = [Described((size // element_bytes(dtype),), dtype) for size, dtype in sizes]
        assumed += ["inputs", "outputs"]
    if len(tensors) != len(names):
        raise Unmodelled("The log does not give a shape for each of the operator's tensors.")
    named = [(name, each.to_dict()) for name, each in zip(names, tensors, strict=True)]
    launch = {"block_dim": crash.call.block_dim, "key": crash.call.key}
    keys = {
        "op": "ascendc",
        "files": dict(files),
        "inputs": dict(named[: len(definition.inputs)]),
        "outputs": dict(named[len(definition.inputs) :]),
        "tiling": {
            **(crash.call.tiling or {}),
            **{k: v for k, v in launch.items() if v is not None},
        },
    }
    return Rebuilt(keys, tuple(assumed))
