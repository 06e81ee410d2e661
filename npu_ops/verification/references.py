"""Where the goldens come from: the user, a run on their inputs, or data that we exported."""

from collections.abc import Iterator, Mapping
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_ops.core import arrays
from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.files.goldens import exported_inputs
from npu_ops.ops import operator
from npu_ops.running import compute, gather_inputs
from npu_ops.verification.comparing import IDENTICAL, Tolerance, differs, mark, reals
from npu_ops.verification.marks import sampled
from npu_ops.verification.report import Source
from npu_ops.verification.tolerances import PRECISIONS, rounds

SEEDED_TRIAL = 2**22  # input elements, up to which a lone golden is checked against our data
SAMPLE = 2**12
SHUFFLES = 32
COMMON = 16  # whole numbers below this turn up in anyone's test data
SURPRISE = 8  # chance would give so many matches less often than once in e^8 times

Named = Mapping[str, Array]
Given = Mapping[str, ArrayLike]


class Reference(NamedTuple):
    goldens: Named
    source: Source
    inputs: Inputs | None  # all that the operator takes, if we have them and can run it
    data: str = ""  # the kind of our data that stands for the inputs that were not given
    certain: bool = True  # false until something shows that the kernel ran on that data


def missing_inputs(plan: Plan[Any], given: Given) -> list[str]:
    tensors = plan.case.inputs.items()
    return [name for name, tensor in tensors if given.get(name) is None and not tensor.has_data]


def computed(plan: Plan[Any], inputs: Inputs) -> dict[str, Array]:
    pairs = zip(plan.outputs, compute(plan, inputs), strict=True)
    return {output.name: np.asarray(values, order="C") for output, values in pairs}


def references(plan: Plan[Any], given: Given, goldens: Named, actual: Named) -> Iterator[Reference]:
    """One that is certain, or else each kind of our data for the search to try."""
    runnable = operator(plan.case.op).has_reference
    if runnable and not missing_inputs(plan, given):
        inputs = gather_inputs(plan, given)
        ours = computed(plan, inputs) if actual.keys() - goldens.keys() else {}
        yield Reference({**ours, **goldens}, "given" if goldens else "inputs", inputs)
    elif goldens:
        yield Reference(goldens, "given", None)
    elif not runnable:
        raise CaseError(f"we do not know what a {plan.case.op} kernel computes; give a golden")
    elif found := _recognised(plan, given, actual):
        yield found
    else:
        yield from (each._replace(certain=False) for each in _exported(plan, given, actual))


def behind_golden(plan: Plan[Any], given: Given, goldens: Named) -> Inputs | None:
    """The inputs of a golden that we exported ourselves."""
    if sum(tensor.size for tensor in plan.case.inputs.values()) <= SEEDED_TRIAL:
        for each in _exported(plan, given, goldens):
            if not any(_apart(plan, name, goldens[name], each.goldens[name]) for name in goldens):
                return each.inputs
    return None


def _exported(plan: Plan[Any], given: Given, wanted: Named) -> Iterator[Reference]:
    """Data whose results are all zero or NaN is left out, since so are many broken outputs."""
    for kind, inputs in exported_inputs(plan, given):
        goldens = computed(plan, inputs)
        samples = [
            reals(goldens[name].reshape(-1)[sampled(goldens[name].size, SAMPLE)], dtype)
            for name, _, dtype in plan.outputs
            if name in wanted
        ]
        if kind == "random" or any(each.any() and not np.isnan(each).all() for each in samples):
            yield Reference(goldens, "seeded", inputs, kind)


def _close(plan: Plan[Any]) -> Tolerance:
    return Tolerance(PRECISIONS[plan.output.dtype].threshold, 0) if rounds(plan) else IDENTICAL


def _apart(plan: Plan[Any], name: str, one: Array, other: Array) -> int:
    plan = plan.focused(name)
    return mark(one, other, plan.output.dtype, _close(plan)).count


def _recognised(plan: Plan[Any], given: Given, actual: Named) -> Reference | None:
    """The kind of our data whose result agrees best with the output, if that is beyond chance."""
    name, array = next(iter(actual.items()))
    plan, control, best, fewest = plan.focused(name), None, None, array.size
    if (array.shape, array.dtype) != (plan.output.shape, arrays.numpy_dtype(plan.output.dtype)):
        return None
    for each in _exported(plan, given, actual):
        apart = _apart(plan, name, array, each.goldens[name])
        if not (apart or any(_unlike(plan, other, actual[other], each) for other in actual)):
            return each
        if apart < fewest:
            control = computed(plan, _other_data(plan, given))[name] if control is None else control
            if _beyond_chance(plan, array, each.goldens[name], control):
                best, fewest = each, apart
    return best


def _unlike(plan: Plan[Any], name: str, array: Array, reference: Reference) -> bool:
    golden = reference.goldens[name]
    alike = (array.shape, array.dtype) == (golden.shape, golden.dtype)
    return not alike or _apart(plan, name, array, golden) > 0


def _other_data(plan: Plan[Any], given: Given) -> Inputs:
    drawn, rng = {}, arrays.seeded("control")
    for name in missing_inputs(plan, given):
        tensor, own = plan.case.inputs[name], operator(plan.case.op).sample(plan.case, name, rng)
        drawn[name] = arrays.random_array(tensor.shape, tensor.dtype, rng) if own is None else own
    return gather_inputs(plan, {**given, **drawn})


def _beyond_chance(plan: Plan[Any], actual: Array, golden: Array, control: Array) -> bool:
    """Whether the output matches this golden far more often than it matches other data's.

    A border of zeros matches whatever the data, so only what depends on the data counts.
    """

    def alike(one: Array, other: Array) -> Array:
        return ~differs(one, other, plan.output.dtype, _close(plan))

    at, rng = sampled(actual.size, SAMPLE), np.random.default_rng(0)
    at = at[~alike(control.reshape(-1)[at], golden.reshape(-1)[at])]
    actual, golden, control = (each.reshape(-1)[at] for each in (actual, golden, control))
    turns = rng.integers(1, max(at.size, 2), SHUFFLES)
    shuffled = sum(alike(actual, np.roll(golden, turn)).sum() for turn in turns)
    values = np.unique(reals(golden, plan.output.dtype))
    if values.size == 1 and values[0] not in range(-COMMON, COMMON):
        shuffled = 0  # no shuffle changes a constant, and an odd one is no accident
    matches = alike(actual, golden).sum()
    chance = max((shuffled + 1) / SHUFFLES, alike(actual, control).sum())
    # Chernoff's bound on the tail of a Poisson count.
    return bool(matches > 2 * chance and matches * (log(matches / chance) - 1) + chance > SURPRISE)
