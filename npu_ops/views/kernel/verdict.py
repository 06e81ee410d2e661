"""The answer for a user's kernel: whether it is right, then each finding with its line."""

from functools import partial
from typing import Any, NamedTuple

from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.words import count
from npu_ops.verification import Examination
from npu_ops.views import answer, fields, layout, source, text
from npu_ops.views.kernel import reference
from npu_ops.views.runs import UNAPPROVED, Run
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button

SHOWN = 2  # lines with findings; the rest are folded
MOST = 100


class Verdict(NamedTuple):
    tone: text.Tone
    lead: str
    words: str


def judged(run: Run, found: Examination | CaseError | None, against: str) -> Verdict:
    """`found` is the comparison with the reference `against`, or why there is none."""
    plan, name = run.plan, reference.words(against)
    errors = sum(finding.severity == "error" for finding in plan.findings)
    if plan.error:
        return Verdict("warning" if plan.error == UNAPPROVED else "error", "", plan.summary)
    if run.wanted_bytes:
        return Verdict("warning", "Not run:", plan.why_no_buffers)
    if isinstance(found, Examination) and found.report.passed is False:
        wrong = count(found.report.mismatches, "wrong value")
        words = f"{count(errors, 'error')}, and {wrong} against {name}."
        if not errors:
            cause = found.report.explanation if found.report.causes else ""
            words = f"no rule is broken, but it gives {wrong} against {name}. {cause}".rstrip()
        return Verdict("error", "Failed:", words)
    if errors:
        return Verdict("error", "Failed:", f"{count(errors, 'error')}.")
    if not (run.done and run.done.trace and len(run.done.trace.instructions)):
        return Verdict(
            "warning", "Nothing to check:", " ".join(["the kernel made no call.", *plan.remarks])
        )
    if isinstance(found, Examination) and found.report.passed:
        return Verdict("good", "Passed:", f"no rule is broken, and the values match {name}.")
    if found is None:
        return Verdict("good", "No errors:", "no rule is broken. The values were not compared.")
    why = f"{found}." if isinstance(found, CaseError) else found.report.detail
    return Verdict("warning", "No errors, but no verdict on the values:", why)


def of_run(run: Run, against: str) -> Verdict:
    try:
        return judged(run, reference.examined(run, against), against)
    except CaseError as error:
        return judged(run, error, against)


def of_scene(scene: Scene[Any]) -> Verdict:
    found: Examination | CaseError | None
    try:
        found = reference.examination(scene)
    except CaseError as error:
        found = error
    return judged(scene.holder.run, found, reference.of_state(scene.state))


def draw(scene: Scene[Any], verdict: Verdict) -> None:
    run, plan = scene.holder.run, scene.plan
    text.callout(verdict.tone, verdict.words, verdict.lead, answer.notes(plan))
    if plan.error == UNAPPROVED:
        help = "It runs in a sandbox, with no files and no network."
        look = Button("Compile and run", help, "play_arrow", primary=True)
        fields.button(scene, "approve", look, scene.holder.approve)
    by_line: dict[object, list[Finding]] = {}
    for each in plan.findings[:MOST]:
        if each.severity != "note":
            by_line.setdefault((each.file, each.line or each.id), []).append(each)
    groups = list(enumerate(by_line.values()))
    for number, group in groups[:SHOWN]:
        _finding(scene, number, *group)
    if groups[SHOWN:]:
        with layout.details(f"Findings at {count(len(groups) - SHOWN, 'more line')}"):
            for number, group in groups[SHOWN:]:
                _finding(scene, number, *group)
    if slow := run.done.advice if run.done else ():
        with layout.details(f"What makes it slow: {count(len(slow), 'hint')}"):
            for number, finding in enumerate(slow, MOST):
                _finding(scene, number, finding)
    if run.wanted_bytes:
        scene.ask_for(run.wanted_bytes)


def instruction_of(run: Run, finding: Finding) -> int | None:
    """Where in the trace a finding first happened."""
    size = len(run.done.trace.instructions) if run.done and run.done.trace else 0
    at = finding.instruction
    return min(at, size - 1) if size and at is not None and at >= 0 else None


def _finding(scene: Scene[Any], number: int, finding: Finding, *others: Finding) -> None:
    """Later findings at the same line are folded into the first."""
    site, severity = source.of_finding(finding), text.SEVERITIES[finding.severity]
    lead = f"{severity} at {source.short(site)}:" if site else f"{severity}:"
    text.callout(finding.severity, finding.message, lead, text.as_notes(others))
    if (instruction := instruction_of(scene.holder.run, finding)) is not None:
        look = Button("Step to it", icon="step_into", quiet=True)
        fields.button(scene, f"finding.{number}", look, partial(source.step_to, scene, instruction))
    elif site:
        look = Button("Show its line", icon="code", quiet=True)
        fields.button(scene, f"finding.{number}", look, partial(source.point, scene, site))
