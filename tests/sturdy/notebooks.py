"""Arbitrary notebooks: a lesson or a chain of arbitrary calls, then damaged here and there."""

import json

from npu_ops import notebook as notebooks
from npu_ops.ops import OPERATORS
from npu_ops.views.registry import views_for
from tests.sturdy.arbitrary import any_case, figure, junk, odd_figure
from tests.sturdy.exercise import ours

FACTS = ("cores", "largest", "estimate_us", "double_buffering_gain", "hazards", "bytes", "x.error")


def _chain(rng):
    first, second = any_case(rng), any_case(rng)
    views = [*views_for(first["op"] if first.get("op") in tuple(OPERATORS) else "pad")]
    form = first["x"] if isinstance(first.get("x"), dict) else {"shape": [3], "dtype": "int8"}
    link = rng.choice(({}, {"dtype": "int8", "scale": figure(rng)}, {"new_axes": [figure(rng)]}))
    cells = [
        {"id": "t", "kind": "tensor", **form, "data": rng.choice(("ramp", "special", "ties"))},
        {"id": "a", "kind": "operator", "case": first, "inputs": {"x": {"cell": "t"}}},
        {"id": "b", "kind": "operator", "case": second, "inputs": {"x": {"cell": "a", **link}}},
        {"id": "c", "kind": "check", "of": rng.choice("ab")},
        {"id": "n", "kind": "note", "text": " ".join(f"{{{{a.{fact}}}}}" for fact in FACTS)},
    ]
    cells[1] |= {"view": rng.choice(views), "at": [figure(rng), 1]}
    return {"format": "npunb", "version": 1, "cells": cells}


def any_notebook(rng):
    """As the text of a file."""
    if rng.random() < 0.6:
        data, damage = _chain(rng), rng.choice((0, 0, 1))
    else:
        data = json.loads(notebooks.dumps(notebooks.lesson(rng.choice(tuple(notebooks.LESSONS)))))
        damage = rng.choice((1, 2, 4))
    for _ in range(damage):
        rng.choice((odd_figure, odd_figure, junk))(rng, data)
    return json.dumps(data)


def is_light(notebook):
    evaluation = notebooks.Evaluation(notebook)
    checks = [cell.id for cell in notebook.cells if cell.kind == "check"]
    return not any(2**22 < evaluation.work_bytes(name) <= 2**34 for name in checks)


def work_through(rng, text):
    notebook = notebooks.loads(text)
    saved = notebooks.dumps(notebook)
    assert notebooks.dumps(notebooks.loads(saved)) == saved
    if is_light(notebook):
        assert all(outcome.status for outcome in notebooks.run(notebook))
        with ours():
            assert notebooks.export(notebook, rng.choice(("py", "ipynb", "html")))
