"""Small convolution cases, on chips small enough that they need every kind of tiling."""

import numpy as np
from hypothesis import strategies as st

from npu_ops.core.arrays import cast

BIAS = {"float16": "float16", "bfloat16": "float32", "float32": "float32", "int8": "float32"}


def tensor(shape, dtype):
    return {"shape": list(shape), "dtype": dtype}


def conv3d(x, weight, dtype="float16", bias=True, **more):
    case = {"op": "conv3d", "x": tensor(x, dtype), "weight": tensor(weight, dtype)}
    case |= {"bias": tensor(weight[:1], BIAS[dtype])} if bias else {}
    return case | ({"scale": tensor(weight[:1], "float32")} if dtype == "int8" else {}) | more


def quant(x, weight, scale="int64", bias="int32", dtype="int8", **more):
    case = {"op": "quant_conv", "x": tensor(x, dtype), "weight": tensor(weight, dtype)}
    case |= {"scale": tensor(weight[:1], scale), "bias": bias and tensor(weight[:1], bias)}
    return case | more


def whole_numbers(case):
    """Inputs whose float sums are exact in any order."""
    rng = np.random.default_rng(1)
    return {
        name: cast(rng.integers(-3, 4, case[name]["shape"]), case[name]["dtype"])
        for name in ("x", "weight", "bias")
        if case.get(name)
    }


def random_case(seed, kinds=("operator", "library", "groups")):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    kind = pick(*kinds)
    rank, groups = 3, pick(2, 3, 19) if kind == "groups" else 1
    kernel, stride, dilation = (
        [pick(*options) for _ in range(rank)] for options in ((1, 2, 3), (1, 1, 2), (1, 1, 2))
    )
    pads = [pick(0, 0, 0, 1, 4) for _ in range(2 * rank)]
    slack = [pick(0, 1, 2), pick(0, 3, 7), pick(1, 4, 8)]
    size = [d * (k - 1) + 1 + more for k, d, more in zip(kernel, dilation, slack, strict=True)]
    inputs, filters = (
        (pick(1, 3, 8), pick(1, 2, 16)) if groups > 1 else (pick(3, 40, 64), pick(5, 40, 96))
    )
    x, weight = [pick(1, 1, 3), inputs * groups, *size], [filters * groups, inputs, *kernel]
    soc = {
        "base": "Ascend910B1",
        "cube_cores": pick(1, 2, 6),
        "l1_bytes": pick(16, 24, 48, 256) * 1024,
        **{f"l0{side}_bytes": pick(2, 4, 32) * 1024 for side in "abc"},
    }
    more = {"soc": soc, "stride": stride, "dilation": dilation, "padding": pads, "groups": groups}
    if kind == "library":
        more["single_core"] = {"co": min(filters, pick(32, 96)), "do": 1, "m": pick(30, 64, 500)}
        more["build"] = pick("as_tiled", "as_tiled", "as_shipped")
    dtypes = ("float16", "bfloat16") if kind == "library" else tuple(BIAS)
    return conv3d(x, weight, pick(*dtypes), pick(True, False), **more)


seeds = st.integers(0, 2**32)


def moded_case(seed):
    """A case for the 950, or for a 910B's pointwise or HW mode. Its tiler may refuse it."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    kind = pick("2-D", "2-D", "block", "stacked", "float", "vector", "fixpipe", "pointwise", "wide")
    on_950, flat = kind not in ("pointwise", "wide"), kind in ("2-D", "block", "stacked")
    rank, plain = 3 - flat, kind == "pointwise" or (kind == "stacked" and pick(True, False))
    groups = pick(1, 1, 2, 19) if kind in ("2-D", "block", "float", "fixpipe") else 1
    kernel, stride, dilation = (
        [1 if plain else pick(*options) for _ in range(rank)]
        for options in ((1, 2, 3), (1, 1, 2), (1, 1, 2))
    )
    pads = [0 if plain else pick(0, 0, 0, 1, 4) for _ in range(2 * rank)]
    slack = [pick(0, 1), pick(0, 2, 5), pick(1, 8, 37, 70, 150)][-rank:]
    l1, batch = pick(3, 6, 12, 24, 48, 512), pick(1, 1, 3)
    if kind == "2-D" and pick(True, False, False):
        stride[0] = 64
    elif kind == "block":
        slack, l1, batch = [pick(2, 9), pick(8, 37)], pick(128, 512), pick(3, 7)
    elif kind == "stacked":
        slack, l1, batch = [pick(1, 2), pick(0, 3)], 512, pick(5, 12)
    elif kind == "wide":
        slack[2], l1 = pick(159, 200), pick(4, 8, 12)
    size = [d * (k - 1) + 1 + more for k, d, more in zip(kernel, dilation, slack, strict=True)]
    inputs, filters = (
        (pick(1, 3, 40), pick(1, 8, 24)) if groups > 1 else (pick(3, 40, 192), pick(1, 5, 40, 96))
    )
    x, weight = [batch, inputs * groups, *size], [filters * groups, inputs, *kernel]
    soc = {"base": "Ascend950" if on_950 else "Ascend910B1", "cube_cores": pick(1, 2, 6)}
    soc |= {"vector_cores": 2 * soc["cube_cores"], "l1_bytes": l1 * 1024}
    if kind not in ("block", "stacked"):
        soc |= {f"l0{side}_bytes": pick(2, 4, 32) * 1024 for side in "abc"}
    more = {"soc": soc, "stride": stride, "dilation": dilation, "padding": pads, "groups": groups}
    if flat or kind == "fixpipe":
        return quant(x, weight, bias=pick("int32", None), offset_x=pick(0, 5), **more)
    dtype = "int8" if kind == "vector" else pick("float16", "float32")
    return conv3d(x, weight, dtype, kind == "vector" or pick(True, False), **more)
