"""A plan in words: its summary and findings, its rules, its values, and one element."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from npu_ops.core.arrays import numbers
from npu_ops.core.boxes import box_text
from npu_ops.core.case import Case
from npu_ops.core.decisions import Decision, figures_text
from npu_ops.figures.cells import MAX_LABELS
from npu_ops.figures.tensors import value_map
from npu_ops.ops import operator
from npu_ops.planning import nearest_with_buffers
from npu_ops.ui import charts, fields, text
from npu_ops.ui.catalogue import View, family_of
from npu_ops.ui.scene import Scene


def describe(case: Case) -> str:
    """One line, such as "pad of float16 [2, 3] on Ascend910B1"."""
    tensor = next(iter(case.inputs.values()), None)
    what = f" of {tensor.dtype} {list(tensor.shape)}" if tensor else ""
    return f"{case.op}{what} on {case.soc.name}"


def summary(scene: Scene[Any]) -> None:
    """The answer, then errors and warnings with their fixes; notes stay folded."""
    plan = scene.plan
    notes = [(f"{f.id}:", f.message) for f in plan.findings if f.severity == "note"]
    text.callout("error" if plan.error else "answer", plan.summary, notes=notes)
    for number, finding in enumerate(plan.findings):
        if finding.severity != "note":
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                lead = f"{finding.severity.title()}, {finding.id}:"
                text.callout(finding.severity, finding.message, lead)
                if finding.fix:
                    key = scene.name(f"fix.{number}")
                    st.button("Apply fix", key, on_click=scene.change, args=(finding.fix,))


def show(scene: Scene[Any], view: View) -> None:
    """Draw a view or, where the plan lacks what it needs, say why and offer a way on."""
    plan = scene.plan
    scene.set("drawn", None)
    if view.needs != "plan" and plan.error:
        text.say("A refused call has nothing to draw. These rules were applied, the last first:")
        rule_table(reversed(plan.decisions))
    elif view.needs not in ("plan", "outputs") and min(plan.output.shape, default=1) <= 0:
        text.callout("note", f"The output has shape {list(plan.output.shape)}: no elements.")
    elif view.needs in ("tiles", "buffers") and not _has_tiles(scene, view):
        return
    else:
        core, iteration = scene.place
        scene.drew(core=core, iteration=iteration, at=scene.selected if plan.outputs else ())
        view.draw(scene)


def _has_tiles(scene: Scene[Any], view: View) -> bool:
    tiling = scene.plan.tiling
    if not tiling or (view.needs == "buffers" and not tiling.record):
        _no_buffers(scene)
        return False
    if not tiling.working_cores:
        text.callout("note", "This tiling gives no core any work, so there is nothing to draw.")
    return bool(tiling.working_cores)


def _no_buffers(scene: Scene[Any]) -> None:
    lead = "No buffers:" if scene.plan.tiling else "No tiles or buffers:"
    text.callout("note", scene.plan.why_no_buffers or "this launch stages nothing.", lead)
    if other := nearest_with_buffers(scene.plan):
        old, new = (
            case.to_dict() | {name: f"{t.dtype} {list(t.shape)}" for name, t in case.inputs.items()}
            for case in (scene.case, other.case)
        )
        changed = {key: value for key, value in new.items() if old.get(key) != value}
        text.say(f"The nearest case that has some has {figures_text(changed)}.")
        key = scene.name("nearest")
        st.button("Open that case", key, on_click=scene.load, args=(other.case,), type="primary")


def rule_table(decisions: Iterable[Decision]) -> None:
    rows = list(decisions)
    marks = {True: "✓ ", False: "✗ ", None: "→ "}
    text.table(
        ("Stage", "Rule", "This case", "Outcome"),
        [
            (d.id.partition(".")[0], d.rule, figures_text(d.figures), marks[d.holds] + d.outcome)
            for d in rows
        ],
        [None if d.holds is not False else "note" if d.outcome == "no" else "error" for d in rows],
    )


def _rules(scene: Scene[Any]) -> None:
    text.say("Each rule that the host code applied, in order, with this case's figures.")
    rule_table(scene.plan.decisions)


def element(scene: Scene[Any]) -> None:
    """Where the selected element is made and from what, with links to follow it."""
    plan, index = scene.plan, scene.selected
    name = f"{plan.output.name}{list(index)}"
    owner = plan.owner(index)
    if not (plan.tiling and owner):
        text.say(f"No tile stores {name}." if plan.tiling else f"{name} has no core or tile.")
        return
    tile = plan.tiling.tiles.tile(*owner)
    where = ", ".join(map(box_text, tile.output[:2])) + (" and more" if tile.output[2:] else "")
    kind = "tail tile" if tile.tail else "tile"
    text.say(f"{name} is stored by core {owner[0]} in iteration {owner[1]}, in the {kind} {where}.")
    if scene.key == "current":
        _links(scene)


def _links(scene: Scene[Any]) -> None:
    family = family_of(scene.case.op)
    pages = {
        "Its inputs": (family and family.page, "function"),
        "Its core": ("pages/cores.py", "grid_view"),
        "Its buffers": ("pages/buffers.py", "memory"),
        "Its pipes": ("pages/pipeline.py", "view_timeline"),
    }
    here = f"pages/{scene.get('page', '').lower().replace(' ', '_')}.py"
    with st.container(horizontal=True):
        for label, (page, icon) in pages.items():
            if page and page != here:
                st.page_link(page, label=label, icon=f":material/{icon}:")


def _values(scene: Scene[Any]) -> None:
    if operator(scene.case.op).compute is None:
        text.callout("note", "we do not know what this kernel computes.", "No values:")
        return
    if (inputs := scene.inputs()) is None:
        return
    shown = charts.output_window(scene, "values", MAX_LABELS)
    parts = scene.compute(inputs, shown.box)
    columns = st.columns(len(parts))
    for column, output, part in zip(columns, scene.plan.outputs, parts, strict=True):
        figure = value_map(
            shown, numbers(shown.take(part), output.dtype), output.name, scene.selected
        )
        with column:
            charts.cell_chart(scene, f"values.{output.name}", figure, shown)
    element(scene)


def switches(scene: Scene[Any]) -> None:
    """The operator's own choices of how its steps are shown."""
    for name, options in operator(scene.case.op).switches.items():
        if scene.plan.tiling and name in scene.plan.tiling.unused_switches:
            continue
        with st.container(width=190):
            label = name.replace("_", " ").capitalize()
            fields.choice(scene, name, label, options, getattr(scene.case, name))


_VALUES_CODE = """for output in npu_ops.run(case):  # or run(case, x=...) with your own inputs
    print(output[shown.indices])"""

RULES = View("rules", "Rules", _rules, "plan")
VALUES = View("values", "Values", _values, python=_VALUES_CODE)
VIEWS = (RULES, VALUES)
