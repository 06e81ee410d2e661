"""An operator cell as flat settings, such as `tiling.tileLength` or `inputs.x.scale`."""

import json
from collections.abc import Mapping
from typing import Any

from npu_ops.core.case import Case
from npu_ops.notebook.cells import KernelCell, OperatorCell

_OF_CELL: dict[str, Any] = {"inputs": {}, "dropped_flags": ()}


def settings(cell: OperatorCell, case: Case, defaults: bool = True) -> dict[str, Any]:
    """All that decides the cell's result, in JSON's types. `case` is its own, as evaluated."""
    if isinstance(cell, KernelCell):  # its case has an `inputs` too, and its source is no setting
        keys = case.model_dump(exclude_defaults=not defaults, exclude={"files"})
        return _flat(json.loads(json.dumps(keys)))
    own = cell.model_dump(include=set(_OF_CELL), exclude_defaults=not defaults)
    every = case.model_dump(exclude_defaults=not defaults) | own
    return _flat(json.loads(json.dumps(every)))


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            found |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            found[f"{prefix}{key}"] = value
    return found


def with_settings(
    cell: OperatorCell, changes: Mapping[str, Any], anew: bool = False
) -> OperatorCell:
    """The cell with some settings changed or, `anew`, with only these."""
    own = cell.to_dict()
    of_cell = {} if isinstance(cell, KernelCell) else _OF_CELL
    nested = {} if anew else own.get("case", {}) | {key: own[key] for key in of_cell if key in own}
    for path, value in changes.items():
        *parents, last = path.split(".")
        place = nested
        for key in parents:
            if not isinstance(place.get(key), dict):
                place[key] = {"base": place.get(key, "Ascend910B1")} if key == "soc" else {}
            place = place[key]
        place[last] = value
    taken = {key: nested.pop(key, empty) for key, empty in of_cell.items()}
    return cell.replace(case=nested, **taken)
