"""Sorts and merges. They are stable, put the largest score first, and count a NaN as largest.

A sorted entry has 8 bytes: the score in the lowest, and a uint32 index in the upper four. One junk
score could land anywhere, so it spoils the whole list that it is sorted into.
"""

import numpy as np

from npu_ops.ascendc.machine.faults import FaultKind, Parameter
from npu_ops.ascendc.machine.layout import S, V
from npu_ops.ascendc.machine.library.calls import PaddedRows, library
from npu_ops.ascendc.machine.serving import Call, UbTensor
from npu_ops.ascendc.machine.tagged import Tagged, joined, without_filler
from npu_ops.core.arrays import Array
from npu_ops.core.boxes import round_up

_GROUP = 32
_WORDS = 4  # of 16 bits, in an entry
_LISTS = {3: 2, 7: 3, 15: 4}  # by validBit


def _ranks(scores: Array) -> Array:
    """Integers that ascend as the scores descend. Both zeros have one rank, as have all NaNs."""
    negated = 0 - scores.astype(np.float32)
    bits = negated.view(np.int32)
    return np.where(np.isnan(negated), -(2**31), bits ^ (bits >> 31 & 2**31 - 1))


def _order(ranks: Array) -> Array:
    """A stable `argsort` of each row, by numpy's far faster sort of plain integers."""
    return np.sort(ranks.astype(np.int64) << 32 | np.arange(ranks.shape[1])) & 0xFFFFFFFF


def _permuted(lanes: Tagged, order: Array, scores: Tagged) -> Tagged:
    """Each row of `lanes` in its order, which the same row of `scores` has decided."""
    places = order + np.arange(len(order))[:, None] * lanes.values.shape[1]
    moved = lanes.moved(lambda each: each.reshape(-1, *each.shape[2:]).take(places, 0))
    if scores.clean:
        return moved
    doubt = without_filler(scores.tags).max(1).reshape(-1, *[1] * (moved.tags.ndim - 1))
    return Tagged(moved.values, np.maximum(moved.tags, doubt))


def _field(entries: Tagged, dtype: np.dtype[np.generic], at: int = 0) -> Tagged:
    """The score of each entry, or with `at` = 1 its index."""
    words = entries[..., 2 * at : 2 * at + dtype.itemsize // 2]
    return Tagged(entries.values.view(dtype)[..., at], None if words.clean else joined(words.tags))


@library("Sort32", "Sort", work="reduce")
def _sort(
    call: Call, target: UbTensor, source: UbTensor, indices: UbTensor, repeats: int, whole: bool
) -> None:
    """Each group of 32 by itself, or all of them as one list."""
    repeats = call.fitted(Parameter.repeatTime, repeats, 8)
    count = _GROUP * repeats
    call.begin(source, count, 4 * (1 + whole * repeats.bit_length() // 2))
    call.needs_floats(source)
    if whole and repeats > 1:
        call.scratch(8 * count)
    lists, words = 1 if whole else repeats, source.dtype.itemsize // 2
    scores = call.take(source, lists, count // lists)
    numbers = call.take(indices.view(np.uint16), count, 2)
    values, tags = np.zeros((2, count, _WORDS), np.uint16)
    values.view(source.dtype)[:, 0] = scores.values.ravel()
    values.view(np.uint32)[:, 1:] = numbers.values.view(np.uint32)
    if tagged := not (scores.clean and numbers.clean):
        tags[:, :words], tags[:, 2:] = scores.tags.reshape(count, 1), numbers.tags
    order = _order(_ranks(scores.values))
    entries = Tagged(values, tags if tagged else None).reshape(lists, -1, _WORDS)
    call.put(target.view(np.uint16), _permuted(entries, order, scores))


@library("MrgSort", work="reduce")
def _merge(
    call: Call,
    target: UbTensor,
    first: UbTensor,
    second: UbTensor,
    third: UbTensor,
    fourth: UbTensor,
    first_length: int,
    second_length: int,
    third_length: int,
    fourth_length: int,
    valid: int,
    suspends: bool,
    repeats: int,
) -> None:
    """With `suspends` it stops once a list is used up. Only four equal lists can be repeated."""
    if valid not in _LISTS:
        raise call.halt(FaultKind.VALID_BIT, valid)
    lengths = [first_length, second_length, third_length, fourth_length][: _LISTS[valid]]
    call.needs_at_most(Parameter.elementLengths, max(lengths), 4095)
    repeats, total = call.fitted(Parameter.repeatTime, repeats, 8), sum(lengths)
    if suspends or lengths != [first_length] * 4:
        repeats = min(repeats, 1)
    call.core["merged"] = 0
    call.begin(target, total * repeats, 4)
    call.needs_floats(target)
    parts = [
        call.take(source.view(np.uint16), repeats, _WORDS * length, _WORDS * total, 8)
        for source, length in zip((first, second, third, fourth), lengths, strict=False)
    ]
    tags = None if all(x.clean for x in parts) else np.hstack([x.tags for x in parts])
    entries = Tagged(np.hstack([x.values for x in parts]), tags).reshape(repeats, total, _WORDS)
    scores, ends = _field(entries, target.dtype), np.cumsum(lengths)
    # An entry of a list that is not sorted still cannot pass those before it.
    lists = np.split(_ranks(scores.values), ends[:-1], 1)
    order = _order(np.hstack([np.maximum.accumulate(each, 1) for each in lists]))
    if suspends:
        order = order[:, : np.isin(order[0], ends - 1).argmax() + 1]
    taken = np.bincount(np.searchsorted(ends, order[0], "right"), minlength=4)
    call.core["merged"] = taken.astype(np.uint16).view(np.int64)[0]
    call.put(target.view(np.uint16), _permuted(entries, order, scores))


@library("GetMrgSortResult")
def _merged(call: Call) -> int:
    """How many entries the last merge took from each list, in 16 bits each."""
    call.pass_flag(V, S)
    return int(call.core["merged"])


@library("Extract", work="gather")
def _extract(
    call: Call, scores: UbTensor, indices: UbTensor, source: UbTensor, repeats: int
) -> None:
    count = _GROUP * call.fitted(Parameter.repeatTime, repeats, 8)
    call.begin(scores, count, 2)
    call.needs_floats(scores)
    entries = call.take(source.view(np.uint16), count, _WORDS)
    call.put(scores, _field(entries, scores.dtype))
    call.put(indices, _field(entries, np.dtype(np.uint32), 1))


@library("TopK", work="reduce")
def _top(
    call: Call,
    target: UbTensor,
    target_indices: UbTensor,
    source: UbTensor,
    indices: UbTensor | None,
    finished: UbTensor | None,
    k: int,
    shape: PaddedRows,
    small: bool,
    largest: bool,
) -> None:
    """The padding of a row is sorted with it. Rows of results start on blocks, unless `small`."""
    rows, pitch, length = shape
    call.begin(source, rows * pitch if k else 0, 12, waits=True)
    call.needs_floats(source)
    call.needs_multiple(Parameter.inner, pitch, _GROUP)
    call.needs_at_most(Parameter.inner, pitch, _GROUP if small else 4096)
    call.needs_at_most(Parameter.n, length, pitch)
    call.needs_at_most(Parameter.k, k, length)
    entry_bytes = (8 + 4 * (not largest) if small else 16) + 4 * (not indices)
    call.scratch(8 * pitch, entry_bytes * pitch * (rows if small else 1))
    scores, numbers = call.take(source, rows, pitch), Tagged(np.arange(pitch)[None])
    if indices:
        numbers = call.take(indices.view(np.int32), rows if small else 1, pitch)
    numbers = numbers.moved(lambda lanes: np.broadcast_to(lanes, (rows, pitch)))
    order = _order(_ranks(scores.values if largest else -scores.values))[:, :k]
    numbers = _permuted(numbers, order, scores)
    if finished:
        numbers = call.take(finished, rows, 1).choose(Tagged(length), numbers)
    for tensor, result in ((target, _permuted(scores, order, scores)), (target_indices, numbers)):
        call.put(tensor, result, k if small else round_up(k, tensor.block_lanes))
