"""A call from a log: its faulting cores, the way to each of them, and its tiling."""

from collections.abc import Mapping
from typing import Any

from npu_ops.figures.model import crash_figure
from npu_ops.figures.theme import ACCENT, FAULT
from npu_ops.models.calls import ModelCall
from npu_ops.views import charts, fields, layout, links, text
from npu_ops.views.registry import page_views
from npu_ops.views.scene import Scene
from npu_ops.views.state import State
from npu_ops.views.surface import Button, Field

FIELDS_ACROSS = 4
CORE_PAGES = {
    "buffers": ("buffers", "memory"),
    "tiles": ("cores", "grid_view"),
    "pipes": ("pipeline", "view_timeline"),
}


def core_of(scene: Scene[Any], call: ModelCall) -> int:
    """The faulting core that is looked at."""
    cores = call.faulting_cores or (0,)
    return core if (core := scene.option("core", -1)) in cores else cores[0]


def tile(call: ModelCall, core: int) -> tuple[int, ...]:
    """The core's first tile, if our plan is the launch that crashed and so has that core."""
    tiling = call.plan.tiling if call.plan else None
    if not (call.faulting_cores and tiling and core < (tiling.block_dim or 0)):
        return ()
    agrees = call.block_dim == tiling.block_dim if call.block_dim else call.tiling
    return (core, 0) if agrees else ()


def picture(scene: Scene[Any], call: ModelCall) -> None:
    if call.faulting_cores:
        figure = crash_figure(call, core_of(scene, call))
        charts.chart(scene, "cores", figure, lambda at: scene.set(core=at["customdata"][0]))
        _core_links(scene, call)
    for finding in call.read_findings:
        if finding.id == "overflow":
            _overflow(finding.place)


def _overflow(place: Mapping[str, Any]) -> None:
    needs, has = place.get("bytes"), place.get("capacity")
    if isinstance(needs, int) and isinstance(has, int) and 0 <= has < needs:
        words = f"{has:,} bytes fit, and {needs - has:,} do not."
        parts = [(has / needs, ACCENT), (1 - has / needs, FAULT)]
        text.meters([(f"{place.get('memory')}:", words, parts)])


def tiling_table(call: ModelCall) -> None:
    key = "" if call.key is None else f" Its key is {call.key}."
    if call.tiling:
        ours = call.plan.tiling.data if call.plan and call.plan.tiling else {}
        differing = call.differing_fields
        cells = [
            (name, f"{value} (we plan {ours[name]})" if name in differing else value)
            for name, value in call.tiling.items()
        ]
        text.say(f"This is as the log gives it.{key}", lead="The tiling.")
    elif call.tiling_words:
        cells = [(f"byte {4 * at}", word) for at, word in enumerate(call.tiling_words)]
        text.say(f"They are not decoded, and stand as uint32.{key}", lead="The tiling's bytes.")
    else:
        return
    across = min(FIELDS_ACROSS, len(cells))
    rows = [sum(cells[at : at + across], ()) for at in range(0, len(cells), across)]
    text.table(("Field", "Value") * across, rows)


def _core_links(scene: Scene[Any], call: ModelCall) -> None:
    if not (call.case and call.faulting_cores):
        return
    core = core_of(scene, call)
    if call.faulting_cores[1:]:
        field = Field("select", "Faulting core", fields.labelled(call.faulting_cores), width=130)
        fields.bound(scene, "core", field, core, scene.setter("core"))
    if not (place := tile(call, core)):
        text.aside(f"Our plan is not the launch that crashed, so it cannot show core {core}.")
        return
    with layout.row():
        for part, (page, icon) in CORE_PAGES.items():
            query = links.query(State(call.case, page_views(page)[0].id, tile=place))
            fields.link(f"pages/{page}.py", Button(f"Core {core}'s {part}", icon=icon), **query)
