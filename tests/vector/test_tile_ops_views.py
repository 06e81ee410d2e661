import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest
from vector_cases import case

import npu_ops
from npu_ops.figures import vector
from npu_ops.views.registry import VECTOR_OPS
from npu_ops.views.vector import PRESETS, UI
from npu_ops.views.vector.form import with_operator
from tests.sturdy.pages import charts, state

APP = Path(__file__).parents[2] / "app.py"
ODD = {
    "scalars": case("add", [], tiling={"blockDim": 1}),
    "scalar y": case("maximum", [3, 16], y=[], tile_shape=[2, 16]),
    "rank 6": case("exp", [2] * 6, tiling={"blockDim": 3}),
    "one chunk": case("amax", 1, tile_shape=[16]),
    "vast tree": case("sum", 2**31 - 1, "int32", tile_shape=[1]),
    "vast tile": case("exp", [4, 4], tile_shape=[2**62, 2**62]),
    "flat sum": case("sum", [4, 5, 6], "int32", axis=1, tiling={"coreRanges": [[0, 0], [8, 99]]}),
    "unusable": case("add", 64, tiling={"tileLength": 0}),
    "custom grid": case("custom", [5, 9], "int4", tile_shape=[2, 4]),
    "bare custom": case("custom", []),
}


def opened(given, page="tile_ops", **params):
    app = AppTest.from_file(str(APP), default_timeout=60).run().switch_page(f"pages/{page}.py")
    app.query_params.update(case=json.dumps(given), **params)
    return app.run()


@pytest.mark.parametrize("name", [*PRESETS, *ODD])
def test_every_view_draws(name):
    page = opened((PRESETS | ODD)[name])
    assert charts(page) or name in ("float16 sum, refused", "unusable", "bare custom")
    for view in UI.views[1:5]:
        assert not page.exception
        page.query_params["view"] = view.id
        page.run()
    assert not page.exception


def test_only_the_presets_that_say_so_are_faulty():
    faulty = [name for name, preset in PRESETS.items() if not npu_ops.plan(preset).ok]
    assert faulty == ["float16 sum, refused", "A dropped tail"]


@pytest.mark.parametrize("name", ["Broadcast, with tails", "Your own kernel", "Llama RMSNorm sum"])
def test_any_operator_can_replace_another(name):
    old = npu_ops.parse_case(PRESETS[name])
    for op in VECTOR_OPS:
        new = npu_ops.parse_case(with_operator(old, op))
        assert (new.op, new.tile_shape, new.tiling) == (op, old.tile_shape, old.tiling)


def test_the_form_moves_between_the_ways_to_tile():
    page = opened(case("add", [64, 100]))
    templates = []
    for way in ("grid", "flat", "ours"):
        page.selectbox("current.field.way").set_value(way).run()
        tiling = npu_ops.plan(state(page).case).tiling
        templates.append((tiling.template, tiling.fidelity))
    assert templates == [("tile grid", "user"), ("flat", "user"), ("flat", "model")]


def test_the_tree_shows_each_chunk_and_pair_op_once():
    plan = npu_ops.plan(PRESETS["A reduce tree of 7 chunks"])
    _, full, short, pairs, final = vector.reduce_tree(plan).data
    assert (sorted(full.text), list(short.text)) == ([f"c{i}" for i in range(6)], ["c6"])
    assert sorted(pairs.hovertext)[2] == "op 3: a0 = PAIRSUM(a0, c4)" and len(pairs.x) == 6
    assert list(final.text) == ["ROWSUM_SINGLE"]


def test_valid_and_empty_bars_fill_the_views():
    plan = npu_ops.plan(PRESETS["A view of a dynamic tensor"])
    data, empty = vector.valid_shapes(plan, 70).data
    assert (list(data.x), list(empty.base), list(empty.x)) == ([32, 32, 6], [6, 32], [26, 32])


@pytest.mark.parametrize(
    "name", ["Broadcast, with tails", "Both sides broadcast", "A dropped tail"]
)
def test_the_rows_drawn_are_the_bytes_that_the_steps_hold(name):
    plan = npu_ops.plan(PRESETS[name])
    core = plan.tiling.tiles.cores - 1
    rows = vector.rows_in_ub(plan, plan.tiling.tiles.tile(core, 0))
    assert {r.name: (r.rows * r.pitch_bytes, r.rows * r.row_bytes) for r in rows} == {
        name: (usage["live"], usage["useful"]) for name, usage in plan.occupancy(core, 0).items()
    }
