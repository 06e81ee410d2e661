"""The loop nest and the kernels. One compilation serves every shape and epilogue.

for each item (a chunk of positions and a span of channels), on whichever thread is free:
    for each bundle of groups, for each slab of their input channels: stage it
        for each batch of output channels: pack, multiply, and after the last slab finish
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import I32, I64, Code, Value, emitted, source_digest
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.conv.engine import formats, gather, multiply, products, records, tables, words
from npu_ops.ops.conv.engine.channelwise import loops as channelwise
from npu_ops.ops.conv.engine.channelwise.records import PixelNest
from npu_ops.ops.conv.engine.channelwise.tables import PixelChunk
from npu_ops.ops.conv.engine.finish import Destination, SumRows, finish_channels
from npu_ops.ops.conv.engine.formats import Sums
from npu_ops.ops.conv.engine.gather import ChunkWork, Magnitudes, planes_of
from npu_ops.ops.conv.engine.multiply import fill_columns, multiply_slab
from npu_ops.ops.conv.engine.records import (
    ChannelBatch,
    KernelArguments,
    LoopNest,
    ScratchMemory,
    Tables,
    load_fields,
    load_numbers,
    load_tables,
    scratch_parts,
)
from npu_ops.ops.conv.engine.tables import ChunkTables

# Each kernel closes over this, so that an edit to the vector code retires its cached form.
_DIGEST = source_digest(
    formats,
    records,
    tables,
    words,
    gather,
    products,
    multiply,
    SumRows,
    channelwise,
    PixelNest,
    PixelChunk,
)
_VARIANTS: dict[str, tuple[Sums, bool]] = {}


@emitted
def _convolve_items(
    code: Code, variant: str, start: Value, end: Value, memory: Value, ids: list[Value]
) -> None:
    named, (kind, is_channelwise) = len(KernelArguments._fields) - 1, _VARIANTS[variant]
    given = KernelArguments._make([*ids[:named], ids[named:]])
    emit = channelwise.convolve_items if is_channelwise else _convolve_chunks
    emit(code, kind, start, end, memory, given)


def _convolve_chunks(
    code: Code, kind: Sums, start: Value, end: Value, memory: Value, given: KernelArguments
) -> None:
    parts = Tables(*load_tables(given.tables, len(Tables._fields)))
    nest = load_fields(parts.nest, LoopNest)
    *box, first_channel = load_numbers(given.box.array_data(), 5)
    scratch = scratch_parts(memory, parts.offsets, ScratchMemory)
    if kind != Sums.INT32:  # spare lanes would be slow on subnormal numbers
        with code.loop(0, nest.stage_bytes, 64) as at:
            (scratch.stage + at).store(code.constant(0, I32, 16))
    chunk = ChunkTables(code, kind, nest, scratch, parts.axes, box)
    work = ChunkWork(code, kind, given, parts, nest, scratch, chunk)
    with code.loop(start, end) as item:
        number = item // nest.spans
        span = item - number * nest.spans
        with code.when(item.equals(start) | span.equals(0)):
            chunk.move_to(number, item.equals(start))
        first = first_channel + span * nest.span
        stop = (first + nest.span).at_most(first_channel + nest.channels)
        _convolve_item(work, first_channel, first, stop)


def _convolve_item(work: ChunkWork, box_channel: Value, first: Value, stop: Value) -> None:
    """One chunk of positions, for the output channels from `first` to `stop`."""
    code, nest, scratch, given = work.code, work.nest, work.scratch, work.given
    outputs, runs = nest.group_outputs, work.chunk.runs.get()
    excess = scratch.excess if work.kind.has_excess else None
    rows = SumRows(scratch.sums, nest.channel_sums, excess, nest.safe_bias, scratch.runs, runs)
    destination = Destination(
        given.y, box_channel, nest.y_channel, nest.y_step, given.choices, given.codes, given.numbers
    )
    group_stop = (stop - 1) // outputs + 1
    with code.loop(first // outputs, group_stop, nest.bundle) as group:
        groups = (group_stop - group).at_most(nest.bundle)
        low, high = (group * outputs).at_least(first), ((group + groups) * outputs).at_most(stop)
        x_sizes, weight_sizes = Magnitudes(code, work.kind), Magnitudes(code, work.kind)
        with code.loop(0, nest.group_planes, nest.slab) as plane:
            slab = work.slab(plane)
            planes = planes_of(work, slab, group, groups, x_sizes)
            with code.when(nest.lanes.equals(1)):
                fill_columns(work, slab)
            with code.loop(low, high, nest.batch) as channel:
                kept = (channel - low).where(nest.slab >= nest.group_planes, 0)
                batch = ChannelBatch(channel, (high - channel).at_most(nest.batch), kept)
                multiply_slab(
                    work, slab, planes, batch, (group + 1) * outputs, x_sizes, weight_sizes
                )
                with code.when(plane + nest.slab >= nest.group_planes):
                    finish_channels(code, work.kind, rows, batch, destination)


@cache
def convolver(kind: Sums, is_channelwise: bool) -> Callable[..., None]:
    """The kernel for one kind of sums, so that a first call compiles only what it needs."""
    digest, variant = _DIGEST, f"{kind.name}_{is_channelwise}"
    _VARIANTS[variant] = kind, is_channelwise

    def convolve(start: int, end: int, pieces: int, scratch_bytes: int, *ids: int) -> None:
        """Items [start, end). `ids` are the `KernelArguments`, with the numbers spread out."""
        digest  # noqa: B018
        if not fork_join(pieces):
            _convolve_items(variant, start, end, np.empty(scratch_bytes, np.uint8), ids)

    return compiled(convolve, variant)


@emitted
def _finish_all(code: Code, first: Value, channels: Value, ids: list[Value]) -> None:
    run, sums, y, choices, codes, *numbers = ids
    zero, one, length = code.constant(0), code.constant(1), (run.array_data() + 16).load(I64)
    rows = SumRows(sums.array_data(), length, None, zero, run.array_data(), one)
    destination = Destination(y, first, length, one, choices, codes, numbers)
    finish_channels(code, Sums.FLOAT64, rows, ChannelBatch(first, channels, zero), destination)


def _finisher(digest: str) -> Callable[..., None]:
    def finish(first: int, channels: int, *ids: int) -> None:
        """Channels of float64 sums, each one run."""
        digest  # noqa: B018
        _finish_all(first, channels, ids)

    return compiled(finish)


finish = _finisher(_DIGEST)
