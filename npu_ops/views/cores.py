"""Views of how a launch is shared among the cores."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from npu_ops.analysis.load import SAMPLE_TILES, Staged, staged
from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import MAX_CORES, CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import FIDELITY_WORDS
from npu_ops.core.words import byte_size, count, percent
from npu_ops.figures import cores
from npu_ops.figures.cells import HALF
from npu_ops.figures.cores import tiling_of
from npu_ops.figures.split import MergedWindow
from npu_ops.figures.sweeps import sweep_figure
from npu_ops.figures.window import spread
from npu_ops.files.typed import parse_ints
from npu_ops.sweeping import sweep, with_value
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.buffers import place_fields
from npu_ops.views.improve import IMPROVE
from npu_ops.views.own_tiling import OWN_TILING
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene, has_elements, planned
from npu_ops.views.surface import Field

SWEEP_POINTS = 48
TRAITS = {
    "kernel": "The first gives {}, and the second {}.",
    "template": "The template is {} against {}.",
    "cores": "There are {:,} against {:,} working cores.",
    "tiles": "There are {:,} against {:,} tiles on the busiest core.",
}


def _map(scene: Scene[Any]) -> None:
    """From the whole output down to one core's tiles, and from a tile down to its elements."""
    plan, whole = scene.plan, cores.whole_output(scene.plan)
    levels = {"whole": "Whole output", "tiles": "One core's tiles", "elements": "Elements"}
    if not isinstance(whole, MergedWindow):  # its elements are the whole output
        levels = {"elements": levels["whole"], "tiles": levels["tiles"]}
    field = Field("pills", "Level", levels, labelled=False)
    with layout.row("center", wrap=False):
        level = fields.option(scene, "level", field, next(iter(levels)))
        hint = layout.box()
    if level == "elements":
        shown = charts.output_window(scene, axes=cores.most_varied_axes(plan))
        charts.cell_chart(scene, "cores", cores.core_map(plan, shown, scene.selected), shown)
    elif level == "tiles":
        with hint:
            text.aside("Click a tile to see its elements.")
        _tiles(scene)
    elif isinstance(whole, MergedWindow):
        with hint:
            text.aside(f"Click a core to see its tiles. {_blocks(plan, whole)}")
        figure = cores.core_map(plan, whole, scene.selected, room=340)
        charts.cell_chart(scene, "whole", figure, whole, partial(_down_from_whole, scene))
    answer.element(scene)


def _blocks(plan: Plan[Any], whole: MergedWindow) -> str:
    if not whole.sampled:
        return ""
    words = f"A cell holds up to {whole.cell_elements:,} elements, so the edges are approximate."
    seen = len({*cores.ownership(plan, whole).core.ravel().tolist()} - {-1})
    if unseen := tiling_of(plan).working_cores - seen:
        words += f" No cell fell on {count(unseen, 'working core')}; Load shows them all."
    return words


def _down_from_whole(scene: Scene[Any], index: tuple[int, ...]) -> None:
    scene.select(index)
    scene.set(level="tiles" if scene.plan.owner(index) else "elements")


def _tiles(scene: Scene[Any]) -> None:
    def down(point: Any) -> None:
        scene.go_to(core, int(point["customdata"]))
        scene.set(level="elements")

    core, iteration = scene.place
    with layout.row("bottom"):
        place_fields(scene)
    if tiling_of(scene.plan).counts[core]:
        charts.chart(scene, "core_tiles", cores.core_tiles(scene.plan, core, iteration), down)


@lru_cache(maxsize=8)
def _staged(plan: Plan[Any]) -> dict[str, Staged]:
    return staged(tiling_of(plan))


def _load(scene: Scene[Any]) -> None:
    tiling = tiling_of(scene.plan)
    stored = [tiling.tiles.stored(core) for core in range(len(tiling.counts))]
    idle = max(tiling.chip_cores - tiling.working_cores, 0)
    used = percent(sum(stored), max(stored) * max(tiling.chip_cores, len(stored)))
    words = f"The busiest core stores {count(max(stored), 'element')}, so the chip is {used} used."
    storing = len(stored) - stored.count(0)
    if scene.plan.ok and 0 < storing < tiling.working_cores:
        words = f"{tiling.working_cores} cores share the work, and {storing} of them store results."
    text.say(f"{words} Idle cores: {idle} of the chip's {tiling.chip_cores}.")
    figure = cores.core_loads(scene.plan, scene.place[0])
    charts.chart(scene, "loads", figure, lambda point: scene.go_to(round(point["x"]), 0))
    rows, found = [], _staged(scene.plan)
    for name, (number, margin) in found.items():
        tensor, about = scene.case.inputs[name], "≈ " * bool(margin)
        size, again = (n * element_bytes(tensor.dtype) for n in (number, number - tensor.size))
        extra = "none that the sample shows" if margin else "none"
        if number - tensor.size > margin:
            extra = f"{about}{byte_size(again)} ({percent(again, tensor.nbytes)})"
        rows.append((name, byte_size(tensor.nbytes), about + byte_size(size), extra))
    if rows:
        text.table(("Input", "Size", "Staged by all tiles", "Beyond its size: halo or reuse"), rows)
    if any(each.margin for each in found.values()):
        text.aside(f"Staged bytes are scaled up from a random sample of {SAMPLE_TILES} tiles.")


def _fields(scene: Scene[Any]) -> None:
    tiling = tiling_of(scene.plan)
    launch = {"key": tiling.key, "block_dim": tiling.block_dim, "workspace bytes": tiling.workspace}
    known = ", ".join(f"{name} {value}" for name, value in launch.items() if value is not None)
    text.say(f"{tiling.template}, {FIDELITY_WORDS[tiling.fidelity]}{': ' * bool(known)}{known}.")
    rows = [(name, value, tiling.derivations.get(name, "")) for name, value in tiling.data.items()]
    given = scene.case.tiling or {}
    tones: list[text.Tone | None] = ["warning" if name in given else None for name in tiling.data]
    text.table(("Field", "Value", "How it was derived"), rows, tones)


def _loops(scene: Scene[Any]) -> None:
    tiling = tiling_of(scene.plan)
    text.say(f"What each working core runs, in {FIDELITY_WORDS[tiling.fidelity]}.")
    text.code("\n".join(tiling.loops))


def _two_chips(scene: Scene[Any]) -> None:
    usual = answer.other_chip(scene.case)
    field = Field("select", "Compare with", fields.labelled(sorted(CHIPS)), width=230)
    headline = layout.box()
    other = fields.option(scene, "other", field, usual)
    plans = (scene.plan, planned(scene.case.replace(soc=other, tiling=None)))
    with headline:
        lead = f"{plans[0].case.soc.name} against {other}:"
        text.callout("answer", _differences(*plans), lead)
    tilings = [plan.tiling for plan in plans if plan.tiling and has_elements(plan)]
    tallest = max((t.tiles.stored(c) for t in tilings for c in range(len(t.counts))), default=0)
    for side, (column, plan) in enumerate(zip(layout.columns(2), plans, strict=True)):
        with column:
            text.callout(answer.tone(plan, "note"), plan.summary, f"{plan.case.soc.name}:")
            if plan.tiling and has_elements(plan):
                figure = cores.core_map(plan, room=260, width=HALF)
                charts.chart(scene, f"chips.map.{side}", figure)
                charts.chart(scene, f"chips.load.{side}", cores.core_loads(plan, None, tallest))


def _traits(plan: Plan[Any]) -> dict[str, object]:
    """Those of TRAITS that the plan has."""
    launches = " → ".join(f"{each.kernel} on {each.engine}" for each in plan.launches)
    kernel = "a refusal" if plan.error else launches if launches and plan.served else "no kernel"
    if not (tiling := plan.tiling) or not tiling.counts:
        return {"kernel": kernel}
    load = {"cores": tiling.working_cores, "tiles": max(tiling.counts)}
    return {"kernel": kernel, "template": tiling.template, **load}


def _differences(mine: Plan[Any], other: Plan[Any]) -> str:
    ours, theirs = _traits(mine), _traits(other)
    parts = [
        TRAITS[name].format(ours[name], theirs[name])
        for name in ours
        if name in theirs and ours[name] != theirs[name]
    ]
    if parts:
        return " ".join(parts)
    if ours.keys() != theirs.keys():
        return "Both run the same kernel, but we have its tiling for one of the two chips only."
    if "cores" in ours:
        return "Both run the same kernel and template, with as many cores and tiles."
    return f"Both give {ours['kernel']}."


def _sweep(scene: Scene[Any]) -> None:
    case, tiling = scene.case, scene.plan.tiling
    axes = {
        f"{name}:{axis}": (f"{name}: {label}", (name, axis), tensor.shape[axis])
        for name, tensor in case.inputs.items()
        for axis, label in reversed(list(enumerate(scene.axes(name))))
    }
    choices = axes | {
        "cores": ("cores", None, tiling.chip_cores if tiling else case.soc.vector_cores)
    }
    vary = Field("select", "Vary", {key: each[0] for key, each in choices.items()}, width=200)
    chosen = fields.value(scene, "vary", vary, "cores")
    label, what, now = choices[chosen]
    ends = scene.ints("ends")
    low, high = ends if _rising(ends) else (max(now // 4, 1), max(2 * now, SWEEP_POINTS))
    high = max(high if what else min(high, MAX_CORES), low + 1)

    def accept(typed: str) -> None:
        if not _rising(ends := parse_ints(typed)):
            raise CaseError("type two rising numbers from 1 up, such as 1, 64")
        scene.set(ends=ends)

    def clicked(point: Any) -> None:
        with suppress(CaseError):  # a point past our limits has no plan to open
            scene.load(with_value(scene.case, what, point["x"]))

    with layout.row():
        fields.bound(scene, "vary", vary, chosen, lambda key: scene.set(vary=key, ends=None))
        with layout.box(220):
            fields.bound(scene, "ends", Field("line", "From, to"), f"{low}, {high}", accept)
    values = [low + i for i in spread(high - low + 1, SWEEP_POINTS)]
    wait = "Planning and timing each point"
    points = scene.remembered("swept", (what, values), lambda: sweep(case, what, values), wait)
    text.say(
        "Look for cliffs, where one more element or core changes the template or idles cores. "
        "Click a point to open it."
    )
    charts.chart(scene, "sweep", sweep_figure(points, label, now, tiling), clicked)


def _rising(ends: tuple[int, ...]) -> bool:
    return len(ends) == 2 and 1 <= ends[0] < ends[1] < 2**63 - 1


VIEWS = (
    View("cores", "Map", _map, "tiles"),
    View("load", "Load", _load, "tiles"),
    View("fields", "Tiling fields", _fields, "tiles"),
    OWN_TILING,
    IMPROVE,
    View("loops", "Loop nest", _loops, "tiles"),
    View("chips", "Two chips", _two_chips, "plan"),
    View("sweep", "Sweep", _sweep, "plan"),
    answer.RULES,
)
