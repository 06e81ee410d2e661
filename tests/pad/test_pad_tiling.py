import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import size, slices
from npu_ops.core.steps import reserved_bytes
from tests import invariants
from tests.pad.pad_reference import calls, case, naive_pad

UNIT_TEST_CHIP = {"base": "Ascend950", "ub_bytes": 262144}
HW = [0, 0, 0, 0, 1, 1, 1, 1]
ROWS = case([10, 100], [1, 1, 2, 2], "edge", "float32")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (case([256] * 3, 1), ("normal_width", 30021, 1, 120, 774, 13, 60)),
        (case([8, 64, 56, 56], HW), ("gather", 30032, 0, 9, 57, 1, 57)),
        (
            case([8, 64, 56, 56], HW, "reflect", "float32"),
            ("normal_width", 31031, 0, 2, 256, 4, 64),
        ),
        (
            case([4, 100000], [0, 0, 8, 8], "edge", "float32"),
            ("huge_width", 33010, 1, 7694, 52, 1, 52),
        ),
    ],
)
def test_cases_where_the_vendors_tiler_is_known(call, expected):
    tiling = npu_ops.plan(call | {"soc": UNIT_TEST_CHIP}).tiling
    fields = [tiling.data[name] for name in ("ubAxis", "ubFactor", "ubTotalCount", "ubPerCount")]
    assert (tiling.template, tiling.key, *fields, tiling.block_dim) == expected


@pytest.mark.parametrize(
    ("call", "template", "key"),
    [
        (case([4094], [1, 1]), "simt", 20000),
        (case([4095], [1, 1]), "huge_width", 30010),
        (case([9000], [-1, 0]), "slice", 10000),
        (case([9000], [-1, 1], "reflect"), "simt", 21000),
        (case([2**32], [-1, 1], "edge"), "simt", 23001),
        (case([9] * 4, 1, "edge"), "simt", 23000),
        (case([9] * 4, [0, 0] + [1] * 6, "edge"), "gather", 33042),
        (case([9000, 3], [0, 0, 0, 13]), "scatter", 30023),
        (case([9000, 3], [0, 0, 0, 3]), "gather", 30022),
    ],
)
def test_templates(call, template, key):
    tiling = npu_ops.plan(call).tiling
    assert (tiling.template, tiling.key) == (template, key)


def check_tiles(call):
    plan = npu_ops.plan(call)
    assert plan.ok
    invariants.assert_tiles_cover_once(plan)
    invariants.assert_buffers_hold(plan)
    invariants.assert_replay_equals_run(call)
    assert not hazards(plan.tiling.program(0, 0, 5))
    shape = call["x"]["shape"]
    sources = naive_pad(
        np.arange(np.prod(shape)).reshape(shape), call["paddings"], call["mode"], -1
    )
    for tile in invariants.all_tiles(plan)[:20]:
        shown = {source for box in tile.output for source in sources[slices(box)].flat} - {-1}
        assert size(tile.inputs["x"]) == len(shown)
    return plan


@st.composite
def tiled_calls(draw, elements, crops):
    shape, paddings, mode = draw(calls(elements, crops=crops))
    chip = {
        "base": "Ascend910B1" if mode == "circular" else "Ascend950",
        "vector_cores": draw(st.sampled_from([1, 3, 64])),
        "ub_bytes": draw(st.sampled_from([8192, 40000, 253952])),
    }
    dtypes = ["int8", "float16", "float32"] + ["float4_e2m1fn"] * (mode == "constant")
    call = case(shape, paddings, mode, draw(st.sampled_from(dtypes)), chip, value=1)
    assume(npu_ops.plan(call).tiling)
    return call


@settings(max_examples=120)
@given(st.booleans().flatmap(lambda crops: tiled_calls(40_000, crops)))
def test_the_models_tiles_hold(call):
    plan = check_tiles(call)
    assert reserved_bytes(plan.tiling.allocations).get("UB", 0) <= call["soc"]["ub_bytes"]


@settings(max_examples=80)
@given(tiled_calls(300, True), st.integers(0, 4), st.integers(1, 9))
def test_the_users_cut_holds(call, axis, factor):
    axis %= npu_ops.plan(call).tiling.data["dimNum"]
    chip = call["soc"] | {"ub_bytes": 2**24}
    plan = check_tiles(call | {"soc": chip, "tiling": {"ubAxis": axis, "ubFactor": factor}})
    assert (plan.tiling.fidelity, plan.tiling.data["ubFactor"]) == ("user", factor)


@pytest.mark.parametrize(
    ("tiling", "finding", "words"),
    [
        ({"ubFactor": 5, "ubTotalCount": 2}, "gap", "208 output elements at [10:12, 0:104]"),
        ({"ubFactor": 1, "ubPerCount": 2, "blockDim": 5}, "gap", "tiles 10..11"),
        ({"ubFactor": 5, "ubTotalCount": 4}, "out_of_bounds", "1 tile past the end"),
        ({"ubFactor": 400}, "overflow", "ubFactor = 305"),
        ({"ubFactor": 5, "outTileSize": 1024}, "overflow", "2080 of 1024"),
        ({"additionTileSize": 253952}, "overflow", "addition"),
        ({"ubFactor": 6, "blockDim": 4}, "idle_cores", "cores 2..3"),
        ({"ubFactor": 0}, "bad_field", "at least 1"),
        ({"ubAxis": 2}, "bad_field", "last merged axis is 1"),
        ({"leftPad": [2, 1]}, "bad_field", "[1, 2]"),
    ],
)
def test_faults_in_the_users_tiling_come_with_a_fix(tiling, finding, words):
    found = npu_ops.plan(ROWS | {"tiling": tiling}).findings[0]
    assert found.id == finding
    assert words in found.message
    assert npu_ops.plan(ROWS | found.fix).ok


def test_a_dropped_tile_shows_in_replay():
    (y,) = npu_ops.replay(ROWS | {"tiling": {"ubFactor": 5, "ubTotalCount": 2}})
    assert np.isnan(y).all(axis=1).tolist() == [False] * 10 + [True] * 2


def test_a_tiling_given_back_whole_changes_nothing():
    for call in (ROWS, case([8, 64, 56, 56], HW)):
        ours = npu_ops.plan(call).tiling
        again = npu_ops.plan(call | {"tiling": dict(ours.data)})
        assert again.ok
        assert (again.tiling.key, again.tiling.counts) == (ours.key, ours.counts)


def test_a_trillion_elements_are_reached_by_arithmetic():
    plan = npu_ops.plan(case([10**4] * 3, 1, "reflect"))
    core, iteration = plan.owner([-1, -1, -1])
    assert (core, iteration) == (63, plan.tiling.counts[63] - 1)
    assert plan.occupancy(core, iteration)["output"]["useful"] > 0
