"""The Pipeline page without a browser, on every kind of case."""

import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.analysis.timeline import estimate
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.words import duration
from npu_ops.figures.pipeline import pipeline_figure
from npu_ops.views.pipeline.examples import EXAMPLES
from tests.sturdy.pages import charts, control

APP = str(Path(__file__).parents[2] / "app.py")


def tensor(*shape):
    return {"shape": shape, "dtype": "float16"}


FLIP = {"op": "flip", "x": tensor(2000, 64)}
CONV = {"op": "conv3d", "x": tensor(2, 256, 8, 14, 14), "weight": tensor(256, 256, 3, 3, 3)}
POOL = {"op": "adaptive_max_pool3d", "x": tensor(1, 300, 64, 224, 224), "output_size": 1}
HUGE = {"op": "exp", "x": tensor(2**31 - 16), "tiling": {"blockDim": 1, "tileLength": 16}}


def opened(case, **params):
    app = AppTest.from_file(APP, default_timeout=60).switch_page("pages/pipeline.py")
    app.query_params.update(case=json.dumps(case), **params)
    return app.run()


def words(app):
    assert not app.exception
    return " ".join(element.proto.body for element in app.get("html"))


def press(app, label):
    return next(button for button in app.button if button.label == label).click().run()


@pytest.mark.parametrize("case", [FLIP, CONV, POOL, HUGE], ids=lambda case: case["op"])
def test_any_operator_is_compared_broken_and_mended(case):
    app = opened(case)
    assert "an estimated" in words(app) and "No hazards" in words(app)
    assert len(charts(app)) == 2 + (case is CONV)  # its own buffering is neither
    assert "No hazards" not in words(press(app, "Remove a wait"))
    assert "No hazards" in words(press(app, "Restore all"))
    assert "SYNC_DST" in words(opened(case, view="instructions"))


@pytest.mark.parametrize("case", [FLIP, POOL, HUGE], ids=lambda case: case["op"])
def test_a_removed_wait_stays_removed_whichever_tiles_are_shown(case):
    app = press(opened(case), "Remove a wait")
    for tiles in (1, 2):
        control(app, "number_input", "field.tiles").set_value(tiles).run()
        assert "No hazards" not in words(app) and "Also switched off" not in words(app)
    app.query_params["view"] = "instructions"
    assert words(app.run()).count("Switched off. When it is on") == 1


def test_syncs_that_are_off_out_of_sight_are_never_called_harmless():
    app = press(opened(HUGE), "Remove a wait")
    control(app, "number_input", "field.iteration").set_value(1000).run()
    assert "Also switched off" in words(app) and "No hazards" not in words(app)


def test_a_core_without_tiles_says_so():
    idle = {"op": "exp", "x": tensor(64), "tiling": {"blockDim": 4, "blockLength": 64}}
    assert "Core 3 has nothing to do" in words(opened(idle, tile="3,0"))


def test_each_example_makes_its_point():
    plans = list(map(npu_ops.plan, EXAMPLES.values()))
    assert all(plan.ok for plan in plans)
    assert [estimate(plan, 2).limit for plan in plans[:4]] == ["V", "MTE2", "MTE2", "GM"]
    assert "Double buffering does not fit" in words(opened(list(EXAMPLES.values())[4]))


def test_the_figure_draws_every_step_and_flag_where_the_timeline_has_them():
    plan = npu_ops.plan(next(iter(EXAMPLES.values())))
    trial = FlagTrial(plan.tiling.program(0, 0, 4), estimate(plan).model)
    figure = pipeline_figure(trial, plan.tiling, "").to_dict()
    steps = next(t for t in figure["data"] if "0: EXP" in t.get("text", ()))
    starts = [trial.model.microseconds(bar.start) for bar in trial.timeline.bars.values()]
    assert steps["base"] == pytest.approx(starts)
    marks = {t.get("name"): len(t["x"]) for t in figure["data"]}
    assert marks["set"] == marks["wait"] == len(trial.timeline.order.links)
    assert figure["layout"]["yaxis"]["ticktext"][3:] == [
        f"{name} slot {slot}" for name in "xy" for slot in (0, 1)
    ]


def test_durations_keep_three_figures():
    shown = [duration(us) for us in (0.04237, 999.7, 6909.6, 1239689.1)]
    assert shown == ["0.0424 µs", "1 ms", "6.91 ms", "1.24 s"]
