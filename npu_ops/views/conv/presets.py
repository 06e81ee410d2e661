"""Layers of real networks, and small cases that each show one thing."""

from typing import Any

Json = dict[str, Any]


def tensor(shape: Any, dtype: str, **data: Any) -> Json:
    return {"shape": list(shape), "dtype": dtype, **data}


def quantized(x: list[int], weight: list[int], dtype: str = "int8", **more: Any) -> Json:
    return {
        "op": "quant_conv",
        "x": tensor(x, dtype),
        "weight": tensor(weight, dtype),
        "scale": tensor(weight[:1], "int64"),
        "bias": tensor(weight[:1], "int32" if dtype == "int8" else "float32"),
        **more,
    }


def floating(x: list[int], weight: list[int], dtype: str = "float16", **more: Any) -> Json:
    bias = tensor(weight[:1], "float16" if dtype == "float16" else "float32")
    return {
        "op": "conv3d",
        "x": tensor(x, dtype),
        "weight": tensor(weight, dtype),
        "bias": bias,
        **more,
    }


def on_910b(x: list[int], weight: list[int], **more: Any) -> Json:
    floats = tensor(weight[:1], "float32")
    return quantized(x, weight, scale=floats, bias=floats, **{"soc": "Ascend910B1"} | more)


_TIMES_ONE = 0x40003F800000  # the packed scale 1.0

PRESETS = {
    "A border of offset_x": quantized([1, 3, 6, 6], [4, 3, 3, 3], padding=1, offset_x=10),
    "ResNet-50 stem, 7 × 7": quantized([1, 3, 224, 224], [64, 3, 7, 7], stride=2, padding=3),
    "ResNet-50 stage 4, 3 × 3": quantized([8, 256, 14, 14], [256, 256, 3, 3], padding=1),
    "MobileNetV2 depthwise": quantized([1, 144, 56, 56], [144, 1, 3, 3], padding=1, groups=144),
    "A large batch, in basic blocks": quantized([32, 256, 28, 28], [256, 256, 3, 3], padding=1),
    "Small planes, stacked in a tile": quantized([256, 64, 7, 7], [64, 64, 3, 3], padding=1),
    "Full HD, with rows cut": quantized([1, 64, 1080, 1920], [64, 64, 3, 3], padding=1),
    "Stride 64, on the slow path": quantized([1, 3, 512, 512], [96, 3, 64, 64], stride=64),
    "C3D conv3a": floating([1, 128, 8, 28, 28], [256, 128, 3, 3, 3], padding=1),
    "C3D conv2 in int8 on a 910B": on_910b([1, 64, 8, 56, 56], [128, 64, 3, 3, 3], padding=1),
    "C3D conv2 in int8 on a 950": on_910b(
        [1, 64, 8, 56, 56], [128, 64, 3, 3, 3], padding=1, soc="Ascend950"
    ),
    "Pointwise, 1 × 1 × 1": floating([1, 64, 8, 56, 56], [256, 64, 1, 1, 1]),
    "ResNeXt-3D, 32 groups": floating([1, 128, 8, 56, 56], [128, 4, 3, 3, 3], padding=1, groups=32),
    "Rows too wide for a 910B's L1": floating(
        [1, 3, 2, 1092, 1092], [1280, 3, 2, 14, 14], "bfloat16", stride=[2, 14, 14], bias=None
    ),
    "From PyTorch, with a bfloat16 bias": floating(
        [1, 16, 7, 34, 34],
        [512, 16, 3, 3, 3],
        "bfloat16",
        entry="aclnn",
        bias=tensor([512], "bfloat16"),
    ),
    "3-D U-Net decoder": floating([1, 384, 14, 20, 20], [128, 384, 3, 3, 3], "bfloat16"),
    "Patch embedding": floating(
        [1024, 3, 2, 14, 14], [1280, 3, 2, 14, 14], "bfloat16", stride=[2, 14, 14], bias=None
    ),
    "One core, by the library": floating(
        [1, 128, 8, 28, 28],
        [256, 128, 3, 3, 3],
        padding=1,
        single_core={"co": 256, "do": 1, "m": 784},
    ),
    "float16 overflows": quantized(
        [1, 32, 6, 6], [2, 32, 3, 3], scale=tensor([2], "int64", bits=[_TIMES_ONE] * 2)
    ),
    "ReLU and int8 out": quantized(
        [1, 8, 6, 6], [4, 8, 3, 3], entry="operator", enable_relu0=True, out_dtype="int8"
    ),
    "HiFloat8": quantized([1, 2, 6, 6], [4, 2, 3, 3], "hifloat8", padding=1, out_dtype="hifloat8"),
    "offset_x dropped on a 910B": on_910b([1, 2, 3, 5, 5], [4, 2, 3, 3, 3], padding=1, offset_x=10),
    "A billion outputs": floating([4, 64, 64, 256, 256], [64, 64, 3, 3, 3], padding=1),
}
