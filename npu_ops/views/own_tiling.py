"""Edit a tiling's fields, or paste them, and see the result beside the built-in tiling."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from npu_ops.core.plan import Plan
from npu_ops.figures import cells, cores
from npu_ops.figures.window import window
from npu_ops.files.tiling_log import field_names, parse_field, read_tiling
from npu_ops.ops import operator
from npu_ops.views import charts, fields, layout, text
from npu_ops.views.glossary import tip
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene, planned
from npu_ops.views.surface import Button, Field


def _own_tiling(scene: Scene[Any]) -> None:
    plan, given = scene.plan, scene.case.tiling or {}
    stock = planned(scene.case.replace(tiling=None))
    tiling = plan.tiling or stock.tiling
    data, rules = (tiling.data, tiling.derivations) if tiling else ({}, {})
    main = operator(scene.case.op).tiling_fields(scene.case)
    names = field_names(plan if plan.tiling else stock)
    if not names:
        text.callout("note", plan.why_no_buffers or "this launch has none.", "No tiling:")
        return
    main = main or tuple(name for name in names if re.search("(?i)factor|core", name))
    text.say("A field that you type is taken literally; grey ones follow from the rest.")
    every = scene.option("every_field", False) or not main
    shown = names if every else [name for name in names if name in main or name in given]
    letters = [max(len(name), min(len(str(data.get(name))), 40), 8) for name in shown]
    for place, name in zip(layout.slots(*(8 * n + 26 for n in letters)), shown, strict=True):
        with place:
            tiling_field(scene, name, data.get(name), rules.get(name))
    with layout.row("center"):
        if main and set(names) - set(main):
            fields.switch(scene, "every_field", "Every field")
        clear = partial(scene.change, {"tiling": None})
        fields.button(scene, "clear", Button("Clear", disabled=not given), clear)
        with layout.details("Paste a tiling log, or `name = value` lines"):
            _paste(scene, stock)
    _side_by_side(scene, stock)


def tiling_field(
    scene: Scene[Any], name: str, derived: Any, rule: str | None, key: str = "tiling"
) -> None:
    given = scene.case.tiling or {}

    def read(typed: str) -> fields.Changes:
        others = {key: value for key, value in (scene.case.tiling or {}).items() if key != name}
        mine = {name: parse_field(name, typed, derived)} if typed.strip() else {}
        return {"tiling": others | mine or None}

    shown = json.dumps(given[name]) if name in given else ""
    help = "\n\n".join(filter(None, [tip(name), rule and f"`{rule}`"])) or None
    hint = "" if derived is None else json.dumps(derived)
    fields.typed(scene, f"{key}.{name}", name.replace("`", ""), shown, read, help, hint)


def _paste(scene: Scene[Any], stock: Plan[Any]) -> None:
    def accept(typed: str) -> None:
        if typed.strip():
            pasted = read_tiling(typed, scene.plan if scene.plan.tiling else stock)
            case = scene.case.replace(tiling=pasted.fields)
            ignored = f" Ignored: {', '.join(pasted.ignored)}." if pasted.ignored else ""
            scene.memory["pasted"] = case, f"Read {', '.join(pasted.fields)}.{ignored}"
            scene.load(case)

    field = Field("text", "Tiling text", placeholder="Ctrl+Enter applies it", height=100)
    fields.bound(scene, "paste", field, "", accept)
    case, report = scene.memory.get("pasted", (None, ""))
    if case == scene.case:
        text.aside(report)


def _side_by_side(scene: Scene[Any], stock: Plan[Any]) -> None:
    plans = [plan for plan in (scene.plan, stock) if plan.tiling][: 1 + bool(scene.case.tiling)]
    if not plans:
        return
    shown = cores.whole_output(plans[0])
    if (fault := _first_fault(scene.plan)) and shown.sampled:
        plane = cores.overview(plans[0])
        shown = window(plane.shape, plane.names, fault, plane.axes)
    for side, (column, plan) in enumerate(zip(layout.columns(len(plans)), plans, strict=True)):
        with column:
            figure = cores.core_map(plan, shown, room=300, width=cells.WIDTH // len(plans))
            charts.chart(scene, f"own.{side}", figure)
    if len(plans) == 2:
        _differences(*(cores.tiling_of(plan).data for plan in plans))


def _first_fault(plan: Plan[Any]) -> list[int] | None:
    regions = (finding.place.get("region") for finding in plan.findings)
    return next(([start for start, _ in region[0]] for region in regions if region), None)


def _differences(mine: Mapping[str, Any], stock: Mapping[str, Any]) -> None:
    names = [name for name in {**mine, **stock} if mine.get(name) != stock.get(name)]
    if names:
        rows = [(name, mine.get(name, "none"), stock.get(name, "none")) for name in names]
        text.table(("Fields that differ", "Yours", "Without your tiling"), rows)
    else:
        text.say("No field differs from the tiling that the case gets without yours.")


OWN_TILING = View("own_tiling", "Your own tiling", _own_tiling)
