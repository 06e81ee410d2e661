from npu_ops.ui.page import operator_page

operator_page(
    "Tile ops",
    "Vector operators, cut into tiles by a tile shape or by your own flat tiling. Look for short "
    "tiles at the edges, and for the broadcast elements that several tiles load.",
)
