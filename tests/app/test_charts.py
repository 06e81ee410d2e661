import gc

from streamlit.testing.v1 import AppTest


def page():
    import weakref

    import numpy as np
    import plotly.graph_objects as go
    import streamlit as st

    from npu_ops.ui import current, screen
    from npu_ops.views import charts, gallery, surface

    drawn = st.session_state.setdefault("drawn", [])
    tensor = np.zeros(8)
    drawn.append(weakref.ref(tensor))
    figure = go.Figure(go.Bar(y=[len(drawn)]), dict(height=100))
    with surface.on(screen.SCREEN):
        charts.chart(
            current.scene("", gallery.POOL), "bars", figure, lambda point, kept=tensor: None
        )


def test_a_chart_that_is_gone_keeps_no_tensor_alive():
    app = AppTest.from_function(page, default_timeout=60)
    for _ in range(6):
        assert not app.run().exception
    gc.collect()
    assert [ref() for ref in app.session_state["drawn"][:4]] == [None] * 4
