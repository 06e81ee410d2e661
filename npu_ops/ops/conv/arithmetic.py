"""One output's arithmetic step by step, and how all the outputs fare. Plain data for the pages.

Every step's value comes from the engine, with the later steps left out, so it cannot drift from
what `run` gives.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, Inputs, bits, numbers, numpy_dtype
from npu_ops.core.boxes import Box, cdiv
from npu_ops.core.errors import CaseError
from npu_ops.core.hifloat8 import fields as hifloat8_fields
from npu_ops.core.plan import Plan
from npu_ops.ops.conv import engine, scales
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.engine.epilogue import FORMATS, Epilogue
from npu_ops.ops.conv.values import ConvCall, call_of

INT32_RANGE = (-(2**31), 2**31 - 1)
_EXPONENT_BITS = {"float32": 8, "bfloat16": 8, "float16": 5, "float8_e4m3fn": 4, "float64": 11}
_PIECE_OUTPUTS, _PIECE_PRODUCTS, _PIECE_WINDOW_ELEMENTS = 2**17, 2**28, 2**19


@dataclass(frozen=True)
class ArithmeticStep:
    id: str  # sum, bias, clamp, to_float, multiplier, scale, relu, cast
    title: str
    formula: str  # with the real numbers in it
    value: float
    dtype: str
    bits: str  # its fields apart, such as "0 01111 0000000000"; empty if it fits no register
    note: str = ""  # what was lost or changed here


@dataclass(frozen=True)
class Arithmetic:
    index: tuple[int, ...]
    first_channel: int  # of x, for the output's group
    positions: tuple[tuple[int, ...], ...]  # by spatial axis, where each tap lands in x
    window: Array  # float64 [channels of the group, *kernel], with the fill in the border
    inside: Array  # bool [*kernel]: false in the border
    fill: int
    weights: Array  # float64, as the window
    steps: tuple[ArithmeticStep, ...]
    result: float
    exact: float  # the same formula in float64, with no truncation, rounding or clamping
    overflowed: bool

    @property
    def error(self) -> float:
        return self.result - self.exact


@dataclass(frozen=True)
class Survey:
    examined: int  # outputs; every other count is out of these
    total: int
    lowest_sum: float  # with the bias where it seeds the accumulator, and before any clamp
    highest_sum: float
    sum_bits: int | None  # that a signed integer needs for them; None for float sums
    sums_past_float32: int  # integer sums that the conversion to float32 rounds
    sums_past_int32: int
    overflows: int  # results past the output's range: infinite, NaN or clamped
    underflows: int  # results that are 0 only by the cast
    max_error: float  # against float64, over the finite results that did not overflow
    max_relative_error: float  # likewise, and over exact values of at least 2^-10 of the largest
    rms_error: float
    worst: tuple[int, ...]  # where max_error is
    first_overflow: tuple[int, ...] | None


def bit_fields(stored: Array, dtype: str) -> str:
    """One stored element's bits: float16 1.0 is "0 01111 0000000000"; integers go by bytes."""
    pattern, width = int(bits(stored).ravel()[0]), 8 * stored.itemsize
    if dtype == "hifloat8":
        return " ".join(filter(None, hifloat8_fields(pattern)))
    cuts = [0, 1, 1 + _EXPONENT_BITS[dtype]] if dtype in _EXPONENT_BITS else range(0, width, 8)
    text = f"{pattern:0{width}b}"
    return " ".join(text[a:b] for a, b in zip(cuts, [*cuts[1:], width], strict=True))


def explain(plan: Plan[AnyConv], inputs: Inputs, index: Sequence[int]) -> Arithmetic:
    """The receptive field of one output, and each step from its sum to its stored bits."""
    case, shape = plan.case, plan.output.shape
    if len(index) != len(shape) or not all(0 <= i < n for i, n in zip(index, shape, strict=True)):
        raise CaseError(f"{list(index)} is not an index into an output of shape {list(shape)}")
    call, box = call_of(case, inputs), tuple((int(i), int(i) + 1) for i in index)
    channel, kernel = box[1][0], case.geometry.kernel
    windows, inside, positions = _windows(case, call, box)
    outcome = _outcome(case, call, inputs, box)
    return Arithmetic(
        index=tuple(start for start, _ in box),
        first_channel=case.geometry.channels_read(box[1])[0],
        positions=tuple(tuple(axis.ravel().tolist()) for axis in positions),
        window=windows.reshape(-1, *kernel),
        inside=inside.reshape(kernel),
        fill=call.fill,
        weights=numbers(call.weight[channel], call.dtype).astype(np.float64),
        steps=tuple(_steps(case, call, inputs, channel, outcome)),
        result=outcome.results.item(),
        exact=outcome.exact.item(),
        overflowed=bool(outcome.overflowed.item()),
    )


def survey(plan: Plan[AnyConv], inputs: Inputs, pieces: int | None = 8) -> Survey:
    """The accumulators' range, the overflows and the error against float64.

    The output is cut into pieces of a few milliseconds' work. That many `pieces` are examined,
    evenly spread, so the time is bounded at any size; None examines them all.
    """
    case, call = plan.case, call_of(plan.case, inputs)
    parts = [_survey_box(case, call, inputs, box) for box in _pieces(case, pieces)]
    examined, worst = sum(p.examined for p in parts), max(parts, key=lambda p: p.max_error)
    counts = ("sums_past_float32", "sums_past_int32", "overflows", "underflows")
    return Survey(
        examined=examined,
        total=worst.total,
        lowest_sum=min(part.lowest_sum for part in parts),
        highest_sum=max(part.highest_sum for part in parts),
        sum_bits=max(part.sum_bits or 0 for part in parts) or None,
        **{name: sum(getattr(part, name) for part in parts) for name in counts},
        max_error=worst.max_error,
        max_relative_error=max(part.max_relative_error for part in parts),
        rms_error=(sum(part.rms_error**2 * part.examined for part in parts) / examined) ** 0.5,
        worst=worst.worst,
        first_overflow=next((part.first_overflow for part in parts if part.first_overflow), None),
    )


@dataclass(frozen=True)
class _Outcome:
    """A box of outputs at each stage."""

    sums: Array
    accumulators: Array
    uncast: Array
    stored: Array
    results: Array
    exact: Array
    overflowed: Array


def _outcome(case: AnyConv, call: ConvCall, inputs: Inputs, box: Box) -> _Outcome:
    epilogue, sums = call.epilogue, call.sums(box)
    dtype, first = epilogue.out_dtype, box[1][0]

    def by_channel(array: Array | None, neutral: float = 0) -> Array:
        chosen = np.array([neutral]) if array is None else array[slice(*box[1])]
        return chosen.astype(np.float64).reshape(-1, *[1] * case.spatial_rank)

    stored = engine.finish(sums, epilogue, first)
    uncast = engine.finish(sums, epilogue._replace(out_dtype="float32"), first)
    scale = scales.untruncated(inputs["scale"]) if case.route == "fixpipe" else epilogue.scale
    with np.errstate(all="ignore"):
        wide = _float64_sums(case, call, box) if case.route == "float" else sums
        biased, offset = wide + by_channel(epilogue.bias), by_channel(epilogue.offset)
        exact = biased * by_channel(scale, 1) + by_channel(epilogue.shift)
        exact = (np.where(biased < 0, 0, exact) if epilogue.relu else exact) + offset
        results = numbers(stored, dtype).astype(np.float64)
        if dtype == "int8":
            results = np.where(by_channel(epilogue.unsigned), results % 256, results)
            overflowed = results != np.rint(uncast) + offset
        else:
            free = engine.finish(uncast, Epilogue(dtype)) if case.saturate else stored
            overflowed = ~np.isfinite(numbers(free, dtype) if case.saturate else results)
            overflowed &= np.isfinite(exact)
        accumulators = sums + by_channel(epilogue.bias)
    return _Outcome(sums, accumulators, uncast, stored, results, exact, overflowed)


def _windows(case: AnyConv, call: ConvCall, box: Box) -> tuple[Array, Array, list[Array]]:
    """What a box reads as [n, c, *outputs, *kernel], where that is inside x, and the positions."""
    shape, rank = case.geometry, case.spatial_rank
    positions, inside = [], np.array(True)
    for axis, outputs in enumerate(box[2:]):
        starts = np.arange(*outputs) * shape.stride[axis] - shape.before[axis]
        at = np.add.outer(starts, np.arange(shape.kernel[axis]) * shape.dilation[axis])
        at = np.expand_dims(at, [i for i in range(2 * rank) if i % rank != axis])
        positions.append(at)
        inside = inside & (at >= 0) & (at < shape.size[axis])
    near = (at.clip(0, size - 1) for at, size in zip(positions, shape.size, strict=True))
    key: Any = (slice(*box[0]), slice(*shape.channels_read(box[1])), *near)
    read = call.x[key]
    return np.where(inside, numbers(read, call.dtype).astype("f8"), call.fill), inside, positions


def _float64_sums(case: AnyConv, call: ConvCall, box: Box) -> Array:
    """The engine sums float inputs in float32, as the cube does; this is what to hold that to."""
    shape, rank = case.geometry, case.spatial_rank
    windows, (first, stop) = _windows(case, call, box)[0], box[1]
    taps, parts = list(range(-rank, 0)), []
    for at, group in enumerate(
        range(first // shape.group_outputs, cdiv(stop, shape.group_outputs))
    ):
        low = group * shape.group_outputs
        filters = call.weight[max(low, first) : min(low + shape.group_outputs, stop)]
        weights = numbers(filters, call.dtype).astype("f8")
        read = windows[:, at * shape.group_inputs : (at + 1) * shape.group_inputs]
        parts.append(np.tensordot(weights, read, ([1, *taps], [1, *taps])))
    return np.concatenate(parts).swapaxes(0, 1)


def _text(number: float) -> str:
    return str(int(number)) if abs(number) < 2**53 and number % 1 == 0 else repr(float(number))


def _step(
    id: str, title: str, formula: str, value: float, dtype: str, note: str = ""
) -> ArithmeticStep:
    fits = dtype != "int32" or INT32_RANGE[0] <= value <= INT32_RANGE[1]
    pattern = bit_fields(np.array([value], numpy_dtype(dtype)), dtype) if fits else ""
    return ArithmeticStep(id, title, formula, value, dtype, pattern, note)


def _lost(exact: float, kept: float) -> str:
    return f"rounded by {kept - exact:+.3g}" if abs(kept - exact) > 0 else ""


def _steps(
    case: AnyConv, call: ConvCall, inputs: Inputs, at: int, outcome: _Outcome
) -> Iterator[ArithmeticStep]:
    epilogue, integers = call.epilogue, call.dtype == "int8"
    kind = "int32" if integers else str(outcome.sums.dtype)
    value = outcome.sums.item()

    def after(*fields: str) -> float:
        partial = Epilogue("float32", **{name: getattr(epilogue, name) for name in fields})
        return float(engine.finish(outcome.sums, partial, at).item())

    yield _step("sum", "Sum", f"sum of {case.geometry.terms:,} products x * weight", value, kind)
    if epilogue.bias is not None:
        formula = f"{_text(value)} + {_text(float(epilogue.bias[at]))}"
        value = after("bias") if kind == "float32" else outcome.accumulators.item()
        yield _step("bias", "Add the bias", formula, int(value) if integers else value, kind)
    if integers and not INT32_RANGE[0] <= value <= INT32_RANGE[1]:
        formula, value = f"clamp({_text(value)})", INT32_RANGE[value > 0]
        yield _step("clamp", "Saturate", formula, value, kind, "the int32 accumulator overflowed")
    if kind != "float32":
        formula, note = f"float32({_text(value)})", _lost(value, after("bias"))
        yield _step("to_float", "Convert", formula, value := after("bias"), "float32", note)
    if epilogue.scale is not None:
        factor, scaled = float(epilogue.scale[at]), after("bias", "scale")
        if case.route == "fixpipe":
            yield _multiplier(scales.decode(int(inputs["scale"][at])))
        formula, note = f"{_text(value)} * {_text(factor)}", _lost(value * factor, scaled)
        yield _step("scale", "Scale", formula, value := scaled, "float32", note)
    if epilogue.shift is not None:
        shift, moved = float(epilogue.shift[at]), outcome.uncast.item()
        formula, note = f"{_text(value)} + {_text(shift)}", _lost(value + shift, moved)
        yield _step("bias", "Add the bias", formula, moved, "float32", note)
    if epilogue.relu:
        formula = f"0 if {_text(after('bias'))} < 0 else {_text(value)}"
        yield _step("relu", "ReLU", formula, outcome.uncast.item(), "float32")
    yield _cast(epilogue, at, outcome)


def _multiplier(word: scales.PackedScale) -> ArithmeticStep:
    cut = word.multiplier != word.untruncated
    note = f"{word.untruncated:.9g} truncated to 10 mantissa bits" if cut else ""
    formula = f"0x{word.word:X} & 0xFFFFE000"
    return _step("multiplier", "Unpack the scale", formula, word.multiplier, "float32", note)


def _cast(epilogue: Epilogue, at: int, outcome: _Outcome) -> ArithmeticStep:
    dtype, value, result = epilogue.out_dtype, outcome.uncast.item(), outcome.results.item()
    offset = 0 if epilogue.offset is None else int(epilogue.offset[at])
    formula = f"{dtype}({_text(value)})"
    if dtype == "int8":
        formula = f"clamp(round(clamp({_text(value)}, -256, 255)) + {offset})"
    note, change = "", result - (value + offset)
    if outcome.overflowed.item() and np.isfinite(result):
        note = f"overflow: saturates at {_text(result)}"
    elif outcome.overflowed.item():
        note = f"overflow: becomes {_text(result)}"
    elif abs(change) > 0 and FORMATS[dtype].rounding == "away":
        note = f"rounded by {change:+.3g} (to nearest, ties away from zero)"
    elif abs(change) > 0:
        note = f"rounded by {change:+.3g} (to nearest, ties to even)"
    pattern = bit_fields(outcome.stored, dtype)
    return ArithmeticStep("cast", f"Store as {dtype}", formula, result, dtype, pattern, note)


def _pieces(case: AnyConv, wanted: int | None) -> Iterator[Box]:
    """Boxes that keep all channels together where they can, since channels share their windows."""
    shape = case.geometry
    most = min(_PIECE_OUTPUTS, _PIECE_PRODUCTS // shape.terms)
    if case.route == "float":
        most = min(most, _PIECE_WINDOW_ELEMENTS * shape.group_outputs // shape.terms)
    sizes = [1] * len(shape.out_shape)
    for axis in (1, *range(len(sizes) - 1, 1, -1), 0):
        sizes[axis] = max(1, min(shape.out_shape[axis], most // prod(sizes)))
    counts = list(map(cdiv, shape.out_shape, sizes))
    total = prod(counts)
    chosen = total if wanted is None else max(1, min(wanted, total))
    for piece in range(chosen):
        corner = np.unravel_index((2 * piece + 1) * total // (2 * chosen), counts)
        axes = zip(map(int, corner), sizes, shape.out_shape, strict=True)
        yield tuple((at * size, min((at + 1) * size, extent)) for at, size, extent in axes)


def _survey_box(case: AnyConv, call: ConvCall, inputs: Inputs, box: Box) -> Survey:
    outcome, integers = _outcome(case, call, inputs, box), call.dtype == "int8"
    sums, results, exact = outcome.accumulators, outcome.results, outcome.exact

    def place(flat: np.intp) -> tuple[int, ...]:
        within = np.unravel_index(flat, sums.shape)
        return tuple(int(at) + start for at, (start, _) in zip(within, box, strict=True))

    with np.errstate(all="ignore"):
        errors = np.abs(results - exact)
        fair = np.isfinite(errors) & ~outcome.overflowed
        errors, sizes = np.where(fair, errors, 0), np.where(fair, np.abs(exact), 0)
        relative = np.where(sizes > sizes.max() / 1024, errors / sizes, 0)
        low, high = float(np.fmin.reduce(sums, None)), float(np.fmax.reduce(sums, None))
        rms_error = float(np.sqrt(np.mean(errors**2)))
    large = integers and max(-low, high) > 2**24
    return Survey(
        examined=sums.size,
        total=prod(case.geometry.out_shape),
        lowest_sum=low,
        highest_sum=high,
        sum_bits=1 + int(max(-low - 1, high)).bit_length() if integers else None,
        sums_past_float32=int(large and np.sum(sums.astype(np.float32) != sums)),
        sums_past_int32=int(large and np.sum(sums.clip(*INT32_RANGE) != sums)),
        overflows=int(np.count_nonzero(outcome.overflowed)),
        underflows=int(
            call.epilogue.out_dtype != "int8" and np.sum((results == 0) & (outcome.uncast != 0))
        ),
        max_error=float(errors.max()),
        max_relative_error=float(relative.max()),
        rms_error=rms_error,
        worst=place(errors.argmax()),
        first_overflow=place(outcome.overflowed.argmax()) if outcome.overflowed.any() else None,
    )
