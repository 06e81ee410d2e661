"""Tiles, buffers and steps of flat tilings and of tile shapes."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vector_cases import case, findings

import npu_ops
from npu_ops import tile_framework as tf
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import slices
from npu_ops.ops.vector.case import operation_of
from tests.invariants import assert_buffers_hold, assert_replay_equals_run, assert_tiles_cover_once


@st.composite
def calls(draw):
    op = draw(st.sampled_from(["add", "div", "exp", "sum", "amax", "custom"]))
    shape = [*draw(st.lists(st.integers(1, 6), max_size=2)), draw(st.integers(1, 40))]
    dtype = "float32" if op == "exp" else draw(st.sampled_from(["int16", "int32"]))
    more = {"soc": {"base": draw(st.sampled_from(["910b", "950"])), "vector_cores": 5}}
    if op in ("add", "div"):
        more["y"] = [draw(st.sampled_from([n, 1])) for n in shape][draw(st.integers(0, 2)) :]
    elif op in ("sum", "amax"):
        more |= {"axis": draw(st.integers(-1, len(shape) - 1)), "keepdim": draw(st.booleans())}
    slots = {"bufferNum": draw(st.integers(1, 4))}
    way = draw(st.sampled_from(["flat", "grid"] + ["chosen"] * (op != "custom")))
    if way == "flat":
        more["tiling"] = slots | {"tileLength": draw(st.sampled_from([16, 48]))}
    elif way == "grid":
        more |= {"tile_shape": [draw(st.integers(1, n + 1)) for n in shape], "tiling": slots}
    return case(op, shape, dtype, **more)


@settings(max_examples=150)
@given(calls())
def test_sound_tilings_keep_the_invariants_and_have_no_hazard(call):
    plan = npu_ops.plan(call)
    assert plan.ok
    assert_tiles_cover_once(plan)
    assert_buffers_hold(plan)
    if call["op"] != "custom":
        assert_replay_equals_run(call)
    for slots in (None, 1, 2):
        assert not hazards(plan.tiling.program(0, 0, 6, slots))


@pytest.mark.parametrize("slots", [1, 2, 3, 4])
def test_a_flat_add_has_the_flags_of_the_vendors_sample(slots):
    tiling = {"blockDim": 1, "tileLength": 16, "bufferNum": slots}
    steps = npu_ops.plan(case("add", 16 * 12, tiling=tiling)).tiling.program(0, 0, 12).steps
    e = 5 % slots
    assert [(s.label, sorted(s.waits), sorted(s.sets)) for s in steps if s.iteration == 5] == [
        ("load x, y", [("V", "MTE2", e)], [("MTE2", "V", e)]),
        ("ADD", [("MTE2", "V", e), ("MTE3", "V", e)], [("V", "MTE2", e), ("V", "MTE3", e)]),
        ("store z", [("V", "MTE3", e)], [("MTE3", "V", e)]),
    ]
    assert [bool(s.waits) for s in steps if s.pipe == "MTE2"].index(True) == slots


@pytest.mark.parametrize("chunks", [1, 2, 7, 13, 16, 100, 12345])
def test_the_steps_of_a_reduction_add_up_to_its_tile_ops(chunks):
    plan = npu_ops.plan(case("sum", [2, 8 * chunks - 3], "float32", tile_shape=[2, 8]))
    steps, done = plan.tiling.program(0, 0, 1).steps, Counter()
    for step in steps:
        done[step.label.split()[0]] += step.repeats
    ops = Counter(op.opcode for op in tf.expand(operation_of(plan.case), [2, 8]))
    assert done == ops + Counter(load=chunks, store=1) and len(steps) < 100
    if chunks < 16:
        loaded = np.zeros(plan.case.x.shape, int)
        for access in (a for step in steps for a in step.accesses if a.tensor == "x"):
            loaded[slices(access.region[0])] += 1
        assert (loaded == 1).all()


def test_rows_are_padded_to_blocks_in_ub():
    usage = npu_ops.plan(case("add", [2, 9], y=[2, 1], tile_shape=[2, 16])).occupancy(0, 0)
    assert {name: (u["reserved"], u["useful"]) for name, u in usage.items()} == {
        "x": (64, 36),
        "y": (64, 4),
        "z": (64, 36),
    }


@pytest.mark.parametrize(
    "given_fields",
    [
        {"tileLength": 16},
        {"tileLength": 4096, "bufferNum": 4},
        {"blockDim": 7},
        {"blockLength": 65536},
        {"bufferNum": 2},
        {"blockDim": 8, "loopCount": 64},
        {"tileLength": 1024, "loopCount": 32},
        {"coreRanges": [[0, 2**19], [2**19, 2**20]]},
    ],
)
def test_a_partial_flat_tiling_is_completed_to_a_clean_one(given_fields):
    plan = npu_ops.plan(case("add", 2**20, tiling=given_fields))
    assert {each.id for each in plan.findings} <= {"waste"} and plan.tiling.fidelity == "user"
    assert given_fields.items() <= plan.tiling.data.items()
    assert (
        npu_ops.plan(plan.case.replace(tiling=plan.tiling.data)).tiling.counts == plan.tiling.counts
    )


@pytest.mark.parametrize(
    "call",
    [
        case("add", 10**9),
        case("div", [46340, 1], "int16", y=[46340]),
        case("sum", 2**31 - 1, "float32"),
        case("amax", [1000, 1000, 1000], axis=1),
        case("sum", [10**8, 3], "bfloat16", axis=0),
    ],
)
def test_our_own_choice_fits_at_any_size(call):
    plan = npu_ops.plan(call)
    assert plan.tiling.fidelity == "model"
    assert {finding.severity for finding in plan.findings} <= {"note"}
    assert_buffers_hold(plan)


def test_two_billion_elements_in_tiles_of_16():
    tiling = {"blockDim": 32, "blockLength": 2**26, "tileLength": 16}
    plan = npu_ops.plan(case("add", 2**31, tiling=tiling))
    assert [each.id for each in plan.findings] == ["waste"]
    assert plan.owner([-1]) == (31, 2**22 - 1)
    gap = findings(case("add", 2**31, tiling=tiling | {"loopCount": 2**22 - 1}))["gap"]
    assert (gap.place["count"], gap.fix["tiling"]["loopCount"]) == (32 * 16, 2**22)


def test_custom_has_owners_only_with_a_tiling():
    bare = npu_ops.plan(case("custom", [4, 32], "uint8"))
    assert bare.ok and bare.case.inputs == {} and bare.owner([3, 0]) is None
    assert npu_ops.plan(bare.case.replace(tiling={"blockDim": 2})).owner([3, 0]) == (1, 0)
    assert npu_ops.plan(case("custom", [], tiling={"blockDim": 1})).owner([]) == (0, 0)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"tiling": {"tilelength": 16}}, "did you mean 'tileLength'"),
        ({"tiling": {"blockDim": [2]}}, "blockDim: expected an integer"),
        ({"tiling": {"coreRanges": [0, 16]}}, r"one \[start, end\] for each core"),
        ({"tiling": {"blockDim": 10**6}}, "limit of 4096"),
        ({"tiling": {"bufferNum": 10**6}}, "limit of 64"),
        ({"tiling": {"tileLength": 2**40, "loopCount": 2**40, "blockLength": 1}}, "limit of 2"),
        ({"tiling": {"tileLength": 16}, "tile_shape": [16]}, "not both"),
        ({"tiling": {"tileShape": [[16]]}}, "tileShape: expected an integer"),
    ],
)
def test_a_malformed_tiling_names_its_fault(more, words):
    with pytest.raises(npu_ops.CaseError, match=words):
        npu_ops.plan(case("exp", 64, **more))


def test_planning_loads_no_array_library():
    calls = [case("add", 100, tiling={"tileLength": 9}), case("amax", [9, 9], tile_shape=[4, 4])]
    script = f"import sys, npu_ops; [*map(npu_ops.plan, {calls})]; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
