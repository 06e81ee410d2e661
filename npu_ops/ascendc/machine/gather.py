"""Gather and Brcb, whose lanes each come from a place of their own."""

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.journal import emit, fitted, latest, sight
from npu_ops.ascendc.machine.lanes import cut, lane_start, open_stream, size_up, touch_stream
from npu_ops.ascendc.machine.layout import BLOCK, REPEAT, UB_BYTES, Record, Reply, State, V
from npu_ops.ascendc.machine.native import inner, u16, u32
from npu_ops.core.trace import Mode, Role


@inner
def _tag(m: State, slot: int, start: int, size: int) -> int:
    ub.stage(m, slot, start, size, 0)
    return ub.highest(m, 0, size)


@inner
def _reach(m: State, c: Record, width: int) -> tuple[int, int]:
    """Check each lane's offset, and find the bytes that they span."""
    source, offsets = c.operands[1], m.streams[2]
    base, low, high = source.address + (c.args[0] & 0xFFFFFFFF), 2**62, -(2**62)
    for index in range(m.piece_count):
        piece = m.pieces[index]
        for repeat in range(piece.first, piece.first + piece.repeats):
            table = lane_start(offsets, repeat, piece.lane)
            clean = ub.is_clean(m, offsets.slot, table, 4 * piece.lanes)
            for lane in range(piece.lanes):
                start = base + u32(m.ub + table)[lane]
                tag = 0 if clean else _tag(m, offsets.slot, table + 4 * lane, 4)
                low, high = min(low, start), max(high, start + width)
                if tag >> GRADE_SHIFT >= Grade.JUNK:
                    root = tag & ~ROW_MASK | m.sightings[tag & ROW_MASK].root
                    buffer = ub.slot_of(m, offsets.slot).buffer
                    sight(m, FaultKind.ADDRESS_USE, 0, buffer, root, 0, 0)
                    m.stopped |= not 0 <= start <= UB_BYTES - width
                elif start & width - 1 and not tag:
                    sight(m, FaultKind.GATHER_MISALIGNED, 0, -1, start - source.address, width, 0)
    return low, high


@inner
def _copy_lanes(m: State, c: Record, width: int, clean_source: bool) -> None:
    target, source, offsets = m.streams[0], c.operands[1], m.streams[2]
    base = source.address + (c.args[0] & 0xFFFFFFFF)
    for repeat in range(m.repeat_count):
        for index in range(m.piece_count):
            piece = m.pieces[index]
            if not piece.first <= repeat < piece.first + piece.repeats:
                continue
            table = lane_start(offsets, repeat, piece.lane)
            first = lane_start(target, repeat, piece.lane)
            clean = clean_source and ub.is_clean(m, offsets.slot, table, 4 * piece.lanes)
            for lane in range(piece.lanes):
                start, at = base + u32(m.ub + table)[lane], first + lane * width
                if not 0 <= start <= UB_BYTES - width:  # the call has overwritten its offsets
                    continue
                ub.store(m.ub + at, u32(m.ub + start)[0], width)
                if not clean:
                    tag = _tag(m, offsets.slot, table + 4 * lane, 4)
                    ub.mark(m, target.slot, at, width, max(tag, _tag(m, source.slot, start, width)))
            if clean:
                ub.mark(m, target.slot, first, piece.lanes * width, 0)


def gather(m: State, c: Record) -> int:
    """The operands are the result, the source and the offsets. `args[0]` is the base."""
    source = c.operands[1]
    width = 2 if source.type & 255 == 16 else 4
    emit(m, Role.WORK, V, 0, width)
    if source.type & 255 != 8 * width:
        sight(m, FaultKind.UNSUPPORTED_TYPE, 0, -1, source.type, 0, 0)
        return Reply.STOP.value
    count = size_up(m, c, 8 * width, 8)
    if count > 0:
        repeats = fitted(m, Parameter.repeatTime, count // m.lane_count, 8)
        count = repeats * m.lane_count + count % m.lane_count
    for number in range(4):
        open_stream(m, number, c.operands[number], (8 * width, 0, 32, 0)[number])
    lanes = cut(m, count, False, True)
    latest(m).elements = lanes
    if not (lanes and touch_stream(m, 2, Mode.READ)):
        return Reply.DONE.value
    low, high = _reach(m, c, width)
    if (
        ub.aligned(m, source.slot, source.address, BLOCK)
        and ub.touch(m, source.slot, Mode.READ, low, high - low, 0, 1)
        and touch_stream(m, 0, Mode.WRITE)
    ):
        target = m.streams[0]
        if target.low < high and low < target.high:
            buffer = ub.slot_of(m, target.slot).buffer
            sight(m, FaultKind.PARTIAL_OVERLAP, 0, buffer, 0, target.start, source.address)
        _copy_lanes(m, c, width, ub.is_clean(m, source.slot, low, high - low))
    return Reply.DONE.value


def broadcast(m: State, c: Record) -> int:
    """Each of eight elements a repeat fills a block."""
    target, source = c.operands[0], c.operands[1]
    width = 2 if target.type & 255 == 16 else 4
    emit(m, Role.WORK, V, 0, width)
    if target.type & 255 != 8 * width:
        sight(m, FaultKind.UNSUPPORTED_TYPE, 0, -1, target.type, 0, 0)
        return Reply.STOP.value
    m.core.mask_low = m.core.mask_high = -1
    repeats = fitted(m, Parameter.repeatTime, c.repeats, 8)
    block = BLOCK * fitted(m, Parameter.blkStride, target.block_stride, 16)
    step = BLOCK * fitted(m, Parameter.repStride, target.repeat_stride, 16)
    latest(m).elements, runs = repeats * REPEAT // width, 1 if block == BLOCK else 8
    if repeats and ub.aligned(m, source.slot, source.address, BLOCK):
        ub.aligned(m, target.slot, target.address, BLOCK)
    ub.touch(m, source.slot, Mode.READ, source.address, 8 * repeats * width, 0, 1)
    for run in range(runs):
        start = target.address + run * block
        ub.touch(m, target.slot, Mode.WRITE, start, REPEAT // runs, step, repeats)
    for element in range(0 if m.stopped else 8 * repeats):
        start = source.address + element * width
        at = target.address + element // 8 * step + element % 8 * block
        bits = u32(m.ub + start)[0] + 0 if width == 4 else (u16(m.ub + start)[0] + 0) * 0x10001
        for word in range(BLOCK // 4):
            u32(m.ub + at)[word] = bits
        ub.mark(m, target.slot, at, BLOCK, _tag(m, source.slot, start, width))
    return Reply.DONE.value
