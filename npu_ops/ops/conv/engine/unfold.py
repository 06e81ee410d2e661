"""Vector code for the input's side: stage a chunk, then unfold one tile of it into a panel.

The stage is a padded copy of what a chunk of outputs reads, with the stride taken out, so that
neighbouring outputs read neighbouring elements. The panel is the tile's slice of the unfolded
input: a row of TILE positions for each k, with the rows interleaved as the multiply wants them.
"""

from typing import Any

from npu_ops.core.simd import F32, F64, I8, I16, I32, I64, Code, Value, Variable, emitted
from npu_ops.core.simd import size_bytes, vector
from npu_ops.ops.conv.engine.formats import (
    HAS_BYTE_DOT,
    STAGE_VECTOR_BYTES,
    TILE,
    Source,
    Sums,
    widen,
)

_STORED = dict(zip(Source, (I8, F32, I16, I16, I8), strict=True))


@emitted
def stage_rows(
    code: Code,
    job: Any,
    x: Value,
    first: Value,
    rows: Value,
    count: Value,
    stage: Value,
    fill: Value,
    values: Value,
) -> None:
    """Copy `count` rows (source, target, length) of a group's channels, from element `first` on.

    Stores are whole vectors, filled up with the border's value. Rows go in ascending order, so
    what spills over is either border or is overwritten next.
    """
    for source in code.cases(job.source, Source):
        staged_bytes = 1 if source == Source.INT8 else 4
        with code.loop(0, job.group_inputs) as channel, code.loop(0, count * 24, 24) as row:
            start, target, length = ((rows + row + 8 * i).load(I64) for i in range(3))
            start += first + channel * job.x_channel
            address = stage + (target + channel * job.stage_channel) * staged_bytes
            _stage_row(code, job, source, x, start, length, address, fill, values)


def _stage_row(
    code: Code,
    job: Any,
    source: Source,
    x: Value,
    start: Value,
    length: Value,
    target: Value,
    fill: Value,
    values: Value,
) -> None:
    stored = _STORED[source]
    item_bytes = size_bytes(stored)
    staged = I8 if source == Source.INT8 else F32
    lanes = STAGE_VECTOR_BYTES // size_bytes(staged)
    done = Variable(code.constant(0))
    # A vector may read past its row, but not past x: the last rows go element by element.
    within = start + (length + lanes) * job.step <= job.x_size
    for step in () if source == Source.CODE else (1, 2):
        with code.when(within & job.step.equals(step)):
            with code.loop(0, length, lanes) as at:
                read = (x + (start + at * step) * item_bytes).load(vector(stored, lanes * step))
                row = _decoded(read.shuffle(range(0, lanes * step, step)), source, values)
                numbers = row.view(I8 if staged == I8 else I32).lane_numbers()
                row = row.where(numbers >= (length - at).at_most(lanes), fill)
                (target + at * size_bytes(staged)).store(row)
            done.set(length)
    with code.loop(done.get(), length) as at:
        read = (x + (start + at * job.step) * item_bytes).load(stored)
        (target + at * size_bytes(staged)).store(_decoded(read, source, values))


def _decoded(stored: Value, source: Source, values: Value) -> Value:
    if source == Source.INT8:
        return stored ^ -128 if HAS_BYTE_DOT else stored  # the instruction takes x + 128
    if source == Source.CODE:
        return (values + stored.to(I64, signed=False) * 8).load(F64).to(F32)
    return stored if source == Source.FLOAT32 else widen(stored, source)


@emitted
def unfold_tile(
    code: Code,
    job: Any,
    stage: Value,
    taps: Value,
    first_k: Value,
    depth: Value,
    pieces: Value,
    piece_edges: Value,
    position: Value,
    count: Value,
    panel: Value,
) -> None:
    """Fill the panel with `depth` rows, from `first_k` on, for `count` positions from `position`.

    `taps[k]` is how far into the stage row k reads. A vector of positions is blended from pieces
    (source, first lane), one for each output row that it touches.
    """
    for sums in code.cases(job.sums, Sums):
        staged = I8 if sums == Sums.INT32 else F32
        lanes = STAGE_VECTOR_BYTES // size_bytes(staged)
        with code.loop(0, count, lanes) as lane:
            edges = piece_edges + (position + lane) // lanes * 8
            first, stop = (edges.load(I64) * 16, (edges + 8).load(I64) * 16)
            origin = (pieces + first).load(I64)
            with code.loop(0, depth, 4) as k:
                starts = [stage + (taps + (first_k + k + i) * 8).load(I64) for i in range(4)]
                rows = [Variable((at + origin).load(vector(staged, lanes))) for at in starts]
                numbers = code.constant(0, I8 if staged == I8 else I32, lanes).lane_numbers()
                with code.loop(first + 16, stop, 16) as piece:
                    source = (pieces + piece).load(I64)
                    later = numbers >= (pieces + piece + 8).load(numbers.element)
                    for row, at in zip(rows, starts, strict=True):
                        row.set(row.get().where(later, (at + source).load(vector(staged, lanes))))
                _store_rows([row.get() for row in rows], sums, panel, k, lane)


def _store_rows(rows: list[Value], sums: Sums, panel: Value, k: Value, lane: Value) -> None:
    if sums != Sums.INT32:
        element = F32 if sums == Sums.FLOAT32 else F64
        for i, row in enumerate(rows):
            (panel + ((k + i) * TILE + lane) * size_bytes(element)).store(row.to(element))
        return
    pairs = rows[0].interleave(rows[1]), rows[2].interleave(rows[3])
    if HAS_BYTE_DOT:
        (panel + k * TILE).store(pairs[0].view(I16).interleave(pairs[1].view(I16)))
    else:
        for i, pair in enumerate(pairs):
            (panel + (k + 2 * i) * (2 * TILE)).store(pair.to(I16))


@emitted
def widen_all(code: Code, source: Value, bits: Value, count: Value, floats: Value) -> None:
    """Convert `count` 16-bit floats to float32."""
    whole = count & -16
    for kind in code.cases(source, (Source.FLOAT16, Source.BFLOAT16)):
        with code.loop(0, whole, 16) as at:
            (floats + at * 4).store(widen((bits + at * 2).load(vector(I16, 16)), kind))
        with code.loop(whole, count) as at:
            (floats + at * 4).store(widen((bits + at * 2).load(I16), kind))
