"""Why is this value here? The chain from an output element back to the inputs, or to junk."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any

from npu_ops.ascendc import provenance
from npu_ops.ascendc.provenance import Ancestor
from npu_ops.ascendc.stepping import Mark as Lane
from npu_ops.core import arrays
from npu_ops.core.errors import CaseError
from npu_ops.views import charts, fields, layout, source, surface, text
from npu_ops.views.kernel import lanes, reference
from npu_ops.views.scene import Scene, has_elements
from npu_ops.views.surface import Button, Field, LineMark

DEEPEST = 10  # levels of indentation
NAMED = 4  # ends of the chain, in its summary


def _chain(scene: Scene[Any]) -> Ancestor:
    run, key = scene.holder.run, (scene.plan.output.name, scene.selected)
    if run.done is None or key[0] not in run.done.outputs:
        raise CaseError(f"the kernel has not made {key[0]}")
    if (last := run.memo.get("why")) is None or last[0] != key:
        with layout.busy("Following it back"):
            last = run.memo["why"] = key, provenance.why(run.done, key[0], key[1] or 0)
    return last[1]


def marks(scene: Scene[Any]) -> Iterator[LineMark]:
    """Each line of the chain, with the value that it made."""
    if not has_elements(scene.plan):
        return
    with suppress(CaseError):
        links = {
            link.site: link
            for _, link in reversed(list(_chain(reference.on_the_worst(scene)).walk()))
        }
        for site, link in links.items():
            if site and site.file in scene.case.files and link.value is not None:
                severity = "warning" if link.mark else "note"
                yield LineMark(site, severity, f"= {lanes.number(link.value)}", link.text)


def draw(scene: Scene[Any]) -> None:
    scene = reference.on_the_worst(scene)
    output = scene.plan.output
    with layout.row("bottom"):
        if scene.plan.outputs[1:]:
            names = fields.labelled([each.name for each in scene.plan.outputs])
            choose = lambda name: scene.holder.keep(scene.state.with_option(source.OUTPUT, name))  # noqa: E731
            field = Field("select", "Output", names, width=160)
            fields.bound(scene, "why.output", field, output.name, choose)
        with layout.box(200):
            axes = scene.axes(output.name)
            charts.focus_field(scene, "focus", output.shape, axes, scene.selected, scene.select)
    try:
        chain = _chain(scene)
    except CaseError as error:
        text.callout("note", f"{error}.", "No chain:")
        return
    text.callout(*summary(chain))
    if (golden := _golden(scene)) is not None:
        text.say(f"The reference gives {golden!s}.")
    for number, (depth, link) in enumerate(chain.walk()):
        with layout.row("center", wrap=False):
            surface.current().html(_row(depth, link))
            if link.site and link.instruction is not None:
                look = Button(f"line {link.site.line}", icon="step_into", quiet=True)
                act = partial(source.step_to, scene, link.instruction)
                fields.button(scene, f"why.{number}", look, act)
    scene.memory["shows_values"] = True


def _golden(scene: Scene[Any]) -> Any:
    """Of the selected element, if its output is compared with anything."""
    output = scene.plan.output
    with suppress(CaseError):
        for each in found.outputs if (found := reference.examination(scene)) else ():
            if each.judged.output.name == output.name:
                return arrays.numbers(each.golden[scene.selected], output.dtype)
    return None


def summary(chain: Ancestor) -> tuple[text.Tone, str]:
    links = [link for _, link in chain.walk()]
    value = "" if chain.value is None else f" = {chain.value!s}"

    def named(*kinds: str) -> str:
        places = list(dict.fromkeys(link.place for link in links if link.kind in kinds))
        return ", ".join(places[:NAMED] + ["…"] * (len(places) > NAMED))

    if chain.kind == "junk" and not chain.sources:
        return "error", f"{chain.place} is junk. {chain.remark}"
    if junk := named("junk"):
        return "error", f"{chain.place}{value} is made from junk in {junk}."
    if stale := next((link.place for link in links if link.mark == Lane.STALE), None):
        return "warning", f"{chain.place}{value} is made from a stale value in {stale}."
    if padding := named("padding"):
        return "warning", f"{chain.place}{value} is made from padding in {padding}."
    if inputs := named("input"):
        return "answer", f"{chain.place}{value} goes back to {inputs}."
    return "answer", f"{chain.place}{value} has this chain, which reaches no input."


def _row(depth: int, link: Ancestor) -> str:
    value = "" if link.value is None else f" = {escape(str(link.value))}"
    mark = link.mark.name.lower()
    flag = f' <b class="npu-{mark}">{mark}</b>' if link.mark else ""
    maker = f"{link.call} on core {link.core}. " if link.call else ""
    return (
        f'<div class="npu npu-lanes npu-link" style="margin-left: {min(depth, DEEPEST) * 0.7}rem">'
        f"{'← ' * bool(depth)}<b>{escape(link.place)}</b>{value}{flag} "
        f"<small>{escape(maker + link.remark)}</small></div>"
    )
