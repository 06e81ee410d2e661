"""Ways to get a convolution wrong. Each is the right call with one thing changed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, numbers
from npu_ops.core.boxes import Box, whole
from npu_ops.core.operator import Fault, Terms
from npu_ops.core.plan import Plan
from npu_ops.ops.conv import scales
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.engine import finish
from npu_ops.ops.conv.engine.epilogue import FORMATS, Epilogue
from npu_ops.ops.conv.values import ConvCall, call_of

_ROUNDINGS = {
    "even": "to nearest with ties to even",
    "away": "to nearest with ties away from zero",
    "truncate": "toward zero (truncated)",
}


def terms(plan: Plan[AnyConv], inputs: Inputs) -> Terms:
    """The products, whose squares are summed by the same convolution, and the bias."""
    call, rank = call_of(plan.case, inputs), len(plan.output.shape)

    def squares(array: Array) -> tuple[Array, float]:
        """In units of the largest value, so that float32 holds them."""
        sizes = np.abs(np.nan_to_num(numbers(array, call.dtype).astype("f4"), posinf=0, neginf=0))
        largest = float(sizes.max(initial=0)) or 1.0
        return np.square(sizes / largest), largest

    def by_channel(numbers: Array | None, neutral: float) -> Array:
        given = np.asarray(neutral if numbers is None else numbers, np.float64)
        return np.abs(given).reshape(-1, *[1] * (rank - 2))

    def norms() -> Array:
        (x, x_unit), (weight, weight_unit), rest = (
            squares(call.x),
            squares(call.weight),
            call.epilogue,
        )
        squared = ConvCall(x, weight, "float32", call.window, Epilogue("float32"), 0)
        products = np.sqrt(squared.outputs(whole(plan.output.shape))[0], dtype=np.float64)
        summed = np.hypot(products * x_unit * weight_unit, by_channel(rest.bias, 0))
        return np.asarray(summed * by_channel(rest.scale, 1))

    return Terms(plan.case.geometry.terms, norms, call.epilogue.out_dtype)


def faults(plan: Plan[AnyConv], inputs: Inputs) -> Iterator[Fault]:
    """The faults that could change this case's output."""
    case, call = plan.case, call_of(plan.case, inputs)
    yield from _border_fill(case, call)
    yield from _bias_order(call)
    yield from _scale_precision(case, call, inputs)
    yield from _overflow_mode(case, call)  # first, since truncation saturates too
    yield from _narrow_accumulator(call)
    yield from _rounding(call)
    yield from _kernel_flipped(case, call)
    yield from _pad_order(case, call)


def _finishing(call: ConvCall, **changes: Any) -> Callable[[Box], Any]:
    return call._replace(epilogue=call.epilogue._replace(**changes)).outputs


def _border_fill(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    offset = getattr(case, "offset_x", 0)
    if (
        call.dtype != "int8"
        or not -128 <= offset <= 127
        or not offset
        or not any(case.geometry.pads)
    ):
        return
    if call.fill:
        message = f"The border holds 0 where offset_x = {offset} belongs."
        advice = "Fill the padding with offset_x. It is only a fill: do not subtract it from x."
    else:
        message = f"The border holds offset_x = {offset} where 0 belongs."
        advice = "With a float32 scale the vendor drops offset_x, so fill the padding with 0."
    yield Fault("border_fill", message, advice, call._replace(fill=offset - call.fill).outputs)


def _bias_order(call: ConvCall) -> Iterator[Fault]:
    before, after = call.epilogue.bias, call.epilogue.shift
    if before is None and after is None:
        return
    if call.epilogue.scale is None:
        advice = "Start each sum from its channel's bias."
    else:
        right, wrong = ("before", "after") if after is None else ("after", "before")
        formula = "(sum + bias) * scale" if after is None else "sum * scale + bias"
        advice = f"On this route the result is {formula}."
        message = f"The bias is added {wrong} the scale, where it belongs {right} it."
        yield Fault("bias_order", message, advice, _finishing(call, bias=after, shift=before))
    without = _finishing(call, bias=None, shift=None)
    yield Fault("bias_order", "The bias is never added.", advice, without)


def _scale_precision(case: AnyConv, call: ConvCall, inputs: Inputs) -> Iterator[Fault]:
    if case.route == "float":
        return
    scale = inputs["scale"]
    if case.route == "vector":
        variants = {"is cut to 10 mantissa bits": scales.multipliers(scale.view(np.uint32))}
        advice = "A float32 scale counts with all its bits; only a packed one is truncated."
    else:
        low = scale.astype(np.uint32)
        variants = {
            "is used with all its float32 bits": scales.untruncated(scale),
            "is rounded to 10 mantissa bits": scales.multipliers(low + 0xFFF + (low >> 13 & 1)),
        }
        advice = "The hardware truncates a packed scale: use its low word & 0xFFFFE000."
    for how, used in variants.items():
        if not np.array_equal(used, np.asarray(call.epilogue.scale)):
            message = f"The scale {how}."
            yield Fault(
                "scale_precision", message, advice, _finishing(call, scale=used), rounding=True
            )


def _rounding(call: ConvCall) -> Iterator[Fault]:
    dtype = call.epilogue.out_dtype
    right = FORMATS[dtype].rounding
    for rounding, how in _ROUNDINGS.items():
        if rounding != right and dtype != "float32":
            advice = f"The cast to {dtype} must round {_ROUNDINGS[right]}."
            message = f"Results are rounded {how}."
            yield Fault(
                "rounding", message, advice, _finishing(call, rounding=rounding), rounding=True
            )


def _overflow_mode(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    dtype = call.epilogue.out_dtype
    if dtype == "int8":
        message = "Results outside a byte's range wrap around."
        advice = "Clamp to [-256, 255] before rounding, and to the byte's range after the offset."
        yield Fault("overflow_mode", message, advice, _finishing(call, overflow="wrap"))
        return
    if dtype != "float32":
        unbounded = "NaN" if dtype == "float8_e4m3fn" else "infinity"
        modes = [f"gives {unbounded}", f"saturates at {FORMATS[dtype].largest:g}"]
        message = (
            f"Overflow {modes[not case.saturate]}, where in this case it {modes[case.saturate]}."
        )
        advice = (
            "Bit 48 of the CTRL register picks the mode. If the kernel's is the one you want, set "
            f'"saturate" to {str(not case.saturate).lower()} in the case.'
        )
        other = "infinity" if case.saturate else "saturate"
        yield Fault("overflow_mode", message, advice, _finishing(call, overflow=other))
    bias = call.epilogue.bias
    largest_bias = 0 if bias is None else np.abs(bias.astype(np.float64)).max()
    if call.dtype == "int8" and case.geometry.terms * 128**2 + largest_bias >= 2**31:
        message = "The int32 accumulator wraps around."
        advice = "The cube's accumulator saturates: sum in 64 bits, then clamp to int32."
        yield Fault("overflow_mode", message, advice, _finishing(call, wraps=True))


def _narrow_accumulator(call: ConvCall) -> Iterator[Fault]:
    def finished(narrow: Callable[[Array], Array], box: Box) -> Arrays:
        (first, stop), sums, bias = box[1], call.sums(box), call.epilogue.bias
        if bias is not None:
            sums = sums + bias[first:stop].reshape(-1, *[1] * (sums.ndim - 2))
        return (finish(narrow(sums), call.epilogue._replace(bias=None), first),)

    ways: dict[str, Callable[[Array], Array]] = {
        "saturate at 32767 and -32768": lambda sums: np.clip(sums, -(2**15), 2**15 - 1),
        "wrap around": lambda sums: sums.astype(np.int16).astype(np.int64),
    }
    for how, narrow in ways.items() if call.dtype == "int8" else ():
        message = f"The sums {how}, as in a 16-bit accumulator."
        yield Fault("overflow_mode", message, "Accumulate in int32.", partial(finished, narrow))


def _kernel_flipped(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    @cache
    def flipped() -> ConvCall:
        spatial = tuple(range(2, call.weight.ndim))
        return call._replace(weight=np.ascontiguousarray(np.flip(call.weight, spatial)))

    if max(case.geometry.kernel) > 1:
        message = "The kernel is flipped: this is a true convolution, not a correlation."
        advice = "Multiply x[o * stride + k * dilation] by weight[k], not by weight[K - 1 - k]."
        yield Fault("kernel_flipped", message, advice, lambda box: flipped().outputs(box))


def _pad_order(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    """A kernel is either handed the output's shape, or works it out from the misread padding."""
    shape, rank = case.geometry, len(case.geometry.size)
    before, after, pads = shape.before, shape.after, shape.pads
    readings = {
        "with before and after swapped": (after, before),
        "with the axes reversed, as PyTorch's pad lists them": (before[::-1], after[::-1]),
        "as all the befores, then all the afters, as ONNX lists them": (pads[:rank], pads[rank:]),
        "backwards": (after[::-1], before[::-1]),
    }
    order = ", ".join(["head", "tail", "top", "bottom", "left", "right"][-len(pads) :])
    seen: set[object] = {(before, None)}
    for how, (front, back) in readings.items():
        misread = replace(shape, before=front, after=back)
        resized = misread.out != shape.out and min(misread.slack) >= 0
        moved = call._replace(window=call.window._replace(before=front))
        for made in (None, misread.out_shape) if resized else (None,):
            if (front, made) not in seen:
                seen.add((front, made))
                message = f"The padding {list(pads)} is read {how}"
                message += f", which gives the shape {list(made)}." if made else "."
                advice = f"Its order is {order}."
                yield Fault("pad_order", message, advice, moved.outputs, shape=made)
