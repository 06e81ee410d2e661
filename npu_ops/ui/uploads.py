"""The user's own tensors as a case's inputs: uploaded or pasted, and kept for this session."""

from typing import Any, NamedTuple

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import LAYOUTS
from npu_ops.files.stored import Stored
from npu_ops.files.tensors import SUFFIXES, Source, list_tensors, pasted, read_tensor
from npu_ops.ui import fields, text
from npu_ops.ui.scene import Scene


class Picked(NamedTuple):
    source: Source
    stored: Stored
    layout: str | None


def pick(key: str, label: str) -> Picked | None:
    """A file or pasted numbers; which tensor, if there are several; and a raw file's layout."""
    file = st.file_uploader(label, key=f"{key}.file", help=f"Reads {', '.join(SUFFIXES)}")
    typed = "" if file else st.text_area("Or paste numbers", key=f"{key}.text", height=68)
    if not file and not typed.strip():
        return None
    source = (file.name, file.getvalue()) if file else pasted(typed)
    try:
        found = list_tensors(source)
    except CaseError as error:
        text.problem(str(error))
        return None
    number: int | None = 0
    if len(found) > 1:
        labels = [stored.label for stored in found]
        options = range(len(found))
        number = st.selectbox("Which tensor?", options, None, labels.__getitem__, f"{key}.which")
    layout = st.selectbox("Layout", LAYOUTS, None, key=f"{key}.layout", placeholder="Row-major")
    return None if number is None else Picked(source, found[number], layout)


def own_tensors(scene: Scene[Any]) -> None:
    tensors, mine = scene.case.inputs, scene.own_tensors()
    if not tensors:
        text.say("This case has no inputs.")
        return

    def origin(name: str) -> str:
        inline = tensors[name].values is not None or tensors[name].bits is not None
        return "yours" if name in mine else "in the case" if inline else "seeded random"

    rows = [(name, t.dtype, list(t.shape), origin(name)) for name, t in tensors.items()]
    text.table(("Input", "Dtype", "Shape", "Values"), rows)
    name = st.radio("Input to replace", list(tensors), horizontal=True, key=scene.name("input"))
    picked = pick(scene.name(f"upload.{name}"), f"A file for {name}")
    with st.container(horizontal=True):
        key = scene.name("use")
        st.button("Use it", key, on_click=_use, args=(scene, name, picked), disabled=not picked)
        if mine:
            st.button(
                "Forget my tensors", scene.name("forget"), on_click=scene.get("tensors").clear
            )
    if problem := scene.get("upload.problem"):
        text.problem(problem)
        scene.set("upload.problem", "")


def _use(scene: Scene[Any], name: str, picked: Picked) -> None:
    """A file that states its own shape and dtype moves the case to them."""
    tensor, stored = scene.case.inputs[name], picked.stored
    attempts = [(tensor.shape, tensor.dtype)]
    if stored.shape is not None and stored.dtype and not (picked.layout or stored.layout):
        attempts = [(stored.shape, tensor.dtype), (stored.shape, stored.dtype)]
    for shape, dtype in attempts:
        try:
            array = read_tensor(picked.source, shape, dtype, key=stored.key, layout=picked.layout)
            if (shape, dtype) != (tensor.shape, tensor.dtype):
                scene.change(fields.retyped(scene, name, shape=shape, dtype=dtype))
        except CaseError as error:
            scene.set("upload.problem", str(error))
        else:
            scene.get("tensors")[name] = array
            scene.set("upload.problem", "")
            return
