"""The public interface at its edges: what is frozen, what is shared, and what is refused."""

import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import npu_ops
from npu_ops import Case, CaseError

PAD = {"op": "pad", "x": {"shape": [400, 40], "dtype": "float32"}, "paddings": [1, 1, 2, 0]}
POOL = {
    "op": "adaptive_max_pool3d",
    "x": {"shape": [1, 64, 5, 6, 7], "dtype": "float16"},
    "output_size": [2, 4, 3],
}


def emptied(data):
    if isinstance(data, dict | list):
        for item in list(data.values() if isinstance(data, dict) else data):
            emptied(item)
        data.clear()


@pytest.mark.parametrize(
    "case",
    [
        PAD | {"tiling": {"inShape": [400, 40], "blockDim": 1, "ubPerCount": 1}},
        PAD | {"mode": "REFLECT", "value": float("nan")},
        POOL,
        POOL | {"output_size": [0, 1, 1]},
    ],
)
def test_a_plan_as_a_dict_is_strict_json_and_shares_nothing(case):
    plan = npu_ops.plan(case)
    before = json.loads(json.dumps(plan.to_dict(), allow_nan=False))
    emptied(plan.to_dict())
    assert plan.to_dict() == before == npu_ops.plan(case).to_dict()


def test_a_case_cannot_be_changed_but_can_be_copied():
    given = PAD | {"tiling": {"inShape": [400, 40]}}
    case = Case(**given)
    given["tiling"]["inShape"].clear()
    with pytest.raises(TypeError, match="cannot be changed"):
        case.tiling["ubFactor"] = 1
    with pytest.raises(TypeError, match="cannot be changed"):
        case.tiling["inShape"].append(1)
    assert case.tiling | {"ubFactor": 1} == {"inShape": [400, 40], "ubFactor": 1}
    assert case == copy.deepcopy(case) == pickle.loads(pickle.dumps(case))


def test_a_case_is_made_from_keywords_or_a_dict():
    assert Case(**POOL) == Case.parse(POOL) == npu_ops.parse_case(POOL)
    assert npu_ops.plan(Case(**POOL)).tiling.template == "small_pool"
    assert Case(**POOL | {"x": {"shape": [1], "dtype": np.dtype("f2")}}).x.dtype == "float16"
    with pytest.raises(CaseError, match="x is missing"):
        Case(op="pad")


def test_cases_are_equal_where_their_json_is():
    def constant(value):
        return Case(**PAD, value=value)

    assert constant(0.0) != constant(-0.0)
    assert len({constant(float("nan")), constant(float("nan"))}) == 1
    assert len({Case(**PAD, tiling=dict.fromkeys(order, 1)) for order in ("ab", "ba")}) == 1


@pytest.mark.parametrize(
    ("shape", "paddings", "mode"),
    [([2] * 16, 1, "circular"), ([2**62, 4, 1, 1, 1, 2], [0] * 10 + [1, 0], "edge")],
)
def test_a_remedy_past_our_limits_does_not_fail_the_plan(shape, paddings, mode):
    x = {"shape": shape, "dtype": "float16"}
    assert npu_ops.plan(PAD | {"x": x, "paddings": paddings, "mode": mode}).launches


def test_a_tail_longer_than_its_factor_overflows_wherever_it_lies():
    x = {"shape": [1, 256, 6, 80, 8], "dtype": "float32"}
    tiling = {"hoOuter": 2, "doTail": 0}
    plan = npu_ops.plan(POOL | {"x": x, "output_size": [3, 40, 4], "tiling": tiling})
    assert any("outgrows" in finding.message for finding in plan.findings)


def test_an_earlier_call_does_not_change_what_is_accepted():
    x = np.zeros((1, 2, 2, 2), np.float32)
    npu_ops.adaptive_max_pool3d(x, 1), npu_ops.pad(x, [1] * 8)
    for size in (True, (True, 1, 1)):
        with pytest.raises(CaseError, match="expected an integer"):
            npu_ops.adaptive_max_pool3d(x, size)
    for paddings in ([True] * 8, set(range(8))):
        with pytest.raises(CaseError, match="expected an integer"):
            npu_ops.pad(x, paddings)
    z = np.zeros(1, np.complex64)
    signs = [np.signbit(npu_ops.pad(z, 1, value=complex(0, v))[0].imag) for v in (0.0, -0.0)]
    assert signs == [False, True]


@pytest.mark.parametrize(
    "call",
    [
        lambda: npu_ops.pad([[1], [1, 2]], 1),
        lambda: npu_ops.pad(np.zeros(1, np.complex64), 1, value=[1j]),
        lambda: npu_ops.adaptive_max_pool3d([[1], [1, 2]], 1),
        lambda: npu_ops.adaptive_max_pool3d(np.broadcast_to(np.float32(0), [2**9] * 5), 1),
        lambda: npu_ops.run(PAD, x=[np.zeros((2, 2)), np.zeros((2, 3))]),
        lambda: npu_ops.sweep(PAD, ("y", 0), [1]),
        lambda: npu_ops.sweep(PAD, ("x", 2), [1]),
    ],
)
def test_bad_arguments_get_our_own_error(call):
    with pytest.raises(CaseError):
        call()


def test_a_list_of_complex_numbers_is_an_input():
    case = PAD | {"x": {"shape": [2], "dtype": "complex64"}, "paddings": [1, 0]}
    assert npu_ops.run(case, x=[1j, 2])[0].tolist() == [0, 1j, 2]


def test_a_cold_process_plans_on_many_threads_without_heavy_imports():
    script = """
import json, sys, npu_ops
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
cases = json.loads(sys.argv[1]) * 8
plans = list(ThreadPoolExecutor(16).map(lambda case: npu_ops.plan(case).to_dict(), cases))
assert plans == plans[:2] * 8
assert not {"numpy", "numba", "ml_dtypes", "plotly", "streamlit"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, json.dumps([PAD, POOL])], check=True)
