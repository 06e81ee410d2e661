"""Ways to get a pad wrong. Each is the same kernel with other pads, mode or constant."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs, bits, numbers
from npu_ops.core.boxes import Box
from npu_ops.core.dtypes import BITS, is_float
from npu_ops.core.operator import Fault
from npu_ops.core.plan import Plan
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.constant import constant
from npu_ops.ops.pad.geometry import MODES, Axis, axes_of, paddings_of, within_limits
from npu_ops.ops.pad.values import padded

MODE_MEANINGS = {
    "constant": "That mode fills the border with a constant.",
    "edge": "That mode repeats the edge element.",
    "reflect": "That mode mirrors without the edge element.",
    "symmetric": "That mode mirrors with the edge element.",
    "circular": "That mode wraps around.",
}


def faults(plan: Plan[PadCase], inputs: Inputs) -> Iterator[Fault]:
    case, x = plan.case, inputs["x"]
    if prod(plan.output.shape):
        fill = constant(case.value, case.x.dtype)
        yield from _orders(case, x, fill)
        if any(max(axis[1:]) > 0 for axis in case.axes):  # there is a border
            yield from _modes(case, x, fill)
            yield from _constants(case, x, fill)


def _run(x: Array, axes: Sequence[Axis], mode: str, fill: Array, box: Box) -> Arrays:
    return (padded(x, axes, mode, fill, box),)


def _misreadings(case: PadCase) -> Iterator[tuple[str, str, Sequence[Axis]]]:
    """Each form of the mistake, with what the kernel did and the pads that come of it."""
    axes, shape = case.axes, case.x.shape
    pairs = [axis[1:] for axis in axes]

    def given(order: Sequence[Sequence[int]]) -> list[Axis]:
        return [Axis(extent, *pair) for extent, pair in zip(shape, order, strict=True)]

    yield "swapped", "The kernel swapped before and after.", given([pair[::-1] for pair in pairs])
    other = axes_of(shape, case.pads, not case.paddings_contiguous)
    if case.paddings_contiguous:
        yield "as_halves", "The kernel read paddings as all befores, then all afters.", other
        message = "The kernel read as pairs a list of all befores, then all afters."
        yield "as_pairs", message, axes_of(shape, paddings_of(axes, False), True)
    else:
        yield "as_pairs", "The kernel read paddings as pairs.", other
    message = "The kernel took the axes last first, as PyTorch lists them."
    yield "torch", message, given(pairs[::-1])
    yield "backwards", "The kernel read paddings backwards.", given([p[::-1] for p in pairs[::-1]])
    first = next((number for number, axis in enumerate(axes) if axis.padded), 0)
    message = "The kernel took the padded axes last first."
    yield "padded_reversed", message, given(pairs[:first] + pairs[first:][::-1])
    for number, pair in enumerate(pairs):
        message = f"The kernel swapped before and after on axis {number}."
        swapped = [*pairs[:number], pair[::-1], *pairs[number + 1 :]]
        yield f"swapped_{number}", message, given(swapped)


def _orders(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    right = case.axes
    shape, seen = [axis.out for axis in right], {right}
    advice = f"Start at axis 0; (before, after) is {', '.join(str(a[1:]) for a in right)}."
    for form, mistake, axes in _misreadings(case):
        # A kernel that is handed the right output shape needs only the pads before.
        fitted = tuple(
            Axis(n, before, out - n - before)
            for (n, before, _), out in zip(axes, shape, strict=True)
        )
        for wrong in (tuple(axes), fitted):
            if wrong in seen or not all(within_limits(axis, case.mode) for axis in wrong):
                continue
            seen.add(wrong)
            message = f"{mistake} It padded by {list(paddings_of(wrong))}."
            run = partial(_run, x, wrong, case.mode, fill)
            fault = Fault("pad_order", form, message, advice, run)
            yield fault if wrong == fitted else fault.resized(tuple(axis.out for axis in wrong))


def _modes(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    axes, right = case.axes, case.mode
    advice = f"Use {right} mode. {MODE_MEANINGS[right]}"
    for mode in MODES:
        if mode != right and all(within_limits(axis, mode) for axis in axes):
            message = f"The kernel padded in {mode} mode. {MODE_MEANINGS[mode]}"
            yield Fault("pad_mode", mode, message, advice, partial(_run, x, axes, mode, fill))
    if right != "constant" and case.value:
        run = partial(_run, x, axes, "constant", constant(0, case.x.dtype))
        yield Fault("pad_mode", "zeros", "The kernel padded with zeros.", advice, run)
    if right in ("constant", "edge") or not any(a.before * a.after < 0 for a in axes):
        return
    if right == "circular":
        uncropped = [Axis(n, max(before, 0), max(after, 0)) for n, before, after in axes]
        skipped = [max(-axis.before, 0) for axis in axes]
        message = "The kernel wrapped the whole axis and cropped afterwards."
        run = partial(_shifted, x, uncropped, fill, skipped)
        advice = "Circular mode crops first, then wraps what is left."
        yield Fault("pad_mode", "crop_last", message, advice, run)
        return
    cropped = [Axis(axis.kept, max(axis.before, 0), max(axis.after, 0)) for axis in axes]
    if all(within_limits(axis, right) for axis in cropped):
        kept = x[tuple(slice(max(-b, 0), n + min(a, 0)) for n, b, a in axes)]
        message = "The kernel cropped first and mirrored what was left."
        run = partial(_run, kept, cropped, right, fill)
        yield Fault("pad_mode", "crop_first", message, "Pad first, then crop.", run)


def _shifted(x: Array, axes: Sequence[Axis], fill: Array, by: Sequence[int], box: Box) -> Arrays:
    moved = tuple((low + step, high + step) for (low, high), step in zip(box, by, strict=True))
    return _run(x, axes, "circular", fill, moved)


def _constants(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    if case.mode != "constant":
        return
    seen = {fill.tobytes()}
    for other in _other_constants(case, fill):
        if other.tobytes() not in seen:
            seen.add(other.tobytes())
            yield _other_constant(case, x, fill, other)


def _other_constant(case: PadCase, x: Array, fill: Array, other: Array) -> Fault:
    dtype = case.x.dtype
    value = f"{numbers(other, dtype).item():g}"
    message = f"The kernel filled the border with {value}."
    advice = f"Fill it with {numbers(fill, dtype).item():g}, converted once to {dtype}."
    run = partial(_run, x, case.axes, "constant", other)
    return Fault(
        "pad_value", f"with_{value}", message, advice, run, partial(_other_constant, case, x, fill)
    )


def _other_constants(case: PadCase, fill: Array) -> Iterator[Array]:
    dtype = case.x.dtype
    for value in (0, 1, -1, -case.value):
        yield constant(value, dtype)
    if is_float(dtype) and BITS[dtype] >= 16:
        for value in (-np.inf, np.inf, np.nan):
            yield constant(value, dtype)
        # The right number in the wrong format: its float32 bits, or the other 16-bit float's.
        for stored in ("int32", "float32", "float16", "bfloat16"):
            pattern = bits(constant(case.value, stored)).astype(f"u{fill.itemsize}")
            yield pattern.view(fill.dtype)
