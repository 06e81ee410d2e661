"""A plan in words: its summary and findings, its rules, its values, and one element."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, numbers
from npu_ops.core.boxes import box_text, slices
from npu_ops.core.case import Case
from npu_ops.core.decisions import Decision, figures_text
from npu_ops.core.plan import Plan
from npu_ops.figures.cells import MAX_LABELS, WIDTH
from npu_ops.figures.tensors import value_map
from npu_ops.figures.window import window
from npu_ops.ops import operator
from npu_ops.planning import nearest_with_buffers
from npu_ops.views import charts, fields, layout, source, surface, text
from npu_ops.views.registry import View, family_of
from npu_ops.views.runs import Unbuilt
from npu_ops.views.scene import Scene, has_elements, planned
from npu_ops.views.state import State
from npu_ops.views.surface import Button

VALUE_COLUMNS = 20  # numbers that fit across a page


def describe(case: Case) -> str:
    """One line, such as "pad of float16 [2, 3] on Ascend910B1"."""
    tensor = next(iter(case.inputs.values()), None)
    if tensor is None:
        return f"{case.op} on {case.soc.name}"
    return f"{case.op} of {tensor.dtype} {list(tensor.shape)} on {case.soc.name}"


def summary(scene: Scene[Any], plan: Plan[Any] | None = None) -> None:
    """The answer, then errors and warnings with their fixes; notes stay folded."""
    plan = plan or scene.plan
    text.callout(tone(plan, "answer"), plan.summary, notes=notes(plan))
    for number, finding in enumerate(plan.findings):
        if finding.severity != "note":
            with layout.row("center", wrap=False):
                text.finding(finding)
                source.line_link(finding)
                if finding.fix:
                    fix = partial(scene.change, finding.fix)
                    fields.button(scene, f"fix.{number}", "Apply fix", fix)


def notes(plan: Plan[Any]) -> list[tuple[str, str]]:
    return text.as_notes(each for each in plan.findings if each.severity == "note")


def tone(plan: Plan[Any], usual: text.Tone) -> text.Tone:
    """For a plan's summary."""
    return "error" if plan.error else usual if plan.served else "warning"


def show(scene: Scene[Any], view: View) -> None:
    """Draw a view or, where the plan lacks what it needs, say why and offer a way on."""
    with surface.current().panel(scene, view.id):
        _show(replace(scene, group=view.group), view)


def _show(scene: Scene[Any], view: View) -> None:
    plan = scene.plan
    if view.needs == "case":
        view.draw(scene)
    elif isinstance(plan, Unbuilt) or not (plan.outputs or plan.error or view.needs == "plan"):
        _not_run(scene)
    elif view.needs != "plan" and plan.error:
        text.say("A refused call has nothing to draw. These rules were applied, the last first:")
        rule_table(reversed(plan.decisions))
    elif view.needs not in ("plan", "outputs") and not has_elements(plan):
        text.callout("note", f"The output has shape {list(plan.output.shape)}: no elements.")
    elif view.needs not in ("tiles", "buffers") or _has_tiles(scene, view):
        scene.memory["shows_values"] = False
        view.draw(scene)
        if scene.memory["shows_values"]:
            _whose_data(scene)


def _not_run(scene: Scene[Any]) -> None:
    if source.beside_source(scene):
        text.aside("The pictures come once the kernel has run.")
    else:
        fields.link(source.PAGE, Button("Open the source on the Kernel page", icon="code"))


def unused_files(scene: Scene[Any]) -> None:
    """A file that no longer fits its input is never replaced in silence."""
    for name, fitted in scene.uploaded().items():
        if fitted.array is None:
            instead = (
                "The page shows the case's own values instead."
                if scene.case.inputs[name].has_data
                else "The page shows seeded data instead."
            )
            with layout.row("center", wrap=False):
                text.callout("warning", f"{fitted.remark}. {instead}", f"Your {name} is not used:")
                forget = partial(scene.keep_file, name, None)
                fields.button(scene, f"forget.{name}", "Forget it", forget)


def _whose_data(scene: Scene[Any]) -> None:
    own, files = scene.own_tensors(), scene.state.files
    sentences = [
        f"{name} is your file {files[name].name}. {fitted.remark}"
        for name, fitted in scene.uploaded().items()
        if fitted.array is not None
    ]
    inputs = scene.case.inputs.items()
    if seeded := [name for name, tensor in inputs if name not in own and not tensor.has_data]:
        sentences.append(f"The values of {', '.join(seeded)} are seeded random data.")
    if sentences:
        text.aside(" ".join(sentences))


def _has_tiles(scene: Scene[Any], view: View) -> bool:
    tiling = scene.plan.tiling
    if scene.case.has_source and not (tiling and tiling.record):
        _not_run(scene)
        return False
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
        text.say(f"The nearest case that has some has {differences(scene.case, other.case)}.")
        offer(scene, "nearest", Button("Open that case", primary=True), other.case)


def idle_core(core: int) -> None:
    text.callout("note", f"Core {core} has nothing to do here.")


def other_chip(case: Case) -> str:
    """One of the other generation, to compare with."""
    return "Ascend910B1" if case.soc.family == "950" else "Ascend950"


def keys_in_words(case: Case) -> dict[str, Any]:
    return case.to_dict() | {name: f"{t.dtype} {list(t.shape)}" for name, t in case.inputs.items()}


def differences(before: Case, after: Case) -> str:
    """The keys that the second case sets otherwise, such as "x = float16 [2, 3]"."""
    old, new = keys_in_words(before), keys_in_words(after)
    return figures_text({key: value for key, value in new.items() if old.get(key) != value})


def offer(scene: Scene[Any], name: str, look: Button, case: Case) -> None:
    """A button that opens another case. A lesson's reader gets none: no knob could undo it."""
    if not scene.memory.get("knobs_only"):
        fields.button(scene, name, look, partial(scene.load, case))


def rule_table(decisions: Iterable[Decision]) -> None:
    rows = list(decisions)
    marks = {True: "✓ ", False: "✗ ", None: "→ "}
    text.table(
        ("Stage", "Rule", "This case", "Outcome"),
        [
            (d.id.partition(".")[0], d.rule, figures_text(d.figures), marks[d.holds] + d.outcome)
            for d in rows
        ],
        [None if d.holds is not False else "error" if d.required else "note" for d in rows],
    )


def _rules(scene: Scene[Any]) -> None:
    text.say("Each rule that the host code applied, in order, with this case's figures.")
    rule_table(scene.plan.decisions)


def element(scene: Scene[Any]) -> None:
    """Where the selected element is made and from what, with links to follow it."""
    plan, index = scene.plan, scene.selected
    name = f"{plan.output.name}{list(index)}"
    owner = plan.owner(index)
    if plan.tiling and scene.state.tile and not scene.state.at:
        core, _ = owner = scene.place
        if not plan.tiling.counts[core]:
            text.say(f"Core {core} has no tile.")
            return
    if not (plan.tiling and owner):
        text.say(f"No tile stores {name}." if plan.tiling else f"{name} has no core or tile.")
        return
    tile = plan.tiling.tiles.tile(*owner)
    boxes = ", ".join([*map(box_text, tile.output[:2]), *["…"] * bool(tile.output[2:])])
    text.say(
        f"{name} is stored by core {owner[0]} in iteration {owner[1]}, in the tail tile {boxes}."
        if tile.tail
        else f"{name} is stored by core {owner[0]} in iteration {owner[1]}, in the tile {boxes}."
    )
    if site := plan.site(index):
        text.say(f"The store is at {site}.")
    if scene.on_page:
        _links(scene)


def _links(scene: Scene[Any]) -> None:
    family = family_of(scene.case.op)
    own = "Its line" if scene.case.has_source else "Its inputs"
    pages = {
        own: (family and family.page, "function"),
        "Its core": ("pages/cores.py", "grid_view"),
        "Its buffers": ("pages/buffers.py", "memory"),
        "Its pipes": ("pages/pipeline.py", "view_timeline"),
    }
    # An element that only this view has selected goes along.
    at = {} if scene.state.at or scene.state.tile else {"at": ",".join(map(str, scene.usual_at))}
    with layout.row():
        for label, (page, icon) in pages.items():
            if page and page != scene.memory.get("page"):
                fields.link(page, Button(label, icon=icon), **at if scene.usual_at else {})


def _values(scene: Scene[Any]) -> None:
    if operator(scene.case.op).compute is None:
        text.callout("note", "we do not know what this kernel computes.", "No values:")
        return
    if (inputs := scene.inputs()) is None:
        return
    outputs = len(scene.plan.outputs)
    widest = max(VALUE_COLUMNS // outputs, 1)
    shown = charts.output_window(scene, MAX_LABELS // outputs, widest=widest)
    parts = scene.compute(inputs, shown.box)
    columns = layout.columns(len(parts))
    for column, output, part in zip(columns, scene.plan.outputs, parts, strict=True):
        values = numbers(shown.take(part), output.dtype)
        figure = value_map(shown, values, output.name, scene.selected, WIDTH // outputs)
        with column:
            charts.cell_chart(scene, f"values.{output.name}", figure, shown)
    element(scene)


def plan_of_tensor(shape: Sequence[int], dtype: str) -> Plan[Any]:
    """As the output of an unknown kernel, a tensor gets the shared fields and window controls."""
    return planned({"op": "custom", "y": {"shape": shape, "dtype": dtype}})


def caseless() -> State:
    """For what shows no one call, such as a model's report. Its case only holds the place."""
    return State(plan_of_tensor((1,), "float32").case)


def tensor(scene: Scene[Any], array: Array, name: str) -> None:
    """A window of a tensor, in a scene over its `plan_of_tensor`."""
    if not array.size:
        text.callout("note", f"Shape {list(array.shape)} has no elements.")
        return
    scene = replace(scene, group=VALUES.group)
    shown = window(array.shape, cells=MAX_LABELS, widest=VALUE_COLUMNS)
    if shown.inside.sum() < array.size:
        shown = charts.output_window(scene, MAX_LABELS, widest=VALUE_COLUMNS)
    values = numbers(shown.take(np.asarray(array[slices(shown.box)])), scene.plan.output.dtype)
    charts.chart(scene, "values", value_map(shown, values, name))


def switches(scene: Scene[Any]) -> None:
    """The operator's own choices of how its steps are shown."""
    for name, options in operator(scene.case.op).switches.items():
        if scene.plan.tiling and name in scene.plan.tiling.unused_switches:
            continue
        with layout.box(190):
            label = name.replace("_", " ").capitalize()
            fields.choice(scene, name, label, options, getattr(scene.case, name))


RULES = View("rules", "Rules", _rules, "plan")
VALUES = View("values", "Values", _values)
VIEWS = (RULES, VALUES)
