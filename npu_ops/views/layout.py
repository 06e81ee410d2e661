"""Places to draw in. Each is entered with `with`, at once or after later ones."""

from collections.abc import Callable, Sequence
from typing import Any

from npu_ops.views import surface
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Align, Box, Button

Part = Callable[[], object]


def box(width: int | None = None) -> Box:
    return surface.current().box(width)


def row(align: Align = "top", wrap: bool = True, stretch: bool = True) -> Box:
    return surface.current().row(align, wrap, stretch)


def slots(*widths: int) -> list[Box]:
    """Places for fields, each as many pixels wide as its field needs. They wrap like words."""
    with row():
        return [box(width) for width in widths]


def columns(
    widths: int | Sequence[float], align: Align = "top", wide_gap: bool = False
) -> Sequence[Box]:
    shares = [1] * widths if isinstance(widths, int) else widths
    return surface.current().columns(shares, align, wide_gap)


def details(label: str, is_open: bool = False) -> Box:
    """Folded words or fields. Pictures go in a `fold`."""
    return surface.current().details(label, is_open)


def fold(scene: Scene[Any], name: str, label: str, draw: Part, usual: bool = False) -> None:
    """A part that is drawn only while it is open, which is the option `name`."""
    is_open = scene.option(name, usual)
    with surface.current().fold(scene, name, label, is_open, scene.setter(name)):
        if is_open:
            draw()


def menu(scene: Scene[Any], label: str, icon: str, draw: Part) -> None:
    """A toolbar button whose contents are drawn only while it is open."""
    if panel := surface.current().menu(scene, label, Button(label, icon=icon), lazy=True):
        with panel:
            draw()


def popover(scene: Scene[Any], name: str, label: str, icon: str) -> Box:
    """As `menu`, for contents that are cheap enough to be drawn always."""
    return surface.current().menu(scene, name, Button(label, icon=icon), lazy=False) or box()


def close_menu(scene: Scene[Any], label: str) -> None:
    surface.current().close_menu(scene, label)


def busy(words: str) -> Box:
    return surface.current().busy(words)
