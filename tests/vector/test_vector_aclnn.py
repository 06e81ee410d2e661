"""The vector operators as PyTorch calls them: checks, routes, merged axes and values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.analysis.hazards import hazards
from npu_ops.core.boxes import slices
from npu_ops.ops.vector import routes
from npu_ops.running import gather_inputs
from tests import invariants


def case(op, *tensors, soc="910b", **more):
    named = {n: {"shape": s, "dtype": d} for n, (s, d) in zip("xy", tensors, strict=False)}
    return {"op": op, "soc": soc, "entry": "aclnn", **named, **more}


@pytest.mark.parametrize(
    ("op", "dtypes", "soc", "kernel", "engine", "casts", "result"),
    [
        ("add", "float32 bfloat16", "910b", "Add", "AI_CORE", 0, "float32"),
        ("sub", "float32 bfloat16", "910b", "Sub", "AI_CORE", 1, "float32"),
        ("add", "float16 bfloat16", "910b", "Add", "AI_CORE", 2, "float32"),
        ("add", "int8 uint8", "910b", "Add", "AI_CPU", 2, "int16"),
        ("mul", "int16 int16", "950", "Mul", "AI_CORE", 0, "int16"),
        ("div", "int32 int32", "910b", "RealDiv", "AI_CORE", 0, "float32"),
        ("div", "int64 int64", "910b", "RealDiv", "AI_CORE", 2, "float32"),
        ("div", "float16 bfloat16", "910b", "RealDiv", "AI_CORE", 0, "float32"),
        ("div", "float16 bfloat16", "950", "RealDiv", "AI_CORE", 2, "float32"),
        ("maximum", "bool bool", "910b", "LogicalOr", "AI_CORE", 0, "bool"),
        ("maximum", "uint8 uint8", "910b", "Maximum", "AI_CPU", 0, "uint8"),
        ("exp", "int64", "910b", "Exp", "AI_CORE", 1, "float32"),
        ("sum", "float16", "910b", "ReduceSum", "AI_CORE", 0, "float16"),
        ("sum", "bool", "910b", "ReduceSum", "AI_CORE", 2, "int64"),
        ("amax", "bool", "910b", "ReduceMax", "AI_CORE", 2, "bool"),
    ],
)
def test_routes(op, dtypes, soc, kernel, engine, casts, result):
    plan = npu_ops.plan(case(op, *(([4, 40], d) for d in dtypes.split()), soc=soc))
    assert (plan.launches[0][:2], plan.output.dtype) == ((kernel, engine), result)
    assert sum(map(len, plan.extra["steps_around"].values())) == casts
    assert (plan.tiling and plan.tiling.fidelity) == ("model" if engine == "AI_CORE" else None)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (case("exp", ([1] * 9, "float32")), "x has 9 axes"),
        (case("exp", ([4], "int32")), "x is int32"),
        (case("exp", ([4], "bfloat16"), soc="310p"), "no bfloat16 arithmetic"),
        (case("add", ([4, 6], "half"), ([4], "half")), "they have 6 and 4 elements"),
        (case("sum", ([4, 5, 6], "half"), axis=[2, -1]), "axis 2 twice"),
        (case("sum", ([4, 5], "half"), axis=2), "you gave 2"),
        (case("amax", ([4, 0], "half")), "Axis 1 of x is empty"),
    ],
)
def test_a_refusal_states_the_fact(given, words):
    plan = npu_ops.plan(given)
    assert plan.error == "ACLNN_ERR_PARAM_INVALID" and words in plan.message


def test_the_framework_points_to_aclnn_and_warns_of_bfloat16_on_a_310p():
    assert '"aclnn"' in npu_ops.plan(case("sum", ([8, 8], "half"), entry="operator")).message
    plan = npu_ops.plan(case("exp", ([64], "bfloat16"), soc="310p", entry="operator"))
    assert [(f.id, f.severity) for f in plan.findings] == [("no_bfloat16", "warning")]


def test_an_empty_sum_is_zeros_and_launches_nothing():
    empty = case("sum", ([4, 0], "float32"))
    assert npu_ops.plan(empty).launches == ()
    assert npu_ops.run(empty)[0].tolist() == [0] * 4


def test_promotion_is_pytorchs():
    torch = pytest.importorskip("torch")
    for a in routes.REAL + routes.COMPLEX:
        for b in routes.REAL + routes.COMPLEX:
            want = torch.promote_types(getattr(torch, a), getattr(torch, b))
            assert getattr(torch, routes.promoted(a, b)) == want


@st.composite
def calls(draw):
    op = draw(st.sampled_from(list(routes.KERNELS)))
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 5]), max_size=5))
    few = ("float16", "float32", "float64", "int64", "bool", "complex64")
    dtypes = st.sampled_from([d for d in few if d in routes.KERNELS[op].accepts])
    tensors, more = [(shape, draw(dtypes))], {}
    if op in ("sum", "amax"):
        axes = draw(st.sets(st.sampled_from(range(len(shape) or 1))))
        more = {"axis": sorted(axes), "keepdim": draw(st.booleans())}
    elif op != "exp":
        ones = [[draw(st.sampled_from([1, n])) for n in shape] for _ in "xy"]
        tensors = [(each[draw(st.integers(0, 1)) :], draw(dtypes)) for each in ones]
    more |= draw(st.sampled_from([{}, {"tile_shape": 2}, {"tiling": {"tileLength": 32}}]))
    ub = draw(st.sampled_from([2048, 196352]))
    return case(op, *tensors, soc={"base": "910b", "vector_cores": 3, "ub_bytes": ub}, **more)


@settings(max_examples=150)
@given(calls())
def test_values_are_numpys_and_tiles_keep_the_invariants(call):
    plan = npu_ops.plan(call)
    inputs = gather_inputs(plan, {})
    (got,) = npu_ops.run(call)
    wide = [a.astype(got.dtype).astype(np.result_type(got.dtype, float)) for a in inputs.values()]
    names = {"sub": "subtract", "mul": "multiply", "div": "divide"}
    function = getattr(np, names.get(call["op"], call["op"]))
    with np.errstate(all="ignore"):
        if "axis" in call:
            axes = tuple(call["axis"]) if call["axis"] and wide[0].ndim else None
            want = function(wide[0], axes, keepdims=call["keepdim"])
        else:
            want = function(*wide)
        want = np.asarray(want).astype(got.dtype)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-5)
    if not plan.tiling:
        return
    if got.ndim:
        invariants.assert_tiles_cover_once(plan)
    invariants.assert_replay_equals_run(call)
    invariants.assert_buffers_hold(plan)
    program = plan.tiling.program(0, 0, 1)
    assert not [h for h in hazards(plan.tiling.program(0, 0, 3)) if h.severity == "error"]
    if all(step.repeats == 1 for step in program.steps):
        loaded = np.zeros(inputs["x"].shape, int)
        for access in (a for step in program.steps for a in step.accesses if a.tensor == "x"):
            for box in access.region:
                loaded[slices(box)] += 1
        for box in plan.tiling.tiles.tile(0, 0).inputs["x"]:
            loaded[slices(box)] -= 1
        assert not loaded.any()


def test_axes_that_broadcast_alike_are_merged_and_the_shown_tile_shape_can_be_given_back():
    call = case("mul", ([1, 128, 5, 32, 32], "half"), ([128, 1, 1, 1], "half"))
    tiling = npu_ops.plan(call).tiling
    assert len(tiling.data["tileShape"]) == 2
    assert npu_ops.plan(call | {"tiling": tiling.data}).tiling.counts == tiling.counts
