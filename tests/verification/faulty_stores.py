"""Ways to leave an output unwritten, stale, or in another form, and the table of all ways."""

from functools import partial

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
