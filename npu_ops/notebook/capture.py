"""What a page shows, as cells: the user's tensors, the operator, and any check of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.models.reports import ModelReport
from npu_ops.notebook import edits, starters, stills, tensors
from npu_ops.notebook.cells import MAX_LINE_CHARACTERS, Link, call_keys
from npu_ops.notebook.document import Notebook
from npu_ops.verification.verifying import Examination
from npu_ops.views.registry import view_of
from npu_ops.views.state import JUDGING, REFERENCE, State


def with_tensor(
    notebook: Notebook, stem: str, array: Array, dtype: str, place: int | None = None
) -> tuple[Notebook, Link]:
    """The notebook with a new cell that holds this array, and a link to that cell."""
    name, (keys, upload) = edits.fresh_id(notebook, stem), tensors.packed(array, dtype)
    notebook = edits.add(notebook, {"id": name, "kind": "tensor", **keys}, place)
    return edits.put(notebook, notebook[name], upload), Link(cell=name)


def with_state(notebook: Notebook, state: State, given: Mapping[str, Array]) -> Notebook:
    """An operator cell that shows what a page in this state shows."""
    case, view = state.case, view_of(state)
    inputs = {}
    for name, array in given.items():
        notebook, inputs[name] = with_tensor(notebook, name, array, case.inputs[name].dtype)
    name = edits.fresh_id(notebook, starters.stem(case.op))
    cell = {"id": name, "inputs": inputs} | call_keys(case.to_dict())
    if case.has_source:
        cell["reference"] = str(state.options.get(REFERENCE, ""))
    return edits.add(notebook, cell | {"view": view.id} | stills.looks(state.for_group(view.group)))


def with_report(notebook: Notebook, report: ModelReport, state: State, title: str) -> Notebook:
    """A crash is past mending by any rerun, so it does not fail the notebook."""
    cell = {"id": edits.fresh_id(notebook, "model"), "kind": "model", "report": report.to_stored()}
    about = {"title": title[:MAX_LINE_CHARACTERS], "required": report.kind != "log"}
    return edits.add(notebook, cell | about | stills.looks(state))


def with_goldens(notebook: Notebook, examination: Examination) -> Notebook:
    """A check of the kernel in the last cell, against the golden files of the page."""
    check: dict[str, Any] = {"kind": "check", "of": notebook.cells[-1].id, "golden": []}
    notebook = edits.change(notebook, check["of"], reference="none")
    for each in examination.outputs:
        dtype = tensors.dtype_of(each.golden, each.plan.output.dtype)
        notebook, link = with_tensor(notebook, "golden", each.golden, dtype)
        check["golden"].append(link)
    return edits.add(notebook, check | {"id": edits.fresh_id(notebook, "check")})


def with_check(notebook: Notebook, state: State, examination: Examination) -> Notebook:
    report = examination.report
    given = {name: np.asarray(data) for name, data in examination.given.items()}
    notebook = with_state(notebook, State(state.case, "cores"), given)
    check: dict[str, Any] = {"kind": "check", "of": notebook.cells[-1].id, "judge": report.judge}
    goldens = [each.golden for each in examination.outputs if report.source == "given"]
    for side, arrays in (("actual", map(np.asarray, examination.actual)), ("golden", goldens)):
        for array, output in zip(arrays, report.plan.outputs, strict=False):
            dtype = tensors.dtype_of(array, output.dtype)
            notebook, link = with_tensor(notebook, side, array, dtype)
            check.setdefault(side, []).append(link)
    state = state.for_group(JUDGING).with_option(f"{JUDGING}.details", True)
    for name in ("judge", "rtol", "atol", "fault"):  # the cell's own keys and links say these
        state = state.with_option(f"{JUDGING}.{name}", None)
    check |= stills.looks(state)
    tolerances = {"rtol": examination.rtol, "atol": examination.atol}
    return edits.add(notebook, check | tolerances | {"id": edits.fresh_id(notebook, "check")})
