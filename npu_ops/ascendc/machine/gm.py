"""Global memory: which tensor an address means, its range, and the tags on its bytes.

Nearly every 32-byte block has one tag throughout, so only the others keep a tag for each byte.
"""

from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.journal import access, derive, halt, sight, tag_of
from npu_ops.ascendc.machine.layout import BLOCK, GM_GUARD, MIXED, Record, State
from npu_ops.ascendc.machine.native import address_of, i64, inner, u16, u32
from npu_ops.ascendc.machine.ub import run_end
from npu_ops.core.trace import Mode

_POLLS_BEFORE_PAUSE = 256
_SCANS_BEFORE_PAUSE = 2**14
_SCAN_BYTES = 4096  # a cache line for each core


@inner
def region_at(m: State, pointer: int) -> int:
    """The tensor that the pointer is in or nearest to; -1 if none is near."""
    nearest, least = -1, GM_GUARD
    for index in range(m.region_count):
        region = m.regions[index]
        distance = max(region.start - pointer, pointer - region.start - region.size, 0)
        if distance == 0:
            return index
        if distance < least:
            nearest, least = index, distance
    return nearest


@inner
def reach(m: State, index: int, mode: int, start: int, size: int, stride: int, count: int) -> bool:
    """Check and record `count` runs of `size` bytes of a tensor. False if the core stops there."""
    if index < 0:
        fault = FaultKind.GM_READ_NOWHERE if mode == Mode.READ else FaultKind.GM_WRITE_NOWHERE
        halt(m, fault, 0, -1, start, 0, 0)
    if m.stopped:
        return False
    region = m.regions[index]
    first = start - region.start
    stop = first + (count - 1) * stride + size
    if first < 0 or stop > region.size or stop < first:
        torch_block = (region.size + BLOCK + 511) // 512 * 512
        if mode != Mode.READ:
            slight = first >= 0 and stop <= region.size + BLOCK
            fault = FaultKind.GM_WRITE_SLACK if slight else FaultKind.GM_WRITE
        elif first < 0 or stop > region.size + BLOCK:
            fault = (
                FaultKind.GM_READ_SLACK if first >= 0 and stop <= torch_block else FaultKind.GM_READ
            )
        else:
            fault = FaultKind.NONE
        if not -GM_GUARD <= first < stop <= region.size + GM_GUARD:
            fault = FaultKind.GM_READ if mode == Mode.READ else FaultKind.GM_WRITE
            halt(m, fault, 0, region.buffer, first, stop, region.size)
            return False
        if fault != FaultKind.NONE:
            seen = sight(m, fault, 0, region.buffer, first, stop, region.size)
            if stop > seen.b:
                seen.a, seen.b = first, stop
    if mode != Mode.READ:
        m.core.polls = 0
    access(m, region.buffer, mode, start, size, stride, count)
    return True


@inner
def is_polling(m: State, index: int, address: int) -> bool:
    """Whether the core has read one address, or a few near ones, for so long that another core
    should have a turn. `poll_reach` says how far from `poll_address` they may lie."""
    if index < 0 or not m.regions[index].writable:
        return False
    core = m.core
    core.polls = core.polls + 1 if address == core.poll_address else 1
    if abs(address - core.scan_address) > _SCAN_BYTES or core.scans == 0:
        core.scans, core.scan_address = 0, address
    core.scans += 1
    core.poll_address, core.poll_reach = address, 0
    if core.polls % _POLLS_BEFORE_PAUSE == 0:
        return True
    core.poll_reach = _SCAN_BYTES
    return core.scans % _SCANS_BEFORE_PAUSE == 0


@inner
def tag_at(m: State, region: Record, offset: int) -> int:
    """`offset` is inside the tensor."""
    entry = u32(region.blocks)[offset // BLOCK] + 0
    return entry if entry < MIXED else u16(m.pool)[(entry - MIXED) * BLOCK + offset % BLOCK] + 0


@inner
def all_clean(region: Record, offset: int, size: int) -> bool:
    if offset < 0 or offset + size > region.size:
        return False
    blocks, joined = u32(region.blocks), False
    if region.tagged:
        for block in range(offset // BLOCK, (offset + size + BLOCK - 1) // BLOCK):
            joined |= blocks[block] != 0
    return not joined


@inner
def stage_from(m: State, region: Record, offset: int, size: int) -> None:
    """Put the tags of these bytes into `m.staged`. What lies outside the tensor is junk."""
    outside = 0
    for at in range(offset, offset + size):
        if 0 <= at < region.size:
            m.staged[at - offset] = tag_at(m, region, at)
            continue
        if not outside:
            outside = tag_of(
                Grade.JUNK, sight(m, FaultKind.PAST_TENSOR, 0, region.buffer, at, 0, 0)
            )
        m.staged[at - offset] = outside


@inner
def _release(m: State, entry: int) -> None:
    if entry >= MIXED:
        i64(m.pool + (entry - MIXED) * 2 * BLOCK)[0] = m.pool_free
        m.pool_free = entry


@inner
def _set_part(m: State, region: Record, block: int, first: int, stop: int, tag: int) -> None:
    blocks = u32(region.blocks)
    entry = old = blocks[block] + 0
    if old == tag:
        return
    if old < MIXED:
        if m.pool_free:
            entry = m.pool_free
            m.pool_free = i64(m.pool + (entry - MIXED) * 2 * BLOCK)[0]
        else:
            entry = MIXED + m.pool_count
            m.pool_count += 1
    tags, alike = u16(m.pool + (entry - MIXED) * 2 * BLOCK), True
    for at in range(min(BLOCK, region.size - block * BLOCK)):
        if first <= at < stop:
            if tags[at] != tag and not tag:
                m.steps = m.work = 0
            tags[at] = tag
        elif old < MIXED:
            tags[at] = old
        alike &= tags[at] == tag
    if alike:
        _release(m, entry)
    blocks[block] = tag if alike else entry


@inner
def set_gm_tags(m: State, region: Record, offset: int, size: int, tag: int) -> None:
    """Bytes that become clean are progress, so they renew the budget against endless loops."""
    first, stop = max(offset, 0), min(offset + size, region.size)
    if first >= stop or not (tag or region.tagged):
        return
    region.tagged = 1
    blocks = u32(region.blocks)
    whole_first, whole_stop = (first + BLOCK - 1) // BLOCK, stop // BLOCK
    if first % BLOCK:
        block = first // BLOCK
        _set_part(m, region, block, first % BLOCK, stop - block * BLOCK, tag)
    if stop % BLOCK and whole_stop >= whole_first:
        _set_part(m, region, whole_stop, 0, stop % BLOCK, tag)
    old = 0
    for block in range(whole_first, whole_stop):
        old |= blocks[block]
    if old >= MIXED:
        for block in range(whole_first, whole_stop):
            _release(m, blocks[block] + 0)
    for block in range(whole_first, whole_stop):
        blocks[block] = tag
    if old and not tag:
        m.steps = m.work = 0


@inner
def put_tags(m: State, index: int, offset: int, size: int, tags: int) -> None:
    """For Python. `tags` is the address of one for each byte, or 0 to make all clean."""
    if not tags:
        set_gm_tags(m, m.regions[index], offset, size, 0)
        return
    at = 0
    while at < size:
        end = run_end(tags, at, size)
        set_gm_tags(m, m.regions[index], offset + at, end - at, u16(tags)[at] + 0)
        at = end


@inner
def unstage_to(m: State, region: Record, offset: int, size: int) -> None:
    """These bytes were stored with the staged tags, which now also name the line of the store."""
    at = 0
    while at < size:
        tag, end = m.staged[at] + 0, run_end(address_of(m.staged), at, size)
        if tag >> GRADE_SHIFT == Grade.FILLER:
            tag = 0
        elif tag:
            tag = derive(m, tag, m.sightings[tag & ROW_MASK].bits, m.site, 0)
        set_gm_tags(m, region, offset + at, end - at, tag)
        at = end


@inner
def judge(m: State, index: int, offset: int, size: int) -> None:
    """These bytes are a result: sight each tag on them, with its first and last byte."""
    region, at, stop = m.regions[index], offset, offset + size
    before, seen = 0, m.sightings[0]
    while at < stop:
        tag = tag_at(m, region, at)
        alike = u32(region.blocks)[at // BLOCK] < MIXED
        run = min(BLOCK - at % BLOCK, stop - at) if alike else 1
        if tag:
            if tag != before:
                before, seen = tag, sight(m, FaultKind.OUTPUT_USE, 0, region.buffer, tag, at, 0)
            seen.c, seen.d = at + run, seen.d + run
        at += run
