"""What is said about a fault: the place, the numbers and the advice, and no more than is shown."""

from dataclasses import replace

import numpy as np
import pytest

import npu_ops
from npu_ops import ops
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.steps import Site
from tests.verification.right_kernels import custom, normal, tensor

X, Y = normal((4, 2048)), normal((4, 2048), seed=1)


def added(actual, x=X, y=Y, **keys):
    case = {"op": "add", "x": tensor(x), "y": tensor(y), **keys}
    return npu_ops.verify(case, [actual], {"x": x, "y": y})


def check(report, id, exact, words):
    assert report.passed is False and report.causes[0][:2] == (id, exact), report
    assert words in f"{report.causes[0].message} {report.causes[0].advice}", report
    assert ("WaitFlag" in report.causes[0].advice) == (id == "stale_tile")


def test_the_core_the_input_and_the_address_are_named():
    actual = np.vstack([(X + Y)[:3], X[3] + Y[0]])
    check(
        added(actual, tiling={"blockDim": 4}),
        "wrong_offset",
        True,
        "Core 3 read y from 0, not 6144",
    )
    check(added(X + Y[0], tiling={"blockDim": 4}), "wrong_offset", True, "GetBlockIdx")


def test_a_missing_tile_offset_is_no_missing_flag():
    tiling, tiles = {"blockDim": 4, "tileLength": 512}, (X + Y).reshape(4, 4, 512)
    check(
        added(tiles[:, [0, 0, 0, 0]].ravel(), tiling=tiling), "wrong_offset", True, "tile's offset"
    )
    check(added(tiles[:, [0, 1, 0, 3]].ravel(), tiling=tiling), "stale_tile", True, "Iteration 2")


def test_a_store_without_the_cores_offset():
    actual = np.zeros_like(X)
    actual[0] = X[2]
    report = custom(actual, X, tiling={"blockDim": 4})
    check(report, "wrong_offset", True, "belong at 4096 are stored at 0")


@pytest.mark.parametrize("copied", [False, True])
def test_a_view_whose_strides_are_ignored(copied):
    wide, y = normal((6, 40)), normal((6, 16), seed=1)
    x = wide[:, :16].copy() if copied else wide[:, :16]
    report = added(wide.ravel()[:96].reshape(6, 16) + y, x, y)
    check(report, "row_pitch", True, "stride of 40" if copied else "strides of x")


def test_a_vector_broadcast_along_the_wrong_axis():
    x, y = normal((16, 16)), normal(16, seed=1)
    check(added(x + y[:, None], x, y), "repeated_lane", True, "read y")


def test_spare_lanes_in_a_softmax_are_one_factor_a_row():
    powers = np.exp(normal((5, 11)))
    sums = powers.sum(axis=1, keepdims=True)
    check(custom(powers / (sums + 5), powers / sums), "wrong_factor", True, "Each row of 11")


@pytest.mark.parametrize("size", [1e-30, 1e-3, 1e30])
def test_a_factor_is_no_dtype_fault_at_any_size(size):
    golden = np.linspace(size, 2 * size, 50, dtype="f4")
    report = custom(golden * 2, golden)
    check(report, "wrong_factor", True, "times 2.")
    assert len(report.causes) == 1


def test_integers_that_are_off_by_one_have_no_factor():
    golden = np.arange(1, 65, dtype="i4")
    assert [cause.id for cause in custom(golden + 1, golden).causes] == ["added_constant"]


def test_sums_that_stop_at_a_limit():
    golden = np.random.default_rng(0).integers(20000, 40000, 300).astype("f2")
    check(custom(np.minimum(golden, 32767), golden), "overflow_mode", True, "int16")


def test_a_missing_relu():
    check(custom(X, np.maximum(X, 0)), "clamp", False, "missing ReLU")


def test_a_narrow_accumulator_is_suggested_with_no_inputs():
    check(custom(X + Y * 2**-11, X), "reduced_precision", False, "mantissa")


def test_only_zero_is_certainly_unwritten():
    golden = normal(1003)
    for fill, exact in ((0, True), (7, False)):
        actual = np.where(np.arange(1003) < 1000, golden, np.float32(fill))
        check(custom(actual, golden), "tail_unwritten", exact, "DataCopyPad")


def test_advice_suits_the_chip_and_the_place():
    golden = normal((20, 13))
    cut = np.where(np.arange(13) < 8, golden, np.float32(0))
    pitched = np.pad(golden, [(0, 0), (0, 3)]).ravel()[: golden.size]
    whole_blocks = np.where(np.arange(260) < 128, golden.ravel(), np.float32(0))
    for actual, soc in ((cut, "310P"), (pitched, "310P"), (whole_blocks, "910B")):
        report = custom(actual, golden, soc=soc)
        assert report.causes[0].exact and "DataCopyPad" not in repr(report)


def test_rows_of_varied_values_are_named_and_not_called_unwritten():
    golden = normal((2, 8, 32))
    actual = golden.copy()
    actual[1, 3:] += normal((5, 32), seed=1)
    report = custom(actual, golden)
    assert "the last 5 rows, 11..15" in report.summary and not report.causes


def test_narrow_indices_in_a_wide_buffer():
    golden = np.int32([5, 1, 4, 2])
    report = custom(np.pad(golden, (0, 4)).view("i8"), golden)
    check(report, "wrong_dtype", True, "written as int32, as the case says, but was read as int64")


@pytest.mark.parametrize(
    ("tiling", "bad", "id"),
    [
        ({"coreRanges": [[0, 512], [496, 1000]]}, slice(500, 510), "overlap"),
        ({"blockDim": 10, "blockLength": 100}, slice(100, 104), "misaligned"),
    ],
)
def test_the_plans_findings_explain_only_what_lies_in_them(tiling, bad, id):
    golden = normal(1000)
    for place, expected in ((bad, [id]), (slice(730, 740), [])):
        actual = golden.copy()
        actual[place] += 1 + normal(actual[place].size, seed=1) ** 2
        assert [cause.id for cause in custom(actual, golden, tiling=tiling).causes] == expected


def test_a_users_kernel_is_never_its_own_golden_and_its_lines_are_named(monkeypatch):
    """A plan as recorded: outputs of two shapes, a line for each store, and findings at lines."""
    plan = npu_ops.plan({"op": "exp", "x": tensor(X), "tiling": {"blockDim": 4}})
    sums = npu_ops.plan({"op": "custom", "y": tensor(X[:, 0]), "tiling": {"blockLength": 1}})
    kernel = replace(ops.operator("exp"), is_reference=False, compute=lambda *_: 1 / 0)
    monkeypatch.setattr("npu_ops.ops.vector.UNARY", kernel)
    tiling = replace(
        plan.tiling,
        tiles_by_output={"y": plan.tiling.tiles, "sums": sums.tiling.tiles},
        sites=[Site("k.cpp", 40), Site("k.cpp", 52)],
        site_of=lambda name, index: np.asarray(index[0]) * 0 + (name == "sums"),
    )
    race = Finding("race", "error", "A race.", {"file": "k.cpp", "line": 52})
    outputs = (plan.output, Output("sums", (4,), "float32"))
    plan = replace(plan, outputs=outputs, tiling=tiling, findings=(race,))
    golden = {"y": Y, "sums": Y.sum(axis=1)}
    actual = golden | {"sums": golden["sums"] + np.float32([0, 0, 3, 0])}
    ops.operator.cache_clear()
    try:
        report = npu_ops.verify(plan, actual, {"x": X}, golden)
        assert npu_ops.verify(plan, actual, golden={"y": Y}).unjudged == ("sums",)
        with pytest.raises(npu_ops.CaseError, match="give a golden"):
            npu_ops.verify(plan, actual, {"x": X})
    finally:
        ops.operator.cache_clear()
    assert (report.mismatches, report.cores, report.causes[0].id) == (1, [2], "race")
    assert report.outputs[1].worst[0].site == "k.cpp:52" and "k.cpp:52" in report.verdict
