"""Numbers and lists as they appear in sentences."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import groupby


def count(number: int, noun: str) -> str:
    """count(1, "tile") is "1 tile"; count(1200, "tile") is "1,200 tiles"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    """byte_size(196352) is "191.8 KiB"."""
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(max(int(abs(size)).bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + " " + units[power]


def duration(microseconds: float) -> str:
    """duration(4.237) is "4.24 µs"; duration(6909.6) is "6.91 ms"."""
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size * 0.9995:
            return f"{float(f'{microseconds / size:.3g}'):,g} {unit}"
    return f"{microseconds:.3g} µs"


def percent(part: float, whole: float) -> str:
    """A whole percentage that never rounds "some" to 0% or "nearly all" to 100%."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 1:
        return "<1%"
    return "99%" if 99 < share < 100 else f"{share:,.0f}%"


def span(start: int, stop: int) -> str:
    """A half-open range with both ends included: span(896, 1000) is "896..999"."""
    return str(start) if stop == start + 1 else f"{start}..{stop - 1}"


def runs(numbers: Iterable[int], most: int = 6) -> str:
    """runs([0, 1, 2, 3, 7]) is "0..3, 7"."""
    groups = [
        [number for _, number in group]
        for _, group in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    ]
    shown = ", ".join(span(group[0], group[-1] + 1) for group in groups[:most])
    return shown + (", ..." if len(groups) > most else "")


def numbered(noun: str, numbers: Collection[int]) -> str:
    """numbered("core", [3]) is "core 3"; numbered("core", [0, 1, 2]) is "cores 0..2"."""
    return f"{noun}{'s' * (len(numbers) > 1)} {runs(numbers)}"


def cores_at_work(working: int, cores: int) -> str:
    total = count(cores, "core")
    return f"1 of {total} works." if working == 1 else f"{working} of {total} work."


def listed(names: Iterable[str], conjunction: str = "and", most: int | None = None) -> str:
    """listed("xyz", "or") is "x, y or z"; listed("wxyz", most=2) is "w, x and 2 others"."""
    shown = list(names)
    if most is not None and len(shown) > most:
        shown[most:] = [count(len(shown) - most, "other")]
    return f"{', '.join(shown[:-1])} {conjunction} {shown[-1]}" if shown[1:] else "".join(shown)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`: the nearest one, or all of them."""
    names = list(known)
    near = get_close_matches(str(name)[:80], names, n=1, cutoff=0.7)
    if near:
        return f"unknown {kind} {name!r:.80}; did you mean {near[0]!r}?"
    return f"unknown {kind} {name!r:.80}; choose from {', '.join(names)}"


def python_literal(value: object) -> str:
    """Python source for a JSON value; `repr` alone would leave nan and inf undefined."""
    if isinstance(value, dict):
        pairs = (f"{key!r}: {python_literal(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(python_literal, value)) + "]"
    return f"float('{value}')" if isinstance(value, float) and value - value != 0 else repr(value)
