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
from npu_ops.ascendc.machine.serving import Request, served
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
    owners: dict[int, tuple[int, int, int]] = field(
        default_factory=dict
    )  # queue, first slot, slots


def _take(request: Request, pool_address: int, size: int, count: int) -> int:
    placing = request.machine.placing
    pool = placing.pools.setdefault(pool_address, Pool(0, 0)) if pool_address else placing.pipe
    start = pool.start + pool.used
    pool.used += size * count
    pool.buffers += count
    if pool.buffers > pool.most:
        request.sight(FaultKind.TOO_MANY_BUFFERS, pool.buffers, pool.most)
    if pool is placing.pipe:
        request.core["stack_start"] = pool.used
    elif pool.used > pool.size:
        request.sight(FaultKind.POOL_FULL, pool.used, pool.size)
    return start


def _new_slots(request: Request, count: int) -> int:
    first = int(request.core["slots_used"])
    if first + count > SLOTS:
        raise CaseError(f"a core sets up more than {SLOTS} buffers, which is our limit")
    request.core["slots_used"] = first + count
    return first


def _place(
    request: Request, index: int, buffer: Buffer, walls: tuple[int, int], queue: int = 0
) -> int:
    row, use = request.machine.buffer_row(buffer), Use.FREE if buffer.queue else Use.PLAIN
    slot = buffer.start, buffer.size, *walls, 0, row, queue, use, -1, 0, buffer.site, 0
    request.core["slots"][index] = slot
    return row


@served("InitBuffer")
def _init_buffer(request: Request) -> None:
    """Of the pool at an address (0 for the TPipe), for the queue or TBuf at another."""
    pool, owner, count, length, depth, route, is_queue = request.args[:7]
    request.note()
    count = request.fitted(Parameter.num, count, 8)
    size = round_up(request.fitted(Parameter.len, length, 32), BLOCK)
    start, owners = _take(request, pool, size, count), request.machine.placing.owners
    number, first, room = owners.get(owner, (len(owners) + 1, 0, 0))
    if number >= QUEUES:
        raise CaseError(f"a core sets up more than {QUEUES} queues, which is our limit")
    if room < count:
        first, room = _new_slots(request, count), count
    owners[owner] = number, first, room
    site = int(request.state["site"])
    for slot in range(count):
        low = start + slot * size
        buffer = Buffer("", "UB", low, size, slot, bool(is_queue), site)
        row = _place(request, first + slot, buffer, (low, low + size), number)
        if slot == 0:
            request.machine.latest_instruction()["buffer"] = row
        if low + size > UB_BYTES and size:
            request.machine.overflow(row, start + count * size)
    depth = min(max(depth, 0), QUEUE_DEPTH)
    queue = first, count, 0, depth, pair_of(route), 0, 0, 0, site, 0
    request.core["queues"][number] = queue
    request.call["args"][:4] = start, first, size, number


@served("InitBufPool")
def _init_pool(request: Request) -> None:
    parent, address, length, most, shared = request.args[:5]
    request.note()
    pools, size = request.machine.placing.pools, round_up(length & 0xFFFFFFFF, BLOCK)
    if shared in pools:
        start = pools[shared].start
        if size > pools[shared].size:
            request.sight(FaultKind.POOL_FULL, size, pools[shared].size)
    else:
        start = _take(request, parent, size, 1)
    pools[address] = Pool(start, size, most)


@served("ResetPool")
def _reset_pool(request: Request) -> None:
    """The pool forgets its start too, so it needs InitBufPool again."""
    request.note()
    if pool := request.machine.placing.pools.get(request.args[0]):
        pool.start = pool.used = pool.buffers = 0


@served("LocalTensor")
def _place_by_address(request: Request) -> None:
    """Only LocalMemAllocator's tensors have walls: others may overlap on purpose."""
    start, size, walled = request.args[:3]
    request.call["result"] = WHOLE_UB
    if 0 <= start < 2**32 and 0 <= size < 2**32 and request.core["slots_used"] < SLOTS // 2:
        request.call["result"] = index = _new_slots(request, 1)
        walls = (start, start + round_up(size, BLOCK)) if walled else (0, UB_BYTES)
        buffer = Buffer("", "UB", start, size, site=int(request.state["site"]))
        row = _place(request, index, buffer, walls)
        request.core["stack_start"] = max(request.core["stack_start"], start + size)
        if start + size > UB_BYTES:
            request.machine.overflow(row, start + size)


@served("PopStackBuffer")
def _stack(request: Request) -> None:
    request.call["result"] = request.core["stack_start"]


@served("InitSocState")
def _reset_modes(request: Request) -> None:
    request.note()
    core = request.core
    core["counter"] = core["atomic"] = core["atomic_loop"] = 0
    core["mask_low"] = core["mask_high"] = -1


@served("Reset")
def _reset_pipe(request: Request) -> None:
    _reset_modes(request)
    request.machine.placing.pipe = Pool()
    request.core["taken"][:] = request.core["stack_start"] = 0


@served("TPipe")
def _make_pipe(request: Request) -> None:
    _reset_pipe(request)
    placing = request.machine.placing
    if placing.pipe_site:
        request.sight(FaultKind.SECOND_PIPE, other=placing.pipe_site)
    placing.pipe_site = int(request.state["site"])


@served("Destroy")
def _destroy_pipe(request: Request) -> None:
    request.machine.placing.pipe_site = 0


@served("SetAtomicAdd", "SetAtomicMax", "SetAtomicMin", "SetAtomicType", "SetAtomicNone")
def _set_atomic(request: Request) -> None:
    """`atomic` holds the type, with the operation above it."""
    request.note()
    core, names = request.core, list(_ATOMIC)
    code, name = request.args[0] & 0xFFFF, request.name.removeprefix("SetAtomic")
    if name == "Type":
        name = names[int(core["atomic"]) >> 16] if core["atomic_loop"] else "None"
    if name == "None":
        core["atomic_loop"] = 0
        return
    dtype = dtype_of(code).name
    if dtype not in _ATOMIC_TYPES:
        request.sight(FaultKind.UNSUPPORTED_TYPE, int(request.state["op"]), code)
    core["atomic"], core["atomic_site"] = names.index(name) << 16 | code, request.state["site"]
    core["atomic_loop"] = loop_address(Variant(_ATOMIC[name], dtype, dtype, dtype))


@served("SetSaturationFlag")
def _set_saturation(request: Request) -> None:
    """Of floats (0), which start without it, or of casts (1), which start with it. -1 only asks."""
    which, on, core = request.args[0] & 1, request.args[1], request.core
    if on >= 0:
        core["saturation"] = core["saturation"] & ~(1 << which) | (bool(on) ^ which) << which
    request.call["result"] = core["saturation"] >> which & 1 ^ which
