"""Inputs, goldens and the case as one zip, laid out as the vendor's examples expect."""

from math import prod
from typing import Any

import streamlit as st

from npu_ops.core.dtypes import element_bytes
from npu_ops.core.words import byte_size
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.goldens import FORMATS, as_zip, golden_files, golden_path, input_path
from npu_ops.ops import operator
from npu_ops.ui import text
from npu_ops.ui.scene import Scene

PYTHON = """from pathlib import Path

from npu_ops.files.goldens import golden_files, write_folder

write_folder(golden_files(case, data=data, format=suffix), Path("goldens"))"""


def draw(scene: Scene[Any]) -> None:
    case, mine = scene.case, scene.own_tensors()
    if operator(case.op).compute is None:
        text.callout("note", "we do not know what this kernel computes.", "No goldens:")
        return
    text.say(
        "Run your kernel on these inputs, then bring its output back with them. Aligned, positive, "
        "random data hides most bugs, so try each kind."
    )
    if scene.inputs(whole=True) is None:
        return
    choices, listing = st.columns(2, gap="medium")
    with choices:
        key = scene.name("verify.export")
        captions = list(DATA_KINDS.values())
        data = st.radio("Data", list(DATA_KINDS), captions=captions, key=f"{key}.data")
    with listing:
        format = st.radio("Format", FORMATS, horizontal=True, key=f"{key}.format")
        scene.drew(data=data, suffix=format)
        files: dict[str, Any] = {input_path(n, format): t for n, t in case.inputs.items()}
        files |= {golden_path(at, o, format): o for at, o in enumerate(scene.plan.outputs)}
        rows = [
            (path, t.dtype, list(t.shape), byte_size(prod(t.shape) * element_bytes(t.dtype)))
            for path, t in files.items()
        ]
        text.table(("File", "Dtype", "Shape", "Size"), [("case.json", "", "", ""), *rows])
        if mine:
            text.aside(f"Your own {', '.join(mine)} go in as they are.")
        st.download_button(
            "Download goldens",
            lambda: as_zip(golden_files(case, mine, data=data, format=format)),
            f"{case.op}_{data}.zip",
            "application/zip",
            on_click="ignore",
            type="primary",
            icon=":material/download:",
        )
