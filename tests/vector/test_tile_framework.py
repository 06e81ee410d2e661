from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vector_cases import case, tensor

import npu_ops
from npu_ops import tile_framework as tf
from npu_ops.core.chips import chip
from npu_ops.ops.vector.framework import expansion

CODES = {"INVALID": "FC0000", "DTYPE": "FC0001", "RANK": "FC0002", "TILE": "FC1000"}
CODES |= {"NULL": "FC2000", "DYNAMIC": "F0000A"}


def t(*shape, dtype="float32", **more):
    return tf.tensor(shape, dtype, **more)


NZ, HALF = t(4, format="NZ"), t(4, dtype="half")


@pytest.mark.parametrize(
    ("check", "passes", "fails", "code"),
    [
        ("static_shapes", [[t(1, 2)]], [[t(1), t(-1)]], "DYNAMIC"),
        ("static_shapes", [[t(0)], 2], [[t(0)], 1], "DYNAMIC"),
        ("static_shapes", [[t(-1), t(2)], 2, [0]], [[t(-1), t(2)], 2, [1]], "DYNAMIC"),
        ("axis_range", [t(2, 3), -2], [t(2, 3), -3], "INVALID"),
        ("axis_range", [t(2, 3), 1], [t(2, 3), 2], "INVALID"),
        ("rank_range", [t(1, 1, 1, 1)], [t(1, 1, 1, 1, 1)], "RANK"),
        ("rank_range", [[5, 5], 2, 3], [[5], 2, 3], "RANK"),
        ("same_rank", [[]], [[t(1), t(1, 1)]], "RANK"),
        ("shape_size", [t(2**31 - 1, -1, 0)], [t(2**16, 0, 2**15)], "INVALID"),
        ("shape_size", [[2**31 - 1]], [[2**31]], "INVALID"),
        ("broadcastable", [[t(1), t(2), t(3)]], [[t(2), t(1), t(3)]], "INVALID"),
        ("broadcastable", [[]], [[t(1), t(1, 1)]], "INVALID"),
        ("dtype_in", ["int8", ["int8"]], [HALF, ["int8"]], "DTYPE"),
        ("same_dtype", [[HALF, "float16"]], [[HALF, t(4)]], "DTYPE"),
        ("same_format", [[NZ, NZ]], [[t(4), NZ]], "INVALID"),
        ("format_not_in", [t(4), ["NZ"]], [NZ, ["NZ"]], "INVALID"),
        ("architecture", [chip("950"), []], [chip("950"), [2201]], "INVALID"),
        ("architecture", [chip("a3"), [2201]], [chip("310p"), [2201, 3510]], "INVALID"),
        ("binary_inputs", [t(2, 1), t(1, 3)], [t(2, 1), t(3)], "RANK"),
        ("binary_inputs", [NZ, NZ], [t(2), t(2**31, 1)], "INVALID"),  # size comes before rank
        ("binary_inputs", [t(1), t(1)], [t(1), None], "NULL"),
        ("same_dtype", [[]], [[None]], "NULL"),
        ("rank_range", [t(1)], [None], "NULL"),
    ],
)
def test_each_check_passes_and_fails_with_its_code(check, passes, fails, code):
    getattr(tf.Checks(), check)(*passes)
    with pytest.raises(npu_ops.Refused, match=CODES[code]) as refusal:
        getattr(tf.Checks(), check)(*fails)
    assert tf.ERROR_CODES[refusal.value.status] == CODES[code]


@pytest.mark.parametrize(
    ("refused", "code"),
    [
        (case("add", 4) | {"x": tensor(4, "int64", format="NZ")}, "INVALID"),
        (case("add", 4) | {"y": tensor(3, "float32")}, "DTYPE"),
        (case("add", [1] * 5, "int8"), "DTYPE"),
        (case("add", 4, y=[1] * 5), "RANK"),
        (case("add", [2**16, 2**15]), "INVALID"),
        (case("add", -1, y=4), "INVALID"),
        (case("add", -1, y=1), "DYNAMIC"),
        (case("add", [0, 4], tile_shape=[0]), "DYNAMIC"),
        (case("add", [4, 16], tile_shape=[16]), "TILE"),
        (case("exp", 16, tile_shape=[-16]), "TILE"),
        (case("exp", []), "RANK"),
        (case("exp", 4, "int32"), "DTYPE"),
        (case("sum", 4), "DTYPE"),
        (case("amax", [4, 4], axis=2, tile_shape=[]), "INVALID"),
        (case("amax", [-1, 4], tile_shape=[]), "TILE"),
        (case("amax", 16, tile_shape=[16, 0]), "TILE"),
        (case("exp", 16, soc={"base": "910b", "vector_cores": 0}), "INVALID"),
        (case("custom", -1), "DYNAMIC"),
    ],
)
def test_the_first_failed_check_refuses_the_case(refused, code):
    plan = npu_ops.plan(refused)
    assert tf.ERROR_CODES[plan.error] == CODES[code] and CODES[code] in plan.message
    assert [d.holds for d in plan.decisions] == [True] * (len(plan.decisions) - 1) + [False]


def test_only_the_950_has_the_wider_dtype_sets():
    def accepted(soc):
        pairs = [(op, dtype) for op in ("add", "mul", "maximum", "amax") for dtype in ("i8", "u32")]
        return [pair for pair in pairs if npu_ops.plan(case(pair[0], 32, pair[1], soc=soc)).ok]

    assert accepted("910b") == accepted("310p") == []
    assert accepted("950") == [("add", "i8"), ("maximum", "i8"), ("maximum", "u32"), ("amax", "i8")]


@pytest.mark.parametrize(
    ("call", "shape", "dtype"),
    [
        (case("div", [8, 1, 16], "int16", y=[4, 1]), (8, 4, 16), "float32"),
        (case("mul", [3, 16], y=[]), (3, 16), "float16"),
        (case("amax", [2, 3, 4], axis=-2), (2, 4), "float16"),
        (case("amax", [2, 3, 4], axis=0, keepdim=True), (1, 3, 4), "float16"),
        (case("sum", 7, "int32"), (1,), "int32"),
        (case("exp", 16, tile_shape=[16, 0, -5]), (16,), "float16"),
    ],
)
def test_result_shapes(call, shape, dtype):
    assert npu_ops.plan(call).outputs[0][1:] == (shape, dtype)


def test_broadcast_helpers_validate_nothing():
    assert tf.broadcast_shape([8, 1, 16], [4, 1]) == (8, 4, 16)
    assert tf.broadcast_axes([8, 1, 16], [4, 1]) == (0, 1, 2)
    assert (tf.broadcast_shape([2], [3]), tf.broadcast_axes([2], [3])) == ((3,), ())
    assert tf.broadcast_shape([-1], [1]) == (1,)


def test_valid_extents():
    assert [tf.valid_extent(*view) for view in [(10, 2, 8), (5, 2, 8), (5, 9, 8)]] == [8, 3, 0]
    assert tf.TileInfo.zeros(2, 3) == ((0, 0), (0, 0, 0), ())
    assert t(10).view([2], [20]).view([3], [6]).info == ((6,), (5,), (5,))
    with pytest.raises(npu_ops.CaseError, match="outside"):
        t(10).tile([10], [4])


def test_a_dynamic_tail_keeps_its_shape_and_empty_tiles_are_still_emitted():
    view = t(-1).view([tf.Symbol("i") * 64], [64])
    assert str(view.info.valid_shape[0]) == "min(max(x0 - i * 64, 0), 64)"
    ops = tf.expand(tf.operation("exp", view), [32])
    tiles = [op.output.info.bound(x0=70, i=i) for i in range(2) for op in ops]
    assert [tile.valid_shape for tile in tiles] == [(32,), (32,), (6,), (0,)]
    assert {tile.shape for tile in tiles} == {(32,)}
    assert ops[1].inputs[0].info.bound(x0=70, i=1).offset == (96,)


def test_a_binary_result_takes_the_left_valid_shape_and_not_the_smaller():
    left, right = t(7, 1).view([0, 0], [8, 1]), t(3, 5).view([0, 0], [8, 16])
    assert tf.operation("add", left, right).output.info.valid_shape == (7, 5)
    assert tf.operation("amax", right, axis=1).output.info.valid_shape == (3, 1)


def test_unary_and_binary_grids():
    divs = tf.expand(tf.operation("div", t(64, 64), t(64, 64)), [32, 32])
    assert [(op.opcode, op.output.shape, op.attrs) for op in divs] == [("DIV", (32, 32), {})] * 4
    assert [op.output.info.offset for op in divs] == [(0, 0), (0, 32), (32, 0), (32, 32)]
    exps = tf.expand(tf.operation("exp", t(64, 64)), [32, 64])
    assert [(op.opcode, op.output.shape) for op in exps] == [("EXP", (32, 64))] * 2


def test_a_broadcast_operand_stays_at_offset_zero():
    x, y = t(8, 1, 20), t(4, 1, name="y")
    last = tf.expand(tf.operation("sub", x, y), [3, 2, 16])[-1]
    assert str(last) == (
        "z[2, 2, 4]@[6, 2, 16] = SUB(x[2, 1, 4]@[6, 0, 16], y[1, 2, 1]@[0, 2, 0]) "
        "brcOperand=[2, 1, 2]"
    )
    widened = tf.expand(tf.operation("sub", x, y, combine_axis=False), [3, 2, 16])
    assert Counter(op.opcode for op in widened) == {"EXPAND": 4, "SUB": 12}
    assert widened[-1].attrs == {"brcOperand": [2, 1, 0]}


def test_integers_are_cast_before_a_div():
    ops = tf.expand(tf.operation("div", t(16, dtype="int32"), t(1, dtype="int32")), [8])
    assert [op.opcode for op in ops] == ["CAST"] * 3 + ["DIV"] * 2
    assert {operand.dtype for operand in ops[-1].inputs} == {"float32"}


def folds(shape, axis, tile, op="sum", dtype="float32"):
    ops = tf.expand(tf.operation(op, t(*shape, dtype=dtype), axis=axis), tile)
    return ops, [f"{o.output.name}={','.join(i.name for i in o.inputs)}" for o in ops]


def test_the_reduce_tree_on_the_last_axis():
    ops, text = folds([8, 200], 1, [8, 32])
    assert " ".join(text) == "a0=c0,c2 a1=c1,c3 a0=a0,c4 a1=a1,c5 a0=a0,a1 a0=a0,c6 y=a0"
    assert [op.opcode for op in ops] == ["PAIRSUM"] * 6 + ["ROWSUM_SINGLE"]
    assert (ops[5].inputs[1].shape, ops[5].output.shape) == ((8, 8), (8, 32))
    assert ops[-1].attrs["scratch"] == [1, 8]


def test_the_reduce_tree_on_another_axis():
    ops, text = folds([70, 20], 0, [32, 32])
    assert text == ["a0=c0,c1", "a0=a0,c2", "y=a0"]
    assert (ops[-1].opcode, ops[-1].attrs["scratch"]) == ("ROWSUMLINE", [16, 24])
    final = folds([70, 20], 0, [32, 32], "amax")[0][-1]
    assert (final.opcode, final.attrs) == ("ROWMAXLINE", {"axis": 0})


@pytest.mark.parametrize(
    ("shape", "scratch"),
    [([5, 128], [1, 16]), ([5, 129], [5, 128]), ([5, 600], [5, 256]), ([256], [128]), ([9], [16])],
)
def test_scratch_follows_the_width(shape, scratch):
    assert folds(shape, -1, shape, "amax", "float16")[0][-1].attrs["scratch"] == scratch


@given(
    st.lists(st.tuples(st.integers(1, 23), st.integers(1, 9)), min_size=2, max_size=2), st.data()
)
def test_executing_the_tile_ops_of_a_sum_gives_the_sum(axes, data):
    (shape, tile), axis = zip(*axes, strict=True), data.draw(st.integers(0, 1))
    x = np.random.default_rng(0).integers(0, 10**9, shape)
    held, y = {}, np.zeros_like(x.sum(axis, keepdims=True))

    def place(operand):
        return tuple(slice(o, o + n) for o, n in zip(operand.info.offset, operand.shape))  # noqa: B905

    for op in folds(shape, axis, tile)[0]:
        left, *right = (held.pop(i.name) if i.name[0] == "a" else x[place(i)] for i in op.inputs)
        if right:
            held[op.output.name] = left.copy()
            held[op.output.name][tuple(map(slice, right[0].shape))] += right[0]
        else:
            y[place(op.output)] += left.sum(axis, keepdims=True)
    assert not held and (y == x.sum(axis, keepdims=True)).all()


def test_any_op_of_a_huge_expansion_is_reached_at_once():
    ops = tf.expand(tf.operation("sum", t(2**31 - 1)), [1])
    assert len(ops) == 2**31 - 1
    assert [operand.name for operand in ops[-2].inputs] == ["a0", f"c{2**31 - 2}"]


def test_the_registry_replaces_entries_and_reports_a_miss(monkeypatch):
    monkeypatch.setattr(expansion, "TILED_FUNCTIONS", dict(expansion.TILED_FUNCTIONS))
    relu = tf.Operation("RELU", (t(64),), t(64, name="y"))
    assert tf.tiled_function("RELU") is None
    with pytest.raises(npu_ops.CaseError, match="RELU"):
        tf.expand(relu, [16])
    tf.register_tiled_function("RELU", tf.expand_unary)
    assert len(tf.expand(relu, [16])) == 4
    tf.register_tiled_function("RELU", lambda operation, tile_shape: [operation])
    assert tf.expand(relu, [16]) == [relu]
