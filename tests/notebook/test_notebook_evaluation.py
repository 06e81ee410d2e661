from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from npu_ops import CaseError, running
from npu_ops import notebook as notebooks
from npu_ops.core.cache import ENTRY_BYTES, Cache
from npu_ops.core.chips import chip
from npu_ops.notebook import capture, edits, facts, starters
from npu_ops.notebook.edits import History
from npu_ops.verification.verifying import examine
from npu_ops.views.state import State
from tests.notebook.notebook_samples import check, form, note, of, pad, tensor

FORKED = of(
    tensor("t", data="ramp"),
    pad("a", "t", value=1),
    pad("b", "a", value=2),
    pad("side", "t", value=3),
    note("words", "{{b.shape}}"),
)


@pytest.fixture
def computed(monkeypatch):
    """The constants of the pads that were run."""
    calls, compute = [], running.compute

    def counted(plan, *arguments):
        calls.append(plan.case.value)
        return compute(plan, *arguments)

    monkeypatch.setattr(running, "compute", counted)
    return calls


def test_an_edit_recomputes_only_what_depends_on_it(computed):
    cache = Cache(2**24)

    def calls_for(notebook):
        computed.clear()
        evaluation = notebooks.Evaluation(notebook, cache)
        for name in ("a", "b", "side"):
            evaluation.values(name)
        return list(computed)

    assert calls_for(FORKED) == [1, 2, 3]
    assert calls_for(notebooks.change(FORKED, "a", case=pad("a", value=7)["case"])) == [7, 2]
    assert calls_for(notebooks.change(FORKED, "a", title="New", view="cores")) == []
    assert calls_for(notebooks.change(FORKED, "t", shape=[2, 2])) == [1, 2, 3]
    assert calls_for(FORKED) == []


def test_a_chain_and_its_citations_follow_the_first_cell():
    evaluation = notebooks.Evaluation(notebooks.change(FORKED, "t", shape=[2, 2]))
    expected = np.pad(np.pad([[1, 2], [3, 4]], 1, constant_values=1), 1, constant_values=2)
    assert np.array_equal(evaluation.values("b")[0], expected)
    assert facts.cite(evaluation, "{{b.shape}}, {{b.largest}}") == "[6, 6], 4"
    assert "did you mean 'cores'" in facts.cite(evaluation, "{{b.core}}")
    assert evaluation.keys["words"] != notebooks.Evaluation(FORKED).keys["words"]


def test_the_longest_chain_runs_once_within_a_cache_too_small_for_it(computed):
    links = (pad(f"c{i + 1}", f"c{i}", paddings=0) for i in range(499))
    cache = Cache(4 * ENTRY_BYTES)
    evaluation = notebooks.Evaluation(of(tensor("c0", data="ramp"), *links), cache)
    assert evaluation.values("c499")[0].ravel().tolist() == list(range(1, 13))
    assert len(computed) == 499
    assert cache.held_bytes <= 4 * ENTRY_BYTES


def test_a_failing_cell_fails_only_those_below_it():
    outcomes = notebooks.run(notebooks.change(FORKED, "a", case={"op": "pads"}))
    assert [each.status for each in outcomes] == ["ok", "error", "error", "ok"]
    assert "did you mean 'pad'" in outcomes[1].summary
    assert outcomes[2].summary == "input x: a has failed."
    assert "a has been deleted" in notebooks.run(notebooks.delete(FORKED, "a"))[1].summary
    assert "a is not a cell above" in notebooks.run(of(pad("a", "a")))[0].summary


def test_a_billion_elements_are_planned_without_values():
    huge = of(tensor("t", shape=(2**16, 2**16)), pad("a", "t"), check("c", "a"))
    _, planned, checked = notebooks.run(huge)
    assert planned.status == "ok"
    assert "past the limit" in checked.summary


def test_one_switch_moves_every_cell_and_back():
    moved = replace(FORKED, chip=chip("950"))
    for notebook, name in ((moved, "Ascend950"), (replace(moved, chip=None), "Ascend910B1")):
        evaluation = notebooks.Evaluation(notebook)
        assert {evaluation.plan(each).case.soc.name for each in ("a", "b", "side")} == {name}


def test_a_check_fails_the_notebook_unless_it_is_not_required():
    cells = tensor("t"), pad("a", "t", mode="reflect"), pad("b", "t", mode="edge")
    *_, wrong, allowed, right = notebooks.run(
        of(*cells, check("c", "a", "b"), check("d", "a", "b", required=False), check("e", "a"))
    )
    assert (wrong.status, wrong.fails, allowed.fails) == ("failed", True, False)
    assert "edge mode" in wrong.summary
    assert right.status == "passed"


@given(st.lists(st.floats(-99, 99, width=32), min_size=1), st.floats(0.01, 3), st.integers(-9, 9))
def test_quantizing_follows_its_formula(values, scale, zero_point):
    found = notebooks.convert(
        np.array(values, "f4"), "float32", dtype="int8", scale=scale, zero_point=zero_point
    )
    assert found.tolist() == [min(max(round(v / scale) + zero_point, -128), 127) for v in values]


def test_a_cast_to_an_integer_truncates_and_saturates():
    floats = np.array([-1.9, 1.9, np.nan, np.inf, -1e30], "f4")
    assert notebooks.convert(floats, "fp32", dtype="uint8").tolist() == [0, 1, 0, 255, 0]
    assert notebooks.convert(floats, "fp32", dtype="int4").tolist() == [-1, 1, 0, 7, -8]
    assert notebooks.convert(floats, "fp32", dtype="int64")[3:].tolist() == [2**63 - 1, -(2**63)]
    assert notebooks.convert(np.array([2**53 + 1]), "int64", dtype="uint64")[0] == 2**53 + 1
    assert notebooks.convert(np.array(300, "i4"), "int32", dtype="int8") == 127


def test_no_dtype_is_converted_unasked():
    weights = {"weight": form("int8", 1, 1, 1, 1), "scale": form("uint64", 1)}
    conv = pad("conv", "t") | {"case": {"op": "quant_conv", **weights}}
    notebook = of(tensor("t", shape=(1, 1, 3, 3)), conv)
    assert notebooks.Evaluation(notebook).plan("conv").error
    link = {"cell": "t", "dtype": "int8", "scale": 0.1}
    assert (
        notebooks.Evaluation(notebooks.change(notebook, "conv", inputs={"x": link})).plan("conv").ok
    )


@pytest.mark.parametrize("op", starters.operators())
@pytest.mark.parametrize(("dtype", "shape"), [("float32", (9,)), ("int8", (1, 2, 6, 6))])
def test_a_new_operator_fits_the_output_above_it(op, dtype, shape):
    notebook = of(tensor("t", dtype, shape))
    cell = starters.starter(notebooks.Evaluation(notebook), op, 1)
    assert cell.inputs["x"].cell == "t"
    assert notebooks.Evaluation(notebooks.add(notebook, cell)).plan(cell.id).ok


def test_cells_move_duplicate_and_rename():
    assert list(edits.move(FORKED, "side", -2).places) == ["t", "side", "a", "b", "words"]
    with pytest.raises(CaseError, match="b takes values from a"):
        edits.move(FORKED, "a", 1)
    assert list(edits.duplicate(FORKED, "a").places)[1:3] == ["a", "a1"]
    renamed = edits.rename(edits.rename(FORKED, "a", "first"), "b", "second")
    assert renamed["second"].inputs["x"].cell == "first"
    assert renamed["words"].text == "{{second.shape}}"
    with pytest.raises(CaseError, match="two cells are named b"):
        edits.rename(FORKED, "a", "b")


def test_undo_and_redo_walk_a_bounded_history():
    history = History(FORKED)
    for seed in range(150):
        history = history.then(notebooks.change(history.now, "t", seed=seed))
    assert len(history.past) == edits.MAX_UNDO
    assert history.undo().undo().now["t"].seed == 147
    assert history.undo().redo() == history
    assert history.undo().then(FORKED).redo().now is FORKED


@pytest.mark.parametrize("sent", [np.asarray, lambda y: y + 1, lambda y: y.astype("f2")])
def test_a_captured_verification_gives_the_same_report(sent):
    case, x = pad("a")["case"], np.arange(12, dtype="f4").reshape(3, 4)
    seen = examine(npu_ops.plan(case), [sent(np.pad(x, 1))], {"x": x}, atol=0.5)
    kept = notebooks.loads(
        notebooks.dumps(
            capture.with_check(notebooks.Notebook(), State(seen.report.plan.case), seen)
        )
    )
    assert notebooks.Evaluation(kept).examination("check1").report.summary == seen.report.summary


@pytest.mark.parametrize("with_golden", [False, True])
def test_a_captured_check_keeps_the_users_input_when_another_is_seeded(with_golden):
    case = {"op": "add", "x": form("float32", 8), "y": form("float32", 8)}
    x = np.arange(8, dtype=">f4")
    (z,) = npu_ops.run(case, x=x)
    examination = examine(npu_ops.plan(case), [z], {"x": x}, [z] if with_golden else None)
    notebook = capture.with_check(of(), State(examination.report.plan.case), examination)
    assert notebooks.Evaluation(notebook).inputs("add1")["x"].tolist() == x.tolist()
    assert notebooks.run(notebook)[-1].status == "passed"


def test_an_output_that_equals_ours_is_given_no_fault():
    cell = check("c", "broken", "broken", golden=[{"cell": "blur"}])
    evaluation = notebooks.Evaluation(notebooks.add(notebooks.lesson("quantized"), cell))
    report = evaluation.examination("c").report
    assert not report.passed and not any(cause.exact for cause in report.causes)
