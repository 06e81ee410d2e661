"""Vector code that gathers x into the stage, and the weights into packed rows.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out. So
neighbouring outputs read neighbouring words, and each tap of the kernel is only an offset.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npu_ops.cpu.simd import I32, I64, Value, Variable
from npu_ops.ops.conv.engine.formats import SEGMENT, Sums, weight_spacings
from npu_ops.ops.conv.engine.products import Magnitudes, excess_of, registers, total_of
from npu_ops.ops.conv.engine.records import ENTRY_BYTES, ChannelBatch
from npu_ops.ops.conv.engine.words import WordReader, readers
from npu_ops.ops.conv.engine.work import Bundle, Work


class Slab(NamedTuple):
    """The planes of a group that are staged at once."""

    first: Value
    planes: Value
    steps: Value
    resumes: Value  # whether earlier slabs have left sums
    words: Value  # the address of its first word, in the stage or in x
    taps: Value  # the table of each step's offset from there


def stage_slab(work: Work, bundle: Bundle, first: Value, sizes: Magnitudes) -> Slab:
    """x needs no stage if it already lies as one would, and no vector would read outside it."""
    nest, listed, tables = work.nest, work.listed, work.tables
    planes = (nest.group_planes - first).at_most(nest.slab)
    start = listed.start.get() + bundle.first * nest.group_inputs * nest.x_channel
    stop = start + (first + planes - 1) * nest.x_channel + nest.plane_words + SEGMENT
    is_staged = nest.is_in_place.equals(0) | (stop > nest.x_size) | (listed.leaves_x.get() > 0)
    with work.code.when(is_staged):
        _stage_planes(work, start, bundle.groups, first, planes, sizes)
    x = work.given.x.array_data() + (start + first * nest.x_channel) * work.kind.word_bytes
    place = x.where(is_staged, work.scratch.stage), tables.x_taps.where(is_staged, tables.taps)
    return Slab(first, planes, planes * nest.plane_steps, first > 0, *place)


def _stage_planes(
    work: Work, start: Value, groups: Value, first: Value, planes: Value, sizes: Magnitudes
) -> None:
    code, kind, nest = work.code, work.kind, work.nest
    table = work.scratch.segments, work.listed.segments.get()
    for reader in readers(work, of_weights=False):
        with code.loop(0, groups) as group, code.loop(0, planes) as plane:
            channel, fan = (first + plane) * nest.plane_channels, reader.spacing.parts // kind.pack
            left = (nest.group_inputs - channel).at_most(kind.pack)
            parts = left.where(nest.plane_channels.equals(1), reader.spacing.parts)
            source = start + (group * nest.group_inputs + channel) * nest.x_channel
            stage = (
                work.scratch.stage + (group * planes + plane) * nest.plane_words * kind.word_bytes
            )
            # A prefetch past the end of x would look up a page in vain.
            ahead = nest.x_ahead.where(source + nest.x_ahead >= reader.source.safe, 0)
            for at, words in reader.segments(*table, source, parts, work.border(), ahead):
                if kind == Sums.BFLOAT_PAIRS:
                    sizes.note(words)
                staged = words ^ -128 if kind.has_excess else words
                for run in range(fan):
                    address = stage + at + nest.run_words * (run * kind.word_bytes)
                    address.store(staged.shuffle(range(run, staged.lanes, fan)))


def first_weight(work: Work, slab: Slab, channel: Value) -> Value:
    element: Value = channel * work.nest.terms + slab.first * work.nest.plane_weights
    return element


def weight_segments(
    work: Work, reader: WordReader, slab: Slab, channel: Value, ahead: Value | None = None
) -> Iterator[tuple[Value, Value]]:
    """Loop over the target in bytes and the words of each segment of a channel's slab."""
    nest, first = work.nest, first_weight(work, slab, channel)
    is_last = slab.first + nest.slab >= nest.group_planes
    skipped = nest.weight_segments.like(0).where(is_last, nest.weight_segments)
    count = nest.weight_segments.where(is_last, nest.last_weight_segments)
    table = work.tables.weight_segments + skipped * ENTRY_BYTES
    if reader.spacing == weight_spacings(work.kind)[0]:
        yield from reader.adjacent((table + 8).load(I64), first, ahead)
    yield from reader.segments(table, count, first)


def pack_weights(work: Work, slab: Slab, batch: ChannelBatch, sizes: Magnitudes) -> None:
    """Put one slab of each channel's weights into a row of words, and add up the excess."""
    kind = work.kind
    for reader in readers(work, of_weights=True):
        with work.code.loop(0, batch.channels) as row:
            packed, total = work.packed_row(row), Variable(work.zeros())
            for at, words in weight_segments(work, reader, slab, batch.first + row):
                sizes.note(words)
                (packed + at).store(words)
                for part in registers(kind, words) if kind.has_excess else ():
                    total.set(total.get() + excess_of(part))
            if kind.has_excess:
                excess = work.scratch.excess + (batch.kept + row) * 4
                earlier = excess.load(I32).where(slab.resumes.equals(0), 0)
                excess.store(earlier + total_of(total.get()))
