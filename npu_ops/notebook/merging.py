"""Two tabs' changes to one notebook, put together where they do not touch the same thing."""

from dataclasses import replace
from typing import TypeVar

from npu_ops.notebook.cells import LOOKS, Cell, ShownCell
from npu_ops.notebook.document import Notebook

Part = TypeVar("Part")


class EditConflict(Exception):
    """Both changed the same cell, the title, the chip or the order of the cells."""


def merged(base: Notebook, mine: Notebook, theirs: Notebook) -> Notebook:
    """Both started from `base`. How a cell is looked at gives way to what it holds."""
    order = _changed(*(list(each.places) for each in (base, mine, theirs)))
    sides = [{cell.id: cell for cell in each.cells} for each in (base, mine, theirs)]
    cells = {name: _cell(*(side.get(name) for side in sides)) for name in {*order, *base.places}}
    title = _changed(base.title, mine.title, theirs.title)
    chip = _changed(base.chip, mine.chip, theirs.chip)
    kept = tuple(cell for name in order if (cell := cells[name]))
    return Notebook(title, kept, chip, {**mine.uploads, **theirs.uploads})


def same_content(one: Notebook, other: Notebook) -> bool:
    """Whether the two differ at most in how their cells are looked at."""
    first, second = (replace(n, cells=tuple(map(_content, n.cells))) for n in (one, other))
    return first.same_as(second)


def _cell(base: Cell | None, mine: Cell | None, theirs: Cell | None) -> Cell | None:
    old, my, their = (each and _content(each) for each in (base, mine, theirs))
    if repr(my) != repr(their):
        return mine if _changed(old, my, their) is my else theirs
    return theirs if repr(mine) == repr(base) else mine


def _content(cell: Cell) -> Cell:
    return cell.model_copy(update=LOOKS) if isinstance(cell, ShownCell) else cell


def _changed(base: Part, mine: Part, theirs: Part) -> Part:
    """By their text, which tells 0.0 from -0.0."""
    if repr(theirs) in (repr(base), repr(mine)):
        return mine
    if repr(mine) == repr(base):
        return theirs
    raise EditConflict
