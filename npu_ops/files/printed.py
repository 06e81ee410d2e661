"""Tensors in text: plain numbers, what numpy and PyTorch print, and the kernel's DumpTensor."""

import re
from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from npu_ops.core.arrays import Array, cast, numbers
from npu_ops.core.dtypes import dtype_name, is_float
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.files.stored import MAX_TENSORS, Stored
from npu_ops.files.typed import naming, plain

MAX_PRINTED_NUMBERS = 2**22
# Printing moves a value by up to half of the sixth decimal, and rounding it back as much again.
DUMP_ATOL = 1e-6

_DUMP_HEADER = re.compile(
    r"DumpTensor: *desc *=((?:shape is \[|[^[\n])*+)|DumpHead: *([\w-]{1,20})"
)
_DUMP_LIST = re.compile(r"^[ \t]*\[(?=[\s\[]*+(?:[-+\d\]]|nan|inf\b|true|false))", re.M | re.I)
_DECORATION = re.compile(
    r"#(?![A-Z/]{3,6}[!?0]|N/A).*|```.*|\A\s*+\w+ ?="
    r"|\b(?:\w{1,9}\.)?(?:tensor|array|(?:b?float|u?int)\d{1,2})\("
    r"|,\s*+(?:(?:dtype|device|grad_fn|requires_grad)=[^,)\n]*|(?:shape|size)=\([\d, ]*\))"
)
_SEPARATORS = str.maketrans(dict.fromkeys("[](){},;\"'", " "))
_AMBIGUOUS = {
    r"(?:^|[,;])[ \t]*+[,;][ \t]*+[^\s,;]": "a number is missing beside a separator",
    r"(?<![^\s,;\"])\([\d.]++\)": "is that negative? Write it with a minus, or without brackets",
    r"(?:^|[;\t])-?\d++,\d++[;\t]-?\d++,\d": "write decimals with a point, not a comma",
}
_TRUTH = {"true": 1, "false": 0}


def printed(text: str) -> list[Stored]:
    text = plain(text)
    headers = list(_DUMP_HEADER.finditer(text))
    if not headers:
        return [_plain_numbers(_DECORATION.sub(" ", text))]
    if len(headers) > MAX_TENSORS:
        raise CaseError(f"more than {MAX_TENSORS:,} dumps; paste the ones that matter")
    found: list[Stored] = []
    core = ""
    for header, stop in zip(headers, [h.start() for h in headers[1:]] + [len(text)], strict=True):
        if header[2]:
            core = f" {header[2]}"
            continue
        # `desc` repeats for every core and iteration, so a dump is known by its position.
        desc = header[1].partition(",")[0].strip()[:20]
        said = re.search(r"data_type *= *(\w+)", header[1])
        dtype = dtype_name(said[1]) if said else None
        load = partial(_dump_values, text[header.end() : stop], dtype)
        key = f"{len(found)}{core} desc={desc}"
        found.append(Stored(key, None, dtype, load, atol=DUMP_ATOL * is_float(dtype or "float")))
    return found


def _dump_values(section: str, dtype: str | None) -> Array:
    if not (opening := _DUMP_LIST.search(section)):
        raise CaseError("no list follows the DumpTensor line; a call above 30 KB prints nothing")
    depth, body = 0, section[opening.start() :]
    for bracket in re.finditer(r"[][]", body):
        depth += 1 if bracket[0] == "[" else -1
        if not depth:
            words = body[: bracket.end()].translate(_SEPARATORS).split()
            while words and words[-1] == "-":  # a shape larger than the dump
                words.pop()
            values = _values(words)
            return values if dtype is None else as_dtype(values, dtype)
    raise CaseError("the dump ends before its brackets are closed")


def _plain_numbers(text: str) -> Stored:
    words = text.translate(_SEPARATORS).split()
    if not words:
        raise CaseError("there are no numbers in the text")
    for pattern, cause in _AMBIGUOUS.items():
        if match := re.search(pattern, text, re.M):
            line = text.count("\n", 0, match.start()) + 1
            raise CaseError(f"line {line}, {match[0].strip()!r:.40}: {cause}")
    values = _values(words)
    shape = _nesting(text, len(words))
    load, in_hex = partial(values.reshape, shape), all(map(_is_hex, words))
    return Stored("", shape, None, load, atol=_last_digit(words), in_hex=in_hex)


def _values(words: Sequence[str]) -> Array:
    """Integers stay exact, as 64-bit scale words need; anything else is float64."""
    if len(words) > MAX_PRINTED_NUMBERS:
        raise CaseError(f"more than {MAX_PRINTED_NUMBERS:,} numbers; save them as .npy or .bin")
    try:
        found = [_number(word) for word in words]
    except ValueError:
        at, word = next((at, word) for at, word in enumerate(words) if not _is_number(word))
        cause = "stands for values left out" if word in ("...", "…") else "is not a number"
        raise CaseError(f"item {at + 1:,}, {word!r:.40}, {cause}") from None
    if any(isinstance(number, int) and abs(number) > 2**53 for number in found):
        found = [number if number % 1 else int(number) for number in found]  # one "1.0" would round
    if found and all(isinstance(number, int) for number in found):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(found) and max(found) <= np.iinfo(dtype).max:
                return np.array(found, dtype)
    return np.array(found, np.float64)


def _number(word: str) -> int | float:
    if len(word) <= 20 and word != "-0":
        if word.lstrip("+-").isdecimal():
            return int(word)
        if _is_hex(word):
            return int(word, 16)
    return _TRUTH[word.lower()] if word.lower() in _TRUTH else float(word)


def _is_hex(word: str) -> bool:
    return word.startswith(("0x", "0X"))


def _is_number(word: str) -> bool:
    try:
        _number(word)
    except ValueError:
        return False
    return True


def _nesting(text: str, count: int) -> tuple[int, ...]:
    """The shape that regular brackets give; flat without them."""
    brackets = re.sub(r"[^][]+", "", text)
    rank = len(brackets) - len(brackets.lstrip("["))
    if not 2 <= rank <= MAX_RANK:
        return (count,)
    shape: list[int] = []
    for depth in range(1, rank):  # the first run of n closing brackets ends the first such list
        first = brackets[: brackets.find("]" * (depth + 1)) + depth + 1]
        shape.insert(0, first.count("[]") // max(prod(shape), 1))
    rows = {len(row.translate(_SEPARATORS).split()) for row in re.findall(r"\[([^][]*)\]", text)}
    if len(rows) != 1 or prod(shape) * max(rows) != count:
        raise CaseError("the rows differ in length, or a bracket is missing")
    return (*shape, *rows)


def _last_digit(words: Sequence[str]) -> float:
    """The unit of the last digit, if all have the same three or more decimals: a printer's work."""
    parts = [word.lower().partition(".")[2].partition("e") for word in words if "." in word]
    decimals = {len(digits) for digits, _, _ in parts}
    if len(decimals) != 1 or min(decimals) < 3:
        return 0.0
    return max(float(f"1e{power or 0}") for _, _, power in parts) * 10.0 ** -min(decimals)


def as_dtype(values: Array, dtype: str) -> Array:
    """Printed numbers in a dtype's storage. One that the dtype cannot hold is an error."""
    array = cast(values, dtype)
    with naming(f"{dtype} cannot hold the numbers"), np.errstate(all="ignore"):
        back = numbers(array, dtype)
        if is_float(dtype) or dtype.startswith("complex"):
            lost = np.isfinite(values) & ~np.isfinite(back)
        else:
            lost = back != values
        if lost.any():
            at = int(lost.argmax())
            raise CaseError(f"item {at + 1:,} is {values.flat[at]}")
    return array
