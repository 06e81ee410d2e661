"""CodeMirror as a Streamlit component. editor.js is its other half."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.responses import FileResponse
from starlette.routing import Route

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


def draw(key: str, data: Mapping[str, Any], on_sent: Callable[[], None]) -> None:
    """The browser puts its edits and clicks in the widget's value, under "sent"."""
    mount = st.components.v2.component("code_editor", js=_LOADER, isolate_styles=False)
    mount(key=key, data=data, on_sent_change=on_sent)
