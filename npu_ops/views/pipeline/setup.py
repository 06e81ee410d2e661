"""What the pipeline views look at: which tiles, how many buffers, and which syncs are off."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from npu_ops.analysis.ordering import Sync
from npu_ops.analysis.timeline import MAX_SLOTS, Estimate, estimate
from npu_ops.analysis.trial import FlagTrial
from npu_ops.core.plan import Plan
from npu_ops.core.sync import insert_syncs
from npu_ops.core.tiling import Tiling
from npu_ops.core.words import count, span
from npu_ops.figures.cores import tiling_of
from npu_ops.views import fields, layout, text
from npu_ops.views.buffers import place_fields
from npu_ops.views.pipeline import switches
from npu_ops.views.scene import Scene
from npu_ops.views.surface import Field

AS_PLANNED = 0  # in place of a number of buffers
NAMES = {AS_PLANNED: "As planned", 1: "Single buffering", 2: "Double buffering"}
NAMES |= {slots: f"{slots} buffers" for slots in range(3, MAX_SLOTS + 1)}
DRAWN_STEPS, MAX_DRAWN_STEPS, MAX_DRAWN_TILES = 48, 600, 24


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

    def syncs(self, slots: int) -> dict[str, Sync]:
        """Each set and wait of the program with that many buffers, by its name."""
        return switches.names(self.trial(slots), slots)

    def trial(self, slots: int, off: Iterable[str] = (), vector_in_order: bool = True) -> FlagTrial:
        mine = frozenset(sync for name in off if (sync := self.syncs(slots).get(name)))
        return _trial(self, slots, mine, vector_in_order)


@lru_cache(maxsize=32)
def _trial(setup: Setup, slots: int, off: frozenset[Sync], vector_in_order: bool) -> FlagTrial:
    program = setup.tiling.program(setup.core, setup.window.start, len(setup.window), slots or None)
    if setup.framework_syncs:
        program = insert_syncs(program, barriers=setup.barriers)
    return FlagTrial(program, estimated(setup.plan, slots).model, off, vector_in_order)


@lru_cache(maxsize=64)
def _tiles_to_draw(plan: Plan[Any], core: int) -> tuple[int, int]:
    """By default, and at most."""
    steps = max(len(tiling_of(plan).program(core, 0, 1).steps), 1)
    most = min(max(MAX_DRAWN_STEPS // steps, 2), MAX_DRAWN_TILES)
    return min(max(DRAWN_STEPS // steps, 2), 6), most


def choose(scene: Scene[Any]) -> Setup:
    """A button for the tiles to show: the selected one, and any whose syncs are switched off."""
    tiling, (core, iteration) = tiling_of(scene.plan), scene.place
    tiles = tiling.counts[core]
    usual, most = _tiles_to_draw(scene.plan, core)
    field = Field("number", "Tiles shown", ends=(1, max(min(most, tiles), 1)), width=150)
    length = fields.value(scene, "tiles", field, usual)
    first = max(min(iteration - iteration % length, tiles - length), 0)
    window = range(first, min(first + length, tiles))
    needed = [*window, *(tile for tile in switches.tiles(switches.off(scene)) if tile < tiles)]
    if needed and max(needed) - min(needed) < most:
        window = range(min(needed), max(needed) + 1)
    with layout.popover(
        scene, "where", f"Core {core}, {tiles_text(window)} of {tiles:,}", "grid_view"
    ):
        place_fields(scene)
        fields.bound(scene, "tiles", field, length, lambda n: scene.set(tiles=n, tile_step=None))
    return Setup(scene.plan, tiling, core, window, scene.option("framework", False))


def tiles_text(window: range) -> str:
    numbers = span(window.start, window.stop) if window else "none"
    return f"tile{'s' * (len(window) != 1)} {numbers}"


def compared(scene: Scene[Any], setup: Setup) -> list[int]:
    """A field for the numbers of buffers to draw: the plan's own always, and at first 1 and 2."""
    if not any(allocation.queue for allocation in setup.tiling.allocations):
        return [AS_PLANNED]
    labels = {slots: str(slots) for slots in range(1, MAX_SLOTS + 1)} | {1: "1 buffer"}
    labels |= {} if setup.own_slots else {AS_PLANNED: "plan"}
    field = Field("toggles", "Buffers a queue", labels, labelled=False)
    chosen, own = fields.value(scene, "slots", field, (1, 2)), (setup.own_slots,)
    shown = tuple(slots for slots in labels if slots in chosen + own)
    fields.bound(scene, "slots", field, shown, lambda new: scene.set(slots=new or own))
    return list(shown)


def framework_option(scene: Scene[Any]) -> None:
    help = "Replace the kernel's flags with those that the tile framework's pass would insert."
    fields.switch(scene, "framework", "Let the tile framework insert the syncs", help=help)


def unseen_switches(scene: Scene[Any], setup: Setup, shown: Iterable[int]) -> bool:
    """Whether some of what is switched off is not among these steps. If so, this says it."""
    unseen = set(switches.off(scene)).difference(*map(setup.syncs, shown))
    if unseen:
        words = (
            f"{count(len(unseen), 'instruction')} in other tiles, another number of buffers or "
            "another program. Hazards from those are not shown here."
        )
        text.callout("warning", words, "Also switched off:")
    return bool(unseen)
