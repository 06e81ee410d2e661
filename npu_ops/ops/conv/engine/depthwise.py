"""Vector code for channels that are each alone in their group, as in a depthwise convolution.

With nothing to share a panel, none is made. Sums are taken and finished in the order of the stage,
and run on across the gaps between its rows: spare sums cost less than blending rows for each tap.
Only the finished rows are copied to y.
"""

from collections.abc import Callable, Iterator

from npu_ops.cpu.copies import Copies, copy_pieces
from npu_ops.cpu.simd import F32, I8, I16, I32, I64, Value, Variable, size_bytes, vector
from npu_ops.ops.conv.engine.finish import LANES, finish_vector, numbers_of
from npu_ops.ops.conv.engine.formats import (
    HAS_BYTE_DOT,
    INTEGER_PACK,
    SUM_ELEMENTS,
    TILE,
    Results,
    Sums,
)
from npu_ops.ops.conv.engine.multiply import Product, multiply_add


def convolve_channels(
    product: Product, results: Results, first: Value, channels: Value, chunk: Value
) -> None:
    """One chunk of the staged `channels`, from `first` on. `chunk` points at its four extents."""
    code, job, scratch = product.code, product.job, product.scratch
    item, pitch = results.choices.item_bytes, job.stage_row
    height, width = ((chunk + 8 * axis).load(I64) for axis in (2, 3))
    # Rows are taken as one strip unless the gaps cost more than each row's last vector.
    together = height.where(pitch > (width + (LANES - 1) & -LANES), 1)
    if product.kind == Sums.INT32:
        _pack_weights(product, first, channels)

    def finished(channel: Value) -> Value:
        row: Value = scratch.spare + channel * (job.stage_channel + TILE) * item
        return row

    with code.loop(0, channels) as channel:
        numbers = numbers_of(results, first + channel)
        stage = channel * job.group_inputs * job.stage_channel
        for plane, _ in _planes(product, chunk):
            with code.loop(plane, plane + height * pitch, together * pitch) as strip:
                stop = strip + (together - 1) * pitch + width
                with code.loop(strip, stop, LANES) as at:
                    totals = _sums(product, first, channel, stage + at)
                    finish_vector(code, results, totals, numbers, finished(channel) + at * item)
    for plane, position in _planes(product, chunk):
        place = (results.places + position * 8).load(I64)
        with code.loop(0, channels) as channel:
            target = results.y + ((first + channel) * results.y_channel + place) * item
            source, steps = finished(channel) + plane * item, (job.y_row * item, pitch * item)
            copy_pieces(code, Copies(target, source, *steps, height, width * item))


def _planes(product: Product, chunk: Value) -> Iterator[tuple[Value, Value]]:
    """Where each plane of outputs starts in the stage, and among the chunk's positions."""
    code, job = product.code, product.job
    batch, depth, height, width = ((chunk + 8 * axis).load(I64) for axis in range(4))
    with code.loop(0, batch) as n, code.loop(0, depth) as d:
        yield n * job.stage_item + d * job.stage_plane, (n * depth + d) * height * width


def _pack_weights(product: Product, first: Value, channels: Value) -> None:
    """Put each weight in the slot of the step that reads its input; other slots hold 0."""
    code, job, scratch = product.code, product.job, product.scratch
    element, slots = I8 if HAS_BYTE_DOT else I16, product.tensors.taps + job.depth * 8
    size = size_bytes(element)
    with code.loop(0, channels * job.depth * 4, 64) as at:
        (scratch.panel + at).store(code.constant(0, I32, 16))
    with code.loop(0, channels) as channel:
        row, packed = product.row(first + channel), scratch.panel + channel * job.depth * 4
        total = Variable(code.constant(0, I32))
        with code.loop(0, job.weight_row // size) as k:
            weight = (row + k * size).load(element)
            (packed + (slots + k * 8).load(I64) * size).store(weight)
            total.set(total.get() + weight.to(I32))
        (scratch.starts + (first + channel) * 4).store(total.get() * -128)


def _sums(product: Product, first: Value, channel: Value, origin: Value) -> Value:
    """LANES consecutive sums.

    An integer step multiplies neighbouring bytes, so one load serves every `pack`-th output as it
    lies. The loads of a step start a byte apart, and their sums are interleaved at the end.
    """
    code, job, kind, lanes = product.code, product.job, product.kind, product.zero.lanes
    pack, staged = (INTEGER_PACK, I8) if kind == Sums.INT32 else (1, F32)
    row = product.row(first + channel)
    if kind == Sums.INT32:
        row = product.scratch.panel + channel * job.depth * 4
    start, registers = product.start(first + channel), LANES // pack // lanes
    phases = [[Variable(start) for _ in range(registers)] for _ in range(pack)]
    with code.loop(0, job.depth) as step:
        tap = (product.tensors.taps + step * 8).load(I64)
        address = product.scratch.stage + origin * size_bytes(staged) + tap
        weight = product.weight(row, step)
        for phase, totals in enumerate(phases):
            line = (address + phase).load(vector(staged, LANES))
            if kind == Sums.INT32:
                line = (line if HAS_BYTE_DOT else line.to(I16)).view(I32)
            for j, total in enumerate(totals):
                part = line.shuffle(range(j * lanes, (j + 1) * lanes)).to(SUM_ELEMENTS[kind])
                total.set(multiply_add(total.get(), part, weight))
    joined = [_paired([total.get() for total in totals], _joined) for totals in phases]
    return _paired(joined[::2] + joined[1::2], Value.interleave)


def _joined(a: Value, b: Value) -> Value:
    return a.shuffle(range(2 * a.lanes), b)


def _paired(values: list[Value], join: Callable[[Value, Value], Value]) -> Value:
    while len(values) > 1:
        values = list(map(join, values[::2], values[1::2]))
    return values[0]
