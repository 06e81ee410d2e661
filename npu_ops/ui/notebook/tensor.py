"""A tensor cell: generated, typed or uploaded, and a window of its values."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.case import Case, Tensor
from npu_ops.core.errors import CaseError
from npu_ops.figures.cells import MAX_LABELS
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.tensors import pasted, read_tensor
from npu_ops.notebook import edits, stills, tensors
from npu_ops.notebook.cells import TensorCell
from npu_ops.ui import charts, fields, text, uploads
from npu_ops.ui.notebook.desk import Desk
from npu_ops.ui.scene import Scene, planned

MAX_TYPED = 4096  # elements
TYPED, UPLOADED = "typed", "uploaded"


def draw(desk: Desk, cell: TensorCell, toolbar: Any) -> None:
    # As the output of an unknown kernel, a tensor gets the shared fields and window controls.
    plan = planned({"op": "custom", "y": {"shape": cell.shape, "dtype": cell.dtype}})
    scene = desk.scene(cell.id, plan, partial(_store, desk, cell))
    if toolbar:
        _form(desk, cell, scene)
    if error := desk.evaluation.outline(cell.id).error:
        raise CaseError(error)
    if 0 in cell.shape:
        text.callout("note", f"Shape {list(cell.shape)} has no elements.")
    elif scene.ask_for(desk.evaluation.work_bytes(cell.id)):
        (array,) = desk.evaluation.values(cell.id)
        one_plane = array.size <= MAX_LABELS and array.size == np.prod(array.shape[-2:])
        shown = None if one_plane else charts.output_window(scene, "values", MAX_LABELS)
        charts.chart(scene, "values", stills.values_picture(array, cell.dtype, cell.id, shown))


def _store(desk: Desk, cell: TensorCell, case: Case) -> None:
    """Typed and uploaded values follow a new shape or dtype, or the change is refused."""
    form = case.y  # type: ignore[attr-defined]
    changed = cell.replace(shape=form.shape, dtype=form.dtype)
    if cell.values is not None and len(cell.values) != form.size:
        if form.size > MAX_TYPED or min(form.shape, default=0) < 0:
            raise CaseError(f"typed values are limited to {MAX_TYPED:,}; choose other data first")
        changed = changed.replace(values=[*cell.values, *[0] * form.size][: form.size])
    raw = desk.notebook.uploads.get(cell.upload or "")
    if raw is not None and len(raw) != form.nbytes:
        raise CaseError(
            f"the upload has {len(raw):,} bytes, not {form.nbytes:,}; choose other data"
        )
    desk.edit(edits.put(desk.notebook, changed))


def _form(desk: Desk, cell: TensorCell, scene: Scene[Any]) -> None:
    shape, dtype, data, seed = st.columns([3, 2, 2, 2])
    with shape:
        fields.shape(scene, "y", "Shape")
    with dtype:
        fields.dtype(scene, "y")
    kind = TYPED if cell.values is not None else cell.data
    kind = UPLOADED if cell.upload or scene.get("uploading") else kind
    with data:
        help = "\n".join(f"- {name}: {words}" for name, words in DATA_KINDS.items())
        widget: Any = partial(st.selectbox, "Data", [*DATA_KINDS, TYPED, UPLOADED], help=help)
        fields.bound(scene, "data", widget, kind, partial(_choose, desk, cell, scene))
    if kind == TYPED:
        help = "Row by row. Printed numpy and PyTorch tensors are read too. Ctrl+Enter applies it."
        widget = partial(st.text_area, "Values", help=help)
        fields.bound(scene, "values", widget, _rows(cell), partial(_type, desk, cell))
    elif kind == UPLOADED:
        form = Tensor.parse({"shape": cell.shape, "dtype": cell.dtype})
        upload(scene, "A file for this tensor", form, partial(_hold, desk, cell))
    elif kind != "ramp":
        with seed:
            accept = lambda typed: desk.change(cell.id, seed=fields.one_int(typed))  # noqa: E731
            fields.bound(scene, "seed", partial(st.text_input, "Seed"), str(cell.seed), accept)


def _choose(desk: Desk, cell: TensorCell, scene: Scene[Any], kind: str) -> None:
    scene.set("uploading", kind == UPLOADED)
    if kind == TYPED:
        if scene.case.y.size > MAX_TYPED:
            raise CaseError(f"typed values are limited to {MAX_TYPED:,}; upload them instead")
        real = np.real(numbers(desk.evaluation.values(cell.id)[0], cell.dtype)).ravel()
        short = [float(str(each)) for each in real] if real.dtype.kind == "f" else real.tolist()
        desk.change(cell.id, values=short, upload=None)
    elif kind != UPLOADED:
        desk.change(cell.id, data=kind, values=None, upload=None)


def _rows(cell: TensorCell) -> str:
    values, width = cell.values or (), max(cell.shape[-1], 1) if cell.shape else 1
    rows = (values[at : at + width] for at in range(0, len(values), width))
    return "\n".join(" ".join(str(each).removesuffix(".0") for each in row) for row in rows)


def _type(desk: Desk, cell: TensorCell, typed: str) -> None:
    """Numbers that do not fill the shape bring their own."""
    source = pasted(typed)
    array = read_tensor(source)
    if array.size > MAX_TYPED:
        raise CaseError(f"typed values are limited to {MAX_TYPED:,}; upload them instead")
    shape = cell.shape if array.size == np.prod(cell.shape) else array.shape
    values = np.real(array).ravel().tolist()
    tensors.tensor(shape, cell.dtype, values=values)
    desk.change(cell.id, shape=shape, values=values)


def _hold(desk: Desk, cell: TensorCell, array: Array, dtype: str) -> None:
    keys, data = tensors.packed(array, dtype)
    notebook = edits.put(desk.notebook, cell.replace(**keys), data)
    desk.scene(cell.id).set("uploading", False)
    desk.edit(notebook)


def upload(scene: Scene[Any], label: str, form: Tensor, keep: Callable[[Array, str], None]) -> None:
    """`keep` gets the file's array and dtype. `form` is for a file that does not state its own."""
    picked = uploads.pick(scene.name("upload"), label)
    text.aside(f"Raw bytes are read as {form.dtype} {list(form.shape)}.")

    def use(picked: uploads.Picked) -> None:
        stored, laid_out = picked.stored, picked.layout or picked.stored.layout
        shape = form.shape if stored.shape is None or laid_out else stored.shape
        dtype = stored.dtype or form.dtype
        try:
            array = read_tensor(picked.source, shape, dtype, key=stored.key, layout=picked.layout)
            keep(array, dtype)
        except CaseError as error:
            scene.set("upload.problem", str(error))

    st.button("Use it", scene.name("use"), on_click=use, args=(picked,), disabled=not picked)
    if problem := scene.get("upload.problem"):
        text.problem(problem)
        scene.set("upload.problem", "")
