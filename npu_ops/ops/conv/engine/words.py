"""Vector code that reads a tensor as words, a segment at a time, as a table says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from npu_ops.cpu.permute import concatenated
from npu_ops.cpu.simd import (
    F64,
    FEATURES,
    I8,
    I16,
    I64,
    Code,
    Value,
    Variable,
    from_half,
    size_bytes,
    vector,
)
from npu_ops.ops.conv.engine.formats import (
    HAS_BYTE_DOT,
    SEGMENT,
    STORED,
    InputFormat,
    Spacing,
    Sums,
    every_lane,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.records import WordSource, entries, load_fields
from npu_ops.ops.conv.engine.work import Work

_TWO_REGISTER_LOOKUP = "llvm.x86.avx512.vpermi2var.hi.512"
SOURCES = {
    Sums.INT32: (InputFormat.INT8,),
    Sums.FLOAT32: (InputFormat.FLOAT32, InputFormat.FLOAT16, InputFormat.BFLOAT16),
    Sums.FLOAT64: (InputFormat.CODE,),
    Sums.BFLOAT_PAIRS: (InputFormat.BFLOAT16,),
}


def readers(work: Work, of_weights: bool) -> Iterator["WordReader"]:
    """The loop's body is emitted once for each format and spacing that the tensor may have."""
    code, kind, given = work.code, work.kind, work.given
    source = load_fields(work.tables.sources, WordSource, of_weights)
    data = (given.weights if of_weights else given.x).array_data()
    values = given.values.array_data()
    spacings = weight_spacings(kind) if of_weights else input_spacings(kind)
    for format in code.cases(work.nest.format, SOURCES[kind]):
        for index in code.cases(source.spacing, range(len(spacings))):
            yield WordReader(code, kind, format, spacings[index], source, data, values)


@dataclass(frozen=True)
class WordReader:
    code: Code
    kind: Sums
    format: InputFormat
    spacing: Spacing
    source: Any  # a `WordSource`
    data: Value
    values: Value

    def segments(
        self,
        table: Value,
        count: Value,
        first: Value,
        live_parts: Value | None = None,
        fill: Value | None = None,
        ahead: Value | None = None,
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over each segment's target in bytes, and its words.

        The table's sources count from element `first`. Whatever lies outside the tensor, or past a
        lane's first `live_parts`, is `fill` or 0. The elements that lie `ahead` are prefetched.
        """
        code, parts, stored = self.code, self.spacing.parts, STORED[self.format]
        live, size = live_parts or code.constant(parts), size_bytes(stored)
        present = ((live.like(1) << live) - 1) * every_lane(parts)
        gaps = [(live - 1).at_most(part) * self.source.gap for part in range(parts)]
        limit = (self.source.safe - (0 if self.spacing.gap else gaps[-1])).at_least(0)
        border = code.constant(0, stored, SEGMENT * parts)
        border = border.like(fill) if fill and stored == I8 else border
        for offset, target, mask in entries(code, table, count):
            start, mask, read = first + offset, mask & present, Variable(border)
            address, within = self.data + start * size, (start >= 0) & (start < limit)
            for whole in code.either(within, likely=True):
                read.set(self._whole(address, gaps) if whole else self._singly(address, mask))
            if ahead:  # parts that lie apart take turns, as a cache line outlasts a segment
                apart = 0 if self.spacing.gap else self.source.gap
                (address + (ahead + (target // SEGMENT & parts - 1) * apart) * size).prefetch()
            words = self._decoded(border.where(mask.as_mask(border.lanes), read.get()))
            yield target * self.kind.word_bytes, words

    def adjacent(
        self, stop: Value, first: Value, ahead: Value | None
    ) -> Iterator[tuple[Value, Value]]:
        """The same for the words before `stop`, which are whole segments and lie as they are."""
        stored, parts = STORED[self.format], self.spacing.parts
        with self.code.loop(0, stop, SEGMENT) as word:
            address = self.data + (first + word * parts) * size_bytes(stored)
            words = self._decoded(address.load(vector(stored, SEGMENT * parts)))
            if ahead:
                (address + ahead * size_bytes(stored)).prefetch()
            yield word * self.kind.word_bytes, words

    def _whole(self, address: Value, gaps: list[Value]) -> Value:
        (step, gap, parts), stored = self.spacing, STORED[self.format]
        size = size_bytes(stored)
        if not step:
            lanes = [address + self.source.step * (lane * size) for lane in range(SEGMENT)]
            if parts * size > 8:  # too long for one integer
                return concatenated([lane.load(vector(stored, parts)) for lane in lanes])
            word = ir.IntType(8 * size * (parts if gap else 1))
            offsets = [0] if gap else [at * size for at in gaps]
            pieces = [(lane + offset).load(word) for lane in lanes for offset in offsets]
            return self.code.vector_of(pieces).view(stored)
        if gap:
            order = [lane * step + part * gap for lane in range(SEGMENT) for part in range(parts)]
            return address.load(vector(stored, 1 << max(order).bit_length())).shuffle(order)
        lines = [(address + at * size).load(vector(stored, SEGMENT * step)) for at in gaps]
        order = [(part * SEGMENT + lane) * step for lane in range(SEGMENT) for part in range(parts)]
        return concatenated(lines).shuffle(order)

    def _singly(self, address: Value, mask: Value) -> Value:
        """Only the mask's elements, for a segment that may reach outside the tensor."""
        code, parts, stored = self.code, self.spacing.parts, STORED[self.format]
        size, left = size_bytes(stored), Variable(mask)
        spare = code.stack(SEGMENT * parts * size)
        with code.repeat(lambda: left.get().differs(0)):
            bit = left.get().call("llvm.cttz.i64", code.constant(1, ir.IntType(1)))
            at = (
                bit // parts * (self.spacing.step or self.source.step)
                + (bit & parts - 1) * self.source.gap
            )
            (spare + bit * size).store((address + at * size).load(stored))
            left.set(left.get() & left.get() - 1)
        return spare.load(vector(stored, SEGMENT * parts))

    def _decoded(self, stored: Value) -> Value:
        if self.kind == Sums.BFLOAT_PAIRS or (self.kind == Sums.INT32 and HAS_BYTE_DOT):
            return stored
        if self.kind == Sums.INT32:
            return stored.to(I16)
        return decoded(self.code, self.format, stored, self.values)


def decoded(code: Code, format: InputFormat, stored: Value, values: Value) -> Value:
    """The numbers that these elements stand for. `values` is the table of the CODE format."""
    if format == InputFormat.CODE:
        return from_half(_looked_up(code, stored, values), bfloat=True).to(F64)
    if format in (InputFormat.FLOAT16, InputFormat.BFLOAT16):
        return from_half(stored, format == InputFormat.BFLOAT16)
    return stored


def _looked_up(code: Code, codes: Value, table: Value) -> Value:
    """The 16-bit entry for each byte."""
    if "avx512bw" not in FEATURES:
        places = [codes.lane(lane).to(I64, signed=False) * 2 for lane in range(codes.lanes)]
        return code.vector_of([(table + at).load(I16) for at in places])
    parts, found = [(table + at).load(vector(I16, 32)) for at in range(0, 512, 64)], []
    for first in range(0, codes.lanes, 32):
        index = codes.shuffle(range(first, first + 32), codes).to(I16, signed=False)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        a, b, c, d = (low.call(_TWO_REGISTER_LOOKUP, index, high) for low, high in pairs)
        is_odd = (index & 64).differs(0)
        found.append(a.where(is_odd, b).where(index > 127, c.where(is_odd, d)))
    return concatenated(found).shuffle(range(codes.lanes))
