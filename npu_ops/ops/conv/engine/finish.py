"""Vector code for the epilogue: bias, scale, ReLU, rounding and the store.

Every operation rounds to float32 on its own, as on the device. Nothing here may be fused.
A sum that underflowed to -0 counts as +0, which it also becomes if a border's zeros are added.
"""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from npu_ops.cpu.simd import (
    F32,
    F64,
    FEATURES,
    I8,
    I32,
    I64,
    Code,
    Value,
    Variable,
    size_bytes,
    to_half,
    vector,
)
from npu_ops.ops.conv.engine.formats import SEGMENT, Sums, Target
from npu_ops.ops.conv.engine.records import ChannelBatch, ChannelNumbers, entries, load_choices

_INFINITY = 0x7F800000
_ELEMENTS = ChannelNumbers(I32, F32, F32, F32, I32, I32)
_USUAL_TARGETS = Target.FLOAT16, Target.BFLOAT16, Target.FLOAT32


class SumRows(NamedTuple):
    """The sums of some channels, and the runs of them that are outputs."""

    sums: Value
    pitch: Value
    excess: Value | None
    safe_bias: Value
    runs: Value
    run_count: Value


class Destination(NamedTuple):
    """Where results go and how they are made. Arrays stand as their `id`."""

    y: Value
    first_channel: Value
    y_channel: Value
    y_step: Value
    choices: Value
    codes: Value
    numbers: list[Value]


def finish_channels(
    code: Code, kind: Sums, rows: SumRows, batch: ChannelBatch, to: Destination
) -> None:
    """Turn a batch's sums into elements of y."""
    choices, y, codes = load_choices(to.choices), to.y.array_data(), to.codes.array_data()
    arrays = list(zip([array.array_data() for array in to.numbers], _ELEMENTS, strict=True))
    usual = (*_USUAL_TARGETS, Target.INT8) if kind == Sums.INT32 else _USUAL_TARGETS
    for target in code.cases(choices.target, Target):
        with code.loop(0, batch.channels) as index:
            channel, row = batch.first + index, batch.kept + index
            numbers = ChannelNumbers(*((at + channel * 4).load(element) for at, element in arrays))
            excess = (rows.excess + row * 4).load(I32) if rows.excess else None
            source = rows.sums + row * rows.pitch * kind.word_bytes
            first = (channel - to.first_channel) * to.y_channel
            is_plain = choices.adjusts.equals(0) & to.y_step.equals(1)  # its loop tests nothing
            if kind == Sums.INT32:
                bias, safe = numbers.integer_bias.to(I64), rows.safe_bias
                is_plain &= (bias <= safe) & (bias >= safe * -1) & numbers.bias.equals(0)
            for plain in code.either(is_plain) if target in usual else (False,):
                for at, place, live in _vectors(code, rows, to.y_step, plain):
                    sums = (source + at * kind.word_bytes).load(vector(kind.element, SEGMENT))
                    sums = sums - excess if excess else sums
                    if target != Target.SUM:
                        sums = _scaled(code, target, choices, plain, sums, numbers)
                    done = _cast(code, target, sums, numbers, codes)
                    address = y + (first + place) * size_bytes(done.element)
                    _store(code, address, done, live, None if plain else to.y_step)


def _vectors(
    code: Code, rows: SumRows, y_step: Value, plain: bool
) -> Iterator[tuple[Value, Value, Value | None]]:
    """Loop over each vector's first sum, its place in y, and its live lanes (None for all)."""
    for first, place, length in entries(code, rows.runs, rows.run_count):
        if not plain:
            with code.loop(0, length, SEGMENT) as at:
                yield first + at, place + at * y_step, (length - at).at_most(SEGMENT)
            continue
        whole = length & -SEGMENT
        with code.loop(0, whole, SEGMENT) as at:
            yield first + at, place + at, None
        with code.when(whole < length):
            yield first + whole, place + whole, length - whole


def _store(code: Code, address: Value, done: Value, live: Value | None, step: Value | None) -> None:
    """Store the `live` first lanes, `step` elements apart. None means all, and adjacent."""
    if live is None:
        address.store(done)
        return
    size, step, has_masks = size_bytes(done.element), step or live.like(1), "avx512bw" in FEATURES
    for at_once in code.either(step.equals(1) & (live >= (0 if has_masks else SEGMENT))):
        if at_once and has_masks:
            address.store_lanes(done, ((live.like(1) << live) - 1).as_mask(SEGMENT))
        elif at_once:
            address.store(done)
        else:
            (spare := code.stack(SEGMENT * size)).store(done)
            with code.loop(0, live) as lane:
                (address + lane * step * size).store((spare + lane * size).load(done.element))


def _scaled(
    code: Code, target: Target, choices: Any, plain: bool, totals: Value, numbers: ChannelNumbers
) -> Value:
    biased = _biased(code, choices, plain, totals, numbers)
    result = Variable(biased * numbers.scale + numbers.shift)
    if not plain:
        _adjust(code, choices, biased, result)
    elif target == Target.INT8:
        floor = code.constant(-inf, F32).where(choices.relu.differs(0), 0)
        result.set(_clamped(choices, result.get().where(biased < floor, 0)))
    return result.get()


def _biased(code: Code, choices: Any, plain: bool, totals: Value, numbers: ChannelNumbers) -> Value:
    """float32(sum + bias). An integer bias joins the sum inside the int32 accumulator."""
    if totals.element == F32:
        return totals + (numbers.bias + 0)
    seeded = totals + numbers.integer_bias
    if totals.element == I32 and plain:
        return seeded.to(F32)
    if totals.element == I32:
        saturated = totals.call("llvm.sadd.sat.{}", totals.like(numbers.integer_bias))
        return seeded.where(choices.wraps.equals(0), saturated).to(F32) + numbers.bias
    held = Variable(seeded)
    with code.when(choices.integers.differs(0)):
        with code.when(choices.wraps.differs(0)):
            held.set(seeded.to(I64).to(I32).to(F64))
        held.set(held.get().at_least(-(2.0**31)).at_most(2.0**31 - 1).to(F32).to(F64))
    return (held.get() + numbers.bias).to(F32)


def _clamped(choices: Any, value: Value) -> Value:
    """NaN becomes 0."""
    value = value.like(0).where(value.equals(value), value)
    return value.at_least(choices.lowest).at_most(choices.highest)


def _adjust(code: Code, choices: Any, biased: Value, result: Variable) -> None:
    """Change the value so that the plain cast that follows gives what the choices ask for."""
    with code.when(choices.relu.differs(0)):
        result.set(result.get().where(biased < 0, 0))
    with code.when(choices.clamps.differs(0)):
        result.set(_clamped(choices, result.get()))
    bits = result.get().view(I32)
    size = bits & 0x7FFFFFFF
    with code.when(choices.ties_away.differs(0)):
        # The last bit moves a tie just past the middle, and no other value across it.
        result.set(bits.where(size < _INFINITY, bits | 1).view(F32))
    with code.when(choices.truncates.differs(0)):
        dropped = size.like(choices.least_exponent + 150) - (size >> 23).at_least(1)
        dropped = dropped.at_least(choices.dropped_bits)
        kept = (size & size.like(-1) << dropped.at_most(23)).where(dropped > 23, 0)
        kept = (kept | bits ^ size).view(F32).at_least(choices.lowest).at_most(choices.highest)
        result.set(result.get().where(size < _INFINITY, kept))


def _cast(
    code: Code, target: Target, result: Value, numbers: ChannelNumbers, codes: Value
) -> Value:
    if target == Target.SUM:
        return result.to(F64) + 0
    if target == Target.FLOAT32:
        return result
    if target == Target.INT8:
        moved = result.call("llvm.rint.{}").to(I32) + numbers.offset
        highest = (numbers.lowest + 255).where(numbers.lowest < -128, 2**31 - 1)
        return moved.at_least(numbers.lowest).at_most(highest).to(I8)
    if target == Target.CODE:
        # The last of the 16 leading bits also says whether any bit after them is set.
        bits = result.view(I32)
        leading = (bits | (bits & 0xFFFF) + 0xFFFF) >> 16
        return code.vector_of([(codes + leading.lane(i).to(I64)).load(I8) for i in range(SEGMENT)])
    return to_half(result, target == Target.BFLOAT16)
