"""Instructions against naive references, in every form."""

import math
from fractions import Fraction

import numpy as np
import pytest

from npu_ops.ascendc.machine.casts import LEGAL, Rounding
from npu_ops.ascendc.machine.faults import FRESH
from npu_ops.ascendc.machine.instructions import Copy, Fold, Ordering, Route
from npu_ops.ascendc.machine.layout import Form
from npu_ops.core.arrays import numpy_dtype
from tests.ascendc.records import UB, Bench, X, Y, operand

FAR = 98304
REFERENCES = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "AddRelu": lambda a, b: np.maximum(a + b, 0),
    "Abs": lambda a, _: abs(a),
    "Sqrt": lambda a, _: np.sqrt(a),
    "Relu": lambda a, _: np.maximum(a, 0),
    "Reciprocal": lambda a, _: 1 / a,
    "Ln": lambda a, _: np.log(a.astype(float)),
}


def any_bits(rng, dtype, count):
    return rng.integers(0, 256, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)


def lanes_of(rng, width, form):
    """A mask's fields, and its (repeat, lane) pairs."""
    lanes, repeats = 256 // width, int(rng.integers(1, 9))
    if form == Form.COUNT:
        count = int(rng.integers(1, 700))
        return {"form": form, "low": count}, [divmod(at, lanes) for at in range(count)]
    words = rng.integers(-(2**63), 2**63, 2) if form == Form.BITS else (rng.integers(1, 150), 0)
    on = [
        words[at // 64] >> at % 64 & 1 if form == Form.BITS else at < words[0]
        for at in range(lanes)
    ]
    fields = {"form": form, "low": words[0], "high": words[1], "repeats": repeats}
    return fields, [
        (repeat, lane) for repeat in range(repeats) for lane in range(lanes) if on[lane]
    ]


def places(start, width, block, repeat, pairs):
    unit = 32 // width
    return [
        start // width + (r * repeat + lane // unit * block) * unit + lane % unit
        for r, lane in pairs
    ]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", REFERENCES)
def test_lanewise_calls_follow_their_masks_and_strides(name, dtype):
    rng, width = np.random.default_rng(len(name)), np.dtype(dtype).itemsize
    sources = 1 if name in ("Abs", "Sqrt", "Relu", "Reciprocal", "Ln") else 2
    for form in [Form.COUNT, Form.NUMBER, Form.BITS] * 3:
        before = any_bits(rng, dtype, 3 * 32768 // width)
        bench, (fields, pairs) = Bench(contents=before), lanes_of(rng, width, form)
        block = int(rng.integers(1, 4))
        strides = [(block, 8 * block + int(rng.integers(3))), *rng.integers(0, 12, (2, 2)).tolist()]
        strides = [(1, 8)] * 3 if form == Form.COUNT else strides
        operands = [operand(32768 * i, dtype, *strides[i]) for i in range(1 + sources)]
        bench.send(name, *operands, **fields)
        target, a, b = (places(32768 * i, width, *strides[i], pairs) for i in range(3))
        want = before.copy()
        with np.errstate(all="ignore"):
            want[target] = REFERENCES[name](before[a], before[b])
        assert np.array_equal(bench.ub[: before.nbytes].view(dtype), want, equal_nan=True)


def to_whole(value, mode):
    away = math.floor(abs(value) + Fraction(1, 2)) * (1 if value > 0 else -1)
    rules = {
        "FLOOR": math.floor(value),
        "CEIL": math.ceil(value),
        "TRUNC": math.trunc(value),
        "ROUND": away,
    }
    rules["ODD"] = (
        value if value.denominator == 1 else (math.trunc(abs(value)) | 1) * (1 if value > 0 else -1)
    )
    return rules.get(mode.name.removeprefix("CAST_"), round(value))


def exact_cast(value, source, target, mode):
    """With fractions."""
    if "int" in target:
        least, most = (-8, 7) if target == "int4" else (np.iinfo(target).min, np.iinfo(target).max)
        whole = (
            0 if value != value else value if math.isinf(value) else to_whole(Fraction(value), mode)
        )
        return min(max(whole, least), most)
    if not math.isfinite(value) or value == 0:
        return value
    if source == target:
        return float(to_whole(Fraction(value), mode))
    digits, low, high = {
        "float16": (11, -14, 15),
        "bfloat16": (8, -126, 127),
        "float32": (24, -126, 127),
    }[target]
    exponent = abs(value).bit_length() - 1 if isinstance(value, int) else math.frexp(value)[1] - 1
    step = Fraction(2) ** (max(exponent, low) - digits + 1)
    rounded, largest = (
        to_whole(Fraction(value) / step, mode) * step,
        (2**digits - 1) * 2.0 ** (high - digits + 1),
    )
    if abs(rounded) <= largest:
        return float(rounded)
    inward = mode.name in ("CAST_TRUNC", "CAST_ODD", "CAST_FLOOR" if value > 0 else "CAST_CEIL")
    return math.copysign(largest if inward else math.inf, value)


@pytest.mark.parametrize(
    ("source", "target"), [pair for pair in LEGAL if pair != ("int32", "float16")]
)
def test_every_legal_cast_rounds_as_exact_arithmetic_does(source, target):
    rng, stored = np.random.default_rng(1), numpy_dtype("uint8" if source == "int4" else source)
    ties = [
        sign * (2.0**p + half * 2.0 ** (p - d))
        for sign in (1, -1)
        for p, d in ((1, 2), (11, 11), (8, 8), (24, 24), (40, 24))
        for half in (1, 3)
    ]
    with np.errstate(all="ignore"):
        usual = np.array(
            [*ties, 0.5, -0.5, 65519, 65520, np.inf, np.nan, *rng.normal(0, 60, 38)]
        ).astype(stored)
        given = np.concatenate([usual, any_bits(rng, stored, 130)])
        numbers = (given if "int" in source else given.astype(float)).tolist()
    if source == "int4":
        numbers = [(byte >> shift & 15 ^ 8) - 8 for byte in numbers for shift in (0, 4)]
    for mode in LEGAL[source, target]:
        bench = Bench(contents=given)
        bench.send("Cast", operand(FAR, target), operand(0, source), args=[mode], low=len(numbers))
        if target == "int4":
            got = [
                (byte >> shift & 15 ^ 8) - 8
                for byte in bench.ub[FAR:][:97].tolist()
                for shift in (0, 4)
            ]
        else:
            got = bench.ub[FAR:].view(numpy_dtype(target))[: len(numbers)]
            with np.errstate(invalid="ignore"):
                got = (got if "int" in target else got.astype(float)).tolist()
        want = [exact_cast(value, source, target, Rounding(mode)) for value in numbers]
        assert [
            (v, g, w) for v, g, w in zip(numbers, got, want, strict=True) if g != w and w == w
        ] == []


def tree(values):
    while len(values) > 1:
        values = values[0::2] + values[1::2]
    return values[0]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_sums_are_trees_of_neighbours_rounded_at_each_node(dtype):
    rng, width = np.random.default_rng(2), np.dtype(dtype).itemsize
    values, lanes = rng.normal(0, 9, 4096).astype(dtype), 256 // width
    bench, result = Bench(contents=values), operand(FAR, dtype, 1, 1)
    got, rows = bench.ub[FAR:].view(dtype), values.reshape(-1, lanes).copy()
    bench.send("ReduceSum", result, operand(0, dtype), operand(FAR + 32, dtype), low=4096)
    assert got[0] == np.add.accumulate([tree(row) for row in rows])[-1]
    rows[:, 50:] = 0
    masked = {"form": Form.NUMBER, "low": 50, "repeats": 9}
    bench.send("WholeReduceSum", result, operand(0, dtype, 1, 8), **masked)
    assert got[:9].tolist() == [tree(row) for row in rows[:9]]
    got[:8] = 7
    bench.send("BlockReduceSum", result, operand(0, dtype, 1, 8), **masked)
    live = -(-50 * width // 32)
    assert got[:8].tolist() == [*map(tree, rows[0].reshape(8, -1)[:live]), *[7] * (8 - live)]


@pytest.mark.parametrize(("fold", "pick"), [(Fold.MAX, np.argmax), (Fold.MIN, np.argmin)])
def test_an_extreme_is_the_first_of_its_ties_and_a_nan_wins(fold, pick):
    for with_nan in (False, True):
        values = np.random.default_rng(3).integers(0, 9, 1000).astype(np.float16)
        values[[700, 900]] = np.nan if with_nan else 4
        bench = Bench(contents=values)
        tensors = (operand(start, "float16") for start in (FAR, 0, FAR + 32))
        bench.send("ReduceMax", *tensors, args=[fold, Ordering.VALUE_INDEX], low=1000)
        assert bench.ub[FAR:].view(np.uint16)[:2].tolist() == [
            values.view(np.uint16)[pick(values)],
            pick(values),
        ]


def test_compare_packs_bits_and_select_reads_them():
    values = np.random.default_rng(4).normal(0, 1, 512).astype(np.float32)
    values[5] = np.nan
    a, b, bench = values[:256], values[256:], Bench(contents=values)
    sources = operand(0, "float32"), operand(1024, "float32")
    for mode, want in enumerate([a < b, a > b, a == b, a <= b, a >= b, (a < b) | (a > b)]):
        bench.send("Compare", operand(FAR, "bit"), *sources, args=[mode], low=256)
        assert np.array_equal(np.unpackbits(bench.ub[FAR:][:32], bitorder="little"), want)
    bench.send("Compare", operand(FAR, "bit"), *sources, args=[0], low=256)
    for mode, chosen in ((2, a < b), (0, np.tile((a < b)[:64], 4))):
        bench.send(
            "Select",
            operand(4096, "float32"),
            *sources,
            operand(FAR, "uint8"),
            args=[mode],
            low=251,
        )
        assert np.array_equal(
            bench.ub[4096:].view(np.float32)[:251], np.where(chosen, a, b)[:251], equal_nan=True
        )


@pytest.mark.parametrize(("dtype", "block", "repeat"), [("int16", 1, 8), ("int32", 2, 17)])
def test_brcb_fills_a_block_from_each_element(dtype, block, repeat):
    bench = Bench(contents=np.arange(1, 25).astype(dtype))
    bench.send("Brcb", operand(FAR, dtype, block, repeat), operand(0, dtype), repeats=3)
    got = bench.ub[FAR:].view(dtype).reshape(-1, 32 // np.dtype(dtype).itemsize)[:60]
    want = np.full(60, -1)
    want[np.add.outer(np.arange(3) * repeat, np.arange(8) * block).ravel()] = range(1, 25)
    assert (got == want[:, None]).all()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
def test_sixteen_blocks_are_transposed_in_each_repeat(dtype):
    data = any_bits(rng := np.random.default_rng(3), "uint8", 2048).reshape(4, 16, 32)
    bench, rows = Bench(contents=data.ravel()), rng.permutation(16)
    bench.memory[:256].view(np.int64)[:] = UB + np.r_[FAR + 32 * np.arange(16), 32 * rows]
    operands = [operand(0, dtype, 1, 16)] * 2
    bench.send("TransDataTo5HD", *operands, args=[0, False, True], repeats=4)
    got = bench.ub[FAR:][:2048].reshape(4, 16, 32).view(dtype)[..., :16]
    want = data.view(dtype)[:, rows, -16:].transpose(0, 2, 1)
    assert np.array_equal(got, want.reshape(got.shape))


def test_a_square_is_transposed_in_place_with_its_junk():
    bench = Bench(contents=np.arange(256, dtype=np.int16))
    (tags := bench.machine.state["tags"][:512].reshape(16, 16, 2))[3, 5] = FRESH
    bench.send("Transpose", operand(0, "int16"), operand(0, "int16"))
    assert np.array_equal(bench.ub[:512].view(np.int16), np.arange(256).reshape(16, 16).T.ravel())
    assert np.argwhere(tags.any(2)).tolist() == [[5, 3]]


@pytest.mark.parametrize("pattern", range(8))
@pytest.mark.parametrize(("dtype", "block"), [("int16", 1), ("int32", 2)])
def test_gather_mask_packs_the_chosen_lanes(pattern, dtype, block):
    data = any_bits(np.random.default_rng(pattern), "uint8", 8192)
    bench, unit = Bench(contents=data), 32 // np.dtype(dtype).itemsize
    mask = None if pattern else operand(4096, "uint16", 1, 1)
    operands = operand(FAR, dtype), operand(0, dtype, block, 20), mask
    bench.send("GatherMask", *operands, args=[pattern, True], low=75, repeats=3)
    want = []
    for repeat, lane in np.ndindex(3, 75):
        bit = data[4096 + 32 * repeat + lane // 8] >> lane % 8 & 1
        if [bit, lane % 2 == 0, lane % 2, *(lane % 4 == np.arange(4)), True][pattern]:
            want.append(data.view(dtype)[(20 * repeat + lane // unit * block) * unit + lane % unit])
    assert bench.call["result"] == len(want)
    assert bench.ub[FAR:].view(dtype)[: len(want) + 1].tolist() == [*want, -1]


def test_padded_rows_go_in_and_come_out_exactly():
    rng = np.random.default_rng(5)
    for _ in range(30):
        rows, count, left, right, gm_gap, ub_gap = rng.integers(
            [1, 1, 0, 0, 0, 0], [6, 40, 3, 3, 9, 3]
        ).tolist()
        bench = Bench(contents=np.zeros(4096, np.int16))
        x, y = (bench.memory[start:][:4096].view(np.int16) for start in (X, Y))
        x[:] = np.arange(1, 2049)
        source = x[: rows * (count + gm_gap)].reshape(rows, -1)[:, :count]
        tensors = operand(0, "int16", 0, ub_gap), operand(X, "int16", 0, 2 * gm_gap, X)
        bench.send(
            "DataCopyPad",
            *tensors,
            args=[Copy.PADDED, Route.LOAD, rows, 2 * count, 1, left, right, 77],
        )
        span = -(-(left + count + right) // 16) * 16
        want = np.zeros((rows, span + 16 * ub_gap), np.int16)
        want[:, :span] = 77 if left + right else source[:, :1]
        want[:, left : left + count] = source
        assert np.array_equal(bench.ub.view(np.int16)[: want.size], want.ravel())
        tensors = operand(Y, "int16", 0, 2, Y), operand(0, "int16", 0, ub_gap)
        bench.send("DataCopyPad", *tensors, args=[Copy.PADDED, Route.STORE, rows, 2 * span])
        assert np.array_equal(
            y[: rows * (span + 1)].reshape(rows, -1),
            np.pad(want[:, :span], ((0, 0), (0, 1)), constant_values=-1),
        )
