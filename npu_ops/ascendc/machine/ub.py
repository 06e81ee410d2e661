"""The Unified Buffer: the checks on every access to it, and the tags on its bytes."""

from npu_ops.ascendc.machine.faults import ALL_BITS, FRESH, LEFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.journal import access, derive, halt, sight, tag_of
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    FIRST_SLOT,
    JUNK_BYTE,
    NO_SLOT,
    REGISTER,
    SLOTS,
    UB_BYTES,
    WHOLE_UB,
    Record,
    State,
    Use,
)
from npu_ops.ascendc.machine.native import address_of, fill_bytes, i64, inner, move, u16
from npu_ops.core.trace import Mode


@inner
def slot_of(m: State, index: int) -> Record:
    return m.core.slots[index & SLOTS - 1]


@inner
def slot_around(m: State, start: int) -> int:
    """The buffer that a raw address means."""
    for index in range(m.core.slots_used - 1, FIRST_SLOT - 1, -1):
        slot = m.core.slots[index]
        if slot.start <= start < slot.start + slot.size:
            return index
    return WHOLE_UB


@inner
def aligned(m: State, index: int, start: int, unit: int) -> bool:
    if start % unit:
        slot = slot_of(m, index)
        halt(m, FaultKind.MISALIGNED, 0, slot.buffer, start - slot.start, unit, start)
    return not m.stopped


@inner
def touch(m: State, index: int, mode: int, start: int, size: int, stride: int, count: int) -> bool:
    """Check and record `count` runs of `size` bytes. False if the core stops there."""
    if m.stopped or size <= 0 or count <= 0:
        return not m.stopped
    slot = slot_of(m, index)
    stop = start + (count - 1) * stride + size
    if index == REGISTER and UB_BYTES <= start < stop <= UB_BYTES + BLOCK:
        return True
    m.work += size * count
    if index == NO_SLOT:
        halt(m, FaultKind.NO_BUFFER, 0, -1, 0, 0, 0)
    elif not 0 <= start < stop <= UB_BYTES:
        halt(m, FaultKind.UB_RANGE, slot.site, slot.buffer, start, stop, 0)
    elif m.work > m.work_limit:
        halt(m, FaultKind.ENDLESS, 0, -1, m.steps, m.work, 0)
    if m.stopped:
        return False
    if slot.use == Use.FREE:
        sight(m, FaultKind.USE_AFTER_FREE, slot.site, slot.buffer, 0, 0, 0)
    if mode != Mode.READ:
        slot.filled = max(slot.filled, stop)
        m.core.ub_filled = max(m.core.ub_filled, stop)
        if mode == Mode.WRITE and m.type:
            slot.type = m.type
        if start < slot.low or stop > slot.high:
            sight(m, FaultKind.SPILL, 0, slot.buffer, start - slot.start, stop - slot.start, 0)
    access(m, slot.buffer, mode, start, size, stride, count)
    return True


@inner
def store(address: int, bits: int, width: int) -> None:
    """An element of 2 or 4 bytes."""
    u16(address + width - 2)[0], u16(address)[0] = bits >> 16, bits


@inner
def fill_tags(address: int, count: int, tag: int) -> None:
    tags = u16(address)
    for at in range(count):
        tags[at] = tag


@inner
def run_end(address: int, at: int, stop: int) -> int:
    """Of the tags at this address that equal the one at `at`. It compares four at a time."""
    tag = u16(address)[at] + 0
    while at + 4 <= stop and i64(address + 2 * at)[0] == tag * 0x0001_0001_0001_0001:
        at += 4
    while at < stop and u16(address)[at] == tag:
        at += 1
    return at


@inner
def is_clean(m: State, index: int, start: int, size: int) -> bool:
    slot, tags, joined = slot_of(m, index), u16(address_of(m.tags) + 2 * start), False
    for at in range(size):
        joined |= tags[at] != 0
    return not joined and slot.low <= start and start + size <= slot.high


@inner
def _as_read(m: State, slot: Record, at: int) -> int:
    """A byte's tag for one who reads it through this slot. The first reader's line is kept."""
    tag = m.tags[at] + 0
    origin = m.sightings[tag & ROW_MASK]
    if origin.fault == FaultKind.SPILLED:
        if origin.buffer != slot.buffer:
            seen = sight(m, FaultKind.DESTROYED, origin.site, slot.buffer, at - slot.start, 0, 0)
            seen.other_buffer = origin.buffer
            return tag_of(Grade.BLAMED, seen)
        return origin.inner
    if not slot.low <= at < slot.high:
        grade, fault = Grade.BLAMED, FaultKind.FOREIGN
    elif tag == FRESH:
        grade, fault = Grade.JUNK, FaultKind.JUNK_READ
    elif tag == LEFT:
        grade, fault = Grade.STALE, FaultKind.STALE_READ
    else:
        return tag
    return tag_of(grade, sight(m, fault, 0, slot.buffer, at - slot.start, 0, 0))


@inner
def stage(m: State, index: int, start: int, size: int, offset: int) -> None:
    """Put the tags that a read of these bytes gives into `m.staged`, from `offset` on."""
    slot, at, stop = slot_of(m, index), start, start + size
    while at < stop:
        wall = slot.low if at < slot.low else slot.high if at < slot.high else stop
        end = run_end(address_of(m.tags), at, min(wall, stop))
        fill_tags(address_of(m.staged) + 2 * (offset + at - start), end - at, _as_read(m, slot, at))
        at = end


@inner
def highest(m: State, offset: int, size: int) -> int:
    """Of the staged tags."""
    tag = 0
    for at in range(offset, offset + size):
        tag = max(tag, m.staged[at] + 0)
    return tag


@inner
def settle(m: State, index: int, start: int, size: int) -> None:
    """After a write has set its tags: mark those bytes that lie outside their buffer."""
    slot = slot_of(m, index)
    if slot.low <= start and start + size <= slot.high:
        return
    spilled = tag_of(Grade.BLAMED, sight(m, FaultKind.SPILLED, 0, slot.buffer, 0, 0, 0))
    before, tag = -1, 0
    for at in range(start, start + size):
        if not slot.low <= at < slot.high:
            if m.tags[at] != before:
                before = m.tags[at] + 0
                tag = derive(m, spilled, ALL_BITS, 0, before)
            m.tags[at] = tag


@inner
def mark(m: State, index: int, start: int, size: int, tag: int) -> None:
    """These bytes were written, and all carry one tag."""
    fill_tags(address_of(m.tags) + 2 * start, size, tag)
    settle(m, index, start, size)


@inner
def unstage(m: State, index: int, start: int, size: int, offset: int) -> None:
    """These bytes were written, and carry the staged tags."""
    move(address_of(m.tags) + 2 * start, address_of(m.staged) + 2 * offset, 2 * size)
    settle(m, index, start, size)


@inner
def spoil(m: State, index: int, start: int, size: int, tag: int) -> None:
    """A library call used these bytes for its own ends."""
    if touch(m, index, Mode.SCRATCH, start, size, 0, 1) and size > 0:
        fill_bytes(m.ub + start, JUNK_BYTE, size)
        mark(m, index, start, size, tag)


@inner
def blame(m: State, start: int, size: int, tag: int) -> None:
    """A call should have written these bytes. Any that are not known good are now its fault."""
    stop = min(start + size, UB_BYTES)
    for at in range(max(start, 0), stop):
        if m.tags[at] and m.sightings[m.tags[at] & ROW_MASK].fault != FaultKind.PADDING:
            m.tags[at] = tag
    m.core.ub_filled = max(m.core.ub_filled, stop)


@inner
def transfer(m: State, slot: int, mode: int, start: int, size: int, pitch: int, rows: int) -> bool:
    """Check an access, and move its tags from or to `m.staged`. True if a read may have met any."""
    if not touch(m, slot, mode, start, size, pitch, rows):
        return False
    if mode == Mode.READ and is_clean(m, slot, start, (rows - 1) * pitch + size):
        return False
    for row in range(rows):
        if mode == Mode.READ:
            stage(m, slot, start + row * pitch, size, row * size)
        else:
            unstage(m, slot, start + row * pitch, size, row * size)
    return True
