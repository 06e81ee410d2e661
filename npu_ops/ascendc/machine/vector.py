"""The lane-wise vector calls. What a lane computes is a loop from `arithmetic`."""

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.flow import flow
from npu_ops.ascendc.machine.instructions import Rule, Support
from npu_ops.ascendc.machine.journal import emit, fitted, latest, row_for, sight, tag_of
from npu_ops.ascendc.machine.lanes import (
    cut,
    cut_each,
    lane_bytes,
    lane_start,
    open_stream,
    size_up,
    touch_stream,
)
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    CALL,
    REPEAT,
    RESERVED,
    RESERVED_START,
    Form,
    Record,
    Reply,
    State,
    V,
)
from npu_ops.ascendc.machine.native import address_of, inner, invoke, move
from npu_ops.ascendc.machine.types import FLOATS_FROM, TYPE_BITS
from npu_ops.core.trace import Mode, Role

_SCALAR_AT = CALL.fields["scalar"][1]  # type: ignore[index]
_TYPE_MASK = (1 << TYPE_BITS) - 1


@inner
def _loop_key(m: State, c: Record) -> int:
    """All that decides the loop. `arithmetic.Variant` takes it apart again."""
    key = (m.op << 4 | c.args[0] & 15) << 2 | m.core.saturation
    for number in range(3):
        key = key << TYPE_BITS | c.operands[number].type & _TYPE_MASK
    return key


@inner
def _is_same(a: Record, b: Record) -> bool:
    return a.start == b.start and a.bits == b.bits and a.block == b.block and a.repeat == b.repeat


@inner
def _may_overlap(m: State, number: int) -> bool:
    target, source = m.streams[0], m.streams[number]
    return source.bits != 0 and source.low < target.high and target.low < source.high


@inner
def _check_overlap(m: State, number: int, rule: int) -> None:
    """Go through the repeats, noting which bytes have been written and by which repeat."""
    target, source = m.streams[0], m.streams[number]
    buffer = ub.slot_of(m, target.slot).buffer
    if rule & Rule.RUNNING and number == 2 and (source.repeat == 0 or target.repeat == 0):
        return
    for at in range(min(source.low, target.low), max(source.high, target.high)):
        m.written[at] = 0
    partly = False
    for repeat in range(m.repeat_count):
        for stage in range(3):  # mark this repeat's writes, check its reads, then age the marks
            stream = source if stage == 1 else target
            for index in range(m.piece_count):
                piece = m.pieces[index]
                if not piece.first <= repeat < piece.first + piece.repeats:
                    continue
                start = lane_start(stream, repeat, piece.lane)
                shifted = start != lane_start(target, repeat, piece.lane)
                for at in range(start, start + lane_bytes(stream, piece.lane, piece.lanes)):
                    if stage != 1:
                        m.written[at] |= 1 if stage == 0 else 2
                    elif m.written[at] & 2:
                        sight(m, FaultKind.OVERLAP, 0, buffer, repeat, target.start, source.start)
                        return
                    else:
                        partly |= m.written[at] != 0 and shifted
    if partly and source.bits == target.bits and source.block:
        sight(m, FaultKind.PARTIAL_OVERLAP, 0, buffer, 0, target.start, source.start)


@inner
def _compute(m: State, c: Record, loop: int, repeat: int, piece: Record, direct: bool) -> None:
    target, lane = m.streams[0], piece.lane
    start, size = m.ub + lane_start(target, repeat, lane), lane_bytes(target, lane, piece.lanes)
    a = b = address_of(c) + _SCALAR_AT
    if m.streams[1].bits:
        a = m.ub + lane_start(m.streams[1], repeat, lane)
    if m.streams[2].bits:
        b = m.ub + lane_start(m.streams[2], repeat, lane)
    extra = m.ub + lane_start(m.streams[3], repeat, lane) if m.streams[3].bits else m.core.scale
    result = start if direct else address_of(m.result)
    if not direct:
        move(result, start, size)
    invoke(loop, (result, a, b, extra, piece.lanes, lane % 8))
    if not direct:
        move(start, result, size)


@inner
def _rule_for(m: State, c: Record) -> int:
    """The table's rule, narrowed to these operands."""
    rule = m.table[m.op].rule
    if c.operands[0].type & _TYPE_MASK >= FLOATS_FROM:
        return rule & ~(Rule.ZERO_WINS | Rule.CANCELS)
    a, b = m.streams[1], m.streams[2]
    scalar_zero = rule & Rule.ZERO_WINS and not b.bits and c.scalar == 0
    return rule | Rule.CLEARS if scalar_zero or (rule & Rule.CANCELS and _is_same(a, b)) else rule


@inner
def _open(m: State, c: Record, rule: int) -> int:
    """Set up the streams. Returns the count, if the call has one."""
    widest = 8
    for number in range(3):
        widest = max(widest, c.operands[number].type & 255)
    count = size_up(m, c, 16 if rule & Rule.HALF_WORDS else widest, 8)
    if rule & Rule.COUNTS_EACH and count >= 0:
        m.repeat_count = fitted(m, Parameter.repeatTime, c.repeats, 8)
    for number in range(4):
        bits = c.operands[number].type & 255
        if number == 3:
            bits = 1 if rule & Rule.SELECT else 0
        open_stream(m, number, c.operands[number], 16 if bits and rule & Rule.HALF_WORDS else bits)
    if rule & Rule.SELECT and c.args[0] == 0:
        m.streams[3].repeat = 0
    if rule & Rule.COMPARE and count > 0:
        target, asked = m.streams[0], count
        if c.form == Form.COUNT:
            m.repeat_count = count // m.lane_count
        count = m.repeat_count * m.lane_count
        if asked > count and 0 <= target.start < RESERVED_START + 8192:
            buffer = ub.slot_of(m, target.slot).buffer
            seen = sight(m, FaultKind.COMPARE_TAIL, 0, buffer, asked, count, m.lane_count)
            dropped = (asked - count + 7) // 8
            ub.blame(m, target.start + count // 8, dropped, tag_of(Grade.BLAMED, seen))
    return count


@inner
def use_reserved(m: State, size: int) -> None:
    """A call takes bytes at the start of reserved UB. That matters only if a buffer has them."""
    if m.core.stack_start > RESERVED_START or m.core.ub_filled > RESERVED_START:
        seen = sight(m, FaultKind.CLOBBERED, 0, -1, RESERVED_START, size, 0)
        ub.spoil(m, RESERVED, RESERVED_START, size, tag_of(Grade.BLAMED, seen))


def vector(m: State, c: Record) -> int:
    """The operands are the result, two sources, and Select's bits. `args[0]` is the mode."""
    m.wanted = _loop_key(m, c)
    m.wanted_row = row_for(m.loop_index, m.wanted)
    loop, support = m.loops[m.wanted_row], m.loop_support[m.wanted_row]
    if not loop:
        return Reply.SERVE.value
    emit(m, Role.WORK, V, 0, 0)
    rule = m.table[m.op].rule
    count = _open(m, c, rule)
    rule, target = _rule_for(m, c), m.streams[0]
    # Operands that meet are worked a repeat at a time, since each sees the last one's writes.
    apart = True
    for number in range(1, 4):
        source = m.streams[number]
        if source.bits and not _is_same(source, target):
            lower = source if source.start < target.start else target
            apart &= abs(source.start - target.start) >= m.repeat_count * max(lower.repeat, 1)
    if rule & Rule.COUNTS_EACH and count >= 0:
        lanes = cut_each(m, count)
    else:
        lanes = cut(m, count, rule & Rule.COMPARE != 0, apart)
    row = latest(m)
    row.elements, row.element_bytes = min(lanes, 2**31 - 1), REPEAT // m.lane_count
    if not lanes:
        return Reply.DONE.value
    if support != Support.FULL:
        sight(m, FaultKind.UNSUPPORTED, 0, -1, m.wanted, 0, 0)
    if rule & Rule.RESERVED or (rule & Rule.SELECT and c.args[0] and c.form != Form.KEPT):
        use_reserved(m, BLOCK * 4 if c.args[0] != 1 else BLOCK * target.bits >> 3)
    for number in range(0 if rule & Rule.READS_TARGET else 1, 4):
        if m.streams[number].bits and not touch_stream(m, number, Mode.READ):
            return Reply.STOP.value
    if not touch_stream(m, 0, Mode.WRITE):
        return Reply.STOP.value
    direct = True
    for number in range(1, 4):
        if _may_overlap(m, number):
            same = _is_same(m.streams[number], target)
            direct &= same
            if not same or (m.repeat_count > 1 and target.repeat < REPEAT):
                _check_overlap(m, number, rule)
    for repeat in range(m.repeat_count):
        for index in range(m.piece_count):
            piece = m.pieces[index]
            if not piece.first <= repeat < piece.first + piece.repeats:
                continue
            if support == Support.NOTHING:
                tag = tag_of(Grade.BLAMED, sight(m, FaultKind.REPORTED, 0, -1, 0, 0, 0))
                size = lane_bytes(target, piece.lane, piece.lanes)
                ub.mark(m, target.slot, lane_start(target, repeat, piece.lane), size, tag)
                continue
            flow(m, rule, repeat, piece.lane, piece.lanes)
            _compute(m, c, loop, repeat, piece, direct or piece.lanes > m.lane_count)
    return Reply.DONE.value
