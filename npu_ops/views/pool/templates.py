"""The search for a pooling's template, and what the other chip would choose."""

from npu_ops.ops.pool.case import PoolCase
from npu_ops.ops.pool.planner import ADAPTIVE, PLAIN, TEMPLATES
from npu_ops.views import answer, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene, planned
from npu_ops.views.surface import Button
from npu_ops.views.templates import search_table

PHASES = (
    "Each template goes through phases: check the shape and attributes, read the platform, test"
    " whether it is capable, compute the tiling, ask for workspace, publish, set the key. A"
    " template that declines passes the case on; a failed check ends the search."
)


def _template(scene: Scene[PoolCase]) -> None:
    plan = scene.plan
    templates = plan.templates or TEMPLATES
    if templates != TEMPLATES:
        words = f"The sizes divide evenly, so aclnn runs {PLAIN} and not {ADAPTIVE}."
        text.callout("note", f"{words} These are that kernel's templates.")
    search_table(plan, templates)
    text.aside(PHASES)
    soc = answer.other_chip(scene.case)
    other = planned(scene.case.replace(soc=soc, tiling=None))
    with layout.row("center", wrap=False):
        text.callout("note", other.summary, f"On an {soc}:")
        answer.offer(scene, "other", Button("Open it"), other.case)


TEMPLATE = View("pool.template", "Why this template", _template, "plan")
