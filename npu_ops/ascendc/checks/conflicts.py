"""Findings that concern two instructions: races, and the data cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npu_ops.analysis import races
from npu_ops.ascendc.checks import caches
from npu_ops.ascendc.checks.following import Contest, Follower
from npu_ops.ascendc.checks.record import OPERATIONS, RunRecord
from npu_ops.ascendc.machine import warming
from npu_ops.ascendc.machine.layout import BLOCK, MTE2, MTE3, S, V
from npu_ops.ascendc.machine.probing import Run
from npu_ops.core.boxes import round_up
from npu_ops.core.decisions import Finding
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import PIPES

_FOLLOWED = 1024  # contests in one run, spread evenly over each conflict
_MOST_RUNS = 4
# By the pipes of EnQue's flag. That of FreeTensor goes the other way.
_QUEUES = {
    (MTE2, V): "TQue<VECIN>",
    (V, MTE3): "TQue<VECOUT>",
    (MTE2, MTE3): "TQueBind<VECIN, VECOUT>",
}


class _Conflict(NamedTuple):
    finding: Finding
    contests: list[Contest]


def _pair(
    record: RunRecord, keys: list[str], first: int, second: int, count: int, **values: object
) -> Finding:
    """About two instructions, at the line of the second."""
    a, b = record.trace.instructions[[first, second]]
    site, other, core, other_core = (int(n) for n in (b["site"], a["site"], b["core"], a["core"]))
    values |= {"other": record.line(other, site), "earlier_core": other_core, "later_core": core}
    values |= {"earlier": OPERATIONS[a["operation"]].name, "later": OPERATIONS[b["operation"]].name}
    place = {"count": count, "core": core, "instruction": second}
    place |= {"other_instruction": first, "other_core": other_core}
    return record.finding(keys, values, site, other, **place)


def _overrun(record: RunRecord, race: races.Race) -> Finding | None:
    """Bytes that two buffers contest because one access has left its own."""
    a, b = record.trace.accesses[[race.first, race.second]]
    for own, stray in ((a, b), (b, a)):
        buffer, neighbour = (record.trace.buffers[each["buffer"]] for each in (stray, own))
        if buffer != neighbour and race.start >= round_up(buffer.start + buffer.size, BLOCK):
            pair = int(own["instruction"]), int(stray["instruction"]), race.count
            finding = _pair(record, ["overrun_race"], *pair, buffer=buffer.name, size=buffer.size)
            return finding._replace(place={**finding.place, "order": int(a["instruction"])})
    return None


def _remedy(race: races.Race, source: int, target: int, in_ub: bool) -> list[str]:
    """The messages that say how to order two calls of one core."""
    if source == target == MTE3:
        return ["two_stores"]
    if source == target:
        return ["one_pipe", *(["vector_overwrite"] if source == V and race.kind != "RAW" else [])]
    if in_ub and (source, target) in _QUEUES:
        return ["two_pipes", "as_when_queued"]
    return ["two_pipes", *(["as_when_freed"] if in_ub and (target, source) in _QUEUES else [])]


def _race(record: RunRecord, race: races.Race) -> Finding:
    a, b = record.trace.accesses[[race.first, race.second]]
    first, second = int(a["instruction"]), int(b["instruction"])
    source, target = record.trace.instructions[[first, second]]["pipe"].tolist()
    in_ub = record.trace.buffers[b["buffer"]].memory == "UB"
    if in_ub and (overrun := _overrun(record, race)):
        return overrun
    if race.between_cores:
        keys = [f"core_race_{race.kind}"]
    elif record.machine.reserved_ub in (a["buffer"], b["buffer"]):
        keys = ["reserved_race"]
    else:
        keys = [f"race_{race.kind}", *_remedy(race, source, target, in_ub)]
    values = {
        "source": PIPES[source],
        "target": PIPES[target],
        "queue": _QUEUES.get((source, target)) or _QUEUES.get((target, source)),
        "size": race.stop - race.start,
        "start": record.element(b["buffer"], race.start - record.trace.buffers[b["buffer"]].start),
    }
    return _pair(record, keys, first, second, race.count, **values)


def _races(record: RunRecord) -> Iterator[_Conflict]:
    trace, auto_sync = record.trace, record.machine.auto_sync
    found = races.races(trace, auto_sync)
    if not found:
        return
    rows, each = races.contested(trace, auto_sync), max(_FOLLOWED // len(found), 16)
    for number, race in enumerate(found):
        own = rows[rows[:, 4] == number]
        own = own[np.unique(np.linspace(0, len(own) - 1, each).astype(int))]
        first, second = (trace.accesses["instruction"][own[:, side]].tolist() for side in (0, 1))
        sides = {"RAW": (second, first), "WAR": (first, second), "WAW": ([-1] * len(own), second)}
        in_gm = trace.buffers[trace.accesses[race.second]["buffer"]].memory == "GM"
        contests = [
            Contest(0, reader, writer, in_gm, start, stop, race.between_cores)
            for reader, writer, (start, stop) in zip(
                *sides[race.kind], own[:, 2:4].tolist(), strict=True
            )
        ]
        yield _Conflict(_race(record, race), contests)


def _clash(record: RunRecord, clash: caches.Clash) -> _Conflict:
    trace = record.trace
    buffer = next(
        row
        for row, b in enumerate(trace.buffers)
        if b.memory == "GM"
        and clash.start < b.start + b.size
        and b.start < clash.stop + caches.LINE
    )
    start = record.element(buffer, clash.start - trace.buffers[buffer].start)
    key = "cache_stale" if clash.stale else "cache_line"
    finding = _pair(record, [key], clash.first, clash.second, clash.count, start=start)
    if not clash.stale or trace.instructions[clash.second]["pipe"] == S:
        return _Conflict(finding, [])
    return _Conflict(finding, [Contest(0, clash.second, -1, True, clash.start, clash.stop, False)])


def findings(record: RunRecord, run: Run) -> list[Finding]:
    """A run that ended early has its error, and leaves no results to judge a race by."""
    if record.machine.ended_early:
        return []
    warming.wait_for("analyses")
    clashes = caches.clashes(record.trace, bool(record.machine.state["scalar_gm"]))
    conflicts = [*_races(record), *(_clash(record, clash) for clash in clashes)]
    conflicts.sort(key=lambda each: (each.finding.severity != "error", each.finding.instruction))
    sure = [each.finding for each in conflicts if not each.contests]
    doubtful = {number: each for number, each in enumerate(conflicts) if each.contests}
    polled = bool(record.machine.state["polled"])
    for _ in range(_MOST_RUNS):
        if polled:
            doubtful = {n: each for n, each in doubtful.items() if each.finding.id == "race"}
        if not doubtful:
            break
        follower = Follower(
            record, (c._replace(number=n) for n, each in doubtful.items() for c in each.contests)
        )
        try:
            again = run(follower)
        except CaseError:  # a raced value was read as 0, and sent the kernel past a limit
            again = record.machine
        if again.state["polled"] and not polled:
            polled = True
            continue
        used = follower.used()
        sure += [doubtful[number].finding for number in used & follower.changing]
        if used <= follower.changing:  # else a harmless conflict's tag may have hidden another's
            break
        doubtful = {n: each for n, each in doubtful.items() if n not in used}
    if not polled:
        return sure
    note = record.finding(["polled"], {}, 0, instruction=0, core=0)
    return [*(each for each in sure if each.id not in ("cache_line", "cache_stale")), note]
