"""How full each buffer is: reserved by the kernel, live with data, and useful data."""

from dataclasses import dataclass
from typing import TypedDict

from npu_ops.core.steps import Access, Program


class Usage(TypedDict):
    memory: str
    reserved: int
    live: int
    useful: int


@dataclass
class LiveRange:
    """Data that one write put in a buffer, live from step `first` to step `last` inclusive."""

    access: Access
    first: int
    last: int
    writer: int  # the step; -1 for one before the window
    was_read: bool = False

    @property
    def useful(self) -> int:
        access = self.access
        if access.useful is not None:
            return min(access.useful, access.nbytes)
        return 0 if access.mode == "scratch" else access.nbytes


def live_ranges(program: Program) -> list[LiveRange]:
    """Data that the window neither reads nor overwrites waits for a later tile, so stays live."""
    every: list[LiveRange] = []
    present: dict[tuple[str, int], list[LiveRange]] = {}
    timeline = enumerate((program.held, *(step.accesses for step in program.steps)), start=-1)
    for number, accesses in timeline:
        for access in sorted(accesses, key=lambda access: access.mode != "read"):
            slot = present.setdefault((access.buffer, program.slot(access)), [])
            for life in [life for life in slot if _overlap(life.access, access)]:
                if access.mode == "read":
                    life.last, life.was_read = number, True
                else:
                    life.last = min(life.last, number - 1)
                    slot.remove(life)
                    slot += (rests := _rests(life, access))
                    every += rests
            if access.mode != "read":
                slot.append(
                    LiveRange(access, number, number, number, was_read=access.mode == "scratch")
                )
                every.append(slot[-1])
    for slot in present.values():
        for life in slot:
            if not life.was_read:
                life.last = len(program.steps) - 1
    return [life for life in every if life.first <= life.last]


def _rests(life: LiveRange, write: Access) -> list[LiveRange]:
    """What a write leaves of earlier data. It lives on only if it is read."""
    old = life.access
    spans = [(old.offset, write.offset), (write.end, old.end)] if old.runs == 1 else []
    useful_end = old.offset + life.useful
    rests = [
        old._replace(offset=start, size=stop - start, useful=max(useful_end - start, 0))
        for start, stop in spans
        if start < stop
    ]
    return [LiveRange(rest, life.last + 1, life.last, life.writer, was_read=True) for rest in rests]


def _overlap(a: Access, b: Access) -> bool:
    return a.offset < b.end and b.offset < a.end


def by_step(program: Program) -> list[dict[str, Usage]]:
    """Every buffer's usage during each step."""
    table = [
        {
            buffer.name: Usage(memory=buffer.memory, reserved=buffer.reserved, live=0, useful=0)
            for buffer in program.allocations
        }
        for _ in program.steps
    ]
    for life in live_ranges(program):
        for row in table[max(life.first, 0) : life.last + 1]:
            row[life.access.buffer]["live"] += life.access.nbytes
            row[life.access.buffer]["useful"] += life.useful
    return table


def by_iteration(program: Program) -> dict[int, list[dict[str, Usage]]]:
    """The rows of `by_step`, grouped. The window's last iteration may miss data kept for later."""
    groups: dict[int, list[dict[str, Usage]]] = {}
    for step, row in zip(program.steps, by_step(program), strict=True):
        groups.setdefault(step.iteration, []).append(row)
    return groups


def buffer_peaks(rows: list[dict[str, Usage]]) -> dict[str, Usage]:
    """Each buffer's highest live and useful bytes over some steps."""
    return {name: _peak([row[name] for row in rows]) for name in (rows[0] if rows else ())}


def memory_peaks(rows: list[dict[str, Usage]]) -> dict[str, Usage]:
    """Each memory's highest totals over some steps; buffers that peak apart do not add up."""
    totals = []
    for row in rows:
        total: dict[str, Usage] = {}
        for usage in row.values():
            memory = usage["memory"]
            into = total.setdefault(memory, Usage(memory=memory, reserved=0, live=0, useful=0))
            into["reserved"] += usage["reserved"]
            into["live"] += usage["live"]
            into["useful"] += usage["useful"]
        totals.append(total)
    return buffer_peaks(totals)


def _peak(usages: list[Usage]) -> Usage:
    return Usage(
        memory=usages[0]["memory"],
        reserved=usages[0]["reserved"],
        live=max(usage["live"] for usage in usages),
        useful=max(usage["useful"] for usage in usages),
    )
