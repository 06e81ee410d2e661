"""Fields for where a tensor comes from, and how it is cast or quantized on the way."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from npu_ops.core.dtypes import BITS
from npu_ops.files.typed import parse_ints, parse_number
from npu_ops.notebook import starters
from npu_ops.notebook.cells import Link
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.tensors import converted_form
from npu_ops.views import fields
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

AS_IT_IS = "as it is"


def number(typed: str) -> float | None:
    return parse_number(typed) if typed.strip() else None


def row(
    scene: Scene[Any],
    evaluation: Evaluation,
    place: int,
    label: str,
    without: str,
    link: Link | None,
    keep: Callable[[Link | None], None],
) -> None:
    """`without` names the choice of no link. `keep` gets the new link, or None."""
    sources = starters.sources(evaluation, place)
    ends = {(each.cell, each.output): name for name, each in sources.items()}
    shown = ends.get((link.cell, link.output), f"{link.cell} (missing)") if link else without
    options = list(dict.fromkeys([without, *sources, shown]))
    source, *rest = st.columns([3, 2.4, 2, 2, 2.4, 2])
    with source:
        look = Field("select", label, fields.labelled(options))
        fields.bound(scene, label, look, shown, lambda name: keep(sources.get(name)))
    if link is None:
        return

    def field(name: str, look: Field, shown: str, read: Callable[[str], Any]) -> None:
        def accept(typed: str) -> None:
            changed = link.replace(**{name: read(typed)})
            if name == "dtype":
                form = evaluation.source(link)
                changed = starters.converting(evaluation, link, form, changed.dtype or form.dtype)
            converted_form(evaluation.source(changed), changed)
            keep(changed)

        with rest.pop(0):
            fields.bound(scene, f"{label}.{name}", look, shown, accept)

    look = Field("select", "Convert to", fields.labelled([AS_IT_IS, *BITS]))
    field("dtype", look, link.dtype or AS_IT_IS, lambda name: None if name == AS_IT_IS else name)
    help = "With a scale, q = clamp(round(x / scale) + zero point). Without one it is a plain cast."
    look = Field("line", "Scale", help=help, placeholder="none")
    field("scale", look, "" if link.scale is None else str(link.scale), number)
    look = Field("line", "Zero point")
    field("zero_point", look, str(link.zero_point), lambda typed: fields.one_int(typed or "0"))
    look = Field("line", "Reshape to", help="One extent may be -1.", placeholder="as is")
    field("shape", look, fields.ints_text(link.shape), lambda typed: parse_ints(typed) or None)
    help = "Where extents of 1 are inserted: 2 turns N, C, H, W into N, C, 1, H, W."
    look = Field("line", "New axes", help=help, placeholder="none")
    field("new_axes", look, fields.ints_text(link.new_axes), parse_ints)
