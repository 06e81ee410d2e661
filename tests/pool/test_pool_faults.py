"""Each declared fault against a separately written wrong kernel."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.core.boxes import slices, whole
from npu_ops.ops.pool import POOL
from tests.invariants import assert_same_bits
from tests.pool.pool_cases import case, sizes
from tests.pool.pool_reference import DTYPES, adaptive_window, awkward, naive_pool


def declared(x, output_size):
    plan = npu_ops.plan(case(x.shape, list(output_size), x.dtype.name))
    return list(POOL.faults(plan, {"x": x})), whole(plan.outputs[0].shape)


def floor_end(o, inputs, outputs):
    start = o * inputs // outputs
    return range(start, max((o + 1) * inputs // outputs, start + 1))


def fixed_stride(o, inputs, outputs):
    stride = inputs // outputs
    return range(o * stride, o * stride + inputs - (outputs - 1) * stride)


def w_outermost(x, size):
    y, found = naive_pool(x.transpose(0, 1, 4, 3, 2), size[::-1])
    w, h, d = np.unravel_index(found, x.shape[:1:-1])
    indices = np.ravel_multi_index((d, h, w), x.shape[2:]).astype(np.int32)
    return y.transpose(0, 1, 4, 3, 2), indices.transpose(0, 1, 4, 3, 2)


def from_tensor(x, size):
    y, indices = naive_pool(x, size)
    for number, channel in enumerate(np.ndindex(x.shape[:2])):
        indices[channel] += number * math.prod(x.shape[2:])
    return y, indices


def within_window(x, size):
    y, indices = naive_pool(x, size)
    for place in np.ndindex(y.shape):
        windows = list(map(adaptive_window, place[2:], x.shape[2:], size))
        point = map(range.index, windows, map(int, np.unravel_index(indices[place], x.shape[2:])))
        indices[place] = np.ravel_multi_index(list(point), list(map(len, windows)))
    return y, indices


def varied(**changes):
    return lambda x, size: naive_pool(x, size, **changes)


WRONG = [
    ("window_rule", varied(window=floor_end)),
    ("window_rule", varied(window=fixed_stride)),
    ("tie_order", varied(takes=lambda new, best: new >= best or math.isnan(new))),
    ("tie_order", varied(takes=lambda new, best: not (new <= best or math.isnan(best)))),
    ("tie_order", w_outermost),
    ("nan_ignored", varied(takes=lambda new, best: new > best)),
    ("nan_ignored", varied(takes=lambda new, best: new > best, start=-math.inf)),
    ("zero_in_max", varied(start=0.0)),
    ("index_base", from_tensor),
    ("index_base", within_window),
]
inputs = st.builds(awkward, sizes(2, 2, 4, 5, 9), st.sampled_from(list(DTYPES)), st.integers(0, 99))


@pytest.mark.parametrize(("id", "wrong"), WRONG)
@settings(max_examples=25)
@given(x=inputs, size=sizes(3, 3, 5))
def test_a_declared_fault_reproduces_the_wrong_kernel(id, wrong, x, size):
    faults, box = declared(x, size)
    results = [fault.compute(box) for fault in faults if fault.id == id] or [naive_pool(x, size)]
    assert [part.tobytes() for part in wrong(x, size)] in [
        [part.tobytes() for part in result] for result in results
    ]


@settings(max_examples=25)
@given(inputs, sizes(3, 3, 5), st.data())
def test_a_fault_on_a_box_is_that_part_of_the_whole(x, size, data):
    faults, everything = declared(x, size)
    starts = [data.draw(st.integers(0, n - 1)) for _, n in everything]
    box = tuple(
        (a, data.draw(st.integers(a + 1, n))) for a, (_, n) in zip(starts, everything, strict=True)
    )
    before = x.tobytes()
    for fault in faults:
        want = [part[slices(box)] for part in fault.compute(everything)]
        assert_same_bits(fault.compute(box), want)
    assert x.tobytes() == before


def test_the_fixed_stride_rule_on_a_ramp():
    x = np.arange(25, dtype=np.float32).reshape(1, 1, 1, 5, 5)
    faults, box = declared(x, (1, 3, 3))
    right = npu_ops.adaptive_max_pool3d(x, (1, 3, 3))[0]
    assert right.ravel().tolist() == [6, 8, 9, 16, 18, 19, 21, 23, 24]
    wrong = [
        fault.compute(box)[0].ravel().tolist() for fault in faults if "stride" in fault.message
    ]
    assert [12, 13, 14, 17, 18, 19, 22, 23, 24] in wrong


def test_zero_filled_lanes_at_a_rows_end():
    x = np.array([-3, -1, -2, -4], np.float16).reshape(1, 1, 1, 1, 4)
    faults, box = declared(x, (1, 1, 2))
    results = [
        fault.compute(box)[0].ravel().tolist() for fault in faults if fault.id == "zero_in_max"
    ]
    assert [-1, 0] in results
