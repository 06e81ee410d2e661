"""What a view draws on: the screen, or a sheet that collects the same output for an export."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import plotly.graph_objects as go

from npu_ops.core.steps import Site

if TYPE_CHECKING:
    from npu_ops.views.scene import Scene

Box = AbstractContextManager[object]  # a place to draw in, now or later
Align = Literal["top", "center", "bottom"]
Click = Callable[[Mapping[str, Any]], object]
Kind = Literal[
    "line", "text", "number", "slider", "switch", "check",
    "select", "pills", "radio",  # one of `options`
    "list", "toggles",  # several of them
]  # fmt: skip


@dataclass(frozen=True)
class Field:
    kind: Kind
    label: str
    options: Mapping[Any, str] = field(default_factory=dict)  # each with its label
    ends: tuple[int, int] = (0, 0)  # a number's least and greatest
    help: str | None = None
    placeholder: str | None = None
    width: int | None = None
    height: int | None = None  # of text, which otherwise grows with its content
    labelled: bool = True
    captions: Sequence[str] | None = None  # under a radio's options
    max_characters: int | None = None


@dataclass(frozen=True)
class Button:
    label: str
    help: str | None = None
    icon: str | None = None
    primary: bool = False
    disabled: bool = False
    quiet: bool = False  # without a border, as in a toolbar


class LineMark(NamedTuple):
    site: Site
    severity: str
    label: str
    message: str


class Listing(NamedTuple):
    """A user's source, with all that is shown at its lines."""

    files: Mapping[str, str]
    marks: Sequence[LineMark]
    runs: Mapping[Site, int]  # the calls that each line made
    pointed: Site | None
    first: Site  # where to open it, unless a line is pointed at


class Surface(Protocol):
    """A control is named by its scene and a name that no other control of that scene has."""

    def html(self, markup: str) -> None: ...

    def code(self, source: str) -> None: ...

    def chart(
        self, scene: "Scene[Any]", name: str, figure: go.Figure, on_click: Click | None
    ) -> None: ...

    def field(
        self,
        scene: "Scene[Any]",
        name: str,
        field: Field,
        shown: Any,
        accept: Callable[[Any], object],
    ) -> None: ...

    def button(
        self, scene: "Scene[Any]", name: str, button: Button, act: Callable[[], object]
    ) -> None: ...

    def link(self, page: str, button: Button, params: Mapping[str, str]) -> None: ...

    def download(
        self,
        scene: "Scene[Any]",
        name: str,
        button: Button,
        file_name: str,
        make: Callable[[], bytes | str],
    ) -> None: ...

    def upload(
        self, scene: "Scene[Any]", name: str, field: Field, accept: Callable[[str, bytes], object]
    ) -> None: ...

    def uploads(
        self,
        scene: "Scene[Any]",
        name: str,
        field: Field,
        in_folder: Sequence[str] | None,
        accept: Callable[[Sequence[tuple[str, bytes]]], object],
    ) -> None:
        """Several files at once, or those of a folder that have the suffixes `in_folder`."""

    def editor(
        self,
        scene: "Scene[Any]",
        name: str,
        listing: Listing,
        edit: Callable[[Mapping[str, str]], object],
        click: Callable[[Site], object],
    ) -> None:
        """`edit` gets the files that changed, and `click` a line whose number was clicked."""

    def tabs(
        self,
        scene: "Scene[Any]",
        titles: Mapping[str, str],
        shown: str,
        accept: Callable[[str], object],
    ) -> None: ...

    def panel(self, scene: "Scene[Any]", view: str) -> Box:
        """The place of a scene's open view."""

    def box(self, width: int | None) -> Box: ...

    def row(self, align: Align, wrap: bool, stretch: bool) -> Box: ...

    def columns(self, widths: Sequence[float], align: Align, wide_gap: bool) -> Sequence[Box]: ...

    def details(self, label: str, is_open: bool) -> Box: ...

    def fold(
        self,
        scene: "Scene[Any]",
        name: str,
        label: str,
        is_open: bool,
        accept: Callable[[bool], object],
    ) -> Box: ...

    def menu(self, scene: "Scene[Any]", name: str, button: Button, lazy: bool) -> Box | None: ...

    def close_menu(self, scene: "Scene[Any]", name: str) -> None: ...

    def busy(self, words: str) -> Box: ...

    def repeat(self, scene: "Scene[Any]", seconds: float, draw: Callable[[], bool]) -> None:
        """Call `draw` now, and again and again until it returns False."""


_CURRENT: ContextVar[Surface] = ContextVar("surface")
current = _CURRENT.get


@contextmanager
def on(surface: Surface) -> Iterator[None]:
    """Views draw on this surface, in this thread, until the block ends."""
    token = _CURRENT.set(surface)
    try:
        yield
    finally:
        _CURRENT.reset(token)
