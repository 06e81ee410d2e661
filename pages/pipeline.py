from npu_ops.ui import pipeline
from npu_ops.ui.page import case_page

TENSOR = {"shape": [131072], "dtype": "float32"}
TILING = {"blockDim": 2, "blockLength": 65536, "tileLength": 8192, "bufferNum": 2}

case_page(
    "Pipeline",
    "A core's pipes run at once, and only flags keep them in order. Watch the next tile's load "
    "slide under this tile's work once it has a second buffer to go into.",
    {"op": "exp", "x": TENSOR, "tiling": TILING},
    pipeline.VIEWS,
)
