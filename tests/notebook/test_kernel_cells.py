"""A kernel as a cell, and the click that source from elsewhere waits for."""

import json
from uuid import uuid4

import numpy as np
import pytest

import npu_ops
from npu_ops import notebook as notebooks
from npu_ops.ascendc.examples import example
from npu_ops.notebook.cells import call_keys
from npu_ops.notebook.store import Store
from npu_ops.views import approval
from npu_ops.views.kernel.editing import change_source
from npu_ops.views.registry import views_for
from tests.notebook.notebook_samples import of
from tests.sturdy.pages import stops, visit, words

KERNEL = "op_kernel/softsign.cpp"
X = {"shape": [5, 77], "dtype": "float16"}


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    return Store(tmp_path)


def kernel(name, case, **keys):
    return {"id": name, **call_keys(case), **keys}


def chain(name="softsign"):
    sums = {"op": "add", "x": X, "y": X}
    both = {"x": {"cell": "soft"}, "y": {"cell": "data"}}
    return of(
        {"id": "data", "kind": "tensor", **X},
        kernel("soft", example(name), inputs={"x": {"cell": "data"}}),
        {"id": "again", "kind": "check", "of": "soft"},
        {"id": "sums", "kind": "operator", "case": sums, "inputs": both},
        kernel("mine", add_alone(), inputs=both, reference="none"),
        {"id": "same", "kind": "check", "of": "mine", "golden": [{"cell": "sums"}]},
    )


def add_alone():
    return example("add_alone") | {
        "outputs": {"z": X},
        "tiling": {"block_dim": 1, "perCore": 385, "tile": 385},
    }


def test_a_kernel_takes_and_feeds_other_cells():
    results = notebooks.Evaluation(chain())
    (x,), (y,), (sums,) = map(results.values, ("data", "soft", "sums"))
    assert np.array_equal(y, x / (1 + abs(x))) and np.array_equal(sums, x + y)
    assert results.plan("soft").site((4, 76)).file == KERNEL
    assert results.examination("again").report.passed
    # Its plain DataCopy leaves the 385th element, which the check finds too.
    assert results.examination("same").report.mismatches == 1


@pytest.mark.parametrize(
    ("name", "failed"), [("softsign", []), ("dropped_tail", ["soft", "again"])]
)
def test_a_run_and_the_exports_agree(name, failed):
    notebook = notebooks.delete(notebooks.delete(chain(name), "same"), "mine")
    assert [each.cell for each in notebooks.run(notebook) if each.fails] == failed
    script = notebooks.export(notebook, "py").decode()
    exec(script.rpartition("assert not failures")[0], names := {})
    assert names["failures"] == failed
    html = notebooks.export(notebook, "html").decode()
    assert "AscendC::LocalTensor&lt;DTYPE_X&gt;" in html and ("[tail_dropped]" in html) == bool(
        failed
    )


def test_source_is_stored_by_the_line_and_comes_back_whole():
    case = example("softsign")
    case["files"] |= {"id": 'of\r\n"cell"\x0c\n\n', "text": "{{soft.cores}}"}
    notebook = of(kernel("soft", case))
    text = notebooks.dumps(notebook)
    assert (
        json.loads(text)["version"] == 2 and b'     "constexpr int32_t BUFFER_NUM = 2;",\n' in text
    )
    renamed = notebooks.edits.rename(notebooks.loads(text), "soft", "of")
    assert renamed["of"].whole_case == case


def test_wrong_values_fail_a_kernel_that_breaks_no_rule():
    (found,) = notebooks.run(of(kernel("mine", example("add_alone"), reference="sub")))
    assert found.fails and "no rule is broken, but" in found.summary
    case = example("add_alone")
    case["files"] = {name: text.replace("yGm[at]", "yGm") for name, text in case["files"].items()}
    (found,) = notebooks.run(of(kernel("mine", case, reference="add")))
    assert "Possible cause: add_alone.cpp:30: This loads y" in found.summary


def test_a_reference_is_a_function_or_a_built_in_operator():
    case = example("add_alone")
    assert npu_ops.verify_kernel(case, np.add).passed and npu_ops.verify_kernel(case, "add").passed
    assert not npu_ops.verify_kernel(case, {"op": "mul"}).passed
    with pytest.raises(npu_ops.CaseError, match="exp takes x, but the kernel has 2 inputs"):
        npu_ops.verify_kernel(case, "exp")


@pytest.fixture
def foreign():
    case = example("add_alone")
    case["files"]["add_alone.cpp"] += f"// {uuid4()}\n"
    return case


@pytest.fixture
def compiles(monkeypatch):
    """The projects that anything tried to read or build."""
    from npu_ops.ascendc.project import Project

    units, unit = [], Project.unit
    monkeypatch.setattr(Project, "unit", lambda *a, **k: units.append(a) or unit(*a, **k))
    return units


def press(app, label):
    next(each for each in app.button if each.label == label).click().run()
    return words(app)


def test_source_in_a_link_waits_for_a_click_on_every_page(foreign, compiles):
    for page, view in dict(stops("ascendc")[::-1]).items() | {
        ("cores", "sweep"),
        ("cores", "chips"),
    }:
        assert "has not been compiled" in words(visit(page, foreign, view=view))
    app = visit("kernel", foreign)
    change_source(app.session_state["current"], {"defines": {"TYPED": 1}})
    assert "has not been compiled" in words(app.run()) and not compiles
    assert "Passed:" in press(app, "Compile and run") and compiles


def test_a_macro_makes_our_own_example_wait_too(compiles):
    app = visit("kernel", example("add_alone") | {"defines": {"Add": f"Sub /* {uuid4()} */"}})
    assert "has not been compiled" in words(app) and not compiles


@pytest.mark.parametrize("kind", ["kernel", "operator"])
def test_source_in_a_notebook_waits_for_a_click_that_outlasts_a_restart(
    kind, foreign, compiles, store
):
    cell = kernel("a", foreign) if kind == "kernel" else {"id": "a", "kind": kind, "case": foreign}
    note = {"id": "cited", "kind": "note", "text": "{{a.cores}} {{a.largest}} {{c.verdict}}"}
    notebook = of(cell, {"id": "c", "kind": "check", "of": "a"}, note)
    app = visit("notebook", notebook=store.create(notebook).name)
    exports = [notebooks.export(notebook, to, compiles=False) for to in ("html", "py", "ipynb")]
    assert all(b"has not been compiled" in each for each in exports)
    assert "has not been compiled" in words(app) and not compiles
    assert "Passed:" in press(app, "Compile and run")
    approval._APPROVED.clear()
    assert approval.is_approved(foreign["files"], {})


STOPPED = {
    "compile_error": ("op_kernel/softsign.cpp", "AscendC::Abs(", "AscendC::Abs(nothing, "),
    "crash": ("op_host/softsign.cpp", "context->SetBlockDim(", "context->SetBlockDim(0 * "),
    "no kernel": ("op_kernel/softsign.cpp", "__global__", ""),
}


@pytest.mark.parametrize("name", STOPPED)
def test_every_view_stands_source_that_does_not_run(name):
    case, (file, old, new) = example("softsign"), STOPPED[name]
    case["files"][file] = case["files"][file].replace(old, new)
    for view in views_for("ascendc"):
        npu_ops.views.render(case, view, at=[1, 2])
    app = visit("kernel", case)
    assert "npu-error" in str([each.proto.body for each in app.get("html")])
    assert notebooks.run(of(kernel("a", case)))[0].fails
    assert "AscendC::Div" in notebooks.export(of(kernel("a", case)), "html").decode()
