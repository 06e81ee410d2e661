"""Sets, waits and barriers, which a trace lists as instructions, put onto the steps beside them."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import count, pairwise
from typing import NamedTuple

from npu_ops.core.steps import AUTOMATIC, NO_WORK, Access, Flag, Pipe, Step
from npu_ops.core.trace import Role

Clock = dict[Pipe, int]
_CALLS = _ALLOCATE, _FREE = "AllocTensor", "FreeTensor"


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


def rebuffered(
    events: Sequence[Event], queues: Mapping[int, str], wanted: int
) -> tuple[list[Event], dict[str, int]]:
    """As if the queues had `wanted` slots: an allocation waits for the free of that many ago.

    `queues` names the queue of each row of the trace's buffers that is in one. A queue whose kernel
    holds more tensors at once would hang, so it gets that many. The slots are returned by queue.
    """
    calls = {n: e for n, e in enumerate(events) if e.step.label in _CALLS and e.buffer in queues}
    pipes = {queues[event.buffer]: event.flag[:2] for event in calls.values() if event.flag}
    taken = {event.flag for number, event in enumerate(events) if number not in calls}
    turns, at_once = _turns(events, queues)
    slots = {queue: max(wanted, at_once[queue]) for queue in queues.values()}
    flags = {}
    for queue, (source, target) in pipes.items():
        for slot in range(slots[queue]):
            ids = (Flag(source, target, number) for number in count())
            flags[queue, slot] = next(flag for flag in ids if flag not in taken)
            taken.add(flags[queue, slot])

    changed = []
    for number, (event, now) in enumerate(zip(events, turns, strict=True)):
        if number in calls:
            queue, frees = queues[event.buffer], event.step.label == _FREE
            turn = now[event.buffer] - (0 if frees else slots[queue])
            flag, role = flags.get((queue, turn % slots[queue])), Role.SET if frees else Role.WAIT
            event = event._replace(role=role, flag=flag, pair=(queue, turn))
        moved = ((row, a._replace(turn=now.get(row, a.turn))) for row, a in event.accesses)
        changed.append(event._replace(accesses=tuple(moved)))
    return changed, slots


def _turns(
    events: Sequence[Event], queues: Mapping[int, str]
) -> tuple[list[dict[int, int]], Counter[str]]:
    """At each event, which of its queue's tensors each row holds; and the most held at once."""
    first_calls: dict[int, str] = {}
    for event in events:
        for row in (event.buffer, *(row for row, _ in event.accesses)):
            if row in queues and (event.accesses or event.step.label in _CALLS):
                first_calls.setdefault(row, event.step.label)
    now: dict[int, int] = {}
    turns, held, taken, at_once = [], set[int](), Counter[str](), Counter[str]()

    def take(row: int) -> dict[int, int]:
        queue, fresh = queues[row], now | {row: taken[queues[row]]}
        taken[queue] += 1
        held.add(row)
        oldest = min(fresh[other] for other in held if queues[other] == queue)
        at_once[queue] = max(at_once[queue], taken[queue] - oldest)
        return fresh

    for row in (row for row, call in first_calls.items() if call != _ALLOCATE):
        now = take(row)  # before the window
    for event in events:
        if event.buffer in queues and event.step.label == _ALLOCATE:
            now = take(event.buffer)
        elif event.step.label == _FREE:
            held.discard(event.buffer)
        turns.append(now)
    return turns, at_once
