"""A `Program` as a window onto a trace."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from npu_ops.analysis.races import races, written
from npu_ops.ascendc.recorded.buffers import BufferLayout, fitted, layout
from npu_ops.ascendc.recorded.flags import Event, rebuffered, steps_of
from npu_ops.ascendc.recorded.folding import Stretch, shown
from npu_ops.ascendc.recorded.iterations import Iterations
from npu_ops.ascendc.recorded.regions import element_runs, region_of
from npu_ops.core.arrays import Array
from npu_ops.core.case import Tensor
from npu_ops.core.decisions import Finding, Output
from npu_ops.core.recorder import Recorder
from npu_ops.core.steps import PIPES, Access, Allocation, Flag, Program, Site, Step, Work, lay_out
from npu_ops.core.trace import Mode, Role

ITERATION_STEPS = 120  # about how many an iteration shows before its loops are folded
_MODES: tuple[Literal["read", "write", "scratch"], ...] = ("read", "write", "write", "scratch")


class TraceWindows:
    def __init__(
        self,
        iterations: Iterations,
        tensors: Mapping[str, Tensor | Output],
        auto_sync: bool,
        findings: Sequence[Finding],
    ) -> None:
        self.iterations, self.trace, self.tensors = iterations, iterations.trace, tensors
        self.auto_sync, self.findings = auto_sync, findings
        self.buffers, self._written = fitted(self.trace), written(self.trace)
        self._buffers_of = lru_cache(maxsize=128)(self._find_buffers)
        self._events_of = lru_cache(maxsize=256)(self._find_events)
        self._usual = self._buffers_of(int(np.argmax(np.diff(iterations.first_tiles) > 0)))
        self.allocations = layout(self.buffers, (), self._usual, ()).allocations

    def record(self, recorder: Recorder) -> Program:
        """Where the recorder has other numbers of slots, the kernel as it would run with those."""
        core, window = recorder.core, recorder.window
        events = [event for iteration in window for event in self._events_of(core, iteration)]
        touched = {row for event in events for row, _ in event.accesses}
        placed = layout(self.buffers, touched, self._buffers_of(core) or self._usual, self.tensors)
        allocations = placed.allocations
        events = [self._named(event, placed) for event in events]
        wanted = {each.slots for each in recorder.buffers.values() if each.queue}
        if len(wanted) == 1 and wanted != {a.slots for a in self.allocations if a.queue}:
            others = {a.name for a in allocations if a.queue and {a.slots} != wanted}
            queues = {row: name for row, name in placed.names.items() if name in others}
            events, slots = rebuffered(events, queues, *wanted)
            allocations = lay_out(a._replace(slots=slots.get(a.name, a.slots)) for a in allocations)
        local = {each.name for each in allocations if each.memory != "GM"}
        steps = steps_of(events, local if self.auto_sync else set())
        held = _held(steps, allocations) if window.start else ()
        return Program(allocations, steps, held, self.auto_sync, self._harmless)

    @cached_property
    def _harmless(self) -> frozenset[frozenset[Site | None]]:
        """The races that no finding is about: the run showed that they change nothing."""
        trace = self.trace
        faulty = {(f.file, f.line) for f in self.findings if f.id in ("race", "ub_reserved")}

        def site(row: int) -> Site:
            return trace.sites[int(trace.instructions[trace.accesses[row]["instruction"]]["site"])]

        pairs = [(site(race.first), site(race.second)) for race in races(trace, self.auto_sync)]
        return frozenset(
            frozenset(pair) for pair in pairs if faulty.isdisjoint(each[:2] for each in pair)
        )

    def _find_buffers(self, core: int) -> list[int]:
        """The rows of the local buffers that a core sets up or touches."""
        mine = self.iterations.instructions(core)
        if not len(mine):
            return []
        trace, first_rows = self.trace, self.iterations.first_rows
        accesses = trace.accesses[first_rows[mine[0]] : first_rows[mine[-1] + 1]]
        ours = trace.instructions["core"][accesses["instruction"]] == core
        rows = np.concatenate([trace.instructions["buffer"][mine], accesses["buffer"][ours]])
        rows = np.flatnonzero(np.bincount(rows + 1)[1:])
        return list(rows[~trace.is_global[rows]].tolist())

    def _find_events(self, core: int, iteration: int) -> list[Event]:
        mine = self.iterations.instructions(core, iteration, iteration + 1)
        instructions, events = self.trace.instructions, []
        works = np.flatnonzero(instructions["role"][mine] == Role.WORK)
        sites = instructions["site"][mine[works]]
        edges = np.concatenate([[0], works[1:], [len(mine)]])  # a step, and the syncs after it
        reached = 0
        for start, stop, repeats in shown(sites, Stretch(0, len(works), 1), ITERATION_STEPS):
            if start > reached:
                # The flags that lead across the rounds left out are missing, so this stands in.
                events.append(Event(Role.BARRIER_ALL, Step("S", iteration, "")))
            events += self._events(mine[edges[start] : edges[stop]], iteration, repeats)
            reached = stop
        return events

    def _events(self, indices: Array, iteration: int, repeats: int) -> Iterator[Event]:
        trace, iterations = self.trace, self.iterations
        left_up = any(finding.id == "unpaired_set" for finding in self.findings)
        launches = np.searchsorted(iterations.launches, indices, "right").tolist()
        columns = indices.tolist(), trace.instructions[indices].tolist(), launches
        for index, row, launch in zip(*columns, strict=True):
            site, _, elements, buffer, operation, role, pipe, peer, event, width = row
            name, kind = trace.operations[operation]
            work = Work(kind, elements, width or 2)
            step = Step(PIPES[pipe], iteration, name, work=work, repeats=repeats)
            step = step._replace(site=trace.sites[site], instruction=index)
            found = Event(Role(role), step, launch, buffer=buffer)
            if role == Role.WORK:
                yield found._replace(accesses=self._accesses(index))
            elif role not in (Role.SET, Role.WAIT):
                yield found
            elif pipe == peer:
                yield found._replace(role=Role.BARRIER if role == Role.SET else Role.NOTE)
            else:
                partner = int(iterations.partners[index])
                ends = (pipe, peer) if role == Role.SET else (peer, pipe)
                # A run that stopped early leaves sets up that are no fault.
                alone = partner < 0 and (role == Role.WAIT or left_up)
                pair = None if alone else index if role == Role.SET else partner
                yield found._replace(flag=Flag(PIPES[ends[0]], PIPES[ends[1]], event), pair=pair)

    def _accesses(self, index: int) -> tuple[tuple[int, Access], ...]:
        """A copy's tensor and region go with its access to UB, as a built-in's do."""
        trace, first_rows = self.trace, self.iterations.first_rows
        rows = trace.accesses[first_rows[index] : first_rows[index + 1]]
        found, moved = [], dict[str, Any]()
        for start, stride, size, runs, _, number, mode in rows.tolist():
            buffer = self.buffers[number]
            if stride < 0:
                start, stride = start + (runs - 1) * stride, -stride
            if size <= 0 or runs <= 0:
                continue
            if buffer.memory == "GM":
                moved["useful"] = moved.get("useful", 0) + size * runs
            if stride <= size or runs == 1:
                size, runs, stride = size + (runs - 1) * stride, 1, 0
            if buffer.memory == "GM" and (tensor := self.tensors.get(buffer.name)) is not None:
                starts, stops, _ = element_runs(trace, rows, buffer.name, tensor)
                moved |= {"tensor": buffer.name, "region": region_of(tensor.shape, starts, stops)}
            elif buffer.memory != "GM" or self._written[number]:
                access = Access(_MODES[mode], "", size, buffer.slot, start - buffer.start)
                # Atomic stores are meant to meet, and a program has no word for them.
                if mode != Mode.ATOMIC:
                    found.append((number, access._replace(runs=runs, stride=stride)))
        return tuple((number, access._replace(**moved)) for number, access in found)

    @staticmethod
    def _named(event: Event, placed: BufferLayout) -> Event:
        named = [(row, each._replace(buffer=placed.names[row])) for row, each in event.accesses]
        return event._replace(accesses=tuple(named)) if named else event


def _held(steps: Sequence[Step], allocations: Sequence[Allocation]) -> tuple[Access, ...]:
    """What the steps read before any of them has written it."""
    slots = {each.name: each.slots for each in allocations}
    filled: dict[tuple[str, int], set[tuple[int, int]]] = {}
    held = []
    for step in steps:
        for access in sorted(step.accesses, key=lambda access: access.mode != "read"):
            spans = filled.setdefault((access.buffer, access.turn % slots[access.buffer]), set())
            known = any(start < access.end and access.offset < stop for start, stop in spans)
            if access.mode == "read" and not known:
                held.append(access._replace(mode="write", tensor=None, region=()))
            if access.mode != "read" or not known:
                spans.add((access.offset, access.end))
    return tuple(held)
