"""Every view on every kind of case. A search tries each pair; the suite tries a spread of them."""

import os

import pytest

import npu_ops
from npu_ops import notebook as notebooks
from npu_ops.notebook.store import Store
from npu_ops.running import tensor_bytes
from npu_ops.views.gallery import GALLERY
from npu_ops.views.registry import FAMILIES, views_for
from tests.conv.conv_cases import conv3d, quant, tensor
from tests.notebook.notebook_samples import check, of
from tests.sturdy.pages import charts, stops, visit, words

SEARCHING = os.environ.get("HYPOTHESIS_PROFILE") == "search"


def call(op, shape, dtype="float16", **more):
    return {"op": op, "x": tensor(shape, dtype), **more}


def pool(shape, sizes, **more):
    return call("adaptive_max_pool3d", shape, output_size=sizes, **more)


FLIP = call("flip", [10, 9])
KINDS = {
    "tiny pad": call("pad", [1], paddings=1),
    "tiny pool": pool([1] * 5, 1),
    "tiny conv": conv3d([1] * 5, [1] * 5),
    "tiny sum": call("sum", [1], "float32"),
    "huge pad": call("pad", [2**20, 2**20], paddings=5, mode="reflect"),
    "huge pool": pool([64, 512, 300, 300, 300], [7, 299, 31]),
    "huge conv": quant([512, 256, 1024, 1024], [256, 256, 3, 3]),
    "huge exp": call("exp", [32768, 32767]),
    "mirrored pad": call("pad", [3, 50, 70], paddings=2, mode="reflect", soc="950"),
    "circular pad": call("pad", [2, 3, 5, 6], paddings=[0, 0, 1, -1, 2, 1, 1, 3], mode="circular"),
    "pad, then crop": call("pad", [90, 200], paddings=[-50, 2, 3, -4], entry="aclnn", soc="950"),
    "empty crop": call("pad", [4, 3], paddings=[-4, 0, 0, 0], soc="950"),
    "empty pad": call("pad", [0, 3], paddings=0),
    "empty pool": pool([0, 2, 3, 3, 3], 2),
    "empty custom": {"op": "custom", "y": tensor([0], "int8")},
    "scalar pad": call("pad", [], paddings=[], entry="aclnn"),
    "scalar exp": call("exp", [], tiling={"blockDim": 1}),
    "refused pool": pool([3], 2),
    "refused conv": conv3d([1] * 5, [1] * 5, stride=0),
    "AI_CPU": call("pad", [1, 3, 8, 8], "int32", paddings=[0] * 4 + [2] * 4, mode="reflect"),
    "simt": pool([1, 3, 33, 1, 4], [3, 20, 1], soc="950"),
    "shared windows": pool([1, 3, 2, 5, 224], 1, soc="950", entry="aclnn"),
    "sum to a scalar": call("sum", [4, 5, 6], "bool", axis=[], entry="aclnn"),
    "mixed add": call("add", [2, 1, 3, 4, 5], y=tensor([4, 1], "complex64"), entry="aclnn"),
    "gap": call("exp", [1000], tiling={"blockDim": 8, "blockLength": 112}),
    "overrun": call("exp", [100], tiling={"blockDim": 3, "tileLength": 33, "loopCount": 9}),
    "no cores": pool([2, 64, 8, 14, 14], [5, 9, 9], tiling={"useCoreNum": 0}),
    "overflowing conv": conv3d([1, 64, 4, 30, 30], [64, 64, 3, 3, 3], tiling={"mL0": 2**20}),
    "vast dilation": quant([1, 2, 4, 4], [2, 2, 1, 1], dilation=2**40),
    "flip with a gap": FLIP | {"tiling": {"useCoreNum": 2}},
}
PRESETS = {label: case for each in FAMILIES.values() for label, case in each.ui.presets.items()}
EXAMPLES = [example for row in GALLERY.values() for example in row]
CASES = KINDS | PRESETS | {each.question: each.case for each in EXAMPLES if each.case}


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    return Store(tmp_path)


def in_a_cell(store, case, view):
    cell = {"id": "a", "kind": "operator", "case": case, "view": view}
    return visit("notebook", notebook=store.create(of(cell, check("c", "a"))).name)


def test_the_kinds_are_what_they_say():
    plans = {name: npu_ops.plan(case) for name, case in KINDS.items()}
    assert all(plan.error for name, plan in plans.items() if name.startswith("refused"))
    assert all(plan.ok for name, plan in plans.items() if name.startswith(("tiny", "huge")))
    assert plans["AI_CPU"].launches[-1].engine == "AI_CPU"
    assert plans["simt"].tiling.template == "simt"
    assert not any(plans[name].ok for name in ("gap", "overrun", "no cores", "overflowing conv"))


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_drawn(store, name):
    case, turn = CASES[name], list(CASES).index(name)
    every = stops(case["op"])
    spread = [every[(3 * turn + n) % len(every)] for n in range(3 if name in KINDS else 1)]
    for page, view in every if SEARCHING else spread:
        text = words(visit(page, case, view=view))
        assert "This link is broken" not in text
        assert "Not drawn" not in text or name == "vast dilation"
    for view in views_for(case["op"]) if SEARCHING else ():
        in_a_cell(store, case, view)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.question)
def test_the_gallery_leads_to_its_views(example):
    assert not example.view or (example.page, example.view) in stops(example.case["op"])
    assert visit(example.page, example.case, view=example.view).title


@pytest.mark.parametrize("page", ["cores", "buffers", "pipeline", "verify"])
def test_the_example_operator_needs_no_page_of_its_own(page):
    views = [view for home, view in stops("flip") if home == page]
    apps = [visit(page, FLIP, view=view) for view in views]
    assert all("Flip on AI_CORE" in words(app) and "Not drawn" not in words(app) for app in apps)
    assert charts(apps[0])
    assert page != "verify" or "Cause, " in words(apps[0])


def test_the_example_operator_works_in_a_notebook(store):
    for view in views_for("flip"):
        assert "Flip on AI_CORE" in words(in_a_cell(store, FLIP, view))
    cell = {"id": "a", "kind": "operator", "case": KINDS["flip with a gap"]}
    assert notebooks.run(of(cell, check("c", "a")))[1].status == "failed"


HEAVY = {
    "up-sampling over a vast window": pool([1, 1, 1, 2**20, 2], [2**10, 1, 2**10]),
    "a vast window over padding": conv3d([1, 1, 1, 8, 8], [1, 1, 8, 60, 60], padding=[7, 250, 250]),
}


@pytest.mark.parametrize("name", HEAVY)
def test_small_tensors_that_are_much_work_wait_to_be_asked(store, name):
    assert tensor_bytes(npu_ops.plan(HEAVY[name])) < 2**24
    for app in (visit("verify", HEAVY[name]), in_a_cell(store, HEAVY[name], "")):
        asks = any(button.label.startswith("Compute values") for button in app.button)
        assert asks or "past the limit" in words(app) or "past a page" in words(app)


def test_a_check_of_very_many_tiles_waits_to_be_asked(store):
    app = in_a_cell(store, call("exp", [10**5], tiling={"blockDim": 8, "tileLength": 1}), "")
    assert any(button.label.startswith("Compute values") for button in app.button)


def test_a_cell_with_many_underscores_in_its_name_has_its_chart(store):
    cell = {"id": "a____b_", "kind": "tensor", "shape": [2, 3], "dtype": "float32"}
    assert len(charts(visit("notebook", notebook=store.create(of(cell)).name))) == 1
