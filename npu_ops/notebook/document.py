"""A notebook, and the `.npunb` text that holds it."""

import json
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import StrictStr

from npu_ops.core.case import Int, Soc, StrictModel
from npu_ops.core.chips import Chip
from npu_ops.core.errors import CaseError
from npu_ops.core.words import byte_size
from npu_ops.files.cases import MAX_NESTING, check_nesting, unique_keys
from npu_ops.files.typed import naming
from npu_ops.notebook.cells import LOOKS, Cell, Line, TensorCell, parse_cell, stored

VERSION = 2
SUFFIX = ".npunb"
MAX_CELLS = 500
MAX_UPLOAD_BYTES = 2**27  # of all uploaded tensors together
MAX_FILE_BYTES = 2**28
MAX_ITEMS = 2**21  # of all lists and objects together: parsed, each takes far more than its text
WIDTH = 100


@dataclass(frozen=True)
class Notebook:
    title: str = "Untitled"
    cells: tuple[Cell, ...] = ()
    chip: Chip | None = None  # replaces every operator's own
    uploads: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # by SHA-256

    def __post_init__(self) -> None:
        _check_count(len(self.cells))
        if twice := [name for name, n in Counter(c.id for c in self.cells).items() if n > 1]:
            raise CaseError(f"two cells are named {twice[0]}")
        # A deleted cell's tensor goes with it.
        used = {cell.upload for cell in self.cells if isinstance(cell, TensorCell)}
        object.__setattr__(self, "uploads", {k: v for k, v in self.uploads.items() if k in used})
        if (size := sum(map(len, self.uploads.values()))) > MAX_UPLOAD_BYTES:
            raise CaseError(
                f"uploaded tensors would take {byte_size(size)}, past a notebook's limit of "
                f"{byte_size(MAX_UPLOAD_BYTES)}"
            )

    def same_as(self, other: "Notebook") -> bool:
        """Unlike `==`, this tells 0.0 from -0.0, and 1 from 1.0."""
        return self == other and repr(self) == repr(other)

    @cached_property
    def places(self) -> dict[str, int]:
        return {cell.id: place for place, cell in enumerate(self.cells)}

    def __getitem__(self, name: str) -> Cell:
        if name not in self.places:
            raise CaseError(f"there is no cell named {name!r:.60}")
        return self.cells[self.places[name]]


class _File(StrictModel):
    format: StrictStr
    version: Int
    title: Line = "Untitled"
    chip: Soc | None = None
    cells: list[Any]
    uploads: dict[str, StrictStr] = {}


def loads(data: bytes | str) -> Notebook:
    """Read a notebook. Nothing in it is run or fetched."""
    file = _File.parse(_json(data))
    _check_count(len(file.cells))
    cells = []
    for number, cell in enumerate(file.cells, 1):
        with naming(f"cell {number}"):
            cells.append(parse_cell(cell))
    uploads = {digest: _upload(digest, text) for digest, text in file.uploads.items()}
    return Notebook(file.title, tuple(cells), file.chip, uploads)


def _json(data: bytes | str) -> dict[str, Any]:
    data = data.encode(errors="replace") if isinstance(data, str) else data
    _check_size(data)
    try:
        found = json.loads(data, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        merge = b"\n<<<<<<< " in data
        cause = "it holds an unfinished merge" if merge else error.msg.removesuffix(" at").lower()
        raise CaseError(f"damaged or not a notebook: {cause} (line {error.lineno})") from None
    except RecursionError:
        raise CaseError(f"brackets are nested past the limit of {MAX_NESTING}") from None
    except UnicodeDecodeError:
        raise CaseError("not a notebook, or not saved as UTF-8") from None
    except ValueError as error:  # a key given twice, or a number of thousands of digits
        raise CaseError(f"damaged: {str(error)[:120]}") from None
    if not isinstance(found, dict) or found.get("format") != "npunb":
        raise CaseError('not a notebook: one starts with {"format": "npunb"')
    version = found.get("version")
    if type(version) is not int or version < 1:
        raise CaseError(f"damaged: its version is {version!r:.20}, not a whole number such as 1")
    if version > VERSION:
        raise CaseError(
            f"it has format version {version!r:.20}, and this release reads up to {VERSION}; "
            "a newer npu_ops may open it"
        )
    check_nesting(found)
    return found


def _check_count(cells: int) -> None:
    if cells > MAX_CELLS:
        raise CaseError(f"{cells:,} cells is past the limit of {MAX_CELLS}")


def _check_size(data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise CaseError(f"past the limit of {byte_size(MAX_FILE_BYTES)} for a notebook")
    if data.count(b",") > MAX_ITEMS:
        raise CaseError(f"past the limit of {MAX_ITEMS:,} listed items; upload large tensors")


def _upload(digest: str, text: str) -> bytes:
    try:
        data = b64decode(text)
    except ValueError:
        data = None
    if data is None or sha256(data).hexdigest() != digest:
        raise CaseError(f"damaged: the uploaded tensor {digest!r:.14} does not match its checksum")
    return data


def dumps(notebook: Notebook) -> bytes:
    """The same notebook always gives the same bytes, and never ones that `loads` would refuse."""
    file = {"format": "npunb", "version": _least_version(notebook), "title": notebook.title}
    file |= {"chip": notebook.chip.to_json()} if notebook.chip else {}
    _File.parse(file | {"cells": []})
    file["cells"] = [stored(cell) for cell in notebook.cells]
    check_nesting(json.loads(json.dumps(file)))
    # A lone surrogate cannot be UTF-8, but its backslash form is JSON.
    parts = [_laid_out(file, 0).removesuffix("\n}").encode(errors="backslashreplace")]
    if notebook.uploads:
        rows = [
            b'\n  "%s": "%s"' % (digest.encode(), b64encode(data))
            for digest, data in sorted(notebook.uploads.items())
        ]
        parts += [b',\n "uploads": {', b",".join(rows), b"\n }"]
    _check_size(data := b"".join([*parts, b"\n}\n"]))
    return data


_KERNEL_KEYS = {"calls", "reference", "files", "solution_files"}  # of an exercise


def _least_version(notebook: Notebook) -> int:
    """A notebook that uses no newer key stays open to older releases."""
    newer = (LOOKS.keys() - ({"at"} if c.kind == "operator" else set()) for c in notebook.cells)
    of_source = (getattr(cell, key, None) for cell in notebook.cells for key in _KERNEL_KEYS)
    if any(cell.kind in ("kernel", "model") for cell in notebook.cells) or any(of_source):
        return VERSION
    pairs = zip(notebook.cells, newer, strict=True)
    return VERSION if any(getattr(cell, key, None) for cell, keys in pairs for key in keys) else 1


def _laid_out(value: Any, depth: int) -> str:
    """JSON with a line for each key of a cell or a case, and for each line of a note."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict | list | tuple) or not value:
        return flat
    short = len(flat) <= WIDTH - 20
    if isinstance(value, dict):
        if short and depth > 3:
            return flat
        rows = [
            f"{json.dumps(key, ensure_ascii=False)}: {_laid_out(item, depth + 1)}"
            for key, item in value.items()
        ]
    elif all(isinstance(item, int | float) for item in value):
        if short:
            return flat
        rows = [json.dumps(value[at : at + 16])[1:-1] for at in range(0, len(value), 16)]
    elif short and depth > 3:
        return flat
    else:
        rows = [_laid_out(item, depth + 1) for item in value]
    margin = "\n" + " " * depth
    return f"{flat[0]}{margin} {f',{margin} '.join(rows)}{margin}{flat[-1]}"


def read_bytes(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def load(path: str | Path) -> Notebook:
    with naming(path):
        return loads(read_bytes(path))
