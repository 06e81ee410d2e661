"""Cases to start from: small ones that show one idea each, and layers of real networks."""

from typing import Any


def _case(op: str, dtype: str, *shapes: list[int], **more: Any) -> dict[str, Any]:
    names = "y" if op == "custom" else "xy"
    tensors = {name: {"shape": s, "dtype": dtype} for name, s in zip(names, shapes, strict=False)}
    return {"op": op, **tensors, **more}


TREE = _case("sum", "float32", [8, 200], axis=1, tile_shape=[8, 32])

PRESETS = {
    "Broadcast, with tails": _case("sub", "float32", [10, 20], [10, 1], tile_shape=[4, 8]),
    "Both sides broadcast": _case("mul", "float16", [8, 1, 16], [4, 1], tile_shape=[4, 2, 16]),
    "A reduce tree of 7 chunks": TREE,
    "A sum down the columns": _case("sum", "float32", [70, 20], axis=0, tile_shape=[32, 32]),
    "A view of a dynamic tensor": _case("exp", "float32", [64], tile_shape=[32]),
    "Integer division": _case("div", "int32", [6, 16], [16], tile_shape=[4, 8]),
    "float16 sum, refused": _case("sum", "float16", [8, 256]),
    "float16 sum from PyTorch": _case("sum", "float16", [8, 64, 49], axis=[0, 2], entry="aclnn"),
    "A rank-5 bias add from PyTorch": _case(
        "add", "float16", [1, 128, 5, 32, 32], [128, 1, 1, 1], entry="aclnn"
    ),
    "An int32 sum, cast first": _case("sum", "int32", [8, 100], entry="aclnn"),
    "A hand-written add": _case(
        "add", "float16", [16384], [16384], tiling=dict(blockDim=8, tileLength=128, bufferNum=2)
    ),
    "A dropped tail": _case(
        "add", "float16", [1000], [1000], tiling=dict(blockDim=8, blockLength=112)
    ),
    "Your own kernel": _case("custom", "float16", [12, 40], tiling=dict(blockDim=3, tileLength=64)),
    "BERT attention mask": _case("add", "float16", [8, 12, 512, 512], [8, 1, 1, 512]),
    "Softmax maximum over 32,000 logits": _case(
        "amax", "float32", [64, 32000], keepdim=True, tile_shape=[2, 2048]
    ),
    "Llama RMSNorm sum": _case("sum", "float32", [2048, 4096], tile_shape=[8, 1024]),
    "ResNet-50 residual add": _case("add", "bfloat16", [32, 256, 56, 56], [32, 256, 56, 56]),
    "A billion elements": _case("exp", "float16", [1000, 1000, 1000], tile_shape=[1, 16, 1008]),
}
