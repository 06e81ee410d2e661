"""Broadcasts, pads, transposes and masks: calls that move the lanes of a matrix."""

from enum import IntEnum

import numpy as np

from npu_ops.ascendc.machine.faults import FaultKind, Parameter
from npu_ops.ascendc.machine.layout import BLOCK
from npu_ops.ascendc.machine.library.calls import Factor, library
from npu_ops.ascendc.machine.serving import Call, UbTensor
from npu_ops.ascendc.machine.tagged import Tagged
from npu_ops.core.boxes import round_up
from npu_ops.core.errors import CaseError


class _Transpose(IntEnum):
    """As TransposeType numbers them."""

    NZ2ND_0213 = 1
    NZ2NZ_0213 = 2
    NZ2NZ_012_WITH_N = 3
    NZ2ND_012_WITH_N = 4
    NZ2ND_012_WITHOUT_N = 5
    NZ2NZ_012_WITHOUT_N = 6
    ND2ND_ONLY = 7
    ND2ND_B16 = 10
    NCHW2NHWC = 11
    NHWC2NCHW = 12


# From the axes of NZ: batch, head, block of columns, row, and column in the block.
_FROM_FRACTALS = {
    _Transpose.NZ2ND_0213: (0, 3, 1, 2, 4),
    _Transpose.NZ2NZ_0213: (0, 3, 2, 1, 4),
    _Transpose.NZ2NZ_012_WITH_N: (0, 1, 2, 3, 4),
    _Transpose.NZ2ND_012_WITH_N: (0, 1, 3, 2, 4),
    _Transpose.NZ2ND_012_WITHOUT_N: (0, 3, 1, 2, 4),
    _Transpose.NZ2NZ_012_WITHOUT_N: (0, 1, 2, 3, 4),
}


@library("Broadcast", work="duplicate")
def _broadcast(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    rows: int,
    columns: int,
    source_rows: int,
    source_columns: int,
    across: bool,
) -> None:
    """Both matrices are dense. `across` repeats a column, and otherwise a row is repeated."""
    call.begin(target, rows * columns)
    call.needs_room(target, rows * columns)
    if source_rows * source_columns == rows * columns:
        source_rows, source_columns = rows, columns
    elif source_rows * source_columns != 1:
        if (source_rows, source_columns) != ((rows, 1) if across else (1, columns)):
            raise call.halt(FaultKind.BROADCAST_SHAPE, source_rows, source_columns, across)
        if across:
            call.scratch(full=BLOCK * target.block_lanes)
        else:
            call.needs_multiple(Parameter.rowLength, columns, target.block_lanes)
    lanes = call.take(source, source_rows, source_columns)
    call.put(target, lanes.moved(lambda each: np.broadcast_to(each, (rows, columns))))


@library("Pad")
def _pad(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    rows: int,
    width: int,
    original_width: int,
    left: int,
    right: int,
    value: int,
) -> None:
    """Dense rows are spread to start on blocks. Rows that do so already get only the right pad."""
    call.begin(source, rows * width, 2)
    pitch = round_up(width, source.block_lanes)
    left, kept = (0, min(original_width, width)) if pitch == width else (left, width)
    call.needs_at_most(Parameter.leftPad, left, pitch - kept)
    call.needs_at_most(Parameter.rightPad, right, pitch - kept - left)
    call.scratch(full=16 * BLOCK)
    lanes = call.take(source, rows, width)
    values = np.full((rows, max(left + kept + right, width)), np.uint32(value).view(np.int32))
    values, tags = values.astype(source.dtype), np.zeros(values.shape, np.uint16)
    for first, stop in ((0, kept), (kept + right, width)):
        place = np.s_[:, left + first : left + stop]
        values[place], tags[place] = lanes.values[:, first:stop], lanes.tags[:, first:stop]
    call.put(target, Tagged(values, tags), pitch)


@library("UnPad")
def _unpad(
    call: Call, target: UbTensor, source: UbTensor, rows: int, width: int, right: int
) -> None:
    call.begin(source, rows * width, 2)
    call.needs_multiple(Parameter.rowLength, width, source.block_lanes)
    call.needs_at_most(Parameter.rightPad, right, source.block_lanes - 1)
    call.scratch(full=16 * BLOCK)
    call.put(target, call.take(source, rows, width - right, width))


@library("TransposeImages", work="transpose")
def _transpose_images(
    call: Call, target: UbTensor, source: UbTensor, kind: int, images: int, channels: int, area: int
) -> None:
    if kind == _Transpose.ND2ND_B16:
        target, source = target.view(np.uint16), source.view(np.uint16)
        images, channels, area = 1, 16, 16
    known = kind in (_Transpose.ND2ND_B16, _Transpose.NCHW2NHWC, _Transpose.NHWC2NCHW)
    call.begin(source, images * channels * area * known)
    if area % source.block_lanes:
        raise call.halt(FaultKind.PLANE_SIZE, area, source.block_lanes)
    if kind != _Transpose.ND2ND_B16:
        squares = channels + 2 if kind == _Transpose.NCHW2NHWC else 2 * channels + 1
        call.scratch(BLOCK, squares * max(source.block_lanes, 16) * BLOCK)
    inner = channels if kind == _Transpose.NHWC2NCHW else area
    lanes = call.take(source, 1, images * channels * area).reshape(images, -1, inner)
    call.put(target, lanes.transpose(0, 2, 1))


@library("TransposeHeads", work="transpose")
def _transpose_heads(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    kind: int,
    a: int,
    b: int,
    rows: int,
    columns: int,
) -> None:
    """The shape is that of `a` batches of `b` heads; a plain matrix is `a` by `b`."""
    count = a * b if kind == _Transpose.ND2ND_ONLY else a * b * rows * columns
    call.begin(source, count if 0 < kind <= _Transpose.ND2ND_ONLY else 0, 2)
    if kind == _Transpose.ND2ND_ONLY:
        call.needs_multiple(Parameter.rowLength, b, 16)
        call.needs_multiple(Parameter.rowCount, a, 16)
        call.put(target, call.take(source, a, b).transpose(1, 0))
        return
    if rows % 16 or columns % 16 or (kind == _Transpose.NZ2NZ_0213 and b % 16):
        raise CaseError(
            "we provide Transpose from NZ only for whole 16 x 16 fractals; the gap is ours, not "
            "a mistake in your source"
        )
    call.scratch(full=16 * BLOCK)
    lanes = call.take(source, 1, count).reshape(a, b, columns // 16, rows, 16)
    call.put(target, lanes.transpose(*_FROM_FRACTALS[_Transpose(kind)]))


@library("SelectWithBytesMask")
def _select(
    call: Call,
    target: UbTensor,
    if_clear: Factor,
    if_set: Factor,
    mask: UbTensor,
    rows: int,
    length: int,
    mask_pitch: int,
) -> None:
    call.begin(target, rows * length, 3)
    call.needs_floats(target)
    call.needs_multiple(Parameter.srcLastAxis, length, target.block_lanes)
    call.needs_at_most(Parameter.srcLastAxis, length, mask_pitch)
    call.scratch(full=256)
    call.use_reserved()
    choices = (
        call.floats(each, rows, length) if isinstance(each, UbTensor) else Tagged(each)
        for each in (if_set, if_clear)
    )
    call.put(target, call.take(mask, rows, length, mask_pitch).choose(*choices))


@library("DropOut")
def _drop_out(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    mask: UbTensor,
    keep: float,
    mode: int,
    rows: int,
    length: int,
    mask_pitch: int,
) -> None:
    """Modes 1 and 2 have a byte for each lane and the others a bit. Mode 0 goes by the shapes."""
    call.begin(source, rows * length, 2)
    call.needs_floats(source)
    in_bytes = mode in (1, 2) or (mode == 0 and mask_pitch >= length)
    call.needs_at_most(Parameter.srcLastAxis, length, mask_pitch * (1 if in_bytes else 8))
    call.scratch(full=256 * in_bytes)
    call.use_reserved()
    x = call.floats(source, rows, length) / keep
    if in_bytes:
        call.put(target, x * call.floats(mask, rows, length, mask_pitch))
        return
    call.put(target, call.bits(mask, rows, length, mask_pitch).choose(x, Tagged(np.float32(0))))
