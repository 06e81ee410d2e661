"""How our loops are compiled and spread over the CPU's cores."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

THREADS: int = numba.config.NUMBA_NUM_THREADS
_IN_PLACE_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged, or on a full disk, costs a compilation and nothing else."""

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            with suppress(OSError):
                self.flush()


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile without the GIL, cached on disk where a folder can be written.

    The cache misses edits to a callee in another file, so keep caller and callee together.
    """
    native: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):
        native._cache = _Cache(function)
    return native  # type: ignore[no-any-return]


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Like `compiled_in_place`, for other machine code to call at its `address`."""
    native = CFunc(function, (signature.args, signature.return_type), {}, _IN_PLACE_OPTIONS)
    with suppress(RuntimeError):
        native._cache = _Cache(function)
    native.compile()
    return native


def compiled_in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """For code that allocates nothing: arrays pass between such functions with no counting."""
    return compiled(function, _nrt=False)


# numba's own `parallel=True` aborts the process when two sessions enter it at once.
# An executor's futures would cost as much as a small loop, so helpers take calls from a queue.
_queues: dict[int, SimpleQueue[Any]] = {}
Outcomes = SimpleQueue[Exception | None]


def hand_over(outcomes: Outcomes, work: Callable[..., None], *arguments: Any) -> None:
    """Have a helper thread call `work(*arguments)`, then put None or its error in `outcomes`."""
    process = os.getpid()  # a forked child inherits the queue but not its threads
    if process not in _queues and _queues.setdefault(process, fresh := SimpleQueue[Any]()) is fresh:
        for _ in range(THREADS - 1):
            Thread(target=_serve, args=(fresh,), daemon=True).start()
    _queues[process].put((outcomes, work, arguments))


def wait_for_one(outcomes: Outcomes) -> None:
    if error := outcomes.get():
        raise error


def _serve(calls: SimpleQueue[Any]) -> None:
    while True:
        _call(*calls.get())


def _call(outcomes: Outcomes, work: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    try:
        work(*arguments)
        outcomes.put(None)
    except Exception as error:
        outcomes.put(error)


def spread(work: Callable[..., None], count: int, grain: int, *arguments: Any) -> None:
    """Call `work(start, stop, *arguments)` on slices of range(count), one slice a thread.

    A slice holds at least `grain` items, so a small job stays on the calling thread.
    """
    parts = min(THREADS, count // max(grain, 1))
    if parts <= 1:
        work(0, count, *arguments)
        return
    edges, outcomes = [count * part // parts for part in range(parts + 1)], Outcomes()
    for part in range(1, parts):
        hand_over(outcomes, work, edges[part], edges[part + 1], *arguments)
    work(0, edges[1], *arguments)
    for _ in range(1, parts):
        wait_for_one(outcomes)
