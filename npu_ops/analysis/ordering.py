"""Which steps of a program wait for which, and so which of them ever run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import zip_longest
from typing import Literal, NamedTuple

from npu_ops.core.steps import Flag, Pipe, Program


class Sync(NamedTuple):
    """One instruction: a set after a step, or a wait before it."""

    kind: Literal["set", "wait"]
    step: int
    flag: Flag


class FlagLink(NamedTuple):
    """The k-th set of a flag with its k-th wait. None stands for a missing end."""

    flag: Flag
    setter: int | None
    waiter: int | None


def syncs(program: Program) -> list[Sync]:
    """Every set and wait, in program order."""
    found = []
    for number, step in enumerate(program.steps):
        found += [Sync("wait", number, flag) for flag in step.waits]
        found += [Sync("set", number, flag) for flag in step.sets]
    return found


def switch_off(program: Program, off: Iterable[Sync]) -> Program:
    """The program without these instructions."""
    gone = set(off)
    steps = tuple(
        step._replace(
            waits=tuple(flag for flag in step.waits if ("wait", number, flag) not in gone),
            sets=tuple(flag for flag in step.sets if ("set", number, flag) not in gone),
        )
        for number, step in enumerate(program.steps)
    )
    return replace(program, steps=steps)


def links(program: Program) -> list[FlagLink]:
    """Sets paired with waits; each flag's links are together and in order."""
    ends: dict[Flag, dict[str, list[int]]] = defaultdict(lambda: {"set": [], "wait": []})
    for number, step in enumerate(program.steps):
        for flag in step.waits:
            ends[flag]["wait"].append(number)
        for flag in step.sets:
            ends[flag]["set"].append(number)
    return [
        FlagLink(flag, setter, waiter)
        for flag, steps in ends.items()
        for setter, waiter in zip_longest(steps["set"], steps["wait"])
    ]


@dataclass(frozen=True)
class StepOrder:
    links: tuple[FlagLink, ...]
    awaited: Mapping[int, list[FlagLink]]  # by waiting step
    # For each step, the last up to it that holds back every pipe: a barrier on all, or a wait on S.
    gates: tuple[int | None, ...]
    running: Mapping[int, None]  # the steps that run, as near to program order as their waits allow
    stalled: Mapping[Pipe, int]  # in a deadlock, the step that each stopped pipe never starts


def order(program: Program) -> StepOrder:
    """Run the program with no times."""
    steps, paired = program.steps, links(program)
    awaited: dict[int, list[FlagLink]] = {number: [] for number in range(len(steps))}
    for link in paired:
        if link.waiter is not None:
            awaited[link.waiter].append(link)

    gates: list[int | None] = []
    last: dict[Pipe, int] = {}
    gate = None
    followers: dict[int | None, list[int]] = defaultdict(list)
    missing = []
    for number, step in enumerate(steps):
        ahead = last.values() if step.barrier == "all" else (last.get(step.pipe),)
        needs = {gate, *ahead} - {None} | {link.setter for link in awaited[number]}
        for need in needs:
            followers[need].append(number)
        missing.append(len(needs))
        if step.barrier == "all" or (step.pipe == "S" and step.waits):
            gate = number
        gates.append(gate)
        last[step.pipe] = number

    running: dict[int, None] = {}
    ready = [number for number, needed in enumerate(missing) if not needed]
    while ready:
        running[number := heappop(ready)] = None
        for follower in followers[number]:
            missing[follower] -= 1
            if not missing[follower]:
                heappush(ready, follower)
    stalled = {steps[n].pipe: n for n in reversed(range(len(steps))) if n not in running}
    return StepOrder(tuple(paired), awaited, tuple(gates), running, stalled)
