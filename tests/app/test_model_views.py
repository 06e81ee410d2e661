"""The Model page, its link, its script, its cell and the cell's exports show the same."""

import json
import struct
from dataclasses import replace

import pytest

import npu_ops
from npu_ops import notebook as notebooks
from npu_ops import views
from npu_ops.models.calls import ModelCall
from npu_ops.models.examples import example
from npu_ops.notebook import capture, stills
from npu_ops.notebook.store import Store
from npu_ops.views import surface
from npu_ops.views.answer import caseless
from npu_ops.views.model import crash, opening
from tests.app.test_one_state import in_html, in_jupyter, of_figures, on_screen
from tests.models.model_samples import PROFILE, crash_lines, launch, plog, table
from tests.sturdy.pages import charts, control, visit, words


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    return Store(tmp_path)


def pasted(text):
    app = visit("model")
    control(app, "text_area", "paste").set_value(text)
    return app.run()


def kept(report):
    return capture.with_report(notebooks.Notebook(), report, caseless(), "")


def test_every_rendering_of_a_rerun_is_the_screens(store, tmp_path, monkeypatch):
    app = pasted(table(PROFILE))
    control(app, "selectbox", "soc").set_value("Ascend950")
    control(app.run(), "text_input", "find").set_value("reducesum")
    assert "rerun on the Ascend950" in words(app.run()) and "No call falls" in words(app)
    assert "These are 1 of" in words(app)
    shown = on_screen(app)
    assert on_screen(visit("model", **dict(app.session_state["model"].holder.link))) == shown

    (tmp_path / opening.PASTED).write_text(table(PROFILE))
    monkeypatch.chdir(tmp_path)
    with surface.on(views.Sheet()):
        script = opening.script(app.session_state["model"])
    exec(script.partition("for figure")[0], names := {})
    assert of_figures(names["shown"].figures) == shown and "These are 1 of" in str(names["shown"])

    control(app, "button", "add_to_notebook").click().run()
    notebook, _ = store.open(store.names()[0])
    assert (
        on_screen(visit("notebook"))
        == shown
        == in_html(notebooks.export(notebook, "html").decode())
    )
    (sheet,) = in_jupyter(notebooks.export(notebook, "ipynb"))
    assert of_figures(sheet.figures) == shown and str(sheet) == str(names["shown"])
    exec(notebooks.export(notebook, "py"), names)
    assert names["model1_report"].to_dict() == names["report"].to_dict()


def test_a_file_that_cannot_be_read_shows_no_example_and_stays_in_its_box():
    app = pasted("nothing\nof the kind")
    assert "No report:" in words(app) and not charts(app)
    assert control(app, "text_area", "paste").value == "nothing\nof the kind"


def test_a_link_may_hold_anything():
    options = {"call": "99", "page": "-4", "show": "7", "soc": "x", "sizes": "[1]", "core": "1e9"}
    for name in ("profile", "crash", "other"):
        params = {f"model.{key}": text for key, text in (options | {"example": name}).items()}
        assert "An example" in words(visit("model", **params))
    assert "upload it again" in words(visit("model", **{"file:model": "00:gone.csv"}))


def test_the_bars_add_up_to_all_but_communication():
    rows = [launch(f"aclnnOp{at}_K_Op{at}", at + 1, "4 FLOAT ND", "4 FLOAT ND") for at in range(30)]
    (figure,) = views.render_report(npu_ops.report(table(PROFILE + rows))).figures
    spent = sum(row[4] for row in PROFILE + rows if row[3] != "HCCL")
    assert sum(sum(trace.x) for trace in figure.data if trace.type == "bar") == pytest.approx(spent)


def test_names_stay_text():
    name = "<img src=x><a href='y'>"
    report = npu_ops.report(table([launch(name, 3, "4 FLOAT ND", "4 FLOAT ND")]))
    sheet = views.render_report(report)
    assert name in str(sheet) and "<img" not in sheet.to_html("a")
    assert "<img" not in json.dumps(sheet.figures[0].to_dict())


def test_a_dump_opens_on_its_first_wrong_call():
    report = example("profile")
    calls = [
        replace(call, verdict="failed" if at > 2 else "passed")
        for at, call in enumerate(report.calls)
    ]
    shown = str(views.render_report(replace(report, calls=calls)))
    assert f"{calls[3].label}: {calls[3].name}" in shown and calls[3].label != "PadV3"


def test_a_core_is_opened_only_in_the_launch_that_crashed():
    report = example("crash")
    assert crash.tile(report.ranked[0], 47) == (47, 0)
    for soc in ("910B4", "950"):
        assert crash.tile(report.on_chip(soc).ranked[0], 47) == ()


def test_a_cell_follows_the_notebooks_chip_and_fails_where_a_call_is_refused():
    keys = {"op": "exp", "entry": "aclnn", "x": {"shape": [8], "dtype": "bfloat16"}}
    report = replace(example("profile"), calls=[ModelCall(name="a", keys=keys)], recorded_on=None)
    notebook = notebooks.loads(notebooks.dumps(kept(report)))
    assert [each.fails for each in notebooks.run(notebook)] == [False]
    other = replace(notebook, chip=report.on_chip("310P3").soc)
    assert [each.fails for each in notebooks.run(other)] == [True]
    damaged = notebooks.change(notebook, "model1", report={"calls": 3})
    assert notebooks.run(damaged)[0].status == "error"


@pytest.mark.parametrize("key", ["keys", "by_family"])
def test_opening_a_notebook_compiles_no_source(key, monkeypatch):
    monkeypatch.setattr("npu_ops.models.calls.plan", lambda case: pytest.fail("it was planned"))
    keys = {"op": "ascendc", "files": {"a.cpp": "int unapproved;"}}
    given = {"keys": keys} if key == "keys" else {"keys": {}, "by_family": {"A2": keys}}
    report = npu_ops.report(plog(crash_lines("Mine", 0, 8, struct.pack("<I", 4), [7])))
    notebook = kept(replace(report, calls=[replace(report.calls[0], **given)]))
    assert "has not been compiled" in str(stills.sheet(notebooks.Evaluation(notebook), "model1"))
