from npu_ops.ui.gallery import VERIFY
from npu_ops.ui.page import case_page
from npu_ops.ui.verify import VIEWS

case_page(
    "Verify",
    "Where an output is wrong, and why: the place of the bad values is the clue. Follow steps 1 "
    "to 3 on the left.",
    VERIFY,
    VIEWS,
)
