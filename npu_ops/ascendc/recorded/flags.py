"""Sets, waits and barriers, which a trace lists as instructions, put onto the steps beside them."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from npu_ops.core.steps import AUTOMATIC, NO_WORK, Access, Flag, Pipe, Step
from npu_ops.core.trace import Role

Clock = dict[Pipe, int]


class Event(NamedTuple):
    """One instruction of a window."""

    role: Role
    step: Step  # bare of accesses and flags
    launch: int = 0
    accesses: tuple[tuple[int, Access], ...] = ()  # each with its row of the trace's buffers
    buffer: int = -1  # the row that a queue's call is about
    flag: Flag | None = None
    pair: object = None  # what a set and its wait share; None if the kernel has only one of them


def steps_of(events: Sequence[Event], synced: Container[str]) -> tuple[Step, ...]:
    """A flag with an end outside the events is left out. The compiler syncs S on `synced`."""
    waited = {event.pair for event in events if event.role == Role.WAIT}
    builder, launch, raised = _Builder(), events[0].launch, set[object]()
    for earlier, event in pairwise([events[0], *events]):
        if event.step.repeats != earlier.step.repeats:  # a folded round keeps its own waits
            builder.flush_all()
        if event.launch > launch:
            builder.drain()
            launch = event.launch
        alone = event.pair is None
        if event.role == Role.WORK:
            builder.work(event.step._replace(accesses=tuple(a for _, a in event.accesses)), synced)
        elif event.role == Role.BARRIER:
            builder.barriers.add(event.step.pipe)
        elif event.role in (Role.BARRIER_ALL, Role.SYNC_CORES):
            builder.drain()
        elif event.role == Role.SET and event.flag and (alone or event.pair in waited):
            if builder.set(event.flag, event.step, needed=alone):
                raised.add(event.pair)
        elif event.role == Role.WAIT and event.flag and (alone or event.pair in raised):
            builder.wait(event.flag, event.step)
    builder.flush_all()
    return tuple(builder.steps)


class _Builder:
    """A wait goes to its pipe's next step, and a set to its last one.

    Where that would change the order, the flag gets a step of its own, which does no work.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.waits: dict[Pipe, dict[Flag, Step]] = {}  # not yet on a step
        self.barriers: set[Pipe] = set()
        self.barrier_on_all = False
        self.last: dict[Pipe, int] = {}
        self.last_end: dict[Flag, int] = {}  # the step that last set it or waited for it
        self.uses: dict[tuple[str, int, bool], dict[Pipe, int]] = defaultdict(dict)
        # For a pipe, or a set that is up: each pipe's last step that is known to have ended.
        self.known: dict[Pipe, Clock] = defaultdict(dict)
        self.raised: dict[Flag, list[Clock]] = defaultdict(list)

    def work(self, step: Step, synced: Container[str]) -> None:
        uses = [(a.buffer, a.turn, a.mode != "read") for a in step.accesses if a.buffer in synced]
        for buffer, turn, writes in uses:
            for wrote in {True, not writes}:
                for pipe, earlier in self.uses[buffer, turn, wrote].items():
                    if (pipe == "S") != (step.pipe == "S") and (wrote or pipe != "S"):
                        self._sync(pipe, earlier, step)
        self._add(step)
        for use in uses:
            self.uses[use][step.pipe] = len(self.steps) - 1

    def _sync(self, source: Pipe, earlier: int, step: Step) -> None:
        if earlier > max(self.known[pipe].get(source, -1) for pipe in (step.pipe, "S")):
            flag, step = Flag(source, step.pipe, AUTOMATIC), step._replace(accesses=())
            self.set(flag, step, needed=True)
            self.wait(flag, step)

    def set(self, flag: Flag, step: Step, needed: bool) -> bool:
        """False where its pipe has done nothing yet, so that the flag orders nothing."""
        if flag in self.waits.get(flag.target, ()):
            self.flush(flag.target)
        self.flush(flag.source)
        if flag.source not in self.last and not needed:
            return False
        if self.last.get(flag.source, -1) <= self.last_end.get(flag, -1):
            self._add(step._replace(pipe=flag.source, label=f"set {flag}", work=NO_WORK))
        at = self.last_end[flag] = self.last[flag.source]
        self.raised[flag].append(self.known[flag.source] | {flag.source: at})
        self.steps[at] = self.steps[at]._replace(sets=(*self.steps[at].sets, flag))
        return True

    def wait(self, flag: Flag, step: Step) -> None:
        if flag in self.waits.get(flag.target, ()):
            self.flush(flag.target)
        self.waits.setdefault(flag.target, {})[flag] = step
        known = self.known[flag.target]
        for pipe, ended in self.raised[flag].pop(0).items() if self.raised[flag] else ():
            known[pipe] = max(known.get(pipe, -1), ended)

    def drain(self) -> None:
        """A barrier on all pipes."""
        self.barrier_on_all, self.known["S"] = True, dict(self.last)

    def flush_all(self) -> None:
        for pipe in list(self.waits):
            self.flush(pipe)

    def flush(self, pipe: Pipe) -> None:
        if waits := self.waits.get(pipe):
            label = f"wait {', '.join(map(str, waits))}"
            step = next(iter(waits.values()))
            self._add(step._replace(pipe=pipe, label=label, work=NO_WORK))

    def _add(self, step: Step) -> None:
        if step.pipe != "S":
            self.flush("S")
        waits, number = tuple(self.waits.pop(step.pipe, ())), len(self.steps)
        step = step._replace(waits=waits)
        if self.barrier_on_all:
            step, self.barrier_on_all = step._replace(barrier="all"), False
        elif step.pipe in self.barriers:
            step = step._replace(barrier="pipe")
        self.barriers.discard(step.pipe)
        self.last_end |= dict.fromkeys(waits, number)
        self.last[step.pipe] = number
        self.steps.append(step)


def rebuffered(events: Sequence[Event], queues: Mapping[int, str], slots: int) -> list[Event]:
    """As if every queue had `slots` buffers: an allocation waits for the free of that many ago.

    `queues` names the queue of each row of the trace's buffers that is in one.
    """

    def is_call(event: Event, name: str) -> bool:
        return event.step.label == name and event.buffer in queues

    calls = [e for e in events if is_call(e, "AllocTensor") or is_call(e, "FreeTensor")]
    pipes = {queues[event.buffer]: event.flag[:2] for event in calls if event.flag}
    freeing = {id(event) for event in calls}
    taken = {event.flag for event in events if id(event) not in freeing}
    flags: dict[tuple[str, int], Flag] = {}

    def with_flag(event: Event, role: Role, turn: int) -> Event:
        queue = queues[event.buffer]
        if queue not in pipes:
            return event._replace(role=Role.NOTE)
        if (queue, turn % slots) not in flags:
            free = (Flag(*pipes[queue], number) for number in count())
            flags[queue, turn % slots] = next(flag for flag in free if flag not in taken)
            taken.add(flags[queue, turn % slots])
        return event._replace(role=role, flag=flags[queue, turn % slots], pair=(queue, turn))

    # A tensor that was taken before the window gets a turn before those that are taken in it.
    turns: dict[int, int] = {}
    met: set[int] = set()
    next_turn: Counter[str] = Counter()
    for event in events:
        for row in (event.buffer, *(row for row, _ in event.accesses)):
            if row in queues and row not in met and event.step.label != "InitBuffer":
                met.add(row)
                if not is_call(event, "AllocTensor"):
                    turns[row] = next_turn[queues[row]]
                    next_turn[queues[row]] += 1

    changed = []
    for event in events:
        if is_call(event, "AllocTensor"):
            turns[event.buffer] = next_turn[queues[event.buffer]]
            next_turn[queues[event.buffer]] += 1
            event = with_flag(event, Role.WAIT, turns[event.buffer] - slots)
        elif is_call(event, "FreeTensor"):
            event = with_flag(event, Role.SET, turns.get(event.buffer, 0))
        moved = ((row, a._replace(turn=turns.get(row, a.turn))) for row, a in event.accesses)
        changed.append(event._replace(accesses=tuple(moved)))
    return changed
