"""Reductions and running sums along an axis of a matrix."""

import numpy as np

from npu_ops.ascendc.machine.faults import Parameter
from npu_ops.ascendc.machine.layout import BLOCK, REPEAT, S, V
from npu_ops.ascendc.machine.library.calls import PaddedRows, library, saturated
from npu_ops.ascendc.machine.serving import SOURCE, Call, UbTensor
from npu_ops.ascendc.machine.tagged import Tagged
from npu_ops.core.boxes import cdiv, round_up

# Any and All are given only 0 and 1.
_FOLDS = {
    "ReduceSumAlong": np.add,
    "ReduceMean": np.add,
    "ReduceProd": np.multiply,
    "ReduceMaxAlong": np.maximum,
    "ReduceMinAlong": np.minimum,
    "ReduceAny": np.maximum,
    "ReduceAll": np.minimum,
}


def _folded(length: int) -> int:
    """The upper half of a line is folded onto the lower: the largest power of two below it."""
    return 1 << (length - 1).bit_length() - 1 if length > 1 else 0


def _fold_bytes(fold: np.ufunc, rows: int, length: int, width: int, across: bool) -> int:
    row = length * width
    if not across:
        return _folded(rows) * round_up(row, BLOCK)
    if fold in (np.add, np.multiply):
        return 0 if row <= REPEAT else rows * _folded(length) * width
    return rows * (0 if row <= BLOCK else BLOCK if row < REPEAT else REPEAT)


@library(*_FOLDS, work="reduce")
def _reduce(
    call: Call, target: UbTensor, source: UbTensor, rows: int, length: int, across: bool
) -> None:
    """Pattern AR folds across each row, and RA down each column. Rows start on blocks."""
    call.begin(source, rows * length)
    if call.name not in ("ReduceAny", "ReduceAll"):
        call.needs_floats(source)
    fold, width, axis = _FOLDS[call.name], source.dtype.itemsize, int(across)
    call.needs_room(source, rows * length)
    used = _fold_bytes(fold, rows, length, width, across)
    if not call.has(SOURCE):
        call.scratch(min(used, BLOCK), used)
    x = call.floats(source, rows, length, round_up(length, source.block_lanes))
    result = call.sum(x, axis) if fold is np.add else x.fold(fold, axis)
    call.spoil_source(min(used, rows * length * width))
    call.put(target, result / x.values.shape[axis] if call.name == "ReduceMean" else result)


@library("Sum", "Mean", work="reduce")
def _sum_rows(
    call: Call, target: UbTensor, source: UbTensor, shape: PaddedRows, widens: bool
) -> None:
    """Neighbours are added, then their sums, and each sum is rounded to the type."""
    rows, pitch, length = shape
    call.begin(source, rows * length)
    call.needs_floats(source)
    call.needs_multiple(Parameter.inner, pitch, source.block_lanes)
    call.needs_at_most(Parameter.n, length, pitch)
    dtype = np.dtype(np.float32) if widens else source.dtype
    repeats = cdiv(length * dtype.itemsize, REPEAT)
    call.scratch(stated=round_up(repeats * dtype.itemsize, BLOCK) if repeats > 1 else 0)
    terms = call.entering_sum(call.take(source, rows, length, pitch))
    sums = np.zeros((rows, 1 << (length - 1).bit_length()), dtype)
    sums[:, :length] = terms.values
    while sums.shape[1] > 1:
        sums = sums[:, ::2] + sums[:, 1::2]
    total = Tagged(sums, terms.tags.max(1, keepdims=True))
    call.put(target, total.astype(np.float32) / length if call.name == "Mean" else total)


@library("CumSum")
def _running_sum(
    call: Call,
    target: UbTensor,
    last_row: UbTensor | None,
    source: UbTensor,
    rows: int,
    length: int,
    across: bool,
) -> None:
    call.begin(source, rows * length, 3)
    call.needs_floats(source)
    call.needs_multiple(Parameter.inner, length, source.block_lanes)
    call.scratch(full=4 * length * (across or source.dtype == np.float16))
    x, axis = call.entering_sum(call.floats(source, rows, length)), int(across)
    sums = Tagged(x.values.cumsum(axis), None if x.clean else np.maximum.accumulate(x.tags, axis))
    call.put(target, sums)
    if last_row:
        call.put(last_row, sums[-1])


@library("GetReduceMaxMinCount")
def _last_extreme(call: Call) -> int:
    """The bits of the last reduction's maximum or minimum, and its index in the upper 32."""
    call.pass_flag(V, S)
    core = call.core
    return int(core["extreme"]) | (int(core["extreme_index"]) & 0x7FFFFFFF) << 32


@library("ReduceXorSum", work="reduce")
def _sum_of_xors(
    call: Call, target: UbTensor, first: UbTensor, second: UbTensor, count: int
) -> None:
    call.begin(first, count, 4)
    call.scratch(full=2 * count)
    a, b = (call.take(each.view(np.int16), 1, count) for each in (first, second))
    total = call.sum((a ^ b).astype(np.int64))
    call.put(target, total.with_values(saturated(total.values, np.int16)))
