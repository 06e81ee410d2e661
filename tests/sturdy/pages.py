"""Pages without a browser, opened by a link as a user would be sent one."""

import json
import re
from pathlib import Path

from streamlit.testing.v1 import AppTest

from npu_ops.ops import OPERATORS
from npu_ops.views.registry import PAGES, family_of, page_views
from tests.sturdy.arbitrary import JUNK, figure

APP = Path(__file__).parents[2] / "app.py"


def stops(op):
    """A (page, view) for every view that suits an operator."""
    found = {view.id: page for page in PAGES for view in page_views(page)}
    if family := family_of(op):
        found = {view.id: Path(family.page).stem for view in family.ui.views} | found
    return [(page, view) for view, page in found.items()]


def words(app):
    assert not app.exception, "\n".join([app.exception[0].message, *app.exception[0].stack_trace])
    text = re.sub("<[^>]*>", "", " ".join(element.proto.body for element in app.get("html")))
    assert "A fault in npu_ops" not in text, text[text.find("A fault in npu_ops") :][:500]
    return text


def charts(app):
    """Each chart's `data` and `layout`, as the browser gets them."""
    parts = [each.proto for each in app.get("bidi_component")]
    return [json.loads(part.bytes) for part in parts if part.component_name == "chart"]


def visit(page, case=None, **params):
    app = AppTest.from_file(APP, default_timeout=300).switch_page(f"pages/{page}.py")
    app.query_params.update(params | ({} if case is None else {"case": json.dumps(case)}))
    words(app.run())
    return app


def pointer(rng, length):
    """What may stand for `at` or `tile` in a link."""
    if rng.random() < 0.1:
        return ascii(rng.choice(JUNK))
    return ",".join(str(figure(rng)) for _ in range(length + (rng.random() < 0.1)))


def touch(rng, app):
    """Work one widget, as a curious user would."""
    kinds = (
        "button",
        "selectbox",
        "radio",
        "toggle",
        "checkbox",
        "number_input",
        "text_input",
        "slider",
    )
    widgets = [(kind, each) for kind in kinds for each in getattr(app, kind) if not each.disabled]
    widgets = [(kind, each) for kind, each in widgets if not each.label.startswith("Compute")]
    if not widgets:
        return
    kind, widget = rng.choice(widgets)
    if kind == "button":
        widget.click()
    elif kind == "text_input":
        widget.set_value(pointer(rng, rng.choice((1, 1, len(widget.value.split(","))))))
    elif kind in ("toggle", "checkbox"):
        widget.set_value(not widget.value)
    elif kind in ("number_input", "slider") and isinstance(widget.value, int):
        widget.set_value(int(rng.choice((widget.min or 0, min(widget.max or 0, 2**53 - 1)))))
    words(app.run())


def follow_a_link(rng, case):
    op = case.get("op")
    op = op if isinstance(op, str) and op in OPERATORS else "pad"
    page, view = rng.choice(stops(op))
    shape = isinstance(case.get("x"), dict) and case["x"].get("shape")
    rank = len(shape) if isinstance(shape, list) else 1
    params = {"view": view, "at": pointer(rng, rank), "tile": pointer(rng, 2)}
    app = visit(
        page,
        case,
        **{key: text for key, text in params.items() if key == "view" or rng.random() < 0.5},
    )
    touch(rng, app)


def control(app, kind, name):
    """The widget that now stands for a control: one that has been replaced has a number too."""
    (found,) = [each for each in app.get(kind) if (each.key or "").split("#")[0].endswith(name)]
    return found


def state(app):
    return app.session_state["current"].state
