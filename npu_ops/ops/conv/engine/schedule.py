"""How a box of outputs is cut into jobs for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling, and no
choice here changes a value.
"""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.errors import CaseError
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.formats import (
    AXIS,
    BLOCKS,
    JOB,
    SEGMENT,
    Axis,
    InputFormat,
    Job,
    Spacing,
    Sums,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.layout import ByAxis, Layer, Plane, SlidingWindow, odd_lines

BUNDLE_BYTES = 16 << 10  # of the stage and of the sums, so that both stay in the L1 cache
STAGE_BYTES = 256 << 10  # with the sums that are kept, this stays in a 1 MB L2 cache
KEPT_BYTES = 512 << 10
SLAB_STEPS = 1024
CHUNK_POSITIONS = (4096, 2048, 1024, 512, 256)
LARGEST_STEP = 2**31  # keeps every index within 64 bits
THREAD_CYCLES = 8_000  # what it costs to share a job
_HEIGHT = BLOCKS[0][0]


class Schedule(NamedTuple):
    job: NDArray[Any]
    axes: NDArray[Any]  # four for x, then four for the weights
    taps: NDArray[np.int64]
    order: list[int]  # of x's axes, among batch, depth, height and width
    items: int
    grain: int


class _Cut(NamedTuple):
    """One way to cut the box, with its estimated time."""

    cycles: float
    plane: Plane
    slab: int
    span: int
    lanes: int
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
    _check(x_shape, weight_shape, window, box_shape)
    layer = Layer(x_shape, weight_shape, window, box_shape, sums)
    cut = _best_cut(layer)
    job = _job(layer, cut, source, prod(x_shape), prod(weight_shape))
    axes = [*cut.plane.axes(), Axis(), Axis(), *layer.weight_axes(cut.slab)]
    taps = cut.plane.taps(cut.slab) * sums.word_bytes
    grain = 1 if cut.threads > 1 else cut.items
    return Schedule(
        np.array([job], JOB), np.array(axes, AXIS), taps, cut.plane.order, cut.items, grain
    )


def _check(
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
    """Choose what to unfold on a chunk of middling size, and then the chunk."""
    chunks = list(dict.fromkeys(_chunks(layer)))
    levels = [0, *(4 - axis for axis in (3, 2, 1) if layer.kernel[axis] > 1)]
    middling = chunks.pop(len(chunks) // 2)
    best = min((_cut(Plane(layer, middling, level)) for level in levels), key=_cycles)
    others = (_cut(Plane(layer, chunk, best.plane.unfolded)) for chunk in chunks)
    return min(best, *others, best, key=_cycles)


def _cycles(cut: _Cut) -> float:
    return cut.cycles


def _chunks(layer: Layer) -> Iterator[ByAxis]:
    """Chunks of whole inner axes and an even part of the next one, from large to small."""
    box = layer.box
    sizes = [*CHUNK_POSITIONS, min(cdiv(prod(box), THREADS), CHUNK_POSITIONS[0])]
    for most in sorted(sizes, reverse=True):
        while True:
            axis = next(axis for axis in range(4) if prod(box[axis + 1 :]) <= most)
            parts = cdiv(box[axis], most // prod(box[axis + 1 :]))
            if parts > 1 and prod(box[:axis]) < THREADS:
                parts = round_up(parts, THREADS)
            chunk = (*(1,) * axis, cdiv(box[axis], parts), *box[axis + 1 :])
            if most == 1 or prod(chunk) * layer.steps * 8 <= KEPT_BYTES:
                break
            if Plane(layer, chunk, 0).words * layer.sums.word_bytes <= KEPT_BYTES:
                break
            most //= 2
        yield chunk


def _cut(plane: Plane) -> _Cut:
    """The slab and the span for this plane. The cycles are rough, and only compared."""
    layer, sums = plane.layer, plane.layer.sums
    plane_bytes, depth = plane.words * sums.word_bytes, layer.planes * layer.steps
    most = max(min(STAGE_BYTES // plane_bytes, SLAB_STEPS // layer.steps), 1)
    slabs = cdiv(layer.planes, most)
    slab, positions = cdiv(layer.planes, slabs), prod(plane.chunk)
    lanes, vectors = sums.lanes, plane.vectors(sums.lanes)
    multiplying = vectors * depth * (0.5 if layer.outputs >= 4 else 0.8)
    if (
        sums == Sums.INT32
        and (by_dots := positions * (2 * depth / lanes + 8 + depth / layer.outputs)) < multiplying
    ):
        lanes, multiplying = 1, by_dots
    spills = slab * plane_bytes > 1.5 * BUNDLE_BYTES
    gathering = (2.5 + spills if plane.x_step <= 4 else 10) + 10 * (sums == Sums.FLOAT64)
    staging = layer.planes * plane.segments() * gathering * (1 if plane_bytes <= KEPT_BYTES else 99)
    rows = positions // plane.chunk[plane.along]
    has_gaps = plane.lengths[plane.along] > plane.chunk[plane.along]
    sum_bytes = vectors * sums.lanes * sums.word_bytes
    finishing = positions / SEGMENT * (2 + (min(layer.outputs, _HEIGHT) * sum_bytes > BUNDLE_BYTES))
    channel = multiplying + depth / 6 + 40 * slabs + finishing + 3 * rows * has_gaps
    listing = 1000 + 10 * (plane.row_segments() + rows) + 200 * prod(plane.runs)
    chunks, cuts = prod(map(cdiv, layer.box, plane.chunk)), []
    unit = layer.outputs if layer.channels >= THREADS * layer.outputs else _HEIGHT
    for threads, spans in {
        (1, 1),
        (THREADS, 1),
        (THREADS, cdiv(THREADS, chunks)),
        (THREADS, THREADS),
    }:
        span = min(round_up(cdiv(layer.channels, spans), unit), layer.channels)
        if slabs > 1 and min(span, layer.outputs) * sum_bytes > KEPT_BYTES:
            span = round_up(
                cdiv(layer.channels, spans * cdiv(span * sum_bytes, KEPT_BYTES)), _HEIGHT
            )
        items = chunks * cdiv(layer.channels, span)
        item = listing + cdiv(span, layer.outputs) * staging + span * channel
        cycles = cdiv(items, threads) * item + THREAD_CYCLES * (threads > 1)
        cuts.append(_Cut(cycles, plane, slab, span, lanes, items, threads))
    return min(cuts, key=_cycles)


def _job(layer: Layer, cut: _Cut, source: InputFormat, x_size: int, weight_size: int) -> Job:
    sums, plane, slab = layer.sums, cut.plane, cut.slab
    vectors, x_channel = plane.vectors(cut.lanes), prod(layer.size[1:])
    channel_sums, packed_words = odd_lines(vectors * cut.lanes), odd_lines(slab * layer.steps)
    group_words = max(slab * plane.words, layer.outputs * max(channel_sums, packed_words))
    is_whole = slab == layer.planes
    bundle = BUNDLE_BYTES // (group_words * sums.word_bytes) if is_whole and cut.lanes > 1 else 1
    bundle = max(min(bundle, cdiv(cut.span, layer.outputs)), 1)
    batch = bundle * layer.outputs if bundle > 1 else min(_HEIGHT, layer.outputs)
    outer, along = layer.weight_axes(slab)
    x_gap = layer.gaps[3] or 1 if layer.packs_taps else x_channel
    weight_gap = along.gap or outer.pitch
    terms = layer.inputs * prod(layer.weight_kernel)
    return Job(
        source=source,
        x_spacing=_spacing(input_spacings(sums), plane.x_step, x_gap),
        x_step=plane.x_step,
        x_gap=x_gap,
        x_channel=x_channel,
        x_safe=max(x_size - SEGMENT * max(plane.x_step, 4), 0),
        word_channels=layer.word_channels,
        weight_spacing=_spacing(weight_spacings(sums), along.step, weight_gap),
        weight_gap=weight_gap,
        weight_safe=weight_size - SEGMENT * 4,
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
        lanes=cut.lanes,
        vectors=vectors,
        rows=prod(plane.chunk) // plane.chunk[plane.along],
        x_segments=plane.row_segments(),
        weight_segments=outer.length * cdiv(along.length, SEGMENT),
        masks=cdiv(max(plane.lengths[plane.along], along.length), SEGMENT) + 4,
        run_words=plane.run_words,
        plane_words=plane.words,
        packed_words=packed_words,
        channel_sums=channel_sums,
        y_channel=prod(layer.box[1:]),
        y_step=layer.y_pitches[plane.along] if plane.chunk[plane.along] > 1 else 1,
    )


def _spacing(known: list[Spacing], step: int, gap: int) -> int:
    return next(
        i for i, each in enumerate(known) if each.step in (step, 0) and each.gap in (gap, 0)
    )
