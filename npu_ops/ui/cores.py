"""Views of how a launch is shared among the cores."""

from functools import partial
from typing import Any

import streamlit as st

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
from npu_ops.ui import answer, charts, fields, text
from npu_ops.ui.catalogue import View, figure_code
from npu_ops.ui.own_tiling import OWN_TILING
from npu_ops.ui.scene import Scene, planned

SWEEP_POINTS = 48


def _map(scene: Scene[Any]) -> None:
    plan = scene.plan
    shown = charts.output_window(scene, "cores", axes=cores.telling_axes(plan), overview=True)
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
    st.code("\n".join(tiling.loops), wrap_lines=True)


def _two_chips(scene: Scene[Any]) -> None:
    usual = "Ascend910B1" if scene.case.soc.family == "950" else "Ascend950"
    other = scene.get("other_chip", usual)
    widget = partial(st.selectbox, "Compare with", sorted(CHIPS), width=230)
    fields.bound(scene, "other_chip", widget, other, partial(scene.set, "other_chip"))
    scene.drew(other=other)
    plans = (scene.plan, planned(scene.case.replace(soc=other, tiling=None)))
    drawn = [plan for plan in plans if plan.tiling and min(plan.output.shape, default=1) > 0]
    for side, (column, plan) in enumerate(zip(st.columns(2), plans, strict=True)):
        with column:
            text.callout("error" if plan.error else "note", plan.summary, f"{plan.case.soc.name}:")
            if plan in drawn:
                _chip_figures(scene, side, plan, drawn[0])


def _chip_figures(scene: Scene[Any], side: int, plan: Plan[Any], first: Plan[Any]) -> None:
    figure = cores.core_map(plan, cores.overview(first), room=300)
    charts.chart(scene, f"chips.map.{side}", figure)
    charts.chart(scene, f"chips.load.{side}", cores.core_loads(plan))


def _sweep(scene: Scene[Any]) -> None:
    case, tiling = scene.case, scene.plan.tiling
    choices: dict[str, tuple[tuple[str, int] | None, int]] = {
        f"{name}: {label}": ((name, axis), tensor.shape[axis])
        for name, tensor in case.inputs.items()
        for axis, label in reversed(list(enumerate(scene.axes(name))))
    }
    choices["cores"] = (None, tiling.chip_cores if tiling else case.soc.vector_cores)
    label = scene.get("sweep") if scene.get("sweep") in choices else "cores"
    what, now = choices[label]
    part = f"sweep.{label}"
    low, high = scene.get(part, (max(now // 4, 1), max(2 * now, SWEEP_POINTS)))
    high = max(high if what else min(high, MAX_CORES), low + 1)

    def accept(typed: str) -> None:
        ends = parse_ints(typed)
        if len(ends) != 2 or not 1 <= ends[0] < ends[1]:
            raise CaseError("type two rising numbers from 1 up, such as 1, 64")
        scene.set(part, ends)

    with st.container(horizontal=True):
        widget = partial(st.selectbox, "Vary", list(choices), width=200)
        fields.bound(scene, "sweep", widget, label, partial(scene.set, "sweep"))
        with st.container(width=220):
            fields.bound(
                scene, "ends", partial(st.text_input, "From, to"), f"{low}, {high}", accept
            )
    values = [low + i for i in spread(high - low + 1, SWEEP_POINTS)]
    scene.drew(varied=what, values=values, label=label, now=now)
    points = sweep(case, what, values)
    text.say(
        "Look for cliffs, where one more element or core changes the template or idles cores. "
        "Click a point to open it."
    )

    def clicked(point: Any) -> None:
        if any(p.value == point["x"] and p.route != "past our limits" for p in points):
            scene.load(with_value(case, what, point["x"]))

    charts.chart(scene, "sweep", cores.sweep_figure(points, label, now, tiling), clicked)


_CHIPS_CODE = """for each in (plan, npu_ops.plan(plan.case.replace(soc=other, tiling=None))):
    print(each.summary)
    if each.ok and each.tiling and all(each.output.shape):
        npu_ops.figures.core_map(each).show()
        npu_ops.figures.core_loads(each).show()"""
_SWEEP_CODE = "points = npu_ops.sweep(case, varied, values)\n" + figure_code(
    "sweep_figure(points, label, now, plan.tiling)"
)

VIEWS = (
    View("cores", "Map", _map, "tiles", figure_code("core_map(plan, shown, at)")),
    View("load", "Load", _load, "tiles", figure_code("core_loads(plan, core)")),
    View("fields", "Tiling fields", _fields, "tiles", "print(plan.tiling.data)"),
    OWN_TILING,
    View("loops", "Loop nest", _loops, "tiles", 'print(*plan.tiling.loops, sep="\\n")'),
    View("chips", "Two chips", _two_chips, "plan", _CHIPS_CODE),
    View("sweep", "Sweep", _sweep, "plan", _SWEEP_CODE),
)
