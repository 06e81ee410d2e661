"""Whether junk that the kernel's own C++ has read makes any difference.

Reading junk is normal. So the case is run again with other junk at those reads.
"""

from typing import NamedTuple

from npu_ops.ascendc.checks.record import RunRecord, Sighting, sightings_of
from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.faults import FaultKind
from npu_ops.ascendc.machine.probing import NEVER, Run
from npu_ops.core.errors import CaseError

# Junk starts as NaN or -1. As every type, these are large, large and negative, and 0.
_PATTERNS = (0x00, 0x7B, 0xFB)
_EVERYWHERE = -1
_MOST_LINES = 4


class _OtherJunk(NamedTuple):
    place: int
    pattern: int

    def begin(self, machine: Machine) -> None:
        machine.state["perturbed_place"], machine.state["perturbation"] = self

    def visit(self, machine: Machine, leaving: bool) -> int:
        return NEVER


def _outcome(machine: Machine) -> object:
    faults = {
        (seen.fault, machine.site(seen.site))
        for seen in sightings_of(machine)
        if seen.fault in (FaultKind.GM_READ, FaultKind.GM_WRITE) and seen.count
    }
    return machine.results, machine.stopped, machine.crash, faults


def confirmed(record: RunRecord, run: Run) -> list[Sighting]:
    """The scalar reads of tagged bytes on which the outcome depends."""
    reads = [seen for seen in record.sightings if seen.fault == FaultKind.SCALAR_USE]
    if not reads:
        return []
    outcome = _outcome(record.machine)

    def matters(place: int, pattern: int) -> bool:
        try:
            return _outcome(run(_OtherJunk(place, pattern))) != outcome
        except CaseError:
            return True

    pattern = next((each for each in _PATTERNS if matters(_EVERYWHERE, each)), None)
    if pattern is None:
        return []
    places = list(dict.fromkeys(seen.b for seen in sorted(reads, key=lambda seen: -seen.a)))
    if len(places) > 1:
        places = [place for place in places[:_MOST_LINES] if matters(place, pattern)] or places[:1]
    return [seen for seen in reads if seen.b in places]
