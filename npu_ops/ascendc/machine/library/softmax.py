"""Softmax along rows, its forms for tiles of a longer row, and its gradient."""

from typing import NamedTuple

import numpy as np

from npu_ops.ascendc.machine.faults import Parameter
from npu_ops.ascendc.machine.layout import REPEAT, S, V
from npu_ops.ascendc.machine.library.calls import Address, library
from npu_ops.ascendc.machine.serving import Call, UbTensor
from npu_ops.ascendc.machine.tagged import Tagged

_FRACTAL = 16


class _Rows(NamedTuple):
    """The shape of a call. Lanes from `length` to `pitch` are computed, but enter no fold."""

    call: Call
    height: int
    pitch: int
    length: int
    at_once: int  # by the tiling; 0 if that is for another shape, so that the call makes its own
    fractal: int  # the format is NZ
    bare: int  # a row's maximum or sum is one element, and not a block of copies

    def take(self, tensor: UbTensor) -> Tagged:
        lanes = self.call.floats(tensor, self.height, self.pitch)
        if not self.fractal:
            return lanes
        return lanes.reshape(-1, self.height, _FRACTAL).transpose(1, 0, 2).reshape(self.height, -1)

    def put(self, tensor: UbTensor, lanes: Tagged) -> None:
        if self.fractal:
            lanes = lanes.reshape(self.height, -1, _FRACTAL).transpose(1, 0, 2)
        self.call.put(tensor, lanes)

    def take_column(self, tensor: UbTensor) -> Tagged:
        return self.call.floats(tensor, self.height, 1, 1 if self.bare else tensor.block_lanes)

    def put_column(self, tensor: UbTensor, column: Tagged) -> None:
        copies = 1 if self.bare else tensor.block_lanes
        self.call.put(tensor, column.moved(lambda lanes: lanes.repeat(copies, 1)))

    def max(self, lanes: Tagged) -> Tagged:
        return lanes[:, : self.length].fold(np.maximum)

    def sum(self, lanes: Tagged) -> Tagged:
        return self.call.sum(lanes[:, : self.length])

    def use_scratch(self, source: UbTensor, stated: bool = True) -> None:
        """A row that is worked on takes its floats, a block and a repeat."""
        row = 4 * (self.pitch + source.block_lanes) + REPEAT
        if stated:
            self.call.scratch(REPEAT, row * max(self.at_once, 1), 0 if self.at_once else row)
        else:
            self.call.scratch(REPEAT, full=row)


def _begin(call: Call, source: UbTensor, shape: Address, passes: int) -> _Rows:
    rows = _Rows(call, *(number & 0xFFFFFFFF for number in call.table(shape, 1, 6)[0]))
    call.begin(source, rows.height * rows.pitch if rows.length else 0, passes)
    call.needs_floats(source)
    call.needs_multiple(
        Parameter.srcK, rows.pitch, _FRACTAL if rows.fractal else source.block_lanes
    )
    call.needs_at_most(Parameter.oriSrcK, rows.length, rows.pitch)
    return rows


@library("SoftMax", "LogSoftMax", work="exp")
def _softmax(
    call: Call,
    target: UbTensor,
    sums: UbTensor | None,
    maxima: UbTensor | None,
    source: UbTensor,
    shape: Address,
) -> None:
    """LogSoftMax takes the logarithm to base 10, as its page says."""
    rows = _begin(call, source, shape, 5)
    rows.use_scratch(source)
    x = rows.take(source)
    peak = rows.max(x)
    powers = np.exp(x - peak)
    total = rows.sum(powers)
    rows.put(target, np.log10(powers / total) if call.name == "LogSoftMax" else powers / total)
    if sums and maxima:
        rows.put_column(sums, total)
        rows.put_column(maxima, peak)


@library("SimpleSoftMax", work="exp")
def _simple_softmax(
    call: Call, target: UbTensor, sums: UbTensor, maxima: UbTensor, source: UbTensor, shape: Address
) -> None:
    rows = _begin(call, source, shape, 3)
    if source.dtype == np.float16:
        rows.use_scratch(source, stated=False)
    rows.put(target, np.exp(rows.take(source) - rows.take_column(maxima)) / rows.take_column(sums))


@library("SoftmaxFlash", "SoftmaxFlashV2", work="exp")
def _flash(
    call: Call,
    target: UbTensor,
    own_maxima: UbTensor | None,
    sums: UbTensor,
    maxima: UbTensor,
    source: UbTensor,
    factors: UbTensor,
    sums_before: UbTensor,
    maxima_before: UbTensor,
    updates: bool,
    shape: Address,
) -> None:
    """One tile of longer rows. `factors` rescale the earlier tiles. V2 leaves out the division."""
    rows = _begin(call, source, shape, 5)
    rows.use_scratch(source, stated=False)
    x, divides = rows.take(source), call.name == "SoftmaxFlash"
    peak = own_peak = rows.max(x)
    if updates:
        peak_before = rows.take_column(maxima_before)
        peak = np.maximum(own_peak, peak_before)  # type: ignore[call-overload]
    powers = np.exp(x - peak)
    total = rows.sum(powers)
    if updates:
        factor = np.exp(peak_before - peak)
        carried = factor * rows.take_column(sums_before)
        total = carried + total
        rows.put_column(factors, carried / total if divides else factor)
        if own_maxima:
            rows.put_column(own_maxima, own_peak)
    rows.put(target, powers / total if divides else powers)
    rows.put_column(sums, total)
    rows.put_column(maxima, peak)


@library("SoftmaxGrad", "SoftmaxGradFront")
def _gradient(
    call: Call, target: UbTensor, gradients: UbTensor, source: UbTensor, front: bool, shape: Address
) -> None:
    """(dy - sum(dy * y)) * y, or with `front` only the sum."""
    rows = _begin(call, source, shape, 4)
    rows.use_scratch(source, stated=False)
    dy, y = rows.take(gradients), rows.take(source)
    total = rows.sum(dy * y)
    if front:
        rows.put_column(target, total)
    else:
        rows.put(target, (dy - total) * y)


@library("AdjustSoftMaxRes", work="duplicate")
def _adjust(
    call: Call, target: UbTensor, maxima: UbTensor, bits: int, value: float, shape: Address
) -> bool:
    """Fill the rows whose maximum has these bits, and say if there were any."""
    rows = _begin(call, target, shape, 1)
    call.needs_floats(maxima)
    peaks = rows.take_column(maxima).astype(maxima.dtype)
    hit = peaks.with_values(peaks.values.view(f"u{maxima.dtype.itemsize}") == np.uint32(bits))
    if hit.values.any() or hit.tags.any():
        rows.put(target, hit.choose(Tagged(value), rows.take(target)))
    call.pass_flag(V, S)
    return bool(hit.values.any())


@library("SwiGLU", work="exp")
def _swiglu(
    call: Call, target: UbTensor, source: UbTensor, gates: UbTensor, beta: float, count: int
) -> None:
    call.begin(source, count)
    call.needs_floats(source)
    call.scratch(full=12 * count * (source.dtype == np.float16))
    x, gate = call.floats(source, 1, count), call.floats(gates, 1, count)
    call.put(target, x * gate / (1 + np.exp(-beta * gate)))
