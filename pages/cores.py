from npu_ops.ui.answer import RULES
from npu_ops.ui.cores import VIEWS
from npu_ops.ui.gallery import POOL
from npu_ops.ui.page import case_page

case_page(
    "Cores",
    "Which core stores each output element. Look for hatched tails and idle cores, and click a "
    "cell to follow it.",
    POOL,
    (*VIEWS, RULES),
)
