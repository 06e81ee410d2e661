"""With no file at all: the lines that a failed verify_result.py printed."""

from math import prod
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.ui import text
from npu_ops.ui.scene import Scene
from npu_ops.ui.verify import findings
from npu_ops.verification import locate_lines

PYTHON = """from npu_ops.verification import locate_lines

print(locate_lines(case, printed))"""


def draw(scene: Scene[Any]) -> None:
    controls, results = st.columns([1, 2.5], gap="medium")
    size = prod(scene.plan.output.shape)
    example = "\n".join(
        f"data index: {index:06d}, expected: 1.5, actual: 0.0"
        for index in range(max(size - 8, 0), size)
    )
    with controls:
        label, key = "What verify_result.py printed", scene.name("verify.lines")
        typed = st.text_area(label, key=key, height=320, placeholder=example)
        try:
            report = locate_lines(scene.case, typed.strip() or example)
        except CaseError as error:
            text.problem(str(error))
            return
    scene.drew(printed=typed.strip() or example)
    if scene.get("verify.located") != (scene.plan, typed):
        scene.set("verify.located", (scene.plan, typed))
        findings.point_at_worst(scene, report)
    with results:
        if not typed.strip():
            text.aside("Nothing is pasted yet, so these are the example lines on the left.")
        findings.verdict(report)
        judged = findings.picture(scene, report)
    findings.details(scene, report, judged, knows_inputs=False)
