from npu_ops.ui.page import case_page
from npu_ops.views.gallery import PIPELINE

case_page(
    "pipeline",
    "Pipeline",
    "A core's pipes run at once, and only flags keep them in order. Watch the next tile's load "
    "overlap this tile's work once it has a second buffer to go into.",
    PIPELINE,
)
