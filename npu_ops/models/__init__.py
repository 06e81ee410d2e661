"""A whole model at once: its calls from a profile, a dump, ONNX, a list, a log or PyTorch."""
