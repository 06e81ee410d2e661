"""The Start page's cards: each a case, with the page that shows it best."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class GalleryEntry(NamedTuple):
    picture: str  # its file in ui/pictures, which docs/start_pictures.py draws
    question: str
    look_for: str
    page: str
    case: Mapping[str, Any] | None = None  # None opens the page on its own example
    view: str = ""
    source: str = ""  # an example of Ascend C, in place of the case
    options: Mapping[str, str] = {}


def _tensor(dtype: str, *shape: int) -> dict[str, Any]:
    return {"shape": list(shape), "dtype": dtype}


def _pool(shape: tuple[int, ...], *output_size: int) -> dict[str, Any]:
    x = _tensor("float32", *shape)
    return {"op": "adaptive_max_pool3d", "x": x, "output_size": list(output_size)}


def _add(*shape: int, **tiling: int) -> dict[str, Any]:
    x = _tensor("float16", *shape)
    return {"op": "add", "x": x, "y": x, "tiling": tiling}


POOL = _pool((2, 64, 8, 14, 14), 5, 9, 9)

VERIFY = _add(16, 56, blockDim=8, blockLength=112, tileLength=32, bufferNum=2)
PIPELINE = {
    "op": "exp",
    "soc": "Ascend950",
    "x": _tensor("float32", 262144),
    "tiling": {"blockDim": 2, "blockLength": 131072, "tileLength": 8192, "bufferNum": 2},
}

GALLERY = {
    "Debug a kernel": (
        GalleryEntry(
            "kernel",
            "What is wrong with my Ascend\xa0C?",
            "Edit real source beside its cores and buffers. Each fault is marked at its line.",
            "kernel",
            source="dropped_tail",
        ),
        GalleryEntry(
            "verify",
            "Where is my output wrong, and why?",
            "Give it output.bin. It finds the cores and tiles at fault and names the cause.",
            "verify",
            VERIFY,
        ),
        GalleryEntry(
            "tail",
            "Does my tiling drop the tail?",
            "Eight cores of 112 elements leave the last 104 of 1,000 unwritten.",
            "cores",
            _add(1000, blockDim=8, blockLength=112),
            "own_tiling",
        ),
        GalleryEntry(
            "overflow",
            "Will my tiles fit in UB?",
            "Two buffers each for input and output, of 24,000 floats, need twice what there is.",
            "buffers",
            {
                "op": "exp",
                "x": _tensor("float32", 768000),
                "tiling": {"blockDim": 8, "tileLength": 24000, "bufferNum": 2},
            },
        ),
    ),
    "Port a model": (
        GalleryEntry(
            "model",
            "Which calls slow my model down?",
            "Give it a profile, a dump or an ONNX file. It ranks the calls, each with its fix.",
            "model",
            options={"model.example": "profile"},
        ),
        GalleryEntry(
            "crash",
            "What does this crash log mean?",
            "Paste it. It names the kernel and the faulting cores, and decodes the tiling.",
            "model",
            options={"model.example": "crash"},
        ),
        GalleryEntry(
            "engines",
            "Why does my pad run on AI_CPU?",
            "One dtype sends PyTorch's pad off the fast cores. See the smallest change that stays.",
            "pad",
            {
                "op": "pad",
                "x": _tensor("uint8", 1, 3, 32, 32),
                "paddings": [0, 0, 0, 0, 2, 2, 2, 2],
                "mode": "edge",
                "entry": "aclnn",
            },
            "pad.dispatch",
        ),
        GalleryEntry(
            "idle",
            "Why do only 3 of 48 cores work?",
            "A window is never shared, so three channels pooled to a point keep three cores busy.",
            "cores",
            _pool((1, 3, 64, 224, 224), 1, 1, 1),
            "load",
        ),
    ),
    "See what an operator computes": (
        GalleryEntry(
            "pad-modes",
            "What does each pad mode put in the border?",
            "Constant, edge, reflect, symmetric and circular, side by side on one small tensor.",
            "pad",
            {
                "op": "pad",
                "x": _tensor("float16", 1, 3, 4) | {"values": list(range(1, 13))},
                "paddings": [0, 0, 2, 1, 2, 2],
                "mode": "reflect",
            },
            "pad.modes",
        ),
        GalleryEntry(
            "pooling-windows",
            "Which inputs does a pooling window take?",
            "From 14 down to 9, windows are 2 or 3 wide, and neighbours overlap.",
            "pooling",
            POOL,
            "pool.axes",
        ),
        GalleryEntry(
            "convolution",
            "What does an int8 convolution compute?",
            "One output followed to the bit: accumulator, bias, truncated scale and rounding.",
            "convolution",
            {
                "op": "quant_conv",
                "x": _tensor("int8", 1, 3, 6, 6),
                "weight": _tensor("int8", 4, 3, 3, 3),
                "scale": _tensor("int64", 4),
                "bias": _tensor("int32", 4),
                "padding": 1,
            },
        ),
    ),
    "Learn and teach": (
        GalleryEntry(
            "cores",
            "How is a tensor shared among cores?",
            "450 tiles of an adaptive pooling, ten for each of 45 cores.",
            "cores",
            POOL,
        ),
        GalleryEntry(
            "pipeline",
            "What does double buffering buy?",
            "The same kernel with one buffer and with two, a lane for each pipe.",
            "pipeline",
            PIPELINE,
        ),
        GalleryEntry(
            "lessons",
            "Where do I start with tiling?",
            "Short lessons, each with a tensor small enough to count and a broken case to repair.",
            "lessons",
        ),
    ),
}
