"""Why this template, and not the others: the search, read from the plan's own decisions."""

from functools import partial
from typing import Any

from npu_ops.core.decisions import figures_text
from npu_ops.core.plan import Plan
from npu_ops.core.templates import CHIP_NAMES, Template
from npu_ops.ops.pool.case import PoolCase
from npu_ops.ops.pool.planner import ADAPTIVE, PLAIN, TEMPLATES
from npu_ops.views import fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene, planned

PHASES = (
    "Each template goes through phases: check the shape and attributes, read the platform, test"
    " whether it is capable, compute the tiling, ask for workspace, publish, set the key. A"
    " template that declines passes the case on; a failed check ends the search."
)


def verdict(
    plan: Plan[PoolCase], template: Template[Any, Any]
) -> tuple[str, str, text.Tone | None]:
    """What became of one template, and why."""
    tests = [
        d for d in plan.decisions if d.id.startswith(f"{template.name}.") and d.holds is not None
    ]
    if not tests:
        return "Not asked", "The search ended before its turn.", None
    if not tests[-1].holds:
        last = tests[-1]
        if template.family and last.id == f"{template.name}.chip":
            return "✗ Declines", f"It runs only on {CHIP_NAMES[template.family]}.", None
        return (
            "✗ Not capable",
            f"It requires: {last.rule}. Here {figures_text(last.figures)}.",
            "note",
        )
    if plan.error:
        return f"✗ {plan.error}", f"{plan.message}.", "error"
    reasons = [
        f"{d.rule} ({figures_text(d.figures)})." if d.figures else f"{d.rule}." for d in tests[1:]
    ]
    return "✓ Chosen", " ".join(reasons), "good"


def _template(scene: Scene[PoolCase]) -> None:
    plan = scene.plan
    templates = plan.templates or TEMPLATES
    if templates != TEMPLATES:
        words = f"The sizes divide evenly, so aclnn runs {PLAIN} and not {ADAPTIVE}."
        text.callout("note", f"{words} These are that kernel's templates.")
    text.say(
        "Templates are asked in order of priority, and the first that is capable gets the case."
    )
    verdicts = [verdict(plan, template) for template in templates]
    rows = [
        (priority, template.name, template.idea, outcome.replace(" ", "\N{NO-BREAK SPACE}"), why)
        for priority, (template, (outcome, why, _)) in enumerate(
            zip(templates, verdicts, strict=True), start=1
        )
    ]
    heads = ("Order", "Template", "How it works", "Outcome", "Why")
    text.table(heads, rows, [tone for *_, tone in verdicts])
    text.aside(PHASES)
    soc = "Ascend910B1" if scene.case.soc.family == "950" else "Ascend950"
    other = planned(scene.case.replace(soc=soc, tiling=None))
    with layout.row("center", wrap=False):
        text.callout("note", other.summary, f"On an {soc}:")
        fields.button(scene, "other", "Open it", partial(scene.load, other.case))


TEMPLATE = View("pool.template", "Why this template", _template, "plan")
