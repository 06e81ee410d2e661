"""aclnn's dtypes and axes, at sizes that reach the compiled loops, against numpy."""

import numpy as np
import pytest

import npu_ops
from npu_ops.core.arrays import numpy_dtype
from npu_ops.cpu.promote import promote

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
    ],
)
def test_a_promotion_has_numpys_bits(pair):
    source, target = pair.split()
    x = noise([2**18 + 5], source)
    if x.itemsize == 2:
        x.view("u2")[: 2**16] = np.arange(2**16)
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
    ],
)
def test_reductions_over_any_axes(shape, axes, dtype):
    x = noise(shape, "int8").astype(dtype) if "float" in dtype else noise(shape, dtype)
    np.testing.assert_array_equal(run("sum", axes, x=x), x.sum(axes, np.int64))
    np.testing.assert_array_equal(run("amax", axes, x=x), x.max(axes))
