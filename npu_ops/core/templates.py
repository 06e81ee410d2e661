"""An operator's templates, and the search for the one that serves a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from npu_ops.core.chips import Chip, Family
from npu_ops.core.decisions import Draft, Fields

Call = TypeVar("Call")
Result = TypeVar("Result")

CHIP_NAMES: dict[Family, str] = {"950": "a 950", "A2": "a 910B or a 910_93", "310P": "a 310P"}


@dataclass(frozen=True)
class Template(Generic[Call, Result]):
    """One row of an operator's table. `Call` is whatever its tilers need to know of the call."""

    name: str
    idea: str  # how it works, in a line
    tile: Callable[[Call, Fields, Draft], Result]
    # Records its tests as "<name>.<test>". None for a template that takes all that is left.
    capable: Callable[[Call, Draft], bool] | None = None
    family: Family | None = None  # the only chips that have it
    fields: str = ""  # its tiling data in the vendor's order; empty keeps the order of derivation

    def accepts(self, call: Call, chip: Chip, draft: Draft) -> bool:
        if self.family:
            rule = f"The chip is {CHIP_NAMES[self.family]}"
            if not draft.test(f"{self.name}.chip", rule, chip.family == self.family):
                return False
        if self.capable:
            return self.capable(call, draft)
        return draft.test(f"{self.name}.any", "It takes whatever the others leave", True)

    def data(self, fields: Fields) -> dict[str, Any]:
        """What `tile` derived, in the vendor's order, once the user's names are checked."""
        fields.check_names()
        return {name: fields.data[name] for name in self.fields.split() or fields.data}


def first_capable(
    templates: Sequence[Template[Call, Result]], call: Call, chip: Chip, draft: Draft
) -> Template[Call, Result] | None:
    """Ask the templates in order of priority. The plan keeps the table, to show the search."""
    draft.templates = tuple(templates)
    return next((each for each in templates if each.accepts(call, chip, draft)), None)
