from npu_ops.ui.page import operator_page

operator_page(
    "Convolution",
    "Click an output and follow it from its receptive field to its stored bits. Look at what the "
    "border holds, and at where precision is lost.",
)
