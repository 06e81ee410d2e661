"""Reading a user's source from a folder, a .zip or one file."""

import os
import posixpath
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO, FileIO
from pathlib import Path
from typing import IO

from npu_ops.ascendc import syntax
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size

UNITS = (".cpp", ".cc", ".cxx", ".asc", ".cce")
HEADERS = (".h", ".hpp", ".hh", ".inc", ".inl", ".tpp")
BUILD_FILES = ("CMakeLists.txt", "ascendc_config.json")
MAX_FILES = 1000
MAX_SOURCE_BYTES = 2**24
MAX_ENTRIES = 100_000  # of any kind, that we look through for source

_NOT_SOURCE = re.compile(
    r"\..*|__MACOSX|__pycache__|CMakeFiles|(cmake-)?build([-_].*)?|out|autogen|kernel_meta.*"
    r"|third_party|node_modules|venv"
)
_NOT_OPERATOR = {"tests", "test", "testcases", "examples", "docs", "framework", "cmake", "scripts"}

Opener = Callable[[], IO[bytes]]


def read_source(path: str | os.PathLike[str]) -> dict[str, str]:
    """The source files of a folder, a .zip or one file, as {relative name: text}.

    Build folders, hidden files and links are left out. One file brings along the headers that it
    includes from its own folder.
    """
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            return _texts(path.name, _in_folder(path))
        if not stat.S_ISREG(path.stat().st_mode):
            raise CaseError(f"{path} is neither a file nor a folder")
        if path.suffix.lower() == ".zip":
            return _from_zip(path.name, path)
        return _with_headers(path)
    except OSError as error:
        raise CaseError(f"cannot read {error.filename or path}: {error.strerror}") from None


def read_uploads(uploads: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    """The same from (name, bytes) pairs, as a browser gives them."""
    uploads = list(uploads)
    if len(uploads) == 1 and uploads[0][0].lower().endswith(".zip"):
        return _from_zip(uploads[0][0], BytesIO(uploads[0][1]))
    start = _top_length([name for name, _ in uploads])
    return _texts("the upload", ((name[start:], partial(BytesIO, data)) for name, data in uploads))


def _top_length(names: list[str]) -> int:
    """Of the folders that all these files lie in, which are no part of their names."""
    top = posixpath.commonprefix(names).rpartition("/")[0]
    return len(top) + 1 if top and not top.endswith(("op_host", "op_kernel")) else 0


def check_name(name: str) -> None:
    parts = name.split("/")
    if len(name) > 500 or {"", ".", ".."} & set(parts) or re.search(r'["\\\x00-\x1f]', name):
        raise CaseError(f"{name!r:.80} is not a plain relative file name, such as op_kernel/add.h")


def _in_folder(root: Path) -> Iterator[tuple[str, Opener]]:
    for folder, folders, names in os.walk(root):
        here = Path(folder)
        folders[:] = [each for each in folders if not _NOT_SOURCE.fullmatch(each)]
        for path in map(here.joinpath, names):
            if stat.S_ISREG(path.lstat().st_mode):
                yield path.relative_to(root).as_posix(), partial(FileIO, path)


def _from_zip(label: str, file: Path | BytesIO) -> dict[str, str]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = {
                member.filename.replace("\\", "/").removeprefix("./"): member
                for member in archive.infolist()
                if not member.is_dir() and not stat.S_ISLNK(member.external_attr >> 16)
            }
            # The other methods are inflated whole, however little is asked for.
            plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if any(member.compress_type not in plain for member in members.values()):
                raise CaseError(f"{label} uses an unusual compression; zip it again with deflate")
            shown = [name for name in members if not name.startswith(("__MACOSX/", "."))]
            start = _top_length(shown)
            return _texts(
                label, ((name[start:], partial(archive.open, members[name])) for name in shown)
            )
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, UnicodeError) as error:
        raise CaseError(f"cannot read {label}: {error}") from None


def _with_headers(path: Path) -> dict[str, str]:
    if not path.name.lower().endswith(UNITS):
        raise CaseError(f"{path.name} is not a folder, a .zip or a {', '.join(UNITS)} file")
    folder, files, wanted = path.resolve().parent, dict[str, str](), [(path.name, path)]
    for name, place in wanted:
        files[name] = _text(name, partial(FileIO, place), _room(path.name, files))
        for include in syntax.includes(files[name]):
            other = posixpath.normpath(posixpath.join(posixpath.dirname(name), include))
            place = folder / other
            beside = other.endswith(HEADERS) and not other.startswith(("/", "."))
            new = beside and "\0" not in other and (other, place) not in wanted
            if new and os.path.isfile(place) and place.resolve() == place:
                wanted.append((other, place))
    return files


def _texts(label: str, entries: Iterable[tuple[str, Opener]]) -> dict[str, str]:
    found = {}
    for seen, (name, opener) in enumerate(entries):
        if seen > MAX_ENTRIES:
            raise CaseError(f"{label} holds over {MAX_ENTRIES:,} files; give one operator's folder")
        *folders, base = name.split("/")
        wanted = base.lower().endswith(UNITS + HEADERS) or base in BUILD_FILES
        if wanted and base[0] != "." and not any(map(_NOT_SOURCE.fullmatch, folders)):
            found[name] = opener
    if any(name.startswith("op_kernel/") for name in found):
        found = {name: v for name, v in found.items() if name.split("/")[0] not in _NOT_OPERATOR}
    files: dict[str, str] = {}
    for name in sorted(found):
        check_name(name)
        files[name] = _text(name, found[name], _room(label, files))
    if not any(name.lower().endswith(UNITS) for name in files):
        raise CaseError(f"{label} holds no source file ({', '.join(UNITS)})")
    return files


def _room(label: str, files: dict[str, str]) -> int:
    if len(files) >= MAX_FILES:
        raise CaseError(f"{label} has over {MAX_FILES:,} source files; give one operator's folder")
    return MAX_SOURCE_BYTES - sum(map(len, files.values()))


def _text(name: str, opener: Opener, room: int) -> str:
    with opener() as file:
        data = file.read(room + 1)
    if len(data) > room:
        raise CaseError(
            f"with {name}, the source is past the limit of {byte_size(MAX_SOURCE_BYTES)}"
        )
    # What is not UTF-8 is nearly always in a comment, where the compiler ignores it too.
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
