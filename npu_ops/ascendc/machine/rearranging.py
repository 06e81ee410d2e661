"""Calls that move or make elements without arithmetic on them."""

from typing import Any

import numpy as np

from npu_ops.ascendc.machine import gm
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.layout import BLOCK, MTE3, REPEAT, UB_BYTES, Form, S, V
from npu_ops.ascendc.machine.serving import Call, Stopped, served
from npu_ops.ascendc.machine.tagged import Tagged
from npu_ops.ascendc.machine.types import dtype_of
from npu_ops.core.trace import Mode, Role


def _strides(call: Call) -> tuple[int, int]:
    """Of the target's blocks and repeats, in elements."""
    operand, unit = call.operand(0), call.tensor(0).block_lanes
    block = call.fitted(Parameter.blkStride, operand.block_stride, 16)
    return unit * block, unit * call.fitted(Parameter.repStride, operand.repeat_stride, 16)


@served("Gatherb", work="gather")
def _gather_blocks(call: Call) -> None:
    target, table = call.tensor(0), call.tensor(2).view(np.uint32)
    repeats = call.fitted(Parameter.repeatTime, call.record["repeats"], 8)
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
    blocks, (block, repeat) = call.take(source, int(rows.max()) + 1, lanes)[rows], _strides(call)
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
    runs = call.live_runs(lanes := REPEAT // width, unit)
    count = lanes * max((repeats for _, _, repeats in runs), default=0)
    call.emit(elements=count, element_bytes=width)
    (block, repeat), matrix = _strides(call), values(count).reshape(-1, lanes)
    for lane, stop, repeats in runs:
        place = target.at(lane // unit * block + lane % unit)
        call.put(place, matrix[:repeats, lane:stop], repeat, BLOCK if lane == 0 else 1)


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
