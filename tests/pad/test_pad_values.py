import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.core.arrays import numpy_dtype
from npu_ops.core.boxes import slices
from npu_ops.core.dtypes import BITS
from npu_ops.running import compute
from tests.invariants import assert_same_bits
from tests.pad.pad_reference import MODES, calls, case, naive_pad, noise

WIDTHS = st.sampled_from(["u1", "u2", "u4", "u8", "c16"])


@pytest.mark.parametrize(
    ("mode", "both", "cropped"),
    [
        ("constant", [0, 0, 1, 2, 3, 4, 0, 0], [0, 0, 1, 2]),
        ("edge", [1, 1, 1, 2, 3, 4, 4, 4], [1, 1, 1, 2]),
        ("reflect", [3, 2, 1, 2, 3, 4, 3, 2], [3, 2, 1, 2]),
        ("symmetric", [2, 1, 1, 2, 3, 4, 4, 3], [2, 1, 1, 2]),
        ("circular", [3, 4, 1, 2, 3, 4, 1, 2], [1, 2, 1, 2]),
    ],
)
def test_each_mode_on_four_numbers(mode, both, cropped):
    assert npu_ops.pad([1, 2, 3, 4], [2, 2], mode).tolist() == both
    assert npu_ops.pad([1, 2, 3, 4], [2, -2], mode).tolist() == cropped


@settings(max_examples=400)
@given(st.sampled_from([3000, 200_000]).flatmap(lambda most: calls(most, rank=6)), WIDTHS)
def test_pad_equals_the_naive_reference(call, dtype):
    shape, paddings, mode = call
    x = noise(shape, dtype)
    assert_same_bits([npu_ops.pad(x, paddings, mode, 77)], [naive_pad(x, paddings, mode, 77)])


@pytest.mark.parametrize("mode", MODES)
def test_every_row_length_is_copied_whole(mode):
    for width in [*range(2, 140), 255, 256, 257, 2047, 2048, 2049, 4090, 4097, 9000]:
        x, paddings = noise((40, width), "u1"), [1, 0, width - 1, 1]
        assert_same_bits([npu_ops.pad(x, paddings, mode, 9)], [naive_pad(x, paddings, mode, 9)])


@pytest.mark.parametrize("shape", [(3_000_001,), (37, 301, 207), (40_001, 5, 5)])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_threads_meet_without_a_seam(shape, mode):
    x = noise(shape, "u2")
    assert np.array_equal(npu_ops.pad(x, 3, mode), np.pad(x, 3, mode))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "circular"])
@pytest.mark.parametrize("dtype", ["u1", "u4", "S3"])
def test_a_large_transposed_input(mode, dtype):
    x = noise((3, 41, 50, 45), "u4").astype(dtype).transpose(0, 3, 1, 2)
    wide, cropped = [2, 0, 44, 1, 0, 40, 7, 49], [0, 0, -1, 2, 3, -4, 30, -25]
    for paddings in ([0, 0, 0, 0, 1, 1, 1, 1], wide, [0, 0, -1, 2] * 2, cropped):
        if mode != "circular" or paddings is not cropped:
            wanted = npu_ops.pad(x.copy(), paddings, mode, 7)
            for view in (x, np.repeat(x, 2, -1)[..., ::2]):
                assert_same_bits([npu_ops.pad(view, paddings, mode, 7)], [wanted])


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("shape", [(41, 7, 7, 83), (5, 30, 30, 35), (2, 100, 101, 9)])
def test_a_channels_last_input(shape, mode):
    x = np.moveaxis(noise(shape, "u2"), -1, 1)
    for pairs in ([(0, 0), (0, 0), (1, 1), (1, 1)], [(1, 0), (0, 2), (0, 3), (2, 0)]):
        wanted = np.pad(x, pairs, mode, **{"constant_values": 7} if mode == "constant" else {})
        assert_same_bits([npu_ops.pad(x, pairs, mode, 7)], [wanted])


@settings(max_examples=150)
@given(calls(30_000), WIDTHS, st.data())
def test_strided_inputs_are_read_in_place(call, dtype, data):
    shape, paddings, mode = call
    order = data.draw(st.permutations(range(len(shape))))
    steps = [data.draw(st.sampled_from([1, -1, 2, -2])) for _ in shape]
    stored = noise([shape[axis] * abs(steps[axis]) for axis in order], dtype)
    x = stored.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]
    if data.draw(st.booleans()):
        x = np.broadcast_to(x[..., :1], shape)
    assert_same_bits([npu_ops.pad(x, paddings, mode)], [naive_pad(x, paddings, mode)])


@settings(max_examples=150)
@given(calls(50_000), st.booleans(), st.data())
def test_a_box_is_that_part_of_the_whole(call, pairs, data):
    shape, paddings, mode = call
    listed = paddings if pairs else paddings[::2] + paddings[1::2]
    plan = npu_ops.plan(case(shape, listed, mode, "uint16", value=5, paddings_contiguous=pairs))
    x = noise(shape, "u2")
    ends = [st.integers(0, extent) for extent in plan.outputs[0].shape]
    box = tuple(tuple(sorted(data.draw(st.tuples(end, end)))) for end in ends)
    assert_same_bits(compute(plan, {"x": x}, box), [naive_pad(x, paddings, mode, 5)[slices(box)]])


@pytest.mark.parametrize("dtype", BITS)
def test_every_dtype_is_copied_bit_for_bit(dtype):
    x = noise((3, 5), numpy_dtype(dtype))
    raw = x.view(f"V{x.itemsize}")
    (y,) = npu_ops.run(case(x.shape, [1, 1, 2, 0], "reflect", dtype), x=x)
    assert y.tobytes() == np.pad(raw, [(1, 1), (2, 0)], "reflect").tobytes()
    assert_same_bits([npu_ops.pad(x[::-1], [0, 0, 0, 1])[::-1, :5]], [x])


@pytest.mark.parametrize("dtype", [">f4", "longdouble", "U3", "M8[s]", "complex64"])
def test_numpys_other_dtypes(dtype):
    x = np.arange(6).astype(dtype)
    y = npu_ops.pad(x, [1, 0], value=7)
    assert y.dtype == x.dtype
    assert y.tolist() == np.array([7, 0, 1, 2, 3, 4, 5]).astype(dtype).tolist()


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [
        ("float16", 0.1, 0.0999755859375),
        ("float16", 2049, 2048),
        (ml_dtypes.bfloat16, 259, 260),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16(1.5), 1.5),
        ("int32", -2.9, -2),
        (ml_dtypes.int4, -3, -3),
        ("int64", 2**53 + 1, 2**53 + 1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", 0.5, True),
        ("complex64", 1 + 2j, 1 + 2j),
        ("float32", np.float32(-np.inf), -np.inf),
    ],
)
def test_the_constant_is_converted_once(dtype, value, stored):
    assert npu_ops.pad(np.zeros(1, dtype), [1, 0], value=value).tolist()[0] == stored


def test_the_two_zeros_are_different_constants():
    signs = [np.signbit(npu_ops.pad(np.ones(1), [1, 0], value=v)[0]) for v in (0.0, -0.0, 0.0)]
    assert signs == [False, True, False]


def test_paddings_in_every_usual_form():
    x = noise((2, 3), "u1")
    want = np.pad(x, [(1, 2), (3, 4)])
    for paddings in ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]]), range(1, 5), [1.0, 2, 3, 4]):
        assert np.array_equal(npu_ops.pad(x, paddings), want)
    assert np.array_equal(npu_ops.pad(x, [1, 3, 2, 4], paddings_contiguous=False), want)


def test_empty_tensors():
    assert npu_ops.pad(np.zeros((0, 2)), [1, 0, 0, 0], value=3).tolist() == [[3, 3]]
    assert npu_ops.pad(np.ones((2, 2)), [-2, 0, 1, 1], "edge").shape == (0, 4)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1, 2], [1]), npu_ops.Refused, "needs 2 integers; you gave 1"),
        ((5, []), npu_ops.Refused, "at least one axis"),
        (([1, 2], [-2, -1]), npu_ops.Refused, "leave it -1"),
        (([1, 2], [2, 0], "reflect"), npu_ops.Refused, "at most 1"),
        (([1, 2], [1, 0], "replicate"), npu_ops.Refused, "'edge'"),
        (([1, 2], [0.5, 0]), npu_ops.CaseError, "paddings"),
        (([1, 2], [True, 0]), npu_ops.CaseError, "paddings"),
        (([1, 2], None), npu_ops.CaseError, "paddings"),
        (([1, 2], [1, 0], ["edge"]), npu_ops.CaseError, "mode"),
        (([1, 2], [1, 0], "constant", "a"), npu_ops.CaseError, "value"),
        (([1, 2], [2**40, 0]), npu_ops.CaseError, "limit"),
        (([None], [1, 0]), npu_ops.CaseError, "object"),
    ],
)
def test_bad_calls_name_their_cause(arguments, error, words):
    with pytest.raises(error, match=words):
        npu_ops.pad(*arguments)


@pytest.mark.parametrize("step", [1, -2])
def test_a_long_axis_needs_no_index_map(step):
    x = np.zeros(2_000_000, np.uint8)[::step]
    npu_ops.pad(x[:4], 1)
    tracemalloc.start()
    y = npu_ops.pad(x, [500_000, 7], "reflect")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - y.nbytes < 50_000


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "dtype", "last"),
    [
        ((9, 501, 67), "u4", [2, 1]),
        ((331, 1103, 3), "u1", [5, 0, 0, 0]),
        ((140, 4101), "u2", [-3, 9]),
    ],
)
def test_long_rows_with_narrow_borders(shape, dtype, last, mode):
    x, paddings = noise(shape, dtype), [1] * (2 * len(shape) - len(last)) + last
    wanted = naive_pad(x, paddings, mode, 7)
    for view in (x, np.asfortranarray(x), x[::-1].copy()[::-1]):
        assert_same_bits([npu_ops.pad(view, paddings, mode, 7)], [wanted])
