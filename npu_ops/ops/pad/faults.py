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

MODE_WORDS = {
    "constant": "fills the border with a constant",
    "edge": "repeats the edge element",
    "reflect": "mirrors without the edge element",
    "symmetric": "mirrors with the edge element",
    "circular": "wraps around",
}


def faults(plan: Plan[PadCase], inputs: Inputs) -> Iterator[Fault]:
    case, x = plan.case, inputs["x"]
    if prod(plan.output.shape):
        fill = constant(case.value, case.x.dtype)
        yield from _orders(case, x, fill)
        yield from _modes(case, x, fill)
        yield from _constants(case, x, fill)


def _run(x: Array, axes: Sequence[Axis], mode: str, fill: Array, box: Box) -> Arrays:
    return (padded(x, axes, mode, fill, box),)


def _misreadings(case: PadCase) -> Iterator[tuple[str, Sequence[Axis]]]:
    axes, shape = case.axes, case.x.shape
    pairs = [axis[1:] for axis in axes]

    def given(order: Sequence[Sequence[int]]) -> list[Axis]:
        return [Axis(extent, *pair) for extent, pair in zip(shape, order, strict=True)]

    yield "swapped before and after", given([pair[::-1] for pair in pairs])
    layout = "all befores, then all afters" if case.paddings_contiguous else "pairs"
    yield f"read paddings as {layout}", axes_of(shape, case.pads, not case.paddings_contiguous)
    if case.paddings_contiguous:
        yield (
            "read as pairs a list of all befores, then all afters",
            axes_of(shape, paddings_of(axes, False), True),
        )
    yield "took the axes last first, as PyTorch lists them", given(pairs[::-1])
    yield "read paddings backwards", given([pair[::-1] for pair in pairs[::-1]])
    first = next((number for number, axis in enumerate(axes) if axis.padded), 0)
    yield "took the padded axes last first", given(pairs[:first] + pairs[first:][::-1])
    for number, pair in enumerate(pairs):
        swapped = [*pairs[:number], pair[::-1], *pairs[number + 1 :]]
        yield f"swapped before and after on axis {number}", given(swapped)


def _orders(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    right = case.axes
    shape, seen = [axis.out for axis in right], {right}
    advice = f"Start at axis 0; (before, after) is {', '.join(str(a[1:]) for a in right)}."
    for what, axes in _misreadings(case):
        # A kernel that is handed the right output shape needs only the pads before.
        fitted = tuple(
            Axis(n, before, out - n - before)
            for (n, before, _), out in zip(axes, shape, strict=True)
        )
        for wrong in (tuple(axes), fitted):
            if wrong in seen or not all(within_limits(axis, case.mode) for axis in wrong):
                continue
            seen.add(wrong)
            made = None if wrong == fitted else tuple(axis.out for axis in wrong)
            message = f"The kernel {what}, and padded by {list(paddings_of(wrong))}"
            message += f" to the shape {list(made)}." if made else "."
            run = partial(_run, x, wrong, case.mode, fill)
            yield Fault("pad_order", message, advice, run, shape=made)


def _modes(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    axes, right = case.axes, case.mode
    if not any(max(axis[1:]) > 0 for axis in axes):
        return
    advice = f"Use {right} mode, which {MODE_WORDS[right]}."
    for mode in MODES:
        if mode != right and all(within_limits(axis, mode) for axis in axes):
            message = f"The kernel padded in {mode} mode, which {MODE_WORDS[mode]}."
            yield Fault("pad_mode", message, advice, partial(_run, x, axes, mode, fill))
    if right != "constant" and case.value:
        zero = constant(0, case.x.dtype)
        yield Fault(
            "pad_mode",
            "The kernel padded with zeros.",
            advice,
            partial(_run, x, axes, "constant", zero),
        )
    if right in ("constant", "edge") or not any(a.before * a.after < 0 for a in axes):
        return
    if right == "circular":
        uncropped = [Axis(n, max(before, 0), max(after, 0)) for n, before, after in axes]
        skipped = [max(-axis.before, 0) for axis in axes]
        message = "The kernel wrapped the whole axis and cropped afterwards."
        run = partial(_shifted, x, uncropped, fill, skipped)
        yield Fault("pad_mode", message, "Circular mode crops first, then wraps what is left.", run)
        return
    cropped = [Axis(axis.kept, max(axis.before, 0), max(axis.after, 0)) for axis in axes]
    if all(within_limits(axis, right) for axis in cropped):
        kept = x[tuple(slice(max(-b, 0), n + min(a, 0)) for n, b, a in axes)]
        message = "The kernel cropped first and mirrored what was left."
        run = partial(_run, kept, cropped, right, fill)
        yield Fault("pad_mode", message, "Pad first, then crop.", run)


def _shifted(x: Array, axes: Sequence[Axis], fill: Array, by: Sequence[int], box: Box) -> Arrays:
    moved = tuple((low + step, high + step) for (low, high), step in zip(box, by, strict=True))
    return _run(x, axes, "circular", fill, moved)


def _constants(case: PadCase, x: Array, fill: Array) -> Iterator[Fault]:
    if case.mode != "constant" or not any(max(axis[1:]) > 0 for axis in case.axes):
        return
    seen = {fill.tobytes()}
    for other in _other_constants(case, fill):
        if other.tobytes() not in seen:
            seen.add(other.tobytes())
            yield _other_constant(case, x, fill, other)


def _other_constant(case: PadCase, x: Array, fill: Array, other: Array) -> Fault:
    dtype = case.x.dtype
    message = f"The kernel filled the border with {numbers(other, dtype).item():g}."
    advice = f"Fill it with {numbers(fill, dtype).item():g}, converted once to {dtype}."
    run = partial(_run, x, case.axes, "constant", other)
    return Fault("pad_value", message, advice, run, partial(_other_constant, case, x, fill))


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
