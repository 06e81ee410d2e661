"""GetValue, SetValue and raw pointers: the scalar unit's reads and writes of UB and GM."""

from npu_ops.ascendc.machine import gm, ub
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.instructions import Scalar
from npu_ops.ascendc.machine.journal import emit, sight
from npu_ops.ascendc.machine.layout import UB_SPAN, Record, Reply, S, State
from npu_ops.ascendc.machine.native import address_of, inner, move, u8
from npu_ops.core.trace import Mode, Role

_PROBE_INSTRUCTIONS = 8
_LINE_BYTES = 64


@inner
def _use(m: State, c: Record, address: int, size: int) -> bool:
    """Sight a read of the staged tags. True if the reader is to get 0.

    No tag can follow a value through the kernel's own C++. So a further run changes the tagged
    bits, and sees if the results change too. A value that another core may not have written yet
    is read as 0 once: a core that then reads it again is polling a flag.
    """
    tag = ub.highest(m, 0, size)
    if tag >> GRADE_SHIFT < Grade.SUMMED:
        return False
    root = m.sightings[tag & ROW_MASK].root
    seen = sight(m, FaultKind.SCALAR_USE, 0, -1, tag & ~ROW_MASK | root, c.place, 0)
    if tag >> GRADE_SHIFT == Grade.RACED:
        if seen.count > 1 or not m.sightings[root].b:
            return False
        m.probe_site, m.probe_address, m.probe_time = m.site, address, m.instruction_count
        return True
    m.scalar_suspects = 1
    if m.perturbed_place == -1 or m.perturbed_place == c.place:
        for at in range(size):
            if m.staged[at] >= Grade.SUMMED.value << GRADE_SHIFT:
                bits = m.sightings[m.staged[at] & ROW_MASK].bits
                u8(address)[at] = u8(address)[at] & ~bits | m.perturbation & bits
    return False


def scalar(m: State, c: Record) -> int:
    """The arguments are the address, the slot or base, the type, and the bits to write.

    A raw pointer's are the address, the base, the size, and the slot plus 1 if that is known.
    """
    action, start, owner = m.table[m.op].action, c.args[0], c.args[1]
    m.type, size = c.args[2], min(max((c.args[2] & 255) >> 3, 1), 8)
    writes, in_gm = action & Scalar.WRITE != 0, action & Scalar.GM != 0
    if action & Scalar.RAW:
        m.type, size, ub_start = 0, min(max(c.args[2], 1), _LINE_BYTES), m.ub - m.memory
        in_gm = not 0 <= owner - ub_start < UB_SPAN
        if not in_gm:
            near, start = min(owner, start) - ub_start, start - ub_start
            owner = c.args[3] - 1 if c.args[3] else ub.slot_around(m, near)
    index = gm.region_at(m, owner) if in_gm else -1
    if in_gm and not writes and gm.is_polling(m, index, start):
        return Reply.PAUSE.value
    emit(m, Role.WORK, S, 1, size)
    mode, address = Mode.WRITE if writes else Mode.READ, (m.memory if in_gm else m.ub) + start
    if in_gm:
        if not gm.reach(m, index, mode, start, size, 0, 1):
            return Reply.STOP.value
        region = m.regions[index]
        m.scalar_gm |= region.writable
        if writes:
            m.core.scans = 0
            gm.set_gm_tags(m, region, start - region.start, size, 0)
        else:
            gm.stage_from(m, region, start - region.start, size)
    elif not ub.touch(m, owner, mode, start, size, 0, 1):
        return Reply.STOP.value
    elif writes:
        ub.mark(m, owner, start, size, 0)
    else:
        ub.stage(m, owner, start, size, 0)
    value = address_of(c.args) + 24
    if writes:
        m.probe_site = 0
        if not action & Scalar.RAW:
            move(address, value, size)
        return Reply.DONE.value
    if m.probe_site == m.site and m.probe_address == address:
        m.polled |= m.instruction_count - m.probe_time <= _PROBE_INSTRUCTIONS
    zeroed = _use(m, c, address, size)
    c.args[3] = 0
    if not zeroed and not action & Scalar.RAW:
        move(value, address, size)
    return Reply.DONE.value
