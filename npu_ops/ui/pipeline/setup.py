"""What the pipeline views look at: which tiles, how many buffers, and which syncs are off."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import streamlit as st

from npu_ops.analysis.ordering import Sync
from npu_ops.analysis.timeline import MAX_SLOTS, Estimate, estimate
from npu_ops.analysis.trial import Trial
from npu_ops.core.plan import Plan
from npu_ops.core.sync import insert_syncs
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import span
from npu_ops.figures.cores import tiling_of
from npu_ops.ui import fields
from npu_ops.ui.buffers import place_fields
from npu_ops.ui.scene import Scene

AS_PLANNED = 0  # in place of a number of buffers
NAMES = {AS_PLANNED: "As planned", 1: "Single buffering", 2: "Double buffering"}
NAMES |= {slots: f"{slots} buffers" for slots in range(3, MAX_SLOTS + 1)}
DRAWN_STEPS, MAX_DRAWN_STEPS, MAX_DRAWN_TILES = 48, 600, 24

Switch = tuple[int, Sync]  # a sync, in the program with that many buffers


@lru_cache(maxsize=128)
def estimated(plan: Plan[Any], slots: int) -> Estimate:
    return estimate(plan, slots or None)


@dataclass(frozen=True)
class Setup:
    plan: Plan[Any]
    tiling: Tiling
    core: int
    window: range
    framework_syncs: bool

    def __hash__(self) -> int:
        return hash((self.plan, self.core, self.window))

    @property
    def own_slots(self) -> int:
        """The number of buffers in the plan's queues, if it is one that can be chosen."""
        counts = {a.slots for a in self.tiling.allocations if a.queue}
        return min(counts) if len(counts) == 1 and counts <= NAMES.keys() else AS_PLANNED

    @property
    def barriers(self) -> bool:
        """Whether the tile framework puts barriers between steps of one pipe."""
        cube = any(allocation.memory == "L0C" for allocation in self.tiling.allocations)
        return cube or self.plan.case.soc.family != "950"

    def trial(self, slots: int, off: Iterable[Switch] = (), vector_in_order: bool = True) -> Trial:
        mine = frozenset(sync for owner, sync in off if owner == slots)
        return _trial(self, slots, mine, vector_in_order)


@lru_cache(maxsize=32)
def _trial(setup: Setup, slots: int, off: frozenset[Sync], vector_in_order: bool) -> Trial:
    program = setup.tiling.program(setup.core, setup.window.start, len(setup.window), slots or None)
    if setup.framework_syncs:
        program = insert_syncs(program, barriers=setup.barriers)
    return Trial(program, estimated(setup.plan, slots).model, off, vector_in_order)


@lru_cache(maxsize=64)
def _tiles_to_draw(plan: Plan[Any], core: int) -> tuple[int, int]:
    """By default, and at most."""
    steps = max(len(tiling_of(plan).program(core, 0, 1).steps), 1)
    most = min(max(MAX_DRAWN_STEPS // steps, 2), MAX_DRAWN_TILES)
    return min(max(DRAWN_STEPS // steps, 2), 6), most


def choose(scene: Scene[Any]) -> Setup:
    """A button for the tiles to show, which include the one that is selected on every page."""
    tiling, (core, iteration) = tiling_of(scene.plan), scene.place
    tiles = tiling.counts[core]
    usual, most = _tiles_to_draw(scene.plan, core)
    length = min(scene.get("pipeline.tiles", usual), most, tiles)
    first = min(iteration - iteration % max(length, 1), tiles - length)
    window = range(first, first + length)
    label = f"Core {core}, {tiles_text(window)} of {tiles:,}"
    with st.popover(label, icon=":material/grid_view:", key=scene.name("pipeline.where")):
        place_fields(scene)
        widget = partial(st.number_input, "Tiles shown", 1, max(min(most, tiles), 1), width=150)
        keep = partial(scene.set, "pipeline.tiles")
        fields.bound(scene, "pipeline.length", widget, max(length, 1), keep)
    setup = Setup(scene.plan, tiling, core, window, scene.get("pipeline.framework", False))
    scene.drew(first=first, tiles=length)
    scene.drew(framework_syncs=setup.framework_syncs, barriers=setup.barriers)
    return setup


def tiles_text(window: range) -> str:
    numbers = span(window.start, window.stop) if window else "none"
    return f"tile{'s' * (len(window) != 1)} {numbers}"


def compared(scene: Scene[Any], setup: Setup) -> list[int]:
    """A field for the numbers of buffers to draw: one against two, unless changed."""
    if not any(allocation.queue for allocation in setup.tiling.allocations):
        return [AS_PLANNED]
    options = [*range(1, MAX_SLOTS + 1), *([] if setup.own_slots else [AS_PLANNED])]
    chosen = [slots for slots in options if slots in scene.get("pipeline.slots", ())] or [1, 2]
    widget = partial(
        st.segmented_control,
        "Buffers a queue",
        options,
        selection_mode="multi",
        format_func=lambda slots: {AS_PLANNED: "plan", 1: "1 buffer"}.get(slots, str(slots)),
        label_visibility="collapsed",
    )
    fields.bound(scene, "pipeline.compared", widget, chosen, partial(scene.set, "pipeline.slots"))
    return chosen


def option(scene: Scene[Any], name: str, label: str, default: bool, help: str) -> bool:
    shown: bool = scene.get(f"pipeline.{name}", default)
    widget, keep = partial(st.toggle, label, help=help), partial(scene.set, f"pipeline.{name}")
    fields.bound(scene, f"pipeline.{name}", widget, shown, keep)
    return shown


def framework_option(scene: Scene[Any]) -> None:
    help = "Replace the kernel's flags with those that the tile framework's pass would insert."
    option(scene, "framework", "Let the tile framework insert the syncs", False, help)


def recall(scene: Scene[Any], setup: Setup, name: str, default: Any) -> Any:
    """State that names steps by number, and so lapses when other steps are shown."""
    owner, value = scene.get(f"pipeline.{name}", (None, default))
    return value if owner == _identity(setup) else default


def remember(scene: Scene[Any], setup: Setup, name: str, value: Any) -> None:
    scene.set(f"pipeline.{name}", (_identity(setup), value))


def _identity(setup: Setup) -> tuple[object, ...]:
    return setup.plan.case, setup.core, setup.window, setup.framework_syncs
