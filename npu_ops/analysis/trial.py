"""A program tried with some of its sets and waits switched off, and words for each of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from npu_ops.analysis.cycles import CycleModel
from npu_ops.analysis.hazards import Hazard, hazards, step_name
from npu_ops.analysis.ordering import Sync, links, switch_off
from npu_ops.analysis.timeline import Timeline, play
from npu_ops.core.steps import Program
from npu_ops.core.words import listed


@dataclass(frozen=True, eq=False)
class FlagTrial:
    program: Program  # with every set and wait
    model: CycleModel
    off: frozenset[Sync] = frozenset()
    vector_in_order: bool = True

    @cached_property
    def intact(self) -> Timeline:
        return play(self.program, self.model)

    @cached_property
    def timeline(self) -> Timeline:
        return play(switch_off(self.program, self.off), self.model) if self.off else self.intact

    @cached_property
    def hazards(self) -> list[Hazard]:
        """The most informative first: two writes that race are mostly the echo of a WAR."""
        found = hazards(self.timeline.program, self.vector_in_order)
        return sorted(
            found,
            key=lambda h: (
                h.severity,
                h.kind == "WAW",
                bool(h.place) and not self.shows_in_timeline(h),
            ),
        )

    @cached_property
    def partners(self) -> dict[Sync, Sync]:
        """Each set's wait and each wait's set, as the kernel means them to pair."""
        pairs = {
            Sync("set", setter, flag): Sync("wait", waiter, flag)
            for flag, setter, waiter in links(self.program)
            if setter is not None and waiter is not None
        }
        return pairs | {wait: set_ for set_, wait in pairs.items()}

    def name(self, sync: Sync) -> str:
        """Such as "wait V_MTE2 #0 before load x, tile 1"."""
        step = self.program.steps[sync.step]
        if sync.kind == "set":
            return f"set {sync.flag} after {step.label}, tile {step.iteration}"
        return f"wait {sync.flag} before {step.label}, tile {step.iteration}"

    def purpose(self, sync: Sync) -> str:
        """Such as "It holds load x (MTE2, tile 1) until add (V, tile 0) has freed x slot 0." """
        if sync not in self.partners:
            return "It pairs with nothing."
        setter, waiter = self._ends(sync)
        first, second = step_name(self.program, setter), step_name(self.program, waiter)
        if not (
            slots := listed(f"{name} slot {slot}" for name, slot in self._shared(setter, waiter))
        ):
            return f"It holds {second} until {first} has ended."
        if self.frees(sync):
            return f"It holds {second} until {first} has freed {slots}."
        return f"It holds {second} until {first} has filled {slots}."

    def frees(self, sync: Sync) -> bool:
        """Whether it hands a buffer back for reuse, rather than data on."""
        shared = self._shared(*self._ends(sync)) if sync in self.partners else {}
        return bool(shared) and not any(shared.values())

    def most_needed_wait(self) -> Sync | None:
        """The first wait that guards a buffer's reuse and holds its pipe up, or the next best."""
        bars = self.intact.bars

        def merit(wait: Sync) -> tuple[bool, bool]:
            setter, waiter = (bars[step] for step in self._ends(wait))
            return self.frees(wait), waiter.ready < setter.end == waiter.start

        waits = [sync for sync in self.partners if sync.kind == "wait" and sync.step in bars]
        return max(sorted(waits), key=merit, default=None)

    def with_partners(self, chosen: Iterable[Sync]) -> set[Sync]:
        return {end for sync in chosen for end in (sync, self.partners.get(sync, sync))}

    def in_every_tile(self, sync: Sync) -> set[Sync]:
        """What goes when the line is deleted from the kernel's loop."""

        def line(each: Sync) -> tuple[object, ...]:
            lines = [self.program.steps[step].line for step in self._ends(each)]
            return each.kind, each.flag.source, each.flag.target, *lines

        return {sync, *(other for other in self.partners if line(other) == line(sync))}

    def shows_in_timeline(self, race: Hazard) -> bool:
        """Whether the race goes the wrong way at the estimated times too."""
        earlier, later = (self.timeline.bars[step] for step in race.steps)
        return later.start < earlier.end

    def _ends(self, sync: Sync) -> tuple[int, int]:
        other = self.partners.get(sync, sync).step
        return (sync.step, other) if sync.kind == "set" else (other, sync.step)

    def _shared(self, setter: int, waiter: int) -> dict[tuple[str, int], bool]:
        """The slots that both steps touch, and whether the setter wrote each."""
        program, steps = self.program, self.program.steps
        wanted = {(access.buffer, program.slot(access)) for access in steps[waiter].accesses}
        return {
            (access.buffer, program.slot(access)): access.mode != "read"
            for access in sorted(steps[setter].accesses, key=lambda a: a.mode != "read")
            if (access.buffer, program.slot(access)) in wanted
        }
