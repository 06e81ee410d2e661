"""Views of how a launch is shared among the cores."""

from contextlib import suppress
from typing import Any

from npu_ops.analysis.load import staged
from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import element_bytes
from npu_ops.core.errors import MAX_CORES, CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.tiling import FIDELITY_WORDS
from npu_ops.core.words import byte_size, count, percent
from npu_ops.figures import cores
from npu_ops.figures.cores import tiling_of
from npu_ops.figures.window import spread
from npu_ops.files.typed import parse_ints
from npu_ops.sweeping import sweep, with_value
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.improve import IMPROVE
from npu_ops.views.own_tiling import OWN_TILING
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene, planned
from npu_ops.views.surface import Field

SWEEP_POINTS = 48


def _map(scene: Scene[Any]) -> None:
    plan = scene.plan
    shown = charts.output_window(scene, axes=cores.most_varied_axes(plan), overview=True)
    charts.cell_chart(scene, "cores", cores.core_map(plan, shown, scene.selected), shown)
    answer.element(scene)


def _load(scene: Scene[Any]) -> None:
    tiling = tiling_of(scene.plan)
    stored = [tiling.tiles.stored(core) for core in range(len(tiling.counts))]
    idle = max(tiling.chip_cores - tiling.working_cores, 0)
    used = percent(sum(stored), max(stored) * max(tiling.chip_cores, len(stored)))
    words = f"The busiest core stores {count(max(stored), 'element')}, so the chip is {used} used"
    storing = len(stored) - stored.count(0)
    if scene.plan.ok and 0 < storing < tiling.working_cores:
        words = f"{tiling.working_cores} cores share the work, and {storing} of them store results"
    are = "is" if idle <= 1 else "are"
    text.say(f"{words}; {idle or 'none'} of the chip's {tiling.chip_cores} cores {are} idle.")
    figure = cores.core_loads(scene.plan, scene.place[0])
    charts.chart(scene, "loads", figure, lambda point: scene.go_to(round(point["x"]), 0))
    elements, exact = staged(tiling)
    rows = []
    for name, number in elements.items():
        tensor = scene.case.inputs[name]
        size = number * element_bytes(tensor.dtype)
        again = max(size - tensor.nbytes, 0)
        extra = f"{byte_size(again)} ({percent(again, tensor.nbytes)})"
        rows.append((name, byte_size(tensor.nbytes), byte_size(size), extra))
    if rows:
        text.table(("Input", "Size", "Staged by all tiles", "Beyond its size: halo or reuse"), rows)
    if not exact:
        text.aside("Staged bytes are an estimate, scaled up from a random sample of tiles.")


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
    usual = "Ascend910B1" if scene.case.soc.family == "950" else "Ascend950"
    field = Field("select", "Compare with", fields.labelled(sorted(CHIPS)), width=230)
    other = fields.option(scene, "other", field, usual)
    plans = (scene.plan, planned(scene.case.replace(soc=other, tiling=None)))
    drawn = [plan for plan in plans if plan.tiling and min(plan.output.shape, default=1) > 0]
    for side, (column, plan) in enumerate(zip(layout.columns(2), plans, strict=True)):
        with column:
            text.callout(answer.tone(plan, "note"), plan.summary, f"{plan.case.soc.name}:")
            if plan in drawn:
                _chip_figures(scene, side, plan, drawn[0])


def _chip_figures(scene: Scene[Any], side: int, plan: Plan[Any], first: Plan[Any]) -> None:
    figure = cores.core_map(plan, cores.overview(first), room=300)
    charts.chart(scene, f"chips.map.{side}", figure)
    charts.chart(scene, f"chips.load.{side}", cores.core_loads(plan))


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
    points = sweep(case, what, [low + i for i in spread(high - low + 1, SWEEP_POINTS)])
    text.say(
        "Look for cliffs, where one more element or core changes the template or idles cores. "
        "Click a point to open it."
    )
    charts.chart(scene, "sweep", cores.sweep_figure(points, label, now, tiling), clicked)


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
