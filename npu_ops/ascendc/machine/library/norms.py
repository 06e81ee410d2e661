"""Normalization, its gradients, and running means and variances.

A row's padding is computed, but enters no sum.
"""

import numpy as np

from npu_ops.ascendc.machine.faults import Parameter
from npu_ops.ascendc.machine.library.calls import PaddedRows, library
from npu_ops.ascendc.machine.serving import SOURCE, Call, UbTensor
from npu_ops.ascendc.machine.tagged import Tagged


def _begin(call: Call, source: UbTensor, rows: PaddedRows, passes: int) -> None:
    call.begin(source, rows.height * rows.pitch if rows.length else 0, passes, waits=True)
    call.needs_floats(source)
    call.needs_multiple(Parameter.hLength, rows.pitch, source.block_lanes)
    call.needs_at_most(Parameter.originalHLength, rows.length, rows.pitch)


def _moments(call: Call, x: Tagged, axis: int = -1) -> tuple[Tagged, Tagged]:
    """The mean and the variance. Each term is scaled first, so that no sum overflows."""
    share = np.float32(1 / x.values.shape[axis])
    mean = call.sum(x * share, axis)
    return mean, call.sum(np.square(x - mean) * share, axis)


def _scaled(call: Call, x: Tagged, gamma: UbTensor | None, beta: UbTensor | None) -> Tagged:
    pitch = x.values.shape[1]
    x = x * call.floats(gamma, 1, pitch) if gamma else x
    return x + call.floats(beta, 1, pitch) if beta else x


@library("LayerNorm", "DeepNorm")
def _layer_norm(
    call: Call,
    target: UbTensor,
    means: UbTensor,
    variances: UbTensor,
    source: UbTensor,
    residual: UbTensor | None,
    gamma: UbTensor,
    beta: UbTensor,
    alpha: float,
    epsilon: float,
    rows: PaddedRows,
) -> None:
    """DeepNorm takes alpha * source + residual. What it calls rstd is the variance too."""
    _begin(call, source, rows, 8)
    row = 4 * rows.pitch * (2 if call.has(SOURCE) else 3)
    call.scratch(4 * rows.pitch, row)
    if not residual:
        call.use_reserved()
    x = rows.floats(call, source)
    if residual:
        x = alpha * x + rows.floats(call, residual)
    mean, variance = _moments(call, rows.data(x))
    result = _scaled(call, (x - mean) / np.sqrt(variance + epsilon), gamma, beta)
    call.spoil_source(4 * rows.pitch)
    call.put(target, result)
    call.put(means, mean)
    call.put(variances, variance)


@library("LayerNormWithRstd", "Normalize")
def _normalize(
    call: Call,
    target: UbTensor,
    means: UbTensor,
    variances: UbTensor | None,
    spreads: UbTensor,
    source: UbTensor,
    gamma: UbTensor | None,
    beta: UbTensor | None,
    epsilon: float,
    gives_rstd: bool,
    rows: PaddedRows,
) -> None:
    """Normalize is given the means and variances. LayerNorm works them out."""
    _begin(call, source, rows, 6)
    call.scratch(full=4 * rows.pitch)
    x = rows.floats(call, source)
    if variances:
        mean, variance = call.floats(means, rows.height, 1), call.floats(variances, rows.height, 1)
    else:
        mean, variance = _moments(call, rows.data(x))
        call.put(means, mean)
    rstd = 1 / np.sqrt(variance + epsilon)
    result = _scaled(call, rows.data((x - mean) * rstd), gamma, beta)
    call.put(target, result, rows.pitch)
    call.put(spreads, rstd if gives_rstd else variance)


@library("RmsNorm")
def _rms_norm(
    call: Call,
    target: UbTensor,
    source: UbTensor,
    gamma: UbTensor,
    epsilon: float,
    rows: PaddedRows,
) -> None:
    _begin(call, source, rows, 4)
    row = rows.pitch * (8 if source.dtype == np.float16 else 4)
    call.scratch(row, row + 32)
    x = rows.floats(call, source)
    mean_square = call.sum(np.square(rows.data(x))) / rows.length
    call.put(target, _scaled(call, x / np.sqrt(mean_square + epsilon), gamma, None))


@library("GroupNorm")
def _group_norm(
    call: Call,
    target: UbTensor,
    means: UbTensor,
    variances: UbTensor,
    source: UbTensor,
    gamma: UbTensor,
    beta: UbTensor,
    epsilon: float,
    images: int,
    groups: int,
    members: int,
    pitch: int,
    length: int,
) -> None:
    """A row is one channel of one image, and a group has `members` channels."""
    _begin(call, source, PaddedRows(images * groups * members, pitch, length), 8)
    call.scratch(full=4 * members * pitch)
    x = call.floats(source, images * groups * members, pitch).reshape(-1, members, pitch)
    mean, variance = _moments(call, x[..., :length].reshape(-1, 1, members * length))
    scale, shift = (call.floats(each, groups * members, 1) for each in (gamma, beta))
    result = ((x - mean) / np.sqrt(variance + epsilon)).reshape(images, -1, pitch) * scale + shift
    call.spoil_source(4 * members * pitch)
    call.put(target, result)
    call.put(means, mean)
    call.put(variances, variance)


@library("BatchNorm")
def _batch_norm(
    call: Call,
    target: UbTensor,
    means: UbTensor,
    variances: UbTensor,
    source: UbTensor,
    gamma: UbTensor,
    beta: UbTensor,
    epsilon: float,
    rows: int,
    pitch: int,
) -> None:
    """Down the columns. Gamma and beta have one element for each row."""
    _begin(call, source, PaddedRows(rows, pitch, pitch), 8)
    call.scratch(full=32 * rows)
    x = call.floats(source, rows, pitch)
    mean, variance = _moments(call, x, 0)
    scale, shift = (call.floats(each, rows, 1) for each in (gamma, beta))
    call.put(target, (x - mean) / np.sqrt(variance + epsilon) * scale + shift)
    call.put(means, mean)
    call.put(variances, variance)


@library("LayerNormGrad")
def _layer_norm_gradient(
    call: Call,
    target: UbTensor,
    normalized: UbTensor,
    gradients: UbTensor,
    source: UbTensor,
    variances: UbTensor,
    means: UbTensor,
    gamma: UbTensor,
    epsilon: float,
    rows: PaddedRows,
) -> None:
    _begin(call, source, rows, 12)
    call.scratch(full=4 * rows.pitch)
    dy = _scaled(call, rows.floats(call, gradients), gamma, None)
    centred = rows.floats(call, source) - call.floats(means, rows.height, 1)
    rstd = 1 / np.sqrt(call.floats(variances, rows.height, 1) + epsilon)
    by_variance = call.sum(rows.data(dy * centred)) * rstd**3 / -2
    by_mean = -call.sum(rows.data(dy)) * rstd
    by_mean = by_mean - 2 * by_variance * call.sum(rows.data(centred)) / rows.length
    call.put(target, dy * rstd + (2 * by_variance * centred + by_mean) / rows.length)
    call.put(normalized, centred * rstd)


@library("LayerNormGradBeta")
def _weight_gradients(
    call: Call,
    by_gamma: UbTensor,
    by_beta: UbTensor,
    normalized: UbTensor,
    gradients: UbTensor,
    rows: int,
    pitch: int,
) -> None:
    _begin(call, gradients, PaddedRows(rows, pitch, pitch), 3)
    call.scratch(full=4 * pitch)
    dy, x = call.floats(gradients, rows, pitch), call.floats(normalized, rows, pitch)
    call.put(by_gamma, call.sum(dy * x, 0))
    call.put(by_beta, call.sum(dy, 0))


@library("WelfordUpdate")
def _welford_update(
    call: Call,
    means: UbTensor,
    squares: UbTensor,
    means_before: UbTensor,
    squares_before: UbTensor,
    source: UbTensor,
    count: int,
    carried: int,
    share: float,
) -> None:
    """One more sample in each of `count` lanes. Lanes up to `carried` are copied."""
    call.begin(source, count, 5)
    call.needs_floats(source)
    call.scratch(full=256)
    x = call.floats(source, 1, count)
    before = [call.floats(each, 1, max(count, carried)) for each in (means_before, squares_before)]
    mean = before[0][:, :count] + (step := x - before[0][:, :count]) * share
    results = mean, before[1][:, :count] + step * (x - mean)
    for target, old, new in zip((means, squares), before, results, strict=True):
        call.put(target, old)
        call.put(target, new)


@library("WelfordFinalize")
def _welford_finalize(
    call: Call,
    mean_target: UbTensor,
    variance_target: UbTensor,
    means: UbTensor,
    squares: UbTensor,
    counts: UbTensor | None,
    lanes: int,
    rounds: int,
    head: int,
    head_lanes: int,
    tail: int,
    per_lane: float,
    per_sample: float,
    per_degree: float,
) -> None:
    """Join the lanes. Each has seen `rounds` samples, unless `counts` or a tail says otherwise."""
    call.begin(means, lanes, 5, waits=True)
    call.scratch(full=256)
    each, spread = call.floats(means, 1, lanes), call.floats(squares, 1, lanes)
    if counts or tail:
        weights = Tagged(np.where(np.arange(lanes) < head_lanes, head, tail)).astype(np.float32)
        weights = call.floats(counts, 1, lanes) if counts else weights
        mean = call.sum(each * weights) * per_sample
    else:
        weights, mean = Tagged(np.float32(rounds)), call.sum(each) * per_lane
    call.put(mean_target, mean)
    call.put(variance_target, call.sum(spread + weights * np.square(each - mean)) * per_degree)
