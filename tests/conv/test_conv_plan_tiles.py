"""Tiles, steps and traffic against brute force."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import running
from npu_ops.analysis.hazards import hazards
from npu_ops.core.arrays import poisoned
from npu_ops.core.boxes import slices
from npu_ops.core.steps import Flag, reserved_bytes
from npu_ops.ops.conv.traffic import traffic
from tests import invariants
from tests.conv.conv_cases import conv3d, quant, random_case, seeds, whole_numbers

ONE_CORE = {"base": "Ascend910B1", "cube_cores": 1}
STREAMED = conv3d([1, 256, 3, 40, 40], [256, 256, 3, 3, 3], soc=ONE_CORE, padding=[0, 1, 1])


def small_plan(seed, most_tiles=300):
    plan = npu_ops.plan(random_case(seed))
    assert plan.ok, plan.message
    assume(sum(plan.tiling.counts) <= most_tiles)
    return plan


def steps_of(plan):
    programs = (plan.tiling.program(c, 0, n) for c, n in enumerate(plan.tiling.counts))
    return [step for program in programs for step in program.steps]


@settings(max_examples=40)
@given(seeds)
def test_tiles_cover_the_output_once_and_replay_equals_run(seed):
    plan = small_plan(seed, 150)
    invariants.assert_tiles_cover_once(plan)
    invariants.assert_replay_equals_run(plan.case, **whole_numbers(random_case(seed)))


@settings(max_examples=50)
@given(seeds)
def test_steps_fit_their_buffers_and_have_no_hazard(seed):
    plan = small_plan(seed, 10**6)
    invariants.assert_steps_are_sound(plan)
    for memory, size in reserved_bytes(plan.tiling.allocations).items():
        assert size <= (plan.case.soc.capacity(memory) or size)


FAULTY = ({}, {"mDim": 2, "singleCoreM": 5}, {"nDim": 1, "singleCoreCo": 3}, {"kAL1": 40})


@settings(max_examples=40)
@given(seeds, st.sampled_from(FAULTY))
def test_replay_by_blocks_equals_each_tile_run_alone_on_what_it_stages(seed, tiling):
    case = random_case(seed, ("operator", "groups")) | {"tiling": tiling or None}
    plan = npu_ops.plan(case)
    assume(sum(plan.tiling.counts) <= 100)
    inputs = running.gather_inputs(plan, whole_numbers(case))
    expected = poisoned(*plan.outputs[0][1:])
    for tile in invariants.all_tiles(plan):
        staged = {name: poisoned(t.shape, t.dtype) for name, t in plan.case.inputs.items()}
        for name, region in tile.inputs.items():
            for box in region:
                staged[name][slices(box)] = inputs[name][slices(box)]
        for box in tile.output:
            expected[slices(box)] = running.compute(plan, staged, box)[0]
    assert running.replay_plan(plan, inputs)[0].tobytes() == expected.tobytes()


def cut(start, stop, step):
    return [(at, min(at + step, stop)) for at in range(start, stop, step)]


@pytest.mark.parametrize("order", [0, 1])
def test_tiles_come_in_the_order_of_the_written_out_nest(order):
    sizes = {"mL0": 16, "nL0": 16, "mAL1": 48, "nBL1": 32, "iterateMNOrder": order}
    plan = npu_ops.plan(conv3d([1, 16, 2, 9, 9], [72, 16, 1, 1, 3], soc=ONE_CORE, tiling=sizes))
    m_blocks, n_blocks = cut(0, 63, 48), cut(0, 72, 32)
    if order:
        blocks = product(range(2), m_blocks, n_blocks)
        want = [(d, n, m) for d, a, b in blocks for m in cut(*a, 16) for n in cut(*b, 16)]
    else:
        blocks = product(n_blocks, range(2), m_blocks)
        want = [(d, n, m) for b, d, a in blocks for n in cut(*b, 16) for m in cut(*a, 16)]
    assert [(t.box[2][0], t.box[3], t.box[5]) for t in invariants.all_tiles(plan)] == want
    loads = Counter(step.label for step in steps_of(plan))
    assert (loads["load input"], loads["load weight"]) == ((4, 12) if order else (12, 3))


@settings(max_examples=30)
@given(seeds)
def test_traffic_by_arithmetic_equals_the_sum_over_steps(seed):
    plan = small_plan(seed, 80)
    steps, found = steps_of(plan), traffic(plan)
    moved = Counter()
    for step in steps:
        for access in step.accesses:
            if access.mode == "write" and (access.tensor or access.buffer != "input"):
                size = access.useful if access.buffer == "bias" else access.size
                moved[access.buffer] += size * step.repeats
    flows = {(flow.what, flow.target): flow.bytes for flow in found.flows}
    nest = plan.tiling.tiles.nest
    names = {"bias": ("bias", "L1"), "bias table": ("bias", "BT")}
    if nest.k_steps <= 8:  # a longer loop is elided, and its chunks stand for one another
        names |= {"input": ("input", "L1"), "weight": ("weight", "L1")}
    for buffer, key in (names | {"A tile": ("input", "L0A"), "B tile": ("weight", "L0B")}).items():
        assert flows.get(key, 0) == moved[buffer], buffer
    assert found.multiplies == sum(s.work.elements * s.repeats for s in steps if s.pipe == "M")
    needed = np.prod(plan.outputs[0].shape) * plan.case.geometry.terms
    assert found.multiplies * found.useful_share == pytest.approx(needed)


def test_prefetch_follows_the_slots_that_the_recorder_has():
    tiling = npu_ops.plan(STREAMED).tiling
    labels = [step.label for step in tiling.program(0, 0, 1).steps if step.pipe == "MTE2"]
    assert labels[1:5] == [
        *("load input chunk 0", "load weight chunk 0"),
        *("prefetch input chunk 1", "prefetch weight chunk 1"),
    ]
    assert not any("prefetch" in step.label for step in tiling.program(0, 0, 1, slots=1).steps)
    usage = npu_ops.plan(STREAMED).occupancy(0, 0)["weight"]
    assert usage["live"] == usage["reserved"]


@pytest.mark.parametrize("channels", [192, 256, 320, 448])
def test_a_folded_k_loop_with_prefetch_keeps_its_counts_and_has_no_hazard(channels):
    case = conv3d([1, channels, 3, 40, 40], [256, channels, 3, 3, 3], soc=ONE_CORE)
    tiling = npu_ops.plan(case).tiling
    program, k = tiling.program(0, 0, 2), channels * 27
    assert hazards(program) == []
    for word, field in (("input chunk", "kAL1"), ("weight chunk", "kBL1"), ("multiply", "kL0")):
        times = sum(step.repeats for step in program.steps if word in step.label)
        assert times == 2 * k // tiling.data[field]


def test_depth_padding_switches_prefetch_off_and_is_filled_not_read():
    program = npu_ops.plan(STREAMED | {"padding": 1}).tiling.program(0, 0, 1)
    labels = [step.label for step in program.steps]
    assert not any("prefetch" in label for label in labels)
    assert labels[labels.index("load weight chunk 0") + 1].endswith("with padding")
    assert "load input chunk 0" not in labels


def test_the_shipped_library_kernel_bypasses_l1_and_has_no_ping_pong():
    case = STREAMED | {"single_core": {"co": 256, "do": 1, "m": 1600}}
    tiled, shipped = (npu_ops.plan(case | {"build": b}) for b in ("as_tiled", "as_shipped"))
    assert tiled.tiling.data == shipped.tiling.data
    assert "as_shipped_differs" in [finding.id for finding in tiled.findings]
    slots = [{a.name: a.slots for a in plan.tiling.allocations} for plan in (tiled, shipped)]
    assert (slots[0]["A tile"], slots[1]["A tile"], "weight" in slots[1]) == (2, 1, False)
    waits = {flag for step in shipped.tiling.program(0, 0, 1).steps for flag in step.waits}
    assert {Flag("MTE2", "M", 1), Flag("M", "MTE2", 0), Flag("MTE1", "M", 0)} <= waits


def test_both_l0_operands_share_one_event_pair_when_both_ping_pong():
    program = npu_ops.plan(STREAMED).tiling.program(0, 0, 1)
    multiplies = [step for step in program.steps if step.pipe == "M"]
    assert [step.waits for step in multiplies[1:3]] == [(Flag("MTE1", "M", i),) for i in (1, 0)]
    assert program.buffers["A tile"].size == 32768


def test_a_resident_weight_is_live_in_a_window_that_does_not_load_it():
    plan = npu_ops.plan(conv3d([1, 32, 8, 56, 56], [32, 32, 3, 3, 3], soc=ONE_CORE))
    assert plan.occupancy(0, 7)["weight"]["useful"] == 32 * 32 * 27 * 2


def test_int8_on_a_910b_leaves_through_the_ring_and_the_vector_cores():
    case = quant([1, 32, 4, 16, 16], [64, 32, 3, 3, 3], "float32", "float16", soc="Ascend910B1")
    plan = npu_ops.plan(case)
    twin = npu_ops.plan(conv3d([1, 32, 4, 16, 16], [64, 32, 3, 3, 3], "int8"))
    assert plan.to_dict()["tiling"] == twin.to_dict()["tiling"]
    assert [step.pipe for step in plan.tiling.program(0, 0, 1).steps[-3:]] == ["FIX", "V", "MTE3"]


@pytest.mark.parametrize(
    "case",
    [
        conv3d([1009, 10007, 997, 1013, 1019], [10009, 10007, 3, 3, 3]),
        conv3d([1, 16, 10**9 + 7, 4, 4], [16, 16, 10**9, 1, 1], padding=[5, 0, 0]),
        conv3d([1, 16, 1, 2**40 + 15, 5], [16, 16, 1, 3, 3], single_core=dict(co=9, do=1, m=77)),
        quant([64, 65521, 999, 999], [65521, 1, 3, 3], groups=65521),
    ],
)
def test_huge_and_prime_sizes_plan_and_find_their_last_element(case):
    plan = npu_ops.plan(case)
    last = [extent - 1 for extent in plan.outputs[0].shape]
    tile = plan.tiling.tiles.tile(*plan.owner(last))
    assert [stop - 1 for _, stop in tile.output[-1]] == last
    assert len(plan.tiling.program(tile.core, tile.iteration, 2).steps) < 150
    assert traffic(plan).multiplies > 0
