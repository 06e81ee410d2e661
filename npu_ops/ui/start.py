"""The Start page: examples, by question."""

import json
from base64 import b64encode
from importlib.resources import files

import streamlit as st

from npu_ops.ui import current, style
from npu_ops.ui.screen import SCREEN
from npu_ops.views import surface, text
from npu_ops.views.gallery import GALLERY, GalleryEntry

COLUMNS = max(map(len, GALLERY.values()))


@surface.on(SCREEN)
def start_page() -> None:
    current.leave()
    st.html(style.CARDS)
    st.title("npu_ops")
    text.callout(
        "answer",
        "Run your own Ascend C, or name an operator, a shape and a chip. See the tiles on each "
        "core, every buffer at every step, the values to the bit, and each fault at its line. It "
        "needs no NPU, no CANN toolkit and no build.",
    )
    for heading, examples in GALLERY.items():
        st.subheader(heading, anchor=False)
        for column, example in zip(st.columns(COLUMNS), examples, strict=False):
            with column.container(border=True, height="stretch", key=f"card-{example.picture}"):
                _card(example)
    text.aside(
        "The case that you edit follows you from page to page and lives in the address bar, so "
        "any view is a link. Each picture says whether it shows the vendor's tiling, our model or "
        "yours."
    )


def _card(example: GalleryEntry) -> None:
    picture = files("npu_ops.ui").joinpath("pictures", f"{example.picture}.png").read_bytes()
    st.html(f'<img alt="" src="data:image/png;base64,{b64encode(picture).decode()}">')
    params = {"case": json.dumps(example.case, separators=(",", ":"))} if example.case else {}
    params |= {"view": example.view} if example.view else {}
    params |= example.options
    params |= {"example": example.source} if example.source else {}
    label = f"**:primary[{example.question}]**"
    st.page_link(f"pages/{example.page}.py", label=label, query_params=params)
    text.aside(example.look_for)
