"""aclnn's dtypes and axes, at sizes that reach the compiled loops, against numpy."""

import numpy as np
import pytest

import npu_ops
from npu_ops.core.arrays import numpy_dtype
from npu_ops.cpu.promote import promote
from npu_ops.cpu.simd import REGISTER_BYTES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def noise(shape, dtype, seed=0):
    kind = numpy_dtype(dtype)
    size, top = int(np.prod(shape)) * kind.itemsize, 2 if dtype == "bool" else 256
    return np.random.default_rng(seed).integers(0, top, size, np.uint8).view(kind).reshape(shape)


def run(op, axis=None, **arrays):
    case = {name: {"shape": a.shape, "dtype": a.dtype.name} for name, a in arrays.items()}
    case |= {"op": op, "entry": "aclnn"} | ({} if axis is None else {"axis": axis})
    return npu_ops.run(case, **arrays)[0]


@pytest.mark.parametrize(
    "pair",
    [
        *("float16 float32", "float16 float64", "bfloat16 float32", "float32 float64"),
        *("int64 float16", "int32 bfloat16", "int64 float32", "uint8 int16", "int8 int64"),
        *("bool float16", "bool int8", "float32 complex64", "float32 float16"),
        *("int32 complex128", "complex64 complex128", "uint8 float32", "float32 bfloat16"),
        *("float64 float32", "float64 float16"),
    ],
)
def test_a_promotion_has_numpys_bits(pair):
    source, target = pair.split()
    x = noise([2**18 + 5], source)
    if x.itemsize == 2:
        x.view("u2")[: 2**16] = np.arange(2**16)
    if x.itemsize == 4:
        x.view("u4")[:3] = 0x7F800001, 0xFF802000, 0x7F800000
    assert promote(x, numpy_dtype(target)).tobytes() == x.astype(numpy_dtype(target)).tobytes()


@pytest.mark.parametrize("dtype", ["int8", "int64", "float64", "bool", "complex64"])
def test_broadcasts_in_every_width(dtype):
    for a, b in [((700, 4, 3), (700, 1, 3)), ((9, 5, 67), (5, 1)), ((601, 1031), (1031,))]:
        x, y = noise(a, dtype), noise(b, dtype, 1)
        np.testing.assert_array_equal(run("add", x=x, y=y), x + y)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "bool", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 6, 8, 16), (0, 2, 3)),
        ((3, 5, 1, 7, 64), (1, 4)),
        ((40, 301, 7, 7), (0, 2, 3)),
        ((4, 5, 6, 33), (0, 2)),
        ((2**20 + 3,), (0,)),
        ((3001, 3), (1,)),
        ((20, 30, 1), (0, 2)),
        ((3, 5, 7, 1, 2), (1, 3)),
        ((9, 4, 301), (0, 2)),
        ((700, 5, 3), (0, 2)),
        ((3, 7, 70, 2100), (0, 2)),
    ],
)
def test_reductions_over_any_axes(shape, axes, dtype):
    x = noise(shape, "int8").astype(dtype) if "float" in dtype else noise(shape, dtype)
    for view in views(x):
        np.testing.assert_array_equal(run("sum", axes, x=view), x.sum(axes, np.int64))
        np.testing.assert_array_equal(run("amax", axes, x=view), x.max(axes))


def views(x):
    """The same numbers as they are, transposed, and as a slice of longer rows."""
    return x, np.asfortranarray(x), np.concatenate([x, x], -1)[..., : x.shape[-1]]


def cancelling(shape, axes, dtype):
    """Each sum has two huge terms that cancel, so its bits show the order of adding."""
    rng, order = np.random.default_rng(0), sorted(range(len(shape)), key=axes.__contains__)
    terms = int(np.prod([shape[axis] for axis in axes]))
    rows = rng.standard_normal((int(np.prod(shape)) // terms, terms))
    rows[:, 1], rows[:, -2] = 2.0**47, -(2.0**47)
    turned = rows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
    return np.ascontiguousarray(turned * (1 + 2j if "complex" in dtype else 1), dtype)


SUMS = [
    *[((37, n), (1,)) for n in (5, 13, 129, 1003)],
    *[((3, 70, n), (1,)) for n in (3, 41)],
    *[((23, 3, n), (0, 2)) for n in (3, 49, 301)],
    ((5, 3, 7, 19), (0, 2)),
    ((300_007,), (0,)),
]


@pytest.mark.parametrize("dtype", ["float64", "complex64", "complex128"])
def test_wide_sums_have_numpys_bits(dtype):
    for shape, axes in SUMS:
        x = cancelling(shape, axes, dtype)
        for view in views(x):
            assert run("sum", axes, x=view).tobytes() == x.sum(axes).tobytes(), shape


def naive_sum(terms, lanes):
    """Along axis 0, with groups of four rows as a tree. `lanes` makes rows of a sequence first."""
    rows, total = terms.astype(np.float64), 0.0
    whole = len(rows) // (4 * lanes) * 4
    rows = np.pad(rows, [(0, -len(rows) % lanes), (0, 0)]).reshape(-1, lanes, rows.shape[1])
    for a, b, c, d in rows[:whole].reshape(-1, 4, *rows.shape[1:]):
        total = total + ((a + b) + (c + d))
    for row in rows[whole:]:
        total = total + row
    while len(total) > 1:
        total = total[: len(total) // 2] + total[len(total) // 2 :]
    return total[0].astype(np.float32)


@pytest.mark.parametrize(("shape", "axes"), SUMS[1:-1])
def test_a_float_sum_has_one_order_however_x_lies_in_memory(shape, axes):
    x = cancelling(shape, axes, "float32")
    terms = np.moveaxis(x, axes, range(len(axes)))
    terms = terms.reshape(int(np.prod(terms.shape[: len(axes)])), -1)
    wanted = naive_sum(terms, REGISTER_BYTES // 4 if x.ndim - 1 in axes else 1)
    for view in views(x):
        assert run("sum", axes, x=view).tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        *[((3, 37, 48, 64), axes) for axes in ((0,), (1,), (3,), (2, 3), (0, 2, 3), (1, 2, 3))],
        *[((5, 3, 160, 129), axes) for axes in ((1,), (2,), (0, 2, 3), (0, 1, 2, 3))],
        *[((9001, 41), axes) for axes in ((0,), (1,), (0, 1))],
        ((1003, 301), (0,)),
        ((45_001, 8), (1,)),
    ],
)
def test_a_large_view_is_summed_to_the_bits_of_its_copy(shape, axes, dtype):
    x = cancelling(shape, axes, dtype)
    wanted = run("sum", axes, x=x).tobytes()
    channels_last = np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)
    others = channels_last, x.mT.copy().mT, x.repeat(2, -1)[..., ::2], x[::-1].copy()[::-1]
    for view in (*views(x), *others):
        assert run("sum", axes, x=view).tobytes() == wanted, view.strides


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_transposed_total_has_the_bits_of_its_copy_however_much_cancels(dtype):
    x = np.random.default_rng(0).standard_normal((701, 803)).astype(numpy_dtype(dtype))
    pairs = [(2.0**power, -(2.0**power)) for power in range(0, 60, 3)]
    for x[0, 1], x[-2, -1] in [*pairs, (6e4, 6e4), (3e38, 3e38), (np.inf, 1), (np.nan, 1)]:
        assert run("sum", (0, 1), x=x.T).tobytes() == run("sum", (0, 1), x=x.T.copy()).tobytes()
    for value in (-0.0, 1e-44):
        x[:] = value
        assert run("sum", (0, 1), x=x.T).tobytes() == run("sum", (0, 1), x=x).tobytes()


@pytest.mark.parametrize(
    ("op", "first", "second", "result"),
    [
        ("sub", "float16", "float32", "float32"),
        ("div", "uint8", "int64", "float32"),
        ("maximum", "int8", "float64", "float64"),
        ("mul", "bool", "bool", "bool"),
        ("div", "complex64", "complex64", "complex64"),
        ("div", "float64", "complex64", "complex128"),
    ],
)
def test_operands_of_any_dtypes_and_strides(op, first, second, result):
    ufunc = getattr(np, {"sub": "subtract", "mul": "multiply", "div": "divide"}.get(op, op))
    for a, b in [((301, 1031),) * 2, ((5001, 3), (5001, 1)), ((9, 1, 67), (5, 67))]:
        x, y = noise(a, first), noise(b, second, 1)
        y[..., 0] = 0
        wanted = ufunc(x.astype(result), y.astype(result))
        for one, other in zip(views(x), views(y), strict=True):
            found = run(op, x=one, y=other)
            assert found.dtype == result and found.flags.c_contiguous
            np.testing.assert_array_equal(
                found.view(found.real.dtype), wanted.view(found.real.dtype)
            )


def test_a_complex_product_is_right_to_its_last_bits():
    x, y = np.random.default_rng(0).standard_normal((2, 1001, 2), np.float32).view("c8")[..., 0]
    np.testing.assert_allclose(run("mul", x=x, y=y), x.astype("c16") * y, rtol=2e-7)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_of_two_nans_the_first_is_the_result(dtype):
    row, one = np.full(999, np.nan, dtype), np.full(1, np.nan, dtype)
    for x, y in ((row, -row), (row, -one), (one, -row)):
        assert run("add", x=x, y=y).tobytes() == row.tobytes()


def test_plus_zero_is_above_minus_zero_in_float64():
    zeros = np.array([[0.0, -0.0], [-0.0, 0.0]])
    assert not np.signbit(run("maximum", x=zeros[0], y=zeros[1])).any()
    assert not np.signbit(run("amax", 1, x=zeros)).any()
