"""Every way to change a scene's case: its form, presets, JSON, chip figures and own tensors."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from npu_ops.core.case import Tensor
from npu_ops.core.chips import FIGURES
from npu_ops.files.cases import parse_case_text
from npu_ops.files.platform import read_platform
from npu_ops.files.typed import decode
from npu_ops.views import fields, layout, picking, surface, text
from npu_ops.views.registry import FAMILIES, OperatorFamily, family_of
from npu_ops.views.rendering import case_text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field
from npu_ops.views.uploads import Upload


def form(scene: Scene[Any]) -> None:
    if family := family_of(scene.case.op):
        family.ui.form(scene)
    else:
        fields.chip(scene)


def tools(scene: Scene[Any], family: OperatorFamily | None = None) -> None:
    """Buttons for a horizontal container. Without a family, presets cover every operator."""
    layout.menu(scene, "Presets", "bookmarks", partial(_presets, scene, family))
    layout.menu(scene, "JSON", "data_object", partial(_json, scene))
    layout.menu(scene, "Chip", "developer_board", partial(_chip, scene))


def _presets(scene: Scene[Any], only: OperatorFamily | None) -> None:
    def load(case: Any) -> None:
        layout.close_menu(scene, "Presets")
        scene.start_over(case)

    for family in [only] if only else FAMILIES.values():
        if not only:
            st.markdown(f"**{family.title}**")
        with st.container(horizontal=True, gap="xsmall"):
            for label, case in family.ui.presets.items():
                fields.button(scene, f"preset.{family.title}.{label}", label, partial(load, case))


def _json(scene: Scene[Any]) -> None:
    def latest() -> str:
        return case_text(scene.case.to_dict())

    field = Field("text", "The case as JSON", height=260)
    fields.bound(scene, "json", field, latest(), lambda typed: scene.load(parse_case_text(typed)))
    text.aside("Ctrl+Enter applies it. The same text serves the API and the command line.")
    fields.download(scene, "download.case", Button("Download case.json"), "case.json", latest)


def _chip(scene: Scene[Any]) -> None:
    soc = scene.case.soc

    def read(figure: str, typed: str) -> fields.Changes:
        soc = scene.case.soc
        others = {name: value for name, value in soc.overrides.items() if name != figure}
        mine = {figure: fields.one_int(typed)} if typed.strip() else {}
        return {"soc": {"base": soc.base, **others, **mine}}

    _platform_file(scene)
    text.aside(f"{soc.name}, as a tiler sees it. Sizes are per core; rates are bytes a cycle.")
    columns = st.columns(4)
    for number, figure in enumerate(FIGURES):
        with columns[number % 4]:
            shown = str(getattr(soc, figure))
            fields.typed(scene, f"soc.{figure}", f"`{figure}`", shown, partial(read, figure))


def _platform_file(scene: Scene[Any]) -> None:
    def load(_: str, data: bytes) -> None:
        scene.change({"soc": read_platform(decode(data))})

    field = Field("line", "Load a CANN platform file, or change any figure below")
    surface.current().upload(scene, "platform", field, load)


def own_tensors(scene: Scene[Any]) -> None:
    tensors, files, mine = scene.case.inputs, scene.state.files, scene.own_tensors()
    if not tensors:
        text.say("This case has no inputs.")
        return

    def origin(name: str) -> str:
        usual = "in the case" if tensors[name].has_data else "seeded random"
        return f"yours: {files[name].name}" if name in mine else usual

    rows = [(name, t.dtype, list(t.shape), origin(name)) for name, t in tensors.items()]
    text.table(("Input", "Dtype", "Shape", "Values"), rows)
    name = scene.memory["input"] if scene.memory.get("input") in tensors else next(iter(tensors))
    field = Field("radio", "Input to replace", fields.labelled(list(tensors)))
    fields.bound(scene, "input", field, name, lambda chosen: scene.memory.update(input=chosen))
    picking.staged(scene, f"staged.{name}", f"A file for {name}", partial(_use, scene, name))
    if name in files:
        fields.button(scene, "forget", f"Forget my {name}", partial(scene.keep_file, name, None))


def _use(scene: Scene[Any], name: str, upload: Upload) -> None:
    """A file that states its own shape and dtype moves the case to them."""
    tensor, stored = scene.case.inputs[name], upload.stored
    form = Tensor(shape=tensor.shape, dtype=tensor.dtype)
    if stored.shape is not None and stored.dtype and not (upload.layout or stored.layout):
        form = form.replace(shape=stored.shape)
        if upload.fitted(form).array is None:
            form = form.replace(dtype=stored.dtype)
    upload.array(form)
    if (form.shape, form.dtype) != (tensor.shape, tensor.dtype):
        scene.load(scene.case.replace(**scene.case.input_changes({name: form})))
    scene.holder.keep(scene.state.with_file(name, replace(upload, form=form)))
