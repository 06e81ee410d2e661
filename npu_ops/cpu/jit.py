"""How our loops are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache, make_library_cache
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target

_IN_PLACE_OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _Forgiving:
    """A cache that is damaged, or on a full disk, costs a compilation and nothing else."""

    flush: Callable[[], None]

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            with suppress(OSError):
                self.flush()


class _Cache(_Forgiving, FunctionCache):  # type: ignore[misc]
    digest = ""

    def _index_key(self, *arguments: Any) -> tuple[Any, ...]:
        return *super()._index_key(*arguments), self.digest


class _LibraryCache(_Forgiving, make_library_cache("npu_ops")):  # type: ignore[misc]
    pass


def cached_library(name: str, digest: str, build: Callable[[], Any]) -> Any:
    """A library of machine code from the disk's cache, or else from `build`."""

    def owner() -> None:
        """numba names and places a cache's files after a function."""

    owner.__qualname__ = name
    try:
        cache = _LibraryCache(owner)
    except RuntimeError:  # no folder can be written
        return build()
    if (library := cache.load_overload(digest, cpu_target.target_context)) is None:
        cache.save_overload(digest, library := build())
    return library


def compiled(
    function: Callable[..., Any], variant: str = "", digest: str = "", **options: Any
) -> Callable[..., Any]:
    """Compile without the GIL, cached on disk where a folder can be written.

    The cache misses edits to a callee in another file, unless they change the `digest`.
    Closures of one function each name their `variant`. That gives each a cache index of its own,
    which two processes cannot mix up.
    """
    if variant:
        function.__qualname__ = f"{function.__name__}_{variant}"
    native: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):
        native._cache = _Cache(function)
        native._cache.digest = digest
    return native  # type: ignore[no-any-return]


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Like `compiled_in_place`, for other machine code to call at its `address`."""
    native: Any = CFunc(function, (signature.args, signature.return_type), {}, _IN_PLACE_OPTIONS)
    with suppress(RuntimeError):
        native._cache = _Cache(function)
    native.compile()
    return native


def compiled_in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """For code that allocates nothing: arrays pass between such functions with no counting."""
    return compiled(function, _nrt=False)
