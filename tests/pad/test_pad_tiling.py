import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import size, slices
from npu_ops.core.steps import reserved_bytes
from tests import invariants
from tests.pad.pad_reference import calls, case, naive_pad

A2 = "Ascend910B1"
HW = [0, 0, 0, 0, 1, 1, 1, 1]
ROWS = case([10, 100], [1, 1, 2, 2], "edge", "float32")
CROP = case([6, 50, 400], [0, 0, -1, -1, -3, 0])
WRAP = case([5, 4, 6, 20], [0, 0, 1, 1, 1, 2, 3, 1], "circular", "float32", A2)


def chip(base="Ascend950", cores=64, ub=253952):
    return {"base": base, "vector_cores": cores, "ub_bytes": ub}


TINY = chip(cores=2, ub=16384)
# One call for each kernel, by its key.
KERNELS = {
    30010: case([3, 9000], [1, 0, 5, 9000], soc=TINY),
    33010: case([3, 9000], [1, 0, 9000, 5], "edge", soc=TINY),
    31010: case([3, 3000], [2, 1, 1500, 2999], "reflect", soc=TINY),
    30021: case([3, 70, 101], [1, 0, 50, 2, 3, 4], soc=TINY),
    33021: case([3, 70, 101], [1, 0, 50, 2, 3, 4], "edge", soc=TINY),
    31021: case([3, 70, 131], [1, 2, 50, 2, 3, 4], "reflect", "int8", chip(cores=2, ub=32768)),
    30022: case([3, 700, 9], [1, 0, 500, 2, 3, 4], soc=TINY),
    33022: case([3, 700, 9], [1, 0, 500, 2, 3, 4], "edge", soc=TINY),
    31032: case([40, 12, 9], [9, 39, 5, 2, 3, 4], "reflect", soc=TINY),
    30023: case([2000, 3], [500, 0, 0, 13], soc=TINY),
    10100: CROP | {"soc": TINY},
    10101: case([3, 9000], [0, 0, -1, -7], "edge", soc=TINY),
    10150: case([300, 90], [-1, 0, -1, -7], "reflect", soc=TINY),
    10102: case([3, 700, 40], [0, -1, -1, 0, -30, -7], soc=TINY),
    10103: case([20], [-1, -1]),
    10300: case([3000, 9], [-1, 0, -1, -2], soc=TINY),
    10301: case([5000, 71], [-1, 0, -1, -2], soc=TINY),
    10400: case([1001, 30], [0, 0, 0, -2]),
    21000: case([9, 900], [1, -2, -1, 7], "reflect"),
    341: WRAP | {"soc": chip(A2, 2, 196608)},
    322: case([2, 3, 300, 200], [0, 0, 2, -1, 9, 3, 7, 5], "circular", soc=A2),
    221: case([70, 9, 20], [0, 0, -1, 2, -3, 0], "circular", soc=A2),
    242: case([3, 3000, 9], [0, 0, 0, 0, 2, -1], "circular", "float32", A2),
}


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (case([256] * 3, 1), (30021, 1, 120, 774, 13, 65280, 544)),
        (case([8, 64, 56, 56], HW), (30032, 0, 9, 57, 1, 60576, 60832)),
        (case([8, 64, 56, 56], HW, "reflect", "float32"), (31031, 0, 2, 256, 4, 29696, 256)),
        (case([1, 3, 224, 224], [0] * 4 + [3] * 4), (30021, 1, 13, 54, 1, 65280, 480)),
        (case([4, 10**5], [0, 0, 8, 8], "edge", "float32"), (33010, 1, 7694, 52, 1, 65536, 256)),
    ],
)
def test_worked_examples(call, expected):
    tiling = npu_ops.plan(call).tiling
    names = ("ubAxis", "ubFactor", "ubTotalCount", "ubPerCount", "outTileSize", "additionTileSize")
    assert (tiling.key, *map(tiling.data.get, names)) == expected
    assert tiling.fidelity == "vendor"


@pytest.mark.parametrize(
    ("call", "template", "key"),
    [
        (case([4094], [1, 1]), "simt", 20000),
        (case([4095], [1, 1]), "huge_width", 30010),
        (case([9000], [-9000, 0]), "slice", 10200),
        (case([2**30], [-1, 1], "reflect"), "simt", 21001),
        (case([2**30], [-1, 1], "edge"), "simt", 23000),
        (case([9] * 4, 1, "edge"), "simt", 23000),
        (case([9] * 4, [0, 0] + [1] * 6, "edge"), "gather", 33042),
        (case([1, 9000], [1, -1, 1, 1], "edge"), "huge_width", 33010),
        (case([0, 9000], [1, 1, 0, 0]), "huge_width", 30010),
        (case([2, 9000], [0, 0, 1, 1], "reflect", entry="aclnn"), "huge_width", 31010),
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
    for core, first, slots in ((0, 0, None), (0, 0, 1), (plan.tiling.working_cores - 1, 1, None)):
        assert not hazards(plan.tiling.program(core, first, 7, slots))
    return plan


@pytest.mark.parametrize("key", KERNELS)
def test_every_kernel_holds(key):
    plan = check_tiles(KERNELS[key])
    assert (plan.tiling.key, plan.tiling.fidelity) == (key, "vendor")
    assert plan.tiling.derivations.keys() == plan.tiling.data.keys()
    again = npu_ops.plan(KERNELS[key] | {"tiling": dict(plan.tiling.data)})
    assert again.ok
    assert (again.tiling.key, again.tiling.counts) == (key, plan.tiling.counts)
    assert again.tiling.allocations == plan.tiling.allocations


@pytest.mark.parametrize("key", [key for key in KERNELS if key != 21000])
def test_the_steps_store_each_element_once(key, monkeypatch):
    monkeypatch.setattr("npu_ops.ops.pad.tiling.circular_steps.SHOWN", 10**6)
    plan = npu_ops.plan(KERNELS[key])
    stores = np.zeros(plan.output.shape, int)
    for core, count in enumerate(plan.tiling.counts):
        for step in plan.tiling.program(core, 0, count).steps:
            for access in step.accesses:
                for box in access.region if (step.pipe, access.tensor) == ("MTE3", "y") else ():
                    stores[slices(box)] += 1
    assert (stores == 1).all()


@st.composite
def tiled_calls(draw, elements):
    shape, paddings, mode = draw(calls(elements, crops=draw(st.booleans())))
    if draw(st.integers(0, 3)) == 0:
        paddings = [-min(abs(pad), shape[at // 2] // 3) for at, pad in enumerate(paddings)]
    base = A2 if mode == "circular" else draw(st.sampled_from(["Ascend950"] * 3 + [A2, "310P3"]))
    cores, ub = draw(st.sampled_from([1, 3, 64])), draw(st.sampled_from([16384, 40000, 196608]))
    dtypes = ["int8", "float16", "float32"] + ["float4_e2m1fn"] * (mode == "constant")
    dtype, entry = draw(st.sampled_from(dtypes)), draw(st.sampled_from(["operator", "aclnn"]))
    call = case(shape, paddings, mode, dtype, chip(base, cores, ub), value=1, entry=entry)
    assume(npu_ops.plan(call).tiling)
    return call


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(tiled_calls(40_000))
def test_tiles_hold(call):
    plan = check_tiles(call)
    over = reserved_bytes(plan.tiling.allocations).get("UB", 0) > call["soc"]["ub_bytes"]
    assert over == any(finding.id == "overflow" for finding in plan.findings)
    if plan.tiling.template == "slice" or plan.launches[1:]:
        return  # these stage more than y shows
    shape = call["x"]["shape"]
    numbered = np.arange(np.prod(shape)).reshape(shape)
    sources = naive_pad(numbered, call["paddings"], call["mode"], -1)
    for tile in invariants.all_tiles(plan)[:10]:
        shown = {source for box in tile.output for source in sources[slices(box)].flat} - {-1}
        assert size(tile.inputs["x"]) == len(shown)


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(tiled_calls(300), st.integers(0, 3), st.integers(1, 9))
def test_the_users_cut_holds(call, inner, factor):
    data = npu_ops.plan(call).tiling.data
    assume("ubFactor" in data)
    mine = {"ubFactor": factor}
    if "dimNum" in data:
        mine["ubAxis"] = max(data["dimNum"] - 1 - inner, 0)
    plan = check_tiles(call | {"soc": call["soc"] | {"ub_bytes": 2**24}, "tiling": mine})
    assert plan.tiling.data.get("ubFactor", factor) == factor


@pytest.mark.parametrize("soc", [A2, "Ascend310P3"])
@pytest.mark.parametrize("pads", [[0, 0, 2, 1, 2, 2], [0, 0, 1, -1, 2, 2], [0, 0, -1, 0, 0, -1]])
@pytest.mark.parametrize("entry", ["operator", "aclnn"])
def test_a_chip_with_no_public_tiler_gets_a_model_that_goes_through_ub(soc, pads, entry):
    tiling = check_tiles(case([1, 3, 4], pads, "reflect", soc=soc, entry=entry)).tiling
    assert (tiling.template, tiling.fidelity, tiling.key) == ("row_tiles", "model", None)
    assert {step.pipe for step in tiling.program(0, 0, 1).steps} == {"MTE2", "V", "MTE3"}


def test_aclnn_tiles_the_tensor_that_it_crops_afterwards():
    plan = check_tiles(case([90, 200], [-50, 2, 3, -4], entry="aclnn"))
    assert plan.tiling.data["outShape"] == [92, 203]
    assert (plan.output.shape, plan.tiling.template) == ((42, 199), "normal_width")


def f32(shape, paddings, mode="constant", soc="Ascend950"):
    return case(shape, paddings, mode, "float32", soc)


@pytest.mark.parametrize(
    ("call", "finding", "tiled", "words"),
    [
        (f32([495, 31], [0, 0, 1, 0]), "overflow", True, "254,208 of 253,952"),
        (f32([496, 31], [0, 0, 1, 0], "edge"), "overflow", True, "512 bytes lie outside"),
        (KERNELS[10300], "overflow", True, "idxBuf runs past"),
        (case([2, 3], [1, 1, 0, 0], dtype="float4_e2m1fn"), "odd_fp4", False, "too few bytes"),
        (case([2, 3], [0, 0, 1, 1], dtype="float4_e2m1fn"), "odd_fp4", False, "refuses"),
        (f32([2, 2048], [0, 0, 0, 1], soc=chip(cores=1, ub=49152)), "short_pieces", True, "512"),
        (case([2**32, 20000], [0, 0, 0, 1]), "count_overflow", False, "as 0."),
        (f32([4097], [0, 1], soc=chip(ub=512)), "ub_too_small", False, "512 bytes"),
        (f32([4097], [0, -1], soc=chip(ub=8192)), "ub_too_small", False, "divides by zero"),
        (f32([2, 3068, 3], [0] * 4 + [-1, 1], "circular", A2), "short_workspace", True, "is 0,"),
        (f32([2, 3068, 3], [0] * 4 + [-1, 0], "circular", A2), "short_workspace", True, "-3,068"),
        (f32([0, 4, 4], [0, 0, 1, 1, 1, 1], "circular", A2), "circular_empty", False, "0 as 1"),
        (f32([1, 12289], [1, 0, 0, 12289], "circular", A2), "circular_row", False, "98,312"),
        (WRAP | {"soc": chip(A2, 4, 65536)}, "overflow", True, "131,072 more"),
        (WRAP | {"soc": chip(A2, 0)}, "no_cores", False, "0 vector cores"),
    ],
)
def test_the_vendors_defects_are_warnings(call, finding, tiled, words):
    plan = npu_ops.plan(call)
    (found,) = [each for each in plan.findings if each.id == finding]
    assert (found.severity, bool(plan.tiling), plan.ok) == ("warning", tiled, True)
    assert words in found.message


def test_circular_pads_256_bytes_are_only_a_note():
    assert {finding.severity for finding in npu_ops.plan(WRAP).findings} == {"note"}


def test_a_field_of_the_released_model_is_set_aside():
    for call, stored in (
        (case([4], [1, 1]), {"threadNum": 512}),
        (CROP, {"ubAxis": 1, "dimNum": 3}),
        (WRAP, {"ubAxis": 1, "ubFactor": 2}),
    ):
        plan = npu_ops.plan(call | {"tiling": stored})
        assert (plan.findings[0].id, plan.tiling.fidelity) == ("unused_field", "vendor")


@pytest.mark.parametrize(
    ("call", "tiling", "finding"),
    [
        (CROP, {"blockDim": 7}, "gap"),
        (CROP, {"blkFactor": 10, "blkTailFactor": 9}, "overlap"),
        (CROP, {"ubTailFactor": 3}, "bad_field"),
        (CROP, {"ubIndex": 0}, "bad_field"),
        (KERNELS[10101], {"ubFactor": 5000}, "overflow"),
        (KERNELS[10400], {"mainCoreNum": 0}, "gap"),
        (KERNELS[31010], {"outTileSize": 1024}, "overflow"),
        (KERNELS[31021], {"ubTotalCount": 2}, "gap"),
        (WRAP, {"tailTaskNum": 16}, "gap"),
        (WRAP, {"tailTaskNum": 3}, "bad_field"),
        (WRAP, {"perCoreTaskNum": 4}, "out_of_bounds"),
        (WRAP, {"workspaceLen": 100}, "overlap"),
        (ROWS, {"inShape": [1000]}, "bad_field"),
    ],
)
def test_faults_in_each_templates_fields(call, tiling, finding):
    plan = npu_ops.plan(call | {"tiling": tiling})
    assert (plan.findings[0].id, plan.findings[0].severity) == (finding, "error")
    assert npu_ops.plan(call | plan.findings[0].fix).ok
    if finding == "gap":
        (y,) = npu_ops.replay(plan.case)
        owners, _ = plan.tiling.tiles.owner(tuple(np.indices(y.shape)))
        assert ((owners < 0) == (invariants.write_counts(plan) == 0)).all()


@pytest.mark.parametrize(
    ("tiling", "finding", "words"),
    [
        ({"ubFactor": 5, "ubTotalCount": 2}, "gap", "208 output elements at [10:12, 0:104]"),
        ({"ubFactor": 1, "ubPerCount": 2, "blockDim": 5}, "gap", "tiles 10..11"),
        ({"ubFactor": 5, "ubTotalCount": 4}, "out_of_bounds", "1 tile past the end"),
        ({"ubFactor": 400}, "overflow", "ubFactor = 304"),
        ({"ubFactor": 5, "outTileSize": 1024}, "overflow", "2496 of 1440"),
        ({"additionTileSize": 253952}, "overflow", "inQueue"),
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


def test_a_trillion_elements_are_reached_by_arithmetic():
    plan = npu_ops.plan(case([10**4] * 3, 1, "reflect"))
    core, iteration = plan.owner([-2, -2, -2])
    assert (core, iteration) == (63, plan.tiling.counts[63] - 1)
    assert plan.occupancy(core, iteration)["inQueue"]["useful"] > 0


def test_an_error_in_a_tiling_of_the_first_release_says_what_changed():
    x = {"shape": [8, 64, 56, 112], "dtype": "float16"}
    call = {"op": "pad", "soc": "950", "x": x, "paddings": [0, 0, 0, 0, 1, 1, 1, 1]}
    first = {"ubAxis": 1, "ubFactor": 58, "outTileSize": 14848, "additionTileSize": 0}
    (found,) = npu_ops.plan(call | {"tiling": first}).findings
    assert found.severity == "error" and "Version 0.1.0" in found.message
    assert npu_ops.plan(call | found.fix).findings == ()

    crop = call | {"paddings": [0, 0, 0, 0, -1, -1, -1, -1], "tiling": {"blkTailFactor": 1}}
    plan = npu_ops.plan(crop)
    assert not plan.ok and not any("0.1.0" in each.message for each in plan.findings)


def test_a_buffer_that_overflows_ub_is_cut_to_the_largest_that_fits():
    x = {"shape": [1, 124436, 20], "dtype": "float16"}
    call = {"op": "pad", "x": x, "paddings": [0, 0, 0, 0, 1034, 41], "mode": "edge"}
    (found,) = npu_ops.plan(call | {"tiling": {"outTileSize": 128064}}).findings
    assert found.fix == {"tiling": {"outTileSize": 196352 // 2}}
