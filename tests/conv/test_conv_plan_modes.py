"""The 950's templates and the 910B's other modes, against brute force and the written-out rules."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import npu_ops
from npu_ops import planning
from npu_ops.core.boxes import slices
from npu_ops.ops.conv.traffic import traffic
from tests import invariants
from tests.conv.conv_cases import conv3d, moded_case, quant, tensor, whole_numbers

ON_950 = {"soc": "Ascend950"}
ONE_950 = {"soc": {"base": "Ascend950", "cube_cores": 1}}
# A flow of the traffic, by the buffer that its steps write.
WRITTEN = {"A tile": "input", "B tile": "weight", "bias table": "bias"}


def ids(plan):
    return [finding.id for finding in plan.findings]


def programs(plan):
    return [plan.tiling.program(core, 0, tiles) for core, tiles in enumerate(plan.tiling.counts)]


def traits(plan):
    nest = plan.tiling.tiles.nest
    flags = ("piece", "short", "keeps_l0", "stacked", "weight_per_item")
    found = {
        plan.case.route,
        nest.staging,
        nest.weight_via_ub,
        *(f for f in flags if getattr(nest, f)),
    }
    return found | {(plan.case.soc.family, plan.tiling.template), "items" * (nest.items > 1)}


def assert_traffic_is_the_sum_over_steps(plan):
    found, moved, multiplies = traffic(plan), Counter(), 0
    nest = plan.tiling.tiles.nest
    for program in programs(plan):
        for step in program.steps:
            seeds = "ones" in step.label
            multiplies += step.work.elements * step.repeats * (step.pipe == "M" and not seeds)
            for access in (a for a in step.accesses if a.mode == "write" and not seeds):
                memory = program.buffers[access.buffer].memory
                if access.buffer in WRITTEN:
                    moved[WRITTEN[access.buffer], memory] += access.size * step.repeats
                elif access.tensor and memory == "L1":
                    padded = nest.blocked and access.tensor in ("x", "weight")
                    size = access.size if padded else access.useful
                    moved[access.tensor.replace("x", "input"), memory] += size * step.repeats
    flows = {(flow.what, flow.target): flow.bytes for flow in found.flows}
    for key, size in moved.items():
        # In a folded K loop one step stands for others; packs' and pieces' zeros are not counted.
        alike = nest.k_steps <= 8 and nest.cube.pack_groups == 1
        if key not in (("input", "L1"), ("weight", "L1")) or (alike and not nest.piece):
            assert flows[key] == size, key
    assert found.multiplies == multiplies
    needed = np.prod(plan.outputs[0].shape) * plan.case.geometry.terms
    assert found.multiplies * found.useful_share == pytest.approx(needed)


def assert_loads_bring_what_the_tile_stages(plan):
    """Where no load is folded away, the first tile's loads are all of its input and weight."""
    steps = plan.tiling.program(0, 0, 1).steps
    if plan.tiling.tiles.nest.k_steps <= 8 and not any("next tile" in s.label for s in steps):
        for name in ("x", "weight"):
            missing = np.zeros(plan.case.inputs[name].shape, bool)
            for box in plan.tiling.tiles.tile(0, 0).inputs[name]:
                missing[slices(box)] = name == "weight" or not plan.tiling.tiles.nest.piece
            loads = (a for step in steps for a in step.accesses if a.tensor == name)
            for box in (box for access in loads for box in access.region):
                missing[slices(box)] = False
            assert not missing.any(), name


def assert_invariants(case):
    """Return the traits of a case that is small enough to be checked."""
    plan = npu_ops.plan(case)
    if not plan.tiling or sum(plan.tiling.counts) > 60:
        return set()
    invariants.assert_tiles_cover_once(plan)
    invariants.assert_replay_equals_run(case, **whole_numbers(case))
    invariants.assert_steps_are_sound(plan)
    assert_traffic_is_the_sum_over_steps(plan)
    assert_loads_bring_what_the_tile_stages(plan)
    return traits(plan)


def test_the_invariants_hold_on_every_template_and_route():
    seen = set().union(*(assert_invariants(moded_case(seed)) for seed in range(160)))
    assert seen >= {
        *product(["950"], ("m_mode", "hw_mode", "basic_block")),
        *product(["A2"], ("pointwise", "hw_mode")),
        *(
            "vector",
            "unfolded",
            "packs",
            "chunks",
            "items",
            "piece",
            "short",
            "keeps_l0",
            "stacked",
        ),
    }


def test_the_vendors_own_fields_typed_in_change_nothing():
    rng = np.random.default_rng(0)
    for case in map(moded_case, range(100)):
        if tiling := npu_ops.plan(case).tiling:
            given = {name: v for name, v in tiling.data.items() if rng.random() < 0.6}
            mine = npu_ops.plan(case | {"tiling": given}).tiling
            assert (mine.data, mine.key, mine.fidelity) == (tiling.data, tiling.key, "user")


def assert_own_tiling_is_judged(seed):
    """Whatever a user sets, the plan opens, and with no error it is a working tiling."""
    case, rng = moded_case(seed), np.random.default_rng(seed)
    if not (vendors := npu_ops.plan(case).tiling):
        return
    free = [name for name, rule in vendors.derivations.items() if rule != "from the case"]
    given = {
        str(name): int(rng.choice([0, 1, 2, 3, 16, 32, 48, 64, 2 * vendors.data[name]]))
        for name in rng.choice(free, rng.integers(1, 3))
    }
    plan = npu_ops.plan(case | {"tiling": given})
    assert not plan.error and (plan.tiling or "bad_field" in ids(plan)), given
    if plan.tiling and sum(plan.tiling.counts) <= 200:
        counts = invariants.write_counts(plan)
        cores, _ = plan.tiling.tiles.owner(tuple(np.indices(counts.shape)))
        assert np.array_equal(counts, cores >= 0) and ("gap" in ids(plan)) == (counts.min() == 0)
        assert traffic(plan).multiplies and plan.tiling.program(0, 0, 2).steps
        if plan.ok:
            invariants.assert_steps_are_sound(plan)
            invariants.assert_replay_equals_run(plan.case, **whole_numbers(case))


def test_any_own_tiling_is_judged():
    for seed in range(80):
        assert_own_tiling_is_judged(seed)


def cut(start, stop, step):
    return [(at, min(at + step, stop)) for at in range(start, stop, step)]


@pytest.mark.parametrize("order", [0, 1])
def test_hw_tiles_come_in_the_written_out_order_with_a_ragged_right_edge(order):
    sizes = {"hoL0": 2, "woL0": 16, "nL0": 16, "hoL1": 4, "woL1": 48, "nBL1": 32}
    chip = {"soc": ONE_950["soc"] | {"l1_bytes": 9000}, "tiling": sizes | {"iterateMNOrder": order}}
    plan = npu_ops.plan(conv3d([2, 16, 2, 7, 185], [40, 16, 1, 1, 1], **chip))
    columns = [*cut(0, 144, 48), (144, 176), (176, 185)]
    m_blocks, n_blocks = list(product(cut(0, 7, 4), columns)), cut(0, 40, 32)

    def m_tiles(block):
        return list(product(cut(*block[0], 2), cut(*block[1], 16)))

    if order:
        blocks = product(range(2), range(2), m_blocks, n_blocks)
        want = [(i, d, n, *m) for i, d, a, b in blocks for m in m_tiles(a) for n in cut(*b, 16)]
    else:
        blocks = product(n_blocks, range(2), range(2), m_blocks)
        want = [(i, d, n, *m) for b, i, d, a in blocks for n in cut(*b, 16) for m in m_tiles(a)]
    assert [(t.box[0][0], t.box[2][0], *t.box[3:]) for t in invariants.all_tiles(plan)] == want
    loads = Counter(step.label for step in programs(plan)[0].steps)
    assert (loads["load input"], loads["load weight"]) == ((40, 80) if order else (80, 2))
    invariants.assert_tiles_cover_once(plan)


@pytest.mark.parametrize(
    ("case", "fastest"),
    [
        (conv3d([1, 8, 2, 4, 8], [32, 8, 1, 1, 1]), "hoDim nDim doDim"),
        (conv3d([1, 8, 2, 4, 8], [32, 8, 1, 1, 1], "int8"), "nDim hoDim doDim"),
        (conv3d([1, 32, 2, 4, 8], [64, 16, 1, 1, 1], groups=2), "hoDim doDim nDim"),
    ],
)
def test_each_950_kernel_numbers_its_cores_in_its_own_order(case, fastest):
    split = {"batchDim": 1, "groupDim": 1, "doDim": 2, "nDim": 2, "hoDim": 2}
    plan = npu_ops.plan(case | ON_950 | {"tiling": split})
    second = {"hoDim": (0, 0, 0, 2, 0), "nDim": (0, 16, 0, 0, 0), "doDim": (0, 0, 1, 0, 0)}
    assert [plan.owner(second[name])[0] for name in fastest.split()] == [1, 2, 4]


def test_a_core_past_the_channels_of_a_short_last_pack_skips_it():
    split = {"tiling": {"groupDim": 2, "nDim": 2, "mDim": 1}}
    plan = npu_ops.plan(conv3d([1, 20, 1, 4, 4], [40, 4, 1, 1, 1], groups=5) | split)
    assert plan.tiling.counts == (1, 1, 1, 0)
    assert "multiply 16 x 16 x 16" in [step.label for step in plan.tiling.program(2, 0, 1).steps]


def fixpipe(x, weight, **more):
    return quant(x, weight, bias=None, **more)


def bare(x, weight, dtype="float16", **more):
    return conv3d(x, weight, dtype, dtype == "int8", **ON_950 | more)


def toy(base="Ascend950", **figures):
    return {"base": base, **figures}


G3 = {"groups": 28, "padding": [0, 4, 4, 1, 2, 0], "dilation": [2, 1, 1]}
DEFECTS = [
    ("step_past_load", bare([1, 1, 2, 32, 32], [1, 1, 2, 32, 32]), "kL0 is 2,048"),
    (
        "k_cut_short",
        fixpipe([32, 24, 1, 34, 2377], [9, 24, 1, 19, 12], stride=[1, 15, 55]),
        "96 of",
    ),
    (
        "ub_overrun",
        bare([32, 7, 1, 241, 100921], [419, 7, 1, 17, 1], "int8", stride=[1, 14, 60]),
        "nL0 = 48",
    ),
    ("scale_copy_wraps", fixpipe([32, 1, 1, 1, 32768], [8192, 1, 1, 1, 1]), "65,536 bytes"),
    ("input_reloaded", fixpipe([1, 1, 5, 18, 23], [1, 1, 5, 18, 23]), "66,240"),
    (
        "load_too_long",
        bare([1, 32, 2, 33, 32768], [1, 32, 2, 33, 33], stride=[1, 1, 63], soc=toy(l1_bytes=2**29)),
        "69,696",
    ),
    (
        "overflow",
        quant([2, 32, 4, 1, 19], [88, 4, 3, 1, 1], groups=8, soc=toy(l1_bytes=8192, cube_cores=2)),
        "L1",
    ),
    ("no_kernel_for_key", bare([1, 1, 1, 3, 40], [1, 1, 1, 3, 1], soc=toy(l1_bytes=1024)), "key"),
    ("idle_cores", bare([33, 1, 1, 1, 1], [1, 1, 1, 1, 1]), "17 of 32"),
    ("split_unsure", bare([1, 1, 1, 32, 32], [1, 1, 1, 32, 32]), "byte"),
    ("tiler_refuses", quant([11, 1, 3, 2727], [32, 1, 1, 1], stride=[1, 3]), "crashes"),
    ("stacked_plane_split", quant([129, 1, 3, 1], [17, 1, 1, 1]), "hoDim = 10"),
    (
        "pack_cut_short",
        quant([1, 70, 5, 1595], [2, 35, 3, 3], groups=2, stride=4, padding=1),
        "864",
    ),
    ("overflow", quant([50, 96, 49, 53], [416, 3, 1, 1], groups=32, stride=12), "L1"),
    (
        "offset_x_dropped",
        quant([1, 4, 8, 8], [6, 4, 3, 3], stride=64, padding=1, offset_x=3),
        "= 3",
    ),
    (
        "slow_path_missed",
        quant([1, 1, 1, 600], [1, 1, 1, 4], dilation=[1, 171], padding=[1, 0, 0, 0]),
        "514",
    ),
    ("no_kernel_for_key", quant([1, 2, 1, 1], [2, 1, 1, 1], groups=2, stride=64), "key 17"),
    (
        "load_too_long",
        quant([31, 1808, 3, 1], [80, 904, 15, 12], groups=2, stride=50, padding=6),
        "80,640",
    ),
    ("overflow", conv3d([1, 1, 1, 1, 1], [8336, 1, 1, 1, 1], "float32", False), "L1"),
    (
        "last_pack_steps",
        conv3d(
            [6, 84, 1, 90, 1],
            [84, 3, 3, 2, 1],
            "float32",
            soc=toy("Ascend910B1", l1_bytes=28099, cube_cores=20),
            **G3,
        ),
        "loads 80 columns",
    ),
    ("groups_unscaled", conv3d([1, 32, 1, 4, 4], [32, 16, 1, 1, 1], "int8", groups=2), "2 groups"),
]


@pytest.mark.parametrize(("finding", "case", "words"), DEFECTS, ids=[row[0] for row in DEFECTS])
def test_a_defect_of_the_vendors_is_a_warning_with_its_figures(finding, case, words):
    plan = npu_ops.plan(case)
    (found,) = (each for each in plan.findings if each.id == finding)
    assert plan.ok and words in found.message
    assert not (finding == "no_kernel_for_key" and plan.served)
    if plan.tiling:
        invariants.assert_steps_are_sound(plan)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (conv3d([1, 16, 1, 1, 16377], [16, 16, 1, 1, 1], bias=False), "524,064 bytes"),
        (conv3d([1, 16, 1, 3, 9000], [16, 8, 1, 3, 3], groups=2), "no HW mode"),
        (
            bare([1, 1, 1, 907, 18], [257, 1, 1, 4, 1], stride=[1, 58, 18], dilation=[1, 12, 1]),
            "asks for two",
        ),
        (bare([1, 1, 1, 1, 10**6 + 1], [1, 1, 1, 1, 1]), "is 1,000,001"),
        (bare([1, 1, 1, 1, 1], [1, 1, 1, 1, 1], soc=toy(l0a_bytes=512)), "has 512 bytes"),
    ],
)
def test_a_tilers_refusal_gives_the_figure_that_is_wrong(case, words):
    plan = npu_ops.plan(case)
    assert plan.error == "GRAPH_FAILED" and words in plan.message


def test_a_stored_910b_tiling_on_a_950_opens_and_names_the_fields_that_are_gone():
    plan = npu_ops.plan(quant([8, 64, 14, 14], [64, 64, 3, 3], tiling={"mL0": 32, "nL0": 32}))
    (found,) = (each for each in plan.findings if each.id == "unused_field")
    assert plan.ok and plan.tiling.data["nL0"] == 32 and "mL0" in found.message
    zeros = {"tiling": {"mL0": 0, "woL0": 0, "groupOpt": 0}}
    assert "unused_field" not in ids(npu_ops.plan(plan.case.to_dict() | zeros))


@pytest.mark.parametrize("soc, kernel", [("Ascend950", 3), ("Ascend910B1", 1)])
def test_a_stored_bypass_says_what_changed_and_its_fix_keeps_the_rest(soc, kernel):
    case = conv3d([1, 32, 4, 8, 8], [32, 32, kernel, kernel, kernel], soc=soc)
    case["tiling"] = {"nL0": 16, "kBL1": 0, "nBL1": 0, "bl1BypassFlag": 1}
    (found,) = npu_ops.plan(case).findings
    assert found.id == "bad_field" and "0.1.0" in found.message
    assert found.fix == {"tiling": {"nL0": 16}} and npu_ops.plan(case | found.fix).ok


API = conv3d([1, 16, 4, 8, 8], [32, 16, 3, 3, 3], "bfloat16", entry="aclnn")
API["bias"] = tensor([32], "bfloat16")
TRANSDATA = ["TransData of x to NDC1HWC0", "TransData of weight to FRACTAL_Z_3D"]


@pytest.mark.parametrize(
    ("changes", "kernel", "before", "after"),
    [
        ({}, "Conv3DV2", [*TRANSDATA, "Cast of bias to float32"], ["TransData of y to NCDHW"]),
        (ON_950, "Conv3DV2", [], []),
        (
            {"weight": tensor([32, 16, 1, 1, 1], "bfloat16")},
            "Conv3DV2",
            ["Cast of bias to float32"],
            [],
        ),
        ({"weight": tensor([32, 16, 4, 8, 8], "bfloat16"), "bias": None}, "BatchMatMulV2", [], []),
        (
            ON_950 | {"weight": tensor([32, 16, 3, 3, 3], "float32"), "bias": None},
            "Conv3DV2",
            ["Cast of x to float32"],
            ["Cast of y to bfloat16"],
        ),
    ],
)
def test_aclnn_shows_its_casts_and_layout_changes_around_one_kernel(changes, kernel, before, after):
    case = API | changes
    plan = npu_ops.plan(case)
    assert [launch.kernel for launch in plan.launches] == [kernel]
    assert plan.extra["steps_around"] == {"before": before, "after": after}
    twin = conv3d(case["x"]["shape"], case["weight"]["shape"], "float32", bool(case["bias"]))
    (y,), (exact,) = (
        npu_ops.replay(case, **whole_numbers(case)),
        npu_ops.run(twin, **whole_numbers(twin)),
    )
    assert y.tobytes() == exact.astype(y.dtype).tobytes()


def test_a_310p_refuses_bfloat16_through_aclnn_and_has_no_conv3dv2():
    on_310p = {"soc": "Ascend310P3"}
    assert npu_ops.plan(API | on_310p).error == "ACLNN_ERR_PARAM_INVALID"
    case = conv3d([1, 1, 2, 2, 2], [1, 1, 1, 1, 1], "float32", False, **on_310p)
    direct, api = npu_ops.plan(case), npu_ops.plan(case | {"entry": "aclnn"})
    assert (direct.tiling, ids(direct), api.launches[0].kernel) == (None, ["no_kernel"], "Conv3D")
    x, one = np.full((1, 1, 2, 2, 2), 2049, "f4"), np.ones((1,) * 5, "f4")
    assert (npu_ops.run(api.case, x=x, weight=one)[0] == 2048).all()


@pytest.mark.parametrize("items", [-1, 0, 2])
def test_a_wrong_inner_batch_in_hw_mode_is_a_finding_and_changes_no_tile(items):
    case = {
        "op": "quant_conv",
        "x": {"shape": [4, 32, 4, 2000], "dtype": "int8"},
        "weight": {"shape": [32, 32, 3, 3], "dtype": "int8"},
        "scale": {"shape": [32], "dtype": "uint64"},
    }
    right, wrong = npu_ops.plan(case), npu_ops.plan(case | {"tiling": {"innerBatch": items}})
    assert wrong.tiling.template == "hw_mode"
    assert (wrong.findings[0].id, wrong.findings[0].fix) == (
        "bad_field",
        {"tiling": {"innerBatch": 1}},
    )
    assert wrong.tiling.counts == right.tiling.counts
    assert wrong.tiling.program(0, 0, 2) == right.tiling.program(0, 0, 2)


def test_the_fixes_for_a_whole_pasted_tiling_plan_few_other_cases(monkeypatch):
    case = conv3d([2, 128, 10, 120, 160], [256, 128, 3, 3, 3])
    pasted = npu_ops.plan(case).to_dict()["tiling"]["data"] | {"kAL1": 3456, "nL0": 512}
    planned, unchecked = [], planning.unchecked
    monkeypatch.setattr(planning, "unchecked", lambda each: planned.append(each) or unchecked(each))
    errors = [f for f in npu_ops.plan(case | {"tiling": pasted}).findings if f.severity == "error"]
    assert errors and all(each.fix for each in errors)
    assert len(planned) == len(set(planned)) < len(pasted)
