"""A further run that follows contested bytes, to see whether a conflict can change a result.

It cannot if the write stores what was there already, or if the lanes are never used.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npu_ops.ascendc.checks.record import RunRecord, grade_of, sightings_of
from npu_ops.ascendc.machine import Machine
from npu_ops.ascendc.machine.faults import GRADE_SHIFT, ROW_MASK, FaultKind, Grade
from npu_ops.ascendc.machine.probing import NEVER, put_tags, tags_at
from npu_ops.core.trace import Mode

_USES = (FaultKind.OUTPUT_USE, FaultKind.SCALAR_USE, FaultKind.ADDRESS_USE)


class Contest(NamedTuple):
    """Bytes on which two instructions conflict."""

    number: int  # of the conflict; the lowest wins where their tags meet
    reader: int  # -1 between two writes
    writer: int  # the later of two; -1 if it is known to matter
    in_gm: bool
    start: int
    stop: int
    between_cores: bool


class Follower:
    def __init__(self, record: RunRecord, contests: Iterable[Contest]) -> None:
        self._record, self._contests = record, list(contests)
        self._due: dict[int, list[tuple[Contest, bool]]] = defaultdict(list)
        for contest in self._contests:
            for instruction, reads in ((contest.reader, True), (contest.writer, False)):
                if instruction >= 0:
                    self._due[record.trace.call_around(instruction).start].append((contest, reads))
        self._stops = sorted(self._due, reverse=True)
        self._afterwards: list[Callable[[], None]] = []
        self._tags: dict[int, int] = {}
        self.changing = {contest.number for contest in self._contests if contest.writer < 0}

    def begin(self, machine: Machine) -> None:
        self._machine = machine
        kinds = {contest.number: contest.between_cores for contest in self._contests}
        for number in sorted(kinds, reverse=True):
            row = machine.sight(FaultKind.RACE, number, kinds[number], other=number)
            self._tags[number] = Grade.RACED << GRADE_SHIFT | row

    def visit(self, machine: Machine, leaving: bool) -> int:
        now = int(machine.state["instruction_count"])
        while self._afterwards:
            self._afterwards.pop()()
        while self._stops and self._stops[-1] < now:
            self._stops.pop()
        if self._stops and self._stops[-1] == now and not leaving:
            for contest, reads in sorted(self._due[self._stops.pop()], key=lambda due: due[1]):
                (self._before_read if reads else self._before_write)(contest)
            return now + 1
        return self._stops[-1] if self._stops else NEVER

    def _before_read(self, contest: Contest) -> None:
        machine, place = self._machine, (contest.in_gm, contest.start)
        tags = tags_at(machine, *place, contest.stop - contest.start)
        put_tags(machine, *place, np.maximum(tags, self._tags[contest.number]))
        if not self._overwrites(contest):
            self._afterwards.append(lambda: put_tags(machine, *place, tags))

    def _overwrites(self, contest: Contest) -> bool:
        trace = self._record.trace
        accesses = trace.accesses_of(trace.call_around(contest.reader))
        return not contest.in_gm and any(
            mode != Mode.READ
            and trace.buffers[buffer].memory == "UB"
            and start < contest.stop
            and contest.start < start + (count - 1) * stride + size
            for start, stride, size, count, _, buffer, mode in accesses.tolist()
        )

    def _before_write(self, contest: Contest) -> None:
        machine, place = self._machine, (contest.in_gm, contest.start)
        now: NDArray[np.uint8] = (machine.memory if contest.in_gm else machine.ub)[
            contest.start : contest.stop
        ]
        before, tags = now.copy(), tags_at(machine, *place, len(now))

        def compare() -> None:
            changed = now != before
            if changed.any():
                self.changing.add(contest.number)
            if contest.reader < 0:  # an earlier conflict on these bytes stands as well
                earlier = np.where(tags >> GRADE_SHIFT == Grade.RACED, tags, 0)
                marks = np.maximum(earlier, changed * np.uint16(self._tags[contest.number]))
                put_tags(machine, *place, np.maximum(tags_at(machine, *place, len(now)), marks))

        self._afterwards.insert(0, compare)

    def used(self) -> set[int]:
        """The conflicts whose bytes reached a result, an address or the kernel's own code."""
        seen = sightings_of(self._machine)
        tags = (each.a for each in seen if each.fault in _USES and each.count)
        return {seen[seen[tag & ROW_MASK].root].a for tag in tags if grade_of(tag) == Grade.RACED}
