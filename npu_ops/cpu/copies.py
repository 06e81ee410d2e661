"""Vector code that copies pieces of memory whose size is known only at run time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from npu_ops.cpu.simd import I8, I16, I32, I64, Code, Value, vector

LINE = 64  # bytes of a cache line, and of the widest move
MEMCPY_FROM_BYTES = 4096  # from here on, the C library's copy repays its set-up
AHEAD_BYTES = 1024  # how far ahead of a stream its lines are asked for
WORDS = {1: I8, 2: I16, 4: I32, 8: I64}


class Copies(NamedTuple):
    """`times` copies of `size` bytes, each a step further in the target and in the source."""

    target: Any
    source: Any
    target_step: Any
    source_step: Any
    times: Any
    size: Any


def copy_pieces(code: Code, copies: Copies) -> None:
    """The size is tested once for all the copies."""
    size = copies.size
    for is_long in code.either(size > 2 * LINE):
        if is_long:
            for target, source in _each(code, copies):
                copy_long(code, target, source, size)
            continue
        log = size.like(63) - size.call("llvm.ctlz.i64", code.constant(0, ir.IntType(1)))
        for power in code.cases(log.at_most(6), (2, 1, 0, 3, 4, 5, 6)):
            width = 1 << power
            for exact in code.either(size.equals(width)) if 1 < width <= 8 else (width == 1,):
                for target, source in _each(code, copies):
                    _move(target, source, width)
                    if not exact:  # two moves that overlap cover any size up to twice their width
                        _move(target + (size - width), source + (size - width), width)


def copy_long(code: Code, target: Value, source: Value, size: Value) -> None:
    """LINE bytes or more. A store across two lines costs double, so only the ends may cross."""
    for by_library in code.either(size >= MEMCPY_FROM_BYTES, likely=False):
        if by_library:
            cgutils.raw_memcpy(code.builder, target.raw, source.raw, size.raw, 1)
            continue
        _move_line(target, source)
        with code.loop(target.bytes_to_next(LINE), size - LINE, LINE) as at:
            _move_line(target + at, source + at)
        _move(target + (size - LINE), source + (size - LINE), LINE)


def _move_line(target: Value, source: Value) -> None:
    (source + AHEAD_BYTES).prefetch()
    (target + AHEAD_BYTES).prefetch()
    _move(target, source, LINE)


def _each(code: Code, copies: Copies) -> Iterator[tuple[Value, Value]]:
    with code.loop(0, copies.times) as index:
        yield copies.target + index * copies.target_step, copies.source + index * copies.source_step


def _move(target: Value, source: Value, width: int) -> None:
    target.store(source.load(WORDS.get(width) or vector(I64, width // 8)))
