"""Loops that are assembled for one operation and dtype, and the jobs that run them on threads.

numba takes about a second to compile a kernel, so a kernel has to hold every case. Assembling a
loop takes a tenth of that, so each holds just one. A single kernel calls them all.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable
from functools import cache, partial
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from npu_ops.cpu.jit import cached_library, compiled
from npu_ops.cpu.simd import I64, Code, Value, address_of, emitted, source_digest
from npu_ops.cpu.threads import THREADS, fork_join, launch

_LOOP_NUMBERS = itertools.count()


class Piece:
    """What a loop is given: items [start, stop) of a job, its arrays' addresses and its numbers."""

    def __init__(self, start: Value, stop: Value, *addresses: Value) -> None:
        self.start, self.stop = start, stop
        self._next, target, source, self.other = (each.as_address() for each in addresses)
        self.target, self.source = target + self.number(), source + self.number()

    def number(self) -> Value:
        """The job's next number."""
        return self.numbers(1).load(I64)

    def numbers(self, count: Value | int) -> Value:
        """The address of the job's next `count` numbers."""
        address, self._next = self._next, self._next + count * 8
        return address


class Job(NamedTuple):
    """A loop with all that it needs but the arrays. It trusts them to have the planned strides."""

    loop: int
    items: int
    grain: int  # the fewest items that are worth handing to another thread
    numbers: NDArray[np.int64]

    def __call__(self, target: NDArray[Any], source: NDArray[Any], other: Any = None) -> None:
        loop, items, grain, numbers = self
        other = source if other is None else other
        launch(_run, items, grain, loop, id(numbers), id(target), id(source), id(other))


def job(
    emitter: Callable[..., None],
    variant: tuple[Hashable, ...],
    items: int,
    grain: int,
    numbers: Iterable[int] = (),
    skipped_bytes: tuple[int, int] = (0, 0),
) -> Job:
    """The job whose loop is `emitter(code, piece, *variant)`.

    It starts `skipped_bytes` into its target and its source.
    """
    table = np.array([*skipped_bytes, *numbers], np.int64)
    return Job(_assembled(emitter, variant)[0], items, grain, table)


def staged(
    first: Job, second: Job, stage_bytes: int, blocks: NDArray[np.int64]
) -> Callable[[NDArray[Any], NDArray[Any]], None]:
    """Two jobs on one block after another, joined by a stage that stays in a thread's own cache.

    A row of `blocks` is how far into the source `first` reads, and into the target `second` writes.
    """
    seats, stage_bytes = min(THREADS, len(blocks)), stage_bytes + 256 & -128
    heads = [(each.loop, each.items, len(each.numbers), *each.numbers) for each in (first, second)]
    found = job(_by_blocks, (), seats, 1, [seats, stage_bytes, len(blocks), *heads[0], *heads[1]])
    found = found._replace(numbers=np.append(found.numbers, blocks))
    return lambda target, source: found(target, source, np.empty(seats * stage_bytes, np.uint8))


def _by_blocks(code: Code, piece: Piece) -> None:
    seats, stage_bytes, count = piece.number(), piece.number(), piece.number()
    jobs = [(piece.number(), piece.number(), piece.numbers(piece.number())) for _ in range(2)]
    stage, blocks = piece.other + piece.start * stage_bytes, piece.numbers(0)
    stage += stage.bytes_to_next(64)
    with code.loop(count * piece.start // seats, count * piece.stop // seats) as block:
        of, to = ((blocks + (block * 2 + i) * 8).load(I64) for i in (0, 1))
        ends = (stage, piece.source + of), (piece.target + to, stage)
        for (loop, items, numbers), (target, source) in zip(jobs, ends, strict=True):
            addresses = (each.as_number() for each in (numbers, target, source, source))
            _call(code, loop, (code.constant(0), items, *addresses))


def assemble(emitter: Callable[..., None], arguments: int, name: str = "") -> tuple[int, Any]:
    """Make `emitter(code, *values)` a C function of int64s, in far less time than numba takes.

    Returns its address, and the library that holds it.
    """
    with global_compiler_lock:
        name = name or f"npu_ops_loop_{next(_LOOP_NUMBERS)}"
        library = cpu_target.target_context.codegen().create_library(name)
        library.enable_object_caching()
        module = library.create_ir_module(name)
        function = ir.Function(module, ir.FunctionType(I64, [I64] * arguments), name)
        builder = ir.IRBuilder(function.append_basic_block())
        emitter(Code(builder), *(Value(builder, raw) for raw in function.args))
        builder.ret(I64(0))
        library.add_ir_module(module)
        return library.get_pointer_to_function(name), library


@cache
def _assembled(emitter: Callable[..., None], variant: tuple[Hashable, ...]) -> tuple[int, Any]:
    """The loop's address, and the library that holds it."""
    name = f"{emitter.__name__}_{_fingerprint(repr(variant).encode())}"

    def emit(code: Code, *values: Value) -> None:
        emitter(code, Piece(*values), *variant)

    digest = _folder_digest(Path(__file__).parent) + _folder_digest(Path(getfile(emitter)).parent)
    with global_compiler_lock:
        library = cached_library(name, digest, lambda: assemble(emit, 6, name)[1])
        return library.get_pointer_to_function(name), library


@cache
def _folder_digest(folder: Path) -> str:
    """An edit to any file beside an emitter may change what it emits."""
    return _fingerprint(b"".join(file.read_bytes() for file in sorted(folder.glob("*.py"))))


def _fingerprint(data: bytes) -> str:
    return sha256(data).hexdigest()[:24]


def _call(code: Code, loop: Value, piece: tuple[Value, ...]) -> None:
    """Run a job's loop on what a `Piece` is made of."""
    function = code.builder.inttoptr(loop.raw, ir.FunctionType(I64, [I64] * 6).as_pointer())
    code.builder.call(function, [value.raw for value in piece])


call = emitted(_call)  # for a kernel


@partial(compiled, digest=source_digest())
def _run(
    start: int, stop: int, pieces: int,
    loop: int, numbers: int, target: int, source: int, other: int,
) -> None:  # fmt: skip
    if not fork_join(pieces):
        to, of = address_of(target), address_of(source)
        call(loop, (start, stop, address_of(numbers), to, of, address_of(other)))
