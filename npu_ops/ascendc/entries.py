"""Finding a kernel's entry, and writing the lines that the vendor's build would put around it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npu_ops.ascendc import syntax, toolchain, wasm
from npu_ops.ascendc.definition import DTYPE_NUMBERS, Definition
from npu_ops.ascendc.diagnostics import Diagnostic, SourceError
from npu_ops.ascendc.layout import C_TYPES, Layout, Member
from npu_ops.ascendc.project import ROOT, Prelude, Project
from npu_ops.ascendc.syntax import Entry
from npu_ops.core.errors import CaseError
from npu_ops.core.words import unknown

_KEY_FIELDS = r"\bASCENDC_TPL_ARGS_DECL\s*\("
_KERNEL_TYPES = C_TYPES | {"int4": "AscendC::int4b_t", "complex64": "AscendC::complex64"}


class Kernel(NamedTuple):
    file: str  # the unit that holds it
    entry: Entry

    def error(self, message: str) -> SourceError:
        return SourceError(Diagnostic(self.file, self.entry.line or None, None, message))


@dataclass(frozen=True)
class BuildVariant:
    """What one build of a kernel is for."""

    dtypes: tuple[tuple[str, str], ...]  # by the tensors' names
    key: int = 0
    tiling_type: str = ""
    declarations: str = ""  # of tiling structs that the source itself lacks
    template: tuple[str, ...] | None = None  # arguments, if they do not come from the key
    described: bool = False  # whether to tell the layout of `tiling_type`


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def operator_kernel(project: Project, definition: Definition, variant: BuildVariant) -> Kernel:
    """In the file that the OpDef names, or that is named like it, or else the only one."""
    if not project.kernels:
        raise CaseError("the project has no kernel: no function is marked __global__")
    names = [_plain(name) for name in (definition.entry, definition.file, definition.name) if name]
    stems = {name: _plain(posixpath.basename(name).partition(".")[0]) for name in project.kernels}
    files = [file for name in names for file, stem in stems.items() if stem == name]

    def named(entries: list[Entry]) -> list[Entry]:
        return [each for each in entries if _plain(each.name) in names]

    files += [file for file in project.kernels if named(_entries(project, file))]
    file = (files or project.kernels)[0]
    found = named(entries := _entries(project, file)) or entries
    if len(found) != 1 or found[0].uncertain:
        found = named(entries := _entries_as_built(project, file, variant)) or entries
    if not found:
        raise CaseError(f"{file} has no __global__ function for this chip")
    return Kernel(file, found[0])


def lone_kernel(project: Project, name: str | None, variant: BuildVariant) -> Kernel:
    found: dict[str, Kernel] = {}
    for file in project.kernels:
        entries = _entries(project, file)
        plain = {each.name for each in entries if not each.uncertain}
        if len(plain) != len(entries) or not entries:
            entries = _entries_as_built(project, file, variant)
        found |= {each.name: Kernel(file, each) for each in entries if each.name not in found}
    if not found:
        raise CaseError("the source defines no __global__ function")
    if name is not None and name not in found:
        raise CaseError(unknown("kernel", name, found))
    if name is None and len(found) > 1:
        raise CaseError(f'the source has several kernels; set "kernel" to one of {list(found)}')
    return found[name or next(iter(found))]


def _entries(project: Project, file: str) -> list[Entry]:
    """Those in its headers come with no line."""
    return [
        each if name == file else each._replace(line=0)
        for name in project.reached([file])
        for each in syntax.entries(project.files[name])
    ]


def _entries_as_built(project: Project, file: str, variant: BuildVariant) -> list[Entry]:
    """After preprocessing, for an entry that stands under #if or comes from a macro."""
    before = "#undef __global__\n" + _macros(variant)

    def find() -> list[Entry]:
        text = toolchain.preprocessed(project.unit(_prelude(project, file), [file], before))
        return [each._replace(line=0) for each in syntax.entries(text)]

    return project.once(("entries", file, before), find)


def registered_type(project: Project, file: str) -> str:
    """The struct that the kernel registers for every key, if there is just one."""
    texts = project.texts([file])
    found = syntax.find(r"\bREGISTER_TILING_DEFAULT\s*\(\s*([\w:]{1,200})\s*\)", *texts)
    by_key = syntax.find(r"\bREGISTER_TILING_FOR_TILINGKEY\b", *texts)
    return found[0] if len(found) == 1 and not by_key else ""


def generated_structs(layouts: Sequence[Layout]) -> str:
    """The plain, global structs that the vendor's build makes of BEGIN_TILING_DATA_DEF."""

    def declared(member: Member) -> str:
        if member.dtype:
            extents = "".join(f"[{extent}]" for extent in member.shape)
            return f"{C_TYPES[member.dtype]} {member.name}{extents};"
        return f"alignas(8) {bare(member.type)} {member.name};"

    bodies = {bare(each.type): " ".join(map(declared, each.members)) for each in layouts}
    return "\n".join(f"struct {name} {{ {body} }};" for name, body in bodies.items())


def bare(type_name: str) -> str:
    return type_name.rpartition("::")[2]


def has_key_fields(project: Project, file: str) -> bool:
    return bool(project.having(_KEY_FIELDS, project.reached([file])))


def kernel_module(project: Project, kernel: Kernel, variant: BuildVariant) -> wasm.Module:
    """It exports `npu_block`, which takes the address of an array of the entry's arguments."""

    def build() -> wasm.Module:
        names, texts = [kernel.file], project.texts([kernel.file])
        if kernel.entry.template and variant.template is None:
            names = _with_key_fields(project, kernel)
        keyed = kernel.entry.template or syntax.find(r"\bTILING_KEY_", *texts)
        before = f"{_macros(variant, bool(keyed))}\n{variant.declarations}"
        unit = project.unit(_prelude(project, kernel.file), names, before, _caller(kernel, variant))
        return wasm.load([unit])

    return project.once((kernel, variant), build)


def _with_key_fields(project: Project, kernel: Kernel) -> list[str]:
    if has_key_fields(project, kernel.file):
        return [kernel.file]
    if others := project.having(_KEY_FIELDS, project.files):
        return [kernel.file, others[0]]
    raise kernel.error(
        f"{kernel.entry.name} is a template, but no ASCENDC_TPL_ARGS_DECL declares its key"
    )


def _prelude(project: Project, file: str) -> Prelude:
    names = [name for text in project.texts([file]) for name in syntax.includes(text)]
    return "program" if any(name.startswith("acl/") for name in names) else "kernel"


def _macros(variant: BuildVariant, keyed: bool = True) -> str:
    macros = {"TILING_KEY_VAR": f"{variant.key}UL"} if keyed else {}
    macros |= {"NPU_TILING_TYPE": variant.tiling_type} if variant.tiling_type else {}
    for name, dtype in variant.dtypes:
        if re.fullmatch(r"\w+", name, re.ASCII):
            macros[f"DTYPE_{name.upper()}"] = _KERNEL_TYPES.get(dtype, f"{dtype}_t")
            macros[f"ORIG_DTYPE_{name.upper()}"] = str(DTYPE_NUMBERS.get(dtype, -1))
            macros[f"FORMAT_{name.upper()}"] = "FORMAT_ND"
    macros.pop("FORMAT_ND", None)
    return "\n".join(f"#define {name} {value}" for name, value in macros.items())


def _caller(kernel: Kernel, variant: BuildVariant) -> str:
    entry, built = kernel.entry, "true"
    template = variant.template or ()
    if entry.template and variant.template is None:
        values = [f"npu::key_value<{i}, KEY>()" for i in range(len(entry.template))]
        built = " && ".join(f"{value}.value != npu::UNDECLARED" for value in values)
        template = tuple(
            f"typename npu::TypeOf<{value}.value>::type" if each.type in ("typename", "class")
            else value
            for each, value in zip(entry.template, values, strict=True)
        )  # fmt: skip
    name = f"{entry.qualified}<{', '.join(template)}>" if entry.template else entry.qualified
    arguments = ", ".join(f"npu::Argument<{i}>{{at[{i}]}}" for i in range(len(entry.parameters)))
    layout = "npu::Argument<-1>::noted<NPU_TILING_TYPE>" if variant.described else "0"
    key = variant.key if entry.template else 0
    place = f'#line {entry.line} "{ROOT}{kernel.file}"' if entry.line else ""
    no_kernel = f'npu_fail("key", "{key}")'
    return f"""
template <uint64_t KEY> void npu_enter(void** at) {{
{place}
    if constexpr ({built}) {name}({arguments}); else {no_kernel};
#line 1 "entry"
}}
extern "C" NPU_EXPORT(npu_block) void npu_block(void** at) {{
    (void){layout};
    npu_enter<{key}UL>(at);
}}"""


def launchers(entries: Mapping[str, Entry]) -> tuple[str, dict[str, str]]:
    """The CMake build's aclrtlaunch_NAME functions: macros that declare them, and each one's body.

    They take a struct by its address.
    """
    macros, bodies = [], {}
    for name, entry in entries.items():
        number = r"(const )?(u?int\d+_t|int|size_t|float|double|half|bool)"
        plain = [bool(re.fullmatch(number, each.type)) for each in entry.parameters]
        listed = [
            (f"{p.type if plain[i] else 'void*'} a{i}") for i, p in enumerate(entry.parameters)
        ]
        passed = [f"a{i}" if plain[i] else f"npu::Argument<{i}>{{a{i}}}" for i in range(len(plain))]
        head = (
            f'extern "C" uint32_t aclrtlaunch_{name}({", ".join(["uint32_t n, void*", *listed])})'
        )
        macros.append(f"#define NPU_LAUNCHER_{name} {head}")
        call = f"[&] {{ {entry.qualified}({', '.join(passed)}); }}"
        bodies[name] = f'{head} {{ return npu::Launch(n).of("{name}", {call})(), 0; }}'
    return "\n".join(macros), bodies
