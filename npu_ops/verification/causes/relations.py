"""How do the bad values relate to the right ones? By a factor, an offset, a clamp or fewer bits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array
from npu_ops.core.dtypes import BITS, is_integer
from npu_ops.verification.causes.evidence import (
    FIRM_VALUES,
    PROBE,
    Evidence,
    Hypothesis,
    Side,
    varied,
)
from npu_ops.verification.comparing import reals
from npu_ops.verification.marks import CHUNK
from npu_ops.verification.spots import row_lengths, value_text
from npu_ops.verification.tolerances import PRECISIONS, relative

CONVINCING = 0.8  # of the probe; a relation with free numbers that explains less is noise
PICKS = 64  # of a line, from which its number is estimated
LIMITS = {
    **{f"int{bits}": (-(2.0 ** (bits - 1)), 2.0 ** (bits - 1) - 1) for bits in (8, 16, 32)},
    "uint8": (255.0,),
    "uint16": (65535.0,),
    "float16": (-65504.0, 65504.0),
    "float32": (-(2 - 2.0**-23) * 2.0**127, (2 - 2.0**-23) * 2.0**127),
}


class Relation(NamedTuple):
    id: str
    message: str
    advice: str
    values_at: Callable[[Array], Array]
    firm: bool
    rounding: bool = False


class Law(NamedTuple):
    """actual = apply(golden, number)."""

    id: str
    apply: np.ufunc
    solve: np.ufunc
    # With slots for the output's {name}, a {number}, and the {line}, {least} and {most} of several.
    overall: str
    in_part: str
    by_line: str
    advice: str  # for one number
    line_advice: str  # for one a row or a column


FACTOR = Law(
    "wrong_factor",
    np.multiply,
    np.true_divide,
    "{name} is the golden times {number:.4g}.",
    "The bad values of {name} are the golden times {number:.4g}.",
    "Each {line} in {name} is the golden times one factor of its own, from about {least:.4g} to "
    "{most:.4g}.",
    "Look for a scale, a sign or a count that is missing, or is applied twice.",
    "Check what each is scaled or divided by: spare lanes or a missed tile change a sum.",
)
OFFSET = Law(
    "added_constant",
    np.add,
    np.subtract,
    "{name} is the golden plus {number:.4g}.",
    "The bad values of {name} are the golden plus {number:.4g}.",
    "Each {line} in {name} is the golden plus one offset of its own, from about {least:.4g} to "
    "{most:.4g}.",
    "Look for a bias or a zero point that is missing, or an accumulator that does not start at 0.",
    "Check the bias, the mean or the maximum that each gets, and where its sum starts.",
)


def hypotheses(evidence: Evidence) -> Iterator[Hypothesis]:
    side = evidence.wrong[0]
    if "complex" in side.output.dtype or side.output.dtype == "bool":
        return
    finders = [_fewer_bits] if evidence.subtle else [_clamp, _fewer_bits, _laws]
    for each in (relation for find in finders for relation in find(side)):
        if (score := side.score(each.values_at(side.probe))) >= CONVINCING:
            predict = evidence.predicting({side: partial(side.predicted, each.values_at)})
            yield Hypothesis(*each[:3], predict, score, each.firm, rounding=each.rounding)


def _pair(side: Side, at: Array) -> tuple[Array, Array]:
    actual, golden = side.reals(at)
    return actual.astype(np.float64, copy=False), golden.astype(np.float64, copy=False)


def _clamp(side: Side) -> Iterator[Relation]:
    (name, _, dtype), at = side.output, side.spots.some(PROBE)
    actual, golden = _pair(side, at)
    raised, lowered = np.sort(actual[actual > golden]), np.sort(actual[actual < golden])
    low = float(raised[raised.size // 2]) if raised.size else -np.inf
    high = float(lowered[lowered.size // 2]) if lowered.size else np.inf
    ends = {end for end, values in ((low, raised), (high, lowered)) if values.size}
    if not ends or not low < high:
        return

    def values_at(at: Array) -> Array:
        right = side.golden.reshape(-1)[at]
        clipped = np.clip(values := reals(right, dtype), low, high)
        return np.where(clipped == values, right, arrays.cast(clipped, dtype))

    least, most = (value_text(arrays.cast(end, dtype), dtype) for end in (low, high))
    stops = f"{name} never goes below {least} or above {most}."
    if not lowered.size:
        stops = f"{name} never goes below {least}."
    elif not raised.size:
        stops = f"{name} never goes above {most}."
    # As the output holds a limit: 32767 is 32768 in float16.
    for kind, limits in LIMITS.items():
        if ends <= set(reals(arrays.cast(limits, dtype), dtype).tolist()):
            message = f"{stops} It saturates at the finite limit of {kind}."
            advice = "Switch saturation off, and start a maximum from -inf, not from the lowest."
            if is_integer(kind):
                advice = f"Keep sums and intermediates wider than {kind}."
            firm = side.bad.count > 1 or not is_integer(kind)
            yield Relation("overflow_mode", message, advice, values_at, firm)
            return
    if side.bad.count < 2:
        return
    firm = varied(golden) and side.bad.count + FIRM_VALUES <= side.actual.size
    advice = "Look for a ReLU, a clamp of an input or of the result, or a maximum's first value."
    yield Relation("clamp", f"{name} is clamped. {stops}", advice, values_at, firm)


def _fewer_bits(side: Side) -> Iterator[Relation]:
    name, _, dtype = side.output
    if dtype not in PRECISIONS or BITS[dtype] < 16:
        return
    held, full = arrays.bits(side.actual).reshape(-1), PRECISIONS[dtype].mantissa_bits
    used = int(np.bitwise_or.reduce(held[side.spots.some(PROBE)])) | 1 << full
    if not 0 < (dropped := (used & -used).bit_length() - 1) < full - 1:
        return

    def values_at(at: Array) -> Array:
        actual, golden = _pair(side, at)
        near = np.abs(actual - golden) <= 2.0 ** (dropped - full) * np.abs(golden)
        cut = arrays.bits(side.golden.reshape(-1)[at]) >> dropped << dropped
        return np.where(near & (held[at] % 2**dropped == 0), held[at], cut).view(side.golden.dtype)

    message = f"{name} keeps only {full - dropped} of its {full} mantissa bits."
    advice = "Look for a cast to a narrower type on the way, or for HF32."
    firm = side.bad.count * dropped >= 32 and varied(held[side.probe])
    yield Relation("reduced_precision", message, advice, values_at, firm, rounding=True)


def _laws(side: Side) -> Iterator[Relation]:
    """One number for the tensor, for its bad values alone, or for each row or column."""
    at, shape = side.spots.some(PROBE), side.output.shape
    actual, golden = _pair(side, at)
    name, firm = side.output.name, varied(golden) and varied(actual)
    if not actual.any() and 0 < np.signbit(actual).mean() < 1:
        message = f"{name} is the golden times 0: its zeros have both signs."
        zeroed = partial(_applied, side, FACTOR, np.zeros_like)
        yield Relation(FACTOR.id, message, FACTOR.advice, zeroed, varied(golden))
    lone = side.actual.size == 1
    if side.fill_share > 0.9 and not lone:
        return
    for law in (FACTOR,) if lone else (FACTOR, OFFSET):
        number = float(_estimate(law, actual[None], golden[None])[0])
        if _clear(side, at, number, law) and (not lone or _is_plain(number)):
            constant = partial(np.full_like, fill_value=number, dtype=float)
            overall = partial(_applied, side, law, constant)
            message = law.overall.format(name=name, number=number)
            yield Relation(law.id, message, law.advice, overall, firm)
            if at.size >= 2 * FIRM_VALUES:
                message = law.in_part.format(name=name, number=number)
                yield Relation(law.id, message, law.advice, partial(_if_bad, side, overall), firm)
    rows = [(row, False) for row in row_lengths(shape)]
    for law in (FACTOR, OFFSET):
        for row, by_column in [*rows, *((row, True) for row, _ in rows[:1])]:
            yield from _by_line(side, law, row, by_column, firm)


def _is_plain(factor: float) -> bool:
    """A whole number or one over it: any other fits a single value by chance."""
    larger = max(abs(factor), 1 / abs(factor))
    return abs(larger - round(larger)) < 2**-7 and larger <= 2**12


def _clear(side: Side, at: Array, number: Array | float, law: Law) -> bool:
    """Whether the errors stand out from the slack, within which any number would fit."""
    actual, golden = _pair(side, at)
    slack = _slack(side, at, actual, golden, number, law)
    return bool(np.mean(np.abs(actual - golden) > 1.5 * slack) >= 0.5)


def _if_bad(side: Side, values_at: Callable[[Array], Array], at: Array) -> Array:
    return np.where(side.bad.holds(at), values_at(at), side.golden.reshape(-1)[at])


def _by_line(side: Side, law: Law, row: int, by_column: bool, firm: bool) -> Iterator[Relation]:
    rows = side.actual.size // row
    lines, length, line_step, step = (row, rows, 1, row) if by_column else (rows, row, row, 1)
    if length < FIRM_VALUES:
        return
    picks = np.linspace(0, length - 1, min(length, PICKS), dtype=int) * step
    numbers = np.full(lines, np.nan)

    def number_at(at: Array) -> Array:
        line = at % row if by_column else at // row
        new = np.unique(line[np.isnan(numbers[line])])
        for start in range(0, new.size, CHUNK // PICKS):
            some = new[start : start + CHUNK // PICKS]
            numbers[some] = _estimate(law, *_pair(side, some[:, None] * line_step + picks))
        return np.asarray(numbers[line])

    at = side.spots.some(PROBE // 8)
    missed = side.differs(at, _applied(side, law, number_at, at)).mean()
    if missed > 1 - CONVINCING or not _clear(side, at, number_at(at), law):
        return
    seen, line = number_at(side.spots.some(PROBE)), "column" if by_column else f"row of {row:,}"
    message = law.by_line.format(
        name=side.output.name, line=line, least=seen.min(), most=seen.max()
    )
    values_at = partial(_applied, side, law, number_at)
    yield Relation(law.id, message, law.line_advice, values_at, firm and side.bad.count >= 8)


def _estimate(law: Law, actual: Array, golden: Array) -> Array:
    """For each row the median, over the half of its values that rounding blurs least."""
    numbers = law.solve(actual, golden)
    usable = np.isfinite(numbers)
    blur = np.where(usable, -np.abs(golden) if law is FACTOR else np.abs(golden), np.inf)
    counts, order = usable.sum(axis=1), np.argsort(blur, axis=1, kind="stable")
    counts = np.where(counts > 6, (counts + 1) // 2, counts)
    best = np.take_along_axis(numbers, order, axis=1)
    best[np.arange(best.shape[1]) >= counts[:, None]] = np.inf
    middle = np.sort(best)[np.arange(len(best)), counts // 2]
    unchanged = float(law.apply.identity)  # a factor of 0 is no factor, but an unwritten part
    return np.where(np.isfinite(middle) & (middle != 0), middle, unchanged)


def _slack(
    side: Side, at: Array, actual: Array, golden: Array, number: Array | float, law: Law
) -> Array:
    """What the rounding of the golden, of the number and of the result may add up to."""
    scale = np.abs(number) if law is FACTOR else 1
    if is_integer(side.output.dtype):
        return np.where(np.mod(number, 1) == 0, 0, 1 + scale) + np.zeros(at.shape)
    rtol, atol, *_ = relative(side.output.dtype)
    sizes = np.maximum(np.abs(actual), scale * np.abs(golden))
    allowed = side.tolerance.allowed_at(at) / 3
    return np.asarray(rtol * 2 / 3 * sizes + atol + (atol + allowed) * scale)


def _applied(side: Side, law: Law, number_at: Callable[[Array], Array], at: Array) -> Array:
    """The prediction, but the output's own value wherever rounding could make it that."""
    (held, right), dtype, number = side.stored(at), side.output.dtype, number_at(at)
    golden = reals(right, dtype).astype(np.float64, copy=False)
    predicted = law.apply(golden, number)
    values = arrays.cast(predicted, dtype)
    off = np.flatnonzero(arrays.bits(values) != arrays.bits(held))
    actual = reals(held[off], dtype).astype(np.float64, copy=False)
    slack = _slack(side, at[off], actual, golden[off], number[off], law)
    near = off[np.abs(actual - predicted[off]) <= slack]
    values[near] = held[near]
    return values
