"""Vector code for the input's side: stage a chunk, then unfold one tile of it.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out, so that
neighbouring outputs read neighbouring elements. Unfolding makes the tile's slice of the im2col
matrix: a line of TILE positions for each step of K, interleaved as the multiply-add wants it.
"""

from collections.abc import Iterator
from typing import Any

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
    from_half,
    size_bytes,
    vector,
)
from npu_ops.ops.conv.engine.formats import (
    HAS_BYTE_DOT,
    INTEGER_PACK,
    PIECE_BYTES,
    STAGE_VECTOR_BYTES,
    SUM_ELEMENTS,
    InputFormat,
    Scratch,
    Sums,
    Tensors,
)

_STORED = dict(zip(InputFormat, (I8, F32, I16, I16, I8), strict=True))
_SOURCES = {
    Sums.INT32: (InputFormat.INT8,),
    Sums.FLOAT32: (InputFormat.FLOAT32, InputFormat.FLOAT16, InputFormat.BFLOAT16),
    Sums.FLOAT64: (InputFormat.CODE,),
}


def stage_groups(
    code: Code,
    kind: Sums,
    job: Any,
    tensors: Tensors,
    scratch: Scratch,
    group: Value,
    groups: Value,
    rows: Value,
) -> None:
    """Copy the listed rows of each input channel of `groups` groups into the stage.

    Stores are whole vectors, filled up with the border's value. Rows go in ascending order, so
    what spills over is either border or is overwritten next.
    """
    staged_bytes = STAGE_VECTOR_BYTES // unfolded_lanes(kind)
    for source in code.cases(job.source, _SOURCES[kind]):
        with code.loop(0, groups * job.group_inputs) as channel:
            first = (group * job.group_inputs + channel) * job.x_channel
            plane = scratch.stage + channel * job.stage_channel * staged_bytes
            for step in code.cases(job.step, (1, 2, 0) if source != InputFormat.CODE else (0,)):
                with code.loop(0, rows * 24, 24) as row:
                    start, target, length = (
                        (scratch.rows + row + 8 * i).load(I64) for i in range(3)
                    )
                    address = plane + target * staged_bytes
                    _stage_row(code, job, tensors, source, step, first + start, length, address)


def _stage_row(
    code: Code,
    job: Any,
    tensors: Tensors,
    source: InputFormat,
    step: int,
    start: Value,
    length: Value,
    target: Value,
) -> None:
    """A `step` of 0 stands for any other."""
    stored = _STORED[source]
    item_bytes, staged_bytes = size_bytes(stored), 1 if source == InputFormat.INT8 else 4
    lanes = STAGE_VECTOR_BYTES // staged_bytes
    within = start + (length + lanes) * step <= job.x_size  # past its row, but never past x
    for by_vector in code.either(within) if step else (False,):
        with code.loop(0, length, lanes if by_vector else 1) as at:
            address = tensors.x + (start + at * (step or job.step)) * item_bytes
            if by_vector:
                read = address.load(vector(stored, lanes * step))
                row = _decoded(read.shuffle(range(0, lanes * step, step)), source, tensors)
                row = row.where(_lane_numbers(row) >= (length - at).at_most(lanes), tensors.fill)
            else:
                row = _decoded(address.load(stored), source, tensors)
            (target + at * staged_bytes).store(row)


def _decoded(stored: Value, source: InputFormat, tensors: Tensors) -> Value:
    if source == InputFormat.INT8:
        return stored ^ -128 if HAS_BYTE_DOT else stored  # the instruction takes x + 128
    if source == InputFormat.CODE:
        return code_value(stored, tensors).to(F32)
    return (
        stored
        if source == InputFormat.FLOAT32
        else from_half(stored, source == InputFormat.BFLOAT16)
    )


def code_value(byte: Value, tensors: Tensors) -> Value:
    value: Value = (tensors.values + byte.to(I64, signed=False) * 8).load(F64)
    return value


def _lane_numbers(row: Value) -> Value:
    return (row.view(I32) if row.is_float else row).lane_numbers()


def unfolded_lanes(kind: Sums) -> int:
    return STAGE_VECTOR_BYTES if kind == Sums.INT32 else STAGE_VECTOR_BYTES // 4


def pieces_of(
    kind: Sums, scratch: Scratch, position: Value, count: Value | int
) -> tuple[Value, Value]:
    """Where the pieces of `count` positions start and stop in their table, in bytes."""
    lanes = unfolded_lanes(kind)
    vectors = position // lanes, (position + count + (lanes - 1)) // lanes
    first, stop = ((scratch.piece_edges + at * 8).load(I64) * PIECE_BYTES for at in vectors)
    return first, stop


def piece_at(scratch: Scratch, entry: Value) -> list[Value]:
    """The byte of the stage under lane 0, the piece's first lane, and its stop."""
    return [(scratch.pieces + entry + at).load(I64) for at in range(0, PIECE_BYTES, 8)]


def unfold(
    code: Code,
    kind: Sums,
    tensors: Tensors,
    scratch: Scratch,
    origin: Value,
    first_step: Value,
    steps: Value,
    blended: tuple[Value, Value] | None = None,
) -> Iterator[tuple[Value, Value]]:
    """Loop over (step, line): the operands of one vector of positions, for `steps` steps of K.

    A line starts at `origin` in the stage, and takes its later lanes from the `blended` pieces, one
    for each further output row. Four values of k share the work of that, so up to three lines past
    the last may come too.
    """
    pack = INTEGER_PACK if kind == Sums.INT32 else 1
    line = vector(I8 if kind == Sums.INT32 else F32, unfolded_lanes(kind))
    with code.loop(0, steps, 4 // pack) as step:
        taps = tensors.taps + (first_step + step) * (8 * pack)
        starts = [scratch.stage + (taps + 8 * i).load(I64) for i in range(4)]
        rows = [Variable((at + origin).load(line)) for at in starts]
        if blended:
            with code.loop(*blended, PIECE_BYTES) as entry:
                source, lane, _ = piece_at(scratch, entry)
                later = _lane_numbers(rows[0].get()) >= lane
                for row, at in zip(rows, starts, strict=True):
                    row.set(row.get().where(later, (at + source).load(line)))
        for i, packed in enumerate(_packed([row.get() for row in rows], kind)):
            yield step + i, packed


def _packed(rows: list[Value], kind: Sums) -> list[Value]:
    if kind != Sums.INT32:
        return [row.to(SUM_ELEMENTS[kind]) for row in rows]
    pairs = rows[0].interleave(rows[1]), rows[2].interleave(rows[3])
    if HAS_BYTE_DOT:
        return [pairs[0].view(I16).interleave(pairs[1].view(I16)).view(I32)]
    return [pair.to(I16).view(I32) for pair in pairs]
