"""The Python button's script runs, and draws what the page drew."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.files.goldens import golden_files, write_folder
from npu_ops.ui import buffers, cores, pipeline, verify
from npu_ops.ui.catalogue import FAMILIES
from npu_ops.ui.gallery import GALLERY, PIPELINE, POOL, VERIFY
from npu_ops.ui.vector.presets import TREE


def example(title):
    return next(iter(FAMILIES[title].ui.presets.values()))


PAGES = [
    *((Path(f.page).stem, f.ui.views, example(title)) for title, f in FAMILIES.items()),
    ("tile_ops", FAMILIES["Tile ops"].ui.views[1:3], TREE),
    ("cores", cores.VIEWS, POOL),
    ("buffers", buffers.VIEWS, example("Convolution")),
    ("pipeline", pipeline.VIEWS, PIPELINE),
    ("verify", verify.VIEWS, VERIFY),
]
VIEWS = [(page, view.id, case) for page, views, case in PAGES for view in views]


def opened(page, case, state=None, **params):
    app = AppTest.from_file(Path(__file__).parents[2] / "app.py", default_timeout=120)
    app.query_params.update(case=json.dumps(case), **params)
    for name, value in ({"popover.Python": True} | (state or {})).items():
        app.session_state[f"current.{name}"] = value
    app.switch_page(f"pages/{page}.py").run()
    assert not app.exception
    return app


def script(app):
    return next(code.value for code in app.code if code.value.startswith("import npu_ops"))


def drawn(app):
    return [json.loads(chart.proto.spec)["data"] for chart in app.get("plotly_chart")]


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a script in an empty folder, and returns the data of the figures that it shows."""

    def run(source):
        shown = []
        show = lambda figure: shown.append(json.loads(figure.to_json())["data"])  # noqa: E731
        monkeypatch.setattr("plotly.graph_objects.Figure.show", show)
        monkeypatch.chdir(tmp_path)
        exec(source, {})
        return shown

    return run


@pytest.mark.parametrize(("page", "view", "case"), VIEWS, ids=[f"{p}-{v}" for p, v, _ in VIEWS])
def test_every_view_offers_a_script_that_runs(page, view, case, run, capsys, tmp_path):
    if view == "verify":
        write_folder(golden_files(case), tmp_path)
        np.zeros(896, np.float16).tofile(tmp_path / "output/output.bin")
    source = script(opened(page, case, view=view))
    assert run(source) or capsys.readouterr().out or os.listdir(tmp_path)
    plain = view in ("rules", "pool.template") or (view == "vector.tree" and case is not TREE)
    assert source.endswith("\nprint(plan)") == plain


@pytest.mark.parametrize(
    ("page", "view", "state"),
    [
        ("cores", "cores", {"cores.axes": (5, (1, 4))}),
        ("cores", "load", {}),
        ("cores", "sweep", {"sweep": "x: C"}),
        ("buffers", "occupancy", {}),
        ("buffers", "all_cores", {"shade": "useful"}),
        ("pooling", "pool.axes", {}),
    ],
)
def test_the_script_draws_the_selection_that_is_on_screen(page, view, state, run):
    app = opened(page, POOL, state, view=view, at="1,3,2,4,5", tile="7,3")
    assert run(script(app)) == drawn(app)


def test_the_script_names_the_other_chip_and_falls_back_to_a_refused_plan(run, capsys):
    run(script(opened("cores", POOL, {"other_chip": "Ascend910B4"}, view="chips")))
    assert npu_ops.plan(POOL | {"soc": "Ascend910B4"}).summary in capsys.readouterr().out
    run(script(opened("buffers", POOL | {"output_size": [0, 1, 1]})))
    assert "Refused" in capsys.readouterr().out


def test_each_example_opens_the_view_that_it_names():
    for each in (each for row in GALLERY.values() for each in row if each.view):
        views = next(views for page, views, _ in PAGES if page == each.page)
        assert each.view in [view.id for view in views]
