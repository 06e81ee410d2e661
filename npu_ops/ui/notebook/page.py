"""The Notebook page: which notebook is open, the tools over it, and its cells."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import streamlit as st

from npu_ops.core.chips import CHIPS
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import naming
from npu_ops.notebook import prose
from npu_ops.notebook.cells import MAX_LINE_CHARACTERS
from npu_ops.notebook.document import SUFFIX, Notebook, dumps, loads
from npu_ops.notebook.exports import export
from npu_ops.notebook.lessons import EXAMPLE, lesson
from npu_ops.notebook.store import file_stem
from npu_ops.ui import current, screen
from npu_ops.ui.notebook import cells, opened, words
from npu_ops.ui.notebook.opened import OpenNotebook
from npu_ops.views import fields, layout, surface, text
from npu_ops.views.surface import Button, Field

BAR = "_page"  # no cell can have this name
OWN_CHIPS = "Each cell's own"
LINKED = "notebook.linked"
EXPORTS = {
    "ipynb": "Jupyter notebook",
    "py": "Python script",
    "html": "HTML report, which needs no network",
}


@surface.on(screen.SCREEN)
def notebook_page() -> None:
    current.leave()
    book = _opened()
    book.follow_file()
    st.session_state[LINKED] = name = book.saved.name if book.saved else ""
    reading = "present" in st.query_params
    params = {"notebook": name} if name else {}
    st.query_params.from_dict(params | ({"present": "1"} if reading else {}))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(prose.plain(book.notebook.title) if reading else "Notebook")
        if reading:
            leave = partial(st.query_params.from_dict, params)
            st.button("Edit", on_click=leave, icon=":material/edit:", type="tertiary")
        else:
            _tools(book)
    if not reading:
        _title_and_chip(book)
    news(book)
    cells.draw_all(book, reading)
    if not reading:
        words.take_draft(book)
        if not book.notebook.cells:
            text.say("Start with a tensor. Each operator that you add takes the output above it.")
        with st.container(horizontal=True, key="add"):
            cells.add_buttons(book, len(book.notebook.cells), book.scene(BAR).key)


def _opened() -> OpenNotebook:
    """The link's notebook, else the session's, else the latest saved, else the example."""
    opened.wait_for_last_edits()
    problem, linked = "", st.query_params.get("notebook")
    if linked and (linked != st.session_state.get(LINKED) or not opened.current()):
        try:
            return opened.resume(linked)
        except CaseError as error:
            problem = opened.unopened(error)
    book = opened.current() or opened.latest(lesson(EXAMPLE))
    book.notice = problem or book.notice
    return book


def news(book: OpenNotebook) -> None:
    """A container that is always there, and in sight, so that news moves no cell."""
    with st.container(key="news"):
        for each in (*book.left_unsaved, book):
            if each.unsaved:
                _unsaved(each)
        if book.notice:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                text.callout("warning", book.notice)
                if book.deleted:
                    st.button("Restore it", on_click=_attempt, args=(book, _restore, book.deleted))
                st.button("Dismiss", on_click=book.dismiss)


def _unsaved(book: OpenNotebook) -> None:
    scene = book.scene(BAR)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        kept = f"Your changes to “{book.notebook.title}” are only in this tab; no file was touched."
        text.callout("error", f"{book.unsaved}. {kept}", "Not saved:")
        st.button("Save again", scene.name("save"), on_click=book.save)
        _download(book, "Download it", SUFFIX[1:], "rescue")


def _tools(book: OpenNotebook) -> None:
    scene = book.scene(BAR)
    buttons: dict[str, tuple[str, Callable[[], None]]] = {
        "Undo": ("undo", lambda: book.go(book.history.undo())),
        "Redo": ("redo", lambda: book.go(book.history.redo())),
        "Present": ("slideshow", partial(st.query_params.update, present="1")),
    }
    for label, (icon, act) in buttons.items():
        st.button(label, on_click=act, icon=f":material/{icon}:", type="tertiary")
    layout.menu(scene, "Open", "folder_open", partial(_files, book))
    layout.menu(scene, "Download", "download", partial(_downloads, book))


def _title_and_chip(book: OpenNotebook) -> None:
    scene, notebook = book.scene(BAR), book.notebook
    title, chip, fold = st.columns([6, 3, 1.6], vertical_alignment="bottom")
    with title:
        field = Field("line", "Title", max_characters=MAX_LINE_CHARACTERS)
        fields.bound(scene, "title", field, notebook.title, book.retitle)
    with chip:
        shown = notebook.chip.name if notebook.chip else OWN_CHIPS
        options = list(dict.fromkeys([OWN_CHIPS, shown, *sorted(CHIPS)]))
        field = Field("select", "Run every cell on", fields.labelled(options))
        switch = lambda name: book.keep(replace(book.notebook, chip=CHIPS.get(name)))  # noqa: E731
        fields.bound(scene, "chip", field, shown, switch)
    with fold:
        every = set(notebook.places)
        label, wanted = ("Fold all", set()) if every <= book.unfolded else ("Unfold all", every)
        st.button(label, on_click=setattr, args=(book, "unfolded", wanted), width="stretch")
    if book.unsaved:
        return
    if book.saved:
        text.aside(f"Saves itself at every change, to {book.store.path(book.saved.name)}")
    else:
        text.aside("This is a copy. At your first change it is saved as a notebook of your own.")


def _downloads(book: OpenNotebook) -> None:
    for suffix, what in ({SUFFIX[1:]: "This notebook, with its tensors"} | EXPORTS).items():
        _download(book, f"`.{suffix}` {what}", suffix, f"download.{suffix}")


def _download(book: OpenNotebook, label: str, suffix: str, name: str) -> None:
    """The file is made when the button is pressed, from the notebook as it is then."""

    def make() -> bytes:
        return (
            export(book.notebook, suffix, compiles=False)
            if suffix in EXPORTS
            else dumps(book.notebook)
        )

    stem = book.saved.name if book.saved else file_stem(book.notebook.title)
    fields.download(book.scene(BAR), name, Button(label), f"{stem}.{suffix}", make)


def _files(book: OpenNotebook) -> None:
    scene = book.scene(BAR)
    lists = (
        ("saved", "A saved notebook", book.store.names(), opened.resume),
        ("deleted", "Restore a deleted one", book.store.deleted.names(), _restore),
    )
    for name, label, names, action in lists:
        if names or name == "saved":
            field = Field(
                "select", label, fields.labelled(names), placeholder="The most recent first"
            )
            fields.bound(scene, name, field, None, partial(_attempt, book, action))
    field = Field("line", f"Or a {SUFFIX} file")
    surface.current().upload(scene, "file", field, partial(_attempt, book, _upload))
    actions = {
        "New notebook": partial(opened.create, Notebook()),
        "Make a copy": lambda: opened.create(book.notebook),
        "The example": partial(opened.begin, lesson(EXAMPLE)),
    } | ({"Delete this one": partial(_discard, book)} if book.saved else {})
    with st.container(horizontal=True):
        for label, act in actions.items():
            st.button(label, on_click=_attempt, args=(book, act))


def _attempt(book: OpenNotebook, action: Callable[..., object], *arguments: object) -> None:
    try:
        action(*arguments)
    except CaseError as error:
        book.notice = f"{error}. Nothing was changed."
        screen.SCREEN.close_menu(book.scene(BAR), "Open")


def _upload(name: str, data: bytes) -> None:
    with naming(name):
        opened.create(loads(data))


def _discard(book: OpenNotebook) -> None:
    if book.saved:
        moved = book.store.discard(book.store.present_name(book.saved.name))
        shown = opened.latest(Notebook())
        shown.notice, shown.deleted = f"The notebook was moved to {moved}.", moved.stem


def _restore(name: str) -> None:
    opened.resume(opened.store().restore(name))
