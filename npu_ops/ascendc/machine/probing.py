"""Looking into a run between its records, and changing its tags."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.machine.layout import BLOCK, MIXED

if TYPE_CHECKING:
    from npu_ops.ascendc.machine.machine import Machine

NEVER = 2**62  # as the time of a probe's next visit


class Probe(Protocol):
    """Looks into a run, or changes it, between records."""

    def begin(self, machine: "Machine") -> None: ...

    def visit(self, machine: "Machine", leaving: bool) -> int:
        """Returns the length of the trace at which to be called next."""


Run = Callable[[Probe], "Machine"]  # runs a case from its start, on a new machine


def tags_at(machine: "Machine", in_gm: bool, start: int, size: int) -> NDArray[np.uint16]:
    """Of UB bytes, or of GM bytes; those outside every tensor have none."""
    if not in_gm:
        return np.array(machine.state["tags"][start : start + size])
    tags = np.zeros(size, np.uint16)
    if (index := machine.region_around(start)) is not None:
        region = machine.regions[index]
        offsets = np.arange(start - region.address, min(start - region.address + size, region.size))
        entries = region.blocks[offsets // BLOCK]
        mixed = entries >= MIXED
        entries[mixed] = machine.pool[entries[mixed] - MIXED, offsets[mixed] % BLOCK]
        tags[: len(entries)] = entries
    return tags


def put_tags(machine: "Machine", in_gm: bool, start: int, tags: NDArray[np.uint16]) -> None:
    if in_gm:
        machine.set_gm_tags(start, len(tags), np.ascontiguousarray(tags, np.uint16))
        return
    machine.state["tags"][start : start + len(tags)] = tags
    machine.core_state["ub_filled"] = max(machine.core_state["ub_filled"], start + len(tags))
