import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from npu_ops.core.boxes import slices, whole
from npu_ops.ops.pad import PAD
from npu_ops.verification.causes.reruns import own
from tests.pad.pad_reference import MODES, calls, case, naive_pad, noise

X = np.arange(1, 37, dtype=np.float32).reshape(6, 6)


def values(fault, plan, box):
    """In the case's shape, whatever shape the fault gives."""
    return own(fault, plan).within(box)[0].values


def causes(call, x, actual):
    plan = npu_ops.plan(call)
    box = whole(plan.outputs[0].shape)
    faults = PAD.faults(plan, {"x": x})
    return {fault.id for fault in faults if values(fault, plan, box).tobytes() == actual.tobytes()}


@pytest.mark.parametrize(
    ("paddings", "mode", "actual", "cause"),
    [
        ([0, 1, 2, 0], "constant", np.pad(X, [(1, 0), (0, 2)]), "pad_order"),
        ([0, 1, 2, 0], "edge", np.pad(X, [(0, 1), (0, 2)], "edge"), "pad_order"),
        ([1, 1, 2, 2], "edge", np.pad(X, [(2, 2), (1, 1)], "edge"), "pad_order"),
        ([1, 1, 2, 2], "reflect", np.pad(X, [(1, 1), (2, 2)], "symmetric"), "pad_mode"),
        ([1, 1, 2, 2], "circular", np.pad(X, [(1, 1), (2, 2)]), "pad_mode"),
        ([0, 0, 2, -2], "circular", np.pad(X, [(0, 0), (2, 0)], "wrap")[:, :-2], "pad_mode"),
        ([0, 0, -1, 2], "circular", np.pad(X, [(0, 0), (0, 2)], "wrap")[:, 1:], "pad_mode"),
        ([1, 1, 2, 2], "constant", np.pad(X, [(1, 1), (2, 2)], constant_values=-1), "pad_value"),
    ],
)
def test_a_faulty_output_is_one_of_the_faults(paddings, mode, actual, cause):
    assert causes(case(X.shape, paddings, mode, "float32"), X, actual) == {cause}


@given(calls(2000), st.data())
def test_a_fault_in_a_box_is_that_part_of_the_whole(call, data):
    plan = npu_ops.plan(case(*call, value=2.5))
    shape = plan.outputs[0].shape
    box = tuple(
        (start := data.draw(st.integers(0, n - 1)), data.draw(st.integers(start, n))) for n in shape
    )
    for fault in PAD.faults(plan, {"x": noise(call[0], "f2")}):
        everything = values(fault, plan, whole(shape))
        assert everything.shape == shape
        assert values(fault, plan, box).tobytes() == everything[slices(box)].tobytes()


def test_a_tall_box_of_a_transposed_pad():
    x = noise((400, 400), "u2")
    plan = npu_ops.plan(case(x.shape, [1, 1, 2, 2], dtype="uint16"))
    (fault,) = [f for f in PAD.faults(plan, {"x": x}) if "[404, 402]" in f.message]
    wrong = np.pad(x, [(2, 2), (1, 1)]).reshape(402, 404)
    assert np.array_equal(values(fault, plan, ((0, 402), (7, 9))), wrong[:, 7:9])


def faulty(cause, rng):
    """A random case, its input, and the output of a kernel with that fault."""
    shape = rng.integers(5, 40, rng.integers(1, 4)).tolist()
    pairs = rng.integers(0, 5, (len(shape), 2))
    mode, other = rng.permutation(MODES)[:2].tolist()
    mode = "constant" if cause == "pad_value" else mode
    dtype = str(rng.choice(["float16", "float32", "int8", "int64"]))
    x = rng.integers(-99, 99, shape).astype(dtype)
    value = int(rng.choice([0, 3]))
    call = case(shape, pairs.ravel().tolist(), mode, dtype, value=value)
    if cause == "pad_order":
        pairs = (pairs[:, ::-1], pairs[::-1], pairs.reshape(2, -1).T)[rng.integers(3)]
    mode = other if cause == "pad_mode" else mode
    value = int(rng.integers(-9, 99)) if cause == "pad_value" else value
    return call, x, naive_pad(x, pairs.ravel().tolist(), mode, value)


@pytest.mark.parametrize("cause", ["pad_order", "pad_mode", "pad_value"])
def test_verify_names_the_cause_first(cause):
    rng, named = np.random.default_rng(5), []
    for _ in range(80):
        call, x, actual = faulty(cause, rng)
        (golden,) = npu_ops.run(call, x=x)
        if actual.size == golden.size and actual.tobytes() != golden.tobytes():
            report = npu_ops.verify(call, actual=[actual.reshape(golden.shape)], inputs={"x": x})
            named += [[(c["id"], c["exact"]) for c in report.to_dict()["causes"][:1]]]
    assert len(named) > 30
    assert named.count([(cause, True)]) >= 0.95 * len(named), named
