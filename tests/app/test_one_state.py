"""The screen, the link, the script, the notebook cell and the exports all show the same."""

import json
import re
from pathlib import Path

import plotly.graph_objects as go
import pytest
from hypothesis import given
from hypothesis import strategies as st

import npu_ops
from npu_ops import notebook as notebooks
from npu_ops import views
from npu_ops.ascendc.examples import example
from npu_ops.notebook.store import Store
from npu_ops.views import links
from npu_ops.views.conv.presets import floating
from npu_ops.views.gallery import PIPELINE, POOL, VERIFY
from npu_ops.views.registry import FAMILIES, PAGES, page_views, views_for
from npu_ops.views.state import State
from npu_ops.views.vector.presets import TREE
from tests.sturdy.pages import charts, state, visit, words

X = {"shape": [2, 40, 70], "dtype": "float32"}
CONV = floating([1, 40, 3, 6, 6], [4, 40, 3, 3, 3], padding=1)
SMALL_POOL = POOL | {"x": {"shape": [1, 4, 3, 5, 6], "dtype": "float32"}, "output_size": [2, 3, 4]}
ADD = {"op": "add", "x": X, "y": X, "tile_shape": [1, 8, 16]}
CASES = {
    "kernel": example("softsign") | {"inputs": {"x": {"shape": [3, 1700], "dtype": "float16"}}},
    "pad": {"op": "pad", "x": X | {"shape": [3, 4, 5]}, "paddings": 1, "mode": "edge"},
    "pooling": SMALL_POOL,
    "convolution": CONV,
    "tile_ops": ADD,
    "vector.tree": TREE,
    "cores": ADD,
    "buffers": CONV,
    "pipeline": PIPELINE,
    "verify": SMALL_POOL,
    "verify.lines": VERIFY,
    "own_tiling": VERIFY,
}
VIEWS = [(Path(f.page).stem, view.id) for f in FAMILIES.values() for view in f.ui.views]
VIEWS += [(page, view.id) for page in PAGES for view in page_views(page)]

LINES = "\n".join(f"data index: {at}, expected: 1.5, actual: 0.0" for at in range(208, 224))
# For each text field by its name, or by its first part. None leaves it, as another does the same.
TYPED = {
    "ends": "3, 9",
    "first_op": "5",
    "word": "0.37",
    "printed": LINES,
    "rtol": "1e-2",
    "atol": "0.5",
    "spelling.PyTorch": "F.pad(x, (2, 1))",
    "tiling.blockDim": "4",
    "tiling.tileLength": "48",
    **dict.fromkeys(("spelling", "tiling", "paste", "file", "settings", "output", "defines")),
    "kernel": None,
    "reference": None,
    "vary": None,
}
PRESSED = ("Next step", "Remove a wait", "Last tile", "Show the largest error")
# AppTest cannot open these.
FOLDS = dict.fromkeys(("conv.field.terms", "pool.windows.planes", "pipeline.switches"), "true")
KINDS = ("selectbox", "radio", "button_group", "toggle", "number_input", "slider")
KINDS += ("text_input", "text_area", "multiselect")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_OPS_NOTEBOOKS", str(tmp_path))
    return Store(tmp_path)


def plain(data, layout):
    return data, {k: v for k, v in layout.items() if k != "template"}


def on_screen(app):
    return [plain(spec["data"], spec["layout"]) for spec in charts(app)]


def of_figures(figures):
    return [plain(**json.loads(figure.to_json())) for figure in figures]


def in_html(html):
    found, read = [], json.JSONDecoder().raw_decode
    for call in re.finditer(r'Plotly\.newPlot\(\s+"[\w-]+",\s+', html.partition("<body>")[2]):
        data, end = read(call.string, call.end())
        found.append(plain(data, read(call.string, call.string.index("{", end))[0]))
    return found


def in_jupyter(ipynb):
    shown = []
    names = {"display": shown.append}
    for cell in json.loads(ipynb)["cells"][:-1]:  # the last one fails where a check does
        exec("".join(cell["source"]) if cell["cell_type"] == "code" else "", names)
    return [each for each in shown if isinstance(each, views.Sheet)]


def move(app, kind, name, widget):
    """Give a control another value than it has."""
    if kind == "toggle":
        widget.set_value(not widget.value)
    elif kind in ("number_input", "slider"):
        widget.set_value(widget.value + 1 if widget.value < widget.max else int(widget.min))
    elif name.startswith("focus"):
        widget.set_value(re.sub(r"\d+$", "2", widget.value))
    elif kind.startswith("text"):
        if typed := TYPED[name if name in TYPED else name.partition(".")[0]]:
            widget.set_value(typed)
    else:
        options = list(app.fields[name].options)
        others = [each for each in options if each != widget.value] or options
        several = isinstance(widget.value, list)
        chosen = {"judge": "verify_result", "reference": "exp"}.get(name, others[len(others) // 2])
        widget.set_value([*widget.value, options[2]] if several else chosen)


def move_every_control(app):
    """Returns their names. Controls that come to light on the way are moved too."""
    moved = []
    while True:
        widgets = [(kind, each) for kind in KINDS for each in app.get(kind)]
        named = {w.key.split("#")[0].removeprefix("current.field."): (k, w) for k, w in widgets}
        named |= {b.label: ("button", b) for b in app.button if b.label in PRESSED}
        # Moving the pointer resets the steps, so those come last.
        waiting = sorted(
            named.keys() - moved, key=lambda n: (n in (*PRESSED, "first_op", "pan"), n)
        )
        if not waiting:
            return moved
        kind, widget = named[name := waiting[0]]
        widget.click() if kind == "button" else move(app, kind, name, widget)
        app.session_state["current.popover.Options"] = True
        assert 'role="alert"' not in str([each.proto.body for each in app.run().get("html")])
        words(app)
        moved.append(name)


@pytest.fixture
def fields(monkeypatch):
    """The latest `Field` of each name."""
    from npu_ops.ui.screen import Screen

    seen, draw = {}, Screen.field

    def field(self, scene, name, field, shown, accept):
        seen[name] = field
        draw(self, scene, name, field, shown, accept)

    monkeypatch.setattr(Screen, "field", field)
    return seen


def sentences(text):
    return set(re.findall(r"[^\n|]{12,}", text))


@pytest.mark.parametrize(("page", "view"), VIEWS)
def test_every_control_reaches_the_link_the_script_the_cell_and_the_exports(
    page, view, store, fields, monkeypatch
):
    app = visit(page, CASES.get(view, CASES[page]), view=view, present="1", **FOLDS)
    app.fields, first = fields, (on_screen(app), words(app))
    moved = move_every_control(app)
    figures, text = on_screen(app), words(app)
    assert all(TYPED.get(name, "") is None for name in moved) or (figures, text) != first

    link = {name: "".join(value) for name, value in app.query_params.items()}
    again = visit(page, json.loads(link.pop("case", "null")), **link)
    assert (on_screen(again), words(again)) == (figures, text)

    next(each for each in app.button if each.label == "Edit").click().run()
    app.session_state["current.popover.Python"] = True
    (script,) = (c.value for c in app.run().code if c.value.startswith("import npu_ops"))
    monkeypatch.setattr(go.Figure, "show", lambda figure: None)
    exec(script, names := {})
    assert of_figures(names["shown"].figures) == figures

    next(each for each in app.button if each.label == "Add to notebook").click().run()
    (name,) = store.names()
    notebook, last = store.open(name)[0], slice(-len(figures) or 1000, None)
    assert on_screen(visit("notebook", notebook=name))[last] == figures
    assert in_html(notebooks.export(notebook, "html").decode())[last] == figures
    sheet = in_jupyter(notebooks.export(notebook, "ipynb"))[-1]
    assert of_figures(sheet.figures) == figures
    assert view == "verify" or str(sheet) == str(names["shown"])
    assert figures or sentences(str(sheet))


def test_no_view_is_left_out():
    every = {view for family in FAMILIES.values() for view in views_for(family.ops[0])}
    assert every - {view for _, view in VIEWS} == {"flags", "none"}  # which only cells have


SCALARS = st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False) | st.text()
VALUES = SCALARS | st.lists(SCALARS, max_size=3).map(tuple) | st.just("long " * 2000)


@given(st.dictionaries(st.sampled_from(["a.b", "c.d.e", "all.f"]), VALUES))
def test_any_options_survive_a_link(options):
    before = State(npu_ops.parse_case(POOL), "load", (1, 2), (), options)
    link = links.query(before)
    after = links.followed(link, State(npu_ops.parse_case(ADD)))
    assert after == before and repr(sorted(after.options.items())) == repr(sorted(options.items()))
    assert sum(map(len, link.values())) <= links.MAX_CHARACTERS


@pytest.mark.parametrize("junk", ["-1", "99999999999999999999999", "x", "[1,1]", '["x",-2]', "1.5"])
def test_a_link_may_hold_any_junk_for_any_option(junk):
    class Junk(dict):
        def get(self, name, usual=None):
            return links.followed({"a.b": junk}, plain_state).options["a.b"]

    plain_state = State(npu_ops.parse_case(ADD))
    for page, view in VIEWS:
        case = npu_ops.parse_case(CASES.get(view, CASES[page]))
        views.rendering.sheet_of(
            views.scene.Scene(views.scene.Holder(State(case, view, options=Junk())))
        )


def test_a_long_case_stays_on_the_server_and_the_page_says_so():
    case = {"op": "exp", "x": {"shape": [3000], "dtype": "float32", "values": [0.25] * 3000}}
    app = visit("cores", case)
    link = {name: "".join(value) for name, value in app.query_params.items()}
    assert "case" not in link and "link is local" in words(app)
    assert state(visit("cores", **link)).case == npu_ops.parse_case(case)
    assert "This link is broken" in words(visit("cores", kept="0" * 32))


def test_a_released_link_opens_at_its_element_and_its_tile():
    app = visit("buffers", POOL, view="steps", at="1,3,2,4,5", tile="7,3")
    scene = app.session_state["current"]
    assert (scene.selected, scene.place) == ((1, 3, 2, 4, 5), (7, 3))
    assert "Iteration 3, step" in words(app)


def test_a_case_of_another_operator_opens_on_its_own_page():
    app = visit("pad")
    app.session_state["current.popover.JSON"] = True
    app.run().session_state["current.popover.JSON"] = True
    app.text_area[0].set_value(json.dumps(POOL)).run()
    assert app.title[0].value == "Pooling" and state(app).case == npu_ops.parse_case(POOL)


def test_a_call_that_no_kernel_serves_is_not_headed_in_blue():
    unserved = CASES["pad"] | {"mode": "circular", "soc": "310P"}
    heads = [visit("pad", c).get("html") for c in (unserved, CASES["pad"])]
    assert ["npu-call npu-answer" in str([e.proto.body for e in h]) for h in heads] == [False, True]


def test_a_users_kernel_needs_no_view_of_its_own(store):
    case = example("add_alone")
    apps = {page: visit(page, case) for page in ("cores", "buffers", "pipeline")}
    assert all(map(on_screen, apps.values()))
    next(each for each in apps["pipeline"].button if each.label == "Add to notebook").click().run()
    assert on_screen(visit("notebook", notebook=store.names()[0])) == on_screen(apps["pipeline"])


def test_a_figure_can_be_written_as_html():
    assert "Plotly.newPlot" in npu_ops.figures.core_map(npu_ops.plan(ADD)).to_html()
