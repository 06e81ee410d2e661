import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from vector_cases import case

import npu_ops
from npu_ops.core.arrays import bits, cast, numbers, numpy_dtype, poisoned
from npu_ops.core.boxes import whole
from npu_ops.core.chips import chip
from npu_ops.ops import operator
from npu_ops.tile_framework import supported_dtypes
from tests.invariants import assert_replay_equals_run, write_counts

UFUNCS = dict(add=np.add, sub=np.subtract, mul=np.multiply, div=np.divide, maximum=np.maximum)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def served(*ops):
    return [(op, dtype) for op in ops for dtype in supported_dtypes(op, chip("950"))]


def any_bits(shape, dtype, seed=0):
    """Every pattern is as likely as another: NaN, infinities and subnormals included."""
    kind = numpy_dtype(dtype)
    size = int(np.prod(shape)) * kind.itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(kind).reshape(shape)


def assert_same_numbers(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_array_equal(got.astype(np.float64), want.astype(np.float64))


@pytest.mark.parametrize(("op", "dtype"), served(*UFUNCS))
def test_binary_results_equal_numpys_on_any_bits(op, dtype):
    x, y = any_bits([20011], dtype), any_bits([20011], dtype, seed=1)
    (z,) = npu_ops.run(case(op, x.shape, dtype, soc="950"), x=x, y=y)
    if op == "div" and "int" in dtype:
        x, y = x.astype(np.float32), y.astype(np.float32)
    assert_same_numbers(z, UFUNCS[op](x, y))


@settings(max_examples=60)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=6, max_side=5), st.sampled_from([1, 19])
)
def test_broadcasting_follows_numpy(shapes, stretch):
    a, b = ([*s[:-1], *(n * stretch if n > 1 else 1 for n in s[-1:])] for s in shapes.input_shapes)
    x, y = any_bits(a, "int16"), any_bits(b, "int16", seed=1)
    flat = case("sub", a, "int16", y=b, tiling={"blockDim": 3, "tileLength": 48})
    assert_same_numbers(npu_ops.run(flat, x=x, y=y)[0], np.asarray(x - y))
    assert_replay_equals_run(flat, x=x, y=y)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_exp_is_within_one_step_of_the_rounded_value(dtype):
    if dtype == "float32":
        edges = [np.inf, -np.inf, np.nan, 0, -0.0, 88.72, 88.73, -103.9, -104, 1e30, -1e30]
        x = np.r_[np.linspace(-110, 92, 200001), edges].astype(dtype)
    else:
        x = np.arange(2**16, dtype=np.uint16).view(numpy_dtype(dtype))
    (y,) = npu_ops.run(case("exp", x.shape, dtype), x=x)
    want = np.exp(x.astype(np.float64)).astype(x.dtype)
    assert (np.isnan(y) == np.isnan(want)).all()
    steps = (bits(y).astype(int) - bits(want))[~np.isnan(want)]
    assert np.abs(steps).max() <= 1


@pytest.mark.parametrize(("op", "dtype"), served("sum", "amax"))
def test_reductions_equal_numpys_on_every_axis(op, dtype):
    for shape in [(1,), (1031,), (3, 5, 7), (2, 9, 2100), (6, 1, 300, 1)]:
        x = any_bits(shape, dtype)
        if "float" in dtype:  # eighths add up exactly in any order
            x = (any_bits(shape, "int8") / 8 - 20).astype(x.dtype)
            x.flat[5::997] = [np.nan, -np.inf, -np.nan][len(shape) % 3]
        for axis in range(-1, len(shape) - 1):
            reduction = case(op, shape, dtype, axis=axis, keepdim=True, soc="950")
            wide = x.astype(np.float64 if "float" in dtype else np.int64)
            want = getattr(np, op)(wide, axis, keepdims=True).astype(x.dtype)
            assert_same_numbers(npu_ops.run(reduction, x=x)[0], want)


@pytest.mark.parametrize("rows", [129, 100003])
def test_a_short_row_is_broadcast_over_many(rows):
    shapes = [rows, 3], [3]
    for a, b in (shapes, shapes[::-1], ([rows, 3], [rows, 1])):
        x, y = any_bits(a, "int32"), any_bits(b, "int32", seed=1)
        assert_same_numbers(npu_ops.run(case("sub", a, "int32", y=b), x=x, y=y)[0], x - y)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32"])
def test_short_rows_share_a_register(dtype):
    for width in (2, 3, 5, 8, 15, 21, 33, 65):
        x = (any_bits([2, 23, width], "uint8") // 4).astype(dtype)
        for y in (x[:, :, :1], x[:, :1], x[0, :, :1]):
            (z,) = npu_ops.run(case("sub", x.shape, dtype, y=y.shape, soc="950"), x=x, y=y)
            assert_same_numbers(z, x - y)
        (top,) = npu_ops.run(case("amax", x.shape, dtype, soc="950"), x=x)
        assert_same_numbers(top, x.max(-1))


@pytest.mark.parametrize("dtype", ["int16", "bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(2**19,), (600011,), (200003, 3), (1100, 512), (2100, 300)])
def test_a_long_axis_with_few_results_is_folded_in_pieces(shape, dtype):
    x = (any_bits(shape, "int8") // 2).astype(dtype)
    x.flat[-1] = 127
    for op in ("sum", "amax"):
        want = getattr(np, op)(x.astype(np.int64), 0, keepdims=True).astype(x.dtype)
        (got,) = npu_ops.run(case(op, shape, dtype, axis=0, keepdim=True), x=x)
        assert_same_numbers(got, want)


def test_pieces_of_a_sum_are_not_rounded():
    x = np.zeros(2**20, np.float32)
    x[[0, 1, -1]] = 2**30, 1, -(2**30)
    assert npu_ops.run(case("sum", x.shape, "float32"), x=x)[0] == [1]


def test_a_long_float_sum_loses_nothing():
    x = np.full(2**21, 0.1, np.float32)
    assert npu_ops.run(case("sum", x.shape, "float32"), x=x)[0] == [np.float32(0.1) * 2**21]


def test_threads_share_a_large_case_at_any_position():
    x, y = any_bits([3, 1, 1001], "int32"), any_bits([211, 1], "int32", seed=1)
    x.flags.writeable = False
    (z,) = npu_ops.run(case("mul", x.shape, "int32", y=y.shape), x=x, y=y)
    assert_same_numbers(z, x * y)
    for axis in range(3):
        (total,) = npu_ops.run(case("sum", z.shape, "int32", axis=axis), x=z)
        assert_same_numbers(total, z.sum(axis, np.int32))


@pytest.mark.parametrize(
    "tiled",
    [
        case("add", 1000),
        case("div", [8, 1, 16], "int16", y=[4, 1], tile_shape=[3, 3, 16]),
        case("exp", [9, 33], "bfloat16", tile_shape=[4, 16]),
        case("sum", [8, 200], "float32", tile_shape=[3, 32]),
        case("amax", [7, 20, 3], axis=1, keepdim=True, tile_shape=[2, 8, 16]),
        case("amax", [7, 20, 9], axis=1, tiling={"blockDim": 2, "tileLength": 16}),
        case("sum", 77, "int32", tile_shape=[8]),
    ],
)
def test_replay_equals_run(tiled):
    assert_replay_equals_run(tiled)


def test_replay_leaves_poison_in_a_gap():
    short = case("add", 1000, tiling={"blockDim": 8, "blockLength": 112})
    (replayed,), (right,) = npu_ops.replay(short), npu_ops.run(short)
    assert replayed[:896].tobytes() == right[:896].tobytes()
    assert replayed[896:].tobytes() == poisoned((104,), "float16").tobytes()


@pytest.mark.parametrize(
    "tiling",
    [
        {"coreRanges": [[-8, 30], [25, 61], [90, 80], [150, 900]], "tileLength": 8},
        {"blockDim": 5, "blockLength": 48, "tileLength": 8, "loopCount": 3},
        {"tileShape": [2, 3, 8], "blockDim": 5},
    ],
)
def test_replay_stores_what_the_tiles_store_and_no_more(tiling):
    given = case("mul", [5, 1, 9], "float32", y=[4, 9], tiling=tiling)
    written = write_counts(npu_ops.plan(given)) > 0
    want = np.where(written, npu_ops.run(given)[0], np.float32(np.nan))
    assert_same_numbers(npu_ops.replay(given)[0], want)


def test_custom_has_no_values():
    with pytest.raises(npu_ops.CaseError, match="golden"):
        npu_ops.run(case("custom", 64, tiling={"blockDim": 2}))


@pytest.mark.parametrize(
    ("op", "dtype", "data", "fault", "wrong"),
    [
        ("amax", "float32", [[-3, -1, -2]], "zero_in_max", [0]),
        ("amax", "float32", [[1, np.nan, 3]], "nan_ignored", [3]),
        ("add", "int16", [[30000, -30000], [30000, -30000]], "overflow_mode", [32767, -32768]),
        ("add", "float16", [[60000], [60000]], "overflow_mode", [65504]),
        ("add", "float16", [[2048, -2048], [3, -3]], "rounding", [2050, -2050]),
    ],
)
def test_each_fault_predicts_its_wrong_output(op, dtype, data, fault, wrong):
    inputs = {name: np.array(values, dtype) for name, values in zip("xy", data, strict=False)}
    plan = npu_ops.plan(case(op, len(data[0]), dtype))
    found = next(each for each in operator(op).faults(plan, inputs) if each.id == fault)
    assert found.compute(whole(plan.outputs[0].shape))[0].tolist() == wrong
    assert npu_ops.run(plan.case, **inputs)[0].tolist() != wrong


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("op", ["add", "mul", "div"])
def test_faulty_casts_pick_the_right_neighbour(op, dtype):
    """Against a search among all of the dtype's numbers, subnormals and infinity included."""
    shape, kind = (257, 255), numpy_dtype(dtype)
    x, y = any_bits(shape, dtype), any_bits(shape, dtype, 1)
    single = UFUNCS[op](x.astype(np.float32), y.astype(np.float32))
    size, nan = np.abs(single).astype(float), np.isnan(single)
    infinity = int(bits(np.array(np.inf, kind)))
    steps = np.arange(infinity + 1, dtype=np.uint16).view(kind).astype(float)
    below = np.searchsorted(steps, size, "right") - 1
    edges = np.append(steps[:-1], 2 * steps[-2] - steps[-3])
    expected = {
        "truncates": below,
        "ties away": np.searchsorted((edges[1:] + edges[:-1]) / 2, size, "right"),
        "saturate": np.minimum(bits(single.astype(kind)) & 0x7FFF, infinity - 1),
    }
    plan = npu_ops.plan({"op": op, **{key: {"shape": shape, "dtype": dtype} for key in "xy"}})
    offered = operator(op).faults(plan, {"x": x, "y": y})
    faults = [fault for fault in offered if any(words in fault.message for words in expected)]
    assert len(faults) == 2 + (dtype == "float16")
    for fault in faults:
        (wanted,) = (each for words, each in expected.items() if words in fault.message)
        (found,) = fault.compute(whole(shape))
        assert np.array_equal(np.isnan(found), nan)
        assert np.array_equal(bits(found)[~nan], (wanted | np.signbit(single) << 15)[~nan])


@pytest.mark.parametrize(
    ("op", "dtype", "data", "want"),
    [
        ("exp", "int16", [[0, 1, 3]], [1, 2, 20]),
        ("sum", "bool", [[[0, 0], [1, 1]]], [False, True]),
        ("sum", "float8_e4m3fn", [[[16, 1, 1, 1, 1]]], [20]),
        ("add", "hifloat8", [[1, 2], [3, 0.5]], [4, 2.5]),
        ("div", "float4_e1m2", [[1.5, 0.5], [1.5, 1]], [1, 0.5]),
    ],
)
def test_a_flat_tiling_takes_dtypes_that_have_no_loop(op, dtype, data, want):
    inputs = {name: cast(values, dtype) for name, values in zip("xy", data, strict=False)}
    (z,) = npu_ops.run(case(op, inputs["x"].shape, dtype, tiling={"blockDim": 1}), **inputs)
    assert numbers(z, dtype).tolist() == want
