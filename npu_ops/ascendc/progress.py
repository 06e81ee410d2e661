"""Word of the slow steps, for whoever is waiting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting(listener: Callable[[str], None]) -> Iterator[None]:
    """Within this, `listener` gets a sentence on the calling thread as each slow step starts."""
    said: set[str] = set()

    def once(step: str) -> None:
        if step not in said:
            said.add(step)
            listener(step)

    token = _listener.set(once)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(step: str) -> None:
    if listener := _listener.get():
        listener(step)
