"""Results by the digest of all that went into them, within a budget of bytes."""

from collections import OrderedDict
from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

Held = TypeVar("Held")

ENTRY_BYTES = 2**16  # charged for every entry, so that small ones are bounded too


class Cache:
    """Drops the least recently used first, but never the newest, however large."""

    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._entries: OrderedDict[str, tuple[Any, int]] = OrderedDict()
        self._lock = Lock()
        self.held_bytes = 0

    def get(self, key: str) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def fetch(self, key: str, make: Callable[[], Held], size: Callable[[Held], int]) -> Held:
        """What is held under the key, made now if need be. `size` gives its bytes."""
        value: Held | None = self.get(key)
        if value is None:
            self.put(key, value := make(), size(value))
        return value

    def put(self, key: str, value: Any, size_bytes: int = 0) -> None:
        with self._lock:
            self.held_bytes -= self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size_bytes + ENTRY_BYTES
            self.held_bytes += size_bytes + ENTRY_BYTES
            while self.held_bytes > self._budget_bytes and len(self._entries) > 1:
                self.held_bytes -= self._entries.popitem(last=False)[1][1]
