"""What a source expects, before there is a case for it."""

from collections.abc import Mapping
from typing import Any

from npu_ops.ascendc import alone, entries, host
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import Definition, TensorDef
from npu_ops.ascendc.diagnostics import Diagnostic, SourceError
from npu_ops.ascendc.layout import Layout
from npu_ops.ascendc.project import Form, Project, project_of
from npu_ops.ascendc.sandbox import Crash
from npu_ops.core.errors import CaseError

Files = Mapping[str, str]


def _project(files: Files, defines: Mapping[str, Any]) -> Project:
    case = SourceCase.parse({"op": "ascendc", "files": files, "defines": defines})
    return project_of(case.files, case.defines)


def _host(project: Project) -> host.Host:
    try:
        return host.host_of(project)
    except Crash as crash:
        file, line, column = crash.site or (None, None, None)
        raise SourceError(Diagnostic(file, line, column, crash.message)) from None


def form(files: Files) -> Form:
    """An "operator" project, a "kernel" alone, or a "program" with its own main()."""
    return _project(files, {}).form


def describe(
    files: Files, kernel: str | None = None, defines: Mapping[str, Any] = {}
) -> Definition:
    """The tensors, dtype combinations and attributes that the OpDef declares.

    A kernel alone does not say which of its tensors it writes, so the last is taken for the output.
    A program has no tensors.
    """
    project = _project(files, defines)
    if project.form == "operator":
        return host.chosen(_host(project), kernel)
    if project.form == "program":
        return Definition("main")
    entry = entries.lone_kernel(project, kernel, entries.BuildVariant(())).entry
    tensors = tuple(TensorDef(p.name) for p in entry.parameters if alone.purpose(p) == "tensor")
    return Definition(entry.name, tensors[:-1], tensors[-1:])


def tiling_layout(
    files: Files, kernel: str | None = None, defines: Mapping[str, Any] = {}
) -> Layout:
    """The tiling struct: its fields with their offsets, `decode(bytes)` and `encode(values)`.

    Where a tiler fills different structs for different calls, this is the kernel's default one.
    """
    project = _project(files, defines)
    if project.form != "operator":
        found = alone.struct_layouts(project, kernel)
    else:
        code = _host(project)
        name = host.chosen(code, kernel).name
        wanted = [entries.registered_type(project, file) for file in project.kernels]
        found = sorted(
            (each for each in [*code.generated[::-1], *code.layouts.values()] if each.members),
            key=lambda each: (
                entries.bare(each.type) not in map(entries.bare, wanted),
                not entries.bare(each.type).startswith(name),
            ),
        )
    if not found:
        raise CaseError("the source has no tiling struct that we can find")
    return found[0]


def decode_tiling(files: Files, data: bytes, kernel: str | None = None) -> dict[str, Any]:
    """The fields in raw tiling bytes, as from a log, as far as the bytes reach."""
    layout = tiling_layout(files, kernel)
    whole = [each for each in layout.members if each.end <= len(data)]
    return {each.name: each.decode(data) for each in whole}
