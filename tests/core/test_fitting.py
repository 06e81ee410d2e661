"""No value changes, and no integer becomes a bit pattern, without a word."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError
from npu_ops.core.fitting import fit, fit_golden

GRID = np.arange(6, dtype="f2").reshape(2, 3)


@pytest.mark.parametrize(
    ("golden", "dtype"),
    [
        *((np.int32([300]), "int8"), (np.float32([0.9]), "int8"), (np.int8([-1]), "uint8")),
        *((np.float32([np.nan]), "int32"), (np.float64([2.0**63]), "int64"), ([300], "int8")),
        *((np.int64([-1]), "uint64"), (np.int32([2]), "bool"), (np.int8([9]), "int4")),
        *((np.complex64([1j]), "float32"), ([0.9], "int8"), (np.uint8([200]), "int8")),
    ],
)
def test_a_golden_that_its_cast_would_change_is_refused(golden, dtype):
    with pytest.raises(CaseError, match="the golden of y"):
        fit_golden("y", golden, (1,), dtype)


@given(st.lists(st.integers(-300, 300), min_size=1), st.sampled_from(["i2", "i8", "f2", "f8"]))
def test_an_integer_golden_is_kept_or_refused(values, kind):
    golden, shape = np.array(values, kind), (len(values),)
    if all(-128 <= value < 128 for value in values):
        assert fit_golden("y", golden, shape, "int8").array.tolist() == values
    else:
        with pytest.raises(CaseError, match="int8 cannot hold"):
            fit_golden("y", golden, shape, "int8")


@pytest.mark.parametrize(("value", "becomes"), [(1e6, "inf"), (1e-9, "0.0")])
def test_a_golden_beyond_a_floats_range_is_remarked(value, becomes):
    golden = np.ones(70000)
    golden[66000:] = value
    last = fit_golden("y", golden, (70000,), "float16").remarks[-1]
    assert "4,000 values" in last and f"at [66000] would become {becomes}" in last


def test_integers_are_a_float16_goldens_values():
    assert fit_golden("y", np.int16([1, 2]), (2,), "float16").array.tolist() == [1, 2]


@pytest.mark.parametrize("how", [fit, fit_golden])
@pytest.mark.parametrize(("kind", "dtype"), [("i2", "bfloat16"), ("u1", "float8_e4m3fn")])
def test_bit_patterns_are_remarked(how, kind, dtype):
    values = GRID.astype(getattr(ml_dtypes, dtype))
    found = how("y", values.view(kind), (2, 3), dtype)
    assert found.array.tolist() == GRID.tolist() and "bit patterns" in found.remarks[0]


@pytest.mark.parametrize(
    "data", [GRID.ravel(), GRID[None], GRID.astype(">f2"), GRID.astype("f8"), GRID.view("u1")]
)
def test_harmless_forms(data):
    found = fit("y", data, (2, 3), "float16")
    assert not found.misfit and found.array.tobytes() == GRID.tobytes()


@pytest.mark.parametrize("data", [GRID.reshape(3, 2), GRID.astype("f4") + 1e-5, GRID[0]])
def test_a_misfit_comes_back_as_it_is(data):
    found = fit("y", data, (2, 3), "float16")
    assert "the case says float16 [2, 3]" in found.misfit and np.array_equal(found.array, data)
