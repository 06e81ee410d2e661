"""How a picture points at a line of the user's source, or at an instruction of its run."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from npu_ops.core.decisions import Finding
from npu_ops.core.steps import Site, Step
from npu_ops.views import fields
from npu_ops.views.scene import Scene, has_elements
from npu_ops.views.state import SHARED
from npu_ops.views.surface import Button

PAGE = "pages/kernel.py"
STEPPER, WHY = "kernel.step", "kernel.why"
LINE, INSTRUCTION = f"{SHARED}.tile_line", f"{SHARED}.case_instruction"
OUTPUT = f"{SHARED}.case_output"  # the one that the selected element is of, if not the first


def short(site: Site) -> str:
    """Such as "add.cpp:12"."""
    return f"{site.file.rpartition('/')[2]}:{site.line}"


def of_finding(finding: Finding) -> Site | None:
    return Site(finding.file, finding.line) if finding.file and finding.line else None


def point(scene: Scene[Any], site: Site | None) -> None:
    scene.holder.keep(scene.state.with_option(LINE, site and site[:2]))


def pointed(scene: Scene[Any]) -> Site | None:
    """The line that was last asked for, else the one that stored the selected element."""
    state, plan = scene.state, scene.plan
    match state.options.get(LINE):
        case (str(file), int(line)):
            return Site(file, line)
    return plan.site(scene.selected) if has_elements(plan) and (state.at or state.tile) else None


def step_to(scene: Scene[Any], instruction: int) -> None:
    state = scene.state.with_option(INSTRUCTION, int(instruction)).with_option(LINE, None)
    scene.holder.keep(replace(state, view=STEPPER))


def beside_source(scene: Scene[Any]) -> bool:
    return not scene.on_page or scene.memory.get("page") == PAGE


def step_link(scene: Scene[Any], step: Step) -> None:
    """From a step of a user's kernel to its line, in the stepper."""
    if step.site is None or step.instruction is None:
        return
    look = _button(step.site, "Step to this line.")
    if beside_source(scene):
        fields.button(scene, "to_step", look, partial(step_to, scene, step.instruction))
    else:
        fields.link(PAGE, look, view=STEPPER, **{INSTRUCTION: str(step.instruction)})


def line_link(finding: Finding) -> None:
    """From another page to the line of a finding."""
    if site := of_finding(finding):
        fields.link(PAGE, _button(site, "Show this line."), **{LINE: json.dumps(site[:2])})


def _button(site: Site, help: str) -> Button:
    return Button(f"`{short(site).replace('`', '')}`", help, "code")
