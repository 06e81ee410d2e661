"""Arbitrary cases: sound ones, ones with odd figures, and ones that are not cases at all."""

import copy
from contextlib import suppress
from random import Random

from hypothesis import strategies as st

import npu_ops
from npu_ops.core.chips import CHIPS, FIGURES
from npu_ops.core.dtypes import BITS
from npu_ops.ops import operator
from tests.conv.conv_cases import random_case, tensor

randoms = st.integers(0, 2**32).map(Random)

FLOATS = ("float16", "float32", "bfloat16")
EXTENTS = (1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 130)
SMALL = (-2, -1, 0, 0, 1, 1, 2, 3, 5, 16, 31, 32, 100)
LARGE = (4096, 4097, 65535, 10**6 + 3, 2**24, 2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**48)
VAST = (2**61 - 1, 2**62, 2**63 - 1, 2**63, -(2**31), -(2**63))
JUNK = (
    None, True, "", "x", "<b>*a*", "\ud800", "\0", 1.5, float("nan"), float("inf"), 10**400,
    [], [[]], [None], [1], [1] * 17, [[1, 2], [3]], {}, {"": 0}, {"shape": 1}, "9" * 5000,
)  # fmt: skip


def figure(rng):
    return rng.choice(rng.choice((SMALL, SMALL, LARGE, LARGE, VAST)))


def _shape(rng, rank):
    return [
        rng.choice(EXTENTS if rank < 4 else EXTENTS[: 11 if rank < 6 else 3]) for _ in range(rank)
    ]


def _pad(rng):
    shape = _shape(rng, rng.choice((0, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 16)))
    reach = [rng.choice((0, n - 1, n - 1, min(n, 3))) if len(shape) < 9 else 0 for n in shape]
    return {
        "op": "pad",
        "x": tensor(shape, rng.choice(rng.choice((FLOATS, tuple(BITS))))),
        "paddings": [rng.randint(-(rng.random() < 0.1), n) for n in reach for _ in "ab"],
        "mode": rng.choice(("constant", "constant", "reflect", "edge", "symmetric", "circular")),
        "value": rng.choice((0, 0, 1.5, -1e40, 2**70, float("nan"))),
    }


def _pool(rng):
    return {
        "op": "adaptive_max_pool3d",
        "x": tensor(
            [*_shape(rng, 4)[: rng.choice((1, 2, 2))], *_shape(rng, 3)], rng.choice(FLOATS)
        ),
        "output_size": [rng.choice((1, 1, 2, 3, 7, 20)) for _ in range(3)],
        "nan_path": rng.random() < 0.2,
    }


def _conv(rng):
    case = random_case(rng.randrange(2**32))
    if case["op"] == "quant_conv" and rng.random() < 0.5:
        dtype = case["x"]["dtype"] = case["weight"]["dtype"] = rng.choice(("int8", "hifloat8"))
        case |= {"out_dtype": dtype, "entry": "operator"}
        case |= {"bias": None, "offset_x": 0} if dtype != "int8" else {}
    case |= {"pad_mode": rng.choice(("SAME", "VALID"))} if rng.random() < 0.1 else {}
    return case | ({"soc": case["soc"]["base"]} if rng.random() < 0.6 else {})


def _vector(rng):
    op = rng.choice(("add", "sub", "mul", "div", "maximum", "exp", "sum", "amax", "custom"))
    shape = _shape(rng, rng.choice((0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 16)))
    dtype = rng.choice((*FLOATS, *FLOATS, "int32", "int16", rng.choice(tuple(BITS))))
    case = {"op": op, "y" if op == "custom" else "x": tensor(shape, dtype)}
    if op in ("sum", "amax"):
        case |= {"axis": rng.randint(-1, max(len(shape) - 1, 0)), "keepdim": rng.random() < 0.5}
    elif op not in ("exp", "custom"):
        case["y"] = tensor([n if rng.random() < 0.8 else 1 for n in shape], dtype)
    flat = {"blockDim": rng.choice(EXTENTS[:9]), "tileLength": rng.choice(EXTENTS), "bufferNum": 2}
    ranges = {"coreRanges": [sorted(rng.sample(range(99), 2)) for _ in range(3)]}
    own = [{"tiling": flat}, {"tiling": ranges}, {"tile_shape": _shape(rng, len(shape))}]
    return case | rng.choice([{}, {}, *own])


def _flip(rng):
    return {"op": "flip", "x": tensor(_shape(rng, 2), rng.choice(tuple(BITS)))}


def sound_case(rng):
    """Small, and more often accepted than not."""
    case = rng.choice((_pad, _pad, _pool, _pool, _conv, _conv, _vector, _vector, _flip))(rng)
    if "soc" not in case and rng.random() < 0.5:
        case["soc"] = rng.choice(("950", "950", "310p", *rng.sample(tuple(CHIPS), 2)))
    return case | ({"entry": "aclnn"} if rng.random() < 0.15 else {})


def places(data):
    """Every (container, key) within JSON data."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


def odd_figure(rng, data):
    if spots := [(held, key) for held, key in places(data) if type(held[key]) is int]:
        held, key = rng.choice(spots)
        held[key] = figure(rng)


def junk(rng, data):
    held, key = rng.choice(list(places(data)))
    if rng.random() < 0.25:
        del held[key]
    else:
        held[key] = copy.deepcopy(rng.choice(JUNK))


def _odd_extent(rng, case):
    """One axis changes in every tensor that shares it, so that the call may stay acceptable."""
    shapes = [held[key] for held, key in places(case) if key == "shape" and held[key]]
    if shapes:
        axis = rng.randrange(len(first := rng.choice(shapes)))
        old, new = first[axis], figure(rng)
        for shape in shapes:
            shape[axis : axis + 1] = [new if n == old else n for n in shape[axis : axis + 1]]


def _odd_chip(rng, case):
    soc = case.get("soc", "910b")
    name = rng.choice((*FIGURES, *("vector_cores", "cube_cores", "ub_bytes") * 3))
    case["soc"] = ({"base": soc} if isinstance(soc, str) else soc) | {name: figure(rng)}


def _odd_tiling(rng, case):
    with suppress(npu_ops.CaseError):
        plan = npu_ops.plan(case)
        data = plan.to_dict()["tiling"]["data"] if plan.tiling else {}
        usual = operator(case["op"]).tiling_fields(plan.case)
        name = rng.choice(rng.choice((usual, tuple(data))) or ("blockDim",))
        old = data[name] if type(data.get(name)) is int else 8
        value = rng.choice((old - 1, old + 1, old * 2, old // 2, 1, figure(rng), figure(rng)))
        case["tiling"] = case.get("tiling", {}) | {name: value}


def odd_case(rng):
    """Well formed, but with zero, negative or vast figures anywhere, or a tiling of its own."""
    case = sound_case(rng)
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3, 5))):
        rng.choice((odd_figure, _odd_extent, _odd_chip, _odd_tiling))(rng, case)
    return case


def any_case(rng):
    case = odd_case(rng)
    if rng.random() < 0.15:
        junk(rng, case)
    return case
