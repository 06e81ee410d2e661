"""What a page shows, as cells: the user's tensors, the operator, and any check of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array
from npu_ops.core.case import Case
from npu_ops.notebook import edits, starters, tensors
from npu_ops.notebook.cells import Link
from npu_ops.notebook.document import Notebook
from npu_ops.verification.verifying import Examination


def with_tensor(
    notebook: Notebook, stem: str, array: Array, dtype: str, place: int | None = None
) -> tuple[Notebook, Link]:
    """The notebook with a new cell that holds this array, and a link to that cell."""
    name, (keys, upload) = edits.fresh_id(notebook, stem), tensors.packed(array, dtype)
    notebook = edits.add(notebook, {"id": name, "kind": "tensor", **keys}, place)
    return edits.put(notebook, notebook[name], upload), Link(cell=name)


def with_case(
    notebook: Notebook, case: Case, given: Mapping[str, Array], shown: Mapping[str, Any]
) -> Notebook:
    """`shown` holds the operator cell's `view` and `at`."""
    inputs = {}
    for name, array in given.items():
        notebook, inputs[name] = with_tensor(notebook, name, array, case.inputs[name].dtype)
    name = edits.fresh_id(notebook, starters.stem(case.op))
    cell = {"id": name, "kind": "operator", "case": case.to_dict(), "inputs": inputs}
    return edits.add(notebook, cell | dict(shown))


def with_check(notebook: Notebook, examination: Examination) -> Notebook:
    report = examination.report
    given = {name: np.asarray(data) for name, data in examination.given.items()}
    notebook = with_case(notebook, report.plan.case, given, {"view": "cores"})
    check: dict[str, Any] = {"kind": "check", "of": notebook.cells[-1].id, "judge": report.judge}
    goldens = [each.golden for each in examination.outputs if report.source == "given"]
    for side, arrays in (("actual", map(np.asarray, examination.actual)), ("golden", goldens)):
        for array, output in zip(arrays, report.plan.outputs, strict=False):
            dtype = tensors.dtype_of(array, output.dtype)
            notebook, link = with_tensor(notebook, side, array, dtype)
            check.setdefault(side, []).append(link)
    tolerances = {"rtol": examination.rtol, "atol": examination.atol}
    return edits.add(notebook, check | tolerances | {"id": edits.fresh_id(notebook, "check")})
