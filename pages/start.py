import streamlit as st

st.title("npu_ops")
