"""Every view of the Convolution page, and its form, without a browser."""

import json

import pytest

import npu_ops
from npu_ops import views
from npu_ops.figures import conv
from npu_ops.views.conv import PRESETS, UI
from tests.conv.conv_cases import conv3d, quant
from tests.sturdy.pages import control, state, visit

ODD = {
    "refused": quant([1, 3], [4]),
    "no kernel": quant([1, 3, 6, 6], [4, 3, 3, 3], bias="float32"),
    "all border": quant([1, 2, 1, 1], [2, 1, 2, 20], groups=2, padding=30, dilation=[9, 1]),
    "own tiling": conv3d([1, 8, 4, 6, 6], [8, 8, 1, 3, 3], tiling={"doDim": 3, "singleCoreM": 5}),
}
SOME = ("A border of offset_x", "offset_x dropped on a 910B", "HiFloat8", "A billion outputs")


@pytest.mark.parametrize("name", [*SOME, *ODD])
def test_every_view_draws(name):
    case, options = (PRESETS | ODD)[name], {"conv.field.terms": True}
    assert [f for view in UI.views for f in views.render(case, view.id, options=options).figures]
    assert visit("convolution", case).title


def test_every_preset_is_accepted_and_tiled():
    assert all(npu_ops.plan(case).tiling for case in PRESETS.values())


def test_the_form_keeps_the_case_acceptable():
    case = PRESETS["A border of offset_x"] | {"offset_x": 0}
    app = visit("convolution", case)
    control(app, "text_input", "field.weight.shape").set_value("8x3x3x3").run()
    for field, value in (("x.dtype", "hifloat8"), ("op", "conv3d"), ("x.dtype", "int8")):
        control(app, "selectbox", f"field.{field}").set_value(value).run()
        plan = npu_ops.plan(state(app).case)
        assert plan.tiling and plan.case.soc.name == "Ascend950", plan.message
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
