"""Ways to get a convolution wrong. Each is the right call with one thing changed."""

import json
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
_SCALES = {
    "cut": "The scale is cut to 10 mantissa bits.",
    "whole": "The scale is used with all its float32 bits.",
    "rounded": "The scale is rounded to 10 mantissa bits.",
}
_PAD_READINGS = {
    "swapped": "The padding {pads} is read with before and after swapped.",
    "torch": "The padding {pads} is read with the axes reversed, as PyTorch's pad lists them.",
    "onnx": "The padding {pads} is read as all the befores, then all the afters, as in ONNX.",
    "backwards": "The padding {pads} is read backwards.",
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
        (x, x_unit), (weight, weight_unit) = squares(call.x), squares(call.weight)
        rest = call.epilogue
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
    if not (call.dtype == "int8" and offset and -128 <= offset <= 127 and any(case.geometry.pads)):
        return
    if call.fill:
        message = f"The border holds 0 where offset_x = {offset} belongs."
        advice = "Fill the padding with offset_x. It is only a fill: do not subtract it from x."
    else:
        message = f"The border holds offset_x = {offset} where 0 belongs."
        advice = "With a float32 scale the vendor drops offset_x, so fill the padding with 0."
    run = call._replace(fill=offset - call.fill).outputs
    yield Fault("border_fill", "swapped", message, advice, run)


def _bias_order(call: ConvCall) -> Iterator[Fault]:
    before, after = call.epilogue.bias, call.epilogue.shift
    if before is None and after is None:
        return
    if call.epilogue.scale is None:
        advice = "Start each sum from its channel's bias."
    else:
        message = "The bias is added after the scale, where it belongs before it."
        advice = "On this route the result is (sum + bias) * scale."
        if after is not None:
            message = "The bias is added before the scale, where it belongs after it."
            advice = "On this route the result is sum * scale + bias."
        swapped = _finishing(call, bias=after, shift=before)
        yield Fault("bias_order", "swapped", message, advice, swapped)
    without = _finishing(call, bias=None, shift=None)
    yield Fault("bias_order", "missing", "The bias is never added.", advice, without)


def _scale_precision(case: AnyConv, call: ConvCall, inputs: Inputs) -> Iterator[Fault]:
    if case.route == "float":
        return
    scale = inputs["scale"]
    if case.route == "vector":
        variants = {"cut": scales.multipliers(scale.view(np.uint32))}
        advice = "A float32 scale counts with all its bits; only a packed one is truncated."
    else:
        low = scale.astype(np.uint32)
        variants = {
            "whole": scales.untruncated(scale),
            "rounded": scales.multipliers(low + 0xFFF + (low >> 13 & 1)),
        }
        advice = "The hardware truncates a packed scale: use its low word & 0xFFFFE000."
    for form, used in variants.items():
        if not np.array_equal(used, np.asarray(call.epilogue.scale)):
            run = _finishing(call, scale=used)
            yield Fault("scale_precision", form, _SCALES[form], advice, run, rounding=True)


def _rounding(call: ConvCall) -> Iterator[Fault]:
    dtype = call.epilogue.out_dtype
    right = FORMATS[dtype].rounding
    for form, rule in _ROUNDINGS.items():
        if form != right and dtype != "float32":
            message = f"Results are rounded {rule}."
            advice = f"The cast to {dtype} must round {_ROUNDINGS[right]}."
            run = _finishing(call, rounding=form)
            yield Fault("rounding", form, message, advice, run, rounding=True)


def _overflow_mode(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    dtype = call.epilogue.out_dtype
    if dtype == "int8":
        message = "Results outside a byte's range wrap around."
        advice = "Clamp to [-256, 255] before rounding, and to the byte's range after the offset."
        yield Fault("overflow_mode", "wrap", message, advice, _finishing(call, overflow="wrap"))
        return
    if dtype != "float32":
        unbounded = "NaN" if dtype == "float8_e4m3fn" else "infinity"
        top = FORMATS[dtype].largest
        message = f"Overflow saturates at {top:g}, where in this case it gives {unbounded}."
        if case.saturate:
            message = f"Overflow gives {unbounded}, where in this case it saturates at {top:g}."
        advice = (
            "Bit 48 of the CTRL register picks the mode. If the kernel's is the one you want, set "
            f'"saturate" to {json.dumps(not case.saturate)} in the case.'
        )
        other = "infinity" if case.saturate else "saturate"
        yield Fault("overflow_mode", other, message, advice, _finishing(call, overflow=other))
    bias = call.epilogue.bias
    largest_bias = 0 if bias is None else np.abs(bias.astype(np.float64)).max()
    if call.dtype == "int8" and case.geometry.terms * 128**2 + largest_bias >= 2**31:
        message = "The int32 accumulator wraps around."
        advice = "The cube's accumulator saturates: sum in 64 bits, then clamp to int32."
        yield Fault("overflow_mode", "wrap_int32", message, advice, _finishing(call, wraps=True))


def _narrow_accumulator(call: ConvCall) -> Iterator[Fault]:
    def finished(narrow: Callable[[Array], Array], box: Box) -> Arrays:
        (first, stop), sums, bias = box[1], call.sums(box), call.epilogue.bias
        if bias is not None:
            sums = sums + bias[first:stop].reshape(-1, *[1] * (sums.ndim - 2))
        return (finish(narrow(sums), call.epilogue._replace(bias=None), first),)

    if call.dtype == "int8":
        advice = "Accumulate in int32."
        message = "The sums saturate at 32767 and -32768, as in a 16-bit accumulator."
        run = partial(finished, lambda sums: np.clip(sums, -(2**15), 2**15 - 1))
        yield Fault("overflow_mode", "saturate_int16", message, advice, run)
        message = "The sums wrap around, as in a 16-bit accumulator."
        run = partial(finished, lambda sums: sums.astype(np.int16).astype(np.int64))
        yield Fault("overflow_mode", "wrap_int16", message, advice, run)


def _kernel_flipped(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    @cache
    def flipped() -> ConvCall:
        spatial = tuple(range(2, call.weight.ndim))
        return call._replace(weight=np.ascontiguousarray(np.flip(call.weight, spatial)))

    if max(case.geometry.kernel) > 1:
        message = "The kernel is flipped: this is a true convolution, not a correlation."
        advice = "Multiply x[o * stride + k * dilation] by weight[k], not by weight[K - 1 - k]."
        yield Fault(
            "kernel_flipped", "all_axes", message, advice, lambda box: flipped().outputs(box)
        )


def _pad_order(case: AnyConv, call: ConvCall) -> Iterator[Fault]:
    """A kernel is either handed the output's shape, or works it out from the misread padding."""
    shape, rank = case.geometry, len(case.geometry.size)
    before, after, pads = shape.before, shape.after, shape.pads
    readings = {
        "swapped": (after, before),
        "torch": (before[::-1], after[::-1]),
        "onnx": (pads[:rank], pads[rank:]),
        "backwards": (after[::-1], before[::-1]),
    }
    order = ", ".join(["head", "tail", "top", "bottom", "left", "right"][-len(pads) :])
    seen: set[object] = {(before, None)}
    for form, (front, back) in readings.items():
        misread = replace(shape, before=front, after=back)
        resized = misread.out != shape.out and min(misread.slack) >= 0
        moved = call._replace(window=call.window._replace(before=front))
        for made in (None, misread.out_shape) if resized else (None,):
            if (front, made) not in seen:
                seen.add((front, made))
                message = _PAD_READINGS[form].format(pads=list(pads))
                fault = Fault("pad_order", form, message, f"Its order is {order}.", moved.outputs)
                yield fault.resized(made) if made else fault
