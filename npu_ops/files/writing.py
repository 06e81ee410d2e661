"""Replacing files so that a full disk or a killed process costs none of them."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from npu_ops.core.errors import CaseError

Pieces = Iterable[bytes | memoryview]


def write_all(files: Mapping[Path, Pieces], scratch_name: str = "") -> None:
    """Write every file beside its place, and only then rename them all.

    As with a plain write, a link is followed, permissions stay, a read-only file is refused, and a
    device or a pipe is written to. `scratch_name` names the scratch file, where there is just one.
    """
    written: dict[Path, Path] = {}
    try:
        for path, pieces in files.items():
            mode = path.stat().st_mode if path.exists() else None
            if mode and not mode & stat.S_IWUSR:
                raise CaseError(f"{path.name} is read-only")
            if mode and not stat.S_ISREG(mode):
                with path.open("wb") as device:
                    device.writelines(pieces)
                continue
            place = Path(os.path.realpath(path))
            scratch = place.with_name(scratch_name or f".{place.name[:50]}.{os.urandom(4).hex()}")
            written[scratch] = place
            with open(scratch, "wb") as file:
                if mode:
                    scratch.chmod(mode)
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
        for scratch, place in written.items():
            os.replace(scratch, place)
    except BaseException:
        for scratch in written:
            with suppress(OSError):
                scratch.unlink()
        raise
