"""Why a pad reaches its engine, and what would change that."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from npu_ops.figures.pad_dispatch import dispatch_rules, engine_figure, path_figure
from npu_ops.ops.pad.case import PadCase
from npu_ops.ops.pad.dispatch import what_if
from npu_ops.ops.pad.remedies import to_ai_core
from npu_ops.views import answer, charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene


def _dispatch(scene: Scene[PadCase]) -> None:
    charts.chart(scene, "pad.path", path_figure(scene.plan))
    _remedies(scene)
    answer.rule_table(dispatch_rules(scene.plan))


def _engines(scene: Scene[PadCase]) -> None:
    def move(point: Mapping[str, Any]) -> None:
        chip, dtype = point["customdata"]
        changes = {} if dtype == scene.case.x.dtype else fields.retyped(scene, "x", dtype=dtype)
        scene.change({**changes, **({} if chip == scene.case.soc.base else {"soc": chip})})

    text.say("Where this same call runs for each dtype and chip. Click a cell to switch to it.")
    charts.chart(scene, "pad.engines", engine_figure(scene.plan), move)
    _remedies(scene)


def _remedies(scene: Scene[PadCase]) -> None:
    case, found = scene.case, what_if(scene.case)
    if found.on_ai_core:
        text.callout("good", "This call is on AI_CORE; nothing needs to change.")
        return
    if (
        not (scene.plan.outputs and (found.launches or found.refusal))
        or min(case.x.shape, default=-1) < 0
    ):
        return
    remedies = list(to_ai_core(case))
    text.say(
        "Changes that reach AI_CORE, smallest first:"
        if remedies
        else "No change of dtype, chip, entry or shape alone brings these pads to AI_CORE."
    )
    for number, remedy in enumerate(remedies):
        with layout.row("center", wrap=False):
            result = "The values stay the same." if remedy.exact else "The values may change."
            words = f"{remedy.words} {result}"
            text.callout("good" if remedy.exact else "warning", words)
            apply = partial(scene.change, remedy.changes, same_bits=remedy.exact)
            fields.button(scene, f"remedy.{number}", "Apply", apply)


DISPATCH = View("pad.dispatch", "Dispatch", _dispatch, "plan")
ENGINES = View("pad.engines", "Engines", _engines, "plan")
