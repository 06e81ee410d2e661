"""Changes to a notebook. Each returns a new one, so undo is keeping the old."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.notebook.cells import (
    CITATION,
    Cell,
    CheckCell,
    OperatorCell,
    parse_cell,
    stored,
)
from npu_ops.notebook.document import MAX_UPLOAD_BYTES, Notebook

MAX_UNDO = 100


def fresh_id(notebook: Notebook, stem: str) -> str:
    """The first of pad1, pad2, ... that no cell has, and that no orphaned link still names."""
    stem = re.sub(r"\d+$", "", stem)[:32]
    taken = {*notebook.places, *(name for cell in notebook.cells for name in cell.needs)}
    return next(name for number in count(1) if (name := f"{stem}{number}") not in taken)


def add(notebook: Notebook, cell: Cell | Mapping[str, Any], place: int | None = None) -> Notebook:
    """With this cell at `place`, by default last."""
    cells = list(notebook.cells)
    cells.insert(len(cells) if place is None else place, parse_cell(cell))
    return replace(notebook, cells=tuple(cells))


def put(notebook: Notebook, cell: Cell, uploads: Mapping[str, bytes] | None = None) -> Notebook:
    """With this cell in place of the one of its name."""
    old = notebook[cell.id]
    cells = tuple(cell if each is old else each for each in notebook.cells)
    return replace(notebook, cells=cells, uploads={**notebook.uploads, **(uploads or {})})


def change(notebook: Notebook, name: str, /, **changes: Any) -> Notebook:
    """With some keys of one cell changed."""
    return put(notebook, notebook[name].replace(**changes))


def delete(notebook: Notebook, name: str) -> Notebook:
    return replace(notebook, cells=tuple(cell for cell in notebook.cells if cell.id != name))


def duplicate(notebook: Notebook, name: str) -> Notebook:
    copy = notebook[name].replace(id=fresh_id(notebook, name))
    return add(notebook, copy, notebook.places[name] + 1)


def move(notebook: Notebook, name: str, by: int) -> Notebook:
    """Up or down by some places, unless a cell would come before one whose values it takes."""
    cell = notebook[name]
    moved = add(delete(notebook, name), cell, max(notebook.places[name] + by, 0))
    if broken := _backward_links(moved) - _backward_links(notebook):
        taker, source = min(broken)
        raise CaseError(f"{taker} takes values from {source}, so it has to stay below it")
    return replace(moved, uploads=notebook.uploads)


def _backward_links(notebook: Notebook) -> set[tuple[str, str]]:
    return {
        (cell.id, source)
        for place, cell in enumerate(notebook.cells)
        if isinstance(cell, OperatorCell | CheckCell)
        for source in cell.needs
        if notebook.places.get(source, -1) > place
    }


def rename(notebook: Notebook, old: str, new: str) -> Notebook:
    """Links, goals and citations follow the cell to its new name."""
    notebook[old].replace(id=new)

    def follow(key: str, value: Any) -> Any:
        if key in ("case", "files", "solution_files", "calls", "report", "values", "options"):
            return value
        if isinstance(value, dict):
            return {name: follow(name, item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [follow(key, item) for item in value]
        if key in ("text", "hint"):
            return CITATION.sub(lambda m: f"{{{{{new}.{m[2]}}}}}" if m[1] == old else m[0], value)
        names_a_cell = key.rpartition(".")[2] in ("id", "of", "cell")
        return new if names_a_cell and value == old else value

    cells = tuple(parse_cell(follow("", stored(cell))) for cell in notebook.cells)
    return replace(notebook, cells=cells)


@dataclass(frozen=True)
class History:
    now: Notebook
    past: tuple[Notebook, ...] = ()
    future: tuple[Notebook, ...] = ()

    def then(self, notebook: Notebook) -> "History":
        """Old steps are dropped past MAX_UNDO, or once they pin too many uploaded bytes."""
        past = (*self.past, self.now)[-MAX_UNDO:]
        while _uploaded_bytes(past) > 2 * MAX_UPLOAD_BYTES:
            past = past[1:]
        return History(notebook, past)

    def undo(self) -> "History":
        if not self.past:
            return self
        return History(self.past[-1], self.past[:-1], (self.now, *self.future))

    def redo(self) -> "History":
        if not self.future:
            return self
        return History(self.future[0], (*self.past, self.now), self.future[1:])


def _uploaded_bytes(notebooks: tuple[Notebook, ...]) -> int:
    sizes = {key: len(data) for each in notebooks for key, data in each.uploads.items()}
    return sum(sizes.values())
