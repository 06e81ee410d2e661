"""A model's calls: where the time goes, how many cores each uses, and which cores crashed."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

import plotly.graph_objects as go

from npu_ops.core.boxes import cdiv
from npu_ops.core.words import count, duration, percent
from npu_ops.figures import theme
from npu_ops.figures.theme import Trace
from npu_ops.models.calls import ModelCall

CORES_ACROSS = 16
MOST_CORES = 256  # that are drawn: a block dim may be 65,535

LEGEND = dict(orientation="h", x=0, y=0, xref="container", yref="container", traceorder="normal")

Ranked = Mapping[int, ModelCall]  # by rank, from 1


class Group(NamedTuple):
    name: str
    colour: str
    pattern: str = ""


FALLEN = Group("on AI_CPU", theme.FAULT, "x")
FAULTY = Group("wrong or refused", theme.FAULT, "/")
MODELLED = Group("modelled", theme.ACCENT)
UNMODELLED = Group("not modelled", theme.MUTED)
SIDE = Group("side kernels", "#e8893a", ".")


def group_of(call: ModelCall) -> Group:
    if any(finding.severity == "error" for finding in call.findings):
        return FAULTY
    return FALLEN if call.engine == "AI_CPU" else MODELLED if call.plan else UNMODELLED


def time_figure(calls: Ranked, others: Sequence[ModelCall], selected: int) -> go.Figure:
    """A bar for each call with its side kernels, and one for all the others."""
    rest = sum(call.time_us or 0 for call in others)
    total = rest + sum(call.time_us or 0 for call in calls.values())
    times = [call.time_us or 0 for call in calls.values()]
    sides = [call.side_us for call in calls.values()]
    labels = [f"{duration(time)}, {percent(time, total)}" for time in times]
    traces = _grouped(calls, [time - side for time, side in zip(times, sides, strict=True)], labels)
    if any(sides):
        hovers = [f"Casts, TransData and the like: {duration(side)}" for side in sides]
        traces.append(_bars(SIDE, range(len(calls)), sides, list(calls), hovers))
    names = _names(calls)
    if others:
        names.append(count(sum(call.count for call in others), "other call"))
        times.append(rest)
        labels.append(f"{duration(rest)}, {percent(rest, total)}")
        look = Group(names[-1], theme.faded(theme.MUTED))
        traces.append(_bars(look, [len(calls)], [rest], [0], labels[-1:]) | dict(showlegend=False))
    traces.append(_frame(calls, selected, max(times)))
    return _figure("Where the time goes", traces, names, times, labels, max(times))


def cores_figure(calls: Ranked, selected: int) -> go.Figure:
    """For a file with no times: the share of its cores that each call's plan keeps busy."""
    tilings = [call.plan.tiling if call.plan else None for call in calls.values()]
    shares = [each.working_cores / max(each.chip_cores, 1) if each else 0 for each in tilings]
    labels = [
        f"{each.working_cores} of {each.chip_cores}" if each else _why_no_cores(call)
        for call, each in zip(calls.values(), tilings, strict=True)
    ]
    longest = max([1, *shares])
    traces = [*_grouped(calls, shares, labels), _frame(calls, selected, longest)]
    title = "Cores at work in our plans (the file has no times)"
    return _figure(title, traces, _names(calls), shares, labels, longest)


def _why_no_cores(call: ModelCall) -> str:
    return "no tiling" if (group := group_of(call)) is MODELLED else group.name


def _names(calls: Ranked) -> list[str]:
    return [f"{rank}. {_literal(call.label, 24)}" for rank, call in calls.items()]


def _frame(calls: Ranked, selected: int, longest: float) -> Trace:
    """Around the selected call's row."""
    rows = [row for row, rank in enumerate(calls) if rank == selected]
    points = [at for row in rows for at in theme.rectangle(0, row - 0.45, longest, row + 0.45)]
    return theme.outline(points, dict(color=theme.SELECTED, width=2.5))


def _literal(text: str, most: int) -> str:
    """Plotly reads tags in a label."""
    return escape(text if len(text) <= most else text[: most - 1] + "…", quote=False)


def _grouped(calls: Ranked, lengths: Sequence[float], labels: Sequence[str]) -> list[Trace]:
    rows: dict[Group, list[tuple[int, float, int, str]]] = {}
    for row, (rank, call) in enumerate(calls.items()):
        lines = [_literal(call.layer or call.name, 70), _literal(call.shapes, 70), labels[row]]
        hover = "<br>".join(filter(None, lines))
        rows.setdefault(group_of(call), []).append((row, lengths[row], rank, hover))
    return [_bars(group, *zip(*each, strict=True)) for group, each in rows.items()]


def _bars(
    group: Group,
    rows: Sequence[int],
    lengths: Sequence[float],
    ranks: Sequence[int],
    hovers: Sequence[str],
) -> Trace:
    pattern = dict(shape=group.pattern, fillmode="overlay", fgcolor="white", size=7, solidity=0.2)
    return theme.row_bars(
        name=group.name,
        y=list(rows),
        x=list(lengths),
        customdata=[[rank] for rank in ranks],
        hovertext=list(hovers),
        marker=dict(color=group.colour, pattern=pattern),
    )


def _figure(
    title: str,
    traces: Sequence[Trace],
    names: Sequence[str],
    ends: Sequence[float],
    labels: Sequence[str],
    longest: float,
) -> go.Figure:
    rows = list(range(len(names)))
    words = dict(mode="text", textposition="middle right", cliponaxis=False, hoverinfo="skip")
    texts = [f"&nbsp;{label}" for label in labels]
    return theme.figure(
        [*traces, dict(type="scatter", x=ends, y=rows, text=texts, showlegend=False, **words)],
        96 + 26 * len(rows),
        title,
        barmode="stack",
        showlegend=True,
        legend=LEGEND,
        margin=theme.margins(175, 34, 56) | dict(r=95),
        xaxis=theme.hidden_axis(0, 1.01 * (longest or 1)),
        yaxis=theme.axis("", range=[len(rows) - 0.5, -0.5], tickvals=rows, ticktext=list(names))
        | dict(showgrid=False, automargin=False),
    )


def crash_figure(call: ModelCall, selected: int) -> go.Figure:
    """The launch's cores, by block number. Of very many, those around the selected one."""
    faulting = set(call.faulting_cores or ())
    total = max(call.block_dim or 0, max(faulting, default=0) + 1)
    first = selected // MOST_CORES * MOST_CORES
    cores = range(first, min(first + MOST_CORES, total))
    rows = cdiv(len(cores), CORES_ACROSS)

    def squares(name: str, some: list[int], colour: str, mark: str) -> Trace:
        line = dict(color=theme.SELECTED, width=[4 * (core == selected) for core in some])
        return dict(
            type="bar",
            name=name,
            x=[core % CORES_ACROSS for core in some],
            base=[(core - first) // CORES_ACROSS for core in some],
            y=[0.9] * len(some),
            width=0.9,
            text=[f"{mark}{core}" for core in some],
            **theme.CENTRED,
            textfont=dict(color="white" if mark else theme.INK),
            customdata=[[core] for core in some],
            hovertext=[f"Core {core}: {name}" for core in some],
            hoverinfo="text",
            marker=dict(color=colour, line=line),
        )

    traces = [
        squares("crashed", [core for core in cores if core in faulting], theme.FAULT, "✗<br>"),
        squares(
            "no fault logged", [core for core in cores if core not in faulting], theme.PLAIN, ""
        ),
    ]
    return theme.figure(
        traces,
        76 + 46 * rows,
        "The launch's cores, by block number",
        barmode="overlay",
        showlegend=True,
        margin=theme.margins(2, 34, 36),
        xaxis=theme.hidden_axis(-0.55, CORES_ACROSS - 0.45),
        yaxis=theme.hidden_axis(rows, -0.1),
    )
