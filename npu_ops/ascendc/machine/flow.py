"""How tags pass from the sources of a lane-wise call to its result."""

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import ALL_BITS, ROW_MASK
from npu_ops.ascendc.machine.instructions import Rule
from npu_ops.ascendc.machine.journal import derive
from npu_ops.ascendc.machine.lanes import lane_bytes, lane_start
from npu_ops.ascendc.machine.layout import CHUNK, Record, State
from npu_ops.ascendc.machine.native import address_of, fill_bytes, inner, u8, u16


@inner
def _join_source(m: State, number: int, rule: int, repeat: int, first: int, lanes: int) -> None:
    """Into `m.lane_tags`, a run of equal tags at a time."""
    stream, joined = m.streams[number], u16(address_of(m.lane_tags))
    bits, size = stream.bits, lane_bytes(stream, first, lanes)
    ub.stage(m, stream.slot, lane_start(stream, repeat, first), size, 0)
    choice = u8(m.ub + lane_start(m.streams[3], repeat, 0))
    at, before = 0, first * bits & 7  # bits of the first byte that earlier lanes have
    while at < size:
        tag, end = m.staged[at], ub.run_end(address_of(m.staged), at, size)
        low, high = max(8 * at - before, 0) // bits, min((8 * end - before - 1) // bits + 1, lanes)
        if tag and (bits == 1 or rule & Rule.SELECT):
            junk = m.sightings[tag & ROW_MASK].bits
            for lane in range(first + low, first + high):
                used = junk if bits == 1 else choice[lane >> 3] ^ number % 2 - 1
                joined[lane - first] = max(joined[lane - first] + 0, tag * (used >> (lane & 7) & 1))
        elif tag:
            for lane in range(low, high):
                joined[lane] = max(joined[lane], tag)
        at = end


@inner
def _absorb(m: State, stream: Record, start: int, lanes: int) -> None:
    """Note the lanes of a source that are a clean 0. Its tags are staged."""
    width = stream.bits >> 3
    for lane in range(lanes):
        zero = True
        for at in range(lane * width, (lane + 1) * width):
            zero &= m.staged[at] == 0 and u8(m.ub)[start + at] == 0
        m.absorbed[lane] |= zero


@inner
def _stage_lanes(m: State, lanes: int, width: int) -> None:
    """Each byte of a lane takes the lane's tag."""
    lane = 0
    while lane < lanes:
        end, tag = ub.run_end(address_of(m.lane_tags), lane, lanes), m.lane_tags[lane]
        ub.fill_tags(address_of(m.staged) + 2 * lane * width, (end - lane) * width, tag)
        lane = end


@inner
def _flow_lanes(m: State, rule: int, repeat: int, first: int, lanes: int) -> None:
    ub.fill_tags(address_of(m.lane_tags), lanes, 0)
    fill_bytes(address_of(m.absorbed), 0, lanes)
    for number in range(0 if rule & Rule.READS_TARGET else 1, 4):
        stream = m.streams[number]
        if stream.bits:
            _join_source(m, number, rule, repeat, first, lanes)
            if rule & Rule.ZERO_WINS:
                _absorb(m, stream, lane_start(stream, repeat, first), lanes)
    for lane in range(lanes if rule & Rule.ZERO_WINS else 0):
        if m.absorbed[lane]:
            m.lane_tags[lane] = 0
    bits = m.streams[0].bits
    if bits >= 8:
        _stage_lanes(m, lanes, bits >> 3)
        return
    for at in range((lanes * bits + 7) >> 3):
        tag = junk = 0
        for lane in range(8 * at // bits, min(8 * (at + 1) // bits, lanes)):
            if m.lane_tags[lane]:
                tag = max(tag, m.lane_tags[lane] + 0)
                junk |= ((1 << bits) - 1) << lane * bits % 8
        m.staged[at] = derive(m, tag, junk, 0, 0) if tag else 0


@inner
def _flow_bits(m: State, rule: int, repeat: int, first: int, size: int) -> None:
    """Each bit of the result comes from the same bit of the sources."""
    a, b = m.streams[1], m.streams[2] if m.streams[2].bits else m.streams[1]
    a_start, b_start = lane_start(a, repeat, first), lane_start(b, repeat, first)
    ub.stage(m, a.slot, a_start, size, 0)
    ub.stage(m, b.slot, b_start, size, size)
    flip = ALL_BITS if rule & Rule.ONE_WINS else 0
    for at in range(size):
        a_tag, b_tag = m.staged[at] + 0, m.staged[size + at] + 0
        a_junk, b_junk = m.sightings[a_tag & ROW_MASK].bits, m.sightings[b_tag & ROW_MASK].bits
        junk, tag = a_junk | b_junk, max(a_tag, b_tag)
        if rule & (Rule.ZERO_WINS | Rule.ONE_WINS):
            junk &= a_junk | u8(m.ub)[a_start + at] ^ flip
            junk &= b_junk | u8(m.ub)[b_start + at] ^ flip
        if junk and junk != m.sightings[tag & ROW_MASK].bits:
            tag = derive(m, tag, junk, 0, 0)
        m.staged[at] = tag if junk else 0


@inner
def flow(m: State, rule: int, repeat: int, first: int, lanes: int) -> None:
    """Tag the result of these lanes. It comes before their values, which it may need."""
    target = m.streams[0]
    for lane in range(first, first + lanes, CHUNK):
        count, clean = min(CHUNK, first + lanes - lane), True
        for number in range(0 if rule & Rule.READS_TARGET else 1, 4):
            stream = m.streams[number]
            if stream.bits and not rule & Rule.CLEARS:
                start = lane_start(stream, repeat, lane)
                clean &= ub.is_clean(m, stream.slot, start, lane_bytes(stream, lane, count))
        start, size = lane_start(target, repeat, lane), lane_bytes(target, lane, count)
        if clean:
            ub.mark(m, target.slot, start, size, 0)
            continue
        if rule & Rule.BITWISE:
            _flow_bits(m, rule, repeat, lane, size)
        else:
            _flow_lanes(m, rule, repeat, lane, count)
        ub.unstage(m, target.slot, start, size, 0)
