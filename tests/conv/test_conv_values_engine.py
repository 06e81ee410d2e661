import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import npu_ops
from npu_ops import CaseError
from npu_ops.core import hifloat8
from npu_ops.cpu.simd import FEATURES
from npu_ops.ops.conv import engine
from tests.conv import naive_conv

PATHS = {
    "host": {},
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c"},
    "generic": {"NUMBA_CPU_NAME": "generic"},
}
SAME = engine.SlidingWindow((1, 1), (1, 1), (1, 1))


@pytest.mark.parametrize("path", PATHS)
def test_each_instruction_path_equals_the_naive_reference_within_bounds(path):
    if path == "avx2" and "avx2" not in FEATURES:
        pytest.skip("this CPU has no AVX2")
    # The debug allocator fences the kernel's scratch memory, as the script fences its inputs.
    checked = {"PYTHONMALLOC": "debug", "NUMBA_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.conv.naive_conv"],
        cwd=Path(__file__).parents[2],
        env=os.environ | checked | PATHS[path],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_int8_results_are_clamped_rounded_moved_and_clamped():
    sums = np.array([[[1, 3, 5, -5, 251, -600]] * 2])
    half, three = np.float32([0.5, 0.5]), np.int32([3, 3])
    epilogue = engine.Epilogue("int8", scale=half, offset=three, unsigned=np.array([False, True]))
    y = engine.finish(sums, epilogue)[0]
    assert y[0].tolist() == [3, 5, 5, 1, 127, -128]
    assert y[1].view(np.uint8).tolist() == [3, 5, 5, 1, 129, 0]
    assert engine.finish(sums[:, 1:], epilogue, first_channel=1).tobytes() == y[1].tobytes()


def test_scale_and_shift_round_apart():
    scale, shift = np.float32([1 + 2**-12]), np.float32([-4098])
    epilogue = engine.Epilogue("float32", scale=scale, shift=shift)
    assert engine.finish(np.array([[4097]]), epilogue).item() == 0  # fused, it would be 2^-12


def test_zero_keeps_the_sign_of_a_negative_scale_and_saturation_clears_nan():
    negative = engine.Epilogue("float16", scale=np.float32([-1]))
    assert np.signbit(engine.finish(np.array([[0]]), negative)).all()
    odd = np.array([[[np.nan, np.inf, -1e9]]])
    y = engine.finish(odd, engine.Epilogue("float16", overflow="saturate"))
    assert y.tolist() == [[[0, 65504, -65504]]]


def test_a_nan_reaches_only_the_outputs_whose_window_holds_it():
    x, weight = np.ones((1, 1, 6, 20), np.float32), np.ones((1, 1, 3, 3), np.float32)
    x[0, 0, 0, 0] = x[0, 0, 3, 19] = np.nan
    y = engine.accumulate(x, weight, "float32", SAME, ((0, 1), (0, 1), (0, 6), (0, 20)))
    assert np.array_equal(y, naive_conv.sums(x, weight, *[(1, 1)] * 4), equal_nan=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_infinite_weight_times_the_border_is_nan(dtype):
    x, weight = (naive_conv.stored(np.ones((2, 2, size, 3, 64)), dtype) for size in (2, 3))
    weight = weight[..., :3]
    weight[1, 0, 0] = np.inf
    window = engine.SlidingWindow((1, 1, 1), (1, 0, 0), (1, 1, 1))
    y = engine.accumulate(x, weight, dtype, window, ((0, 2), (0, 2), (0, 2), (0, 1), (0, 62)))
    assert (y[:, 0] == 36).all() and np.isnan(y[:, 1, 0]).all() and np.isposinf(y[:, 1, 1]).all()


def test_a_repeated_call_sees_arrays_that_were_changed_in_place():
    x, weight = np.ones((1, 8, 3, 3), np.int8), np.ones((2, 8, 3, 3), np.int8)
    scale, bias = npu_ops.pack_scale([1, 1]), np.zeros(2, np.int32)
    assert npu_ops.quant_conv(x, weight, scale, bias).ravel().tolist() == [72, 72]
    x[:], weight[1], scale[0], bias[1] = 2, 3, npu_ops.pack_scale(0.5), 7
    assert npu_ops.quant_conv(x, weight, scale, bias).ravel().tolist() == [72, 439]


def test_an_epilogue_with_too_few_numbers_never_reaches_the_kernel():
    with pytest.raises(CaseError, match="2 numbers for 3"):
        engine.finish(np.ones((1, 3)), engine.Epilogue("float16", scale=np.float32([1, 1])))


def test_memory_follows_the_box_and_never_holds_the_unfolded_input():
    x, weight = np.ones((4, 32, 256, 256), np.int8), np.ones((8, 32, 3, 3), np.int8)

    def peak_bytes(box):
        engine.convolve(x, weight, "int8", SAME, box, engine.Epilogue("float16"))
        tracemalloc.start()
        y = engine.convolve(x, weight, "int8", SAME, box, engine.Epilogue("float16"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - y.nbytes

    assert peak_bytes(((0, 4), (0, 8), (0, 256), (0, 256))) < 3 * x.nbytes
    assert peak_bytes(((3, 4), (2, 5), (100, 102), (250, 256))) < 100_000


def test_sessions_that_convolve_at_once_get_their_own_results():
    weight = np.ones((32, 32, 3, 3), np.int8)

    def middle(value):
        x, box = np.full((1, 32, 40, 40), value, np.int8), ((0, 1), (0, 32), (1, 39), (1, 39))
        return np.unique(engine.accumulate(x, weight, "int8", SAME, box)).tolist()

    with ThreadPoolExecutor(6) as sessions:
        assert list(sessions.map(middle, range(60))) == [[288 * value] for value in range(60)]


@pytest.mark.parametrize(
    ("weight", "box"),
    [
        (np.ones((2, 3, 3, 3), np.int8), ((0, 1), (0, 2), (0, 4), (0, 4))),
        (np.ones((2, 2, 3, 3), np.int8), ((0, 2), (0, 2), (0, 4), (0, 4))),
        (np.ones((2, 2, 3, 3), np.int8), ((0, 1), (1, 3), (0, 4), (0, 4))),
        (np.ones((2, 2, 3, 3), np.int16), ((0, 1), (0, 2), (0, 4), (0, 4))),
    ],
)
def test_operands_that_do_not_fit_never_reach_the_kernel(weight, box):
    with pytest.raises(CaseError):
        engine.accumulate(np.ones((1, 2, 4, 4), np.int8), weight, "int8", SAME, box)


def test_hifloat8_codes():
    codes = [0x00, 0x01, 0x08, 0x18, 0x2E, 0x6E, 0x7E, 0x6F, 0x88]
    values = [0, 2**-22, 1, 0.5, 14, 32768, 2**-15, np.inf, -1]
    assert hifloat8.decode(codes).tolist() == values
    assert hifloat8.encode(hifloat8.decode(np.arange(256))).tolist() == list(range(256))
    near = [1.0625, 1.0625 - 2**-40, 2**-23, -(2**-24), 40959, 40960]
    assert hifloat8.decode(hifloat8.encode(near)).tolist() == [1.125, 1, 2**-22, 0, 32768, np.inf]
    assert hifloat8.encode([np.nan, -np.inf], saturate=True).tolist() == [0x00, 0xEE]
