"""Adaptive max pooling with indices against PyTorch, each at its default threads."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import npu_ops
from benchmarks.timing import compare
from npu_ops.core.arrays import Array, bits, cast

Shapes = tuple[tuple[int, ...], tuple[int, ...]]

DTYPES = ("float32", "float16", "bfloat16")
USUAL: dict[str, Shapes] = {
    "halving": ((2, 64, 16, 56, 56), (8, 28, 28)),
    "uneven": ((2, 64, 16, 56, 56), (5, 7, 9)),
    "global": ((2, 64, 16, 56, 56), (1, 1, 1)),
    "global, small": ((16, 2048, 1, 7, 7), (1, 1, 1)),
    "pyramid": ((8, 256, 1, 13, 13), (1, 6, 6)),
    "short rows": ((8, 256, 16, 5, 3), (5, 2, 2)),
    "up-sampling": ((2, 48, 4, 7, 7), (8, 16, 16)),
    "few channels": ((1, 3, 32, 224, 224), (10, 30, 30)),
    "one long axis": ((8, 64, 1, 1, 4000), (1, 1, 300)),
}
LARGE: dict[str, Shapes] = {"uneven": ((4, 96, 30, 75, 75), (11, 20, 32))}
TINY: dict[str, Shapes] = {
    "a row": ((1, 1, 1, 1, 5), (1, 1, 3)),
    "a cube": ((1, 2, 4, 4, 4), (2, 2, 2)),
    "uneven": ((2, 3, 5, 7, 7), (3, 4, 4)),
}


def _inputs(shapes: dict[str, Shapes]) -> Iterator[tuple[str, Array, tuple[int, ...]]]:
    for name, (shape, size) in shapes.items():
        numbers = np.random.default_rng(0).standard_normal(shape, np.float32)
        for dtype in DTYPES:
            yield f"{name} {'x'.join(map(str, shape))} {dtype}", cast(numbers, dtype), size


def _rivals(shapes: dict[str, Shapes]) -> Iterator[tuple[str, dict[str, Callable[[], object]]]]:
    for label, x, size in _inputs(shapes):
        tensor = torch.from_numpy(bits(x)).view(getattr(torch, x.dtype.name))
        ours = partial(npu_ops.adaptive_max_pool3d, x, size)
        theirs = partial(torch.nn.functional.adaptive_max_pool3d, tensor, size, return_indices=True)
        (y, indices), (their_y, their_indices) = ours(), theirs()
        np.testing.assert_array_equal(y.astype(np.float32), their_y.float())
        np.testing.assert_array_equal(indices, their_indices)
        yield label, {"npu_ops": ours, "PyTorch": theirs}


def extra_memory() -> float:
    """The worst peak beyond the outputs, numba's included, as a share of input plus outputs."""
    worst = 0.0
    for _, x, size in _inputs(USUAL):
        npu_ops.adaptive_max_pool3d(x, size)
        tracemalloc.start()
        outputs = sum(output.nbytes for output in npu_ops.adaptive_max_pool3d(x, size))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        worst = max(worst, (peak - outputs) / (x.nbytes + outputs))
    return worst


def _replays() -> Iterator[tuple[str, dict[str, Callable[[], object]]]]:
    for label, x, size in _inputs({"uneven": ((2, 64, 16, 28, 28), (5, 9, 9))}):
        tensor = {"shape": x.shape, "dtype": x.dtype.name}
        case = {"op": "adaptive_max_pool3d", "x": tensor, "output_size": size}
        run, replay = (partial(each, case, x=x) for each in (npu_ops.run, npu_ops.replay))
        yield label, {"run": run, "replay": replay}


def main() -> None:
    compare("Pooling: times faster than PyTorch", _rivals(USUAL))
    compare("Pooling, ten times the size", _rivals(LARGE))
    compare("Pooling, tiny calls", _rivals(TINY))
    compare("Pooling: replay's time over run's", _replays())
    print(f"\nPooling: extra memory is at most {extra_memory():.1%} of input plus outputs")


if __name__ == "__main__":
    main()
