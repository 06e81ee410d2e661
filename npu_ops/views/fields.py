"""Controls that show a part of the state and hand an edit back.

The state is the only truth: a preset, a link or a fix moves every control. Text that cannot be
read stays as typed, with the reason under it. What an edit is passed to should read `scene.case`
when it is called, and not a case from when it was drawn.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from npu_ops.core.chips import CHIPS
from npu_ops.core.dtypes import BITS
from npu_ops.core.errors import CaseError
from npu_ops.files.typed import parse_ints
from npu_ops.views import surface
from npu_ops.views.glossary import tip
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Button, Field

Changes = Mapping[str, Any]
Chosen = TypeVar("Chosen")

SHAPE_HELP = "As you like: `2,64,8`, `[2, 64, 8]`, `2x64x8` or `torch.Size([2, 64, 8])`."
LARGEST_NUMBER = 2**53 - 1  # what a browser's number field holds


def bound(
    scene: Scene[Any], name: str, field: Field, shown: Any, accept: Callable[[Any], object]
) -> None:
    """Draw a field with the value `shown`, and pass an edit to `accept`, which may refuse it."""
    surface.current().field(scene, name, field, shown, accept)


def button(scene: Scene[Any], name: str, look: Button | str, act: Callable[[], object]) -> None:
    surface.current().button(scene, name, Button(look) if isinstance(look, str) else look, act)


def link(page: str, look: Button, **params: str) -> None:
    """To another page, with the current state and these changes to its address."""
    surface.current().link(page, look, params)


def download(
    scene: Scene[Any], name: str, look: Button, file_name: str, make: Callable[[], bytes | str]
) -> None:
    """`make` is called at the click, once every edit before it has been applied."""
    surface.current().download(scene, name, look, file_name, make)


def labelled(options: Iterable[Any]) -> dict[Any, str]:
    return dict(options) if isinstance(options, Mapping) else {o: str(o) for o in options}


def number_field(label: str, size: int, width: int = 190) -> Field:
    """For one of range(size)."""
    last = max(min(size - 1, LARGEST_NUMBER), 0)
    return Field("number", f"{label} (0 to {last:,})", ends=(0, last), width=width)


# Controls of a view's options. Each returns the value to draw with.


def value(scene: Scene[Any], name: str, field: Field, usual: Chosen) -> Chosen:
    """The option, as far as the field can show it."""
    found: Any = scene.option(name, usual)
    if field.kind in ("number", "slider"):
        found = max(min(found, field.ends[1]), field.ends[0])
    elif field.kind in ("list", "toggles"):
        found = tuple(each for each in field.options if each in found) or usual
    elif field.options and found not in field.options:
        found = usual
    return cast(Chosen, found)


def option(scene: Scene[Any], name: str, field: Field, usual: Chosen) -> Chosen:
    shown = value(scene, name, field, usual)
    bound(scene, name, field, shown, scene.setter(name))
    return shown


def pills(scene: Scene[Any], name: str, label: str, options: Iterable[Any]) -> Any:
    """One of a few ways to look at the case; at first the first."""
    labels = labelled(options)
    return option(scene, name, Field("pills", label, labels), next(iter(labels)))


def switch(
    scene: Scene[Any], name: str, label: str, usual: bool = False, help: str | None = None
) -> bool:
    return option(scene, name, Field("switch", label, help=help), usual)


# Controls of the case.


def typed(
    scene: Scene[Any],
    name: str,
    label: str,
    shown: str,
    read: Callable[[str], Changes],
    help: str | None = None,
    placeholder: str | None = None,
) -> None:
    """A line of text that `read` turns into changes to the case."""
    field = Field("line", label, help=help or tip(label), placeholder=placeholder)
    bound(scene, name, field, shown, lambda value: scene.change(read(value)))


def choice(
    scene: Scene[Any],
    name: str,
    label: str,
    options: Sequence[Any] | Mapping[Any, str],
    shown: Any,
    read: Callable[[Any], Changes] | None = None,
    help: str | None = None,
) -> None:
    """One of `options`, labelled if a mapping. By default it sets the case's key `name`."""
    labels = ({} if shown in options else {shown: str(shown)}) | labelled(options)
    field = Field("select", label, labels, help=help or tip(label))
    bound(scene, name, field, shown, lambda v: scene.change(read(v) if read else {name: v}))


def toggle(scene: Scene[Any], name: str, label: str, help: str | None = None) -> None:
    field = Field("switch", label, help=help or tip(label))
    bound(scene, name, field, bool(getattr(scene.case, name)), lambda v: scene.change({name: v}))


def ints_text(value: int | Sequence[int | None] | None) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    return ", ".join(map(str, value))


def one_int(typed_text: str) -> int:
    numbers = parse_ints(typed_text)
    if len(numbers) != 1:
        raise CaseError("type one whole number")
    return numbers[0]


def integer(scene: Scene[Any], name: str, label: str) -> None:
    shown = ints_text(getattr(scene.case, name))
    typed(scene, name, label, shown, lambda value: {name: one_int(value)})


def ints(
    scene: Scene[Any], name: str, label: str, help: str | None = None, bare: bool = False
) -> None:
    """A list of integers. With `bare`, a single one stands for every axis."""

    def read(value: str) -> Changes:
        numbers = parse_ints(value)
        return {name: numbers[0] if bare and len(numbers) == 1 else numbers}

    typed(scene, name, label, ints_text(getattr(scene.case, name)), read, help)


def retyped(scene: Scene[Any], tensor: str, **changes: Any) -> Changes:
    """A tensor with another shape or dtype. `Scene.change` brings its data along."""
    old = getattr(scene.case, tensor)
    return {tensor: {"shape": old.shape, "dtype": old.dtype} | changes}


def shape(
    scene: Scene[Any], tensor: str, label: str, help: str | None = None, twin: str = ""
) -> None:
    """The tensor named `twin` follows, for as long as the two have one shape."""
    shown = ints_text(getattr(scene.case, tensor).shape)
    help = help or SHAPE_HELP

    def read(value: str) -> Changes:
        inputs, new = scene.case.inputs, parse_ints(value)
        follows = twin in inputs and inputs[twin].shape == inputs[tensor].shape
        names = [tensor, *[twin] * follows]
        return {name: retyped(scene, name, shape=new)[name] for name in names}

    typed(scene, f"{tensor}.shape", label, shown, read, help)


def dtype(
    scene: Scene[Any], *tensors: str, label: str = "Dtype", options: Sequence[str] = tuple(BITS)
) -> None:
    """One dtype for all of `tensors`."""

    def read(value: str) -> Changes:
        return {name: retyped(scene, name, dtype=value)[name] for name in tensors}

    shown = getattr(scene.case, tensors[0]).dtype
    choice(scene, f"{tensors[0]}.dtype", label, options, shown, read)


def chip(scene: Scene[Any]) -> None:
    soc = scene.case.soc
    labels = {name: name.removeprefix("Ascend") for name in (soc.name, *CHIPS)}
    choice(scene, "soc", "Chip", dict(sorted(labels.items())), soc.name)


def entry(scene: Scene[Any]) -> None:
    options = {"operator": "operator", "aclnn": "aclnn (PyTorch)"}
    help = "Where the call enters the stack. PyTorch calls aclnn, which may pick another kernel."
    choice(scene, "entry", "Entry", options, scene.case.entry, help=help)
