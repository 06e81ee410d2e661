from npu_ops.ui.page import operator_page

operator_page(
    "Pad",
    "One pad in all five modes. A border cell has the colour of the element that it copies: "
    "click one to see its source.",
)
