"""The app's navigation. `streamlit run app.py` starts it, as does `npu-ops`."""

import streamlit as st
from streamlit import net_util

from npu_ops.ui import chart, code_editor, server
from npu_ops.ui.style import SCRIPT, STYLE

# To judge a WebSocket from a foreign Origin, Streamlit would ask outside hosts for this machine's
# addresses. The app is reached by none of them, so such a socket is simply refused.
vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)

SECTIONS = {
    "": [("start", "Start", "home"), ("kernel", "Kernel", "code")],
    "Operators": [
        ("pad", "Pad", "padding"),
        ("pooling", "Pooling", "filter_center_focus"),
        ("convolution", "Convolution", "deployed_code"),
        ("tile_ops", "Tile ops", "view_module"),
    ],
    "Inside the chip": [
        ("cores", "Cores", "grid_view"),
        ("buffers", "Buffers", "memory"),
        ("pipeline", "Pipeline", "view_timeline"),
    ],
    "Your work": [
        ("model", "Model", "account_tree"),
        ("verify", "Verify", "fact_check"),
        ("notebook", "Notebook", "book_2"),
        ("lessons", "Lessons", "school"),
    ],
}


def main() -> None:
    # Without an icon of its own, the browser fetches the open page's from an outside host.
    st.set_page_config(page_icon="🧩", layout="wide", initial_sidebar_state=200)
    st.html(STYLE)
    st.container(key="script").html(SCRIPT + chart.PRELOAD, unsafe_allow_javascript=True)
    pages = {
        section: [
            st.Page(f"pages/{name}.py", title=title, icon=f":material/{icon}:")
            for name, title, icon in entries
        ]
        for section, entries in SECTIONS.items()
    }
    st.navigation(pages, expanded=True).run()


# Without an App, a deep link to a cold server would skip this file for the bare pages/ folder.
app = st.App(main, lifespan=server.lifespan, routes=[chart.ROUTE, code_editor.ROUTE])

if __name__ == "__main__":
    main()
