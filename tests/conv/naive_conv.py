"""A slow, plain convolution that shares no code with the engine, and random cases for it.

`python -m tests.conv.naive_conv` checks the engine against it in a process of its own, which is how
the other instruction sets are tested.
"""

import ctypes
import mmap
import sys
from unittest import mock

import ml_dtypes
import numpy as np

from npu_ops.core import hifloat8
from npu_ops.ops.conv import engine
from npu_ops.ops.conv.engine.channelwise import blocking
from npu_ops.ops.conv.engine.layout import WordLayer
from npu_ops.ops.conv.engine.schedule import pixel_schedule

STORAGE = {
    "int8": np.int8,
    "float16": np.float16,
    "float32": np.float32,
    "bfloat16": ml_dtypes.bfloat16,
    "float8_e4m3fn": ml_dtypes.float8_e4m3fn,
    "hifloat8": np.uint8,
}


def real(array, dtype):
    with np.errstate(invalid="ignore"):
        return (hifloat8.decode(array) if dtype == "hifloat8" else array).astype(np.float64)


def stored(values, dtype):
    with np.errstate(all="ignore"):
        return hifloat8.encode(values) if dtype == "hifloat8" else values.astype(STORAGE[dtype])


def sums(x, weight, stride, before, after, dilation, groups=1, fill=0):
    """One matrix product for each tap, in float64, on a padded copy."""
    padded = np.pad(
        x.astype("f8"), [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fill
    )
    axes = zip(padded.shape[2:], weight.shape[2:], stride, dilation, strict=True)
    out = [(size - d * (k - 1) - 1) // s + 1 for size, k, s, d in axes]
    total = np.zeros((len(x), groups, len(weight) // groups, int(np.prod(out))))
    for tap in np.ndindex(weight.shape[2:]):
        axes = zip(tap, out, stride, dilation, strict=True)
        under = padded[..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in axes)]
        taps = weight[..., *tap].astype("f8").reshape(groups, -1, weight.shape[1])
        total += taps @ under.reshape(len(x), groups, weight.shape[1], -1)
    return total.reshape(len(x), len(weight), *out)


def rounded(values, dtype, rounding, saturate=False):
    """Round by looking up both neighbours among all the dtype's values."""
    codes = np.arange(2 ** (8 * np.dtype(STORAGE[dtype]).itemsize - 1))
    sizes = real(codes.astype(f"u{np.dtype(STORAGE[dtype]).itemsize}").view(STORAGE[dtype]), dtype)
    codes = codes[np.isfinite(sizes)][np.argsort(sizes[np.isfinite(sizes)])]
    ladder = sizes[codes]
    past = 49152 if dtype == "hifloat8" else 2 * ladder[-1] - ladder[-2]
    ladder, size = np.append(ladder, past), np.minimum(np.abs(values.astype("f8")), past)
    low = np.minimum(np.searchsorted(ladder, size, side="right") - 1, len(codes) - 1)
    lean = 2 * size - ladder[low] - ladder[low + 1]
    up = {"away": lean >= 0, "even": (lean > 0) | (lean == 0) & (codes[low] % 2 == 1)}
    result = ladder[low + up.get(rounding, 0)]
    beyond = ladder[-2] if saturate else np.nan if dtype == "float8_e4m3fn" else np.inf
    return np.copysign(np.where(result == past, beyond, result), values)


def random_shapes(rng, rank):
    """x's and weight's shapes, and (stride, before, after, dilation, groups)."""
    groups = int(rng.choice([1, 1, 1, 2, 3, 8]))
    inputs, outputs = int(rng.choice([1, 1, 2, 3, 5, 16])), int(rng.choice([1, 1, 2, 7, 9, 20]))
    kernel, stride, dilation = (
        rng.choice(c, rank) for c in ([1, 2, 3, 3, 4], [1, 1, 1, 2, 2, 3, 4], [1, 1, 2, 5])
    )
    before, after = rng.choice([0, 0, 1, 2, 6], (2, rank))
    size = np.maximum(1, dilation * (kernel - 1) + 1 - before - after) + rng.integers(0, 6, rank)
    size[-1] += rng.choice([0, 9, 70, 140])
    lists = (tuple(each.tolist()) for each in (stride, before, after, dilation))
    x = (int(rng.integers(1, 4)), groups * inputs, *size.tolist())
    return x, (groups * outputs, inputs, *kernel.tolist()), (*lists, groups)


def random_values(rng, shape, dtype):
    """Floats are small multiples of 1/4, so that every order of summing them is exact."""
    if dtype == "int8":
        return rng.integers(-128, 128, shape, np.int8)
    return stored(rng.integers(-8, 9, shape).astype(np.float32) / 4, dtype)


def fenced(array, at_end):
    """A copy that touches an unreadable page, so that a read past that end kills the process."""
    if sys.platform == "win32":
        return array
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for fence in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), page, 0) == 0
    start = page + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def random_box(rng, shape):
    return tuple(tuple(sorted(rng.choice(n + 1, 2, replace=False).tolist())) for n in shape)


def check_sums(rng, dtype, x_shape, weight_shape, attributes):
    stride, before, _, dilation, groups = attributes
    x, weight = (random_values(rng, shape, dtype) for shape in (x_shape, weight_shape))
    fill = int(rng.integers(-128, 128)) if dtype == "int8" else 0
    expected = sums(real(x, dtype), real(weight, dtype), *attributes, fill)
    part = random_box(rng, expected.shape)
    window = engine.SlidingWindow(stride, before, dilation, groups)
    for at_end, box in ((True, tuple((0, n) for n in expected.shape)), (False, part)):
        operands = fenced(x, at_end), fenced(weight, at_end), dtype, window, box
        wanted = expected[tuple(slice(*span) for span in box)]
        about = (dtype, x_shape, weight_shape, attributes, box)
        assert np.array_equal(engine.accumulate(*operands, fill), wanted), about
        out_dtype = str(rng.choice(["float16", "bfloat16", "float32", "hifloat8"]))
        y = engine.convolve(*operands, engine.Epilogue(out_dtype), fill)
        assert y.tobytes() == stored(wanted.astype(np.float32), out_dtype).tobytes(), about


def check_large(rng):
    """Shapes that take several threads, chunks and slabs of K."""
    plain = ((1, 1), (1, 1), (1, 1), (1, 1))
    for dtype in ("int8", "float16", "bfloat16", "hifloat8"):
        check_sums(rng, dtype, (1, 300, 7, 7), (70, 300, 3, 3), (*plain, 1))
        check_sums(rng, dtype, (2, 40, 60, 50), (40, 1, 3, 3), (*plain, 40))
        check_sums(rng, dtype, (1, 6, 12, 40, 50), (9, 6, 3, 3, 3), (*[(1, 1, 1)] * 4, 1))
    check_sums(rng, "int8", (1, 1, 400, 400), (1, 1, 3, 3), ((1, 1), *[(170, 170)] * 3, 1))
    for dtype, taps, stride in (("float32", 14, 14), ("float16", 7, 4), ("int8", 11, 4)):
        attributes = (stride, stride), (0, 2), (0, 3), (1, 1), 1
        check_sums(rng, dtype, (2, 3, 45, 300), (10, 3, taps, taps), attributes)
    check_sums(rng, "int8", (1, 2, 3, 20000), (3, 2, 3, 3), (*plain, 1))
    check_sums(rng, "int8", (150, 3, 4, 4), (40, 3, 4, 4), ((4, 4), (0, 0), (0, 0), (1, 1), 1))


def check_small_planes(rng):
    """Depthwise layers in bundles of groups, and so few positions that lanes run along K."""
    for dtype, side, stride in (("int8", 7, 1), ("int8", 14, 2), ("float16", 7, 1)):
        attributes = ((stride, stride), (1, 1), (1, 1), (1, 1), 101)
        check_sums(rng, dtype, (1, 101, side, side), (101, 1, 3, 3), attributes)
    bare = ((1, 1), (0, 0), (0, 0), (1, 1))
    for batch, inputs, side, groups in ((1, 2048, 1, 1), (3, 531, 3, 2), (7, 1001, 2, 1)):
        x, weight = (batch, inputs * groups, side, side), (26, inputs, side, side)
        for dtype in ("int8", "bfloat16", "hifloat8"):
            check_sums(rng, dtype, x, weight, (*bare, groups))


def check_depthwise(rng):
    """Groups of one channel: any window, rows that share a vector or not, and several planes."""
    for case in range(60):
        x, weight, attributes = random_shapes(rng, 1 + case % 3)
        x = (*x[:-1], x[-1] + int(rng.choice([0, 30, 150])))
        dtype = ("int8", "int8", "int8", "float16", "hifloat8")[case % 5]
        check_sums(rng, dtype, x, (attributes[-1], *weight[1:]), attributes)


def channelwise():
    """While this holds, a layer takes the channelwise loops wherever they can serve it."""

    def schedule(*shapes, usual=engine.schedule):
        with mock.patch.object(blocking, "MOST_INSIDE", 1):
            pixels = blocking.pixel_blocking(WordLayer(*shapes))
        return pixel_schedule(pixels) if pixels else usual(*shapes)

    return mock.patch.object(engine, "schedule", schedule)


def along_positions(*operands):
    uncached = engine.schedule.__wrapped__
    with (
        mock.patch.object(engine, "schedule", uncached),
        mock.patch.dict(uncached.__globals__, pixel_blocking=lambda layer: None),
    ):
        return engine.accumulate(*operands)


def check_channelwise(rng):
    """Any window, dense and depthwise; then the other loops' bits, with weights of inf too."""
    with channelwise():
        for case in range(72):
            x, weight, attributes = random_shapes(rng, 1 + case // 6 % 3)
            if case % 2:
                groups = int(rng.choice([1, 5, 16, 35]))
                x, weight = (x[0], groups, *x[2:]), (groups, 1, *weight[2:])
                attributes = (*attributes[:4], groups)
            check_sums(rng, list(STORAGE)[case // 2 % len(STORAGE)], x, weight, attributes)
    for dtype, x_shape, weight_shape, dilation in (
        ("float32", (3, 37, 7, 7), (70, 37, 3, 3), 1),
        ("float32", (1, 40, 50, 45), (36, 20, 3, 3), 12),
        ("float32", (5, 35, 14, 14), (35, 1, 7, 7), 1),
        ("float32", (1, 17, 2, 1603), (17, 1, 5, 5), 1),
        ("float32", (1, 5, 65, 65), (20, 5, 3, 3), 36),
        ("bfloat16", (3, 38, 7, 7), (70, 38, 3, 3), 1),
        ("bfloat16", (2, 36, 20, 21), (40, 18, 3, 3), 5),
    ):
        x, weight = (rng.standard_normal(shape, np.float32) for shape in (x_shape, weight_shape))
        weight[3, 0, 0, 0], x[0, -1, 1, 1] = np.inf, np.nan
        x[-1, ..., -3:] *= 2.0**-70  # subnormal sums, in the last channel
        weight[-1] *= 2.0**-64
        pads, groups = (weight_shape[2] // 2 * dilation,) * 2, x_shape[1] // weight_shape[1]
        window = engine.SlidingWindow((1, 1), pads, (dilation,) * 2, groups)
        box = tuple((0, n) for n in (x_shape[0], weight_shape[0], *x_shape[2:]))
        operands = stored(x, dtype), stored(weight, dtype), dtype, window
        with channelwise():
            y = engine.accumulate(*operands, box)
        assert np.isnan(y[:, 3, 0]).all() and np.isfinite(y[:, 4, -1, -1]).all(), x_shape
        assert np.array_equal(y, along_positions(*operands, box), equal_nan=True), (dtype, x_shape)


def check_pointwise(rng):
    """float32 that is read in place, up to the end of x, and boxes of its size over the border."""
    for x, outputs in (((2, 70, 13, 11), 1), ((1, 40, 3, 30, 31), 3), ((3, 5, 2001), 19)):
        ones, zeros = (1,) * (len(x) - 2), (0,) * (len(x) - 2)
        check_sums(rng, "float32", x, (outputs, x[1], *ones), (ones, zeros, zeros, ones, 1))
    x, weight = (random_values(rng, shape, "float32") for shape in ((2, 9, 20, 20), (2, 9, 1, 1)))
    window, box = engine.SlidingWindow((1, 1), (0, 0), (1, 1)), ((0, 2), (0, 2), (1, 21), (2, 22))
    expected = sums(x, weight, (1, 1), (0, 0), (1, 2), (1, 1))[..., 1:, 2:]
    assert np.array_equal(engine.accumulate(x, weight, "float32", window, box), expected)


def check_long_sums(rng):
    """Sums past 2^24, up to the last that fits int32, and past it in both directions."""
    check_sums(rng, "int8", (1, 14564, 2, 3), (2, 14564, 3, 3), (*[(1, 1)] * 4, 1))
    window, box = engine.SlidingWindow((1,), (0,), (1,)), ((0, 1), (0, 3), (0, 2))
    for terms in (2051, 131071, 131072, 140001):
        x = np.tile(np.int8([-128, 127]), (1, terms, 1))
        weight = np.repeat(np.int8([-128, 127, 101]), terms).reshape(3, terms, 1)
        exact = terms * np.outer([-128, 127, 101], [-128, 127])[None]
        assert np.array_equal(engine.accumulate(x, weight, "int8", window, box), exact)
        bias = np.int32([2**31 - 1, -(2**31), 3])
        y = engine.convolve(x, weight, "int8", window, box, engine.Epilogue("float32", bias))
        clamped = np.clip(exact + bias[:, None], -(2**31), 2**31 - 1)
        assert np.array_equal(y, clamped.astype(np.float32))
        wrapping = engine.Epilogue("float32", bias, wraps=True)
        y = engine.convolve(x, weight, "int8", window, box, wrapping)
        assert np.array_equal(y, (exact + bias[:, None]).astype(np.int32).astype(np.float32))


def check_rounded_sums(rng):
    """Float sums that round, and underflow too, have the same bits in any box."""
    same = (1, 1, 1), (1, 1, 1), (1, 1, 1), (1, 1, 1)
    for dtype in ("float32", "float16", "bfloat16"):
        for x_shape, weight_shape in (
            ((2, 70, 3, 9, 11), (19, 70, 3, 3, 3)),
            ((1, 3, 4, 30, 41), (5, 3, 3, 3, 4)),
            ((3, 333, 1, 1, 1), (9, 333, 3, 3, 3)),
        ):
            x, weight = rng.standard_normal(x_shape), rng.standard_normal(weight_shape)
            if dtype != "float16":  # so that only some boxes hold subnormal products
                x[0, :, :, :2] *= 2.0**-70
                weight[-1] *= 2.0**-64
            x, weight = stored(x, dtype), stored(weight, dtype)
            exact = sums(real(x, dtype), real(weight, dtype), *same)
            sizes = sums(abs(real(x, dtype)), abs(real(weight, dtype)), *same)
            operands = x, weight, dtype, engine.SlidingWindow(*same[:3])
            y = engine.accumulate(*operands, tuple((0, n) for n in exact.shape))
            assert (abs(y - exact) <= sizes * 1e-6 + 2.0**-140).all(), (dtype, x_shape)
            for _ in range(12):
                box = random_box(rng, y.shape)
                part = y[tuple(slice(*span) for span in box)]
                assert engine.accumulate(*operands, box).tobytes() == part.tobytes(), (dtype, box)


def check_casts(rng):
    """Every short float read exactly; ties, their neighbours, subnormals and overflow rounded."""
    for dtype in ("float16", "bfloat16"):
        every = np.arange(2**16, dtype=np.uint16).view(STORAGE[dtype]).reshape(1, 1, -1)
        box, one = ((0, 1), (0, 1), (0, 2**16)), np.ones((1, 1, 1), STORAGE[dtype])
        read = engine.accumulate(every, one, dtype, engine.SlidingWindow((1,), (0,), (1,)), box)
        assert np.array_equal(read, real(every, dtype), equal_nan=True)
    for dtype in ("float8_e4m3fn", "hifloat8"):
        every = np.arange(256, dtype=np.uint8).view(STORAGE[dtype]).reshape(1, 1, -1)
        box, one = ((0, 1), (0, 1), (0, 256)), stored(np.ones((1, 1, 1)), dtype)
        read = engine.accumulate(every, one, dtype, engine.SlidingWindow((1,), (0,), (1,)), box)
        assert np.array_equal(read, real(every, dtype), equal_nan=True)
    leading = np.concatenate([np.arange(2**16) << 16, rng.integers(0, 2**20, 2**16) << 12])
    values = (leading + np.array([[-1], [0], [1]])).astype(np.uint32).view(np.float32)
    values = values[np.isfinite(values) & (values != 0)][None, None]
    for dtype in ("float16", "bfloat16", "float8_e4m3fn", "hifloat8"):
        for rounding, saturate in [
            ("even", False),
            ("away", False),
            ("truncate", False),
            ("even", True),
        ]:
            overflow = "saturate" if saturate else "infinity"
            y = engine.finish(values, engine.Epilogue(dtype, rounding=rounding, overflow=overflow))
            expected = rounded(values, dtype, rounding, saturate)
            assert np.array_equal(real(y, dtype), expected, equal_nan=True), (dtype, rounding)


def main(cases=120):
    rng = np.random.default_rng(cases)
    for case in range(cases):
        dtype = "int8" if case % 2 else list(STORAGE)[case // 2 % len(STORAGE)]
        check_sums(rng, dtype, *random_shapes(rng, int(rng.integers(1, 4))))
    check_large(rng)
    check_small_planes(rng)
    check_depthwise(rng)
    check_channelwise(rng)
    check_pointwise(rng)
    check_long_sums(rng)
    check_rounded_sums(rng)
    check_casts(rng)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
