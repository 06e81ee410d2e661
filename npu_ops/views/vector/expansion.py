"""Views of what the tile framework makes of a tile shape: its ops, its tree, its valid shapes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from npu_ops.core.boxes import cdiv
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.figures import vector
from npu_ops.figures.cores import tiling_of
from npu_ops.ops.vector.case import CustomCase, ReduceCase, operation_of
from npu_ops.ops.vector.framework.expansion import expand
from npu_ops.ops.vector.framework.operations import Operation
from npu_ops.ops.vector.grid import span_of
from npu_ops.views import charts, fields, layout, text
from npu_ops.views.registry import Draw, View
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field
from npu_ops.views.vector.form import tiled_as
from npu_ops.views.vector.presets import TREE

OPS_SHOWN = 16
MOST_VIEWS = 4


def _over_a_grid(draw: Callable[[Scene[Any], Operation, list[int]], None]) -> Draw:
    def view(scene: Scene[Any]) -> None:
        if isinstance(scene.case, CustomCase):
            text.callout("note", "We do not know this kernel's ops. Choose another operator.")
        elif tile_shape := tiling_of(scene.plan).data.get("tileShape"):
            draw(scene, operation_of(scene.case), tile_shape)
        else:
            text.callout("note", "This tiling is flat, and the tile framework needs a tile shape.")
            changes = tiled_as(scene, "grid")
            label = f"Use the tile shape {list(changes['tile_shape'])}"
            fields.button(scene, "to_grid", label, partial(scene.change, changes))

    return view


def _ops(scene: Scene[Any], operation: Operation, tile_shape: list[int]) -> None:
    ops, counts = expand(operation, tile_shape), tiling_of(scene.plan).counts
    axis = operation.attrs.get("axis")
    each = 1 if axis is None else cdiv(span_of(operation)[axis], tile_shape[axis])
    core, iteration = scene.plan.owner(scene.selected) or (0, 0)
    later = sum(counts[core:]) - iteration  # any casts come first, so count from the end
    mine = range(len(ops) - later * each, len(ops) - (later - 1) * each)
    first = scene.option("tile_first_op", mine[0] if mine[-1] >= OPS_SHOWN else 0)
    first = max(min(first, len(ops) - OPS_SHOWN), 0)

    def accept(value: str) -> None:
        if not 0 <= (number := fields.one_int(value)) < len(ops):
            raise CaseError(f"type a number from 0 to {len(ops) - 1}")
        scene.set(tile_first_op=number)

    text.say(
        f"The framework expands this call into {count(len(ops), 'op')} on V, the last axis "
        "fastest. Each operand is shape@offset; the selected element's tile is tinted."
    )
    if operation.merging:
        text.aside(
            "aclnn's kernel is not built on the framework, so these ops are our model of it."
        )
    if len(ops) > OPS_SHOWN:
        with layout.box(200):
            fields.bound(scene, "first_op", Field("line", "From op"), str(first), accept)
    shown = list(enumerate(ops[first : first + OPS_SHOWN], start=first))
    rows = [
        (number, op.opcode, ", ".join(map(str, op.inputs)), op.output, op.attrs_text)
        for number, op in shown
    ]
    tones: list[text.Tone | None] = ["warning" if number in mine else None for number, _ in shown]
    text.table(("Op", "Opcode", "Inputs", "Output", "Attributes"), rows, tones)


def _tree(scene: Scene[Any]) -> None:
    if isinstance(scene.case, ReduceCase):
        _over_a_grid(_draw_tree)(scene)
        return
    text.callout("note", f"{scene.case.op} folds no axis. Only sum and amax have a tree.")
    fields.button(scene, "to_sum", "Open a sum", partial(scene.start_over, TREE))


def _draw_tree(scene: Scene[Any], operation: Operation, tile_shape: list[int]) -> None:
    axis = operation.attrs["axis"]
    length, width = span_of(operation)[axis], tile_shape[axis]
    chunks = cdiv(length, width)
    final = expand(operation, tile_shape)[chunks - 1]
    sentences = [
        f"The {length:,} positions of axis {axis} are cut into {count(chunks, 'chunk')} of up to "
        f"{min(width, length):,}.",
        *[f"{count(chunks - 1, 'pair op')} fold them into one."] * (chunks > 1),
        f"That chunk goes through {final.opcode} with scratch {final.attrs['scratch']}."
        if "scratch" in final.attrs
        else f"That chunk goes through {final.opcode} with no scratch.",
    ]
    text.say(" ".join(sentences))
    charts.chart(scene, "tree", vector.reduce_tree(scene.plan))
    if chunks >= 4 * vector.WIDEST_ROUND:
        text.aside("Only the last rounds are drawn: each box marked a holds many folded chunks.")
    elif scene.case.op == "sum":
        text.aside("On the chip, another tile shape gives another order, and so other last bits.")


def _valid(scene: Scene[Any], operation: Operation, tile_shape: list[int]) -> None:
    shape = span_of(operation)
    text.say(
        "A dynamic tensor cannot be an operand, so a loop reads it through views of this case's "
        "shape. Drag its extent: every tile keeps its shape, and only the valid extent shrinks."
    )
    left, right = layout.columns([1, 5], wide_gap=True)
    with left:
        field = Field("select", "Dynamic axis", fields.labelled(range(len(shape))))
        axis = fields.value(scene, "axis", field, 0)
        fields.bound(scene, "axis", field, axis, lambda new: scene.set(axis=new, case_extent=None))
    view = shape[axis]
    with right:
        field = Field("slider", "Extent at run time", ends=(1, MOST_VIEWS * view))
        extent = fields.option(scene, "case_extent", field, view + max(view // 10, 1))
    views, each = cdiv(extent, view), cdiv(view, tile_shape[axis])
    empty = each - cdiv(extent - (views - 1) * view, tile_shape[axis])
    text.callout(
        "answer",
        f"{extent:,} takes {count(views, 'view')} of {view:,}, so {count(views * each, 'tile')} "
        f"along axis {axis}. Empty tiles: {empty:,}.",
    )
    charts.chart(scene, "valid", vector.valid_shapes(scene.plan, extent, axis))
    last = vector.dynamic_tile(view, (each - 1) * tile_shape[axis], tile_shape[axis])
    text.aside(f"The last tile of view i, at an extent of x0, has {last.valid_shape[0]} valid.")


OPS = View("vector.ops", "Expansion", _over_a_grid(_ops), "tiles")
REDUCE_TREE = View("vector.tree", "Reduce tree", _tree, "tiles")
VALID = View("vector.valid", "Valid shapes", _over_a_grid(_valid), "tiles")
