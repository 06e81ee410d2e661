import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.views.pad import UI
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
