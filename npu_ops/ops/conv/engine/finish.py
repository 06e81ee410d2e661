"""Vector code for the epilogue: bias, scale, ReLU, rounding and the store.

Every operation rounds to float32 on its own, as on the device. Nothing here may be fused.
"""

from typing import Any

from npu_ops.cpu.simd import (
    F32,
    F64,
    I8,
    I32,
    I64,
    REGISTER_BYTES,
    Code,
    Value,
    Variable,
    size_bytes,
    to_half,
    vector,
)
from npu_ops.ops.conv.engine.formats import (
    SUM_ELEMENTS,
    TARGET_BYTES,
    TILE,
    EpilogueRow,
    Results,
    Sums,
    Target,
)

# Four registers of results, so that each branch is taken a quarter as often.
LANES = REGISTER_BYTES
_RUN = 16  # lanes that are copied at once where a tile is not one whole run of the output
_INFINITY = 0x7F800000

Numbers = dict[EpilogueRow, Value]


def finish_block(
    code: Code,
    kind: Sums,
    results: Results,
    sums: Value,
    first: Value,
    channels: Value,
    position: Value,
    count: Value,
) -> None:
    """Turn `count` sums of each of `channels` channels, from `first` on, into elements of y."""
    choices, element, spare = results.choices, SUM_ELEMENTS[kind], code.stack(LANES * 8)
    with code.loop(0, count, LANES) as lane:
        places = results.places + (position + lane) * 8
        live = (count - lane).at_most(LANES)
        whole, offset = _is_run(places, live, LANES), places.load(I64) * choices.item_bytes
        with code.loop(0, channels) as channel:
            row = results.y + (first + channel) * results.y_channel * choices.item_bytes
            totals = (sums + (channel * TILE + lane) * size_bytes(element)).load(
                vector(element, LANES)
            )
            numbers = numbers_of(results, first + channel)
            finish_vector(code, results, totals, numbers, spare.where(whole, row + offset))
            with code.when(whole.equals(0)):
                _scatter(code, choices.item_bytes, spare, live, row, places)


def numbers_of(results: Results, channel: Value) -> Numbers:
    places = {
        row: results.table + (results.channels * row.value + channel) * 4 for row in EpilogueRow
    }
    floats = EpilogueRow.BIAS, EpilogueRow.SCALE, EpilogueRow.SHIFT
    return {row: at.load(F32 if row in floats else I32) for row, at in places.items()}


def _is_run(places: Value, live: Value, lanes: int) -> Value:
    """Whether `lanes` places are all in use and adjacent. Places only ever rise."""
    last = (places + (live.at_most(lanes) - 1) * 8).load(I64)
    return (last - places.load(I64)).equals(lanes - 1) & (live >= lanes)


def _scatter(
    code: Code, item_bytes: Value, results: Value, live: Value, row: Value, places: Value
) -> None:
    for size in code.cases(item_bytes, (2, 4, 1, 8)):
        with code.loop(0, live, _RUN) as lane:
            for is_run in code.either(_is_run(places + lane * 8, live - lane, _RUN)):
                width = _RUN if is_run else 1
                with code.loop(lane, (lane + _RUN).at_most(live), width) as at:
                    piece = (results + at * size).load(vector(I8, width * size))
                    (row + (places + at * 8).load(I64) * size).store(piece)


def finish_vector(
    code: Code, results: Results, totals: Value, numbers: Numbers, address: Value
) -> None:
    """Store what becomes of LANES sums of one channel."""
    choices = results.choices
    for bare in code.either(choices.target.equals(Target.SUM.value)):
        if bare:
            address.store(totals.to(F64))
            continue
        biased = _biased(code, results, totals, numbers)
        result = Variable(biased * numbers[EpilogueRow.SCALE] + numbers[EpilogueRow.SHIFT])
        with code.when(choices.adjusts.differs(0)):
            _adjust(code, choices, biased, result)
        for target in code.cases(choices.target, [each for each in Target if each != Target.SUM]):
            _store(code, target, result.get(), numbers, results.codes, address)


def _biased(code: Code, results: Results, totals: Value, numbers: Numbers) -> Value:
    """float32(sum + bias). An integer bias joins the sum inside the int32 accumulator."""
    choices = results.choices
    if totals.element == F32:
        return totals + numbers[EpilogueRow.BIAS]
    seeded = totals + numbers[EpilogueRow.INTEGER_BIAS]
    if totals.element == I32:
        bias, exact = numbers[EpilogueRow.INTEGER_BIAS], Variable(seeded)
        is_large = (bias > results.safe_bias.to(I32)) | (bias < (results.safe_bias * -1).to(I32))
        for saturates in code.either(is_large & choices.wraps.equals(0), likely=False):
            if saturates:
                exact.set(totals.call("llvm.sadd.sat.{}", totals.like(bias)))
        return exact.get().to(F32) + numbers[EpilogueRow.BIAS]
    held = Variable(seeded)
    with code.when(choices.integers.differs(0)):
        with code.when(choices.wraps.differs(0)):
            held.set(seeded.to(I64).to(I32).to(F64))
        held.set(held.get().at_least(-(2.0**31)).at_most(2.0**31 - 1).to(F32).to(F64))
    return (held.get() + numbers[EpilogueRow.BIAS]).to(F32)


def _adjust(code: Code, choices: Any, biased: Value, result: Variable) -> None:
    """Change the value so that the plain cast that follows gives what the choices ask for."""
    with code.when(choices.relu.differs(0)):
        result.set(result.get().where(biased < 0, 0))
    with code.when(choices.clamps.differs(0)):
        value = result.get()
        value = value.like(0).where(value.equals(value), value)
        result.set(value.at_least(choices.lowest).at_most(choices.highest))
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


def _store(
    code: Code, target: Target, result: Value, numbers: Numbers, codes: Value, address: Value
) -> None:
    if target == Target.FLOAT32:
        address.store(result)
    elif TARGET_BYTES[target] == 2:
        address.store(to_half(result, target == Target.BFLOAT16))
    elif target == Target.INT8:
        moved = result.call("llvm.rint.{}").to(I32) + numbers[EpilogueRow.OFFSET]
        lowest = numbers[EpilogueRow.LOWEST]
        highest = (lowest + 255).where(lowest < -128, 2**31 - 1)
        address.store(moved.at_least(lowest).at_most(highest).to(I8))
    else:
        # The last of the 16 leading bits also says whether any bit after them is set.
        bits, leading = result.view(I32), code.stack(LANES * 4)
        leading.store((bits | (bits & 0xFFFF) + 0xFFFF) >> 16)
        with code.loop(0, LANES) as lane:
            (address + lane).store((codes + (leading + lane * 4).load(I32).to(I64)).load(I8))
