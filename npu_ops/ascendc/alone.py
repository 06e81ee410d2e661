"""Planning a kernel with no host code. The case gives what a tiling function would."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from npu_ops.ascendc import entries, syntax, wasm
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.entries import BuildVariant, Kernel
from npu_ops.ascendc.launch import (
    MAX_BLOCKS,
    SETTINGS,
    Argument,
    GmTensor,
    KernelLaunch,
    TilingBytes,
    Workspace,
    as_outputs,
    given_settings,
    gm_tensors,
    source_tiling,
)
from npu_ops.ascendc.layout import C_TYPES, Layout, layouts
from npu_ops.ascendc.project import Project
from npu_ops.ascendc.sandbox import Instance, Sandbox
from npu_ops.ascendc.syntax import EntryParameter
from npu_ops.core.decisions import Draft, Launch
from npu_ops.core.dtypes import dtype_name
from npu_ops.core.errors import CaseError
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import unknown

_POINTED = -1  # the position under which the struct behind the tiling pointer is reported
_NAMED_STRUCT = (
    r"\bREGISTER_TILING_DEFAULT\s*\(\s*([\w:]+)",
    r"\bGET_TILING_DATA_WITH_STRUCT\s*\(\s*([\w:]+)",
    r"\b__gm__\s+([\w:]*Tiling\w*)\s*\*",
    r"\bstruct\s+(\w*[Tt]iling\w*)\s*\{",
)


def purpose(parameter: EntryParameter) -> str:
    """By its type and name: a "tensor", the "workspace", the "tiling" pointer, or a "value"."""
    if not parameter.is_pointer:
        return "value"
    name = f"{parameter.type} {parameter.name}".lower().replace("_", "")
    return next((each for each in ("workspace", "tiling") if each in name), "tensor")


def plan_alone(project: Project, case: SourceCase, draft: Draft) -> tuple[Tiling, KernelLaunch]:
    settings = {"key": 0, "workspace": 0} | given_settings(case)
    dtypes = {name: tensor.dtype for name, tensor in {**case.outputs, **case.inputs}.items()}
    kernel = entries.lone_kernel(project, case.kernel, BuildVariant(tuple(dtypes.items())))
    parameters = kernel.entry.parameters
    if not 0 < settings.get("block_dim", 0) <= MAX_BLOCKS:
        raise CaseError(
            f"{kernel.entry.name} comes with no host code, so give block_dim (1 to {MAX_BLOCKS:,})"
            " and the values of its tiling struct in tiling"
        )
    operands = _operands(case, parameters)
    dtypes |= {parameters[at].name: each.tensor.dtype for at, each in operands.items()}
    given = {**case.attrs, **(case.tiling or {})}
    variant = _variant(project, kernel, BuildVariant(tuple(dtypes.items()), settings["key"]), given)
    module = entries.kernel_module(project, kernel, variant)
    described = _parameter_layouts(project, module)
    unused = set(given) - {*SETTINGS, *(each.name for each in kernel.entry.template)}
    arguments: list[Argument] = []
    data: dict[str, Any] = {}
    for at, parameter in enumerate(parameters):
        kind = "tensor" if at in operands else purpose(parameter)
        layout = described.get({"value": at, "tiling": _POINTED}.get(kind, -2))
        if layout:
            values = _values_for(layout, parameter, given, unused)
            raw = layout.encode(values, label="tiling" if layout.members else parameter.name)
            data |= layout.decode(raw) if layout.members else {parameter.name: layout.decode(raw)}
            arguments.append(raw if kind == "value" else TilingBytes(raw))
        else:
            workspace = Workspace(settings["workspace"]) if kind == "workspace" else None
            arguments.append(operands.get(at, workspace))
    if unused:
        raise CaseError(unknown("tiling field", min(unused), [*data, *SETTINGS]))
    draft.outputs += as_outputs(case.outputs)
    draft.launches.append(Launch(kernel.entry.name, "AI_CORE"))
    tiling = source_tiling(case, f"key {settings['key']}", settings, data, "given")
    return tiling, KernelLaunch(lambda: module, settings["block_dim"], arguments)


def _operands(case: SourceCase, parameters: tuple[EntryParameter, ...]) -> dict[int, GmTensor]:
    """By the parameters' names, or else in order: inputs, then outputs."""
    tensors = gm_tensors(case.inputs, case.outputs)
    positions = {each.name: at for at, each in enumerate(parameters) if each.is_pointer}
    if not set(tensors) <= set(positions) or not tensors:
        wanted = {each.name: at for at, each in enumerate(parameters) if purpose(each) == "tensor"}
        if len(wanted) != len(tensors) or any(name in wanted for name in tensors):
            raise CaseError(f"name the kernel's tensors in inputs and outputs: {', '.join(wanted)}")
        positions = dict(zip(tensors, wanted.values(), strict=True))
    return {positions[name]: tensor for name, tensor in tensors.items()}


def _values_for(
    layout: Layout, parameter: EntryParameter, given: Mapping[str, Any], unused: set[str]
) -> Any:
    """A parameter's value under its own name, or a struct's fields under theirs."""
    names = [each.name for each in layout.members] or [parameter.name]
    if parameter.name in given and (not layout.members or parameter.name not in names):
        unused.discard(parameter.name)
        return given[parameter.name]
    values = {path: value for path, value in given.items() if path.partition(".")[0] in names}
    unused.difference_update(values)
    mentioned = {path.partition(".")[0] for path in values}
    if missing := [name for name in names if name not in mentioned]:
        raise CaseError(f"tiling needs a value for {', '.join(missing)}")
    return values


def _variant(
    project: Project, kernel: Kernel, plain: BuildVariant, given: Mapping[str, Any]
) -> BuildVariant:
    entry = kernel.entry
    if entry.template and not entries.has_key_fields(project, kernel.file):
        first = C_TYPES.get(plain.dtypes[0][1], "") if plain.dtypes else ""
        plain = replace(plain, template=tuple(_argument(p, given, first) for p in entry.template))
    if all(purpose(each) != "tiling" for each in entry.parameters):
        return plain
    texts = project.texts([kernel.file])
    for pattern in _NAMED_STRUCT:
        if names := syntax.find(pattern, *texts):
            return replace(plain, tiling_type=names[0], described=True)
    for name in project.having(r"\bBEGIN_TILING_DATA_DEF\b", project.files):
        live = syntax.code(project.files[name])
        struct = syntax.find(r"\bBEGIN_TILING_DATA_DEF\s*\(\s*(\w+)", live)[-1]
        own = "" if name in project.reached([kernel.file]) else project.staged(name)
        lines = f"{own}\nnamespace optiling {{}}\nusing namespace optiling;"
        return replace(plain, tiling_type=struct, declarations=lines, described=True)
    # Only the kernel was pasted in, so the values stand for the struct.
    names = [name for name in given if name not in SETTINGS and name.isidentifier()]
    lines = f"struct TilingData {{ {' '.join(_field(name, given[name]) for name in names)} }};"
    return replace(plain, tiling_type="TilingData", declarations=lines, described=bool(names))


def _field(name: str, value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, int | float) for item in items):
        raise CaseError(f"tiling.{name}: with no struct in the source, give a number or a list")
    kind = "uint32_t" if all(0 <= item < 2**32 for item in items) else "int64_t"
    kind = "float" if any(isinstance(item, float) for item in items) else kind
    return f"{kind} {name}[{len(items)}];" if items is value else f"{kind} {name};"


def _argument(parameter: EntryParameter, given: Mapping[str, Any], first_type: str) -> str:
    value = given.get(parameter.name)
    if parameter.type in ("typename", "class"):
        return C_TYPES.get(dtype_name(value), "void") if isinstance(value, str) else first_type
    if not isinstance(value, int):
        raise CaseError(f"tiling needs an integer for the template parameter {parameter.name}")
    return f"npu::KeyValue{{uint64_t({int(value)})}}"


def struct_layouts(project: Project, name: str | None) -> list[Layout]:
    """Of the structs that a kernel takes, which are the same for any dtype."""
    kernel = entries.lone_kernel(project, name, BuildVariant(()))
    macros = syntax.find(r"\bDTYPE_(\w+)", *project.texts([kernel.file]))
    plain = BuildVariant(tuple((each, "float32") for each in ["", *macros]))
    module = entries.kernel_module(project, kernel, _variant(project, kernel, plain, {}))
    return [each for each in _parameter_layouts(project, module).values() if each.members]


def _parameter_layouts(project: Project, module: wasm.Module) -> dict[int, Layout]:
    """Of the values that the entry takes, by their positions."""

    def describe(instance: Instance) -> None:
        instance.start()
        instance.call("npu_layouts")

    def find() -> dict[int, Layout]:
        # Its loads are watched, though no core runs.
        messages = Sandbox(module).listen(describe, step=lambda record: 0)
        found = layouts(messages)
        noted = [n for topic, _, n in messages if topic == "parameter" and len(n) == 2]
        return {at: found[layout] for at, layout in noted if layout in found}

    return project.once(("layouts", id(module)), find)
