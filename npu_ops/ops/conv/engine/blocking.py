"""How a box of outputs is cut up for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling, and no
choice here changes a value.
"""

from collections.abc import Iterator
from math import prod
from operator import attrgetter
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, Sums
from npu_ops.ops.conv.engine.layout import FEW_POSITIONS, ByAxis, StagePlane, WordLayer

BUNDLE_BYTES = 16 << 10  # of the stage and of the sums, so that both stay in the L1 cache
STAGE_BYTES = 256 << 10  # with the sums that are kept between slabs, this stays in a 1 MB L2 cache
KEPT_BYTES = 512 << 10
SLAB_STEPS = 1024
CHUNK_POSITIONS = (8192, 4096, 2048, 1024, 512, 256)
CHUNK_DEPTH = 8  # of the chunks that are cut along the height too, to have less halo
SCATTERED_POSITIONS = 48  # batch items whose lines of y stay in the L1 cache together
THREAD_CYCLES = 8_000  # what it costs to share a job
SEARCH_CYCLES = 50_000  # a shorter job could not gain what a search takes
_LATENESS = 0.03  # the share of an item by which one thread ends after the others
_cycles = attrgetter("cycles")


class Blocking(NamedTuple):
    """An item is a chunk of positions by a `span` of channels, in slabs of `slab` planes."""

    plane: StagePlane
    slab: int
    span: int
    items: int
    threads: int
    cycles: float  # a rough estimate


def best_blocking(layer: WordLayer) -> Blocking:
    """Trying every pair would take too long, so what to unfold and the chunk are chosen in turn."""
    tried: dict[tuple[ByAxis, int], Blocking] = {}

    def best_of(chunks: list[ByAxis], levels: list[int]) -> Blocking:
        for key in ((chunk, level) for chunk in chunks for level in levels):
            tried[key] = tried.get(key) or _blocking(StagePlane(layer, *key))
        return min(tried.values(), key=_cycles)

    plain = best_of([next(_chunks(layer))], [0])
    if plain.cycles < SEARCH_CYCLES:
        return plain
    chunks = list(dict.fromkeys(_chunks(layer)))
    levels = [0, *(4 - axis for axis in (3, 2, 1) if layer.kernel[axis] > 1)]
    middling = chunks[len(chunks) // 2]
    best_of([middling], levels)
    unfolded = min(levels, key=lambda level: tried[middling, level].cycles)
    return best_of([best_of(chunks, [0, unfolded]).plane.chunk], levels)


def _chunks(layer: WordLayer) -> Iterator[ByAxis]:
    """Chunks worth trying, from large to small."""
    box, share = layer.box, min(cdiv(prod(layer.box), THREADS), CHUNK_POSITIONS[0])
    sizes = sorted([*CHUNK_POSITIONS, share], reverse=True) if layer.lanes > 1 else [FEW_POSITIONS]
    if prod(box[1:]) == 1 and layer.lanes > 1:
        sizes.append(SCATTERED_POSITIONS)
    depth, budget = cdiv(box[1], cdiv(box[1], CHUNK_DEPTH)), 2 * _plane_budget(layer)
    for most in sizes:
        chunk = _chunk(box, most)
        # The first test only saves laying out a plane that surely fits.
        while prod(chunk) * layer.steps * 8 > budget and StagePlane(layer, chunk, 0).bytes > budget:
            chunk = _chunk(box, prod(chunk) // 2)
        yield chunk
        if layer.kernel[1] > 1 and chunk[1] < depth <= prod(chunk) // box[3] // 2:
            yield (1, depth, *_chunk((1, 1, *box[2:]), prod(chunk) // depth)[2:])


def _plane_budget(layer: WordLayer) -> int:
    """Bytes. A kernel may be so large that a single output's window outgrows the stage."""
    return max(STAGE_BYTES, 16 * layer.steps * layer.sums.word_bytes)


def _chunk(box: ByAxis, most: int) -> ByAxis:
    """Whole inner axes and an even part of the next one, with at most so many positions."""
    axis = next(axis for axis in range(4) if prod(box[axis + 1 :]) <= most)
    parts = cdiv(box[axis], most // prod(box[axis + 1 :]))
    if parts > 1 and prod(box[:axis]) < THREADS:
        parts = round_up(parts, THREADS)
    return (*(1,) * axis, cdiv(box[axis], parts), *box[axis + 1 :])


def _blocking(plane: StagePlane) -> Blocking:
    """The slab and the span that suit this plane."""
    layer = plane.layer
    # Along K, the slabs decide the order of a sum, so they may not follow the chunk.
    fitting = STAGE_BYTES // plane.bytes if layer.lanes > 1 else layer.planes
    slabs = cdiv(layer.planes, max(min(fitting, SLAB_STEPS // layer.steps), 1))
    slab, chunks = cdiv(layer.planes, slabs), prod(map(cdiv, layer.box, plane.chunk))
    per_item, per_group, per_channel = _costs(plane, slab)
    unit = layer.outputs if layer.channels >= THREADS * layer.outputs else BLOCK_CHANNELS
    most_kept, found = max(KEPT_BYTES // plane.sum_bytes, 1), []
    shared = [
        (THREADS, spans) for spans in sorted({1, cdiv(THREADS, chunks), THREADS, 2 * THREADS})
    ]
    for threads, spans in (1, 1), *shared:
        span = min(round_up(cdiv(layer.channels, spans), unit), layer.channels)
        if slabs > 1 and min(span, layer.outputs) > most_kept:
            span = round_up(cdiv(span, cdiv(span, most_kept)), BLOCK_CHANNELS)
        items = chunks * cdiv(layer.channels, span)
        item = per_item + cdiv(span, layer.outputs) * per_group + span * per_channel
        cycles = cdiv(items, threads) * item + (THREAD_CYCLES + _LATENESS * item) * (threads > 1)
        found.append(Blocking(plane, slab, span, items, threads, cycles))
    return min(found, key=_cycles)


def _costs(plane: StagePlane, slab: int) -> tuple[float, float, float]:
    """Roughly a chunk's cycles: for listing its tables, staging a group, and each output channel.

    The figures are fitted to one x86 core, and are only compared with each other.
    """
    layer, width = plane.layer, plane.chunk[plane.along]
    rows, steps = prod(plane.chunk) // width, layer.planes * layer.steps
    listing = 1000 + 10 * (plane.row_segments() + rows) + 200 * prod(plane.runs)

    gathering = 4 if plane.x_step in (1, 2, 4) and layer.sums != Sums.FLOAT64 else 14
    gathering += 6 * (plane.fan > 1)
    gathering += slab * plane.bytes > 2 * BUNDLE_BYTES
    staging = (
        layer.planes
        * (30 + plane.segments() * gathering)
        * max(plane.bytes / _plane_budget(layer), 1)
    )

    step = 0.1 if layer.lanes == 1 else 0.5 if layer.outputs >= 4 else 1
    sum_bytes, slabs = (
        min(layer.outputs, BLOCK_CHANNELS) * plane.sum_bytes,
        cdiv(layer.planes, slab),
    )
    vector = steps * step + 2 + (sum_bytes > BUNDLE_BYTES) + 5 * (slabs - 1)
    runs = rows if plane.lengths[plane.along] > width else 1
    storing = 2 * runs
    if prod(layer.box[1:]) == 1:  # each batch item's output is stored on its own
        storing += plane.chunk[0] * (2 if plane.chunk[0] <= SCATTERED_POSITIONS else 8)
    return listing, staging, plane.vectors * vector + steps / 4 + 100 * slabs + storing
