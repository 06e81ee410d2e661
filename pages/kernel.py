from npu_ops.ui.page import kernel_page

kernel_page(
    "Edit the Ascend C, and it runs as you type. Click a line's number to step to that line."
)
