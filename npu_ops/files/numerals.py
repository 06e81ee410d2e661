"""Numbers as words of a text: their values, and how many digits printing left them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.core.fitting import cast_checked

MAX_PRINTED_NUMBERS = 2**22

_SEPARATORS = bytes.maketrans(b"[](){},;|\"'", b" " * 11)
_TRUTH = {"true": 1, "false": 0}
_PIECE_CHARACTERS = 2**18
_WORD_CHARACTERS = 48  # a longer number has lost no digit that any dtype holds


class Digits(NamedTuple):
    """For each number, the unit of a digit."""

    last: Array  # where its printer cut it off; 0 if nothing shows that one did
    written: Array  # its last as written; 0 for a plain integer


def check_count(text: str) -> None:
    """Count a piece at a time, since a list of all the words takes 30 times the text's memory."""
    if len(text) <= 2 * MAX_PRINTED_NUMBERS:
        return
    total = 0
    for start in range(0, len(text), _PIECE_CHARACTERS):
        piece = spaced(text[max(start - 1, 0) : start + _PIECE_CHARACTERS])
        total += len(piece.split()) - (start > 0 and not piece[0].isspace())
        if total > MAX_PRINTED_NUMBERS:
            raise CaseError(f"more than {MAX_PRINTED_NUMBERS:,} numbers; save them as .npy or .bin")


def spaced(text: str) -> str:
    """With a space for each bracket, quote and separator."""
    return text.encode(errors="replace").translate(_SEPARATORS).decode()


def words_of(text: str) -> list[str]:
    return spaced(text).split()


def values_of(words: Sequence[str]) -> Array:
    """Integers stay exact, as 64-bit scale words need; anything else is float64."""
    try:
        values = np.fromiter(map(float, words), np.float64, len(words))
    except ValueError:
        values = np.fromiter(map(_number, words, range(len(words))), np.float64, len(words))
    if not words or (values != np.rint(values)).any() or np.abs(values).max() > 2.0**64:
        return values
    if np.abs(values).max() < 2.0**53:
        return values.astype(np.int64) if all(map(_is_integer, words)) else values
    exact = [int(number) for number in map(_number, words)]  # one "1.0" must not round the rest
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= min(exact) and max(exact) <= np.iinfo(dtype).max:
            return np.array(exact, dtype)
    return values


def _is_integer(word: str) -> bool:
    return word != "-0" and (word.lstrip("+-").isdecimal() or is_hex(word) or word.isalpha())


def _number(word: str, position: int = 0) -> int | float:
    try:
        if len(word) <= 20 and is_hex(word):
            return int(word, 16)
        if len(word) <= 20 and word != "-0" and word.lstrip("+-").isdecimal():
            return int(word)
        return _TRUTH[word.lower()] if word.lower() in _TRUTH else float(word)
    except ValueError:
        if word in ("...", "…"):
            raise CaseError(
                f"item {position + 1:,}, {word!r}, stands for values left out"
            ) from None
        raise CaseError(f"item {position + 1:,}, {word!r:.40}, is not a number") from None


def is_hex(word: str) -> bool:
    return word.startswith(("0x", "0X"))


def is_number(word: str) -> bool:
    try:
        _number(word)
    except CaseError:
        return False
    return True


def digits_of(words: Sequence[str], values: Array) -> Digits:
    """9.000e+02 is good to 0.1, and 1.000e+06 beside it to 1000.

    Printers drop trailing zeros, so a number is as fine as the others show the format to be: beside
    0.123457, 0.5 is good to 1e-6. Where all are short, as 0.5 and 2.25, they count as exact.
    """
    decimals, power, scientific = _notation(words)
    place, finite = power - decimals, np.isfinite(values)
    # A zero with an exponent is exact; it would have been printed with another one.
    inexact = finite & ~(scientific & (values == 0))
    with np.errstate(all="ignore"):
        leading = np.floor(np.log10(np.abs(values, dtype=np.float64)))
        written = np.where(inexact & (scientific | (decimals > 0)), 10.0**place, 0)
    significant = (leading - place + 1).max(initial=0, where=finite)
    rounded = inexact & (decimals + scientific >= (1 if significant >= 6 else 3))
    if not rounded.any():
        return Digits(np.zeros(values.shape), written)
    shown = significant if significant >= 4 else np.where(decimals >= 2, 3, 6)
    by_format = np.maximum(place[inexact].min(), leading - shown + 1)
    with np.errstate(all="ignore"):
        last = np.where(inexact, 10.0 ** np.minimum(place, by_format), 0)
    return Digits(last, np.maximum(last, written))


def _notation(words: Sequence[str]) -> tuple[Array, Array, Array]:
    """Each word's decimals, its exponent, and whether it has one."""
    texts = " ".join(words).encode().lower().split()
    cells = np.array(texts, f"S{min(max(map(len, texts), default=1), _WORD_CHARACTERS)}")
    point, mark, hexadecimal = (np.strings.find(cells, sign) for sign in (b".", b"e", b"x"))
    lengths = np.strings.str_len(cells)
    scientific = (mark > 0) & (mark < lengths - 1) & (hexadecimal < 0)
    marked = zip(compress(texts, scientific.tolist()), (mark[scientific] + 1).tolist(), strict=True)
    power = np.zeros(len(words))
    power[scientific] = [float(text[start:]) for text, start in marked]
    decimals = np.where(point >= 0, np.where(scientific, mark, lengths) - point - 1, 0)
    return decimals, np.clip(power, -400, 308), scientific


def as_dtype(values: Array, dtype: str) -> Array:
    """Printed numbers in a dtype's storage. One that the dtype cannot hold is an error."""
    array, lost = cast_checked(values, values.dtype.name, dtype, underflow=False)
    if lost.values:
        at, value = lost.first + 1, values.flat[lost.first]
        raise CaseError(f"{dtype} cannot hold the numbers: item {at:,} is {value}")
    return array
