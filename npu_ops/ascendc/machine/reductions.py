"""Sums, maxima and minima over pairs, blocks, repeats or a whole tensor."""

import numpy as np

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.instructions import Fold, Ordering, Span
from npu_ops.ascendc.machine.journal import emit, fitted, latest, sight, tag_of
from npu_ops.ascendc.machine.lanes import cut, lane_start, open_stream, size_up, touch_stream
from npu_ops.ascendc.machine.layout import BLOCK, MTE3, REPEAT, Form, Record, Reply, S, State, V
from npu_ops.ascendc.machine.native import address_of, f32, half_bits, half_value, inner, u16, u32
from npu_ops.ascendc.machine.queues import pass_flag
from npu_ops.ascendc.machine.types import FLOAT16, FLOAT32
from npu_ops.core.trace import Mode, Role

_HALF_MAX = np.float32(65504)


@inner
def _rounded(m: State, value: np.float32, width: int) -> np.float32:
    if width == 4:
        return value
    if m.core.saturation & 1:
        value = min(max(value, -_HALF_MAX), _HALF_MAX) if value == value else np.float32(0)
    return half_value(half_bits(value))


@inner
def _load_repeat(m: State, repeat: int, width: int) -> None:
    """Into `m.values` and `m.lane_tags`. `m.absorbed` marks the live lanes; the rest hold 0."""
    source = m.streams[1]
    for lane in range(len(m.values)):
        m.values[lane], m.lane_tags[lane], m.absorbed[lane] = 0, 0, 0
    for index in range(m.piece_count):
        piece = m.pieces[index]
        if not piece.first <= repeat < piece.first + piece.repeats:
            continue
        start, first, lanes = lane_start(source, repeat, piece.lane), piece.lane, piece.lanes
        at, values = m.ub + start, f32(address_of(m.values) + 4 * first)
        for lane in range(lanes):
            values[lane] = f32(at)[lane] if width == 4 else half_value(u16(at)[lane] + 0)
        for lane in range(max(first, 0), first + lanes):
            m.absorbed[lane] = 1
        if not ub.is_clean(m, source.slot, start, lanes * width):
            ub.stage(m, source.slot, start, lanes * width, 0)
            for lane in range(lanes):
                m.lane_tags[first + lane] = ub.highest(m, lane * width, width)


@inner
def _tree(m: State, first: int, lanes: int, width: int) -> np.float32:
    """Neighbours are added, then their sums, and each sum is rounded to the type."""
    values = f32(address_of(m.values) + 4 * first)
    while lanes > 1:
        lanes >>= 1
        for at in range(lanes):
            values[at] = _rounded(m, values[2 * at] + values[2 * at + 1], width)
    return values[0]


@inner
def _beats(fold: int, value: np.float32, best: np.float32) -> bool:
    """A NaN wins, and a tie goes to the earlier lane."""
    return best == best and not (value <= best if fold == Fold.MAX else value >= best)


@inner
def _fold(m: State, fold: int, first: int, lanes: int, width: int) -> tuple[np.float32, int, int]:
    """The value, its lane (-1 if none is live) and its tag."""
    chosen, tag, best = -1, 0, m.values[0]
    for lane in range(max(first, 0), first + lanes):  # which spares numba's test for an index < 0
        if m.absorbed[lane]:
            lane_tag = m.lane_tags[lane] + 0
            if lane_tag >> GRADE_SHIFT == Grade.FILLER:
                origin = m.sightings[m.sightings[lane_tag & ROW_MASK].root]
                lane_tag = 0
                if fold == Fold.SUM and origin.fault == FaultKind.FILLER and m.values[lane] != 0:
                    figures = origin.a, 0, 0
                    seen = sight(m, FaultKind.FILLER_SUMMED, origin.site, origin.buffer, *figures)
                    lane_tag = tag_of(Grade.SUMMED, seen)
            tag = max(tag, lane_tag)
            if chosen < 0 or (fold != Fold.SUM and _beats(fold, m.values[lane], best)):
                chosen, best = lane, m.values[lane]
    return _tree(m, first, lanes, width) if fold == Fold.SUM else best, chosen, tag


@inner
def result_bytes(order: int, width: int) -> int:
    return width if order == Ordering.VALUE else 4 if order == Ordering.INDEX else 2 * width


@inner
def ordering_of(span: int, fold: int, asked: int) -> int:
    """Only a maximum or a minimum of at least a repeat can give an index."""
    return Ordering.VALUE.value if fold == Fold.SUM or span < Span.REPEAT else asked & 3


@inner
def group_lanes(span: int, width: int) -> int:
    """Those that make one result, within a repeat."""
    return 2 if span == Span.PAIR else (BLOCK if span == Span.BLOCK else REPEAT) // width


@inner
def _put(m: State, c: Record, start: int, order: int, found: tuple[np.float32, int, int]) -> None:
    value, index, tag = found
    width, at = m.streams[1].bits >> 3, m.ub + start
    if order != Ordering.INDEX:
        ub.store(at + width * (order == Ordering.INDEX_VALUE), _bits(m, value, width), width)
    if order != Ordering.VALUE:
        size = 4 if order == Ordering.INDEX else width
        ub.store(at + width * (order == Ordering.VALUE_INDEX), index, size)
    ub.mark(m, c.operands[0].slot, start, result_bytes(order, width), tag)


@inner
def _bits(m: State, value: np.float32, width: int) -> int:
    f32(address_of(m.result))[0] = value
    return half_bits(value) if width == 2 else u32(address_of(m.result))[0] + 0


@inner
def _reduce_groups(m: State, c: Record, fold: int, span: int, order: int, width: int) -> None:
    """One result for each pair, block or repeat."""
    target, size = c.operands[0], result_bytes(order, width)
    lanes = group_lanes(span, width)
    groups = m.lane_count // lanes
    step = fitted(m, Parameter.repStride, target.repeat_stride, 16) * groups * size
    if not ub.aligned(m, target.slot, target.address, min(groups * size, BLOCK)):
        return
    for index in range(m.piece_count):
        piece = m.pieces[index]
        first, stop = piece.lane // lanes, (piece.lane + piece.lanes - 1) // lanes + 1
        start = target.address + piece.first * step + first * size
        if not ub.touch(
            m, target.slot, Mode.WRITE, start, (stop - first) * size, step, piece.repeats
        ):
            return
    total, best, place = np.float32(0), np.float32(0), -1
    for repeat in range(m.repeat_count):
        _load_repeat(m, repeat, width)
        for group in range(groups):
            found = _fold(m, fold, group * lanes, lanes, width)
            if found[1] >= 0:
                _put(m, c, target.address + repeat * step + group * size, order, found)
                total = _rounded(m, total + found[0], width)
                if place < 0 or _beats(fold, found[0], best):
                    best, place = found[0], repeat * m.lane_count + found[1]
    if fold != Fold.SUM:
        m.core.extreme, m.core.extreme_index = _bits(m, best, width), place
    m.core.accumulator = _bits(m, total, width)


@inner
def _work_bytes(m: State, c: Record, fold: int, indexed: bool, width: int) -> int:
    """How much of the work buffer a whole-tensor reduction writes."""
    if fold == Fold.SUM:
        return 0 if c.form == Form.COUNT else m.repeat_count * width
    size = last = 2 * m.repeat_count * width
    if indexed and m.repeat_count == 1:
        return 0
    while indexed and last > 2 * width:
        last = (last + REPEAT - 1) // REPEAT * 2 * width
        if last > 2 * width:
            size = (size + BLOCK - 1) // BLOCK * BLOCK + last
    return size


@inner
def _sum_of_repeats(m: State, c: Record, width: int) -> np.float32:
    """Of `m.sums`: in order for the count form, and by trees again for the repeat form."""
    count, total = m.repeat_count, np.float32(0)
    if c.form == Form.COUNT:
        for repeat in range(count):
            total = _rounded(m, total + m.sums[repeat], width)
        return total
    while count > 1:
        for first in range(0, count, m.lane_count):
            for lane in range(m.lane_count):
                m.values[lane] = m.sums[first + lane] if first + lane < count else np.float32(0)
            m.sums[first // m.lane_count] = _tree(m, 0, m.lane_count, width)
        count = (count + m.lane_count - 1) // m.lane_count
    return m.sums[0]


@inner
def _reduce_all(m: State, c: Record, fold: int, order: int, width: int) -> None:
    target, work = c.operands[0], c.operands[2]
    best, place, tag = np.float32(0), -1, 0
    for repeat in range(m.repeat_count):
        _load_repeat(m, repeat, width)
        value, lane, repeat_tag = _fold(m, fold, 0, m.lane_count, width)
        m.sums[repeat % len(m.sums)], tag = value, max(tag, repeat_tag)
        if place < 0 or _beats(fold, value, best):
            best, place = value, repeat * m.lane_count + lane
    used, slot = _work_bytes(m, c, fold, order != Ordering.VALUE, width), ub.slot_of(m, work.slot)
    if used and ub.aligned(m, work.slot, work.address, BLOCK):
        if work.address + used > slot.high:
            sight(m, FaultKind.SCRATCH_SMALL, 0, slot.buffer, slot.high - work.address, used, 0)
        seen = sight(m, FaultKind.SPENT_SCRATCH, 0, slot.buffer, used, 0, 0)
        ub.spoil(m, work.slot, work.address, used, tag_of(Grade.JUNK, seen))
    if m.stopped:
        return
    if fold == Fold.SUM:
        best = _sum_of_repeats(m, c, width)
        on_v = c.form != Form.COUNT and m.repeat_count > m.lane_count
    else:
        m.core.extreme, m.core.extreme_index = _bits(m, best, width), place
        on_v = order != Ordering.VALUE and m.repeat_count == 1
    if not on_v:
        pass_flag(m, V, S)
        emit(m, Role.WORK, S, 1, width)
    size = result_bytes(order, width)
    if ub.aligned(m, target.slot, target.address, size) and ub.touch(
        m, target.slot, Mode.WRITE, target.address, size, 0, 1
    ):
        _put(m, c, target.address, order, (best, place, tag))
    if not on_v:
        pass_flag(m, S, V)
        pass_flag(m, S, MTE3)


def reduce(m: State, c: Record) -> int:
    """The operands are the result, the source and the work buffer; the arguments fold and order."""
    span, fold, source = m.table[m.op].action, c.args[0], c.operands[1]
    order = ordering_of(span, fold, c.args[1])
    width = 2 if source.type & 255 == 16 else 4
    emit(m, Role.WORK, V, 0, width)
    count = size_up(m, c, 8 * width, 31 if span == Span.TENSOR else 8)
    for number in range(4):
        open_stream(m, number, source, 8 * width if number == 1 else 0)
    lanes = cut(m, count, False, False)
    latest(m).elements = min(lanes, 2**31 - 1)
    if lanes and touch_stream(m, 1, Mode.READ):
        if source.type != FLOAT16 and source.type != FLOAT32:
            sight(m, FaultKind.UNSUPPORTED_TYPE, 0, -1, source.type, 0, 0)
        if span == Span.TENSOR:
            _reduce_all(m, c, fold, order, width)
        else:
            _reduce_groups(m, c, fold, span, order, width)
    return Reply.DONE.value
