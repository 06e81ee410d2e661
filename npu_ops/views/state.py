"""All that decides a picture, as one value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from npu_ops.core.case import Case
from npu_ops.core.errors import CaseError
from npu_ops.views.uploads import FittedUpload, Upload

Scalar = bool | int | float | str
Value = Scalar | tuple[Scalar, ...]

SHARED = "all"  # the group of the options that every view has
REPORTING = "model"  # options of a whole model's report
JUDGING = "verify"  # options about the user's results, which outlast a change of case
REFERENCE = f"{SHARED}.reference"  # what a user's kernel is compared with


def option_value(value: Any) -> Value:
    """A value as an option holds it: a number, a truth value, text, or a flat list of those."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, Scalar) for item in items):
        raise CaseError("an option is a number, true or false, text, or a flat list of those")
    return tuple(value) if isinstance(value, list | tuple) else items[0]


@dataclass(frozen=True)
class State:
    """The user points at an output element or at a tile, and the other follows from the plan.

    An option is named "group.name". A name that starts with `tile_` lapses when the pointer moves,
    and one that starts with `case_` when the case changes. Options are checked where they are
    read, since a link may hold anything.
    """

    case: Case
    view: str = ""
    at: tuple[int, ...] = ()
    tile: tuple[int, ...] = ()  # core, iteration
    options: Mapping[str, Value] = field(default_factory=dict)
    files: Mapping[str, Upload] = field(default_factory=dict)  # by input, or as "actual.0"

    def uploaded(self) -> dict[str, FittedUpload]:
        """The files that were given for the case's inputs."""
        inputs = self.case.inputs.items()
        return {n: self.files[n].fitted(tensor) for n, tensor in inputs if n in self.files}

    def pointing(self, at: Sequence[int] = (), tile: Sequence[int] = ()) -> Self:
        return replace(self, at=tuple(at), tile=tuple(tile), options=self._without("tile_"))

    def with_case(self, case: Case) -> Self:
        """An edited case. A selected element stays, and the new plan says whose it is."""
        if case == self.case:
            return self
        tile, options = () if self.at else self.tile, self._without("tile_", "case_")
        return replace(self, case=case, tile=tile, options=options)

    def starting_over(self, case: Case) -> Self:
        """Another case altogether. What the user brought to be judged stays."""
        options = {k: v for k, v in self.options.items() if k.startswith(f"{JUDGING}.")}
        return replace(self, case=case, at=(), tile=(), options=options)

    def with_option(self, name: str, value: Any) -> Self:
        """None takes the option back to its default."""
        others = {key: each for key, each in self.options.items() if key != name}
        mine = {} if value is None else {name: option_value(value)}
        return replace(self, options=others | mine)

    def with_file(self, role: str, upload: Upload | None) -> Self:
        others = {key: each for key, each in self.files.items() if key != role}
        return replace(self, files=others | ({role: upload} if upload else {}))

    def for_group(self, group: str) -> Self:
        """Without the options that only other views read."""
        mine = {k: v for k, v in self.options.items() if k.rpartition(".")[0] in (group, SHARED)}
        return replace(self, options=mine)

    def _without(self, *prefixes: str) -> dict[str, Value]:
        pairs = self.options.items()
        return {k: v for k, v in pairs if not k.rpartition(".")[2].startswith(prefixes)}
