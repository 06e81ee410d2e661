"""Calls that move or make elements without arithmetic on them."""

from typing import Any

import numpy as np

from npu_ops.ascendc.machine import gm
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.layout import BLOCK, MTE3, REPEAT, UB_BYTES, Form, S, V
from npu_ops.ascendc.machine.serving import Call, Stopped, served
from npu_ops.ascendc.machine.tagged import Tagged, side_by_side
from npu_ops.ascendc.machine.types import BrokenRecord, dtype_of
from npu_ops.core.trace import Mode, Role

_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


def _strides(call: Call, number: int) -> tuple[int, int]:
    """Of a block and of a repeat, in elements."""
    operand, unit = call.operand(number), call.tensor(number).block_lanes
    block = call.fitted(Parameter.blkStride, operand.block_stride, 16)
    return unit * block, unit * call.fitted(Parameter.repStride, operand.repeat_stride, 16)


def _repeats(call: Call, bits: int = 8) -> int:
    return call.fitted(Parameter.repeatTime, call.record["repeats"], bits)


@served("Gatherb", work="gather")
def _gather_blocks(call: Call) -> None:
    target, repeats, table = call.tensor(0), _repeats(call), call.tensor(2).view(np.uint32)
    lanes, source = target.block_lanes, call.tensor(1).view(target.dtype)
    call.emit(elements=8 * repeats, element_bytes=BLOCK)
    if not repeats:
        return
    offsets = call.take(table, repeats, 8)
    if (tag := int(offsets.tags.max())) >> GRADE_SHIFT >= Grade.JUNK:
        call.sight(FaultKind.ADDRESS_USE, tag, buffer=call.buffer_of(table))
    if odd := offsets.values[offsets.values % BLOCK > 0].tolist():
        figures = odd[0], BLOCK, source.address + odd[0]
        raise call.halt(FaultKind.MISALIGNED, *figures, buffer=call.buffer_of(source))
    rows = offsets.values // BLOCK
    blocks, (block, repeat) = call.take(source, int(rows.max()) + 1, lanes)[rows], _strides(call, 0)
    if block == lanes:
        call.put(target, blocks.reshape(repeats, -1), repeat)
        return
    for number in range(8):
        call.put(target.at(number * block), blocks[:, number], repeat)


@served("CreateVecIndex", "ArithProgression", work="duplicate")
def _progression(call: Call) -> None:
    """From the scalar in steps of `args[0]`. The first block is written by the scalar unit."""
    target = call.tensor(0)
    width, unit = target.dtype.itemsize, target.block_lanes
    kind: Any = np.int64 if target.dtype.kind in "iu" else np.float64
    first, step = call.scalar(target.dtype), call.record["args"][:1].view(target.dtype)[0]

    def values(count: int) -> Tagged:
        return Tagged(kind(first) + kind(step) * np.arange(min(count, UB_BYTES + 1), dtype=kind))

    if call.record["form"] == Form.COUNT:
        count = int(call.record["low"]) & 0xFFFFFFFF
        call.emit(pipe=S, elements=min(count, unit), element_bytes=width)
        call.put(target, values(min(count, unit)))
        if count > unit:
            call.pass_flag(S, V)
            call.emit(elements=count - unit, element_bytes=width)
            call.put(target.at(unit), values(count)[unit:])
        return
    live = call.live_lanes(REPEAT // width)
    call.emit(elements=live.size, element_bytes=width)
    (block, repeat), matrix = _strides(call, 0), values(live.size).reshape(*live.shape)
    for lane, repeats in enumerate(live.sum(0).tolist()):
        place = target.at(lane // unit * block + lane % unit)
        call.put(place, matrix[:repeats, lane : lane + 1], repeat, BLOCK if lane == 0 else 1)


@served("GatherMask", work="gather")
def _gather_by_mask(call: Call) -> None:
    """`args` are a built-in pattern's number, and whether `low` counts each repeat's lanes."""
    target, (pattern, counted), repeats = call.tensor(0), call.args[:2], _repeats(call, 16)
    source, width, unit = (
        call.tensor(1).view(target.dtype),
        target.dtype.itemsize,
        target.block_lanes,
    )
    count = int(call.record["low"]) & 0xFFFFFFFF if counted else REPEAT // width
    call.emit(elements=count * repeats, element_bytes=width)
    call.core["counter"] = call.record["result"] = 0
    if not count * repeats:
        return
    block, repeat = _strides(call, 1)
    if block == unit:
        lanes = call.take(source, repeats, count, repeat)
    else:
        count = min(count, 256 * unit)
        parts = [(at // unit * block, min(unit, count - at)) for at in range(0, count, unit)]
        lanes = side_by_side([call.take(source.at(at), repeats, n, repeat) for at, n in parts])
    if call.has(2):
        pitch = BLOCK * call.fitted(Parameter.repStride, call.operand(2).repeat_stride, 8)
        bits = call.bits(call.tensor(2), repeats, count, pitch)
        # A junk bit decides where every later element goes.
        doubt = np.maximum.accumulate(bits.tags.ravel()).reshape(repeats, count)
        lanes, chosen = Tagged(lanes.values, np.maximum(lanes.tags, doubt)), bits.values
    elif pattern in _PATTERNS:
        period, phase = _PATTERNS[pattern]
        chosen = np.broadcast_to(np.arange(count) % period == phase, (repeats, count))
    else:
        raise call.halt(FaultKind.PARAMETER, Parameter.src1Pattern, pattern, 7)
    call.put(target, lanes[chosen])
    call.record["result"] = np.count_nonzero(chosen)


@served("TransDataTo5HD", work="transpose")
def _transpose_blocks(call: Call) -> None:
    """Sixteen blocks to sixteen. `args[0]` is the address of the 32 pointers."""
    dtype, repeats = call.tensor(0).dtype, _repeats(call)
    pointers, target_high, source_high = call.args[:3]
    if dtype.itemsize > 4:
        raise BrokenRecord
    starts = (at - call.machine.ub_address for at in call.table(pointers, 1, 32)[0])
    places = [call.tensor_at(at, dtype) for at in starts]
    lanes = min(BLOCK // dtype.itemsize, 16)  # bytes are taken from half a block
    call.emit(elements=16 * repeats * lanes, element_bytes=dtype.itemsize)
    unit, target_step, source_step = (
        lanes * dtype.itemsize,
        _strides(call, 0)[1],
        _strides(call, 1)[1],
    )

    def first(step: int, high: int) -> int:
        """A single repeat starts one stride in."""
        return step * (repeats == 1) + 16 * (bool(high) and unit < BLOCK)

    sources = [each.at(first(source_step, source_high)) for each in places[16:]]
    read = side_by_side([call.take(each, repeats, lanes, source_step, unit) for each in sources])
    turned = read.reshape(repeats, 16, lanes).transpose(0, 2, 1).reshape(repeats, 16, lanes)
    for row, place in enumerate(places[:16]):
        call.put(place.at(first(target_step, target_high)), turned[:, row], target_step, unit)


@served("Transpose", work="transpose")
def _transpose_square(call: Call) -> None:
    target = call.tensor(0).view(np.uint16)
    call.emit(elements=256, element_bytes=2)
    call.put(target, call.take(call.tensor(1).view(np.uint16), 16, 16).transpose(1, 0))


@served("GetCmpMask", "SetCmpMask")
def _move_compare_register(call: Call) -> None:
    call.emit(elements=8, element_bytes=2)
    target, source = (call.tensor(number).view(np.uint8) for number in (0, 1))
    call.put(target, call.take(source, 1, 16))


@served("GetAccVal")
def _accumulator(call: Call) -> None:
    call.pass_flag(V, S)
    call.record["result"] = call.core["accumulator"]


@served("InitGlobalMemory")
def _fill_global(call: Call) -> None:
    """It stores from the stack buffer, and ends with a barrier on MTE3."""
    address, base, code, _, _ = call.operand(0)
    dtype, machine = dtype_of(code), call.machine
    count = min(call.args[0] % 2**64, 2**40)
    if not count:
        return
    call.pass_flag(V, MTE3)
    call.emit(pipe=MTE3, elements=count, element_bytes=dtype.itemsize)
    size, index = count * dtype.itemsize, machine.native(gm.region_at, base)
    if not machine.native(gm.reach, index, Mode.WRITE, address, size, 0, 1):
        raise Stopped
    machine.memory[address : address + size].view(dtype)[:] = call.scalar(dtype)
    machine.set_gm_tags(address, size)
    call.emit(Role.BARRIER, MTE3)
