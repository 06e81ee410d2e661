import pytest

import npu_ops
from tests.pool.pool_cases import case, findings

UNEVEN = (2, 64, 8, 14, 14), [5, 9, 9]


def plan(*arguments, **more):
    return npu_ops.plan(case(*arguments, **more))


def factors(found):
    return [found.tiling.data[f"{axis}Factor"] for axis in ("nc", "do", "ho", "wo")]


def test_small_pool_example():
    found = plan(*UNEVEN)
    assert (found.tiling.template, found.tiling.key) == ("small_pool", 320000)
    assert factors(found) == [64, 1, 1, 2]
    assert found.tiling.counts == (10,) * 45
    assert sum(usage["reserved"] for usage in found.occupancy(0, 0).values()) == 189440
    assert not found.findings


def test_para_pool_example():
    found = plan(*UNEVEN, soc="950")
    assert factors(found) == [64, 1, 1, 5]
    assert (found.tiling.data["maxInputSize"], found.tiling.counts) == (9216, (3,) * 60)


def test_the_decisions_show_the_fall_through():
    found = plan((1, 64, 7, 7, 7), [2, 2, 2])
    declined = [decision.id for decision in found.decisions if decision.holds is False]
    assert declined == ["para_pool.chip", "big_kernel.chip", "simt.chip", "small_pool.window"]
    assert (found.tiling.data["blockFactor"], found.tiling.data["blockTail"]) == (10, 32)


def test_simt_deals_rounds_of_threads_and_offers_a_case_with_buffers():
    found = plan((1, 3, 4, 40, 40), [4, 30, 30], soc={"base": "950", "vector_cores": 4})
    assert found.tiling.template == "simt"
    assert found.owner((0, 2, 3, 29, 29)) == (10799 // 1024 % 4, 10799 // 4096)
    assert found.occupancy(0, 0) == {}
    assert npu_ops.planning.nearest_with_buffers(found).tiling.template == "small_pool"


def test_a_huge_ub_does_not_make_the_search_slow():
    found = plan((1, 64, 2, 10**9, 1), [2, 10**9, 1], soc={"base": "950", "ub_bytes": 2**60})
    assert found.tiling.template == "para_pool"


@pytest.mark.parametrize(
    ("shape", "size", "soc", "words"),
    [
        ((-1, 1, 4, 4, 4), [2, 2, 2], "910b", "divide by zero"),
        ((1, 1, 2**32, 2**32, 1), [1, 1, 1], "910b", "wraps"),
        ((1, 1, 4, 4, 4), [2**32 + 2, 2, 2], "950", "high bits"),
        ((1, 1, 4, 4, 4), [2, 2, 2], "310p", "has no kernel"),
        ((1, 4, 4, 4), [2, 2, 2], "910b", "rank 5"),
        ((1, 1, 4, 4, 4), [2], "910b", "3 entries"),
    ],
)
def test_refusals(shape, size, soc, words):
    found = plan(shape, size, soc=soc)
    assert found.error == "GRAPH_FAILED"
    assert words in found.message


SMALL_UB = {"base": "910b", "ub_bytes": 65536}
SMALL_950 = {"base": "950", "ub_bytes": 65536}
DEFECTS = [
    (case((1, 64, 5, 5, 5), [2, 2, 2], soc=SMALL_UB), "overflow", "warning", "189440"),
    (case((1, 64, 5, 5, 5), [2, 2, 2], soc=SMALL_UB), "ub_unchecked", "warning", "never"),
    (case((1, 64, 7, 11, 3), 2, soc="950", indices_dtype="int64"), "overflow", "warning", "294912"),
    (case((1, 64, 7, 11, 3), 2, soc="950", indices_dtype="int64"), "ub_unchecked", "warning",
     "245760"),
    (case((1, 64, 7, 28, 4), [7, 27, 3]), "idle_cores", "warning", "25 of 48"),
    (case((1, 64, 24, 1, 1), [24, 1, 1], soc="950"), "idle_cores", "warning", "occupy 24 cores"),
    (case((1, 1, 2, 2, 2), [2048, 1024, 1024], soc="950"), "count_overflow", "warning", "int32"),
    (case((1, 1, 2, 2, 2), 2, soc=SMALL_950), "local_memory", "warning", "65536"),
    (case((1, 3, 64, 224, 224), 1), "idle_cores", "note", "3 of 48"),
    (case((1, 8, 4, 4, 4), 3), "idle_lanes", "note", "8 of 64"),
    (case((5, 37, 29, 2, 19), [5, 1, 11], soc="950"), "missed_factor", "note", "woFactor"),
    (case((1, 1, 1, 1, 160016), [1, 1, 10001]), "window_estimate", "note", "17"),
    (case((1, 1, 9, 2, 8), [2, 1, 8]), "lost_nan", "note", "40"),
    (case((1, 1, 15, 1, 16), [2, 1, 16]), "junk_index", "note", "index"),
    (case((1, 64 * 600, 1, 1, 40000), 1, "float16", "950"), "stale_index", "note", "512"),
    (case((1, 3, 64, 224, 224), 1), "nan_mask_overrun", "note", "10240"),
    (case((1, 1, 2, 2, 2), 1, indices_dtype="int64"), "indices_int32", "warning", "int64"),
]  # fmt: skip


@pytest.mark.parametrize(("given", "id", "severity", "words"), DEFECTS)
def test_the_vendors_defects_are_findings_and_never_errors(given, id, severity, words):
    found = npu_ops.plan(given)
    assert found.ok
    assert findings(found)[id].severity == severity
    assert words in findings(found)[id].message


def test_negative_zero_is_noted_only_where_the_data_has_one():
    def noted(value):
        x = {"shape": [1, 1, 1, 1, 2], "dtype": "float16", "values": [value, -1]}
        return "negative_zero" in findings(npu_ops.plan(case((), 1) | {"x": x}))

    assert noted(-0.0)
    assert not noted(0.0)


def test_aclnn_sends_even_windows_to_another_kernel():
    found = plan((64, 8, 12, 12), [1, 6, 4], entry="aclnn")
    assert found.launches[0].kernel == "MaxPool3DWithArgmaxV2"
    assert found.launches[0].attrs["ksize"] == found.launches[0].attrs["strides"] == [8, 2, 3]
    assert (found.tiling.fidelity, found.tiling.key) == ("vendor", 300001)
    assert found.outputs[0].shape == (64, 1, 6, 4)
    assert "MaxPool3DWithArgmaxV2" in plan((1, 64, 8, 12, 12), [1, 6, 4]).summary


def test_aclnn_hands_uneven_windows_to_the_vendors_tiler():
    found = plan((128, 8, 14, 14), [5, 9, 9], entry="aclnn")
    assert found.launches[0].kernel == "AdaptiveMaxPool3d"
    assert found.tiling.data == plan((1, 128, 8, 14, 14), [5, 9, 9]).tiling.data


def test_aclnn_launches_nothing_for_an_empty_batch():
    found = plan((0, 3, 4, 4, 4), 3, entry="aclnn")
    assert (found.error, found.launches, found.outputs[0].shape) == (None, (), (0, 3, 3, 3, 3))


@pytest.mark.parametrize(
    "changes",
    [
        {"soc": "310p"},
        {"indices_dtype": "int64"},
        {"output_size": [2]},
        {"output_size": [2, 0, 2]},
        {"x": {"shape": [1, 0, 4, 4, 4], "dtype": "float32"}},
        {"x": {"shape": [4, 4, 4], "dtype": "float32"}},
        {"x": {"shape": [1, 1, 4, 4, 4], "dtype": "int8"}},
        {"x": {"shape": [1, 1, 2048, 1024, 1024], "dtype": "float32"}, "soc": "950"},
    ],
)
def test_aclnn_refusals(changes):
    found = npu_ops.plan(case((1, 1, 4, 4, 4), 2, entry="aclnn") | changes)
    assert found.error == "ACLNN_ERR_PARAM_INVALID"
