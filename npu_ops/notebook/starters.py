"""New cells that work at once: an operator fitted to the output that will feed it."""

from contextlib import suppress
from typing import Any

from npu_ops.ascendc.examples import example
from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits, tensors
from npu_ops.notebook.cells import (
    Cell,
    ExerciseCell,
    KernelCell,
    Link,
    OperatorCell,
    call_keys,
    parse_cell,
)
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import MAX_WORK_BYTES
from npu_ops.notebook.settings import settings
from npu_ops.ops import OPERATORS, operator
from npu_ops.views.kernel import reference
from npu_ops.views.runs import SOURCE

USUAL = Tensor.parse({"shape": [1, 2, 6, 6], "dtype": "float16"})


def operators() -> list[str]:
    """The operators that a new cell can start with."""
    return [name for name in OPERATORS if operator(name).starter]


def stem(what: str) -> str:
    """What cells of this kind or operator are named after."""
    if what == SOURCE:
        return "kernel"
    start = operator(what).starter if what in OPERATORS else None
    return start.stem if start and start.stem else what


def sources(evaluation: Evaluation, place: int) -> dict[str, Link]:
    """The outputs above a place, by a label such as "pool1.indices"."""
    return {
        f"{cell.id}.{name}" if number else cell.id: Link(cell=cell.id, output=number)
        for cell in evaluation.notebook.cells[:place]
        for number, name in enumerate(evaluation.outline(cell.id).outputs)
    }


def starter(evaluation: Evaluation, what: str, place: int) -> Cell:
    """A note, a tensor, a check, a kernel or the operator of that name, to stand at `place`."""
    cell: dict[str, Any] = {"id": edits.fresh_id(evaluation.notebook, stem(what)), "kind": what}
    if what == "tensor":
        cell |= USUAL.to_dict()
    elif what == "check":
        above = [
            each.id for each in evaluation.notebook.cells[:place] if isinstance(each, OperatorCell)
        ]
        if not above:
            raise CaseError("a check verifies an operator, and there is none above it")
        cell["of"] = above[-1]
    elif what != "note":
        firsts = [link for link in sources(evaluation, place).values() if not link.output]
        link = firsts[-1] if firsts else None
        if what == "kernel":
            cell |= _kernel(evaluation, link)
        else:
            cell |= {"kind": "operator"} | _operator(evaluation, what, link)
    return parse_cell(cell)


def _kernel(evaluation: Evaluation, link: Link | None) -> dict[str, Any]:
    """Our first example, which takes any shape of float16 or float32."""
    keys = call_keys(example("softsign"))
    if link is None:
        return keys
    source = evaluation.source(link)
    dtype = source.dtype if source.dtype == "float16" else "float32"
    return keys | {"inputs": {"x": converting(evaluation, link, source, dtype)}}


def _operator(evaluation: Evaluation, op: str, link: Link | None) -> dict[str, Any]:
    start = operator(op).starter
    if start is None:
        raise CaseError(f"{op} has no example to start a cell from")
    source = evaluation.source(link) if link else USUAL
    rank, wanted = len(source.shape), start.least_rank
    # A missing depth goes between the channels and the plane; other missing axes go in front.
    new_axes = [*range(4 - rank), 2] if rank < wanted == 5 else [*range(wanted - rank)]
    dtype = start.dtypes[0] if start.dtypes and source.dtype not in start.dtypes else source.dtype
    fitted = (link or Link(cell="none")).replace(new_axes=new_axes)
    fitted = converting(evaluation, fitted, source, dtype)
    x = tensors.converted_form(source, fitted)
    case = {"op": op, "x": x.to_dict()} | start.keys(x)
    return {"case": case, "inputs": {"x": fitted} if link else {}}


def converting(evaluation: Evaluation, link: Link, source: Tensor, dtype: str) -> Link:
    """The link, made to deliver `dtype`. Floats become narrow integers by a scale that fits."""
    if dtype == source.dtype:
        return link.replace(dtype=None, scale=None, zero_point=0)
    if is_integer(source.dtype) or dtype not in ("int8", "int4", "int16"):
        return link.replace(dtype=dtype, scale=None, zero_point=0)
    scale = 1.0
    with suppress(CaseError, Refused):
        if link.cell in evaluation.keys and evaluation.work_bytes(link.cell) <= MAX_WORK_BYTES:
            array = evaluation.values(link.cell)[link.output]
            scale = tensors.covering_scale(array, source.dtype, dtype)
    return link.replace(dtype=dtype, scale=scale, zero_point=0)


def exercise(evaluation: Evaluation, cell: OperatorCell) -> ExerciseCell:
    """The cell as it stands is the broken case, and its knobs are what may be changed."""
    given = settings(cell, evaluation.plan(cell.id).case)
    free = list(cell.knobs) or [path for path in given if path.startswith("tiling.")]
    own: dict[str, Any] = {"text": "Repair the case below.", "free": free}
    if isinstance(cell, KernelCell):
        against = reference.chosen(cell.reference, evaluation.plan(cell.id).case)
        against = "" if against in (reference.NONE, reference.GOLDEN) else against
        own = dict(text="Repair the kernel below.", free=(), files=cell.files, reference=against)
    elif not free:
        raise CaseError("choose the cell's knobs first: they are what a learner may change")
    name = edits.fresh_id(evaluation.notebook, "exercise")
    return ExerciseCell.parse({"id": name, "kind": "exercise", "of": cell.id, "given": given} | own)
