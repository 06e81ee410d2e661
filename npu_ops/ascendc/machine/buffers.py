"""TPipe and its pools: where buffers are placed, and the modes that a pipe resets."""

from dataclasses import dataclass, field

from npu_ops.ascendc.machine.arithmetic import Variant, loop_address
from npu_ops.ascendc.machine.faults import FaultKind, Parameter
from npu_ops.ascendc.machine.instructions import COMPILED
from npu_ops.ascendc.machine.layout import (
    BLOCK,
    QUEUE_DEPTH,
    QUEUES,
    SLOTS,
    UB_BYTES,
    WHOLE_UB,
    Use,
)
from npu_ops.ascendc.machine.queues import pair_of
from npu_ops.ascendc.machine.serving import Call, served
from npu_ops.ascendc.machine.types import dtype_of
from npu_ops.core.boxes import round_up
from npu_ops.core.errors import CaseError
from npu_ops.core.trace import Buffer

PIPE_BUFFERS = 64
_ATOMIC = {row.name: row for row in COMPILED if row.name in ("Add", "Max", "Min")}
_ATOMIC_TYPES = ("int8", "int16", "int32", "float16", "bfloat16", "float32")


@dataclass
class Pool:
    """The TPipe's own memory, or a TBufPool."""

    start: int = 0
    size: int = UB_BYTES
    most: int = PIPE_BUFFERS
    used: int = 0
    buffers: int = 0


@dataclass
class Placing:
    """One core's. Objects of the kernel are known by their addresses."""

    pipe: Pool = field(default_factory=Pool)
    pipe_site: int = 0  # of the TPipe that is alive
    pools: dict[int, Pool] = field(default_factory=dict)
    # By each queue or TBuf: its number, its first slot, and the slots that it has room for.
    owners: dict[int, tuple[int, int, int]] = field(default_factory=dict)


def _take(call: Call, pool_address: int, size: int, count: int) -> int:
    placing = call.machine.placing
    pool = placing.pools.setdefault(pool_address, Pool(0, 0)) if pool_address else placing.pipe
    start = pool.start + pool.used
    pool.used += size * count
    pool.buffers += count
    if pool.buffers > pool.most:
        call.sight(FaultKind.TOO_MANY_BUFFERS, pool.buffers, pool.most)
    if pool is placing.pipe:
        call.core["stack_start"] = pool.used
    elif pool.used > pool.size:
        call.sight(FaultKind.POOL_FULL, pool.used, pool.size)
    return start


def _new_slots(call: Call, count: int) -> int:
    first = int(call.core["slots_used"])
    if first + count > SLOTS:
        raise CaseError(f"a core sets up more than {SLOTS} buffers, which is our limit")
    call.core["slots_used"] = first + count
    return first


def _place(call: Call, index: int, buffer: Buffer, walls: tuple[int, int], queue: int = 0) -> int:
    row, use = call.machine.buffer_row(buffer), Use.FREE if buffer.queue else Use.PLAIN
    slot = buffer.start, buffer.size, *walls, 0, row, queue, use, -1, 0, buffer.site, 0
    call.core["slots"][index] = slot
    return row


@served("InitBuffer")
def _init_buffer(call: Call) -> None:
    """Of the pool at an address (0 for the TPipe), for the queue or TBuf at another."""
    pool, owner, count, length, depth, route, is_queue = call.args[:7]
    call.note()
    count = call.fitted(Parameter.num, count, 8)
    size = round_up(call.fitted(Parameter.len, length, 32), BLOCK)
    start, owners = _take(call, pool, size, count), call.machine.placing.owners
    number, first, room = owners.get(owner, (len(owners) + 1, 0, 0))
    if number >= QUEUES:
        raise CaseError(f"a core sets up more than {QUEUES} queues, which is our limit")
    if room < count:
        first, room = _new_slots(call, count), count
    owners[owner] = number, first, room
    site = int(call.state["site"])
    for slot in range(count):
        low = start + slot * size
        buffer = Buffer("", "UB", low, size, slot, bool(is_queue), site)
        row = _place(call, first + slot, buffer, (low, low + size), number)
        if slot == 0:
            call.machine.instructions[call.state["instruction_count"] - 1]["buffer"] = row
        if low + size > UB_BYTES and size:
            call.machine.overflow(row, start + count * size)
    depth = min(max(depth, 0), QUEUE_DEPTH)
    queue = first, count, 0, depth, pair_of(route), 0, 0, 0, site, 0
    call.core["queues"][number] = queue
    call.record["args"][:4] = start, first, size, number


@served("InitBufPool")
def _init_pool(call: Call) -> None:
    parent, address, length, most, shared = call.args[:5]
    call.note()
    pools, size = call.machine.placing.pools, round_up(length & 0xFFFFFFFF, BLOCK)
    if shared in pools:
        start = pools[shared].start
        if size > pools[shared].size:
            call.sight(FaultKind.POOL_FULL, size, pools[shared].size)
    else:
        start = _take(call, parent, size, 1)
    pools[address] = Pool(start, size, most)


@served("ResetPool")
def _reset_pool(call: Call) -> None:
    """The pool forgets its start too, so it needs InitBufPool again."""
    call.note()
    if pool := call.machine.placing.pools.get(call.args[0]):
        pool.start = pool.used = pool.buffers = 0


@served("LocalTensor")
def _place_by_address(call: Call) -> None:
    """Only LocalMemAllocator's tensors have walls: others may overlap on purpose."""
    start, size, walled = call.args[:3]
    call.record["result"] = WHOLE_UB
    if 0 <= start < 2**32 and 0 <= size < 2**32 and call.core["slots_used"] < SLOTS // 2:
        call.record["result"] = index = _new_slots(call, 1)
        walls = (start, start + round_up(size, BLOCK)) if walled else (0, UB_BYTES)
        buffer = Buffer("", "UB", start, size, site=int(call.state["site"]))
        row = _place(call, index, buffer, walls)
        call.core["stack_start"] = max(call.core["stack_start"], start + size)
        if start + size > UB_BYTES:
            call.machine.overflow(row, start + size)


@served("PopStackBuffer")
def _stack(call: Call) -> None:
    call.record["result"] = call.core["stack_start"]


@served("InitSocState")
def _reset_modes(call: Call) -> None:
    call.note()
    call.reset_mask()
    call.core["atomic"] = call.core["atomic_loop"] = 0


@served("Reset")
def _reset_pipe(call: Call) -> None:
    _reset_modes(call)
    call.machine.placing.pipe = Pool()
    call.core["taken"][:] = call.core["stack_start"] = 0


@served("TPipe")
def _make_pipe(call: Call) -> None:
    _reset_pipe(call)
    placing = call.machine.placing
    if placing.pipe_site:
        call.sight(FaultKind.SECOND_PIPE, other=placing.pipe_site)
    placing.pipe_site = int(call.state["site"])


@served("Destroy")
def _destroy_pipe(call: Call) -> None:
    call.machine.placing.pipe_site = 0


@served("SetAtomicAdd", "SetAtomicMax", "SetAtomicMin", "SetAtomicType", "SetAtomicNone")
def _set_atomic(call: Call) -> None:
    """`atomic` holds the type, with the operation above it."""
    call.note()
    core, names = call.core, list(_ATOMIC)
    code, name = call.args[0] & 0xFFFF, call.name.removeprefix("SetAtomic")
    if name == "Type":
        name = names[int(core["atomic"]) >> 16] if core["atomic_loop"] else "None"
    if name == "None":
        core["atomic_loop"] = 0
        return
    dtype = dtype_of(code).name
    if dtype not in _ATOMIC_TYPES:
        call.sight(FaultKind.UNSUPPORTED_TYPE, code)
    core["atomic"], core["atomic_site"] = names.index(name) << 16 | code, call.state["site"]
    core["atomic_loop"] = loop_address(Variant(_ATOMIC[name], dtype, dtype, dtype))


@served("SetSaturationFlag")
def _set_saturation(call: Call) -> None:
    """Of floats (0), which start without it, or of casts (1), which start with it. -1 only asks."""
    which, on, core = call.args[0] & 1, call.args[1], call.core
    if on >= 0:
        core["saturation"] = core["saturation"] & ~(1 << which) | (bool(on) ^ which) << which
    call.record["result"] = core["saturation"] >> which & 1 ^ which
