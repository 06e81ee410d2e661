"""The pages without a browser: every view in a cell, the forms, and what saving says."""

import errno
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from npu_ops import notebook as notebooks
from npu_ops.notebook import starters
from npu_ops.notebook.lessons import LESSONS
from npu_ops.notebook.store import Store
from npu_ops.views.registry import views_for
from tests.notebook.notebook_samples import VERSION_1, check, of, pad, tensor
from tests.sturdy.pages import charts, control

APP = str(Path(__file__).parents[2] / "app.py")
CHAIN = of(tensor("t", data="ramp"), pad("a", "t") | {"view": "values"})


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    return Store(tmp_path)


def words(app):
    assert not app.exception
    text = " ".join(element.proto.body for element in app.get("html"))
    assert "A fault in npu_ops" not in text
    return text


def opened(page="notebook", **params):
    app = AppTest.from_file(APP, default_timeout=300).switch_page(f"pages/{page}.py")
    app.query_params.update(params)
    words(app.run())
    return app


def enter(app, kind, key, value=None):
    """AppTest keeps only the elements of a fragment's rerun, so a whole run follows."""
    widget = control(app, kind, key)
    (widget.click() if kind == "button" else widget.set_value(value)).run()
    return words(app) + words(app.run())


def press(app, label):
    next(each for each in app.button if each.label == label).click().run()
    return words(app)


@pytest.mark.parametrize("op", ["pad", "adaptive_max_pool3d", "quant_conv", "add"])
def test_two_cells_can_show_any_view_side_by_side(store, op):
    notebook = of(tensor("t", "float16", (1, 2, 6, 6)))
    cell = starters.starter(notebooks.Evaluation(notebook), op, 1)
    for number, view in enumerate([*views_for(op)] * 2):
        notebook = notebooks.add(notebook, cell.replace(id=f"c{number}", view=view))
    assert "cannot run" not in words(opened(notebook=store.create(notebook).name, present="1"))


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_opens_as_a_copy_and_can_be_solved(store, name):
    app = opened("lessons", lesson=name)
    assert "Unsolved:" in words(app) and "cannot run" not in words(app)
    assert store.names() == []
    assert "Solved:" in press(app, "Show a solution")
    assert store.names() == [f"lesson-{name}"]


def test_reopening_a_lesson_gives_the_solved_copy_and_a_new_one_hides_none(store):
    press(opened("lessons", lesson="why-tile"), "Show a solution")
    assert "Solved:" in words(opened("lessons", lesson="why-tile"))
    app = opened("lessons", lesson="why-tile", fresh="1")
    assert "Unsolved:" in words(app) and "Unsolved:" in words(app.run())
    press(app, "Show a solution")
    links = str([each.proto for each in opened("lessons").get("page_link")])
    assert len(store.names()) == 2
    assert all(f'notebook={name}"' in links for name in store.names())


def test_a_reader_is_offered_no_other_case(store):
    app = opened("lessons", lesson="adaptive-windows")
    assert "On an Ascend950" in words(app) and "Open it" not in [b.label for b in app.button]


def test_the_example_is_drawn_and_nothing_is_saved_for_looking(store):
    app = opened()
    assert len(charts(app)) >= 4 and "Passed:" in words(app)
    assert store.names() == []


def test_every_kind_of_cell_has_a_form(store):
    app = opened(notebook=store.create(notebooks.load(VERSION_1)).name)
    press(app, "Unfold all")
    for toggle in app.toggle:
        toggle.set_value(True)
    assert "cannot run" not in words(app.run())


def test_a_tensor_is_typed_and_uploaded(store):
    app = opened(notebook=(name := store.create(CHAIN).name))

    def values():
        return notebooks.Evaluation(store.open(name)[0]).values("a")[0][1:-1, 1:-1].tolist()

    enter(app, "selectbox", "t.field.data", "typed")
    enter(app, "text_area", "t.field.values", "[[1, 2.5], [3, 4]]")
    assert values() == [[1, 2.5], [3, 4]]
    assert 'npu-problem" role' in enter(app, "text_area", "t.field.values", "1 two")
    enter(app, "selectbox", "t.field.data", "uploaded")
    np.save(file := io.BytesIO(), np.array([[7, 8, 9]], "i1"))
    app.file_uploader[0].upload("x.npy", file.getvalue()).run()
    enter(app, "button", "t.use")
    assert values() == [[7, 8, 9]]


def test_a_zero_can_be_given_a_sign(store):
    app = opened(
        notebook=(name := store.create(of(tensor("t", shape=[2], values=[0.0, 1.5]))).name)
    )
    enter(app, "text_area", "t.field.values", "-0.0 1.5")
    assert str(store.open(name)[0]["t"].values) == "(-0.0, 1.5)"


def test_a_check_takes_a_file(store):
    app = opened(notebook=(name := store.create(notebooks.add(CHAIN, check("c", "a"))).name))
    enter(app, "toggle", "c.field.editing", True)
    enter(app, "toggle", "c.field.file", True)
    dump = np.pad(np.arange(1, 13, dtype="f4").reshape(3, 4), 1, "edge")
    app.file_uploader[0].upload("output.bin", dump.tobytes()).run()
    assert "18 of 30 values" in enter(app, "button", "c.use")
    assert list(store.open(name)[0].places) == ["t", "a", "actual1", "c"]


def test_a_linked_input_is_quantized_in_its_form_and_cut_by_a_new_shape(store):
    app = opened(notebook=(name := store.create(CHAIN).name))
    enter(app, "toggle", "a.field.editing", True)
    assert "quantized to int8 with scale 0.095" in enter(app, "selectbox", "x.dtype", "int8")
    assert "no longer comes from t" in enter(app, "text_input", "a.field.x.shape", "5, 5")
    assert store.open(name)[0]["a"].inputs == {}
    press(app, "Undo")
    assert store.open(name)[0]["a"].inputs["x"].dtype == "int8"


def test_values_that_outgrow_their_scale_are_reported(store):
    notebook = of(tensor("t", data="ramp"), pad("a", "t", {"dtype": "int8", "scale": 0.1}))
    app = opened(notebook=store.create(notebook).name)
    assert "Clipped:" not in words(app)
    assert "cannot hold 4 of the values" in enter(app, "text_input", "t.field.y.shape", "4, 4")


def test_cells_are_added_renamed_moved_and_made_exercises(store):
    app = opened(notebook=(name := store.create(CHAIN).name))

    def menu(cell, kind, key, value=None):
        app.session_state[f"cell.0.{cell}.popover.Cell"] = True
        app.run()
        app.session_state[f"cell.0.{cell}.popover.Cell"] = True
        return enter(app, kind, f"0.{cell}.{key}", value)

    assert "has to stay below" in menu("a", "button", "Move up")
    menu("t", "text_input", "field.id", "image")
    menu("a", "button", "Duplicate")
    menu("a", "button", "add.check")
    menu("a1", "multiselect", "field.knobs", ["mode"])
    assert "Solved:" in menu("a1", "button", "exercise")
    assert list(store.open(name)[0].places) == ["image", "a", "check1", "exercise1", "a1"]


def test_the_chip_switch_leaves_each_cells_own_chip(store):
    app = opened(notebook=(name := store.create(of(pad("a", soc="910B4"))).name))
    assert "of 64 cores" in enter(app, "selectbox", "_page.field.chip", "Ascend950")
    enter(app, "toggle", "a.field.editing", True)
    enter(app, "selectbox", "a.field.mode", "edge")
    assert "of 40 cores" in enter(app, "selectbox", "_page.field.chip", "Each cell's own")
    assert store.open(name)[0]["a"].case["mode"] == "edge"


def test_only_a_cells_chip_field_moves_the_switch(store):
    app = opened(notebook=(name := store.create(of(pad("a"))).name))
    enter(app, "selectbox", "_page.field.chip", "Ascend950")
    enter(app, "toggle", "a.field.editing", True)
    app.session_state["cell.0.a.popover.JSON"] = True
    app.run().session_state["cell.0.a.popover.JSON"] = True
    enter(app, "text_area", "a.field.json", json.dumps(pad("a", soc="910B4", value=3)["case"]))
    notebook = store.open(name)[0]
    assert (notebook.chip.name, notebook["a"].case["soc"]) == ("Ascend950", "Ascend910B4")
    enter(app, "selectbox", "a.field.soc", "Ascend910B2")
    assert store.open(name)[0].chip.name == "Ascend910B2"


def test_a_new_title_renames_the_file(store):
    app = opened(notebook=store.create(CHAIN).name)
    enter(app, "text_input", "_page.field.title", "Édge: <pad>/1?")
    assert store.names() == ["édge-pad-1"]
    press(app, "Undo")
    assert store.names() == ["test"]


def test_two_tabs_both_keep_their_work(store):
    name = store.create(CHAIN).name
    first, second, idle = (opened(notebook=name) for _ in range(3))
    enter(first, "text_input", "t.field.y.shape", "2, 2")
    assert "changed in another tab" in enter(second, "text_input", "t.field.y.shape", "5, 5")
    shapes = {each: store.open(each)[0]["t"].shape for each in store.names()}
    assert shapes == {name: (2, 2), f"{name}-conflict": (5, 5)}
    assert "is reloaded" in words(idle.run())


def test_edits_to_different_things_in_two_tabs_end_in_one_file(store):
    name = store.create(CHAIN).name
    first, second = opened(notebook=name), opened(notebook=name)
    enter(first, "text_input", "_page.field.title", "Renamed")
    assert "changed in another tab" in enter(second, "text_input", "t.field.y.shape", "5, 5")
    assert store.names() == ["renamed"]
    for tab in (first.run(), second):
        press(tab, "Undo")  # neither takes back what the other did
        kept = store.open("renamed")[0]
        assert (kept.title, kept["t"].shape) == ("Renamed", (5, 5))
    assert "Renamed" in [each.value for each in opened(notebook=name).text_input]


def test_looking_is_saved_but_is_no_edit(store):
    name = store.create(CHAIN).name
    first, second = opened(notebook=name), opened(notebook=name)
    enter(first, "text_input", "a.field.focus", "2, 3")
    assert store.open(name)[0]["a"].at == (2, 3)
    enter(second, "toggle", "a.field.editing", True)
    assert "another tab" not in enter(second, "selectbox", "a.field.mode", "edge")
    assert store.names() == [name] and store.open(name)[0]["a"].case["mode"] == "edge"


def test_a_deleted_notebook_can_be_restored(store):
    app = opened(notebook=(name := store.create(CHAIN).name))
    for _ in range(2):
        app.run().session_state["cell.0._page.popover.Open"] = True
    press(app, "Delete this one")
    assert store.names() == []
    press(app, "Restore it")
    assert store.open(name)[0] == CHAIN and store.deleted.names() == []


def test_a_full_disk_is_reported_until_a_save_works_even_from_a_lesson(store, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    app = opened(notebook=(name := store.create(CHAIN).name))
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        assert "No space left" in enter(app, "text_input", "t.field.y.shape", "2, 2")
    assert store.open(name)[0] == CHAIN
    app.switch_page("pages/lessons.py").query_params["lesson"] = "why-tile"
    assert "Your changes to “Test”" in words(app.run())
    assert "Not saved" not in press(app, "Save again")
    assert store.open(name)[0]["t"].shape == (2, 2)


def test_a_damaged_file_gets_a_message_and_stays(store):
    store.path("bad").write_text("{")
    assert "bad.npunb: damaged" in words(opened(notebook="bad"))
    assert "bad.npunb: damaged" in words(opened())
    assert store.path("bad").read_text() == "{"


def test_pages_add_their_case_and_their_check(store):
    press(opened("pad"), "Add to notebook")
    press(opened("verify"), "Add to notebook")
    (name,) = store.names()
    outcomes = notebooks.run(store.open(name)[0])
    assert (outcomes[0].cell, outcomes[-1].cell, outcomes[-1].status) == (
        "pad1",
        "check1",
        "failed",
    )
