"""Planning a call of an operator project: what the framework does before the launch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NoReturn

from npu_ops.ascendc import entries, host, syntax, wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import OUR_CHIPS, Definition
from npu_ops.ascendc.diagnostics import Diagnostic, SourceError
from npu_ops.ascendc.entries import BuildVariant
from npu_ops.ascendc.host import Bindings, HostCall, TilerResult, dtypes_of, tensors_of
from npu_ops.ascendc.launch import (
    MAX_BLOCKS,
    SETTINGS,
    Argument,
    KernelLaunch,
    TilingBytes,
    Workspace,
    as_outputs,
    given_settings,
    gm_tensors,
    source_tiling,
)
from npu_ops.ascendc.layout import Layout, Member
from npu_ops.ascendc.project import Project
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.core.tiling import Tiling

# By the stage that refuses: its rule, and what is said where it logs no reason.
_REFUSALS = {
    "tiling": (
        "The tiling function accepts the call",
        "the tiling function fails and logs no reason",
    ),
    "infer_shape": (
        "The shape inference accepts the call",
        "the shape inference fails and logs no reason",
    ),
}


def plan_operator(
    project: Project, case: SourceCase, draft: Draft, values: Callable[[str], Array]
) -> tuple[Tiling | None, KernelLaunch | None]:
    code = host.host_of(project)
    definition = host.chosen(code, case.kernel, list(case.inputs))
    if definition.chips and not set(definition.chips) & set(OUR_CHIPS):
        message = (
            f"{definition.name} is declared for {', '.join(definition.chips)} only, so the vendor's"
            " build would leave this chip out. It is run as if it were declared."
        )
        draft.find("other_chip", "note", message)
    call = _call(project, definition, case, draft, values)
    outputs = tensors_of(call.outputs)
    draft.outputs += as_outputs(outputs)
    if outputs and not any(tensor.size for tensor in outputs.values()):
        draft.remarks.append("The outputs are empty.")
        return None, None
    tiled = _overridden(_tiled(code, call, draft), case)
    settings = tiled.settings
    draft.decide("tiling", _REFUSALS["tiling"][0], "GRAPH_SUCCESS", **settings)
    draft.launches.append(Launch(definition.name, "AI_CORE", dict(call.attrs)))
    if not 0 < (blocks := settings["block_dim"]) <= MAX_BLOCKS:
        crash = Crash("blocks", blocks)
        crash.site = project.last_line(r"\bSetBlockDim\b", project.host_units(False))
        raise crash
    data = _layout(tiled).decode(tiled.data)
    data = data if isinstance(data, dict) else {"value": data}
    tiling = source_tiling(
        case, f"key {settings['key']}", settings, data, "from the tiling function"
    )
    arguments = _arguments(call, tiled)
    module = partial(_module, project, code, call, tiled, len(arguments))
    return tiling, KernelLaunch(module, blocks, arguments, tiled.printed)


def _tiled(code: host.Host, call: HostCall, draft: Draft) -> TilerResult:
    definition = call.definition
    try:
        tiled = host.tile(code, call)
    except host.Refusal as refusal:
        _refuse(draft, "tiling", refusal)
    if tiled is None:
        raise CaseError(
            f"no tiling function is registered for {definition.name}; its IMPL_OP_OPTILING or"
            " SetTiling call must be among the files"
        )
    if tiled.registered_for:
        message = (
            f"The tiling function is registered for {tiled.registered_for}, but the OpDef is"
            f" {definition.name}, so the framework would not find it. It is used all the same."
        )
        draft.find("tiler_name", "warning", message)
    if tiled.estimated:
        message = (
            f"The scratch sizes that the tiler was given for {', '.join(tiled.estimated)} are our"
            " estimates, so the vendor's library may lead it to another tiling."
        )
        draft.find("estimated_scratch", "note", message, calls=tiled.estimated)
    return tiled


def _call(
    project: Project,
    definition: Definition,
    case: SourceCase,
    draft: Draft,
    values: Callable[[str], Array],
) -> HostCall:
    inputs = host.bound(definition.inputs, case.inputs, "input")
    outputs = host.bound(definition.outputs, case.outputs, "output")
    if missing := [each.name for each, given in inputs if not given and not each.optional]:
        raise CaseError(f"{definition.name} needs a shape and a dtype for {', '.join(missing)}")
    dtypes = dtypes_of(inputs + outputs)
    matching = definition.matching(dtypes)
    declared = [", ".join(choice.values()) for choice in definition.combinations]
    figures = {
        "op": definition.name,
        "given": ", ".join(f"{name} {dtype}" for name, dtype in dtypes.items()),
        "tensors": ", ".join(definition.combinations[0]),
        "declared": "; ".join(list(dict.fromkeys(declared))[:16]),
    }
    draft.require(
        "check.dtypes",
        "The dtypes are a combination that the OpDef declares",
        bool(matching),
        "ACLNN_ERR_PARAM_INVALID",
        f"{definition.name} is not declared for {figures['given']}; for {figures['tensors']} it"
        f" takes {figures['declared']}",
        **figures,
    )
    attrs = host.attribute_values(definition, case)
    call = HostCall(definition, case.soc, inputs, outputs, attrs, matching[0][0], values)
    if case.outputs and all(given or each.optional for each, given in outputs):
        return call
    try:
        outputs = _inferred(project, call, matching[0][1])
    except host.Refusal as refusal:
        _refuse(draft, "infer_shape", refusal)
    matching = definition.matching(dtypes_of(inputs + outputs)) or matching
    return call._replace(outputs=outputs, combination=matching[0][0])


def _inferred(project: Project, call: HostCall, dtypes: dict[str, str]) -> Bindings:
    """The outputs, with those that the case leaves out."""
    inputs = tensors_of(call.inputs)
    fallback = next(iter(inputs.values())).dtype if inputs else "float32"
    drafts: Bindings = [
        (each, given or {each.name: Tensor(shape=(), dtype=dtypes.get(each.name, fallback))})
        for each, given in call.outputs
    ]
    missing = [each.name for each, given in call.outputs if not given]
    if all(name in inputs for name in missing):
        return [(each, given or {each.name: inputs[each.name]}) for each, given in call.outputs]
    names = ", ".join(missing)
    if any(each.dynamic and not given for each, given in call.outputs):
        raise CaseError(
            f"the number of tensors in a dynamic output is not known; give the shape and dtype of"
            f" {names} in outputs"
        )
    try:
        found = host.infer(host.host_of(project, True), call._replace(outputs=drafts))
    except SourceError as error:
        hint = f"to run without the shape inference, give the shape and dtype of {names} in outputs"
        raise SourceError(*error.diagnostics[:3], Diagnostic(None, None, None, hint)) from None
    if not found:
        raise CaseError(
            f"the project does not infer shapes; give the shape and dtype of {names} in outputs"
        )
    results, outputs = iter(found), []
    for (each, given), (_, drafted) in zip(call.outputs, drafts, strict=True):
        shape, dtype = [next(results, ((-1,), None)) for _ in drafted][-1]
        if not given and (min(shape, default=0) < 0 or len(shape) > MAX_RANK):
            raise CaseError(
                f"the shape inference leaves {each.name} unknown; give the shape and dtype of"
                f" {names} in outputs"
            )
        tensor = given or {each.name: Tensor(shape=shape, dtype=dtype or drafted[each.name].dtype)}
        outputs.append((each, tensor))
    return outputs


def _refuse(draft: Draft, stage: str, refusal: host.Refusal) -> NoReturn:
    (rule, fact), figures = _REFUSALS[stage], {}
    if refusal.reasons:
        file, line, reason = refusal.reasons[0]
        figures = {"reason": reason, "file": file, "line": line}
        placed = f'the host code logs "{reason}" at {file}:{line}'
        fact = placed if file else f'the host code logs "{reason}"'
    draft.refuse(stage, rule, "GRAPH_FAILED", fact, **figures)


def _layout(tiled: TilerResult) -> Layout:
    """Tiling data that was copied in as plain bytes counts as words."""
    size = len(tiled.data)
    words = Member("words", 0, "uint32", shape=(size // 4,), strides=(4,))
    members = (words,) if size >= 4 else ()
    return tiled.layout or Layout("the tiling data", size, Member("", members=members))


def _overridden(tiled: TilerResult, case: SourceCase) -> TilerResult:
    if not case.tiling:
        return tiled
    layout = _layout(tiled)
    names = [each.name for each in layout.members]
    fields = {k: v for k, v in case.tiling.items() if k in names or k not in SETTINGS}
    settings = tiled.settings | given_settings(case)
    return tiled._replace(settings=settings, data=layout.encode(fields, tiled.data))


def _arguments(call: HostCall, tiled: TilerResult) -> list[Argument]:
    tensors = gm_tensors(tensors_of(call.inputs), tensors_of(call.outputs))
    arguments: list[Argument] = []
    for each, given in call.inputs + call.outputs:
        operands = [tensors[name] for name in given]
        if each.open_ended:
            operands = [o._replace(role="partial") if o.role == "output" else o for o in operands]
        if tiled.need_atomic:
            operands = [o._replace(initial=each.initial) for o in operands]
        arguments.append(operands if each.dynamic else operands[0] if operands else None)
    own = max(tiled.settings["workspace"] - call.chip.workspace_bytes, 0)
    return [*arguments, Workspace(own), TilingBytes(tiled.data)]


def _module(
    project: Project, code: host.Host, call: HostCall, tiled: TilerResult, arguments: int
) -> wasm.Module:
    dtypes = call.definition.columns[call.combination] | dtypes_of(call.inputs + call.outputs)
    saved = tiled.layout or (code.generated[-1] if code.generated else None)
    name = "" if not saved else entries.bare(saved.type) if saved in code.generated else saved.type
    variant = BuildVariant(tuple(dtypes.items()), tiled.settings["key"], name)

    def build() -> wasm.Module:
        kernel = entries.operator_kernel(project, call.definition, variant)
        if len(kernel.entry.parameters) > arguments:
            raise kernel.error(
                f"{kernel.entry.name} has {len(kernel.entry.parameters)} parameters, but the"
                f" OpDef's tensors, the workspace and the tiling make {arguments}"
            )
        own = syntax.find(r"\b(?:struct|class)\s+(\w+)\s*\{", *project.texts([kernel.file]))
        structs = [each for each in code.generated if entries.bare(each.type) not in own]
        whole = replace(
            variant,
            tiling_type=entries.registered_type(project, kernel.file) or name,
            declarations=entries.generated_structs(structs),
        )
        return entries.kernel_module(project, kernel, whole)

    return project.once((call.definition.name, variant), build)
