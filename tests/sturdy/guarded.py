"""Kernels on arrays that touch an unreadable page, so that a stray access ends the process.

Run as `python -m tests.sturdy.guarded FIRST COUNT`, with NUMBA_BOUNDSCHECK=1 for the indexed
accesses. That misses the vector loads and stores, which take raw pointers: hence the pages.
"""

import ctypes
import mmap
import sys
from random import Random
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import npu_ops
import tests.conftest  # noqa: F401  (registers flip)
from npu_ops import running
from npu_ops.core import layouts
from npu_ops.core.boxes import slices, whole
from npu_ops.cpu import jobs
from npu_ops.ops.conv import engine
from npu_ops.ops.pad import values as pad_values
from npu_ops.ops.pool import values as pool_values
from npu_ops.ops.vector import elementwise, reductions
from tests.sturdy.arbitrary import odd_case, sound_case
from tests.sturdy.exercise import is_quick, ours

PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(shape, dtype, at_end):
    """An array that ends where a forbidden page starts, or starts where one ends."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = -(-size // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for fence in (0, PAGE + room):
        assert _protect(memory.ctypes.data + fence, PAGE, 0) == 0
    start = PAGE + (room - size if at_end else 0)
    return memory[start : start + size].view(dtype).reshape(shape)


def fence_outputs(at_end):
    def empty(shape, dtype=float):
        return fenced(shape, dtype, at_end)

    for module in (engine, jobs, pad_values, pool_values, elementwise, reductions):
        module.np = SimpleNamespace(**vars(np) | {"empty": empty})


def probe(rng, plan):
    """The whole output and a box of it, against each fence in turn."""
    plain, shape = running.gather_inputs(plan, {}), plan.outputs[0].shape
    box = tuple(tuple(sorted(rng.sample(range(n + 1), 2))) if n else (0, 0) for n in shape)
    wanted = None
    for at_end in (True, False):
        fence_outputs(at_end)
        inputs = {name: fenced(a.shape, a.dtype, at_end) for name, a in plain.items()}
        for name, array in plain.items():
            inputs[name][...] = array
        found = [running.compute(plan, inputs, part)[0] for part in (whole(shape), box)]
        assert found[1].shape == found[0][slices(box)].shape
        wanted = wanted or [each.tobytes() for each in found]
        assert wanted == [each.tobytes() for each in found], "a result depends on its address"


def probe_views(rng):
    """Large views that start and end at a fence, through what reads them in place."""
    dtype, rank = rng.choice(("int8", "float16", "float32", "int64")), rng.randint(2, 4)
    shape = rng.choices((2, 3, 7, 9, 17, 33), k=rank - 1)
    shape.insert(rng.randrange(rank), 300_000 // np.dtype(dtype).itemsize // int(np.prod(shape)))
    steps = rng.choices((1, 1, 1, 2, 3, -1), k=rank)
    held = [(n - 1) * abs(step) + 1 for n, step in zip(shape, steps, strict=True)]
    order, axes = rng.sample(range(rank), rank), rng.sample(range(rank), rng.randint(1, rank))
    for at_end in (True, False):
        fence_outputs(at_end)
        x = fenced(held, dtype, at_end)[tuple(slice(None, None, s) for s in steps)].transpose(order)
        x[...] = np.arange(x.size).reshape(x.shape) % 7
        case = {"entry": "aclnn", "x": {"shape": x.shape, "dtype": dtype}}
        line = fenced(5100, dtype, at_end)
        line[...] = np.arange(5100) % 101
        repeated = np.broadcast_to(line[-40:, None], (40, 20_000))
        for view in (x, repeated, sliding_window_view(line, 5000)):
            assert np.array_equal(layouts.packed(view), view)
        assert np.array_equal(npu_ops.pad(x, 1, "edge"), np.pad(x, 1, "edge"))
        assert np.array_equal(npu_ops.run(case | {"op": "add", "y": case["x"]}, x=x, y=x)[0], x + x)
        (top,) = npu_ops.run(case | {"op": "amax", "axis": axes}, x=x)
        assert np.array_equal(top, x.max(tuple(axes)))
        if dtype == "float32":  # its order of adding takes other loops
            (total,) = npu_ops.run(case | {"op": "sum", "axis": axes}, x=x)
            assert np.array_equal(total, x.sum(tuple(axes)))
        turned = fenced((601, 499), "float32", at_end).T
        turned[...] = 1
        total = {"op": "sum", "axis": [], "x": {"shape": turned.shape, "dtype": "float32"}}
        assert npu_ops.run(case | total, x=turned)[0] == turned.size


def main(first, count, dtypes):
    probed = 0
    for seed in range(first, first + count):
        if seed % 50 == 0:
            print(seed, "views", file=sys.stderr, flush=True)
            probe_views(Random(seed))
        rng = Random(seed)
        case = rng.choice((sound_case, odd_case))(rng)
        if dtypes and case.get("x", {}).get("dtype") not in dtypes:
            continue
        with ours():
            if is_quick(plan := npu_ops.plan(case)):
                print(seed, case, file=sys.stderr, flush=True)  # the last line names a crash
                probe(rng, plan)
                probed += 1
    print(probed)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
