"""How work is spread over the CPU's cores.

numba's own `parallel=True` aborts the process when two sessions enter it at once. Waking a thread
through Python takes as long as copying a few megabytes. So a kernel posts its call on a board,
which helper threads watch for a moment after each job, without the GIL.
"""

import atexit
import ctypes
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from npu_ops.cpu.jit import compiled
from npu_ops.cpu.simd import I8, I32, I64, Code, Value, Variable, emitted

THREADS: int = numba.config.NUMBA_NUM_THREADS
PIECE_BYTES = 1 << 18  # less memory than this is not worth handing to another thread
_FLAGS = 256  # a job has one for each piece
_MOST_PIECES = min(4 * THREADS, _FLAGS)  # several each, so a late thread holds nobody up
_SPINS = 50_000  # looks, about 30 us of them, before an idle helper starts to offer its core
_CALLER_SPINS = 40 * _SPINS  # on a busy machine, an offer costs the caller milliseconds
_WATCH_ROUNDS = _SPINS + 500  # about 0.2 ms in all

# The board's fields. _JOB is the address of the posted job, or one of the two states below.
_JOB, _INSIDE, _PYTHON_CALLS, _SEATS = range(4)
_FREE, _CLOSED = 0, 1
_board = np.zeros(4, np.int64)
binding.add_symbol("npu_ops_board", _board.ctypes.data)
_by_process: dict[int, "_Helpers"] = {}
_LIBC: Any = sys.platform == "linux" and ctypes.PyDLL(None)


def launch(kernel: Callable[..., None], count: int, grain: int, *arguments: Any) -> None:
    """Run a compiled `kernel(start, stop, pieces, *arguments)` over range(count).

    The kernel starts with `if fork_join(pieces): return`. A piece holds at least `grain` items,
    so a small job stays on the calling thread.
    """
    pieces = count // (grain or 1) if THREADS > 1 else 1
    if pieces > 1:  # min() and a loop that does nothing would double the cost of this
        if pieces > THREADS:
            pieces = _MOST_PIECES if pieces > _MOST_PIECES else pieces - pieces % THREADS
        helpers = _helpers()
        if (missing := (pieces if pieces < THREADS else THREADS) - 1 - helpers.calls.qsize()) > 0:
            helpers.wake(missing, _watch, _WATCH_ROUNDS, int(_board[_PYTHON_CALLS]))
    kernel(0, count, pieces, *arguments)


def spread(work: Callable[..., None], count: int, grain: int, *arguments: Any) -> None:
    """Call any `work(start, stop, *arguments)` on slices of range(count), one slice a thread."""
    parts = min(THREADS, count // (grain or 1))
    if parts <= 1:
        work(0, count, *arguments)
        return
    errors, helpers, left = SimpleQueue[Exception | None](), _helpers(), iter(range(parts))

    def run() -> None:
        for part in left:  # the caller takes what no helper has come for
            try:
                work(count * part // parts, count * (part + 1) // parts, *arguments)
                errors.put(None)
            except Exception as error:
                errors.put(error)

    _board[_PYTHON_CALLS] += 1
    helpers.wake(parts - 1, run)
    run()
    for error in filter(None, [errors.get() for _ in range(parts)]):
        raise error


class _Helpers:
    """The threads, and the queue from which they take their calls."""

    def __init__(self) -> None:
        self.calls = SimpleQueue[Any]()
        self._threads = [Thread(target=self._serve, daemon=True) for _ in range(1, THREADS)]
        self._avoided = -1

    def start(self) -> None:
        _board[:] = _FREE, 0, 0, THREADS
        for thread in self._threads:
            thread.start()
        atexit.register(self._dismiss)

    def wake(self, count: int, *call: Any) -> None:
        """Linux often wakes a thread on its waker's core, and then leaves the two to share it."""
        if sys.platform == "linux" and (core := _LIBC.sched_getcpu()) != self._avoided:
            self._avoided, cores = core, os.sched_getaffinity(0)
            with suppress(OSError):
                for thread in filter(Thread.is_alive, self._threads):
                    os.sched_setaffinity(thread.native_id or 0, cores - {core} or cores)
        for _ in range(count):
            self.calls.put(call)

    def _serve(self) -> None:
        while _call(*self.calls.get()):
            pass

    def _dismiss(self) -> None:
        """Python's exit frees the board, which a helper that still watches would go on reading."""
        _board[_PYTHON_CALLS] += 1
        for _ in self._threads:
            self.calls.put((None,))
        for thread in self._threads:
            thread.join(timeout=5)


@cache
def _helpers() -> _Helpers:
    _watch(0, 0)  # compiled here, since a helper could hold the compiler's lock across a fork
    if _by_process.setdefault(os.getpid(), fresh := _Helpers()) is fresh:
        fresh.start()
    return _by_process[os.getpid()]


if os.name != "nt":
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # a child inherits no threads


def _call(work: Callable[..., None] | None, *arguments: Any) -> bool:
    if work:
        work(*arguments)  # in a frame of its own, so that an idle helper keeps no array alive
    return work is not None


class _Word:
    """A number in memory that threads share."""

    def __init__(self, builder: Any, address: Any) -> None:
        self.builder, self.address = builder, address

    def get(self) -> Value:
        return Value(self.builder, self.builder.load_atomic(self.address, "seq_cst", 8))

    def update(self, operation: str, operand: Any) -> Value:
        """Returns what it held."""
        raw = self.builder.atomic_rmw(operation, self.address, operand, "seq_cst")
        return Value(self.builder, raw)


def _on_board(builder: Any, field: int) -> _Word:
    module, name = builder.module, "npu_ops_board"
    board = module.globals.get(name) or ir.GlobalVariable(module, ir.ArrayType(I64, 4), name)
    return _Word(builder, cgutils.gep_inbounds(builder, board, 0, field))


def _offer_core(builder: Any) -> None:
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, []), name), [])


# A job lies on its caller's stack. The kernel's own arguments follow these fields.
_WORK, _JOINED, _STATUS, _TAKEN, _ARGUMENTS = range(5)
_WORK_TYPE = ir.FunctionType(ir.VoidType(), [I64, I64])  # takes the job's address and a seat
_HEADER = (_WORK_TYPE.as_pointer(), I64, I64, ir.ArrayType(I8, _FLAGS))
_RANGE = slice(2, 5)  # numba's two hidden arguments come before start, stop and pieces


@emitted
def _help(code: Code, rounds: Value, python_calls: Value) -> None:
    builder = code.builder
    posted, inside = _on_board(builder, _JOB), _on_board(builder, _INSIDE)
    idle = Variable(code.constant(0))
    with code.repeat(
        lambda: (idle.get() < rounds) & _on_board(builder, _PYTHON_CALLS).get().equals(python_calls)
    ):
        idle.set(idle.get() + 1)
        with code.when(posted.get() > _CLOSED):
            inside.update("add", I64(1))  # from here on, a job that is still posted stays alive
            with code.when((address := posted.get()) > _CLOSED):
                job = builder.inttoptr(address.raw, ir.LiteralStructType(_HEADER).as_pointer())
                work, joined = (cgutils.gep_inbounds(builder, job, 0, i) for i in (_WORK, _JOINED))
                seat = _Word(builder, joined).update("add", I64(1))
                builder.call(builder.load(work), [address.raw, seat.raw])
                posted.update("xchg", I64(_CLOSED))
            inside.update("sub", I64(1))
            idle.set(code.constant(0))
        with code.when(idle.get() > _SPINS):
            _offer_core(builder)


@compiled
def _watch(rounds: int, python_calls: int) -> None:
    """Join each posted job, until none has come for a while or Python has a call for us."""
    _help(rounds, python_calls)


def _work_function(kernel: Any, layout: Any) -> Any:
    """Calls the kernel on each piece that no other thread has taken, its own seat's first."""
    function = ir.Function(kernel.module, _WORK_TYPE, kernel.module.get_unique_name("pieces"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    code = Code(builder := ir.IRBuilder(function.append_basic_block()))
    job, seat = builder.inttoptr(function.args[0], layout.as_pointer()), function.args[1]
    fields = [cgutils.gep_inbounds(builder, job, 0, i) for i in range(len(layout.elements))]
    arguments = [builder.load(field) for field in fields[_ARGUMENTS:]]
    start, stop, pieces = (Value(builder, raw) for raw in arguments[_RANGE])
    first = pieces * Value(builder, seat) // _on_board(builder, _SEATS).get().at_most(pieces)
    with code.loop(first, first + pieces) as turn:
        piece = turn - turn // pieces * pieces
        taken = _Word(builder, builder.gep(fields[_TAKEN], [I32(0), piece.raw]))
        with code.when(taken.update("xchg", I8(1)).equals(0)):
            edges = [(start + (stop - start) * (piece + i) // pieces).raw for i in (0, 1)]
            arguments[_RANGE] = *edges, I64(1)
            status = Value(builder, builder.call(kernel, arguments, attrs=("noinline",))).to(I64)
            with code.when(status > 0):
                _Word(builder, fields[_STATUS]).update("max", status.raw)
    builder.ret_void()
    return function


@intrinsic
def fork_join(_: Any, pieces: Any) -> Any:
    """With several pieces, call the kernel that we are in on each of them, and return True.

    Helpers take the pieces that they come in time for. While another thread's job is on the
    board, the caller takes them all. An exception in any piece is raised when all have ended.
    """

    def generate(context: Any, builder: Any, signature: Any, raws: Any) -> Any:
        code, kernel, is_split = Code(builder), builder.function, Value(builder, raws[0]) > 1
        layout = ir.LiteralStructType([*_HEADER, *(argument.type for argument in kernel.args)])
        work = _work_function(kernel, layout)
        with builder.goto_entry_block():
            job = builder.alloca(layout)
        with code.when(is_split):
            for i, field in enumerate((work, I64(1), I64(0), _HEADER[_TAKEN](None), *kernel.args)):
                builder.store(field, cgutils.gep_inbounds(builder, job, 0, i))
            address = builder.ptrtoint(job, I64)
            posted, inside = _on_board(builder, _JOB), _on_board(builder, _INSIDE)
            swap = builder.cmpxchg(posted.address, I64(_FREE), address, "seq_cst")
            builder.call(work, [address, I64(0)])
            with builder.if_then(builder.extract_value(swap, 1)):
                posted.update("xchg", I64(_CLOSED))
                looks = Variable(code.constant(0))
                with code.repeat(lambda: inside.get() > 0):
                    looks.set(looks.get() + 1)
                    with code.when(looks.get() > _CALLER_SPINS):
                        _offer_core(builder)
                posted.update("xchg", I64(_FREE))
            status = _Word(builder, cgutils.gep_inbounds(builder, job, 0, _STATUS)).get()
            with code.when(status > 0):
                builder.ret(status.to(I32).raw)
        return is_split.raw

    return types.boolean(types.int64), generate
