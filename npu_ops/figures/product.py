"""A convolution as the cube's matrix product: its tiles, its traffic and its padding."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import plotly.graph_objects as go

from npu_ops.core.boxes import Span
from npu_ops.core.plan import Plan
from npu_ops.core.words import byte_size, percent, span
from npu_ops.figures import cells, theme
from npu_ops.figures.theme import Trace
from npu_ops.ops.conv import buffers
from npu_ops.ops.conv.case import AnyConv
from npu_ops.ops.conv.cube import Cube
from npu_ops.ops.conv.nest import CHANNEL, POSITION, Line
from npu_ops.ops.conv.tiles import ConvTiles, tiles_of
from npu_ops.ops.conv.traffic import Traffic, traffic

TILES_SHOWN = 14  # along M and along N
K_LINES = 40
RIM = 3  # pixels around what L0 holds, since a thin step must still show


class _Ruler(NamedTuple):
    """A range of M, N or K, laid along part of one of the figure's axes."""

    shown: Span
    start: float
    stop: float
    tiles: Sequence[int]  # edges
    blocks: Sequence[int]

    def at(self, position: float) -> float:
        low, high = self.shown
        share = (min(max(position, low), high) - low) / (high - low)
        return self.start + share * (self.stop - self.start)


def _tiles_around(line: Line, origin: int, position: int) -> list[tuple[Span, Span]]:
    """(block, tile) for the run of tiles that holds a position."""
    first = (line.tiles_before(position - origin + 1) - 1) // TILES_SHOWN * TILES_SHOWN
    numbers = range(first, min(first + TILES_SHOWN, line.tiles))
    return [line.nth_tile(number, origin) for number in numbers]


def _ruler(pieces: list[tuple[Span, Span]], start: float, stop: float) -> _Ruler:
    shown = (pieces[0][1][0], pieces[-1][1][1])
    blocks = sorted({edge for block, _ in pieces for edge in block if shown[0] <= edge <= shown[1]})
    return _Ruler(shown, start, stop, [tile[0] for _, tile in pieces], blocks)


def _k_ruler(k: int, step: int, chunk: int, start: float, stop: float) -> _Ruler:
    tiles, blocks = (range(0, k, each) if k <= K_LINES * each else () for each in (step, chunk))
    return _Ruler((0, k), start, stop, tiles, [*blocks, k])


def _patch(
    x: _Ruler, across: Span, y: _Ruler, down: Span, colour: str, name: str = "", rim: int = 0
) -> Trace:
    (left, right), (top, bottom) = map(x.at, across), map(y.at, down)
    corners, filled = (
        theme.rectangle(left, top, right, bottom),
        dict(fill="toself", fillcolor=colour),
    )
    return theme.lines(corners, dict(color=colour, width=rim), name) | filled


def _grid(panels: Iterable[tuple[_Ruler, _Ruler]], edges: str, name: str, width: float) -> Trace:
    points: list[theme.Point] = []
    for x, y in panels:
        for at in map(x.at, getattr(x, edges)):
            points += [(at, y.start), (at, y.stop), theme.GAP]
        for at in map(y.at, getattr(y, edges)):
            points += [(x.start, at), (x.stop, at), theme.GAP]
    return theme.lines(points, dict(color=theme.MUTED, width=width), name)


def matrix_product(
    plan: Plan[AnyConv], core: int = 0, iteration: int = 0, step: int = 0
) -> go.Figure:
    """One core's A x B = C at one output depth, with what L1 and L0 hold in one K step lit.

    Each tile of C is numbered with the iteration that makes it, which is also its `customdata`.
    """
    tiles = tiles_of(plan)
    share, spot = tiles.share(core, iteration)[0], tiles.spot(core, iteration)
    nest = tiles.nest.of_pack(spot.pack)
    k, (first, stop), channels = nest.cube.k, share.position, nest.channels_of(share, spot.pack)
    rows = _tiles_around(nest.line(POSITION, stop - first), first, spot.m[0])
    columns = _tiles_around(nest.line(CHANNEL, channels), share.channel[0], spot.n[0])
    m, n = _ruler(rows, 46, 100), _ruler(columns, 62, 100)
    k_a = _k_ruler(k, nest.k_l0, nest.k_al1, 0, 56)
    k_b = _k_ruler(k, nest.k_l0, k if nest.bypass else nest.k_bl1, 0, 37)
    column = step * nest.k_l0
    now = (column, min(column + nest.k_l0, k))
    assert plan.tiling
    colours, panels = theme.buffer_colours(plan.tiling), ((k_a, m), (n, k_b), (n, m))

    def chunk(length: int) -> Span:
        return column // length * length, (column // length + 1) * length

    traces = [_patch(x, x.shown, y, y.shown, theme.BLANK) for x, y in panels]
    faded = {name: theme.faded(colour, 0.45) for name, colour in colours.items()}
    traces.append(
        _patch(k_a, chunk(nest.k_al1), m, spot.block.position, faded[buffers.INPUT], "input in L1")
    )
    if not nest.bypass:
        colour = faded[buffers.WEIGHT]
        traces.append(_patch(n, spot.block.channel, k_b, chunk(nest.k_bl1), colour, "weight in L1"))
    traces += [
        _grid(panels, "tiles", "L0 tiles", 0.6),
        _grid(panels, "blocks", "L1 blocks", 2.2),
        _patch(k_a, now, m, spot.m, colours[buffers.A], "in L0A", RIM),
        _patch(n, spot.n, k_b, now, colours[buffers.B], "in L0B", RIM),
        _patch(n, spot.n, m, spot.m, theme.faded(colours[buffers.C], 0.7), "in L0C", RIM),
    ]
    along = f"rows {span(*spot.box.row)}, columns" if nest.by_rows else "positions"
    places = [(across, down) for (_, across), (_, down) in product(columns, rows)]
    traces += _numbered(n, m, places, _iterations(tiles, core, iteration, places), along)
    x, y = theme.hidden_axis(-1, 101), theme.hidden_axis(101, -8)
    notes = _captions(nest.cube, m, n, along)
    title = f"Core {core}'s matrix product"
    return theme.figure(traces, 480, title, plan.tiling, xaxis=x, yaxis=y, annotations=notes)


def _iterations(
    tiles: ConvTiles, core: int, iteration: int, places: list[tuple[Span, Span]]
) -> list[int]:
    """The iteration of each (channels, positions) tile, at one iteration's share and depth."""
    (share, turn), spot = tiles.share(core, iteration), tiles.spot(core, iteration)
    batch, pack, depth, _, row, _ = (start for start, _ in spot.box)
    corners = ((batch, pack, depth, n, row, m) for (n, _), (m, _) in places)
    return [iteration - turn + tiles.nest.turn(share, corner) for corner in corners]


def _numbered(
    n: _Ruler, m: _Ruler, places: list[tuple[Span, Span]], turns: list[int], along: str
) -> list[Trace]:
    xs = [n.at(sum(across) / 2) for across, _ in places]
    ys = [m.at(sum(down) / 2) for _, down in places]
    hovers = [
        f"iteration {turn:,}<br>{along} {span(*down)}, channels {span(*across)}"
        for turn, (across, down) in zip(turns, places, strict=True)
    ]
    numbers = list(map(str, turns))
    labels = dict(type="scatter", x=xs, y=ys, text=numbers, mode="text", textfont=dict(size=11))
    crowded = len(numbers[-1]) * len(n.tiles) > 48
    return [
        *([] if crowded else [labels | dict(hoverinfo="skip", showlegend=False)]),
        cells.markers(xs, ys, hovers) | dict(customdata=numbers),  # type: ignore[arg-type]
    ]


def _captions(cube: Cube, m: _Ruler, n: _Ruler, along: str) -> list[Trace]:
    factors = " × ".join(map(str, (cube.shape.kernel[0], cube.c1, *cube.shape.kernel[1:], cube.c0)))
    key = (
        f"M = Ho × Wo = {cube.m:,} positions<br>N = {cube.n:,} output channels<br>"
        f"K = Kd × C1 × Kh × Kw × C0 = {factors} = {cube.k:,}"
    )
    notes = (
        (0, 46, f"<b>A</b>, the unfolded input: {along} {span(*m.shown)} down, K across"),
        (62, 0, f"<b>B</b>, the weight: K down, channels {span(*n.shown)} across"),
        (62, 46, "<b>C</b>, the output: tiles by iteration"),
        (0, 24, key),
    )
    corner = dict(showarrow=False, xanchor="left", yanchor="bottom", align="left")
    return [dict(x=x, y=y, text=text) | corner for x, y, text in notes]


def bytes_moved(plan: Plan[AnyConv], totals: Traffic | None = None) -> go.Figure:
    """A bar for each level that an operand passes, over all cores, in its pipe's colour."""
    flows = (totals or traffic(plan)).flows
    bars = dict(
        y=[f"{flow.what}: {flow.source} → {flow.target} ({flow.pipe})" for flow in flows],
        x=[float(flow.bytes) for flow in flows],
        marker=dict(color=[theme.PIPE_COLOURS[flow.pipe] for flow in flows]),
        text=[f"{byte_size(f.bytes)}, {f.bytes / f.once:,.1f}× the tensor" for f in flows],
        hovertext=[f"{flow.bytes:,} bytes; the plain tensor has {flow.once:,}" for flow in flows],
    )
    longest = 1.4 * max(flow.bytes for flow in flows)
    return theme.bar_chart(bars, longest, "Bytes moved", plan.tiling)


def cube_waste(plan: Plan[AnyConv], totals: Traffic | None = None) -> go.Figure:
    """The cube's multiply-adds: the useful ones, then what each kind of padding takes."""
    totals = totals or traffic(plan)
    parts, left = {"useful": totals.useful_share}, 1.0
    for cause, share in totals.useful.items():
        if share < 1:
            parts[cause], left = left * (1 - share), left * share
    bars = dict(
        y=list(parts),
        x=list(parts.values()),
        marker=dict(
            color=[theme.GOOD] + [theme.BLANK] * (len(parts) - 1),
            pattern=theme.PATTERNS["padding"]
            | dict(shape=[""] + ["-"] * (len(parts) - 1), fillmode="overlay"),
        ),
        text=[percent(share, 1) for share in parts.values()],
        hoverinfo="skip",
    )
    return theme.bar_chart(bars, 1.1, "The cube's multiply-adds", plan.tiling)
