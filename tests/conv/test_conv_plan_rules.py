"""Checks, routes and the user's own tiling. The recorded cases hold the tiler itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.ops.conv.a2 import fields
from npu_ops.ops.conv.candidates import divisors
from tests import invariants
from tests.conv.conv_cases import conv3d, quant, random_case, seeds, tensor, whole_numbers

FLAT = quant([1, 4, 8, 8], [6, 4, 3, 3])
DEEP = quant([1, 4, 3, 8, 8], [6, 4, 3, 3, 3])
ON_910B = quant([1, 4, 3, 8, 8], [6, 4, 3, 3, 3], "float32", "float32", soc="Ascend910B1")
LAYER = conv3d([2, 64, 4, 20, 20], [64, 64, 3, 3, 3], padding=1)


def ids(plan):
    return [finding.id for finding in plan.findings]


@pytest.mark.parametrize(
    ("case", "status", "words"),
    [
        (
            ON_910B | {"bias": None, "groups": 0},
            "PARAM_NULLPTR",
            "Only the Ascend950 needs no bias",
        ),
        (FLAT | {"stride": None}, "PARAM_NULLPTR", "stride"),
        (FLAT | {"stride": [2]}, "PARAM_INVALID", "2 entries"),
        (FLAT | {"out_dtype": "int8"}, "PARAM_INVALID", '"entry": "operator"'),
        (FLAT | {"enable_relu0": True}, "PARAM_INVALID", '"entry": "operator"'),
        (FLAT | {"pad_mode": "same"}, "PARAM_INVALID", "SAME_LOWER"),
        (FLAT | {"round_mode": "rint\n"}, "PARAM_INVALID", "underscores"),
        (FLAT | {"dilation": 4}, "PARAM_INVALID", "On H the dilated kernel spans 9"),
        (FLAT | {"dilation": 4, "stride": 2}, "INNER", "the padded input has only 8"),
        (FLAT | {"scale": tensor([6], "float32")}, "INNER", "pack_scale"),
        (ON_910B | {"pad_mode": "SAME", "stride": 2}, "PARAM_INVALID", "both sides"),
    ],
)
def test_a_refusal_says_what_would_be_accepted(case, status, words):
    plan = npu_ops.plan(case)
    assert plan.error == f"ACLNN_ERR_{status}" and words in plan.message


@pytest.mark.parametrize(
    ("mode", "pads", "out"),
    [
        ("SAME", [0, 1], 4),
        ("SAME_UPPER", [0, 1], 4),
        ("SAME_LOWER", [1, 0], 4),
        ("VALID", [0, 0], 3),
    ],
)
def test_pad_modes_fill_in_the_padding(mode, pads, out):
    plan = npu_ops.plan(FLAT | {"pad_mode": mode, "stride": 2, "padding": 7})
    assert (plan.launches[0].attrs["pads"], plan.outputs[0].shape[2:]) == (pads * 2, (out, out))


def test_round_mode_follows_the_output_unless_it_is_null():
    case = quant([1, 4, 8, 8], [6, 4, 3, 3], bias=None, dtype="hifloat8", out_dtype="hifloat8")
    assert npu_ops.plan(case).launches[0].attrs["round_mode"] == "round"
    assert npu_ops.plan(case | {"round_mode": None}).error == "ACLNN_ERR_PARAM_INVALID"


def test_the_operator_entry_reaches_relu_and_int8():
    case = FLAT | {"entry": "operator", "enable_relu0": True, "out_dtype": "int8"}
    plan = npu_ops.plan(case)
    assert plan.launches[0].attrs["enable_relu0"] and plan.outputs[0].dtype == "int8"
    invariants.assert_replay_equals_run(case)


@pytest.mark.parametrize(
    ("case", "has_values"),
    [
        (FLAT | {"bias": tensor([6], "float32")}, False),
        (DEEP | {"scale": tensor([6], "float32")}, False),
        (quant([1, 4, 3, 8, 8], [6, 4, 3, 3, 3], "float32", None, "hifloat8"), False),
        (DEEP | {"stride": [1, 64, 1]}, True),
        (ON_910B | {"padding": [0, 256, 0]}, True),
        (FLAT | {"stride": 10**6 + 1}, True),
    ],
)
def test_what_only_the_tiler_refuses_is_a_warning_with_a_way_on(case, has_values):
    plan = npu_ops.plan(case)
    assert plan.ok and ids(plan) == ["tiler_refuses"] and plan.tiling is None
    assert bool(plan.why_no_values) != has_values
    assert npu_ops.planning.nearest_with_buffers(plan).tiling


@pytest.mark.parametrize(
    ("case", "finding", "calm"),
    [
        (ON_910B | {"offset_x": 3}, "offset_x_dropped", {"offset_x": 0}),
        (DEEP | {"offset_x": -2, "padding": 1}, "border_pattern", {"offset_x": -1}),
        (FLAT | {"offset_x": -2, "padding": 3}, "border_pattern", {"padding": 2}),
        (FLAT | {"stride": 64}, "slow_path", {"stride": 63}),
    ],
)
def test_surprises_are_findings(case, finding, calm):
    assert finding in ids(npu_ops.plan(case))
    assert finding not in ids(npu_ops.plan(case | calm))


def test_groups_are_packed_until_they_fill_the_cubes_blocks():
    tiling = npu_ops.plan(conv3d([1, 144, 1, 4, 4], [72, 4, 1, 3, 3], groups=36)).tiling
    packing = [tiling.data[name] for name in ("groupOpt", "cinOpt", "coutOpt", "groupDim")]
    assert packing == [5, 32, 16, 5] and tiling.key & 8 and tiling.block_dim == 5


def test_the_library_ignores_the_batch_and_the_bias_shape_but_values_do_not():
    share = {"single_core": {"co": 8, "do": 1, "m": 9}, "bias": tensor([3], "float16")}
    plan = npu_ops.plan(conv3d([0, 8, 3, 8, 8], [8, 8, 3, 3, 3]) | share)
    assert plan.tiling.data["mL0"] == 16 and "unchecked_shape" in ids(plan)
    with pytest.raises(npu_ops.Refused):
        npu_ops.run(plan.case)


def test_divisors_of_small_prime_and_semiprime_numbers():
    for number in (*range(1, 200), 1369, 41 * 43, 41**3, 3215031751):
        assert list(divisors(number)) == sorted(
            {f for d in range(1, int(number**0.5) + 1) if number % d == 0 for f in (d, number // d)}
        )
    assert divisors(2**61 - 1) == (1, 2**61 - 1)
    assert divisors(1000003 * 998244353)[1:3] == (1000003, 998244353)


@settings(max_examples=30)
@given(seeds, st.randoms())
def test_the_vendors_own_fields_typed_in_change_nothing(seed, random):
    case = random_case(seed)
    data = npu_ops.plan(case).tiling.data
    plan = npu_ops.plan(case | {"tiling": dict(random.sample(sorted(data.items()), 30))})
    assert plan.ok and plan.tiling.data == data and plan.tiling.fidelity == "user"


def test_later_fields_follow_a_given_one():
    plan = npu_ops.plan(LAYER | {"tiling": {"mL0": 32, "nL0": 16, "kL0": 32, "mDim": 4}})
    data = plan.tiling.data
    assert plan.ok and data["singleCoreM"] == 100 and data["nL0xk0"] == 256
    assert data["kAL1"] % 32 == data["kBL1"] % 32 == 0 and plan.tiling.block_dim <= 24


@pytest.mark.parametrize(
    ("tiling", "finding", "fix"),
    [
        ({"mDim": 2, "singleCoreM": 192}, "gap", {"singleCoreM": 200}),
        ({"nDim": 2, "singleCoreCo": 16}, "gap", {"singleCoreCo": 32}),
        ({"mL0": 100}, "bad_field", {"mL0": 96}),
        ({"kL0": 32, "kAL1": 144}, "bad_field", {"kAL1": 288}),
        ({"kAL1Tail": 5}, "bad_field", {}),
        ({"mL0": 0}, "bad_field", {}),
        ({"mL0": 256, "kL0": 144}, "overflow", {"kL0": 48}),
        ({"doDim": 3}, "idle_cores", {}),
    ],
)
def test_a_wrong_tiling_is_found_and_its_fix_clears_it(tiling, finding, fix):
    plan = npu_ops.plan(LAYER | {"tiling": tiling})
    (found,) = (each for each in plan.findings if each.id == finding)
    assert (found.fix["tiling"] or {}).items() >= fix.items()
    assert npu_ops.plan(LAYER | found.fix).ok


@pytest.mark.parametrize("tiling", [{"mDim": 2, "singleCoreM": 192}, {"kL0": 32, "kAL1": 144}])
def test_replay_shows_a_gap_or_a_skipped_load_as_poison(tiling):
    (y,) = npu_ops.replay(LAYER | {"tiling": tiling}, **whole_numbers(LAYER))
    assert np.isnan(y[:, :, 1, -1, -1]).all()


@settings(max_examples=40)
@given(
    seeds,
    st.dictionaries(
        st.sampled_from([*fields.CHOSEN, *fields.SPLIT, "singleCoreM", "singleCoreCo"]),
        st.sampled_from([-1, 0, 1, 2, 3, 16, 24, 32, 48, 144]),
        min_size=1,
        max_size=2,
    ),
)
def test_any_own_tiling_has_a_gap_exactly_when_brute_force_finds_one(seed, tiling):
    case = conv3d([2, 20, 3, 6, 7], [40, 20, 2, 2, 2], soc=random_case(seed, ["operator"])["soc"])
    if np.prod([tiling.get(name, 1) for name in fields.SPLIT]) > 4096:
        return
    plan = npu_ops.plan(case | {"tiling": tiling})
    if plan.tiling is None:
        assert ids(plan)[0] == "bad_field"
        return
    counts = invariants.write_counts(plan)
    cores, _ = plan.tiling.tiles.owner(tuple(np.indices(counts.shape)))
    assert np.array_equal(counts, cores >= 0) and ("gap" in ids(plan)) == (counts.min() == 0)
