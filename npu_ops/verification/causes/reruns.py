"""Faults that need the operator to be run again: its own, and inputs that were misread."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.boxes import (
    Box,
    Region,
    extents,
    flat_region,
    halved,
    ravel,
    size,
    slices,
    unravel,
    whole,
)
from npu_ops.core.decisions import Output
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.operator import Fault
from npu_ops.core.plan import Plan
from npu_ops.ops import operator
from npu_ops.planning import plan as make_plan
from npu_ops.running import compute
from npu_ops.verification.causes import dtypes
from npu_ops.verification.causes.addressing import STRIDE_ADVICE
from npu_ops.verification.causes.evidence import Evidence, Hypothesis, Prediction
from npu_ops.verification.causes.layouts import misread
from npu_ops.verification.comparing import Tolerance, convert, differs
from npu_ops.verification.storage import Storage, storages, taken_for_row_major

PROBES = 6
PROBE_SHARE = 1 / 1024
PROBE_ELEMENTS = 128
PICKS = 64
PATIENCE = 2  # probes that a fault may leave wholly unexplained before it is dropped
PLAIN_MISS = 16  # or elements
WIDESPREAD = 0.2  # a misread input spoils at least this share of a large output
SLACK_ELEMENTS = 2**16  # that may be computed or read beyond what a probe needs
COARSE = {10: "HF32", 11: "HF32", 7: "bfloat16"}  # by mantissa bits

Change = Callable[[str, Box], Array]  # an input's name and a box of it -> what is read there


class Variation(NamedTuple):
    id: str
    form: str
    message: str
    advice: str
    within: Callable[[Box], Sequence[Prediction]]
    storage: Storage | None = None  # that an input is read in
    sampled: bool = False  # it fits a sample already, and needs no probe
    rounding: bool = False


def own(fault: Fault, plan: Plan[Any]) -> Variation:
    def within(box: Box) -> list[Prediction]:
        if fault.shape is None:
            return [Prediction(values) for values in fault.compute(box)]
        shape, end = plan.output.shape, prod(fault.shape)
        values = _reshaped(fault, fault.shape, plan.output, box)
        return [Prediction(values, lambda: ravel(np.ogrid[slices(box)], shape) >= end)]

    return Variation(
        fault.id, fault.form, fault.message, fault.advice, within, rounding=fault.rounding
    )


def _reshaped(fault: Fault, made: tuple[int, ...], output: Output, box: Box) -> Array:
    """A box of an output of another shape, read in the case's; past its end are zeros."""
    shape, lengths = output.shape, extents(box)
    if 0 in lengths:
        return np.zeros(lengths, arrays.numpy_dtype(output.dtype))
    start = ravel([low for low, _ in box], shape)
    stop = ravel([high - 1 for _, high in box], shape) + 1
    if stop - start > 8 * prod(lengths) + SLACK_ELEMENTS:  # so that the cost follows the box
        axis, halves = halved(box)
        return np.concatenate([_reshaped(fault, made, output, half) for half in halves], axis)
    flat, filled = np.zeros(stop - start, arrays.numpy_dtype(output.dtype)), 0
    for part in flat_region(made, start, stop):
        flat[filled : (filled := filled + size([part]))] = fault.compute(part)[0].reshape(-1)
    strides = [prod(shape[axis + 1 :]) * flat.itemsize for axis in range(len(shape))]
    return np.ascontiguousarray(np.ndarray(lengths, flat.dtype, flat, 0, strides))


def box_around(position: int, shape: tuple[int, ...], elements: int) -> Box:
    """At most so many elements, taken from the last axes first."""
    box = []
    for at, extent in zip(unravel(position, shape)[::-1], shape[::-1], strict=True):
        length = max(min(extent, elements), 1)
        start = min(at, extent - length)
        box.append((start, start + length))
        elements //= length
    return tuple(box[::-1])


def probes(evidence: Evidence) -> list[Box]:
    """Small boxes around bad elements, the middle one first."""
    shape = evidence.plan.output.shape
    elements = min(int(prod(shape) * PROBE_SHARE), PROBE_ELEMENTS)
    samples = [side.spots.some(PROBES) for side in evidence.wrong]
    positions = [int(at) for each in samples for at in np.roll(each, -(each.size // 2))]
    boxes = dict.fromkeys(box_around(position, shape, elements) for position in positions)
    # Where one output costs much of a run, as in a global pooling, one probe is all we can afford.
    return list(boxes)[: max(prod(shape) // 16, 1)]


def _of_sides(variation: Variation, evidence: Evidence, box: Box) -> list[Prediction]:
    predictions = variation.within(box)
    return [predictions[side.plan.focus] for side in evidence.sides]


def _score(variation: Variation, evidence: Evidence, boxes: list[Box]) -> float:
    explained = missed = 0
    for tried, box in enumerate(boxes, 1):
        predictions = _of_sides(variation, evidence, box)
        for side, prediction in zip(evidence.sides, predictions, strict=True):
            at = np.broadcast_to(ravel(np.ogrid[slices(box)], side.output.shape), extents(box))
            off = side.differs(at, np.asarray(prediction.values))
            explained += int(np.sum(side.bad.holds(at) & ~off))
            if prediction.unknown and off.any():
                off &= ~prediction.unknown()
            missed += int(np.sum(off))
        if missed > 4 * explained and (tried >= PATIENCE or missed >= PLAIN_MISS):
            break
    return explained / (explained + missed) if explained else 0.0


def hypotheses(
    variations: Iterator[Variation], evidence: Evidence, boxes: list[Box]
) -> Iterator[Hypothesis]:
    """`boxes` may grow meanwhile: a failed confirmation leaves its counterexample there."""
    everything = whole(evidence.plan.output.shape)
    for each in variations:
        score = 1.0 if evidence.small or each.sampled else _score(each, evidence, boxes)
        predict = partial(_of_sides, each, evidence, everything)
        yield Hypothesis(
            each.id, each.message, each.advice, predict, score, reruns=True, rounding=each.rounding
        )


def of_operator(evidence: Evidence) -> Iterator[Variation]:
    """A fault that leaves a constant is tried once, with the one that most bad elements hold."""
    side, fitted = evidence.sides[0], set()
    for fault in operator(evidence.plan.case.op).faults(evidence.plan, evidence.inputs):
        if fault.holding is None or side.bad.count < 2:
            yield own(fault, evidence.plan)
        elif fault.id not in fitted:
            fitted.add(fault.id)
            yield own(fault.holding(side.fill.view(side.actual.dtype)), evidence.plan)


def of_coarse_operands(evidence: Evidence) -> Iterator[Variation]:
    """float32 operands that lose their low bits first. Biases and scales have a lower rank."""
    plan, inputs, side = evidence.plan, evidence.inputs, evidence.wrong[0]
    rank, at = max((each.ndim for each in inputs.values()), default=0), side.spots.some(PICKS)
    names = [name for name, x in inputs.items() if x.dtype == np.float32 and x.ndim == rank]
    actual, golden = side.reals(at)
    if not names or differs(actual, golden, "float64", Tolerance(1 / 8, 0)).mean() > 0.5:
        return

    def cut(kept: int, half: int, name: str, part: Box) -> Array:
        words = np.asarray(arrays.bits(inputs[name])[slices(part)] + np.uint32(half))
        return np.asarray(words >> 23 - kept << 23 - kept).view(np.float32)

    advice = "Switch HF32 off and keep the operands in float32, or allow for it with rtol and atol."
    listed = " and ".join(names)
    for kept, like in COARSE.items():
        truncated = f"The values of {listed} are cut to {kept} mantissa bits, as in {like}."
        rounded = f"The values of {listed} are rounded to {kept} mantissa bits, as in {like}."
        for half, message in ((0, truncated), (2 ** (22 - kept), rounded)):
            run = partial(_run_changed, plan, inputs, names, partial(cut, kept, half))
            yield Variation("reduced_precision", "operands", message, advice, run, rounding=True)


def of_views(evidence: Evidence) -> Iterator[Variation]:
    """Inputs that came as views, read as if they were contiguous from their first element on."""
    memory = {}
    for name, view in evidence.given.items():
        if isinstance(view, np.ndarray) and view.dtype.isnative and not view.flags.c_contiguous:
            first, (low, high) = view.ctypes.data, np.lib.array_utils.byte_bounds(view)
            if first == low and high - low >= view.nbytes:  # so it is all the view's own buffer
                strides = evidence.inputs[name].strides
                memory[name] = np.lib.stride_tricks.as_strided(
                    arrays.bits(view), view.shape, strides
                ).view(view.dtype)

    def within(names: tuple[str, ...], box: Box) -> list[Prediction]:
        inputs = {**evidence.inputs, **{name: memory[name] for name in names}}
        return [Prediction(values) for values in compute(evidence.plan, inputs, box)]

    for names in dict.fromkeys([tuple(memory), *zip(memory)]) if memory else ():
        message = f"The strides of {' and '.join(names)} are ignored: a view is read as contiguous."
        yield Variation("row_pitch", "view", message, STRIDE_ADVICE, partial(within, names))


def of_inputs(evidence: Evidence, probe: Box) -> Iterator[Variation]:
    """Misreading costs far more an element than a run does, so the probe must read little."""
    plan, inputs, side = evidence.plan, evidence.inputs, evidence.wrong[0]
    read = max((size(_sources(plan, inputs, name, probe)) for name in inputs), default=0)
    affordable = read <= max(sum(each.size for each in inputs.values()) // 256, SLACK_ELEMENTS)
    widespread = side.bad.count >= WIDESPREAD * side.actual.size
    if inputs and (evidence.small or (affordable and widespread)):
        yield from misreadings(plan, inputs)
    elif inputs and widespread:
        yield from _holding_their_picks(evidence, inputs)


def _holding_their_picks(evidence: Evidence, inputs: Inputs) -> Iterator[Variation]:
    """Misreadings that put each result just where its index says: one look an element tells."""
    plan, positions = evidence.plan, evidence.wrong[0].spots.some(PICKS)
    for index in _named_elements(evidence, inputs, positions):
        held = arrays.bits(evidence.sides[0].actual).reshape(-1)[positions]
        (stored,) = (arrays.bits(each).reshape(-1) for each in inputs.values())
        for each in misreadings(plan, inputs):
            if each.storage:
                inside = (offsets := each.storage.offsets(index)) < stored.size
                if inside.any() and np.array_equal(stored[offsets[inside]], held[inside]):
                    yield each._replace(sampled=True)


def _named_elements(
    evidence: Evidence, inputs: Inputs, positions: Array
) -> Iterator[tuple[Array, ...]]:
    """The input's elements that a second output names, if it is indices over the last axes.

    Which axes is not known, so each number of them is tried. An index out of range wraps around.
    """
    if len(inputs) != 1 or len(evidence.sides) != 2:
        return
    (x,), (y, indices) = inputs.values(), (side.actual for side in evidence.sides)
    if indices.dtype.kind == "i" and indices.shape == y.shape:
        at, named = unravel(positions, y.shape), indices.reshape(-1)[positions].astype(np.int64)
        for kept in range(x.ndim):
            if x.shape[:kept] == y.shape[:kept]:
                yield (*at[:kept], *unravel(named % prod(x.shape[kept:]), x.shape[kept:]))


def misreadings(plan: Plan[Any], inputs: Inputs) -> Iterator[Variation]:
    """Each input taken for another form or dtype; inputs of one shape also all together."""
    tensors = plan.case.inputs
    kinds = {name: (tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
    groups = [tuple(n for n in kinds if kinds[n] == kind) for kind in kinds.values()]
    for names in dict.fromkeys([*groups, *((name,) for name in tensors)]):
        (shape, dtype), listed = kinds[names[0]], " and ".join(names)
        mistakes = [
            (each, f"The kernel read {listed} in {each.name}, but the data is packed row-major.")
            for each in storages(plan, shape, dtype)
        ] + [
            (each, f"The kernel read {listed} as row-major, but the data is in {each.name}.")
            for each in taken_for_row_major(shape)
        ]
        for each, message in mistakes:
            form = "_".join(["input", *names, each.form])
            within = partial(_run_misread, plan, inputs, names, each)
            yield Variation(each.id, form, message, each.advice, within, each)
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors.values()):
        for other in dtypes.CONFUSED.get(dtype, ()):
            if element_bytes(other) == element_bytes(dtype):
                yield from _mistyped(plan, inputs, dtype, other)


def _sources(plan: Plan[Any], inputs: Inputs, name: str, box: Box) -> Region:
    sources = operator(plan.case.op).sources
    found = sources(plan, box).get(name) if sources else None
    return (whole(inputs[name].shape),) if found is None else found


def _run_changed(
    plan: Plan[Any], inputs: Inputs, names: Sequence[str], change: Change, box: Box
) -> list[Prediction]:
    """The changed inputs are filled in only where the box reads; untouched pages cost nothing."""
    changed = dict(inputs)
    for name in names:
        if box == whole(plan.output.shape):
            changed[name] = np.asarray(change(name, whole(inputs[name].shape)), order="C")
        else:
            changed[name] = np.zeros(inputs[name].shape, inputs[name].dtype)
            for part in _sources(plan, inputs, name, box):
                changed[name][slices(part)] = change(name, part)
    return [Prediction(values) for values in compute(plan, changed, box)]


def _misread_within(storage: Storage, plain: Array, beyond: Array | None, box: Box) -> Array:
    if prod(extents(box)) * 8 > plain.size:
        return misread(storage, plain, beyond)[slices(box)]
    offsets = storage.offsets(np.ogrid[slices(box)])
    values = arrays.bits(plain).take(offsets, mode="clip")
    values[offsets >= plain.size] = 0 if beyond is None else arrays.bits(beyond)
    return values.view(plain.dtype)


def _run_misread(
    plan: Plan[Any], inputs: Inputs, names: tuple[str, ...], storage: Storage, box: Box
) -> list[Prediction]:
    """A result is unknown where it depends on what lies past the end of the input."""

    def run(beyond: Array | None) -> list[Prediction]:
        def change(name: str, part: Box) -> Array:
            return _misread_within(storage, inputs[name], beyond, part)

        return _run_changed(plan, inputs, names, change, box)

    @cache
    def unknown() -> Array:
        others = run(arrays.poisoned((), plan.case.inputs[names[0]].dtype))
        return np.asarray(arrays.bits(outputs[0].values) != arrays.bits(others[0].values))

    outputs, overruns = run(None), storage.size > inputs[names[0]].size
    return [each._replace(unknown=unknown) for each in outputs] if overruns else outputs


def _mistyped(plan: Plan[Any], inputs: Inputs, dtype: str, other: str) -> Iterator[Variation]:
    names = [name for name, tensor in plan.case.inputs.items() if tensor.dtype == dtype]
    subject, kind = " and ".join(names), arrays.numpy_dtype(other)

    @cache
    def retyped() -> Plan[Any]:
        changes = {name: {"shape": inputs[name].shape, "dtype": other} for name in names}
        try:
            found = make_plan(plan.case.replace(**changes))
        except CaseError:
            return plan
        sizes = [[(o.shape, element_bytes(o.dtype)) for o in p.outputs] for p in (plan, found)]
        return found if sizes[0] == sizes[1] and not found.why_no_values else plan

    def other_kernel(box: Box) -> list[Prediction]:
        viewed = {name: inputs[name].view(kind) for name in names if retyped() is not plan}
        pairs = zip(compute(retyped(), {**inputs, **viewed}, box), plan.outputs, strict=True)
        return [
            Prediction(values.view(arrays.numpy_dtype(output.dtype))) for values, output in pairs
        ]

    def saved(name: str, box: Box) -> Array:
        part = np.asarray(inputs[name][slices(box)])
        return convert(part, dtype, other).view(part.dtype)

    other_file = partial(_run_changed, plan, inputs, names, saved)
    message = f"The kernel was given {subject} as {other}, and took the bits for {dtype}."
    yield Variation("wrong_dtype", f"file_{dtype}_as_{other}", message, dtypes.ADVICE, other_file)
    message = f"The kernel works in {other}, on the {dtype} bits of {subject}."
    yield Variation(
        "wrong_dtype", f"kernel_{dtype}_as_{other}", message, dtypes.ADVICE, other_kernel
    )
