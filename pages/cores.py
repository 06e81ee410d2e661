from npu_ops.ui.page import case_page
from npu_ops.views.gallery import POOL

case_page(
    "cores",
    "Cores",
    "Which core stores each output element. Look for hatched tails and idle cores, and click a "
    "cell to follow it.",
    POOL,
)
