"""From the compiler's words to an error at the user's line, which says whose fault it is."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from npu_ops.ascendc import syntax
from npu_ops.ascendc.project import ROOT
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Site

SHOWN = 5

_LINE = re.compile(r"^(.+?):(\d+):(\d+): (error|fatal error|note): (.*)$", re.M)
_UNKNOWN = re.compile(
    r"(?:undeclared identifier|no (?:member|type|template) named|unknown type name"
    r"|undeclared template) '(\w+)'(?: in (?:namespace )?'([\w:]*))?"
)
_OUR_SCOPES = ("AscendC", "ge", "gert", "fe", "Ops", "platform_ascendc", "ops::Op", "optiling")
_GAP = "we do not provide {name} yet; the gap is ours, not a mistake in your source"
_UNSUPPORTED = {
    "cube": "{name} is cube code, which is not supported yet; only vector kernels run here",
    "SIMT": "{name} is SIMT code, which is not supported yet; only vector kernels run here",
    "register-level": "{name} is register-level code, which is not supported yet",
}
_PERHAPS_OUR_NAME = "{words} (if the vendor's headers have it, the gap is ours)"
_PERHAPS_OUR_FORM = "{words} (if the vendor's compiler takes this call, the gap is ours)"


class Diagnostic(NamedTuple):
    file: str | None
    line: int | None
    column: int | None
    message: str
    kind: str = "error"  # or "gap" for an API that we lack, or "unsupported"

    def __str__(self) -> str:
        place = ":".join(str(part) for part in self[:3] if part)
        return f"{place}: {self.message}" if place else self.message


class SourceError(CaseError):
    """Source that we cannot compile or run. `diagnostics` has each place, for an editor."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics[:SHOWN]))


@cache
def _vendor_names() -> dict[str, re.Pattern[str]]:
    """By kind. The file has a heading for each, and then names or patterns."""
    text = Path(__file__).with_name("vendor_names.txt").read_text()
    parts = re.split(r"^\[(.+)\]$", text, flags=re.M)[1:]
    return {
        k: re.compile("|".join(v.split())) for k, v in zip(parts[::2], parts[1::2], strict=True)
    }


@cache
def _kernel_names() -> set[str]:
    """The classes and functions that we do provide, though only to kernels."""
    texts = [p.read_text("utf-8") for p in Path(__file__).parent.glob("headers/kernel/*")]
    return set(syntax.find(r"\b(?:class|struct|void) (\w+)", *texts))


def _about_name(name: str) -> tuple[str, str] | None:
    """The message and kind for a name of the vendor's that we lack."""
    for kind, names in _vendor_names().items():
        if names.fullmatch(name):
            if kind == "vector":
                return _GAP.format(name=name), "gap"
            name = re.sub(r"NPU_CUBES_(\d+)", r"__mix__(\1, ...)", name)  # as its macro leaves it
            return _UNSUPPORTED[kind].format(name=name), "unsupported"
    return None


def compile_error(words: str, files: Mapping[str, str]) -> SourceError:
    errors: list[list[re.Match[str]]] = []
    for each in _LINE.finditer(words):
        if each[4] != "note":
            errors.append([each])
        elif errors:
            errors[-1].append(each)
    found = list(dict.fromkeys(_diagnostic(error, files) for error in errors))
    # Whatever else the compiler says then follows from these.
    for kind in ("unsupported", "gap"):
        first: dict[str, Diagnostic] = {}
        for diagnostic in (each for each in found if each.kind == kind):
            first.setdefault(diagnostic.message, diagnostic)
        if first:
            return SourceError(*first.values())
    return SourceError(*found or [Diagnostic(None, None, None, words.strip()[:500])])


def _diagnostic(error: list[re.Match[str]], files: Mapping[str, str]) -> Diagnostic:
    message, kind = error[0][5].replace(ROOT, "")[:500], "error"
    unknown = _UNKNOWN.search(message)
    name, scope = unknown.groups("") if unknown else ("", "")
    # The name may be a member that the user's own class lacks, or just want its namespace.
    theirs = (scope and not scope.startswith(_OUR_SCOPES)) or re.search(
        rf"mean '.*\b{name}'", message
    )
    ours_too = not scope and name in _kernel_names()
    if name and not theirs and not ours_too and (ours := _about_name(name)):
        message, kind = ours
    elif scope and not theirs:
        message = _PERHAPS_OUR_NAME.format(words=message)
    elif message.startswith("no matching") and any(n[1].startswith("/npu/") for n in error[1:]):
        message = _PERHAPS_OUR_FORM.format(words=message)
    for each in error:
        if (file := each[1].removeprefix(ROOT)) in files:
            return Diagnostic(file, int(each[2]), int(each[3]), message, kind)
    return Diagnostic(None, None, None, message, kind)


def assembly_error(files: Mapping[str, str]) -> SourceError:
    message = "inline assembly cannot run here"
    for name, text in files.items():
        for line in syntax.line_numbers(r"\b(?:asm|__asm(?:__)?|__builtin_wasm\w+)\b", text)[:1]:
            return SourceError(Diagnostic(name, line, None, message, "unsupported"))
    return SourceError(Diagnostic(None, None, None, message, "unsupported"))


def undefined_error(symbol: str, site: Site | None) -> SourceError:
    """For a call, at run time, of a function that nothing defines."""
    name = symbol
    if symbol.startswith("_Z"):
        rest, parts = symbol[2:].lstrip("NKSt"), list[str]()
        while size := re.match(r"\d+", rest):
            end = size.end() + int(size[0])
            rest, parts = rest[end:], [*parts, rest[size.end() : end]]
        name = "::".join(parts) or symbol
    message = f"{name} is called here, but neither your source nor our sandbox defines it"
    if symbol == "__cxa_allocate_exception":
        message = "the code throws an exception here, and we cannot run its handlers"
    return SourceError(Diagnostic(*site or (None, None, None), *_about_name(name) or (message,)))


def link_error(words: str) -> SourceError:
    problems = re.findall(
        r"^(?:wasm-ld: error: (?:\S+[0-9a-f]{40}: )?)?(.*error: .*|(?<=: ).*)", words, re.M
    ) or [words.strip()]
    messages = dict.fromkeys(f"the build failed: {problem[:300]}" for problem in problems)
    return SourceError(*(Diagnostic(None, None, None, message) for message in messages))
