"""One call of a report in words, and the links that open it on its pages."""

from contextlib import suppress
from typing import Any

from npu_ops.core.case import Case
from npu_ops.core.decisions import figures_text
from npu_ops.core.errors import CaseError
from npu_ops.core.tiling import FIDELITY_WORDS
from npu_ops.core.words import count, duration, percent
from npu_ops.models.calls import ModelCall
from npu_ops.models.reports import COMMUNICATION, ModelReport
from npu_ops.views import answer, fields, layout, links, text
from npu_ops.views.model import crash
from npu_ops.views.registry import family_of, page_views
from npu_ops.views.scene import Scene
from npu_ops.views.state import State
from npu_ops.views.surface import Button

LISTED_NAMES = 8


def draw(scene: Scene[Any], report: ModelReport, rank: int, call: ModelCall) -> None:
    place = f"{rank}. " * (len(report.calls) > 1)
    text.say(call.layer or call.name, lead=f"{place}{call.label}:")
    for line in filter(None, [shapes(call, 300), _cost(report, call)]):
        text.aside(line)
    if cores := _cores(call):
        text.say(cores)
    if call.verdict == "passed":
        text.callout("good", "Its dumped output follows from its dumped inputs.", "Passed:")
    for finding in call.findings:
        if finding not in report.crashes:
            text.finding(finding)
    if call.case is None:
        text.callout("note", call.why_no_case, "No case:")
    elif call.assumed:
        text.callout("warning", assumed_text(call), "Assumed:")
    if change := fix_text(call):
        text.callout("good", change, "Smallest fix:")
    with layout.row():
        open_links(scene, call)
    if others := other_names(call):
        text.aside(others)


def other_names(call: ModelCall) -> str:
    others = call.names[1:]
    listed = [*others[:LISTED_NAMES], *["…"] * bool(others[LISTED_NAMES:])]
    return f"Counted with it: {', '.join(listed)}." if others else ""


def shapes(call: ModelCall, most: int) -> str:
    """A kernel over a list of tensors may have hundreds."""
    return call.shapes if len(call.shapes) <= most else f"{call.shapes[:most]}…"


def share(report: ModelReport, call: ModelCall) -> str:
    return "" if call.engine == COMMUNICATION else percent(call.time_us or 0, report.compute_us)


def _cost(report: ModelReport, call: ModelCall) -> str:
    calls = count(call.count, "call")
    sentences = [f"{calls} on {call.engine}." if call.engine else f"{calls}."]
    if call.time_us is not None:
        took, part = duration(call.time_us), share(report, call)
        sentences += [
            f"It took {took} on the device that was profiled."
            if report.is_rerun
            else f"It took {took}.",
            part and f"That is {part} of the time.",
            f"Side kernels take {duration(call.side_us)} of it." * bool(call.side_us),
        ]
    return " ".join(filter(None, sentences))


def _cores(call: ModelCall) -> str:
    sentences = [f"Block dim on the device: {call.block_dim}."] * bool(call.block_dim)
    if (tiling := call.plan and call.plan.tiling) and tiling.block_dim:
        whose = FIDELITY_WORDS[tiling.fidelity]
        sentences.append(f"Block dim in our plan ({whose}): {tiling.block_dim}.")
    return " ".join(sentences)


def assumed_text(call: ModelCall) -> str:
    if not (call.case and call.assumed):
        return ""
    keys = call.case.model_dump(mode="json") | answer.keys_in_words(call.case)
    taken = {name: keys.get(name, "the default") for name in call.assumed}
    for side in ("inputs", "outputs"):  # of a user's source, which names its own tensors
        for name, tensor in (keys[side] if isinstance(taken.get(side), dict) else {}).items():
            taken[name] = f"{tensor['dtype']} {list(tensor['shape'])}"
        taken.pop(side, None)
    return f"The file leaves this open, and we take {figures_text(taken)}."


def fixed(call: ModelCall) -> Case | None:
    with suppress(CaseError):  # a saved report's findings may hold anything
        if call.case and call.fix and call.fix.fix:
            return call.case.replace(**call.fix.fix)
    return None


def fix_text(call: ModelCall) -> str:
    """What the fix changes, such as "x = float16 [2, 3]"."""
    if not (call.case and (case := fixed(call))):
        return ""
    return answer.differences(call.case, case)


def open_links(scene: Scene[Any], call: ModelCall, short: bool = False) -> None:
    """The labels are ours: Streamlit reads Markdown into them."""
    if call.case is None:
        return
    family, tile = family_of(call.case.op), crash.tile(call, crash.core_of(scene, call))
    page, title = (family.page, family.title) if family else ("pages/cores.py", "Cores")
    view = (family.ui.views if family else page_views("cores"))[0].id
    look = Button("Open" if short else f"Open on {title}", icon="arrow_forward")
    fields.link(page, look, **links.query(State(call.case, view, tile=tile)))
    if case := fixed(call):
        look = Button("With fix" if short else "Open it with the fix", icon="build")
        fields.link(page, look, **links.query(State(case, view)))
