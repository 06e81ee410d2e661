"""Loops that are assembled for one operation and dtype, and the jobs that run them on threads.

numba takes about a second to compile a kernel, so a kernel has to hold every case. Assembling a
loop takes a tenth of that, so each holds just one. A single kernel calls them all.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable
from functools import cache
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
from npu_ops.cpu.threads import fork_join, launch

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


@emitted
def call(code: Code, loop: Value, piece: tuple[Value, ...]) -> None:
    """Run a job's loop from a kernel, on what a `Piece` is made of."""
    function = code.builder.inttoptr(loop.raw, ir.FunctionType(I64, [I64] * 6).as_pointer())
    code.builder.call(function, [value.raw for value in piece])


def _kernel(digest: str) -> Callable[..., None]:
    def run(
        start: int, stop: int, pieces: int,
        loop: int, numbers: int, target: int, source: int, other: int,
    ) -> None:  # fmt: skip
        digest  # noqa: B018
        if not fork_join(pieces):
            to, of = address_of(target), address_of(source)
            call(loop, (start, stop, address_of(numbers), to, of, address_of(other)))

    return compiled(run)


_run = _kernel(source_digest())
