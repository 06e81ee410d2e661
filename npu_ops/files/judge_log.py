"""What a failed verify_result.py printed: `data index: 000123, expected: 1.5, actual: 0.0`."""

import re
from dataclasses import dataclass

from npu_ops.core.errors import CaseError
from npu_ops.files.typed import plain

_NUMBER = r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))"
_INDEX = re.compile(r"\bindex[ \t]*+[:=]\s*+(\d{1,19})\b", re.I | re.A)
_EXPECTED = re.compile(r"\b(?:expected|golden)\s*+[:=]\s*+" + _NUMBER, re.I | re.A)
_ACTUAL = re.compile(r"\b(?:actual|output)\s*+[:=]\s*+" + _NUMBER, re.I | re.A)
_RATIO = re.compile(r"\berror[ _]ratio\s*+[:=]\s*+" + _NUMBER + "(%?)", re.I | re.A)


@dataclass(frozen=True)
class JudgeLog:
    """The script stops after about 100 lines, so these may be only the first bad elements."""

    indices: tuple[int, ...]  # flat, ascending, each once
    expected: tuple[float | None, ...]  # None where a line gives no value
    actual: tuple[float | None, ...]
    error_ratio: float | None  # the share of all elements that are bad, if that line was pasted


def parse_judge_log(text: str) -> JudgeLog:
    text = plain(text)
    _, *parts = _INDEX.split(text)
    entries = dict(zip(map(int, parts[::2]), parts[1::2], strict=True))
    if not entries:
        raise CaseError("no line looks like 'data index: 000123, expected: 1.5, actual: 0.0'")
    indices = tuple(sorted(entries))
    ratio = _RATIO.search(text)
    return JudgeLog(
        indices,
        tuple(_number(_EXPECTED, entries[index]) for index in indices),
        tuple(_number(_ACTUAL, entries[index]) for index in indices),
        float(ratio[1]) / (100 if ratio[2] else 1) if ratio else None,
    )


def _number(pattern: re.Pattern[str], text: str) -> float | None:
    return float(match[1]) if (match := pattern.search(text)) else None
