"""Case files: one case, a list of them or one a line, in JSON as people really write it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import naming, plain
from npu_ops.planning import parse_case

MAX_NESTING = 32
MAX_ROWS = 200_000
LINE_SUFFIXES = (".jsonl", ".ndjson")

_TOO_DEEP = f"brackets are nested past the limit of {MAX_NESTING}"
_ROW_START = re.compile(r"(?<!:)\n(?=\{)")
_BETWEEN = re.compile(r"[\s,;]*")
# Comments, single quotes, bare words, tuples and trailing commas: JavaScript's and Python's habits.
_TOKENS = re.compile(
    r"""(?P<json>"(?:[^"\\\n]|\\.)*+"?)|'(?P<quoted>[^'"\n]*)'"""
    r"""|(?P<number>\+?\.?\d(?:[eE]\+|[\w.])*)|float\(["'](?P<named>[-+]?\w+)["']\)"""
    r"|(?P<comment>(?://|\#|```).*|/\*(?s:.*?)(?:\*/|\Z)|torch\.Size(?=\(\[)|^\w+ *=)"
    r"|(?P<word>[A-Za-z_][\w.]*)"
    r"|(?P<bracket>(?<=torch\.Size)\(\[[^][()]*\]\)|[()])",
    re.M,
)
_TRAILING_COMMA = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*[]}])""")
_BESIDE_BARE_POINT = re.compile(r"^(?=\.)|(?<=\.)(?!\d)")  # .5 and 1.
_WORDS = {
    **{word: word for word in ("true", "false", "null")},
    "none": "null",
    "nan": "NaN",
    "inf": "Infinity",
    "infinity": "Infinity",
}


@dataclass(frozen=True)
class Row:
    """One entry of a case file. A bad one fails when its case is asked for, and no sooner."""

    line: int
    where: str  # "line 7", or "case 3" within a list
    data: Any = None
    problem: str = ""

    @property
    def id(self) -> Any:
        return self.data.get("id") if isinstance(self.data, dict) else None

    def case(self) -> Case:
        if self.problem:
            raise CaseError(self.problem)
        wrapped = isinstance(self.data, dict) and "case" in self.data and "op" not in self.data
        data = self.data["case"] if wrapped else self.data
        if isinstance(data, dict) and isinstance(data.get("op"), str):
            data = data | {"op": data["op"].strip().lower()}
        with naming(self.where):
            return parse_case(data)


def parse_case_text(text: str) -> Case:
    """The one case in this text."""
    found = rows(text)
    case = next(found).case()
    if extra := next(found, None):
        raise CaseError(extra.problem or f"{extra.where}: a second case, where one is expected")
    return case


def has_lines(path: str | Path) -> bool:
    """Whether the file's name promises one case a line."""
    return str(path).lower().endswith(LINE_SUFFIXES)


def rows(text: str, by_line: bool = False) -> Iterator[Row]:
    """At least one row. With `by_line`, a line that cannot be read costs only its own."""
    read = _line_rows if by_line else _chunk_rows
    found = (row for line, chunk in _chunks(plain(text)) for row in read(line, chunk))
    number = 0
    for number, row in enumerate(found, 1):
        if number > MAX_ROWS:
            raise CaseError(f"more than the limit of {MAX_ROWS:,} cases in one file")
        yield row
    if not number:
        yield Row(1, "line 1", problem='there is no case here; one starts like {"op": "pad", ...')


def _chunks(text: str) -> Iterator[tuple[int, str]]:
    """Pieces that are read on their own, with their first lines: a row starts at the margin."""
    line, start = 1, 0
    if not re.match(r"(?:\s|(?://|#|```).*)*+(?:\[|\{\s*\n[\"'])", text):  # a list, or unindented
        for match in _ROW_START.finditer(text):
            yield line, text[start : match.end()]
            line, start = line + text.count("\n", start, match.end()), match.end()
    yield line, text[start:]


def _line_rows(line: int, chunk: str) -> Iterable[Row]:
    found = _chunk_rows(line, chunk)
    if not found or not found[0].problem:
        return found
    lines = enumerate(chunk.split("\n"), line)
    return (row for number, text in lines if text for row in _chunk_rows(number, text))


def _chunk_rows(line: int, chunk: str) -> list[Row]:
    try:
        try:
            return list(islice(_documents(line, chunk), MAX_ROWS + 1))
        except json.JSONDecodeError:
            return list(islice(_documents(line, _as_json(chunk)), MAX_ROWS + 1))
    except json.JSONDecodeError as error:
        problem = _syntax_problem(line, error)
    except RecursionError:
        problem = f"line {line}: {_TOO_DEEP}"
    except CaseError as error:
        problem = f"line {line}: {error}"
    except ValueError:
        problem = f"line {line}: a number has too many digits"
    return [Row(line, f"line {line}", problem=problem)]


def _syntax_problem(line: int, error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos], error.doc[error.pos :].strip()
    if not rest:
        last = line + before.rstrip().count("\n")
        return f"line {last}: the case ends before its brackets are closed"
    # The decoder's messages are made to be followed by a place.
    place = f"{error.msg}: {rest.splitlines()[0][:30]!r}"
    return f"line {line + error.lineno - 1}: not JSON. {place}"


def _documents(line: int, text: str) -> Iterator[Row]:
    start = stop = 0
    while (gap := _BETWEEN.match(text, stop)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        data, stop = _DECODER.raw_decode(text, start)
        check_nesting(data)
        if isinstance(data, list):
            yield from (Row(line, f"case {i}", item) for i, item in enumerate(data, 1))
        elif isinstance(data, dict):
            yield Row(line, f"line {line}", data)
        else:
            raise json.JSONDecodeError("Expecting '{'", text, start)


def _as_json(text: str) -> str:
    """Strict JSON with the same lines."""
    return _TRAILING_COMMA.sub(lambda match: match[1] or "", _TOKENS.sub(_token_as_json, text))


def _token_as_json(match: re.Match[str]) -> str:
    token = match[0]
    match match.lastgroup:
        case "quoted":
            return f'"{match["quoted"]}"'
        case "comment":
            return "\n" * token.count("\n")
        case "number":
            return _BESIDE_BARE_POINT.sub("0", token.lstrip("+"))
        case "named":
            return _as_json(match["named"].lstrip("+"))
        case "word":
            return _WORDS.get(token.lower().rpartition(".")[2], f'"{token}"')
        case "bracket":
            return {"(": "[", ")": "]"}.get(token, token[1:-1])
    return token


def check_nesting(data: Any) -> None:
    level = [data]
    for _ in range(MAX_NESTING + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise CaseError(_TOO_DEEP)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise CaseError(f"the key {key!r:.60} is given twice, with different values")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)
