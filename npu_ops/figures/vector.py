"""The vector operators: tiles and their operands, the reduce tree, valid shapes, rows in UB."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from npu_ops.core.arrays import Array
from npu_ops.core.boxes import cdiv, extents, ravel
from npu_ops.core.chips import BLOCK_BYTES
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiles import Tile
from npu_ops.core.words import count, span
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import borders, check_kind, overview, ownership, tiling_of
from npu_ops.figures.theme import Trace
from npu_ops.figures.window import Window
from npu_ops.ops.vector.buffers import padded_bytes, tensors
from npu_ops.ops.vector.case import ReduceCase, VectorCase, operation_of, source_box
from npu_ops.ops.vector.framework import tree
from npu_ops.ops.vector.framework.operands import DYNAMIC_EXTENT, TileInfo, tensor
from npu_ops.ops.vector.framework.symbols import Symbol, evaluate
from npu_ops.ops.vector.grid import span_of

ROOM, THIRD = 230, cells.WIDTH // 3  # pixels for each of a result and its operands
SHADED = "#a9bfdc"
WIDEST_ROUND = 8  # of a wider tree, only the last rounds are drawn
TILES_A_VIEW = 12
ROWS_SHOWN = 4


def tile_shape_of(plan: Plan[Any]) -> list[int]:
    shape: list[int] | None = tiling_of(plan).data.get("tileShape")
    if shape is None:
        raise CaseError("this case has a flat tiling; give it a tile_shape")
    return shape


def tile_at(plan: Plan[Any], index: Sequence[int] | None) -> Tile | None:
    owner = plan.owner(index or [0] * len(plan.output.shape))
    return tiling_of(plan).tiles.tile(*owner) if owner else None


def tile_grid(
    plan: Plan[Any], shown: Window | None = None, selected: Sequence[int] | None = None
) -> go.Figure:
    """The output cut into tiles, with the one that holds `selected` lit."""
    tiling, shown, name = tiling_of(plan), shown or overview(plan), plan.output.name
    whose, tile = ownership(plan, shown), tile_at(plan, selected)
    lit = shown.mask(tile.output if tile else ())
    # Flat tiles wrap round the rows, so edges alone confuse.
    stripes = whose.tile % 2 * ("tileShape" not in tiling.data)
    hovers = [f"{name}{i}<br>{words}" for i, words in zip(shown.labels(), whose.words, strict=True)]
    layers = [
        cells.fill(shown, np.where(lit, 2, stripes), [theme.PLAIN, SHADED, theme.LIT]),
        theme.swatch("this tile", theme.LIT),
        cells.hatch(whose.tail, "tail", "tail"),
        cells.hatch((whose.core < 0) & shown.inside, "fault", "never written"),
        borders(whose.tile, shown, 2),
        cells.selection(shown, selected) | dict(showlegend=False),
        cells.pointer(shown, hovers),
    ]
    return cells.cell_figure(shown, layers, name + shown.describe(), tiling, ROOM, width=THIRD)


def operand_map(plan: Plan[Any], name: str, shown: Window, selected: Sequence[int]) -> go.Figure:
    """One input, with what the selected element's tile stages of it, and that element's sources."""
    tile = tile_at(plan, selected)
    staged = shown.mask(tile.inputs[name] if tile else ())
    sources = shown.mask((source_box(plan.case, name, tuple((i, i + 1) for i in selected)),))
    hovers = [
        f"{name}{index}{'<br>staged by this tile' * lit}"
        for index, lit in zip(shown.labels(), staged.ravel().tolist(), strict=True)
    ]
    layers = [
        cells.fill(shown, staged, [theme.PLAIN, theme.LIT]),
        theme.swatch("staged", theme.LIT),
        borders(_tile_numbers(plan, shown), shown, 2),
        cells.outline(sources, theme.SELECTED, 3.5),
        cells.pointer(shown, hovers),
    ]
    return cells.cell_figure(shown, layers, name + shown.describe(), room=ROOM, width=THIRD)


def _tile_numbers(plan: Plan[Any], shown: Window) -> Array:
    tile_shape = tiling_of(plan).data.get("tileShape")
    if not (tile_shape and shown.shape):
        return np.zeros(shown.counts, int)
    axes = operation_of(plan.case).axes
    missing = len(axes.span) - len(shown.shape)
    index, shape = (*[0] * missing, *shown.indices), (*[1] * missing, *shown.shape)
    pieces = [
        ravel([index[axis] for axis in group], [shape[axis] for axis in group]) // extent
        for group, extent in zip(axes.groups, tile_shape, strict=True)
    ]
    return np.asarray(ravel(pieces, axes.merged(shown.shape)))


class _Node(NamedTuple):
    x: float
    y: int
    label: str
    hover: str


def reduce_tree(plan: Plan[Any]) -> go.Figure:
    """The chunks of the reduced axis, folded upwards; pair ops are numbered in their order."""
    check_kind(plan, ReduceCase, "a reduction")
    operation = operation_of(plan.case)
    shape, axis = operation.inputs[0].shape, operation.attrs["axis"]
    length, width = shape[axis], tile_shape_of(plan)[axis]
    chunks = cdiv(length, width)
    pair, final = operation.fold_opcodes
    rounds = list(tree.rounds(chunks))
    hidden = sum(each.width > WIDEST_ROUND for each in rounds)
    leaves: list[tuple[_Node, bool]] = []
    joints: list[_Node] = []
    lines: list[tuple[float | None, int | None]] = []

    def leaf(j: int, folded: int) -> _Node:
        start, stop = j * width, min((j + 1) * width, length)
        label, hover = f"c{j}", f"chunk {j}: positions {span(start, stop)} of axis {axis}"
        if folded > 1:
            label, hover = f"a{j}", f"accumulator {j}: {folded:,} chunks, already folded"
        node = _Node(len(leaves), 0, label if len(label) < 6 else "c…", hover)
        leaves.append((node, stop - start < min(width, length)))
        return node

    def accumulator(done: int, j: int) -> _Node:
        if done == hidden:
            return leaf(j, tree.chunks_folded(rounds[:hidden]))
        left, (_, first, halves) = accumulator(done - 1, j), rounds[done - 1]
        right = accumulator(done - 1, first + j) if halves else leaf(first + j, 1)
        number = sum(each.width for each in rounds[: done - 1]) + j
        into, a, b = tree.pair(chunks, number)
        hover = f"op {number + 1:,}: a{into} = {pair}({a}, {b})"
        node = _Node(
            (left.x + right.x) / 2, done - hidden, "" if hidden else str(number + 1), hover
        )
        lines.extend([left[:2], (left.x, node.y), (right.x, node.y), right[:2], (None, None)])
        joints.append(node)
        return node

    root = accumulator(len(rounds), 0)
    top = _Node(root.x, root.y + 1, final, f"{final} folds what is left: {min(width, length):,}")
    traces = _tree_traces([*lines, root[:2], top[:2]], leaves, joints, top, pair)
    margin = max(8 - len(leaves), 0) / 2 + 0.6
    xaxis = theme.hidden_axis(-margin, len(leaves) - 1 + margin)
    yaxis = theme.hidden_axis(-0.5, top.y + 0.8)
    title = f"{count(chunks, 'chunk')} of axis {axis}"
    layout = dict(xaxis=xaxis, yaxis=yaxis, barmode="overlay")
    return theme.figure(traces, 130 + 48 * top.y, title, plan.tiling, **layout)


def _tree_traces(
    lines: Sequence[tuple[Any, Any]],
    leaves: Sequence[tuple[_Node, bool]],
    joints: Sequence[_Node],
    top: _Node,
    pair: str,
) -> list[Trace]:
    def nodes(chosen: Sequence[_Node], **style: Any) -> Trace:
        columns = ([node[i] for node in chosen] for i in range(4))
        points = dict(zip(("x", "y", "text", "hovertext"), columns, strict=True))
        return dict(type="scatter", mode="markers+text", hoverinfo="text") | points | style

    traces = [theme.lines(lines, dict(color=theme.MUTED, width=2)) | dict(zorder=-1)]
    for short, name in ((False, "loaded or folded before"), (True, "short chunk")):
        if chosen := [node for node, tail in leaves if tail == short]:
            marker = dict(color=theme.PLAIN, pattern=short and theme.pattern("tail", theme.PLAIN))
            box = dict(type="bar", y=[0.7] * len(chosen), base=-0.35, width=0.86, name=name)
            trace = nodes(chosen, marker=marker if short else dict(color=theme.PLAIN), **box)
            del trace["mode"]
            traces.append(
                trace | theme.CENTRED | dict(textfont=dict(color=theme.INK), showlegend=short)
            )
    colour = theme.PIPE_COLOURS["V"]
    white = dict(color="white", weight="bold")
    return [
        *traces,
        nodes(joints, marker=dict(size=26, color=colour), textfont=white, name=pair),
        nodes([top], marker=dict(size=18, color=colour, symbol="diamond"))
        | dict(textposition="top center", name="final op"),
    ]


def dynamic_tile(view: int, offset: int, tile: int) -> TileInfo:
    """A tile of view number `i` along an axis whose extent, `x0`, is dynamic."""
    whole = tensor([DYNAMIC_EXTENT], "float32").info
    return whole.view([Symbol("i") * view], [view]).tile([offset], [tile])


def valid_shapes(plan: Plan[Any], extent: int, axis: int = 0) -> go.Figure:
    """The case as a view of fixed shape that moves along an axis of run-time length `extent`."""
    check_kind(plan, VectorCase, "a vector operator")
    span = span_of(operation_of(plan.case))
    if not -len(span) <= axis < len(span):
        raise CaseError(f"the case has rank {len(span)}, so it has no axis {axis}")
    view, width = span[axis], tile_shape_of(plan)[axis]
    views, tiles = max(cdiv(extent, view), 1), cdiv(view, width)
    first = min(max((extent - 1) % view // width - TILES_A_VIEW // 2, 0), tiles - TILES_A_VIEW)
    offsets = [tile * width for tile in range(max(first, 0), first + TILES_A_VIEW)]
    rows = range(max(views - 8, 0), views)
    data, empty = [], []
    for i in rows:
        for offset in offsets:
            info = dynamic_tile(view, offset, width)
            size, valid = info.shape[0], evaluate(info.valid_shape[0], {"x0": extent, "i": i})
            hover = f"view {i}, tile at {offset:,}: shape {size:,}, valid {valid:,}"
            data.append((i, offset, valid, f"{valid:,}", hover))
            empty.append((i, offset + valid, size - valid, "" if valid else "<b>0</b>", hover))
    traces = [
        _bars(data, "holds data", dict(color=theme.PLAIN), theme.INK),
        _bars(empty, "emitted, but empty", dict(pattern=theme.pattern("padding"))),
    ]
    ticks = [*offsets, min(offsets[-1] + width, view)]
    xaxis = theme.axis(f"position in the view, along axis {axis}", tickvals=ticks, tickformat="d")
    labels = dict(tickvals=list(rows), ticktext=[f"view {i}, from {i * view:,}" for i in rows])
    yaxis = theme.axis("", autorange="reversed", **labels)
    xaxis["range"] = [ticks[0], ticks[-1]]
    layout = dict(xaxis=xaxis, yaxis=yaxis, barmode="overlay")
    return theme.figure(traces, 130 + 52 * len(rows), "Valid extents", plan.tiling, **layout)


def _bars(
    bars: Sequence[tuple[float, int, int, str, str]],
    name: str,
    marker: dict[str, Any],
    ink: str | None = None,
) -> Trace:
    """Horizontal bars, each (row, start, length, label, hover)."""
    drawn = [bar for bar in bars if bar[2]]
    columns = ([bar[i] for bar in drawn] for i in range(5))
    return dict(
        zip(("y", "base", "x", "text", "hovertext"), columns, strict=True)
    ) | theme.row_bars(
        name=name,
        showlegend=bool(name),
        width=0.8,
        marker=dict(color=theme.CLEAR, line=dict(color=theme.EDGE, width=1.5)) | marker,
        **theme.CENTRED,
        textfont=dict(color=ink or theme.MUTED, size=14),
    )


class Rows(NamedTuple):
    """One tensor's tile in UB."""

    name: str
    shape: tuple[int, ...]
    rows: int
    row_bytes: int
    pitch_bytes: int


def rows_in_ub(plan: Plan[Any], tile: Tile) -> list[Rows]:
    """Each tensor's rows. Of a reduction's input this is one chunk; a flat tile is one row."""
    operation, tile_shape = operation_of(plan.case), tiling_of(plan).data.get("tileShape")
    found = []
    for t in tensors(operation):
        if tile_shape is None:
            shape = extents(tile.box)
        else:
            shape = tuple(map(min, operation.staged_shape(t, tile.box), tile_shape))
        row_bytes = prod(shape[-1:]) * element_bytes(t.dtype)
        pitch_bytes = padded_bytes(shape[-1:], t.dtype)
        found.append(Rows(t.name, shape, prod(shape[:-1]), row_bytes, pitch_bytes))
    return found


def ub_rows(plan: Plan[Any], tile: Tile | None = None) -> go.Figure:
    """The first rows of each tensor's tile, with the padding that fills their last block."""
    check_kind(plan, VectorCase, "a vector operator")
    tiling = tiling_of(plan)
    if not (tile := tile or tile_at(plan, None)):
        raise CaseError("no tile stores the first element")
    colours, every = theme.buffer_colours(tiling), rows_in_ub(plan, tile)
    traces, padding = [], []
    labels: dict[float, str] = {}
    for number, (name, _, rows, size, pitch) in enumerate(every):
        data = []
        for row in range(min(rows, ROWS_SHOWN)):
            y = len(labels) + number / 2
            labels[y] = f"{name}, row {row} of {rows:,}" if rows > 1 else name
            hover = (
                f"{labels[y]}: from byte {row * pitch:,}, {size:,} B and {pitch - size} B padding"
            )
            data.append((y, 0, size, f"{size:,} B", hover))
            padding.append((y, size, pitch - size, "", hover))
        traces.append(_bars(data, "", dict(color=colours[name]), "white"))
    traces.append(_bars(padding, "alignment padding", dict(pattern=theme.pattern("padding"))))
    widest = max(each.pitch_bytes for each in every)
    step = BLOCK_BYTES * cdiv(widest, 16 * BLOCK_BYTES)
    xaxis = theme.axis("bytes from the start of the row", dtick=step, tickformat="d")
    xaxis |= dict(range=[0, widest], showgrid=True)
    ticks = dict(tickvals=list(labels), ticktext=list(labels.values()), showgrid=False)
    layout = dict(xaxis=xaxis, yaxis=theme.axis("", autorange="reversed", **ticks))
    height = 140 + 26 * len(labels)
    return theme.figure(traces, height, "Rows in UB", tiling, barmode="overlay", **layout)
