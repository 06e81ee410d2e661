"""A report's calls in the order of their rank, a page at a time. Each row opens its call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from npu_ops.core.boxes import cdiv
from npu_ops.core.words import count, duration
from npu_ops.models.calls import ModelCall
from npu_ops.models.reports import ModelReport
from npu_ops.views import fields, layout, surface, text
from npu_ops.views.model import call as one_call
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

ROWS = 15
SIDES = [6.4, 1]  # a row's words, and its links
FILTERS: dict[str, tuple[str, Callable[[ModelCall], object]]] = {
    "all": ("All", lambda call: True),
    "findings": ("With findings", lambda call: call.findings),
    "modelled": ("Modelled", lambda call: call.plan),
    "unmodelled": ("Not modelled", lambda call: not call.plan),
}
HEADS = ("", "Call", "Shapes", "Time", "Engine", "Block dim", "Findings and fix")


def draw(
    scene: Scene[Any], report: ModelReport, ranked: Mapping[int, ModelCall], selected: int
) -> None:
    with layout.row("bottom"):
        ranks = _matching(scene, ranked)
        last = max(cdiv(len(ranks), ROWS), 1)
        field = Field("number", f"Page (of {last:,})", ends=(1, last), width=150)
        page = fields.option(scene, "page", field, 1) if last > 1 else 1
    shown = ranks[(page - 1) * ROWS :][:ROWS]
    heads = [head if head != "Time" or report.total_us is not None else "Calls" for head in HEADS]
    with layout.columns(SIDES)[0]:
        _row([[head] for head in heads], "npu-heads")
    for rank in shown:
        call, (words, actions) = ranked[rank], layout.columns(SIDES)
        with words:
            _row(_cells(report, rank, call), "npu-chosen" * (rank == selected), _more(call))
        with actions, layout.row():
            one_call.open_links(scene, call, short=True)
            if report.kind == "log":  # a crash has no bars to click
                look = Button("Show", icon="arrow_upward", quiet=True)
                fields.button(scene, f"show.{rank}", look, partial(scene.set, call=rank))
    if len(shown) < len(ranked):
        text.aside(f"These are {len(shown)} of {len(ranked):,} different calls. The CSV has all.")


def _matching(scene: Scene[Any], ranked: Mapping[int, ModelCall]) -> list[int]:
    def narrow(name: str, value: str) -> None:
        scene.set(**{name: value or None, "page": None})

    kinds = Field("pills", "Calls to list", {name: label for name, (label, _) in FILTERS.items()})
    kind, sought = fields.value(scene, "show", kinds, "all"), scene.option("find", "")
    fields.bound(scene, "show", kinds, kind, partial(narrow, "show"))
    field = Field("line", "Find", placeholder="A layer, a kernel or a shape", width=240)
    fields.bound(scene, "find", field, sought, partial(narrow, "find"))
    listed, sought = FILTERS[kind][1], sought.strip().lower()
    return [at for at, call in ranked.items() if listed(call) and sought in _searched(call)]


def _searched(call: ModelCall) -> str:
    return " ".join([call.label, call.layer, call.name, call.shapes, *call.names]).lower()


def _cells(report: ModelReport, rank: int, call: ModelCall) -> list[list[str]]:
    """Each is a line, and smaller ones under it."""
    tiling, times = call.plan.tiling if call.plan else None, count(call.count, "call")
    cost = [times]
    if call.time_us is not None:
        share = one_call.share(report, call)
        cost = [duration(call.time_us), f"{share}, {times}" if share else times]
    dims = [f"device: {call.block_dim}" if call.block_dim else ""]
    if tiling:
        dims.append(f"ours: {tiling.block_dim}" if tiling.block_dim else "")
        if tiling.counts:
            dims.append(f"{tiling.working_cores} of {tiling.chip_cores} cores")
    found = [f"{text.SEVERITIES[each.severity]}: {each.id}" for each in call.findings]
    found += ["Passed"] * (call.verdict == "passed") + ["Not modelled"] * (not call.plan)
    fix = one_call.fix_text(call)
    assumed = f"Assumed: {', '.join(call.assumed)}" if call.assumed and call.plan else ""
    return [
        [str(rank)],
        [call.label, call.layer or call.name],
        [one_call.shapes(call, 110), assumed],
        cost,
        [call.engine or "unknown"],
        list(filter(None, dims)) or [""],
        [". ".join(dict.fromkeys(found)), fix and f"Fix: {fix}"],
    ]


def _more(call: ModelCall) -> list[str]:
    lines = [each.message for each in call.findings]
    lines += [call.why_no_case, one_call.assumed_text(call), one_call.other_names(call)]
    return list(filter(None, lines))


def _row(cells: Sequence[Sequence[str]], look: str, more: Sequence[str] = ()) -> None:
    markup = "".join(
        f"<td>{text.marked(first)}"
        + "".join(f" <small>{text.marked(line)}</small>" for line in others if line)
        + "</td>"
        for first, *others in cells
    )
    markup = f'<table class="npu-ranked"><tr>{markup}</tr></table>'
    if more:
        lines = "".join(f"<p>{text.marked(line)}</p>" for line in more)
        markup += f"<details><summary>More</summary>{lines}</details>"
    surface.current().html(f'<div class="npu npu-rank {look}">{markup}</div>')
