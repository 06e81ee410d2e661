"""The function that a kernel calls with each record."""

from typing import Any

from numba import types

from npu_ops.ascendc.machine.faults import FaultKind
from npu_ops.ascendc.machine.journal import halt, mix, row_for
from npu_ops.ascendc.machine.layout import CALL, OPERATIONS, Reply, State
from npu_ops.ascendc.machine.native import STATE_TYPE, address_of, call_at, inner, invoke

SIGNATURE = types.int64(STATE_TYPE, types.int64, types.CPointer(types.int64), types.int64)
_CALL_BYTES = CALL.itemsize


@inner
def _execute(m: State, address: int) -> int:
    # A record lies below UB and GM, so no instruction can change it after it was checked.
    if address % 8 or not 0 <= address <= m.ub - m.memory - _CALL_BYTES:
        halt(m, FaultKind.BROKEN_RECORD, 0, -1, address, 0, 0)
    if m.stopped:
        return Reply.STOP.value
    c = call_at(m.memory + address)
    m.op, m.opener, m.wanted = c.op & OPERATIONS - 1, 1, 0
    if c.file:  # else it keeps the line of the call before it
        m.site = row_for(m.site_index, mix(c.file, 0) + c.place)
        m.site_files[m.site], m.site_places[m.site] = c.file, c.place
    m.type = c.operands[0].type  # of what the call writes; `scalars` has a shorter record
    m.executed += 1
    m.steps += 1
    if m.steps > m.step_limit:
        halt(m, FaultKind.ENDLESS, 0, -1, m.steps, m.work, 0)
        return Reply.STOP.value
    handler, visited, m.visited = m.table[m.op].handler, m.visited, 0
    if (
        not handler
        or (m.instruction_count >= m.attention and not visited)
        or m.access_count >= m.access_limit
        or m.pool_count >= m.pool_limit
    ):
        return Reply.SERVE.value
    reply = invoke(handler, (address_of(m), address_of(c)))
    if reply == Reply.STOP:
        m.stopped = 1
    return Reply.STOP.value if m.stopped else reply


def step(m: State, caller: int, values: Any, count: int) -> int:
    """As wasmtime calls an unchecked import: the argument and the result share `values[0]`."""
    values[0] = _execute(m, values[0])
    return 0
