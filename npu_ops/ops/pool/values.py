"""Maxima and indices for any box of the output."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from npu_ops.core.arrays import Array, Arrays, Inputs
from npu_ops.core.boxes import Box, Span, cdiv, whole
from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import contiguous
from npu_ops.core.plan import Plan
from npu_ops.cpu.threads import launch
from npu_ops.ops.pool import loops
from npu_ops.ops.pool.case import PoolCase, problem_of
from npu_ops.ops.pool.windows import Windows

INFINITY_BITS = {"float32": 0x7F800000, "bfloat16": 0x7F800000, "float16": 0x7C000000}
THREAD_WORK = 200_000  # inputs read; less than this is not worth handing to another thread
KEY_WORK = 4  # packing and merging keys costs about as much as this many more lines
OUTPUT_WORK = 12  # an output costs about as much as reading this many inputs
PoolJob = Callable[[Array], tuple[Array, Array]]  # from x to the maxima and their indices


def pool_job(
    shape: Sequence[int],
    dtype: str,
    windows: Sequence[Windows],
    box: Sequence[Span],
    index_dtype: str = "int32",
) -> PoolJob:
    """The job of pooling `box` of the output from an input of `shape`, of rank 4 or 5."""
    extents = tuple(stop - start for start, stop in box)
    rules = [Windows(1, 0, 1, 1)] * (len(shape) - 3) + list(windows)
    single = [1, 0, 1, 1, 0, 1, 1, 1]
    axes = [single] * (5 - len(shape)) + [
        [length, span[0], extent, *rule, 1]
        for length, span, extent, rule in zip(shape, box, extents, rules, strict=True)
    ]
    # Where one window takes the whole row, rows join up: the axis above becomes the row.
    for axis in (-1, -2):
        if extents[axis] != 1 or rules[axis].under(box[axis]) != (0, shape[axis]):
            break
        n, c, d, h, w = axes
        row = w[loops.LENGTH]
        axes = [n, c, single, d, [h[loops.LENGTH] * row, *h[loops.FIRST : loops.UNIT], row]]
    outputs = prod(extents)
    rows = outputs and outputs // axes[-1][loops.COUNT]
    grain = 1 + THREAD_WORK // _row_work(axes)
    bits, index_kind = np.dtype("u4" if dtype == "float32" else "u2"), np.dtype(index_dtype)
    geometry, infinity = np.array(axes, np.int64), INFINITY_BITS[dtype]

    def pool(x: Array) -> tuple[Array, Array]:
        y, indices = np.empty(extents, x.dtype), np.empty(extents, index_kind)
        flat = contiguous(x).ravel().view(bits)
        flat.setflags(write=False)  # one compiled kernel then serves read-only inputs too
        if rows:
            results = y.ravel().view(bits), indices.ravel()
            launch(loops.pool_rows, rows, grain, flat, geometry, infinity, *results)
        return y, indices

    return pool


def _row_work(axes: list[list[int]]) -> int:
    """The cost of one row of outputs, in inputs read. A short line still takes a whole vector."""
    d, h, w = (cdiv(a[loops.STEP] * a[loops.UNIT], a[loops.DIVISOR]) for a in axes[-3:])
    width = axes[-1][loops.COUNT]
    return (d * h + KEY_WORK) * (w * width + loops.LANES) + OUTPUT_WORK * width


def prepare(plan: Plan[PoolCase]) -> Callable[[Inputs], Arrays]:
    problem, box = problem_of(plan), whole(plan.output.shape)
    job = pool_job(problem.shape, problem.dtype, problem.windows, box, problem.index_dtype)
    return lambda inputs: job(inputs["x"])


def compute(plan: Plan[PoolCase], inputs: Inputs, box: Box) -> Arrays:
    problem, x = problem_of(plan), inputs["x"]
    inside = all(0 <= a <= b <= n for (a, b), n in zip(box, problem.output_shape, strict=True))
    if x.shape != problem.shape or x.itemsize != problem.item_bytes or not inside:
        raise CaseError("the input or the box does not fit the plan")  # the kernel trusts both
    return pool_job(problem.shape, problem.dtype, problem.windows, box, problem.index_dtype)(x)
