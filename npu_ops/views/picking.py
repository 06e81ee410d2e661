"""The controls with which a user gives a file, or pastes numbers in its place."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from npu_ops.core.errors import CaseError
from npu_ops.core.layouts import LAYOUTS
from npu_ops.files.tensors import SUFFIXES, pasted
from npu_ops.views import fields, layout, surface, text
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field
from npu_ops.views.uploads import Upload

UNCHOSEN, ROW_MAJOR = "Choose one", "Row-major"


def pick(
    scene: Scene[Any],
    name: str,
    label: str,
    upload: Upload | None,
    keep: Callable[[Upload | None], object],
) -> bool:
    """Show `upload`, and pass `keep` whatever replaces it. Returns whether it can be read."""

    def paste(typed: str) -> None:
        if typed.strip():
            keep(Upload(*pasted(typed)))

    field = Field("line", label, help=f"Reads {', '.join(SUFFIXES)}")
    surface.current().upload(scene, name, field, lambda file, data: keep(Upload(file, data)))
    if upload is None:
        fields.bound(scene, f"{name}.text", Field("text", "Or paste numbers", height=68), "", paste)
        return False
    with layout.row("center", wrap=False):
        text.say(upload.name)
        fields.button(scene, f"{name}.remove", "Remove", partial(keep, None))
    try:
        _choices(scene, name, upload, keep)
        return bool(upload.stored)
    except CaseError as error:
        text.problem(str(error))
        return False


def _choices(
    scene: Scene[Any], name: str, upload: Upload, keep: Callable[[Upload | None], object]
) -> None:
    """Which tensor, if there are several, and the layout."""
    if len(upload.tensors) > 1:
        labels = {each.key: each.label for each in upload.tensors}
        usual = next((each.key for each in upload.tensors if each.is_default), None)
        shown = usual if upload.which is None else upload.which
        field = Field("select", "Which tensor?", labels, placeholder=UNCHOSEN)
        fields.bound(
            scene, f"{name}.which", field, shown, lambda key: keep(replace(upload, which=key))
        )
    field = Field("select", "Layout", {"": ROW_MAJOR} | fields.labelled(LAYOUTS))
    lay_out = lambda chosen: keep(replace(upload, layout=chosen or None))  # noqa: E731
    fields.bound(scene, f"{name}.layout", field, upload.layout or "", lay_out)


def staged(scene: Scene[Any], name: str, label: str, use: Callable[[Upload], object]) -> None:
    """A file that takes effect at "Use it". `use` may refuse it."""

    def keep(upload: Upload | None) -> None:
        scene.memory[name] = upload, ""

    def take() -> None:
        upload, _ = scene.memory.pop(name, (None, ""))
        try:
            if upload:
                use(upload)
        except CaseError as error:
            scene.memory[name] = upload, str(error)

    upload, problem = scene.memory.get(name, (None, ""))
    ready = pick(scene, name, label, upload, keep)
    fields.button(scene, "use", surface.Button("Use it", disabled=not ready), take)
    if problem:
        text.problem(problem)
