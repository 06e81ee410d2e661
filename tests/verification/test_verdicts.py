"""The default verdict at any scale, when there is none, and what is said beside it."""

import ml_dtypes
import numpy as np
import pytest

import npu_ops
from npu_ops.core import hifloat8
from npu_ops.files.goldens import exported_inputs
from npu_ops.files.tensors import pasted, read_elements
from npu_ops.verification import examine_readings
from tests.verification import right_kernels as right
from tests.verification.right_kernels import custom, normal, stored, tensor

SCALES = [(d, size) for d in ("float32", "bfloat16") for size in (1e-20, 1e-6, 1, 1e4, 1e15)]
SCALES += [("float16", size) for size in (1e-4, 1, 100)]


def product(dtype, size, dropped=0):
    """A matrix product by float32 partial sums, which may drop its last terms, and its golden."""
    a, b = (stored(normal(s, seed=s[0]) * size**0.5, dtype) for s in ((48, 1024), (1024, 40)))
    terms = a.astype("f4")[:, :, None] * b.astype("f4")
    sums = np.cumsum(terms[:, : 1024 - dropped], axis=1, dtype="f4")[:, -1]
    return stored(sums, dtype), stored(a.astype("f8") @ b.astype("f8"), dtype)


@pytest.mark.parametrize(("dtype", "size"), SCALES)
def test_the_verdict_is_the_same_at_any_scale(dtype, size):
    actual, golden = product(dtype, size)
    report = custom(actual, golden)
    assert report.passed and not report.causes and not report.outputs[0].location
    assert custom(product(dtype, size, dropped=2)[0], golden).passed is False
    zeros = custom(np.zeros_like(golden), golden)
    assert zeros.passed is False and [cause.id for cause in zeros.causes] == ["core_unwritten"]


def test_the_tolerance_is_by_the_medians_of_row_and_column():
    golden = normal((40, 50)) * np.logspace(-3, 3, 40)[:, None] * np.logspace(0, 2, 50)
    golden = golden.astype("f4")
    golden[3, 5:] = 0  # a row with too few values of its own
    sizes = np.where(golden == 0, np.nan, np.abs(golden.astype("f8")))
    rows, columns = np.nanmedian(sizes, axis=1), np.nanmedian(sizes, axis=0)
    rows[3] = np.nanmedian(sizes)
    limit = 2**-15 * (np.abs(golden) + np.maximum(rows[:, None], columns))
    over = normal(golden.shape, seed=1) > 1
    actual = (golden + limit * np.where(over, 1.05, 0.95)).astype("f4")
    assert custom(actual, golden).mismatches == over.sum()


def test_with_the_inputs_a_sum_is_allowed_what_its_own_terms_cost():
    x = (normal((64, 4096)) * np.logspace(-4, 4, 64)[:, None]).astype("f4")
    x -= x.mean(axis=1, keepdims=True)  # so that every sum cancels to about zero
    case, serial = {"op": "sum", "x": tensor(x)}, np.cumsum(x, axis=1)[:, -1]
    assert npu_ops.verify(case, [serial], {"x": x}).passed
    serial[0] -= x[0, -1]  # far below the other sums' rounding
    assert npu_ops.verify(case, [serial], {"x": x}).mismatches == 1


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_a_convolution_rounded_once_passes(size):
    x, weight = normal((1, 2048, 1, 6, 6)) * size, normal((8, 2048, 1, 1, 1), seed=1)
    case = {"op": "conv3d", "x": tensor(x), "weight": tensor(weight)}
    exact = np.einsum("ncdhw,oc->nodhw", x.astype("f8"), weight.reshape(8, -1).astype("f8"))
    assert npu_ops.verify(case, [exact.astype("f4")], {"x": x, "weight": weight}).passed
    assert not npu_ops.verify(
        case, [(exact * 1.001).astype("f4")], {"x": x, "weight": weight}
    ).passed


def test_one_rounded_operation_gets_no_room_from_its_neighbours():
    x = np.where(np.arange(64) == 9, 1e-3, 100).astype("f2")
    actual = x + x
    actual[9] *= 3
    case = {"op": "add", "x": tensor(x), "y": tensor(x)}
    assert npu_ops.verify(case, [actual], {"x": x, "y": x}).mismatches == 1


def test_a_stale_tile_fails_though_every_error_is_small():
    golden = (1000 + normal(4096)).astype("f2")
    actual = golden.copy()
    actual[512:768] = golden[:256]
    report = custom(actual, golden, tiling={"blockDim": 4, "tileLength": 256})
    assert report.passed is False and report.causes[0][:2] == ("stale_tile", True)
    assert report.mismatches == np.sum(actual != golden) and report.cores == [0]


def test_an_unwritten_tail_of_tiny_values_fails_among_rounding_errors():
    golden = np.abs(normal((20, 67))) + 1
    golden[:, 64:] *= 1e-7
    actual = np.nextafter(golden, np.float32(9))
    assert custom(actual, golden).passed
    actual[:, 64:] = 0
    report = custom(actual, golden)
    assert (report.passed, report.mismatches, report.causes[0].id) == (False, 60, "tail_unwritten")


def test_rounding_within_tolerance_is_a_remark():
    x, y = np.arange(2048, 2088, 2, dtype="f2"), np.ones(20, "f2")
    case = {"op": "add", "x": tensor(x), "y": tensor(y)}
    report = npu_ops.verify(case, [x + 2], {"x": x, "y": y})
    assert report.passed and report.cause_label == "Remark" and not report.outputs[0].location


def test_an_input_that_is_within_one_bit_of_the_result_passes():
    x, y = np.abs(normal(500)) + 1, np.full(500, 2**-23, "f4")
    case = {"op": "add", "x": tensor(x), "y": tensor(y)}
    assert npu_ops.verify(case, [x], {"x": x, "y": y}).passed
    assert npu_ops.verify(case, [x], {"x": x, "y": 40 * y}).passed is False


def test_a_cast_that_truncates_a_slow_ramp_is_no_stale_tile():
    ramp = np.linspace(1, 2, 2**14, endpoint=False, dtype="f4")
    cut = (ramp.view("u4") >> 16).astype("u2").view(ml_dtypes.bfloat16)
    assert custom(cut, ramp.astype(ml_dtypes.bfloat16)).passed


def test_the_report_says_when_a_vendors_judge_passes_a_wrong_output():
    golden = np.full((8, 4096), 1 / 4096, "f2")
    assert "verify_result, ttk, mixed" in custom(0 * golden, golden).notes[0]
    report = custom(0 * golden, golden, judge="ttk")
    assert report.passed and "32,768 values" in report.warning and report.outputs[0].location


@pytest.mark.parametrize(
    ("dtype", "value", "others", "passed"),
    [
        ("float16", 1024, [1025], False),  # within its tolerance and 32 ULP, but over the flat cap
        ("float16", 1, [1.0625], True),
        ("bfloat16", 128, [129], True),
        ("bfloat16", 128, [130], False),
        ("float8_e4m3fn", 8, [10] * 200, True),
        ("float8_e4m3fn", 8, [11] * 200, False),
        ("float8_e4m3fn", 64, [72], False),
        ("float8_e5m2", 8, [12] * 200, True),
        ("float8_e5m2", 8, [14] * 200, False),
        ("float8_e5m2", 64, [80], False),
    ],
)
def test_ttk(dtype, value, others, passed):
    golden = np.full(200, value, getattr(ml_dtypes, dtype, dtype))
    actual = golden.copy()
    actual[: len(others)] = others
    assert custom(actual, golden, judge="ttk").passed == passed


def test_ttk_lets_hifloat8_differ_by_one_code():
    golden = hifloat8.encode(np.float32([1, 1.25, 256, 0.001]))
    case = {"op": "custom", "y": {"shape": [4], "dtype": "hifloat8"}}
    verdicts = [npu_ops.verify(case, [golden + n], golden=[golden], judge="ttk") for n in (1, 2)]
    assert [each.passed for each in verdicts] == [True, False]


HALVES = {"shape": [30, 31], "dtype": "float16"}
CASES = [
    {"op": "add", "x": HALVES, "y": HALVES},
    {"op": "pad", "x": HALVES, "paddings": 20},
    {"op": "sum", "x": {"shape": [200, 40], "dtype": "float32"}},
    {
        "op": "adaptive_max_pool3d",
        "x": HALVES | {"shape": [2, 9, 2, 6, 6]},
        "output_size": [2, 4, 4],
    },
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["op"])
def test_each_kind_of_exported_data_is_recognised_and_no_other(case):
    plan = npu_ops.plan(case)
    for kind, inputs in exported_inputs(plan):
        outputs = npu_ops.run(case, **inputs)
        report = npu_ops.verify(case, outputs)
        assert report.passed and f"({kind})" in report.notes[-1]
        flat = outputs[0].reshape(-1)
        flat[flat.size // 2 :] = 9 + normal(flat.size - flat.size // 2)
        assert npu_ops.verify(case, outputs).passed is False or kind in ("ties", "extremes")
    for make in (normal, np.ones, lambda shape: np.arange(np.prod(shape)).reshape(shape) / 7):
        mine = {name: make(t.shape).astype(t.dtype) for name, t in plan.case.inputs.items()}
        report = npu_ops.verify(case, npu_ops.run(case, **mine))
        assert (report.passed, report.mismatches, report.causes) == (None, 0, ())
        assert report.to_dict()["passed"] is None and repr(report) and report._repr_html_()


def test_an_exact_cause_is_a_verdict_with_no_match_at_all():
    inputs = dict(exported_inputs(npu_ops.plan(CASES[0])))["negative"]
    report = npu_ops.verify(CASES[0], [inputs["x"] * inputs["y"]])
    assert report.passed is False and report.causes[0][:2] == ("wrong_operator", True)


@pytest.mark.parametrize("golden", [np.int32([300]), np.float32([44.9])])
def test_a_golden_that_its_cast_would_change_is_refused(golden):
    with pytest.raises(npu_ops.CaseError, match="int8 cannot hold"):
        npu_ops.verify(
            {"op": "custom", "y": tensor(np.int8([44]))}, [np.int8([44])], None, [golden]
        )


def test_integers_taken_for_bit_patterns_are_noted():
    golden = np.float16([1, 2])
    assert "bit patterns" in custom(golden.view("u2"), golden).notes[0]


def test_another_shape_is_not_read_as_flat():
    golden = np.arange(6, dtype="i4").reshape(2, 3)
    with pytest.raises(npu_ops.CaseError, match=r"\[3, 2\]"):
        custom(golden.reshape(3, 2), golden)
    assert custom(golden.T, golden).causes[0][:2] == ("wrong_layout", True)


def test_an_output_that_was_not_judged_is_named():
    job = right.pool_job(np.random.default_rng(0))
    for report in (
        job.verify(job.right[:1]),
        npu_ops.verify(job.case, job.right, None, job.right[:1]),
    ):
        assert report.passed and report.unjudged == ("indices",)
        assert "indices was not judged" in report.summary
    assert job.verify({"indices": job.right[1]}).unjudged == ("y",)


def from_text(case, actual, golden=None, judge="default", **inputs):
    def read(text, shape, dtype):
        return read_elements(pasted(text), shape, dtype)

    plan = npu_ops.plan(case)
    given = {
        name: read(text, t.shape, t.dtype)
        for name, text in inputs.items()
        for t in [plan.case.inputs[name]]
    }
    sides = [[read(text, *plan.output[1:])] if text else [] for text in (actual, golden)]
    return examine_readings(plan, sides[0], given, sides[1], judge).report


def printed(values, form):
    return " ".join(format(value, form) for value in np.ravel(values))


def test_each_printed_number_has_its_own_last_digit():
    case, golden = {"op": "custom", "y": tensor(np.zeros(2, "f4"))}, "1000400.0 1.0004"
    assert from_text(case, "1.000e+06 1.000e+00", golden).passed
    assert from_text(case, "1.000e+06 9.000e+02", golden).passed is False


def test_printed_inputs_pass_their_lost_digits_on():
    x = normal((6, 200))
    case, text = {"op": "sum", "x": tensor(x)}, printed(x, ".3f")
    assert from_text(case, printed(x.sum(1), ".8e"), x=text).passed
    assert from_text(case, printed(x[:, 1:].sum(1), ".8e"), x=text).passed is False
    strict = from_text(case, printed(x.sum(1), ".8e"), judge="exact", x=text)
    assert strict.passed is False and "Digits lost in printing would explain 6" in strict.notes[-1]


def test_too_few_digits_name_themselves():
    golden = 5 + normal(20)
    case = {"op": "custom", "y": tensor(golden)}
    report = from_text(case, printed(golden, ".1f"), printed(golden, ".8e"))
    assert report.passed is False and "Digits lost" in report.notes[-1]
    assert from_text(case, printed(0 * golden, ".6f"), printed(golden * 1e-8, ".8e")).passed is None
