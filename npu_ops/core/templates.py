"""An operator's templates, and the search for the one that serves a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from npu_ops.core.chips import Chip, Family
from npu_ops.core.decisions import Draft, Fields, NoTiling
from npu_ops.core.steps import lay_out
from npu_ops.core.tiling import Tiling

Call = TypeVar("Call")

CHIP_NAMES: dict[Family, str] = {"950": "a 950", "A2": "a 910B or a 910_93", "310P": "a 310P"}
NO_KERNEL = "No kernel can serve this call as it stands."


@dataclass(frozen=True)
class Template(Generic[Call]):
    """One row of an operator's table. `Call` is whatever its tilers need to know of the call."""

    name: str
    idea: str  # how it works, in a line
    tile: Callable[[Call, Fields, Draft], Tiling]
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

    def tiling(self, call: Call, fields: Fields, chip_cores: int, draft: Draft) -> Tiling | None:
        """Run the tiler and publish its data. None, with a warning, where no kernel could run."""
        try:
            tiling = self.tile(call, fields, draft)
        except NoTiling as reason:
            draft.no_kernel(reason.id, reason.message)
            draft.remarks.append(NO_KERNEL)
            return None
        fields.check_names()
        return replace(
            tiling,
            template=tiling.template or self.name,  # a tiler may hand the call to another kernel
            block_dim=tiling.tiles.cores,
            data={name: fields.data[name] for name in self.fields.split()} or fields.data,
            derivations=fields.derivations,
            repeated_fields=fields.repeated,
            chip_cores=chip_cores,
            allocations=lay_out(tiling.allocations),
        )


def first_capable(
    templates: Sequence[Template[Call]], call: Call, chip: Chip, draft: Draft
) -> Template[Call]:
    """Ask the templates in order of priority. A chip's last one takes whatever is left.

    The plan keeps the table, to show the search.
    """
    draft.templates = tuple(templates)
    return next(each for each in templates if each.accepts(call, chip, draft))
