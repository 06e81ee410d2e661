"""Tensors in text: plain numbers, tables, and what numpy and PyTorch print."""

import re
from dataclasses import replace
from math import prod

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.files import dumps, numerals
from npu_ops.files.numerals import is_number, words_of
from npu_ops.files.stored import Stored
from npu_ops.files.typed import plain

MAX_HEADING_LINES = 8

# A pattern is searched for only in text that has one of its characters, which saves most searches.
_DECORATIONS = {
    r"#(?![A-Z/]{3,6}[!?0]|N/A).*": "#",
    r"```.*": "`",
    r"\A\s*+\w+ ?=": "=",
    r"^\|[-:| ]*-[-:| ]*$": "|",
    r"\b(?=[A-Za-z_])(?:\w{1,9}\.)?(?:tensor|array|(?:b?float|u?int)\d{1,2})\(": "(",
    r",\s*+(?:(?:dtype|device|grad_fn|requires_grad)=[^,)\n]*|(?:shape|size)=\([\d, ]*\))": "=",
}
_MISSING = "a number is missing beside a separator"
_COMMA = "write decimals with a point, not a comma, and no thousands separators"
_AMBIGUITIES = (  # a line's start is the line end before it
    (r"[\n,;][ \t]*+[,;][ \t]*+[^\s,;]", ",;", _MISSING),
    (
        r"\((?<![^\s,;\"]\()[\d.]++\)",
        "(",
        "is that negative? Write it with a minus, or without brackets",
    ),
    (r"[\n;\t\"]-?\d++,\d++[;\t]-?\d++,\d", ";\t", _COMMA),
    (r"\"-?[\d.]++,[\d.]++\"(?=[,;\t])|[,;\t]\"-?[\d.]++,\d", '"', _COMMA),
)
_UNEVEN = "the rows differ in length, or a bracket is missing"
_LINE = re.compile(r"[\s,;\"]*+(.*)")
_BRACES = str.maketrans("{}", "[]")


def printed(text: str) -> list[Stored]:
    text = plain(text)
    if dumped := dumps.dumps(text):
        return dumped
    numerals.check_count(text)
    for pattern, sign in _DECORATIONS.items():
        text = re.sub(pattern, " ", text, flags=re.M) if sign in text else text
    text, headings = _without_headings(text)
    # A data frame leaves the corner above its row numbers empty.
    text, corner = re.subn(r"\A(\s*+)(?:\"\")?[,;](?=\"?0\b)", r"\1", text)
    words = words_of(text)
    if not words:
        raise CaseError("there are no numbers in the text")
    _check_unambiguous(f"\n{text}")
    values = numerals.values_of(words)
    remarks = tuple(f"The line {heading!r:.60} was read as a heading." for heading in headings)
    text = text.translate(_BRACES)
    if re.match(r"[\s(\"]*+\[(?![^][\n]*\][\s,]*\[)", text):
        return [_stored(words, values, _nesting(text, len(words)), remarks)]
    found = _table(text, words, values, remarks)
    if corner and not found.remarks:
        raise CaseError(f"line 1: {_MISSING}")
    return [found]


def _check_unambiguous(text: str) -> None:
    for pattern, signs, cause in _AMBIGUITIES:
        if any(sign in text for sign in signs) and (match := re.search(pattern, text)):
            line = text.count("\n", 0, match.start() + 1)
            raise CaseError(f"line {line}, {match[0].strip()!r:.40}: {cause}")


def _without_headings(text: str) -> tuple[str, list[str]]:
    """Blank the first lines, as long as they are more words than numbers."""
    headings: list[str] = []
    start = 0
    while len(headings) < MAX_HEADING_LINES and (line := _LINE.match(text, start)):
        words = words_of(line[1][:4096])
        names = [word for word in words if word[0].isalpha() and not is_number(word)]
        if not names or names[0] != words[0] or 2 * sum(map(is_number, words)) > len(words):
            break
        headings.append(line[1].strip())
        start = line.end()
    if not start or not re.search(r"\d", text[start:]):
        return text, []
    return "\n" * text.count("\n", 0, start) + text[start:], headings


def _stored(
    words: list[str], values: Array, shape: tuple[int, ...], remarks: tuple[str, ...]
) -> Stored:
    def digits() -> numerals.Digits:
        return numerals.Digits(*(d.reshape(shape) for d in numerals.digits_of(words, values)))

    in_hex = all(map(numerals.is_hex, words))
    load = values.reshape(shape).view
    return Stored("", shape, None, load, digits=digits, in_hex=in_hex, remarks=remarks)


def _table(text: str, words: list[str], values: Array, remarks: tuple[str, ...]) -> Stored:
    """Lines of equal length are rows. Numbers that only count the rows or columns are not data."""
    top, *lengths = filter(None, map(len, map(str.split, numerals.spaced(text).split("\n"))))
    if len(set(lengths)) != 1 or lengths[0] not in (top, top + 1):
        return _stored(words, values, (len(words),), remarks)
    rows, columns = len(lengths), lengths[0]
    heading = (*remarks, "The first line numbers the columns, and was left out.")
    counts_columns = _counts(words[:top], 0)
    if columns > top:
        if not (counts_columns and _counts(words[top::columns], 0)):
            return _stored(words, values, (len(words),), remarks)
        return _without_row_numbers(words[top:], values[top:], columns, heading)
    whole = replace(_stored(words, values, (rows + 1, columns), remarks), is_table=True)
    floats = counts_columns and not any(word.lstrip("-").isdecimal() for word in words[top:])
    if floats or (counts_columns and columns > 1):
        body = replace(_stored(words[top:], values[top:], (rows, columns), heading), is_table=True)
        return body if floats and columns > 1 else replace(whole, otherwise=body)
    if remarks and columns > 1 and any(_counts(words[::columns], first) for first in (0, 1)):
        return replace(whole, otherwise=_without_row_numbers(words, values, columns, remarks))
    return whole


def _counts(words: list[str], first: int) -> bool:
    return all(word == str(number) for number, word in enumerate(words, first))


def _without_row_numbers(
    words: list[str], values: Array, columns: int, remarks: tuple[str, ...]
) -> Stored:
    kept = [word for at, word in enumerate(words) if at % columns]
    table = np.ascontiguousarray(values.reshape(-1, columns)[:, 1:])
    remarks += ("The first column numbers the rows, and was left out.",)
    return replace(_stored(kept, table.reshape(-1), table.shape, remarks), is_table=True)


def _nesting(text: str, count: int) -> tuple[int, ...]:
    """The shape that regular brackets give."""
    if text.count("[") > MAX_RANK * count:
        raise CaseError(_UNEVEN)
    others = bytes(set(range(256)) - set(b"[]"))
    brackets = text.encode(errors="replace").translate(None, others).decode()
    rank = len(brackets) - len(brackets.lstrip("["))
    if not 2 <= rank <= MAX_RANK:
        return (count,)
    shape: list[int] = []
    for depth in range(1, rank):  # the first run of n closing brackets ends the first such list
        first = brackets[: brackets.find("]" * (depth + 1)) + depth + 1]
        shape.insert(0, first.count("[]") // max(prod(shape), 1))
    rows = {len(words_of(row[1])) for row in re.finditer(r"\[([^][]*)\]", text)}
    if len(rows) != 1 or prod(shape) * max(rows) != count:
        raise CaseError(_UNEVEN)
    return (*shape, *rows)
