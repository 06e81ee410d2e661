import random

import numpy as np
import pytest

import npu_ops
from npu_ops.analysis.load import staged
from npu_ops.figures import core_map, core_tiles, sweep_figure
from npu_ops.figures.cells import number_text
from npu_ops.figures.cores import ownership, whole_output
from npu_ops.views import render
from npu_ops.views.gallery import PIPELINE, POOL
from npu_ops.views.registry import FAMILIES

PLANS = {
    f"{title}: {name}": plan
    for title, family in FAMILIES.items()
    for name, case in family.ui.presets.items()
    if case["op"] != "ascendc" and (plan := npu_ops.plan(case)).ok and plan.tiling
}


def add(*shape, **more):
    x = {"shape": list(shape), "dtype": "float16"}
    return {"op": "add", "x": x, "y": x, **more}


def texts(figure):
    return [t for trace in figure.to_dict()["data"] for t in trace.get("text", ())]


@pytest.mark.parametrize("name", PLANS)
def test_the_whole_output_shows_its_cores_truly_and_nearly_all(name):
    plan = PLANS[name]
    shown = whole_output(plan)
    core = ownership(plan, shown).core
    assert core.size <= 1024
    storing = sum(plan.tiling.tiles.stored(each) > 0 for each in range(len(plan.tiling.counts)))
    assert len(np.unique(core[core >= 0])) >= 0.85 * storing
    for row, column in random.Random(0).choices(np.argwhere(shown.inside).tolist(), k=8):
        index = shown.index(row, column)
        assert plan.owner(index)[0] == core[row, column]
        assert np.argwhere(shown.cell_of(index)).tolist() == [[row, column]]


def test_cores_opens_on_all_45_cores_each_numbered():
    (figure,) = render(POOL, "cores").figures
    assert sorted(map(int, texts(figure))) == list(range(45))


def test_a_round_robin_is_not_sampled_in_step_with_its_period():
    plan = npu_ops.plan(add(48 * 1024, 64, tile_shape=[1, 64]))
    assert len(np.unique(ownership(plan, whole_output(plan)).core)) == 48


def test_a_core_lists_the_chosen_tile_with_its_first_and_its_last():
    plan = npu_ops.plan(add(10**9, tiling={"blockDim": 2, "blockLength": 5 * 10**8}))
    (listed,) = [t["customdata"] for t in core_tiles(plan, 1, 777).to_dict()["data"][1:2]]
    assert {0, 777, plan.tiling.counts[1] - 1} <= {*listed} and len(listed) <= 16


def test_numbers_that_would_overprint_are_left_out():
    plan = npu_ops.plan(add(1, 48, tile_shape=[1, 1]))
    narrow, wide = (texts(core_map(plan, width=width)) for width in (400, 1500))
    assert len(wide) == 48 and 24 <= len(narrow) < 48


@pytest.mark.parametrize("value", [0.08253, -0.08253, -0.000836, 1234.5, -1.234e-30, -65504.0, 0.0])
def test_a_number_fits_its_cell(value):
    text = number_text(value)
    assert len(text) <= 6 and float(text) == pytest.approx(value, rel=0.25)


@pytest.mark.parametrize("shape", [(10_000_019,), (31623, 1001), (7, 333, 4099)])
def test_a_plain_add_has_no_halo(shape):
    tiling = npu_ops.plan(add(*shape)).tiling
    assert [each.elements for each in staged(tiling).values()] == [np.prod(shape)] * 2
    assert str(render(add(*shape), "load")).count("| none") == 2


def test_a_sampled_halo_is_within_its_margin():
    x = POOL["x"] | {"shape": [5, 60, 8, 14, 14]}
    tiling = npu_ops.plan(POOL | {"x": x, "output_size": [7, 13, 11]}).tiling
    tiles = [tiling.tiles.tile(c, i) for c, n in enumerate(tiling.counts) for i in range(n)]
    true = sum(np.prod(np.diff(box)) for tile in tiles for box in tile.inputs["x"])
    found, margin = staged(tiling)["x"]
    assert abs(found - true) <= margin < true / 10 and margin


def test_a_sweep_marks_where_an_own_tiling_is_faulty():
    case = add(896, tiling={"blockDim": 8, "blockLength": 112})
    points = npu_ops.sweep(case, ("x", 0), [896, 1000])
    assert [point.faults for point in points] == [(), ("gap",)]
    traces = sweep_figure(points, "x", 896, None).to_dict()["data"]
    assert [t["x"] for t in traces if t.get("name") == "your tiling is faulty"] == [[1000]]


def test_two_chips_says_what_differs():
    assert "small_pool against para_pool. There are 45 against 60" in str(render(POOL, "chips"))
    same = render(POOL, "chips", options={"chips.other": "Ascend910B1"})
    assert "the same kernel and template" in str(same)


def test_buffers_opens_on_the_fullest_step():
    def live(**options):
        bars = render(POOL, "steps", options=options).figures[0].to_dict()["data"][1:]
        return round(sum(sum(trace["x"]) for trace in bars), 6)

    each = [live(**{"steps.tile_step": step}) for step in range(11)]
    assert live() == max(each) > each[0]


@pytest.mark.parametrize("chosen", [(1,), (3, 4)])
def test_pipeline_always_draws_the_plans_own_timeline(chosen):
    case = add(2**16, tiling={"blockDim": 2, "tileLength": 4096, "bufferNum": 2})
    figures = render(case, "pipeline", options={"pipeline.slots": chosen}).figures
    titles = [figure.layout.title.text for figure in figures]
    assert len(titles) == len(chosen) + 1
    assert sum("Double buffering (as planned)" in title for title in titles) == 1


def test_the_example_timeline_names_its_loads():
    assert "2: load" in str(texts(render(PIPELINE, "pipeline").figures[0]))


@pytest.mark.parametrize("view", ["cores", "steps", "pipeline", "pool.windows"])
def test_restyling_a_figure_changes_no_later_one(view):
    def drawn():
        return render(POOL, view, with_values=False).figures

    before = [figure.to_json() for figure in drawn()]
    for figure in drawn():
        figure.update_traces(line_width=9, marker_size=9, selector=dict(type="scatter"))
        figure.update_layout(legend_x=0.7).update_annotations(text="mine")
    assert [figure.to_json() for figure in drawn()] == before
