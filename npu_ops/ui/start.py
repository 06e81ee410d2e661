"""The Start page: examples, by question."""

import json

import streamlit as st

from npu_ops.ui import current
from npu_ops.ui.screen import SCREEN
from npu_ops.views import surface, text
from npu_ops.views.gallery import GALLERY


@surface.on(SCREEN)
def start_page() -> None:
    current.leave()
    st.title("npu_ops")
    text.callout(
        "answer",
        "Name an operator, a shape and a chip, and see what the Ascend stack does with it: the "
        "kernel, the tiles on each core, every buffer in every iteration, and the values to the "
        "bit. It needs no NPU, no CANN toolkit and no build.",
    )
    for heading, examples in GALLERY.items():
        st.subheader(heading, anchor=False)
        for column, example in zip(st.columns(3, border=True), examples, strict=True):
            params = (
                {"case": json.dumps(example.case, separators=(",", ":"))} if example.case else {}
            )
            params |= {"view": example.view} if example.view else {}
            with column:
                label = f"**:primary[{example.question}]**"
                st.page_link(f"pages/{example.page}.py", label=label, query_params=params)
                text.aside(example.look_for)
    text.aside(
        "The case that you edit follows you from page to page and lives in the address bar, so "
        "any view is a link. Each picture says whether it shows the vendor's tiling, our model or "
        "yours."
    )
