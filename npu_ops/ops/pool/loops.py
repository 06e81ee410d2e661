"""The pooling kernel: maxima and their positions, on bit patterns, 16 lanes at a time.

A float becomes an integer *rank* of the same order, in which both zeros are 0 and every NaN is
the greatest. Each lane folds its share of a window in memory order. Its rank and position then
pack into one 64-bit *key*, made so that the greater key is the winner under all the rules for
ties and NaNs. What is left of the fold is a plain maximum, in any order.

Narrow windows fold whole rows over D and H, one column a lane, then take maxima along W. Wide
windows spread along the lanes, one output at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from npu_ops.cpu.jit import compiled

LANES = 16
NAN_RANK = 2**31 - 1
NO_RANK = -(2**31)
WIDE_WINDOW = 24  # from this width on, a window fills the lanes well enough by itself
BATCH_KEYS = 2048  # scratch for this many keys, and tables for this many rows, stay in L1
BATCH_ROWS = 256
PREFETCH_BYTES = 4096  # the CPU's own prefetcher loses track of a walk down columns

# A geometry is a table with a row for each of N, C, D, H, W and these columns. FIRST and COUNT
# give the box of outputs; a window is that of `Windows`, times UNIT.
LENGTH, FIRST, COUNT, STEP, LEAD, REACH, DIVISOR, UNIT = range(8)
N, C, D, H, W = range(5)

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _KEYS = ir.VectorType(_I32, LANES), ir.VectorType(_I64, LANES)
_RAMP = ir.Constant(_WORDS, list(range(LANES)))


class _Lanes(types.Type):  # type: ignore[misc]
    """Sixteen 32-bit integers in vector registers, of whatever width the CPU has."""


_lanes = _Lanes("PoolLanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


def _emits(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from a kernel. An array arrives as its struct."""

    def declare(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(
                    signature.args[0],
                    cgutils.unpack_tuple(builder, packed[0]),
                    strict=True,
                )
            ]
            return emit(builder, *values)

        def typed(_: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return declare


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _all(value: int, kind: Any = _WORDS) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_all(0), builder.trunc(value, _I32), _I32(0))
    return builder.shuffle_vector(first, first, _all(0))


def _below(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _RAMP, _broadcast(builder, count))


def _keys_at(builder: Any, keys: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(keys.data, [at]), _KEYS.as_pointer())


def _pack(builder: Any, ranks: Any, origins: Any) -> Any:
    """Of equal ranks the first position gives the greater key; of NaNs, the last."""
    positions = builder.add(origins, _RAMP)
    is_nan = builder.icmp_signed("==", ranks, _all(NAN_RANK))
    order = builder.select(is_nan, positions, builder.not_(positions))
    high = builder.shl(builder.zext(ranks, _KEYS), _all(32, _KEYS))
    return builder.or_(high, builder.zext(order, _KEYS))


@_emits(_lanes)
def _filled(builder: Any, value: Any) -> Any:
    return _broadcast(builder, value)


@_emits(_lanes)
def _load(builder: Any, x: Any, at: Any) -> Any:
    """x[at : at+16] with the sign in each lane's top bit. Nothing past x's end is read."""
    element = x.data.type.pointee
    kind = ir.VectorType(element, LANES)
    pointer = builder.bitcast(builder.gep(x.data, [at]), kind.as_pointer())
    ahead = builder.gep(x.data, [builder.add(at, _I64(PREFETCH_BYTES * 8 // element.width))])
    ahead = builder.bitcast(ahead, cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), ahead, _I32(0), _I32(3), _I32(1))
    left = builder.sub(x.nitems, at)
    slot = cgutils.alloca_once(builder, kind)
    with builder.if_else(builder.icmp_signed(">=", left, _I64(LANES)), likely=True) as (
        whole,
        end,
    ):
        with whole:
            builder.store(builder.load(pointer, align=1), slot)
        with end:
            name = f"llvm.masked.load.v{LANES}i{element.width}.p0"
            arguments = pointer, _I32(1), _below(builder, left), _all(0, kind)
            builder.store(_call(builder, name, kind, *arguments), slot)
    return builder.shl(builder.zext(builder.load(slot), _WORDS), _all(32 - element.width))


@_emits(_lanes)
def _rank(builder: Any, bits: Any, infinity: Any) -> Any:
    size = builder.and_(bits, _all(2**31 - 1))
    signed = builder.select(builder.icmp_signed("<", bits, _all(0)), builder.neg(size), size)
    is_nan = builder.icmp_signed(">", size, _broadcast(builder, infinity))
    return builder.select(is_nan, _all(NAN_RANK), signed)


@_emits(_lanes)
def _first(builder: Any, ranks: Any, count: Any) -> Any:
    """Only the first `count` lanes take part."""
    return builder.select(_below(builder, count), ranks, _all(NO_RANK))


@_emits(types.UniTuple(_lanes, 2))
def _take(builder: Any, best: Any, origins: Any, ranks: Any, origin: Any) -> Any:
    """The fold's one rule: take a candidate that is greater than the best so far, or is NaN."""
    greater = builder.icmp_signed(">", ranks, best)
    taken = builder.or_(greater, builder.icmp_signed("==", ranks, _all(NAN_RANK)))
    origins = builder.select(taken, _broadcast(builder, origin), origins)
    return cgutils.pack_array(builder, [builder.select(greater, ranks, best), origins])


@_emits(types.int64)
def _greatest_key(builder: Any, best: Any, origins: Any) -> Any:
    keys = _pack(builder, best, origins)
    return _call(builder, f"llvm.vector.reduce.smax.v{LANES}i64", _I64, keys)


@_emits(types.int64)
def _store_keys(builder: Any, keys: Any, at: Any, best: Any, origins: Any) -> Any:
    builder.store(_pack(builder, best, origins), _keys_at(builder, keys, at), align=8)
    return at


@_emits(types.int64)
def _merge_keys(builder: Any, keys: Any, at: Any, distance: Any) -> Any:
    """Sixteen keys each become the greater of themselves and the key `distance` further on."""
    near, far = (
        _keys_at(builder, keys, at),
        _keys_at(builder, keys, builder.add(at, distance)),
    )
    pair = builder.load(near, align=8), builder.load(far, align=8)
    builder.store(_call(builder, f"llvm.smax.v{LANES}i64", _KEYS, *pair), near, align=8)
    return at


@compiled
def _window(geometry: Any, axis: int, output: int) -> tuple[int, int]:
    """`Windows.of`, for the box's output-th output, kept inside the input."""
    along = (geometry[axis, FIRST] + output) * geometry[axis, STEP]
    start, stop = along + geometry[axis, LEAD], along + geometry[axis, REACH]
    if geometry[axis, DIVISOR] > 1:
        divisor = np.uint64(geometry[axis, DIVISOR])
        start, stop = (
            np.int64(np.uint64(start) // divisor),
            np.int64(np.uint64(stop) // divisor),
        )
    unit, length = geometry[axis, UNIT], geometry[axis, LENGTH]
    return min(start * unit, length - 1), min(max(stop, start + 1) * unit, length)


@compiled
def _locate_rows(geometry: Any, first: int, rows: Any) -> None:
    """For each row of outputs: its volume in x, its corner in that, its planes and its lines."""
    channels, depth, height = geometry[C, COUNT], geometry[D, COUNT], geometry[H, COUNT]
    line_pitch = geometry[W, LENGTH]
    plane_pitch = geometry[H, LENGTH] * line_pitch
    rest, oh = divmod(first, height)
    rest, od = divmod(rest, depth)
    n, c = divmod(rest, channels)
    for row in range(len(rows)):
        channel = (geometry[N, FIRST] + n) * geometry[C, LENGTH] + geometry[C, FIRST] + c
        rows[row, 0] = channel * geometry[D, LENGTH] * plane_pitch
        if row < depth * height:
            d0, d1 = _window(geometry, D, od)
            h0, h1 = _window(geometry, H, oh)
            rows[row, 1] = d0 * plane_pitch + h0 * line_pitch
            rows[row, 2], rows[row, 3] = d1 - d0, h1 - h0
        else:  # every volume has the same windows, and a copy is cheaper than four divisions
            for field in range(1, 4):
                rows[row, field] = rows[np.uint64(row - depth * height), field]
        oh += 1
        if oh == height:
            oh, od = 0, od + 1
            if od == depth:
                od, c = 0, c + 1
                if c == channels:
                    c, n = 0, n + 1


@compiled
def _position(key: int) -> Any:
    return np.uint64((key if key >> 32 == NAN_RANK else ~key) & 0xFFFFFFFF)


@compiled
def _pool_wide(source: Any, rows: Any, spans: Any, target: Any) -> None:
    x, plane_pitch, line_pitch, infinity = source
    y, indices, out, out_pitch = target
    for row in range(len(rows)):
        volume = rows[row, 0]
        for o in range(len(spans)):
            best, origins = _filled(NO_RANK), _filled(0)
            for plane in range(rows[row, 2]):
                for line in range(rows[row, 3]):
                    corner = rows[row, 1] + plane * plane_pitch + line * line_pitch
                    at, stop = corner + spans[o, 0], corner + spans[o, 1]
                    while stop - at > LANES:
                        ranks = _rank(_load(x, volume + at), infinity)
                        best, origins = _take(best, origins, ranks, at)
                        at += LANES
                    ranks = _first(_rank(_load(x, volume + at), infinity), stop - at)
                    best, origins = _take(best, origins, ranks, at)
            position = _position(_greatest_key(best, origins))
            y[np.uint64(out + o)] = x[np.uint64(volume) + position]
            indices[np.uint64(out + o)] = position
        out += out_pitch


@compiled
def _pool_narrow(source: Any, rows: Any, spans: Any, target: Any, keys: Any, run: int) -> None:
    """`run` is a power of two, and two runs, one from each end, cover any window exactly."""
    x, plane_pitch, line_pitch, infinity = source
    y, indices, out, out_pitch = target
    left, columns = spans[0, 0], spans[-1, 1] - spans[0, 0]
    for row in range(len(rows)):
        volume, corner = rows[row, 0], rows[row, 1] + left
        for column in range(0, columns, LANES):
            best, origins = _filled(NO_RANK), _filled(0)
            for plane in range(rows[row, 2]):
                at = corner + column + plane * plane_pitch
                for _ in range(rows[row, 3]):
                    ranks = _rank(_load(x, volume + at), infinity)
                    best, origins = _take(best, origins, ranks, at)
                    at += line_pitch
            _store_keys(keys, row * columns + column, best, origins)
    covered = 1
    while covered < run:
        for at in range(0, len(rows) * columns, LANES):
            _merge_keys(keys, at, covered)
        covered *= 2
    for row in range(len(rows)):
        volume, base = np.uint64(rows[row, 0]), row * columns - left
        for o in range(len(spans)):
            head, tail = (
                np.uint64(base + spans[o, 0]),
                np.uint64(base - run + spans[o, 1]),
            )
            position = _position(max(keys[head], keys[tail]))
            y[np.uint64(out + o)] = x[volume + position]
            indices[np.uint64(out + o)] = position
        out += out_pitch


@compiled
def pool_rows(
    first: int, stop: int, x: Any, geometry: Any, infinity: int, y: Any, indices: Any
) -> None:
    """Fill rows [first, stop) of the box's outputs. All arrays but `geometry` are flat."""
    source = x, geometry[H, LENGTH] * geometry[W, LENGTH], geometry[W, LENGTH], infinity
    width = geometry[W, COUNT]
    stride = geometry[W, STEP] * geometry[W, UNIT] // geometry[W, DIVISOR]
    block = BATCH_KEYS // min(stride + 2, WIDE_WINDOW)
    for column in range(0, width, block):
        spans = np.empty((min(block, width - column), 2), np.int64)
        least, most = geometry[W, LENGTH], 1
        for o in range(len(spans)):
            start, end = _window(geometry, W, column + o)
            spans[o, 0], spans[o, 1] = start, end
            least, most = min(least, end - start), max(most, end - start)
        run = 1
        while 2 * run < most:
            run *= 2
        narrow = most < WIDE_WINDOW and run <= least
        columns = spans[-1, 1] - spans[0, 0] if narrow else 1
        batch = max(1, min(stop - first, BATCH_ROWS, BATCH_KEYS // columns))
        keys = np.empty(batch * columns + 2 * LANES, np.int64)
        table = np.empty((batch, 4), np.int64)
        for row in range(first, stop, batch):
            rows = table[: stop - row]
            _locate_rows(geometry, row, rows)
            target = y, indices, row * width + column, width
            if narrow:
                _pool_narrow(source, rows, spans, target, keys, run)
            else:
                _pool_wide(source, rows, spans, target)
