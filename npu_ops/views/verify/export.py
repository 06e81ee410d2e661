"""Inputs, goldens and the case as one zip, laid out as the vendor's examples expect."""

from functools import partial
from math import prod
from typing import Any

from npu_ops.core.dtypes import element_bytes
from npu_ops.core.words import byte_size
from npu_ops.files.data_kinds import DATA_KINDS
from npu_ops.files.goldens import FORMATS, as_zip, golden_files, golden_path, input_path
from npu_ops.ops import operator
from npu_ops.views import fields, layout, text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

DATA = Field("radio", "Data", fields.labelled(list(DATA_KINDS)), captions=list(DATA_KINDS.values()))
FORMAT = Field("radio", "Format", fields.labelled(list(FORMATS)))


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
    choices, listing = layout.columns(2, wide_gap=True)
    with choices:
        data = fields.option(scene, "data", DATA, "random")
    with listing:
        format = fields.option(scene, "format", FORMAT, "bin")
        files: dict[str, Any] = {input_path(n, format): t for n, t in case.inputs.items()}
        files |= {golden_path(at, o, format): o for at, o in enumerate(scene.plan.outputs)}
        rows = [
            (path, t.dtype, list(t.shape), byte_size(prod(t.shape) * element_bytes(t.dtype)))
            for path, t in files.items()
        ]
        text.table(("File", "Dtype", "Shape", "Size"), [("case.json", "", "", ""), *rows])
        if mine:
            text.aside(f"Your own {', '.join(mine)} go in as they are.")
        look = Button("Download goldens", icon="download", primary=True)
        fields.download(scene, "goldens", look, f"{case.op}_{data}.zip", partial(_zipped, scene))
    scene.memory["shows_values"] = False  # the data is of the kind chosen here


def _zipped(scene: Scene[Any]) -> bytes:
    data, format = (
        fields.value(scene, "data", DATA, "random"),
        fields.value(scene, "format", FORMAT, "bin"),
    )
    return as_zip(golden_files(scene.case, scene.own_tensors(), data=data, format=format))
