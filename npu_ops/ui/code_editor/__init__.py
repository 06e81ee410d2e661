"""CodeMirror as a Streamlit component. editor.js is its other half."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.responses import FileResponse
from starlette.routing import Route

from npu_ops.core.words import count
from npu_ops.views.surface import Listing

_BUNDLE = Path(__file__).with_name("bundle.js")
# A component's own script is sent again at every rerun, so it only loads the bundle.
_LOADER = """export default ({parentElement, data, setStateValue}) => {
  import(location.origin + "/code-editor.js")
    .then(({draw}) => draw(parentElement, data, setStateValue));
}"""

ROUTE = Route(
    "/code-editor.js",
    lambda _: FileResponse(
        _BUNDLE, headers={"Cache-Control": "no-cache"}, media_type="text/javascript"
    ),
)


def draw(key: str, listing: Listing, about: Mapping[str, Any], on_sent: Callable[[], None]) -> None:
    """The browser puts its edits and clicks in the widget's value, under "sent"."""
    files, marks, runs, pointed, first = listing
    data = {
        "files": dict(files),
        "marks": [mark._asdict() | mark.site._asdict() for mark in marks],
        "runs": [[*site[:2], f"It made {count(n, 'call')}."] for site, n in runs.items()],
        "pointed": pointed and {"file": pointed.file, "line": pointed.line},
        "first": first._asdict(),
    }
    mount = st.components.v2.component("code_editor", js=_LOADER, isolate_styles=False)
    mount(key=key, data=data | dict(about), on_sent_change=on_sent)
