"""A plotly chart that stays in place from one run to the next. chart.js is its other half.

`st.plotly_chart` makes a new chart whenever a figure changes, and copies the figure twice to do so.
"""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import streamlit as st
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs_version
from starlette.responses import FileResponse
from starlette.routing import Route

from npu_ops.figures import theme

_ADDRESS = f"/plotly-{get_plotlyjs_version()}.js"
_SOURCE = "".join(Path(__file__).with_name(name).read_text() for name in ("chart.js", "cells.js"))
_SCRIPT = _SOURCE.replace("/plotly.js", _ADDRESS)

PRELOAD = f'<script>import("{_ADDRESS}")</script>'  # while the server works out the first page
ROUTE = Route(
    _ADDRESS,
    lambda _: FileResponse(
        str(files("plotly") / "package_data" / "plotly.min.js"),
        # Naming an encoding keeps Streamlit from compressing these 5 MB while its first page waits.
        headers={"Cache-Control": "max-age=31536000, immutable", "Content-Encoding": "identity"},
        media_type="text/javascript",
    ),
)


def draw(key: str, figure: go.Figure, on_sent: Callable[[], None] | None) -> None:
    """The browser puts the clicked point in the widget's value, under "sent"."""
    spec: dict[str, Any] = theme.as_dict(figure) | {"key": key, "clickable": on_sent is not None}
    mount = st.components.v2.component("chart", js=_SCRIPT, isolate_styles=False)
    mount(
        key=key,
        data=to_json_plotly(spec, engine="json").encode(),
        height=spec["layout"]["height"],
        on_sent_change=on_sent,
    )
