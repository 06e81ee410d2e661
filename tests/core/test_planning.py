import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from tests import invariants


def flip(rows=10, columns=9, **more):
    return {"op": "flip", "x": {"shape": [rows, columns], "dtype": "float16"}, **more}


@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 5))
def test_the_example_operator_keeps_every_invariant(rows, columns, cores):
    case = flip(rows, columns, soc={"base": "910b", "vector_cores": cores})
    plan = npu_ops.plan(case)
    invariants.assert_tiles_cover_once(plan)
    invariants.assert_buffers_hold(plan)
    invariants.assert_replay_equals_run(case)


def test_occupancy_tells_padding_from_data():
    usage = npu_ops.plan(flip()).occupancy(2, 0)["rows"]
    assert usage == {"memory": "UB", "reserved": 2 * 4 * 32, "live": 2 * 32, "useful": 2 * 18}


def test_a_dropped_tile_is_a_gap_with_a_fix_and_poison_in_replay():
    case = flip(tiling={"useCoreNum": 2})
    plan = npu_ops.plan(case)
    (gap,) = plan.findings
    assert (gap.id, gap.place["region"]) == ("gap", [[[8, 10], [0, 9]]])
    assert plan.owner([9, 0]) is None
    assert np.isnan(npu_ops.replay(case)[0]).any(axis=1).tolist() == [False] * 8 + [True] * 2
    assert npu_ops.plan(case | gap.fix).ok


def test_an_overflow_suggests_the_largest_factor_that_fits():
    (finding,) = npu_ops.plan(flip(10**6, 16, tiling={"rowFactor": 5000})).findings
    assert finding.fix == {"tiling": {"rowFactor": 196352 // 64}}


def test_a_tile_of_nothing_is_a_finding_and_writes_nothing():
    case = flip(tiling={"rowFactor": 0})
    assert [finding.id for finding in npu_ops.plan(case).findings] == ["bad_field"]
    assert np.isnan(npu_ops.replay(case)[0]).all()


def test_a_refusal_keeps_its_decisions_and_run_raises():
    plan = npu_ops.plan(flip(0))
    assert json.loads(json.dumps(plan.to_dict()))["decisions"][-1]["outcome"] == "GRAPH_FAILED"
    assert "shape = [0, 9]" in str(plan)
    assert "GRAPH_FAILED" in plan._repr_html_()
    with pytest.raises(npu_ops.Refused) as refusal:
        npu_ops.run(flip(0))
    assert refusal.value.status == "GRAPH_FAILED"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"op": "flop"}, "unknown op"),
        ({"tilling": {}}, "did you mean 'tiling'"),
        ({"tiling": {"rowfactor": 1}}, "did you mean 'rowFactor'"),
        ({"tiling": {"rowFactor": "4"}}, "expected an integer"),
        ({"soc": "Ascend310B1"}, "unknown chip 'Ascend310B1'; load its platform file with --plat"),
        ({"soc": "Acsend910B4"}, "did you mean 'Ascend910B4'"),
        ({"soc": {"base": "910b", "ub": 1}}, "unknown chip figure"),
        ({"soc": {"base": "910b", "vector_cores": 10**6}}, "limit of 4096"),
        ({"x": {"shape": [1] * 17, "dtype": "half"}}, "limit of 16"),
        ({"x": {"shape": [True], "dtype": "half"}}, "x.shape: expected an integer"),
        ({"x": {"shape": [2], "dtype": "float17"}}, "unknown dtype"),
        ({"x": {"shape": [2], "dtype": "half", "values": [1]}}, "holds 2 elements"),
        ({"x": {"dtype": "half"}}, "x.shape is missing"),
    ],
)
def test_a_malformed_case_names_its_fault(change, words):
    with pytest.raises(npu_ops.CaseError, match=words):
        npu_ops.plan(flip() | change)


@pytest.mark.parametrize("dtype", ["fp16", "half", "torch.float16", "DT_FLOAT16", "ge::DT_FLOAT16"])
def test_common_spellings(dtype):
    case = npu_ops.parse_case({"op": "flip", "soc": "910b", "x": {"shape": (1, 2), "dtype": dtype}})
    assert case.to_dict() == flip(1, 2, soc="Ascend910B1")


def test_inputs_must_match_the_case():
    with pytest.raises(npu_ops.CaseError, match="shape"):
        npu_ops.run(flip(), x=np.zeros((9, 10), np.float16))
    with pytest.raises(npu_ops.CaseError, match="float32"):
        npu_ops.run(flip(), x=np.zeros((10, 9), np.float32))
    with pytest.raises(npu_ops.CaseError, match="past the limit"):
        npu_ops.run(flip(10**6, 10**6))
    assert npu_ops.run(flip(2, 1), x=[[1], [2]])[0].tolist() == [[2], [1]]
