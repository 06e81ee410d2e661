"""Runs a pad program. It moves bytes, so one compilation serves every dtype, rank and mode."""

from functools import partial
from typing import Any

import numpy as np
from numba.extending import register_jitable

from npu_ops.cpu.copies import WORDS, Copies, copy_long, copy_pieces
from npu_ops.cpu.jit import compiled
from npu_ops.cpu.jobs import Job, Piece, call, job
from npu_ops.cpu.simd import I8, Code, address_of, emitted, source_digest, vector
from npu_ops.cpu.threads import fork_join
from npu_ops.ops.pad.program import CHUNK_BYTES, CopyProgram, CopyRun, build

WIDE = 16  # a border of this many pieces is copied along itself, not down the blocks


@emitted
def _copy(code: Code, copies: Copies) -> None:
    """A wide border repeats one word or mirrors a row, which is done a vector at a time."""
    target, source = copies.target.as_address(), copies.source.as_address()
    _, _, target_step, step, times, size = copies
    is_word = (size <= 8) & (size & size - 1).equals(0) & target_step.equals(size)
    is_wide = (times >= WIDE) & is_word & (step.equals(0) | (step + size).equals(0))
    for by_vector in code.either(is_wide):
        if not by_vector:
            copy_pieces(code, copies._replace(target=target, source=source))
            continue
        for width in code.cases(size, (4, 2, 1, 8)):
            for repeats in code.either(step.equals(0)):
                with code.loop(0, times, WIDE) as index:
                    at = index.at_most(times - WIDE)  # the last vector steps back
                    if repeats:
                        words = source.load(WORDS[width]).splat(WIDE)
                    else:
                        lowest = source + (at + (WIDE - 1)) * -width
                        words = lowest.load(vector(WORDS[width], WIDE)).shuffle(range(WIDE)[::-1])
                    (target + at * width).store(words)


def row_job(program: CopyProgram) -> Job | None:
    """Where a block is a row with narrow borders, a loop that writes it in one go.

    The borders then cost nothing, since the CPU is waiting for the row's memory anyway.
    """
    if not program.by_rows:
        return None
    body, *borders = (CopyRun(*run) for run in program.runs.tolist())
    forms = tuple(run._replace(target=0, source=0) for run in borders)
    places = [offset for run in (body, *borders) for offset in (run.target, run.source)]
    return job(_copy_rows, forms, 0, 0, [program.block_bytes, body.size, *places])


def _copy_rows(code: Code, piece: Piece, *borders: CopyRun) -> None:
    """`piece.stop` rows, which lie `piece.start` bytes apart in the source."""
    block, size, to, of = (piece.number() for _ in range(4))
    places = [(piece.number(), piece.number()) for _ in borders]
    with code.loop(0, piece.stop) as row:
        target, source = piece.target + row * block, piece.source + row * piece.start
        with code.when((target + to).differs(source + of)):
            copy_long(code, target + to, source + of, size)
        for run, (at, first) in zip(borders, places, strict=True):
            picks = [i * run.step + byte for i in range(run.pieces) for byte in range(run.size)]
            low, high = min(picks), max(picks) + 1
            held = (piece.other if run.constant else source + first + low).load(
                vector(I8, high - low)
            )
            (target + at).store(held.shuffle(pick - low for pick in picks))


@register_jitable
def _loops(
    size: int, pieces: int, piece_step: int, constant: int, block: int, step: int, count: int
) -> tuple[int, ...]:
    """A run over `count` blocks is two loops: the outer one's length and steps, then the inner
    one as `Copies` ends."""
    if constant:
        step = piece_step = 0
    elif size == block == step:
        return 1, 0, 0, 0, 0, 1, count * block
    if pieces >= WIDE or pieces > count:
        return count, block, step, size, piece_step, pieces, size
    return pieces, size, piece_step, block, step, count, size


@partial(compiled, digest=source_digest(copy_pieces, build, job))
def copy_blocks(
    start: int, stop: int, pieces: int, y: int, x: int, fill: int, most: int,
    axes: Any, runs: Any, block: int, row_loop: int, row_numbers: int,
) -> None:  # fmt: skip
    """Write blocks [start, stop) of y. The arrays come by their `id`, and `fill` has `most`
    bytes, a block at least. If x is y, whatever is in place already is left there."""
    if fork_join(pieces):
        return
    to, of, border = address_of(y), address_of(x), address_of(fill)
    last, rest = len(axes) - 1, start
    index = np.empty(last + 1, np.int64)
    for axis in range(last, -1, -1):
        rest, index[axis] = divmod(rest, axes[axis, 2, 0])
    is_one_loop = row_loop or runs[0, 2] == block
    chunk = stop if is_one_loop else max(CHUNK_BYTES // block, 1 + len(runs) // 8)
    base, outside, axis = of, False, -1
    while start < stop:
        if axis < last:  # an outer index has moved
            base, outside = of, False
            for outer in range(last):
                i = index[outer]
                part = (i >= axes[outer, 0, 0]) + (i >= axes[outer, 1, 0])
                base += axes[outer, part, 1] + i * axes[outer, part, 2]
                outside |= axes[outer, part, 3] != 0
        i, at = index[last], to + start * block
        part = (i >= axes[last, 0, 0]) + (i >= axes[last, 1, 0])
        count = min(axes[last, 2 if outside else part, 0] - i, stop - start)
        if outside or axes[last, part, 3]:
            end = at + count * block
            while at < end:
                _copy(Copies(at, border, 0, 0, 1, min(most, end - at)))
                at += most
        else:
            count, step = min(count, chunk), axes[last, part, 2]
            source = base + axes[last, part, 1] + i * step
            if row_loop:
                call(row_loop, (step, count, address_of(row_numbers), at, source, border))
            for r in range(0 if row_loop else len(runs)):
                repeats, y_step, x_step, inner_y, inner_x, times, size = _loops(
                    runs[r, 2], runs[r, 3], runs[r, 4], runs[r, 5], block, step, count
                )
                target, first = at + runs[r, 0], border if runs[r, 5] else source + runs[r, 1]
                for _ in range(0 if first == target else repeats):
                    _copy(Copies(target, first, inner_y, inner_x, times, size))
                    target, first = target + y_step, first + x_step
        start, axis = start + count, last
        index[last] += count
        while axis > 0 and index[axis] == axes[axis, 2, 0]:
            index[axis], axis = 0, axis - 1
            index[axis] += 1
