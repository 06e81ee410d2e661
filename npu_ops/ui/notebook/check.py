"""A check cell: what is compared with what, then the Verify page's own report."""

from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.arrays import Array
from npu_ops.core.errors import CaseError
from npu_ops.notebook import capture, edits, stills
from npu_ops.notebook.cells import CheckCell, KernelCell, Link, OperatorCell
from npu_ops.ui.notebook import links, switches, tensor
from npu_ops.ui.notebook.holder import scene_of
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.verification import JUDGES
from npu_ops.views import fields, text
from npu_ops.views.surface import Field


def _without(book: OpenNotebook, cell: CheckCell) -> dict[str, str]:
    """What stands for each side that is not given."""
    if cell.of in book.notebook.places and isinstance(book.notebook[cell.of], KernelCell):
        return {"actual": "what it computes", "golden": "its reference"}
    return {"actual": "its tiles, replayed", "golden": "our result"}


def draw(book: OpenNotebook, cell: CheckCell, toolbar: Any) -> None:
    if switches.editing(book.scene(cell.id), toolbar):
        _form(book, cell)
    if error := book.evaluation.outline(cell.id).error:
        raise CaseError(error)
    without = _without(book, cell)
    actual, golden = (
        "; ".join(map(Link.describe, getattr(cell, side))) or without[side] for side in without
    )
    text.aside(f"For the call in {cell.of}, the actual is {actual}. The golden is {golden}.")
    stills.draw(scene_of(book, cell.id), editing=bool(toolbar))


def _form(book: OpenNotebook, cell: CheckCell) -> None:
    scene, place = book.scene(cell.id), book.notebook.places[cell.id]

    def field(key: str, look: Field, shown: Any, read: Any = str) -> None:
        fields.bound(scene, key, look, shown, lambda new: book.change(cell.id, **{key: read(new)}))

    above = [each.id for each in book.notebook.cells[:place] if isinstance(each, OperatorCell)]
    of, judge, *tolerances = st.columns([3, 4, 2, 2])
    with of:
        field("of", Field("select", "Call", fields.labelled([*above, cell.of])), cell.of)
    with judge:
        names = {cell.judge: cell.judge} | JUDGES
        field("judge", Field("select", "Judge", names), cell.judge)
    for column, key in zip(tolerances, ("rtol", "atol"), strict=True):
        with column:
            shown = "" if getattr(cell, key) is None else str(getattr(cell, key))
            field(key, Field("line", key, placeholder="the judge's"), shown, links.number)
    plan = book.evaluation.outline(cell.id).plan
    outputs = [output.name for output in plan.outputs] if plan else []
    for side, without in _without(book, cell).items():
        chosen = getattr(cell, side)
        for at in range(max(min(len(chosen) + 1, len(outputs)), len(chosen), 1)):
            label = f"{side.title()} {outputs[at] if at < len(outputs) else at + 1}"
            link, keep = (*chosen, None)[at], partial(_link, book, cell, side, at)
            none = "not given" if at else without
            links.row(scene, book.evaluation, place, label, none, link, keep)
    if plan and not cell.actual and switches.switch(scene, "file", "Check a file"):
        form = book.evaluation.source(Link(cell=cell.of))
        tensor.upload(scene, f"Your kernel's {outputs[0]}", form, partial(_file, book, cell))


def _file(book: OpenNotebook, cell: CheckCell, array: Array, dtype: str) -> None:
    """It becomes a tensor cell just above the check."""
    place = book.notebook.places[cell.id]
    notebook, link = capture.with_tensor(book.notebook, "actual", array, dtype, place)
    book.edit(edits.change(notebook, cell.id, actual=[link]))


def _link(book: OpenNotebook, cell: CheckCell, side: str, at: int, link: Link | None) -> None:
    old = getattr(book.notebook[cell.id], side)
    book.change(cell.id, **{side: (*old[:at], link, *old[at + 1 :]) if link else old[:at]})
