"""Why this template, and not the others: the search, read from the plan's own decisions."""

from collections.abc import Sequence
from typing import Any

from npu_ops.core.decisions import figures_text
from npu_ops.core.plan import Plan
from npu_ops.core.templates import CHIP_NAMES, Template
from npu_ops.views import text


def verdict(plan: Plan[Any], template: Template[Any]) -> tuple[str, str, text.Tone | None]:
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
        f"{d.rule} ({figures_text(d.figures)})." if d.figures else f"{d.rule}."
        for d in tests[bool(template.family) :]
    ]
    return "✓ Chosen", " ".join(reasons), "good"


def search_table(plan: Plan[Any], templates: Sequence[Template[Any]]) -> None:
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
