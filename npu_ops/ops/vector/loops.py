"""Loops over contiguous tensors. A dtype's kernel is compiled when it is first needed."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from npu_ops.core.dtypes import element_bytes, is_float
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import (
    FEATURES,
    I32,
    REGISTER_BYTES,
    Code,
    Value,
    Variable,
    emitted,
    size_bytes,
    source_digest,
)
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.vector.lanes import ELEMENTWISE, REDUCTIONS, SERVED, Lanes

STRIP = 2048  # columns whose running results stay in the first-level cache
AT_ONCE = 4  # registers folded side by side, to hide the latency of each
SHORT_ROWS = 3  # rows are short when a register holds this many
LONG_ROW = 16  # registers; from here on, aligned stores repay one more of them
# A fold does too much with each load for the CPU to run far enough ahead by itself.
ROW_PREFETCH_BYTES = 8192
STRIP_PREFETCH_BYTES = 2048  # a strip ends before the row does

# By lanes and their bits: the CPU feature, and its instruction.
_PERMUTES = {
    (8, 64): ("avx512f", "avx512.permvar.di.512"),
    (8, 32): ("avx2", "avx2.permd"),
    (16, 32): ("avx512f", "avx512.permvar.si.512"),
    (32, 16): ("avx512bw", "avx512.permvar.hi.512"),
    (64, 8): ("avx512vbmi", "avx512.permvar.qi.512"),
}


class Walk(NamedTuple):
    """Where a block of rows and columns lies in a tensor, counted in elements."""

    start: Any
    row_stride: Any
    stride: Any  # 1, or 0 for a broadcast


def _cases(
    code: Code, op: Value, ops: tuple[str, ...], dtype: str, cast: Value | None = None
) -> Iterator[Lanes]:
    served = [number for number, name in enumerate(ops) if dtype in SERVED[name]]
    return (Lanes(ops[number], dtype, cast) for number in code.cases(op, served))


def _registers(code: Code, count: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """The position and mask of each register of `count` elements; only a tail has a mask."""
    full = count & -lanes
    with code.loop(0, full, lanes) as at:
        yield at, None
    with code.when(full < count):
        yield full, code.first_lanes(lanes, count - full)


def _aligned(code: Code, lanes: Lanes, z: Value, first: Value, count: Value) -> Iterator[Value]:
    """Positions of registers that cover z[first:][:count]. In a long row only the two at the ends
    cross a cache line; they overlap their neighbours."""
    item = 4 if lanes.op == "div" and not is_float(lanes.dtype) else size_bytes(lanes.element)
    lead = (z + first * item).bytes_to_next(lanes.count * item) // item
    start = Variable(code.constant(0))
    step = Variable(lead.where(count < LONG_ROW * lanes.count, lanes.count))
    with code.repeat(lambda: start.get() < count):
        yield start.get().at_most(count - lanes.count)
        start.set(start.get() + step.get())
        step.set(code.constant(lanes.count))


def _permute(value: Value, order: Value) -> Value:
    """Lanes picked at run time; a position past the last lane wraps around."""
    element, order = value.element, order & value.lanes - 1
    if value.lanes * 4 == REGISTER_BYTES:
        value = value.to(I32)
    feature, name = _PERMUTES.get((value.lanes, value.element.width), ("", ""))
    if feature in FEATURES:
        return value.call(f"llvm.x86.{name}", order.to(value.element)).to(element)
    builder, picked = value.builder, value.raw
    for lane in map(I32, range(value.lanes)):
        source = builder.extract_element(order.raw, lane)
        picked = builder.insert_element(picked, builder.extract_element(value.raw, source), lane)
    return Value(builder, picked).to(element)


def _load(address: Value, mask: Value | None, otherwise: Value) -> Value:
    return address.load(otherwise.raw.type) if mask is None else address.load_lanes(mask, otherwise)


def _store(address: Value, at: Value, value: Value, mask: Value | None) -> None:
    address += at * size_bytes(value.element)
    if mask is None:
        address.store(value)
    else:
        address.store_lanes(value, mask)


def _results(code: Code, lanes: Lanes, carried: Value, unrounded: Value) -> Iterator[Value]:
    """What a reduction stores: its own dtype, or float64 for a part of a float sum."""
    for keeps in code.either(unrounded.differs(0)) if carried.is_float else [False]:
        yield carried if keeps else lanes.end(carried)


class _Reader:
    """One input of a block whose rows have `columns` elements."""

    def __init__(self, code: Code, lanes: Lanes, array: Value, walk: Walk, columns: Value) -> None:
        self.code, self.walk, self.item = code, walk, size_bytes(lanes.element)
        self.first = array + walk.start * self.item
        self.zeros = code.constant(0, lanes.element, lanes.count)
        lane = code.constant(0, I32, lanes.count).lane_numbers()
        row = (
            lane * (code.constant(2**16) // columns + 1) >> 16
        )  # lane // columns, with one division
        self.order = row * walk.row_stride + (lane - row * columns) * walk.stride

    def along(self, row: Value) -> Callable[[Value], Value]:
        """Full registers. A broadcast element is spread in memory, so one loop serves any case."""
        first, spread = self._address(row), self.code.stack(REGISTER_BYTES)
        spread.store(first.load(self.zeros.element).splat(self.zeros.lanes))
        start, step = first.where(self.walk.stride.equals(0), spread), self.walk.stride * self.item
        return lambda column: (start + column * step).load(self.zeros.raw.type)

    def short_rows(self, row: Value, rows: Value, columns: Value) -> Value:
        """Several short rows in one register."""
        _, row_stride, stride = self.walk
        reach = (rows - 1) * row_stride + (columns - 1) * stride + 1
        mask = self.code.first_lanes(self.zeros.lanes, reach)
        held = self._address(row).load_lanes(mask, self.zeros)
        return _permute(held, self.order)

    def _address(self, row: Value) -> Value:
        address: Value = self.first + row * self.walk.row_stride * self.item
        return address


@emitted
def _apply(
    code: Code, dtype: str, op: Value, cast: Value, rows: Value, columns: Value,
    x: Value, in_x: Walk, y: Value, in_y: Walk, z: Value, z_at: Value,
) -> None:  # fmt: skip
    """A block of consecutive rows of z."""
    for lanes in _cases(code, op, ELEMENTWISE, dtype, cast):
        inputs = [(x, in_x)] if lanes.op == "exp" else [(x, in_x), (y, in_y)]
        readers = [_Reader(code, lanes, array, walk, columns) for array, walk in inputs]
        for is_short in code.either(columns < lanes.count):
            together = code.constant(lanes.count) // columns if is_short else code.constant(1)
            with code.loop(0, rows, together) as row:
                place, left = z_at + row * columns, (rows - row) * columns
                if not is_short:
                    reads = [reader.along(row) for reader in readers]
                    for at in _aligned(code, lanes, z, place, columns):
                        _store(z, place + at, lanes.apply(*(read(at) for read in reads)), None)
                    continue
                # A masked store is slow, and the rows to come overwrite a full one's excess.
                for room in code.either(left >= lanes.count):
                    held = together if room else rows - row
                    parts = (reader.short_rows(row, held, columns) for reader in readers)
                    mask = None if room else code.first_lanes(lanes.count, left)
                    _store(z, place, lanes.apply(*parts), mask)


@emitted
def _fold_rows(
    code: Code, dtype: str, op: Value, x: Value, y: Value, start: Value, stop: Value,
    length: Value, runs: Value, kept: Value, unrounded: Value,
) -> None:  # fmt: skip
    """For x as [outer, runs, kept, length] and y as [outer, kept]."""
    for lanes in _cases(code, op, REDUCTIONS, dtype):
        is_plain = unrounded.equals(0) & runs.equals(1)
        for short in code.either((length * SHORT_ROWS <= lanes.count) & is_plain):
            if short:
                _fold_short_rows(code, lanes, x, y, start, stop, length)
                continue
            with code.loop(start, stop) as row:
                first, row_bytes = Variable(row), length * element_bytes(dtype)
                with code.when(runs > 1):
                    first.set(row + row // kept * kept * (runs - 1))
                total = Variable(lanes.begin(lanes.neutral(code)))
                with code.loop(0, runs) as run:
                    _fold_row(
                        code, lanes, x + (first.get() + run * kept) * row_bytes, length, total
                    )
                for result in _results(code, lanes, lanes.fold_lanes(total.get()), unrounded):
                    _store(y, row, result.shuffle([0]), None)


def _fold_row(code: Code, lanes: Lanes, first: Value, length: Value, total: Variable) -> None:
    item, stride = size_bytes(lanes.element), lanes.count * AT_ONCE
    with code.loop(0, length & -stride, stride) as at:
        starts = [first + (at + k * lanes.count) * item for k in range(AT_ONCE)]
        total.set(lanes.fold(total.get(), _fold_all(code, lanes, starts, None)))
    rest = first + (length & -stride) * item
    for at, mask in _registers(code, length & stride - 1, lanes.count):
        total.set(lanes.fold(total.get(), _fold_all(code, lanes, [rest + at * item], mask)))


def _fold_short_rows(
    code: Code, lanes: Lanes, x: Value, y: Value, start: Value, stop: Value, length: Value
) -> None:
    """A register holds several rows, and each row is folded into a lane of its own."""
    neutral, together = lanes.neutral(code), code.constant(lanes.count) // length
    firsts = code.constant(0, I32, lanes.count).lane_numbers() * length
    with code.loop(start, stop, together) as row:
        mask = code.first_lanes(lanes.count, together.at_most(stop - row) * length)
        held = _load(x + row * length * size_bytes(lanes.element), mask, neutral)
        total = Variable(lanes.begin(neutral))
        with code.loop(0, length) as column:
            total.set(lanes.fold(total.get(), lanes.begin(_permute(held, firsts + column))))
        for room in code.either(row + lanes.count <= stop):
            last = None if room else code.first_lanes(lanes.count, stop - row)
            _store(y, row, lanes.end(total.get()), last)


def _fold_all(
    code: Code,
    lanes: Lanes,
    starts: list[Value],
    mask: Value | None,
    ahead: int = ROW_PREFETCH_BYTES,
) -> Value:
    if len(starts) == 1:
        (starts[0] + ahead).prefetch()
        return lanes.begin(_load(starts[0], mask, lanes.neutral(code)))
    halves = starts[: len(starts) // 2], starts[len(starts) // 2 :]
    return lanes.fold(*(_fold_all(code, lanes, half, mask, ahead) for half in halves))


@emitted
def _fold_strip(
    code: Code, dtype: str, op: Value, x: Value, x_at: Value, y: Value, y_at: Value,
    length: Value, pitch: Value, columns: Value, unrounded: Value,
) -> None:  # fmt: skip
    """`columns` results, each the fold of `length` elements that lie `pitch` apart."""
    item, totals = element_bytes(dtype), code.stack(STRIP * 8)
    for lanes in _cases(code, op, REDUCTIONS, dtype):
        nothing = lanes.begin(lanes.neutral(code))
        kind, width = nothing.raw.type, size_bytes(nothing.element)
        with code.loop(0, columns, lanes.count) as at:
            (totals + at * width).store(nothing)
        full = length & -AT_ONCE
        for first, stop, step in ((code.constant(0), full, AT_ONCE), (full, length, 1)):
            with code.loop(first, stop, step) as row:
                rows = [x + (x_at + (row + k) * pitch) * item for k in range(step)]
                for at, mask in _registers(code, columns, lanes.count):
                    starts = [each + at * item for each in rows]
                    part = _fold_all(code, lanes, starts, mask, STRIP_PREFETCH_BYTES)
                    total = totals + at * width
                    total.store(lanes.fold(total.load(kind), part))
        for at, mask in _registers(code, columns, lanes.count):
            for result in _results(code, lanes, (totals + at * width).load(kind), unrounded):
                _store(y, y_at + at, result, mask)


@cache
def elementwise_kernel(dtype: str) -> Callable[..., None]:
    digest = source_digest(Lanes)

    def elementwise(
        start: int, stop: int, pieces: int, op: int, cast: int, x: Any, y: Any, z: Any, axes: Any
    ) -> None:
        """z[start:stop]. Rows of `axes` are (extent, x's stride, y's stride), innermost first."""
        digest  # noqa: B018
        if fork_join(pieces):
            return
        width, height, depth = axes[0, 0], axes[1, 0], axes[2, 0]
        while start < stop:
            rest, x_at, y_at = start, 0, 0
            for axis in range(len(axes)):
                index, rest = rest % axes[axis, 0], rest // axes[axis, 0]
                x_at += index * axes[axis, 1]
                y_at += index * axes[axis, 2]
            rows, columns = 1, min(width - start % width, stop - start)
            if columns == width:
                rows = min(height - start // width % height, (stop - start) // width)
            planes, size = 1, rows * columns
            if size == width * height:
                planes = min(depth - start // size % depth, (stop - start) // size)
            for _ in range(planes):
                in_x, in_y = Walk(x_at, axes[1, 1], axes[0, 1]), Walk(y_at, axes[1, 2], axes[0, 2])
                _apply(dtype, op, cast, rows, columns, x, in_x, y, in_y, z, start)
                start, x_at, y_at = start + size, x_at + axes[2, 1], y_at + axes[2, 2]

    return compiled(elementwise, dtype)


@cache
def reduce_kernel(dtype: str) -> Callable[..., None]:
    digest = source_digest(Lanes)

    def reduce(
        start: int, stop: int, pieces: int, op: int, x: Any, y: Any,
        runs: int, length: int, inner: int, unrounded: bool,
    ) -> None:  # fmt: skip
        """y[start:stop], for y as [outer, inner]. x is [outer, length, inner] where there is one
        run, else [outer, runs, inner, length]."""
        digest  # noqa: B018
        if fork_join(pieces):
            return
        if inner == 1 or runs > 1:
            _fold_rows(dtype, op, x, y, start, stop, length, runs, inner, unrounded)
            return
        while start < stop:
            column = start % inner
            columns = min(min(inner - column, stop - start), STRIP)
            x_at = (start - column) * length + column
            _fold_strip(dtype, op, x, x_at, y, start, length, inner, columns, unrounded)
            start += columns

    return compiled(reduce, dtype)
