"""Streamlit forms and views over a case."""
