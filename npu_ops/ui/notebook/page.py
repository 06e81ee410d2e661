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
from npu_ops.notebook.document import MAX_FILE_BYTES, SUFFIX, Notebook, dumps, loads
from npu_ops.notebook.exports import export
from npu_ops.notebook.lessons import EXAMPLE, lesson
from npu_ops.notebook.store import file_stem
from npu_ops.ui import editor, fields, text
from npu_ops.ui.notebook import cells
from npu_ops.ui.notebook import desk as desks
from npu_ops.ui.notebook.desk import Desk

BAR = "_page"  # no cell can have this name
OWN_CHIPS = "Each cell's own"
LINKED = "notebook.linked"
EXPORTS = {
    "ipynb": "Jupyter notebook",
    "py": "Python script",
    "html": "HTML report, which needs no network",
}


def notebook_page() -> None:
    desk = _opened()
    desk.follow_file()
    st.session_state[LINKED] = name = desk.saved.name if desk.saved else ""
    reading = "present" in st.query_params
    params = {"notebook": name} if name else {}
    st.query_params.from_dict(params | ({"present": "1"} if reading else {}))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(prose.plain(desk.notebook.title) if reading else "Notebook")
        if reading:
            leave = partial(st.query_params.from_dict, params)
            st.button("Edit", on_click=leave, icon=":material/edit:", type="tertiary")
        else:
            _tools(desk)
    if not reading:
        _title_and_chip(desk)
    news(desk)
    cells.draw_all(desk, reading)
    if not reading:
        if not desk.notebook.cells:
            text.say("Start with a tensor. Each operator that you add takes the output above it.")
        with st.container(horizontal=True, key="add"):
            cells.add_buttons(desk, len(desk.notebook.cells), desk.scene(BAR).key)


def _opened() -> Desk:
    """The link's notebook, else the session's, else the latest saved, else the example."""
    problem, linked = "", st.query_params.get("notebook")
    if linked and (linked != st.session_state.get(LINKED) or not desks.current()):
        try:
            return desks.resume(linked)
        except CaseError as error:
            problem = desks.unopened(error)
    desk = desks.current() or desks.latest(lesson(EXAMPLE))
    desk.notice = problem or desk.notice
    return desk


def news(desk: Desk) -> None:
    """A container that is always there, so that news does not move the cells' own."""
    with st.container():
        for each in (*desk.left_unsaved, desk):
            if each.unsaved:
                _unsaved(each)
        if desk.notice:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                text.callout("warning", desk.notice)
                st.button("Dismiss", on_click=setattr, args=(desk, "notice", ""))
            if st.session_state.get("notebook.toasted") != desk.notice:
                st.toast(prose.plain(desk.notice))  # the top may be out of sight
        st.session_state["notebook.toasted"] = desk.notice


def _unsaved(desk: Desk) -> None:
    scene = desk.scene(BAR)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        kept = f"Your changes to “{desk.notebook.title}” are only in this tab; no file was touched."
        text.callout("error", f"{desk.unsaved}. {kept}", "Not saved:")
        st.button("Save again", scene.name("save"), on_click=desk.save)
        _download(desk, "Download it", SUFFIX[1:], scene.name("rescue"))


def _tools(desk: Desk) -> None:
    scene = desk.scene(BAR)
    buttons: dict[str, tuple[str, Callable[[], None]]] = {
        "Undo": ("undo", lambda: desk.go(desk.history.undo())),
        "Redo": ("redo", lambda: desk.go(desk.history.redo())),
        "Present": ("slideshow", partial(st.query_params.update, present="1")),
    }
    for label, (icon, act) in buttons.items():
        st.button(label, on_click=act, icon=f":material/{icon}:", type="tertiary")
    editor.popover(scene, "Open", "folder_open", partial(_files, desk))
    editor.popover(scene, "Download", "download", partial(_downloads, desk))


def _title_and_chip(desk: Desk) -> None:
    scene, notebook = desk.scene(BAR), desk.notebook
    title, chip, fold = st.columns([6, 3, 1.6], vertical_alignment="bottom")
    with title:
        widget = partial(st.text_input, "Title", max_chars=MAX_LINE_CHARACTERS)
        fields.bound(scene, "title", widget, notebook.title, desk.retitle)
    with chip:
        shown = notebook.chip.name if notebook.chip else OWN_CHIPS
        options = list(dict.fromkeys([OWN_CHIPS, shown, *sorted(CHIPS)]))
        widget = partial(st.selectbox, "Run every cell on", options)
        switch = lambda name: desk.keep(replace(desk.notebook, chip=CHIPS.get(name)))  # noqa: E731
        fields.bound(scene, "chip", widget, shown, switch)
    with fold:
        every = set(notebook.places)
        label, wanted = ("Fold all", set()) if every <= desk.unfolded else ("Unfold all", every)
        st.button(label, on_click=setattr, args=(desk, "unfolded", wanted), width="stretch")
    if desk.unsaved:
        return
    if desk.saved:
        text.aside(f"Saves itself at every change, to {desk.store.path(desk.saved.name)}")
    else:
        text.aside("This is a copy. At your first change it is saved as a notebook of your own.")


def _downloads(desk: Desk) -> None:
    for suffix, words in ({SUFFIX[1:]: "This notebook, with its tensors"} | EXPORTS).items():
        _download(desk, f"`.{suffix}` {words}", suffix)


def _download(desk: Desk, label: str, suffix: str, key: str | None = None) -> None:
    """The file is made when the button is pressed, from the notebook as it is then."""

    def make() -> bytes:
        return export(desk.notebook, suffix) if suffix in EXPORTS else dumps(desk.notebook)

    stem = desk.saved.name if desk.saved else file_stem(desk.notebook.title)
    st.download_button(label, make, f"{stem}.{suffix}", key=key, on_click="ignore")


def _files(desk: Desk) -> None:
    scene = desk.scene(BAR)

    def attempt(action: Callable[[], object]) -> None:
        try:
            action()
        except CaseError as error:
            desk.notice = f"{error}. Nothing was changed."
            scene.set("popover.Open", False)

    def chosen() -> None:
        attempt(partial(desks.resume, scene.get("saved")))

    def uploaded() -> None:
        if file := scene.get("file"):
            attempt(partial(_upload, file.name, file.getvalue()))

    names, hint = desk.store.names(), "The most recent first"
    label = "A saved notebook"
    st.selectbox(label, names, None, key=scene.name("saved"), on_change=chosen, placeholder=hint)
    label, megabytes = f"Or a {SUFFIX} file", MAX_FILE_BYTES >> 20
    st.file_uploader(label, key=scene.name("file"), on_change=uploaded, max_upload_size=megabytes)
    actions = {
        "New notebook": partial(desks.create, Notebook()),
        "Make a copy": partial(desks.create, desk.notebook),
        "The example": partial(desks.begin, lesson(EXAMPLE)),
    } | ({"Delete this one": partial(_discard, desk, desk.saved.name)} if desk.saved else {})
    with st.container(horizontal=True):
        for label, action in actions.items():
            st.button(label, on_click=attempt, args=(action,))


def _upload(name: str, data: bytes) -> None:
    with naming(name):
        desks.create(loads(data))


def _discard(desk: Desk, name: str) -> None:
    moved = desk.store.discard(name)
    desks.latest(Notebook()).notice = f"The notebook was moved to {moved}."
