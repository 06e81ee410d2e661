"""Vector code that gathers x into the stage and the weights into packed rows, both as words.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out. So
neighbouring outputs read neighbouring words, and each tap of the kernel is only an offset.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from npu_ops.cpu.simd import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    Code,
    Value,
    Variable,
    emitted,
    from_half,
    size_bytes,
    vector,
)
from npu_ops.ops.conv.engine.formats import (
    ENTRY_BYTES,
    HAS_BYTE_DOT,
    SEGMENT,
    InputFormat,
    Scratch,
    Spacing,
    Sums,
    Tensors,
    input_spacings,
    weight_spacings,
)
from npu_ops.ops.conv.engine.multiply import multiply_add

_STORED = dict(zip(InputFormat, (I8, F32, I16, I16, I8), strict=True))
_SOURCES = {
    Sums.INT32: (InputFormat.INT8,),
    Sums.FLOAT32: (InputFormat.FLOAT32, InputFormat.FLOAT16, InputFormat.BFLOAT16),
    Sums.FLOAT64: (InputFormat.CODE,),
    Sums.BFLOAT_PAIRS: (InputFormat.BFLOAT16,),
}


@emitted
def stage_planes(
    code: Code,
    sums: str,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    segments: Value,
    first_group: Value,
    groups: Value,
    first_plane: Value,
    planes: Value,
) -> None:
    """Fill the stage with `planes` planes of each of `groups` groups."""
    kind, table = Sums[sums], (scratch.x_segments, segments)
    x, values, least = tensors.x.array_data(), tensors.values.array_data(), _Least(code, kind)
    for source, spacing in _cases(code, job.source, kind, job.x_spacing, input_spacings(kind)):
        reader = _Reader(code, kind, source, x, values, spacing, job.x_step, job.x_gap, job.x_safe)
        with code.loop(0, groups) as group, code.loop(0, planes) as plane:
            channel = (first_plane + plane) * job.word_channels
            left = job.group_inputs - channel
            parts = left.at_most(kind.pack).where(job.word_channels.equals(1), kind.pack)
            first = ((first_group + group) * job.group_inputs + channel) * job.x_channel
            stage = scratch.stage + (group * planes + plane) * job.plane_words * kind.word_bytes
            for target, words in reader.segments(*table, first, parts, tensors.fill):
                least.note(words)
                unsigned = kind == Sums.INT32 and HAS_BYTE_DOT  # the instruction takes x + 128
                (stage + target).store(words ^ -128 if unsigned else words)
    least.save(scratch.least)


@emitted
def pack_weights(
    code: Code,
    sums: str,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    segments: Value,
    first_channel: Value,
    channels: Value,
    kept: Value,
    resumes: Value,
) -> None:
    """Pack one slab of each channel's weights. The first channel has row `kept` of the sums."""
    kind, table = Sums[sums], (scratch.weight_segments, segments)
    data, values = tensors.weights.array_data(), tensors.values.array_data()
    least, zero, every_part = _Least(code, kind), code.constant(0), code.constant(kind.pack)
    sums_up, nothing = kind == Sums.INT32 and HAS_BYTE_DOT, code.constant(0, I32, kind.lanes)
    spacings = weight_spacings(kind)
    for source, spacing in _cases(code, job.source, kind, job.weight_spacing, spacings):
        reader = _Reader(
            code, kind, source, data, values, spacing, zero, job.weight_gap, job.weight_safe
        )
        with code.loop(0, channels) as row:
            packed = scratch.packed + row * job.packed_words * kind.word_bytes
            first, total = (first_channel + row) * job.terms, Variable(nothing)
            for target, words in reader.segments(*table, first, every_part, zero):
                least.note(words)
                (packed + target).store(words)
                for lane in range(0, SEGMENT, kind.lanes) if sums_up else ():
                    part = words.view(I32).shuffle(range(lane, lane + kind.lanes))
                    total.set(multiply_add(kind, total.get(), nothing.like(0x80808080), part))
            if sums_up:
                excess = scratch.excess + (kept + row) * 4
                earlier = excess.load(I32).where(resumes.equals(0), 0)
                excess.store(earlier + total.get().call("llvm.vector.reduce.add.{}", returns=I32))
    least.save(scratch.least + 2)


def _cases(
    code: Code, source: Value, kind: Sums, spacing: Value, spacings: list[Spacing]
) -> Iterator[tuple[InputFormat, Spacing]]:
    for known_source in code.cases(source, _SOURCES[kind]):
        for index in code.cases(spacing, range(len(spacings))):
            yield known_source, spacings[index]


class _Least:
    """The smallest bfloat16 among pairs, as its size's bits minus 1, which makes zero the largest."""

    def __init__(self, code: Code, kind: Sums) -> None:
        self.is_needed = kind == Sums.BFLOAT_PAIRS
        self.bits = Variable(code.constant(0x7FFF, I16, 2 * SEGMENT))

    def note(self, words: Value) -> None:
        if self.is_needed:
            self.bits.set(self.bits.get().at_most(words - 1 & 0x7FFF))

    def save(self, address: Value) -> None:
        if self.is_needed:
            least = self.bits.get().call("llvm.vector.reduce.smin.{}", returns=I16)
            address.store(least.at_most(address.load(I16)))


@dataclass(frozen=True)
class _Reader:
    """Emits the reading of one tensor. `step` and `gap` count where the spacing leaves them open."""

    code: Code
    kind: Sums
    source: InputFormat
    data: Value
    values: Value
    spacing: Spacing
    step: Value
    gap: Value
    safe: Value

    def segments(
        self, table: Value, count: Value, first: Value, parts: Value, fill: Value
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over each segment's target in bytes and its words, of which `parts` parts exist."""
        code, pack, stored = self.code, self.kind.pack, _STORED[self.source]
        present = ((parts.like(1) << parts) - 1) * sum(1 << pack * i for i in range(SEGMENT))
        gaps = [(parts - 1).at_most(part) * self.gap for part in range(pack)]
        limit = (self.safe if self.spacing.gap else self.safe - gaps[-1]).at_least(0)
        border = code.constant(0, stored, SEGMENT * pack)
        border = border.like(fill) if stored == I8 else border
        with code.loop(0, count * ENTRY_BYTES, ENTRY_BYTES) as entry:
            source, target, mask = ((table + entry + 8 * i).load(I64) for i in range(3))
            start, read = first + source, Variable(border)
            mask = mask & present
            within = (start >= 0) & (start < limit)
            for whole in code.either(within, likely=True) if any(self.spacing) else (False,):
                address = self.data + start * size_bytes(stored)
                read.set(self._whole(address, gaps) if whole else self._singly(address, mask))
            words = self._decoded(border.where(mask.as_mask(border.lanes), read.get()))
            yield target * self.kind.word_bytes, words

    def _whole(self, address: Value, gaps: list[Value]) -> Value:
        (step, gap), pack, stored = self.spacing, self.kind.pack, _STORED[self.source]
        size = size_bytes(stored)
        if not step:
            word = ir.IntType(8 * size * pack)
            words = [(address + self.step * (lane * size)).load(word) for lane in range(SEGMENT)]
            return self.code.vector_of(words).view(stored)
        if gap:
            order = [lane * step + part * gap for lane in range(SEGMENT) for part in range(pack)]
            return address.load(vector(stored, 1 << max(order).bit_length())).shuffle(order)
        lines = [(address + at * size).load(vector(stored, SEGMENT * step)) for at in gaps]
        while len(lines) > 1:
            pairs = zip(lines[::2], lines[1::2], strict=True)
            lines = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
        order = [(part * SEGMENT + lane) * step for lane in range(SEGMENT) for part in range(pack)]
        return lines[0].shuffle(order)

    def _singly(self, address: Value, mask: Value) -> Value:
        """Only the mask's elements, for a segment that may reach outside the tensor."""
        code, pack, stored = self.code, self.kind.pack, _STORED[self.source]
        size, left = size_bytes(stored), Variable(mask)
        spare = code.stack(SEGMENT * pack * size)
        with code.repeat(lambda: left.get().differs(0)):
            bit = left.get().call("llvm.cttz.i64", code.constant(1, ir.IntType(1)))
            at = bit // pack * (self.spacing.step or self.step) + (bit & pack - 1) * self.gap
            (spare + bit * size).store((address + at * size).load(stored))
            left.set(left.get() & left.get() - 1)
        return spare.load(vector(stored, SEGMENT * pack))

    def _decoded(self, stored: Value) -> Value:
        if self.source == InputFormat.CODE:
            codes = [stored.lane(lane).to(I64, signed=False) for lane in range(SEGMENT)]
            return self.code.vector_of([(self.values + each * 8).load(F64) for each in codes])
        if self.source == InputFormat.INT8:
            return stored if HAS_BYTE_DOT else stored.to(I16)
        if self.source == InputFormat.FLOAT32 or self.kind == Sums.BFLOAT_PAIRS:
            return stored
        return from_half(stored, self.source == InputFormat.BFLOAT16)
