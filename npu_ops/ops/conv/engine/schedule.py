"""How a box of outputs is cut into jobs for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.errors import CaseError
from npu_ops.cpu.threads import THREADS
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, INTEGER_PACK, TILE, InputFormat, Sums

STAGE_BYTES = 192 << 10  # with the panel and the weights in use, this stays in a 1 MB L2 cache
PANEL_BYTES = 128 << 10
BUNDLE_ELEMENTS = 8192  # their results stay in L1, yet are not read back while still being stored
LARGEST_STAGE_BYTES = 8 << 20
CHUNK_POSITIONS = (256, 16384)  # fewer waste lanes and reread weights; more outgrow the tables
LARGEST_STEP = 2**31  # keeps every index within 64 bits
THREAD_CYCLES = 20_000  # less is not worth handing to another thread


class SlidingWindow(NamedTuple):
    """How the kernel moves over the input; each list has an entry for each spatial axis."""

    stride: tuple[int, ...]
    before: tuple[int, ...]  # padding in front; whatever else lies outside the input is border too
    dilation: tuple[int, ...]
    groups: int = 1


class _Axis(NamedTuple):
    """One axis of the stage: `runs` runs of `length` elements, each `step` apart in the input.

    Run r starts at tap r. Tap t reads run `t % runs`, `t // runs * shift` elements further on. So
    stride 2 makes a run of even and a run of odd elements, and taps that share nothing get
    a run each.
    """

    runs: int
    length: int
    step: int
    shift: int


_ByAxis = tuple[int, ...]  # batch, depth, height, width


class _Job(NamedTuple):
    """What the kernel is told. It gets this as a numpy record, which is quicker to pass."""

    source: int
    sum_bytes: int
    staged_bytes: int
    group_inputs: int
    group_outputs: int
    bundle: int  # groups that are staged together; above 1 only where each has one channel
    depth: int  # steps of K; a step of int8 holds several products
    slab: int  # steps that the panel holds at once
    weight_row: int  # bytes
    channels: int  # in the box
    span: int  # channels in one item
    chunks: int
    items: int  # chunks of positions times spans of channels
    x_size: int  # this and the next nine count elements
    x_item: int
    x_channel: int
    y_item: int
    y_channel: int
    y_row: int
    stage_channel: int
    stage_item: int
    stage_plane: int
    stage_row: int
    safe_bias: int
    step: int  # along the width
    box: _ByAxis
    chunk: _ByAxis
    size: _ByAxis
    stride: _ByAxis
    before: _ByAxis
    dilation: _ByAxis
    runs: _ByAxis
    length: _ByAxis
    steps: _ByAxis


_RECORD = np.dtype(
    [(name, np.int64, () if kind is int else 4) for name, kind in _Job.__annotations__.items()]
)


@dataclass(frozen=True)
class Schedule:
    job: NDArray[Any]
    taps: NDArray[np.int64]  # for each k, the byte of the stage that the first output reads
    weight_row: int  # bytes
    items: int
    grain: int  # items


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
    kernel, stride, dilation = map(_by_axis, (weight_shape[2:], window.stride, window.dilation))
    box, size = (_by_axis(shape[2:], shape[0]) for shape in (box_shape, x_shape))
    inputs, outputs, channels = weight_shape[1], weight_shape[0] // window.groups, box_shape[1]
    staged_bytes, sum_bytes = 1 if sums == Sums.INT32 else 4, 8 if sums == Sums.FLOAT64 else 4
    depth = cdiv(inputs * prod(kernel), INTEGER_PACK if sums == Sums.INT32 else 1)

    def axes_for(chunk: _ByAxis) -> list[_Axis]:
        return [_axis(*figures) for figures in zip(chunk, kernel, stride, dilation, strict=True)]

    def staged(chunk: _ByAxis) -> int:
        return prod(axis.runs * axis.length for axis in axes_for(chunk))

    multiplying = prod(box) * channels * (depth * sum_bytes / 128 + 0.4)
    unfolding = cdiv(channels, outputs) * inputs * prod(kernel) * (prod(box[:3]) + prod(box) / 16)
    threads = max(1, min(THREADS, int((multiplying + unfolding) // THREAD_CYCLES)))
    span = _span(channels, outputs, prod(box), threads)
    spans = cdiv(channels, span)
    chunk = _chunk(box, lambda chunk: staged(chunk) * inputs * staged_bytes, cdiv(threads, spans))
    axes, chunks = axes_for(chunk), prod(map(cdiv, box, chunk))
    runs, length, steps, _ = zip(*axes, strict=True)
    bundle = max(BUNDLE_ELEMENTS // (inputs * staged(chunk) + TILE), 1) if outputs == 1 else 1
    pitches = [prod(axis.runs * axis.length for axis in axes[first:]) for first in (1, 2)]
    terms, pack = inputs * prod(kernel), INTEGER_PACK if sums == Sums.INT32 else 1
    taps = _taps(inputs, kernel, axes) * staged_bytes
    weight_row = (terms if outputs == 1 else depth * pack) * (
        1 if sums == Sums.FLOAT64 else 4 // pack
    )
    if outputs == 1 and pack > 1:
        depth, taps = _neighbours(taps[:terms].reshape(-1, kernel[3]), pack)
    job = _Job(
        source=source, sum_bytes=sum_bytes, staged_bytes=staged_bytes,
        group_inputs=inputs, group_outputs=outputs, bundle=bundle,
        depth=depth, slab=round_up(cdiv(depth, cdiv(depth * TILE * sum_bytes, PANEL_BYTES)), 4),
        weight_row=weight_row, safe_bias=max(2**31 - 1 - terms * 128**2, 0), y_row=box[3],
        stage_item=pitches[0], stage_plane=pitches[1], stage_row=length[3],
        channels=channels, span=span, chunks=chunks, items=spans * chunks,
        x_size=prod(x_shape), x_item=prod(x_shape[1:]), x_channel=prod(size[1:]),
        y_item=prod(box_shape[1:]), y_channel=prod(box[1:]), stage_channel=staged(chunk),
        step=steps[3], box=box, chunk=chunk, size=size, stride=stride, dilation=dilation,
        before=(*(0,) * (4 - len(window.before)), *window.before),
        runs=runs, length=length, steps=steps,
    )  # fmt: skip
    return Schedule(
        np.array([job], _RECORD), taps, weight_row, job.items, 1 if threads > 1 else job.items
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


def _by_axis(spatial: tuple[int, ...], batch: int = 1) -> _ByAxis:
    return (batch, *(1,) * (3 - len(spatial)), *spatial)


def _axis(outputs: int, kernel: int, stride: int, dilation: int) -> _Axis:
    step = stride if outputs > 1 else dilation
    common = gcd(step, dilation)
    shift = dilation // common
    runs = kernel if shift > outputs else min(kernel, step // common)
    return _Axis(runs, outputs + (kernel - 1) // runs * shift, step, shift)


def _span(channels: int, group_outputs: int, positions: int, threads: int) -> int:
    """Channels in one item. Threads that share a group's channels each unfold its input."""
    groups = cdiv(channels, group_outputs)
    if threads > 1 and (groups % threads == 0 or groups >= 4 * threads):
        return cdiv(groups, 2 * threads) * group_outputs
    if threads == 1 or positions >= min(channels, 2 * TILE * threads):
        return channels
    return round_up(cdiv(channels, threads), BLOCK_CHANNELS)


def _chunk(box: _ByAxis, stage_bytes: Callable[[_ByAxis], int], threads: int) -> _ByAxis:
    """The positions staged at once: whole inner axes, and a part of the next one."""
    most = min(CHUNK_POSITIONS[1], 1.25 * cdiv(prod(box), threads))

    def fits(chunk: _ByAxis) -> bool:
        budget = LARGEST_STAGE_BYTES if prod(chunk) <= CHUNK_POSITIONS[0] else STAGE_BYTES
        return prod(chunk) <= most and stage_bytes(chunk) <= budget

    def cut(axis: int, size: int) -> _ByAxis:
        return (*(1,) * axis, size, *box[axis + 1 :])

    axis = next((axis for axis in range(3) if fits(cut(axis, 1))), 3)
    sizes = range(2, box[axis] + 1)
    largest = 1 + bisect_left(sizes, True, key=lambda size: not fits(cut(axis, size)))

    def cost(size: int) -> int:
        rounds = cdiv(prod(box[:axis]) * cdiv(box[axis], size), threads)
        return rounds * (round_up(prod(cut(axis, size)), 16) + 16)

    fewest = cdiv(box[axis], largest)
    return cut(axis, min((cdiv(box[axis], count) for count in range(fewest, fewest + 4)), key=cost))


def _taps(inputs: int, kernel: tuple[int, ...], axes: list[_Axis]) -> NDArray[np.int64]:
    """The stage's axes are each axis's runs and then its elements, but the width's runs come before
    the height's elements. So a tap's rows lie next to each other."""
    *outer, height, width = axes
    plane = height.length * width.length
    pitches = [(plane * width.runs, width.length), (plane, 1)]
    size = plane * width.runs * height.runs
    for axis in reversed(outer):
        pitches.insert(0, (size * axis.length, size))
        size *= axis.runs * axis.length
    offsets = np.arange(inputs) * size
    for taps, axis, (run_pitch, pitch) in zip(kernel, axes, pitches, strict=True):
        later, run = np.divmod(np.arange(taps), axis.runs)
        offsets = np.add.outer(offsets, run * run_pitch + later * axis.shift * pitch).ravel()
    # Rows are unfolded four at a time; those past the end meet zero weights or none.
    return np.concatenate([offsets, np.zeros(8, np.int64)])


def _neighbours(taps: NDArray[np.int64], pack: int) -> tuple[int, NDArray[np.int64]]:
    """Steps that each read `pack` neighbouring bytes: their number, and a table of where each
    starts, followed by each k's slot among them. `taps` has a row for each row of the kernel."""
    starts: list[int] = []
    slots = {}
    for offset in sorted(row := (taps[0] - taps[0, 0]).tolist()):
        if not starts or offset >= starts[-1] + pack:
            starts.append(offset)
        slots[offset] = (len(starts) - 1) * pack + offset - starts[-1]
    firsts = np.arange(len(taps)) * len(starts) * pack
    table = np.add.outer(taps[:, 0], starts), np.add.outer(firsts, [slots[at] for at in row])
    return table[0].size, np.concatenate(table, axis=None)
