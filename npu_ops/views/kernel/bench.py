"""The source beside its verdict and one view: the body of the Kernel page and of a kernel cell."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from npu_ops.ascendc.project import project_of
from npu_ops.core.plan import Plan
from npu_ops.core.steps import Site
from npu_ops.views import answer, layout, source, surface
from npu_ops.views.kernel import UI, form, stepper, verdict, why
from npu_ops.views.kernel.editing import change_source
from npu_ops.views.registry import view_of
from npu_ops.views.scene import Scene
from npu_ops.views.surface import LineMark, Listing

WAIT = "Compiling and running. The first run on a machine also compiles the simulator."


def draw(scene: Scene[Any], with_form: bool = True) -> None:
    view, above, (left, right) = view_of(scene.state), layout.box(), layout.columns(2)
    with right:
        answers = layout.box()  # always there, so that a finding does not move what follows
    with answers:
        with layout.busy(WAIT):
            found, listing = verdict.of_scene(scene), _listing(scene)
        verdict.draw(scene, found)
        answer.unused_files(scene)
    with left:
        beside = layout.box()
        edit, click = partial(_edit, scene), partial(stepper.to_line, scene)
        surface.current().editor(scene, "source", listing, edit, click)
    if with_form:
        with beside if form.is_short(scene.case) else above:
            form.draw(scene)
    with right:
        titles = {each.id: each.title for each in (*UI.views, view)}
        surface.current().tabs(scene, titles, view.id, scene.show)
        answer.show(scene, view)


def _edit(scene: Scene[Any], texts: Mapping[str, str]) -> None:
    files = scene.case.files
    if (new := {name: texts.get(name, text) for name, text in files.items()}) != files:
        change_source(scene, {"files": new})


def _listing(scene: Scene[Any]) -> Listing:
    files, marks = scene.case.files, list(_marks(scene.plan))
    slow = done.advice if (done := scene.holder.run.done) else ()
    hints = [LineMark(at, "note", f.id, f.message) for f in slow if (at := source.of_finding(f))]
    marks += why.marks(scene) if scene.state.view == source.WHY else ()
    stepping = scene.state.view == source.STEPPER and source.LINE not in scene.state.options
    pointed = stepper.site(scene) if stepping else source.pointed(scene)
    runs = stepper.line_runs(scene.holder.run)
    busiest = max(runs, key=runs.__getitem__, default=None)
    entries = project_of(files, {}).having(r"\b__global__\b", files)
    first = marks[0].site if marks else busiest or Site(next(iter(entries or files), ""), 1)
    return Listing(
        files, marks + hints, runs, pointed if pointed and pointed.file in files else None, first
    )


def _marks(plan: Plan[Any]) -> Iterator[LineMark]:
    """Each finding at its line and, if it has two, at the other. Those of errors come first."""
    refusal = plan.decisions[-1].figures if plan.error and plan.decisions else {}
    if refusal.get("file") in plan.case.files:
        yield LineMark(Site(refusal["file"], refusal["line"]), "error", "refused", plan.summary)
    for each in plan.findings:
        if (site := source.of_finding(each)) and site.file in plan.case.files:
            yield LineMark(site, each.severity, each.id, each.message)
    for each in plan.findings:
        if (file := each.place.get("other_file", "")) in plan.case.files:
            site = Site(file, each.place["other_line"])
            yield LineMark(site, "note", f"other end of {each.id}", each.message)
