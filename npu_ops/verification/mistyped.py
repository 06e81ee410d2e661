"""wrong_dtype: a tensor written, read or computed in a dtype other than the case's."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import element_bytes, is_integer
from npu_ops.verification.comparing import IDENTICAL, Tolerance, differs, in_chunks, reals
from npu_ops.verification.evidence import Evidence, Guess, Side, Suspect, each_wrong, past
from npu_ops.verification.judges import dtype_tolerance

CONFUSED = {
    "float16": ("bfloat16", "float32"),
    "bfloat16": ("float16", "float32"),
    "float32": ("float16", "bfloat16"),
    "int32": ("int64",),
    "int64": ("int32",),
    "float8_e4m3fn": ("float8_e5m2", "hifloat8"),
    "float8_e5m2": ("float8_e4m3fn", "hifloat8"),
    "hifloat8": ("float8_e4m3fn", "float8_e5m2"),
}
ADVICE = "Use one dtype in the data script, in the kernel's tensors and where the file is read."
PROBE = 256
SMALLEST_HALF = 2.0**-24


@cache
def _table(source: str, target: str) -> Array:
    width = element_bytes(source)
    patterns = np.arange(256**width, dtype=f"u{width}").view(arrays.numpy_dtype(source))
    return arrays.cast(reals(patterns, source), target)


def convert(array: Array, source: str, target: str) -> Array:
    """The same numbers in another dtype, in a new array."""
    flat, result = array.reshape(-1), np.empty(array.size, arrays.numpy_dtype(target))

    def work(part: slice) -> None:
        if element_bytes(source) <= 2:
            _table(source, target).take(arrays.bits(flat[part]), mode="wrap", out=result[part])
        else:
            result[part] = arrays.cast(flat[part], target)

    in_chunks(work, array.size)
    return result.reshape(array.shape)


def reinterpret(array: Array, dtype: str, size: int) -> Array:
    """The array's bytes as `size` elements of a dtype, with zeros past their end."""
    raw, wanted = array.reshape(-1).view(np.uint8), size * element_bytes(dtype)
    raw = raw[:wanted] if raw.size >= wanted else np.pad(raw, (0, wanted - raw.size))
    return raw.view(arrays.numpy_dtype(dtype))


def coarser_rounding(one: str, other: str, noise: Tolerance) -> Tolerance:
    """How far right values may lie apart once they have been through both dtypes."""
    rtol = max(dtype_tolerance(one).rtol, dtype_tolerance(other).rtol, noise.rtol)
    return Tolerance(rtol, rtol if noise.atol else SMALLEST_HALF) if rtol else IDENTICAL


def written_as(other: str, dtype: str, golden: Array, side: Side | None = None) -> Guess:
    """What the case's reader sees. Where the output is right to `other`'s precision, that too."""
    fitting = min(golden.size, golden.nbytes // element_bytes(other))
    meant = golden.reshape(-1)[: cdiv(golden.nbytes, element_bytes(other))]
    stored = convert(meant, dtype, other)
    if side:
        found = reinterpret(side.actual, other, fitting)
        at = np.flatnonzero(arrays.bits(found) != arrays.bits(stored[:fitting]))
        slack = coarser_rounding(dtype, other, side.tolerance)
        near = ~differs(reals(found[at], other), reals(meant[at], dtype), "float64", slack)
        stored[at[near]] = found[at[near]]
    values = reinterpret(stored, dtype, golden.size).reshape(golden.shape)
    return Guess(values, partial(past, stored.nbytes // golden.itemsize, golden.shape))


def _written_promise(other: str, side: Side) -> float:
    dtype = side.output.dtype
    fitting = min(side.actual.size, side.actual.nbytes // element_bytes(other))
    at = np.append(side.some(PROBE), np.linspace(0, fitting, PROBE, endpoint=False, dtype=int))
    if not (at := at[at < fitting]).size:
        return 0
    found = reals(reinterpret(side.actual, other, fitting)[at], other)
    meant, slack = side.golden.reshape(-1)[at], coarser_rounding(dtype, other, side.tolerance)
    off = differs(found, reals(meant, dtype), "float64", slack)
    off &= differs(found, reals(convert(meant, dtype, other), other), "float64", IDENTICAL)
    return float(1 - off.mean())


def _variations(dtype: str, other: str) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    """Ways to spoil each element alone."""
    if element_bytes(other) == element_bytes(dtype):
        kind = arrays.numpy_dtype(other)
        yield f"had its bits taken for {other}", lambda g: convert(g.view(kind), other, dtype)
    if not is_integer(dtype) and other != "float32":
        yield (
            f"was rounded to {other} on the way",
            lambda g: convert(convert(g, dtype, other), other, dtype),
        )


def suspects(evidence: Evidence) -> Iterator[Suspect]:
    for side in evidence.wrong:
        name, _, dtype = side.output
        at = side.some(PROBE)
        for other in CONFUSED.get(dtype, ()):
            promise = _written_promise(other, side) * side.bad.count / evidence.mismatches
            message = f"{name} was written as {other}, but the case says {dtype}."
            guess = partial(written_as, other, dtype, side.golden, side)
            yield Suspect("wrong_dtype", message, ADVICE, _only(evidence, side, guess), promise)
            for words, spoil in _variations(dtype, other):
                spoilt = spoil(side.golden.reshape(-1)[at])
                promise = 1 - side.differs(side.actual.reshape(-1)[at], spoilt).mean()
                predict = _only(evidence, side, partial(_spoilt, spoil, side.golden))
                message = f"{name} is {dtype}, but it {words}."
                yield Suspect("wrong_dtype", message, ADVICE, predict, promise, side.bad.count > 3)


def _spoilt(spoil: Callable[[Array], Array], golden: Array) -> Guess:
    return Guess(spoil(golden))


def _only(evidence: Evidence, side: Side, guess: Callable[[], Guess]) -> Callable[[], list[Guess]]:
    return each_wrong(evidence, lambda each: guess() if each is side else Guess(each.golden))
