"""Pipes and buffers over estimated time, with the flags between them and any hazards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import wrap
from typing import Any, NamedTuple

import plotly.graph_objects as go

from npu_ops.analysis.hazards import NAMES, Hazard, step_name
from npu_ops.analysis.ordering import Sync, syncs
from npu_ops.analysis.trace import access_lines
from npu_ops.analysis.trial import Trial
from npu_ops.core.occupancy import lives
from npu_ops.core.steps import Pipe
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, percent
from npu_ops.figures import theme
from npu_ops.figures.theme import FAULT, INK, MUTED, PIPE_COLOURS, SELECTED, Trace

ROLES: dict[Pipe, str] = {
    "MTE2": "load",
    "MTE1": "to L0",
    "M": "cube",
    "FIX": "out of L0C",
    "V": "vector",
    "S": "scalar",
    "MTE3": "store",
}
# The y axis counts pixels, and sizes along x assume a plot this wide.
PLOT_PX, PIPE_PX, BAR_PX, SLOT_PX, LETTER_PX = 860, 48, 24, 18, 7.2
MAX_FLAGS, MAX_RACES = 160, 24  # drawn at once


class Piece(NamedTuple):
    """One rectangle, in cycles and pixels."""

    start: float
    end: float
    y: float
    colour: str
    labels: Sequence[str] = ()  # longest first; the first that fits is shown
    hover: str = ""
    step: int = -1
    outline: str | None = None


@dataclass(frozen=True)
class _Sheet:
    trial: Trial
    start: float  # the cycles shown
    end: float
    pipes: Mapping[Pipe, float]  # each lane's middle
    slots: Mapping[tuple[str, int], float]

    @property
    def pixel(self) -> float:
        return (self.end - self.start) / PLOT_PX

    @property
    def races(self) -> list[Hazard]:
        return [hazard for hazard in self.trial.hazards if hazard.place][:MAX_RACES]

    def us(self, cycles: float) -> float:
        return self.trial.model.microseconds(cycles)

    def shows(self, start: float, end: float) -> bool:
        return start <= self.end and end >= self.start

    def lane(self, step: int) -> float:
        return self.pipes[self.trial.program.steps[step].pipe]


def pipeline_figure(
    trial: Trial,
    tiling: Tiling,
    title: str,
    cycles: tuple[float, float] | None = None,
    buffers: bool = True,
    selected: Iterable[int] = (),
    legend: bool = True,
) -> go.Figure:
    """A lane for each pipe, then one for each buffer slot, between two times.

    A bar's `customdata` is ["step", its number], and a flag's is ["sync", its place in `syncs`].
    """
    program, timeline = trial.program, trial.timeline
    pipes = {pipe: (i + 0.5) * PIPE_PX for i, pipe in enumerate(timeline.pipes)}
    used = {(a.buffer, program.slot(a)) for step in program.steps for a in step.accesses}
    slots = [(a.name, slot) for a in program.allocations for slot in range(a.slots)]
    slots = [slot for slot in slots if slot in used and buffers]
    top = len(pipes) * PIPE_PX + 6
    rows = {slot: top + (i + 0.5) * SLOT_PX for i, slot in enumerate(slots)}
    sheet = _Sheet(trial, *(cycles or (0, trial.intact.end * 1.02)), pipes, rows)

    outlines = dict.fromkeys(selected, SELECTED)
    outlines |= {step: FAULT for race in sheet.races[:1] for step in race.steps}
    traces = [
        _bars(sheet, _holdings(sheet, theme.buffer_colours(tiling)), SLOT_PX - 3),
        _bars(sheet, _touches(sheet, theme.buffer_colours(tiling), outlines), SLOT_PX - 3),
        _bars(sheet, _folds(sheet), BAR_PX, pattern=dict(shape="|", size=5, fillmode="overlay")),
        _bars(sheet, _steps(sheet, outlines), BAR_PX),
        _start_ups(sheet),
        _bars(sheet, _faults(sheet), SLOT_PX, pattern=theme.pattern("fault")),
        *_flags(sheet),
        _race_lines(sheet),
    ]
    bottom, foot = top + len(rows) * SLOT_PX, 76 if legend else 26
    shown = [sheet.us(sheet.start - 8 * sheet.pixel), sheet.us(sheet.end)]
    return theme.figure(
        traces,
        34 + bottom + foot,
        title,
        tiling,
        barmode="overlay",
        showlegend=legend,
        margin=dict(l=132, r=8, t=34, b=foot, autoexpand=False),
        xaxis=theme.axis("estimated time" * legend, range=shown, ticksuffix=" µs", showgrid=True),
        yaxis=theme.axis("", range=[bottom, 0], showgrid=False, **_lane_names(sheet)),
        shapes=[_finish_line(sheet)] if not timeline.order.stalled else [],
    )


def _lane_names(sheet: _Sheet) -> dict[str, Any]:
    timeline, buffers = sheet.trial.timeline, sheet.trial.program.buffers
    names = [
        f"<b>{pipe}</b> {ROLES[pipe]}<br>busy {percent(busy, timeline.end)}"
        for pipe, busy in timeline.busy().items()
    ]
    names += [
        escape(name) + (f" slot {slot}" if buffers[name].slots > 1 else "")
        for name, slot in sheet.slots
    ]
    return dict(tickvals=[*sheet.pipes.values(), *sheet.slots.values()], ticktext=names)


def _finish_line(sheet: _Sheet) -> dict[str, Any]:
    end, line = sheet.us(sheet.trial.timeline.end), dict(color=MUTED, width=1.5, dash="dash")
    return dict(type="line", x0=end, x1=end, y0=0, y1=1, yref="paper", line=line, layer="below")


def _lines(*sentences: str) -> str:
    return "<br>".join(escape(line, quote=False) for each in sentences for line in wrap(each, 64))


def _tint(colour: str, white: float) -> str:
    """Opaque, so that dark text reads on it in either theme."""
    return "#" + bytes(round(c + (255 - c) * white) for c in bytes.fromhex(colour[1:])).hex()


def _bars(sheet: _Sheet, pieces: Iterable[Piece], height: int, **marker: Any) -> Trace:
    shown = [piece for piece in pieces if sheet.shows(piece.start, piece.end)]
    starts = [max(piece.start, sheet.start) for piece in shown]
    lengths = [min(p.end, sheet.end) - start for p, start in zip(shown, starts, strict=True)]
    labels = [
        next((text for text in piece.labels if len(text) * LETTER_PX + 4 < room / sheet.pixel), "")
        for piece, room in zip(shown, lengths, strict=True)
    ]
    line = dict(
        color=[piece.outline or "rgba(27,36,48,0.45)" for piece in shown],
        width=[2.5 if piece.outline else 0.5 for piece in shown],
    )
    return dict(
        type="bar",
        orientation="h",
        base=list(map(sheet.us, starts)),
        x=list(map(sheet.us, lengths)),
        y=[piece.y for piece in shown],
        width=height,
        marker=dict(color=[piece.colour for piece in shown], line=line, **marker),
        text=[escape(label, quote=False) for label in labels],
        textposition="inside",
        insidetextanchor="middle",
        textangle=0,
        constraintext="none",
        textfont=dict(color=INK, size=13 if height == BAR_PX else 11),
        hovertext=[piece.hover for piece in shown],
        hoverinfo="text",
        customdata=[["step", piece.step] for piece in shown],
        unselected=dict(marker=dict(opacity=1), textfont=dict(color=INK)),
        showlegend=False,
    )


def _steps(sheet: _Sheet, outlines: Mapping[int, str]) -> Iterator[Piece]:
    program = sheet.trial.timeline.program
    for number, (ready, start, end) in sheet.trial.timeline.bars.items():
        if not sheet.shows(start, end):
            continue
        step = program.steps[number]
        stood = f", after its pipe stood idle for {start - ready:,.0f}" if start > ready else ""
        hover = f"<b>{_lines(step_name(program, number))}</b><br>" + _lines(
            f"an estimated {end - start:,.0f} cycles{stood}",
            *([f"behind a barrier ({step.barrier})"] if step.barrier else []),
            *access_lines(program, step),
        )
        labels = (f"{step.label} {step.iteration}", str(step.iteration))
        colour = _tint(PIPE_COLOURS[step.pipe], 0.55 if step.iteration % 2 else 0.2)
        lane = sheet.pipes[step.pipe]
        yield Piece(start, end, lane, colour, labels, hover, number, outlines.get(number))


def _start_ups(sheet: _Sheet) -> Trace:
    """A line along the part of a step that a pipe which had kept streaming would have saved."""
    trial, x, y = sheet.trial, [], []
    for number, (_, start, end) in trial.timeline.bars.items():
        paid = end - trial.model.cycles(trial.program, trial.program.steps[number], idle=False)
        if paid - start > 2 * sheet.pixel and sheet.shows(start, paid):
            x += [sheet.us(start), sheet.us(paid), None]
            y += [sheet.lane(number) - BAR_PX / 2 - 3] * 3
    line, name = dict(color=MUTED, width=3), "start-up after standing idle"
    return dict(type="scatter", mode="lines", x=x, y=y, line=line, name=name, hoverinfo="skip")


def _folds(sheet: _Sheet) -> Iterator[Piece]:
    steps = sheet.trial.program.steps
    for fold in sheet.trial.timeline.folds:
        more = count(fold.rounds, "more round")
        for pipe, step in {steps[number].pipe: number for number in fold.steps}.items():
            hover = _lines(f"{more} of the inner loop, each like the one just before")
            colour, labels = _tint(PIPE_COLOURS[pipe], 0.7), (more, f"+{fold.rounds:,}")
            yield Piece(fold.start, fold.end, sheet.pipes[pipe], colour, labels, hover, step)


def _holdings(sheet: _Sheet, colours: Mapping[str, str]) -> Iterator[Piece]:
    """A slot holds a tile's data from its write to its last read."""
    program, bars = sheet.trial.program, sheet.trial.timeline.bars
    for life in lives(program) if sheet.slots else ():
        slot, first = (life.access.buffer, program.slot(life.access)), max(life.first, 0)
        if slot in sheet.slots and first in bars and life.last in bars and life.last > first:
            whose = f"tile {program.steps[first].iteration}" if life.first >= 0 else "earlier data"
            start = bars[first].start if life.first >= 0 else 0
            hover = _lines(f"{slot[0]} slot {slot[1]} holds {whose}, to be read")
            end, colour = max(bars[life.last].end, start), _tint(colours[slot[0]], 0.82)
            yield Piece(start, end, sheet.slots[slot], colour, (), hover, first)


def _touches(
    sheet: _Sheet, colours: Mapping[str, str], outlines: Mapping[int, str]
) -> Iterator[Piece]:
    program = sheet.trial.program
    for number, (_, start, end) in sheet.trial.timeline.bars.items() if sheet.slots else ():
        step = program.steps[number]
        for access, line in zip(step.accesses, access_lines(program, step), strict=True):
            verb, tile = "read" if access.mode == "read" else "write", step.iteration
            yield Piece(
                start,
                end,
                sheet.slots[access.buffer, program.slot(access)],
                _tint(colours[access.buffer], 0.55 if verb == "read" else 0.2),
                (f"{verb} {tile}", f"{verb[0]}{tile}", verb[0]),
                _lines(step_name(program, number), line),
                number,
                SELECTED if outlines.get(number) == SELECTED else None,
            )


def _faults(sheet: _Sheet) -> Iterator[Piece]:
    """Where a race's two steps meet in their slot, and the pipes that a deadlock stops."""
    timeline = sheet.trial.timeline
    for race in sheet.races:
        if race.place and (slot := race.place[:2]) in sheet.slots and sheet.trial.bites(race):
            earlier, later = (timeline.bars[step] for step in race.steps)
            hover, y = _lines(NAMES[race.kind], race.message), sheet.slots[slot]
            yield Piece(later.start, earlier.end, y, FAULT, (), hover, race.steps[1], FAULT)
    for pipe, step in timeline.order.stalled.items():
        ends = [bar.end for n, bar in timeline.bars.items() if sheet.lane(n) == sheet.pipes[pipe]]
        hover = _lines(f"Deadlock: {step_name(timeline.program, step)} never starts")
        yield Piece(
            max(ends, default=0), sheet.end, sheet.pipes[pipe], FAULT, (), hover, step, FAULT
        )


def _race_lines(sheet: _Sheet) -> Trace:
    """From the end of a race's earlier step to the start of the later one: the missing order."""
    bars, rows = sheet.trial.timeline.bars, []
    for number, race in enumerate(sheet.races):
        first, second = race.steps
        if number and sheet.lane(first) == sheet.lane(second):
            continue
        a = sheet.us(bars[first].end), sheet.lane(first)
        b = sheet.us(bars[second].start), sheet.lane(second)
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


def _flag_places(sheet: _Sheet) -> dict[Sync, tuple[float, float]]:
    """A wait sits at its step's start and a set at its end, on the edge facing the other pipe."""
    trial, bars = sheet.trial, sheet.trial.timeline.bars
    corners: dict[tuple[int, str, int], list[Sync]] = defaultdict(list)
    for sync in syncs(trial.program):
        other = sheet.pipes.get(sync.flag.target if sync.kind == "set" else sync.flag.source, 0)
        if sync.step in bars:
            corners[sync.step, sync.kind, 1 if other > sheet.lane(sync.step) else -1].append(sync)
    places = {}
    for (step, kind, side), group in corners.items():
        outward, edge = (1, bars[step].end) if kind == "set" else (-1, bars[step].start)
        group.sort(key=lambda sync: outward * trial.partners.get(sync, sync).step)
        for rank, sync in enumerate(group):
            x = edge + outward * (rank * 11 - 4) * sheet.pixel
            places[sync] = x, sheet.lane(step) + side * BAR_PX / 2
    return places


def flags_fit(trial: Trial, start: float, end: float) -> bool:
    """Whether few enough sets and waits fall between two times for them to be drawn."""
    bars = trial.timeline.bars
    within = [
        s for s in syncs(trial.program) if s.step in bars and start <= bars[s.step].end <= end
    ]
    return len(within) <= MAX_FLAGS


def _flags(sheet: _Sheet) -> list[Trace]:
    trial, places, bars = sheet.trial, _flag_places(sheet), sheet.trial.timeline.bars
    if not flags_fit(trial, sheet.start, sheet.end):
        places = {sync: place for sync, place in places.items() if sync in trial.off}
    arrows: dict[bool, list[Sequence[float | None]]] = {True: [], False: []}
    for flag, setter, waiter in trial.timeline.order.links:
        if setter is not None and waiter is not None:
            ends = [places.get(Sync("set", setter, flag)), places.get(Sync("wait", waiter, flag))]
            if ends[0] and ends[1] and sheet.shows(ends[0][0], ends[1][0]):
                held = bars[waiter].ready < bars[waiter].start <= bars[setter].end
                arrows[held] += [(sheet.us(x), y) for x, y in filter(None, ends)] + [(None, None)]
    marks: dict[str, list[tuple[int, Sync]]] = {"set": [], "wait": [], "switched off": []}
    for number, sync in enumerate(syncs(trial.program)):
        if sync in places and sheet.shows(*bars[sync.step][1:]):
            marks["switched off" if sync in trial.off else sync.kind].append((number, sync))
    return [
        _arrows(arrows[False], "flag already up", dict(color=MUTED, width=1, dash="dot")),
        _arrows(arrows[True], "flag holds the pipe up", dict(color=theme.ACCENT, width=2)),
        *(_marks(sheet, name, group, places) for name, group in marks.items()),
    ]


def _arrows(points: Sequence[Sequence[float | None]], name: str, line: dict[str, Any]) -> Trace:
    head = dict(symbol="arrow", angleref="previous", standoff=4, color=line["color"])
    return dict(
        type="scatter",
        mode="lines+markers",
        x=[x for x, _ in points],
        y=[y for _, y in points],
        line=line,
        marker=dict(size=[0, 6 + 2 * line["width"], 0] * (len(points) // 3), opacity=1, **head),
        name=name,
        hoverinfo="skip",
    )


def _marks(
    sheet: _Sheet,
    name: str,
    group: Sequence[tuple[int, Sync]],
    places: Mapping[Sync, tuple[float, float]],
) -> Trace:
    symbol, colour, size = {
        "set": ("circle", INK, 8),
        "wait": ("diamond", theme.LIT, 9),
        "switched off": ("x", FAULT, 14),
    }[name]
    action = f"<i>click to switch it {'on again' if name == 'switched off' else 'off'}</i>"
    trial, rim = sheet.trial, dict(color=INK if name == "wait" else "white", width=1)
    return dict(
        type="scatter",
        mode="markers",
        x=[sheet.us(places[sync][0]) for _, sync in group],
        y=[places[sync][1] for _, sync in group],
        marker=dict(symbol=symbol, color=colour, size=size, line=rim),
        unselected=dict(marker=dict(opacity=1)),
        hovertext=[
            f"<b>{_lines(trial.name(sync))}</b><br>{_lines(trial.purpose(sync))}<br>{action}"
            for _, sync in group
        ],
        hoverinfo="text",
        customdata=[["sync", number] for number, _ in group],
        name=name,
    )
