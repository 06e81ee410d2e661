"""The pooling kernel: maxima and their positions, on bit patterns, 16 lanes at a time.

A float becomes an integer *rank* of the same order, in which both zeros are 0 and every NaN is
the greatest. Each lane folds its share of a window in memory order. Its rank and position then
pack into one 64-bit *key*, made so that the greater key is the winner under all the rules for
ties and NaNs. What is left of the fold is a plain maximum, in any order.

Narrow windows fold whole rows over D and H, one column a lane, then take maxima along W. Wide
windows spread along the lanes, one output at a time.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import I32, I64, Array, Code, Value, Variable, emitted, source_digest, vector
from npu_ops.cpu.threads import fork_join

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


class Source(NamedTuple):
    x: Any
    plane_pitch: Any
    line_pitch: Any
    infinity: Any  # its bits, at the top of 32


class InputLines(NamedTuple):
    """The lines of x under one row of outputs."""

    volume: Any  # where its channel starts in x
    corner: Any  # where its first line starts in that
    planes: Any
    lines: Any


class _Fold:
    """Each lane's best rank so far, and where the load that held it started."""

    def __init__(self, code: Code, source: Source, row: InputLines) -> None:
        self.code, self.source, self.row = code, source, row
        self.best = Variable(code.constant(NO_RANK, I32, LANES))
        self.origins = Variable(code.constant(0, I32, LANES))

    def lines(self) -> Iterator[Value]:
        """Where each line starts in the volume."""
        (_, plane_pitch, line_pitch, _), (_, corner, planes, lines) = self.source, self.row
        with (
            self.code.loop(corner, corner + planes * plane_pitch, plane_pitch) as plane,
            self.code.loop(plane, plane + lines * line_pitch, line_pitch) as line,
        ):
            yield line

    def take(self, at: Value, count: Value | None = None) -> None:
        """The fold's one rule: take a candidate that is greater than the best so far, or is NaN."""
        bits = self._load(self.row.volume + at)
        size = bits & NAN_RANK
        ranks = size.where(bits < 0, size.like(0) - size)
        ranks = ranks.where(size > self.source.infinity, NAN_RANK)
        if count is not None:
            ranks = ranks.like(NO_RANK).where(self.code.first_lanes(LANES, count), ranks)
        greater = ranks > self.best.get()
        self.origins.set(self.origins.get().where(greater | ranks.equals(NAN_RANK), at))
        self.best.set(self.best.get().where(greater, ranks))

    def keys(self) -> Value:
        """Of equal ranks the first position gives the greater key; of NaNs, the last."""
        best = self.best.get()
        positions = self.origins.get() + best.lane_numbers()
        order = (positions ^ -1).where(best.equals(NAN_RANK), positions)
        return best.to(I64, signed=False) << 32 | order.to(I64, signed=False)

    def _load(self, at: Value) -> Value:
        """x[at : at+16] with the sign in each lane's top bit. Nothing past x's end is read."""
        x, code = self.source.x, self.code
        (x.at(at) + PREFETCH_BYTES).prefetch()
        zeros, left = code.constant(0, x.item, LANES), x.size - at
        loaded = Variable(zeros)
        for whole in code.either(left >= LANES, likely=True):
            if whole:
                loaded.set(x.at(at).load(zeros.raw.type))
            else:
                loaded.set(x.at(at).load_lanes(code.first_lanes(LANES, left), zeros))
        return loaded.get().to(I32, signed=False) << 32 - int(x.item.width)


@emitted
def _fold_window(code: Code, source: Source, row: InputLines, width: Value, keys: Array) -> None:
    """keys[0] becomes the key of a window whose lines have this width."""
    fold, last = _Fold(code, source, row), width - 1 & -LANES
    for start in fold.lines():
        with code.loop(start, start + last, LANES) as at:
            fold.take(at)
        fold.take(start + last, width - last)
    keys.store(fold.keys().call("llvm.vector.reduce.smax.{}", returns=I64))


@emitted
def _fold_columns(
    code: Code, source: Source, row: InputLines, columns: Value, keys: Array, first: Value
) -> None:
    """Each column's key, from keys[first] on. The last register's excess is junk."""
    with code.loop(0, columns, LANES) as column:
        fold = _Fold(code, source, row)
        for start in fold.lines():
            fold.take(start + column)
        keys.at(first + column).store(fold.keys())


@emitted
def _merge_keys(code: Code, keys: Array, count: Value, distance: Value) -> None:
    """Each key becomes the greater of itself and the key `distance` further on."""
    with code.loop(0, count, LANES) as at:
        near, far = (keys.at(place).load(vector(I64, LANES)) for place in (at, at + distance))
        keys.at(at).store(near.call("llvm.smax.{}", far))


@compiled
def _window(geometry: Any, axis: int, output: int) -> tuple[int, int]:
    """`Windows.of`, for the box's output-th output, kept inside the input."""
    along = (geometry[axis, FIRST] + output) * geometry[axis, STEP]
    start, stop = along + geometry[axis, LEAD], along + geometry[axis, REACH]
    if geometry[axis, DIVISOR] > 1:
        divisor = np.uint64(geometry[axis, DIVISOR])
        start, stop = (np.int64(np.uint64(start) // divisor), np.int64(np.uint64(stop) // divisor))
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


# These two have no cache of their own, which would miss an edit to the vector layer.
@register_jitable(error_model="numpy")
def _pool_wide(source: Source, rows: Any, spans: Any, target: Any, keys: Any) -> None:
    x, (y, indices, out, out_pitch) = source.x, target
    for row in range(len(rows)):
        volume = rows[row, 0]
        for o in range(len(spans)):
            lines = InputLines(volume, rows[row, 1] + spans[o, 0], rows[row, 2], rows[row, 3])
            _fold_window(source, lines, spans[o, 1] - spans[o, 0], keys)
            position = _position(keys[0])
            y[np.uint64(out + o)] = x[np.uint64(volume) + position]
            indices[np.uint64(out + o)] = position
        out += out_pitch


@register_jitable(error_model="numpy")
def _pool_narrow(source: Source, rows: Any, spans: Any, target: Any, keys: Any, run: int) -> None:
    """`run` is a power of two, and two runs, one from each end, cover any window exactly."""
    x, (y, indices, out, out_pitch) = source.x, target
    left, columns = spans[0, 0], spans[-1, 1] - spans[0, 0]
    for row in range(len(rows)):
        lines = InputLines(rows[row, 0], rows[row, 1] + left, rows[row, 2], rows[row, 3])
        _fold_columns(source, lines, columns, keys, row * columns)
    covered = 1
    while covered < run:
        _merge_keys(keys, len(rows) * columns, covered)
        covered *= 2
    for row in range(len(rows)):
        volume, base = np.uint64(rows[row, 0]), row * columns - left
        for o in range(len(spans)):
            head, tail = (np.uint64(base + spans[o, 0]), np.uint64(base - run + spans[o, 1]))
            position = _position(max(keys[head], keys[tail]))
            y[np.uint64(out + o)] = x[volume + position]
            indices[np.uint64(out + o)] = position
        out += out_pitch


@partial(compiled, digest=source_digest())
def pool_rows(
    first: int, stop: int, pieces: int, x: Any, geometry: Any, infinity: int, y: Any, indices: Any
) -> None:
    """Fill rows [first, stop) of the box's outputs. All arrays but `geometry` are flat."""
    if fork_join(pieces):
        return
    source = Source(x, geometry[H, LENGTH] * geometry[W, LENGTH], geometry[W, LENGTH], infinity)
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
                _pool_wide(source, rows, spans, target, keys)
