"""Readers for what users hold (cases, tensors, logs, platform files) and the golden writer."""
