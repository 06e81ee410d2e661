"""Stepping through a run, one core's calls at a time, back as well as forward."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc import stepping
from npu_ops.ascendc.stepping import Moment
from npu_ops.core.steps import PIPES, Site
from npu_ops.core.words import count
from npu_ops.views import fields, layout, source, text
from npu_ops.views.kernel import lanes, verdict
from npu_ops.views.runs import Run
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

if TYPE_CHECKING:
    from npu_ops.ascendc.execution import Execution


def _done(run: Run) -> "Execution | None":
    """If there is anything to step through."""
    return run.done if run.done and run.done.trace and len(run.done.trace.instructions) else None


def _rows(run: Run) -> NDArray[Any]:
    done = _done(run)
    assert done
    return stepping.trace_of(done).instructions


def _calls(run: Run, core: int) -> NDArray[np.int64]:
    if (key := ("calls", core)) not in run.memo:
        run.memo[key] = stepping.calls_of(run.done, core)  # type: ignore[arg-type]
    return run.memo[key]  # type: ignore[no-any-return]


def line_runs(run: Run) -> dict[Site, int]:
    """How many calls each line made, on all cores."""
    if (done := _done(run)) and "lines" not in run.memo:
        trace, totals = stepping.trace_of(done), dict[Site, int]()
        made = np.bincount(trace.instructions["site"][trace.opens_call == 1]).tolist()
        for site, times in zip(trace.sites, made, strict=False):
            if times and site.line and site.file in run.plan.case.files:
                line = Site(site.file, site.line)
                totals[line] = totals.get(line, 0) + times
        run.memo["lines"] = totals
    return run.memo.get("lines", {})  # type: ignore[no-any-return]


def _position(scene: Scene[Any]) -> tuple[int, int]:
    """The core, and the number of its call. At first: the first finding, else the first sum."""
    run, at = scene.holder.run, scene.state.options.get(source.INSTRUCTION)
    rows = _rows(run)
    if type(at) is not int:
        serious = [each for each in run.plan.findings if each.severity != "note"]
        found = (verdict.instruction_of(run, each) for each in serious)
        working = (rows["pipe"] == PIPES.index("V")) & (rows["elements"] > 0)
        at = next((each for each in found if each is not None), int(working.argmax()))
    at = max(min(at, len(rows) - 1), 0)
    core = int(rows[at]["core"])
    return core, max(int(np.searchsorted(_calls(run, core), at, "right")) - 1, 0)


def site(scene: Scene[Any]) -> Site | None:
    """Of the call that is shown."""
    if not (done := _done(run := scene.holder.run)):
        return None
    core, number = _position(scene)
    calls, trace = _calls(run, core), stepping.trace_of(done)
    return trace.sites[trace.instructions[calls[number]]["site"]] if calls.size else None


def _go(scene: Scene[Any], core: int | None = None, number: int | None = None, by: int = 0) -> None:
    if not _done(scene.holder.run):
        return
    now = _position(scene)
    calls = _calls(scene.holder.run, now[0] if core is None else core)
    if calls.size:
        number = (now[1] if number is None else number) + by
        source.step_to(scene, calls[max(min(number, calls.size - 1), 0)])


def to_line(scene: Scene[Any], line: Site | None = None) -> None:
    """To its next run on this core, then round to its first; else on the first core that runs it.

    From another view it is the first run. A line that makes no call is only pointed at.
    """
    run, line = scene.holder.run, line or site(scene)
    if not line or not (done := _done(run)) or Site(*line[:2]) not in line_runs(run):
        source.point(scene, line)
        return
    trace, (core, number) = stepping.trace_of(done), _position(scene)
    now = _calls(run, core)[number : number + 1] if scene.state.view == source.STEPPER else ()
    if not (found := stepping.calls_at(done, core, *line[:2])).size:
        here = np.array([each[:2] == line[:2] for each in trace.sites])
        source.step_to(scene, int(here[trace.instructions["site"]].argmax()))
        return
    source.step_to(scene, found[np.searchsorted(found, max(now, default=-1), "right") % found.size])


def _moment(run: Run, instruction: int) -> Moment:
    """Only the latest is kept, since it holds a copy of UB."""
    last: Moment | None = run.memo.get("moment")
    if last is None or last.instruction != instruction:
        with layout.busy("Running up to there"):
            last = run.memo["moment"] = stepping.moment(run.done, instruction)  # type: ignore[arg-type]
    return last


def draw(scene: Scene[Any]) -> None:
    run = scene.holder.run
    core, number = _position(scene) if _done(run) else (0, 0)
    if not _done(run) or not (calls := _calls(run, core)).size:
        text.callout("note", "The kernel has made no call, so there is nothing to step through.")
        return
    _controls(scene, core, number, calls.size)
    moment = _moment(run, int(calls[number]))
    modes = (
        " The mask counts elements." * moment.counter_mode + " Stores are atomic." * moment.atomic
    )
    lead = f"Step {number + 1:,} of {calls.size:,}:"
    words = f"just after {moment.call} on {moment.pipe}, at {source.short(moment.site)}.{modes}"
    text.callout("answer", words, lead)
    lanes.buffers(scene, moment)
    _queues_and_flags(moment)
    lanes.inside(scene, moment)
    scene.memory["shows_values"] = True


def _controls(scene: Scene[Any], core: int, number: int, steps: int) -> None:
    if "cores" not in (memo := scene.holder.run.memo):
        memo["cores"] = np.flatnonzero(np.bincount(_rows(scene.holder.run)["core"])).tolist()
    with layout.row("center"):
        cores = {each: f"Core {each}" for each in memo["cores"]}
        field = Field("select", "Core", cores, width=115, labelled=False)
        fields.bound(scene, "step.core", field, core, partial(_go, scene))
        look = Button("Back", disabled=number == 0)
        fields.button(scene, "step.back", look, partial(_go, scene, by=-1))
        look = Button("Next step", primary=True, disabled=number == steps - 1)
        fields.button(scene, "step.next", look, partial(_go, scene, by=1))
        fields.button(scene, "step.again", "This line's next run", partial(to_line, scene))
    if steps > 1:
        field = Field("slider", "Step", ends=(1, steps), labelled=False)
        fields.bound(scene, "step.number", field, number + 1, lambda n: _go(scene, None, n - 1))


def _queues_and_flags(moment: Moment) -> None:
    rows = [
        (
            queue.name,
            ", ".join(f"{slot} {use}" for slot, use in enumerate(queue.uses)),
            f"{len(queue.waiting)} of {queue.depth}",
            f"slot {queue.waiting[0]}" if queue.waiting else "nothing",
        )
        for queue in moment.queues
    ]
    if rows:
        text.table(("Queue", "Slots", "Queued", "DeQue gives"), rows)
    if moment.flags:
        raised = "; ".join(f"{each.flag} from {source.short(each.site)}" for each in moment.flags)
        text.say(f"{count(len(moment.flags), 'flag')} set and not yet waited for: {raised}.")
    else:
        text.say("No flag is set.")
