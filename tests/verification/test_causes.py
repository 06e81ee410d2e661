"""Naming the cause: on random faulty outputs from separate code, and on the classic small cases."""

import ml_dtypes
import numpy as np
import pytest

import npu_ops
from npu_ops.running import gather_inputs
from npu_ops.verification.causes import evidence
from npu_ops.verification.injecting import inject, injections
from tests.verification import broken_kernels as broken
from tests.verification import right_kernels as right
from tests.verification.right_kernels import tensor

CAUSES = {
    *("tail_unwritten", "core_unwritten", "stale_tile", "row_pitch", "wrong_dtype", "wrong_layout"),
    *("pad_order", "pad_mode", "pad_value", "window_rule", "tie_order", "nan_ignored"),
    *("zero_in_max", "index_base", "border_fill", "bias_order", "scale_precision", "rounding"),
    *("overflow_mode", "kernel_flipped", "max_start", "wrong_offset", "repeated_lane", "clamp"),
    *("wrong_factor", "added_constant", "reduced_precision", "wrong_operator", "input_unchanged"),
    "unfilled_lanes",
}


@pytest.fixture(params=["whole", "sampled"])
def path(request, monkeypatch):
    """Small tensors through the search that large ones get, too."""
    if request.param == "sampled":
        monkeypatch.setattr(evidence, "SMALL", 0)


def first(report):
    return report.causes[0][:2] if report.causes else None


def test_every_cause_has_a_broken_kernel():
    assert {cause for cause, _ in broken.WAYS} == CAUSES


@pytest.mark.parametrize("key", broken.WAYS, ids=" ".join)
def test_the_cause_comes_first(key, path):
    for job, actual in broken.trials(key, 2):
        report = job.verify(actual)
        assert report.causes and report.causes[0].id == key[0], (job.case, report)
        assert report.causes[0].advice


def test_right_outputs_and_random_corruption_get_no_exact_cause(path):
    rng = np.random.default_rng(1)
    for make in right.JOBS * 6:
        job = make(rng)
        report = job.verify(job.right)
        assert report.passed and not report.causes, report
        with np.errstate(invalid="ignore"):
            report = job.verify(broken.corrupted(rng, job))
        assert not any(cause.exact for cause in report.causes), report


def test_a_sum_in_another_order_differs_but_passes_without_a_cause():
    job = right.sum_job(np.random.default_rng(0), "float32", [200, 300])
    report = job.verify(job.right)
    assert report.outputs[0].differing > 50 and report.passed and not report.causes


def test_scattered_errors_are_called_unexplained():
    job = right.add_job(np.random.default_rng(0), "float32", [5000])
    job.right[0][[17, 801, 2222, 4000]] += 5
    report = job.verify(job.right)
    assert not report.causes and report.summary.endswith("No fault that we know explains this.")


def test_a_fault_with_one_stray_error_is_named_but_not_exact(path):
    job = right.add_job(np.random.default_rng(0), "float16", [50, 41])
    actual = job.right[0].copy()
    actual[:, 32:], actual[7, 3] = 0, 99
    report = job.verify([actual])
    assert first(report) == ("tail_unwritten", False)
    assert (
        f"explains {report.mismatches - 1} of the {report.mismatches}" in report.causes[0].message
    )


def test_a_tail_of_varied_junk_is_suggested_by_its_place():
    job = right.custom_job(np.random.default_rng(0), "float16", [50, 41])
    actual = job.right[0].copy()
    actual[:, 32:] = np.random.default_rng(1).normal(50, 9, (50, 9))
    assert first(job.verify([actual])) == ("tail_unwritten", False)


def test_the_gap_in_a_tiling_is_blamed():
    x = {"shape": [1000], "dtype": "float16"}
    case = {"op": "add", "x": x, "y": x, "tiling": {"blockDim": 8, "blockLength": 112}}
    report = npu_ops.verify(case, npu_ops.replay(case))
    assert (report.mismatches, report.cores, first(report)) == (104, [], ("tail_unwritten", True))
    assert "your tiling gives to no core" in report.causes[0].message


@pytest.mark.parametrize("tiled", [True, False])
def test_every_tile_of_a_long_tensor_stale(tiled):
    y = np.random.default_rng(0).normal(size=2**20).astype("f2")
    case = {"op": "custom", "y": tensor(y), "tiling": {"blockDim": 8, "tileLength": 256}}
    actual = np.roll(y.reshape(8, -1), 512, axis=1)
    actual[:, :512] = 0 if tiled else y.reshape(8, -1)[:, :512]
    report = npu_ops.verify(
        case if tiled else case | {"tiling": None}, [actual.ravel()], golden=[y]
    )
    assert first(report) == ("stale_tile", True)


def test_the_usual_judges_pass_a_dropped_tail():
    y = np.random.default_rng(0).uniform(1, 10, 100003).astype("f2")
    actual = np.concatenate([y[:-3], np.zeros(3, "f2")])
    case = {"op": "custom", "y": tensor(y)}
    for judge, passed in (("default", False), ("verify_result", True), ("cosine", True)):
        report = npu_ops.verify(case, [actual], golden=[y], judge=judge)
        assert (report.passed, report.mismatches) == (passed, 3)
        assert first(report) == ("tail_unwritten", True)


def pooling(values, shape, size):
    x = {"shape": shape, "dtype": "float32", "values": values}
    return {"op": "adaptive_max_pool3d", "x": x, "output_size": size}


def line(values):
    return pooling(values, [1, 1, 1, 1, len(values)], 1)


def convolution(x, weight, scale, **attributes):
    def row(values):
        return {"shape": [1, 1, 1, len(values)], "dtype": "int8", "values": values}

    words = {"shape": [1], "dtype": "int64", "values": [int(np.float32(scale).view("u4"))]}
    return {"op": "quant_conv", "x": row(x), "weight": row(weight), "scale": words, **attributes}


def copy(array):
    return {"op": "pad", "x": tensor(array) | {"values": array.ravel().tolist()}, "paddings": 0}


HALVES = convolution([1, 3, 5], [1], 0.5, out_dtype="int8", entry="operator")
ROWS = np.arange(1, 19, dtype="f2").reshape(2, 9)
SMALL_CASES = {
    "row_pitch": (copy(ROWS), [ROWS], [[*range(1, 10), *[0] * 7, 10, 11]]),
    "wrong_dtype": (
        copy(np.ones(4, "f2")),
        [[1] * 4],
        [np.ones(4, ml_dtypes.bfloat16).view("f2").tolist()],
    ),
    "pad_order": (
        copy(np.arange(6.0, dtype="f4").reshape(2, 3)) | {"paddings": [0, 1, 2, 0]},
        [[[0, 0, 0, 1, 2], [0, 0, 3, 4, 5], [0] * 5]],
        [[[0] * 5, [0, 1, 2, 0, 0], [3, 4, 5, 0, 0]]],
    ),
    "window_rule": (
        pooling(list(range(25)), [1, 1, 1, 5, 5], [1, 3, 3]),
        [[6, 8, 9, 16, 18, 19, 21, 23, 24]],
        [[12, 13, 14, 17, 18, 19, 22, 23, 24]],
    ),
    "tie_order": (line([2, 7, 7, 1]), [[7], [1]], [[7], [2]]),
    "nan_ignored": (line([1, np.nan, 3, np.nan]), [[np.nan], [3]], [[3], [2]]),
    "zero_in_max": (line([-3, -1, -2]), [[-1]], [[0]]),
    "border_fill": (
        convolution([11, 12, 13], [1, 1, 1], 1, offset_x=10, padding=[0, 1]),
        [[33, 36, 35]],
        [[23, 36, 25]],
    ),
    "scale_precision": (convolution([3], [1], 0.1), [[3 * 0.0999755859375]], [[0.3]]),
    "overflow_mode": (convolution([100, 1], [100], 8), [[np.inf, 800]], [[65504, 800]]),
    "rounding away": (HALVES, [[0, 2, 2]], [[1, 2, 3]]),
    "rounding down": (HALVES, [[0, 2, 2]], [[0, 1, 2]]),
}


@pytest.mark.parametrize("name", SMALL_CASES)
def test_the_small_cases(name):
    case, golden, actual = SMALL_CASES[name]
    assert npu_ops.verify(case, golden).passed
    report = npu_ops.verify(case, actual)
    assert not report.passed and first(report) == (name.split()[0], True), report


@pytest.mark.parametrize("make", right.JOBS[:-1])
def test_an_injected_fault_is_found_again(make):
    plan = npu_ops.plan(make(np.random.default_rng(3)).case)
    faults = {each.id: key for key, each in injections(plan, gather_inputs(plan, {})).items()}
    assert ("core_unwritten" in faults) == bool(plan.tiling)
    assert ("wrong_layout" in faults) == (len(plan.output.shape) > 1)
    for id, fault in faults.items():
        made = inject(plan, {}, fault)
        report = npu_ops.verify(plan.case, made.actual, made.inputs, made.golden)
        assert (id in [cause.id for cause in report.causes]) == bool(made.data), (fault, report)


@pytest.mark.parametrize("pairs", [[(2, 0), (1, 1), (0, 3)], [(0, 1), (3, 2), (1, 0)]])
@pytest.mark.parametrize("fitted", [False, True])
def test_misread_paddings_that_change_the_size(pairs, fitted, path):
    x = np.random.default_rng(0).normal(size=(4, 9, 6)).astype("f4")
    case = {"op": "pad", "x": tensor(x), "paddings": np.ravel(pairs).tolist()}
    flat, size = np.pad(x, np.reshape(pairs, (2, 3)).T).ravel(), np.pad(x, pairs).size
    assert flat.size != size
    actual = np.pad(flat, (0, size), constant_values=7)[:size] if fitted else flat
    report = npu_ops.verify(case, [actual], {"x": x})
    assert not report.passed and first(report) == ("pad_order", True)
    with pytest.raises(npu_ops.CaseError, match="bytes"):
        npu_ops.verify(case, [flat + 1], {"x": x})


def test_a_convolution_padded_on_the_other_axis():
    case = convolution([1, 2, 3, 4], [1], 1, padding=[0, 1])
    actual = np.pad(np.array([[1, 2, 3, 4]], "f2"), [(1, 1), (0, 0)])
    assert first(npu_ops.verify(case, [actual])) == ("pad_order", True)


def test_channels_last_data_taken_for_row_major(path):
    x = np.random.default_rng(0).normal(size=(2, 5, 30, 7)).astype("f4")
    case = {"op": "amax", "x": tensor(x), "axis": 3}
    report = npu_ops.verify(case, [np.moveaxis(x, 1, -1).reshape(x.shape).max(3)], {"x": x})
    assert first(report) == ("wrong_layout", True) and "channels-last" in report.causes[0].message


@pytest.mark.parametrize("start", ["x", "y", "first", "-inf"])
def test_a_vector_maximum_with_no_nan_test(start, path):
    rng = np.random.default_rng(0)
    x, y = np.where(rng.random((2, 3, 500)) < 0.4, np.nan, rng.normal(size=(2, 3, 500))).astype(
        "f4"
    )
    if start in "xy":
        case, inputs = {"op": "maximum", "x": tensor(x), "y": tensor(y)}, {"x": x, "y": y}
        best, rest = (x, [y]) if start == "x" else (y, [x])
    else:
        case, inputs = {"op": "amax", "x": tensor(x), "axis": 0}, {"x": x}
        best, rest = x[0] if start == "first" else np.float32(-np.inf), x
    for each in rest:
        best = np.where(each > best, each, best)
    assert first(npu_ops.verify(case, [best], inputs)) == ("nan_ignored", True)


def test_a_sum_rounded_with_ties_away():
    x, y = np.arange(2048, 2088, 2, dtype="f2"), np.ones(20, "f2")
    case = {"op": "add", "x": tensor(x), "y": tensor(y)}
    assert first(npu_ops.verify(case, [x + 2], {"x": x, "y": y})) == ("rounding", True)


@pytest.mark.parametrize(
    ("length", "zeros", "expected"),
    [
        (1, [3, 17, 20], ("core_unwritten", False)),  # any scattered zeros are whole cores here
        (96, range(185, 192), ("tail_unwritten", False)),  # a run that happens to end with a core
        (96, range(2208, 2256), ("core_unwritten", True)),  # the short share of the last core
    ],
)
def test_zeros_are_weighed_against_chance(length, zeros, expected):
    golden = np.random.default_rng(0).uniform(1, 2, 24 * length - length // 2).astype("f2")
    tiling = {"blockDim": 24, "blockLength": length, "tileLength": length}
    actual = golden.copy()
    actual[zeros] = 0
    case = {"op": "custom", "y": tensor(golden), "tiling": tiling}
    assert first(npu_ops.verify(case, [actual], golden=[golden])) == expected


def test_mostly_zeros_are_not_taken_for_an_input_read_past_its_end():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, (2, 200, 1)).astype("f4")
    case = {"op": "sum", "x": tensor(x), "axis": 0}
    actual = np.where(rng.random((200, 1)) < 0.9, 0, x.sum(0))
    assert not any(cause.exact for cause in npu_ops.verify(case, [actual], {"x": x}).causes)


@pytest.mark.parametrize("order", [(0, 2, 3, 4, 1), (4, 3, 2, 1, 0), (0, 1, 2, 4, 3)])
def test_a_misread_layout_on_a_large_global_pooling(order):
    shape = (2, 3, 20, 60, 70)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    case = {"op": "adaptive_max_pool3d", "x": {"shape": shape, "dtype": "float32"}}
    case["output_size"] = 1
    read = x.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
    rows = read.reshape(2, 3, 1, 1, 1, -1)
    y, indices = rows.max(-1), rows.argmax(-1).astype(np.int32)
    assert first(npu_ops.verify(case, [y, indices], inputs={"x": x})) == ("wrong_layout", True)
    junk = npu_ops.verify(case, [y, indices * -7777], inputs={"x": x})
    assert not any(cause.exact for cause in junk.causes)


@pytest.mark.parametrize("y_shape", [(1100, 1001), (1001,), ()])
@pytest.mark.parametrize("wrong", [np.subtract, np.minimum, lambda x, y: y + y + 0 * x])
def test_another_instruction_on_a_large_tensor(y_shape, wrong):
    rng = np.random.default_rng(0)
    x, y = (np.asarray(rng.uniform(1, 2, shape), "f2") for shape in ((1100, 1001), y_shape))
    case = {"op": "add", "entry": "aclnn", "x": tensor(x), "y": tensor(y)}
    report = npu_ops.verify(case, [wrong(x, y)], {"x": x, "y": y})
    assert first(report) == ("wrong_operator", True)


@pytest.mark.parametrize("dtype", ["bool", "complex64"])
def test_cleared_memory_is_unwritten_in_any_dtype(dtype):
    golden = np.ones(1003, dtype)
    actual = np.concatenate([golden[:-3], np.zeros(3, dtype)])
    report = npu_ops.verify({"op": "custom", "y": tensor(golden)}, [actual], golden=[golden])
    assert first(report) == ("tail_unwritten", True)
