"""What the flags and barriers of a program guarantee, whatever its steps' durations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from npu_ops.core.steps import Flag, Pipe, Program

Clock = Mapping[Pipe, int]  # for each pipe, the latest of its steps known to have finished


class Sync(NamedTuple):
    """One instruction: a set after a step, or a wait before it."""

    kind: Literal["set", "wait"]
    step: int
    flag: Flag


class Link(NamedTuple):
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


def links(program: Program) -> list[Link]:
    """Sets paired with waits; each flag's links are together and in order."""
    ends: dict[Flag, dict[str, list[int]]] = defaultdict(lambda: {"set": [], "wait": []})
    for sync in syncs(program):
        ends[sync.flag][sync.kind].append(sync.step)
    return [
        Link(flag, setter, waiter)
        for flag, steps in ends.items()
        for setter, waiter in zip_longest(steps["set"], steps["wait"])
    ]


@dataclass(frozen=True)
class Order:
    links: tuple[Link, ...]
    awaited: Mapping[int, list[Link]]  # by waiting step
    gates: tuple[int | None, ...]  # for each step, the last barrier on all pipes up to it
    clocks: Mapping[int, Clock]  # at each step's start, in an order in which the steps can run
    stalled: Mapping[Pipe, int]  # in a deadlock, the step that each stopped pipe never starts

    def finished_before(self, pipe: Pipe, step: int) -> int:
        """The latest step of `pipe` that is sure to end before `step` starts, or -1."""
        return self.clocks[step].get(pipe, -1)


def order(program: Program, vector_in_order: bool = True) -> Order:
    """Run the program with no times, keeping a vector clock for each pipe.

    A copy may start before the one ahead of it has ended. Steps on S and M never do, nor steps on
    V if `vector_in_order`, which stands for the barriers that the compiler adds.
    """
    steps, paired = program.steps, links(program)
    in_order = {"S", "M", "V"} if vector_in_order else {"S", "M"}
    awaited: dict[int, list[Link]] = {number: [] for number in range(len(steps))}
    for link in paired:
        if link.waiter is not None:
            awaited[link.waiter].append(link)
    gates, finishing, starting = _predecessors(program, in_order)

    clocks: dict[int, Clock] = {}
    pending = list(range(len(steps)))
    # Only a wait that pairs with a later set calls for a second pass.
    while True:
        blocked = []
        for number in pending:
            ended = [*finishing[number], *(link.setter for link in awaited[number])]
            if not all(other in clocks for other in (*ended, *starting[number])):
                blocked.append(number)
                continue
            known = [clocks[other] for other in starting[number]]
            known += [{**clocks[o], steps[o].pipe: o} for o in ended if o is not None]
            clocks[number] = _merge(known)
        if len(blocked) in (0, len(pending)):
            break
        pending = blocked
    stalled = {steps[number].pipe: number for number in reversed(blocked)}
    return Order(tuple(paired), awaited, gates, clocks, stalled)


def _predecessors(
    program: Program, in_order: set[str]
) -> tuple[tuple[int | None, ...], list[list[int]], list[list[int]]]:
    """Flags aside, each step's gate, and the steps that must have ended, and started, before it."""
    gates: list[int | None] = []
    finishing, starting = [], []
    last: dict[Pipe, int] = {}
    gate = None
    for number, step in enumerate(program.steps):
        ahead = [last[step.pipe]] if step.pipe in last else []
        starting.append(ahead if gate is None else [*ahead, gate])
        if step.barrier == "all":
            finishing.append(list(last.values()))
            gate = number
        else:
            finishing.append(ahead if step.barrier or step.pipe in in_order else [])
        gates.append(gate)
        last[step.pipe] = number
    return tuple(gates), finishing, starting


def _merge(clocks: Iterable[Clock]) -> Clock:
    merged: dict[Pipe, int] = {}
    for clock in clocks:
        for pipe, step in clock.items():
            if step > merged.get(pipe, -1):
                merged[pipe] = step
    return merged
