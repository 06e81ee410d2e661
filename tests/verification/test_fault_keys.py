"""Links and scripts name an injected fault by a key, which must go on meaning the same fault."""

import numpy as np
import pytest

import npu_ops
from npu_ops.ops import operator
from npu_ops.running import gather_inputs
from npu_ops.verification.injecting import current_key, inject, injections
from tests.verification import right_kernels

HALVES = {"shape": [4, 2500], "dtype": "float16"}
TILING = {"blockDim": 4, "blockLength": 2512, "tileLength": 512}
ADD = {"op": "add", "x": HALVES, "y": HALVES, "tiling": TILING}
PAD = {"op": "pad", "x": {"shape": [2, 9], "dtype": "float16"}, "paddings": [0, 1, 2, 0]}
POOL = {
    "op": "adaptive_max_pool3d",
    "x": {"shape": [1, 2, 3, 5, 5], "dtype": "float32"},
    "output_size": [2, 3, 3],
}


def faults_of(case):
    plan = npu_ops.plan(case)
    return injections(plan, gather_inputs(plan, {}))


@pytest.mark.parametrize(
    ("case", "released", "key"),
    [
        (ADD, "stale_tile.2", "stale_tile.after_next"),
        (ADD, "wrong_operator.7", "wrong_operator.sub_xy"),
        (ADD, "wrong_layout.22", "wrong_layout.input_x_y_from_transposed"),
        (ADD, "wrong_dtype.32", "wrong_dtype.kernel_float16_as_bfloat16"),
        (PAD, "pad_mode.12", "pad_mode.symmetric"),
        (PAD, "pad_value.17", "pad_value.with_inf"),
        (PAD, "wrong_dtype.22", "wrong_dtype.bfloat16"),
        (POOL, "window_rule.7", "window_rule.stride_floor"),
        (POOL, "tie_order.12", "tie_order.first_nan"),
        (POOL, "index_base.32", "index_base.plane"),
        (POOL, "wrong_layout.62", "wrong_layout.input_x_from_channels_last"),
    ],
)
def test_a_released_link_names_the_same_fault(case, released, key):
    faults = faults_of(case)
    assert key in faults and current_key(released, faults) == current_key(key, faults) == key


@pytest.mark.parametrize("key", ["pad_mode.12", "pad_mode.symmetric"])
def test_the_view_shows_the_fault_that_its_option_names(key):
    sheet = npu_ops.views.render(PAD, "verify", options={"verify.fault": key})
    assert "The kernel padded in symmetric mode." in str(sheet)


@pytest.mark.parametrize("dtype", ["complex128", "bool", "int4", "float8_e8m0fnu"])
def test_every_fault_can_be_injected_in_any_dtype(dtype):
    plan = npu_ops.plan({"op": "custom", "y": {"shape": [9, 45], "dtype": dtype}})
    for key in injections(plan, {}):
        made = inject(plan, {}, key)
        assert npu_ops.verify(plan, made.actual, golden=made.golden).passed != bool(made.data)


@pytest.mark.parametrize("make", right_kernels.JOBS[:-1])
def test_no_two_faults_of_an_operator_share_a_key(make):
    for seed in range(8):
        plan = npu_ops.plan(make(np.random.default_rng(seed)).case)
        faults = list(operator(plan.case.op).faults(plan, gather_inputs(plan, {})))
        assert len({(f.id, f.form) for f in faults}) == len({f.message for f in faults})
