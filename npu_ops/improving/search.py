"""A descent through the settings that an operator offers, by estimated time. It knows no operator.

Its effort is counted in steps and not by the clock, so a case gets the same answer anywhere.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from npu_ops.analysis.timeline import Estimate, cores_worth_starting, estimate
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.plan import Plan
from npu_ops.core.steps import reserved_bytes
from npu_ops.core.tiling import Tiling
from npu_ops.core.tuning import Setting
from npu_ops.ops import operator
from npu_ops.planning import checked, unchecked

EFFORT = 15_000  # under a second
LEAST_STEP = 1.01  # a field that gains less is not worth setting


@dataclass(frozen=True, eq=False)
class Candidate:
    plan: Plan[Any]  # not yet checked
    tiling: Tiling
    estimate: Estimate

    @property
    def time_us(self) -> float:
        return self.estimate.task_us

    @property
    def needs(self) -> tuple[int, int, int]:
        """Fields to set, cores, and bytes of buffers."""
        fields = len(self.plan.case.tiling or {})
        return fields, self.tiling.working_cores, sum(self.estimate.reserved.values())

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return checked(self.plan.case).findings

    @property
    def sound(self) -> bool:
        """It has notes at most."""
        return all(each.severity == "note" for each in self.findings)


def timed(plan: Plan[Any]) -> Candidate | None:
    with suppress(CaseError):
        guess = estimate(plan)
        assert plan.tiling
        return Candidate(plan, plan.tiling, guess)
    return None


@dataclass
class TilingSearch:
    effort: int = EFFORT  # that is left
    tried: int = 0
    found: list[Candidate] = field(default_factory=list)
    _asked: set[str] = field(default_factory=set)
    _seen: set[str] = field(default_factory=set)

    def descend(self, start: Candidate) -> None:
        """Vary one thing at a time and keep its best setting, until a whole round gains nothing."""
        self._seen.add(repr(start.tiling.data))
        tunable, best, before = operator(start.plan.case.op).tunable, start, None
        assert tunable
        while best is not before:
            before, settings = best, tunable(best.plan)
            for name in list(settings):
                if (better := self._best_of(best, settings.get(name, ()))) is not best:
                    best, settings = better, tunable(better.plan)

    def _best_of(self, now: Candidate, settings: Sequence[Setting]) -> Candidate:
        for other in sorted(self._timed(now, settings), key=lambda each: each.time_us):
            # A start with a fault may only look fast, so any sound tiling is a step forward.
            if self.effort <= 0 or (other.time_us * LEAST_STEP > now.time_us and now.sound):
                break
            self.effort -= _planning_effort(other.tiling) + other.estimate.steps // 2
            if other.sound:
                return other
        return now

    def _timed(self, now: Candidate, settings: Sequence[Setting]) -> Iterator[Candidate]:
        for setting in settings:
            if self.effort > 0 and (plan := self._planned(now, setting)) and (other := timed(plan)):
                self.effort -= other.estimate.steps
                self.found.append(other)
                yield other

    def _planned(self, now: Candidate, setting: Setting) -> Plan[Any] | None:
        """The plan of a new tiling, unless arithmetic alone rules it out."""
        case = now.plan.case
        fields: Mapping[str, Any] = {**(case.tiling or {}), **setting}
        fields = {name: value for name, value in fields.items() if value is not None}
        if repr(fields) in self._asked:
            return None
        self._asked.add(repr(fields))
        self.effort -= _planning_effort(now.tiling)
        try:
            plan = unchecked(case.replace(tiling=fields or None))
        except CaseError:
            return None
        if not (tiling := plan.tiling) or repr(tiling.data) in self._seen:
            return None
        self._seen.add(repr(tiling.data))
        self.tried += 1
        # Our launch time does not price cores beyond these, so they would seem to come free.
        most_cores = min(max(cores_worth_starting(plan), now.tiling.tiles.cores), tiling.chip_cores)
        fits = all(
            size <= (case.soc.capacity(memory) or size)
            for memory, size in reserved_bytes(tiling.allocations).items()
        )
        sound = all(each.severity == "note" for each in plan.findings)
        return plan if sound and fits and tiling.tiles.cores <= most_cores else None


def _planning_effort(tiling: Tiling) -> int:
    return 5 + len(tiling.data) // 2 + tiling.tiles.cores // 8
