"""Row sums of float64 and complex numbers, in the order of numpy's pairwise summation."""

from llvmlite import ir

from npu_ops.cpu.jobs import Piece
from npu_ops.cpu.simd import I64, Code, Value, Variable, vector
from npu_ops.cpu.strides import Cursor
from npu_ops.ops.vector.folds import ROW_AHEAD_BYTES, Folding

PAIRWISE_LANES = 8  # running sums within a block
PAIRWISE_BLOCK = 128  # more numbers than this are halved


def sum_pairwise(code: Code, piece: Piece, fold: Folding) -> None:
    """Each result is numpy's sum of a row.

    With a `depth`, there is one row, and result i is the i-th subtree that far down its tree.
    """
    length, depth, kept = piece.number(), piece.number(), Cursor(code, piece, 2, piece.start)
    subtree, number = _pairwise_function(code, fold), Variable(piece.start)
    for x_at, y_at in kept.elements(piece.stop - piece.start):
        first, count = Variable(piece.source + x_at), Variable(length)
        with code.loop(0, depth) as level:
            is_right = (number.get() >> depth - 1 - level & 1) > 0
            half = _left_half(count.get())
            first.set(first.get().where(is_right, first.get() + half * fold.item))
            count.set(half.where(is_right, count.get() - half))
        total = _pairwise(code, fold, subtree, first.get(), count.get())
        (piece.target + y_at).store(fold.end(total))
        number.set(number.get() + 1)


def _left_half(count: Value) -> Value:
    half: Value = count >> 1 & -PAIRWISE_LANES
    return half


def _pairwise_function(code: Code, fold: Folding) -> ir.Function:
    kind = ir.FunctionType(vector(fold.carrier, fold.parts), [ir.IntType(8).as_pointer(), I64])
    function = ir.Function(code.builder.module, kind, "pairwise")
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = (Value(builder, raw) for raw in function.args)
    builder.ret(_pairwise(Code(builder), fold, function, *arguments).raw)
    return function


def _pairwise(code: Code, fold: Folding, subtree: ir.Function, first: Value, count: Value) -> Value:
    total, item, parts = Variable(code.constant(0, fold.carrier, fold.parts)), fold.item, fold.parts
    for is_split in code.either(count > PAIRWISE_BLOCK):
        if is_split:
            half = _left_half(count)
            halves = (first, half), (first + half * item, count - half)
            a, b = (code.builder.call(subtree, [at.raw, n.raw]) for at, n in halves)
            total.set(Value(code.builder, a) + Value(code.builder, b))
            continue
        sums = Variable(code.constant(0, fold.carrier, PAIRWISE_LANES))
        full = count & -PAIRWISE_LANES
        with code.loop(0, full, PAIRWISE_LANES) as at:
            (first + at * item + ROW_AHEAD_BYTES).prefetch()
            sums.set(sums.get() + fold.begin(fold.load(code, first + at * item, PAIRWISE_LANES)))
        held = sums.get()
        while held.lanes > parts:  # neighbours first
            left = [lane for lane in range(held.lanes) if lane // parts % 2 == 0]
            held = held.shuffle(left) + held.shuffle(lane + parts for lane in left)
        total.set(held)
        with code.loop(full, count, parts) as at:
            total.set(total.get() + fold.begin(fold.load(code, first + at * item, parts)))
    return total.get()
