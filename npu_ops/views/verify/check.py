"""The user's output beside its golden; until one is given, an injected fault."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from npu_ops.core.errors import CaseError, Refused
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.tensors import Reading
from npu_ops.verification import JUDGES, Examination, examine, examine_readings
from npu_ops.verification.injecting import current_key, inject, injections
from npu_ops.verification.judges import own_tolerance
from npu_ops.views import answer, fields, layout, picking, text
from npu_ops.views.scene import Scene
from npu_ops.views.state import JUDGING
from npu_ops.views.surface import Button, Field
from npu_ops.views.uploads import Upload
from npu_ops.views.verify import findings

JUDGE = Field("select", "Judge", JUDGES)
TOLERANCES = ("rtol", "atol")
WAIT = "Comparing, and trying faults"


class Judging(NamedTuple):
    judge: str
    rtol: float | None = None
    atol: float | None = None


def draw(scene: Scene[Any]) -> None:
    controls, results = layout.columns([1, 2.5], wide_gap=True)
    with controls:
        _case_button(scene, "1. Describe your kernel", "describe")
        if scene.case.has_source:
            from npu_ops.views.kernel import reference

            reference.field(scene)
        _files(scene)
        _judging_fields(scene)
    with results:
        try:
            found = examination(scene)
        except (CaseError, Refused) as error:
            text.callout("warning", f"{getattr(error, 'message', error)}.", "No verdict:")
            text.say(f"The case is {answer.describe(scene.case)}. Is that your kernel?")
            _case_button(scene, "Set its operator, shapes and dtype", "mend")
            return
        if found is None:
            return
        findings.verdict(found.report)
        shown = findings.picture(scene, found.report, found)
    if shown:
        findings.details(*shown, found.report)


def draw_examination(scene: Scene[Any], found: Examination, editing: bool = False) -> None:
    """For a notebook's check, whose detail is an option."""
    scene = replace(scene, group=JUDGING)
    detailed = scene.option("details", False)
    findings.verdict(found.report)
    if not (detailed or any(each.location for each in found.report.outputs)):
        return
    shown = findings.picture(scene, found.report, found)
    if editing:
        fields.switch(scene, "details", "Where, the worst, and each judge")
    if shown and detailed:
        findings.details(*shown, found.report)


def draw_arrays(
    scene: Scene[Any], actual: Sequence[ArrayLike], golden: Sequence[ArrayLike]
) -> None:
    judging = _judging(replace(scene, group=JUDGING))
    found = examine(scene.plan, actual, scene.holder.given(), golden or None, *judging)
    draw_examination(scene, found)


def examination(scene: Scene[Any]) -> Examination | None:
    """Of the state's files or, with no output among them, of an injected fault."""
    for name, fitted in scene.uploaded().items():
        if fitted.array is None:
            raise CaseError(f"the input {name} cannot be read: {fitted.remark}")
    actual, golden = _side(scene, "actual"), _side(scene, "golden")
    if actual:
        return _own(scene, actual, golden)
    if scene.case.has_source:
        return _of_source(scene)
    if golden:
        raise CaseError("there is a golden, but no output to judge by it")
    return _injected(scene)


def _of_source(scene: Scene[Any]) -> Examination:
    """A user's source makes its own output."""
    from npu_ops.views.kernel import reference

    if (found := reference.examination(scene, *_judging(scene))) is None:
        raise CaseError("give your golden, or choose what to compare the kernel's values with")
    return found


def _side(scene: Scene[Any], side: str) -> list[Upload]:
    """Files are kept by position, so that they outlast a change of operator."""
    files = [scene.state.files.get(f"{side}.{at}") for at in range(len(scene.plan.outputs))]
    given = [file for file in files if file]
    if files[: len(given)] != given:
        missing = scene.plan.outputs[files.index(None)].name
        raise CaseError(f"give the {side} {missing} too, since it comes first")
    return given


def _files(scene: Scene[Any]) -> None:
    (first, *others), files, inputs = scene.plan.outputs, scene.state.files, scene.case.inputs
    is_source = scene.case.has_source
    _file(scene, "actual.0", f"2. Its output {first.name}" + ", if from a device" * is_source)
    for at, output in enumerate(others, 1):
        label, role = f"Its output {output.name} too", f"actual.{at}"
        pick = partial(_file, scene, role, f"Your {output.name}")
        layout.fold(scene, f"output_{at}", label, pick, role in files)
    if inputs:
        label = "3. The inputs that it ran on"
        layout.fold(scene, "inputs", label, partial(_inputs, scene), bool(files))
    label = "Your golden" if is_source else "Or your golden" if inputs else "3. Your golden"
    is_wanted = not inputs or "golden.0" in files
    layout.fold(scene, "goldens", label, partial(_goldens, scene), is_wanted)


def _inputs(scene: Scene[Any]) -> None:
    text.aside(
        "Your source runs on them, so give those that your golden was made from."
        if scene.case.has_source
        else "With them we compute the golden, and try the operator's own faults."
    )
    for name in scene.case.inputs:
        _file(scene, name, f"Input {name}")


def _goldens(scene: Scene[Any]) -> None:
    for at, output in enumerate(scene.plan.outputs):
        _file(scene, f"golden.{at}", f"The golden of {output.name}")


def _file(scene: Scene[Any], role: str, label: str) -> None:
    def keep(upload: Upload | None) -> None:
        scene.holder.keep(scene.state.with_file(role, upload).pointing())

    picking.pick(scene, f"file.{role}", label, scene.state.files.get(role), keep)


def _case_button(scene: Scene[Any], label: str, name: str) -> None:
    look = Button(label, "Its operator, shapes and dtype, and its tiling if you know it.", "edit")
    fields.button(scene, name, look, partial(scene.memory.update, form_is_open=True))


def _judging(scene: Scene[Any]) -> Judging:
    judge = fields.value(scene, "judge", JUDGE, "default")
    given = [scene.state.options.get(f"{JUDGING}.{name}") for name in TOLERANCES]
    rtol, atol = (each if isinstance(each, int | float) else None for each in given)
    with suppress(ValueError):  # not every judge takes tolerances
        own_tolerance(judge, rtol, atol)
        return Judging(judge, rtol, atol)
    return Judging(judge)


def _judging_fields(scene: Scene[Any]) -> None:
    def accept(name: str, typed: str) -> None:
        try:
            number = float(typed) if typed.strip() else None
            own_tolerance("default", number, number)
        except ValueError:
            raise CaseError("type a number of at least 0, such as 1e-3") from None
        scene.set(**{name: number})

    judge, *numbers = _judging(scene)
    fields.option(scene, "judge", JUDGE, "default")
    if judge not in ("default", "verify_result"):
        return
    for column, name, number in zip(layout.columns(2), TOLERANCES, numbers, strict=True):
        with column:
            field, shown = (
                Field("line", name, placeholder="the judge's"),
                "" if number is None else str(number),
            )
            fields.bound(scene, name, field, shown, partial(accept, name))


def _own(scene: Scene[Any], actual: list[Upload], golden: list[Upload]) -> Examination | None:
    plan, judging = scene.plan, _judging(scene)

    def readings(side: list[Upload]) -> list[Reading]:
        pairs = zip(side, plan.outputs, strict=False)
        return [file.reading(output.shape, output.dtype) for file, output in pairs]

    def make() -> Examination:
        # As readings, printed inputs keep their last digits.
        files = {n: scene.state.files[n] for n, fit in scene.uploaded().items() if not fit.remark}
        tensors = plan.case.inputs
        read = {n: file.reading(tensors[n].shape, tensors[n].dtype) for n, file in files.items()}
        inputs = scene.own_tensors() | read
        return examine_readings(plan, readings(actual), inputs, readings(golden), *judging)

    if not golden and scene.inputs(whole=True) is None:
        return None
    return scene.remembered("examined", (*actual, None, *golden, judging), make, WAIT)


def _injected(scene: Scene[Any]) -> Examination | None:
    if (inputs := scene.inputs(whole=True)) is None:
        return None
    plan, mine, judging = scene.plan, scene.own_tensors(), _judging(scene)

    def choose(key: str) -> None:
        scene.holder.keep(scene.state.with_option(f"{JUDGING}.fault", key).pointing())

    faults = scene.remembered("faults", None, partial(injections, plan, inputs), WAIT)
    if not faults:
        text.callout("note", "No fault that we can inject suits this case.")
        return None
    label = "No output given yet, so here is one with a fault injected. Try another:"
    field = Field("select", label, {key: f"{f.id}: {f.message}" for key, f in faults.items()})
    key = current_key(scene.option("fault", ""), faults)
    key = key if key in faults else next(iter(faults))
    fields.bound(scene, "fault", field, key, choose)
    made = scene.remembered("injected", key, partial(inject, plan, mine, key), WAIT)
    golden = None if made.inputs else made.golden
    judge = partial(examine, plan, made.actual, made.inputs, golden, *judging)
    found = scene.remembered("examined", (key, judging), judge, WAIT)
    if made.data != "random":
        scene.memory["shows_values"] = False  # this says whose they are
        shown = f"Random data hides it, so this data is used. {DATA_KINDS.get(made.data)}."
        text.aside(shown if made.data else "With this shape and data, the fault changes nothing.")
    return found
