"""Moving lanes: within a register by positions known only at run time, and among registers."""

from npu_ops.cpu.simd import FEATURES, I32, REGISTER_BYTES, Value, size_bytes

# By lanes and their bits: the CPU feature, and its instruction.
_PERMUTES = {
    (8, 64): ("avx512f", "avx512.permvar.di.512"),
    (8, 32): ("avx2", "avx2.permd"),
    (16, 32): ("avx512f", "avx512.permvar.si.512"),
    (32, 16): ("avx512bw", "avx512.permvar.hi.512"),
    (64, 8): ("avx512vbmi", "avx512.permvar.qi.512"),
}


def permute(value: Value, order: Value) -> Value:
    """A position past the last lane wraps around."""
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


def concatenated(vectors: list[Value]) -> Value:
    """The last is repeated until their number is a power of two."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return vectors[0]


def transposed(rows: list[Value]) -> list[Value]:
    """The columns, where both sides are powers of two and the rows are at least as many.

    Squares of 16 bytes a side are turned first, since shuffles within 16 bytes are the cheapest.
    """
    lanes, count = range(len(rows)), rows[0].lanes
    side = min(16 // size_bytes(rows[0].element), count)
    columns: list[Value] = []
    for first in range(0, count, side):
        square = [concatenated(rows[first + i :: count]) for i in range(side)]
        for _ in range(side.bit_length() - 1):
            square = [
                a.shuffle(((i & -side) + half + i % side // 2 + i % 2 * a.lanes for i in lanes), b)
                for a, b in zip(square, square[side // 2 :], strict=False)
                for half in (0, side // 2)
            ]
        columns += square
    while side < count:  # the squares off the diagonal change places
        for at in (at for at in range(count) if not at & side):
            a, b = columns[at], columns[at + side]
            columns[at] = a.shuffle((i + a.lanes - side if i & side else i for i in lanes), b)
            columns[at + side] = a.shuffle((i + (a.lanes if i & side else side) for i in lanes), b)
        side *= 2
    return columns
