"""How the channelwise loops cut up a box of outputs, and about how long they take.

The cycles are fitted to one x86 core, as are those of the other loops that they are compared with.
"""

from math import prod
from typing import NamedTuple

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.blocking import KEPT_BYTES, Split, best_split, by_cycles, chunk_of
from npu_ops.ops.conv.engine.formats import HEIGHT, STRIPS, Sums
from npu_ops.ops.conv.engine.layout import ByAxis, WordLayer

MOST_POSITIONS = 1600  # of a chunk
LEAST_POSITIONS = 100  # a depthwise chunk takes several batch items until it has about so many
MOST_PIXELS, MOST_STAGED = 32768, 8192  # of the stage: with its border, and without
MOST_TAPS = 1024  # so many products of int8 add up to at most 2^24
MOST_INSIDE = 0.97  # a dense layer with more of its taps inside x has nothing to gain
_TRANSPOSING = 3.7  # cycles for each line of a square


class PixelBlocking(NamedTuple):
    layer: WordLayer
    chunk: ByAxis
    lengths: ByAxis  # of the stage
    strip: int
    split: Split


def pixel_blocking(layer: WordLayer) -> PixelBlocking | None:
    """None if these loops cannot serve the layer, or have nothing to gain on it."""
    has_pairs = layer.sums == Sums.BFLOAT_PAIRS and not layer.packs_taps and layer.inputs % 2 == 0
    serves = layer.is_depthwise or layer.sums.pack == 1 or has_pairs
    if not serves or layer.lanes == 1 or layer.taps > MOST_TAPS:
        return None
    inside, most = prod(layer.inside), MOST_POSITIONS
    if layer.is_depthwise:
        most = min(max(prod(layer.box[1:]), LEAST_POSITIONS), most)
    elif inside > MOST_INSIDE:
        return None
    chunk = chunk_of(layer.box, most, parts=1)
    while not _fits(layer, _lengths(layer, chunk)):
        if prod(chunk) < LEAST_POSITIONS:
            return None
        chunk = chunk_of(layer.box, prod(chunk) // 2, parts=1)
    if layer.is_depthwise:
        return _depthwise(layer, chunk, inside)
    shared = chunk_of(layer.box, min(prod(chunk), cdiv(prod(layer.box), THREADS)))
    return min([_dense(layer, each, inside) for each in {chunk, shared}], key=by_cycles)


def _lengths(layer: WordLayer, chunk: ByAxis) -> ByAxis:
    axes = zip(chunk, layer.stride, layer.weight_kernel, layer.weight_dilation, strict=True)
    return tuple([(n - 1) * stride + (taps - 1) * gap + 1 for n, stride, taps, gap in axes])


def _fits(layer: WordLayer, lengths: ByAxis) -> bool:
    return prod(lengths) <= MOST_PIXELS and prod(map(min, lengths, layer.size)) <= MOST_STAGED


def _depthwise(layer: WordLayer, chunk: ByAxis, inside: float) -> PixelBlocking:
    lanes, lengths, strip = layer.sums.floats.lanes, _lengths(layer, chunk), 1
    if layer.stride[3] == layer.weight_dilation[3] == 1 < layer.weight_kernel[3]:
        fitting = [length for length in STRIPS if length <= chunk[3]]
        strip = min(fitting, key=lambda length: round_up(chunk[3], length) * (1 + 0.4 / length))
    listing, staging, finishing = _costs(layer, chunk, lengths, strip)
    position = layer.taps * inside * (0.5 + 0.2 / strip) + 1.5
    multiplying = prod(chunk[:3]) * round_up(chunk[3], strip) * position
    packing, spans = _TRANSPOSING * round_up(layer.taps, lanes), cdiv(layer.channels, lanes)
    costs = listing / spans, 0, (staging + packing + multiplying + finishing) / lanes
    return PixelBlocking(layer, chunk, lengths, strip, best_split(layer, chunk, [lanes], costs))


def _dense(layer: WordLayer, chunk: ByAxis, inside: float) -> PixelBlocking:
    lanes, lengths, positions = layer.lanes, _lengths(layer, chunk), prod(chunk)
    listing, staging, finishing = _costs(layer, chunk, lengths, 1)
    steps, slabs = layer.terms * inside / layer.sums.pack, cdiv(layer.inputs, lanes)
    position = steps * (0.5 if layer.outputs > lanes else 0.9) + 2 * slabs
    # Many weights come from beyond the caches.
    pixel = 1.7 * _TRANSPOSING * layer.terms + round_up(positions, HEIGHT) * position + finishing
    fewest = cdiv(layer.channels, max(KEPT_BYTES // (positions * layer.sums.word_bytes), lanes))
    spans = {cdiv(layer.channels, count) for count in (fewest, round_up(fewest, THREADS))}
    spans = {round_up(span, layer.outputs if span >= layer.outputs else lanes) for span in spans}
    used = min(layer.outputs, layer.channels)
    costs = listing, slabs * staging, pixel * cdiv(used, lanes) / used
    return PixelBlocking(layer, chunk, lengths, 1, best_split(layer, chunk, spans, costs))


def _costs(layer: WordLayer, chunk: ByAxis, lengths: ByAxis, strip: int) -> tuple[float, ...]:
    """A chunk's cycles: for listing its tables, staging a pixel of channels, and finishing one."""
    inside, positions = list(map(min, lengths, layer.size)), prod(chunk)
    lanes = layer.sums.floats.lanes
    joined = 3 if inside[3] < layer.size[3] else 2 if inside[2] < layer.size[2] else 1
    return (
        2000 + 3 * prod(inside) + 10 * positions / strip + prod(lengths),
        _TRANSPOSING * prod(inside[:joined]) * round_up(prod(inside[joined:]), lanes),
        (19 + 4 * chunk[0]) * lanes + 5.5 * round_up(positions, lanes),
    )
