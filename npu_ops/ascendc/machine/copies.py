"""DataCopy and DataCopyPad: loads, stores and copies within UB."""

from npu_ops.ascendc.machine import gm, ub
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.instructions import Copy, Route
from npu_ops.ascendc.machine.journal import emit, fitted, latest, sight, tag_of
from npu_ops.ascendc.machine.layout import BLOCK, JUNK_BYTE, MTE2, MTE3, Record, Reply, State, V
from npu_ops.ascendc.machine.native import inner, invoke, move, u8
from npu_ops.core.trace import Mode, Role


@inner
def _whole_blocks(size: int) -> int:
    return (size + BLOCK - 1) // BLOCK * BLOCK


@inner
def _pad(m: State, slot: int, start: int, size: int, width: int, value: int, tag: int) -> None:
    """Fill with an element's bits."""
    bits, memory = -1 if tag >> GRADE_SHIFT == Grade.JUNK else value, u8(m.ub)
    for at in range(start, start + size):
        memory[at] = bits >> (at & width - 1) * 8
    ub.mark(m, slot, start, size, tag)


@inner
def _load_row(m: State, region: Record, source: int, slot: int, start: int, size: int) -> None:
    move(m.ub + start, m.memory + source, size)
    offset = source - region.start
    if gm.all_clean(region, offset, size):
        ub.mark(m, slot, start, size, 0)
        return
    gm.stage_from(m, region, offset, size)
    ub.unstage(m, slot, start, size, 0)
    for at in range(size):
        if not 0 <= offset + at < region.size:
            u8(m.ub)[start + at] = JUNK_BYTE


@inner
def _load(m: State, c: Record, index: int, rows: int, size: int, gaps: tuple[int, int]) -> None:
    target, source = c.operands[0], c.operands[1]
    width = max((target.type & 255) >> 3, 1)
    left, right = (c.args[5] & 255) * width, (c.args[6] & 255) * width
    if max(c.args[5], c.args[6]) * width > BLOCK or min(c.args[5], c.args[6]) < 0:
        side = Parameter.rightPadding if 0 <= c.args[5] * width <= BLOCK else Parameter.leftPadding
        sight(m, FaultKind.PARAMETER, 0, -1, side, c.args[side + 0], BLOCK // width)
    span = _whole_blocks(left + size + right)
    pitch, source_pitch = span + gaps[0], size + gaps[1]
    if not (
        gm.reach(m, index, Mode.READ, source.address, size, source_pitch, rows)
        and ub.touch(m, target.slot, Mode.WRITE, target.address, span, pitch, rows)
    ):
        return
    if c.args[4]:
        m.core.pad_value, m.core.pad_tag = c.args[7], 0
    value, tag = m.core.pad_value, m.core.pad_tag
    if left + right and tag:
        tag = tag_of(Grade.JUNK, sight(m, FaultKind.JUNK_PAD, 0, -1, 0, 0, 0))
    elif left + right:
        tag = tag_of(Grade.FILLER, sight(m, FaultKind.PADDING, 0, -1, 0, 0, 0))
    elif span > size:
        buffer = ub.slot_of(m, target.slot).buffer
        tag = tag_of(Grade.FILLER, sight(m, FaultKind.FILLER, 0, buffer, size, 0, 0))
    if pitch == size and source_pitch == size:
        rows, size, span = 1, rows * size, rows * size
    for row in range(rows):
        start = target.address + row * pitch
        from_gm = source.address + row * source_pitch
        _load_row(m, m.regions[index], from_gm, target.slot, start + left, size)
        if span == size:
            continue
        if not left + right:
            value = 0
            for at in range(width):
                value |= (u8(m.ub)[start + at] + 0) << 8 * at
        _pad(m, target.slot, start, left, width, value, tag)
        _pad(m, target.slot, start + left + size, span - left - size, width, value, tag)


@inner
def _combine(m: State, region: Record, target: int, slot: int, start: int, size: int) -> None:
    """An atomic store."""
    width, offset = (m.core.atomic & 255) >> 3, target - region.start
    at_target = m.memory + target
    invoke(m.core.atomic_loop, (at_target, at_target, m.ub + start, 0, size // width, 0))
    ub.stage(m, slot, start, size, 0)
    stop = 0 if gm.all_clean(region, offset, size) else min(size, region.size - offset)
    for at in range(max(-offset, 0), stop):
        tag = gm.tag_at(m, region, offset + at)
        origin = m.sightings[tag & ROW_MASK]
        if origin.fault == FaultKind.NEVER_STORED and not origin.store:
            seen = sight(m, FaultKind.ATOMIC_TARGET, m.core.atomic_site, region.buffer, 0, 0, 0)
            tag = tag_of(Grade.BLAMED, seen)
        m.staged[at] = max(m.staged[at] + 0, tag)
    gm.unstage_to(m, region, offset, size)


@inner
def _store(m: State, c: Record, index: int, rows: int, size: int, gaps: tuple[int, int]) -> None:
    target, source = c.operands[0], c.operands[1]
    pitch, source_pitch = size + gaps[0], _whole_blocks(size) + gaps[1]
    mode = Mode.ATOMIC if m.core.atomic_loop else Mode.WRITE
    if not (
        ub.touch(m, source.slot, Mode.READ, source.address, size, source_pitch, rows)
        and gm.reach(m, index, mode, target.address, size, pitch, rows)
    ):
        return
    region = m.regions[index]
    if pitch == size and source_pitch == size:
        rows, size = 1, rows * size
    for row in range(rows):
        start, to_gm = source.address + row * source_pitch, target.address + row * pitch
        if m.core.atomic_loop:
            _combine(m, region, to_gm, source.slot, start, size)
            continue
        move(m.memory + to_gm, m.ub + start, size)
        if ub.is_clean(m, source.slot, start, size):
            gm.set_gm_tags(m, region, to_gm - region.start, size, 0)
        else:
            ub.stage(m, source.slot, start, size, 0)
            gm.unstage_to(m, region, to_gm - region.start, size)


@inner
def _copy_within(m: State, c: Record, rows: int, size: int, gaps: tuple[int, int]) -> None:
    target, source = c.operands[0], c.operands[1]
    pitch, source_pitch = size + gaps[0], size + gaps[1]
    if not (
        ub.touch(m, source.slot, Mode.READ, source.address, size, source_pitch, rows)
        and ub.touch(m, target.slot, Mode.WRITE, target.address, size, pitch, rows)
    ):
        return
    for row in range(rows):
        start, origin = target.address + row * pitch, source.address + row * source_pitch
        ub.stage(m, source.slot, origin, size, 0)
        move(m.ub + start, m.ub + origin, size)
        ub.unstage(m, target.slot, start, size, 0)


@inner
def _drop_tail(m: State, c: Record, index: int, size: int, asked: int, width: int) -> None:
    """Blame the call for the bytes that it left out, where nothing good is there already."""
    target = c.operands[0]
    if c.args[1] != Route.STORE:
        buffer = ub.slot_of(m, target.slot).buffer
        seen = sight(m, FaultKind.LOAD_TAIL, 0, buffer, asked // width, size // width, 0)
        if 0 <= target.address < m.memory_bytes:
            ub.blame(m, target.address + size, asked - size, tag_of(Grade.BLAMED, seen))
    elif index >= 0:
        region = m.regions[index]
        seen = sight(m, FaultKind.STORE_TAIL, 0, region.buffer, asked // width, size // width, 0)
        offset = target.address - region.start
        for at in range(max(offset + size, 0), min(offset + asked, region.size)):
            origin = m.sightings[gm.tag_at(m, region, at) & ROW_MASK]
            if origin.fault == FaultKind.NEVER_STORED:
                gm.set_gm_tags(m, region, at, 1, tag_of(Grade.BLAMED, seen))


def copy(m: State, c: Record) -> int:
    """The arguments are the form, the route, blockCount, blockLen, then the four pad fields.

    An operand's `repeat_stride` is its gap.
    """
    form, route, target, source = c.args[0], c.args[1], c.operands[0], c.operands[1]
    loads, stores = route == Route.LOAD, route == Route.STORE
    index = gm.region_at(m, target.slot if stores else source.slot) if loads or stores else -1
    if loads and gm.is_polling(m, index, source.address):
        return Reply.PAUSE.value
    emit(m, Role.WORK, MTE2 if loads else MTE3 if stores else V, 0, 0)
    bits = min(max(target.type & 255, 4), 64)
    width = max(bits >> 3, 1)
    rows, asked, gaps = 1, 0, (0, 0)
    if form == Copy.COUNT:
        asked = (c.args[3] & 0xFFFFFFFF) * bits >> 3
        size = asked // BLOCK * BLOCK
    else:
        rows = fitted(m, Parameter.blockCount, c.args[2], 12)
        size = fitted(m, Parameter.blockLen, c.args[3], 21 if form == Copy.PADDED else 16)
        gm_unit = BLOCK if form == Copy.BLOCKS else 1
        size *= gm_unit
        if size % width:
            sight(m, FaultKind.PART_ELEMENT, 0, -1, size, width, 0)
        if rows > 1:
            gap_bits = 32 if form == Copy.PADDED else 16
            gap = fitted(m, Parameter.dstStride, target.repeat_stride, gap_bits)
            source_gap = fitted(m, Parameter.srcStride, source.repeat_stride, gap_bits)
            gaps = (
                gap * (gm_unit if stores else BLOCK),
                source_gap * (gm_unit if loads else BLOCK),
            )
    row = latest(m)
    row.elements, row.element_bytes = min(rows * size // width, 2**31 - 1), width
    if rows and size:
        if not stores:
            ub.aligned(m, target.slot, target.address, BLOCK)
        if not loads:
            ub.aligned(m, source.slot, source.address, BLOCK)
        if loads:
            _load(m, c, index, rows, size, gaps)
        elif stores:
            _store(m, c, index, rows, size, gaps)
        else:
            _copy_within(m, c, rows, size, gaps)
    if asked > size and not m.stopped:
        _drop_tail(m, c, index, size, asked, width)
    return Reply.DONE.value
