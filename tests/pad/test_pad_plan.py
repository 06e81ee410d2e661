import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.core.dtypes import BITS
from npu_ops.ops.pad.remedies import to_ai_core
from npu_ops.planning import nearest_with_buffers
from tests.pad.pad_reference import MODES, case

A2, LEGACY = "Ascend910B1", "Ascend310P3"
NCHW, HW = [2, 3, 8, 8], [0, 0, 0, 0, 1, 1, 1, 1]


def ids(plan, severity):
    return [finding.id for finding in plan.findings if finding.severity == severity]


def launches(call):
    return [f"{launch.kernel} {launch.engine}" for launch in npu_ops.plan(call).launches]


@pytest.mark.parametrize(
    ("call", "warning", "has_values"),
    [
        (case([4], [1, 1], "REFLECT"), "unknown_mode", False),
        (case([4], [4, 0], "reflect"), "pad_limit", False),
        (case([4], [5, 0], "symmetric"), "pad_limit", False),
        (case([4], [-5, 3]), "pad_limit", False),
        (case([0], [1, 0], "edge"), "pad_limit", False),
        (case([3, 0], [0, 0, 0, 0], "reflect"), "pad_limit", False),
        (case([2, 4], [0, 0, 3, -2], "circular", soc=A2), "pad_limit", False),
        (case([2, 4], [0, 0, -2, -2], "circular", soc=A2), "pad_limit", False),
        (case([-1, 4], [0, 0, 1, 1]), "unknown_shape", False),
        (case([-2], [1, 1]), "unknown_shape", False),
        (case(NCHW, HW, "circular"), "circular_chip", True),
        (case(NCHW, HW, "circular", "int64", A2), "circular_dtype", True),
        (case([4], [1, 1], "circular", soc=A2), "circular_rank", True),
        (case(NCHW, [1] * 8, "circular", soc=A2), "circular_axes", True),
        (case([1, 49088], [0, 0, 1, 1], "circular", soc=A2), "circular_width", True),
        (
            case([4, 4], [0, 1, 0, 1], "circular", soc=A2, paddings_contiguous=False),
            "circular_layout",
            True,
        ),
        (case([4], [-1, 0], dtype="float8_e5m2"), "negative_pad", True),
        (case([4], [1, 1], dtype="float4_e2m1fn"), "odd_fp4", True),
        (case([9000], [1, 1], soc={"base": A2, "vector_cores": 0}), "no_cores", True),
        (case([9000], [1, 1], soc={"base": A2, "ub_bytes": 1000}), "ub_too_small", True),
    ],
)
def test_a_broken_limit_keeps_the_launch_and_loses_the_tiling(call, warning, has_values):
    plan = npu_ops.plan(call)
    assert (ids(plan, "warning"), len(plan.launches), plan.tiling) == ([warning], 1, None)
    assert plan.ok
    assert nearest_with_buffers(plan)
    if has_values:
        assert npu_ops.run(call)[0].shape == plan.outputs[0].shape
    else:
        with pytest.raises(npu_ops.Refused):
            npu_ops.run(call)


@pytest.mark.parametrize(
    "call",
    [
        case([4], [3, 3], "reflect"),
        case([4], [-4, 3]),
        case([0], [0, 0], "edge"),
        case([1, 49087], [0, 0, 1, 1], "circular", soc=A2),
        case([2, 4], [0, 0, 2, -2], "circular", soc=A2),
        case([3, 2], [1, 1, 0, 0], dtype="float4_e2m1fn"),
        case([4], [1, 1], dtype="int8", value=-128),
    ],
)
def test_a_call_at_the_limit_is_clean(call):
    plan = npu_ops.plan(call)
    assert not ids(plan, "warning")
    assert plan.tiling.fidelity == "vendor"


def test_circular_misreads_the_other_layout_without_noticing():
    call = case([4, 4, 4], [0, 1, 0, 1, 0, 1], "circular", soc=A2, paddings_contiguous=False)
    plan = npu_ops.plan(call)
    finding = plan.findings[0]
    assert "axis 1 should get (1, 0) and gets (0, 1)" in finding.message
    assert plan.tiling
    assert not ids(npu_ops.plan(call | finding.fix), "warning")
    assert (npu_ops.run(call | finding.fix)[0] == npu_ops.run(call)[0]).all()


@pytest.mark.parametrize(
    ("call", "finding"),
    [
        (case([4], [1, 1], "symmetric"), "symmetric_on_cpu"),
        (case([1, 1, 1, 1, 1, 4], [0] * 10 + [1, 1], "edge"), "rank_counts_ones"),
        (case([4], [1, 1], dtype="bfloat16", soc=LEGACY), "dtype_unchecked"),
        (
            case([4, 4], [0, 1, 2, 3], dtype="int64", soc=A2, paddings_contiguous=False),
            "cpu_layout_flag",
        ),
        (case([4], [1, 1], "edge", value=3), "value_unused"),
        (case([4], [1, 1], dtype="int8", value=0.5), "value_truncated"),
        (case([4], [1, 1], dtype="int8", value=128), "value_range"),
        (case([4], [1, 1], value=-1e9), "value_range"),
    ],
)
def test_traps_are_findings(call, finding):
    assert finding in [each.id for each in npu_ops.plan(call).findings]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (case(NCHW, HW, "reflect", "int64", A2), ["MirrorPad AI_CORE"]),
        (case(NCHW, HW, "reflect", "int8", A2), ["MirrorPad AI_CPU"]),
        (case(NCHW, HW, "reflect", "complex64", A2), ["PadV3 AI_CPU"]),
        (case(NCHW, HW, "constant", "bool", A2), ["PadV3 AI_CORE"]),
        (case(NCHW, HW, "edge", "bfloat16", LEGACY), ["PadV3 AI_CPU"]),
        (case(NCHW, HW, "circular", "int8", A2), ["CircularPad AI_CORE"]),
        (case([4, 4], [0, 0, 0, 0]), ["Copy AI_CORE"]),
        (case([], []), ["Copy AI_CORE"]),
        (case([0, 4], [1, 1, 0, 0]), ["Fill AI_CORE"]),
        (case([0, 4], [1, 1, 0, 0], dtype="float8_e5m2"), ["PadV3 AI_CORE"]),
        (case([4, 4], [0, 0, -1, 0]), ["StridedSlice AI_CORE"]),
        (case([4, 4], [1, 1, -1, 0]), ["PadV3 AI_CORE", *["StridedSlice AI_CORE"] * 2]),
        (case([0, 4], [0, 0, 1, 1]), []),
        (case([0, 3, 8, 8], HW, "reflect"), []),
    ],
)
def test_aclnn_picks_its_own_kernel(call, expected):
    call = call | {"entry": "aclnn"}
    assert launches(call) == expected
    assert npu_ops.replay(call)[0].tobytes() == npu_ops.run(call)[0].tobytes()


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        (case(NCHW, HW, "symmetric"), "aclnn.mode"),
        (case(NCHW, HW, dtype="bfloat16", soc=LEGACY), "aclnn.dtype"),
        (case(NCHW, HW, "edge", "bool", A2), "aclnn.dtype"),
        (case(NCHW, HW, "circular", "int64"), "aclnn.dtype"),
        (case([2] * 9, 1), "aclnn.rank"),
        (case([4, 4], 1, "edge"), "aclnn.rank"),
        (case([4, 4], [0, 0, 1, 1], "circular"), "aclnn.rank"),
        (case([2] * 6, [0] * 10 + [1, 1], "reflect"), "aclnn.rank"),
        (case([4], [-5, 2]), "aclnn.crop"),
        (case([4, 4], [1, 1, -2, -2]), "aclnn.empty_axis"),
        (case([4], [-1, 0], dtype="hifloat8"), "aclnn.negative"),
        (case([2, 4], [0, 0, 4, 0], "reflect"), "aclnn.reflect"),
        (case([2, 0, 8, 8], HW, "edge"), "aclnn.batch"),
    ],
)
def test_aclnn_refuses_what_the_operator_lets_through(call, rule):
    assert not npu_ops.plan(call).error
    plan = npu_ops.plan(call | {"entry": "aclnn"})
    assert (plan.error, plan.decisions[-1].id) == ("ACLNN_ERR_PARAM_INVALID", rule)


@pytest.mark.parametrize(
    ("call", "fact"),
    [
        (
            case([1, 2, 5], [0, 0, 0, 0, 1, 5], "reflect"),
            "Axis 2 has 5 elements, so a reflect pad can be at most 4; you gave 5",
        ),
        (case([4, 4], [1, 1]), "x has rank 2, so paddings needs 4 integers; you gave 2"),
        (case([4, 4], [0, 0, -3, -2]), "Axis 1 has extent 4, so the pads (-3, -2) leave it -1"),
        (case([4, 4], 1, "edge"), "x has rank 2 and pads on the axes [0, 1]. "),
        (case([4], 1, "{x}"), "aclnn has no mode '{x}'"),
    ],
)
def test_a_refusal_states_the_fact(call, fact):
    assert npu_ops.plan(call | {"entry": "aclnn"}).message.startswith(fact)


@pytest.mark.parametrize("value", [0, 1, -1, 0.5, 200, 257, 0.1, float("inf")])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "bool", "bfloat16", "float8_e8m0fnu"])
def test_a_cast_is_called_exact_only_if_the_constant_survives(dtype, value):
    call = case([4], [1, 1], dtype=dtype, soc=LEGACY, value=value)
    (cast,) = [r for r in to_ai_core(npu_ops.parse_case(call)) if r.words.startswith("Cast")]
    same = float(npu_ops.run(call)[0][0]) == float(npu_ops.run(call | cast.changes)[0][0])
    assert same or not cast.exact
    assert cast.exact or value != 1


def test_the_summary_says_when_the_entries_differ():
    call = case(NCHW, HW, "reflect", "int32", A2)
    assert "MirrorPad on AI_CORE" in npu_ops.plan(call).summary
    assert "PadV3 on AI_CPU" in npu_ops.plan(call | {"entry": "aclnn"}).summary
    assert "aclnn" not in npu_ops.plan(case(NCHW, HW)).summary


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (case(NCHW, HW, "edge", "int32", A2), "View x as float32."),
        (case(NCHW, HW, "constant", "uint8", A2, value=114), "View x as int8."),
        (case(NCHW, HW, "constant", "uint8", A2, value=255), "Cast x to float16."),
        (case(NCHW, HW, "constant", "int64", A2, value=-100), "Run on Ascend950."),
        (case(NCHW, HW, "replicate"), "Spell the mode 'edge'."),
        (case([2, 3, 4, 5, 8, 8], [0] * 4 + HW, "edge"), "Reshape x to [120, 8, 8]."),
        (case([8], [1, 1], "circular", soc=A2), "Reshape x to [1, 8]."),
    ],
)
def test_the_smallest_change_that_reaches_ai_core(call, words):
    assert next(to_ai_core(npu_ops.parse_case(call))).words == words


@st.composite
def any_calls(draw):
    shape = draw(st.lists(st.sampled_from([4, 0, 1, 2, 9, 70, -1, 2**40]), max_size=7))
    pad = st.sampled_from([0, 0, 0, 1, 2, -1, -3, 8, 2**40])
    return case(
        shape,
        draw(st.lists(pad, min_size=2 * len(shape), max_size=2 * len(shape))),
        draw(st.sampled_from([*MODES, "wrap", ""])),
        draw(st.sampled_from(list(BITS))),
        draw(st.sampled_from([A2, LEGACY, "Ascend950"])),
        entry=draw(st.sampled_from(["operator", "aclnn"])),
        paddings_contiguous=draw(st.booleans()),
        value=draw(st.sampled_from([0, -1, 0.5, 2**70, float("inf"), float("nan")])),
    )


@settings(max_examples=400)
@given(any_calls())
def test_any_call_gets_a_plan_and_every_remedy_works(call):
    plan = npu_ops.plan(call)
    json.dumps(plan.to_dict())
    if plan.error:
        return
    assert (plan.tiling and plan.tiling.record) or (
        plan.why_no_buffers and nearest_with_buffers(plan)
    )
    for finding in plan.findings:
        if finding.id in ("ai_cpu", "nearest_call") and finding.fix:
            fixed = npu_ops.plan(call | finding.fix)
            assert fixed.tiling
            assert {launch.engine for launch in fixed.launches} == {"AI_CORE"}
