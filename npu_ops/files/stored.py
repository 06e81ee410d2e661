"""A tensor as a file holds it, and the bytes behind it: mapped where possible, never trusted."""

import io
import os
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from npu_ops.core.arrays import Array, check_size, numpy_dtype
from npu_ops.core.errors import MAX_RANK, CaseError
from npu_ops.core.words import byte_size
from npu_ops.files.numerals import Digits
from npu_ops.files.typed import check_regular

MAX_UNPACKED_BYTES = 2**30
MAX_INDEX_BYTES = 2**22  # a header, a pickle or an archive's table of contents
MAX_TENSORS = 2**15


@dataclass(frozen=True)
class Stored:
    """One tensor of a file, not yet loaded. What the file does not say is None."""

    key: str
    shape: tuple[int, ...] | None
    dtype: str | None
    load: Callable[[], Array] = field(repr=False, compare=False)
    layout: str | None = None
    digits: Callable[[], Digits] | None = field(default=None, repr=False, compare=False)
    in_hex: bool = False  # printed so, which for a float can only mean its bits
    is_table: bool = False  # its rows and its columns may each stand for several axes
    is_joined: bool = False  # made of other tensors of the file
    is_default: bool = False  # what the file means if no key is given
    otherwise: "Stored | None" = None  # another way to read it, should this one not fit
    remarks: tuple[str, ...] = ()  # liberties taken in reading it
    problem: str = ""  # why this entry is no tensor that we can read

    @property
    def label(self) -> str:
        """For a list to choose from: "y: float16 [2, 9]"."""
        shape = None if self.shape is None else str(list(self.shape))
        parts = (self.dtype, shape, self.layout, "joined" * self.is_joined)
        return ": ".join(filter(None, (self.key, " ".join(filter(None, parts))))) or "raw bytes"


def entry(key: str, read: Callable[..., Stored], *arguments: Any) -> Stored:
    """`read(key, *arguments)`. An entry that is no tensor must not cost a file its others."""
    try:
        return read(key, *arguments)
    except CaseError as error:
        return Stored(key, None, None, lambda: np.empty(0), problem=str(error))


def naturals(items: Any, field_name: str) -> tuple[int, ...]:
    """A shape or strides out of a file's header."""
    if not isinstance(items, list | tuple) or any(
        type(item) is not int or not 0 <= item < 2**63 for item in items
    ):
        raise CaseError(f"the file is damaged: its {field_name} is impossible")
    if len(items) > MAX_RANK:
        raise CaseError(f"rank {len(items)} is past the limit of {MAX_RANK}")
    return tuple(items)


def mapped(content: Path | str | bytes) -> Array:
    """A file's bytes, with no copy."""
    if isinstance(content, bytes):
        return np.frombuffer(content, np.uint8)
    check_regular(content)
    empty = not os.path.getsize(content)
    return np.empty(0, np.uint8) if empty else np.asarray(np.memmap(content, np.uint8, "r"))


def elements(data: Array, shape: tuple[int, ...], dtype: str | np.dtype[Any]) -> Array:
    """Bytes as an array of the shape that their header promised."""
    kind = numpy_dtype(dtype) if isinstance(dtype, str) else dtype
    check_size("the tensor", (*shape, kind.itemsize), "uint8")
    if data.size != (needed := prod(shape) * kind.itemsize):
        raise CaseError(
            f"the file is cut short or damaged: shape {list(shape)} takes {needed:,} bytes, "
            f"but {data.size:,} are there"
        )
    return data.view(kind).reshape(shape)


class _MappedFile(io.RawIOBase):
    """A file object over mapped bytes, which BytesIO would copy."""

    def __init__(self, data: Array) -> None:
        self.data, self.at = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.at = max(offset + (0, self.at, self.data.size)[whence], 0)
        return self.at

    def read(self, size: int = -1) -> bytes:
        piece = self.data[self.at :][: None if size < 0 else size]
        if piece.size > MAX_INDEX_BYTES:
            raise CaseError(
                f"the archive's index is past the limit of {byte_size(MAX_INDEX_BYTES)}"
            )
        self.at += piece.size
        return piece.tobytes()


_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError, OverflowError)


class Archive:
    """A zip whose stored members are views of it, and whose packed ones are held to a limit."""

    def __init__(self, data: Array) -> None:
        self.data = data
        try:
            self.zip = zipfile.ZipFile(_MappedFile(data))
        except _ZIP_ERRORS:
            raise CaseError("the archive is cut short or damaged") from None
        self.members = {info.filename: info for info in self.zip.infolist()}

    def size(self, name: str) -> int:
        if name not in self.members:
            raise CaseError(f"the archive is damaged: {name!r:.80} is missing")
        return self.members[name].file_size

    def read(self, name: str, most: int | None = None) -> Array:
        """A member's bytes, or the first `most` of them."""
        size = self.size(name) if most is None else min(self.size(name), most)
        info = self.members[name]
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise CaseError("the archive uses a compression other than deflate; unpack it first")
        if info.compress_type == zipfile.ZIP_DEFLATED and size > MAX_UNPACKED_BYTES:
            raise CaseError(
                f"it would unpack to {byte_size(size)}, past the limit of "
                f"{byte_size(MAX_UNPACKED_BYTES)}; save it without compression"
            )
        try:
            with self.zip.open(info) as member:
                if info.compress_type == zipfile.ZIP_DEFLATED:
                    return np.frombuffer(member.read(size), np.uint8)
        except _ZIP_ERRORS:
            raise CaseError(f"the archive is damaged or encrypted at {name!r:.80}") from None
        header = self.data[max(info.header_offset, 0) :]
        return header[30 + sum(struct.unpack_from("<HH", header.data, 26)) :][:size]
