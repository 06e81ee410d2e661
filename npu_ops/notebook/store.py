"""A folder of notebooks. A file is only ever replaced whole, and only by whoever last read it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from platformdirs import user_data_path

from npu_ops.core.errors import CaseError
from npu_ops.files.typed import naming
from npu_ops.files.writing import write_all
from npu_ops.notebook.document import SUFFIX, Notebook, dumps, loads, read_bytes

FOLDER_VARIABLE = "NPU_OPS_NOTEBOOKS"
LOCK_SECONDS = 10
RENAMED = ".renamed"  # a folder with a file for each former name, which holds the next
MOST_RENAMES = 100


class Conflict(CaseError):
    """The file is no longer what this writer read."""


class Saved(NamedTuple):
    name: str
    revision: str  # the digest of the file's bytes


def default_folder() -> Path:
    chosen = os.environ.get(FOLDER_VARIABLE)
    return Path(chosen).expanduser() if chosen else user_data_path("npu_ops", False) / "notebooks"


def file_stem(title: str) -> str:
    stem = "-".join(re.findall(r"[^\W_]+", title.lower()))[:50].strip("-") or "notebook"
    device = re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", stem)  # Windows has no such files
    return f"{stem}-notebook" if device else stem


@dataclass(frozen=True)
class Store:
    folder: Path

    def names(self) -> list[str]:
        """The most recently saved first."""
        times = {}
        for path in self.folder.glob(f"[!.]*{SUFFIX}"):
            with suppress(OSError):
                if path.is_file():
                    times[path.name.removesuffix(SUFFIX)] = path.stat().st_mtime_ns
        return sorted(times, key=lambda name: (-times[name], name))

    def path(self, name: str) -> Path:
        if not name or name.startswith(".") or re.search(r"[/\\:\0]", name):
            raise CaseError(f"{name!r:.60} is not a notebook's name")
        return self.folder / f"{name}{SUFFIX}"

    def present_name(self, name: str) -> str:
        """Where a notebook is now, for a tab or a link that knows it by a former name."""
        found = name
        with suppress(OSError, ValueError):
            for _ in range(MOST_RENAMES):
                if self.path(found).exists():
                    return found
                found = (self.folder / RENAMED / found).read_text("utf-8")
        return name

    @property
    def deleted(self) -> "Store":
        return Store(self.folder / "deleted")

    def stamp(self, name: str) -> tuple[int, ...]:
        """Changes when the file does, and costs no reading."""
        with suppress(OSError):
            status = self.path(name).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return ()

    def open(self, name: str) -> tuple[Notebook, Saved]:
        path = self.path(name)
        with naming(path.name):
            data = read_bytes(path)
            return loads(data), Saved(name, sha256(data).hexdigest())

    def create(self, notebook: Notebook, stem: str = "") -> Saved:
        """Save under a name that no file has, made from `stem` or else the title."""
        data, stem = dumps(notebook), file_stem(stem or notebook.title)
        with self._locked():
            return self._write(self._free_name(stem), data)

    def save(self, notebook: Notebook, over: Saved) -> Saved:
        """Replace the revision that was read. Any other content raises Conflict and stays."""
        data, path = dumps(notebook), self.path(over.name)
        with self._locked():
            if not path.exists() or sha256(read_bytes(path)).hexdigest() == over.revision:
                return self._write(over.name, data)
        raise Conflict(f"{path.name} was changed in another tab or program")

    def discard(self, name: str) -> Path:
        """Move a notebook to the folder `deleted`, from where it can be moved back."""
        bin_ = self.deleted
        with self._locked():
            bin_.folder.mkdir(exist_ok=True)
            (self.folder / RENAMED / name).unlink(missing_ok=True)
            return self.path(name).rename(bin_.path(bin_._free_name(name)))

    def restore(self, name: str) -> str:
        """Move a deleted notebook back. Returns its name: a new one if its own is taken."""
        with self._locked():
            self.deleted.path(name).rename(self.path(free := self._free_name(name)))
        return free

    def retitled(self, saved: Saved, old: str, new: str) -> Saved:
        """A file that was named after its title follows it. Any other keeps its name."""
        old, new = file_stem(old), file_stem(new)
        if old == new or not re.fullmatch(rf"{old}(-\d+)?", saved.name):
            return saved
        with self._locked():
            name = self._free_name(new)
            self.path(saved.name).rename(self.path(name))
            (self.folder / RENAMED).mkdir(exist_ok=True)
            (self.folder / RENAMED / saved.name).write_text(name, "utf-8")
        return saved._replace(name=name)

    def _free_name(self, stem: str) -> str:
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return next(name for name in names if not os.path.lexists(self.path(name)))

    def _write(self, name: str, data: bytes) -> Saved:
        # One scratch file serves the folder, under its lock, so kills leave no litter.
        write_all({self.path(name): [data]}, scratch_name=".saving")
        return Saved(name, sha256(data).hexdigest())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system drops this lock when its process dies."""
        with naming(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                with FileLock(self.folder / ".lock", LOCK_SECONDS):
                    yield
            except Timeout:
                raise CaseError("another program keeps this folder locked") from None


def save(notebook: Notebook, path: str | Path) -> None:
    """Write one file anywhere, atomically."""
    path, data = Path(path), dumps(notebook)
    with naming(path):
        write_all({path: [data]})
