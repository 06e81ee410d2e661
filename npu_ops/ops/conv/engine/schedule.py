"""How a box of outputs is cut into jobs for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling, and no
choice here changes a value.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.errors import CaseError
from npu_ops.cpu.simd import size_bytes
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.formats import (
    AXIS,
    BLOCKS,
    ENTRY_BYTES,
    JOB,
    READING,
    SEGMENT,
    STORED,
    InputFormat,
    Job,
    Reading,
    Scratch,
    Spacing,
    Sums,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.layout import (
    FEW_POSITIONS,
    ByAxis,
    Layer,
    Plane,
    SlidingWindow,
    odd_lines,
)

BUNDLE_BYTES = 16 << 10  # of the stage and of the sums, so that both stay in the L1 cache
STAGE_BYTES = 256 << 10  # with the sums that are kept, this stays in a 1 MB L2 cache
KEPT_BYTES = 512 << 10
SLAB_STEPS = 1024
CHUNK_POSITIONS = (8192, 4096, 2048, 1024, 512, 256)
CHUNK_DEPTH = 8  # of the chunks that take parts of several planes, to share more of their halo
AHEAD_SEGMENTS = 64  # how far ahead x is prefetched
LARGEST_STEP = 2**31  # keeps every index within 64 bits
THREAD_CYCLES = 8_000  # what it costs to share a job
_HEIGHT = BLOCKS[0][0]
_cycles = attrgetter("cycles")


class Schedule(NamedTuple):
    tables: tuple[NDArray[Any], ...]  # the first arguments of a `Call`
    order: list[int]  # of x's axes, among batch, depth, height and width
    items: int
    grain: int
    scratch_bytes: int


class _Cut(NamedTuple):
    """One way to cut the box, with its estimated time."""

    cycles: float
    plane: Plane
    slab: int
    span: int
    items: int
    threads: int


@lru_cache(maxsize=128)
def schedule(
    x_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    window: SlidingWindow,
    box_shape: tuple[int, ...],
    source: InputFormat,
    sums: Sums,
) -> Schedule:
    """The jobs for any box of this shape."""
    layer = Layer(x_shape, weight_shape, window, box_shape, sums)
    cut = _best_cut(layer)
    last = (layer.planes - 1) // cut.slab * cut.slab
    inputs = (
        min(cut.slab * layer.word_channels, layer.inputs),
        layer.inputs - last * layer.word_channels,
    )
    last_table = layer.weight_segments(layer.planes - last, inputs[1])
    table = layer.weight_segments(cut.slab, inputs[0]) if last else last_table
    job = _job(layer, cut, size_bytes(STORED[source]), len(table), len(last_table))
    x_gap = layer.gaps[3] or 1 if layer.packs_taps else job.x_channel
    readings = [
        _reading(source, input_spacings(sums), cut.plane.x_step, x_gap, prod(x_shape)),
        _reading(source, weight_spacings(sums), *layer.weight_spacing, prod(weight_shape)),
    ]
    *offsets, end = accumulate(
        (round_up(size, 64) for size in _scratch_bytes(cut.plane, job)), initial=0
    )
    tables = (
        *(np.array([job], JOB), np.array(readings, READING), np.array(cut.plane.axes(), AXIS)),
        *(np.array(offsets, np.int64), cut.plane.taps(cut.slab) * sums.word_bytes),
        np.concatenate([table, last_table]),
    )
    return Schedule(
        tables, cut.plane.order, cut.items, 1 if cut.threads > 1 else cut.items, end + 64
    )


def check_fit(
    x_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    window: SlidingWindow,
    box: tuple[int, ...],
) -> None:
    """The vector code checks no address, so nothing inconsistent may reach it."""
    *lists, groups = window
    if (
        not 3 <= len(x_shape) == len(weight_shape) == len(box) <= 5
        or any(len(entries) != len(x_shape) - 2 for entries in lists)
        or min(*x_shape, *weight_shape, *window.stride, *window.dilation, groups) < 1
        or x_shape[1] != weight_shape[1] * groups
        or weight_shape[0] % groups
    ):
        raise CaseError(f"x {list(x_shape)} and weight {list(weight_shape)} do not fit {window}")
    if (largest := max(abs(entry) for entries in lists for entry in entries)) >= LARGEST_STEP:
        raise CaseError(
            f"a stride, dilation or pad of {largest:,} is past our limit for values, 2^31"
        )


def _best_cut(layer: Layer) -> _Cut:
    """Trying every pair would take too long, so what to unfold and the chunk are chosen in turn."""
    chunks = list(dict.fromkeys(_chunks(layer)))
    levels = [0, *(4 - axis for axis in (3, 2, 1) if layer.kernel[axis] > 1)]
    cut = cache(lambda chunk, level: _cut(Plane(layer, chunk, level)))
    first = min((cut(chunks[len(chunks) // 2], level) for level in levels), key=_cycles)
    tried = sorted({0, first.plane.unfolded})
    best = min((cut(chunk, level) for chunk in chunks for level in tried), key=_cycles)
    return min((cut(best.plane.chunk, level) for level in levels), key=_cycles)


def _chunks(layer: Layer) -> Iterator[ByAxis]:
    """Chunks worth trying, from large to small."""
    share = min(cdiv(prod(layer.box), THREADS), CHUNK_POSITIONS[0])
    sizes = sorted([*CHUNK_POSITIONS, share], reverse=True) if layer.lanes > 1 else [FEW_POSITIONS]
    for most in sizes:
        chunk = _chunk(layer.box, most)
        # A large kernel needs a small chunk. The first test only saves making the plane.
        while (
            prod(chunk) > max(KEPT_BYTES // 8 // layer.steps, 1)
            and Plane(layer, chunk, 0).bytes > KEPT_BYTES
        ):
            chunk = _chunk(layer.box, prod(chunk) // 2)
        yield chunk
        depth = cdiv(layer.box[1], cdiv(layer.box[1], CHUNK_DEPTH))
        if layer.kernel[1] > 1 and chunk[1] < depth <= prod(chunk) // layer.box[3] // 2:
            yield (1, depth, *_chunk((1, 1, *layer.box[2:]), prod(chunk) // depth)[2:])


def _chunk(box: ByAxis, most: int) -> ByAxis:
    """Whole inner axes and an even part of the next one, with at most so many positions."""
    axis = next(axis for axis in range(4) if prod(box[axis + 1 :]) <= most)
    parts = cdiv(box[axis], most // prod(box[axis + 1 :]))
    if parts > 1 and prod(box[:axis]) < THREADS:
        parts = round_up(parts, THREADS)
    return (*(1,) * axis, cdiv(box[axis], parts), *box[axis + 1 :])


def _cut(plane: Plane) -> _Cut:
    """The slab and the span that suit this plane."""
    layer = plane.layer
    # Along the depth, the slabs decide the order of a sum, so they may not follow the chunk.
    fitting = STAGE_BYTES // plane.bytes if layer.lanes > 1 else layer.planes
    slabs = cdiv(layer.planes, max(min(fitting, SLAB_STEPS // layer.steps), 1))
    slab, chunks = cdiv(layer.planes, slabs), prod(map(cdiv, layer.box, plane.chunk))
    per_item, per_group, per_channel = _costs(plane, slab)
    unit = layer.outputs if layer.channels >= THREADS * layer.outputs else _HEIGHT
    most_kept, cuts = max(KEPT_BYTES // plane.sum_bytes, 1), []
    for threads, spans in (
        (1, 1),
        (THREADS, 1),
        (THREADS, cdiv(THREADS, chunks)),
        (THREADS, THREADS),
    ):
        span = min(round_up(cdiv(layer.channels, spans), unit), layer.channels)
        if slabs > 1 and min(span, layer.outputs) > most_kept:
            span = round_up(cdiv(span, cdiv(span, most_kept)), _HEIGHT)
        items = chunks * cdiv(layer.channels, span)
        item = per_item + cdiv(span, layer.outputs) * per_group + span * per_channel
        cycles = cdiv(items, threads) * item + THREAD_CYCLES * (threads > 1)
        cuts.append(_Cut(cycles, plane, slab, span, items, threads))
    return min(cuts, key=_cycles)


def _costs(plane: Plane, slab: int) -> tuple[float, float, float]:
    """Roughly a chunk's cycles: for listing its tables, staging a group, and each output channel.

    The figures are fitted to one x86 core, and are only compared with each other.
    """
    layer, width = plane.layer, plane.chunk[plane.along]
    rows, depth = prod(plane.chunk) // width, layer.planes * layer.steps
    listing = 1000 + 10 * (plane.row_segments() + rows) + 200 * prod(plane.runs)

    gathering = 4 if plane.x_step in (1, 2, 4) and layer.sums != Sums.FLOAT64 else 14
    gathering += slab * plane.bytes > 2 * BUNDLE_BYTES
    staging = layer.planes * (30 + plane.segments() * gathering) * max(plane.bytes / STAGE_BYTES, 1)

    step = 0.2 if layer.lanes == 1 else 0.5 if layer.outputs >= 4 else 1
    sum_bytes, slabs = min(layer.outputs, _HEIGHT) * plane.sum_bytes, cdiv(layer.planes, slab)
    vector = depth * step + 2 + (sum_bytes > BUNDLE_BYTES) + 5 * (slabs - 1)
    runs = rows if plane.lengths[plane.along] > width else 1
    return listing, staging, plane.vectors * vector + depth / 4 + 100 * slabs + 2 * runs


def _job(
    layer: Layer, cut: _Cut, item_bytes: int, weight_segments: int, last_weight_segments: int
) -> Job:
    sums, plane, slab = layer.sums, cut.plane, cut.slab
    vectors = plane.vectors
    channel_sums, packed_words = (
        odd_lines(vectors * layer.lanes),
        odd_lines(slab * layer.steps + SEGMENT),
    )
    group_words = max(slab * plane.words, layer.outputs * max(channel_sums, packed_words))
    is_whole = slab == layer.planes
    bundle = BUNDLE_BYTES // (group_words * sums.word_bytes) if is_whole and layer.lanes > 1 else 1
    bundle = max(min(bundle, cdiv(cut.span, layer.outputs)), 1)
    batch = bundle * layer.outputs if bundle > 1 else min(_HEIGHT, layer.outputs)
    terms = layer.inputs * prod(layer.weight_kernel)
    return Job(
        item_bytes=item_bytes,
        x_channel=prod(layer.size[1:]),
        x_ahead=cdiv(AHEAD_SEGMENTS, plane.segments()) * layer.word_channels * prod(layer.size[1:]),
        word_channels=layer.word_channels,
        plane_weights=layer.word_channels * prod(layer.weight_kernel),
        weights_are_words=layer.weights_are_words,
        terms=terms,
        safe_bias=max(2**31 - 1 - terms * 128**2, 0),
        group_inputs=layer.inputs,
        group_outputs=layer.outputs,
        group_planes=layer.planes,
        plane_steps=layer.steps,
        slab=slab,
        bundle=bundle,
        batch=batch,
        kept=batch if is_whole else min(cut.span, layer.outputs),
        channels=layer.channels,
        span=cut.span,
        spans=cdiv(layer.channels, cut.span),
        lanes=layer.lanes,
        weight_segments=weight_segments,
        last_weight_segments=last_weight_segments,
        stage_bytes=bundle * slab * plane.bytes + SEGMENT * sums.word_bytes,
        run_words=plane.run_words,
        plane_words=plane.words,
        packed_words=packed_words,
        channel_sums=channel_sums,
        y_channel=prod(layer.box[1:]),
        y_step=layer.y_pitches[plane.along] if plane.chunk[plane.along] > 1 else 1,
    )


def _scratch_bytes(plane: Plane, job: Job) -> Scratch:
    """Vectors reach up to a segment past the end of each buffer."""
    word_bytes, packed_rows = (
        plane.layer.sums.word_bytes,
        plane.vectors if job.lanes == 1 else job.batch,
    )
    return Scratch(
        masks=8 * cdiv(plane.lengths[plane.along], SEGMENT),
        segments=ENTRY_BYTES * plane.row_segments(),
        vectors=ENTRY_BYTES * plane.vectors,
        runs=ENTRY_BYTES * prod(plane.chunk) // plane.chunk[plane.along],
        stage=job.stage_bytes,
        packed=(packed_rows * job.packed_words + SEGMENT) * word_bytes,
        sums=(job.kept * job.channel_sums + SEGMENT) * word_bytes,
        excess=4 * job.kept,
    )


def _reading(source: InputFormat, known: list[Spacing], step: int, gap: int, size: int) -> Reading:
    spacing = next(each for each in known if each.step in (step, 0) and each.gap in (gap, 0))
    return Reading(source, known.index(spacing), step, gap, max(size - SEGMENT * max(step, 4), 0))
