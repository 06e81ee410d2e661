"""The one registry of views. An operator without a family still gets the generic ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from npu_ops.ops import ops_in
from npu_ops.views.scene import Scene
from npu_ops.views.state import State

Draw = Callable[[Scene[Any]], None]


@dataclass(frozen=True)
class View:
    id: str  # stable: links and notebooks store it
    title: str
    draw: Draw
    # What must exist before `draw` is called; each includes those before it.
    needs: Literal["case", "plan", "outputs", "elements", "tiles", "buffers"] = "elements"
    options_of: str = ""  # the id of the view whose options it shares

    @property
    def group(self) -> str:
        return self.options_of or self.id


@dataclass(frozen=True)
class OperatorUi:
    form: Draw  # a row or two of fields
    presets: Mapping[str, Mapping[str, Any]]  # by label; the first is the page's example
    views: tuple[View, ...]
    explain: Draw | None = None  # the selected element's window and arithmetic


@dataclass(frozen=True)
class OperatorFamily:
    title: str
    page: str
    ops: tuple[str, ...]
    home: str  # "module:name" of its OperatorUi, imported when first shown

    @property
    def ui(self) -> OperatorUi:
        found: OperatorUi = resolve_name(self.home)
        return found

    @property
    def example(self) -> Mapping[str, Any]:
        return next(iter(self.ui.presets.values()))


VECTOR_OPS = ops_in("vector")

FAMILIES = {
    family.title: family
    for family in (
        OperatorFamily("Kernel", "pages/kernel.py", ("ascendc",), "npu_ops.views.kernel:UI"),
        OperatorFamily("Pad", "pages/pad.py", ops_in("pad"), "npu_ops.views.pad:UI"),
        OperatorFamily("Pooling", "pages/pooling.py", ops_in("pool"), "npu_ops.views.pool:UI"),
        OperatorFamily(
            "Convolution", "pages/convolution.py", ops_in("conv"), "npu_ops.views.conv:UI"
        ),
        OperatorFamily("Tile ops", "pages/tile_ops.py", VECTOR_OPS, "npu_ops.views.vector:UI"),
    )
}

# The pages that show a case of any operator, each with the "module:name" of its views.
PAGES = {
    "cores": "npu_ops.views.cores:VIEWS",
    "buffers": "npu_ops.views.buffers:VIEWS",
    "pipeline": "npu_ops.views.pipeline:VIEWS",
    "verify": "npu_ops.views.verify:VIEWS",
}
_PLAIN = "npu_ops.views.answer:VIEWS"
_CELLS_ONLY = "npu_ops.views.flags:VIEWS"


def family_of(op: str) -> OperatorFamily | None:
    return next((family for family in FAMILIES.values() if op in family.ops), None)


def page_views(page: str) -> tuple[View, ...]:
    views: tuple[View, ...] = resolve_name(PAGES[page])
    return views


def views_for(op: str) -> dict[str, View]:
    """Every view that suits an operator, by id: its own first."""
    return {view.id: view for view in _views(op)}


def view_of(state: State) -> View:
    """The state's view or, if it names none that suits its case, the first that does."""
    op = state.case.op
    named = (view for view in _views(op) if view.id == state.view)
    return next(named, None) or next(_views(op)) if state.view else next(_views(op))


def _views(op: str) -> Iterator[View]:
    """Each module is imported only when the search reaches it."""
    if family := family_of(op):
        yield from family.ui.views
    for home in (_PLAIN, *PAGES.values(), _CELLS_ONLY):
        yield from resolve_name(home)
