"""Verdicts, places and the forms that arrays arrive in, against plain numpy."""

import json
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import CaseError
from npu_ops.core import arrays
from npu_ops.core.dtypes import BITS
from npu_ops.verification import JUDGES, locate_lines
from npu_ops.verification.marks import Marks
from tests.verification import right_kernels as right
from tests.verification.faulty_stores import blocked, rerun
from tests.verification.right_kernels import custom, tensor

HALVES = {"shape": [896], "dtype": "float16"}
ADD = {
    "op": "add",
    "x": HALVES,
    "y": HALVES,
    "tiling": {"blockDim": 8, "blockLength": 112, "tileLength": 32},
}


def verdicts(report):
    return {verdict.judge: verdict.passed for verdict in report.outputs[0].verdicts}


@pytest.mark.parametrize("noise", [1e-5, 3e-4, 1e-3, 0.01, 0.3])
@pytest.mark.parametrize("share", [0.0005, 0.005, 1])
def test_the_judges_follow_their_formulas(noise, share):
    rng = np.random.default_rng(0)
    golden = rng.normal(0, 3, 20000).astype("f2")
    actual = (golden + rng.normal(0, noise, golden.size) * (rng.random(20000) < share)).astype("f2")
    a, g = actual.astype("f8"), golden.astype("f8")
    relative = abs(a - g) / (abs(g) + 1e-7)
    capped = (abs(a - g) <= np.maximum(0.1, abs(g) / 32)).all()

    default = abs(a - g) > 3 * 2**-10 * (abs(g) + np.median(abs(g[g != 0]))) + 2**-24

    def bad(rtol, atol):
        return np.mean(~np.isclose(a, g, rtol, atol))

    report = custom(actual, golden)
    assert verdicts(report) == {
        "default": not default.any(),
        "exact": bad(0, 0) == 0,
        "verify_result": bad(1e-3, 1e-3) <= 1e-3,
        "verify_result_strict": bad(1e-6, 1e-9) <= 1e-4,
        "ttk": bad(2**-9, 2**-9) <= 0.01 and abs(a - g).max() <= 0.1,
        "ttk_close": bad(1e-3, 1e-8) <= 1e-3,
        "mixed": bad(2**-10, 2**-10) <= 0.01 and capped,
        "mere_mare": relative.mean() < 2**-10 and relative.max() < 10 * 2**-10,
        "cosine": a @ g / np.linalg.norm(a) / np.linalg.norm(g) > 0.99,
    }
    assert report.mismatches == default.sum()
    errors = [abs(a - g)[element.index] for element in report.outputs[0].worst]
    assert errors == sorted(abs(a - g)[a != g], reverse=True)[:10]
    own = custom(actual, golden, rtol=0.01, atol=0.002)
    assert own.mismatches == round(bad(0.01, 0.002) * a.size) and own.passed == (not own.mismatches)


def test_copies_are_exact_but_for_nan_and_the_sign_of_zero():
    x = np.array([np.nan, 0, np.inf, 1], "f2")
    case = {"op": "pad", "x": tensor(x), "paddings": 0}
    assert npu_ops.verify(case, [np.array([-np.nan, -0.0, np.inf, 1], "f2")], {"x": x}).passed
    wrong = np.array([1, np.nan, -np.inf, 1.001], "f2")
    assert npu_ops.verify(case, [wrong], {"x": x}).mismatches == 4
    assert npu_ops.verify(case, [wrong], {"x": x}, atol=1e9).mismatches == 3


def test_indices_are_exact_under_any_judge():
    job = right.pool_job(np.random.default_rng(0), shape=[2, 200, 4, 6, 6])
    job.right[1].flat[5] += 1
    for options in ({"atol": 9}, *({"judge": judge} for judge in JUDGES)):
        report = job.verify(job.right, **options)
        assert (report.passed, report.mismatches) == (False, 1)
    assert job.verify(job.right[:1]).passed


def test_neighbouring_large_integers_differ():
    golden = np.array([2**62, 5])
    assert custom(golden + [1, 0], golden).mismatches == 1  # noqa: RUF005


@pytest.mark.parametrize("dtype", BITS)
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_every_dtype_and_degenerate_shape(dtype, shape):
    golden = arrays.random_array(shape, dtype, arrays.seeded(0))
    case = {"op": "custom", "y": {"shape": shape, "dtype": dtype}}
    assert npu_ops.verify(case, [golden.copy()], golden=[golden]).passed
    report = npu_ops.verify(case, [np.zeros_like(golden)], golden=[golden], judge="exact")
    assert report.mismatches == np.count_nonzero(arrays.numbers(golden, dtype))
    json.dumps(report.to_dict(), allow_nan=False)


@settings(max_examples=30)
@given(st.sampled_from(right.JOBS), st.integers(0, 2**32))
def test_places_equal_those_of_each_element(make, seed):
    rng = np.random.default_rng(seed)
    job = make(rng)
    actual, plan = job.right[0].copy(), npu_ops.plan(job.case)
    at = np.unique(rng.integers(0, actual.size, 20))
    actual.flat[at] = np.where(actual.flat[at].astype("f8") > 0, -100, 100)
    report = job.verify([actual])
    owners = [plan.owner(np.unravel_index(each, actual.shape)) for each in at]
    owners, location = [each for each in owners if each], report.outputs[0].location
    assert report.mismatches == at.size
    assert report.cores == sorted({core for core, _ in owners})
    assert location.by_tile == Counter(owners)
    assert location.tail == sum(plan.tiling.tiles.tile(*owner).tail for owner in owners)
    offsets = Counter(at * actual.itemsize % 32 // actual.itemsize)
    assert {k: n for k, n in enumerate(location.by_block_offset) if n} == offsets
    assert json.loads(json.dumps(report.to_dict())) == report.to_dict()


@pytest.mark.parametrize("tiling", [{"blockDim": 8, "tileLength": 4096}, {"tileShape": [8, 256]}])
def test_a_core_with_one_bad_element_among_millions_is_listed(tiling):
    golden = np.ones((9000, 1024), "f2")
    actual = golden.copy()
    actual[:2000], actual[5001, 700], actual[-1, -1] = 3, 4, 5
    report = custom(actual, golden, tiling)
    cores = report.plan.tiling.tiles.owner(np.nonzero(actual != golden))[0]
    assert report.cores == np.unique(cores).tolist() and report.mismatches == 2000 * 1024 + 2
    assert report.outputs[0].location.sampled
    assert [each.index for each in report.outputs[0].worst[:2]] == [(8999, 1023), (5001, 700)]


@given(st.lists(st.booleans(), max_size=300), st.integers(2, 40))
def test_marks_are_a_set_of_positions(flags, most):
    marks, positions = Marks.of(np.array(flags, bool)), np.flatnonzero(flags).tolist()
    sample = marks.sample(most).tolist()
    assert marks.count == len(positions) and len(set(sample)) == min(most, len(positions))
    assert set(sample) <= set(positions) and sample[-1:] == positions[-1:]
    assert marks.holds(np.arange(len(flags))).tolist() == flags


@pytest.mark.parametrize(
    ("where", "words"),
    [
        (np.s_[:, 5], "at axis 1 = 5"),
        (np.s_[..., 16:], "in the last, partial 32-byte block of each row of 20"),
        (np.s_[..., np.pad(np.zeros((18, 18), bool), 1, constant_values=True)], "on the border"),
        (np.arange(6400).reshape(2, 8, 20, 20) % 16 == 3, "at element 3 of a 32-byte block"),
    ],
)
def test_the_pattern_that_holds_is_put_in_words(where, words):
    golden = np.random.default_rng(0).uniform(1, 2, (2, 8, 20, 20)).astype("f2")
    actual = golden.copy()
    actual[where] *= 3
    assert custom(actual, golden).outputs[0].location.sentence.endswith(f"lie {words}.")


def test_the_report_reads_as_text_and_html():
    (actual,) = npu_ops.run(ADD)
    actual.reshape(8, -1)[:, 96:] = 0
    report = npu_ops.verify(ADD, [actual])
    sentence = "All 128 lie in the last, short tile of each core. Each holds 0."
    assert sentence in " ".join(repr(report).split()) and sentence in report._repr_html_()
    assert report.to_dict()["cores"] == list(range(8))
    text = " ".join(repr(report).split())
    assert text.count(report.causes[0].message) == 1 and report.causes[0].advice in text
    assert len(repr(report).splitlines()) <= 22


def test_a_seeded_golden_is_never_passed_off_as_the_users():
    inputs = {name: np.linspace(1, 2, 896, dtype="f2") for name in "xy"}
    actual = npu_ops.run(ADD, **inputs)
    for some in (None, {"x": inputs["x"]}):
        report = npu_ops.verify(ADD, actual, some)
        assert report.to_dict()["golden"] == "seeded"
        assert report.passed is None and report.summary.startswith("No verdict: No data was given")
    assert "seeded" not in repr(npu_ops.verify(ADD, actual, inputs))
    assert "seeded" in repr(report := npu_ops.verify(ADD, npu_ops.run(ADD))) and report.passed


def test_a_lone_golden_is_not_explained_with_our_data():
    job = right.pad_job(np.random.default_rng(0), mode="reflect")
    actual = rerun(job._replace(case=job.case | {"mode": "edge"}))
    report = npu_ops.verify(job.case, actual, golden=job.right)
    assert "pad_mode" not in repr(report) and "Give the inputs (x)" in report.notes[0]
    assert npu_ops.verify(job.case, actual, job.inputs, job.right).causes[0].id == "pad_mode"


def test_a_wrong_golden_is_suspected():
    job = right.add_job(np.random.default_rng(0))
    report = npu_ops.verify(job.case, job.right, job.inputs, [job.right[0] * 2])
    assert not report.passed and not report.causes
    assert report.explanation.startswith("Suspect the golden") and "Suspect" in repr(report)


def test_a_fault_that_changes_nothing_does_not_explain_a_golden_that_is_off_by_rounding():
    x = np.linspace(1, 2, 896, dtype="f2")
    golden = np.nextafter(x + x, np.float16(9))
    report = npu_ops.verify(ADD, [x + x], {"x": x, "y": x}, [golden])
    assert report.passed and report.outputs[0].differing == 896 and not report.causes


def test_the_rim_of_a_tiny_image_is_a_border():
    golden = np.ones((1, 1, 4, 4), "f2")
    actual = np.pad(np.ones((2, 2), "f2"), 1, constant_values=3).reshape(golden.shape)
    assert "All 12 lie on the border" in custom(actual, golden).summary


def test_harmless_forms_pass():
    golden = np.random.default_rng(0).normal(size=(6, 10)).astype(ml_dtypes.bfloat16)
    frozen = np.asfortranarray(golden)
    frozen.setflags(write=False)
    bits = [golden.view(kind) for kind in ("u2", "V2", "u1")]
    for actual in (
        golden.ravel(),
        golden.astype("f4"),
        golden.astype("f8").tolist(),
        frozen,
        *bits,
    ):
        assert custom(actual, golden).passed
    assert "widened" in custom(golden.astype("f4"), golden).notes[0]
    case = {"op": "custom", "y": tensor(golden)}
    assert npu_ops.verify(case, golden, golden=golden.astype("f8") * 1.0001).passed


def test_a_second_fault_is_found_behind_a_wrong_layout():
    golden = np.random.default_rng(0).uniform(1, 2, (1, 20, 5, 5)).astype("f2")
    actual = golden.copy()
    actual.flat[496:] = 0
    report = custom(blocked(actual), golden)
    assert [cause.id for cause in report.causes] == ["wrong_layout", "tail_unwritten"]
    assert report.mismatches == 4 and not any(cause.exact for cause in report.causes)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"actual": [np.zeros(900, "f2")]}, "900 elements in 1,800 bytes.*896 in 1,792 bytes"),
        ({"actual": []}, "lists 0 tensors"),
        ({"actual": [np.zeros(896)] * 2}, "the outputs are z"),
        ({"actual": [np.array(["a"] * 896)]}, "no numbers"),
        ({"actual": [None]}, "no numbers"),
        ({"actual": [[[1], [2, 3]]]}, "expected a number"),
        ({"golden": [np.zeros((2, 448), "f2")]}, "the golden of z is float16 .2, 448."),
        ({"inputs": {"w": 1}}, "unknown input"),
        ({"inputs": {"w": 1}, "golden": [np.zeros(896, "f2")]}, "unknown input"),
        ({"inputs": [1]}, "by name"),
        ({"judge": "tkk"}, "unknown judge"),
        ({"rtol": -1}, "at least 0"),
        ({"judge": "cosine", "atol": 1}, "not cosine"),
        ({"case": {"op": "custom", "y": HALVES}}, "give a golden"),
    ],
)
def test_bad_input_gets_our_own_message(arguments, words):
    with pytest.raises(CaseError, match=words):
        npu_ops.verify(**{"case": ADD, "actual": [np.zeros(896, "f2")]} | arguments)


def lines(indices, ratio=""):
    printed = [f"data index: {at:06d}, expected: {at}.5, actual: 0.0, rdiff: 1.0" for at in indices]
    return "\r\n".join([*printed, ratio])


def test_pasted_lines_are_located():
    tails = [112 * core + at for core in range(8) for at in range(96, 112)]
    report = locate_lines(ADD, lines(tails, "error ratio: 0.1429, tolerance: 0.0010"))
    assert (report.passed, report.mismatches, report.cores) == (False, 128, list(range(8)))
    assert "last, short tile of each core. Each holds 0" in report.summary and not report.warning
    assert report.causes[0][:2] == ("tail_unwritten", False)
    assert report.outputs[0].worst[0].index == (895,)


def test_lines_that_were_cut_off_say_so():
    report = locate_lines(ADD, lines(range(101), "error ratio: 0.9000"))
    assert "first 101 bad values of about 806" in report.summary and not report.causes
    with pytest.raises(CaseError, match="896 is past the end"):
        locate_lines(ADD, lines([896]))
