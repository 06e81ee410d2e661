"""Views of what the tile framework makes of a tile shape: its ops, its tree, its valid shapes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.boxes import cdiv
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.figures import vector
from npu_ops.figures.cores import tiling_of
from npu_ops.ops.vector.case import CustomCase, ReduceCase, operation_of
from npu_ops.ops.vector.framework.expansion import expand
from npu_ops.ops.vector.framework.operations import Operation
from npu_ops.ops.vector.grid import span_of
from npu_ops.ui import charts, fields, text
from npu_ops.ui.catalogue import Draw, View, figure_code
from npu_ops.ui.scene import Scene
from npu_ops.ui.vector.form import tiled_as
from npu_ops.ui.vector.presets import TREE

OPS_SHOWN = 16
MOST_VIEWS = 4

_EXPAND = """\
from npu_ops import tile_framework as tf

operation = tf.operation_of(plan.case)
print(*tf.expand(operation, tile_shape)[first : first + 16], sep="\\n")"""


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
            st.button(label, scene.name("to_grid"), on_click=scene.change, args=(changes,))

    return view


def _ops(scene: Scene[Any], operation: Operation, tile_shape: list[int]) -> None:
    ops, counts = expand(operation, tile_shape), tiling_of(scene.plan).counts
    axis = operation.attrs.get("axis")
    each = 1 if axis is None else cdiv(span_of(operation)[axis], tile_shape[axis])
    core, iteration = scene.plan.owner(scene.selected) or (0, 0)
    later = sum(counts[core:]) - iteration  # any casts come first, so count from the end
    mine = range(len(ops) - later * each, len(ops) - (later - 1) * each)
    anchor, typed = scene.get("first_op", (None, 0))
    first = typed if anchor == mine else mine[0] if mine[-1] >= OPS_SHOWN else 0
    first = max(min(first, len(ops) - OPS_SHOWN), 0)

    def accept(value: str) -> None:
        if not 0 <= (number := fields.one_int(value)) < len(ops):
            raise CaseError(f"type a number from 0 to {len(ops) - 1}")
        scene.set("first_op", (mine, number))

    text.say(
        f"The framework expands this call into {count(len(ops), 'op')} on V, the last axis "
        "fastest. Each operand is shape@offset; the selected element's tile is tinted."
    )
    if operation.merging:
        text.aside(
            "aclnn's kernel is not built on the framework, so these ops are our model of it."
        )
    if len(ops) > OPS_SHOWN:
        with st.container(width=200):
            fields.bound(scene, "first_op", partial(st.text_input, "From op"), str(first), accept)
    scene.drew(tile_shape=list(tile_shape), first=first)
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
    st.button("Open a sum", scene.name("to_sum"), on_click=fields.start_over, args=(scene, TREE))


def _draw_tree(scene: Scene[Any], operation: Operation, tile_shape: list[int]) -> None:
    axis = operation.attrs["axis"]
    length, width = span_of(operation)[axis], tile_shape[axis]
    chunks = cdiv(length, width)
    final = expand(operation, tile_shape)[chunks - 1]
    scratch = f"scratch {final.attrs['scratch']}" if "scratch" in final.attrs else "no scratch"
    pairs = f"{count(chunks - 1, 'pair op')} fold them into one, which" if chunks > 1 else "It"
    text.say(
        f"The {length:,} positions of axis {axis} are cut into {count(chunks, 'chunk')} of up to "
        f"{min(width, length):,}. {pairs} goes through {final.opcode} with {scratch}."
    )
    scene.drew(chunks=chunks)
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
    axis = min(scene.get("dynamic_axis", 0), len(shape) - 1)
    view = shape[axis]
    for_view, extent = scene.get("dynamic_extent", (None, 0))
    extent = extent if for_view == view else view + max(view // 10, 1)
    left, right = st.columns([1, 5], gap="medium")
    with left:
        widget = partial(st.selectbox, "Dynamic axis", range(len(shape)))
        fields.bound(scene, "dynamic_axis", widget, axis, partial(scene.set, "dynamic_axis"))
    with right:
        widget = partial(st.slider, "Extent at run time", 1, MOST_VIEWS * view)
        fields.bound(
            scene, "extent", widget, extent, lambda n: scene.set("dynamic_extent", (view, n))
        )
    views, each = cdiv(extent, view), cdiv(view, tile_shape[axis])
    empty = each - cdiv(extent - (views - 1) * view, tile_shape[axis])
    number = f"{empty:,}" if empty else "none"
    text.callout(
        "answer",
        f"{extent:,} takes {count(views, 'view')} of {view:,}, so {count(views * each, 'tile')} "
        f"along axis {axis}; {number} of them {'are' if empty > 1 else 'is'} empty.",
    )
    scene.drew(extent=extent, axis=axis)
    charts.chart(scene, "valid", vector.valid_shapes(scene.plan, extent, axis))
    last = vector.dynamic_tile(view, (each - 1) * tile_shape[axis], tile_shape[axis])
    text.aside(f"The last tile of view i, at an extent of x0, has {last.valid_shape[0]} valid.")


_TREE_CODE = "print(chunks, 'chunks')\n" + figure_code("reduce_tree(plan)")

OPS = View("vector.ops", "Expansion", _over_a_grid(_ops), "tiles", _EXPAND)
REDUCE_TREE = View("vector.tree", "Reduce tree", _tree, "tiles", _TREE_CODE)
VALID = View(
    "vector.valid",
    "Valid shapes",
    _over_a_grid(_valid),
    "tiles",
    figure_code("valid_shapes(plan, extent, axis)"),
)
