"""Calls that move or make elements without arithmetic on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine import gm, ub
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade, Parameter
from npu_ops.ascendc.machine.layout import BLOCK, MTE3, REPEAT, UB_BYTES, Form, S, V
from npu_ops.ascendc.machine.native import exported
from npu_ops.ascendc.machine.serving import Request, Stopped, Tags, UbTensor, served
from npu_ops.ascendc.machine.types import BrokenRecord, dtype_of
from npu_ops.core.trace import Mode, Role

_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}


def _strides(request: Request, number: int) -> tuple[int, int]:
    """In elements."""
    operand, unit = request.call["operands"][number], BLOCK // request.tensor(number).dtype.itemsize
    block = request.fitted(Parameter.blkStride, int(operand["block_stride"]), 16)
    return unit * block, unit * request.fitted(
        Parameter.repStride, int(operand["repeat_stride"]), 16
    )


def _repeats(request: Request) -> int:
    return request.fitted(Parameter.repeatTime, int(request.call["repeats"]), 8)


def _write_blocks(request: Request, values: NDArray[Any], tags: Tags) -> None:
    """Of shape (repeats, 8, lanes of a block), to operand 0."""
    target, (block, repeat) = request.tensor(0), _strides(request, 0)
    lanes, tags = values.shape[2], np.broadcast_to(tags, values.shape)
    if block == lanes:
        request.write_rows(
            target, values.reshape(-1, 8 * lanes), tags.reshape(-1, 8 * lanes), repeat
        )
        return
    for number in range(8):
        request.write_rows(target.at(number * block), values[:, number], tags[:, number], repeat)


@served("Gatherb", work="gather")
def _gather_blocks(request: Request) -> None:
    target, repeats = request.tensor(0), _repeats(request)
    lanes, source = BLOCK // target.dtype.itemsize, request.tensor(1).view(target.dtype)
    request.emit(elements=8 * repeats, element_bytes=BLOCK)
    offsets, offset_tags = request.read(request.tensor(2).view(np.uint32), 8 * repeats)
    if not repeats:
        return
    if (tag := int(offset_tags.max())) >> GRADE_SHIFT >= Grade.JUNK:
        request.sight(FaultKind.ADDRESS_USE, tag, buffer=request.buffer_of(request.tensor(2)))
    if (odd := offsets[offsets % BLOCK > 0]).size:
        figures = int(odd[0]), BLOCK, source.address + int(odd[0])
        raise request.halt(FaultKind.MISALIGNED, *figures, buffer=request.buffer_of(source))
    rows = offsets // BLOCK
    values, tags = request.read_rows(source, int(rows.max()) + 1, lanes, lanes)
    _write_blocks(request, values[rows].reshape(-1, 8, lanes), tags[rows].reshape(-1, 8, lanes))


@served("CreateVecIndex", "ArithProgression", work="duplicate")
def _progression(request: Request) -> None:
    """From the scalar in steps of `args[0]`. The first block is written by the scalar unit."""
    target, call = request.tensor(0), request.call
    width = target.dtype.itemsize
    first, step = request.scalar(target.dtype), call["args"][:1].view(target.dtype)[0]
    lanes, unit, counted = REPEAT // width, BLOCK // width, call["form"] == Form.COUNT
    count = int(call["low"]) & 0xFFFFFFFF if counted else _repeats(request) * lanes
    kind: Any = np.int64 if target.dtype.kind in "iu" else np.float64
    with np.errstate(all="ignore"):
        values = kind(first) + kind(step) * np.arange(min(count, UB_BYTES + 1), dtype=kind)
    if counted:
        request.emit(pipe=S, elements=min(count, unit), element_bytes=width)
        request.write(target, values[:unit], 0)
        if count > unit:
            request.pass_flag(S, V)
            request.emit(elements=count - unit, element_bytes=width)
            request.write(target.at(unit), values[unit:], 0)
        return
    request.emit(elements=count, element_bytes=width)
    live = np.unpackbits(np.array([call["low"], call["high"]]).view(np.uint8), bitorder="little")
    if call["form"] == Form.NUMBER:
        live = np.arange(128) < call["low"]
    block, repeat = _strides(request, 0)
    for lane in np.flatnonzero(live[:lanes]).tolist():
        place = target.at(lane // unit * block + lane % unit)
        column = values.reshape(-1, lanes)[:, lane : lane + 1]
        request.write_rows(place, column, 0, repeat, BLOCK if lane == 0 else 1)


@served("GatherMask", work="gather")
def _gather_by_mask(request: Request) -> None:
    """`args` are a built-in pattern's number, and whether `low` counts each repeat's lanes."""
    target, source = request.tensor(0), request.tensor(1).view(request.tensor(0).dtype)
    pattern, counted = request.args[:2]
    width, repeats = (
        target.dtype.itemsize,
        request.fitted(Parameter.repeatTime, int(request.call["repeats"]), 16),
    )
    count = int(request.call["low"]) & 0xFFFFFFFF if counted else REPEAT // width
    request.emit(elements=count * repeats, element_bytes=width)
    request.core["counter"] = request.call["result"] = 0
    if not count * repeats:
        return
    (block, repeat), unit = _strides(request, 1), BLOCK // width
    if block == unit:
        values, tags = request.read_rows(source, repeats, count, repeat)
    else:
        starts = range(0, min(count, 256 * unit), unit)
        parts = [
            request.read_rows(source.at(at // unit * block), repeats, min(unit, count - at), repeat)
            for at in starts
        ]
        values, tags = (np.hstack(halves) for halves in zip(*parts, strict=True))
        count = values.shape[1]
    if request.has(2):
        bits = request.tensor(2).view(np.uint8)
        pitch = BLOCK * request.fitted(
            Parameter.repStride, int(request.call["operands"][2]["repeat_stride"]), 8
        )
        packed, bit_tags = request.read_rows(bits, repeats, -(-count // 8), pitch)
        junk = request.state["sightings"]["bits"][bit_tags & ROW_MASK].astype(np.uint8)
        chosen, unknown = (np.unpackbits(a, 1, count, "little") > 0 for a in (packed, junk))
        # A junk bit decides where every later element goes.
        doubt = np.maximum.accumulate(
            np.where(unknown, bit_tags.repeat(8, 1)[:, :count], 0).ravel()
        )
        tags = np.maximum(tags, doubt.reshape(tags.shape))
    elif pattern in _PATTERNS:
        period, phase = _PATTERNS[pattern]
        chosen = np.broadcast_to(np.arange(count) % period == phase, values.shape)
    else:
        raise request.halt(FaultKind.PARAMETER, Parameter.src1Pattern, pattern, 7)
    request.write(target, values[chosen], tags[chosen])
    request.call["result"] = np.count_nonzero(chosen)


@served("TransDataTo5HD", work="transpose")
def _transpose_blocks(request: Request) -> None:
    """Sixteen blocks to sixteen. `args[0]` is the address of the 32 pointers."""
    dtype, machine, repeats = request.tensor(0).dtype, request.machine, _repeats(request)
    table, target_high, source_high = request.args[:3]
    if not 0 <= table <= machine.ub_address - 256 or dtype.itemsize > 4:
        raise BrokenRecord
    starts = (machine.memory[table : table + 256].view(np.int64) - machine.ub_address).tolist()
    places = [UbTensor(at, exported(ub.slot_around)(request.state, at), dtype) for at in starts]
    lanes = BLOCK // dtype.itemsize
    request.emit(elements=16 * repeats * min(lanes, 16), element_bytes=dtype.itemsize)
    target_step, source_step = (_strides(request, number)[1] for number in (0, 1))
    if repeats == 1:  # a single repeat starts one stride in
        places = [
            place.at(target_step if i < 16 else source_step) for i, place in enumerate(places)
        ]
    shifts = (16 * bool(high) * (lanes == 32) for high in (target_high, source_high))
    target_shift, source_shift = shifts
    taken = min(lanes, 16)
    read = [
        request.read_rows(p.at(source_shift), repeats, taken, source_step, BLOCK * taken // lanes)
        for p in places[16:]
    ]
    values, tags = (
        np.stack(part, 2).reshape(repeats, 16, taken) for part in zip(*read, strict=True)
    )
    for row, place in enumerate(places[:16]):
        request.write_rows(
            place.at(target_shift),
            values[:, row],
            tags[:, row],
            target_step,
            BLOCK * taken // lanes,
        )


@served("Transpose", work="transpose")
def _transpose_square(request: Request) -> None:
    target = request.tensor(0).view(np.uint16)
    request.emit(elements=256, element_bytes=2)
    values, tags = request.read_rows(request.tensor(1).view(np.uint16), 16, 16, 16)
    request.write(target, values.T, tags.T)


@served("GetCmpMask", "SetCmpMask")
def _move_compare_register(request: Request) -> None:
    request.emit(elements=8, element_bytes=2)
    target, source = (request.tensor(number).view(np.uint8) for number in (0, 1))
    request.write(target, *request.read(source, 16))


@served("GetAccVal")
def _accumulator(request: Request) -> None:
    request.pass_flag(V, S)
    request.call["result"] = request.core["accumulator"]


@served("InitGlobalMemory")
def _fill_global(request: Request) -> None:
    """It stores from the stack buffer, and ends with a barrier on MTE3."""
    address, base, code, _, _ = request.call["operands"][0].item()
    dtype, machine, m = dtype_of(code), request.machine, request.state
    count = min(request.args[0] % 2**64, 2**40)
    if not count:
        return
    request.pass_flag(V, MTE3)
    request.emit(pipe=MTE3, elements=count, element_bytes=dtype.itemsize)
    size, index = count * dtype.itemsize, exported(gm.region_at)(m, base)
    if not exported(gm.reach)(m, index, int(Mode.WRITE), address, size, 0, 1):
        raise Stopped
    machine.memory[address : address + size].view(dtype)[:] = request.scalar(dtype)
    machine.set_gm_tags(address, size, 0)
    request.emit(Role.BARRIER, MTE3)
