"""`run` remembers a case's set-up, which must never show in a result or an error."""

import numpy as np
import pytest

import npu_ops


def pad(**keys):
    return {"op": "pad", "x": {"shape": [2], "dtype": "float32"}, "paddings": [1, 0], **keys}


def test_cases_that_compare_equal_are_told_apart():
    x = np.ones(2, np.float32)
    signs = [np.signbit(npu_ops.run(pad(value=zero), x=x)[0][0]) for zero in (0.0, -0.0)]
    assert signs == [False, True]
    with pytest.raises(npu_ops.CaseError, match="expected an integer"):
        npu_ops.run(pad(value=0.0, paddings=[True, 0]), x=x)


def test_a_case_that_was_edited_or_freed_is_planned_again():
    case, x = pad(), np.ones(2, np.float32)
    for width in range(300):
        case["paddings"][0] = width
        for form in (case, npu_ops.parse_case(case)):
            assert npu_ops.run(form, x=x)[0].shape == (width + 2,)


def test_inputs_are_checked_at_every_call():
    x = np.ones(2, np.float32)
    for same in (x, [1, 1], x.astype(">f4"), np.ones(4, np.float32)[::-2]):
        assert npu_ops.run(pad(), x=same)[0].tolist() == [0, 1, 1]
    for wrong, cause in (({"x": x[:1]}, "shape"), ({"x": x.view("i4")}, "dtype")):
        with pytest.raises(npu_ops.CaseError, match=cause):
            npu_ops.run(pad(), **wrong)
    with pytest.raises(npu_ops.CaseError, match="unknown input"):
        npu_ops.run(pad(), x=x, y=x)
