import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import running
from npu_ops.core.boxes import whole
from npu_ops.ops import operator
from npu_ops.ops.conv import arithmetic, scales
from tests.conv import naive_conv
from tests.conv.naive_conv import real, stored

# kind -> op, dtype of x, scale, bias, the outputs that go with them
KINDS = {
    "fixpipe": ("quant_conv", "int8", "int64", "int32", ["float16"]),
    "requantized": ("quant_conv", "int8", "uint64", "int32", ["int8"]),
    "vector": ("quant_conv", "int8", "float32", "float32", ["float16", "bfloat16"]),
    "e4m3": ("quant_conv", "float8_e4m3fn", "int64", "float32", ["float32", "float8_e4m3fn"]),
    "hifloat8": ("quant_conv", "hifloat8", "int64", "float32", ["bfloat16", "hifloat8"]),
    "float16": ("conv3d", "float16", None, "float16", ["float16"]),
    "bfloat16": ("conv3d", "bfloat16", None, "float32", ["bfloat16"]),
    "float32": ("conv3d", "float32", None, "float32", ["float32"]),
}
kinds, seeds = st.sampled_from(list(KINDS)), st.integers(0, 2**32)


def drawn(kind, seed, **changes):
    """A random accepted case of this kind, its plan and its inputs."""
    rng = np.random.default_rng(seed)
    op, dtype, scale, bias, outputs = KINDS[kind]
    rank = 3 if op == "conv3d" or kind == "vector" else 2 if kind == "requantized" else 2 + seed % 2
    x, weight, (stride, before, after, dilation, groups) = naive_conv.random_shapes(rng, rank)
    if kind == "vector":
        x, groups = (x[0], weight[1], *x[2:]), 1
    case = {
        "op": op,
        "x": {"shape": x, "dtype": dtype},
        "weight": {"shape": weight, "dtype": dtype},
        "scale": scale and {"shape": weight[:1], "dtype": scale},
        "bias": {"shape": weight[:1], "dtype": bias},
        **{"stride": stride, "dilation": dilation, "groups": groups},
        "padding": [pad for pair in zip(before, after, strict=True) for pad in pair],
        "out_dtype": str(rng.choice(outputs)),
    }
    if op == "quant_conv" and dtype == "int8":
        case["offset_x"] = int(rng.integers(1, 128))
    if kind == "requantized":
        case |= {"entry": "operator", "enable_relu0": bool(seed % 2)}
    plan = npu_ops.plan(case | changes)
    data = {"x": x, "weight": weight}
    data = {name: naive_conv.random_values(rng, shape, dtype) for name, shape in data.items()}
    return plan, running.gather_inputs(plan, data)


def expected(case, inputs, fault=""):
    """The real values of the output, by the vendor's formulas or with one named mistake."""
    dtype, f32 = case.out_dtype, np.float32
    on_vector = case.scale and case.scale.dtype == "float32"
    before, after = case.padding[::2], case.padding[1::2]
    before, after = (after, before) if fault == "pads swapped" else (before, after)
    weight = real(inputs["weight"], case.x.dtype)
    weight = np.flip(weight, range(2, weight.ndim)) if fault == "flipped" else weight
    fill = getattr(case, "offset_x", 0) * (bool(on_vector) == (fault == "other fill"))
    x = real(inputs["x"], case.x.dtype)
    total = naive_conv.sums(x, weight, case.stride, before, after, case.dilation, case.groups, fill)
    column = (-1, *[1] * len(before))
    bias = inputs["bias"].astype("f8").reshape(column) * (fault != "no bias")
    words = inputs.get("scale", np.ones(len(weight), f32)).reshape(column)
    scale = words.view(np.uint32) if words.dtype == f32 else words.astype(np.uint32)
    truncated = (words.dtype != f32) != (fault == "other precision")
    scale = (scale & 0xFFFFE000 if truncated else scale).view(f32)
    if bool(on_vector) != (fault == "other order"):
        value = total.astype(f32) * scale + bias.astype(f32)
    else:
        value = (total + bias).astype(f32) * scale
    value = np.maximum(value, 0) if getattr(case, "enable_relu0", False) else value
    rounding = fault if fault in ("away", "truncate") else "away" if dtype == "hifloat8" else "even"
    if dtype == "int8":
        offset = (words >> 37 & 511).astype(int)
        away = np.trunc(value.astype("f8") + np.copysign(0.5, value))
        near = {"even": np.rint(value), "away": away, "truncate": np.trunc(value)}[rounding]
        offset -= 512 * (offset > 255)
        wrapped = (near + offset + 128) % 256 - 128
        return wrapped if fault == "overflow" else (near.clip(-256, 255) + offset).clip(-128, 127)
    saturate = case.saturate != (fault == "overflow")
    return value if dtype == "float32" else naive_conv.rounded(value, dtype, rounding, saturate)


def same(case, y, values):
    return np.array_equal(real(y, case.out_dtype), values, equal_nan=True)


@settings(max_examples=80)
@given(kinds, seeds)
def test_run_equals_the_formulas(kind, seed):
    plan, inputs = drawn(kind, seed)
    (y,) = npu_ops.run(plan.case, **inputs)
    assert same(plan.case, y, expected(plan.case, inputs))


@settings(max_examples=24)
@given(kinds, seeds)
def test_replay_equals_run(kind, seed):
    plan, inputs = drawn(kind, seed)
    (y,), (replayed,) = npu_ops.run(plan.case, **inputs), npu_ops.replay(plan.case, **inputs)
    assert y.tobytes() == replayed.tobytes()


@pytest.mark.parametrize(
    ("cause", "mistake", "kind"),
    [
        *(("border_fill", "other fill", kind) for kind in ("fixpipe", "vector")),
        *(("bias_order", "other order", kind) for kind in ("fixpipe", "vector", "e4m3")),
        *(("bias_order", "no bias", kind) for kind in ("fixpipe", "vector", "float16")),
        *(("scale_precision", "other precision", kind) for kind in ("fixpipe", "vector")),
        *(
            ("rounding", how, kind)
            for how in ("away", "truncate")
            for kind in ("bfloat16", "requantized")
        ),
        ("rounding", "truncate", "hifloat8"),
        *(("overflow_mode", "overflow", kind) for kind in ("fixpipe", "requantized")),
        ("kernel_flipped", "flipped", "float32"),
        ("pad_order", "pads swapped", "fixpipe"),
    ],
)
def test_a_declared_fault_gives_what_the_mistake_gives(cause, mistake, kind):
    changed = 0
    for seed in range(4):
        plan, inputs = drawn(kind, seed, saturate=seed == 1)
        if cause == "overflow_mode" or (kind, mistake) == ("requantized", "away"):
            large = 8.0 if mistake == "overflow" else 2.0**-8
            inputs["scale"][:] = npu_ops.pack_scale(large, 3).astype(inputs["scale"].dtype)
        if (kind, mistake) == ("bfloat16", "away"):
            inputs["bias"][:] = 48  # puts sums on ties
        wrong = expected(plan.case, inputs, mistake)
        if not np.array_equal(wrong, expected(plan.case, inputs), equal_nan=True):
            changed += 1
            faults = [f for f in operator(plan.case.op).faults(plan, inputs) if f.id == cause]
            assert any(same(plan.case, f.compute(whole(wrong.shape))[0], wrong) for f in faults)
    assert changed


def row_case(x, weight, scale, bias=None, **attributes):
    """A convolution along one row, with one filter."""
    case = {
        "op": "quant_conv",
        "x": {"shape": [1, 1, 1, len(x)], "dtype": "int8", "values": x},
        "weight": {"shape": [1, 1, 1, len(weight)], "dtype": "int8", "values": weight},
        "scale": {"shape": [1], "dtype": "int64", "values": [scale]},
        "bias": bias and {"shape": [1], "dtype": "int32", "values": [bias]},
    }
    plan = npu_ops.plan(case | attributes)
    return plan, running.gather_inputs(plan, {})


def faulty(plan, inputs, cause):
    faults = [f for f in operator("quant_conv").faults(plan, inputs) if f.id == cause]
    return [f.compute(whole(plan.outputs[0].shape))[0].ravel().tolist() for f in faults]


def test_the_small_cases_of_border_rounding_and_a_wrapped_accumulator():
    one, half, tiny = (int(npu_ops.pack_scale(scale)) for scale in (1, 0.5, 2.0**-31))
    plan, inputs = row_case([11, 12, 13], [1, 1, 1], one, offset_x=10, padding=[0, 1])
    assert running.compute(plan, inputs)[0].ravel().tolist() == [33, 36, 35]
    assert faulty(plan, inputs, "border_fill") == [[23, 36, 25]]
    plan, inputs = row_case([1, 3, 5], [1], half, out_dtype="int8", entry="operator")
    assert running.compute(plan, inputs)[0].ravel().tolist() == [0, 2, 2]
    assert faulty(plan, inputs, "rounding") == [[1, 2, 3], [0, 1, 2]]
    plan, inputs = row_case([5], [1], tiny, bias=2**31 - 1)
    assert running.compute(plan, inputs)[0].item() == 1
    assert [-1] in faulty(plan, inputs, "overflow_mode")


def test_one_outputs_arithmetic_in_numbers_and_bits():
    word = 0x40003DCCCCCD  # 0.1 with its low bits left in
    plan, inputs = row_case([11, 12, 13], [1, 2, 3], word, bias=2, offset_x=10, padding=[0, 1])
    told = arithmetic.explain(plan, inputs, (0, 0, 0, 0))
    assert (told.window.tolist(), told.inside.tolist()) == ([[[10, 11, 12]]], [[False, True, True]])
    assert told.positions == ((0,), (-1, 0, 1))
    assert [(step.id, step.value) for step in told.steps] == [
        *[("sum", 68), ("bias", 70), ("to_float", 70), ("multiplier", 0.0999755859375)],
        *[("scale", 6.998291015625), ("cast", 7)],
    ]
    assert told.steps[-1].bits == "0 10001 1100000000"
    assert "truncated" in told.steps[3].note and told.exact == pytest.approx(7)


@settings(max_examples=40)
@given(kinds, seeds)
def test_the_arithmetic_and_the_survey_agree_with_run(kind, seed):
    plan, inputs = drawn(kind, seed)
    y = real(running.compute(plan, inputs)[0], plan.case.out_dtype)
    found = arithmetic.survey(plan, inputs, None)
    told = arithmetic.explain(plan, inputs, found.worst)
    assert told.result == told.steps[-1].value == y[found.worst]
    assert told.steps[0].value == (told.window * told.weights).sum()
    assert found.examined == found.total == y.size
    assert abs(told.error) == pytest.approx(found.max_error)
    seeded = told.steps[kind != "vector"].value
    assert found.lowest_sum - 1e-4 <= seeded <= found.highest_sum + 1e-4


def test_the_survey_counts_overflows_and_is_bounded_on_large_outputs():
    for saturate in (False, True):
        huge = int(npu_ops.pack_scale(8))
        plan, inputs = row_case([1, 127, -128, 0], [127], huge, saturate=saturate)
        found = arithmetic.survey(plan, inputs)
        assert (found.lowest_sum, found.highest_sum, found.sum_bits) == (-16256, 16129, 15)
        assert (found.overflows, found.first_overflow, found.max_error) == (2, (0, 0, 0, 1), 0)
    plan, inputs = row_case([1], [1], huge, padding=2000)
    found = arithmetic.survey(plan, inputs, pieces=2)
    assert found.total == 4001**2 > 50 * found.examined


def test_packed_scales():
    assert npu_ops.pack_scale([0.1]).tolist() == [0x40003DCCC000]
    words = npu_ops.pack_scale([-2, 1], [-2.5, 999])
    assert [(w.multiplier, w.offset) for w in map(scales.decode, words.tolist())] == [
        (-2, -2),
        (1, 255),
    ]
    word = scales.decode(0x40003DCCCCCD)
    assert (word.multiplier, word.untruncated, word.signed) == (
        0.0999755859375,
        np.float32(0.1),
        True,
    )
    assert int("".join(field.bits for field in word.fields), 2) == word.word
    for bad in (np.inf, 1e39, "a", [[1], [1, 2]]):
        with pytest.raises(npu_ops.CaseError):
            npu_ops.pack_scale(bad)


@settings(max_examples=30)
@given(kinds, seeds)
def test_the_functions_equal_run_on_strided_read_only_arrays(kind, seed):
    plan, inputs = drawn(kind, seed)
    case, names = plan.case, ["stride", "padding", "dilation", "groups"]
    names += ["offset_x", "out_dtype", "relu"] * (case.op == "quant_conv")
    arrays = {name: np.stack([array, array], -1)[..., 0] for name, array in inputs.items()}
    for array in arrays.values():
        array.setflags(write=False)
    y = getattr(npu_ops, case.op)(**arrays, **{name: getattr(case, name) for name in names})
    (wanted,) = running.compute(plan, inputs)
    assert (y.dtype, y.shape, y.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes())


def test_the_functions_take_arguments_as_people_write_them():
    scale, x = npu_ops.pack_scale([0.5]), [[[[2, 4, 6]]]]
    y = npu_ops.quant_conv(x, [[[[1, 1]]]], scale, [4], stride=np.array([1, 1]), out_dtype=np.half)
    assert y.tolist() == [[[[5, 7]]]]
    swapped = np.ones((1, 1, 1, 1, 2), np.dtype("f4").newbyteorder())
    assert npu_ops.conv3d(swapped, swapped, padding=[0, 0, 1]).ravel().tolist() == [1, 2, 1]
    ones = stored(np.ones((1, 1, 1, 1), np.float32), "hifloat8")
    y = npu_ops.quant_conv(ones, ones, scale, out_dtype=ml_dtypes.bfloat16)
    assert (y.dtype.name, y.item()) == ("bfloat16", 0.5)


def test_plain_lists_take_the_dtype_that_goes_with_the_other_arguments():
    x = np.full((1, 1, 1, 1, 1), 3, np.int8)
    assert npu_ops.quant_conv(x, x, [2], [1]).item() == 9 * 2 + 1
    assert npu_ops.quant_conv(x, x, npu_ops.pack_scale([2]).tolist(), [1]).item() == (9 + 1) * 2
    with pytest.raises(npu_ops.Refused, match="pack_scale"):
        npu_ops.quant_conv(x[0], x[0], [2])
    y = npu_ops.conv3d(x.astype(np.float16), [[[[[5, 2, 7]]]]], [0.5], padding="same")
    assert (y.dtype, y.item()) == (np.float16, 6.5)


@pytest.mark.parametrize("scale", [None, "a", [1j], [[1], [1, 2]], [np.inf]])
def test_only_finite_real_scales_are_packed(scale):
    with pytest.raises(npu_ops.CaseError):
        npu_ops.pack_scale(scale)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"stride": 0}, npu_ops.Refused),
        ({"scale": np.float32([1])}, npu_ops.Refused),
        ({"bias": np.float32([1])}, npu_ops.Refused),
        ({"x": np.ones((1, 2, 3, 3), np.int8)}, npu_ops.Refused),
        ({"stride": "2"}, npu_ops.CaseError),
        ({"stride": {}}, npu_ops.CaseError),
        ({"padding": 10**6}, npu_ops.CaseError),
        ({"dilation": 2**40}, npu_ops.CaseError),
        ({"x": None}, npu_ops.CaseError),
        ({"x": [[1], [1, 2]]}, npu_ops.CaseError),
        ({"x": [[[[300]]]]}, npu_ops.CaseError),
        ({"out_dtype": "float17"}, npu_ops.CaseError),
    ],
)
def test_bad_calls_get_our_own_errors(changes, error):
    ones = np.ones((1, 1, 1, 1), np.int8)
    with pytest.raises(error):
        npu_ops.quant_conv(
            **{"x": ones, "weight": ones, "scale": npu_ops.pack_scale([1])} | changes
        )
