"""Cases that each make one point about buffering."""

from typing import Any

from npu_ops.views.gallery import PIPELINE


def _kernel(op: str, soc: str, cores: int, tiles: int, tile: int, buffers: int) -> dict[str, Any]:
    tensor = {"shape": [cores * tiles * tile], "dtype": "float32"}
    tensors = {"x": tensor} if op == "exp" else {"x": tensor, "y": tensor}
    tiling = dict(blockDim=cores, blockLength=tiles * tile, tileLength=tile, bufferNum=buffers)
    return {"op": op, "soc": soc, **tensors, "tiling": tiling}


EXAMPLES = {
    "Copies hide behind the computing": PIPELINE,
    "Loading sets the pace": _kernel("add", "Ascend910B1", 2, 16, 4096, 2),
    "Small tiles pay mostly for start-up": _kernel("add", "Ascend910B1", 2, 256, 256, 2),
    "On all cores, global memory decides": _kernel("add", "Ascend910B1", 48, 64, 8000, 2),
    "A second buffer does not fit": _kernel("exp", "Ascend950", 2, 16, 24000, 1),
}
