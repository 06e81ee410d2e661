"""Flags, barriers and queues: every call that only orders other calls or sets a mode."""

from npu_ops.ascendc.machine.faults import LEFT, FaultKind
from npu_ops.ascendc.machine.instructions import Order, Route
from npu_ops.ascendc.machine.journal import emit, halt, latest, sight
from npu_ops.ascendc.machine.lanes import mask_first
from npu_ops.ascendc.machine.layout import (
    ALL_PIPES,
    EVENTS,
    FIRST_SLOT,
    LIBRARY_EVENT,
    MTE2,
    MTE3,
    QUEUE_DEPTH,
    QUEUES,
    SLOTS,
    UB_BYTES,
    Record,
    Reply,
    S,
    State,
    Use,
    V,
)
from npu_ops.ascendc.machine.native import address_of, inner, u16
from npu_ops.core.steps import EVENT_IDS, PIPES, Pipe
from npu_ops.core.trace import Role

# A pair of pipes is `source * 8 + target`.
_V_V = V * 8 + V


def pipes_of(pair: int) -> tuple[Pipe, Pipe]:
    """Its source and its target."""
    return PIPES[(pair >> 3) % len(PIPES)], PIPES[(pair & 7) % len(PIPES)]


@inner
def pair_of(route: int) -> int:
    """EnQue's. Only the declared positions pick it, not what is done with the tensor."""
    return (V if route == Route.STORE else MTE2) * 8 + (V if route == Route.LOAD else MTE3)


@inner
def _emit_flag(m: State, role: int, pair: int, event: int) -> None:
    source, target = min(pair >> 3, ALL_PIPES - 1), min(pair & 7, ALL_PIPES - 1)
    emit(m, role, source if role == Role.SET else target, 0, 0)
    row = latest(m)
    row.peer, row.event = target if role == Role.SET else source, event


@inner
def pass_flag(m: State, source: int, target: int) -> None:
    """A set and its wait inside a library call, on an id that no kernel can hold."""
    _emit_flag(m, Role.SET, source * 8 + target, LIBRARY_EVENT)
    _emit_flag(m, Role.WAIT, source * 8 + target, LIBRARY_EVENT)


@inner
def _set(m: State, pair: int, event: int) -> None:
    core, flag = m.core, pair * EVENTS + event
    _emit_flag(m, Role.SET, pair, event)
    if core.up[flag]:
        sight(m, FaultKind.DOUBLE_SET, core.set_site[flag], -1, pair, event, 0)
        core.earlier_site[flag] = core.set_site[flag]
        core.doubled = 1
    core.up[flag] += 1
    core.set_site[flag] = m.site


@inner
def _wait(m: State, pair: int, event: int) -> None:
    flag = pair * EVENTS + event
    if m.core.up[flag]:
        m.core.up[flag] -= 1
        _emit_flag(m, Role.WAIT, pair, event)
    else:
        halt(m, FaultKind.NO_SET, 0, -1, pair, event, 0)


@inner
def _lowest_free(m: State, pair: int) -> int:
    event = 0
    while event < EVENTS - 1 and (m.core.taken[pair] >> event & 1 or event == LIBRARY_EVENT):
        event += 1
    if event >= EVENT_IDS:
        sight(m, FaultKind.NINTH_EVENT, 0, -1, pair, 0, 0)
    if event == EVENTS - 1:
        m.stopped = 1
    return event


@inner
def _take(m: State, pair: int) -> int:
    event = _lowest_free(m, pair)
    m.core.taken[pair] |= 1 << event
    return event


@inner
def _raise_flag(m: State, slot: Record, pair: int) -> None:
    slot.pair, slot.event = pair, _take(m, pair)
    _set(m, pair, slot.event)
    latest(m).buffer = slot.buffer


@inner
def _lower_flag(m: State, slot: Record, pair: int) -> None:
    """Wait for the flag that the slot holds, if any, and give its id back."""
    if slot.event < 0:
        emit(m, Role.NOTE, S, 0, 0)
    else:
        _wait(m, pair, slot.event)
        m.core.taken[pair] &= ~(1 << slot.event)
        slot.event = -1
    latest(m).buffer = slot.buffer


@inner
def _allocate(m: State, queue: Record) -> int:
    for turn in range(queue.count):
        index = queue.first + (queue.cursor + turn) % queue.count
        slot = m.core.slots[index]
        if slot.use == Use.FREE:
            queue.cursor = (queue.cursor + turn + 1) % queue.count
            _lower_flag(m, slot, slot.pair)
            slot.use, slot.site = Use.HELD, m.site
            tags = u16(address_of(m.tags) + 2 * slot.start)
            for at in range(min(slot.filled, slot.high, UB_BYTES) - slot.start):
                tags[at] = tags[at] if tags[at] else LEFT
            slot.filled = 0
            return index
    slot = m.core.slots[queue.first]
    halt(m, FaultKind.NO_FREE_BUFFER, slot.site, slot.buffer, queue.count, queue.waiting, 0)
    return 0


@inner
def _belongs(m: State, number: int, index: int) -> bool:
    """False if the call cannot be carried out with this tensor."""
    queue, slot = m.core.queues[number], m.core.slots[index]
    if slot.queue == number:
        return True
    own, other = m.core.slots[queue.first].buffer, m.core.queues[slot.queue]
    alike = slot.queue != 0 and other.pair == queue.pair
    fault = FaultKind.WRONG_QUEUE_ALIKE if alike else FaultKind.WRONG_QUEUE
    sight(
        m, fault if slot.queue else FaultKind.NO_QUEUE, 0, own, 0, 0, 0
    ).other_buffer = slot.buffer
    if index < FIRST_SLOT:
        m.stopped = 1
    return not m.stopped


@inner
def _put(m: State, queue: Record, index: int, pair: int) -> None:
    slot = m.core.slots[index]
    if slot.use == Use.FREE:
        sight(m, FaultKind.USE_AFTER_FREE, slot.site, slot.buffer, 0, 0, 0)
    if queue.waiting >= queue.depth:
        halt(m, FaultKind.QUEUE_FULL, 0, slot.buffer, queue.depth, queue.count, 0)
        return
    _raise_flag(m, slot, pair)
    if slot.use != Use.PLAIN:
        slot.use = Use.QUEUED
    queue.entries[(queue.head + queue.waiting) % QUEUE_DEPTH] = index
    queue.waiting += 1


@inner
def _get(m: State, queue: Record, pair: int) -> int:
    if queue.waiting == 0:
        stale = m.core.slots[queue.last]
        if queue.last and stale.use == Use.HELD:
            emit(m, Role.NOTE, S, 0, 0)
            sight(m, FaultKind.QUEUE_EMPTY_HELD, 0, stale.buffer, 0, 0, 0)
        else:
            halt(m, FaultKind.QUEUE_EMPTY, 0, m.core.slots[queue.first].buffer, 0, 0, 0)
        return queue.last
    queue.last = queue.entries[queue.head]
    queue.head, queue.waiting = (queue.head + 1) % QUEUE_DEPTH, queue.waiting - 1
    slot = m.core.slots[queue.last]
    _lower_flag(m, slot, pair)
    if slot.use == Use.QUEUED:
        slot.use = Use.HELD
    return queue.last


@inner
def _free(m: State, queue: Record, slot: Record) -> None:
    if slot.use == Use.FREE:
        emit(m, Role.NOTE, S, 0, 0)
        sight(m, FaultKind.DOUBLE_FREE, slot.site, slot.buffer, 0, 0, 0)
    elif slot.use != Use.PLAIN:
        _raise_flag(m, slot, (queue.pair & 7) * 8 + (queue.pair >> 3))
        slot.use, slot.site = Use.FREE, m.site


@inner
def _collect(m: State, first: int, stop: int) -> None:
    for index in range(first, stop):
        slot = m.core.slots[index]
        if slot.use == Use.FREE and slot.event >= 0:
            _lower_flag(m, slot, slot.pair)


@inner
def _barrier(m: State, pipe: int) -> None:
    core = m.core
    if pipe == S:
        sight(m, FaultKind.BARRIER_ON_S, 0, -1, 0, 0, 0)
    emit(m, Role.BARRIER_ALL if pipe == ALL_PIPES else Role.BARRIER, min(pipe, ALL_PIPES - 1), 0, 0)
    if pipe != ALL_PIPES:
        return
    latest(m).pipe = S
    if core.doubled:
        barrier, core.doubled = m.site, 0
        for flag in range(64 * EVENTS):
            if core.up[flag] > 1:
                m.site = core.set_site[flag]
                figures, earlier = (flag // EVENTS, flag % EVENTS, barrier), core.earlier_site[flag]
                sight(m, FaultKind.DOUBLE_SET_BARRIER, earlier, -1, *figures)


@inner
def _flag_call(m: State, action: int, pair: int, event: int) -> None:
    if pair == _V_V:
        emit(m, Role.BARRIER if action == Order.SET else Role.NOTE, V, 0, 0)
        return
    from_pool = 0 <= event < EVENTS and ((m.core.taken[pair] + 1) | m.core.taken[pair]) >> event & 1
    if not 0 <= event < EVENT_IDS and not from_pool:
        if action == Order.SET or not m.core.up[pair * EVENTS + (event & EVENTS - 1)]:
            sight(m, FaultKind.EVENT_RANGE, 0, -1, pair, event, 0)
    elif event >= EVENT_IDS - 2 and not from_pool and action == Order.SET:
        sight(m, FaultKind.EVENT_RESERVED, 0, -1, pair, event, 0)
    if action == Order.SET:
        _set(m, pair, event & EVENTS - 1)
    else:
        _wait(m, pair, event & EVENTS - 1)


@inner
def _queue_call(m: State, c: Record, action: int) -> None:
    """The arguments are the queue's number, the tensor's slot, and the call's route."""
    number, index, pair = c.args[0] & QUEUES - 1, c.args[1] & SLOTS - 1, pair_of(c.args[2])
    queue = m.core.queues[number]
    if action == Order.COLLECT:
        if number:
            _collect(m, queue.first, queue.first + queue.count)
        else:
            _collect(m, FIRST_SLOT, m.core.slots_used)
    elif queue.count == 0:
        halt(m, FaultKind.NO_INIT, 0, -1, 0, 0, 0)
    elif action == Order.ALLOCATE:
        index = _allocate(m, queue)
    elif action == Order.GET:
        if queue.depth:
            index = _get(m, queue, pair)
        else:  # in place: the caller has the tensor
            _lower_flag(m, m.core.slots[index], pair)
    elif action == Order.QUERY:
        c.args[0], c.args[1] = queue.waiting, 0
        for at in range(queue.first, queue.first + queue.count):
            c.args[1] += m.core.slots[at].use == Use.FREE
        return
    elif _belongs(m, number, index):
        if action == Order.FREE:
            _free(m, queue, m.core.slots[index])
        elif queue.depth:
            _put(m, queue, index, pair)
        else:
            _raise_flag(m, m.core.slots[index], pair)
    slot = m.core.slots[index]
    c.args[0], c.args[1], c.args[2] = slot.start, index, slot.size


def order(m: State, c: Record) -> int:
    action, core, pair = m.table[m.op].action, m.core, c.args[0] & 63
    if action <= Order.QUERY:
        _queue_call(m, c, action)
    elif action <= Order.WAIT:
        _flag_call(m, action, pair, c.args[1])
    elif action == Order.BARRIER:
        _barrier(m, c.args[0] & 7)
    elif action == Order.FETCH_ID:
        c.result = _lowest_free(m, pair)
    elif action == Order.TAKE_ID:
        emit(m, Role.NOTE, S, 0, 0)
        c.result = _take(m, pair)
    elif action == Order.RETURN_ID:
        core.taken[pair] &= ~(1 << (c.args[1] & EVENTS - 1))
    elif action == Order.LOCATE:
        return _locate(m, c)
    else:
        emit(m, Role.NOTE, S, 0, 0)
        if action == Order.MASK_MODE:
            core.counter, core.mode_site = c.args[0] & 1, m.site
        elif action == Order.MASK and c.args[2]:
            mask_first(m, c.args[0])
        elif action == Order.MASK:
            core.mask_low, core.mask_high = c.args[0], c.args[1]
        elif action == Order.PAD_VALUE:
            core.pad_value, core.pad_tag = c.args[0], 0
        elif action == Order.SCALE:
            core.scale = c.args[0]
        elif action == Order.FLUSH:
            latest(m).elements = c.args[0] >> 6 if 0 <= c.args[0] < m.memory_bytes else -1
    return Reply.DONE.value


@inner
def _locate(m: State, c: Record) -> int:
    """The slot of a tensor that is placed by its address. Python makes it the first time."""
    for index in range(m.core.slots_used - 1, FIRST_SLOT - 1, -1):
        slot = m.core.slots[index]
        if slot.start == c.args[0] and slot.size == c.args[1] and slot.site == m.site:
            c.result = index
            return Reply.DONE.value
    m.wanted = -1
    return Reply.SERVE.value
