"""Tiles, steps and buffers of every template, the vendor's and the user's own."""

from math import prod

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import size, slices
from tests import invariants
from tests.pool.pool_cases import TEMPLATES, case, cases, findings

UNEVEN = (2, 64, 8, 14, 14), [5, 9, 9]
BUFFERED = [name for name in TEMPLATES if "simt" not in name]


def planned(data, template):
    plan = npu_ops.plan(data.draw(cases(template)))
    assume(plan.tiling.template == template)
    return plan


def accesses(program, tensor):
    return [a for step in program.steps for a in step.accesses if a.tensor == tensor]


@pytest.mark.parametrize("template", TEMPLATES)
@settings(max_examples=15)
@given(data=st.data())
def test_tiles_cover_once_and_replay_equals_run(template, data):
    plan = planned(data, template)
    invariants.assert_tiles_cover_once(plan)
    invariants.assert_replay_equals_run(plan.case)


@pytest.mark.parametrize("template", BUFFERED)
@settings(max_examples=25)
@given(data=st.data())
def test_buffers_hold_and_steps_have_no_hazard(template, data):
    plan = planned(data, template)
    assume(not findings(plan).keys() & {"slot_overrun", "store_race"})
    invariants.assert_buffers_hold(plan)
    # With a second slot in castQue, nc_transpose's race would reach tiles of two channels.
    for first in (0, plan.tiling.counts[0] // 2):
        for slots in (None, 1) if template == "nc_transpose" else (None, 1, 2):
            assert hazards(plan.tiling.program(0, first, 4, slots)) == []


@pytest.mark.parametrize("template", BUFFERED)
@settings(max_examples=15)
@given(data=st.data())
def test_steps_load_what_the_tiles_stage_and_store_what_they_own(template, data):
    tiling = planned(data, template).tiling
    program = tiling.program(0, 0, tiling.counts[0])
    assume(all(step.repeats == 1 or step.pipe != "MTE2" for step in program.steps))
    staged = [tiling.tiles.tile(0, i).inputs["x"] for i in range(tiling.counts[0])]
    assert sum(size(a.region) for a in accesses(program, "x")) == sum(map(size, staged))
    for tensor in ("y", "indices"):
        assert sum(size(a.region) for a in accesses(program, tensor)) == tiling.tiles.stored(0)


@pytest.mark.parametrize(
    ("volume", "output_size", "padded"),
    [
        ((3, 70, 70), [1, 1, 1], [10240, 4464]),  # one run
        ((3, 138, 70), [1, 2, 1], [2 * 4832, 4832]),  # planes
        ((2, 300, 70), [1, 2, 1], [10240, 264] * 2),  # pieces of planes
        ((3, 70, 140), [1, 1, 2], [2 * 70 * 72, 70 * 72]),  # planes of rows
        ((2, 150, 140), [1, 1, 2], [142 * 72, 8 * 72] * 2),  # rows
        ((1, 2, 20490), [1, 1, 2], [10240, 8] * 2),  # pieces of rows
    ],
)
def test_big_pool_cuts_a_window_into_chunks(volume, output_size, padded):
    plan = npu_ops.plan(case((1, 1, *volume), output_size))
    loads = accesses(plan.tiling.program(0, 0, 1), "x")
    assert [load.size // 4 for load in loads] == padded
    seen = np.zeros(plan.case.x.shape, int)
    for box in (box for load in loads for box in load.region):
        seen[slices(box)] += 1
    assert seen.max() == 1
    assert seen.sum() == prod(volume) // prod(output_size)


def test_small_pool_bytes_of_one_iteration():
    usage = npu_ops.plan(case((1, 50, 4, 6, 5), [2, 2, 2], "float16")).occupancy(0, 0)
    # A tile is 50 channels of 2 x 6 x 5 inputs, and 1 x 2 x 2 outputs.
    assert (usage["inputQue"]["live"], usage["inputQue"]["useful"]) == (50 * 12 * 32, 50 * 60 * 2)
    assert (usage["indexQue"]["live"], usage["indexQue"]["useful"]) == (256 * 16, 50 * 4 * 4)
    assert usage["maxQue"]["live"] == 128 * 2 * 16
    assert usage["mulWBuffer"]["live"] == 4 * 50 * 12 * 16


def test_big_kernel_stores_in_batches_of_1024():
    soc = {"base": "950", "vector_cores": 1}
    plan = npu_ops.plan(case((1, 1030, 1, 32, 32), 1, soc=soc))
    program = plan.tiling.program(0, 1020, 10)
    assert [size(store.region) for store in accesses(program, "y")] == [1024, 6]
    assert hazards(program) == []
    assert plan.occupancy(0, 1026)["outputUB"]["live"] == 3 * 4


@pytest.mark.parametrize("soc", ["910b", "950"])
@pytest.mark.parametrize("output_size", [1, 500])
def test_a_billion_elements_have_few_steps(soc, output_size):
    plan = npu_ops.plan(case((1, 64, 250, 250, 250), output_size, soc=soc))
    assert len(plan.tiling.program(0, 0, 2).steps) < 60
    invariants.assert_buffers_hold(plan)


def test_the_users_factor_carries_through_to_the_later_fields():
    plan = npu_ops.plan(case(*UNEVEN, tiling={"woFactor": 1}))
    assert (plan.tiling.fidelity, plan.findings) == ("user", ())
    assert [plan.tiling.data[name] for name in ("woOuter", "totalIdx", "blockFactor")] == [
        9,
        810,
        17,
    ]


@pytest.mark.parametrize("template", TEMPLATES)
@settings(max_examples=10)
@given(data=st.data())
def test_the_vendors_own_fields_given_back_change_nothing(template, data):
    plan = planned(data, template)
    again = npu_ops.plan(plan.case.replace(tiling=plan.tiling.data))
    assert (again.tiling.data, again.tiling.counts) == (plan.tiling.data, plan.tiling.counts)
    assert again.ok or "overflow" in findings(plan)


@pytest.mark.parametrize(
    ("given", "id"),
    [
        (case(*UNEVEN, tiling={"blockTail": 9}), "gap"),
        (case(*UNEVEN, tiling={"woOuter": 4, "woTail": 2}), "gap"),
        (case(*UNEVEN, tiling={"woTail": 2}), "out_of_bounds"),
        (case(*UNEVEN, tiling={"useCoreNum": 48}), "out_of_bounds"),
        (case(*UNEVEN, tiling={"woFactor": 9}), "overflow"),
        (case(*UNEVEN, tiling={"ncFactor": 65}), "overflow"),
        (case(*UNEVEN, tiling={"woFactor": 0}), "bad_field"),
        (case(*UNEVEN, tiling={"Hi": 13}), "wrong_shape"),
        (case(*UNEVEN, tiling={"blockFactor": 100}), "idle_cores"),
        (case(*UNEVEN, soc="950", tiling={"doFactor": 5}), "overflow"),
        (case(*UNEVEN, soc="950", tiling={"maxInputSize": 4096}), "overflow"),
        (case((1, 64, 7, 7, 7), 2, tiling={"useCoreNum": 40}), "gap"),
        (case((1, 64, 7, 7, 7), 2, tiling={"blockFactor": 11}), "out_of_bounds"),
        (case((1, 64, 1, 256, 256), 1, "float16", "950", tiling={"maxCount": 40000}), "overflow"),
    ],
)
def test_a_fault_in_the_users_fields_is_found_and_its_fix_clears_it(given, id):
    fix = findings(npu_ops.plan(given))[id].fix
    assert id not in findings(npu_ops.plan(given | fix))


def test_a_fix_keeps_the_users_core_count():
    plan = npu_ops.plan(case((1, 64, 7, 7, 7), 2, tiling={"useCoreNum": 40}))
    assert findings(plan)["gap"].fix == {
        "tiling": {"useCoreNum": 40, "blockFactor": 12, "blockTail": 32}
    }


@pytest.mark.parametrize("template", TEMPLATES)
@settings(max_examples=25)
@given(data=st.data())
def test_findings_on_random_fields_agree_with_brute_force(template, data):
    vendor = planned(data, template)
    numbers = {name: v for name, v in vendor.tiling.data.items() if isinstance(v, int)}
    names = data.draw(st.sets(st.sampled_from(list(numbers)), min_size=1, max_size=2))
    mine = {name: numbers[name] + data.draw(st.integers(-2, 2)) for name in sorted(names)}
    plan = npu_ops.plan(vendor.case.replace(tiling=mine))
    assume(plan.tiling)
    assert_findings_agree_with_brute_force(plan)


@pytest.mark.parametrize(
    "given",
    [
        case((2, 130, 1, 13, 10), [2, 2, 1], "float16", tiling={"useCoreNum": 18, "ncOuter": 4}),
        case(*UNEVEN, tiling={"ncOuter": 1, "ncTail": 64, "totalIdx": 300}),
        case((1, 33, 5, 7, 9), [3, 2, 8], tiling={"woTail": 6, "blockTail": 12, "ncFactor": 100}),
    ],
)
def test_tiles_past_the_last_hide_no_other_fault(given):
    plan = npu_ops.plan(given)
    assert "out_of_bounds" in findings(plan)
    assert_findings_agree_with_brute_force(plan)


def assert_findings_agree_with_brute_force(plan):
    writes, tiling = invariants.write_counts(plan), plan.tiling
    for id, faulty in (("gap", writes == 0), ("overlap", writes > 1)):
        reported = np.zeros_like(faulty)
        for box in (box for f in plan.findings if f.id == id for box in f.place["region"]):
            reported[slices(box)] = True
        assert (reported == faulty).all()
    programs = [tiling.program(core, 0, count) for core, count in enumerate(tiling.counts)]
    outgrown = any(
        access.offset + access.size > program.buffers[access.buffer].size
        for program in programs
        for step in program.steps
        for access in step.accesses
    )
    assert outgrown == any("outgrows" in finding.message for finding in plan.findings)


@pytest.mark.parametrize(
    "wrong",
    [
        {},
        {"useCoreNum": 5, "blockFactor": 3, "blockTail": 2},
        {"blockTail": 0},
        {"blockTail": 9},
        {"ncTail": 1},
    ],
)
def test_replay_writes_just_what_the_tiles_store(wrong):
    case = {"op": "adaptive_max_pool3d", "output_size": [2, 3, 3], "tiling": wrong}
    plan = npu_ops.plan(case | {"x": {"shape": [3, 70, 5, 7, 7], "dtype": "float32"}})
    (right, _), want = npu_ops.run(plan.case), np.full(plan.output.shape, np.nan, np.float32)
    for core, count in enumerate(plan.tiling.counts):
        for box in (box for i in range(count) for box in plan.tiling.tiles.tile(core, i).output):
            want[slices(box)] = right[slices(box)]
    np.testing.assert_array_equal(npu_ops.replay(plan.case)[0], want)
    assert plan.ok != bool(wrong)
