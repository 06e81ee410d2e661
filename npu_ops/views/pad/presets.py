"""Pads from real networks, and a few that show a trap."""

from typing import Any


def _pad(shape: list[int], dtype: str, last: list[int], mode: str, **more: Any) -> dict[str, Any]:
    """`last` holds the pads of the last axes, in pairs."""
    paddings = [0] * (2 * len(shape) - len(last)) + last
    x = {"shape": shape, "dtype": dtype}
    return {"op": "pad", "x": x, "paddings": paddings, "mode": mode, **more}


PRESETS = {
    "Twelve numbers": _pad([1, 3, 4], "float16", [2, 1, 2, 2], "reflect")
    | {"x": {"shape": [1, 3, 4], "dtype": "float16", "values": list(range(1, 13))}},
    "ResNet stem": _pad([8, 3, 224, 224], "float16", [3, 3, 3, 3], "constant"),
    "MobileNet SAME padding": _pad([1, 96, 112, 112], "float16", [0, 1, 0, 1], "constant"),
    "CycleGAN block": _pad([1, 256, 64, 64], "float32", [1, 1, 1, 1], "reflect", entry="aclnn"),
    "Swin windows, channels last": _pad([1, 50, 76, 96], "float16", [0, 6, 0, 1, 0, 0], "constant"),
    "Whisper STFT": _pad([1, 1, 480000], "float32", [200, 200], "reflect", entry="aclnn"),
    "Causal video VAE": _pad([1, 128, 9, 64, 64], "bfloat16", [2, 0, 1, 1, 1, 1], "edge"),
    "Weather model longitude": _pad([1, 69, 181, 360], "float32", [2, 2], "circular"),
    "YOLO letterbox": _pad([1, 3, 384, 640], "uint8", [128, 128, 0, 0], "constant", value=114),
    "Token ids": _pad([32, 500], "int64", [0, 12], "constant", entry="aclnn"),
    "Pad and crop": _pad([6], "float16", [3, -3], "reflect")
    | {"x": {"shape": [6], "dtype": "float16", "values": list(range(1, 7))}},
    "Circular loses the layout": _pad(
        [4, 4, 4], "float16", [0, 1, 0, 1, 0, 1], "circular", paddings_contiguous=False
    ),
    "ResNet stem on a 950": _pad([1, 3, 224, 224], "float16", [3] * 4, "constant", soc="Ascend950"),
    "Mirrored tiles on a 950": _pad([1, 4, 96, 96], "float32", [8] * 4, "reflect", soc="Ascend950"),
    "U-Net crop on a 950": _pad(
        [1, 64, 136, 136], "float32", [-16] * 4, "constant", soc="Ascend950"
    ),
    "A billion elements": _pad([1000] * 3, "float16", [1] * 6, "constant", soc="Ascend950"),
}
