"""The Search tab: other shapes and dtypes, and the smallest call that breaks the kernel."""

from dataclasses import replace
from functools import partial
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.searching import SHAPES, Search, search
from npu_ops.searching.family import family_of
from npu_ops.views import fields, layout, source, text
from npu_ops.views.kernel import reference
from npu_ops.views.runs import Unbuilt
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

SECONDS = 30
ABOUT = (
    "A kernel that passes on one shape may fail on the next. The search tries each declared dtype,"
    " and the lengths where tilings go wrong: 1, around a block, a repeat, a tile and the number of"
    " cores, and just past UB."
)
RULES_HELP = (
    "A shape for each tensor, with `;` between. A name varies, a number stays, and tensors that"
    " share a name share that extent: `x = rows, 16 * n; gain = 16 * n`. `attrs.NAME` and"
    " `tiling.NAME` may follow too. Empty it to go back to what the case suggests."
)


def _parsed(typed: str) -> dict[str, str]:
    rules = [part.partition("=") for part in typed.split(";") if part.strip()]
    if not all(equals for _, equals, _ in rules):
        raise CaseError("type a rule for each tensor, such as x = rows, cols; gain = cols")
    return {name.strip(): rule for name, _, rule in rules}


def draw(scene: Scene[Any]) -> None:
    def keep(typed: str) -> None:
        if typed.strip():
            family_of(scene.case, _parsed(typed))
        scene.set(vary=typed.strip() or None, case_searched=None)

    if isinstance(scene.plan, Unbuilt):
        text.aside("The source has to run before other shapes can be tried.")
        return
    typed, problem = scene.option("vary", ""), None
    try:
        rules = family_of(scene.case, _parsed(typed)).vary
    except CaseError as error:
        rules, problem = {}, error
    shown = "; ".join(f"{name} = {rule}" for name, rule in rules.items()) or typed
    with layout.box():
        fields.bound(scene, "vary", Field("line", "What varies", help=RULES_HELP), shown, keep)
    if problem:
        text.callout("note", f"{problem}.", "Nothing to search:")
    elif scene.option("case_searched", False):
        _answer(scene, typed)
    else:
        look = Button("Find the shape that breaks it", icon="search", primary=True)
        fields.button(scene, "search", look, partial(scene.set, case_searched=True))
        text.aside(ABOUT)


def _answer(scene: Scene[Any], typed: str) -> None:
    against = reference.of_state(scene.state)

    def make() -> Search:
        known = None if against in (reference.NONE, reference.GOLDEN) else reference.parsed(against)
        return search(scene.case, known, scene.own_tensors(), vary=_parsed(typed), seconds=SECONDS)

    def use() -> None:
        state = scene.state.with_case(scene.case.parse(found.case))
        scene.holder.keep(replace(state.pointing(), view="kernel"))

    try:
        found = scene.remembered("searched", (typed, against), make, f"Trying {SHAPES} shapes")
    except CaseError as error:
        text.callout("error", f"{error}.", "The search cannot start:")
        return
    text.callout(text.VERDICT_TONES[found.ok], found.summary)
    if found.case:
        fields.button(scene, "use", Button("Use this case", primary=True), use)
    for each in found.findings[:2]:
        site = source.of_finding(each)
        lead = f"That call's error at {source.short(site)}:" if site else "That call's error:"
        text.callout("note", each.message, lead)
    for remark in found.remarks:
        text.aside(remark)
