import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import running
from npu_ops.core.boxes import slices
from npu_ops.ops.pool.windows import adaptive, widest
from tests.invariants import assert_same_bits
from tests.pool.pool_cases import case, sizes
from tests.pool.pool_reference import DTYPES, adaptive_window, awkward, naive_pool

dtypes, seeds = st.sampled_from(list(DTYPES)), st.integers(0, 999)


def row(*values):
    return np.array(values, np.float32).reshape(1, 1, 1, 1, -1)


@given(sizes(80, 80), st.data())
def test_window_arithmetic_agrees_with_listing_the_windows(lengths, data):
    inputs, outputs = lengths
    listed = [adaptive_window(o, inputs, outputs) for o in range(outputs)]
    windows = adaptive(inputs, outputs)
    assert [range(*windows.of(o)) for o in range(outputs)] == listed
    assert widest(inputs, outputs) == max(map(len, listed))
    first, stop = sorted(data.draw(st.lists(st.integers(0, outputs), min_size=2, max_size=2)))
    assert windows.total((first, stop)) == sum(map(len, listed[first:stop]))


@settings(max_examples=200)
@given(sizes(2, 3, 4, 6, 90), sizes(5, 5, 7), dtypes, seeds)
def test_values_and_indices_equal_the_definition(shape, output_size, dtype, seed):
    x = awkward(shape, dtype, seed)
    assert_same_bits(npu_ops.adaptive_max_pool3d(x, output_size), naive_pool(x, output_size))


@given(sizes(2, 3, 5, 6, 40), sizes(4, 4, 6), dtypes, seeds, st.data())
def test_a_box_is_that_part_of_the_whole(shape, output_size, dtype, seed, data):
    x, plan = awkward(shape, dtype, seed), npu_ops.plan(case(shape, list(output_size), dtype))
    ends = [st.lists(st.integers(0, n), min_size=2, max_size=2) for n in plan.outputs[0].shape]
    box = tuple(tuple(sorted(data.draw(pair))) for pair in ends)
    want = [part[slices(box)] for part in npu_ops.run(plan.case, x=x)]
    assert_same_bits(running.compute(plan, {"x": x}, box), want)


@pytest.mark.parametrize("outputs", [3, 301, 2100, 6000])
def test_rows_longer_than_one_batch(outputs):
    x = awkward((1, 2, 1, 2, 5000), "float16", outputs)
    assert_same_bits(
        npu_ops.adaptive_max_pool3d(x, (1, 1, outputs)), naive_pool(x, (1, 1, outputs))
    )


def test_a_tensor_large_enough_for_threads():
    x = np.random.default_rng(0).standard_normal((3, 37, 10, 36, 38), np.float32)
    y, indices = npu_ops.adaptive_max_pool3d(x, (5, 12, 19))
    assert (y == x.reshape(3, 37, 5, 2, 12, 3, 19, 2).max(axis=(3, 5, 7))).all()
    picked = np.take_along_axis(x.reshape(3, 37, -1), indices.reshape(3, 37, -1), axis=2)
    assert (picked == y.reshape(3, 37, -1)).all()


@pytest.mark.parametrize(
    ("values", "index"),
    [
        ((2, 7, 7, 1), 1),
        ((1, np.nan, 3, np.nan), 3),
        ((-3, -1, -2), 1),
        ((-np.inf, -np.inf), 0),
        ((-0.0, 0.0), 0),
        ((0.0, -0.0), 0),
    ],
)
def test_ties_nans_and_zeros(values, index):
    y, indices = npu_ops.adaptive_max_pool3d(row(*values), 1)
    assert indices.item() == index
    assert y.tobytes() == np.float32(values[index]).tobytes()


def test_any_array_and_any_spelling_of_the_size():
    x = awkward((3, 6, 5, 14), "float32", 0)[:, ::2, :, ::-2]
    x.setflags(write=False)
    want = naive_pool(x, (2, 5, 2))
    for size in ([2, 5, 2], (2, None, 2), np.array([2, 5, 2])):
        assert_same_bits(npu_ops.adaptive_max_pool3d(x, size), want)
    assert_same_bits(npu_ops.adaptive_max_pool3d(x.astype(">f4"), (2, 5, 2)), want)


def test_an_empty_batch_gives_empty_outputs():
    y, indices = npu_ops.adaptive_max_pool3d(np.zeros((0, 2, 3, 3, 3), np.float16), 2)
    assert y.shape == indices.shape == (0, 2, 2, 2, 2)


def test_int64_indices_on_the_950():
    x = awkward((2, 3, 4, 5), "bfloat16", 3)
    y, indices = npu_ops.run(case(x.shape, [2], "bfloat16", "950", indices_dtype="int64"), x=x)
    assert indices.dtype == np.int64
    assert_same_bits((y, indices.astype(np.int32)), naive_pool(x, (2, 2, 2)))


@pytest.mark.parametrize(
    ("x", "size", "error", "words"),
    [
        (np.zeros((1, 1, 2, 2, 2)), 1, npu_ops.Refused, "float64"),
        (np.zeros((2, 2), np.float32), 1, npu_ops.Refused, "rank"),
        (row(1), (1, 1), npu_ops.Refused, "3 entries"),
        (row(1), 0, npu_ops.Refused, "at least 1"),
        (row(1), "2", npu_ops.CaseError, "integer"),
        (row(1), 10**4, npu_ops.CaseError, "limit"),
    ],
)
def test_bad_calls_name_their_cause(x, size, error, words):
    with pytest.raises(error, match=words):
        npu_ops.adaptive_max_pool3d(x, size)


def test_a_box_outside_the_output_never_reaches_the_kernel():
    plan = npu_ops.plan(case((1, 1, 1, 1, 4), [1, 1, 2]))
    with pytest.raises(npu_ops.CaseError):
        running.compute(plan, {"x": row(1, 2, 3, 4)}, ((0, 2), (0, 1), (0, 1), (0, 1), (0, 2)))
