"""New cells that work at once: an operator fitted to the output that will feed it."""

from contextlib import suppress
from typing import Any

from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import is_integer
from npu_ops.core.errors import CaseError, Refused
from npu_ops.notebook import edits, tensors
from npu_ops.notebook.cells import Cell, ExerciseCell, Link, OperatorCell, parse_cell
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.facts import MAX_WORK_BYTES
from npu_ops.notebook.settings import settings

USUAL = Tensor.parse({"shape": [1, 2, 6, 6], "dtype": "float16"})
STARTERS = (
    *("pad", "quant_conv", "conv3d", "adaptive_max_pool3d"),
    *("add", "sub", "mul", "div", "maximum", "exp", "sum", "amax"),
)
_STEMS = {"adaptive_max_pool3d": "pool", "quant_conv": "conv", "conv3d": "conv"}
_FLOATS = ("float16", "bfloat16", "float32")


def stem(what: str) -> str:
    """What cells of this kind or operator are named after."""
    return _STEMS.get(what, what)


def sources(evaluation: Evaluation, place: int) -> dict[str, Link]:
    """The outputs above a place, by a label such as "pool1.indices"."""
    return {
        f"{cell.id}.{name}" if number else cell.id: Link(cell=cell.id, output=number)
        for cell in evaluation.notebook.cells[:place]
        for number, name in enumerate(evaluation.outline(cell.id).outputs)
    }


def starter(evaluation: Evaluation, what: str, place: int) -> Cell:
    """A note, a tensor, a check, or the operator of that name, to stand at `place`."""
    cell: dict[str, Any] = {"id": edits.fresh_id(evaluation.notebook, stem(what)), "kind": what}
    if what == "tensor":
        cell |= USUAL.to_dict()
    elif what == "check":
        above = [each.id for each in evaluation.notebook.cells[:place] if each.kind == "operator"]
        if not above:
            raise CaseError("a check verifies an operator, and there is none above it")
        cell["of"] = above[-1]
    elif what != "note":
        firsts = [link for link in sources(evaluation, place).values() if not link.output]
        cell |= {"kind": "operator"} | _operator(evaluation, what, firsts[-1] if firsts else None)
    return parse_cell(cell)


def _operator(evaluation: Evaluation, op: str, link: Link | None) -> dict[str, Any]:
    source = evaluation.source(link) if link else USUAL
    rank = len(source.shape)
    wanted = {"quant_conv": max(rank, 4), "conv3d": 5, "adaptive_max_pool3d": 5}.get(op, rank)
    # A missing depth goes between the channels and the plane; other missing axes go in front.
    new_axes = [*range(4 - rank), 2] if rank < wanted == 5 else [*range(wanted - rank)]
    dtype = source.dtype if source.dtype in _FLOATS or op == "pad" else "float16"
    dtype = "float32" if op in ("sum", "amax") else dtype
    fitted = (link or Link(cell="none")).replace(new_axes=new_axes)
    fitted = converting(evaluation, fitted, source, "int8" if op == "quant_conv" else dtype)
    x = tensors.converted_form(source, fitted)
    case = {"op": op, "x": x.to_dict()} | _attributes(op, x)
    return {"case": case, "inputs": {"x": fitted} if link else {}}


def _attributes(op: str, x: Tensor) -> dict[str, Any]:
    shape = x.shape
    if op == "pad":
        return {"paddings": [0, 0] * (len(shape) - 2) + [1, 1] * len(shape[-2:])}
    if op == "adaptive_max_pool3d":
        return {"output_size": [max(extent // 2, 1) for extent in shape[-3:]]}
    if op in ("quant_conv", "conv3d"):
        kernel = [min(extent, 3) for extent in shape[2:]]
        scale = {"scale": {"shape": [4], "dtype": "uint64"}} if op == "quant_conv" else {}
        return {"weight": {"shape": [4, shape[1], *kernel], "dtype": x.dtype}} | scale
    return {} if op in ("exp", "sum", "amax") else {"y": x.to_dict()}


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
    if not free:
        raise CaseError("choose the cell's knobs first: they are what a learner may change")
    name = edits.fresh_id(evaluation.notebook, "exercise")
    task = "Repair the case below."
    return ExerciseCell.parse(
        {"id": name, "kind": "exercise", "of": cell.id, "text": task, "given": given, "free": free}
    )
