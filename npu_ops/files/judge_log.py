"""What a failed check printed: verify_result.py's lines, or PyTorch's and numpy's assertions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from npu_ops.core.boxes import ravel
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.files.typed import plain

MAX_LOG_CHARACTERS = 2**24
CUT_OFF_LINES = 100  # where the vendor's script stops printing

_FLAGS = re.I | re.A
_NUMBER = r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))"
_PLACE = r"(\d{1,19}\b|[(\[][\d, ]{0,400}[)\]])"
_INDEX = re.compile(r"\b(?:index|idx)(?:[ \t]*+[:=]\s*+|[ \t]++|(?=[(\[]))" + _PLACE, _FLAGS)
_VALUE = r"(?:[ _]?val(?:ue)?)?(?:\s*+[:=]\s*+|[ \t]++)(?:tensor\()?" + _NUMBER
_EXPECTED = re.compile(r"\b(?:expect(?:ed)?|golden|ref(?:erence)?|desired|cpu)" + _VALUE, _FLAGS)
_ACTUAL = re.compile(r"\b(?:actual|out(?:put)?|got|real|npu)" + _VALUE, _FLAGS)
_RATIO = re.compile(r"\berror[ _]ratio\s*+[:=]\s*+" + _NUMBER + "(%?)", _FLAGS)
_MISMATCHED = re.compile(r"Mismatched elements: *(\d{1,19}) */ *(\d{1,19})", _FLAGS)
_GREATEST = re.compile(r"Greatest \w+ difference: *\S+ at index " + _PLACE, _FLAGS)
_NUMPY = re.compile(rf"{_PLACE}: {_NUMBER} \(ACTUAL\), {_NUMBER} \(DESIRED\)", _FLAGS)

Shape = tuple[int, ...] | None
Entry = tuple[str, float | None, float | None]  # the index as written, expected, actual


@dataclass(frozen=True)
class JudgeLog:
    indices: tuple[int, ...]  # flat, ascending, each once
    expected: tuple[float | None, ...]  # None where a line gives no value
    actual: tuple[float | None, ...]
    bad: int | None  # how many elements are bad, if the text says
    sample: bool  # more elements than these may be bad
    worst: bool  # these are the largest errors, and not the first


def parse_judge_log(text: str, shape: Shape = None) -> JudgeLog:
    """`shape` is that of the output, which turns an index such as (7, 60) into a flat one."""
    if len(text) > MAX_LOG_CHARACTERS:
        raise CaseError(f"a judge's lines are limited to {MAX_LOG_CHARACTERS:,} characters")
    text = plain(text)
    greatest: list[Entry] = [(place, None, None) for place in _GREATEST.findall(text)]
    entries = greatest or [(at, float(g), float(a)) for at, a, g in _NUMPY.findall(text)]
    found = {_flat(place, shape): values for place, *values in entries or _lines(text)}
    if not found:
        raise CaseError(
            "no line gives an index, as 'data index: 000123, expected: 1.5, actual: 0.0' or "
            "PyTorch's 'Greatest absolute difference: 2.5 at index (7, 60)' does"
        )
    indices = tuple(sorted(found))
    expected, actual = zip(*(found[index] for index in indices), strict=True)
    bad, sample = _extent(text, len(indices), None if shape is None else prod(shape))
    return JudgeLog(indices, expected, actual, bad, sample, bool(greatest))


def _lines(text: str) -> Iterator[Entry]:
    before, *parts = _INDEX.split(text)
    texts = parts[1::2]
    if _ACTUAL.search(line := before.rpartition("\n")[2]) and _EXPECTED.search(line):
        texts = [line, *texts]  # each line's values stand before its index
    for place, values in zip(parts[::2], texts, strict=False):
        yield place, _number(_EXPECTED, values), _number(_ACTUAL, values)


def _number(pattern: re.Pattern[str], text: str) -> float | None:
    return float(match[1]) if (match := pattern.search(text)) else None


def _flat(place: str, shape: Shape) -> int:
    index = [int(number) for number in re.findall(r"\d+", place)]
    if len(index) == 1:
        if shape is not None and index[0] >= prod(shape):
            raise CaseError(
                f"index {index[0]:,} is past the end of the output, which has "
                f"{count(prod(shape), 'element')} in this case"
            )
        return index[0]
    axes = shape or ()
    axes = axes if len(axes) == len(index) else tuple(extent for extent in axes if extent != 1)
    if len(axes) != len(index) or any(i >= n for i, n in zip(index, axes, strict=True)):
        raise CaseError(f"index {index} is not within an output of shape {list(shape or ())}")
    return int(ravel(index, axes))


def _extent(text: str, lines: int, size: int | None) -> tuple[int | None, bool]:
    """The number of bad elements, and whether the lines may leave some out."""
    counted = {(int(bad), int(total)) for bad, total in _MISMATCHED.findall(text)}
    if len(counted) > 1:
        raise CaseError(f"the text holds {len(counted)} different failures; paste one of them")
    for bad, total in counted:
        if size is not None and total != size:
            raise CaseError(
                f"the text is about {count(total, 'element')}, but the case's output has {size:,}"
            )
        return max(bad, lines), bad > lines
    if size is None or not (match := _RATIO.search(text)):
        return None, True
    scale = 100 if match[2] else 1
    if not 0 <= (ratio := float(match[1]) / scale) <= 1:
        return None, True
    digits, _, power = match[1].lower().partition("e")
    place = min(float(power or 0), 0) - len(digits.partition(".")[2])
    rounding = 0.5 * 10.0**place / scale
    least, most = (ratio - rounding) * size, (ratio + rounding) * size
    if least > lines or (lines >= CUT_OFF_LINES and most >= lines + 1):
        return max(round(ratio * size), lines), True
    return lines, False
