"""The little that we read from C++ text ourselves. Every pattern takes linear time."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"//(?:\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z)"
    r"""|"(?:\\.|[^"\\\n])*+"?|(?<!\w)'(?:\\.|[^'\\\n]){1,8}'""",
    re.DOTALL,
)
_INCLUDE = re.compile(r'^[ \t]*+#[ \t]*+include[ \t]*+(?:["<]([^">\n]{1,500})[">]|(?=\w))', re.M)
_ENTRY = re.compile(r"\b__global__\b[^;{}]{0,200}?\bvoid\s+(?:__\w+__\s+)*+(\w++)\s*+\(")
_BRACE = re.compile(r"\bnamespace\s++([\w:]++)\s*+\{|[{}]")
_TEMPLATE = re.compile(r"\btemplate\s*+<([^;{}]*)>[^;{}<>]*+\Z")
_C_LINKAGE = re.compile(r'\bextern\s*+"[C ]"(?=(?:\s++__\w++){0,3}?\s++__global__\b)')
_PROTOTYPE = re.compile(
    r"^[ \t]*+REG_OP\s*+\((?:(?!REG_OP)[^;#])*?_FACTORY_REG\s*+\(\s*+\w++\s*+\)", re.M
)
_LAUNCH = re.compile(
    r"(?<![\w:#])((?:::)?\w[\w:#]*+)(\s*+<(?!<)[^;{}]{0,500}?>)?(\s*+)<<<([^;{}]{0,500}?)>>>(?=\s*\()"
)


class EntryParameter(NamedTuple):
    name: str
    type: str

    @property
    def is_pointer(self) -> bool:
        return "*" in self.type or "GM_ADDR" in self.type


class Entry(NamedTuple):
    """The definition of a `__global__` function."""

    name: str
    line: int
    parameters: tuple[EntryParameter, ...]
    template: tuple[EntryParameter, ...]
    scope: str  # its namespaces, as "a::b::"
    uncertain: bool  # it may read otherwise after preprocessing

    @property
    def qualified(self) -> str:
        return f"::{self.scope}{self.name}"


@lru_cache(maxsize=256)
def code(text: str) -> str:
    """The text with comments and the insides of strings blanked out, and all else in place."""

    def blank(match: re.Match[str]) -> str:
        return re.sub(r"[^\n]" if match[0][0] == "/" else r'[^\n"]', " ", match[0])

    return _NOT_CODE.sub(blank, text)


def _includes(text: str) -> Iterator[re.Match[str]]:
    live = code(text)
    return (each for each in _INCLUDE.finditer(text) if "#" in live[each.start() : each.end()])


@lru_cache(maxsize=256)
def includes(text: str) -> tuple[str, ...]:
    """The names that it includes, whatever the conditions; "" for a name that a macro gives."""
    return tuple(each[1] or "" for each in _includes(text))


def with_includes(text: str, replacement: Callable[[str], str | None]) -> str:
    """Each #include is replaced by the one line that `replacement` gives for its name, if any."""
    return _edited(
        text,
        [
            (each.start(), each.end(), line)
            for each in _includes(text)
            if each[1] and (line := replacement(each[1])) is not None
        ],
    )


@lru_cache(maxsize=256)
def as_cpp(text: str) -> str:
    """Launches become calls, on the same lines. Entries lose their C linkage, as one may be
    called `exp` or `abs`. An operator's prototype is for the graph engine, and goes."""
    live = code(text)
    dropped = [*_C_LINKAGE.finditer(live), *_PROTOTYPE.finditer(live)]
    edits = [(*each.span(), re.sub(r"\S", " ", each[0])) for each in dropped]
    for each in _LAUNCH.finditer(live) if "<<<" in live else ():
        name, template, gap, configuration = each.groups("")
        call = f"[&](auto... npu_arguments) {{ {name}{template}(npu_arguments...); }}"
        launch = f'npu::Launch({configuration}){gap}.of("{name}", {call})'
        edits.append((*each.span(), launch))
    return _edited(text, sorted(edits))


def with_array_cleared(text: str, line: int) -> str:
    """On that line, `int a[n] = {};` becomes a declaration and a memset."""
    lines, cleared = text.split("\n"), r"\1\2; memset(\1, 0, sizeof \1);"
    pattern = r"\b(\w++)(\[[^;=]{1,99}\])\s*+=\s*+\{\s*+0?\s*+\};"
    lines[line - 1 : line] = [re.sub(pattern, cleared, each) for each in lines[line - 1 : line]]
    return "\n".join(lines)


def _edited(text: str, edits: list[tuple[int, int, str]]) -> str:
    pieces, end = [], 0
    for start, stop, new in edits:
        pieces += [text[end:start], new]
        end = stop
    return "".join([*pieces, text[end:]])


@lru_cache(maxsize=256)
def entries(text: str) -> tuple[Entry, ...]:
    live, found, line, counted = code(text), [], 1, 0
    scopes = [""]  # at each depth of braces
    for each in _ENTRY.finditer(live):
        for brace in _BRACE.finditer(live, counted, each.start(1)):
            if brace[0] != "}":
                scopes.append((scopes[-1] + brace[1] + "::")[:500] if brace[1] else scopes[-1])
            elif len(scopes) > 1:
                scopes.pop()
        line, counted = line + live.count("\n", counted, each.start(1)), each.start(1)
        rest = re.compile(r"([^;{}]{0,4000})\)[\s\\]*+\{").match(live, each.end())
        if rest:
            template = _TEMPLATE.search(live[max(each.start() - 2000, 0) : each.start()])
            parameters = _parameters(rest[1]), _parameters(template[1]) if template else ()
            head = f"{template[0] if template else ''}{each[0]}{rest[1]}"
            uncertain = "#" in head or bool(scopes[-1])  # an #if can unbalance the braces
            found.append(Entry(each[1], line, *parameters, scopes[-1], uncertain))
    return tuple(found)


def _parameters(text: str) -> tuple[EntryParameter, ...]:
    pieces, depth = [""], 0
    for letter in text:
        depth += (letter in "<(") - (letter in ">)")
        if letter == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += letter
    found = []
    for piece in pieces:
        declaration = " ".join(piece.partition("=")[0].replace("\\", " ").split())
        if named := re.fullmatch(r"(.*[ *&>])(\w+)", declaration):
            found.append(EntryParameter(named[2], named[1].strip()))
        elif declaration not in ("", "void"):
            found.append(EntryParameter("", declaration))
    return tuple(found)


def find(pattern: str, *texts: str) -> list[str]:
    """The distinct matches of a pattern in the code of some files, in order."""
    return list(dict.fromkeys(each for text in texts for each in re.findall(pattern, code(text))))


def line_numbers(pattern: str, text: str) -> list[int]:
    """The numbers of the lines whose code has a match."""
    lines = enumerate(code(text).split("\n"), 1)
    return [number for number, line in lines if re.search(pattern, line)]
