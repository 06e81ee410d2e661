from npu_ops.ui import pipeline
from npu_ops.ui.page import case_page
from npu_ops.ui.pipeline.examples import EXAMPLES

case_page(
    "Pipeline",
    "A core's pipes run at once, and only flags keep them in order. Watch the next tile's load "
    "overlap this tile's work once it has a second buffer to go into.",
    next(iter(EXAMPLES.values())),
    pipeline.VIEWS,
)
