"""What a kernel's values are compared with, and the Verify tab."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

from npu_ops.ascendc.examples import sources
from npu_ops.core.errors import CaseError
from npu_ops.files.tensors import Reading
from npu_ops.ops import operator
from npu_ops.verification import Examination, examine_readings
from npu_ops.verification.kernels import FORMULAS, KernelReference, built_in, examine_run, goldens
from npu_ops.views import fields, layout, picking, source, text
from npu_ops.views.kernel import form
from npu_ops.views.runs import Run
from npu_ops.views.scene import Scene
from npu_ops.views.state import REFERENCE, State
from npu_ops.views.surface import Button, Field
from npu_ops.views.uploads import Upload
from npu_ops.views.verify import findings

NONE, GOLDEN = "none", "golden"


@cache
def _of_examples() -> dict[frozenset[str], str]:
    named = {"add_alone": "add"} | {name: name for name in FORMULAS}
    return {frozenset(files): named[name] for name, files in sources().items() if name in named}


def chosen(option: object, case: Any) -> str:
    """The option or, for the files of one of our examples, what that example computes.

    It is a name and then any keys of a built-in operator's case: "sum axis=1".
    """
    usual = _of_examples().get(frozenset(case.files), NONE)
    return option.strip() if isinstance(option, str) and option.strip() else usual


def of_state(state: State) -> str:
    has_golden = any(role.startswith(f"{GOLDEN}.") for role in state.files)
    return GOLDEN if has_golden else chosen(state.options.get(REFERENCE), state.case)


def parsed(reference: str) -> KernelReference:
    name, _, keys = reference.partition(" ")
    return name if name in FORMULAS else {"op": name} | form.parse_settings(keys)


def words(reference: str) -> str:
    if reference == GOLDEN:
        return "your golden"
    return FORMULAS[reference].words if reference in FORMULAS else f"the built-in {reference}"


def examined(run: Run, reference: str, *judging: Any) -> Examination | None:
    """Against a formula or a built-in operator. None if there is none, or nothing has run."""
    if reference in (NONE, GOLDEN) or not (run.done and run.done.outputs):
        return None
    if (key := ("examined", reference, *judging)) not in run.memo:
        run.memo[key] = examine_run(run.done, goldens(run.done, parsed(reference)), *judging)
    found: Examination = run.memo[key]
    return found


def examination(scene: Scene[Any], *judging: Any) -> Examination | None:
    run, files, reference = scene.holder.run, scene.state.files, of_state(scene.state)
    if reference != GOLDEN or not (done := run.done) or not done.outputs:
        return examined(run, reference, *judging)
    given = {o: f for at, o in enumerate(run.plan.outputs) if (f := files.get(f"{GOLDEN}.{at}"))}
    if not given:
        return None
    own, tensors = scene.own_tensors(), scene.case.inputs
    if seeded := [name for name, t in tensors.items() if name not in own and not t.has_data]:
        raise CaseError(f"a golden needs the data that it was made from; give {', '.join(seeded)}")

    def make() -> Examination:
        golden = {o.name: file.reading(o.shape, o.dtype) for o, file in given.items()}
        actual = {o.name: Reading(done.outputs[o.name], o.dtype) for o in given}
        inputs = {name: done.inputs[name] for name in tensors}
        return examine_readings(run.plan, actual, inputs, golden, *judging)

    return scene.remembered("kernel.examined", (*given.values(), *judging), make, "Comparing")


def on_the_worst(scene: Scene[Any]) -> Scene[Any]:
    """On the chosen output and, until the user points, on its worst element."""
    names = [each.name for each in scene.plan.outputs if min(each.shape, default=1) > 0]
    judged = []
    with suppress(CaseError):
        found = examination(scene)
        judged = [each for each in found.report.outputs if each.location] if found else []
    worst = {each.output.name: each.worst[0].index for each in judged if each.worst}
    chosen = scene.state.options.get(source.OUTPUT)
    name = str(chosen) if chosen in names else next(iter(worst), scene.plan.output.name)
    return replace(scene, focused=scene.plan.focused(name), usual_at=worst.get(name, ()))


def field(scene: Scene[Any]) -> None:
    """The choice of reference. Files are for pages: in a notebook a check cell takes a golden."""

    def keep(reference: str) -> None:
        state = scene.state.with_option(REFERENCE, reference)
        files = {r: f for r, f in state.files.items() if not r.startswith(f"{GOLDEN}.")}
        scene.holder.keep(replace(state, files=files))

    def choose(name: str) -> None:
        start, x = name in built_in() and operator(name).starter, [*scene.case.inputs.values()]
        keys = start.keys(x[0]) if start and x else {}
        plain = {key: value for key, value in keys.items() if not isinstance(value, dict)}
        keep(f"{name} {form.settings_text(plain)}")

    def set_keys(typed: str) -> None:
        keep(f"{name} {form.settings_text(form.parse_settings(typed))}")

    name, _, keys = of_state(scene.state).partition(" ")
    options = {NONE: "Nothing"} | ({GOLDEN: "A golden file"} if scene.on_page else {})
    options |= {each: f"Built-in {each}" for each in built_in()}
    options |= {each: formula.words for each, formula in FORMULAS.items()}
    with layout.row():
        look = Field("select", "Compare the values with", options, width=230)
        fields.bound(scene, "reference", look, name if name in options else NONE, choose)
        if name in built_in() and (keys or "axis" in operator(name).case.model_fields):
            help = "The other keys of its case. Your kernel's inputs become its tensors, in order."
            look = Field("line", "Its keys", help=help, placeholder="axis=-1", width=230)
            fields.bound(scene, "reference.keys", look, keys, set_keys)


def _files(scene: Scene[Any]) -> None:
    def keep(role: str, upload: Upload | None) -> None:
        state = scene.state.with_option(REFERENCE, GOLDEN)
        scene.holder.keep(state.with_file(role, upload).pointing())

    roles = {
        f"{GOLDEN}.{at}": f"The golden of `{o.name}`" for at, o in enumerate(scene.plan.outputs)
    }
    roles |= {name: f"The input `{name}` that it was made from" for name in scene.case.inputs}
    files = scene.state.files
    with layout.details("The files", not roles.keys() <= files.keys()):
        for role, label in roles.items():
            picking.pick(scene, f"file.{role}", label, files.get(role), partial(keep, role))


def draw(scene: Scene[Any]) -> None:
    field(scene)
    if of_state(scene.state) == GOLDEN and scene.on_page:
        _files(scene)
    try:
        found = examination(scene)
    except CaseError:  # the verdict above says why
        return
    if found is None:
        text.aside(
            "The checks find broken rules. Only a reference can tell if the values are right."
        )
        return
    report, known = found.report, {finding.id for finding in scene.plan.findings}
    causes = () if known & {cause.id for cause in report.causes} else report.causes[:1]
    notes = report.notes if of_state(scene.state) == GOLDEN else ()
    text.callout(
        text.VERDICT_TONES[report.passed],
        report.detail,
        f"{report.headline}:",
        [("", note) for note in notes],
    )
    for cause in causes:  # unless the findings above already say it
        text.callout("note", f"{cause.message} {cause.advice}", f"{report.cause_label}:")
    if shown := findings.picture(scene, found.report, found):
        element(shown[0])
    if scene.on_page:
        fields.link(
            "pages/verify.py", Button("Every judge, and the worst elements", icon="fact_check")
        )


def element(scene: Scene[Any]) -> None:
    """The selected element's line, and the ways on from it."""
    plan, index = scene.plan, scene.selected
    name, site, owner = f"{plan.output.name}{list(index)}", plan.site(index), plan.owner(index)

    def follow() -> None:
        state = scene.state.pointing(at=index).with_option(source.OUTPUT, plan.output.name)
        scene.holder.keep(replace(state, view=source.WHY))

    with layout.row("center"):
        if site and owner:
            (core, iteration), line = owner, source.short(site)
            text.say(f"{name} is stored by core {core} in iteration {iteration}, at {line}.")
        else:
            text.say(f"Nothing stores {name}.")
        look = Button("Why is this value here?", icon="account_tree")
        fields.button(scene, "why", look, follow)
