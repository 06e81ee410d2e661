"""The notebook that this browser session has open: its history, its file, and its results."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from npu_ops.core.arrays import Array
from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.notebook import edits
from npu_ops.notebook.cells import MAX_LINE_CHARACTERS
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.edits import History
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.store import Conflict, Saved, Store, default_folder
from npu_ops.ui.scene import Scene, planned

KEY = "notebook.desk"
CELLS = "cell."  # the prefix of every cell's state
UNFOLDED_CELLS = 12  # the cells after these start folded, so that a long notebook opens quickly
_NOTHING = {"op": "custom", "y": {"shape": [1], "dtype": "float32"}}


@dataclass
class Desk:
    store: Store
    history: History
    saved: Saved | None  # None until the first change to a lesson or the example
    lesson: str = ""
    serial: int = 0  # of notebooks opened in this session, to keep their widgets apart
    stamp: tuple[int, ...] = ()
    unsaved: str = ""  # why the last save failed
    notice: str = ""
    unfolded: set[str] = field(default_factory=set)
    left_unsaved: list["Desk"] = field(default_factory=list)  # kept until they can be saved
    evaluation: Evaluation = field(init=False)

    def __post_init__(self) -> None:
        self.evaluation = Evaluation(self.notebook)

    @property
    def notebook(self) -> Notebook:
        return self.history.now

    def scene(
        self,
        name: str,
        plan: Plan[Any] | None = None,
        store: Callable[[Case], None] = lambda case: None,
        given: Callable[[], Mapping[str, Array]] = dict,
    ) -> Scene[Any]:
        """A cell's scene. Without a plan it only holds the state of the cell's fields."""
        return Scene(plan or planned(_NOTHING), f"{CELLS}{self.serial}.{name}", store, given)

    def edit(self, notebook: Notebook, notice: str = "") -> None:
        """From a callback inside a cell: keep the change, and repaint the cells that it reaches.

        A repaint ends the callback, so this has to be its last act.
        """
        before, news = self.evaluation, self._news()
        self.notice = notice or self.notice
        if not self.keep(notebook):
            return
        old, keys = before.notebook, self.evaluation.keys
        if list(old.places) != list(notebook.places) or news != self._news():
            st.rerun()
        reached = [
            cell.id
            for cell in notebook.cells
            if cell is not old[cell.id] or keys[cell.id] != before.keys[cell.id]
        ]
        if len(reached) > 1:
            st.rerun([fragment_key(name) for name in reached])

    def change(self, name: str, /, **changes: Any) -> None:
        self.edit(edits.change(self.notebook, name, **changes))

    def attempt(self, make: Callable[[Notebook], Notebook]) -> None:
        """For a button, which has no field to show a problem under. It repaints the page."""
        try:
            self.keep(make(self.notebook))
        except CaseError as error:
            self.notice = f"Not done: {error}."
        st.rerun()

    def keep(self, notebook: Notebook) -> bool:
        """Record and save a change, if it is one."""
        if notebook.same_as(self.notebook):
            return False
        self.go(self.history.then(notebook))
        return True

    def go(self, history: History) -> None:
        if history is not self.history:
            title = self.notebook.title
            self.history, self.evaluation = history, Evaluation(history.now)
            self.save()
            if self.saved and not self.unsaved:
                with suppress(CaseError):  # it is saved, if under its old name
                    self.saved = self.store.retitled(self.saved, title, self.notebook.title)

    def save(self) -> None:
        try:
            self.saved = self._written()
            self.stamp, self.unsaved = self.store.stamp(self.saved.name), ""
        except CaseError as error:
            self.unsaved = str(error)

    def _written(self) -> Saved:
        if self.saved is None:
            return self.store.create(self.notebook, self.lesson and f"lesson-{self.lesson}")
        try:
            return self.store.save(self.notebook, self.saved)
        except Conflict as conflict:
            copy = self.store.create(self.notebook, f"{self.saved.name[:40]}-conflict")
            self.notice = (
                f"{conflict}, so it was left as it is. This tab's version is now saved beside it, "
                f"as {self.store.path(copy.name).name}."
            )
            return copy

    def follow_file(self) -> None:
        """Take up what another tab or program has saved. Undo brings this tab's version back."""
        if not self.saved or self.unsaved or self.store.stamp(self.saved.name) == self.stamp:
            return
        self.stamp = self.store.stamp(self.saved.name)
        try:
            notebook, saved = self.store.open(self.saved.name)
        except CaseError as error:
            gone = f"{self.saved.name} was renamed or deleted in another tab or program"
            cause = error if self.stamp else gone
            self.notice = f"{cause}. This tab still has its own version, and saves it at a change."
            return
        if saved != self.saved:
            self.history, self.evaluation = self.history.then(notebook), Evaluation(notebook)
            self.notice = "This notebook was changed in another tab or program, and is reloaded."
        self.saved = saved

    def retitle(self, title: str) -> None:
        self.keep(replace(self.notebook, title=title.strip()[:MAX_LINE_CHARACTERS] or "Untitled"))

    def _news(self) -> tuple[object, ...]:
        """What the page shows outside the cells."""
        return self.unsaved, self.notice, self.saved and self.saved.name, self.notebook.chip


def fragment_key(name: str) -> str:
    return f"fragment.{name}"


def store() -> Store:
    return Store(default_folder())


def current() -> Desk | None:
    desk: Desk | None = st.session_state.get(KEY)
    return desk


def begin(notebook: Notebook, saved: Saved | None = None, lesson: str = "") -> Desk:
    """Make this the session's notebook."""
    old = current()
    for key in [key for key in st.session_state if str(key).startswith(CELLS)]:
        del st.session_state[key]
    desk = Desk(store(), History(notebook), saved, lesson, old.serial + 1 if old else 0)
    desk.unfolded = {cell.id for cell in notebook.cells[:UNFOLDED_CELLS]}
    if old:
        desk.left_unsaved = [each for each in (*old.left_unsaved, old) if each.unsaved]
    st.session_state[KEY] = desk
    return desk


def create(notebook: Notebook) -> Desk:
    desk = begin(notebook)
    desk.save()
    return desk


def resume(name: str, lesson: str = "") -> Desk:
    """The saved notebook of that name. One that is open already keeps its history."""
    desk = current()
    if desk and desk.saved and desk.saved.name == name:
        return desk
    stamp = store().stamp(name)
    desk = begin(*store().open(name), lesson)
    desk.stamp = stamp
    return desk


def latest(otherwise: Notebook) -> Desk:
    """The most recently saved notebook that opens, with word of any newer one that does not."""
    problem = ""
    for name in store().names():
        try:
            desk = resume(name)
            break
        except CaseError as error:
            problem = problem or unopened(error)
    else:
        desk = begin(otherwise)
    desk.notice = problem
    return desk


def unopened(error: CaseError) -> str:
    return f"{error}. The file is left as it is, and another notebook is shown."
