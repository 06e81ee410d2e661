"""The vector operators against numpy and PyTorch, and the cost of checking a tiling.

Run with `python -m benchmarks.vector`. Our times are whole calls of `npu_ops.run`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import npu_ops
from benchmarks.pytorch import as_tensor, at_its_best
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
# What only aclnn takes: the operator, each input's dtype, the shape, and any reduced axes.
ACLNN = (
    ("add", ("float16", "float32"), (2048, 2048)),
    ("mul", ("float16", "bfloat16"), (2048, 2048)),
    ("mul", ("int32", "float16"), (2048, 2048)),
    ("mul", ("bool", "bfloat16"), (2048, 2048)),
    ("div", ("uint8", "uint8"), (1080, 1920, 3)),
    ("add", ("int64", "int64"), (1024, 1024)),
    ("sum", ("float16",), (2048, 4096), (1,)),
    ("sum", ("int8",), (2048, 4096), (1,)),
    ("sum", ("float32",), (32, 64, 32, 32), (0, 2, 3)),
    ("sum", ("float32",), (64, 512, 7, 7), (0, 2, 3)),
    ("sum", ("float16",), (32, 64, 32, 32), (0, 2)),
    ("amax", ("float32",), (32, 64, 32, 32), (1, 3)),
    ("sum", ("float64",), (1024, 1024), (1,)),
)
NCHW, NHWC = (0, 1, 2, 3), (0, 2, 3, 1)
# Slower than PyTorch, or nearly so. A row ends with the order of x's axes in memory.
HARD = (
    ("sum", "float32", (4, 3, 224, 224), (0, 1, 2, 3), NCHW),
    ("sum", "float32", (32, 512, 7, 7), (0, 2, 3), NCHW),
    ("sum", "float32", (16, 256, 14, 14), (0, 1, 2, 3), NHWC),
    ("sum", "bfloat16", (16, 256, 14, 14), (0, 1, 2, 3), NHWC),
    ("sum", "float64", (16, 256, 14, 14), (0, 1, 2, 3), NHWC),
    ("sum", "float32", (16, 256, 14, 14), (2, 3), NHWC),
    ("sum", "float32", (32, 512, 7, 7), (1,), NHWC),
    ("sum", "complex64", (512, 1024), (0, 1), (0, 1)),
    ("exp", "complex64", (512, 512), None, (0, 1)),
    ("exp", "complex128", (512, 512), None, (0, 1)),
)
NUMPY_NAMES = {"sub": "subtract", "mul": "multiply", "div": "divide"}


def operands(dtype: str, *shapes: tuple[int, ...]) -> dict[str, Any]:
    rng = np.random.PCG64(0)
    return {
        name: random_array(shape, dtype, rng) for name, shape in zip("xy", shapes, strict=False)
    }


def rivals(
    op: str, arrays: dict[str, Any], *axis: Any, entry: str | None = None
) -> dict[str, Callable[[], object]]:
    case = {name: {"shape": a.shape, "dtype": a.dtype.name} for name, a in arrays.items()}
    case |= {"op": op} | ({"axis": axis[0]} if axis else {}) | ({"entry": entry} if entry else {})
    found = {
        "ours": partial(npu_ops.run, case, **arrays),
        "torch": at_its_best(partial(getattr(torch, op), *map(as_tensor, arrays.values()), *axis)),
    }
    if entry is None:  # numpy promotes by other rules than aclnn
        found["numpy"] = partial(getattr(np, NUMPY_NAMES.get(op, op)), *arrays.values(), *axis)
    return found


def aclnn_rows() -> Rows:
    for op, dtypes, shape, *axes in ACLNN:
        arrays = {n: operands(dtype, shape)["x"] for n, dtype in zip("xy", dtypes, strict=False)}
        label = " ".join(map(str, (op, *dtypes, list(shape), *map(list, axes))))
        yield label, rivals(op, arrays, *axes, entry="aclnn")


def hard_rows() -> Rows:
    for op, dtype, shape, axes, order in HARD:
        x = operands(dtype, shape)["x"].transpose(order).copy().transpose(np.argsort(order))
        label = f"{op} {dtype} {list(shape)} {list(axes or ())}{' NHWC' * (order == NHWC)}"
        yield label, rivals(op, {"x": x}, *[axes] if axes else [], entry="aclnn")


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
        compare("Through aclnn", aclnn_rows())
        compare("Where the order of adding, or numpy's bits, cost time", hard_rows())
    checking()


if __name__ == "__main__":
    main()
