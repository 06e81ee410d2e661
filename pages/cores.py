from npu_ops.ui.page import case_page
from npu_ops.views.gallery import POOL

case_page(
    "cores",
    "Cores",
    "Which core stores each output element. Click to go down from the whole output to a core's "
    "tiles and their elements.",
    POOL,
)
