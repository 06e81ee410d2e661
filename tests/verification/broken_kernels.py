"""Outputs made faulty by plain test code, a way for each form of each cause.

`python -m tests.verification.broken_kernels 200` prints how often verify names each one first.
"""

import sys
from collections import Counter
from functools import partial
from zlib import crc32

import ml_dtypes
import numpy as np

import npu_ops
from tests.verification import right_kernels as right
from tests.verification.right_kernels import pick, stored

WAYS = {}


def way(cause, **variants):
    """Register `function(rng) -> (job, actual)`, or None where the draw does not suit it."""

    def register(function):
        for name, options in (variants or {"": {}}).items():
            WAYS[cause, f"{function.__name__} {name}".strip()] = partial(function, **options)
        return function

    return register


def any_job(rng):
    return pick(rng, right.JOBS)(rng)


def flat_job(rng, **options):
    return pick(rng, [right.add_job, right.custom_job])(rng, **options)


def owners(job):
    """The core and the iteration of every element, flat."""
    tiling, shape = npu_ops.plan(job.case).tiling, job.right[0].shape
    if tiling is None:
        return np.zeros((2, job.right[0].size), int)
    found = tiling.tiles.owner(np.unravel_index(np.arange(job.right[0].size), shape))
    return np.broadcast_arrays(*found)


def blanked(rng, job, where):
    """Unwritten elements hold zero, or one junk value."""
    junk, actual = pick(rng, [0, 0, 77, -1]), [each.copy() for each in job.right]
    for array in actual:
        array.reshape(-1)[where(array) if callable(where) else where] = junk
    return actual


def block(array):
    return 32 // array.itemsize


@way("tail_unwritten")
def tensor_block(rng):
    job = any_job(rng)
    if job.right[0].size > 16:
        return job, blanked(rng, job, lambda a: slice(a.size - a.size % block(a), None))


@way("tail_unwritten")
def row_blocks(rng):
    job = any_job(rng)
    row = job.right[0].shape[-1]
    if row > 32 // min(a.itemsize for a in job.right):
        return job, blanked(rng, job, lambda a: np.arange(a.size) % row >= row - row % block(a))


@way("tail_unwritten", tiled={"known": True}, untiled={"known": False})
def core_ends(rng, known):
    job = flat_job(rng) if known else right.custom_job(rng)
    tiling, size = job.case["tiling"], job.right[0].size
    unit = pick(rng, [block(job.right[0]), tiling["tileLength"]])
    where = np.zeros(size, bool)
    for start in range(0, size, tiling["blockLength"]):
        stop = min(start + tiling["blockLength"], size)
        where[stop - (stop - start) % unit : stop] = True
    return job if known else right.untiled(job), blanked(rng, job, where)


@way("tail_unwritten")
def tile_blocks(rng):
    job = flat_job(rng, dtype="float16")
    tiling = job.case["tiling"]
    tiling["tileLength"] += int(rng.integers(1, 16))
    core, turn = owners(job)
    tile = core * core.size + turn
    start, stop = np.searchsorted(tile, tile), np.searchsorted(tile, tile, "right")
    return job, blanked(rng, job, np.arange(tile.size) >= stop - (stop - start) % 16)


@way("tail_unwritten")
def last_tiles(rng):
    job = any_job(rng)
    core, turn = owners(job)
    last = np.array([turn[core == c].max(initial=0) for c in range(core.max() + 1)])
    if last[0] > 0:
        return job, blanked(rng, job, turn == last[core])


@way("core_unwritten", tiled={"known": True}, untiled={"known": False})
def silent_cores(rng, known):
    job = any_job(rng) if known else right.custom_job(rng)
    core, _ = owners(job)
    if core.max() > 1:
        silent = rng.choice(core.max(), rng.integers(1, min(core.max(), 4)), replace=False)
        return job if known else right.untiled(job), blanked(rng, job, np.isin(core, silent))


@way("stale_tile", one={"every": False}, all={"every": True}, untiled={"known": False})
def stale(rng, every=False, known=True):
    job = any_job(rng) if known else right.custom_job(rng)
    (core, turn), step = owners(job), pick(rng, [2, -2])
    tiles = sorted(set(zip(core.tolist(), turn.tolist(), strict=True)))
    places = {(c, t): np.flatnonzero((core == c) & (turn == t)) for c, t in tiles}
    pairs = [(places[c, t], places[c, t + step]) for c, t in tiles if (c, t + step) in places]
    pairs = [(own, other) for own, other in pairs if own.size == other.size]
    actual = [each.copy() for each in job.right]
    for own, other in pairs if every or not pairs else [pick(rng, pairs)]:
        for array, source in zip(actual, job.right, strict=True):
            array.reshape(-1)[own] = source.reshape(-1)[other]
    return job if known else right.untiled(job), actual


def pitched(array):
    padding = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % block(array))]
    return np.pad(array, padding)


def as_the_case_says(array, like):
    raw = np.frombuffer(array.tobytes().ljust(like.nbytes, b"\0")[: like.nbytes], like.dtype)
    return raw.reshape(like.shape)


@way("row_pitch", cut={"whole": False}, whole={"whole": True})
def written_at_a_pitch(rng, whole):
    job = any_job(rng)
    if job.right[0].ndim > 1 and job.right[0].size > 32:
        return job, [pitched(a) if whole else as_the_case_says(pitched(a), a) for a in job.right]


def rerun(job, **changed):
    case, inputs = job.case, job.inputs | changed
    if case["op"] == "pad":
        pairs = np.reshape(case["paddings"], (-1, 2))
        return right.pad(inputs["x"], pairs, case["mode"], case["value"])
    if "output_size" in case:
        return right.pool(inputs["x"], case["output_size"])
    return right.add(**inputs) if case["op"] == "add" else right.convolve(case, **inputs)


@way("row_pitch")
def read_at_a_pitch(rng):
    def misread(x):
        return as_the_case_says(x, pitched(x))[..., : x.shape[-1]]

    job = pick(rng, right.JOBS[:-1])(rng)
    if job.case["op"] == "custom":
        return job, [misread(job.right[0])]
    names = ["x", "y"] if job.case["op"] == "add" else ["x"]
    return job, rerun(job, **{name: misread(job.inputs[name]) for name in names})


OTHER_HALF = {"float16": "bfloat16", "bfloat16": "float16"}


@way("wrong_dtype", bits={"labelled": False}, labelled={"labelled": True})
def other_half_written(rng, labelled):
    job = pick(rng, right.JOBS[:-1])(rng, dtype=pick(rng, list(OTHER_HALF)))
    y = stored(job.right[0].astype("f4"), OTHER_HALF[job.right[0].dtype.name])
    return job, [y if labelled else y.view(job.right[0].dtype)]


@way("wrong_dtype")
def other_half_kernel(rng):
    dtype = pick(rng, list(OTHER_HALF))
    job, other = right.add_job(rng, dtype), stored(0, OTHER_HALF[dtype]).dtype
    y = right.add(*(array.view(other) for array in job.inputs.values()))[0]
    return job, [y.view(job.right[0].dtype)]


@way("wrong_dtype", bits={"labelled": False}, labelled={"labelled": True})
def other_index_width(rng, labelled):
    job, (wanted, other) = right.pool_job(rng), rng.permutation(["int32", "int64"]).tolist()
    y, indices = job.right[0], job.right[1].astype(wanted)
    job = job._replace(case=job.case | {"indices_dtype": wanted, "soc": "950"}, right=[y, indices])
    written = indices.astype(other)
    return job, [y, written if labelled else as_the_case_says(written, indices)]


def blocked(array):
    c0 = block(array)
    padded = np.pad(array, [(0, 0), (0, -array.shape[1] % c0)] + [(0, 0)] * (array.ndim - 2))
    laid = np.moveaxis(padded.reshape(len(array), -1, c0, *array.shape[2:]), 2, -1)
    return laid.swapaxes(1, 2) if array.ndim == 5 else laid


@way("wrong_layout", cut={"whole": False}, whole={"whole": True})
def other_layout(rng, whole):
    job, lay = any_job(rng), pick(rng, [blocked, lambda array: np.moveaxis(array, 1, -1)])
    if job.right[0].ndim > 3 and job.right[0][0, 0].size > 1:
        return job, [lay(a) if whole else as_the_case_says(lay(a), a) for a in job.right]


@way("wrong_layout")
def input_taken_for_channels_last(rng):
    job = pick(rng, [right.pool_job, right.quant_job, right.conv3d_job])(rng)
    x = job.inputs["x"]
    return job, rerun(job, x=np.moveaxis(x.reshape(len(x), *x.shape[2:], -1), -1, 1))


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


def changes(job, actual):
    pairs = zip(actual, job.right, strict=False)
    return any(
        a.dtype != r.dtype
        or a.size != r.size
        or not np.array_equal(a.ravel().astype("f8"), r.ravel().astype("f8"), equal_nan=True)
        for a, r in pairs
    )


def trials(key, count):
    """So many draws in which the fault changes the output."""
    rng = np.random.default_rng(crc32(repr(key).encode()))
    for _ in range(200 * count):
        with np.errstate(all="ignore"):
            made = WAYS[key](rng)
            counts = made and changes(*made)
        if counts:
            yield made
            if not (count := count - 1):
                return
    raise AssertionError(f"{key} seldom changes the output")


def corrupted(rng, job):
    """Noise, junk, flipped bits or zeros at random places."""
    actual = [each.copy() for each in job.right]
    flat = pick(rng, actual).reshape(-1)
    many = pick(rng, [1, 2, 5, flat.size // 50, flat.size // 5, flat.size])
    how = pick(rng, ["noise", "junk", "flip", "zero"][: 3 + (1 < many < flat.size > 100)])
    at = rng.choice(flat.size, min(max(many, 1), flat.size), replace=False)
    if how == "flip":
        raw = flat.view(f"u{flat.itemsize}")
        raw[at] ^= (1 << rng.integers(0, 8 * flat.itemsize, at.size)).astype(raw.dtype)
    else:
        size = np.median(np.nan_to_num(np.abs(flat.astype("f8")))) or 1
        noise = rng.normal(0, min(size, 1e30) * 20, at.size) * (how != "zero")
        flat[at] = stored(noise + flat[at].astype("f8") * (how == "noise"), flat.dtype.name)
    return actual


def main(count, only=""):
    total = Counter()
    for key in (key for key in WAYS if only in " ".join(key)):
        tally, others = Counter(outputs=count), Counter()
        for job, actual in trials(key, count):
            report = job.verify(actual)
            ids = [cause.id for cause in report.causes] or [None]
            exact = bool(report.causes) and report.causes[0].exact
            tally.update(first=ids[0] == key[0], exact=exact and ids[0] == key[0])
            tally.update(false_exact=exact and key[0] not in ids, passed=bool(report.passed))
            others.update(f"{id}{'!' * exact}" for id in ids[:1] if id != key[0])
        shares = (f"{name} {tally[name] / count:6.1%}" for name in ("first", "exact", "passed"))
        print(f"{' '.join(key):52}", *shares, dict(others) or "", flush=True)
        total.update(tally)
    rng = np.random.default_rng(0)
    for _ in range(20 * count * (only in "false")):
        with np.errstate(all="ignore"):
            job = any_job(rng)
            report, spoilt = job.verify(job.right), job.verify(corrupted(rng, job))
        total.update(right_and_corrupted=1, right_failed=not report.passed)
        total.update(f"false exact {c.id}" for c in (*report.causes, *spoilt.causes) if c.exact)
    print(dict(total))


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
