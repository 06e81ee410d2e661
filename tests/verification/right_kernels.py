"""Random cases with their inputs, and plain numpy kernels that share no code with the product.

Each kernel takes the mistakes that it can make as keyword arguments.
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np

import npu_ops
from tests.conv.naive_conv import rounded, sums

DTYPES = {"bfloat16": ml_dtypes.bfloat16}
FLOATS = ["float16", "bfloat16", "float32"]


class Job(NamedTuple):
    case: dict
    inputs: dict
    right: list

    def verify(self, actual, **options):
        if self.case["op"] == "custom":
            return npu_ops.verify(self.case, actual, golden=self.right, **options)
        return npu_ops.verify(self.case, actual, self.inputs, **options)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def stored(values, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(DTYPES.get(dtype, dtype))


def magnitude(rng):
    return 10 ** rng.uniform(-6, 4)


def data(rng, shape, dtype, size=1.0):
    drawn = rng.integers(-99, 99, shape) if "int" in dtype else rng.normal(0, 2 * size, shape)
    return stored(drawn, dtype)


def tensor(array):
    return {"shape": list(array.shape), "dtype": array.dtype.name}


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def custom(actual, golden, tiling=None, soc="910B", **options):
    case = {"op": "custom", "y": tensor(golden), "tiling": tiling, "soc": soc}
    return npu_ops.verify(case, [actual], golden=[golden], **options)


def extents(rng, *tops):
    return [int(rng.integers(max(top // 8, 1) + (top > 2), top + 1)) for top in tops]


def flat_tiling(rng, size):
    cores = int(rng.integers(2, 9))
    block = -(-size // cores)
    block = pick(rng, [block, -(-block // 16) * 16])
    tile = max(block // int(rng.integers(3, 9)) // 16 * 16, 16)
    return {"blockDim": -(-size // block), "blockLength": block, "tileLength": tile}


def flat_shape(rng):
    return extents(rng, *pick(rng, [(9000,), (90, 90), (6, 30, 40), (2, 24, 12, 14)]))


def add(x, y):
    return [stored(x.astype("f8") + y.astype("f8"), x.dtype.name)]


def add_job(rng, dtype=None, shape=None, size=None):
    shape, dtype = shape or flat_shape(rng), dtype or pick(rng, [*FLOATS, "int32"])
    x, y = data(rng, [2, *shape], dtype, size or magnitude(rng))
    case = {"op": "add", "x": tensor(x), "y": tensor(y), "tiling": flat_tiling(rng, x.size)}
    return Job(case, {"x": x, "y": y}, add(x, y))


def custom_job(rng, dtype=None, shape=None):
    dtype = dtype or pick(rng, [*FLOATS, "int32", "int8"])
    y = data(rng, shape or flat_shape(rng), dtype, magnitude(rng))
    return Job({"op": "custom", "y": tensor(y), "tiling": flat_tiling(rng, y.size)}, {}, [y])


def untiled(job):
    return job._replace(case={key: v for key, v in job.case.items() if key != "tiling"})


def pad(x, pairs, mode, value):
    if mode == "constant":
        return [np.pad(x, pairs, constant_values=stored(value, x.dtype.name))]
    return [np.pad(x, pairs, {"circular": "wrap"}.get(mode, mode))]


def pad_job(rng, dtype=None, shape=None, mode=None):
    shape = shape or [n + 3 for n in extents(rng, *pick(rng, [(60, 70), (3, 20, 9, 30)]))]
    x = data(rng, shape, dtype or pick(rng, [*FLOATS, "int32"]), magnitude(rng))
    pairs = [[0, 0]] * (x.ndim - 2) + rng.integers(0, 4, (2, 2)).tolist()
    mode = mode or pick(rng, ["constant", "edge", "reflect", "symmetric"])
    value = pick(rng, [0, 3, -7]) if mode == "constant" else 0
    case = {
        "op": "pad",
        "x": tensor(x),
        "paddings": np.ravel(pairs).tolist(),
        "mode": mode,
        "value": value,
    }
    return Job(case | {"soc": "Ascend950"}, {"x": x}, pad(x, pairs, mode, value))


def adaptive(o, inputs, outputs):
    return o * inputs // outputs, -(-(o + 1) * inputs // outputs)


def pool(x, size, window=adaptive, last=False, sees_nan=True, start=None, base="volume"):
    """The fold, over every channel at once."""
    real, channels = x.astype("f8"), x.shape[:2]
    y, indices = np.empty((*channels, *size)), np.empty((*channels, *size), np.int32)
    for at in np.ndindex(*size):
        spans = list(map(window, at, x.shape[2:], size))
        points = [np.add(p, [s[0] for s in spans]) for p in np.ndindex(*(b - a for a, b in spans))]
        numbers = [np.ravel_multi_index(p, x.shape[2:]) for p in points]
        numbers = range(len(points)) if base == "window" else numbers
        best = real[..., *points[0]] if start is None else np.full(channels, start)
        index = np.full(channels, numbers[0])
        for point, number in zip(points, numbers, strict=True):
            value = real[..., *point]
            wins = (value >= best if last else value > best) | (np.isnan(value) & sees_nan)
            best, index = np.where(wins, value, best), np.where(wins, number, index)
        y[..., *at], indices[..., *at] = best, index
    if base == "tensor":
        indices += np.arange(np.prod(channels)).reshape(*channels, 1, 1, 1) * x[0, 0].size
    return [stored(y, x.dtype.name), indices]


def pool_job(rng, dtype=None, shape=None, values=lambda x: x):
    shape = shape or extents(rng, 2, 200, 4, 7, 9)
    x = stored(values(rng.normal(0, 2, shape)) * magnitude(rng), dtype or pick(rng, FLOATS))
    size = [int(rng.integers(1, min(n, 5) + 1)) for n in shape[2:]]
    case = {"op": "adaptive_max_pool3d", "x": tensor(x), "output_size": size}
    return Job(case, {"x": x}, pool(x, size))


def convolve(case, x, weight, scale=None, bias=None, **mistakes):
    rank, packed = x.ndim - 2, scale is not None and scale.dtype != np.float32
    pads, ones = [case["padding"]] * rank, [1] * rank
    weight = np.flip(weight, range(2, x.ndim)) if mistakes.get("flipped") else weight
    fill = case["offset_x"] if packed != mistakes.get("other_fill", False) else 0
    total = sums(x.astype("f8"), weight, [case["stride"]] * rank, pads, pads, ones, fill=fill)
    shift = np.zeros(len(weight)) if mistakes.get("no_bias") else bias.astype("f8")
    shift = shift.reshape(-1, *ones)
    if mistakes.get("int16"):
        total, shift = np.clip(total + shift, -32768, 32767), 0 * shift
    if scale is None:
        return [stored(total + shift, x.dtype.name)]
    if packed:
        mask = 0xFFFFFFFF if mistakes.get("full_scale") else 0xFFFFE000
        scale = (scale & mask).astype(np.uint32).view(np.float32)
    scale = scale.reshape(-1, *ones)
    if packed != mistakes.get("other_order", False):
        result = (total + shift).astype("f4") * scale
    else:
        result = total.astype("f4") * scale + shift.astype("f4")
    saturate = case["saturate"] != mistakes.get("other_overflow", False)
    result = rounded(result, "float16", mistakes.get("rounding", "even"), saturate)
    return [stored(result, "float16")]


def quant_job(rng, dtype=None, shape=None, scales=(0.002, 0.02), packed=None):
    shape = shape or extents(rng, 2, 8, *pick(rng, [(14, 20), (4, 8, 10)]))
    shape, channels = [*shape[:2], *(max(n, 3) for n in shape[2:])], int(rng.integers(2, 20))
    packed = packed or len(shape) == 4 or bool(rng.integers(2))
    scale = rng.uniform(*scales, channels).astype(np.float32)
    inputs = {
        "x": data(rng, shape, "int8"),
        "weight": data(rng, (channels, shape[1], *[3] * (len(shape) - 2)), "int8"),
        "scale": scale.view(np.uint32).astype(np.int64) if packed else scale,
        "bias": data(rng, channels, "int32") * 9 if packed else data(rng, channels, "float32"),
    }
    case = {"op": "quant_conv", **{name: tensor(array) for name, array in inputs.items()}}
    case |= {"padding": 1, "stride": pick(rng, [1, 1, 2]), "saturate": bool(rng.integers(2))}
    case["offset_x"] = int(rng.integers(1, 60)) * pick(rng, [1, -1])
    return Job(case, inputs, convolve(case, **inputs))


def conv3d_job(rng, dtype=None, shape=None):
    shape, dtype = shape or extents(rng, 2, 8, 4, 8, 12), dtype or pick(rng, FLOATS)
    channels, size = int(rng.integers(2, 20)), magnitude(rng)
    inputs = {
        "x": data(rng, shape, dtype, size),
        "weight": stored(rng.normal(0, 0.2, (channels, shape[1], 3, 3, 3)), dtype),
        "bias": data(rng, channels, "float32" if dtype == "bfloat16" else dtype, size),
    }
    case = {"op": "conv3d", **{name: tensor(array) for name, array in inputs.items()}}
    case |= {"padding": 1, "stride": 1}
    return Job(case, inputs, convolve(case, **inputs))


def sum_job(rng, dtype=None, shape=None):
    """Summed backwards in float32, so not as the product does it."""
    x = data(rng, shape or extents(rng, 300, 200), dtype or pick(rng, FLOATS[1:]), magnitude(rng))
    total = np.cumsum(x[..., ::-1].astype("f4"), axis=-1)[..., -1]
    return Job({"op": "sum", "x": tensor(x)}, {"x": x}, [stored(total, x.dtype.name)])


JOBS = [add_job, custom_job, pad_job, pool_job, quant_job, conv3d_job, sum_job]
