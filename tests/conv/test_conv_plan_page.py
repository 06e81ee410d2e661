"""Every view of the Convolution page, and its form, without a browser."""

import json

import pytest
from streamlit.testing.v1 import AppTest

import npu_ops
from npu_ops.figures import conv
from npu_ops.ui.conv import PRESETS
from tests.conv.conv_cases import conv3d, quant

ODD = {
    "refused": quant([1, 3], [4]),
    "no kernel": quant([1, 3, 6, 6], [4, 3, 3, 3], bias="float32"),
    "all border": quant([1, 2, 1, 1], [2, 1, 2, 20], groups=2, padding=30, dilation=[9, 1]),
    "own tiling": conv3d([1, 8, 4, 6, 6], [8, 8, 1, 3, 3], tiling={"doDim": 3, "singleCoreM": 5}),
}
SOME = ("A border of offset_x", "offset_x dropped on a 910B", "HiFloat8", "A billion outputs")


def every_view(case):
    import streamlit as st

    from npu_ops.ui import answer, conv
    from npu_ops.ui.scene import Scene, planned

    state = st.session_state
    scene = Scene(planned(state.get("case", case)), "cell", lambda new: state.update(case=new))
    conv.UI.form(scene)
    for view in conv.UI.views if "case" not in state else ():
        state[f"{view.id}.conv.terms"] = True
        answer.show(Scene(scene.plan, view.id, scene.store), view)


@pytest.mark.parametrize("name", [*SOME, *ODD])
def test_every_view_draws(name):
    app = AppTest.from_function(
        every_view, args=((PRESETS | ODD)[name],), default_timeout=120
    ).run()
    assert not app.exception and app.get("plotly_chart")


def test_every_preset_is_accepted_and_tiled():
    assert all(npu_ops.plan(case).tiling for case in PRESETS.values())


def test_the_form_keeps_the_case_acceptable():
    case = PRESETS["A border of offset_x"] | {"offset_x": 0}
    app = AppTest.from_function(every_view, args=(case,), default_timeout=120)
    app.session_state["case"] = case
    app.run().text_input("cell.field.weight.shape").set_value("8x3x3x3").run()
    for field, value in (("x.dtype", "hifloat8"), ("op", "conv3d"), ("x.dtype", "int8")):
        app.selectbox(f"cell.field.{field}").set_value(value).run()
        plan = npu_ops.plan(app.session_state["case"])
        assert plan.tiling, plan.message
    assert plan.outputs[0].shape == (1, 8, 1, 6, 6)


def test_the_receptive_field_shows_the_input_and_the_borders_fill():
    case = quant([1, 1, 1, 3], [1, 1, 1, 3], padding=[0, 1], offset_x=10)
    case["x"]["values"] = [11, 12, 13]
    plan, index = npu_ops.plan(case), (0, 0, 0, 0)
    x = npu_ops.running.gather_inputs(plan, {})["x"]
    figure = conv.receptive_field(plan, index, conv.input_plane(plan, index, 0, 0), x)
    (labels,) = (t for t in json.loads(figure.to_json())["data"] if t.get("mode") == "text")
    assert labels["text"] == ["10", "11", "12", "13", "10"]
    assert [list(row) for row in figure.data[0].z] == [[2, 2, 2, 1, 0]]
