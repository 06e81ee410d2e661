"""Changing the source. The case's tensors and attributes follow what it then declares."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from npu_ops import ascendc
from npu_ops.ascendc.case import SourceCase
from npu_ops.ascendc.definition import Definition, TensorDef
from npu_ops.ascendc.examples import example_with
from npu_ops.ascendc.project import project_of
from npu_ops.core.case import Tensor
from npu_ops.core.errors import CaseError
from npu_ops.views import approval
from npu_ops.views.runs import SOURCE
from npu_ops.views.scene import Scene
from npu_ops.views.state import State

SET_ASIDE = "source.set_aside"
USUAL = Tensor(shape=(8, 2048), dtype="float16")
BLANKS = {"int": 1, "float": 1.0, "bool": False, "string": ""}  # and a list's is [1]


def definition_of(case: SourceCase) -> Definition | None:
    """None while the source is unapproved, or its host code does not compile."""
    if approval.is_approved(case.files, case.defines):
        with suppress(CaseError):
            return ascendc.describe(case.files, case.kernel, case.defines)  # type: ignore[no-any-return]
    return None


def form_of(case: SourceCase) -> str:
    """Only for source that has a definition."""
    return project_of(case.files, case.defines).form


def change_source(scene: Scene[Any], changes: Mapping[str, Any]) -> None:
    """Typing in source that still waits for its click does not stand for that click."""
    old: Any = scene.state.case
    new = old.replace(**changes)
    if approval.is_approved(old.files, old.defines):
        approval.approve(new.files, new.defines)
    scene.load(fitted(new))


def open_source(scene: Scene[Any], files: Mapping[str, str]) -> None:
    """The user's own files, in place of the source and of all that was chosen for it."""
    old: Any = scene.state.case
    case = SourceCase.parse({"op": SOURCE, "files": files})
    case = case.replace(soc=old.soc) if "soc" in old.model_fields_set else case
    approval.approve(case.files, case.defines)
    if files.keys() == old.files.keys() and not old.defines:  # an edited copy keeps its call
        replace_source(scene, scene.state.with_case(fitted(old.replace(files=files))))
    else:
        replace_source(scene, State(fitted(case), scene.state.view))


def replace_source(scene: Scene[Any], state: State) -> None:
    """Source that is not just an example's is set aside, so that no click can lose it."""
    old: Any = scene.state.case
    if not example_with(old.files):
        scene.memory[SET_ASIDE] = scene.state
    scene.memory["loads"] = scene.memory.get("loads", 0) + 1
    scene.holder.keep(state)


def fitted(case: SourceCase) -> SourceCase:
    """The case with the tensors and attributes that its source declares, and no others."""
    definition = definition_of(case)
    if definition is None or (form := form_of(case)) == "program":
        return case
    have = {**case.outputs, **case.inputs}
    if form == "kernel":
        names = [each.name for each in definition.inputs + definition.outputs]
        if set(names) == set(have):
            return case
        case = case.replace(tiling={"block_dim": 1} | dict(case.tiling or {}))
    first = next(iter(case.inputs.values()), USUAL)
    dtypes = {name: tensor.dtype for name, tensor in have.items()}
    fitting = [each for _, each in definition.matching(dtypes) if each in definition.combinations]
    choice = max(fitting or definition.combinations, key=lambda c: first.dtype in c.values())

    def side(declared: tuple[TensorDef, ...], needed: bool) -> dict[str, Tensor]:
        found = {}
        for each in declared:
            names = members(each, have)
            if not names and needed and not each.optional:
                names = [each.name + "0" * each.dynamic]
            for name in names:
                old = have.get(name, Tensor(shape=first.shape, dtype=first.dtype))
                dtype = choice.get(each.name, old.dtype)
                found[name] = old if dtype == old.dtype else Tensor(shape=old.shape, dtype=dtype)
        return found

    project = project_of(case.files, case.defines)
    infers = form == "operator" and project.having(r"InferShape\s*\(", project.units)
    attrs = {
        each.name: case.attrs.get(each.name, BLANKS.get(each.kind, [1]))
        for each in definition.attributes
        if each.name in case.attrs or (each.default is None and not each.optional)
    }
    new = {
        "inputs": side(definition.inputs, True),
        "outputs": side(definition.outputs, not infers),
        "attrs": attrs,
    }
    return case.replace(**{key: value for key, value in new.items() if value != getattr(case, key)})


def members(declared: TensorDef, tensors: Mapping[str, Tensor]) -> list[str]:
    """The case's names for one declared tensor: x or, for a dynamic one, x0, x1 and so on."""
    if not declared.dynamic:
        return [declared.name] * (declared.name in tensors)
    numbered = (f"{declared.name}{number}" for number in range(len(tensors)))
    return [name for name in numbered if name in tensors]
