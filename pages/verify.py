from npu_ops.ui.page import case_page
from npu_ops.ui.verify import EXAMPLE, VIEWS

case_page(
    "Verify",
    "Where an output is wrong, and why. Set the case to your kernel's shapes and tiling, then give "
    "it output.bin: the place of the bad values is the clue.",
    EXAMPLE,
    VIEWS,
)
