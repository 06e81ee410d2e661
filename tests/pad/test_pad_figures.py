import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.figures.pad import modes_figure, sources_figure
from npu_ops.figures.pad_dispatch import engine_figure, path_figure
from npu_ops.views.pad.presets import PRESETS
from tests.pad.pad_reference import calls, case, naive_pad, shown


def pointed(figure):
    (trace,) = [trace for trace in figure.to_dict()["data"] if "customdata" in trace]
    return list(zip(trace["customdata"], trace["hovertext"], strict=True))


def ints(text):
    return tuple(map(int, text.rpartition(":")[2].split(",")))


@settings(max_examples=40)
@given(calls(3000), st.data())
def test_every_cell_names_its_true_source(call, data):
    shape, paddings, mode = call
    plan = npu_ops.plan(case(*call, dtype="int32", value=-1))
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    y = naive_pad(x, paddings, mode, -1)
    selected = [data.draw(st.integers(0, n - 1)) for n in y.shape]
    cells = [cell for cell in pointed(modes_figure(plan, x, selected)) if cell[1].startswith(mode)]
    assert tuple(selected) in [ints(index) for index, _ in cells]
    for index, hover in cells:
        assert int(hover.split()[-1]) == y[ints(index)]
    for target, hover in pointed(sources_figure(plan, selected)):
        axis, j = ints(target)
        source = shown(j, shape[axis], *paddings[2 * axis : 2 * axis + 2], mode)
        assert hover.endswith("the constant" if source is None else f"input {source}")


def test_the_grid_agrees_with_the_plans():
    call = PRESETS["CycleGAN block"]
    for target, hover in pointed(engine_figure(npu_ops.plan(call))):
        soc, dtype = target
        plan = npu_ops.plan(call | {"soc": soc, "x": call["x"] | {"dtype": dtype}})
        assert ("takes" if plan.error else plan.launches[0].engine) in hover


@pytest.mark.parametrize(
    ("call", "stops"),
    [
        (
            case([4], 1, "edge", "int8", "910b"),
            ["AI_CORE dtype?<br><b>no</b>", "PadV3<br><b>AI_CPU</b>"],
        ),
        (
            case([4], 1, "circular"),
            ["within limits?<br><b>no</b>", "CircularPad<br><b>no kernel</b>"],
        ),
        (case([4], [1]), ["shape.length<br><b>fails</b>", "the call<br><b>refused</b>"]),
    ],
)
def test_the_path_shows_where_a_call_turns_off(call, stops):
    texts = path_figure(npu_ops.plan(call)).to_dict()["data"][1]["text"]
    assert (stops[0] in texts, texts[-1]) == (True, stops[1])
