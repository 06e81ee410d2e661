"""Source in and out: examples, uploads, pasted text, and the download."""

import posixpath
from collections.abc import Sequence
from functools import partial
from typing import Any

from npu_ops.ascendc.examples import EXAMPLES, example
from npu_ops.ascendc.sources import BUILD_FILES, HEADERS, UNITS, read_uploads
from npu_ops.views import fields, layout, surface, text
from npu_ops.views.kernel.editing import SET_ASIDE, open_source, replace_source
from npu_ops.views.registry import Draw
from npu_ops.views.scene import Scene, accepted
from npu_ops.views.state import State
from npu_ops.views.surface import Button, Field
from npu_ops.views.uploads import zipped

EXAMPLES_MENU, OPEN_MENU = "Examples", "Open"
PASTED = "kernel.cpp"
SUFFIXES = (*UNITS, *HEADERS, *(posixpath.splitext(name)[1] for name in BUILD_FILES))


def tools(scene: Scene[Any]) -> None:
    """Buttons for a horizontal container."""

    def panel(label: str, draw: Draw) -> None:
        draw(scene)
        if SET_ASIDE in scene.memory:
            look = Button("Back to the source that you had before", icon="undo")
            fields.button(scene, f"restore.{label}", look, partial(_restore, scene, label))

    layout.menu(scene, EXAMPLES_MENU, "bookmarks", partial(panel, EXAMPLES_MENU, _examples))
    layout.menu(scene, OPEN_MENU, "folder_open", partial(panel, OPEN_MENU, _own))


def _restore(scene: Scene[Any], menu: str) -> None:
    layout.close_menu(scene, menu)
    if state := scene.memory.pop(SET_ASIDE, None):
        replace_source(scene, state)


def download(scene: Scene[Any]) -> None:
    """One file as itself, and several as a .zip."""

    def make() -> bytes:
        latest = {name: text.encode(errors="replace") for name, text in scene.case.files.items()}
        return zipped(latest) if len(files) > 1 else b"".join(latest.values())

    files = scene.case.files
    name = "source.zip" if len(files) != 1 else posixpath.basename(next(iter(files)))
    look = Button("Download", icon="download", quiet=True)
    fields.download(scene, "download.source", look, name, make)


def _examples(scene: Scene[Any]) -> None:
    def load(name: str) -> None:
        layout.close_menu(scene, EXAMPLES_MENU)
        replace_source(scene, State(accepted(example(name)), scene.state.view))

    for heading, broken in (("Right ones, to edit:", False), ("With a mistake, to repair:", True)):
        text.say(heading)
        for name, each in EXAMPLES.items():
            if bool(each.mistake) == broken:
                left, right = layout.columns([1, 3.8], "center")
                with left:
                    label = name.replace("_", " ").capitalize()
                    fields.button(
                        scene, f"example.{name}", Button(label, quiet=True), partial(load, name)
                    )
                with right:
                    text.aside(each.about)


def _own(scene: Scene[Any]) -> None:
    def take(uploads: Sequence[tuple[str, bytes]]) -> None:
        files = read_uploads(uploads)
        layout.close_menu(scene, OPEN_MENU)
        open_source(scene, files)

    def paste(typed: str) -> None:
        if typed.strip():
            take([(PASTED, typed.encode(errors="replace"))])

    screen = surface.current()
    screen.uploads(scene, "files", Field("line", "A .zip, or source files"), None, take)
    screen.uploads(scene, "folder", Field("line", "Or an operator's folder"), SUFFIXES, take)
    hint = "A kernel, or a program with its main(). Ctrl+Enter opens it."
    field = Field("text", "Or paste one file", placeholder=hint, height=100)
    fields.bound(scene, "paste", field, "", paste)
