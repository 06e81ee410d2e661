"""Widgets that show a value of the scene and hand an edit back.

The scene is the only truth: a preset, a link or a fix moves every widget. Text that cannot be
read stays as typed, with the reason under it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import parse_ints
from npu_ops.ui import text
from npu_ops.ui.glossary import tip
from npu_ops.ui.scene import Scene

Changes = Mapping[str, Any]


def bound(
    scene: Scene[Any],
    name: str,
    widget: Callable[..., Any],
    shown: Any,
    accept: Callable[[Any], object],
) -> None:
    """Draw `widget` with the value `shown`, and pass an edit to `accept`, which may refuse."""
    state, key = st.session_state, scene.name(f"field.{name}")
    synced = (shown, scene.get("loads", 0))
    if key not in state or state.get(f"{key}.synced") != synced or f"{key}.problem" not in state:
        state[key], state[f"{key}.synced"] = shown, synced
        state.pop(f"{key}.problem", None)

    def edited() -> None:
        try:
            accept(state[key])
            state.pop(f"{key}.problem", None)
        except CaseError as error:
            state[f"{key}.problem"] = str(error)

    widget(key=key, on_change=edited)
    if problem := state.get(f"{key}.problem"):
        text.problem(problem)


def start_over(scene: Scene[Any], case: Any) -> None:
    """Load a whole case, dropping half-typed fields and what was selected in the old one."""
    scene.set("loads", scene.get("loads", 0) + 1)
    scene.set("at", ())
    scene.set("place", (0, 0))
    scene.load(case)


def typed(
    scene: Scene[Any],
    name: str,
    label: str,
    shown: str,
    read: Callable[[str], Changes],
    help: str | None = None,
    placeholder: str | None = None,
) -> None:
    """A line of text that `read` turns into changes to the case."""
    widget = partial(st.text_input, label, help=help or tip(label), placeholder=placeholder)
    bound(scene, name, widget, shown, lambda value: scene.change(read(value)))


def choice(
    scene: Scene[Any],
    name: str,
    label: str,
    options: Sequence[Any] | Mapping[Any, str],
    shown: Any,
    read: Callable[[Any], Changes] | None = None,
    help: str | None = None,
) -> None:
    """One of `options`, labelled if a mapping. By default it sets the case's key `name`."""
    labels = options if isinstance(options, Mapping) else {}
    widget = partial(
        st.selectbox,
        label,
        list(options) if shown in options else [shown, *options],
        format_func=lambda option: labels.get(option, str(option)),
        help=help or tip(label),
    )
    bound(scene, name, widget, shown, lambda v: scene.change(read(v) if read else {name: v}))


def pills(
    scene: Scene[Any], name: str, label: str, options: Sequence[Any] | Mapping[Any, str]
) -> Any:
    """One of a few ways to look at the case, kept as the scene's `name`; at first the first."""
    labels = options if isinstance(options, Mapping) else {option: option for option in options}
    shown = scene.get(name) if scene.get(name) in labels else next(iter(labels))
    widget = partial(
        st.segmented_control, label, list(labels), format_func=labels.__getitem__, required=True
    )
    bound(scene, name, widget, shown, partial(scene.set, name))
    return shown


def toggle(scene: Scene[Any], name: str, label: str, help: str | None = None) -> None:
    widget = partial(st.toggle, label, help=help or tip(label))
    bound(scene, name, widget, bool(getattr(scene.case, name)), lambda v: scene.change({name: v}))


def ints_text(value: int | Sequence[int | None] | None) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    return ", ".join(map(str, value))


def one_int(typed_text: str) -> int:
    numbers = parse_ints(typed_text)
    if len(numbers) != 1:
        raise CaseError("type one whole number")
    return numbers[0]


def integer(scene: Scene[Any], name: str, label: str, help: str | None = None) -> None:
    shown = ints_text(getattr(scene.case, name))
    typed(scene, name, label, shown, lambda value: {name: one_int(value)}, help)


def ints(
    scene: Scene[Any], name: str, label: str, help: str | None = None, bare: bool = False
) -> None:
    """A list of integers. With `bare`, a single one stands for every axis."""

    def read(value: str) -> Changes:
        numbers = parse_ints(value)
        return {name: numbers[0] if bare and len(numbers) == 1 else numbers}

    typed(scene, name, label, ints_text(getattr(scene.case, name)), read, help)


def retyped(scene: Scene[Any], tensor: str, **changes: Any) -> Changes:
    """A tensor with another shape or dtype. Inline data belongs to the old one and is left out."""
    old = getattr(scene.case, tensor)
    return {tensor: {"shape": old.shape, "dtype": old.dtype} | changes}


def shape(
    scene: Scene[Any], tensor: str, label: str, help: str | None = None, twin: str = ""
) -> None:
    """The tensor named `twin` follows, for as long as the two have one shape."""
    shown = ints_text(getattr(scene.case, tensor).shape)
    help = help or "As you like: `2,64,8`, `[2, 64, 8]`, `2x64x8` or `torch.Size([2, 64, 8])`."

    def read(value: str) -> Changes:
        inputs, new = scene.case.inputs, parse_ints(value)
        follows = twin in inputs and inputs[twin].shape == inputs[tensor].shape
        names = [tensor, *[twin] * follows]
        return {name: retyped(scene, name, shape=new)[name] for name in names}

    typed(scene, f"{tensor}.shape", label, shown, read, help)


def dtype(
    scene: Scene[Any], *tensors: str, label: str = "Dtype", options: Sequence[str] = tuple(BITS)
) -> None:
    """One dtype for all of `tensors`."""

    def read(value: str) -> Changes:
        return {name: retyped(scene, name, dtype=value)[name] for name in tensors}

    shown = getattr(scene.case, tensors[0]).dtype
    choice(scene, f"{tensors[0]}.dtype", label, options, shown, read)


def chip(scene: Scene[Any]) -> None:
    soc = scene.case.soc
    labels = {name: name.removeprefix("Ascend") for name in (soc.name, *CHIPS)}
    choice(scene, "soc", "Chip", dict(sorted(labels.items())), soc.name)


def entry(scene: Scene[Any]) -> None:
    options = {"operator": "operator", "aclnn": "aclnn (PyTorch)"}
    help = "Where the call enters the stack. PyTorch calls aclnn, which may pick another kernel."
    choice(scene, "entry", "Entry", options, scene.case.entry, help=help)
