"""Pipes and buffers over estimated time, with the flags between them and any hazards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from math import inf
from typing import Any, Literal, NamedTuple

import plotly.graph_objects as go

from npu_ops.analysis.hazards import NAMES, step_name
from npu_ops.analysis.trace import access_lines
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.occupancy import live_ranges
from npu_ops.core.steps import Pipe
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, percent
from npu_ops.figures import theme
from npu_ops.figures.pipeline.canvas import (
    BAR_PX,
    LETTER_PX,
    PIPE_PX,
    PLOT_PX,
    SLOT_PX,
    Canvas,
)
from npu_ops.figures.pipeline.flags import flag_traces
from npu_ops.figures.theme import FAULT, INK, MUTED, PIPE_COLOURS, SELECTED, Trace, hover_text

Lanes = Literal["shared", "all", "none"]  # of buffers; "shared" ones pass between pipes

ROLES: dict[Pipe, str] = {
    "MTE2": "load",
    "MTE1": "to L0",
    "M": "cube",
    "FIX": "out of L0C",
    "V": "vector",
    "S": "scalar",
    "MTE3": "store",
}
FOLD_PATTERN = dict(shape="|", size=5, fillmode="overlay", fgopacity=0.2)


class Rectangle(NamedTuple):
    """One rectangle, in cycles and pixels."""

    start: float
    end: float
    y: float
    colour: str
    labels: Sequence[str] = ()  # longest first; the first that fits is shown
    hover: str = ""
    step: int = -1
    outline: str | None = None


def pipeline_figure(
    trial: FlagTrial,
    tiling: Tiling,
    title: str,
    cycles: tuple[float, float] | None = None,
    lanes: Lanes = "shared",
    selected: Iterable[int] = (),
    legend: bool = True,
    width: int = PLOT_PX,
) -> go.Figure:
    """A lane for each pipe, then one for each buffer slot, between two times.

    A bar's `customdata` is ["step", its number], and a flag's is ["sync", its place in `syncs`].
    """
    timeline = trial.timeline
    pipes = {pipe: (i + 0.5) * PIPE_PX for i, pipe in enumerate(timeline.pipes)}
    top = len(pipes) * PIPE_PX + 6
    rows = {slot: top + (i + 0.5) * SLOT_PX for i, slot in enumerate(_slots(trial, lanes))}
    start, end = cycles or (0, trial.intact.end * 1.02)
    canvas = Canvas(trial, start, end, pipes, rows, width)

    outlines = dict.fromkeys(selected, SELECTED)
    outlines |= {step: FAULT for race in canvas.races[:1] for step in race.steps}
    colours = theme.buffer_colours(tiling)
    in_slots = [*_holdings(canvas, colours), *_touches(canvas, colours, outlines)]
    traces = [
        _bars(canvas, in_slots, SLOT_PX - 3),
        _bars(canvas, _folds(canvas), BAR_PX, pattern=FOLD_PATTERN),
        _bars(canvas, [*_steps(canvas, outlines), *_stalls(canvas)], BAR_PX),
        _start_ups(canvas),
        _bars(canvas, _faults(canvas), SLOT_PX, pattern=theme.pattern("fault")),
        *flag_traces(canvas),
        _race_lines(canvas),
    ]
    bottom, foot = top + len(rows) * SLOT_PX, 76 if legend else 26
    shown = [canvas.us(canvas.start - 8 * canvas.pixel), canvas.us(canvas.end)]
    return theme.figure(
        [trace for trace in traces if trace["x"]],
        34 + bottom + foot,
        title,
        tiling,
        barmode="overlay",
        showlegend=legend,
        margin=dict(l=132, r=8, t=34, b=foot, autoexpand=False),
        xaxis=theme.axis("estimated time" * legend, range=shown, ticksuffix=" µs", showgrid=True),
        yaxis=theme.axis("", range=[bottom, 0], showgrid=False, **_lane_names(canvas)),
        shapes=[_finish_line(canvas)] if not timeline.order.stalled else [],
    )


def _slots(trial: FlagTrial, lanes: Lanes) -> list[tuple[str, int]]:
    program, users = trial.program, defaultdict(set)
    for step in program.steps:
        for access in step.accesses:
            users[access.buffer, program.slot(access)].add(step.pipe)
    wanted = {slot[0] for slot, pipes in users.items() if lanes == "all" or len(pipes) > 1}
    wanted |= {hazard.place.buffer for hazard in trial.hazards if hazard.place}
    names = [name for name in program.buffers if name in wanted and lanes != "none"]
    return [slot for name in names for slot in sorted(users) if slot[0] == name]


def _lane_names(canvas: Canvas) -> dict[str, Any]:
    timeline, buffers = canvas.trial.timeline, canvas.trial.program.buffers
    names = [
        f"<b>{pipe}</b> {ROLES[pipe]}<br>busy {percent(busy, timeline.end)}"
        for pipe, busy in timeline.busy().items()
    ]
    names += [
        escape(name) + (f" slot {slot}" if buffers[name].slots > 1 else "")
        for name, slot in canvas.slots
    ]
    return dict(tickvals=[*canvas.pipes.values(), *canvas.slots.values()], ticktext=names)


def _finish_line(canvas: Canvas) -> dict[str, Any]:
    end, line = canvas.us(canvas.trial.timeline.end), dict(color=MUTED, width=1.5, dash="dash")
    return dict(type="line", x0=end, x1=end, y0=0, y1=1, yref="paper", line=line, layer="below")


def _tint(colour: str, white: float) -> str:
    """Opaque, so that dark text reads on it in either theme."""
    return "#" + bytes(round(c + (255 - c) * white) for c in bytes.fromhex(colour[1:])).hex()


def _labels(
    pieces: Sequence[Rectangle], starts: Sequence[float], lengths: Sequence[float], letter: float
) -> list[str]:
    """Each piece's longest label that fits it and meets no other. `letter` is one's width."""
    labels, taken = [""] * len(pieces), dict[float, float]()  # by lane, how far labels reach
    middles = [start + length / 2 for start, length in zip(starts, lengths, strict=True)]
    for at in sorted(range(len(pieces)), key=middles.__getitem__):
        room = min(lengths[at], 2 * (middles[at] - taken.get(pieces[at].y, -inf)))
        labels[at] = next((t for t in pieces[at].labels if (len(t) + 0.5) * letter < room), "")
        if labels[at]:
            taken[pieces[at].y] = middles[at] + (len(labels[at]) + 0.5) * letter / 2
    return labels


def _bars(canvas: Canvas, pieces: Iterable[Rectangle], height: int, **marker: Any) -> Trace:
    shown = [piece for piece in pieces if canvas.shows(piece.start, piece.end)]
    starts = [max(piece.start, canvas.start) for piece in shown]
    lengths = [min(p.end, canvas.end) - start for p, start in zip(shown, starts, strict=True)]
    labels = _labels(shown, starts, lengths, canvas.pixel * LETTER_PX)
    line = dict(
        color=[piece.outline or "rgba(27,36,48,0.45)" for piece in shown],
        width=[2.5 if piece.outline else 0.5 for piece in shown],
    )
    return theme.row_bars(
        base=list(map(canvas.us, starts)),
        x=list(map(canvas.us, lengths)),
        y=[piece.y for piece in shown],
        width=height,
        marker=dict(color=[piece.colour for piece in shown], line=line, **marker),
        text=[escape(label, quote=False) for label in labels],
        **theme.CENTRED,
        constraintext="none",
        textfont=dict(color=INK, size=13 if height == BAR_PX else 11),
        hovertext=[piece.hover for piece in shown],
        customdata=[["step", piece.step] for piece in shown],
        showlegend=False,
    )


def _steps(canvas: Canvas, outlines: Mapping[int, str]) -> Iterator[Rectangle]:
    program = canvas.trial.timeline.program
    for number, (ready, start, end) in canvas.trial.timeline.bars.items():
        if not canvas.shows(start, end):
            continue
        step = program.steps[number]
        hover = f"<b>{hover_text(step_name(program, number))}</b><br>" + hover_text(
            f"an estimated {end - start:,.0f} cycles",
            *([f"after its pipe stood idle for {start - ready:,.0f}"] if start > ready else []),
            *([f"behind a barrier ({step.barrier})"] if step.barrier else []),
            *access_lines(program, step),
        )
        tile, lengths = step.iteration, range(len(step.label) - 2, 3, -1)
        clipped = (  # a cut between words needs no mark
            f"{tile}: {step.label[:n].rstrip()}{'…' * (step.label[n] != ' ')}" for n in lengths
        )
        labels = (f"{tile}: {step.label}", *clipped, str(tile))
        colour = _tint(PIPE_COLOURS[step.pipe], 0.55 if step.iteration % 2 else 0.2)
        lane = canvas.pipes[step.pipe]
        yield Rectangle(start, end, lane, colour, labels, hover, number, outlines.get(number))


def _start_ups(canvas: Canvas) -> Trace:
    """A line along the part of a step that a pipe which had kept streaming would have saved."""
    trial, points = canvas.trial, list[theme.Point]()
    for number, (_, start, end) in trial.timeline.bars.items():
        paid = end - trial.model.cycles(trial.program, trial.program.steps[number], idle=False)
        if paid - start > 2 * canvas.pixel and canvas.shows(start, paid):
            y = canvas.lane(number) - BAR_PX / 2 - 3
            points += [(canvas.us(start), y), (canvas.us(paid), y), theme.GAP]
    return theme.lines(points, dict(color=MUTED, width=3), "start-up after standing idle")


def _folds(canvas: Canvas) -> Iterator[Rectangle]:
    steps = canvas.trial.program.steps
    for fold in canvas.trial.timeline.folds:
        more = count(fold.rounds, "more round")
        for pipe, step in {steps[number].pipe: number for number in fold.steps}.items():
            hover = hover_text(f"{more} of the inner loop, each like the one just before")
            colour, labels = _tint(PIPE_COLOURS[pipe], 0.7), (more, f"+{fold.rounds:,}")
            yield Rectangle(fold.start, fold.end, canvas.pipes[pipe], colour, labels, hover, step)


def _holdings(canvas: Canvas, colours: Mapping[str, str]) -> Iterator[Rectangle]:
    """A slot holds a tile's data from its write to its last read."""
    program, bars = canvas.trial.program, canvas.trial.timeline.bars
    for life in live_ranges(program) if canvas.slots else ():
        slot, first = (life.access.buffer, program.slot(life.access)), max(life.first, 0)
        if slot in canvas.slots and first in bars and life.last in bars and life.last > first:
            whose = f"tile {program.steps[first].iteration}" if life.first >= 0 else "earlier data"
            start = bars[first].start if life.first >= 0 else 0
            hover = hover_text(f"{slot[0]} slot {slot[1]} holds {whose}, to be read")
            end, colour = max(bars[life.last].end, start), _tint(colours[slot[0]], 0.82)
            yield Rectangle(start, end, canvas.slots[slot], colour, (), hover, first)


def _touches(
    canvas: Canvas, colours: Mapping[str, str], outlines: Mapping[int, str]
) -> Iterator[Rectangle]:
    program = canvas.trial.program
    for number, (_, start, end) in canvas.trial.timeline.bars.items() if canvas.slots else ():
        step = program.steps[number]
        for access, line in zip(step.accesses, access_lines(program, step), strict=True):
            if (access.buffer, program.slot(access)) not in canvas.slots or not canvas.shows(
                start, end
            ):
                continue
            verb, tile = "read" if access.mode == "read" else "write", step.iteration
            yield Rectangle(
                start,
                end,
                canvas.slots[access.buffer, program.slot(access)],
                _tint(colours[access.buffer], 0.55 if verb == "read" else 0.2),
                (f"{verb} {tile}", f"{verb[0]}{tile}", verb[0]),
                hover_text(step_name(program, number), line),
                number,
                SELECTED if outlines.get(number) == SELECTED else None,
            )


def _faults(canvas: Canvas) -> Iterator[Rectangle]:
    """Where a race's two steps meet in their slot."""
    timeline = canvas.trial.timeline
    for race in canvas.races:
        if (
            race.place
            and (slot := race.place[:2]) in canvas.slots
            and canvas.trial.shows_in_timeline(race)
        ):
            earlier, later = (timeline.bars[step] for step in race.steps)
            hover, y = hover_text(NAMES[race.kind], race.message), canvas.slots[slot]
            yield Rectangle(later.start, earlier.end, y, FAULT, (), hover, race.steps[1], FAULT)


def _stalls(canvas: Canvas) -> Iterator[Rectangle]:
    timeline = canvas.trial.timeline
    for pipe, step in timeline.order.stalled.items():
        y, colour = canvas.pipes[pipe], _tint(FAULT, 0.8)
        start = max((bar.end for n, bar in timeline.bars.items() if canvas.lane(n) == y), default=0)
        words = f"deadlock: {step_name(timeline.program, step)} never starts"
        yield Rectangle(
            start, canvas.end, y, colour, (words, "deadlock"), hover_text(words), step, FAULT
        )


def _race_lines(canvas: Canvas) -> Trace:
    """From the end of a race's earlier step to the start of the later one: the missing order."""
    bars, rows = canvas.trial.timeline.bars, []
    for number, race in enumerate(canvas.races):
        first, second = race.steps
        if number and canvas.lane(first) == canvas.lane(second):
            continue
        a = canvas.us(bars[first].end), canvas.lane(first)
        b = canvas.us(bars[second].start), canvas.lane(second)
        label = "" if number else f"<b> {race.kind}</b>"
        rows += [
            (*a, ""),
            ((a[0] + b[0]) / 2, (a[1] + b[1]) / 2, label),
            (*b, ""),
            (None, None, ""),
        ]
    x, y, text = zip(*rows, strict=True) if rows else ((), (), ())
    look = dict(line=dict(color=FAULT, width=2, dash="dash"), textfont=dict(color=FAULT, size=15))
    words = dict(text=text, textposition="middle right", name="race: no order", hoverinfo="skip")
    return dict(type="scatter", mode="lines+text", x=x, y=y, **words, **look)
