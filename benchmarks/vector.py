"""The vector operators against numpy and PyTorch, and the cost of checking a tiling.

Run with `python -m benchmarks.vector`. Our times include planning the case.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import npu_ops
from benchmarks.timing import best_seconds, compare
from npu_ops.core.arrays import bits, random_array

Rows = Iterator[tuple[str, dict[str, Callable[[], object]]]]

ELEMENTWISE = (
    ("add", "float32", (4096, 4096), (4096, 4096)),
    ("add", "float16", (32, 256, 28, 28), (32, 256, 28, 28)),
    ("mul", "bfloat16", (2048, 4096), (4096,)),
    ("sub", "float32", (2048, 2048), (2048, 1)),
    ("add", "float16", (8, 12, 256, 256), (8, 1, 1, 256)),
    ("mul", "float32", (1080, 1920, 3), (3,)),
    ("mul", "float32", (2**20, 3), (2**20, 1)),
    ("div", "float16", (2048, 4096), (2048, 1)),
    ("div", "int32", (2048, 2048), (2048, 2048)),
    ("maximum", "bfloat16", (2048, 4096), (2048, 4096)),
    ("exp", "float32", (2048, 2048)),
    ("exp", "float16", (2048, 4096)),
    ("exp", "bfloat16", (2048, 4096)),
)
REDUCTIONS = (
    ("sum", "float32", (2048, 4096), 1),
    ("sum", "float32", (2048, 4096), 0),
    ("sum", "float32", (2**23,), 0),
    ("sum", "bfloat16", (64, 512, 256), 1),
    ("sum", "int32", (2**20, 3), 1),
    ("sum", "float32", (2**20, 3), 0),
    ("amax", "float16", (256, 32000), 1),
    ("amax", "float32", (2048, 4096), 1),
    ("amax", "bfloat16", (2048, 4096), 0),
)
NUMPY_NAMES = {"sub": "subtract", "mul": "multiply", "div": "divide"}


def operands(dtype: str, *shapes: tuple[int, ...]) -> dict[str, Any]:
    rng = np.random.PCG64(0)
    return {
        name: random_array(shape, dtype, rng) for name, shape in zip("xy", shapes, strict=False)
    }


def rivals(op: str, arrays: dict[str, Any], *axis: int) -> dict[str, Callable[[], object]]:
    dtype = arrays["x"].dtype.name
    case = {name: {"shape": array.shape, "dtype": dtype} for name, array in arrays.items()}
    case |= {"op": op} | ({"axis": axis[0]} if axis else {})
    tensors = [torch.from_numpy(bits(a)).view(getattr(torch, dtype)) for a in arrays.values()]
    return {
        "ours": partial(npu_ops.run, case, **arrays),
        "numpy": partial(getattr(np, NUMPY_NAMES.get(op, op)), *arrays.values(), *axis),
        "torch": partial(getattr(torch, op), *tensors, *axis),
    }


def elementwise_rows() -> Rows:
    for op, dtype, *shapes in ELEMENTWISE:
        arrays = operands(dtype, *shapes)
        label = f"{op} {dtype} {' '.join(str(list(shape)) for shape in shapes)}"
        yield label[:51], rivals(op, arrays) | {"copy of x": arrays["x"].copy}


def reduction_rows() -> Rows:
    for op, dtype, shape, axis in REDUCTIONS:
        arrays = operands(dtype, shape)
        scan = {"scan of x": bits(arrays["x"]).max}
        yield f"{op} {dtype} {list(shape)}, axis {axis}", rivals(op, arrays, axis) | scan


def checking() -> None:
    def add(elements: int, **tiling: int) -> Callable[[], object]:
        x = {"shape": [elements], "dtype": "float16"}
        return partial(npu_ops.plan, {"op": "add", "x": x, "y": x, "tiling": tiling})

    plans = {
        "1,024 elements in tiles of 16": add(2**10, blockDim=32, tileLength=16),
        "2^31 elements in tiles of 16": add(2**31, blockDim=32, tileLength=16),
        "the same with a gap, and its fix": add(2**31, blockDim=32, blockLength=16, tileLength=16),
    }
    print("\nPlanning and checking a flat tiling")
    for label, seconds in best_seconds(plans).items():
        print(f"  {label:<52}{seconds * 1e3:10.3f} ms")


def main() -> None:
    with np.errstate(all="ignore"):
        compare("Elementwise; the copy is on one thread", elementwise_rows())
        compare("Reductions; the scan is an integer maximum on one thread", reduction_rows())
    checking()


if __name__ == "__main__":
    main()
