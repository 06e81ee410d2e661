"""Ways to get an operator, an address or the arithmetic wrong."""

from functools import partial

import ml_dtypes
import numpy as np

from tests.verification import right_kernels as right
from tests.verification.faulty_stores import (
    as_the_case_says,
    block,
    flat_job,
    owners,
    pitched,
    rerun,
    way,
)
from tests.verification.right_kernels import pick, stored


@way("pad_order", swapped={}, reversed={"how": "reversed"}, layout={"how": "layout"})
def misread_paddings(rng, how="swapped"):
    job = right.pad_job(rng, shape=right.extents(rng, 40, 40))
    pairs = np.reshape(job.case["paddings"], (2, 2))
    before = {"swapped": pairs[:, 1], "reversed": pairs[::-1, 0], "layout": pairs[0]}[how]
    pairs = np.stack([before, pairs.sum(axis=1) - before], axis=1)
    if pairs.min() >= 0 and pairs.max() < 4:
        return job, right.pad(job.inputs["x"], pairs, job.case["mode"], job.case["value"])


@way("pad_mode")
def other_mode(rng):
    job, mode = right.pad_job(rng), pick(rng, ["edge", "reflect", "symmetric", "circular"])
    return job, rerun(job._replace(case=job.case | {"mode": mode}))


@way("pad_value")
def other_constant(rng):
    job, value = right.pad_job(rng, mode="constant"), pick(rng, [0, rng.uniform(-50, 50)])
    return job, rerun(job._replace(case=job.case | {"value": value}))


def pooled(rng, values=lambda x, rng: x, **mistake):
    job = right.pool_job(rng, values=lambda x: values(x, rng))
    actual = right.pool(job.inputs["x"], job.case["output_size"], **mistake)
    return job, actual[: 1 if "base" not in mistake and rng.integers(4) == 0 else 2]


def by_floor(o, inputs, outputs):
    return o * inputs // outputs, (o + 1) * inputs // outputs


def by_stride(o, inputs, outputs):
    return o * (inputs // outputs), inputs - (outputs - 1 - o) * (inputs // outputs)


def with_nans(x, rng):
    return np.where(rng.random(x.shape) < 0.05, np.nan, x)


def by_ceiling(o, inputs, outputs):
    return o * (inputs // outputs), o * (inputs // outputs) - (-inputs // outputs)


def with_empty_channel(x, rng):
    x[:, rng.integers(x.shape[1])] = -np.inf
    return x


@way("max_start")
def lowest_finite(rng):
    job = right.pool_job(rng, values=lambda x: with_empty_channel(x, rng))
    (y, indices), lowest = job.right, ml_dtypes.finfo(job.right[0].dtype).min
    return job, [np.maximum(y, lowest), np.where(y < lowest, pick(rng, [0, -1]), indices)]


way(
    "window_rule",
    floor={"window": by_floor},
    stride={"window": by_stride},
    ceiling={"window": by_ceiling},
)(pooled)
way("tie_order", last={"last": True, "values": lambda x, rng: x.round()})(pooled)
way(
    "nan_ignored",
    first={"sees_nan": False, "values": with_nans},
    lowest={"sees_nan": False, "start": -np.inf, "values": with_nans},
)(pooled)
way("zero_in_max", start={"start": 0.0, "values": lambda x, rng: x - pick(rng, [1, 20])})(pooled)
way("index_base", tensor={"base": "tensor"}, window={"base": "window"})(pooled)


@way("zero_in_max")
def zero_lanes(rng):
    job = right.pool_job(rng, values=lambda x: x - 3)
    return job, [np.maximum(job.right[0], stored(0, job.right[0].dtype.name)), job.right[1]]


def convolved(rng, make=right.quant_job, **mistake):
    job = make(rng)
    return job, right.convolve(job.case, **job.inputs, **mistake)


way("border_fill", other={"other_fill": True})(convolved)
way(
    "bias_order",
    other={"other_order": True},
    none={"no_bias": True},
    float={"no_bias": True, "make": right.conv3d_job},
)(convolved)
way("scale_precision", full={"full_scale": True})(convolved)
way(
    "rounding",
    truncate={"rounding": "truncate"},
    away={"rounding": "away", "make": partial(right.quant_job, scales=(0.5, 0.5))},
)(convolved)
way(
    "overflow_mode",
    other={"other_overflow": True, "make": partial(right.quant_job, scales=(1, 4))},
    int16={"int16": True, "make": partial(right.quant_job, packed=True)},
)(convolved)
way("kernel_flipped", int8={"flipped": True}, float={"flipped": True, "make": right.conv3d_job})(
    convolved
)


def addressed(rng, source, operand=None, known=True, least_tiles=1):
    """An add or a copy that takes each element from `source(position, core, tile start, rng)`."""
    job = right.add_job(rng) if operand else flat_job(rng) if known else right.custom_job(rng)
    tiling, at = job.case["tiling"], np.arange(job.right[0].size)
    core = at - at % tiling["blockLength"]
    tile = (at - core) // tiling["tileLength"] * tiling["tileLength"]
    if tiling["blockLength"] >= least_tiles * tiling["tileLength"] and at.size > 64:
        taken = source(at, core, tile, rng).clip(0, at.size - 1).reshape(job.right[0].shape)
        if operand:
            return job, rerun(job, **{operand: job.inputs[operand].ravel()[taken]})
        return job if known else right.untiled(job), [job.right[0].ravel()[taken]]


def no_core_offset(at, core, tile, rng):
    return at - core


def no_tile_offset(at, core, tile, rng):
    return at - tile


def one_core_astray(at, core, tile, rng):
    return at - core * (core == pick(rng, np.unique(core)))


way(
    "wrong_offset",
    core={"source": no_core_offset},
    core_of_y={"source": no_core_offset, "operand": "y"},
    core_untiled={"source": no_core_offset, "known": False},
    tile={"source": no_tile_offset, "least_tiles": 2},
    tile_of_x={"source": no_tile_offset, "operand": "x", "least_tiles": 2},
    tile_untiled={"source": no_tile_offset, "known": False, "least_tiles": 2},
    one_core={"source": one_core_astray},
    one_core_of_y={"source": one_core_astray, "operand": "y"},
)(addressed)


@way("repeated_lane", row={"per_row": True}, block={"per_row": False})
def first_lane(rng, per_row):
    job = right.add_job(rng, shape=right.extents(rng, 60, 90))
    y = job.inputs["y"]
    at, lanes = np.arange(y.size).reshape(y.shape), y.shape[1] if per_row else block(y)
    return job, rerun(job, y=y.ravel()[at - at % lanes])


@way("row_pitch")
def view_taken_for_contiguous(rng):
    job = right.add_job(rng, shape=right.extents(rng, 60, 60))
    x = job.inputs["x"]
    wide = np.hstack([x, rng.permuted(x)[:, : rng.integers(1, x.shape[1] + 1)]])
    return job, rerun(job, x=wide.ravel()[: x.size].reshape(x.shape))


def by_tiles(rng, spoil):
    """A kernel over a grid of 2-D tiles, each of which it spoils alike."""
    rows, columns = right.extents(rng, 12, 60)
    job = right.custom_job(rng, shape=[rows * rng.integers(2, 6), columns * pick(rng, [1, 1, 3])])
    actual = job.right[0].copy()
    for row, column in np.ndindex(len(actual) // rows, actual.shape[1] // columns):
        tile = actual[row * rows :, column * columns :][:rows, :columns]
        tile[...] = spoil(tile)
    case = right.untiled(job).case | {"tile_shape": [rows, columns]}
    return job._replace(case=case), [actual]


def packed_count(tile):
    lanes = np.arange(pitched(tile).size).reshape(len(tile), -1)[:, : tile.shape[1]]
    return np.where(lanes < tile.size, tile, np.zeros_like(tile))


way(
    "row_pitch",
    restarting={"spoil": lambda tile: as_the_case_says(pitched(tile), tile)},
    count={"spoil": packed_count},
)(by_tiles)
way(
    "tail_unwritten",
    first_row={"spoil": lambda tile: np.pad(tile[:1], [(0, len(tile) - 1), (0, 0)])},
)(by_tiles)


def related(rng, relation, dtype=None):
    job = right.custom_job(rng, dtype or pick(rng, right.FLOATS), right.extents(rng, 60, 90))
    golden = job.right[0].astype("f8")
    size = np.median(np.abs(golden))
    return job, [stored(relation(golden, size, rng), job.right[0].dtype.name)]


way(
    "wrong_factor",
    overall={"relation": lambda g, size, rng: g * pick(rng, [-1, 2, 0.5, rng.uniform(1.2, 3)])},
    by_row={"relation": lambda g, size, rng: g * rng.uniform(0.3, 0.85, (len(g), 1))},
)(related)
way(
    "added_constant",
    overall={"relation": lambda g, size, rng: g + size * rng.uniform(0.5, 3)},
    by_column={"relation": lambda g, size, rng: g + size * rng.normal(0, 2, g.shape[1])},
)(related)
way(
    "clamp",
    relu={"relation": lambda g, size, rng: np.maximum(g, 0)},
    both={"relation": lambda g, size, rng: np.clip(g, -size, 1.5 * size)},
)(related)


def cut(values, bits):
    return (np.float32(values).view("u4") >> 23 - bits << 23 - bits).view("f4")


way(
    "reduced_precision",
    result={"relation": lambda g, size, rng: cut(g, int(rng.integers(5, 14))), "dtype": "float32"},
)(related)


@way("reduced_precision")
def hf32_operands(rng):
    job = right.conv3d_job(rng, "float32")
    return job, rerun(job, x=cut(job.inputs["x"], 10), weight=cut(job.inputs["weight"], 10))


@way("wrong_operator")
def other_operator(rng):
    job = right.add_job(rng, size=10 ** rng.uniform(-2, 2))
    x, y = (each.astype("f8") for each in job.inputs.values())
    result = pick(rng, [x - y, x * y, np.maximum(x, y), x + x])
    return job, [stored(result, job.right[0].dtype.name)]


@way("input_unchanged")
def input_stored(rng):
    job = right.add_job(rng)
    core, _ = owners(job)
    x = job.inputs["x"]
    return job, [np.where((core >= rng.integers(2)).reshape(x.shape), x, job.right[0])]


@way("unfilled_lanes")
def masked_junk(rng):
    job = right.custom_job(rng, pick(rng, right.FLOATS), right.extents(rng, 60, 90))
    actual = job.right[0].copy()
    job.right[0][np.triu(np.ones(actual.shape, bool), 1)] = 0
    return job, [actual]
