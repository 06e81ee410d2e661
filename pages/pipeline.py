from npu_ops.ui import pipeline
from npu_ops.ui.gallery import PIPELINE
from npu_ops.ui.page import case_page

case_page(
    "Pipeline",
    "A core's pipes run at once, and only flags keep them in order. Watch the next tile's load "
    "overlap this tile's work once it has a second buffer to go into.",
    PIPELINE,
    pipeline.VIEWS,
)
