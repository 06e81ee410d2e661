"""Tiling fields from pasted text: the vendor's logs, source code, JSON or the raw buffer."""

import ast
import operator
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

from npu_ops import ops
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.errors import MAX_TILING_VALUE, CaseError
from npu_ops.core.operator import LogFormat
from npu_ops.core.plan import Plan
from npu_ops.files.typed import bare_name, expression, naming, parse_ints, plain

MAX_LOG_CHARACTERS = 2**20

# Other names for a field, as the vendor's samples declare them.
_SYNONYMS = ("blockDim useCoreNum usedCoreNum numBlocks blockNum", "bufferNum bufferCount")
# These go by a name without case or underscores. The first is for what may say how a tensor is cut.
_LENGTH = re.compile(
    "len|num|count|cnt|size|loop|til(?:e|ing[a-z])|tail|block|blk|core|factor|split|step|row|col|elem"
    "|per|remain|rest|offset|times|iter|round|repeat|former|last|chunk|part|stride|dim|base|^n?.$"
)
_NO_LENGTH = re.compile(
    "workspace|sizeof|(?:ub|l1|l2)(?:size|bytes)|(?:type|dtype|elem)size|tilingkey"
)
_WHOLE = re.compile("total|all|input|numel|^(?:size|length|len|count|n|datanum|datasize|elements)$")
_TILES = re.compile("tiles?(?:num|count|cnt)|numtiles|loop(?:num|cnt|times)")

_NO_LOG = LogFormat()
_VENDOR_LOG = re.compile(r"tiling ?(?:data|result)", re.I)
_NOISE = re.compile(
    r"\[[A-Z]{4,7}\] ?\w+\(\d+,[^)\n]{0,80}\):[\d:.-]+|\[[\w./-]{1,200}\.\w+:\d+\]|\[tid:\d+\]"
    r"|//.*|#(?!define).*|/\*.{0,200}?\*/"
)
_KEY = re.compile(r"tiling ?_?key\"?(?: is|\s?[:=]) *(\d{1,20})", re.I)
_FIELD = re.compile(
    r"\b(?:(?:set_|Set(?=[A-Z]))(?P<set>\w+)\(|define[ \t]+(?P<macro>\w+)[ \t]"
    r"|(?P<name>[A-Za-z_]\w*+)(?:\[\])?[\"'`*]{0,2}(?:[ \t]*+(?:[:=]|is(?= \d))|\t))"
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
    others: Mapping[str, Any] = field(default_factory=dict)  # all unknown names; None if unclear
    used: frozenset[str] = frozenset()  # the names that `fields` were worked out from


def field_names(found: Plan[Any]) -> list[str]:
    """The names that this plan's case takes in its `tiling`."""
    case, data = found.case, found.tiling.data if found.tiling else {}
    return list(
        dict.fromkeys([*ops.operator(case.op).tiling_fields(case), *(case.tiling or ()), *data])
    )


def read_tiling(text: str, found: Plan[Any]) -> PastedTiling:
    """The text as a tiling of this plan's case.

    A length or a count that has no place in it is an error: without that number, the rest would
    be a tiling of ours under the user's name.
    """
    data = found.tiling.data if found.tiling else {}
    lists = [name for name, value in data.items() if isinstance(value, list | tuple)]
    known = field_names(found)
    pasted = parse_tiling(text, known, ops.operator(found.case.op).log, set(known) - set(lists))
    unplaced = [name for name in pasted.others if _is_unplaced(name, pasted, found)]
    # The vendor's log of its own tiler also prints what that tiler was given.
    by_vendor = found.tiling and found.tiling.fidelity == "vendor" and _VENDOR_LOG.search(text)
    if unplaced and not (by_vendor and len(unplaced) < len(pasted.fields)):
        names = ", ".join(unplaced[:12]) + ", ..." * (len(unplaced) > 12)
        raise CaseError(
            f"we cannot place {names:.400} in this tiling, and without that it would not be yours; "
            f"write your lengths and counts as {', '.join(known[:30])}, and leave out other lines"
        )
    return pasted


def parse_field(name: str, text: str, derived: Any) -> Any:
    """One field as it was typed. `derived` is its value otherwise, which shows its form."""
    scalars = [name] * isinstance(derived, int)
    return parse_tiling(f"{name} = {text}", [name], scalars=scalars).fields[name]


def _is_unplaced(name: str, pasted: PastedTiling, found: Plan[Any]) -> bool:
    bare, value, given = bare_name(name), pasted.others[name], pasted.fields
    if _TILES.fullmatch(bare):  # it fixes the loop, so it must agree with the lengths
        tile, block, slots = (given.get(key) for key in ("tileLength", "blockLength", "bufferNum"))
        if not (isinstance(value, int) and isinstance(tile, int)):
            return True
        return block not in [value * tile * n for n in (1, slots) if isinstance(n, int)]
    if _WHOLE.search(bare) and not re.search("small|core|til|block|tail|loop", bare):
        sizes = [prod(each.shape) for each in (*found.outputs, *found.case.inputs.values())]
        return value not in (None, *sizes)
    if name in pasted.used or _NO_LENGTH.search(bare) or not _LENGTH.search(bare):
        return False
    return not (bare in ("blocksize", "blockbytes", "alignsize") and value == BLOCK_BYTES)


def parse_tiling(
    text: str, known_names: Iterable[str], log: LogFormat = _NO_LOG, scalars: Collection[str] = ()
) -> PastedTiling:
    """The known fields in the text. Case and underscores do not matter: `TILE_LENGTH = 8 * 16`
    sets tileLength to 128. Text with none of them is an error.

    `32,128` is a list of two, except for a field among `scalars`.
    """
    if len(text) > MAX_LOG_CHARACTERS:
        raise CaseError(f"a pasted tiling is limited to {MAX_LOG_CHARACTERS:,} characters")
    if not (known := list(known_names)):
        raise CaseError("this case has no tiling fields to fill in")
    text = _NOISE.sub(" ", plain(text))
    if re.fullmatch(r"[-\d\s,\[\]\"]+", text) and (words := parse_ints(text)):
        return PastedTiling(_raw_words(words, known, log), ())
    key = _KEY.search(text)
    text = _name_numbers(_KEY.sub(" ", text), log)
    fields: dict[str, Any] = {}
    seen: dict[str, Any] = {}
    sources: dict[str, set[str]] = {}
    names = _spellings(known, log)
    for line, name, written in _assignments(text):
        place = name if name in known else names.get(bare_name(name))
        value = _value(written, seen, place is None or place in scalars)
        sources.setdefault(name, set()).update(re.findall(r"[A-Za-z_]\w*", written))
        if place is None:
            seen[name] = seen.get(name) if value is None else value
            continue
        with naming(f"line {line}"):
            if value is None:
                raise CaseError(f"{name} is {written!r:.60}; write it as an integer up to 2^48")
            if fields.setdefault(place, value) != value:
                raise CaseError(
                    f"{place} is {value} here and {fields[place]} above; paste one call's lines"
                )
        seen[name] = value
    others = {
        name: v for name, v in seen.items() if name not in known and bare_name(name) not in names
    }
    ignored = tuple(name for name, value in others.items() if value is not None)
    if not fields:
        raise CaseError(_no_field(known, ignored))
    used = seen.keys() - others.keys()
    for name in reversed(sources):
        used |= sources[name] if name in used else set()
    return PastedTiling(fields, ignored, int(key[1]) if key else None, others, frozenset(used))


def _no_field(known: list[str], ignored: tuple[str, ...]) -> str:
    names = ", ".join(known[:30])
    if not ignored:
        return f"no field of this tiling is in the text; write name = value with any of {names}"
    return (
        f"no field of this tiling is in the text (only {', '.join(ignored[:5]):.200}); "
        f"write name = value with any of {names}"
    )


def _spellings(known: list[str], log: LogFormat) -> dict[str, str]:
    own = {bare_name(name): name for name in known}
    groups = [list(map(bare_name, group.split())) for group in (*_SYNONYMS, *log.synonyms)]
    return {
        other: own[name] for group in groups for name in group if name in own for other in group
    } | own


def _name_numbers(text: str, log: LogFormat) -> str:
    for lead, listed in log.lines.items():
        names = listed.split()
        numbers = "[, ]+".join([r"(\d+)"] * len(names))
        named = "".join(rf"; {name}=\g<{at}>" for at, name in enumerate(names, 1))
        text = re.sub(f"{lead}:? *{numbers}", named, text, flags=re.I)
    return text


def _raw_words(words: tuple[int, ...], known: list[str], log: LogFormat) -> dict[str, Any]:
    structs = [names for names in map(str.split, log.structs) if set(names) <= set(known)]
    for names in structs:
        if len(names) == len(words):
            return dict(zip(names, words, strict=True))
    if structs:
        raise CaseError(
            f"this tiling's buffer has {max(map(len, structs))} words, not {len(words)}"
        )
    raise CaseError("bare numbers do not say which field each is; write name = value")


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


def _value(written: str, seen: Mapping[str, Any], is_scalar: bool) -> Any:
    """An integer, a list or C's arithmetic on the names above. None if it is anything else."""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", written) and (is_scalar or ",0" in written):
        written = written.replace(",", "")
    written = re.sub(r"(?<=\d)[uUlL]{1,3}\b", "", written).translate(str.maketrans("{}\n", "[] "))
    try:
        return _evaluate(expression(written), seen)
    except (ValueError, KeyError, ZeroDivisionError, RecursionError):
        return None


def _evaluate(node: ast.expr | None, seen: Mapping[str, Any], depth: int = 2) -> Any:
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
