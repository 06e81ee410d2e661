import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.figures import pool
from npu_ops.ops.pool.case import problem_of
from npu_ops.views.pool import PRESETS, UI
from tests.pool.pool_cases import TEMPLATES, case, sizes
from tests.pool.pool_reference import adaptive_window
from tests.sturdy.pages import charts, state

APP = Path(__file__).parents[2] / "app.py"
ODD = {
    "refused": case((1, 1, 4, 4, 4), [2, 0, 2]),
    "no kernel": case((1, 1, 4, 4, 4), 2, soc="310p"),
    "empty": case((0, 1, 4, 4, 4), 3, entry="aclnn"),
    "rank 4": case((3, 9, 1, 1), [4, 1, 1], soc="950"),
    "one element": case((1, 1, 1, 1, 1), 1),
    "vast": case((1, 1, 2, 2, 2), [2**31 - 1, 2**20, 3], soc="950"),
    "unusable tiling": case((1, 1, 4, 4, 4), 3, tiling={"woFactor": 0}),
}


def opened(given, view):
    page = AppTest.from_file(str(APP), default_timeout=60).run().switch_page("pages/pooling.py")
    page.query_params.update(case=json.dumps(given), view=view)
    return page.run()


@pytest.mark.parametrize("name", [*PRESETS, *ODD])
def test_every_view_draws(name):
    page = opened((PRESETS | ODD)[name], "")
    for view in UI.views[:3]:
        page.query_params["view"] = view.id
        assert not page.run().exception
        assert charts(page) or view.needs == "plan" or name in ODD


def test_the_presets_reach_every_template():
    templates = {npu_ops.plan(preset).tiling.template for preset in PRESETS.values()}
    assert templates == set(TEMPLATES)


def test_none_keeps_the_inputs_size():
    page = opened(case((1, 1, 4, 9, 9), 2), "pool.axes")
    page.text_input("current.field.output_size").set_value("(None, 7, 7)").run()
    assert state(page).case.output_size == (None, 7, 7)


@settings(max_examples=30)
@given(sizes(12, 12))
def test_bars_are_the_windows_and_never_collide(lengths):
    inputs, outputs = lengths
    plan = npu_ops.plan(case((1, 1, inputs, 1, 1), [outputs, 1, 1]))
    windows = [adaptive_window(o, inputs, outputs) for o in range(outputs)]
    bars = pool.axis_windows(plan).data[0]
    assert np.rint(bars.base).tolist() == [window.start for window in windows]
    assert np.rint(bars.x).tolist() == list(map(len, windows))
    taken = [(lane, i) for lane, window in zip(bars.y, windows, strict=True) for i in window]
    assert len(taken) == len(set(taken))
    for i in range(inputs):
        reading = range(*pool.readers(problem_of(plan), (0, 0, i, 0, 0))[2])
        assert list(reading) == [o for o, window in enumerate(windows) if i in window]


def test_a_window_away_from_the_origin_shows_its_values():
    box, values = ((0, 1), (3, 5), (7, 8), (4, 6)), np.array([1.0, 5.0, 5.0, 2.0])
    figure = pool.window_planes(box, values, (0, 3, 7, 5))
    assert list(figure.data[1].text) == ["1", "5", "5", "2"]
    assert {"winner", "equal, but loses the tie"} <= {trace.name for trace in figure.data}
