"""The notebook that this browser session has open: its history, its file, and its results."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import streamlit as st

from npu_ops.core.errors import CaseError
from npu_ops.notebook import edits, merging, stills
from npu_ops.notebook.cells import MAX_LINE_CHARACTERS, KernelCell, sources
from npu_ops.notebook.document import Notebook
from npu_ops.notebook.edits import History
from npu_ops.notebook.evaluation import Evaluation
from npu_ops.notebook.store import Conflict, Saved, Store, default_folder
from npu_ops.ui import server
from npu_ops.views import approval
from npu_ops.views.answer import caseless
from npu_ops.views.scene import Holder, Scene
from npu_ops.views.state import State

KEY = "notebook.open"
CELLS = "cell."  # the prefix of every cell's state
UNFOLDED_CELLS = 12  # the cells after these start folded, so that a long notebook opens quickly


@dataclass
class OpenNotebook:
    store: Store
    history: History
    saved: Saved | None  # None until the first change to a lesson or the example
    lesson: str = ""
    serial: int = 0  # of notebooks opened in this session, to keep their widgets apart
    stamp: tuple[int, ...] = ()
    unsaved: str = ""  # why the last save failed
    notice: str = ""
    deleted: str = ""  # the notebook that the notice says was deleted
    unfolded: set[str] = field(default_factory=set)
    left_unsaved: list["OpenNotebook"] = field(default_factory=list)  # kept until they can be saved
    memories: dict[str, dict[str, Any]] = field(default_factory=dict)  # of each cell's scene
    evaluation: Evaluation = field(init=False)
    on_disk: Notebook = field(init=False)  # as this tab last read or wrote it

    def __post_init__(self) -> None:
        self.evaluation, self.on_disk = Evaluation(self.notebook), self.notebook

    @property
    def notebook(self) -> Notebook:
        return self.history.now

    def scene(self, name: str, holder: Holder | None = None) -> Scene[Any]:
        """A cell's scene. Without a holder it serves only for the cell's fields."""
        holder = holder or Holder(caseless())
        return Scene(holder, f"{CELLS}{self.serial}.{name}", self.memories.setdefault(name, {}))

    def look(self, name: str, state: State) -> None:
        """Keep how a cell is looked at. That is no step to undo, and is saved once it is drawn."""
        tab = {"view": state.view} if isinstance(self.notebook[name], KernelCell) else {}
        notebook = edits.change(self.notebook, name, **stills.looks(state), **tab)
        self.history = replace(self.history, now=notebook)
        self.evaluation = self.evaluation.looked_at(notebook)

    def save_looks(self) -> None:
        """Looking alone never makes a file of a lesson or the example, nor brings one back."""
        if self.saved and not self.unsaved and self.notebook is not self.on_disk:
            news = self._news()
            if self.store.stamp(self.store.present_name(self.saved.name)):
                self.save()
            if news != self._news():
                st.rerun()

    def edit(self, notebook: Notebook, notice: str = "") -> None:
        """From a callback inside a cell: keep the change, and repaint the cells that it reaches.

        A repaint ends the callback, so this has to be its last act.
        """
        before, news = self.evaluation, self._news()
        self.notice = notice or self.notice
        if not self.keep(notebook):
            return
        notebook = self.notebook  # with any changes of another tab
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

    def evaluate_again(self) -> None:
        """From a callback, once a kernel has been approved. It repaints the page."""
        self.evaluation = Evaluation(self.notebook)
        self._remember_approvals()
        st.rerun()

    def _remember_approvals(self) -> None:
        for cell in self.notebook.cells:
            for source in sources(cell):
                approval.remember(*source)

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
        self._remember_approvals()
        try:
            self.saved = self._written()
            self.stamp, self.unsaved = self.store.stamp(self.saved.name), ""
            self.on_disk = self.notebook
        except CaseError as error:
            self.unsaved = str(error)

    def _written(self) -> Saved:
        if self.saved is None:
            return self.store.create(self.notebook, self.lesson and f"lesson-{self.lesson}")
        name = self.store.present_name(self.saved.name)
        try:
            return self.store.save(self.notebook, self.saved._replace(name=name))
        except Conflict as conflict:
            with suppress(CaseError, merging.EditConflict):
                theirs, saved = self.store.open(name)
                both = merging.merged(self.on_disk, self.notebook, theirs)
                saved = self.store.save(both, saved)
                self._take_up(both, theirs)
                return saved
            copy = self.store.create(self.notebook, f"{name[:40]}-conflict")
            self.notice = (
                f"{conflict}, so it was left as it is. This tab's version is now saved beside it, "
                f"as {self.store.path(copy.name).name}."
            )
            return copy

    def follow_file(self) -> None:
        """Take up what another tab or program has saved."""
        if not self.saved or self.unsaved:
            return
        name = self.store.present_name(self.saved.name)
        if (name, self.store.stamp(name)) == (self.saved.name, self.stamp):
            return
        self.stamp = self.store.stamp(name)
        try:
            notebook, saved = self.store.open(name)
        except CaseError as error:
            cause = (
                error if self.stamp else f"{name} was moved or deleted in another tab or program"
            )
            self.notice = f"{cause}. This tab still has its own version, and saves it at a change."
            return
        if saved.revision != self.saved.revision:
            self._take_up(notebook, notebook)
            self.on_disk = notebook
        self.saved = saved

    def _take_up(self, notebook: Notebook, theirs: Notebook) -> None:
        """Undo must not remove what the other wrote, so it starts afresh."""
        self.history, self.evaluation = replace(self.history, now=notebook), Evaluation(notebook)
        if not merging.same_content(self.on_disk, theirs):
            self.history = History(notebook)
            self.notice = (
                "This notebook was changed in another tab or program, and is reloaded with those "
                "changes. Undo starts from here."
            )

    def dismiss(self) -> None:
        self.notice = self.deleted = ""

    def retitle(self, title: str) -> None:
        self.keep(replace(self.notebook, title=title.strip()[:MAX_LINE_CHARACTERS] or "Untitled"))

    def _news(self) -> tuple[object, ...]:
        """What the page shows outside the cells."""
        return self.unsaved, self.notice, self.saved and self.saved.name, self.notebook.chip


def fragment_key(name: str) -> str:
    return f"fragment.{name}"


def store() -> Store:
    return Store(default_folder())


def current() -> OpenNotebook | None:
    book: OpenNotebook | None = server.session_value(KEY)
    return book


def wait_for_last_edits() -> None:
    """Before a session opens its first notebook, which the page before a reload may be saving."""
    if not current():
        server.wait_for_closed_pages()


def begin(notebook: Notebook, saved: Saved | None = None, lesson: str = "") -> OpenNotebook:
    """Make this the session's notebook."""
    old = current()
    book = OpenNotebook(store(), History(notebook), saved, lesson, old.serial + 1 if old else 0)
    book.unfolded = {cell.id for cell in notebook.cells[:UNFOLDED_CELLS]}
    if old:
        book.left_unsaved = [each for each in (*old.left_unsaved, old) if each.unsaved]
    server.set_session_value(KEY, book)
    return book


def create(notebook: Notebook) -> OpenNotebook:
    book = begin(notebook)
    book.save()
    return book


def resume(name: str, lesson: str = "") -> OpenNotebook:
    """The saved notebook of that name. One that is open already keeps its history."""
    book, name = current(), store().present_name(name)
    if book and book.saved and book.saved.name == name:
        return book
    stamp = store().stamp(name)
    book = begin(*store().open(name), lesson)
    book.stamp = stamp
    return book


def latest(otherwise: Notebook) -> OpenNotebook:
    """The most recently saved notebook that opens, with word of any newer one that does not."""
    problem = ""
    for name in store().names():
        try:
            book = resume(name)
            break
        except CaseError as error:
            problem = problem or unopened(error)
    else:
        book = begin(otherwise)
    book.notice = problem
    return book


def unopened(error: CaseError) -> str:
    return f"{error}. The file is left as it is, and another notebook is shown."
