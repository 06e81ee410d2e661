"""A whole model's report: the answer, a picture, the selected call, and all calls ranked."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from npu_ops.core.chips import CHIPS
from npu_ops.core.words import duration
from npu_ops.figures.model import cores_figure, time_figure
from npu_ops.models.calls import ModelCall
from npu_ops.models.reports import COMMUNICATION, ModelReport
from npu_ops.views import charts, fields, layout, text
from npu_ops.views.model import call as one_call
from npu_ops.views.model import crash, ranking
from npu_ops.views.scene import Scene
from npu_ops.views.state import REPORTING
from npu_ops.views.surface import Button, Field

BARS = 10


def draw(scene: Scene[Any], report: ModelReport, ask: Callable[[], object] | None = None) -> None:
    """`ask` draws the controls for what the report lacks."""
    scene, ranked = replace(scene, group=REPORTING), dict(enumerate(report.ranked, 1))
    notes = [("", note) for note in report.all_notes]
    if report.is_rerun:
        text.callout("note", notes.pop(0)[1])
    text.callout("answer" if report.ok else "error", report.summary, notes=notes)
    if not ranked:
        return
    rank = scene.option("call", 0)
    rank = rank if rank in ranked else _usual_rank(report, ranked)
    picture, detail = layout.columns([1.25, 1], wide_gap=True)
    with picture:
        if report.kind == "log" and not report.ok:
            crash.picture(scene, ranked[rank])
        else:
            _bars(scene, report, ranked, rank)
    with detail:
        one_call.draw(scene, report, rank, ranked[rank])
    if ask:
        ask()
    crash.tiling_table(ranked[rank])
    if report.kind != "log" or len(ranked) > 1:
        ranking.draw(scene, report, ranked, rank)
    if report.kernels:
        layout.fold(scene, "kernels", "The profile's rows by type", lambda: _kernels(report))


def _usual_rank(report: ModelReport, ranked: dict[int, ModelCall]) -> int:
    """The first wrong call, or else the top one."""
    wrong = report.first_wrong
    return next((rank for rank, call in ranked.items() if call is wrong), 1)


def _bars(scene: Scene[Any], report: ModelReport, ranked: dict[int, ModelCall], rank: int) -> None:
    computing = {at: call for at, call in ranked.items() if call.engine != COMMUNICATION}
    shown = {at: call for at, call in computing.items() if at <= BARS or at == rank}
    if not shown:
        return
    if report.total_us is None:
        figure = cores_figure(shown, rank)
    else:
        others = [call for at, call in computing.items() if at not in shown]
        figure = time_figure(shown, others, rank)
    charts.chart(scene, "calls", figure, lambda at: scene.set(call=at["customdata"][0] or rank))


def _kernels(report: ModelReport) -> None:
    engines = ", ".join(f"{name}: {rows:,}" for name, rows in report.engines.items())
    text.aside(f"All rows take {duration(report.total_us or 0)}. By engine, they are {engines}.")
    rows = [(each.kernel, f"{each.launches:,}", duration(each.time_us)) for each in report.kernels]
    text.table(("Type", "Rows", "Time"), rows[:200])


def chip_field(scene: Scene[Any], report: ModelReport, accept: Callable[[str], object]) -> None:
    labels = {name: name.removeprefix("Ascend") for name in sorted({report.soc.name, *CHIPS})}
    help = "Plan the same calls for another chip. Times stay those that were measured."
    field = Field("select", "Chip", labels, help=help, width=130)
    fields.bound(scene, "soc", field, report.soc.name, accept)


def download(scene: Scene[Any], latest: Callable[[], ModelReport]) -> None:
    look = Button("Download CSV", icon="download", quiet=True)
    fields.download(scene, "download.csv", look, "calls.csv", lambda: latest().to_spreadsheet())
