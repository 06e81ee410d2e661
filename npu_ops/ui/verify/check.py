"""The user's output beside its golden; until one is given, an injected fault."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import streamlit as st

from npu_ops.core.arrays import Array, Inputs
from npu_ops.core.decisions import Output
from npu_ops.core.errors import CaseError, Refused
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.tensors import Reading, read_elements, read_tensor
from npu_ops.ui import answer, text
from npu_ops.ui.scene import Scene
from npu_ops.ui.uploads import Picked, pick
from npu_ops.ui.verify import findings
from npu_ops.verification.from_files import examine_readings
from npu_ops.verification.injecting import inject, injections
from npu_ops.verification.judges import JUDGES, own_tolerance
from npu_ops.verification.verifying import Examination, examine

PYTHON = """from npu_ops.files.tensors import read_tensor

inputs = {
    name: read_tensor(f"input/input_{name}.bin", tensor.shape, tensor.dtype)
    for name, tensor in plan.case.inputs.items()
}
actual = read_tensor("output/output.bin", *plan.output[1:])
print(npu_ops.verify(case, [actual], inputs, judge=judge, rtol=rtol, atol=atol))"""

Result = TypeVar("Result")


class Judging(NamedTuple):
    judge: str
    rtol: float | None
    atol: float | None


def draw(scene: Scene[Any]) -> None:
    controls, results = st.columns([1, 2.5], gap="medium")
    first, *others = scene.plan.outputs
    with controls:
        _case_button(scene, "1. Describe your kernel", "describe")
        # Files are kept by position, so that they outlast a change of operator.
        actual = [_kept(scene, "actual.0", f"2. Its output {first.name}")]
        for at, output in enumerate(others, 1):
            with st.expander(f"Its output {output.name} too"):
                actual.append(_kept(scene, f"actual.{at}", f"Your {output.name}"))
        given = _inputs(scene, expanded=bool(actual[0]))
        label = "Or your golden" if given else "3. Your golden"
        with st.expander(label, expanded=not given):
            names = [output.name for output in scene.plan.outputs]
            golden = [
                _kept(scene, f"golden.{at}", f"The golden of {name}")
                for at, name in enumerate(names)
            ]
        judging = _judging(scene)
    scene.set("verify.shown", None)
    scene.drew(**judging._asdict())
    with results:
        try:
            mine = scene.own_tensors() | _read_inputs(scene, given)
            scene = replace(scene, given=lambda: mine)
            shown = _own(scene, actual, golden, judging) if actual[0] else _injected(scene, judging)
        except (CaseError, Refused) as error:
            text.callout("error", f"{getattr(error, 'message', error)}.", "Nothing was judged:")
            text.say(f"The case is {answer.describe(scene.case)}. Is that your kernel?")
            _case_button(scene, "Set its operator, shapes and dtype", "mend")
            return
        if shown is None:
            return
        scene.set("verify.shown", shown)  # for "Add to notebook"
        # The element's arithmetic must show the data that was judged.
        seen = replace(scene, given=lambda: shown.inputs or {})
        findings.verdict(shown.report)
        if shown.report.passed is None:
            return
        chosen = findings.picture(seen, shown.report, shown.outputs)
    findings.details(seen, shown.report, chosen, knows_inputs=bool(shown.inputs))


def _kept(scene: Scene[Any], name: str, label: str) -> Picked | None:
    """A file outlives its uploader, which Streamlit empties on a visit to another page or tab."""
    key, files = scene.name(f"verify.{name}"), _files(scene)
    if name in files and f"{key}.file" not in st.session_state:
        text.say(f"{label}: {files[name].source[0]}")  # type: ignore[index]
        st.button("Remove", f"{key}.remove", on_click=files.__delitem__, args=(name,))
        return files[name]
    files.pop(name, None)
    if picked := pick(key, label):
        files[name] = picked
    return picked


def _files(scene: Scene[Any]) -> dict[str, Picked]:
    files: dict[str, Picked] = st.session_state.setdefault(scene.name("verify.files"), {})
    return files


def _case_button(scene: Scene[Any], label: str, name: str) -> None:
    """Opens the page's form, which lies outside the part that a click here redraws."""
    help = "Its operator, shapes and dtype, and its tiling if you know it."
    key, opened = scene.name(f"verify.{name}"), ("form", True)
    if st.button(label, key, help, scene.set, opened, icon=":material/edit:"):
        st.rerun()


def _inputs(scene: Scene[Any], expanded: bool) -> dict[str, Picked | None]:
    if not scene.case.inputs:
        return {}
    with st.expander("3. The inputs that it ran on", expanded):
        text.aside("With them we compute the golden, and try the operator's own faults.")
        mine = scene.own_tensors()
        labels = {n: f"Input {n}" + ", given already" * (n in mine) for n in scene.case.inputs}
        return {name: _kept(scene, f"input.{name}", label) for name, label in labels.items()}


def _read_inputs(scene: Scene[Any], given: Mapping[str, Picked | None]) -> dict[str, Array]:
    """Read against the case as it is now, so that files and shapes may come in any order."""
    files = {name: picked for name, picked in given.items() if picked}

    def read(name: str) -> Array:
        (source, stored, layout), tensor = files[name], scene.case.inputs[name]
        return read_tensor(source, tensor.shape, tensor.dtype, key=stored.key, layout=layout)

    key = tuple((name, each.source, each.stored.key, each.layout) for name, each in files.items())
    return _remembered(scene, "inputs", key, {}, lambda: {name: read(name) for name in files})


def _judging(scene: Scene[Any]) -> Judging:
    key = scene.name("verify.judge")
    judge = st.selectbox("Judge", list(JUDGES), format_func=JUDGES.__getitem__, key=key)
    if judge not in ("default", "verify_result"):
        return Judging(judge, None, None)
    typed = [
        column.text_input(name, key=f"{key}.{name}", placeholder="the judge's").strip()
        for column, name in zip(st.columns(2), ("rtol", "atol"), strict=True)
    ]
    try:
        rtol, atol = (float(each) if each else None for each in typed)
        own_tolerance(judge, rtol, atol)
    except ValueError:
        text.problem("Type a number of at least 0, such as 1e-3. The judge's own are used.")
        return Judging(judge, None, None)
    return Judging(judge, rtol, atol)


def _remembered(
    scene: Scene[Any], name: str, key: tuple[Any, ...], inputs: Inputs, make: Callable[[], Result]
) -> Result:
    """The last result, so that a click costs the same at any size. It keeps its inputs alive."""
    key = (scene.plan, *key, *map(id, inputs.values()))
    last = scene.get(f"verify.{name}")
    if last is None or last[0] != key:
        with st.spinner("Comparing, and trying faults"):
            scene.set(f"verify.{name}", last := (key, make(), inputs))
    result: Result = last[1]
    return result


def _examined(
    scene: Scene[Any], key: tuple[Any, ...], inputs: Inputs, make: Callable[[], Examination]
) -> Examination:
    def fresh() -> Examination:
        found = make()
        findings.point_at_worst(scene, found.report)
        return found

    return _remembered(scene, "examined", key, inputs, fresh)


def _own(
    scene: Scene[Any], actual: list[Picked | None], golden: list[Picked | None], judging: Judging
) -> Examination | None:
    def read(picked: Picked, output: Output) -> Reading:
        source, stored, layout = picked
        return read_elements(source, output.shape, output.dtype, key=stored.key, layout=layout)

    def readings(side: list[Picked | None]) -> list[Reading]:
        leading = side[: side.index(None)] if None in side else side
        return [read(p, output) for p, output in zip(leading, scene.plan.outputs) if p]  # noqa: B905

    def make() -> Examination:
        return examine_readings(scene.plan, readings(actual), mine, readings(golden), *judging)

    if golden[0] is None and any(golden):
        raise CaseError(f"give the golden of {scene.plan.output.name} too")
    mine = scene.own_tensors()
    if not golden[0] and scene.inputs(whole=True) is None:
        return None
    files = [each and (each.source, each.stored.key, each.layout) for each in actual + golden]
    return _examined(scene, (*files, judging), mine, make)


def _injected(scene: Scene[Any], judging: Judging) -> Examination | None:
    if (inputs := scene.inputs(whole=True)) is None:
        return None
    plan, mine = scene.plan, scene.own_tensors()
    faults: Mapping[str, str] = _remembered(
        scene, "faults", (), mine, lambda: {m: f.id for m, f in injections(plan, inputs).items()}
    )
    message = st.selectbox(
        "No output given yet, so here is one with a fault injected. Try another:",
        list(faults),
        format_func=lambda message: f"{faults[message]}: {message}",
        key=scene.name("verify.fault"),
    )
    if message is None:
        text.callout("note", "No fault that we can inject suits this case.")
        return None
    made = _remembered(scene, "injected", (message,), mine, lambda: inject(plan, mine, message))
    if made.data != "random":
        shown = f"Random data hides it, so this data is used. {DATA_KINDS.get(made.data)}."
        text.aside(shown if made.data else "With this shape and data, the fault changes nothing.")
    golden = None if made.inputs else made.golden
    return _examined(
        scene,
        (message, judging),
        mine,
        lambda: examine(plan, made.actual, made.inputs, golden, *judging),
    )
