"""Findings that concern two instructions: races, and the data cache."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from npu_ops.analysis import races
from npu_ops.ascendc.checks import caches
from npu_ops.ascendc.checks.following import Contest, Follower
from npu_ops.ascendc.checks.record import RunRecord
from npu_ops.ascendc.machine import Machine, Probe
from npu_ops.ascendc.machine.layout import BLOCK, MTE2, MTE3, S, V
from npu_ops.core.boxes import round_up
from npu_ops.core.decisions import Finding, Severity
from npu_ops.core.errors import CaseError
from npu_ops.core.steps import PIPES
from npu_ops.core.trace import Mode

_FOLLOWED = 1024  # contests in one run, spread evenly over each conflict
_MOST_RUNS = 4
_POLLED = (
    "The cores wait for each other by polling global memory. We cannot follow that order, so "
    "races between cores were not checked."
)
_QUEUES = {
    (MTE2, V): "a VECIN queue's EnQue and DeQue",
    (V, MTE3): "a VECOUT queue's EnQue and DeQue",
    (MTE2, MTE3): "the EnQue and DeQue of a TQueBind<VECIN, VECOUT>",
    (V, MTE2): "a VECIN queue's FreeTensor and AllocTensor",
    (MTE3, V): "a VECOUT queue's FreeTensor and AllocTensor",
    (MTE3, MTE2): "the FreeTensor and AllocTensor of a TQueBind<VECIN, VECOUT>",
}


class _Conflict(NamedTuple):
    finding: Finding
    contests: list[Contest]


def _pair(
    record: RunRecord,
    id: str,
    severity: Severity,
    text: str,
    first: int,
    second: int,
    count: int,
    **figures: object,
) -> Finding:
    a, b = record.trace.instructions[[first, second]]
    site, other = int(b["site"]), int(a["site"])
    message = text.format(
        earlier=record.call(first),
        later=record.call(second),
        other=record.line(other, site),
        earlier_core=a["core"],
        later_core=b["core"],
        **figures,
    )
    place = {"count": count, "core": int(b["core"]), "instruction": second}
    return record.finding(
        id,
        severity,
        message,
        site,
        other,
        other_instruction=first,
        other_core=int(a["core"]),
        **place,
    )


def _overrun(record: RunRecord, race: races.Race) -> Finding | None:
    """Bytes that two buffers contest because one access has left its own."""
    a, b = record.trace.accesses[[race.first, race.second]]
    for own, stray in ((a, b), (b, a)):
        buffer, neighbour = (record.trace.buffers[each["buffer"]] for each in (stray, own))
        if buffer != neighbour and race.start >= round_up(buffer.start + buffer.size, BLOCK):
            text = (
                "{later} goes past the end of {name}, which has {size:,} bytes, into bytes that "
                "{earlier} {other} can be using at the same time. Give {name} more bytes in "
                "InitBuffer, or shorten the access."
            )
            pair = int(own["instruction"]), int(stray["instruction"]), race.count
            finding = _pair(
                record, "ub_overrun", "error", text, *pair, name=buffer.name, size=buffer.size
            )
            return finding._replace(place={**finding.place, "order": int(a["instruction"])})
    return None


def _race(record: RunRecord, race: races.Race) -> Finding:
    trace = record.trace
    a, b = trace.accesses[[race.first, race.second]]
    instructions = int(a["instruction"]), int(b["instruction"])
    source, target = trace.instructions[list(instructions)]["pipe"].tolist()
    buffer = trace.buffers[b["buffer"]]
    figures = {
        "did": "reads" if a["mode"] == Mode.READ else "writes",
        "does": "reads" if b["mode"] == Mode.READ else "writes",
        "name": buffer.name,
        "source": PIPES[source],
        "target": PIPES[target],
        "queue": _QUEUES.get((source, target)),
        "size": race.stop - race.start,
        "bytes": record.element(b["buffer"], race.start - buffer.start)
        if buffer.memory == "GM"
        else f"byte {race.start - buffer.start:,} of {buffer.name}",
    }
    if buffer.memory == "UB" and (overrun := _overrun(record, race)):
        return overrun
    id, severity = "race", "error"
    if race.between_cores:
        id = "core_race"
        text = (
            "{later} on core {later_core} {does} {size:,} bytes from {bytes} that {earlier} "
            "{other} {did} on core {earlier_core}, and nothing orders the two cores. "
        ) + (
            "Give each core its own range and store no more than that (DataCopyPad stores any "
            "length), or add the values with SetAtomicAdd."
            if race.kind == "WAW"
            else "Put a SyncAll between the two, or keep each core to its own range."
        )
    elif record.machine.reserved_ub in (a["buffer"], b["buffer"]):
        id = "ub_reserved"
        text = (
            "{later} and {earlier} {other} can use the same bytes at once: one takes them as "
            "library scratch, and the other as a buffer. Keep the buffers below 184 KiB."
        )
    else:
        text = (
            "{later} {does} {size:,} bytes from {bytes} on {target} without waiting for {earlier} "
            "{other}, which {did} them on {source}. "
        )
        if source == target == MTE3:
            text += (
                "Check that each tile is stored at its own offset. If both stores are meant, put "
                "PipeBarrier<PIPE_MTE3>() between them."
            )
        elif source == target:
            text += "A pipe's steps can overlap: put PipeBarrier<PIPE_{source}>() between them."
        elif figures["queue"] and buffer.memory == "UB":
            text += "Put SetFlag and WaitFlag of {source}_{target} between them, as {queue} do."
        else:
            text += "Put SetFlag and WaitFlag of {source}_{target} between them."
        severity = "warning" if source == target == V and race.kind != "RAW" else "error"
    return _pair(record, id, severity, text, *instructions, race.count, **figures)  # type: ignore[arg-type]


def _races(record: RunRecord) -> Iterator[_Conflict]:
    trace, auto_sync = record.trace, record.machine.auto_sync
    found = races.races(trace, auto_sync)
    rows = races.contested(trace, auto_sync) if found else None
    for number, race in enumerate(found):
        assert rows is not None
        own = rows[rows[:, 4] == number]
        own = own[
            np.unique(np.linspace(0, len(own) - 1, max(_FOLLOWED // len(found), 16)).astype(int))
        ]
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
    place = record.element(buffer, clash.start - trace.buffers[buffer].start)
    pair = clash.first, clash.second, clash.count
    if not clash.stale:
        text = (
            "{later} on core {later_core} writes {place}, in the same 64-byte cache line as "
            "{earlier} {other} on core {earlier_core}. A scalar store writes the whole line "
            "back, so one can undo the other. Give each core whole lines, or build the values in "
            "UB and store them with DataCopyPad."
        )
        return _Conflict(_pair(record, "cache_line", "error", text, *pair, place=place), [])
    text = (
        "{later} on core {later_core} can miss what {earlier} {other} on core {earlier_core} "
        "wrote to {place}, since scalar reads and writes go through a cache. Call "
        "DataCacheCleanAndInvalid after a scalar write, and before reading a line again."
    )
    finding = _pair(record, "cache_stale", "error", text, *pair, place=place)
    if trace.instructions[clash.second]["pipe"] == S:
        return _Conflict(finding, [])
    return _Conflict(finding, [Contest(0, clash.second, -1, True, clash.start, clash.stop, False)])


def findings(record: RunRecord, run: Callable[[Probe | None], Machine]) -> list[Finding]:
    """A run that ended early has its error, and leaves no results to judge a race by."""
    if record.ended_early:
        return []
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
    note = record.finding("core_race", "note", _POLLED, 0, instruction=0, core=0)
    return [*(each for each in sure if not each.id.startswith("cache_")), note]
