"""The call's tensors, dtypes and attributes, as the OpDef or the kernel's parameters name them."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from npu_ops.ascendc.definition import AttributeDef, Definition, TensorDef
from npu_ops.core.case import Tensor
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import parse_ints, parse_value
from npu_ops.views import fields, layout
from npu_ops.views.kernel.editing import definition_of, form_of, members
from npu_ops.views.scene import Scene

_SETTING = re.compile(r"\s*([\w.]+)\s*=\s*(\[[^]]*\]|\{[^}]*\}|\"[^\"]*\"|[^,;\s]+)\s*[,;]?")
SHAPE_HELP = f"{fields.SHAPE_HELP} Later tensors of the same shape change with it."


def draw(scene: Scene[Any]) -> None:
    """While the source has no definition, the case's own tensors and attributes stand for one."""
    case = scene.case
    definition = definition_of(case)
    alone = form_of(case) != "operator" if definition else bool(case.outputs and case.tiling)
    if definition is None or alone:
        inputs, outputs = (tuple(map(TensorDef, side)) for side in (case.inputs, case.outputs))
        definition = Definition("", inputs, outputs, tuple(map(AttributeDef, case.attrs)))
    with layout.row():
        for each in definition.inputs:
            _shape(scene, "inputs", each)
        for each in definition.outputs:
            if members(each, case.outputs):
                _shape(scene, "outputs", each)
        if case.inputs or case.outputs:
            _dtypes(scene, definition)
        for attribute in definition.attributes:
            with layout.box(110):
                _attribute(scene, attribute)
        if alone and case.tiling:
            with layout.box(300):
                settings(scene, "tiling", "Tiling", "`block_dim` and the tiling struct's fields.")


def is_short(case: Any) -> bool:
    """Whether it fits over the editor: one shape, a dtype and little else."""
    return len(case.inputs) + len(case.outputs) + len(case.attrs) + bool(case.tiling) <= 1


def _label(name: str) -> str:
    return f"`{name.replace('`', '')}`"


def _shape(scene: Scene[Any], side: str, declared: TensorDef) -> None:
    """A dynamic tensor takes several shapes, with semicolons between."""

    def read(typed: str) -> fields.Changes:
        case = scene.case
        sides = {"inputs": dict(case.inputs), "outputs": dict(case.outputs)}
        old = [sides[side][name] for name in members(declared, sides[side])]
        parts = [part for part in typed.split(";") if part.strip()]
        if len(parts) > 1 and not declared.dynamic:
            raise CaseError("type one shape, such as 8, 2048")
        if not parts and not declared.optional:
            raise CaseError("type a shape, such as 8, 2048")
        dtype = old[0].dtype if old else _dtype_for(case, declared)
        new = {
            f"{declared.name}{at if declared.dynamic else ''}": Tensor(shape=shape, dtype=dtype)
            for at, shape in enumerate(map(parse_ints, parts))
        }
        if len(old) == len(new) == 1:
            order = [(key, name) for key, tensors in sides.items() for name in tensors]
            (name, tensor), *_ = new.items()
            for key, other in order[order.index((side, name)) :]:
                if sides[key][other].shape == old[0].shape:
                    sides[key][other] = Tensor(shape=tensor.shape, dtype=sides[key][other].dtype)
            return {key: tensors for key, tensors in sides.items() if tensors}
        gone = members(declared, sides[side])
        return {side: {k: v for k, v in sides[side].items() if k not in gone} | new}

    tensors = getattr(scene.case, side)
    shapes = (tensors[name].shape for name in members(declared, tensors))
    shown = "; ".join(fields.ints_text(shape) or "[]" for shape in shapes)
    label, hint = f"Shape of {_label(declared.name)}", "absent" if declared.optional else None
    help = "One shape for each tensor, with `;` between." if declared.dynamic else SHAPE_HELP
    with layout.box(max(135, 100 + 8 * len(declared.name), 30 + 8 * len(shown))):
        fields.typed(scene, f"{side}.{declared.name}", label, shown, read, help, hint)


def _dtype_for(case: Any, declared: TensorDef) -> str:
    definition, dtypes = definition_of(case), {n: t.dtype for n, t in case.inputs.items()}
    matching = definition.matching(dtypes) if definition else []
    return matching[0][1].get(declared.name, "float16") if matching else "float16"


def _dtypes(scene: Scene[Any], definition: Definition) -> None:
    """One of the OpDef's combinations. Without any, tensors of one dtype change together."""
    declared = definition.inputs + definition.outputs
    tensors = {**scene.case.outputs, **scene.case.inputs}
    owners = {name: each.name for each in declared for name in members(each, tensors)}

    def retyped(dtype_of: Callable[[str, Tensor], str]) -> fields.Changes:
        sides = {"inputs": scene.case.inputs, "outputs": scene.case.outputs}
        return {
            key: {
                name: t
                if (dtype := dtype_of(name, t)) == t.dtype
                else Tensor(shape=t.shape, dtype=dtype)
                for name, t in side.items()
            }
            for key, side in sides.items()
            if side
        }

    def words(choice: Mapping[str, str]) -> str:
        dtypes = [choice[name] for name in dict.fromkeys(owners.values()) if name in choice]
        return ", ".join(dtypes if len(set(dtypes)) > 1 else dtypes[:1])

    if definition.combinations[0]:
        choices = {words(choice): choice for choice in reversed(definition.combinations)}
        shown = words({owner: tensors[name].dtype for name, owner in owners.items()})

        def read(chosen: str) -> fields.Changes:
            return retyped(lambda name, t: choices.get(chosen, {}).get(owners[name], t.dtype))

        with layout.box(min(70 + 8 * max(map(len, choices)), 320)):
            help = "The combinations that the OpDef declares."
            fields.choice(scene, "dtypes", "Dtype", list(choices)[::-1], shown, read, help)
        return

    def read_one(old: str, new: str) -> fields.Changes:
        return retyped(lambda _, t: new if t.dtype == old else t.dtype)

    firsts = {tensors[name].dtype: name for name in reversed(owners)}
    for dtype, name in reversed(firsts.items()):
        label = f"Dtype of {_label(name)}" if len(firsts) > 1 else "Dtype"
        with layout.box(130):
            fields.choice(
                scene, f"dtype.{name}", label, list(BITS), dtype, partial(read_one, dtype)
            )


def _attribute(scene: Scene[Any], declared: AttributeDef) -> None:
    name, attrs = declared.name, scene.case.attrs

    def read(typed: str) -> fields.Changes:
        others = {key: value for key, value in scene.case.attrs.items() if key != name}
        value = typed if declared.kind == "string" else parse_value(typed.strip())
        if declared.kind.startswith("list") and not isinstance(value, list):
            value = [value]
        return {"attrs": others | ({name: value} if typed.strip() else {})}

    shown = _text(attrs[name]) if name in attrs else ""
    usual = None if declared.default is None else _text(declared.default)
    fields.typed(scene, f"attr.{name}", _label(name), shown, read, None, usual)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def settings_text(values: Mapping[str, Any] | None) -> str:
    return ", ".join(f"{name}={json.dumps(value)}" for name, value in (values or {}).items())


def parse_settings(typed: str) -> dict[str, Any]:
    """Such as "block_dim=8, tile=256"."""
    if _SETTING.sub("", typed).strip():
        raise CaseError("type name=value pairs with commas between, and a list as [1, 2]")
    return {name: parse_value(value) for name, value in _SETTING.findall(typed)}


def settings(scene: Scene[Any], key: str, label: str, help: str, hint: str | None = None) -> None:
    shown = settings_text(getattr(scene.case, key))
    read = lambda typed: {key: parse_settings(typed) or None}  # noqa: E731
    fields.typed(scene, f"settings.{label}", label, shown, read, help, hint)
