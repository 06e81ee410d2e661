"""How a layer's elements are put into words, and how a chunk of them lies in the stage."""

from functools import cached_property
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.core.boxes import cdiv, round_up
from npu_ops.core.errors import CaseError
from npu_ops.cpu.simd import size_bytes
from npu_ops.ops.conv.engine.formats import (
    FAN,
    HAS_BFLOAT_DOT,
    INPUT_FORMATS,
    SEGMENT,
    STORED,
    InputFormat,
    Spacing,
    Sums,
    every_lane,
)
from npu_ops.ops.conv.engine.records import StageAxis

FEW_POSITIONS = 4
IN_PLACE_OUTPUTS = 32
LARGEST_STEP = 2**31  # keeps every index within 64 bits
_OVERFLOWING_TERMS = 2**31 // 128**2

ByAxis = tuple[int, ...]  # batch, depth, height, width


class SlidingWindow(NamedTuple):
    """How the kernel moves over the input; each list has an entry for each spatial axis."""

    stride: tuple[int, ...]
    before: tuple[int, ...]  # padding in front; whatever else lies outside the input is border too
    dilation: tuple[int, ...]
    groups: int = 1


def by_axis(spatial: tuple[int, ...], batch: int = 1, missing: int = 1) -> ByAxis:
    return (batch, *(missing,) * (3 - len(spatial)), *spatial)


def odd_lines(words: int) -> int:
    """A pitch that spreads rows over all the sets of a cache."""
    return round_up(words, SEGMENT) | SEGMENT


class WordLayer:
    """A convolution in words. This fixes the order of a sum's steps, in which the box has no say.

    A word holds neighbouring input channels or, if that takes no more steps, neighbouring taps of
    a row of the kernel. A depthwise 3x3 kernel of int8 so takes three steps. A *plane* is the words
    of `plane_channels` input channels.
    """

    def __init__(
        self,
        x_shape: tuple[int, ...],
        weight_shape: tuple[int, ...],
        dtype: str,
        window: SlidingWindow,
        box_shape: tuple[int, ...],
    ) -> None:
        _check(x_shape, weight_shape, window, box_shape)
        are_few = _has_few_positions(x_shape, weight_shape, window)
        self.format, self.sums = _formats(dtype, weight_shape, are_few)
        self.item_bytes = size_bytes(STORED[self.format])
        self.lanes = 1 if are_few else self.sums.lanes
        self.inputs, self.outputs = weight_shape[1], weight_shape[0] // window.groups
        self.channels, self.weight_kernel = box_shape[1], by_axis(weight_shape[2:])
        pack, width, taps = self.sums.pack, weight_shape[-1], prod(self.weight_kernel)
        # An unused part of a word has a zero weight, which cancels an integer but not a NaN.
        self.packs_taps = (self.sums == Sums.INT32 or width % pack == 0) and (
            self.inputs * cdiv(width, pack) <= cdiv(self.inputs, pack) * width
        )
        self.plane_channels, word_taps = (1, pack) if self.packs_taps else (pack, 1)
        self.planes = cdiv(self.inputs, self.plane_channels)
        self.kernel = (*self.weight_kernel[:3], cdiv(width, word_taps))
        self.steps = prod(self.kernel)
        self.weights_are_words = width % pack == 0 if self.packs_taps else taps == 1
        self.weight_spacing = Spacing(
            *(pack, 1) if self.packs_taps or taps == 1 else (1, taps), pack
        )
        self.size, self.box = (by_axis(shape[2:], shape[0]) for shape in (x_shape, box_shape))
        self.taps, self.is_depthwise = taps, self.inputs == self.outputs == 1
        self.terms = self.inputs * taps
        self.weight_dilation = by_axis(window.dilation)
        self.stride, self.before = by_axis(window.stride), by_axis(window.before, 0, 0)
        self.dilation = by_axis((*window.dilation[:-1], window.dilation[-1] * word_taps))
        self.gaps = (0, 0, 0, window.dilation[-1] if word_taps > 1 else 0)
        self.x_channel = prod(self.size[1:])
        self.x_gap = max(self.gaps[3], 1) if self.packs_taps else self.x_channel
        self.x_pitches = _pitches(self.size, x_shape[1])
        self.x_size, self.weight_size = prod(x_shape), prod(weight_shape)
        self.y_pitches = _pitches(self.box, self.channels)

    @property
    def can_stay_in_place(self) -> bool:
        """A stage only costs where it would be a plain copy, and is read for few channels."""
        return (
            self.format == InputFormat.FLOAT32
            and self.outputs <= IN_PLACE_OUTPUTS
            and self.lanes > 1 < self.inputs
            and self.taps == prod(self.stride) == 1
            and not any(self.before)
            and self.box[1:] == self.size[1:]
        )

    @cached_property
    def inside(self) -> list[float]:
        """For each axis, about the share of the taps that meet x if the box is the whole output."""
        axes = self.size, self.box, self.weight_kernel, self.stride, self.before
        return list(map(_share_inside, *axes, self.weight_dilation))

    def axes(self, chunk: ByAxis, *staging: ByAxis) -> list[StageAxis]:
        """`staging` has the fields from `taps` on."""
        shared = self.size, self.x_pitches, self.stride, self.before, self.box
        return list(map(StageAxis, *shared, chunk, self.y_pitches, *staging))

    def weight_segments(self, first_plane: int, stop: int) -> NDArray[np.int64]:
        """(source, target, mask) for these planes of one channel's weights, from their start.

        Where the weights are words, only the last segment is listed.
        """
        pack, taps, width = self.sums.pack, self.taps, self.weight_kernel[3]
        inputs = min(stop * self.plane_channels, self.inputs) - first_plane * self.plane_channels
        if self.weights_are_words:
            rows, pitch = 1, inputs * taps
        elif self.packs_taps:
            rows, pitch = inputs * taps // width, width
        else:
            rows, pitch = stop - first_plane, pack * taps
        length, (step, gap, _) = (stop - first_plane) * self.steps // rows, self.weight_spacing
        whole, last = divmod(pitch - 1, SEGMENT * pack)
        row = [
            (at * SEGMENT * step, at * SEGMENT, 2**64 - 1)
            for at in range(0 if self.weights_are_words else whole)
        ]
        row.append((whole * SEGMENT * step, whole * SEGMENT, 2 ** (last + 1) - 1))
        table = np.array([row], np.uint64).view(np.int64)
        if rows > 1:
            table = table + np.arange(rows)[:, None, None] * (pitch, length, 0)
        if gap > 1 and inputs % pack:
            table[-1, :, 2] &= every_lane(pack) * (2 ** (inputs % pack) - 1)
        return table.ravel()


def _pitches(sizes: ByAxis, channels: int = 1) -> ByAxis:
    _, depth, height, width = sizes
    return channels * depth * height * width, height * width, width, 1


def _share_inside(size: int, outputs: int, taps: int, stride: int, before: int, gap: int) -> float:
    if before <= 0 or taps > 64:
        return 1
    starts = range(-before, taps * gap - before, gap)
    met = [min(cdiv(size - at, stride), outputs) - max(cdiv(-at, stride), 0) for at in starts]
    return sum([count for count in met if count > 0]) / (taps * outputs)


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


def _has_few_positions(
    x_shape: tuple[int, ...], weight_shape: tuple[int, ...], window: SlidingWindow
) -> bool:
    """Whether lanes are better spent along K, as in a classifier."""
    axes = zip(x_shape[2:], weight_shape[2:], *window[:3], strict=True)
    positions = x_shape[0] * prod(
        max(size + 2 * before - (taps - 1) * dilation - 1, 0) // stride + 1
        for size, taps, stride, before, dilation in axes
    )
    return positions <= FEW_POSITIONS and prod(weight_shape[1:]) >= 64 * positions


def _formats(dtype: str, weight_shape: tuple[int, ...], are_few: bool) -> tuple[InputFormat, Sums]:
    if dtype == "int8" and prod(weight_shape[1:]) >= _OVERFLOWING_TERMS:
        return InputFormat.CODE, Sums.FLOAT64
    if dtype == "bfloat16" and HAS_BFLOAT_DOT and weight_shape[1] > 1 and not are_few:
        return InputFormat.BFLOAT16, Sums.BFLOAT_PAIRS
    return INPUT_FORMATS[dtype]


class StagePlane:
    """One plane of the stage, for a chunk of outputs: a box of words for each run.

    On each axis, tap t reads run `t % runs`, `t // runs * shift` words further on. So stride 2
    makes a run of even and a run of odd elements. On the last `unfolded` axes each tap has a run of
    its own, as in im2col, which leaves no gaps between the rows of outputs.
    """

    def __init__(self, layer: WordLayer, chunk: ByAxis, unfolded: int) -> None:
        self.layer, self.chunk, self.unfolded = layer, chunk, unfolded
        self.runs: ByAxis
        self.lengths: ByAxis
        self.runs, self.lengths, self.steps, self.shifts = zip(
            *map(self._axis, range(4)), strict=True
        )
        # An axis of one word goes first, so that lanes run along a longer one.
        self.order = sorted(range(4), key=[length > 1 for length in self.lengths].__getitem__)
        self.along, size = self.order[-1], prod(self.lengths)
        self.x_step = self.steps[self.along] * layer.x_pitches[self.along] if size > 1 else 1
        has_neighbours = self.along == 3 and layer.dilation[3] == 1 and self.runs[3] > 2
        self.fan = FAN if layer.sums == Sums.FLOAT32 and self.x_step > 2 and has_neighbours else 1
        self.stored_runs = (*self.runs[:3], round_up(self.runs[3], self.fan))
        size += SEGMENT * (self.fan > 1)  # a run may not spill into one that is filled with it
        self.run_words = size if size < 4 * SEGMENT else round_up(size, SEGMENT)
        self.words = odd_lines(prod(self.stored_runs) * self.run_words)
        self.pitches = _pitches(self.lengths)
        self.vectors = self._vectors(layer.lanes)
        self.is_in_place = (
            layer.can_stay_in_place
            and self.x_step == 1
            and all(
                length == 1 or mine == its
                for length, mine, its in zip(chunk, self.pitches, layer.x_pitches, strict=True)
            )
        )
        self.bytes = self.words * layer.sums.word_bytes
        self.sum_bytes = self.vectors * layer.lanes * layer.sums.word_bytes  # of one channel

    def _axis(self, axis: int) -> tuple[int, int, int, int]:
        layer, outputs = self.layer, self.chunk[axis]
        kernel, dilation = layer.kernel[axis], layer.dilation[axis]
        step = layer.stride[axis] if outputs > 1 else dilation
        if kernel == 1:
            return 1, outputs, step, 0
        common = gcd(step, dilation)
        shift = dilation // common
        apart = shift > outputs or axis >= 4 - self.unfolded
        runs = kernel if apart else min(kernel, step // common)
        return runs, outputs + (kernel - 1) // runs * shift, step, shift

    def axes(self) -> list[StageAxis]:
        layer, runs = self.layer, (self.lengths, self.runs, self.steps, self.layer.gaps)
        unordered = layer.axes(
            self.chunk, layer.kernel, layer.dilation, *runs, _pitches(layer.kernel)
        )
        axes = [unordered[axis] for axis in self.order]
        if self.fan > 1:
            axes[3] = axes[3]._replace(runs=self.stored_runs[3] // FAN, dilation=FAN, gap=1)
        return axes

    def taps(self, planes: int) -> NDArray[np.int64]:
        """For each step, the byte that the chunk's first output reads."""
        offsets, size = [0], self.layer.sums.word_bytes
        for axis, taps in enumerate(self.layer.kernel):
            if taps > 1:
                inner, runs = self.order[self.order.index(axis) + 1 :], self.runs[axis]
                run_pitch = self.run_words * prod([self.stored_runs[each] for each in inner])
                shift = self.shifts[axis] * self.pitches[axis]
                words = [tap % runs * run_pitch + tap // runs * shift for tap in range(taps)]
                offsets = [at + word * size for at in offsets for word in words]
        return np.add.outer(np.arange(0, planes * self.bytes, self.bytes), offsets).ravel()

    def _vectors(self, lanes: int) -> int:
        """At most this many cover the chunk's positions."""
        (n, d, h, w), (item, plane, row, _) = self.chunk, self.pitches
        rows = w + (h - 1) * row
        planes = rows + (d - 1) * plane
        whole = cdiv(planes + (n - 1) * item, lanes)
        return min(
            n * d * h * cdiv(w, lanes), n * d * cdiv(rows, lanes), n * cdiv(planes, lanes), whole
        )

    def row_segments(self) -> int:
        """The segments that fill a plane, if no two rows share one."""
        return self._segments(self.lengths[self.along])

    def segments(self) -> int:
        """About as many as fill a plane."""
        joined = 1
        for axis in reversed(self.order):
            if joined > 1 and self.steps[axis] * self.layer.x_pitches[axis] != joined * self.x_step:
                break
            joined *= self.lengths[axis]
        return self._segments(joined)

    def _segments(self, row: int) -> int:
        return prod(self.stored_runs) // self.fan * prod(self.lengths) // row * cdiv(row, SEGMENT)
