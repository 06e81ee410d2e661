"""Loops over contiguous tensors. A dtype's kernel is compiled when it is first needed."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from npu_ops.core.dtypes import element_bytes, is_float
from npu_ops.core.jit import kernel
from npu_ops.core.simd import (
    I32,
    REGISTER_BYTES,
    Code,
    Value,
    Variable,
    emitted,
    size_bytes,
    source_digest,
)
from npu_ops.ops.vector.framework.operations import SIGNATURES
from npu_ops.ops.vector.lanes import ELEMENTWISE, REDUCTIONS, Lanes

STRIP = 2048  # columns whose running results stay in the first-level cache
AT_ONCE = 4  # registers folded side by side, to hide the latency of each


class Walk(NamedTuple):
    """Where a block of rows and columns lies in a tensor, counted in elements."""

    start: Any
    row_stride: Any
    stride: Any  # 1, or 0 for a broadcast


def _cases(code: Code, op: Value, ops: tuple[str, ...], dtype: str) -> Iterator[Lanes]:
    served = [
        number
        for number, name in enumerate(ops)
        if dtype in SIGNATURES[name].dtypes + SIGNATURES[name].also_on_950
    ]
    return (Lanes(ops[number], dtype) for number in code.cases(op, served))


def _registers(code: Code, count: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """The position and mask of each register of `count` elements; only a tail has a mask."""
    full = count & -lanes
    with code.loop(0, full, lanes) as at:
        yield at, None
    with code.when(full < count):
        yield full, code.constant(0, I32, lanes).lane_numbers() < count - full


def _load(address: Value, mask: Value | None, otherwise: Value) -> Value:
    return address.load(otherwise.raw.type) if mask is None else address.load_lanes(mask, otherwise)


def _store(address: Value, at: Value, value: Value, mask: Value | None) -> None:
    address += at * size_bytes(value.element)
    if mask is None:
        address.store(value)
    else:
        address.store_lanes(value, mask)


def _reader(
    code: Code, lanes: Lanes, row: Value, stride: Value
) -> Callable[[Value, Value | None], Value]:
    """A broadcast element is spread over a register in memory, so one loop serves every case."""
    first, spread = row.load(lanes.element).splat(lanes.count), code.stack(REGISTER_BYTES)
    spread.store(first)
    start, step = row.where(stride.equals(0), spread), stride * size_bytes(lanes.element)

    def read(at: Value, mask: Value | None) -> Value:
        if mask is None:
            return (start + at * step).load(first.raw.type)
        # A masked load of `spread` would wait for the store above to land.
        return (row + at * step).load_lanes(mask & stride.differs(0), first)

    return read


@emitted
def _apply(
    code: Code, dtype: str, op: Value, rows: Value, columns: Value,
    x: Value, in_x: Walk, y: Value, in_y: Walk, z: Value, z_at: Value,
) -> None:  # fmt: skip
    """A block of consecutive rows of z."""
    item = element_bytes(dtype)
    for lanes in _cases(code, op, ELEMENTWISE, dtype):
        inputs = [(x, in_x)] if lanes.op == "exp" else [(x, in_x), (y, in_y)]
        with code.loop(0, rows) as row:
            readers = [
                _reader(code, lanes, array + (start + row * row_stride) * item, stride)
                for array, (start, row_stride, stride) in inputs
            ]
            for at, mask in _registers(code, columns, lanes.count):
                a, *b = (read(at, mask) for read in readers)
                result, place = lanes.apply(a, b[0] if b else a), row * columns + at
                # A masked store is slow, and the rows to come overwrite a full one's excess.
                for room in code.either(place + lanes.count <= rows * columns) if mask else [True]:
                    _store(z, z_at + place, result, None if room else mask)


@emitted
def _fold_rows(
    code: Code, dtype: str, op: Value, x: Value, y: Value, start: Value, stop: Value, length: Value
) -> None:
    """y[row] is the fold of `length` consecutive elements."""
    item = element_bytes(dtype)
    for lanes in _cases(code, op, REDUCTIONS, dtype):
        neutral, stride = lanes.neutral(code), lanes.count * AT_ONCE
        with code.loop(start, stop) as row:
            first, total = x + row * length * item, Variable(lanes.begin(neutral))
            with code.loop(0, length & -stride, stride) as at:
                starts = [first + (at + k * lanes.count) * item for k in range(AT_ONCE)]
                total.set(lanes.fold(total.get(), _fold_all(lanes, starts, None, neutral)))
            rest = first + (length & -stride) * item
            for at, mask in _registers(code, length & stride - 1, lanes.count):
                part = _fold_all(lanes, [rest + at * item], mask, neutral)
                total.set(lanes.fold(total.get(), part))
            (y + row * item).store(lanes.end(lanes.fold_lanes(total.get())).shuffle([0]))


def _fold_all(lanes: Lanes, starts: list[Value], mask: Value | None, neutral: Value) -> Value:
    if len(starts) == 1:
        return lanes.begin(_load(starts[0], mask, neutral))
    halves = starts[: len(starts) // 2], starts[len(starts) // 2 :]
    return lanes.fold(*(_fold_all(lanes, half, mask, neutral) for half in halves))


@emitted
def _fold_strip(
    code: Code, dtype: str, op: Value, x: Value, x_at: Value, y: Value, y_at: Value,
    length: Value, pitch: Value, columns: Value,
) -> None:  # fmt: skip
    """`columns` results, each the fold of `length` elements that lie `pitch` apart."""
    item, totals = element_bytes(dtype), code.stack(STRIP * (8 if is_float(dtype) else 4))
    for lanes in _cases(code, op, REDUCTIONS, dtype):
        neutral = lanes.neutral(code)
        nothing = lanes.begin(neutral)
        kind, width = nothing.raw.type, size_bytes(nothing.element)
        with code.loop(0, columns, lanes.count) as at:
            (totals + at * width).store(nothing)
        full = length & -AT_ONCE
        for first, stop, step in ((code.constant(0), full, AT_ONCE), (full, length, 1)):
            with code.loop(first, stop, step) as row:
                rows = [x + (x_at + (row + k) * pitch) * item for k in range(step)]
                for at, mask in _registers(code, columns, lanes.count):
                    part = _fold_all(lanes, [each + at * item for each in rows], mask, neutral)
                    total = totals + at * width
                    total.store(lanes.fold(total.load(kind), part))
        for at, mask in _registers(code, columns, lanes.count):
            _store(y, y_at + at, lanes.end((totals + at * width).load(kind)), mask)


def _compiled(function: Callable[..., None], dtype: str) -> Callable[..., None]:
    # A name of its own gives each dtype its own cache index, which two processes cannot mix up.
    function.__qualname__ = f"{function.__name__}_{dtype}"
    return kernel(function)


@cache
def elementwise_kernel(dtype: str) -> Callable[..., None]:
    digest = source_digest(Lanes)

    def elementwise(start: int, stop: int, op: int, x: Any, y: Any, z: Any, axes: Any) -> None:
        """z[start:stop]. Rows of `axes` are (extent, x's stride, y's stride), innermost first."""
        digest  # noqa: B018
        width, height = axes[0, 0], axes[1, 0]
        while start < stop:
            rest, x_at, y_at = start, 0, 0
            for axis in range(len(axes)):
                index, rest = rest % axes[axis, 0], rest // axes[axis, 0]
                x_at += index * axes[axis, 1]
                y_at += index * axes[axis, 2]
            rows, columns = 1, min(width - start % width, stop - start)
            if columns == width:
                rows = min(height - start // width % height, (stop - start) // width)
            in_x, in_y = Walk(x_at, axes[1, 1], axes[0, 1]), Walk(y_at, axes[1, 2], axes[0, 2])
            _apply(dtype, op, rows, columns, x, in_x, y, in_y, z, start)
            start += rows * columns

    return _compiled(elementwise, dtype)


@cache
def reduce_kernel(dtype: str) -> Callable[..., None]:
    digest = source_digest(Lanes)

    def reduce(start: int, stop: int, op: int, x: Any, y: Any, length: int, inner: int) -> None:
        """y[start:stop], for x as [outer, length, inner] and y as [outer, inner]."""
        digest  # noqa: B018
        if inner == 1:
            _fold_rows(dtype, op, x, y, start, stop, length)
            return
        while start < stop:
            column = start % inner
            columns = min(min(inner - column, stop - start), STRIP)
            x_at = (start - column) * length + column
            _fold_strip(dtype, op, x, x_at, y, start, length, inner, columns)
            start += columns

    return _compiled(reduce, dtype)
