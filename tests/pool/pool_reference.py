"""Adaptive max pooling by its definition, one element at a time, and data that is hard to pool."""

import itertools
import math

import ml_dtypes
import numpy as np

DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def adaptive_window(o, inputs, outputs):
    return range(o * inputs // outputs, -(-(o + 1) * inputs // outputs))


def takes(candidate, best):
    return candidate > best or math.isnan(candidate)


def naive_pool(x, output_size, window=adaptive_window, takes=takes, start=None):
    """`start` is the value that the fold begins with; by default the window's first element."""
    *lead, depth, height, width = x.shape
    y = np.empty((*lead, *output_size), x.dtype)
    indices = np.empty(y.shape, np.int32)
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float32)
    for channel in np.ndindex(*lead):
        volume, exact = wide[channel].ravel().tolist(), x[channel].ravel()
        for point in np.ndindex(*output_size):
            axes = map(window, point, (depth, height, width), output_size)
            places = [(d * height + h) * width + w for d, h, w in itertools.product(*axes)]
            at, best, moved = (
                places[0],
                volume[places[0]] if start is None else start,
                False,
            )
            for place in places:
                if takes(volume[place], best):
                    at, best, moved = place, volume[place], True
            y[channel + point] = exact[at] if moved or start is None else start
            indices[channel + point] = at
    return y, indices


def awkward(shape, dtype, seed):
    """Normal values, or many ties, both zeros, infinities, subnormals and NaNs of either sign."""
    rng = np.random.default_rng(seed)
    kind = DTYPES[dtype]
    tiny = float(ml_dtypes.finfo(kind).smallest_subnormal)
    pools = [
        rng.standard_normal(500),
        [0.0, -0.0, -1.0, -tiny],
        [-np.inf, -np.inf, -np.inf, -2.0],
        [np.nan, -np.nan, *[np.inf, 1.0, 2.0, -3.0, tiny, 0.0] * 5],
    ]
    return rng.choice(np.array(pools[seed % 4]).astype(kind), shape)
