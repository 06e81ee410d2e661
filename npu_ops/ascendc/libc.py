"""The parts of the C library that Python supplies to sandboxed code."""

import math
import re
import struct
from collections.abc import Callable

import numpy as np

_FORMAT = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L|)([a-zA-Z%])")
_WIDEST = 4096
_NUMBER = re.compile(rb"\s*[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?|nan)", re.I)


def formatted(
    text: bytes, address: int, read: Callable[[int, int], bytes], string: Callable[[int], bytes]
) -> bytes:
    """printf, with its arguments from `address` on, each at its natural alignment."""

    def take(code: str) -> int:
        nonlocal address
        size = struct.calcsize(code)
        address += -address % size + size
        return struct.unpack(code, read(address - size, size))[0]  # type: ignore[no-any-return]

    def convert(match: re.Match[bytes]) -> bytes:
        flags, width, precision, length, letter = match.groups()
        if letter not in b"diuoxXcspfFeEgG":
            return b"%" if letter == b"%" else match[0]
        wide = take("i") if width == b"*" else int(width[:9] or 0)
        spec = b"%" + flags + b"-" * (wide < 0) + b"%d" % min(abs(wide), _WIDEST) * bool(wide)
        if precision is not None:
            digits = take("i") if precision == b"*" else int(precision[:9] or 0)
            spec += b".%d" % min(max(digits, 0), _WIDEST)
        if letter == b"s":
            return (spec + b"s") % (string(at) if (at := take("Q")) else b"(null)")
        if letter in b"fFeEgG":
            return (spec + letter) % take("d")
        if letter == b"p":
            return b"0x%x" % take("Q")
        code = "i" if length in (b"", b"h", b"hh") else "q"
        value = take(code if letter in b"di" else code.upper())
        return (spec + letter) % (value & 0xFF if letter == b"c" else value)

    return _FORMAT.sub(convert, text, count=256)


def parsed(text: bytes, base: int) -> tuple[int, bytes]:
    """strtol, or strtod for base -1: the characters used, and the number's eight bytes."""
    if base < 0:
        found = _NUMBER.match(text)
        return (found.end(), struct.pack("d", float(found[0]))) if found else (0, bytes(8))
    hexadecimal = base == 16 or (not base and b"0x" in text[:3].lower())
    found = re.match(
        rb"\s*[-+]?" + (rb"(?:0x)?[\da-f]{1,40}" if hexadecimal else rb"\d{1,40}"), text, re.I
    )
    value = int(found[0], 16 if hexadecimal else 10) if found else 0
    return found.end() if found else 0, struct.pack("Q", value % 2**64)


def _rounded(value: float) -> float:
    whole = math.modf(value)[1]
    return whole + math.copysign(abs(value - whole) >= 0.5, value)


_MATHS: dict[str, Callable[..., float]] = {
    "round": _rounded,
    "lround": _rounded,
    "llround": _rounded,
    "lrint": np.rint,
    "llrint": np.rint,
    "nearbyint": np.rint,
    "scalbn": np.ldexp,
    "erf": math.erf,
    "erfc": math.erfc,
    "lgamma": math.lgamma,
    "tgamma": math.gamma,
    "remainder": math.remainder,
    "fma": lambda a, b, c: a * b + c,
}
_NUMPYS = """sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log
    log2 log10 log1p pow sqrt cbrt hypot fmod fmin fmax fabs floor ceil trunc rint
    copysign ldexp"""
_MATHS |= {name: getattr(np, name) for name in _NUMPYS.split()}


def maths(name: str, results: str) -> Callable[..., float] | None:
    """The function of <math.h> with this name, for double or for float."""
    function = _MATHS.get(name) or _MATHS.get(re.sub("[fl]$", "", name))
    if function is None:
        return None

    def call(*arguments: float) -> float:
        try:
            with np.errstate(all="ignore"):
                value = function(*arguments)
                return np.array(value).astype(results).item()  # type: ignore[no-any-return]
        except (ValueError, OverflowError, TypeError):
            return math.nan if results in "fd" else 0

    return call
