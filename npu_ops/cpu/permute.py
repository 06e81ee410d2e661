"""Picking a register's lanes by positions that are known only at run time."""

from npu_ops.cpu.simd import FEATURES, I32, REGISTER_BYTES, Value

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
