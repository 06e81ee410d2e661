"""Text as people type, paste and save it."""

import ast
import json
import os
import re
import warnings
from collections.abc import Collection, Iterator, Sized
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from npu_ops.core.case import number
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

ZIP_MAGIC = b"PK\x03\x04"
MAX_TEXT_BYTES = 2**26
MAX_LIST_CHARACTERS = 2**16
MAX_LINE_CHARACTERS = 2**13  # that are read of one line of a log
_PIECE_CHARACTERS = 2**14

# What a Chinese input method, a word processor or a web page puts in place of ASCII.
_LOOKALIKES = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **str.maketrans("、【】“”„‘’−–×", ',[]"""\'\'--x'),
    **dict.fromkeys(map(ord, "\xa0\u2009\u202f\u3000"), " "),
    **dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f")),
}
# `+` would make the search slower.
_LOOKALIKE_RUN = re.compile("[{0}][{0}]*".format("".join(map(chr, _LOOKALIKES))))
_COLOURS = re.compile(r"\x1b\[[0-9;]{0,20}m")
_WRAPPERS = re.compile(
    r"^\s*[a-z_][\w.]*\s*[=:]|,\s*dtype\s*=[\w.\s]+|\b[a-z_]{2}[\w.]{0,30}(?=\()|[][(){}\"'`]", re.I
)
_INTEGER = re.compile(r"([+-]?(?:0|[1-9](?:_?[0-9]){0,18}))(?:\.0*|[lL])?(?:[eE]\+?([0-9]{1,2}))?")


def check_regular(path: Path | str) -> None:
    if not os.path.isfile(path):  # a pipe or a device could block, or never end
        raise CaseError("not a regular file" if os.path.exists(path) else "no such file")


def check_bytes(content: Path | Sized, limit: int = MAX_TEXT_BYTES) -> None:
    if (content.stat().st_size if isinstance(content, Path) else len(content)) > limit:
        raise CaseError(f"it is past the limit of {byte_size(limit)} for such a file")


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), "replace")


def plain(text: str) -> str:
    """The text with ASCII punctuation, Unix line ends and no terminal colours."""
    check_bytes(text)
    if not text.isascii():
        text = _LOOKALIKE_RUN.sub(lambda run: run[0].translate(_LOOKALIKES), text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\x1b" in text:
        text = _COLOURS.sub("", text)
    return text.replace("\x1a", "") if "\x1a" in text else text


def lines_with(text: str, signs: Collection[str]) -> list[str]:
    """The lines that hold any of the signs, in order. The others cost only a fast search."""
    # pydantic's patterns are Rust's, which look for ten signs faster than `find` does for one.
    pattern = "|".join(map(re.escape, signs))
    has_sign = TypeAdapter[str](Annotated[str, Field(pattern=pattern)]).validator.isinstance_python
    lines, stop = list[bytes](), 0
    while signs and (start := stop) < len(text):
        stop = text.find("\n", start + _PIECE_CHARACTERS) + 1 or len(text)
        if has_sign(piece := text[start:stop].encode(errors="replace")):
            lines += filter(has_sign, piece.split(b"\n"))
    return [line.decode()[:MAX_LINE_CHARACTERS] for line in lines]


def bare_name(name: str) -> str:
    """A name whatever its style: TILE_LENGTH, tileLength and "Tile length" are "tilelength"."""
    return re.sub(r"[\W_]", "", name).lower()


def expression(text: str) -> ast.expr | None:
    """A Python expression as a tree, which is never run. None if the text is none."""
    with (
        suppress(SyntaxError, ValueError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return ast.parse(text.strip(), mode="eval").body
    return None


@contextmanager
def naming(name: object) -> Iterator[None]:
    """Put a file's name or a line in front of any error, and turn the system's into ours."""
    try:
        yield
    except CaseError as error:
        raise CaseError(f"{name}: {error}") from None
    except OSError as error:
        raise CaseError(f"{name}: {error.strerror or error}") from None


def read_text(path: str | Path) -> str:
    with naming(path), open(path, "rb") as file:
        check_bytes(data := file.read(MAX_TEXT_BYTES + 1))
    return decode(data)


def parse_ints(text: str) -> tuple[int, ...]:
    """`2,64,8`, `[2, 64, 8]`, `2x64x8` and `torch.Size([2, 64, 8])` are all (2, 64, 8).

    Nested lists are flattened, so `((1, 1), (2, 0))` is (1, 1, 2, 0). No text is ().
    """
    return tuple(map(_integer, _items(text)))


def parse_sizes(text: str) -> tuple[int | None, ...]:
    """As `parse_ints`, with None for each `None` or `null`."""
    items = _items(text)
    return tuple(None if item.lower() in ("none", "null") else _integer(item) for item in items)


def parse_number(text: str) -> float:
    try:
        return number(parse_value(plain(text).strip()))
    except ValueError:
        raise CaseError("type one number, such as 0, -1.5 or 1e-3") from None


def parse_value(text: str) -> Any:
    """JSON, a list without its brackets, a number as Python spells it, or else a string."""
    spelled = {"True": "true", "False": "false"}.get(text, text)
    for read in (
        json.loads,
        lambda t: json.loads(f"[{t}]" if t else t),
        lambda t: int(t, 0),
        float,
    ):
        with suppress(ValueError, RecursionError):
            return read(spelled)
    return text


def _items(text: str) -> list[str]:
    if len(text) > MAX_LIST_CHARACTERS:
        raise CaseError(f"a list is limited to {MAX_LIST_CHARACTERS:,} characters")
    bare = " ".join(_WRAPPERS.sub(" ", plain(text)).split())
    bare = re.sub(r", ?(?=[,;]?$)|;$", "", bare).strip()
    return re.split(r" ?[,;xX*] ?| ", bare) if bare else []


def _integer(item: str) -> int:
    if match := _INTEGER.fullmatch(item):
        return int(match[1]) * int(10 ** int(match[2] or 0))
    if re.fullmatch(r"0\d+", item):
        raise CaseError(f"{item!r:.40} starts with 0; write numbers without thousands separators")
    if not item:
        raise CaseError("a number is missing; write integers like 2, 64, 8")
    raise CaseError(f"{item!r:.40} is not a 64-bit integer; write integers like 2, 64, 8")
