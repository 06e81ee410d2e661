"""Races and flag faults. They follow from ordering alone, so no lucky timing can hide one."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from npu_ops.analysis.ordering import FlagLink, StepOrder, order, syncs
from npu_ops.core.decisions import Severity
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import Dependency, Flag, Program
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
    "RAW": "{later} may read {place} before {earlier} has written it, and get stale data.",
    "WAR": "{later} may overwrite {place} while {earlier} is still reading it.",
    "WAW": "{earlier} and {later} both write {place}, and either may land last.",
}
_REVERSED: dict[Dependency, Dependency] = {"RAW": "WAR", "WAR": "RAW", "WAW": "WAW"}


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
    times: int = 1  # how often these lines do it; `steps` are the first time

    @property
    def severity(self) -> Severity:
        return "warning" if self.kind in ("unpaired_set", "double_set") else "error"


def step_name(program: Program, number: int) -> str:
    """Such as "load x (MTE2, tile 3)", or "Add at add.cpp:41 (V, tile 3)"."""
    step = program.steps[number]
    name = f"{step.label} at {step.site}" if step.site else step.label
    return f"{name} ({step.pipe}, tile {step.iteration})"


def hazards(program: Program, vector_in_order: bool = True) -> list[Hazard]:
    """Deadlocks, then races in program order, then warnings: one for each kind and pair of lines.

    Steps that never run race with none. Without `vector_in_order` the compiler adds no sync: steps
    on V need barriers between them, as copies do, and S needs flags.
    """
    if not isinstance(program, Program):
        raise CaseError(
            f"hazards takes a program, not {type(program).__name__}; "
            "pass plan.tiling.program(core, first, count)"
        )
    ordered = order(program)
    return [
        *_deadlocks(program, ordered),
        *_races(program, ordered, vector_in_order and program.auto_sync),
        *_once_a_line(program, _flag_faults(program, ordered)),
    ]


def _races(program: Program, ordered: StepOrder, auto_sync: bool) -> Iterator[Hazard]:
    # These load numba, which only a check should pay for.
    from npu_ops.analysis.races import races
    from npu_ops.core.trace import trace_of

    trace, sources = trace_of(program, ordered.running)
    for race in races(trace, auto_sync):
        (first, _), (later, access), kind = sources[race.first], sources[race.second], race.kind
        if later < first:  # a wait held the earlier step up until after the later one
            first, later, kind = later, first, _REVERSED[kind]
        if frozenset(program.steps[step].site for step in (first, later)) in program.harmless:
            continue
        memory = program.buffers[access.buffer].memory
        place = Place(access.buffer, program.slot(access), memory, race.start, race.stop)
        names = dict(earlier=step_name(program, first), later=step_name(program, later))
        message = _RACES[kind].format(place=place, **names)
        yield Hazard(kind, (first, later), message, place, times=race.count)


def _once_a_line(program: Program, found: Iterable[Hazard]) -> Iterator[Hazard]:
    alike: dict[object, list[Hazard]] = {}
    for hazard in found:
        lines = (program.steps[step].line for step in hazard.steps)
        alike.setdefault((hazard.kind, hazard.flag, *lines), []).append(hazard)
    return (group[0]._replace(times=len(group)) for group in alike.values())


def _deadlocks(program: Program, ordered: StepOrder) -> Iterator[Hazard]:
    """One for each cause: pipes that merely queue behind a stopped one are not listed."""
    causes: dict[frozenset[int], Hazard] = {}
    for step in sorted(ordered.stalled.values()):
        chain: dict[int, FlagLink | None] = {}
        while step not in chain:
            chain[step], step = _blocker(program, ordered, step)
        loop = list(chain.values())[list(chain).index(step) :]
        waits = {link.waiter: link for link in loop if link and link.waiter is not None}
        sentences = [_stuck(program, waiter, link) for waiter, link in waits.items()]
        first = next(iter(waits.values()))
        if first.setter is not None:
            sentences.append("So none of them can go first.")
        message = " ".join([*sentences, "The kernel hangs until it times out."])
        causes.setdefault(
            frozenset(waits), Hazard("deadlock", tuple(waits), message, flag=first.flag)
        )
    yield from causes.values()


def _stuck(program: Program, waiter: int, link: FlagLink) -> str:
    step, flag = step_name(program, waiter), link.flag
    if link.setter is None:
        return f"{step} waits for {flag}, which nothing is left to set."
    return f"{step} waits for {flag}, which is next set by {step_name(program, link.setter)}."


def _blocker(program: Program, ordered: StepOrder, step: int) -> tuple[FlagLink | None, int]:
    """The wait that stops a stalled step, if it is one, and the stalled step behind it."""
    earliest = min(ordered.stalled.values())
    gate = ordered.gates[step - 1] if step else None
    if gate is not None and gate not in ordered.running:
        return None, ordered.stalled[program.steps[gate].pipe]
    if program.steps[step].barrier == "all" and earliest < step:
        return None, earliest
    link = next(link for link in ordered.awaited[step] if link.setter not in ordered.running)
    return link, step if link.setter is None else ordered.stalled[program.steps[link.setter].pipe]


def _flag_faults(program: Program, ordered: StepOrder) -> Iterator[Hazard]:
    raised: dict[Flag, int] = {}
    for kind, again, flag in syncs(program):
        setter = raised.pop(flag, None)
        if kind == "set":
            raised[flag] = again
        if kind == "set" and setter is not None and again in ordered.running:
            message = (
                f"{step_name(program, again)} sets {flag} with no wait since the set by "
                f"{step_name(program, setter)}. A flag is one bit, so a signal can be lost."
            )
            yield Hazard("double_set", (setter, again), message, flag=flag)
    for flag, setter, waiter in ordered.links:
        if waiter is None and setter is not None and setter in ordered.running:
            message = (
                f"{flag} is still raised at the end: no wait is left for the set by "
                f"{step_name(program, setter)}."
            )
            yield Hazard("unpaired_set", (setter,), message, flag=flag)
