from npu_ops.ui.page import operator_page

operator_page(
    "Pooling",
    "AdaptiveMaxPool3d fits its windows to the output's size. Look for windows of different "
    "sizes, and for inputs that two of them share.",
)
