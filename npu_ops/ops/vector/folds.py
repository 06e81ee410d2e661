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
from npu_ops.cpu.permute import permute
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
        while total.lanes > 1:
            half = total.lanes // 2
            total = self.fold.join(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return self.fold.end(total.shuffle([0] * 4)).shuffle([0])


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
    """Each result is the fold of one row. A row that would pass x's end stops there."""
    length, end, kept = piece.number(), piece.number(), Cursor(code, piece, 2, piece.start)
    for x_at, y_at in kept.elements(piece.stop - piece.start):
        total = _Total(code, fold)
        total.take_row(piece.source + x_at, length.at_most((end - x_at) // fold.item))
        (piece.target + y_at).store(total.result())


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
        for room in code.either(row + fold.lanes <= stop, likely=True):
            if room:
                y.store(results)
            else:
                y.store_lanes(results, code.first_lanes(fold.lanes, rows))


def fold_runs(code: Code, piece: Piece, fold: Folding) -> None:
    """Each result is the fold of several runs, in the order that they would have as one row.

    What does not make whole groups where it lies is joined up on a stage first.
    """
    length, runs, item = piece.number(), piece.number(), fold.item
    kept, reduced = Cursor(code, piece, 2, piece.start), Cursor(code, piece, 1, code.constant(0))
    group, lanes = AT_ONCE * WAYS * fold.lanes, REGISTER_BYTES // item
    stage, is_long = code.stack((STAGE + 2 * group) * item), length >= group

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

    for x_at, y_at in kept.elements(piece.stop - piece.start):
        total, staged = _Total(code, fold), Variable(code.constant(0))
        for (run_at,) in reduced.elements(runs):
            first, head = piece.source + x_at + run_at, staged.get() * -1 & group - 1
            append(first, head := length.where(is_long, head))
            with code.when(is_long | (staged.get() >= STAGE)):
                done = total.take_groups(stage, staged.get())
                in_place = head + total.take_groups(first + head * item, length - head)
                rest = (stage + done * item).where(is_long, first + in_place * item)
                count = (staged.get() - done).where(is_long, length - in_place)
                staged.set(code.constant(0))
                append(rest, count)
        total.take_row(stage, staged.get())
        (piece.target + y_at).store(total.result())


def fold_columns(code: Code, piece: Piece, fold: Folding, ways: int, strands: int) -> None:
    """Each lane folds down its own column. A tile of totals takes a batch of rows at a time.

    A column's terms go to `strands` totals in turn. With one for each lane that `fold_rows` has,
    a transposed x gets the same bits as there.
    """
    length, batch, ahead = piece.number(), piece.number(), piece.number()
    kept, reduced = Cursor(code, piece, 2, piece.start), Cursor(code, piece, 1, code.constant(0))
    totals, row_offsets = code.stack(TOTALS_BYTES), code.stack(8 * MOST_ROWS)
    lanes, size = ways * fold.lanes, size_bytes(fold.carrier)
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
                    _finish(code, fold, slots.get(), (strands, lanes), y, left)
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
                y = piece.target + (y_at + row * y_pitch + at * element_bytes(fold.target))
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


def _finish(
    code: Code, fold: Folding, totals: Value, shape: tuple[int, int], y: Value, left: Value | None
) -> None:
    """Fold totals of [strands, columns] over the strands, and store the first `left` results."""
    (strands, columns), size = shape, size_bytes(fold.carrier)
    for column in range(0, columns, fold.lanes):
        places = (totals + (strand * columns + column) * size for strand in range(strands))
        held = [place.load(vector(fold.carrier, fold.lanes)) for place in places]
        while half := len(held) // 2:
            held = list(map(fold.join, held[:half], held[half:]))
        results, address = fold.end(held[0]), y + column * element_bytes(fold.target)
        if left is None:
            address.store(results)
        else:
            address.store_lanes(results, code.first_lanes(fold.lanes, left - column))
