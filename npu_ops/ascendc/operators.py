"""Planning a call of an operator project: what the framework does before the launch."""

from collections.abc import Callable
from typing import NoReturn

from npu_ops.ascendc import entries, host, syntax, wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import Definition
from npu_ops.ascendc.diagnostics import Diagnostic, SourceError
from npu_ops.ascendc.entries import BuildVariant
from npu_ops.ascendc.host import HostCall, Slots, TilerResult
from npu_ops.ascendc.launch import (
    MAX_BLOCKS,
    SETTINGS,
    Argument,
    GmTensor,
    KernelLaunch,
    TilingBytes,
    Workspace,
    given_settings,
    source_tiling,
)
from npu_ops.ascendc.layout import Layout, Member
from npu_ops.ascendc.project import Project
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Draft, Launch, Output
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.core.steps import Site
from npu_ops.core.tiling import Tiling

_CHIP_NAMES = ("ascend910b", "ascend910_93")


def plan_operator(
    project: Project, case: SourceCase, draft: Draft, values: Callable[[str], Array]
) -> tuple[Tiling | None, KernelLaunch | None]:
    code = host.host_of(project)
    definition = host.chosen(code, case.kernel, list(case.inputs))
    if definition.chips and not set(definition.chips) & set(_CHIP_NAMES):
        message = (
            f"{definition.name} is declared for {', '.join(definition.chips)} only, so the vendor's"
            " build would leave this chip out. It is run as if it were declared."
        )
        draft.find("other_chip", "note", message)
    call = _call(project, definition, case, draft, values)
    outputs = {name: tensor for _, given in call.outputs for name, tensor in given.items()}
    draft.outputs += [Output(name, tensor.shape, tensor.dtype) for name, tensor in outputs.items()]
    if outputs and not any(tensor.size for tensor in outputs.values()):
        draft.remarks.append("The outputs are empty.")
        return None, None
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
    tiled = _overridden(tiled, case)
    layout = tiled.layout or _words(len(tiled.data))
    settings = {name: getattr(tiled, name) for name in SETTINGS}
    draft.decide("tiling", "The tiling function accepts the call", "GRAPH_SUCCESS", **settings)
    draft.launches.append(Launch(definition.name, "AI_CORE", dict(call.attrs)))
    if not 0 < tiled.block_dim <= MAX_BLOCKS:
        raise _no_launch(project, tiled.block_dim)
    data = layout.decode(tiled.data)
    data = data if isinstance(data, dict) else {"value": data}
    tiling = source_tiling(case, f"key {tiled.key}", settings, data, "from the tiling function")
    arguments = _arguments(call, tiled)

    def module() -> wasm.Module:
        return _module(project, code, call, tiled, len(arguments))

    return tiling, KernelLaunch(module, tiled.block_dim, arguments, tiled.layout, tiled.printed)


def _call(
    project: Project,
    definition: Definition,
    case: SourceCase,
    draft: Draft,
    values: Callable[[str], Array],
) -> HostCall:
    inputs = host.slots(definition.inputs, case.inputs, "input")
    outputs = host.slots(definition.outputs, case.outputs, "output")
    if missing := [each.name for each, given in inputs if not given and not each.optional]:
        raise CaseError(f"{definition.name} needs a shape and a dtype for {', '.join(missing)}")
    dtypes = {each.name: t.dtype for each, given in inputs + outputs for t in given.values()}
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
    dtypes |= {each.name: t.dtype for each, given in outputs for t in given.values()}
    return call._replace(
        outputs=outputs, combination=(definition.matching(dtypes) or matching)[0][0]
    )


def _inferred(project: Project, call: HostCall, dtypes: dict[str, str]) -> Slots:
    """The outputs, with those that the case leaves out."""
    inputs = {name: tensor for _, given in call.inputs for name, tensor in given.items()}
    fallback = next(iter(inputs.values())).dtype if inputs else "float32"
    drafts: Slots = [
        (each, given or {each.name: Tensor(shape=(), dtype=dtypes.get(each.name, fallback))})
        for each, given in call.outputs
    ]
    missing = [each.name for each, given in call.outputs if not given]
    if all(name in inputs for name in missing):
        return [(each, given or {each.name: inputs[each.name]}) for each, given in call.outputs]
    advice = f"give the shape and dtype of {', '.join(missing)} in outputs"
    if any(each.dynamic and not given for each, given in call.outputs):
        raise CaseError(f"the number of tensors in a dynamic output is not known; {advice}")
    try:
        found = host.infer(host.host_of(project, True), call._replace(outputs=drafts))
    except SourceError as error:
        hint = Diagnostic(None, None, None, f"to run without the shape inference, {advice}")
        raise SourceError(*error.diagnostics[:3], hint) from None
    if not found:
        raise CaseError(f"the project does not infer shapes; {advice}")
    results, outputs = iter(found), []
    for (each, given), (_, drafted) in zip(call.outputs, drafts, strict=True):
        shape, dtype = [next(results, ((-1,), None)) for _ in drafted][-1]
        if not given and (min(shape, default=0) < 0 or len(shape) > MAX_RANK):
            raise CaseError(f"the shape inference leaves {each.name} unknown; {advice}")
        tensor = given or {each.name: Tensor(shape=shape, dtype=dtype or drafted[each.name].dtype)}
        outputs.append((each, tensor))
    return outputs


def _refuse(draft: Draft, stage: str, refusal: host.Refusal) -> NoReturn:
    function = {"tiling": "tiling function", "infer_shape": "shape inference"}[stage]
    rule, fact = f"The {function} accepts the call", f"the {function} fails and logs no reason"
    figures = {}
    if refusal.reasons:
        file, line, reason = refusal.reasons[0]
        fact = f"{reason} ({file}:{line})" if file else reason
        figures = {"reason": reason, "file": file, "line": line}
    draft.refuse(stage, rule, "GRAPH_FAILED", fact, **figures)


def _no_launch(project: Project, blocks: int) -> Crash:
    crash = Crash("blocks", f"{blocks:,}")
    for name in project.having(r"\bSetBlockDim\b", project.host_units(False))[:1]:
        before = syntax.code(project.files[name]).rpartition("SetBlockDim")[0]
        crash.site = Site(name, before.count("\n") + 1)
    return crash


def _words(size: int) -> Layout:
    """For tiling data that was copied in as plain bytes."""
    words = Member("words", 0, "uint32", shape=(size // 4,), strides=(4,))
    return Layout("the tiling data", size, Member("", members=(words,) if size >= 4 else ()))


def _overridden(tiled: TilerResult, case: SourceCase) -> TilerResult:
    if not case.tiling:
        return tiled
    layout = tiled.layout or _words(len(tiled.data))
    names = [each.name for each in layout.members]
    fields = {k: v for k, v in case.tiling.items() if k in names or k not in SETTINGS}
    settings = given_settings(case)
    return tiled._replace(data=layout.encode(fields, tiled.data), **settings)  # type: ignore[arg-type]


def _arguments(call: HostCall, tiled: TilerResult) -> list[Argument]:
    read, written = (
        {name: tensor for _, given in side for name, tensor in given.items()}
        for side in (call.inputs, call.outputs)
    )
    arguments: list[Argument] = []
    for each, given in call.inputs + call.outputs:
        operands = []
        for name, tensor in given.items():
            role = "partial" if each.open_ended else "output"
            role = role if name not in read else "inout" if name in written else "input"
            if role == "inout" and read[name].nbytes != written[name].nbytes:
                raise CaseError(f"{name} is both an input and an output, so both need one size")
            initial = each.initial if tiled.need_atomic else None
            operands.append(GmTensor(name, tensor, role, initial))
        arguments.append(operands if each.dynamic else operands[0] if operands else None)
    own = max(tiled.workspace - call.chip.workspace_bytes, 0)
    return [*arguments, Workspace(own), TilingBytes(tiled.data)]


def _module(
    project: Project, code: host.Host, call: HostCall, tiled: TilerResult, arguments: int
) -> wasm.Module:
    dtypes = call.definition.columns[call.combination] | {
        each.name: tensor.dtype
        for each, given in call.inputs + call.outputs
        for tensor in given.values()
    }
    saved = tiled.layout or (code.generated[-1] if code.generated else None)
    key = (call.definition.name, *dtypes.items(), tiled.key, saved and saved.type)
    if key not in project.memo:
        name = (
            "" if not saved else entries.bare(saved.type) if saved in code.generated else saved.type
        )
        variant = BuildVariant(tuple(dtypes.items()), tiled.key, name)
        kernel = entries.operator_kernel(project, call.definition, variant)
        if len(kernel.entry.parameters) > arguments:
            message = (
                f"{kernel.entry.name} has {len(kernel.entry.parameters)} parameters, but the"
                f" OpDef's tensors, the workspace and the tiling make {arguments}"
            )
            raise SourceError(Diagnostic(kernel.file, kernel.entry.line or None, None, message))
        texts = project.texts([kernel.file])
        own = syntax.find(r"\b(?:struct|class)\s+(\w+)\s*\{", *texts)
        structs = [each for each in code.generated if entries.bare(each.type) not in own]
        variant = BuildVariant(
            variant.dtypes,
            tiled.key,
            entries.registered_type(project, kernel.file) or name,
            entries.generated_structs(structs),
        )
        project.memo[key] = entries.kernel_module(project, kernel, variant)
    return project.memo[key]  # type: ignore[no-any-return]
