"""From a vector call's mask, repeats and strides to the bytes of each operand.

The live lanes are cut into pieces that are contiguous in every operand. A dense call is a single
piece, whatever its count.
"""

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import FaultKind, Parameter
from npu_ops.ascendc.machine.journal import fitted, sight
from npu_ops.ascendc.machine.layout import BLOCK, PACKED, REPEAT, Form, Record, State
from npu_ops.ascendc.machine.native import call_at, inner


@inner
def mask_first(m: State, lanes: int) -> None:
    lanes = lanes if 0 <= lanes < 128 else 128
    m.core.mask_low = (1 << lanes) - 1 if lanes < 64 else -1
    m.core.mask_high = -1 if lanes == 128 else (1 << max(lanes - 64, 0)) - 1


@inner
def set_mask(m: State, c: Record, repeat_bits: int) -> int:
    """Take the call's mask into the core. Returns the count if it has one, else -1."""
    core = m.core
    if c.form == Form.COUNT:
        core.counter, core.mask_low, core.mask_high = 0, -1, -1
        return c.low & 0xFFFFFFFF
    if c.form == Form.BITS:
        core.mask_low, core.mask_high = c.low, c.high
    elif c.form == Form.NUMBER:
        mask_first(m, c.low)
    if core.counter:
        return core.mask_low & 0xFFFFFFFF
    m.repeat_count = fitted(m, Parameter.repeatTime, c.repeats, repeat_bits)
    return -1


@inner
def set_mask_from(m: State, address: int) -> int:
    """`set_mask`, for the record that Python serves."""
    return set_mask(m, call_at(m.memory + address), 8)


@inner
def open_stream(m: State, number: int, operand: Record, bits: int) -> None:
    """`m.lane_count` and `m.repeat_count` are known. Bits of a mask tensor follow one another."""
    stream, row = m.streams[number], m.table[m.op]
    stream.start, stream.slot, stream.bits = operand.address, operand.slot, bits
    stream.block, stream.repeat = BLOCK, m.lane_count * bits >> 3
    if bits > 1 and operand.block_stride != PACKED:
        stream.block *= fitted(m, Parameter.blkStride, operand.block_stride, row.block_bits)
        if m.repeat_count > 1:
            stride = fitted(m, Parameter.repStride, operand.repeat_stride, row.repeat_bits)
            stream.repeat = BLOCK * stride


@inner
def lane_start(stream: Record, repeat: int, lane: int) -> int:
    byte = lane * stream.bits >> 3
    return stream.start + repeat * stream.repeat + (byte >> 5) * stream.block + (byte & BLOCK - 1)


@inner
def lane_bytes(stream: Record, lane: int, lanes: int) -> int:
    return ((lane + lanes) * stream.bits + 7 >> 3) - (lane * stream.bits >> 3)


@inner
def is_on(m: State, lane: int) -> bool:
    return (m.core.mask_low >> lane if lane < 64 else m.core.mask_high >> lane - 64) & 1 != 0


@inner
def _add_piece(m: State, lane: int, lanes: int, first: int, repeats: int, most: int) -> None:
    """In parts that cross no multiple of `most` lanes."""
    stop = lane + lanes
    while lane < stop and repeats:
        piece = m.pieces[m.piece_count]
        piece.lane, piece.lanes = lane, min(stop, (lane // most + 1) * most) - lane
        piece.first, piece.repeats = first, repeats
        m.piece_count += 1
        lane += piece.lanes


@inner
def cut(m: State, count: int, whole: bool, merge: bool) -> int:
    """Make the pieces, and return how many lanes they hold. `whole` ignores the mask."""
    lanes, most, dense = m.lane_count, m.lane_count, merge
    for stream in m.streams:
        if stream.bits:
            dense &= stream.repeat == lanes * stream.bits >> 3
            if stream.block != BLOCK:
                most, dense = min(most, 8 * BLOCK // stream.bits), False
    m.piece_count, on = 0, 0
    if count < 0:
        first = 0
        for lane in range(lanes + 1):
            if lane < lanes and (whole or is_on(m, lane)):
                on += 1
                continue
            if lane > first:
                _add_piece(m, first, lane - first, 0, m.repeat_count, most)
            first = lane + 1
        count = on * m.repeat_count
        if on < lanes or not dense:
            return count
        m.piece_count = 0
    if dense:
        m.repeat_count = 1
        _add_piece(m, 0, count, 0, 1, max(count, 1))
    else:
        _add_piece(m, 0, lanes, 0, count // lanes, most)
        _add_piece(m, 0, count % lanes, count // lanes, 1, most)
    return count


@inner
def cut_each(m: State, count: int) -> int:
    """Like `cut`, where every repeat has `count` lanes."""
    target, source = m.streams[0], m.streams[1]
    most = max(count, 1) if target.block == source.block == BLOCK else 8 * BLOCK // target.bits
    m.piece_count, count = 0, min(count, most * (len(m.pieces) - 1))
    _add_piece(m, 0, count, 0, m.repeat_count, most)
    return count * m.repeat_count


@inner
def size_up(m: State, c: Record, widest_bits: int, repeat_bits: int) -> int:
    """Set the mask, the lanes of a repeat and the repeats. Returns what `set_mask` does."""
    m.lane_count = min(8 * REPEAT // widest_bits, 128)
    count = set_mask(m, c, repeat_bits)
    if count >= 0:
        m.repeat_count = (count + m.lane_count - 1) // m.lane_count
    return count


@inner
def touch_stream(m: State, number: int, mode: int) -> bool:
    """Check and record an operand, and find its extent."""
    stream = m.streams[number]
    stream.low, stream.high = 2**62, 0
    if not ub.aligned(m, stream.slot, stream.start, BLOCK):
        return False
    for index in range(m.piece_count):
        piece = m.pieces[index]
        start = lane_start(stream, piece.first, piece.lane)
        size = lane_bytes(stream, piece.lane, piece.lanes)
        if not ub.touch(m, stream.slot, mode, start, size, stream.repeat, piece.repeats):
            return False
        stream.low = min(stream.low, start)
        stream.high = max(stream.high, start + (piece.repeats - 1) * stream.repeat + size)
    if number == 0 and stream.block == 0 and m.piece_count > 1:
        sight(m, FaultKind.ZERO_STRIDE, 0, ub.slot_of(m, stream.slot).buffer, 0, 0, 0)
    return True
