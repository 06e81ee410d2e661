"""Sets and waits as markers that take a click, and the arrows between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from npu_ops.analysis.ordering import Sync, syncs
from npu_ops.analysis.trial import FlagTrial
from npu_ops.figures import theme
from npu_ops.figures.pipeline.canvas import BAR_PX, Canvas
from npu_ops.figures.theme import FAULT, INK, MUTED, Point, Trace, hover_text

MAX_FLAGS = 160  # drawn at once


def _flag_places(canvas: Canvas) -> dict[Sync, tuple[float, float]]:
    """A wait sits at its step's start and a set at its end, on the edge facing the other pipe."""
    trial, bars = canvas.trial, canvas.trial.timeline.bars
    corners: dict[tuple[int, str, int], list[Sync]] = defaultdict(list)
    for sync in syncs(trial.program):
        other = canvas.pipes.get(sync.flag.target if sync.kind == "set" else sync.flag.source, 0)
        if sync.step in bars:
            corners[sync.step, sync.kind, 1 if other > canvas.lane(sync.step) else -1].append(sync)
    places = {}
    for (step, kind, side), group in corners.items():
        outward, edge = (1, bars[step].end) if kind == "set" else (-1, bars[step].start)
        group.sort(key=lambda sync: outward * (trial.partners.get(sync) or sync).step)
        for rank, sync in enumerate(group):
            x = edge + outward * (rank * 11 - 4) * canvas.pixel
            places[sync] = x, canvas.lane(step) + side * BAR_PX / 2
    return places


def flags_fit(trial: FlagTrial, start: float, end: float) -> bool:
    """Whether few enough sets and waits fall between two times for them to be drawn."""
    bars = trial.timeline.bars
    within = [
        s for s in syncs(trial.program) if s.step in bars and start <= bars[s.step].end <= end
    ]
    return len(within) <= MAX_FLAGS


def flag_traces(canvas: Canvas) -> list[Trace]:
    trial, places, bars = canvas.trial, _flag_places(canvas), canvas.trial.timeline.bars
    if not flags_fit(trial, canvas.start, canvas.end):
        places = {sync: place for sync, place in places.items() if sync in trial.off}
    arrows: dict[bool, list[Point]] = {True: [], False: []}
    for flag, setter, waiter in trial.timeline.order.links:
        if setter is not None and waiter is not None:
            ends = [places.get(Sync("set", setter, flag)), places.get(Sync("wait", waiter, flag))]
            if ends[0] and ends[1] and canvas.shows(ends[0][0], ends[1][0]):
                held = bars[waiter].ready < bars[waiter].start <= bars[setter].end
                arrows[held] += [(canvas.us(x), y) for x, y in filter(None, ends)] + [theme.GAP]
    marks: dict[str, list[tuple[int, Sync]]] = {"set": [], "wait": [], "off": []}
    for number, sync in enumerate(syncs(trial.program)):
        if sync in places and canvas.shows(*bars[sync.step][1:]):
            marks["off" if sync in trial.off else sync.kind].append((number, sync))
    return [
        theme.lines(arrows[False], dict(color=MUTED, width=1, dash="dot"), "flag already up"),
        _arrows(arrows[True], "flag holds the pipe up"),
        *(_marks(canvas, kind, group, places) for kind, group in marks.items()),
    ]


def _arrows(points: Sequence[Point], name: str) -> Trace:
    heads = dict(symbol="arrow", angleref="previous", standoff=4, color=theme.ACCENT, opacity=1)
    marker = dict(size=[0, 10, 0] * (len(points) // 3), **heads)
    lines = theme.lines(points, dict(color=theme.ACCENT, width=2), name)
    return lines | dict(mode="lines+markers", marker=marker)


def _marks(
    canvas: Canvas,
    kind: str,
    group: Sequence[tuple[int, Sync]],
    places: Mapping[Sync, tuple[float, float]],
) -> Trace:
    name, symbol, colour, size = {
        "set": ("set", "circle", INK, 8),
        "wait": ("wait", "diamond", theme.LIT, 9),
        "off": ("switched off", "x", FAULT, 14),
    }[kind]
    action = f"<i>click to switch it {'on again' if kind == 'off' else 'off'}</i>"
    trial, rim = canvas.trial, dict(color=INK if kind == "wait" else "white", width=1)
    return dict(
        type="scatter",
        mode="markers",
        x=[canvas.us(places[sync][0]) for _, sync in group],
        y=[places[sync][1] for _, sync in group],
        marker=dict(symbol=symbol, color=colour, size=size, line=rim),
        hovertext=[
            f"<b>{hover_text(trial.name(sync))}</b><br>{hover_text(trial.purpose(sync))}<br>{action}"
            for _, sync in group
        ],
        hoverinfo="text",
        customdata=[["sync", number] for number, _ in group],
        name=name,
    )
