from npu_ops.ui.model import model_page

model_page("Every call of a model from its profile, dump or ONNX file, or a crash from its log.")
