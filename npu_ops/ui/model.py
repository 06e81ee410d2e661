"""The Model page. It has a state of its own, so that opening a call loses no report."""

from functools import partial
from typing import TYPE_CHECKING, Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.models.examples import EXAMPLES
from npu_ops.models.reports import ModelReport
from npu_ops.ui import current, screen
from npu_ops.ui.notebook import adding
from npu_ops.ui.screen import SCREEN
from npu_ops.views import layout, links, model, surface, text
from npu_ops.views.model import opening
from npu_ops.views.scene import Scene
from npu_ops.views.sheet import Sheet

if TYPE_CHECKING:
    from npu_ops.notebook import Notebook


@surface.on(SCREEN)
def model_page(lead: str) -> None:
    with layout.row("center"):
        st.title("Model")
        toolbar = layout.row(stretch=False)
    with layout.box():
        scene = current.model_scene()
        text.aside(lead)
    opening.pickers(scene)
    with layout.row("center", wrap=False):
        opening.origin(scene)
        settings = layout.row("center", stretch=False)
    with layout.box():
        try:
            report = opening.report_of(scene)
        except CaseError as error:
            text.callout("error", f"{error}.", "No report:")
            return
    with settings:
        opening.size_fields(scene, report)
        model.chip_field(scene, report, scene.setter("soc"))
    with toolbar:
        model.download(scene, lambda: _latest(scene))
        layout.menu(scene, "Python", "code", lambda: text.code(opening.script(scene)))
        adding.button(scene, _with_report)
    with layout.box():
        screen.fragment(partial(_report, scene, report))


def _report(scene: Scene[Any], report: ModelReport) -> None:
    """A click inside the report redraws only the report, unless it has made another."""
    if _latest(scene) is not report:
        st.rerun()
    current.show_model_link(scene)
    model.draw(scene, report, lambda: opening.source_fields(scene, report))
    if links.is_local(current.session_of(scene).link):
        text.aside(
            "This page's link is local: your file stays on this server. Add to notebook keeps "
            "its report for good."
        )


def _latest(scene: Scene[Any]) -> ModelReport:
    with surface.on(Sheet()):  # a download is made outside the page's run
        return opening.report_of(scene)


def _with_report(notebook: "Notebook", scene: Scene[Any]) -> "Notebook":
    from npu_ops.notebook import capture

    report, is_own = opening.report_of(scene), opening.FILE in scene.state.files
    title = report.name if is_own else f"An example: {EXAMPLES[opening.example_of(scene)].about}"
    return capture.with_report(notebook, report, opening.looks(scene.state), title)
