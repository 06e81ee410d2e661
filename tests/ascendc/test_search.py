"""The search is checked against faults whose smallest failing shape can be worked out by hand."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

import npu_ops
from npu_ops import CaseError
from npu_ops.ascendc import example
from npu_ops.cli.kernel import kernel
from npu_ops.searching.family import family_of

HOST, KERNEL = "op_host/softsign.cpp", "op_kernel/softsign.cpp"


def softsign(file=HOST, old="", new="", shape=(8, 1024), name="softsign"):
    case = example(name) | {"inputs": {"x": {"shape": list(shape), "dtype": "float16"}}}
    assert old in case["files"][file]
    case["files"][file] = case["files"][file].replace(old, new)
    return case


def right(x):
    return x / (1 + abs(x.astype(np.float64)))


def size(found):
    return np.prod(found.case["inputs"]["x"]["shape"])


@pytest.mark.parametrize(
    ("case", "id", "least"),
    [
        (softsign(name="dropped_tail"), "tail_dropped", 1),
        (softsign(name="never_freed", shape=(4, 4)), "deadlock", 2 * 1024 + 1),
        (softsign(HOST, "(total + cores - 1) / cores", "total / cores"), "unwritten", 4097),
    ],
)
def test_a_hidden_fault_is_found_and_shrunk_to_the_least_size(case, id, least):
    assert npu_ops.execute(case).ok
    found = npu_ops.search(case)
    assert (found.ok, found.findings[0].id, size(found)) == (False, id, least)
    assert npu_ops.execute(found.case).findings[0].id == id


def test_a_right_kernel_passes_every_shape_and_dtype():
    seen = set()

    def watched(x):
        seen.add((x.dtype.name, x.size))
        return right(x)

    found = npu_ops.search(softsign(), watched)
    assert (found.ok, found.passed, found.dtypes) == (True, 200, ("float16", "float32"))
    for dtype, block in (("float16", 16), ("float32", 8)):
        lengths = {1, block + 1, 8 * block + 1, 49, 1024, 1025, 2049, 196352 // 32 * block + 1}
        assert {(dtype, length) for length in lengths} <= seen


def test_a_fault_of_one_dtype_and_wrong_values_need_a_reference():
    case = softsign(KERNEL, "(1.0f)", "(sizeof(DTYPE_X) == 4 && count > 100 ? 1.01f : 1.0f)")
    assert npu_ops.search(case, shapes=20).ok
    found = npu_ops.search(case, right)
    assert found.case["inputs"] == {"x": {"shape": [1, 101], "dtype": "float32"}}
    assert [(each.id, each.line) for each in found.findings] == [("wrong_values", 57)]
    assert npu_ops.search(case, right, shapes=20, rtol=0.02).ok


def test_a_result_that_cancels_is_no_fault():
    """x - softsign(x) is far smaller than x for a small x, but has the rounding error of x."""
    div = "AscendC::Div(yLocal, xLocal, yLocal, count);"
    case = softsign(KERNEL, div, f"{div} AscendC::Sub(yLocal, xLocal, yLocal, count);", [4])
    data = {"x": np.float16([0.0123, 1.5, -0.7, 0.9])}
    assert npu_ops.search(case, lambda x: x - right(x), data, shapes=8).ok
    assert not npu_ops.search(case, lambda x: x - right(x), data, shapes=8, rtol=0.003).ok
    assert npu_ops.search(case, lambda x: x - right(x), vary={"x": "2000000"}, shapes=1).ok


def test_a_function_gets_the_attributes_that_it_names():
    def scaled(x, branch, *, alpha):
        return x.astype(float) + alpha * branch.astype(float)

    class Model:
        def forward(self, x, branch, alpha=1.0):
            return scaled(x, branch, alpha=alpha)

    case = example("residual_scale") | {"attrs": {"alpha": 3.0}}
    for reference in (scaled, Model().forward, np.errstate(all="ignore")(Model().forward)):
        assert npu_ops.search(case, reference, shapes=1).ok


@pytest.mark.parametrize("more", [[], ["--search"]])
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(x):\n    return x.sigmoid()", "golden.py:2 with AttributeError"),
        ("def f(x, y):\n    return x", "(x float16 [4, 4]), failed with TypeError"),
        ("\nimport no_such_module", "golden.py:2 with ModuleNotFoundError"),
    ],
)
def test_a_reference_that_raises_is_blamed_at_its_line(source, words, more, tmp_path):
    (tmp_path / "golden.py").write_text(source)
    folder, run = str(tmp_path / "op"), CliRunner().invoke
    run(kernel, [folder, "--example", "softsign"])
    options = ["--input", "x=4,4:float16", "--reference", f"{tmp_path}/golden.py:f", *more]
    error = run(kernel, [folder, *options]).exception
    assert isinstance(error, CaseError) and words in str(error)


def test_one_unwritten_element_is_named_once():
    case = softsign(shape=[9, 1351]) | {"tiling": {"total": 12158}}
    assert "1 element of y, at y[8, 1350]." in npu_ops.execute(case).findings[0].message


def test_a_refusal_is_no_fault_and_the_last_accepted_extent_is_tried():
    total = "uint32_t wanted"
    guard = "if (total > 777) return ge::GRAPH_FAILED; "
    found = npu_ops.search(softsign(HOST, total, guard + total, [100]), shapes=30)
    assert found.ok and found.refused
    case = softsign(HOST, total, f"{guard} total -= total == 777; {total}", [100])
    assert size(npu_ops.search(case)) == 777


def test_the_user_says_what_varies():
    case = softsign(name="dropped_tail")
    assert npu_ops.search(case, vary={"x": "1, 16 * min(n, 256)"}, shapes=20).ok
    found = npu_ops.search(case, vary={"x": [3, "n"]})
    assert found.case["inputs"]["x"]["shape"] == [3, 1]


def tensors(**shapes):
    return {name: {"shape": shape, "dtype": "float16"} for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("y", "z", "vary", "rules"),
    [
        ([6, 40], [6, 40], {}, {"y": "rows, cols", "z": "rows, cols"}),
        ([40], [6, 1], {}, {"y": "cols", "z": "rows, 1"}),
        ([1], [240], {}, {"y": None, "z": "rows * cols"}),
        ([6], [6, 47], {}, {"x": "rows, 40", "y": "rows", "z": "rows, 47"}),
        ([40], [6, 40], {"x": "6, 8 * n"}, {"y": "8 * n", "tiling.perCore": "6 * (8 * n)"}),
    ],
)
def test_extents_that_are_equal_vary_together(y, z, vary, rules):
    case = example("add_alone") | {"inputs": tensors(x=[6, 40], y=y), "outputs": tensors(z=z)}
    case = npu_ops.parse_case(case | {"tiling": {"block_dim": 1, "perCore": 240, "tile": 16}})
    family = family_of(case, vary)
    assert {key: family.vary.get(key) for key in rules} == rules
    assert family.call(family.given) == case


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        (softsign(), {"vary": {"q": "n"}}, "unknown tensor"),
        (softsign(), {"vary": {"x": "n,,"}}, "cannot read"),
        (softsign(), {"vary": {"x": "print(n)"}}, "cannot read"),
        (softsign(), {"vary": {"x": "n", "tiling.nope": "n"}}, "nope"),
        (softsign(), {"shapes": 0}, "at least 1"),
        (softsign(), {"reference": "add"}, "takes"),
        (example("column_totals"), {}, "its own shapes"),
        ({"op": "exp", "x": {"shape": [8], "dtype": "float16"}}, {}, "Ascend C"),
    ],
)
def test_bad_input_is_named(case, options, words):
    with pytest.raises(CaseError, match=words):
        npu_ops.search(case, **options)


def test_the_command_prints_a_command_that_shows_the_fault(tmp_path):
    folder, run = str(tmp_path / "my op"), CliRunner().invoke
    run(kernel, [folder, "--example", "never_freed"])
    result = run(kernel, [folder, "--search"])
    assert result.exit_code == 1 and "[deadlock]" in result.output
    again = run(kernel, shlex.split(result.output.splitlines()[-1])[2:])
    assert again.exit_code == 1 and "[deadlock]" in again.output

    (tmp_path / "golden.py").write_text("def same(x):\n    return x\n")
    options = [folder, "--search", "--vary", "x=min(n,9)", "--shapes", "5", "--json"]
    assert run(kernel, options).exit_code == 0
    result = run(kernel, [*options, "--reference", f"{tmp_path}/golden.py:same"])
    assert json.loads(result.stdout)["findings"][0]["id"] == "wrong_values"
    assert "golden.py:NAME" in str(run(kernel, [*options, "--reference", "golden.py"]).exception)
