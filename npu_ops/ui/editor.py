"""Every way to change a scene's case: its form, presets, JSON, chip figures and own tensors."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from npu_ops.core.chips import FIGURES
from npu_ops.core.errors import CaseError
from npu_ops.files.cases import parse_case_text
from npu_ops.files.platform import read_platform
from npu_ops.files.typed import decode
from npu_ops.ui import fields, text
from npu_ops.ui.catalogue import FAMILIES, Family, family_of
from npu_ops.ui.scene import Scene


def popover(scene: Scene[Any], label: str, icon: str, draw: Callable[[], object]) -> None:
    """A toolbar button whose contents are built only while it is open."""
    if panel := open_panel(scene, label, icon):
        with panel:
            draw()


def open_panel(scene: Scene[Any], label: str, icon: str) -> DeltaGenerator | None:
    """A toolbar button and, while it is open, the place for its contents."""
    key = scene.name(f"popover.{label}")
    panel = st.popover(
        label, icon=f":material/{icon}:", key=key, on_change="rerun", type="tertiary"
    )
    return panel.container(width=560) if panel.open else None


def form(scene: Scene[Any]) -> None:
    if family := family_of(scene.case.op):
        family.ui.form(scene)
    else:
        fields.chip(scene)


def tools(scene: Scene[Any], family: Family | None = None) -> None:
    """Buttons for a horizontal container. Without a family, presets cover every operator."""
    popover(scene, "Presets", "bookmarks", partial(_presets, scene, family))
    popover(scene, "JSON", "data_object", partial(_json, scene))
    popover(scene, "Chip", "developer_board", partial(_chip, scene))


def _presets(scene: Scene[Any], only: Family | None) -> None:
    def load(case: Any) -> None:
        scene.set("popover.Presets", False)
        fields.start_over(scene, case)

    for family in [only] if only else FAMILIES.values():
        if not only:
            st.markdown(f"**{family.title}**")
        with st.container(horizontal=True, gap="xsmall"):
            for label, case in family.ui.presets.items():
                key = scene.name(f"preset.{family.title}.{label}")
                st.button(label, key, on_click=load, args=(case,))


def case_text(case: dict[str, Any], show: Callable[[Any], str] = json.dumps) -> str:
    """A key a line, which reads better than either all on one line or a number on each."""
    return (
        "{\n" + "".join(f"    {json.dumps(k)}: {show(v)},\n" for k, v in case.items())[:-2] + "\n}"
    )


def _json(scene: Scene[Any]) -> None:
    shown = case_text(scene.case.to_dict())
    widget = partial(st.text_area, "The case as JSON", height=260)
    fields.bound(scene, "json", widget, shown, lambda typed: scene.load(parse_case_text(typed)))
    text.aside("Ctrl+Enter applies it. The same text serves the API and the command line.")
    st.download_button("Download case.json", shown, "case.json", key=scene.name("download.case"))


def _chip(scene: Scene[Any]) -> None:
    soc = scene.case.soc

    def read(figure: str, typed: str) -> fields.Changes:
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
    key = scene.name("platform")

    def uploaded() -> None:
        try:
            scene.set("platform.problem", "")
            if file := st.session_state[key]:
                scene.change({"soc": read_platform(decode(file.getvalue()))})
        except CaseError as error:
            scene.set("platform.problem", str(error))

    st.file_uploader(
        "Load a CANN platform file, or change any figure below", "ini", key=key, on_change=uploaded
    )
    if problem := scene.get("platform.problem"):
        text.problem(problem)
