import json
from dataclasses import replace
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.views import render
from npu_ops.views.pad import UI
from npu_ops.views.pad.modes import _clicked
from npu_ops.views.rendering import sheet_of
from npu_ops.views.scene import Holder, Scene
from npu_ops.views.state import State
from tests.pad.pad_reference import case

ODD = {
    "refused": case([4, 4], [1]),
    "refused by aclnn": case([4, 4], 1, "symmetric", entry="aclnn"),
    "unknown mode": case([4, 4], 1, "<b>*wrap*"),
    "no mode fits": case([4], [-6, 9], "edge"),
    "empty input": case([0, 4], 1, value=float("nan")),
    "empty output": case([2, 4], [-1, -1, 0, 0]),
    "scalar": case([], [], entry="aclnn"),
    "unknown rank": case([-2], [1, 1, 1, 1]),
    "negative extent": case([-3], [5, 0]),
    "vast": case([2**40, 2**20], [2**39, 1, 0, 0], "reflect", "complex64"),
}


def opened(call, view):
    app = AppTest.from_file(Path(__file__).parents[2] / "app.py", default_timeout=60)
    app.query_params.update(case=json.dumps(call), view=view)
    return app.switch_page("pages/pad.py").run()


@pytest.mark.parametrize("name", [*ODD, "A billion elements", "Whisper STFT"])
def test_every_view_survives(name):
    app = opened((ODD | UI.presets)[name], "")
    for view in UI.views[:5]:
        app.query_params["view"] = view.id
        assert not app.run().exception
        assert app.title[0].value == "Pad"


def test_presets_are_accepted_and_have_values():
    for preset in UI.presets.values():
        plan = npu_ops.plan(preset)
        assert plan.ok
        assert not plan.why_no_values


def test_modes_follows_the_panel_that_was_clicked():
    scene = Scene(Holder(State(npu_ops.parse_case(case([5], [2, 2], "reflect")), "pad.modes")))
    _clicked(replace(scene, group="pad.modes"), {"customdata": "edge:1"})
    assert "In edge mode, y[1] is x[0]." in str(sheet_of(scene))
    _clicked(replace(scene, group="pad.modes"), {"customdata": "x:1"})
    assert "In reflect mode, y[1] is x[1]." in str(sheet_of(scene))


def test_modes_draws_the_constant_as_the_dtype_holds_it():
    call = case([3], [1, 1], "constant", "int8", value=200)
    shown = render(call, "pad.modes")
    drawn = str(shown.figures[0].to_dict()["data"][1]["text"])
    assert npu_ops.run(call)[0][0] == -56 and "-56" in drawn and "200" not in drawn
    assert "200, which int8 holds as -56" in str(shown)


def test_dispatch_shows_no_failure_for_a_call_that_is_served():
    for soc in ("Ascend910B1", "Ascend950"):
        (path,) = render(case([4, 4], 1, "reflect", soc=soc), "pad.dispatch").figures
        assert "fails" not in path.to_json()
