"""The loops of the reductions.

A float sum is taken in float64. Its last bits depend on the order of adding, so each loop has one
order that no split among threads changes.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import NamedTuple

from llvmlite import ir

from npu_ops.core.dtypes import element_bytes, is_float
from npu_ops.cpu.copies import AHEAD_BYTES, LINE
from npu_ops.cpu.jobs import Piece
from npu_ops.cpu.permute import concatenated, permute
from npu_ops.cpu.promote import FLOAT_TYPES, promoted
from npu_ops.cpu.simd import (
    F32,
    F64,
    I32,
    I64,
    REGISTER_BYTES,
    Code,
    Type,
    Value,
    Variable,
    size_bytes,
    vector,
)
from npu_ops.cpu.strides import Block, Cursor
from npu_ops.ops.vector.lanes import flip, from_float, lowest, rank, times_plus, to_float

AT_ONCE = 4  # terms that are folded as a tree before they join a total, to hide the latency
WAYS = 2  # registers that a total takes
TOTALS_BYTES = 16 << 10  # running totals that stay in the first-level cache
MOST_ROWS = 64  # that are folded into a total while it is in registers
STAGE = 256  # elements of short runs that are joined before they are folded
# A fold does too much with each load for the CPU to run far enough ahead by itself.
ROW_AHEAD_BYTES = 8192


class Folding(NamedTuple):
    """One reduction from one real dtype to another."""

    op: str
    source: str
    target: str
    in_sequence: bool = False  # as in numpy, terms join the total one by one and in their own dtype
    parts: int = 1  # 2 where the numbers are the parts of complex ones

    @property
    def item(self) -> int:
        return element_bytes(self.source)

    @property
    def carrier(self) -> Type:
        """What a total is held in: float64 for a float sum, and ranks for a maximum."""
        if self.op == "sum" and is_float(self.source):
            return FLOAT_TYPES[self.source] if self.in_sequence else F64
        return ir.IntType(8 * element_bytes(self.target))

    @property
    def lanes(self) -> int:
        """The lanes of a total's register."""
        return REGISTER_BYTES // size_bytes(self.carrier)

    @property
    def held(self) -> int:
        """The elements that `permute` can pick from."""
        return self.lanes if self.op == "amax" else REGISTER_BYTES // max(self.item, 4)

    def neutral(self, code: Code, lanes: int) -> Value:
        """Elements that change no result."""
        bits = lowest(self.source) if self.op == "amax" else 0
        return code.constant(bits, ir.IntType(8 * self.item), lanes)

    def load(self, code: Code, address: Value, lanes: int, left: Value | None = None) -> Value:
        """Elements, of which only the first `left` are read."""
        neutral = self.neutral(code, lanes)
        if left is None:
            return address.load(neutral.raw.type)
        return address.load_lanes(code.first_lanes(lanes, left), neutral)

    def begin(self, bits: Value) -> Value:
        """Elements as a total holds them."""
        if self.source == "bfloat16" and self.op == "sum":  # one instruction fewer than a shift
            return bits.like(0).interleave(bits).view(F32).to(F64)
        if self.carrier in (F32, F64):
            return to_float(bits, self.source).to(self.carrier)
        numbers = promoted(bits, self.source, self.target)
        return rank(numbers, self.source) if self.op == "amax" else numbers

    def join(self, a: Value, b: Value) -> Value:
        return a.call("llvm.smax.{}", b) if self.op == "amax" else a + b

    def tree(self, terms: list[Value]) -> Value:
        if len(terms) == 1:
            return terms[0]
        a, b = self.tree(terms[: len(terms) // 2]), self.tree(terms[len(terms) // 2 :])
        if not a.is_float:
            return self.join(a, b)
        # a * 1 + b has the same bits, and leaves the adders free to convert the next terms.
        return times_plus(a, a.like(1.0).call("llvm.arithmetic.fence.{}"), b)

    def end(self, total: Value) -> Value:
        if total.is_float:
            return from_float(total, self.target)
        return flip(total, self.source) if self.op == "amax" else total


class _Total:
    """A running result in each lane of some registers."""

    def __init__(self, code: Code, fold: Folding, ways: int = WAYS) -> None:
        self.code, self.fold, self.lanes = code, fold, ways * fold.lanes
        nothing = fold.begin(fold.neutral(code, fold.lanes))
        self.registers = {way * fold.lanes: Variable(nothing) for way in range(ways)}

    def take(self, addresses: list[Value], left: Value | None = None) -> None:
        """Fold in the first `left` elements at each address, by default one for each lane."""
        code, fold = self.code, self.fold
        for lane, total in self.registers.items():
            rest, skipped = None if left is None else left - lane, lane * fold.item
            terms = [fold.begin(fold.load(code, a + skipped, fold.lanes, rest)) for a in addresses]
            terms = terms if fold.in_sequence else [fold.tree(terms)]
            total.set(reduce(fold.join, terms, total.get()))

    def take_groups(self, first: Value, length: Value, ahead: int = AHEAD_BYTES) -> Value:
        """Fold in a row's whole groups, and return how many elements those are."""
        group, item = AT_ONCE * self.lanes, self.fold.item
        with self.code.loop(0, length & -group, group) as at:
            for line in range(0, group * item, LINE):
                (first + at * item + (ahead + line)).prefetch()
            self.take([first + (at + k * self.lanes) * item for k in range(AT_ONCE)])
        return length & -group

    def take_row(self, first: Value, length: Value) -> None:
        done = self.take_groups(first, length, ROW_AHEAD_BYTES)
        for at, left in _registers(self.code, done, length, self.lanes):
            self.take([first + at * self.fold.item], left)

    def load(self, address: Value) -> None:
        for lane, total in self.registers.items():
            total.set((address + lane * size_bytes(self.fold.carrier)).load(total.get().raw.type))

    def store(self, address: Value) -> None:
        for lane, total in self.registers.items():
            (address + lane * size_bytes(self.fold.carrier)).store(total.get())

    def result(self) -> Value:
        """The fold of all lanes, as one element of the target."""
        total = reduce(self.fold.join, (each.get() for each in self.registers.values()))
        return self.fold.end(_across(self.fold, total).shuffle([0] * 4)).shuffle([0])


def _across(fold: Folding, total: Value) -> Value:
    """The fold of a register's lanes, by halves."""
    while half := total.lanes // 2:
        total = fold.join(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
    return total


def _registers(
    code: Code, start: Value | int, stop: Value, lanes: int
) -> Iterator[tuple[Value, Value | None]]:
    """The position of each `lanes` elements, and how many are left if those are fewer."""
    full = stop & -lanes
    with code.loop(start, full, lanes) as at:
        yield at, None
    with code.when(full < stop):
        yield full, stop - full


def fold_rows(code: Code, piece: Piece, fold: Folding) -> None:
    """Each result is the fold of one row. The last takes what is left of the job's elements."""
    length, left = piece.number(), Variable(piece.number())
    left.set(left.get() - piece.start * length)
    kept = Cursor(code, piece, 2, piece.start)
    for x_at, y_at in kept.elements(piece.stop - piece.start):
        total = _Total(code, fold)
        total.take_row(piece.source + x_at, length.at_most(left.get()))
        (piece.target + y_at).store(total.result())
        left.set(left.get() - length)


def sum_with_size(code: Code, piece: Piece, fold: Folding) -> None:
    """Each result is a pair: the sum of a part of x, and roughly that of the terms' magnitudes."""
    length, elements = piece.number(), piece.number()
    with code.loop(piece.start, piece.stop) as part:
        total, start = _Total(code, fold, AT_ONCE * WAYS), part * length
        sizes = Variable(code.constant(0, F32, total.lanes))
        for at, left in _registers(code, start, elements.at_most(start + length), total.lanes):
            first = piece.source + at * fold.item
            for line in range(0, total.lanes * fold.item, LINE):
                (first + ROW_AHEAD_BYTES + line).prefetch()
            total.take([first], left)
            terms = to_float(fold.load(code, first, total.lanes, left), fold.source)
            sizes.set(sizes.get() + terms.call("llvm.fabs.{}"))
        (piece.target + part * 16).store(total.result())
        (piece.target + part * 16 + 8).store(_across(fold, sizes.get()).to(F64))


def fold_short_rows(code: Code, piece: Piece, fold: Folding) -> None:
    """A register holds several adjacent rows, and each is folded into a lane of its own."""
    length, stop = piece.number(), piece.stop
    together = (code.constant(fold.held) // length).at_most(fold.lanes)
    firsts = code.constant(0, I32, fold.held).lane_numbers() * length
    with code.loop(piece.start, stop, together) as row:
        first, rows = piece.source + row * length * fold.item, together.at_most(stop - row)
        held = fold.load(code, first, fold.held, rows * length)
        total = Variable(fold.begin(fold.neutral(code, fold.lanes)))
        with code.loop(0, length) as column:
            terms = permute(held, firsts + column).shuffle(range(fold.lanes))
            total.set(fold.join(total.get(), fold.begin(terms)))
        results, y = fold.end(total.get()), piece.target + row * element_bytes(fold.target)
        _store(code, results, y, code.constant(element_bytes(fold.target)), stop - row)


def fold_runs(code: Code, piece: Piece, fold: Folding) -> None:
    """Each result is the fold of several runs, in the order that they would have as one row.

    What does not make whole groups where it lies is joined up on a stage first. A result may also
    take just the next `terms` of the runs' elements, as the parts of a whole sum do.
    """
    terms, left, item = piece.number(), Variable(piece.number()), fold.item
    left.set(left.get() - piece.start * terms)
    kept, reduced = Cursor(code, piece, 2, piece.start), Cursor(code, piece, 1, piece.start * terms)
    group, lanes = AT_ONCE * WAYS * fold.lanes, REGISTER_BYTES // item
    stage = code.stack((STAGE + 2 * group) * item)

    def append(first: Value, count: Value) -> None:
        """The stores are aligned, so the first takes in what its register holds already."""
        held = staged.get() & lanes - 1
        source, target = first + held * -item, stage + (staged.get() - held) * item
        is_new = code.first_lanes(lanes, held) ^ code.first_lanes(lanes, held + count)
        target.store(source.load_lanes(is_new, fold.load(code, target, lanes)))
        with code.loop(lanes, held + count, lanes) as at:
            (target + at * item).store(
                fold.load(code, source + at * item, lanes, held + count - at)
            )
        staged.set(staged.get() + count)

    def take(first: Value, length: Value) -> None:
        is_long = length >= group
        append(first, head := length.where(is_long, staged.get() * -1 & group - 1))
        with code.when(is_long | (staged.get() >= STAGE)):
            done = total.take_groups(stage, staged.get())
            in_place = head + total.take_groups(first + head * item, length - head)
            rest = (stage + done * item).where(is_long, first + in_place * item)
            count = (staged.get() - done).where(is_long, length - in_place)
            staged.set(code.constant(0))
            append(rest, count)

    for x_at, y_at in kept.elements(piece.stop - piece.start):
        total, staged = _Total(code, fold), Variable(code.constant(0))
        for runs, length, (run_at,) in reduced.blocks(terms.at_most(left.get())):
            with code.loop(0, runs) as run:
                take(piece.source + (x_at + run_at + run * reduced.row_strides[0]), length)
        total.take_row(stage, staged.get())
        (piece.target + y_at).store(total.result())
        left.set(left.get() - terms)


def fold_turned(code: Code, piece: Piece, fold: Folding, ahead: int) -> None:
    """`fold_columns` of a transposed x, whose columns lie in order. Registers turn them back."""
    length, kept, lanes = piece.number(), Cursor(code, piece, 2, piece.start), fold.lanes
    (x_step, y_step), (x_pitch, y_pitch) = kept.column_strides, kept.row_strides
    for rows, columns, (x_at, y_at) in kept.blocks(piece.stop - piece.start):
        with code.loop(0, rows) as row, code.loop(0, columns, lanes) as column:
            x, left = piece.source + (x_at + row * x_pitch + column * x_step), columns - column
            starts = [x + (left - 1).at_most(lane) * x_step for lane in range(lanes)]
            total, done = Variable(fold.begin(fold.neutral(code, lanes))), code.constant(0)
            for count in (4 * AT_ONCE, AT_ONCE, 1):
                with code.loop(done, done := length & -count, count) as at:
                    places = [start + at * fold.item for start in starts]
                    for place in places if count > AT_ONCE else ():
                        (place + ahead).prefetch()
                    for first in range(0, count, step := min(count, max(lanes, AT_ONCE))):
                        held = [fold.load(code, a + first * fold.item, step) for a in places]
                        total.set(reduce(fold.join, _turned(fold, held), total.get()))
            y = piece.target + (y_at + row * y_pitch + column * y_step)
            _store(code, fold.end(total.get()), y, y_step, left)


def _turned(fold: Folding, columns: list[Value]) -> list[Value]:
    """What joins the totals, in order, from a few elements of each of their columns."""
    if columns[0].lanes == 1:
        return [fold.begin(concatenated(columns))]
    held = concatenated(list(map(fold.begin, columns)))
    for _ in range(0 if fold.in_sequence else AT_ONCE.bit_length() - 1):  # a group's tree
        held = fold.tree([held.shuffle(range(first, held.lanes, 2)) for first in (0, 1)])
    terms = [held]
    while terms[0].lanes > len(columns):
        terms = [each.shuffle(range(first, each.lanes, 2)) for first in (0, 1) for each in terms]
    return terms


def fold_columns(
    code: Code, piece: Piece, fold: Folding, ways: int, strands: int, is_scattered: bool
) -> None:
    """Each lane folds down its own column. A tile of totals takes a batch of rows at a time.

    A column's terms go to `strands` totals in turn. With one for each lane that `fold_rows` has,
    a transposed x gets the same bits as there.
    """
    length, batch, ahead = piece.number(), piece.number(), piece.number()
    kept, reduced = Cursor(code, piece, 2, piece.start), Cursor(code, piece, 1, code.constant(0))
    totals, row_offsets = code.stack(TOTALS_BYTES), code.stack(8 * MOST_ROWS)
    lanes, size = ways * fold.lanes, size_bytes(fold.carrier)
    y_step = kept.column_strides[1] if is_scattered else code.constant(element_bytes(fold.target))
    for tile in _tiles(code, piece, kept, fold, lanes, TOTALS_BYTES // size // strands):
        with code.loop(0, length, batch) as done:
            rows, listed = batch.at_most(length - done), Variable(row_offsets)
            for (offset,) in reduced.elements(rows):
                listed.get().store(offset)
                listed.set(listed.get() + 8)
            slots = Variable(totals)
            for x, y, left in tile:
                with code.loop(0, strands) as strand:
                    total, slot = _Total(code, fold, ways), slots.get() + strand * lanes * size
                    with code.when(done > 0):
                        total.load(slot)
                    for group in _groups(code, strand, rows, strands):
                        terms = [x + (row_offsets + row * 8).load(I64) for row in group]
                        for term, line in product(terms, range(0, lanes * fold.item, LINE)):
                            (term + ahead + line).prefetch()
                        total.take(terms, left)
                    total.store(slot)
                with code.when(done + rows >= length):
                    for at in range(0, lanes, fold.lanes):
                        ends = _over_strands(fold, slots.get() + at * size, strands, lanes * size)
                        count = code.constant(lanes) if left is None else left
                        _store(code, ends, y + y_step * at, y_step, count - at)
                slots.set(slots.get() + strands * lanes * size)


def _tiles(
    code: Code, piece: Piece, kept: Cursor, fold: Folding, lanes: int, room: int
) -> Iterator[Iterator[tuple[Value, Value, Value | None]]]:
    """The piece's results in tiles of up to `room`. A tile gives, for each `lanes` of them, the
    address in x and in y, and how many are left if those are fewer."""
    width, (x_pitch, y_pitch) = kept.width.at_most(room), kept.row_strides
    height = code.constant(room) // (width + (lanes - 1) & -lanes)

    def tile(block: Block, top: Value, start: Value) -> Iterator[tuple[Value, Value, Value | None]]:
        rows, columns, (x_at, y_at) = block
        with code.loop(top, rows.at_most(top + height)) as row:
            for at, left in _registers(code, start, columns.at_most(start + room), lanes):
                x = piece.source + (x_at + row * x_pitch + at * fold.item)
                y = piece.target + (y_at + row * y_pitch + at * kept.column_strides[1])
                yield x, y, left

    for block in kept.blocks(piece.stop - piece.start):
        with code.loop(0, block.rows, height) as top, code.loop(0, block.columns, room) as start:
            yield tile(block, top, start)


def _groups(code: Code, first: Value, stop: Value, step: int) -> Iterator[list[Value]]:
    """The rows range(first, stop, step), AT_ONCE at a time and then singly."""
    whole = stop & -AT_ONCE * step
    with code.loop(first, whole, AT_ONCE * step) as row:
        yield [row + k * step for k in range(AT_ONCE)]
    with code.loop(first + whole, stop, step) as row:
        yield [row]


def _over_strands(fold: Folding, first: Value, strands: int, step: int) -> Value:
    """The results from a register of totals for each strand, which lie `step` bytes apart."""
    held = [(first + i * step).load(vector(fold.carrier, fold.lanes)) for i in range(strands)]
    while half := len(held) // 2:
        held = list(map(fold.join, held[:half], held[half:]))
    return fold.end(held[0])


def _store(code: Code, results: Value, y: Value, step: Value, count: Value) -> None:
    """The first `count` results, `step` bytes apart."""
    size, lanes = size_bytes(results.element), results.lanes
    for is_adjacent in code.either(step.equals(size)):
        if not is_adjacent:
            (held := code.stack(size * lanes)).store(results)
            with code.loop(0, count.at_most(lanes)) as lane:
                (y + lane * step).store((held + lane * size).load(results.element))
            continue
        for is_full in code.either(count >= lanes, likely=True):
            if is_full:
                y.store(results)
            else:
                y.store_lanes(results, code.first_lanes(lanes, count))
