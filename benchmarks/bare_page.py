"""The yardstick for clicks: a Streamlit page with a button and one 64x64 heatmap."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

st.title("Bare")
st.button("Again")
st.plotly_chart(go.Figure(go.Heatmap(z=np.random.default_rng().integers(0, 256, (64, 64), "u1"))))
