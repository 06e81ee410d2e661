"""How a box of outputs is cut into jobs for the CPU's caches and threads.

This is about the host that computes the values. It has nothing to do with the NPU's tiling.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.jit import THREADS
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, INTEGER_PACK, TILE, Source, Sums

STAGE_BYTES = 192 << 10  # with the panel and the weights in use, this stays in a 1 MB L2 cache
PANEL_BYTES = 128 << 10
LARGEST_STAGE_BYTES = 8 << 20
CHUNK_POSITIONS = (256, 16384)  # fewer waste lanes and reread weights; more outgrow the tables
THREAD_CYCLES = 150_000  # what a thread must be given to be worth waking


class Window(NamedTuple):
    """How the kernel moves over the input; each list has an entry for each spatial axis."""

    stride: tuple[int, ...]
    before: tuple[int, ...]  # padding in front; whatever else lies outside the input is border too
    dilation: tuple[int, ...]
    groups: int = 1


class _Axis(NamedTuple):
    """One axis of the stage: `runs` runs of `length` elements, each `step` apart in the input.

    Run r starts at tap r. Tap t reads run `t % runs`, `t // runs * shift` elements further on. So
    stride 2 makes a run of even and a run of odd elements, and taps that share nothing get a run each.
    """

    runs: int
    length: int
    step: int
    shift: int


_SCALARS = (
    *("source", "sums", "group_inputs", "group_outputs", "span", "chunks", "step"),
    *("x_channel", "x_size", "y_channel", "stage_channel", "stage_bytes", "staged_bytes"),
    *("depth", "slab", "pack", "weight_row", "weight_step", "sum_bytes", "most_rows", "padded"),
    *("x_item", "y_item", "channels"),
)
_BY_AXIS = ("box", "chunk", "size", "stride", "before", "dilation", "runs", "length", "steps")
JOB = np.dtype([*((name, np.int64) for name in _SCALARS), *((n, np.int64, 4) for n in _BY_AXIS)])


@dataclass(frozen=True)
class Schedule:
    job: NDArray[Any]  # one JOB record; its four axes are batch, depth, height and width
    taps: NDArray[np.int64]  # for each k, the byte of the stage that the first output reads
    items: int  # chunks of positions times spans of channels
    threads: int


@lru_cache(maxsize=256)
def schedule(
    x_shape: tuple[int, ...],
    weight_shape: tuple[int, ...],
    window: Window,
    box_shape: tuple[int, ...],
    source: Source,
    sums: Sums,
) -> Schedule:
    """The jobs for any box of this shape."""
    ones = (1,) * (6 - len(x_shape))
    kernel, stride, dilation = (ones + axes for axes in (weight_shape[2:], *window[0:3:2]))
    box, channels = (box_shape[0], *ones[1:], *box_shape[2:]), box_shape[1]
    size, before = (x_shape[0], *ones[1:], *x_shape[2:]), (0,) * len(ones) + window.before
    inputs, outputs = weight_shape[1], weight_shape[0] // window.groups
    staged_bytes, sum_bytes = 1 if sums == Sums.INT32 else 4, 8 if sums == Sums.FLOAT64 else 4
    pack = INTEGER_PACK if sums == Sums.INT32 else 1
    depth = -(-inputs * prod(kernel) // pack)

    step_cycles = sum_bytes * (2 + 12 / min(outputs, channels)) / 256
    cycles = prod(box) * channels * (depth * step_cycles + 0.3)
    threads = max(1, min(THREADS, int(cycles // THREAD_CYCLES)))
    span = _span(channels, outputs, prod(box), threads)
    spans = -(-channels // span)

    def axes_for(chunk: tuple[int, ...]) -> list[_Axis]:
        return [_axis(*figures) for figures in zip(chunk, kernel, stride, dilation, strict=True)]

    def stage_bytes(chunk: tuple[int, ...]) -> int:
        return inputs * staged_bytes * prod(axis.runs * axis.length for axis in axes_for(chunk))

    chunk = _chunk(box, stage_bytes, -(-threads // spans))
    axes, chunks = axes_for(chunk), prod(-(-n // c) for n, c in zip(box, chunk, strict=True))
    slabs = -(-depth * TILE * sum_bytes // PANEL_BYTES)
    weight_step = 1 if sums == Sums.FLOAT64 else 4
    fields = {
        **{"source": source, "sums": sums, "group_inputs": inputs, "group_outputs": outputs},
        **{"span": span, "chunks": chunks, "step": axes[3].step, "x_size": prod(x_shape)},
        **{"x_channel": prod(x_shape[2:]), "y_channel": prod(box[1:]), "sum_bytes": sum_bytes},
        **{"stage_channel": stage_bytes(chunk) // (inputs * staged_bytes), "pack": pack},
        **{"stage_bytes": stage_bytes(chunk), "staged_bytes": staged_bytes, "depth": depth},
        **{"slab": -(-depth // (4 * slabs)) * 4, "weight_step": weight_step},
        **{"weight_row": depth * weight_step, "padded": 1},
        "most_rows": prod(axis.runs * axis.length for axis in axes) // axes[3].length,
        **{"box": box, "chunk": chunk, "size": size, "stride": stride, "before": before},
        **dict(zip(("runs", "length", "steps"), zip(*axes, strict=True), strict=False)),
        "dilation": dilation,
        **{"x_item": prod(x_shape[1:]), "y_item": prod(box_shape[1:]), "channels": channels},
    }
    job = np.array([tuple(fields[name] for name in (*_SCALARS, *_BY_AXIS))], JOB)
    return Schedule(job, _taps(inputs, kernel, axes) * staged_bytes, spans * chunks, threads)


def _axis(outputs: int, kernel: int, stride: int, dilation: int) -> _Axis:
    step = stride if outputs > 1 else dilation
    common = gcd(step, dilation)
    shift = dilation // common
    runs = kernel if shift > outputs else min(kernel, step // common)
    return _Axis(runs, outputs + (kernel - 1) // runs * shift, step, shift)


def _span(channels: int, group_outputs: int, positions: int, threads: int) -> int:
    """Channels in one job. Threads that share a group's channels each unfold its input."""
    groups = -(-channels // group_outputs)
    if groups % threads == 0 or groups >= 8 * threads:
        return -(-groups // threads) * group_outputs
    if channels < positions:
        return channels
    return -(-channels // (threads * BLOCK_CHANNELS)) * BLOCK_CHANNELS


def _chunk(box: tuple[int, ...], stage_bytes: Any, threads: int) -> tuple[int, ...]:
    """The positions staged at once: whole inner axes, and a part of the next one."""

    def fits(chunk: tuple[int, ...]) -> bool:
        budget = LARGEST_STAGE_BYTES if prod(chunk) <= CHUNK_POSITIONS[0] else STAGE_BYTES
        share = -(-prod(box) // threads)
        return prod(chunk) <= min(CHUNK_POSITIONS[1], 1.25 * share) and stage_bytes(chunk) <= budget

    def cut(axis: int, size: int) -> tuple[int, ...]:
        return (*(1,) * axis, size, *box[axis + 1 :])

    axis = next((axis for axis in range(3) if fits(cut(axis, 1))), 3)
    sizes = range(2, box[axis] + 1)
    largest = 1 + bisect_left(sizes, True, key=lambda size: not fits(cut(axis, size)))

    def cost(size: int) -> int:
        rounds = -(-prod(box[:axis]) * -(-box[axis] // size) // threads)
        return rounds * (-(-prod(cut(axis, size)) // 16) * 16 + 16)

    fewest = -(-box[axis] // largest)
    return cut(axis, min((-(-box[axis] // count) for count in range(fewest, fewest + 4)), key=cost))


def _taps(inputs: int, kernel: tuple[int, ...], axes: list[_Axis]) -> NDArray[np.int64]:
    offsets = np.arange(inputs)
    for size, axis in zip(kernel, axes, strict=True):
        later, run = np.divmod(np.arange(size), axis.runs)
        within = run * axis.length + later * min(axis.shift, axis.length)
        offsets = np.add.outer(offsets * (axis.runs * axis.length), within).ravel()
    # Rows are unfolded four at a time; those past the end meet zero weights or none.
    return np.concatenate([offsets, np.zeros(8, np.int64)])
