"""wrong_dtype: a tensor written, read or computed in a dtype other than the case's."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv
from npu_ops.core.dtypes import element_bytes, is_integer
from npu_ops.verification.causes.evidence import PROBE, Evidence, Hypothesis, Prediction, Side
from npu_ops.verification.comparing import IDENTICAL, Allowance, Tolerance, convert, differs, reals
from npu_ops.verification.tolerances import PRECISIONS, relative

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


def reinterpret(array: Array, dtype: str, size: int) -> Array:
    """The array's bytes as `size` elements of a dtype, with zeros past their end."""
    raw, wanted = array.reshape(-1).view(np.uint8), size * element_bytes(dtype)
    raw = raw[:wanted] if raw.size >= wanted else np.pad(raw, (0, wanted - raw.size))
    return raw.view(arrays.numpy_dtype(dtype))


def slack(dtype: str, other: str, noise: Tolerance) -> Tolerance:
    """How far right values may lie apart once they have been through the other dtype too."""
    if dtype == other or is_integer(dtype):
        return noise
    both, own = relative(dtype, other), noise.allowance
    both = both._replace(rtol=max(both.rtol, noise.rtol))
    if own is None or not noise.rtol:
        return both
    coarser = both.rtol / noise.rtol
    return both._replace(
        allowance=Allowance(lambda at: coarser * own.at(at), lambda: coarser * own.most())
    )


def _past(end: int, shape: tuple[int, ...]) -> Array:
    flags = np.zeros(shape, bool)
    flags.reshape(-1)[end:] = True
    return flags


def written_as(other: str, dtype: str, golden: Array, side: Side | None = None) -> Prediction:
    """What the case's reader sees. Where the output is right to `other`'s precision, that too."""
    fitting = min(golden.size, golden.nbytes // element_bytes(other))
    meant = golden.reshape(-1)[: cdiv(golden.nbytes, element_bytes(other))]
    stored = convert(meant, dtype, other)
    if side:
        found = reinterpret(side.actual, other, fitting)
        at = np.flatnonzero(arrays.bits(found) != arrays.bits(stored[:fitting]))
        loose = slack(dtype, other, side.tolerance)
        near = ~differs(reals(found[at], other), reals(meant[at], dtype), "float64", loose, at)
        stored[at[near]] = found[at[near]]
    values = reinterpret(stored, dtype, golden.size).reshape(golden.shape)
    return Prediction(values, partial(_past, stored.nbytes // golden.itemsize, golden.shape))


def _written_score(other: str, side: Side) -> float:
    dtype = side.output.dtype
    fitting = min(side.actual.size, side.actual.nbytes // element_bytes(other))
    at = np.append(side.probe, np.linspace(0, fitting, PROBE, endpoint=False, dtype=int))
    if not (at := at[at < fitting]).size:
        return 0
    found = reals(reinterpret(side.actual, other, fitting)[at], other)
    meant, loose = side.golden.reshape(-1)[at], slack(dtype, other, side.tolerance)
    off = differs(found, reals(meant, dtype), "float64", loose, at)
    if not _survives(found[~off], reals(meant, dtype)[~off]):
        return 0
    off &= differs(found, reals(convert(meant, dtype, other), other), "float64", IDENTICAL)
    return float(1 - off.mean())


def _survives(found: Array, meant: Array) -> bool:
    """Whether some value is still itself. Zeros fit any dtype that the golden underflows in."""
    return bool((np.abs(found - meant) < np.abs(meant) / 2).any())


def _reinterpreted(dtype: str, other: str, values: Array) -> Array:
    return convert(values.view(arrays.numpy_dtype(other)), other, dtype)


def _rounded(dtype: str, other: str, values: Array) -> Array:
    return convert(convert(values, dtype, other), other, dtype)


def hypotheses(evidence: Evidence) -> Iterator[Hypothesis]:
    for side in evidence.wrong:
        for other in CONFUSED.get(side.output.dtype, ()):
            yield from _of_output(evidence, side, other)


def _of_output(evidence: Evidence, side: Side, other: str) -> Iterator[Hypothesis]:
    (name, _, dtype), at = side.output, side.spots.some(PROBE)
    score = _written_score(other, side) * side.bad.count / evidence.mismatches
    message = f"{name} was written as {other}, but the case says {dtype}."
    prediction = partial(written_as, other, dtype, side.golden, side)
    yield Hypothesis("wrong_dtype", message, ADVICE, evidence.predicting({side: prediction}), score)
    found, meant = side.stored(at)

    def spoilt(message: str, spoil: Callable[[str, str, Array], Array]) -> Hypothesis:
        score = 1 - side.differs(at, spoil(dtype, other, meant)).mean()
        predict = evidence.predicting({side: lambda: Prediction(spoil(dtype, other, side.golden))})
        return Hypothesis("wrong_dtype", message, ADVICE, predict, score, side.bad.count > 3)

    if element_bytes(other) == element_bytes(dtype) and reals(found, dtype).any():
        yield spoilt(f"{name} is {dtype}, but its bits were taken for {other}.", _reinterpreted)
    is_narrow = other in PRECISIONS and other != "float32"
    if is_narrow and _survives(reals(found, dtype), reals(meant, dtype)):
        bits = PRECISIONS[other].mantissa_bits
        message = (
            f"{name} was rounded to {other}, with {bits} mantissa bits, on the way to {dtype}."
        )
        yield spoilt(message, _rounded)._replace(rounding=True)
