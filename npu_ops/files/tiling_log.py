"""Tiling fields from pasted text: the vendor's logs, source code, JSON or the raw buffer."""

import ast
import operator
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from npu_ops import ops
from npu_ops.core.errors import MAX_TILING_VALUE, CaseError
from npu_ops.core.plan import Plan
from npu_ops.files.typed import naming, parse_ints, plain
from npu_ops.ops.pool.box_tilers import PREFIXES
from npu_ops.ops.pool.planner import TEMPLATES

MAX_LOG_CHARACTERS = 2**20

# AdaptiveMaxPool3d's tiling struct. Its fields are all 64 bits wide, so a word is a field.
_POOL_STRUCTS = {template.name: template.fields.split() for template in TEMPLATES}
_BIG_POOL, _SMALL_POOL = _POOL_STRUCTS["big_pool"], _POOL_STRUCTS["small_pool"]
# Other names for a field, as logs print them and as the vendor's samples declare them.
_SYNONYMS = (
    ("hi", "hin", "orghi"),
    ("wi", "win", "orgwi"),
    ("di", "din", "orgdi"),
    ("cin", "orgci"),
    ("cout", "orgco"),
    ("dout", "orgdo"),
    ("hout", "orgho"),
    ("wout", "orgwo"),
    ("blockdim", "usecorenum", "numblocks"),
)

_NOISE = re.compile(
    r"\[[A-Z]{4,7}\] ?\w+\(\d+,[^)\n]{0,80}\):[\d:.-]+|\[[\w./-]{1,200}\.\w+:\d+\]|\[tid:\d+\]"
    r"|//.*|#(?!define).*|/\*.{0,200}?\*/"
)
_POOL_FACTORS = re.compile(r"(ub|multi core) factor:? *" + r"[, ]+".join([r"(\d+)"] * 4), re.I)
_KEY = re.compile(r"tiling ?_?key\"?(?: is|\s?[:=]) *(\d{1,20})", re.I)
_FIELD = re.compile(
    r"\b(?:(?:set_|Set(?=[A-Z]))(?P<set>\w+)\(|define[ \t]+(?P<macro>\w+)[ \t]"
    r"|(?P<name>[A-Za-z_]\w*+)[\"'`*]{0,2}(?:[ \t]*+(?:[:=]|is(?= \d))|\t))"
)
_LIST = re.compile(r"[\s\"']*+([\[{(][-+\d\s,\[\]{}()]*)")
_VALUE = re.compile(r"[ \t\"']*+((?:[^,;\n\"'\]}]|, ?(?=-?\d))*)")
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,  # as C divides integers
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class PastedTiling:
    fields: dict[str, Any]  # by the known names, ready to be a case's `tiling`
    ignored: tuple[str, ...]  # names that had a value but are not known
    key: int | None = None  # the tiling key, which travels outside the tiling data


def field_names(found: Plan[Any]) -> list[str]:
    """The names that this plan's case takes in its `tiling`."""
    case, data = found.case, found.tiling.data if found.tiling else {}
    return list(
        dict.fromkeys([*ops.operator(case.op).tiling_fields(case), *(case.tiling or ()), *data])
    )


def parse_tiling(text: str, known_names: Iterable[str]) -> PastedTiling:
    """The known fields in the text. Case and underscores do not matter: `TILE_LENGTH = 8 * 16`
    sets tileLength to 128. Text with none of them is an error."""
    if len(text) > MAX_LOG_CHARACTERS:
        raise CaseError(f"a pasted tiling is limited to {MAX_LOG_CHARACTERS:,} characters")
    if not (known := list(known_names)):
        raise CaseError("this case has no tiling fields to fill in")
    text = _NOISE.sub(" ", plain(text))
    if re.fullmatch(r"[-\d\s,\[\]\"]+", text) and (words := parse_ints(text)):
        return PastedTiling(_raw_words(words, known), ())
    key = _KEY.search(text)
    text = _POOL_FACTORS.sub(_name_factors, _KEY.sub(" ", text))
    fields: dict[str, Any] = {}
    seen: dict[str, Any] = {}
    names = _spellings(known)
    for line, name, written in _assignments(text):
        field = name if name in known else names.get(_bare(name))
        value = _value(written, seen)
        if field is None:
            seen |= {} if value is None else {name: value}
            continue
        with naming(f"line {line}"):
            if value is None:
                raise CaseError(f"{name} is {written!r:.60}; write it as an integer up to 2^48")
            if fields.setdefault(field, value) != value:
                raise CaseError(
                    f"{field} is {value} here and {fields[field]} above; paste one call's lines"
                )
        seen[name] = value
    ignored = tuple(name for name in seen if name not in known and _bare(name) not in names)
    if not fields:
        others = f" (only {', '.join(ignored[:5]):.200})" if ignored else ""
        raise CaseError(
            f"no field of this tiling is in the text{others}; "
            f"write name = value with any of {', '.join(known[:30])}"
        )
    return PastedTiling(fields, ignored, int(key[1]) if key else None)


def _bare(name: str) -> str:
    return name.replace("_", "").lower()


def _spellings(known: list[str]) -> dict[str, str]:
    own = {_bare(name): name for name in known}
    return {
        other: own[name] for group in _SYNONYMS for name in group if name in own for other in group
    } | own


def _name_factors(match: re.Match[str]) -> str:
    part = "Factor" if match[1].lower() == "ub" else "Outer"
    return "".join(f"; {n}{part}={v}" for n, v in zip(PREFIXES, match.groups()[1:], strict=True))


def _raw_words(words: tuple[int, ...], known: list[str]) -> dict[str, Any]:
    structs = [names for names in (_BIG_POOL, _SMALL_POOL) if set(names) <= set(known)]
    for names in structs:
        if len(names) == len(words):
            return dict(zip(names, words, strict=True))
    if structs:
        raise CaseError(f"this tiling's buffer has {len(structs[-1])} words, not {len(words)}")
    raise CaseError("bare numbers can be read only as a pooling buffer; write name = value")


def _assignments(text: str) -> Iterator[tuple[int, str, str]]:
    """Each name with its line and the text of its value."""
    matches = list(_FIELD.finditer(text))
    line, counted = 1, 0
    for match, stop in zip(matches, [m.start() for m in matches[1:]] + [len(text)], strict=False):
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        rest = text[match.end() : stop]
        listed = _LIST.match(rest)
        written = listed if listed and "," in listed[1] else _VALUE.match(rest)
        name = match["set"] or match["macro"] or match["name"]
        yield line, name, _balanced(written[1] if written else "").strip(" \t\n,.`*|")


def _balanced(text: str) -> str:
    """Up to the first bracket that closes something opened earlier."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "[{(") - (character in "]})")
        if depth < 0:
            return text[:at]
    return text


def _value(written: str, seen: Mapping[str, Any]) -> Any:
    """An integer, a list or C's arithmetic on the names above. None if it is anything else."""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", written):
        written = written.replace(",", "")
    written = re.sub(r"(?<=\d)[uUlL]{1,3}\b", "", written).translate(str.maketrans("{}\n", "[] "))
    try:
        with warnings.catch_warnings(action="ignore"):
            return _evaluate(ast.parse(written, mode="eval").body, seen)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError, MemoryError):
        return None


def _evaluate(node: ast.expr, seen: Mapping[str, Any], depth: int = 2) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items) if depth:
            return [_evaluate(item, seen, depth - 1) for item in items]
        case ast.Constant(int() | float() as number) if number % 1 == 0:
            value = int(number)
        case ast.Name(name) if isinstance(seen[name], int):
            value = seen[name]
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            value = _evaluate(operand, seen, 0) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, how, right):
            value = _ARITHMETIC[type(how)](_evaluate(left, seen, 0), _evaluate(right, seen, 0))
        case _:
            raise ValueError(node)
    if abs(value) > MAX_TILING_VALUE:
        raise ValueError(value)
    return value
