"""How kernels are compiled and spread over the CPU's cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba

THREADS: int = numba.config.NUMBA_NUM_THREADS


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile without the GIL, cached on disk where a folder can be written.

    The cache misses edits to a callee in another file, so keep caller and callee together.
    """
    compiled: Callable[..., Any]
    try:
        compiled = numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    except RuntimeError:
        compiled = numba.njit(nogil=True, error_model="numpy")(function)
    return compiled


# numba's own `parallel=True` aborts the process when two sessions enter it at once.
_pools: dict[int, ThreadPoolExecutor] = {}


def spread(work: Callable[..., None], count: int, grain: int, *arguments: Any) -> None:
    """Call `work(start, stop, *arguments)` on slices of range(count), one slice a thread.

    A slice holds at least `grain` items, so a small job stays on the calling thread.
    """
    parts = min(THREADS, count // max(grain, 1))
    if parts <= 1:
        work(0, count, *arguments)
        return
    process = os.getpid()  # a forked child inherits the pool but not its threads
    pool = _pools.get(process) or _pools.setdefault(process, ThreadPoolExecutor(THREADS - 1))
    edges = [count * part // parts for part in range(parts + 1)]
    others = [pool.submit(work, edges[p], edges[p + 1], *arguments) for p in range(1, parts)]
    work(0, edges[1], *arguments)
    for other in others:
        other.result()
