"""Printed numbers, tables, dumps and failed checks, as other programs write them."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import CaseError
from npu_ops.files.judge_log import parse_judge_log
from npu_ops.files.tensors import pasted, read_elements, read_tensor


def test_each_number_has_its_own_last_digit():
    reading = read_elements(pasted("1.000e+06 9.000e+02 2.500e-07"), (3,), "float32")
    assert reading.last_digit == pytest.approx([1e3, 0.1, 1e-10])
    assert not read_elements(pasted("0.5 2.25 3"), (3,), "float32").last_digit.any()


@given(
    st.lists(st.floats(1e-12, 1e12) | st.floats(-1e3, -1e-3), min_size=1, max_size=8),
    st.sampled_from(["%.3e", "%.6f", "%.4f", "%.8E"]),
)
def test_the_true_value_is_within_the_last_digit(values, format):
    reading = read_elements(pasted(" ".join(format % v for v in values)), (len(values),), "float64")
    assert (abs(reading.array - values) <= reading.last_digit + 1e-15 * np.abs(values)).all()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2.5,3.5\n4.5,5.5,6.5\n",
        "a;b;c\r\n1.5;2.5;3.5\r\n4.5;5.5;6.5",
        "0,1,2\n1.5,2.5,3.5\n4.5,5.5,6.5\n",
        ",0,1,2\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n",
        "Output of run 3\n\ny\n1.5\n2.5\n3.5\n4.5\n5.5\n6.5\n",
    ],
)
def test_headings_and_row_numbers_are_not_data(text):
    table = read_tensor(pasted(text), (2, 3), "float32")
    assert table.tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]


def test_rows_and_columns_are_a_shape():
    table = pasted("1,2\n3,4\n5,6\n")
    assert "[3, 2]" in read_elements(table, (2, 3), "int32").misfit
    assert read_tensor(table, (3, 1, 2), "int32")[2, 0, 1] == 6


def dump(core, values, desc=1):
    return (
        f"DumpHead: block_id={core}, total_block_num=2\n"
        f"DumpTensor: desc={desc}, addr=0, data_type=DT_INT32, position=UB\n{values}\n"
    )


def test_dumps_are_joined_in_core_order():
    log = dump(1, [5, 6]) + dump(0, [1, 2]) + dump(1, [7, 8]) + dump(0, [3, 4])
    assert read_tensor(pasted(log), (8,), "int32").tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    other = pasted(log + dump(0, [0], desc=2) + dump(1, [9], desc=2))
    assert read_tensor(other, key="desc=2").tolist() == [0, 9]
    with pytest.raises(CaseError):
        read_tensor(pasted(dump(0, [1]) + dump(2, [3])), (2,), "int32")


def test_too_many_numbers_are_refused_in_a_few_times_their_size():
    source = ("a.txt", b"12 " * (2**22 + 1))
    tracemalloc.start()
    with pytest.raises(CaseError, match="more than 4,194,304 numbers"):
        read_tensor(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * len(source[1])


def test_the_texts_of_pytorch_and_numpy():
    torch = pytest.importorskip("torch")
    golden, actual = np.ones((8, 64)), np.ones((8, 64))
    actual[7, 59:61] = 2, 3.5
    with pytest.raises(AssertionError) as failure:
        torch.testing.assert_close(actual, golden)
    log = parse_judge_log(str(failure.value), (8, 64))
    assert (log.indices, log.bad, log.sample, log.worst) == ((508,), 2, True, True)
    with pytest.raises(AssertionError) as failure:
        np.testing.assert_allclose(actual, golden)
    log = parse_judge_log(str(failure.value), (8, 64))
    assert (log.indices, log.actual, log.sample) == ((507, 508), (2, 3.5), False)


def test_lines_with_no_ratio_are_a_sample():
    text = "idx=96 output=0.0 golden=1.5\nidx=97 output=-2e-3 golden=2\n"
    log = parse_judge_log(text, (200,))
    assert (log.indices, log.actual, log.expected) == ((96, 97), (0, -0.002), (1.5, 2))
    assert log.sample and not parse_judge_log(text + "error ratio: 0.0100", (200,)).sample
