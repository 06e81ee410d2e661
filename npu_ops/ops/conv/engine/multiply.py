"""Vector code for the product of a panel and a few weight rows, with the sums in registers.

Lanes run along output positions and each weight is broadcast. So weights are read as they lie,
unpacked, and sums come out in the order of NCHW. One generator serves every instruction set and
number format; only the multiply-add and the register width differ.
"""

from typing import Any

from npu_ops.core.simd import F32, F64, FEATURES, I8, I16, I32, I64, REGISTER_BYTES
from npu_ops.core.simd import Code, Value, Variable, emitted, size_bytes, vector
from npu_ops.ops.conv.engine.formats import BLOCK_CHANNELS, HAS_BYTE_DOT, TILE, Sums

SUM_ELEMENTS = dict(zip(Sums, (I32, F32, F64), strict=True))
_BLOCK_VECTORS = 4 if FEATURES & {"avx512bw", "neon"} else 2  # 24 of 32 registers, or 12 of 16
_PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}


def _multiply_add(total: Value, inputs: Value, weights: Value) -> Value:
    if total.is_float:
        return inputs.call("llvm.fmuladd.{}", weights, total)
    if HAS_BYTE_DOT:
        name = f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER_BYTES}"
        return total.call(name, inputs, weights)
    if name := _PAIR_PRODUCTS.get(REGISTER_BYTES, ""):
        return total + inputs.view(I16).call(name, weights.view(I16), returns=total.raw.type)
    products = inputs.view(I16).to(I32) * weights.view(I16).to(I32)
    even, odd = (products.shuffle(range(first, products.lanes, 2)) for first in (0, 1))
    return total + (even + odd)


@emitted
def multiply_block(
    code: Code,
    job: Any,
    panel: Value,
    steps: Value,
    count: Value,
    weights: Value,
    weight_at: Value,
    channels: Value,
    sums: Value,
    sums_at: Value,
    starts: Value,
    start_at: Value,
    resumes: Value,
    values: Value,
) -> None:
    """Add `steps` panel rows times the weights of up to BLOCK_CHANNELS channels to their sums.

    The sums begin at `starts[start_at + channel]` unless the call `resumes` an earlier one.
    """
    for kind in code.cases(job.sums, Sums):
        element = SUM_ELEMENTS[kind]
        lanes, item_bytes = REGISTER_BYTES // size_bytes(element), size_bytes(element)
        wide = _BLOCK_VECTORS * lanes
        wide_stop = (count + (lanes - 1)) & -wide
        done = code.constant(0)
        for height in (BLOCK_CHANNELS, 2, 1):
            stop = done + (channels - done) // height * height
            with code.loop(done, stop, height) as channel:
                rows = [weights + weight_at + (channel + i) * job.weight_row for i in range(height)]
                for vectors, first, last in ((_BLOCK_VECTORS, 0, wide_stop), (1, wide_stop, count)):
                    with code.loop(first, last, vectors * lanes) as lane:
                        corner = sums + sums_at + (channel * TILE + lane) * item_bytes
                        seeds = starts + (start_at + channel) * 4
                        block = _opened(code, kind, height, vectors, corner, seeds, resumes)
                        _accumulate(
                            code, kind, block, panel + lane * item_bytes, rows, steps, values
                        )
                        for (i, j), total in block.items():
                            (corner + (i * TILE + j * lanes) * item_bytes).store(total.get())
            done = stop


def _opened(
    code: Code, kind: Sums, height: int, vectors: int, corner: Value, seeds: Value, resumes: Value
) -> dict[tuple[int, int], Variable]:
    """The block of sums by (channel, vector)."""
    element = SUM_ELEMENTS[kind]
    zero = code.constant(0, element, REGISTER_BYTES // size_bytes(element))
    block = {(i, j): Variable(zero) for i in range(height) for j in range(vectors)}
    for resumed in code.either(resumes.differs(0)):
        for (i, j), total in block.items():
            if resumed:
                at = i * TILE * size_bytes(element) + j * REGISTER_BYTES
                total.set((corner + at).load(zero.raw.type))
            elif kind == Sums.INT32 and HAS_BYTE_DOT:
                total.set(zero.like((seeds + 4 * i).load(I32)))
    return block


def _accumulate(
    code: Code,
    kind: Sums,
    block: dict[tuple[int, int], Variable],
    panel: Value,
    rows: list[Value],
    steps: Value,
    values: Value,
) -> None:
    element = SUM_ELEMENTS[kind]
    register = vector(element, REGISTER_BYTES // size_bytes(element))
    with code.loop(0, steps) as step:
        line = panel + step * (TILE * size_bytes(element))
        inputs = [
            (line + j * REGISTER_BYTES).load(register) for j in range(len(block) // len(rows))
        ]
        for i, row in enumerate(rows):
            if kind == Sums.FLOAT64:
                weight = (values + (row + step).load(I8).to(I64, signed=False) * 8).load(F64)
            else:
                weight = (row + step * 4).load(element)
            weight = weight.splat(register.count)
            for j, column in enumerate(inputs):
                block[i, j].set(_multiply_add(block[i, j].get(), column, weight))


@emitted
def start_sums(
    code: Code, job: Any, weights: Value, first: Value, count: Value, starts: Value
) -> None:
    """The byte dot product sees x + 128, so each channel's sum starts at -128 * sum(weights)."""
    if not HAS_BYTE_DOT:
        return
    zero = code.constant(0, I32, REGISTER_BYTES // 4)
    offsets = zero.like(0x80808080)
    whole = job.weight_row & -REGISTER_BYTES
    in_tail = zero.lane_numbers() < (job.weight_row - whole) // 4
    with code.when(job.sums.equals(Sums.INT32.value)), code.loop(first, first + count) as channel:
        row = weights + channel * job.weight_row
        name = f"llvm.masked.load.v{zero.lanes}i32.p0"
        tail = (row + whole).call(name, code.constant(1, I32), in_tail, zero, returns=zero.raw.type)
        total = Variable(_multiply_add(zero, offsets, tail))
        with code.loop(0, whole, REGISTER_BYTES) as at:
            total.set(total.get() + _multiply_add(zero, offsets, (row + at).load(zero.raw.type)))
        (starts + channel * 4).store(
            total.get().call("llvm.vector.reduce.add.{}", returns=I32) * -1
        )
