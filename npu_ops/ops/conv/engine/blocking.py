"""How a box of outputs is cut up for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling, and no
choice here changes a value.
"""

from collections.abc import Iterable, Iterator
from math import prod
from operator import attrgetter
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, Sums
from npu_ops.ops.conv.engine.layout import FEW_POSITIONS, ByAxis, StagePlane, WordLayer

NEAR_BYTES = 16 << 10  # a stage and sums of this size stay in the L1 cache together
STAGE_BYTES = 256 << 10  # with the sums that are kept between slabs, this stays in a 1 MB L2 cache
KEPT_BYTES = 512 << 10
IN_PLACE_BYTES = 64 << 10  # of a slab for one channel; the CPU prefetches few planes at once
SLAB_STEPS = 1024
LEAST_POSITIONS, MOST_POSITIONS = 256, 4096  # of a chunk
SMALL_POSITIONS = 1024  # whose sums of a block of channels stay in the L1 cache
CHUNK_DEPTH = 8  # of the chunks that are cut along the height too, to have less halo
SCATTERED_POSITIONS = 48  # batch items whose lines of y stay in the L1 cache together
THREAD_CYCLES = 8_000  # what it costs to share a job
_LATENESS = 0.03  # the share of an item by which one thread ends after the others
by_cycles = attrgetter("split.cycles")


class Split(NamedTuple):
    """A job as items, each a chunk of positions by a `span` of channels."""

    cycles: float  # a rough estimate
    threads: int  # one, or all
    span: int
    items: int


class Blocking(NamedTuple):
    plane: StagePlane
    slab: int  # planes that are staged at once
    split: Split


def plain_blocking(layer: WordLayer) -> Blocking:
    """A large chunk with nothing unfolded. Threads share groups or a few positions' channels."""
    positions = prod(layer.box)
    if positions > 2 * LEAST_POSITIONS and layer.channels < THREADS * layer.outputs:
        positions = cdiv(positions, THREADS)
    most = min(positions, MOST_POSITIONS) if layer.lanes > 1 else FEW_POSITIONS
    if layer.can_stay_in_place and (item := prod(layer.box[1:])) >= LEAST_POSITIONS // 2:
        most = min(most, item, SMALL_POSITIONS)
    return _blocking(_fitting_plane(layer, most))


def best_blocking(plain: Blocking) -> Blocking:
    """A try takes as long as a small job, so the chunk and what to unfold are chosen in turn."""
    layer, first = plain.plane.layer, plain.plane
    best = min([plain, *map(_blocking, _smaller_planes(first))], key=by_cycles)
    plane = best.plane
    for level in [4 - axis for axis in (3, 2, 1) if layer.kernel[axis] > 1]:
        gaps = 1 - cdiv(prod(plane.chunk), layer.lanes) / plane.vectors
        if gaps < 0.03 or gaps * layer.outputs * layer.steps < layer.kernel[3]:
            break  # unfolding only closes the gaps between rows
        plane = StagePlane(layer, plane.chunk, level)
        best = min(best, _blocking(plane), key=by_cycles)
    return best


def _fitting_plane(layer: WordLayer, positions: int) -> StagePlane:
    plane = StagePlane(layer, chunk_of(layer.box, positions), 0)
    while plane.bytes > 2 * _plane_budget(layer):
        plane = StagePlane(layer, chunk_of(layer.box, prod(plane.chunk) // 2), 0)
    return plane


def _smaller_planes(first: StagePlane) -> Iterator[StagePlane]:
    """The other chunks that are worth trying."""
    layer, box, positions = first.layer, first.layer.box, prod(first.chunk)
    if layer.lanes == 1:
        return
    sizes = []
    if positions == prod(box) > THREADS * SCATTERED_POSITIONS:
        sizes.append(cdiv(positions, THREADS))
    if prod(box[1:]) == 1 and positions > SCATTERED_POSITIONS:
        sizes.append(SCATTERED_POSITIONS)
    whole = positions * STAGE_BYTES * 7 // 8 // (layer.planes * first.bytes)  # about one slab
    if (size := max(whole, LEAST_POSITIONS)) < positions:
        sizes.append(size)
    elif layer.outputs > 1 and positions > 2 * SMALL_POSITIONS:
        sizes.append(SMALL_POSITIONS)
    for size in sizes:
        yield _fitting_plane(layer, size)
    depth = cdiv(box[1], cdiv(box[1], CHUNK_DEPTH))
    for size in {positions, min(positions, SMALL_POSITIONS)} if layer.kernel[1] > 1 else ():
        if chunk_of(box, size)[1] < depth <= size // box[3] // 2:
            yield StagePlane(layer, (1, depth, *chunk_of((1, 1, *box[2:]), size // depth)[2:]), 0)


def _plane_budget(layer: WordLayer) -> int:
    """Bytes. A kernel may be so large that a single output's window outgrows the stage."""
    return max(STAGE_BYTES, 16 * layer.steps * layer.sums.word_bytes)


def chunk_of(box: ByAxis, most: int, parts: int = THREADS) -> ByAxis:
    """Whole inner axes and an even part of the next one, with at most so many positions.

    If the box is cut, and gives too few chunks otherwise, their number is a multiple of `parts`.
    """
    axis = next(axis for axis in range(4) if prod(box[axis + 1 :]) <= most)
    cuts = cdiv(box[axis], most // prod(box[axis + 1 :]))
    if cuts > 1 and prod(box[:axis]) < parts:
        cuts = round_up(cuts, parts)
    return (*(1,) * axis, cdiv(box[axis], cuts), *box[axis + 1 :])


def best_split(
    layer: WordLayer, chunk: ByAxis, spans: Iterable[int], costs: tuple[float, float, float]
) -> Split:
    """`costs` are an item's cycles: for listing its tables, staging a group, and each channel."""
    (listing, staging, channel), chunks, found = costs, prod(map(cdiv, layer.box, chunk)), []
    for span in spans:
        items = chunks * cdiv(layer.channels, span)
        item = listing + cdiv(span, layer.outputs) * staging + span * channel
        shared = (cdiv(items, THREADS) + _LATENESS) * item + THREAD_CYCLES
        found += [(items * item, 1, span, items), (shared, THREADS, span, items)]
    return Split(*min(found))


def least_cycles(plane: StagePlane) -> float:
    """Of the multiplying alone."""
    layer = plane.layer
    steps = prod(layer.box) / layer.lanes * layer.channels * layer.planes * layer.steps
    return steps * _step(plane) / THREADS


def _blocking(plane: StagePlane) -> Blocking:
    """The slab and the span that suit this plane."""
    layer = plane.layer
    # Along K, the slabs decide the order of a sum, so they may not follow the chunk.
    fitting = STAGE_BYTES // plane.bytes if layer.lanes > 1 else layer.planes
    if plane.is_in_place:
        fitting = IN_PLACE_BYTES * min(layer.outputs, 2) // plane.bytes
    slabs = cdiv(layer.planes, max(min(fitting, SLAB_STEPS // layer.steps), 1))
    slab, chunks = cdiv(layer.planes, slabs), prod(map(cdiv, layer.box, plane.chunk))
    unit = layer.outputs if layer.channels >= THREADS * layer.outputs else BLOCK_CHANNELS
    most_kept, found = max(KEPT_BYTES // plane.sum_bytes, 1), set()
    for spans in {1, cdiv(THREADS, chunks), THREADS, 2 * THREADS} if chunks < 8 * THREADS else (1,):
        span = min(round_up(cdiv(layer.channels, spans), unit), layer.channels)
        if slabs > 1 and min(span, layer.outputs) > most_kept:
            span = round_up(cdiv(span, cdiv(span, most_kept)), BLOCK_CHANNELS)
        found.add(span)
    return Blocking(plane, slab, best_split(layer, plane.chunk, found, _costs(plane, slab)))


def _step(plane: StagePlane) -> float:
    """The cycles of one multiply-add."""
    layer = plane.layer
    step = 0.1 if layer.lanes == 1 else 0.5 if layer.outputs >= 4 else 1.25
    if layer.sums != Sums.INT32:  # a block leaves out the outer axes' border, unless it is astride
        for axis in range(1, plane.along):
            step *= min(layer.inside[axis] + 2 * layer.lanes / prod(layer.box[axis:]), 1)
    return step


def _costs(plane: StagePlane, slab: int) -> tuple[float, float, float]:
    """For `best_split`. They are fitted to one x86 core, and only compared with each other."""
    layer, width = plane.layer, plane.chunk[plane.along]
    rows, steps = prod(plane.chunk) // width, layer.planes * layer.steps
    listing = 1000 + 10 * (plane.row_segments() + rows) + 200 * prod(plane.runs)

    gathering = 4 if plane.x_step in (1, 2, 4) and layer.sums != Sums.FLOAT64 else 14
    gathering += 6 * (plane.fan > 1) - 2 * plane.is_in_place
    gathering += slab * plane.bytes > 2 * NEAR_BYTES
    crowding = max(plane.bytes / _plane_budget(layer), 1)
    staging = layer.planes * (30 + plane.segments() * gathering) * crowding

    sum_bytes = min(layer.outputs, BLOCK_CHANNELS) * plane.sum_bytes
    slabs = cdiv(layer.planes, slab)
    vector = steps * _step(plane) + 2 + (sum_bytes > NEAR_BYTES) + 5 * (slabs - 1)
    runs = rows if plane.lengths[plane.along] > width else 1
    storing = 2 * runs
    if prod(layer.box[1:]) == 1:  # each batch item's output is stored on its own
        storing += plane.chunk[0] * (2 if plane.chunk[0] <= SCATTERED_POSITIONS else 8)
    return listing, staging, plane.vectors * vector + steps / 4 + 100 * slabs + storing
