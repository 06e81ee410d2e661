"""A naive pad, one output index at a time, and random cases for it."""

import numpy as np
from hypothesis import strategies as st

MODES = ["constant", "edge", "reflect", "symmetric", "circular"]


def shown(j, n, b, a, mode):
    t = j - b
    if mode == "circular":
        low = max(-b, 0)
        return low + (t - low) % (n - low - max(-a, 0))
    if 0 <= t < n:
        return t
    if t < 0:
        return {"constant": None, "edge": 0, "reflect": -t, "symmetric": -t - 1}[mode]
    mirrored = {"reflect": 2 * (n - 1) - t, "symmetric": 2 * n - 1 - t}
    return {"constant": None, "edge": n - 1, **mirrored}[mode]


def naive_pad(x, paddings, mode="constant", value=0):
    for axis, (n, b, a) in enumerate(zip(x.shape, paddings[::2], paddings[1::2], strict=True)):
        sources = [shown(j, n, b, a, mode) for j in range(n + b + a)]
        border = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), value, x.dtype)
        picks = np.array([n if source is None else source for source in sources], int)
        x = np.concatenate([x, border], axis).take(picks, axis)
    return x


def case(shape, paddings, mode="constant", dtype="float16", soc="Ascend950", **more):
    x = {"shape": list(shape), "dtype": dtype}
    return {"op": "pad", "soc": soc, "x": x, "paddings": paddings, "mode": mode, **more}


def noise(shape, dtype, seed=0):
    """Random bytes, so that every byte of an element counts."""
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(seed).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(raw, dtype).reshape(shape)


@st.composite
def calls(draw, elements=3000, rank=5, crops=True, modes=MODES):
    """(shape, paddings, mode) within the mode's limits, with a non-empty output."""
    mode, shape, pairs = draw(st.sampled_from(modes)), [], []
    for _ in range(draw(st.integers(1, rank))):
        room = max(elements, 1)
        n = draw(st.sampled_from([n for n in (5, 1, 2, 3, 7, 16, 33, 70, 300, 2500) if n <= room]))
        widest = n + 20 if mode in ("constant", "edge") else n - (mode == "reflect")
        widest = min(widest, room)
        pad = st.integers(0, min(widest, 2)) | st.integers(-(n // 3) * crops, widest)
        b, a = draw(st.just((0, 0)) | st.tuples(pad, pad))
        if mode == "circular":
            kept = n + min(b, 0) + min(a, 0)
            b, a = min(b, kept), min(a, kept)
        shape.insert(0, n)
        pairs = [b, a, *pairs]
        elements //= max(n + b + a, n)
    return shape, pairs, mode
