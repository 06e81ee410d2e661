"""Transpose, TransDataTo5HD and GatherMask, which put lanes in another order.

Results are made in `m.sums` and then moved, so a call may work in place.
"""

from npu_ops.ascendc.machine import ub
from npu_ops.ascendc.machine.faults import ROW_MASK, FaultKind, Parameter
from npu_ops.ascendc.machine.journal import emit, fitted, halt
from npu_ops.ascendc.machine.layout import BLOCK, REPEAT, UB_BYTES, Record, Reply, State, V
from npu_ops.ascendc.machine.native import address_of, i64, inner, move, u8
from npu_ops.core.trace import Mode, Role

_SIDE = 16
_SQUARE = _SIDE * BLOCK  # bytes


@inner
def _width(m: State, code: int, most: int) -> int:
    width = max((code & 255) >> 3, 1)
    if width > most or width & width - 1:
        halt(m, FaultKind.UNSUPPORTED_TYPE, 0, -1, code, 0, 0)
    return width


@inner
def _touch_rows(m: State, slot: int, start: int, size: int, pitch: int, rows: int) -> bool:
    """Check a read. True if it meets no tags."""
    return (
        ub.aligned(m, slot, start, BLOCK)
        and ub.touch(m, slot, Mode.READ, start, size, pitch, rows)
        and ub.is_clean(m, slot, start, (rows - 1) * pitch + size)
    )


@inner
def _turn(target: int, source: int, lanes: int, width: int) -> None:
    """Sixteen rows of so many lanes become sixteen columns."""
    for row in range(_SIDE):
        for lane in range(lanes):
            at = target + (lane * _SIDE + row) * width
            move(at, source + (row * lanes + lane) * width, width)


@inner
def _part(m: State, c: Record, side: int, row: int, size: int, step: int) -> tuple[int, int]:
    """The slot and the start of a part of the target, which is side 0, or of the source."""
    if size == _SQUARE:
        return c.operands[side].slot, c.operands[side].address
    start = m.memory + i64(m.memory + c.args[0])[side * _SIDE + row] - m.ub
    # A single repeat starts one stride in. Bytes are taken from half a block.
    skipped = step * (c.repeats & 255 == 1) + size * (size < BLOCK and c.args[1 + side] != 0)
    return ub.slot_around(m, start), start + skipped


def transpose(m: State, c: Record) -> int:
    """Of one square in one part, or in sixteen parts whose 32 pointers lie at `args[0]`."""
    width, parts, size, repeats, steps = 2, 1, _SQUARE, 1, (0, 0)
    if m.table[m.op].action:
        width, repeats = _width(m, m.type, 4), fitted(m, Parameter.repeatTime, c.repeats, 8)
        parts, size = _SIDE, min(_SIDE * width, BLOCK)
        steps = (
            BLOCK * fitted(m, Parameter.repStride, c.operands[0].repeat_stride, 16),
            BLOCK * fitted(m, Parameter.repStride, c.operands[1].repeat_stride, 16),
        )
        if not 0 <= c.args[0] <= m.ub - m.memory - 2 * _SIDE * 8:
            halt(m, FaultKind.BROKEN_RECORD, 0, -1, c.args[0], 0, 0)
    emit(m, Role.WORK, V, repeats * parts * size // width, width)
    for side, mode in ((1, Mode.READ.value), (0, Mode.WRITE.value)):
        for row in range(0 if m.stopped or not repeats else parts):
            slot, start = _part(m, c, side, row, size, steps[side])
            ub.aligned(m, slot, start, min(size, BLOCK))
            ub.touch(m, slot, mode, start, size, steps[side], repeats)
    values, tags, lanes = address_of(m.sums), address_of(m.staged), parts * size // _SIDE // width
    for repeat in range(0 if m.stopped else repeats):
        for row in range(parts):
            slot, start = _part(m, c, 1, row, size, steps[1])
            move(values + _SQUARE + row * size, m.ub + start + repeat * steps[1], size)
            ub.stage(m, slot, start + repeat * steps[1], size, _SQUARE + row * size)
        _turn(values, values + _SQUARE, lanes, width)
        _turn(tags, tags + 2 * _SQUARE, lanes, 2 * width)
        for row in range(parts):
            slot, start = _part(m, c, 0, row, size, steps[0])
            move(m.ub + start + repeat * steps[0], values + row * size, size)
            ub.unstage(m, slot, start + repeat * steps[0], size, row * size)
    return Reply.DONE.value


@inner
def _choose(m: State, c: Record, width: int, count: int, repeats: int) -> int:
    """Check the reads, and collect the chosen lanes and their tags. Returns their bytes."""
    source, mask, pattern, unit = c.operands[1], c.operands[2], c.args[0], BLOCK // width
    block = BLOCK * fitted(m, Parameter.blkStride, source.block_stride, 16)
    step = BLOCK * fitted(m, Parameter.repStride, source.repeat_stride, 16)
    pitch = BLOCK * fitted(m, Parameter.repStride, mask.repeat_stride, 8)
    count, run = (count, count) if block == BLOCK else (min(count, 256 * unit), unit)
    clean = True
    for lane in range(0, count, run):
        start, size = source.address + lane // unit * block, min(run, count - lane) * width
        clean &= _touch_rows(m, source.slot, start, size, step, repeats)
    if mask.type:
        clean &= _touch_rows(m, mask.slot, mask.address, (count + 7) // 8, pitch, repeats)
    elif not 1 <= pattern <= 7:
        halt(m, FaultKind.PARAMETER, 0, -1, Parameter.src1Pattern, pattern, 7)
    bits = 0x55 << pattern - 1 if pattern < 3 else 0x11 << pattern - 3 if pattern < 7 else 0xFF
    kept = doubt = 0  # a junk bit decides where every later element goes
    for repeat in range(0 if m.stopped else repeats):
        for lane in range(count):
            if mask.type:
                bits = u8(m.ub + mask.address)[repeat * pitch + lane // 8] + 0
                if not clean:
                    ub.stage(m, mask.slot, mask.address + repeat * pitch + lane // 8, 1, kept)
                    unknown = m.sightings[m.staged[kept] & ROW_MASK].bits >> lane % 8 & 1
                    doubt = max(doubt, m.staged[kept] * unknown)
            if bits >> lane % 8 & 1:
                start = source.address + repeat * step + lane * width // BLOCK * block
                start += lane * width % BLOCK
                move(address_of(m.sums) + kept, m.ub + start, width)
                if not clean:
                    ub.stage(m, source.slot, start, width, kept)
                tag = 0 if clean else max(doubt, ub.highest(m, kept, width))
                ub.fill_tags(address_of(m.staged) + 2 * kept, width, tag)
                if (kept := kept + width) > UB_BYTES:
                    return kept
    return kept


def gather_mask(m: State, c: Record) -> int:
    """`args` are a built-in pattern's number, and whether `low` counts each repeat's lanes."""
    target, width = c.operands[0], _width(m, m.type, 8)
    repeats = fitted(m, Parameter.repeatTime, c.repeats, 16)
    count = c.low & 0xFFFFFFFF if c.args[1] else REPEAT // width
    emit(m, Role.WORK, V, count * repeats, width)
    m.core.counter = c.result = 0
    size = 0 if m.stopped or not count * repeats else _choose(m, c, width, count, repeats)
    if (
        size
        and ub.aligned(m, target.slot, target.address, BLOCK)
        and ub.touch(m, target.slot, Mode.WRITE, target.address, size, 0, 1)
    ):
        move(m.ub + target.address, address_of(m.sums), size)
        ub.unstage(m, target.slot, target.address, size, 0)
        c.result = size // width
    return Reply.DONE.value
