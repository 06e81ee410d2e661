"""npu_ops.pad against numpy.pad and PyTorch: large calls, tiny calls and extra memory."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
import torch

import npu_ops
from benchmarks.pytorch import PAD_MODES, as_tensor, at_its_best
from benchmarks.timing import compare
from npu_ops.core.arrays import random_array
from npu_ops.core.layouts import packed

# shape, the pads of the last axes (first axis first), mode, dtype
LARGE = [
    ((8, 64, 56, 56), (2, 2, 2, 2), "reflect", "float32"),
    ((8, 64, 56, 56), (1, 1, 1, 1), "constant", "float16"),
    ((1, 3, 224, 224), (3, 3, 3, 3), "constant", "float32"),
    ((16, 64, 128, 128), (1, 1, 1, 1), "reflect", "float32"),
    ((32, 512, 7, 7), (1, 1, 1, 1), "constant", "bfloat16"),
    ((16, 256, 14, 14), (0, 1, 0, 1), "edge", "float32"),
    ((64, 64, 28, 28), (1, 1, 1, 1), "circular", "int8"),
    ((4, 69, 181, 360), (0, 0, 2, 2), "circular", "float32"),
    ((1, 3, 512, 512), (128, 128, 128, 128), "edge", "uint8"),
    ((8, 56, 56, 96), (0, 7, 0, 7, 0, 0), "constant", "float16"),
    ((1, 1080, 1920, 3), (20, 20, 20, 20, 0, 0), "reflect", "uint8"),
    ((4_000_000,), (100, 100), "constant", "float32"),
    ((32, 160_000), (200, 200), "reflect", "float32"),
    ((1_000_000, 3), (0, 1), "constant", "float32"),
    ((256, 1000), (0, 24), "constant", "int64"),
    ((2, 16, 16, 56, 56), (2, 0, 1, 1, 1, 1), "edge", "bfloat16"),
    ((6,) * 7, (1,) * 14, "constant", "float32"),
    ((1500, 1500), (8, 8, 8, 8), "symmetric", "float64"),
]
FLOAT32 = [  # of 4 to 11 MB, where both sides come close to a plain copy
    ((1, 3, 720, 1280), (2, 2, 2, 2), "reflect"),
    ((1, 3, 720, 1280), (0, 16, 0, 0), "constant"),
    ((1, 3, 720, 1280), (4, 4, 4, 4), "edge"),
    ((1, 3, 600, 600), (16, 16, 16, 16), "reflect"),
    ((4, 32, 100, 100), (1, 1, 1, 1), "edge"),
    ((2, 64, 128, 128), (3, 3, 3, 3), "circular"),
    ((16, 80, 1000), (0, 200), "constant"),
    ((1, 8, 32, 64, 64), (1,) * 6, "reflect"),
]
CHANNELS_LAST = [  # PyTorch's result stays channels-last, and ours is row-major
    ((8, 64, 56, 56), (1, 1, 1, 1), "constant", "float32"),
    ((8, 64, 56, 56), (1, 1, 1, 1), "reflect", "float16"),
    ((16, 256, 14, 14), (1, 1, 1, 1), "reflect", "float32"),
    ((32, 512, 7, 7), (1, 1, 1, 1), "constant", "float16"),
    ((4, 3, 224, 224), (3, 3, 3, 3), "constant", "float32"),
]
SHORT_AXES = [
    ((64, 8, 8, 8, 16), (1,) * 10, "constant", "float32"),
    ((1368, 3, 64, 4), (1, 0, 3, 1, 0, 1), "constant", "uint8"),
    ((3320, 7, 32, 3), (1, 2, 3, 0, 0, 1), "circular", "uint8"),
]
TINY = [
    ((8,), (1, 2), "constant", "float32"),
    ((3, 4), (1, 1, 2, 2), "constant", "int64"),
    ((3, 4), (2, 2), "edge", "float16"),
    ((1, 3, 8, 8), (1, 1, 1, 1), "reflect", "float32"),
]

Row = tuple[str, dict[str, Callable[[], object]]]


def row(
    shape: tuple[int, ...],
    last: tuple[int, ...],
    mode: str,
    dtype: str,
    channels_last: bool = False,
) -> Row:
    """The rivals for one call, each checked to give the same bytes.

    The copy is a plain one of the output, on our threads.
    """
    x = random_array(shape, dtype, np.random.PCG64(0))
    if channels_last:
        x = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    pads = (0,) * (2 * len(shape) - len(last)) + last
    pairs = list(zip(pads[::2], pads[1::2], strict=True))
    numpy_mode = "wrap" if mode == "circular" else mode
    rivals = {
        "npu_ops": lambda: npu_ops.pad(x, pads, mode),
        "numpy.pad": lambda: np.pad(x, pairs, numpy_mode),
    }
    wanted = rivals["npu_ops"]().tobytes()
    assert rivals["numpy.pad"]().tobytes() == wanted
    if mode in PAD_MODES:
        listed = [pad for pair in pairs[::-1] for pad in pair][: len(last)]
        call = partial(torch.nn.functional.pad, as_tensor(x), listed, PAD_MODES[mode])
        rivals["PyTorch"] = call if x.size < 10_000 else at_its_best(call)
        assert rivals["PyTorch"]().contiguous().view(torch.uint8).numpy().tobytes() == wanted
    if x.size >= 10_000:
        rivals["copy"] = partial(packed, rivals["npu_ops"]())
    return f"{dtype} {list(shape)} {mode}", rivals


def new_shapes(mode: str) -> Row:
    """More shapes in turn than npu_ops.pad remembers, so that it plans each call afresh."""
    arrays = [np.ones((rows, width), np.float32) for rows in range(3, 27) for width in range(3, 27)]
    ours, theirs = cycle(arrays), cycle(arrays)
    return f"float32 [3..26, 3..26] {mode}", {
        "npu_ops": lambda: npu_ops.pad(next(ours), (1, 1, 2, 2), mode),
        "numpy.pad": lambda: np.pad(next(theirs), ((1, 1), (2, 2)), mode),
    }


def extra_memory(x: np.ndarray, last: tuple[int, ...], mode: str) -> float:
    """Peak bytes beyond the output, as a share of input plus output."""
    pads = (0,) * (2 * x.ndim - len(last)) + last
    npu_ops.pad(x, pads, mode)
    tracemalloc.start()
    y = npu_ops.pad(x, pads, mode)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - y.nbytes) / (x.nbytes + y.nbytes)


def main() -> None:
    compare(
        "Pad: times faster than each peer; PyTorch at default threads or one",
        (row(*call) for call in LARGE),
    )
    compare("Pads of float32, 4 to 11 MB", (row(*call, "float32") for call in FLOAT32))
    compare("Channels-last inputs", (row(*call, channels_last=True) for call in CHANNELS_LAST))
    compare("Pads of several short axes", (row(*call) for call in SHORT_AXES))
    torch.set_num_threads(1)  # threads only slow a tiny call
    compare("Tiny calls", (row(*call) for call in TINY))
    compare("Tiny calls, each on a new shape", map(new_shapes, ("constant", "edge", "reflect")))
    shares = [
        extra_memory(np.zeros(shape, np.uint8)[..., ::step], last, mode)
        for shape, last, mode, _ in LARGE
        for step in (1, -1)
    ]
    print(
        f"\nExtra memory, strided inputs included: at most {max(shares):.1%} of input plus output"
    )


if __name__ == "__main__":
    main()
