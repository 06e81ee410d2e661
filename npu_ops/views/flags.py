"""A kernel's set and wait pairs as lines of its loop, which a cell can leave out by name."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from npu_ops.analysis.hazards import NAMES
from npu_ops.analysis.ordering import Sync, links
from npu_ops.analysis.timeline import estimate
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.plan import Plan
from npu_ops.core.steps import Program
from npu_ops.core.words import count
from npu_ops.figures.cores import tiling_of
from npu_ops.figures.pipeline import pipeline_figure
from npu_ops.views import charts, fields, layout, text
from npu_ops.views.registry import View
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

DROPPED = "flags.dropped"  # the option that a cell stores as `dropped_flags`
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


def trial(plan: Plan[Any], dropped: Collection[str] = ()) -> FlagTrial:
    """The busiest core's first tiles, without the pairs named."""
    guess, tiling = estimate(plan), tiling_of(plan)
    most_slots = max((each.slots for each in tiling.allocations), default=1)
    program = tiling.program(guess.core, 0, max(TILES, min(most_slots, 8) + 2))
    off = [sync for name, syncs in pairs(program).items() if name in dropped for sync in syncs]
    return replace(FlagTrial(program, guess.model), off=frozenset(off))


def _flag_pairs(scene: Scene[Any]) -> None:
    def dropped() -> set[str]:
        return set(map(str, scene.option("dropped", ())))

    def switched(name: str, on: bool) -> None:
        scene.set(dropped=sorted(dropped() - {name} if on else dropped() | {name}))

    tried = trial(scene.plan, dropped())
    with layout.row():
        for name, (first, *_) in pairs(tried.program).items():
            field = Field("check", name, help=f"The pair's first wait: {tried.purpose(first)}")
            fields.bound(
                scene, f"pair.{name}", field, name not in dropped(), partial(switched, name)
            )
    if tried.hazards:
        worst, more = tried.hazards[0], len(tried.hazards) - 1
        rest = f" And {count(more, 'more hazard')}." if more else ""
        text.callout(worst.severity, f"{worst.message}{rest}", f"{NAMES[worst.kind]}:")
    else:
        text.callout("good", "the ticked pairs order every use of every buffer.", "No hazards:")
    cycles = 0, 1.02 * max(tried.intact.end, tried.timeline.end)
    figure = pipeline_figure(tried, tiling_of(scene.plan), "The pipes, estimated", cycles)
    charts.chart(scene, "flags", figure)


VIEWS = (
    View("flags", "Flag pairs", _flag_pairs, "buffers"),
    View("none", "No picture", lambda scene: None, "plan"),
)
