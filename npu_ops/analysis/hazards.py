"""Races and flag faults. They follow from ordering alone, so no lucky timing can hide one."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from npu_ops.analysis.ordering import Link, Order, order
from npu_ops.core.conflicts import Dependency, conflicts
from npu_ops.core.decisions import Severity
from npu_ops.core.steps import Flag, Program
from npu_ops.core.words import byte_size, span

Kind = Dependency | Literal["deadlock", "unpaired_set", "double_set"]

NAMES: dict[Kind, str] = {
    "RAW": "Read after write (RAW)",
    "WAR": "Write after read (WAR)",
    "WAW": "Write after write (WAW)",
    "deadlock": "Deadlock",
    "unpaired_set": "Unpaired set",
    "double_set": "Double set",
}
_RACES: dict[Dependency, str] = {
    "RAW": "{later} may read {place} before {earlier} has written it, and get stale data",
    "WAR": "{later} may overwrite {place} while {earlier} is still reading it",
    "WAW": "{earlier} and {later} both write {place}, and either may land last",
}


class Place(NamedTuple):
    buffer: str
    slot: int
    memory: str
    start: int  # bytes [start, stop) of the memory
    stop: int

    def __str__(self) -> str:
        size = byte_size(self.stop - self.start)
        where = f"{self.memory} bytes {span(self.start, self.stop)}, {size}"
        return f"{self.buffer} slot {self.slot} ({where})"


class Hazard(NamedTuple):
    kind: Kind
    steps: tuple[int, ...]  # a race's two steps in program order; else the steps at fault
    message: str
    place: Place | None = None  # for a race
    flag: Flag | None = None  # for the rest

    @property
    def severity(self) -> Severity:
        """The vendor's own sync insertion can leave a double set, so that is only a warning."""
        return "warning" if self.kind in ("unpaired_set", "double_set") else "error"


def step_name(program: Program, number: int) -> str:
    """Such as "load x (MTE2, tile 3)"."""
    step = program.steps[number]
    return f"{step.label} ({step.pipe}, tile {step.iteration})"


def hazards(program: Program, vector_in_order: bool = True) -> list[Hazard]:
    """Deadlocks, then races in program order, then warnings. Steps that never run race with none.

    Without `vector_in_order`, steps on V need barriers between them, as copies do.
    """
    ordered = order(program, vector_in_order)
    return [
        *_deadlocks(program, ordered),
        *_races(program, ordered),
        *_flag_faults(program, ordered),
    ]


def _races(program: Program, ordered: Order) -> Iterator[Hazard]:
    seen = set()
    for kind, pipe, earlier, later, buffer, slot, start, stop in conflicts(program):
        if later not in ordered.clocks:
            continue
        for first in earlier[bisect_right(earlier, ordered.finished_before(pipe, later)) :]:
            if first not in ordered.clocks or (kind, first, later, buffer) in seen:
                continue
            seen.add((kind, first, later, buffer))
            place = Place(buffer, slot, program.buffers[buffer].memory, start, stop)
            names = dict(earlier=step_name(program, first), later=step_name(program, later))
            yield Hazard(kind, (first, later), _RACES[kind].format(place=place, **names), place)


def _deadlocks(program: Program, ordered: Order) -> Iterator[Hazard]:
    """One for each cause: pipes that merely queue behind a stopped one are not listed."""
    causes: dict[frozenset[int], Hazard] = {}
    for step in sorted(ordered.stalled.values()):
        chain: dict[int, Link | None] = {}
        while step not in chain:
            chain[step], step = _blocker(program, ordered, step)
        loop = list(chain.values())[list(chain).index(step) :]
        waits = {link.waiter: link for link in loop if link and link.waiter is not None}
        clauses = [
            f"{step_name(program, waiter)} waits for {link.flag}, which "
            + (
                "nothing is left to set"
                if link.setter is None
                else f"is next set by {step_name(program, link.setter)}"
            )
            for waiter, link in waits.items()
        ]
        first = next(iter(waits.values()))
        end = "" if first.setter is None else ", and none of them can go first"
        message = f"{'; '.join(clauses)}{end}. The kernel hangs until it times out"
        causes.setdefault(
            frozenset(waits), Hazard("deadlock", tuple(waits), message, flag=first.flag)
        )
    yield from causes.values()


def _blocker(program: Program, ordered: Order, step: int) -> tuple[Link | None, int]:
    """The wait that stops a stalled step, if it is one, and the stalled step behind it."""
    gate = ordered.gates[step]
    if gate is not None and min(ordered.stalled.values()) < step and gate not in ordered.clocks:
        return None, min(ordered.stalled.values())
    link = next(link for link in ordered.awaited[step] if link.setter not in ordered.clocks)
    return link, step if link.setter is None else ordered.stalled[program.steps[link.setter].pipe]


def _flag_faults(program: Program, ordered: Order) -> Iterator[Hazard]:
    for (flag, setter, waiter), (next_flag, again, _) in pairwise(ordered.links):
        if flag != next_flag or setter is None or again is None or again not in ordered.clocks:
            continue
        cleared = max(ordered.finished_before(flag.target, again), ordered.gates[again] or -1)
        if waiter is None or waiter > cleared:
            message = (
                f"{step_name(program, again)} may set {flag} while it is still raised by "
                f"{step_name(program, setter)}. A flag is one bit, so a signal can be lost"
            )
            yield Hazard("double_set", (setter, again), message, flag=flag)
    for flag, setter, waiter in ordered.links:
        if waiter is None and setter is not None and setter in ordered.clocks:
            message = (
                f"{flag} is still raised at the end: no wait is left for the set by "
                f"{step_name(program, setter)}"
            )
            yield Hazard("unpaired_set", (setter,), message, flag=flag)
