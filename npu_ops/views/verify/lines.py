"""With no file at all: the lines that a failed verify_result.py printed."""

from functools import partial
from math import prod
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.verification import locate_lines
from npu_ops.views import fields, layout, text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field
from npu_ops.views.verify import findings


def draw(scene: Scene[Any]) -> None:
    controls, results = layout.columns([1, 2.5], wide_gap=True)
    size = prod(scene.plan.output.shape)
    example = "\n".join(
        f"data index: {index:06d}, expected: 1.5, actual: 0.0"
        for index in range(max(size - 8, 0), size)
    )
    typed = scene.option("printed", "")

    def accept(printed: str) -> None:
        scene.set(printed=printed or None)
        scene.select(())

    with controls:
        field = Field("text", "What verify_result.py printed", height=320, placeholder=example)
        fields.bound(scene, "printed", field, typed, accept)
    with results:
        try:
            locate = partial(locate_lines, scene.plan, typed.strip() or example)
            report = scene.remembered("located", typed, locate, "Locating the lines")
        except CaseError as error:
            text.callout("warning", f"{error}.", "No verdict:")
            return
        if not typed.strip():
            text.aside("Nothing is pasted yet, so these are the example lines on the left.")
        findings.verdict(report)
        shown = findings.picture(scene, report)
    if shown:
        findings.details(*shown, report)
