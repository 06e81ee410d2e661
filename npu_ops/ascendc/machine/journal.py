"""What the machine writes down: the trace, and its sightings."""

from npu_ops.ascendc.machine.faults import ALL_BITS, GRADE_SHIFT, ROW_MASK, FaultKind
from npu_ops.ascendc.machine.layout import TABLE_ROWS, Record, S, State
from npu_ops.ascendc.machine.native import access_at, inner, instruction_at, u8
from npu_ops.core.trace import ACCESS, INSTRUCTION, Role

_INSTRUCTION_BYTES, _ACCESS_BYTES = INSTRUCTION.itemsize, ACCESS.itemsize
_SCRAMBLE = 0x5851F42D4C957F2D
_DERIVED_ROWS = TABLE_ROWS * 3 // 4  # the rest is kept for faults


@inner
def mix(key: int, part: int) -> int:
    key = (key + part) * _SCRAMBLE
    return key ^ key >> 29


@inner
def row_for(index: Record, key: int) -> int:
    """The row that stands for this key: the next one if it is new, and 0 if there is no room."""
    at = mix(key, 1) >> 20
    while True:
        at &= 2 * TABLE_ROWS - 1
        if index.rows[at] == 0:
            if index.count == TABLE_ROWS - 1:
                return 0
            index.count += 1
            index.keys[at], index.rows[at] = key, index.count
        if index.keys[at] == key:
            return index.rows[at]
        at += 1


@inner
def emit(m: State, role: int, pipe: int, elements: int, element_bytes: int) -> None:
    """Add an instruction to the trace, at the line of the call at hand."""
    row = instruction_at(m.instructions + m.instruction_count * _INSTRUCTION_BYTES)
    row.site, row.core, row.operation, row.buffer = m.site, m.block, m.op, -1
    row.role, row.pipe, row.peer, row.event = role, pipe, 0, 0
    row.elements, row.element_bytes = min(elements, 2**31 - 1), element_bytes
    u8(m.openers)[m.instruction_count] = m.opener
    m.opener = 0
    m.instruction_count += 1


@inner
def latest(m: State) -> Record:
    return instruction_at(m.instructions + (m.instruction_count - 1) * _INSTRUCTION_BYTES)


@inner
def access(
    m: State, buffer: int, mode: int, start: int, size: int, stride: int, count: int
) -> None:
    """Add `count` runs of `size` bytes to the latest instruction."""
    if count == 1 or stride == size or stride == 0:
        size, stride, count = size + (count - 1) * stride, 0, 1
    row = access_at(m.accesses + m.access_count * _ACCESS_BYTES)
    row.start, row.stride, row.size, row.count = start, stride, size, count
    row.instruction, row.buffer, row.mode = m.instruction_count - 1, buffer, mode
    m.access_count += 1


@inner
def sight(m: State, fault: int, other: int, buffer: int, a: int, b: int, c: int) -> Record:
    """Count a sighting at the current line. The figures of the first one are kept."""
    key = mix(mix(mix(mix(0, fault), m.site), other), buffer)
    if fault == FaultKind.PARAMETER or FaultKind.SCALAR_USE <= fault <= FaultKind.OUTPUT_USE:
        key = mix(key, a)
    row = row_for(m.sighting_index, key)
    seen = m.sightings[row]
    if seen.count == 0:
        seen.fault, seen.site, seen.other, seen.buffer = fault, m.site, other, buffer
        seen.op = m.op
        seen.root, seen.bits, seen.a, seen.b, seen.c = row, ALL_BITS, a, b, c
        seen.core, seen.instruction = m.block, m.instruction_count - 1 + m.opener
    seen.count += 1
    return seen


@inner
def sighted(m: State, fault: int, other: int, buffer: int, a: int, b: int, c: int) -> int:
    return sight(m, fault, other, buffer, a, b, c).root


@inner
def halt(m: State, fault: int, other: int, buffer: int, a: int, b: int, c: int) -> None:
    """A fault at which the device stops or hangs."""
    if not m.stopped:
        if m.opener:
            emit(m, Role.NOTE, S, 0, 0)
        sight(m, fault, other, buffer, a, b, c)
    m.stopped = 1


@inner
def tag_of(grade: int, seen: Record) -> int:
    return grade << GRADE_SHIFT | seen.root


@inner
def derive(m: State, tag: int, bits: int, store: int, wrapped: int) -> int:
    """A tag of the same origin."""
    root = m.sightings[tag & ROW_MASK].root
    if m.sighting_index.count > _DERIVED_ROWS:
        return tag
    row = row_for(m.sighting_index, mix(mix(mix(mix(1, root), bits), store), wrapped))
    seen, origin = m.sightings[row], m.sightings[root]
    if seen.root == 0:
        seen.fault, seen.site, seen.buffer = origin.fault, origin.site, origin.buffer
        seen.root, seen.bits, seen.store, seen.inner = root, bits, store, wrapped
        seen.core, seen.instruction = m.block, m.instruction_count - 1
    return tag & ~ROW_MASK | row


@inner
def fitted(m: State, parameter: int, value: int, bits: int) -> int:
    """The value as a field of so many bits holds it."""
    kept = value & (1 << bits) - 1
    if kept != value:
        sight(m, FaultKind.PARAMETER, 0, -1, parameter, value, (1 << bits) - 1)
    return kept
