"""Which forms and views exist. An operator without an entry still gets the generic ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from npu_ops.ui.scene import Scene

Draw = Callable[[Scene[Any]], None]


@dataclass(frozen=True)
class View:
    id: str  # stable: links and notebooks store it
    title: str
    draw: Draw
    # What must exist before `draw` is called; each includes those before it.
    needs: Literal["plan", "outputs", "elements", "tiles", "buffers"] = "elements"
    # Lines that reproduce it, given `npu_ops`, `case`, `plan` and the names in `Scene.drew`.
    python: str = "print(plan)"


def figure_code(*calls: str) -> str:
    """A view's Python, where it is made of the public figures."""
    return "\n".join(f"npu_ops.figures.{call}.show()" for call in calls)


@dataclass(frozen=True)
class OperatorUi:
    form: Draw  # a row or two of fields
    presets: Mapping[str, Mapping[str, Any]]  # by label; the first is the page's example
    views: tuple[View, ...]
    explain: Draw | None = None  # the selected element's window and arithmetic


@dataclass(frozen=True)
class Family:
    title: str
    page: str
    ops: tuple[str, ...]
    home: str  # "module:name" of its OperatorUi, imported when first shown

    @property
    def ui(self) -> OperatorUi:
        found: OperatorUi = resolve_name(self.home)
        return found


VECTOR_OPS = ("add", "sub", "mul", "div", "maximum", "exp", "sum", "amax", "custom")

FAMILIES = {
    family.title: family
    for family in (
        Family("Pad", "pages/pad.py", ("pad",), "npu_ops.ui.pad:UI"),
        Family("Pooling", "pages/pooling.py", ("adaptive_max_pool3d",), "npu_ops.ui.pool:UI"),
        Family(
            "Convolution", "pages/convolution.py", ("quant_conv", "conv3d"), "npu_ops.ui.conv:UI"
        ),
        Family("Tile ops", "pages/tile_ops.py", VECTOR_OPS, "npu_ops.ui.vector:UI"),
    )
}

GENERIC_VIEWS = (
    "npu_ops.ui.answer:VIEWS",
    "npu_ops.ui.cores:VIEWS",
    "npu_ops.ui.buffers:VIEWS",
    "npu_ops.ui.pipeline:VIEWS",
)


def family_of(op: str) -> Family | None:
    return next((family for family in FAMILIES.values() if op in family.ops), None)


def views_for(op: str) -> dict[str, View]:
    """Every view that suits an operator, by id: its own first."""
    own = family.ui.views if (family := family_of(op)) else ()
    generic = [view for home in GENERIC_VIEWS for view in resolve_name(home)]
    return {view.id: view for view in (*own, *generic)}
