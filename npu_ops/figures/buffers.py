"""What a core's memories hold: at one step, over iterations, and across all cores."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import plotly.graph_objects as go

from npu_ops.analysis.load import busiest_core, neighbours
from npu_ops.core import occupancy
from npu_ops.core.boxes import Region, bounds, size
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import CaseError
from npu_ops.core.occupancy import Usage
from npu_ops.core.plan import Plan
from npu_ops.core.steps import Program, reserved_bytes
from npu_ops.core.tiles import Tile
from npu_ops.core.words import byte_size
from npu_ops.figures import cells, theme
from npu_ops.figures.cores import tiling_of
from npu_ops.figures.theme import Trace
from npu_ops.figures.window import Window, around, axis_names, spread

ITERATIONS = 24  # drawn at once
ZOOM_BELOW_PERCENT = 10  # buffers that take less of their memory could not be told apart
LIMIT = dict(color=theme.FAULT, dash="dash", width=2)  # the line at a memory's capacity
HEATMAP_CORES = 72
HEATMAP_STEPS = 6000  # recorded for one heatmap

Peaks = dict[str, Usage]  # by memory
Shade = Literal["live", "useful", "tensor"]


def memories(plan: Plan[Any]) -> dict[str, int]:
    """The capacity of each on-chip memory that the kernel uses."""
    used = reserved_bytes(tiling_of(plan).allocations)
    return {m: capacity for m in used if used[m] and (capacity := plan.case.soc.capacity(m))}


@lru_cache(maxsize=8)
def tile_program(plan: Plan[Any], core: int, iteration: int) -> Program:
    """One iteration and the next, which tells what data is kept for later."""
    return tiling_of(plan).program(core, iteration, 2)


@lru_cache(maxsize=8)
def step_usages(plan: Plan[Any], core: int, iteration: int) -> list[dict[str, Usage]]:
    return occupancy.by_iteration(tile_program(plan, core, iteration))[iteration]


def memory_map(plan: Plan[Any], core: int = 0, iteration: int = 0, step: int = 0) -> go.Figure:
    """A row for each buffer at its address: every slot's outline, and the data live in it.

    `step` counts within the iteration.
    """
    tiling, capacities = tiling_of(plan), memories(plan)
    program = tile_program(plan, core, iteration)
    alive = [life for life in occupancy.live_ranges(program) if life.first <= step <= life.last]
    colours = theme.buffer_colours(tiling)
    buffers = [a for a in program.allocations if a.memory in capacities and a.size]
    rows = {buffer.name: row for row, buffer in enumerate(buffers)}
    slots, useful, junk = [], [], []
    for buffer in buffers:
        for slot in range(buffer.slots):
            start = buffer.offset + slot * buffer.size
            which = f"{buffer.name}, slot {slot}" if buffer.slots > 1 else buffer.name
            words = f"{which}<br>reserves {buffer.size:,} bytes of {buffer.memory} from {start:,}"
            slots.append((buffer.name, start, buffer.size, words))
    for life in (life for life in alive if life.access.buffer in rows):
        name, (_, start, _) = life.access.buffer, program.address(life.access)
        source = program.steps[life.writer].label if life.writer >= 0 else "an earlier iteration"
        words = f"{name}<br>{life.access.nbytes:,} bytes live, {life.useful:,} useful"
        words += "<br>the rest is padding or scratch" * (life.useful < life.access.nbytes)
        words += f"<br>from {source}"
        useful.append((name, start, life.useful, words))
        junk.append((name, start + life.useful, life.access.nbytes - life.useful, words))

    def bars(name: str, pieces: list[tuple[str, int, int, str]], **marker: Any) -> Trace:
        scales = [100 / capacities[program.buffers[piece[0]].memory] for piece in pieces]
        return theme.row_bars(
            name=name,
            y=[rows[piece[0]] for piece in pieces],
            base=[piece[1] * scale for piece, scale in zip(pieces, scales, strict=True)],
            x=[piece[2] * scale for piece, scale in zip(pieces, scales, strict=True)],
            width=0.75,
            hovertext=[piece[3] for piece in pieces],
            marker=marker,
        )

    outline = dict(color=[colours[piece[0]] for piece in slots], width=1.5)
    tints = [theme.faded(colours[piece[0]], 0.4) for piece in junk]
    traces = [
        bars("reserved", slots, color=theme.CLEAR, line=outline),
        bars("overhead", junk, color=tints, pattern=theme.pattern("padding") | dict(bgcolor=tints)),
        bars("useful", useful, color=[colours[piece[0]] for piece in useful]),
    ]
    ends = [100 * (b.offset + b.reserved) / capacities[b.memory] for b in buffers]
    used = max(ends, default=100)
    reach = used if used < ZOOM_BELOW_PERCENT else max(used, 100)
    labels = [f"{b.name} ({b.memory})" if len(capacities) > 1 else b.name for b in buffers]
    across = "address, as a share of its memory"
    if len(capacities) == 1:
        ((memory, capacity),) = capacities.items()
        across = f"address in {memory}, of {byte_size(capacity)}"
    across += "; the rest is free" * (reach < 100 and tiling_of(plan).has_every_buffer)
    return theme.figure(
        traces,
        110 + max(22 * len(buffers), 132),
        "Memory map",
        tiling,
        margin=theme.margins(7 * max(map(len, labels), default=0) + 14, 34, 76),
        barmode="overlay",
        xaxis=theme.axis(across, range=[0, reach * 1.05], ticksuffix="%", showgrid=True),
        yaxis=theme.axis(
            "",
            tickvals=list(rows.values()),
            ticktext=labels,
            range=[len(rows) - 0.5, -0.5],
            showgrid=False,
        ),
        shapes=[dict(type="line", x0=100, x1=100, y0=0, y1=1, yref="paper", line=LIMIT)],
    )


def iteration_peaks(plan: Plan[Any], core: int, around: int) -> dict[int, dict[str, Usage]]:
    """Each memory's peak in the block of up to ITERATIONS iterations that holds `around`."""
    first = around // ITERATIONS * ITERATIONS
    groups = occupancy.by_iteration(tiling_of(plan).program(core, first, ITERATIONS + 1))
    return {i: occupancy.memory_peaks(rows) for i, rows in groups.items() if i < first + ITERATIONS}


def occupancy_figure(
    plan: Plan[Any],
    core: int = 0,
    iteration: int = 0,
    memory: str | None = None,
    peaks: Mapping[int, Mapping[str, Usage]] | None = None,
) -> go.Figure:
    """Reserved, live and useful bytes of one memory at each iteration's peak."""
    tiling, capacities = tiling_of(plan), memories(plan)
    if (memory := memory or next(iter(capacities), "buffers")) not in capacities:
        raise CaseError(f"this plan has no {memory} to draw. {plan.why_no_buffers}".strip())
    usages = {
        i: row[memory] for i, row in (peaks or iteration_peaks(plan, core, iteration)).items()
    }
    if not usages:
        raise CaseError(f"core {core} has no tiles to draw")
    hovers = [
        f"iteration {i}<br>{u['reserved']:,} bytes reserved<br>"
        f"{u['live']:,} live<br>{u['useful']:,} useful"
        for i, u in usages.items()
    ]
    tint = theme.faded(theme.ACCENT, 0.4)
    markers = {
        "reserved": dict(color=theme.CLEAR, line=dict(color=theme.MUTED, width=1)),
        "live": dict(color=tint, pattern=theme.pattern("padding", tint)),
        "useful": dict(color=theme.ACCENT),
    }
    common = dict(type="bar", x=list(usages), hovertext=hovers, hoverinfo="text")
    traces: list[Trace] = [
        common | dict(name=kind, y=[u[kind] / 1024 for u in usages.values()], marker=marker)  # type: ignore[literal-required]
        for kind, marker in markers.items()
    ]
    ends = [(x, capacities[memory] / 1024) for x in (min(usages) - 0.5, max(usages) + 0.5)]
    traces.append(theme.lines(ends, LIMIT, "capacity"))
    if iteration in usages:
        top = usages[iteration]["reserved"] / 1024
        bar = theme.rectangle(iteration - 0.4, top, iteration + 0.4, 0)
        traces.append(theme.outline(bar, dict(color=theme.SELECTED, width=3), "selected"))
    ticks = dict(tickformat="d", dtick=1 + len(usages) // 13, showgrid=False)
    xaxis = theme.axis(f"iteration (of {tiling.counts[core]:,})", **ticks)
    title = f"{memory} of core {core}"
    return theme.figure(
        traces,
        280,
        title,
        tiling,
        barmode="overlay",
        xaxis=xaxis,
        yaxis=theme.axis("KiB"),
        margin=theme.margins(56, 34, 76),
    )


def tile_bytes(plan: Plan[Any], tile: Tile) -> int:
    """Bytes of tensor data that a tile stages and stores."""
    inputs = plan.case.inputs
    staged = sum(
        size(part) * element_bytes(inputs[name].dtype) for name, part in tile.inputs.items()
    )
    return staged + size(tile.output) * sum(element_bytes(o.dtype) for o in plan.outputs)


@lru_cache(maxsize=16)
def _sampled_peaks(plan: Plan[Any]) -> tuple[list[int], list[int], dict[tuple[int, int], Peaks]]:
    """Cores, iterations, and each such tile's peaks: as many as a budget of steps allows."""
    tiling = tiling_of(plan)
    counts, most = tiling.counts, max(1, *tiling.counts)
    cores = spread(len(counts), HEATMAP_CORES)
    steps = len(tiling.program(busiest_core(tiling), 0, 1).steps)
    rows = HEATMAP_STEPS // max(steps * min(len(cores), tiling.working_cores), 1)
    if most <= min(rows, ITERATIONS):
        found = {(c, i): each for c in cores for i, each in iteration_peaks(plan, c, 0).items()}
        return cores, list(range(most)), found
    iterations = spread(most, min(max(rows // 2, 4), ITERATIONS // 2))
    found = {
        (core, i): occupancy.memory_peaks(table)
        for core in cores
        for i in iterations
        if (table := occupancy.by_iteration(tiling.program(core, i, 2)).get(i))
    }
    return cores, iterations, found


def all_cores_figure(
    plan: Plan[Any],
    place: tuple[int, int] | None = None,
    shade: Shade = "live",
    memory: str | None = None,
) -> go.Figure:
    """Cores by iterations, shaded by a memory's peak bytes or by the tensor bytes of each tile.

    Many are sampled, ends included.
    """
    tiling, memory = tiling_of(plan), memory or next(iter(memories(plan)), None)
    counts, (cores, iterations, peaks) = tiling.counts, _sampled_peaks(plan)

    def measure(core: int, iteration: int) -> int:
        if shade == "tensor" or not memory:
            return tile_bytes(plan, tiling.tiles.tile(core, iteration))
        return peaks[core, iteration][memory][shade]

    what = f"Peak {shade} bytes in {memory}" if memory and shade != "tensor" else "Tensor bytes"
    spots = [
        (x, y, core, i, measure(core, i))
        for x, core in enumerate(cores)
        for y, i in enumerate(iterations)
        if (core, i) in peaks
    ]
    z = np.full((len(iterations), len(cores)), np.nan)
    for x, y, _, _, tile_size in spots:
        z[y, x] = tile_size / 1024
    bar = dict(title=dict(text="KiB"), thickness=12)
    scale = [[0, "#dbe8f8"], [1, "#1f5fb4"]]
    heat = dict(
        type="heatmap",
        z=z,
        zmin=0,
        zmax=max((spot[4] for spot in spots), default=0) / 1024 or 1,
        colorscale=scale,
        colorbar=bar,
        xgap=1,
        ygap=1,
        hoverinfo="skip",
    )
    hovers = [f"core {core}, iteration {i}<br>{what}: {size:,}" for _, _, core, i, size in spots]
    pointer = cells.markers([s[0] for s in spots], [s[1] for s in spots], hovers)
    pointer["customdata"] = [list(spot[2:4]) for spot in spots]
    here = (
        np.outer([i == place[1] for i in iterations], [c == place[0] for c in cores])
        if place
        else z < 0
    )
    sampled = len(cores) < len(counts) or len(iterations) < max(counts)
    return theme.figure(
        [heat, cells.outline(here, theme.SELECTED, 3), pointer],
        110 + min(26 * len(iterations), 300),
        f"{what}, tile by tile" + ", sampled" * sampled,
        tiling,
        xaxis=cells.ticks("core", cores) | dict(range=[-0.6, len(cores) - 0.4]),
        yaxis=cells.ticks("iteration", iterations) | dict(range=[len(iterations) - 0.4, -0.6]),
        hoverdistance=-1,
    )


def tile_window(plan: Plan[Any], name: str, region: Region) -> Window:
    """Cells around a tile, over the innermost axis that it cuts and the one next to that."""
    tensors = plan.case.inputs | {output.name: output for output in plan.outputs}
    shape = tensors[name].shape
    box = bounds(region) if region else tuple((0, 1) for _ in shape)
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    long = long if len(long) > 1 else list(range(len(shape)))
    cut = [at for at, axis in enumerate(long) if box[axis][1] - box[axis][0] < shape[axis]]
    at = min(cut[-1] if cut else 0, len(long) - 2)
    axes = (long[at], long[at + 1]) if len(long) > 1 else (0, 0)
    if region:  # on the other axes, slice where the tile surely is
        box = tuple(box[a] if a in axes else region[0][a] for a in range(len(shape)))
    return around(shape, axis_names(plan, name, len(shape)), box, axes)


def tile_figure(plan: Plan[Any], tile: Tile, name: str, moving: Sequence[Region] = ()) -> go.Figure:
    """One tensor with a tile lit, its halo dotted, and the part that a step is copying outlined."""
    tiling, is_input = tiling_of(plan), name in tile.inputs
    region = tile.inputs[name] if is_input else tile.output
    shown = tile_window(plan, name, region)
    lit = shown.mask(region)
    others = neighbours(tiling, tile, plan.output.shape) if is_input else []
    shared = lit & shown.mask(tuple(box for other in others for box in other.inputs.get(name, ())))
    words = np.array(["", "<br>in this tile", "<br>in this tile and a neighbour"])[lit * 1 + shared]
    layers = [
        cells.fill(shown, lit, [theme.BLANK, theme.LIT]),
        cells.hatch(shared, "halo", "halo"),
        cells.hatch(lit & (tile.tail and not is_input), "tail", "tail tile"),
        cells.edges(shown.mask(sum(moving, ())), theme.ACCENT, 3, "being copied"),
        cells.pointer(
            shown, [f"{name}{i}{w}" for i, w in zip(shown.labels(), words.flat, strict=True)]
        ),
    ]
    return cells.cell_figure(
        shown, layers, name + shown.describe(), room=220, width=cells.WIDTH // 5, legend_lines=2
    )
