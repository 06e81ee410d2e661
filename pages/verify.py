from npu_ops.ui.page import case_page
from npu_ops.views.gallery import VERIFY

case_page(
    "verify",
    "Verify",
    "Where an output is wrong, and why: the place of the bad values is the clue. Follow steps 1 "
    "to 3 on the left.",
    VERIFY,
)
