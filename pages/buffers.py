from npu_ops.ui.page import case_page
from npu_ops.views.gallery import POOL

case_page(
    "buffers",
    "Buffers",
    "What one core's memory holds as it works through its tiles. Watch how little of what is "
    "reserved is useful data.",
    POOL,
)
