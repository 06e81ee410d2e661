"""Views of one tile: where it lies, what it stages, and how its rows sit in UB."""

from functools import partial
from typing import Any

from npu_ops.core.arrays import numbers
from npu_ops.core.boxes import box_text, cdiv, slices
from npu_ops.core.words import count, percent
from npu_ops.figures import vector
from npu_ops.figures.cores import most_varied_axes, tiling_of
from npu_ops.figures.window import Window, window
from npu_ops.ops.vector.case import BinaryCase, ReduceCase, operation_of, source_box
from npu_ops.ops.vector.grid import span_of
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene

CELLS = 512
SIGNS = {"add": "{} + {}", "sub": "{} − {}", "mul": "{} × {}", "div": "{} / {}"}


def _in_words(scene: Scene[Any]) -> str:
    case, tiling = scene.case, tiling_of(scene.plan)
    tiles = count(sum(tiling.counts), "tile")
    if "tileShape" not in tiling.data:
        return f"{tiles} of up to {tiling.data['tileLength']:,} consecutive elements."
    operation, tile_shape = operation_of(case), tiling.data["tileShape"]
    grid = " × ".join(f"{n:,}" for n in map(cdiv, operation.output.shape, tile_shape))
    sentences, span = [], span_of(operation)
    if span != operation.axes.span:
        sentences.append(f"The kernel sees {list(operation.axes.span)} as {list(span)}.")
    sentences.append(
        f"{tiles} of {tile_shape}, in a grid of {grid}."
        if len(tile_shape) > 1
        else f"{tiles} of {tile_shape}."
    )
    if isinstance(case, ReduceCase):
        axis = operation.attrs["axis"]
        chunks = count(cdiv(span[axis], tile_shape[axis]), "chunk")
        return " ".join([*sentences, f"Each takes in all of axis {axis}, as {chunks}."])
    for t in operation.inputs:
        if axes := [f"axis {i}" for i, n in enumerate(t.shape) if n != operation.output.shape[i]]:
            along = ", ".join(axes)
            sentences.append(f"{t.name} is broadcast along {along}, so tiles share its elements.")
    return " ".join(sentences)


def _tiles(scene: Scene[Any]) -> None:
    plan, case = scene.plan, scene.case
    text.say(f"{_in_words(scene)} Click an element to light its tile.")
    shown = charts.output_window(scene, CELLS, most_varied_axes(plan), overview=True)
    windows = {name: _operand_window(scene, name, shown) for name in case.inputs}
    widths = [min(each.counts[1], 32) + 12 for each in (*windows.values(), shown)]
    *columns, last = layout.columns(widths)
    for column, (name, part) in zip(columns, windows.items(), strict=True):
        figure = vector.operand_map(plan, name, part, scene.selected)
        with column:
            charts.cell_chart(scene, f"tiles.{name}", figure, part, partial(_follow, scene, name))
    with last:
        figure = vector.tile_grid(plan, shown, scene.selected)
        charts.cell_chart(scene, "tiles.result", figure, shown)
    explain(scene)
    answer.element(scene)


def _operand_window(scene: Scene[Any], name: str, output: Window) -> Window:
    """The part of an input that goes with the window on the output."""
    case, shape = scene.case, scene.case.inputs[name].shape
    focus = [
        start for start, _ in source_box(case, name, tuple((i, i + 1) for i in scene.selected))
    ]
    if isinstance(case, ReduceCase) and shape:
        axis = max(case.axes, default=0)
        down, across = sorted((axis, len(shape) - 1 - (axis == len(shape) - 1)))
        return window(shape, None, focus, (down, across), CELLS, overview=True)
    down, across = (axis - len(output.shape) + len(shape) for axis in output.axes)
    axes = (down, across) if min(down, across) >= 0 else None
    names = output.names[len(output.shape) - len(shape) :]
    return window(shape, names, focus, axes, CELLS, overview=output.sampled)


def _follow(scene: Scene[Any], name: str, index: tuple[int, ...]) -> None:
    """Select an output that reads this input element, moving as little as will do."""
    case, selected = scene.case, list(scene.selected)
    if isinstance(case, ReduceCase):
        kept = [i for axis, i in enumerate(index) if axis not in case.axes]
        zeroed = [0 if axis in case.axes else i for axis, i in enumerate(index)]
        scene.select(zeroed if len(selected) == len(index) else kept)
        return
    for axis, extent in enumerate(case.inputs[name].shape, start=-len(index)):
        selected[axis] = index[axis] if extent > 1 else selected[axis]
    scene.select(selected)


def explain(scene: Scene[Any]) -> None:
    """The selected element's arithmetic."""
    case, output = scene.case, scene.plan.output
    if not case.inputs:
        return
    box = tuple((i, i + 1) for i in scene.selected)
    sources = {name: source_box(case, name, box) for name in case.inputs}
    formula = SIGNS.get(case.op, case.op + ("({}, {})" if isinstance(case, BinaryCase) else "({})"))
    sides = [formula.format(*(name + box_text(part) for name, part in sources.items()))]
    if (inputs := scene.inputs()) is not None:
        values = [scene.compute(inputs, box)[0]]
        if not isinstance(case, ReduceCase):
            values += [inputs[name][slices(part)] for name, part in sources.items()]
        items = [numbers(value, value.dtype.name).item() for value in values]
        result, *operands = (
            f"{v:.5g}" if isinstance(v, float | complex) else str(v) for v in items
        )
        operands = [f"({v})" if v[0] == "-" and case.op in SIGNS else v for v in operands]
        sides += [formula.format(*operands), result] if operands else [result]
    text.callout("good", "= " + " = ".join(sides), output.name + box_text(box))


def _ub_bytes(scene: Scene[Any]) -> None:
    plan, tiling = scene.plan, tiling_of(scene.plan)
    core, iteration = scene.place
    tile = vector.tile_at(plan, scene.selected)
    if tile is None:
        core = core if tiling.counts[core] else tiling.counts.index(max(tiling.counts))
        tile = tiling.tiles.tile(core, iteration)
    every = vector.rows_in_ub(plan, tile)
    held = sum(each.rows * each.pitch_bytes for each in every)
    padding = held - sum(each.rows * each.row_bytes for each in every)
    text.say(
        f"Every row in UB starts on a 32-byte block. Of the {held:,} bytes of core {tile.core}'s "
        f"tile {tile.iteration}, {padding:,} ({percent(padding, held)}) are padding."
    )
    last = [extent - 1 for extent in plan.output.shape]
    with layout.row():
        for label, index in (("First tile", [0] * len(last)), ("Last tile", last)):
            fields.button(scene, label, label, partial(scene.select, index))
    charts.chart(scene, "ub_rows", vector.ub_rows(plan, tile))
    tiles = {each.name: each for each in every}
    rows = []
    for buffer in tiling.allocations:
        t = tiles.get(buffer.name)
        pitch = t and f"{t.rows:,} × ({t.row_bytes:,} + {t.pitch_bytes - t.row_bytes}) B"
        reserved = f"{buffer.slots} × {buffer.size:,} B"
        rows.append((buffer.name, list(t.shape) if t else "temporary", pitch or "", reserved))
    text.table(("Buffer", "This tile", "Rows × (data + padding)", "Reserved"), rows)
    if isinstance(scene.case, ReduceCase) and "tileShape" in tiling.data:
        text.aside("x is shown as one chunk. Our model reserves one for each level of the tree.")


TILES = View("vector.tiles", "Tiles", _tiles, "tiles")
UB_BYTES = View("vector.ub", "UB bytes", _ub_bytes, "tiles")
