"""A kernel's set and wait pairs as lines of its loop, which a cell can leave out by name."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from npu_ops.analysis.ordering import Sync, links
from npu_ops.analysis.timeline import estimate
from npu_ops.analysis.trial import Trial
from npu_ops.core.plan import Plan
from npu_ops.core.steps import Program
from npu_ops.figures.cores import tiling_of

TILES = 4  # enough for each of two buffers to be used again


def pairs(program: Program) -> dict[str, list[Sync]]:
    """By the pipes and the buffer that they guard: "MTE2_V x" hands x from MTE2 to V."""
    found: dict[str, list[Sync]] = {}
    for flag, setter, waiter in links(program):
        if setter is not None and waiter is not None:
            first, second = (
                {a.buffer for a in program.steps[n].accesses} for n in (setter, waiter)
            )
            name = " ".join([f"{flag.source}_{flag.target}", *sorted(first & second)])
            found.setdefault(name, []).extend(
                [Sync("set", setter, flag), Sync("wait", waiter, flag)]
            )
    return found


def trial(plan: Plan[Any], dropped: Collection[str] = (), slots: int | None = None) -> Trial:
    """The busiest core's first tiles, without the pairs named."""
    guess, tiling = estimate(plan, slots), tiling_of(plan)
    most_slots = slots or max((each.slots for each in tiling.allocations), default=1)
    program = tiling.program(guess.core, 0, max(TILES, min(most_slots, 8) + 2), slots)
    off = [sync for name, syncs in pairs(program).items() if name in dropped for sync in syncs]
    return replace(Trial(program, guess.model), off=frozenset(off))
