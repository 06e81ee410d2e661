import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_ops import CaseError, from_layout, to_layout
from npu_ops.core.layouts import layout_shape, layouts_for, locate


def formula(name, index, shape, c0):
    """Each layout's index, written out apart from the table that the product reads."""
    if name == "FRACTAL_NZ":
        *batch, r, s = index
        return (*batch, s // c0, r // 16, r % 16, s % c0)
    n, c, *where = index
    if name in ("NHWC", "NDHWC"):
        return (n, *where, c)
    *depth, h, w = where
    if name in ("NC1HWC0", "NDC1HWC0"):
        return (n, *depth, c // c0, h, w, c % c0)
    plane = sum(depth) * -(-shape[1] // c0) + c // c0
    return ((plane * shape[-2] + h) * shape[-1] + w, n // 16, n % 16, c % c0)


@st.composite
def tensors(draw):
    rank = draw(st.integers(2, 5))
    name = draw(st.sampled_from(layouts_for(rank)))
    shape = [draw(st.integers(1, 5)) for _ in range(rank)]
    for axis in draw(st.sets(st.integers(0, rank - 1), min_size=1, max_size=2)):
        shape[axis] = draw(st.sampled_from([8, 16, 17, 32, 35]))
    dtype = draw(st.sampled_from([np.int8, np.float16, ml_dtypes.bfloat16, np.float32, np.int64]))
    return name, np.random.default_rng(0).integers(1, 127, shape).astype(dtype)


@settings(max_examples=150, deadline=None)
@given(tensors())
def test_every_element_is_where_the_formula_puts_it_and_the_rest_is_zero(drawn):
    check(*drawn)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize(
    "shape", [(2, 3, 131, 99), (3, 75, 37, 41), (130, 139, 3, 3), (19, 41, 3, 7, 9), (515, 333)]
)
def test_arrays_large_enough_for_the_kernel(shape, dtype):
    plain = np.random.default_rng(0).integers(1, 127, shape).astype(dtype)
    for name in layouts_for(len(shape)):
        check(name, plain)


def check(name, plain):
    laid = to_layout(plain, name)
    expected = np.zeros(layout_shape(plain.shape, name, plain.itemsize), plain.dtype)
    expected[formula(name, np.indices(plain.shape), plain.shape, 32 // plain.itemsize)] = plain
    assert laid.tobytes() == expected.tobytes() and laid.shape == expected.shape
    assert from_layout(laid, name, plain.shape).tobytes() == plain.tobytes()
    assert from_layout(laid.ravel(), name, plain.shape).tobytes() == plain.tobytes()

    index = tuple(2 * size // 3 for size in plain.shape)
    place = locate(index, name, plain.shape, plain.itemsize)
    assert place.index == formula(name, index, plain.shape, 32 // plain.itemsize)
    assert place.offset_elements == np.ravel_multi_index(place.index, laid.shape)


def test_shapes():
    assert layout_shape((1, 20, 5, 5), "NC1HWC0", 2) == (1, 2, 5, 5, 16)
    assert layout_shape((20, 33, 3, 2, 2), "FRACTAL_Z_3D", 1) == (24, 2, 16, 32)
    assert layout_shape((7, 20, 20), "FRACTAL_NZ", 4, c0=16) == (7, 2, 2, 16, 16)


def test_strided_and_empty_arrays_convert():
    plain = np.arange(2 * 6 * 3 * 4, dtype=np.int16).reshape(2, 6, 3, 4)[:, ::2, ::-1]
    assert np.array_equal(to_layout(plain, "NHWC"), plain.transpose(0, 2, 3, 1))
    assert to_layout(plain[:0], "NC1HWC0").shape == (0, 1, 3, 4, 16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_layout(np.zeros((2, 3, 4)), "NC1HWC0"), "rank 3 cannot be"),
        (lambda: from_layout(np.zeros(9, np.int8), "NC1HWC0", (1, 1, 3, 3)), "288 elements"),
        (lambda: locate((0, 9), "FRACTAL_NZ", (2, 9), 2), "outside the shape"),
        (lambda: to_layout([[1, 2], [3]], "FRACTAL_NZ"), "cannot be read as an array"),
        (lambda: to_layout([["a"]], "FRACTAL_NZ"), "holds numbers"),
        (lambda: to_layout([[1]], ["FRACTAL_NZ"]), "it can be FRACTAL_NZ"),
        (lambda: to_layout([[1]], "FRACTAL_NZ", c0=2.5), "expected an integer"),
        (lambda: to_layout([[1]], "FRACTAL_NZ", c0=10**12), "the limit is"),
        (lambda: from_layout([1], "NHWC", 1), "expected a list"),
        (lambda: from_layout([1], "NHWC", (1, 1, -1, -1)), "negative"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(CaseError, match=message):
        call()
