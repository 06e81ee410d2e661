"""Seeded random calls of every operator but convolution, against PyTorch.

`python -m benchmarks.random_calls [SEED]` draws other calls. Both sides return a row-major result.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from random import Random
from statistics import geometric_mean

import numpy as np
import torch

import npu_ops
from benchmarks.pytorch import PAD_MODES, as_tensor, at_its_best
from benchmarks.timing import best_seconds, without_outliers
from npu_ops.core.arrays import Array, cast, numpy_dtype, random_array
from npu_ops.ops.vector.routes import FLOATS, KERNELS, REAL

Shape = tuple[int, ...]
Call = tuple[str, Callable[[], object], Callable[[], object]]  # a label, ours and PyTorch's

EXTENTS = (1, 2, 3, 3, 4, 7, 8, 14, 16, 19, 32, 49, 56, 64, 100, 128, 224, 333, 768, 1024, 4096)
VIEWS = ("transposed", "channels-last", "sliced", "stepped")


def draw_shape(rng: Random, dtype: str, rank: int) -> Shape:
    """Of 1 to 200 MiB, and mostly under 10, where a call's fixed cost shows."""
    elements = int(2**20 * 200 ** rng.random() ** 3) // numpy_dtype(dtype).itemsize
    while prod(shape := rng.choices(EXTENTS, k=rank - 1)) > elements:
        pass
    shape.insert(rng.choice((0, rng.randrange(rank))), -(-elements // prod(shape)))
    return tuple(shape)


def draw_dtype(rng: Random, accepted: tuple[str, ...]) -> str:
    return rng.choice(rng.choice((FLOATS, accepted)))


def draw_array(rng: Random, shape: Shape, dtype: str) -> tuple[Array, str]:
    """One in five is a view that is not contiguous."""
    view = rng.choice(VIEWS) if len(shape) > 1 and rng.random() < 0.2 else ""
    axes = list(range(len(shape)))
    orders = {"transposed": axes[:-2] + axes[:-3:-1], "channels-last": [0, *axes[2:], 1]}
    order = orders.get(view, axes)
    held = [shape[axis] for axis in order]
    if view in ("sliced", "stepped"):
        held[-1] *= 2
    array = np.resize(random_array((100_003,), dtype, np.random.PCG64(rng.getrandbits(32))), held)
    array = array.transpose(np.argsort(order))
    if view:
        array = array[..., ::2] if view == "stepped" else array[..., : shape[-1]]
    return array, f"{view} {dtype} {list(shape)}".strip()


def run(op: str, arrays: dict[str, Array], **keys: object) -> Callable[[], object]:
    tensors = {name: {"shape": a.shape, "dtype": a.dtype.name} for name, a in arrays.items()}
    return partial(npu_ops.run, {"op": op, "entry": "aclnn", **tensors, **keys}, **arrays)


def elementwise(rng: Random) -> Call:
    op = rng.choice(("add", "sub", "mul", "div", "maximum", "exp"))
    accepted = tuple(d for d in KERNELS[op].accepts if (op, d) != ("sub", "bool"))
    dtype = draw_dtype(rng, accepted)
    shapes = [draw_shape(rng, dtype, rng.randint(1, 5))] * (1 if op == "exp" else 2)
    dtypes = [dtype, draw_dtype(rng, accepted) if rng.random() < 0.25 else dtype]
    if op != "exp" and rng.random() < 0.6:
        owners = [rng.choice(("x", "x", "x", "xy", "xy", "y")) for _ in shapes[0]]
        shapes = [
            tuple(n if name in owner else 1 for n, owner in zip(shapes[0], owners, strict=True))
            for name in rng.choice(("xy", "xy", "yx"))
        ]
    arrays, labels = zip(*map(partial(draw_array, rng), shapes, dtypes), strict=True)
    tensors, theirs = [as_tensor(array) for array in arrays], getattr(torch, op)
    ours = run(op, dict(zip("xy", arrays, strict=False)))
    return f"{op} {', '.join(labels)}", ours, lambda: theirs(*tensors).contiguous()


def reduction(rng: Random) -> Call:
    op, rank = rng.choice(("sum", "amax")), rng.randint(1, 5)
    dtype = draw_dtype(rng, KERNELS[op].accepts)
    x, label = draw_array(rng, draw_shape(rng, dtype, rank), dtype)
    axes = sorted(rng.sample(range(rank), rng.choice((1, rng.randint(1, rank)))))
    tensor, theirs = as_tensor(x), getattr(torch, op)
    ours = run(op, {"x": x}, axis=axes)
    return f"{op} {label} over {axes}", ours, lambda: theirs(tensor, axes).contiguous()


def pad(rng: Random) -> Call:
    mode, dtype = rng.choice(("constant", *PAD_MODES)), draw_dtype(rng, REAL[:-1])
    padded = rng.randint(1, 5 if mode == "constant" else 3)
    rank = rng.randint(padded, 5) if mode == "constant" else padded + rng.randint(1, 2)
    x, label = draw_array(rng, draw_shape(rng, dtype, rank), dtype)
    pairs = [(0, 0)] * (rank - padded)
    for n in x.shape[-padded:]:
        widths = (0, 1, 1, 2, 3, n // 4, -(n // 4))
        pairs.append((min(rng.choice(widths), n // 2), min(rng.choice(widths), n // 2)))
    listed = [width for pair in pairs[::-1][:padded] for width in pair]
    theirs = partial(torch.nn.functional.pad, as_tensor(x), listed, PAD_MODES[mode])
    ours = partial(npu_ops.pad, x, pairs, mode)
    return f"{mode} pad {label} by {pairs[-padded:]}", ours, lambda: theirs().contiguous()


def pooling(rng: Random) -> Call:
    dtype = rng.choice(FLOATS)
    x, label = draw_array(rng, draw_shape(rng, dtype, rng.randint(4, 5)), dtype)
    size = [rng.choice((1, min(n, 7), -(-n // 2), -(-n // 3), n)) for n in x.shape[-3:]]
    theirs = partial(torch.nn.functional.adaptive_max_pool3d, as_tensor(x), size, True)
    return f"pool {label} to {size}", partial(npu_ops.adaptive_max_pool3d, x, size), theirs


def layout(rng: Random) -> Call:
    dtype = rng.choice((*FLOATS, "int8"))
    x, label = draw_array(rng, draw_shape(rng, dtype, 4), dtype)
    (n, c, h, w), c0, tensor = x.shape, 32 // x.itemsize, as_tensor(x)
    name = rng.choice(("NHWC", "NC1HWC0")) if c > 2 else "NHWC"

    def theirs() -> object:
        if name == "NHWC":
            return tensor.permute(0, 2, 3, 1).clone(memory_format=torch.contiguous_format)
        whole = torch.nn.functional.pad(tensor, (0, 0, 0, 0, 0, -c % c0)) if c % c0 else tensor
        blocks = whole.reshape(n, -1, c0, h, w).permute(0, 1, 3, 4, 2)
        return blocks.clone(memory_format=torch.contiguous_format)

    return f"{label} to {name}", partial(npu_ops.to_layout, x, name), theirs


def conversion(rng: Random) -> Call:
    source, dtype = rng.sample(("float32", rng.choice(("float16", "bfloat16"))), 2)
    x, label = draw_array(rng, draw_shape(rng, source, 1), source)
    theirs = partial(as_tensor(x).to, getattr(torch, dtype))
    return f"{label} to {dtype}", partial(cast, x, dtype), theirs


COUNTS = {elementwise: 50, reduction: 45, pad: 35, pooling: 7, layout: 8, conversion: 5}


def ratios(draw: Callable[[Random], Call], count: int, seed: int) -> Iterator[tuple[float, str]]:
    for number in range(count):
        label, ours, theirs = draw(Random(f"{seed} {number}"))
        best = best_seconds({"ours": ours, "PyTorch": at_its_best(theirs)}, 2, 0.012)
        yield best["PyTorch"] / best["ours"], label


def main(seed: int) -> None:
    print(f"\nRandom calls of 1 to 200 MiB, seed {seed}: times faster than PyTorch")
    for draw, count in COUNTS.items():
        found = sorted(ratios(draw, count, seed))
        mean = geometric_mean(without_outliers([ratio for ratio, _ in found]))
        slower = [(ratio, label) for ratio, label in found if ratio < 1]
        print(f"  {draw.__name__}: mean {mean:.2f}x; {len(slower)} of {count} below 1; the worst:")
        for ratio, label in slower or found[:1]:
            print(f"    {ratio:5.2f}x  {label}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
