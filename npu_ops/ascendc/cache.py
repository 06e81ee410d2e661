"""What the toolchain has built, on disk by a digest of all that went into it.

An entry appears whole or not at all, and one whose checksum fails is built again. So sessions can
share the folder, and it may be damaged, emptied or read-only at any time.
"""

import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

MAX_CACHE_BYTES = 2**29

_verified: dict[Path, tuple[int, int]] = {}


def digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:40]


def home() -> Path:
    return Path(os.environ.get("NPU_OPS_CACHE") or user_cache_path("npu-ops"))


def entry(key: str, build: Callable[[], bytes]) -> Path:
    """The file that holds what `build` gives."""
    own = home() / "ascendc"
    if _is_whole(own / key):
        return own / key
    spare = Path(_spare_folder(os.getpid()).name)
    if _is_whole(spare / key):
        return spare / key
    data = build()
    try:
        return _store(own, key, data)
    except OSError:
        return _store(spare, key, data)


@cache
def _spare_folder(process: int) -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="npu-ops-")


def _is_whole(path: Path) -> bool:
    try:
        facts = path.stat()
        if _verified.get(path) != (facts.st_size, facts.st_ctime_ns):
            if path.with_suffix(".sum").read_bytes() != _checksum(path.read_bytes()):
                return False
            with suppress(OSError):
                path.with_suffix(".sum").touch()  # the last use
            _verified[path] = facts.st_size, facts.st_ctime_ns
    except OSError:
        return False
    return True


def _checksum(data: bytes) -> bytes:
    return b"%d %d" % (len(data), zlib.crc32(data))


def _store(folder: Path, key: str, data: bytes) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)  # modules are native code
    if len(data) > 2**22 or key.startswith("0"):
        _trim(folder)
    for name, content in ((key, data), (f"{key}.sum", _checksum(data))):
        descriptor, draft = tempfile.mkstemp(".sum", dir=folder)
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, folder / name)
    return folder / key


def _trim(folder: Path) -> None:
    """Drop the entries that have gone unused longest."""
    total = 0
    with suppress(OSError):
        for mark in sorted(folder.glob("*.sum"), key=lambda path: -path.stat().st_mtime):
            path = mark.with_suffix("")
            total += (path if path.exists() else mark).stat().st_size
            if total > MAX_CACHE_BYTES and path not in _verified:
                path.unlink(missing_ok=True)
                mark.unlink()
