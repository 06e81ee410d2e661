"""Scaling to and from small integers. Each step rounds to the type that the vendor documents."""

import numpy as np

from npu_ops.ascendc.machine.faults import Parameter
from npu_ops.ascendc.machine.layout import BLOCK, S, V
from npu_ops.ascendc.machine.library.calls import Address, Factor, PaddedRows, library, saturated
from npu_ops.ascendc.machine.serving import Call, UbTensor, served
from npu_ops.ascendc.machine.tagged import Tagged, highest_tags
from npu_ops.ascendc.machine.types import BrokenRecord
from npu_ops.core.boxes import round_up

_TABLE = 16  # words of scale, offset and sign: one for each lane of a block of int16


def _factors(call: Call, factor: Factor, rows: int, count: int) -> Tagged:
    return call.take(factor, rows, count) if isinstance(factor, UbTensor) else Tagged([[factor]])


@library("AscendQuant", work="cast")
def _quantize(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    scale: Factor,
    offset: Factor,
    channels: int,
    count: int,
) -> None:
    """source * scale + offset, in half whatever the source's type."""
    call.begin(source, count if channels else 0, 3)
    call.needs_floats(source)
    call.needs_multiple(Parameter.calCount, count, channels)
    call.scratch(full=256)
    x = call.take(source, count // channels, channels).astype(np.float16)
    times, plus = (_factors(call, each, 1, channels).astype(np.float16) for each in (scale, offset))
    result = x * times + plus
    call.put(target, result.with_values(saturated(result.values, np.int8)))


@library("AscendDequant", work="cast")
def _dequantize(
    call: Call, target: UbTensor, source: UbTensor, scale: Factor, shape: PaddedRows, splits: bool
) -> None:
    """With `splits`, a single row is cut into rows of `length`, if those are whole blocks."""
    rows, pitch, length = shape
    call.begin(source, rows * length, 3)
    call.needs_at_most(Parameter.calCount, length, pitch)
    if splits and rows == 1 and not length % target.block_lanes and not pitch % length:
        rows, pitch = pitch // length, length
    if rows > 1:
        call.needs_multiple(Parameter.n, pitch, source.block_lanes)
    call.scratch(full=4 * length)
    factors = _factors(call, scale, 1, length)
    if factors.values.dtype == np.uint64:
        factors = factors.with_values(factors.values.astype(np.uint32).view(np.float32))
    result = call.floats(source, rows, length, pitch) * factors.astype(np.float32)
    call.put(target, result, round_up(pitch, target.block_lanes))


@library("AscendAntiQuant", work="cast")
def _expand(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    offset: Factor,
    scale: Factor,
    nibbles: bool,
    transposed: bool,
    count: int,
    k: int,
    groups: int,
) -> None:
    """(source + offset) * scale. The source is K by N, and each group of its K has its factors."""
    groups = max(groups, 1)
    call.begin(target, count if k else 0, 3)
    if not isinstance(scale, UbTensor):
        k = groups = 1
    call.needs_multiple(Parameter.sourceSize, count, k * (1 + nibbles * (k % 2)))
    call.needs_multiple(Parameter.k, k, groups)
    x = call.take(source.view(np.int8), 1, count >> nibbles)
    if nibbles:
        x = Tagged(np.dstack([x.values << 4 >> 4, x.values >> 4]), x.tags[..., None])
    dtype, n = np.float16 if target.dtype == np.float16 else np.float32, count // k
    call.scratch(full=256 * (dtype is np.float32))
    x = x.reshape(n, groups, -1) if transposed else x.reshape(groups, -1, n)
    plus, times = (
        _factors(call, each, *((n, groups) if transposed else (groups, n))).astype(dtype)
        for each in (offset, scale)
    )
    spread = np.s_[:, :, None] if transposed else np.s_[:, None]
    call.put(target, (x.astype(dtype) + plus[spread]) * times[spread])


@library("SetDeqScaleTable")
def _set_table(call: Call, target: UbTensor, words: Address) -> None:
    call.emit(pipe=S, elements=_TABLE, element_bytes=8)
    call.put(target.view(np.int64), Tagged(call.table(words, 1, _TABLE)))
    call.pass_flag(S, V)
    call.core["scale"] = target.address // BLOCK


@served("CastDequant", work="cast")
def _cast_scaled(call: Call) -> None:
    """From int16 to 8 bits. Each block of the source fills one half of a block of the result.

    `args` say whether each lane has its own word of scale, offset and sign, and which half.
    """
    runs = call.live_runs(128, 16)
    call.emit(elements=sum((stop - first) * rows for first, stop, rows in runs), element_bytes=2)
    if not runs:
        return
    target, source = call.tensor(0).view(np.uint8), call.tensor(1).view(np.int16)
    words = Tagged(np.full(_TABLE, call.core["scale"]))
    if call.args[0]:
        address = (int(call.core["scale"]) & 0x3FFF) * BLOCK
        words = call.take(call.tensor_at(address, np.int64), 1, _TABLE)[0]
    scales = (words.values & 0xFFFFE000).astype(np.uint32).view(np.float32)
    offsets, signed = words.values << 18 >> 55, words.values >> 46 & 1
    strides = call.record["operands"][["block_stride", "repeat_stride"]][:2].tolist()
    if not all(0 <= stride < 2**16 for pair in strides for stride in pair):
        raise BrokenRecord
    (target_block, target_repeat), (source_block, source_repeat) = strides
    # Each run is one access. All reads come first.
    results, least = [], -128 * signed
    for first, stop, repeats in runs:
        (block, lane), lanes = divmod(first, 16), np.s_[first % 16 : (stop - 1) % 16 + 1]
        place, unit = source.at(16 * block * source_block + lane), 1 if lane else BLOCK
        x = call.take(place, repeats, stop - first, 16 * source_repeat, unit)
        y = saturated(x.values * scales[lanes].astype(np.float64) + offsets[lanes], np.int16)
        y = y.clip(least[lanes], least[lanes] + 255)
        start = BLOCK * block * target_block + 16 * bool(call.args[1]) + lane
        results.append((target.at(start), Tagged(y, highest_tags([x, words[lanes]]))))
    call.needs_alignment(target, BLOCK)
    for place, result in results:
        call.put(place, result, BLOCK * target_repeat, 1)
