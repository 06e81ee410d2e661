from npu_ops.ui.buffers import VIEWS
from npu_ops.ui.gallery import POOL
from npu_ops.ui.page import case_page

case_page(
    "Buffers",
    "What one core's memory holds as it works through its tiles. Watch how little of what is "
    "reserved is useful data.",
    POOL,
    VIEWS,
)
