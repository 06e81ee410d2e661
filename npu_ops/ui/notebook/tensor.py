"""A tensor cell: generated, typed or uploaded, and a window of its values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.case import Case, Tensor
from npu_ops.core.errors import CaseError
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.tensors import pasted, read_tensor
from npu_ops.notebook import edits, stills, tensors
from npu_ops.notebook.cells import TensorCell
from npu_ops.ui.notebook.holder import scene_of
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import fields, picking, text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field
from npu_ops.views.uploads import Upload

MAX_TYPED = 4096  # elements
TYPED, UPLOADED = "typed", "uploaded"


def draw(book: OpenNotebook, cell: TensorCell, toolbar: Any) -> None:
    scene = scene_of(book, cell.id, _store)
    if toolbar:
        _form(book, cell, scene)
    if error := book.evaluation.outline(cell.id).error:
        raise CaseError(error)
    stills.draw(scene)


def _store(book: OpenNotebook, name: str, case: Case) -> None:
    """Typed and uploaded values follow a new shape or dtype, or the change is refused."""
    cell = book.notebook[name]
    assert isinstance(cell, TensorCell)
    form = case.y  # type: ignore[attr-defined]
    changed = cell.replace(shape=form.shape, dtype=form.dtype)
    if cell.values is not None and len(cell.values) != form.size:
        if form.size > MAX_TYPED or min(form.shape, default=0) < 0:
            raise CaseError(f"typed values are limited to {MAX_TYPED:,}; choose other data first")
        changed = changed.replace(values=[*cell.values, *[0] * form.size][: form.size])
    raw = book.notebook.uploads.get(cell.upload or "")
    if raw is not None and len(raw) != form.nbytes:
        raise CaseError(
            f"the upload has {len(raw):,} bytes, not {form.nbytes:,}; choose other data"
        )
    book.edit(edits.put(book.notebook, changed))


def _form(book: OpenNotebook, cell: TensorCell, scene: Scene[Any]) -> None:
    shape, dtype, data, seed = st.columns([3, 2, 2, 2])
    with shape:
        fields.shape(scene, "y", "Shape")
    with dtype:
        fields.dtype(scene, "y")
    kind = TYPED if cell.values is not None else cell.data
    kind = UPLOADED if cell.upload or scene.memory.get("uploading") else kind
    with data:
        help = "\n".join(f"- {name}: {words}" for name, words in DATA_KINDS.items())
        field = Field("select", "Data", fields.labelled([*DATA_KINDS, TYPED, UPLOADED]), help=help)
        fields.bound(scene, "data", field, kind, partial(_choose, book, cell, scene))
    if kind == TYPED:
        help = "Row by row. Printed numpy and PyTorch tensors are read too. Ctrl+Enter applies it."
        field = Field("text", "Values", help=help, height=100)
        fields.bound(scene, "values", field, _rows(cell), partial(_type, book, cell))
    elif kind == UPLOADED:
        form = Tensor.parse({"shape": cell.shape, "dtype": cell.dtype})
        upload(scene, "A file for this tensor", form, partial(_hold, book, cell))
    elif kind != "ramp":
        with seed:
            accept = lambda typed: book.change(cell.id, seed=fields.one_int(typed))  # noqa: E731
            fields.bound(scene, "seed", Field("line", "Seed"), str(cell.seed), accept)


def _choose(book: OpenNotebook, cell: TensorCell, scene: Scene[Any], kind: str) -> None:
    scene.memory["uploading"] = kind == UPLOADED
    if kind == TYPED:
        if scene.case.y.size > MAX_TYPED:
            raise CaseError(f"typed values are limited to {MAX_TYPED:,}; upload them instead")
        real = np.real(numbers(book.evaluation.values(cell.id)[0], cell.dtype)).ravel()
        short = [float(str(each)) for each in real] if real.dtype.kind == "f" else real.tolist()
        book.change(cell.id, values=short, upload=None)
    elif kind != UPLOADED:
        book.change(cell.id, data=kind, values=None, upload=None)


def _rows(cell: TensorCell) -> str:
    values, width = cell.values or (), max(cell.shape[-1], 1) if cell.shape else 1
    rows = (values[at : at + width] for at in range(0, len(values), width))
    return "\n".join(" ".join(str(each).removesuffix(".0") for each in row) for row in rows)


def _type(book: OpenNotebook, cell: TensorCell, typed: str) -> None:
    """Numbers that do not fill the shape bring their own."""
    source = pasted(typed)
    array = read_tensor(source)
    if array.size > MAX_TYPED:
        raise CaseError(f"typed values are limited to {MAX_TYPED:,}; upload them instead")
    shape = cell.shape if array.size == np.prod(cell.shape) else array.shape
    values = np.real(array).ravel().tolist()
    tensors.tensor(shape, cell.dtype, values=values)
    book.change(cell.id, shape=shape, values=values)


def _hold(book: OpenNotebook, cell: TensorCell, array: Array, dtype: str) -> None:
    keys, data = tensors.packed(array, dtype)
    notebook = edits.put(book.notebook, book.notebook[cell.id].replace(**keys), data)
    book.scene(cell.id).memory["uploading"] = False
    book.edit(notebook)


def upload(scene: Scene[Any], label: str, form: Tensor, keep: Callable[[Array, str], None]) -> None:
    """`keep` gets the file's array and dtype. `form` is for a file that does not state its own."""

    def use(upload: Upload) -> None:
        stored = upload.stored
        shape = (
            form.shape if stored.shape is None or upload.layout or stored.layout else stored.shape
        )
        own = Tensor(shape=shape, dtype=stored.dtype or form.dtype)
        keep(upload.array(own), own.dtype)

    picking.staged(scene, "staged", label, use)
    text.aside(f"Raw bytes are read as {form.dtype} {list(form.shape)}.")
